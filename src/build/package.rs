//! One package, from its sources to its module.

use std::fs;
use std::path::Path;
use std::time::{Instant, SystemTime};

use super::hooks::Moment;
use super::steps::Steps;
use super::{Outcome, Run, finishing};
use crate::environment::Edit;
use crate::error::{Error, Result};
use crate::fetch::Fetched;
use crate::plan::{Goal, Instructions, Plan, Step, Task};
use crate::solve::Need;
use crate::spec::{ModuleName, Spec};
use crate::tree::{CheckResult, CheckStatus, Manifest, RECORDS, Receipt, Transaction, UsedSource};
use crate::verify::{self, Subject};
use crate::{files, secrets};

/// One package at work.
struct Work<'a> {
    run: &'a Run<'a>,
    plan: &'a Plan<'a>,
    index: usize,
    instructions: Instructions<'a>,
}

fn changed_meanwhile(what: &str) -> Error {
    Error::failure(format!("another rbuild has changed {what} since this run was planned"))
        .help("run this command again")
}

pub(super) fn carry_out(
    run: &Run,
    index: usize,
    sources: &[Fetched],
    outcome: &mut Outcome,
) -> Result<()> {
    let (plan, item) = (run.plan, &run.plan.items[index]);
    let Some(module) = item.spec().map(|spec| spec.module_name()) else { return Ok(()) };
    let not_installed = || Error::failure("it is not installed").help("build it first");
    let prepare = || -> Result<Work> {
        Ok(Work {
            run,
            plan,
            index,
            instructions: Instructions::new(plan, index, &|at| run.provided(at))?,
        })
    };
    if item.package.adopted().is_some() {
        if item.task != Task::Check {
            return Err(Error::failure("rbuild did not install it")
                .help("only --rebuild replaces someone else's install"));
        }
        let _slot = run.jobserver.acquire()?;
        return prepare()?.check_foreign(outcome);
    }
    if item.task != Task::Build && item.package.receipt().is_none() {
        return Err(not_installed());
    }
    if let (Task::Check, Some(receipt)) = (item.task, item.package.receipt()) {
        let _slot = run.jobserver.acquire()?;
        return prepare()?.check(receipt, outcome);
    }

    let on_wait = |holder: &str| {
        run.observer.notice(index, &format!("waiting for {holder}"));
        Ok(())
    };
    let transaction = Transaction::begin(plan.tree, &module, &on_wait)?;
    // Read again: another rbuild may have held the lock since the plan was made.
    let installed = if plan.may_replace(index) { None } else { plan.tree.receipt(&module)? };
    match &installed {
        None if item.task != Task::Build => return Err(not_installed()),
        Some(receipt) if item.task == Task::Build && receipt.inputs != item.inputs => {
            return Err(changed_meanwhile("it"));
        }
        Some(receipt) if plan.goal != Goal::ModuleOnly && plan.is_published(index, receipt) => {
            (outcome.was_found_installed, outcome.ladder) = (true, receipt.ladder.clone());
            return Ok(());
        }
        _ => {}
    }
    let used = installs_in_use(plan, index);
    let _in_use = plan
        .tree
        .use_all(&used.iter().map(|(_, module)| module.clone()).collect::<Vec<_>>(), &on_wait)?;
    for (at, dependency) in used {
        if plan
            .tree
            .receipt(&dependency)?
            .is_none_or(|receipt| receipt.inputs != plan.items[at].inputs)
        {
            return Err(changed_meanwhile(&format!("its dependency {dependency}")));
        }
    }
    let _slot = run.jobserver.acquire()?;
    match installed {
        Some(receipt) => prepare()?.write_module(transaction, receipt, outcome),
        None => prepare()?.build(transaction, sources, outcome),
    }
}

/// All that the package's build or checks load, each with its place in the plan.
fn installs_in_use(plan: &Plan, index: usize) -> Vec<(usize, ModuleName)> {
    let tools =
        plan.items[index].needs(Need::Build).filter(|_| plan.items[index].task == Task::Build);
    let all = tools
        .flat_map(|tool| plan.run_closure(tool).into_iter().chain([tool]))
        .chain(plan.run_closure(index));
    let distinct: std::collections::BTreeSet<usize> = all.collect();
    distinct
        .into_iter()
        .filter_map(|at| Some((at, plan.items[at].package.facts().ok()?.module_name())))
        .collect()
}

impl Work<'_> {
    fn subject<'a>(&'a self, receipt: &'a Receipt, files_at: &'a Path) -> Subject<'a> {
        Subject {
            plan: self.plan,
            index: self.index,
            instructions: &self.instructions,
            receipt,
            files_at,
        }
    }

    fn check(&self, receipt: &Receipt, outcome: &mut Outcome) -> Result<()> {
        self.run.observer.activity(self.index, &Step::Check.to_string());
        let subject = self.subject(receipt, &self.instructions.prefix);
        outcome.checks = [subject.drift(), subject.inspect()].concat();
        self.exercise(&subject, outcome)
    }

    /// With no receipt, the module says what the environment is, and nothing says what the files were.
    fn check_foreign(&self, outcome: &mut Outcome) -> Result<()> {
        self.run.observer.activity(self.index, &Step::Check.to_string());
        let prefix = &self.instructions.prefix;
        let mut receipt = self.receipt(&[], self.run.provided(self.index)?.environment, prefix);
        receipt.system_libraries.push("*".into());
        let subject = self.subject(&receipt, prefix);
        let detail = "rbuild did not install it, so its files have no recorded hashes".into();
        outcome.checks = vec![CheckResult {
            name: "files.manifest".into(),
            status: CheckStatus::NotRun,
            detail,
        }];
        outcome.checks.extend(subject.inspect());
        self.exercise(&subject, outcome)
    }

    /// Adds the checks that need the install in its prefix, and judges them all.
    fn exercise(&self, subject: &Subject, outcome: &mut Outcome) -> Result<()> {
        outcome.checks.extend(subject.exercise());
        let on_activity = |what: &str| self.run.observer.activity(self.index, what);
        let climb = subject.climb(self.run.options.mpi, &outcome.checks, &on_activity);
        climb.iter().flatten().for_each(|climb| outcome.absorb(climb.clone()));
        verify::verdict(&outcome.checks).and(climb.map(drop))
    }

    fn write_module(
        &self,
        transaction: Transaction,
        mut receipt: Receipt,
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.run.observer.activity(self.index, &Step::Check.to_string());
        let (current, prefix) = (self.instructions.spec, &self.instructions.prefix);
        // Only what no build depends on. The rest stays as it was built.
        receipt.spec.description.clone_from(&current.description);
        receipt.spec.homepage.clone_from(&current.homepage);
        receipt.spec.moduleclass.clone_from(&current.moduleclass);
        receipt.spec.module.clone_from(&current.module);
        receipt.spec.sanity.clone_from(&current.sanity);
        receipt.environment = self.instructions.module_edits(&receipt.spec, prefix)?;
        let subject = self.subject(&receipt, prefix);
        outcome.checks = subject.inspect();
        self.exercise(&subject, outcome)?;
        self.publish(transaction, receipt, outcome)
    }

    fn publish(
        &self,
        transaction: Transaction,
        mut receipt: Receipt,
        outcome: &Outcome,
    ) -> Result<()> {
        let provided = |at| self.run.provided(at);
        receipt.modules = self.instructions.modules(
            &receipt.spec,
            &receipt.environment,
            &receipt.modules,
            &provided,
        )?;
        receipt.checks = secrets::hide_in(&outcome.checks);
        receipt.ladder.clone_from(&outcome.ladder);
        transaction.commit(&receipt)
    }

    fn build(
        &self,
        mut transaction: Transaction,
        sources: &[Fetched],
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { folder, prefix, module, .. } = &self.instructions;
        let is_first = !files::is_present(prefix);
        let earlier = self
            .plan
            .tree
            .receipt(module)
            .ok()
            .flatten()
            .map(|old| old.modules)
            .unwrap_or_default();
        let mut steps = Steps::open(self.run, self.index, &self.instructions, sources)?;
        let receipt = self.build_checked(&mut transaction, &mut steps, sources, outcome).map_err(|error| {
            // Without this, the next run only loses the resume.
            let _ = steps.give_up(&error);
            let help = error.help.clone().unwrap_or_else(|| format!("`rbuild shell {module}` opens the step's folder; the next run resumes there"));
            error.details([format!("log: {}", steps.log.path.display())]).help(help)
        })?;
        if is_first && !self.plan.items[self.index].requested {
            files::write_atomically(&self.plan.tree.dependency_mark(module), "format 1\n")?;
        }
        // The folder goes while the lock is held, so that it cannot be another rbuild's by then.
        let _ = files::remove(&super::State::path(folder)).and_then(|()| files::remove(folder));
        let _ = fs::remove_dir(files::parent(folder));
        self.publish(transaction, Receipt { modules: earlier, ..receipt }, outcome)?;
        for note in &self.instructions.spec.notes {
            self.run.observer.notice(self.index, self.instructions.bindings.text(note).trim());
        }
        Ok(())
    }

    /// Leaves a checked install in the prefix, not yet committed.
    fn build_checked(
        &self,
        transaction: &mut Transaction,
        steps: &mut Steps,
        sources: &[Fetched],
        outcome: &mut Outcome,
    ) -> Result<Receipt> {
        let (started, instructions) = (Instant::now(), &self.instructions);
        let Instructions { spec, prefix, .. } = instructions;
        let (_, recipe) = self.plan.items[self.index]
            .package
            .recipe()
            .ok_or_else(|| Error::failure("it has no recipe"))?;
        if !files::is_present(prefix) {
            // Under the journal from the start, in case the build writes past DESTDIR.
            transaction.vacate()?;
        }
        let built = steps.carry_out(recipe, transaction);
        outcome.flaky_tests.clone_from(&steps.state.flaky_tests);
        outcome.tests_failed = steps.state.tests_failed;
        transaction.check_lock()?;
        built?;

        steps.call_hooks(Moment::Before, Step::Check)?;
        steps.enter(Step::Check)?;
        let files_at = finishing::gather(instructions, transaction.is_vacated())?;
        let environment = instructions.module_edits(spec, &files_at)?;
        let of_dependencies =
            instructions.dependencies.iter().flat_map(|provided| &provided.environment);
        finishing::add_records(instructions, recipe, &files_at)?;
        steps.log.hide_secrets()?;
        files::copy(&steps.log.path, &files_at.join(RECORDS).join("build.log"))?;
        self.plan.tree.sharing.apply_under(&files_at)?;
        finishing::repair_shebangs(&files_at, of_dependencies.chain(&environment))?;
        verify::pin_run_paths(&files_at, &instructions.run_paths())?;
        let (manifest, bytes) = Manifest::of(&files_at)?;
        manifest.write(&files_at)?;
        let mut receipt = self.receipt(sources, environment, &files_at);
        (receipt.bytes, receipt.build_seconds) = (bytes, started.elapsed().as_secs_f64());
        receipt.flaky_tests.clone_from(&outcome.flaky_tests);
        receipt.tests_failed = outcome.tests_failed;
        receipt.tests_skipped =
            self.run.options.skip_tests && !steps.state.has_finished(Step::Test);

        // What can be checked before the old install moves, is.
        outcome.checks = self.subject(&receipt, &files_at).inspect();
        verify::verdict(&outcome.checks)?;
        files::sync_file_system(&files_at)?;
        if files_at != *prefix {
            transaction.move_in(&files_at)?;
        }
        self.exercise(&self.subject(&receipt, prefix), outcome)?;
        steps.call_hooks(Moment::After, Step::Check).map(|()| receipt)
    }

    fn receipt(&self, sources: &[Fetched], environment: Vec<Edit>, files_at: &Path) -> Receipt {
        let Instructions { spec, prefix, folder, .. } = &self.instructions;
        let used = |fetched: &Fetched| UsedSource {
            file: fetched.path.file_name().unwrap_or_default().to_string_lossy().into(),
            sha256: fetched.sha256.clone(),
        };
        Receipt {
            rbuild_version: env!("CARGO_PKG_VERSION").into(),
            installed_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            build_seconds: 0.0,
            bytes: 0,
            spec: Spec {
                sources: secrets::hide_in(&spec.sources),
                options: secrets::hide_in(&spec.options),
                build: secrets::hide_in(&spec.build),
                components: secrets::hide_in(&spec.components),
                ..(*spec).clone()
            },
            inputs: self.plan.items[self.index].inputs.clone(),
            sources: sources.iter().map(used).collect(),
            dependencies: self.plan.links(self.index, Need::Run),
            build_dependencies: self.plan.links(self.index, Need::Build),
            filtered: self.plan.filtered(self.index),
            system_libraries: self.plan.settings.system_libraries.clone(),
            build_folder: folder.clone(),
            staged: files_at != prefix,
            environment,
            modules: Vec::new(),
            checks: Vec::new(),
            ladder: None,
            flaky_tests: Vec::new(),
            tests_skipped: false,
            tests_failed: false,
        }
    }
}
