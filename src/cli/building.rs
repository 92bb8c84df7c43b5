//! The main job: from recipes to a plan, and from its outcome to what is printed.

use std::collections::{BTreeSet, HashMap};

use rbuild_easyblocks::Registry;
use serde_json::Value;

use super::{Args, Matrix, Session, submitting, verify};
use crate::build::{self, Outcome, Status};
use crate::error::{Error, Result};
use crate::host::Cpu;
use crate::plan::{Goal, Plan, Task};
use crate::report::{self, Progress, Verbosity, json, print, print_aside};
use crate::stack::Cell;
use crate::verify::mpi;
use crate::{files, process};

pub(super) fn run(args: &Args, matrix: Matrix, easyblocks: &Registry) -> Result<u8> {
    if args.job && !args.fetch {
        return submitting::submit(args, matrix, easyblocks, &|_, _| Ok(Vec::new()));
    }
    let (status, packages) = build_all(&matrix.sessions(easyblocks))?;
    if args.wants_json() {
        print(matrix.document(packages));
    }
    Ok(status)
}

/// Runs each cell in turn. All are planned first, so that a wrong one stops the first.
pub(super) fn build_all(sessions: &[Session]) -> Result<(u8, Vec<Value>)> {
    if sessions.len() > 1 {
        sessions.iter().try_for_each(|session| {
            session
                .checked_plan(&BTreeSet::new())
                .map(drop)
                .map_err(|error| session.about_cell(error))
        })?;
    }
    let (mut status, mut packages) = (0, Vec::new());
    for session in sessions {
        session.settings.apply_umask();
        session.announce_cell();
        let (own, more) = session.build()?;
        status = status.max(own);
        packages.extend(more);
        if process::caught_signal().is_some() || (own != 0 && !session.args.keep_going) {
            break;
        }
    }
    Ok((status, packages))
}

impl<'a> Session<'a> {
    pub(super) fn about_cell(&self, error: Error) -> Error {
        if self.assignment.cell == Cell::default() {
            error
        } else {
            error.details([format!("in the cell `{}`", self.assignment.cell)])
        }
    }

    pub(super) fn announce_cell(&self) {
        if self.assignment.cell != Cell::default()
            && !self.args.wants_json()
            && self.args.verbosity() > Verbosity::Quiet
        {
            print(format!("== {}", self.assignment.cell));
        }
    }

    /// The plan, after what there is to say about it.
    pub(super) fn announced_plan(&self) -> Result<Plan<'a>> {
        let (plan, refusals) = self.checked_plan(&BTreeSet::new())?;
        refusals.iter().for_each(|refusal| print_aside(format!("warning: {}", refusal.message)));
        report::text::warn_of_stale(&plan);
        Ok(plan)
    }

    /// A package that cannot be restored is built, under a new plan that has its tools.
    fn execute_or_build_instead(&self, plan: &mut Plan<'a>) -> Result<Vec<Outcome>> {
        let options = mpi::Options { require_gpu: self.args.require_gpu, ..Default::default() };
        let (mut refused, mut finished) = (BTreeSet::new(), HashMap::new());
        loop {
            let mut outcomes = self.execute(plan, &options)?;
            let failed = |task| {
                plan.items
                    .iter()
                    .zip(&outcomes)
                    .filter(move |(item, outcome)| item.task == task && outcome.failure().is_some())
            };
            let unrestored: Vec<String> =
                failed(Task::Restore).map(|(item, _)| item.package.label()).collect();
            let may_go_on = self.assignment.may_build
                && process::caught_signal().is_none()
                && (self.args.keep_going || failed(Task::Build).count() == 0);
            for (item, outcome) in plan.items.iter_mut().zip(&mut outcomes) {
                if let Some(earlier) = finished.get(&item.package.label()).cloned() {
                    (item.task, *outcome) = earlier;
                } else if !item.task.is_idle() && matches!(outcome.status, Status::Done) {
                    finished.insert(item.package.label(), (item.task, outcome.clone()));
                }
            }
            if unrestored.is_empty() || !may_go_on {
                return Ok(outcomes);
            }
            print_aside(format!(
                "warning: {} cannot be restored, and will be built",
                unrestored.join(", ")
            ));
            refused.extend(unrestored);
            *plan = self.checked_plan(&refused)?.0;
        }
    }

    /// A host that only downloads may have no cargo, and the probe may be shipped or cached.
    pub(super) fn fetch_for_probe(&self, plan: &Plan) {
        if plan.mpis_to_build().next().is_some()
            && let Err(error) = mpi::fetch_crates(self.settings)
        {
            print_aside(format!("warning: {}: {}", error.message, error.details.join("\n")));
        }
    }

    /// The exit status, and with `--json` the packages.
    fn build(&self) -> Result<(u8, Vec<Value>)> {
        let (args, mut plan) = (self.args, self.announced_plan()?);
        if args.require_gpu {
            plan.recheck_mpi();
        }
        if self.is_plan_only() {
            return Ok((0, self.show_plan(&plan)?));
        }
        let target = self.settings.group().map(|group| group.cpu().to_string());
        if let Some(target) = target.filter(|target| !args.fetch && !Cpu::of_host().runs(target)) {
            print_aside(format!(
                "warning: this {} host may not run what is compiled for {target}; --job builds on the group's own",
                Cpu::of_host()
            ));
        }
        if args.try_software_version.is_some() {
            print_aside(
                "warning: the recipes' checksums are for other versions, so the sources are not checked",
            );
        }

        let outcomes = self.execute_or_build_instead(&mut plan)?;
        if args.fetch {
            self.fetch_for_probe(&plan);
        }
        if !args.wants_json() {
            self.print_outcomes(&plan, &outcomes);
        }
        if !args.fetch && plan.goal != Goal::SanityCheckOnly {
            build::note_failures(&plan, &outcomes);
            self.note_requests(&plan, &outcomes);
            self.set_defaults(&plan, &outcomes)?;
            let has_changed =
                plan.items.iter().any(|item| item.task.installs() || item.task == Task::Module);
            self.refresh_spider_cache(has_changed || args.set_default_module);
        }
        let packages =
            if args.wants_json() { json::packages(&plan, &outcomes) } else { Vec::new() };
        Ok((verify::exit_code(&outcomes), packages))
    }

    fn set_defaults(&self, plan: &Plan, outcomes: &[Outcome]) -> Result<()> {
        let done = plan
            .items
            .iter()
            .zip(outcomes)
            .filter(|(item, outcome)| item.requested && matches!(outcome.status, Status::Done));
        for (item, _) in done.filter(|_| self.args.set_default_module) {
            let receipt =
                item.package.module_name().map_or(Ok(None), |module| self.tree.receipt(&module))?;
            let module =
                receipt.as_ref().zip(item.address.as_ref()).and_then(|(receipt, address)| {
                    receipt.module_at(address, self.settings.module_syntax)
                });
            self.tree.set_default(module.ok_or_else(|| {
                Error::request(format!(
                    "rbuild did not install {}, and leaves its module alone",
                    item.package.label()
                ))
            })?)?;
        }
        Ok(())
    }

    pub(super) fn refresh_spider_cache(&self, has_changed: bool) {
        if !self.args.dry_run {
            report::text::note_spider_cache(
                self.tree.keep_spider_cache(self.settings, has_changed),
            );
        }
    }

    /// What was asked for by name is no longer a mere dependency, and its dependents may be stale.
    pub(super) fn note_requests(&self, plan: &Plan, outcomes: &[Outcome]) {
        let done = plan
            .items
            .iter()
            .zip(outcomes)
            .filter(|(item, outcome)| item.requested && matches!(outcome.status, Status::Done));
        for (item, module) in done.filter_map(|(item, _)| Some((item, item.spec()?.module_name())))
        {
            // A user who may only read the tree changes nothing.
            let _ = files::remove(&self.tree.dependency_mark(&module));
            let has_changed = || {
                self.tree
                    .previous_receipt(&module)
                    .is_ok_and(|old| old.is_some_and(|old| old.inputs != item.inputs))
            };
            if plan.goal == Goal::Rebuild && has_changed() {
                report::text::note_dependents(self.tree, &module);
            }
        }
    }

    pub(super) fn execute(&self, plan: &Plan, mpi: &mpi::Options) -> Result<Vec<Outcome>> {
        let Args { keep_going, fetch, skip_test_step, ignore_test_failure, fresh, .. } = *self.args;
        let options = build::Options {
            mpi,
            keep_going,
            // Jobs run offline, so their submitter only fetches.
            fetch_only: fetch || self.args.job,
            log: None,
            skip_tests: skip_test_step,
            ignore_test_failure,
            fresh,
            extends_install: self.args.skip,
        };
        let outcomes = build::execute(plan, options, &Progress::new(plan, self.args.verbosity()))?;
        if mpi.require_gpu
            && outcomes
                .iter()
                .all(|outcome| matches!(outcome.status, Status::Done) && outcome.ladder.is_none())
        {
            print_aside("warning: --require-gpu had no effect, because no package here is an MPI");
        }
        Ok(outcomes)
    }

    pub(super) fn print_outcomes(&self, plan: &Plan, outcomes: &[Outcome]) {
        if self.args.wants_json() {
            print(json::document(json::packages(plan, outcomes)));
        } else if self.args.verbosity() > Verbosity::Quiet {
            report::outcome::summary(plan, outcomes, self.args.verbosity());
        }
    }

    pub(super) fn show_plan(&self, plan: &Plan) -> Result<Vec<Value>> {
        let Args { missing_modules, extended_dry_run, .. } = *self.args;
        if !self.args.wants_json() {
            return report::text::plan(plan, missing_modules, extended_dry_run)
                .map(|()| Vec::new());
        }
        let mut packages = json::packages(plan, &vec![Outcome::default(); plan.items.len()]);
        if extended_dry_run {
            json::add_commands(plan, &mut packages)?;
        }
        let mut tasks = plan.items.iter().map(|item| item.task);
        packages.retain(|_| {
            !(matches!(tasks.next(), Some(Task::Keep | Task::External)) && missing_modules)
        });
        Ok(packages)
    }
}
