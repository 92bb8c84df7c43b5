//! Changes to a tree that build nothing: uninstall, rollback and clean.
//!
//! Each first finds what it would do, which is all that a dry run needs, and then does it.

mod clean;
pub mod rollback;

pub use clean::{Clutter, Selection, find_clutter, find_unused, refuse_to_wait};

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::layout::Folder;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::{Inventory, Linked, Tree};

use crate::process;
use crate::publish::{self, OnWait, Transaction};
use crate::verify::dependents::bound_to_tool;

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
    for module in asked {
        let original = tree
            .receipt(module)?
            .map(|receipt| receipt.spec.module_name());
        if let Some(original) = original.filter(|original| original != module) {
            return Err(Error::request(format!(
                "{module} is a copy of {original}, and no install"
            ))
            .help(format!("remove {} yourself", tree.prefix(module).display())));
        }
    }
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

/// What a removal does when it cannot lock one of its packages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfBusy {
    RemoveNothing,
    RemoveTheOthers,
}

/// Removes each in turn, and has `hear` told which folders had to stay, or why it could not go.
/// What a package that stays needs stays too.
pub fn uninstall(
    tree: &Tree,
    order: &[ModuleName],
    on_wait: OnWait,
    if_busy: IfBusy,
    mut hear: impl FnMut(&ModuleName, Result<Vec<PathBuf>>),
) -> Result<()> {
    // All locks come first and by name, so that no two runs wait for each other.
    let by_name = BTreeSet::from_iter(order).into_iter();
    let mut locked = BTreeMap::from_iter(
        by_name.map(|module| (module, Transaction::begin(tree, module, on_wait))),
    );
    let first_failure = locked
        .iter()
        .find_map(|(module, begun)| Some(begun.as_ref().err()?.clone().about(module)));
    if let Some(error) = first_failure.filter(|_| if_busy == IfBusy::RemoveNothing) {
        return Err(error);
    }
    let mut taken = Vec::new();
    for (module, transaction) in order
        .iter()
        .filter_map(|module| locked.remove_entry(module))
    {
        let take = || {
            let transaction = transaction?;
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
                Some(modules) => transaction.set_easybuilds_aside(modules),
                None if inventory.receipt(module).is_none() => Ok(Vec::new()),
                None => transaction.remove(),
            }
        });
        if removed.is_err() {
            going.remove(module);
        }
        hear(module, removed);
    }
    // The next build makes the links again, and one that runs meanwhile works without them.
    if inventory.modules().all(|module| going.contains(module)) {
        let _ = files::remove(&Folder::Glibc.under(&tree.software));
    }
    Ok(())
}
