//! The steps of one build, from unpack to install, in a folder that a later run can resume.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rbuild_easyblocks::{self as easyblocks, Action};

use super::actions::Executor;
use super::log::Log;
use super::state::State;
use super::{Run, unpack};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::fetch::{Fetched, Locator};
use crate::files;
use crate::plan::{Instructions, Step};
use crate::process::{Identity, Mark};
use crate::recipe::Recipe;
use crate::tree::Transaction;

pub struct Steps<'a> {
    run: &'a Run<'a>,
    index: usize,
    instructions: &'a Instructions<'a>,
    sources: &'a [Fetched],
    pub log: Log,
    pub state: State,
}

impl<'a> Steps<'a> {
    /// Takes up an earlier build of the same inputs, or starts in an empty folder.
    pub(super) fn open(
        run: &'a Run,
        index: usize,
        instructions: &'a Instructions,
        sources: &'a [Fetched],
    ) -> Result<Self> {
        let (folder, item) = (&instructions.folder, &run.plan.items[index]);
        let used: Vec<_> = sources.iter().map(|source| (&source.sha256, &source.prepare)).collect();
        let inputs = files::sha256(format!(
            "{} {used:?} {}",
            item.inputs.hash(),
            instructions.context.destdir
        ));
        let earlier =
            State::read(folder)?.filter(|state| state.can_resume(&inputs) && !run.options.fresh);
        let resumes = earlier.is_some();
        if !resumes {
            // First, so that a half-removed folder is never taken up.
            files::remove(&State::path(folder))?;
            files::remove(folder)?;
        }
        let mut state =
            earlier.unwrap_or(State { inputs, folder: folder.clone(), ..State::default() });
        state.running_in = Some(Identity::own().realm.clone());
        state.save(folder)?;
        ["home", "tmp", "source"]
            .iter()
            .try_for_each(|inner| files::create_folder(&folder.join(inner)))?;
        let log = Log::create(Log::path_in(folder))?;
        if resumes {
            let step = if state.step == "check" { "install" } else { &state.step };
            let notice =
                format!("resuming an earlier build at its {step} step; --fresh starts over");
            log.note(&format!("== {notice}"))?;
            run.observer.notice(index, &notice);
        }
        Ok(Self { run, index, instructions, sources, log, state })
    }

    pub fn enter(&mut self, step: Step) -> Result<()> {
        self.run.observer.activity(self.index, &step.to_string());
        self.log.note(&format!("== {step}"))?;
        self.state.step = step.to_string();
        self.state.save(&self.instructions.folder)
    }

    /// Leaves the folder for a resume, on this host or on another.
    pub fn give_up(&mut self, error: &Error) -> Result<()> {
        let _ = self.log.note(&error.to_string());
        self.log.hide_secrets()?;
        files::sync_file_system(&self.instructions.folder)?;
        self.state.running_in = None;
        self.state.save(&self.instructions.folder)
    }

    pub fn carry_out(&mut self, recipe: &Recipe, transaction: &mut Transaction) -> Result<()> {
        let Instructions { spec, context, .. } = self.instructions;
        let mark = Mark::new();
        let mut environment = self.environment()?;
        self.state.environment = environment.0.clone();
        self.state
            .environment
            .retain(|name, _| self.run.plan.settings.keep_env.iter().all(|kept| **kept != **name));
        for (name, value) in &self.state.environment {
            self.log.note(&format!("{name}={value}"))?;
        }
        environment.set(Mark::VARIABLE, mark.value());

        if !self.state.has_finished(Step::Patch) {
            self.state.folder = self.instructions.sources();
            self.prepare_sources(recipe, &environment)?;
            self.state.finished.push(Step::Patch.to_string());
        }
        self.state.folder = context.source_dir.clone().into();
        if !self.state.folder.is_dir() {
            return Err(Error::failure(format!("the sources have no {}", context.source_dir))
                .help("correct `start-dir`"));
        }
        for (step, actions) in self.instructions.steps()? {
            transaction.check_lock()?;
            if step == Step::Install {
                if context.destdir.is_empty() {
                    transaction.vacate()?;
                }
                self.run.plan.tree.sharing.create_folder(Path::new(&context.staged_prefix()))?;
            }
            let is_skipped = step == Step::Test && self.run.options.skip_tests;
            if actions.is_empty() || is_skipped || self.state.has_finished(step) {
                continue;
            }
            self.enter(step)?;
            // The staged files do not outlast a run, so the install step is never finished.
            let hooks = match step {
                Step::Configure => spec.build.pre_configure.len(),
                Step::Build => spec.build.pre_build.len(),
                _ => 0,
            };
            self.perform(step, &actions, hooks, &environment)
                .map_err(|error| error.about(format!("{step} failed")))?;
            self.state.finished.extend((step != Step::Install).then(|| step.to_string()));
        }
        Ok(())
    }

    fn perform(
        &mut self,
        step: Step,
        actions: &[Action],
        hooks: usize,
        environment: &Environment,
    ) -> Result<()> {
        let deadline = self.deadline(step);
        let flaky: &[String] =
            if step == Step::Test { &self.instructions.spec.build.flaky_tests } else { &[] };
        for (position, action) in actions.iter().enumerate() {
            let hook = format!("pre-{step} {position}");
            if self.state.has_finished(&hook) {
                continue;
            }
            let failed = self.executor(environment, deadline).perform_tolerating(
                action,
                &self.state.folder,
                flaky,
            )?;
            self.state.flaky_tests.extend(failed);
            if position < hooks {
                self.state.finished.push(hook);
                self.state.save(&self.instructions.folder)?;
            }
        }
        Ok(())
    }

    fn deadline(&self, step: Step) -> Option<(Instant, Duration)> {
        let limits = &self.instructions.spec.build.time_limits;
        let own = match step {
            Step::Configure => limits.configure,
            Step::Build => limits.build,
            Step::Test => limits.test,
            Step::Install => limits.install,
            _ => None,
        };
        let limit = own.map(|seconds| Duration::from_secs(seconds.get().into())).or(self
            .run
            .plan
            .settings
            .step_timeout);
        limit.map(|limit| (Instant::now(), limit))
    }

    fn executor<'b>(
        &'b self,
        environment: &'b Environment,
        deadline: Option<(Instant, Duration)>,
    ) -> Executor<'b> {
        let Instructions { folder, context, prefix, .. } = self.instructions;
        let installs_to = if context.destdir.is_empty() {
            prefix.clone()
        } else {
            PathBuf::from(&context.destdir)
        };
        // The prefix holds the old install until the install step.
        let installs_to = (self.state.step == Step::Install.to_string()).then_some(installs_to);
        let writable = [folder.clone()].into_iter().chain(installs_to).collect();
        let sandbox = self.run.plan.settings.sandbox.then_some(writable);
        Executor {
            run: self.run,
            index: self.index,
            environment,
            log: &self.log,
            deadline,
            sandbox,
        }
    }

    fn prepare_sources(&mut self, recipe: &Recipe, environment: &Environment) -> Result<()> {
        let (Instructions { spec, .. }, top) = (self.instructions, self.instructions.sources());
        if !self.sources.is_empty() {
            self.enter(Step::Unpack)?;
        }
        for (source, fetched) in spec.sources.iter().zip(self.sources) {
            self.log.note(&format!("$ unpack {}", fetched.path.display()))?;
            let inner = source.target_folder().map(AsRef::as_ref);
            let (folder, executor) = (
                inner.map_or(top.clone(), |inner| top.join(inner)),
                self.executor(environment, self.deadline(Step::Unpack)),
            );
            let prepare =
                |command| executor.perform(&easyblocks::Run::shell(command).into(), &folder);
            let unpacked = unpack::unpack(&fetched.path, &top, inner)
                .and_then(|()| fetched.prepare.iter().try_for_each(prepare));
            unpacked.map_err(|error| error.about("unpack failed"))?;
        }
        if !spec.patches.is_empty() {
            self.enter(Step::Patch)?;
        }
        let locator = Locator::new(self.run.plan.settings, spec, &recipe.origin);
        for (patch, copy, command) in self.instructions.patches() {
            files::write_atomically(&copy, locator.patch(patch)?)?;
            let applied = self
                .executor(environment, self.deadline(Step::Patch))
                .perform(&command.into(), &top);
            applied.map_err(|error| error.about("patch failed"))?;
        }
        Ok(())
    }

    fn environment(&self) -> Result<Environment> {
        let Instructions { spec, dependencies, tools, folder, compilers, .. } = self.instructions;
        let settings = self.run.plan.settings;
        let mut environment = Environment::clean(settings);
        environment.set("HOME", folder.join("home").to_string_lossy());
        let callers = std::env::var("TMPDIR").ok().filter(|dir| Path::new(dir).is_dir());
        if let Some(temporary) =
            settings.sandbox.then(|| folder.join("tmp").display().to_string()).or(callers)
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
}
