//! Whether other installs would break when some are replaced or removed.
//!
//! A [`Change`] knows what each path will lead to. `files` and `symbols` read the dependents against
//! that, and `trial` runs their own checks for what no file tells.

mod built_in;
mod change;
mod files;
mod symbols;
mod trial;

pub use built_in::with_code_of;
pub use change::{Change, Coming};
pub(super) use files::interpreter;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rbuild_model::error::{Error, Result, count};
use rbuild_model::spec::ModuleName;
use rbuild_plan::parallel;
use rbuild_plan::recipe::Site;
use rbuild_plan::tree::{Inventory, Tree};

use crate::process;
use symbols::SymbolCheck;

/// Each install that was only built with `tool` and still needs its files, with the reason.
pub fn bound_to_tool(
    tree: &Tree,
    inventory: &Inventory,
    tool: &ModuleName,
    is_going: impl Fn(&ModuleName) -> bool,
) -> Vec<(ModuleName, String)> {
    let removal = Change::new(tree, [(tool, None)]);
    let staying = inventory
        .built_with(tool)
        .iter()
        .filter(|user| !is_going(user));
    let reason = |user: &ModuleName| {
        Some((
            user.clone(),
            removal.first_lost_file(&tree.prefix(user), &[])?,
        ))
    };
    staying.filter_map(reason).collect()
}

fn library_folders<'a>(
    tree: &Tree,
    modules: impl IntoIterator<Item = &'a ModuleName>,
) -> Vec<PathBuf> {
    let of_one = |module| ["lib", "lib64"].map(|folder| tree.prefix(module).join(folder));
    modules.into_iter().flat_map(of_one).collect()
}

impl Change<'_> {
    /// Refuses the change if an install outside it would break, other than those that are `leaving` anyway.
    pub fn check(&self, site: Site, leaving: &BTreeSet<ModuleName>) -> Result<()> {
        let tree = self.tree;
        let symbols = SymbolCheck::new(self);
        let mut live_files = self
            .members
            .keys()
            .flat_map(|module| files::entries_of(&tree.prefix(module)));
        let loses_files = live_files.any(|entry| self.breaks(entry.path()));
        let loads_others = self.members.iter().any(|(module, coming)| {
            let old = tree.receipt(module).ok().flatten();
            let new = coming.and_then(|coming| coming.receipt);
            old.zip(new)
                .is_some_and(|(old, new)| !old.run_modules().eq(new.run_modules()))
        });
        let needs_trial = self.needs_trial();
        if !loses_files && !loads_others && !symbols.loses_any() && !needs_trial {
            return Ok(());
        }

        let inventory = Inventory::read_leniently(tree);
        let mut users = self.users(&inventory);
        users.retain(|user, _| !leaving.contains(user));
        let mut broken = BTreeMap::new();
        for (user, loaded) in &users {
            let top = tree.prefix(user);
            let folders = library_folders(tree, loaded.iter().copied());
            let is_gone = |member: &&&ModuleName| self.members[**member].is_none();
            let fault = (loaded
                .iter()
                .find(is_gone)
                .map(|gone| format!("it loads {gone}")))
            .or_else(|| loses_files.then(|| self.first_lost_file(&top, &folders))?)
            .or_else(|| {
                symbols
                    .loses_any()
                    .then(|| symbols.first_lost_symbol(&top, &folders))?
            })
            .or_else(|| {
                (loads_others && !loaded.is_empty())
                    .then(|| self.upset_by_loads(&inventory, user))?
            });
            broken.extend(fault.map(|fault| (user, fault)));
        }
        if needs_trial && broken.is_empty() {
            let loading = users.iter().filter(|(_, loaded)| !loaded.is_empty());
            let loading = Vec::from_iter(loading.map(|(user, _)| user));
            // One that cannot be checked as it is now, such as another tool's, shows nothing.
            let faults = parallel::map(&loading, |user| {
                self.first_failing_check(site, user).ok()?
            });
            broken.extend(
                loading
                    .into_iter()
                    .zip(faults)
                    .filter_map(|(user, fault)| Some((user, fault?))),
            );
            process::check_signal()?;
        }
        self.refuse(broken)
    }

    /// Each install outside the change that was built on a member, with the members that it loads.
    fn users(&self, inventory: &Inventory) -> BTreeMap<ModuleName, Vec<&ModuleName>> {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for &member in self.members.keys() {
            for user in inventory.dependents(member) {
                users.entry(user).or_default().push(member);
            }
            for user in inventory.built_with(member) {
                users.entry(user.clone()).or_default();
            }
        }
        users.retain(|user, _| !self.members.contains_key(user));
        users
    }

    fn refuse(&self, broken: BTreeMap<&ModuleName, String>) -> Result<()> {
        let Some(module) = self.members.keys().next().filter(|_| !broken.is_empty()) else {
            return Ok(());
        };
        let (staying, help) = match self.members.len() {
            1 => (
                "the install stays as it is",
                format!(
                    "build them again with it, by --rebuild --dependents; or give it another `versionsuffix`; or run `rbuild uninstall {module} --dependents`"
                ),
            ),
            _ => (
                "its group stays as it is",
                "take them along with --dependents, or uninstall them".into(),
            ),
        };
        let broken_ones = count(broken.len(), "other install");
        Err(
            Error::failure(format!("it would break {broken_ones}, so {staying}"))
                .details(
                    broken
                        .iter()
                        .map(|(user, fault)| format!("{user}: {fault}")),
                )
                .help(help),
        )
    }

    /// What a member's previous install needs, and would not get from the tree as it will be.
    pub fn unmet_needs(&self, site: Site, module: &ModuleName) -> Option<String> {
        let previous = (*self.members.get(module)?)?;
        let live = self.tree.prefix(module);
        self.renamed_library(previous.files, &live)
            .or_else(|| SymbolCheck::without_losses(self).missed_by(previous.files, &live))
            .or_else(|| self.first_failing_check_of_previous(site, previous).ok()?)
    }

    /// All that loading `top` loads, now or after the change.
    fn loaded_by<'a>(
        &'a self,
        inventory: &'a Inventory,
        top: &'a ModuleName,
        is_after: bool,
    ) -> BTreeSet<&'a ModuleName> {
        let mut open = vec![top];
        let mut all = BTreeSet::new();
        while let Some(module) = open.pop() {
            let coming = self.members.get(module).filter(|_| is_after);
            let needed = match coming.and_then(|coming| coming.as_ref()?.receipt) {
                Some(receipt) => receipt.run_modules().collect(),
                None => inventory.loads(module),
            };
            open.extend(needed.into_iter().filter(|needed| all.insert(*needed)));
        }
        all
    }

    /// Why `user` could not do with the change: two versions of a package, or one less that it links.
    fn upset_by_loads(&self, inventory: &Inventory, user: &ModuleName) -> Option<String> {
        let tree = self.tree;
        let before = self.loaded_by(inventory, user, false);
        let after = self.loaded_by(inventory, user, true);
        let clash = after.difference(&before).find_map(|new| {
            let other = after
                .iter()
                .find(|other| other.name == new.name && *other != new)?;
            Some(format!("it would load both {other} and {new}"))
        });
        clash.or_else(|| {
            before.difference(&after).find_map(|&dropped| {
                let folders = library_folders(tree, [dropped]);
                let need = Change::new(tree, [(dropped, None)])
                    .first_lost_file(&tree.prefix(user), &folders)?;
                Some(format!(
                    "{need} from {dropped}, which it would no longer load"
                ))
            })
        })
    }
}
