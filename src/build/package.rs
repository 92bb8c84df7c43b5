//! What a run does to one package.

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::{ItemId, Method, Plan, Task};
use rbuild_plan::tree::Candidate;

use super::commands::Confinement;
use super::licensed::Doorkeeper;
use super::make::{Maker, Origin};
use super::outcome::on_wait;
use super::run::Run;
use super::turn::{Turn, changed_meanwhile};
use super::work::Work;
use super::{Outcome, checking, finish, module_only, records, release};
use crate::cache::{SameBuild, Source};
use crate::fetch::Fetched;
use crate::process;
use crate::publish::Transaction;

pub fn carry_out(run: &Run, id: ItemId, sources: &[Fetched], outcome: &mut Outcome) -> Result<()> {
    let item = &run.plan.items[id];
    let Some(module) = item.spec().map(|spec| spec.module_name()) else {
        return Ok(());
    };
    match &item.task {
        Task::External | Task::Keep => Ok(()),
        Task::Install(method) => copy_or_install(run, id, &module, method, sources, outcome),
        Task::Module => module_only::write(run, id, &module, outcome),
        Task::Check => checking::check_installed(run, id, outcome),
        Task::Accept => accept(run, id, &module, outcome),
    }
}

/// Lock, make, finish, check, release.
fn install(
    run: &Run,
    id: ItemId,
    module: &ModuleName,
    origin: Origin,
    outcome: &mut Outcome,
) -> Result<()> {
    let on_wait = on_wait(run.observer, id);
    let transaction = run.group_locks.begin(run.plan.tree, module, &on_wait)?;
    if let Some(receipt) = installed_meanwhile(run.plan, id, module)? {
        return module_only::write_under_lock(run, id, transaction, receipt, outcome);
    }
    if release::take_up_earlier_build(run, id, module, outcome)? {
        return Ok(());
    }
    let turn = Turn::wait(run, id)?;

    let work = Work::new(
        run,
        id,
        Some(origin.open_prefix(run.plan, id, &transaction)?),
    )?;
    let confinement = Confinement::new(&work.instructions)?;
    let mut maker = origin.maker(&work, &confinement)?;
    let make_and_check = |maker: &mut dyn Maker, outcome: &mut Outcome| {
        let doorkeeper = Doorkeeper::of(&work.instructions)?;
        let made = maker.make(&transaction, outcome)?;
        drop(doorkeeper);
        let mut receipt = finish::finish(&work, made)?;
        transaction.check_lock()?;
        checking::check_new(&work, &receipt, &confinement, outcome)?;
        checking::check_modules(&work, &mut receipt, outcome)?;
        maker.after_checks()?;
        finish::seal(&work)?;
        Ok(receipt)
    };
    let checked = confinement.unless_damaged(make_and_check(&mut *maker, outcome));
    let ready = checked.and_then(|receipt| {
        release::clear_the_way(&work, &transaction, &receipt).map(|()| receipt)
    });
    let receipt = maker.close(ready, outcome)?;

    release::release(
        &work,
        transaction,
        Receipt {
            steps: outcome.steps.clone(),
            ..receipt
        },
        outcome,
    )?;
    work.tell_notes();
    turn.pass_on();
    Ok(())
}

/// Another host group may have the very same build, and a copy of that is tried first.
fn copy_or_install(
    run: &Run,
    id: ItemId,
    module: &ModuleName,
    method: &Method,
    sources: &[Fetched],
    outcome: &mut Outcome,
) -> Result<()> {
    let switches = run.options.switches;
    if !switches.fresh
        && let Some(same) = SameBuild::find(run.plan, id, !switches.skip_tests)
    {
        let group = &same.host_group;
        run.observer.notice(
            id,
            &format!("copying the same build from the host group {group}"),
        );
        let origin = Origin::Cache(Source::HostGroup(&same));
        let Err(error) = install(run, id, module, origin, outcome) else {
            return Ok(());
        };
        process::check_signal()?;
        run.observer.notice(
            id,
            &format!("building it after all, because {}", error.message),
        );
        *outcome = Outcome::default();
    }
    install(run, id, module, Origin::of(method, sources), outcome)
}

/// Another rbuild may have held the lock since the plan was made.
fn installed_meanwhile(plan: &Plan, id: ItemId, module: &ModuleName) -> Result<Option<Receipt>> {
    if plan.may_replace(id) {
        return Ok(None);
    }
    match plan.tree.receipt(module)? {
        Some(receipt) if receipt.inputs != plan.items[id].inputs => Err(changed_meanwhile("it")),
        None if plan.tree.foreign_files(module).is_some() => Err(Error::failure(
            "another tool has installed it since this run was planned",
        )
        .help("run this command again to use that install, or replace it with --rebuild")),
        found => Ok(found),
    }
}

/// Releases a build that was held back, if it passes its checks on this host too.
fn accept(run: &Run, id: ItemId, module: &ModuleName, outcome: &mut Outcome) -> Result<()> {
    let plan = run.plan;
    let on_wait = on_wait(run.observer, id);
    let transaction = Transaction::begin(plan.tree, module, &on_wait)?;
    let turn = Turn::wait(run, id)?;
    let item = &plan.items[id];
    let is_planned =
        |candidate: &Candidate| candidate.is_build_of(&item.inputs, item.release.group().is_some());
    let candidate = plan.tree.candidate(module)?.filter(is_planned);
    let Candidate {
        prefix,
        mut receipt,
        ..
    } = candidate.ok_or_else(|| changed_meanwhile("it"))?;

    let work = Work::new(run, id, Some(prefix))?;
    work.announce_check();
    outcome.checks = vec![work.subject(&receipt).files_as_built()];
    checking::check_new(
        &work,
        &receipt,
        &Confinement::new(&work.instructions)?,
        outcome,
    )?;
    records::add_verification(plan, &mut receipt, outcome);

    release::clear_the_way(&work, &transaction, &receipt)?;
    release::release(&work, transaction, receipt, outcome)?;
    turn.pass_on();
    Ok(())
}
