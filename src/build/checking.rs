//! Which of [`crate::verify`]'s checks an install gets, when it is new and when it is checked again.

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{CheckResult, CheckStatus, Receipt};
use rbuild_plan::plan::ItemId;

use super::commands::Confinement;
use super::make::author_of;
use super::run::Run;
use super::work::Work;
use super::{Outcome, records};
use crate::secrets;
use crate::verify::{self, Subject};

pub fn not_installed() -> Error {
    Error::failure("it is not installed").help("build it first")
}

/// The commands of an install that is not yet published run only if its files are sound.
pub fn check_new(
    work: &Work,
    receipt: &Receipt,
    confinement: &Confinement,
    outcome: &mut Outcome,
) -> Result<()> {
    let fence = confinement.usual();
    let subject = Subject {
        fence: Some(&fence),
        ..work.subject(receipt)
    };
    outcome.checks.extend(subject.inspect());
    verify::verdict(&outcome.checks)?;
    let allowed = &work.instructions.spec.sanity.system_libraries;
    if allowed.iter().any(|pattern| pattern == "*") {
        work.warn_of_files(
            "it links libraries of this host, which every node then needs; make them dependencies, or name them in `system-libraries`",
            &subject.unnamed_host_libraries(),
        );
    }
    exercise(work, &subject, outcome)
}

/// The last check. The receipt gets its modules, and the results of all checks.
pub fn check_modules(work: &Work, receipt: &mut Receipt, outcome: &mut Outcome) -> Result<()> {
    outcome
        .checks
        .extend(author_of(&receipt.spec).complete_modules(work, receipt)?);
    receipt.checks = secrets::hide_in(&outcome.checks);
    receipt.ladder.clone_from(&outcome.ladder);
    verify::verdict(&outcome.checks)
}

/// Checks a published install. That changes nothing, and so needs no lock.
pub fn check_installed(run: &Run, id: ItemId, outcome: &mut Outcome) -> Result<()> {
    let package = &run.plan.items[id].package;
    if package.adopted().is_none() && package.receipt().is_none() {
        return Err(not_installed());
    }
    let _slot = run.jobserver.acquire()?;
    let work = Work::new(run, id, None)?;
    work.announce_check();
    let Some(receipt) = package.receipt() else {
        return check_adopted(&work, outcome);
    };
    let subject = work.subject(receipt);
    outcome.checks = [subject.drift(), subject.inspect()].concat();
    outcome
        .checks
        .extend(author_of(&receipt.spec).check_again(&work));
    exercise(&work, &subject, outcome)
}

/// With no receipt, the module says what the environment is, and nothing says what the files were.
fn check_adopted(work: &Work, outcome: &mut Outcome) -> Result<()> {
    let mut receipt = records::draft_receipt(work, &[], work.run.provided(work.id)?.environment);
    receipt.system_libraries.push("*".into());
    let subject = work.subject(&receipt);
    outcome.checks = vec![CheckResult {
        name: "files.manifest".into(),
        status: CheckStatus::NotRun,
        detail: "rbuild did not install it, so its files have no recorded hashes".into(),
    }];
    outcome.checks.extend(subject.inspect());
    exercise(work, &subject, outcome)
}

/// Adds the checks that run commands, and judges all checks so far.
pub fn exercise(work: &Work, subject: &Subject, outcome: &mut Outcome) -> Result<()> {
    let on_check = |check: &CheckResult| work.run.observer.checked(work.id, check);
    let on_activity = |what: &str| work.activity(what);
    outcome.checks.iter().for_each(on_check);
    outcome.checks.extend(subject.exercise(&on_check));
    outcome.checks.extend(subject.check_later_sets(&on_check));
    let climb = subject.climb(
        work.run.options.mpi,
        &outcome.checks,
        &on_activity,
        &on_check,
    );
    if let Ok(Some(climb)) = &climb {
        outcome.absorb(climb.clone());
    }
    verify::verdict(&outcome.checks).and(climb.map(drop))
}
