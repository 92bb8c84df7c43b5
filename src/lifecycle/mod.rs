//! Changes to a tree that build nothing: uninstall, rollback and clean.
//!
//! Each first finds what it would do, which is all that a dry run needs, and then does it.

mod clean;

pub use clean::{Selection, find_clutter};

use std::collections::BTreeSet;
use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::{Inventory, Tree};

use crate::publish::{self, Manifest, OnWait, Transaction};

fn names(modules: impl IntoIterator<Item = ModuleName>) -> String {
    modules.into_iter().map(|module| module.to_string()).collect::<Vec<_>>().join(", ")
}

/// What to uninstall, each before what it depends on.
pub fn removal_order(
    inventory: &Inventory,
    asked: &[ModuleName],
    with_dependents: bool,
) -> Result<Vec<ModuleName>> {
    let mut all: BTreeSet<ModuleName> = asked.iter().cloned().collect();
    for module in asked {
        let mut dependents = inventory.dependents(module);
        dependents.retain(|dependent| !asked.contains(dependent));
        if !dependents.is_empty() && !with_dependents {
            let error = Error::request(format!("{module} is needed by {}", names(dependents)));
            return Err(error.help("uninstall those first, or take them along with --dependents"));
        }
        all.extend(dependents);
    }
    let mut order = Vec::from_iter(all);
    // A package has more dependents than any of its dependents has.
    order.sort_by_cached_key(|module| inventory.dependents(module).len());
    Ok(order)
}

/// Returns the folders that had to stay.
pub fn uninstall(tree: &Tree, module: &ModuleName, on_wait: OnWait) -> Result<Vec<PathBuf>> {
    let transaction = Transaction::begin(tree, module, on_wait)?;
    if tree.receipt(module)?.is_none() {
        return Ok(Vec::new());
    }
    transaction.exclude_users()?;
    // A build that used it until now has become a dependent.
    removal_order(&Inventory::read(tree)?, std::slice::from_ref(module), false)?;
    transaction.remove()
}

/// The receipt of the previous install, if that is whole and has what it needs.
pub fn previous_install(tree: &Tree, module: &ModuleName) -> Result<Receipt> {
    let none = || {
        Error::request(format!("{module} has no previous install"))
            .help("--rebuild keeps one, until `rbuild clean --generations`")
    };
    let receipt = tree.previous_receipt(module)?.ok_or_else(none)?;
    let mut faults = Manifest::drift(&tree.previous(module), &receipt.spec.sanity.volatile)?;
    faults.extend(
        tree.lost_dependencies(&receipt)
            .map(|dependency| format!("its dependency {dependency} is gone")),
    );
    faults.truncate(10);
    if faults.is_empty() {
        Ok(receipt)
    } else {
        Err(Error::failure(format!("the previous install of {module} cannot be used"))
            .details(faults))
    }
}

pub fn roll_back(tree: &Tree, module: &ModuleName, on_wait: OnWait) -> Result<Receipt> {
    let transaction = Transaction::begin(tree, module, on_wait)?;
    let mut needed: Vec<ModuleName> =
        previous_install(tree, module)?.run_modules().cloned().collect();
    needed.retain(|dependency| matches!(tree.receipt(dependency), Ok(Some(_))));
    let _in_use = publish::use_all(tree, &needed, on_wait)?;
    let receipt = previous_install(tree, module)?;
    transaction.roll_back().map(|()| receipt)
}
