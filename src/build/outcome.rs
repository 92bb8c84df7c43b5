//! What a run tells its caller: as it goes, and at its end.

use std::time::Duration;

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{CheckResult, Ladder, RunMark, StepTime};
use rbuild_plan::plan::ItemId;
use rbuild_probe::measurement::Measurement;

use crate::schedule::TimeLeft;
use crate::verify::mpi::Climb;

#[derive(Debug, Clone, Default)]
pub enum Status {
    #[default]
    Planned,
    Done,
    Failed(Error),
    Skipped,
}

/// What became of one package.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub status: Status,
    pub checks: Vec<CheckResult>,
    /// Tests that failed, and that the recipe lists as flaky.
    pub flaky_tests: Vec<String>,
    /// Whether its own tests failed, under `--ignore-test-failure`.
    pub tests_failed: bool,
    pub ladder: Option<Ladder>,
    pub measurements: Vec<Measurement>,
    pub time: Duration,
    pub steps: Vec<StepTime>,
    pub run: Option<RunMark>,
    /// Another rbuild installed it while this one waited.
    pub was_found_installed: bool,
    /// It is built and checked, and waits for the rest of its group.
    pub is_held: bool,
}

impl Outcome {
    pub fn failure(&self) -> Option<&Error> {
        if let Status::Failed(error) = &self.status {
            Some(error)
        } else {
            None
        }
    }

    pub fn absorb(&mut self, climb: Climb) {
        self.checks.extend(climb.checks);
        self.ladder = Some(climb.ladder);
        self.measurements = climb.measurements;
    }
}

/// Hears what each item of the plan is doing.
pub trait Observer: Sync {
    fn activity(&self, id: ItemId, what: &str);
    /// Something that the user should still see when the step has passed.
    fn notice(&self, id: ItemId, what: &str);
    /// Something that the user should see even under `--quiet`.
    fn warning(&self, id: ItemId, what: &str);
    fn command(&self, id: ItemId, command: &str);
    fn checked(&self, id: ItemId, check: &CheckResult);
    /// The item has nothing to do until its dependencies are built.
    fn idle(&self, id: ItemId);
    fn finished(&self, id: ItemId, outcome: &Outcome);
    fn time_left(&self, left: Option<TimeLeft>);
}

/// Tells the user whose lock an item is waiting for.
pub fn on_wait(observer: &dyn Observer, id: ItemId) -> impl Fn(&str) -> Result<()> {
    move |holder| {
        observer.notice(id, &format!("waiting for {holder}"));
        Ok(())
    }
}
