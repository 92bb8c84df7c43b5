//! Changes to a tree that build nothing: uninstall, rollback and clean.
//!
//! Each first finds what it would do, which is all that a dry run needs, and then does it.

mod clean;

pub use clean::{Selection, find_clutter, find_unused, refuse_to_wait};

use std::collections::BTreeSet;
use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::{Inventory, Linked, Tree};

use crate::process;
use crate::publish::{self, Drift, Manifest, OnWait, Transaction};
use crate::verify::dependents::{bound_to_tool, check_replacement, renamed_library};

/// What keeps installs from being removed.
struct Users<'a> {
    tree: &'a Tree,
    inventory: &'a Inventory,
}

impl<'a> Users<'a> {
    fn new(tree: &'a Tree, inventory: &'a Inventory) -> Self {
        Self { tree, inventory }
    }

    /// The users that `--dependents` does not take along: installs that were built with it and still need its files.
    fn fixed(&self, module: &ModuleName, going: &BTreeSet<ModuleName>) -> Vec<String> {
        let bound = bound_to_tool(self.tree, self.inventory, module, |user| {
            going.contains(user)
        });
        bound
            .iter()
            .map(|(user, reason)| format!("{user} ({reason})"))
            .collect()
    }

    fn check_unneeded(&self, module: &ModuleName, going: &BTreeSet<ModuleName>) -> Result<()> {
        let needed_by = |names: Vec<String>| {
            Error::request(format!("{module} is needed by {}", names.join(", ")))
        };
        if self
            .inventory
            .direct_dependents(module)
            .iter()
            .any(|dependent| !going.contains(dependent))
        {
            let staying = self
                .inventory
                .dependents(module)
                .into_iter()
                .filter(|dependent| !going.contains(dependent));
            let error = needed_by(staying.map(|dependent| dependent.to_string()).collect());
            return Err(error.help("uninstall those first, or take them along with --dependents"));
        }
        match self.fixed(module, going) {
            none if none.is_empty() => Ok(()),
            users => {
                Err(needed_by(users).help("remove those first, or build them again without it"))
            }
        }
    }
}

/// What to uninstall, each before what it depends on.
pub fn removal_order(
    tree: &Tree,
    asked: &[ModuleName],
    with_dependents: bool,
) -> Result<Vec<ModuleName>> {
    let inventory = Inventory::read(tree)?;
    let order = inventory.with_dependents(asked);
    let users = Users::new(tree, &inventory);
    let going = if with_dependents { &order[..] } else { asked };
    if let Some(module) = asked.iter().find(|module| {
        tree.foreign_files(module).is_some() && !inventory.others().contains_key(module)
    }) {
        return Err(
            Error::request(format!("{module} has no receipt and no module"))
                .help(format!("remove {} yourself", tree.prefix(module).display())),
        );
    }
    for module in going {
        let all = inventory.others().get(module).into_iter().flatten();
        if let Some(Linked { text, .. }) = all
            .into_iter()
            .find(|other| !publish::can_remove(tree, &other.text))
        {
            let role = if asked.contains(module) {
                ""
            } else {
                ", which needs what is to go,"
            };
            return Err(Error::request(format!(
                "{module}{role} is no install of rbuild's or EasyBuild's in this tree"
            ))
            .help(format!("remove {} yourself", text.file.display())));
        }
    }
    let all = going.iter().cloned().collect();
    going
        .iter()
        .try_for_each(|module| users.check_unneeded(module, &all))
        .map(|()| order)
}

/// Removes each in turn, and has `hear` told which folders had to stay, or why it could not go.
/// What a package that stays needs stays too.
pub fn uninstall(
    tree: &Tree,
    order: &[ModuleName],
    on_wait: OnWait,
    mut hear: impl FnMut(&ModuleName, Result<Vec<PathBuf>>),
) -> Result<()> {
    let mut taken = Vec::new();
    for module in order {
        let take = || {
            let transaction = Transaction::begin(tree, module, on_wait)?;
            let is_there = tree.receipt(module)?.is_some() || tree.foreign_files(module).is_some();
            is_there
                .then(|| transaction.exclude_users().map(|()| transaction))
                .transpose()
        };
        match take() {
            Ok(Some(transaction)) => taken.push((module, transaction)),
            ended => hear(module, ended.map(|_| Vec::new())),
        }
        process::check_signal()?;
    }
    // A build that used one until now has become a dependent, and no further one can.
    let inventory = Inventory::read(tree)?;
    let users = Users::new(tree, &inventory);
    let mut going = BTreeSet::new();
    going.extend(taken.iter().map(|(module, _)| (*module).clone()));
    for (module, transaction) in taken {
        process::check_signal()?;
        let removed = users.check_unneeded(module, &going).and_then(|()| {
            match inventory.others().get(module) {
                Some(modules) => transaction.remove_easybuilds(modules).map(|()| Vec::new()),
                None if inventory.receipt(module).is_none() => Ok(Vec::new()),
                None => transaction.remove(),
            }
        });
        if removed.is_err() {
            going.remove(module);
        }
        hear(module, removed);
    }
    Ok(())
}

/// The receipt of the previous install, if that is whole and has what it needs. `None` if it is
/// another tool's.
pub fn previous_install(tree: &Tree, module: &ModuleName) -> Result<Option<Receipt>> {
    let folder = tree.previous(module);
    let receipt = tree.previous_receipt(module)?;
    let Some(found_receipt) = &receipt else {
        if !publish::has_kept_modules(&folder) {
            return Err(Error::request(format!("{module} has no previous install"))
                .help("--rebuild keeps one, until `rbuild clean --generations`"));
        }
        let current = tree.receipt(module)?;
        let loads = current
            .iter()
            .flat_map(Receipt::run_modules)
            .cloned()
            .collect();
        return check_replacement(tree, module, &folder, &loads, &Default::default())
            .map(|()| None);
    };
    let drift = Manifest::drift(&folder, &found_receipt.spec.sanity.volatile)?;
    // What the site added, or edited while it was live, comes back with it.
    let is_damage = |change: &&Drift| match change {
        Drift::Added(_) => false,
        Drift::Changed(path) => publish::has_changed_since_swap(&folder, path),
        Drift::Missing(_) => true,
    };
    let damage = drift.iter().filter(is_damage);
    let mut faults = Vec::from_iter(damage.map(ToString::to_string));
    faults.extend(
        tree.lost_dependencies(found_receipt)
            .map(|dependency| format!("its dependency {dependency} is gone")),
    );
    faults.extend(renamed_library(tree, module, &folder));
    faults.truncate(10);
    if !faults.is_empty() {
        return Err(
            Error::failure(format!("the previous install of {module} cannot be used"))
                .details(faults),
        );
    }
    check_replacement(
        tree,
        module,
        &folder,
        &found_receipt.run_modules().cloned().collect(),
        &Default::default(),
    )
    .map(|()| receipt)
}

/// Also returns the copies of edited modules.
pub fn roll_back(
    tree: &Tree,
    module: &ModuleName,
    on_wait: OnWait,
) -> Result<(Option<Receipt>, Vec<PathBuf>)> {
    let transaction = Transaction::begin(tree, module, on_wait)?;
    let previous = tree.previous_receipt(module)?;
    let mut needed = Vec::from_iter(previous.iter().flat_map(Receipt::run_modules).cloned());
    needed.retain(|dependency| matches!(tree.receipt(dependency), Ok(Some(_))));
    let _in_use = publish::use_all(tree, &needed, on_wait)?;
    transaction.exclude_users()?;
    let receipt = previous_install(tree, module)?;
    transaction.roll_back().map(|kept| (receipt, kept))
}
