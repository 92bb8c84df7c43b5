//! What the commands of one build, or of one extension, run in.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rbuild_easyblocks::Action;
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_plan::plan::{Instructions, Pass, Step};

use super::executor::Executor;
use super::{Confinement, Log};
use crate::build::work::Work;
use crate::process;

/// When a step started, and how long it may take.
pub type Deadline = Option<(Instant, Duration)>;

pub struct Shell<'a> {
    pub work: &'a Work<'a>,
    /// The instructions for the dependency set that is at work.
    pub instructions: &'a Instructions<'a>,
    pub confinement: &'a Confinement<'a>,
    pub log: Log,
    pub environment: Environment,
    /// Further variables, which no log or file may hold or which mean nothing to a later run.
    pub unrecorded: Environment,
    /// Where the next command starts.
    pub folder: PathBuf,
    pub max_jobs: usize,
    /// Follows the name of a step, and says which round, component or extension is at work.
    pub label: String,
    /// Whether a later run may go on from what these commands leave.
    is_resumable: bool,
}

/// How a step has ended that the build goes on from.
#[derive(Clone, Copy)]
pub enum Ending {
    Success,
    IgnoredFailure,
}

impl Ending {
    pub fn has_failed(self) -> bool {
        matches!(self, Self::IgnoredFailure)
    }
}

impl<'a> Shell<'a> {
    pub fn new(
        work: &'a Work<'a>,
        confinement: &'a Confinement<'a>,
        log: Log,
        folder: PathBuf,
    ) -> Self {
        Self {
            work,
            instructions: &work.instructions,
            confinement,
            log,
            environment: work.instructions.settings().clean_environment(),
            unrecorded: Environment::default(),
            folder,
            max_jobs: usize::MAX,
            label: String::new(),
            is_resumable: true,
        }
    }

    /// An extension that fails is unpacked again, so nothing goes on from what it leaves.
    pub fn for_extension(&self, log: Log) -> Self {
        Self {
            log,
            environment: self.environment.clone(),
            unrecorded: self.unrecorded.clone(),
            folder: self.folder.clone(),
            label: String::new(),
            is_resumable: false,
            ..*self
        }
    }

    /// Says something that the user has to know, and that the log has to keep.
    pub fn notify(&self, text: &str) -> Result<()> {
        self.work.notice(text);
        self.log.note(&format!("== {text}")).map(drop)
    }

    /// For a step that starts now.
    pub fn deadline(&self, step: Step) -> Deadline {
        let limits = &self.instructions.spec.build.time_limits;
        let of_recipe = match step {
            Step::Configure => limits.configure,
            Step::Build => limits.build,
            Step::Test => limits.test,
            Step::Install => limits.install,
            _ => None,
        };
        let of_recipe = of_recipe.map(|seconds| Duration::from_secs(seconds.get().into()));
        let limit = of_recipe.or(self.work.plan.settings.step_timeout)?;
        Some((Instant::now(), limit))
    }

    pub fn executor(&self, deadline: Deadline) -> Executor<'_> {
        Executor {
            work: self.work,
            environment: &self.environment,
            unrecorded: &self.unrecorded,
            log: &self.log,
            deadline,
            confinement: Some(self.confinement),
            also_writable: None,
            max_jobs: self.max_jobs,
            drops_failed_targets: false,
        }
    }

    pub fn add_environment_of(&mut self, pass: &Pass) -> Result<()> {
        for (name, value) in pass.block.environment(&pass.context) {
            self.log.note(&format!("{name}={value}"))?;
            self.environment.set(&name, value);
        }
        Ok(())
    }

    /// Takes on the variables of a pass, and the folder in which its commands start.
    pub fn go_to_start(&mut self, pass: &Pass) -> Result<()> {
        self.add_environment_of(pass)?;
        self.folder = pass.context.source_dir.clone().into();
        if !self.folder.is_dir() {
            return Err(
                Error::failure(format!("the sources have no {}", pass.context.source_dir)).help(
                    format!("correct `{}`", pass.spec.conventions().start_dir_key),
                ),
            );
        }
        Ok(())
    }

    /// Changes the folder, if the action does.
    pub fn follow(&mut self, action: &Action) {
        if let Action::Enter(inner) = action {
            self.folder.push(inner);
        }
    }

    /// Returns the tests that have failed, and that the recipe lists as flaky.
    pub fn perform(
        &mut self,
        step: Step,
        action: &Action,
        deadline: Deadline,
    ) -> Result<Vec<String>> {
        let tolerated: &[String] = if step == Step::Test {
            &self.instructions.spec.build.flaky_tests
        } else {
            &[]
        };
        let executor = Executor {
            drops_failed_targets: self.is_resumable && step == Step::Build,
            ..self.executor(deadline)
        };
        let flaky_tests = executor.perform_tolerating(action, &self.folder, tolerated)?;
        self.follow(action);
        Ok(flaky_tests)
    }

    /// Runs a whole step, and returns the flaky tests that have failed in it.
    pub fn perform_all(&mut self, step: Step, actions: &[Action]) -> Result<Vec<String>> {
        let deadline = self.deadline(step);
        let mut flaky_tests = Vec::new();
        for action in actions {
            flaky_tests.extend(self.perform(step, action, deadline)?);
        }
        Ok(flaky_tests)
    }

    /// Names the step in its error, unless `--ignore-test-failure` lets the build go on.
    pub fn judge(&self, step: Step, result: Result<()>) -> Result<Ending> {
        let Err(error) = result else {
            return Ok(Ending::Success);
        };
        let label = &self.label;
        let is_ignored = step == Step::Test && self.work.switches().ignore_test_failure;
        if !is_ignored || process::caught_signal().is_some() {
            return Err(error.about(format!("{step}{label} failed")));
        }
        self.notify(&format!(
            "its tests{label} FAILED, and --ignore-test-failure goes on: {}",
            error.message
        ))?;
        Ok(Ending::IgnoredFailure)
    }
}
