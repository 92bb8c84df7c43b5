//! One package, from its sources to its module.

use std::fs;
use std::path::Path;
use std::time::Instant;

use rbuild_model::error::{Error, Result, first_few};
use rbuild_model::files;
use rbuild_model::receipt::{CheckResult, CheckStatus, RECORDS, Receipt};
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::{Goal, Instructions, Plan, Step, Task};
use rbuild_plan::solve::Need;

use super::hooks::Moment;
use super::steps::Steps;
use super::{Outcome, Run, Switches, finishing, step_time};
use crate::cache::{SameBuild, Source};
use crate::fetch::Fetched;
use crate::publish::{self, Drift, Manifest, Transaction};
use crate::secrets;
use crate::verify::{self, Subject};

const SHOWN_FILES: usize = 20;
const COMPILE_VARIABLES: [&str; 6] = ["CC", "CXX", "FC", "CFLAGS", "CXXFLAGS", "FCFLAGS"];

/// One package at work.
pub(super) struct Work<'a> {
    pub run: &'a Run<'a>,
    pub plan: &'a Plan<'a>,
    pub index: usize,
    pub instructions: Instructions<'a>,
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
    let Switches { fresh, skip_tests, .. } = run.options.switches;
    if let Some(same) = (!fresh).then(|| SameBuild::find(run.plan, index, !skip_tests)).flatten() {
        let group = &same.host_group;
        run.observer.notice(index, &format!("copying the same build from the host group {group}"));
        let Err(error) =
            carry_out_from(run, index, sources, Some(Source::HostGroup(&same)), outcome)
        else {
            return Ok(());
        };
        crate::process::check_signal()?;
        run.observer.notice(index, &format!("building it after all, because {}", error.message));
        *outcome = Outcome::default();
    }
    let item = &run.plan.items[index];
    let cached = item.cached.as_deref().filter(|_| item.task == Task::Restore);
    carry_out_from(run, index, sources, cached.map(Source::Archive), outcome)
}

fn carry_out_from(
    run: &Run,
    index: usize,
    sources: &[Fetched],
    cached: Option<Source>,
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
    if !item.task.installs() && item.package.receipt().is_none() {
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
        None if !item.task.installs() => return Err(not_installed()),
        Some(receipt) if item.task.installs() && receipt.inputs != item.inputs => {
            return Err(changed_meanwhile("it"));
        }
        Some(receipt) if plan.goal != Goal::ModuleOnly && plan.is_published(index, receipt) => {
            (outcome.was_found_installed, outcome.ladder) = (true, receipt.ladder.clone());
            return Ok(());
        }
        _ => {}
    }
    let (places, used): (Vec<_>, Vec<_>) = installs_in_use(plan, index).into_iter().unzip();
    let holds = publish::use_all(plan.tree, &used, &on_wait)?;
    for ((at, dependency), hold) in places.into_iter().zip(&used).zip(&holds) {
        if hold.inputs(plan.tree)? != Some(&plan.items[at].inputs) {
            return Err(changed_meanwhile(&format!("its dependency {dependency}")));
        }
    }
    let _slot = run.jobserver.acquire()?;
    match (installed, cached) {
        (Some(receipt), _) => prepare()?.write_module(transaction, receipt, outcome),
        (None, Some(found)) => prepare()?.restore(transaction, found, outcome),
        (None, None) => {
            let on_download = |_: &str| run.observer.activity(index, "resolve");
            let resolved = super::resolve(plan, index, sources, &on_download)?;
            prepare()?.build(transaction, &[sources, resolved.as_slice()].concat(), outcome)
        }
    }?;
    run.handed_on().push((Instant::now(), holds));
    Ok(())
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
    pub(super) fn subject<'a>(&'a self, receipt: &'a Receipt, files_at: &'a Path) -> Subject<'a> {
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
    pub(super) fn exercise(&self, subject: &Subject, outcome: &mut Outcome) -> Result<()> {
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
        receipt.environment = self.module_edits(&receipt, prefix)?;
        let subject = self.subject(&receipt, prefix);
        outcome.checks = subject.inspect();
        self.exercise(&subject, outcome)?;
        self.publish(transaction, receipt, outcome)
    }

    pub(super) fn publish(
        &self,
        transaction: Transaction,
        mut receipt: Receipt,
        outcome: &Outcome,
    ) -> Result<()> {
        let provided = |at| self.run.provided(at);
        receipt.modules = publish::modules_of(
            &self.instructions,
            &receipt.spec,
            &receipt.environment,
            &receipt.modules,
            &provided,
        )?;
        receipt.checks = secrets::hide_in(&outcome.checks);
        receipt.ladder.clone_from(&outcome.ladder);
        for copy in transaction.keep_edited_modules(&receipt.modules)? {
            let what =
                format!("its module was not as rbuild wrote it, and is kept as {}", copy.display());
            self.run.observer.warning(self.index, &what);
        }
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
        let built = self.build_checked(&mut transaction, &mut steps, sources, outcome);
        outcome.steps = [std::mem::take(&mut steps.times), vec![step_time("end")]].concat();
        let receipt = built.map_err(|error| {
            // Without this, the next run only loses the resume.
            let _ = steps.give_up(&error);
            let can_resume = self.run.options.log.is_none() && !self.instructions.spec.keeps_build;
            let usual = can_resume.then(|| {
                format!(
                    "`rbuild shell {module}` opens the step's folder; the next run resumes there"
                )
            });
            Error { help: error.help.clone().or(usual), ..error }
                .details([format!("log: {}", steps.log.path.display())])
        })?;
        self.mark_as_dependency(is_first)?;
        // The folder goes while the lock is held, so that it cannot be another rbuild's by then.
        if files::remove(&super::ResumePoint::path(folder)).is_ok()
            && !self.instructions.spec.keeps_build
        {
            let _ = files::remove(folder).map(|()| fs::remove_dir(files::parent(folder)));
        }
        self.publish(
            transaction,
            Receipt { modules: earlier, steps: outcome.steps.clone(), ..receipt },
            outcome,
        )?;
        for note in &self.instructions.spec.notes {
            self.run.observer.notice(self.index, self.instructions.bindings.text(note).trim());
        }
        Ok(())
    }

    /// They are not carried over, because the new install may be meant to differ there too.
    fn name_sites_files(&self) {
        let Instructions { module, prefix, .. } = &self.instructions;
        let drift = Receipt::path(prefix)
            .exists()
            .then(|| Manifest::drift(prefix, &[]).unwrap_or_default());
        let own = drift.into_iter().flatten().filter(|change| !matches!(change, Drift::Missing(_)));
        let place = self.plan.tree.previous(module).display().to_string();
        let heading = format!("the old install has files of the site's own, which stay in {place}");
        self.warn_of_files(&heading, own.map(|change| change.to_string()).collect());
    }

    fn warn_of_files(&self, heading: &str, all: Vec<String>) {
        if !all.is_empty() {
            let shown = first_few(&all, SHOWN_FILES).join("\n  ");
            self.run.observer.warning(self.index, &format!("{heading}:\n  {shown}"));
        }
    }

    pub(super) fn mark_as_dependency(&self, is_first_install: bool) -> Result<()> {
        if !is_first_install || self.plan.items[self.index].requested {
            return Ok(());
        }
        files::write_unsynced(
            &self.plan.tree.dependency_mark(&self.instructions.module),
            "format 1\n",
        )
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
        let strays = finishing::strays(instructions);
        self.warn_of_files(
            "these files are meant for other places than its prefix, and are not installed",
            strays.iter().map(|path| path.display().to_string()).collect(),
        );
        steps.unwrap_compilers(&files_at)?;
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
        receipt.compile_variables = steps.state.environment.clone();
        receipt.compile_variables.retain(|name, _| COMPILE_VARIABLES.contains(&&**name));
        receipt.tests_skipped =
            self.run.options.switches.skip_tests && !steps.state.has_finished(Step::Test);

        // What can be checked before the old install moves, is.
        outcome.checks = self.subject(&receipt, &files_at).inspect();
        verify::verdict(&outcome.checks)?;
        files::sync_file_system(&files_at)?;
        if files_at != *prefix {
            verify::dependents::check_replacement(self.plan.tree, &instructions.module, &files_at)?;
            self.name_sites_files();
            transaction.move_in(&files_at)?;
        }
        self.exercise(&self.subject(&receipt, prefix), outcome)?;
        steps.call_hooks(Moment::After, Step::Check).map(|()| receipt)
    }
}
