//! One package, from its sources to its module.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use rbuild_easyblocks::{self as easyblocks, Action};

use super::actions::Executor;
use super::log::Log;
use super::{Outcome, Run, unpack};
use crate::environment::{Edit, Environment};
use crate::error::{Error, OnPath, Result};
use crate::fetch::{Fetched, Locator};
use crate::files;
use crate::plan::{Instructions, Plan, Step, Task};
use crate::recipe::Recipe;
use crate::solve::{Need, Package};
use crate::tree::{self, RECORDS, Receipt, Transaction, UsedSource};
use crate::verify::{self, Subject};

/// One package at work.
struct Work<'a> {
    run: &'a Run<'a>,
    plan: &'a Plan<'a>,
    index: usize,
    instructions: Instructions<'a>,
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
    if item.task != Task::Build && item.package.receipt().is_none() {
        return Err(not_installed());
    }
    if let (Task::Check, Some(receipt)) = (item.task, item.package.receipt()) {
        let _slot = run.jobserver.acquire()?;
        return prepare()?.check(receipt, outcome);
    }

    let on_wait = |holder: &str| run.observer.activity(index, &format!("wait for {holder}"));
    let transaction = Transaction::begin(plan.tree, &module, &on_wait)?;
    let _slot = run.jobserver.acquire()?;
    let work = prepare()?;
    // Read again: another rbuild may have held the lock since the plan was made.
    let installed = plan.tree.receipt(&module);
    if plan.may_replace(index) {
        return work.build(transaction, sources, installed.ok().flatten(), outcome);
    }
    match installed? {
        None if item.task == Task::Build => work.build(transaction, sources, None, outcome),
        None => Err(not_installed()),
        Some(receipt) if receipt.inputs == item.inputs => {
            work.write_module(transaction, receipt, outcome)
        }
        Some(_) => Err(Error::failure("another rbuild has just installed it from other inputs")
            .help("run this command again")),
    }
}

impl Work<'_> {
    fn announce(&self, step: Step) {
        self.run.observer.activity(self.index, &step.to_string());
    }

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
        self.announce(Step::Check);
        let subject = self.subject(receipt, &self.instructions.prefix);
        outcome.checks = [vec![subject.module_file()], subject.inspect()].concat();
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
        old: Receipt,
        outcome: &mut Outcome,
    ) -> Result<()> {
        self.announce(Step::Check);
        let (current, prefix) = (self.instructions.spec, &self.instructions.prefix);
        let mut receipt = old.clone();
        // Only what no build depends on. The rest stays as it was built.
        receipt.spec.description.clone_from(&current.description);
        receipt.spec.homepage.clone_from(&current.homepage);
        receipt.spec.moduleclass.clone_from(&current.moduleclass);
        receipt.spec.module.clone_from(&current.module);
        receipt.spec.sanity.clone_from(&current.sanity);
        receipt.environment =
            tree::module_edits(&receipt.spec, &self.instructions.bindings, prefix, prefix);
        let subject = self.subject(&receipt, prefix);
        outcome.checks = subject.inspect();
        self.exercise(&subject, outcome)?;
        self.publish(transaction, receipt, Some(&old), outcome)
    }

    fn publish(
        &self,
        transaction: Transaction,
        mut receipt: Receipt,
        old: Option<&Receipt>,
        outcome: &Outcome,
    ) -> Result<()> {
        let (mut modules, mut edits) = (Vec::new(), Vec::new());
        for at in self.plan.items[self.index].needs(Need::Run) {
            match &self.plan.items[at].package {
                // An external without a module has its search paths written into this one.
                Package::External(external) if external.module.is_none() => {
                    let paths = self.run.provided(at)?.environment.into_iter();
                    edits.extend(paths.filter(|edit| matches!(edit, Edit::Prepend { .. })));
                }
                package => modules.push(package.label()),
            }
        }
        edits.extend(receipt.environment.iter().cloned());
        let text = tree::render_module(&receipt.spec, &modules, &edits)?;
        receipt.module_sha256 = files::sha256(&text);
        receipt.checks.clone_from(&outcome.checks);
        receipt.ladder.clone_from(&outcome.ladder);
        transaction.commit(&receipt, &text, old.map(|old| &old.spec.moduleclass))
    }

    fn build(
        &self,
        mut transaction: Transaction,
        sources: &[Fetched],
        old: Option<Receipt>,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { folder, prefix, .. } = &self.instructions;
        files::remove(folder)?;
        files::create_folder(&folder.join("home"))?;
        let log = Log::create(folder.join("rbuild.log"))?;
        let receipt =
            self.build_checked(&mut transaction, sources, &log, outcome).map_err(|error| {
                let _ = log.note(&error.to_string());
                error.details([format!("log: {}", log.path.display())])
            })?;
        files::copy(&log.path, &prefix.join(RECORDS).join("build.log"))?;
        // The folder goes while the lock is held, so that it cannot be another rbuild's by then.
        let _ = files::remove(folder);
        let _ = fs::remove_dir(files::parent(folder));
        self.publish(transaction, receipt, old.as_ref(), outcome)
    }

    /// Leaves a checked install in the prefix, not yet committed.
    fn build_checked(
        &self,
        transaction: &mut Transaction,
        sources: &[Fetched],
        log: &Log,
        outcome: &mut Outcome,
    ) -> Result<Receipt> {
        let started = Instant::now();
        let Instructions { spec, prefix, context, bindings, .. } = &self.instructions;
        let Some((_, recipe)) = self.plan.items[self.index].package.recipe() else {
            return Err(Error::failure("it has no recipe"));
        };
        if !files::is_present(prefix) {
            // Under the journal from the start, in case the build writes past DESTDIR.
            transaction.vacate()?;
        }
        self.run_steps(transaction, recipe, sources, log, outcome)?;

        self.announce(Step::Check);
        let files_at = self.gather_install(transaction)?;
        self.add_records(recipe, &files_at)?;
        verify::pin_run_paths(&files_at, &self.instructions.run_paths())?;
        let used = |fetched: &Fetched| UsedSource {
            file: fetched.path.file_name().unwrap_or_default().to_string_lossy().into(),
            sha256: fetched.sha256.clone(),
        };
        let receipt = Receipt {
            rbuild_version: env!("CARGO_PKG_VERSION").into(),
            installed_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            build_seconds: started.elapsed().as_secs_f64(),
            spec: (*spec).clone(),
            inputs: self.plan.items[self.index].inputs.clone(),
            sources: sources.iter().map(used).collect(),
            dependencies: self.plan.links(self.index, Need::Run),
            build_dependencies: self.plan.links(self.index, Need::Build),
            filtered: self.plan.filtered(self.index),
            system_libraries: self.plan.settings.system_libraries.clone(),
            build_folder: self.instructions.folder.clone(),
            staged: !context.destdir.is_empty() && files_at != *prefix,
            environment: tree::module_edits(spec, bindings, prefix, &files_at),
            module_sha256: String::new(),
            checks: Vec::new(),
            ladder: None,
            flaky_tests: outcome.flaky_tests.clone(),
            tests_skipped: self.run.options.skip_tests,
        };

        // What can be checked before the old install moves, is.
        outcome.checks = self.subject(&receipt, &files_at).inspect();
        verify::verdict(&outcome.checks)?;
        if files_at != *prefix {
            transaction.move_in(&files_at)?;
        }
        self.exercise(&self.subject(&receipt, prefix), outcome)?;
        Ok(receipt)
    }

    fn run_steps(
        &self,
        transaction: &mut Transaction,
        recipe: &Recipe,
        sources: &[Fetched],
        log: &Log,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { spec, context, .. } = &self.instructions;
        let environment = self.environment()?;
        for (name, value) in &environment.0 {
            let is_callers = self.plan.settings.keep_env.iter().any(|kept| **kept == **name);
            log.note(&format!("{name}={}", if is_callers { "(the caller's)" } else { value }))?;
        }
        let on_command = |command: &str| self.run.observer.command(self.index, command);
        let executor = Executor {
            environment: &environment,
            log,
            jobserver: &self.run.jobserver,
            on_command: &on_command,
        };
        let in_step = |step: Step, work: &mut dyn FnMut() -> Result<()>| {
            self.announce(step);
            log.note(&format!("== {step}"))?;
            work().map_err(|error| error.about(format!("{step} failed")))
        };

        files::create_folder(&self.instructions.sources())?;
        if !sources.is_empty() {
            in_step(Step::Unpack, &mut || self.unpack(sources, &executor))?;
        }
        if !spec.patches.is_empty() {
            in_step(Step::Patch, &mut || self.patch(recipe, &executor))?;
        }
        let folder = Path::new(&context.source_dir);
        if !folder.is_dir() {
            return Err(Error::failure(format!("the sources have no {}", folder.display()))
                .help("correct `start-dir`"));
        }
        for (step, actions) in self.instructions.steps()? {
            if step == Step::Install {
                if context.destdir.is_empty() {
                    transaction.vacate()?;
                }
                files::create_folder(Path::new(&context.staged_prefix()))?;
            }
            if actions.is_empty() || (step == Step::Test && self.run.options.skip_tests) {
                continue;
            }
            let flaky: &[String] = if step == Step::Test { &spec.build.flaky_tests } else { &[] };
            in_step(step, &mut || {
                for action in &actions {
                    outcome.flaky_tests.extend(executor.perform_tolerating(action, folder, flaky)?);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn environment(&self) -> Result<Environment> {
        let Instructions { spec, dependencies, tools, folder, compilers, .. } = &self.instructions;
        let mut environment = Environment::clean(self.plan.settings);
        environment.set("HOME", folder.join("home").to_string_lossy());
        if let Some(temporary) = std::env::var("TMPDIR").ok().filter(|dir| Path::new(dir).is_dir())
        {
            environment.set("TMPDIR", temporary);
        }
        // A toolchain's module may name its own compilers.
        environment.apply(&self.instructions.default_variables());
        let modules = tools.indirect.iter().chain(dependencies).chain(&tools.direct);
        environment.apply(modules.flat_map(|provided| &provided.environment));
        environment.apply(&self.instructions.variables());

        // A module named after a toolchain must not come from whichever compiler the host has.
        if let Some(toolchain) = &spec.toolchain
            && environment.0.get("CC").is_some_and(|name| name == compilers.c)
            && let Some(compiler) = environment.which(compilers.c)
            && dependencies
                .iter()
                .all(|part| part.root.as_ref().is_some_and(|root| !compiler.starts_with(root)))
        {
            let message = format!(
                "the toolchain {}/{} brings no `{}`",
                toolchain.name, toolchain.version, compilers.c
            );
            return Err(Error::failure(message)
                .help("add a compiler to its dependencies, or set CC in its module"));
        }
        Ok(environment)
    }

    fn unpack(&self, sources: &[Fetched], executor: &Executor) -> Result<()> {
        let top = self.instructions.sources();
        for (source, fetched) in self.instructions.spec.sources.iter().zip(sources) {
            executor.log.note(&format!("$ unpack {}", fetched.path.display()))?;
            let inner = source.target_folder().map(AsRef::as_ref);
            unpack::unpack(&fetched.path, &top, inner)?;
            let folder = inner.map_or(top.clone(), |inner| top.join(inner));
            for command in &fetched.prepare {
                executor.perform(&easyblocks::Run::shell(command).into(), &folder)?;
            }
        }
        Ok(())
    }

    fn patch(&self, recipe: &Recipe, executor: &Executor) -> Result<()> {
        let locator = Locator::new(self.plan.settings, self.instructions.spec, &recipe.origin);
        for (patch, copy, action) in self.instructions.patches() {
            files::write_atomically(&copy, locator.patch(patch)?)?;
            executor.perform(&Action::Run(action), &self.instructions.sources())?;
        }
        Ok(())
    }

    /// Returns where the new files are: staged, unless the installer wrote to the prefix itself.
    fn gather_install(&self, transaction: &Transaction) -> Result<PathBuf> {
        let prefix = &self.instructions.prefix;
        let mut files_at = PathBuf::from(self.instructions.context.staged_prefix());
        if transaction.is_vacated() && files_at != *prefix && prefix.exists() {
            unpack::merge(&files_at, prefix)?;
            files_at.clone_from(prefix);
        }
        for (present, alias) in [("lib", "lib64"), ("lib64", "lib")] {
            if files_at.join(present).is_dir() && !files::is_present(&files_at.join(alias)) {
                files::link(&files_at.join(alias), Path::new(present))?;
            }
        }
        Ok(files_at)
    }

    /// The recipe and its patches, from which the install can be built again.
    fn add_records(&self, recipe: &Recipe, files_at: &Path) -> Result<()> {
        let (records, patches) = (files_at.join(RECORDS), self.instructions.patch_folder());
        files::remove(&records)?;
        files::create_folder(&records)?;
        if patches.exists() {
            files::copy(&patches, &records)?;
        }
        let copy = records.join(recipe.origin.file_name());
        fs::write(&copy, &recipe.document.text).on("write", &copy)
    }
}
