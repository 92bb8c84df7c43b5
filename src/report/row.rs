//! The result of one package, from its receipt, its last failure and its jobs.

use std::sync::Arc;

use rbuild_model::receipt::{
    CheckResult, CheckStatus, Machine, Receipt, RestoredFrom, RunMark, Rung, StepTime, Target,
};
use rbuild_plan::plan::{Item, Plan};
use rbuild_plan::solve::Package;
use rbuild_plan::tree::Tree;
use serde::Serialize;

use crate::jobs::{Job, JobPhase, JobState, Work};
use crate::output::outcome::{reached, verified};
use crate::publish::Failure;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
    /// A job for it is in the queue.
    Pending,
    #[default]
    NotBuilt,
}

/// One package in one tree.
#[derive(Debug, Default, Serialize)]
pub struct Row {
    pub module: String,
    pub host_group: Option<String>,
    #[serde(rename = "result")]
    pub verdict: Verdict,
    /// What went wrong, and the lines that show it.
    pub message: Option<String>,
    pub details: Vec<String>,
    pub notes: Vec<String>,
    pub seconds: Option<f64>,
    pub machine: Option<Machine>,
    pub rung: Option<Rung>,
    pub checks: Vec<CheckResult>,
    pub flaky_tests: Vec<String>,
    pub dependencies: Vec<String>,
    pub steps: Vec<StepTime>,
    #[serde(skip)]
    pub run: Option<RunMark>,
    /// The receipt of what is installed, which after a failed rebuild is the old install.
    #[serde(skip)]
    pub receipt: Option<Arc<Receipt>>,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::Failed => "FAILED",
            Self::Skipped => "skipped",
            Self::Pending => "pending",
            Self::NotBuilt => "not built",
        })
    }
}

fn span(steps: &[StepTime]) -> Option<f64> {
    Some(steps.last()?.at - steps.first()?.at)
}

impl Row {
    pub fn take_item(&mut self, item: &Item, plan: &Plan, tree: &Tree) {
        self.dependencies = item
            .dependencies
            .iter()
            .map(|&(_, at)| plan.items[at].package.label())
            .collect();
        if !item.stale.is_empty() {
            let changed = item.stale.join(", ");
            self.notes
                .push(format!("stale; changed since it was installed: {changed}"));
        }
        if let Package::Installed { receipt, .. } = &item.package {
            self.take_install(receipt.clone(), tree);
        }
    }

    pub fn take_install(&mut self, receipt: Arc<Receipt>, tree: &Tree) {
        let label = |target: &Target| match target {
            Target::Module(module) => module.to_string(),
            Target::External(external) => external.label(),
        };
        let links = receipt
            .dependencies
            .iter()
            .chain(&receipt.build_dependencies);
        self.dependencies = links.map(|link| label(&link.target)).collect();
        self.verdict = Verdict::Passed;
        self.seconds = span(&receipt.steps).or(Some(receipt.build_seconds));
        self.machine = receipt.built_on.clone();
        self.steps = receipt.steps.clone();
        self.run = receipt.run;
        self.checks = receipt.checks.clone();
        self.flaky_tests = receipt.flaky_tests.clone();
        self.rung = receipt.latest_ladder().and_then(|ladder| ladder.rung);
        self.notes.extend(
            receipt
                .restored
                .as_ref()
                .map(|restored| match &restored.from {
                    RestoredFrom::Cache { .. } => "restored from a binary cache".into(),
                    RestoredFrom::HostGroup { host_group } => {
                        format!("copied from the host group {host_group}")
                    }
                }),
        );
        self.notes.extend(
            receipt
                .spec
                .hand_over
                .iter()
                .map(|hand_over| format!("built by {}", hand_over.who_and_why())),
        );
        self.notes.extend(
            receipt
                .tests_skipped
                .then(|| "its own tests were skipped".into()),
        );
        self.notes.extend(
            receipt
                .ladder
                .as_ref()
                .filter(|_| receipt.verifications.is_empty())
                .map(reached),
        );
        if let Some(ladder) = receipt.latest_ladder() {
            self.notes.extend(
                ladder
                    .lacks
                    .iter()
                    .map(|feature| format!("it lacks {feature}")),
            );
            self.notes.extend(
                ladder
                    .avoid
                    .iter()
                    .map(|feature| format!("avoid {feature} on device buffers")),
            );
        }
        for later in &receipt.verifications {
            self.checks.clone_from(&later.checks);
            match &later.failure {
                Some(_) => self.fail(verified(later), failed_checks(&later.checks)),
                None => self.notes.push(verified(later)),
            }
        }
        if receipt.tests_failed {
            let message = "its own tests failed, and --ignore-test-failure installed it";
            self.fail(message.into(), Vec::new());
        }
        if let Some(gone) = tree.lost_dependencies(&receipt).next() {
            self.fail(format!("its dependency {gone} is gone"), Vec::new());
        }
        self.receipt = Some(receipt);
    }

    pub fn take_failure(&mut self, failure: Failure) {
        let Some(message) = failure.message else {
            if self.receipt.is_none() {
                self.verdict = Verdict::Skipped;
                self.dependencies = failure.dependencies;
            }
            return;
        };
        self.fail(message, failure.details);
        self.run = failure.run;
        self.notes.clear();
        if self.receipt.is_some() {
            self.notes
                .push("the install before this attempt still serves".into());
        }
        self.seconds = span(&failure.steps);
        self.machine = Some(failure.machine);
        self.rung = None;
        self.checks = failure.checks;
        self.flaky_tests = failure.flaky_tests;
        self.steps = failure.steps;
        self.dependencies = failure.dependencies;
    }

    /// A job that was killed leaves nothing in the tree, and one from before the install is history.
    pub fn take_job(&mut self, job: &Job, state: &JobState) {
        if self.dependencies.is_empty() && !matches!(job.work, Work::Publish) {
            self.dependencies.clone_from(&job.dependencies);
        }
        let is_outdated = self.receipt.as_ref().is_some_and(|receipt| match job.work {
            Work::Install => receipt.installed_at > job.submitted_at,
            _ => receipt.inputs.hash() != job.inputs,
        });
        let colon = if state.detail.is_empty() { "" } else { ": " };
        let told = format!(
            "its job to {} is {}{colon}{}",
            job.work, state.stage, state.detail
        );
        match state.stage {
            phase if phase.is_in_queue() => {
                self.notes.push(told);
                if !matches!(job.work, Work::Bench(_)) {
                    self.verdict = Verdict::Pending;
                }
            }
            _ if is_outdated => {}
            JobPhase::Done => {}
            JobPhase::Failed if self.verdict == Verdict::Failed => {}
            JobPhase::Skipped | JobPhase::Cancelled => {
                self.notes.push(told);
                if self.verdict == Verdict::NotBuilt {
                    self.verdict = Verdict::Skipped;
                }
            }
            _ => self.fail(told, vec![format!("log: {}", job.log().display())]),
        }
    }

    fn fail(&mut self, message: String, details: Vec<String>) {
        self.verdict = Verdict::Failed;
        self.message = Some(message);
        self.details = details;
    }

    pub fn title(&self) -> String {
        self.host_group
            .iter()
            .fold(self.module.clone(), |title, group| {
                format!("{title} on {group}")
            })
    }

    /// When its first step began, in seconds since 1970.
    pub fn start(&self) -> f64 {
        self.steps.first().map_or(0.0, |step| step.at)
    }

    pub fn end(&self) -> f64 {
        self.steps.last().map_or(0.0, |step| step.at)
    }

    pub fn time(&self) -> String {
        self.seconds.map(crate::output::seconds).unwrap_or_default()
    }

    pub fn check_counts(&self) -> String {
        let with = |status| {
            self.checks
                .iter()
                .filter(|check| check.status == status)
                .count()
        };
        super::tally(&[
            (with(CheckStatus::Pass), "passed"),
            (with(CheckStatus::Fail), "failed"),
            (with(CheckStatus::NotRun), "not run"),
        ])
    }

    pub fn failure_text(&self) -> Option<String> {
        let message = self.message.clone()?;
        Some(
            self.details
                .iter()
                .fold(message, |text, line| format!("{text}\n{line}")),
        )
    }
}

fn failed_checks(checks: &[CheckResult]) -> Vec<String> {
    crate::verify::verdict(checks)
        .err()
        .map(|error| error.details)
        .unwrap_or_default()
}
