//! A new module for an install that stays as it is.

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::{Goal, ItemId};
use rbuild_plan::tree::Inventory;

use super::author::finish_modules;
use super::checking::{self, not_installed};
use super::make::author_of;
use super::outcome::on_wait;
use super::run::Run;
use super::turn::Turn;
use super::work::Work;
use super::{Outcome, release};
use crate::publish::{self, Transaction};

/// The remembered flags that shape only the module.
const MODULE_FLAGS: [&str; 3] = ["filter-env-vars", "modules-header", "modules-footer"];

pub fn write(run: &Run, id: ItemId, module: &ModuleName, outcome: &mut Outcome) -> Result<()> {
    let tree = run.plan.tree;
    let package = &run.plan.items[id].package;
    if package.adopted().is_some() {
        return Err(Error::failure("rbuild did not install it")
            .help("only --rebuild replaces someone else's install"));
    }
    let planned = package.receipt().ok_or_else(not_installed)?;
    if !tree.is_writable(module) {
        return write_unrecorded(run, id, planned.clone(), outcome);
    }
    let on_wait = on_wait(run.observer, id);
    let transaction = Transaction::begin(tree, module, &on_wait)?;
    // Another rbuild may have held the lock since the plan was made.
    let receipt = tree.receipt(module)?.ok_or_else(not_installed)?;
    write_under_lock(run, id, transaction, receipt, outcome)
}

/// Unless the user has asked for a new module, it leaves an install that has its module alone.
pub fn write_under_lock(
    run: &Run,
    id: ItemId,
    transaction: Transaction,
    receipt: Receipt,
    outcome: &mut Outcome,
) -> Result<()> {
    if run.plan.goal != Goal::ModuleOnly && run.plan.is_published(id, &receipt) {
        outcome.was_found_installed = true;
        outcome.ladder = receipt.ladder;
        return Ok(());
    }
    let turn = Turn::wait(run, id)?;
    let work = Work::new(run, id, None)?;
    let mut receipt = with_new_module(&work, receipt, outcome)?;
    finish_modules(&work, &mut receipt)?;
    release::keep_edited_modules(&work, &transaction, &receipt)?;
    let dropped = take_visible_twins(&work, &mut receipt);
    let views = release::views_with(&work, &receipt)?;
    transaction.amend_without(&receipt, &dropped, &views)?;
    turn.pass_on();
    Ok(())
}

/// For an install that cannot be written to. Its receipt never hears of this module.
fn write_unrecorded(run: &Run, id: ItemId, receipt: Receipt, outcome: &mut Outcome) -> Result<()> {
    let _slot = run.jobserver.acquire()?;
    let mut receipt = with_new_module(&Work::new(run, id, None)?, receipt, outcome)?;
    receipt.modules.truncate(1);
    publish::publish_unrecorded(run.plan.tree, &receipt)
}

fn with_new_module(work: &Work, mut receipt: Receipt, outcome: &mut Outcome) -> Result<Receipt> {
    if work.plan.goal == Goal::ModuleOnly
        && work
            .item()
            .stale
            .iter()
            .any(|input| input == "licence group")
    {
        return Err(Error::request(
            "its files have another licence group than its module would name",
        )
        .help("only --rebuild changes who can read an install"));
    }
    let flags = &work.instructions.settings().flags;
    if let Some(request) = &mut receipt.request {
        request
            .flags
            .retain(|name, _| !MODULE_FLAGS.contains(&name.as_str()));
        request.flags.extend(
            flags
                .clone()
                .into_iter()
                .filter(|(name, _)| MODULE_FLAGS.contains(&name.as_str())),
        );
    }
    receipt
        .spec
        .licence
        .clone_from(&work.instructions.spec.licence);
    work.announce_check();
    author_of(&receipt.spec).renew_module(work, &mut receipt, outcome)?;
    let subject = work.subject(&receipt);
    outcome.checks.extend(subject.inspect());
    checking::exercise(work, &subject, outcome)?;
    checking::check_modules(work, &mut receipt, outcome)?;
    Ok(receipt)
}

/// Where a module is asked for as a hidden one the visible module goes, unless other modules load it by that name.
fn take_visible_twins(work: &Work, receipt: &mut Receipt) -> Vec<ModuleFile> {
    let item = work.item();
    let hidden = item
        .address
        .as_ref()
        .filter(|address| item.requested && address.is_hidden());
    let is_twin =
        |module: &ModuleFile| hidden.is_some_and(|hidden| module.address == hidden.hidden(false));
    if !receipt.modules.iter().any(is_twin) {
        return Vec::new();
    }
    let users = Inventory::read_leniently(work.plan.tree).dependents(&work.instructions.module);
    let users = Vec::from_iter(users.iter().map(ToString::to_string));
    work.warn_of_files("its visible module stays, because these load it", &users);
    receipt
        .modules
        .extract_if(.., |module| users.is_empty() && is_twin(module))
        .collect()
}
