//! `rbuild report`: what the trees, the jobs and the benchmarks have on record, as documents.
//!
//! It describes the state that is there now, so builds by jobs and by hand need no merging.

mod drawings;
mod html;
mod junit;
mod markdown;
mod sbom;

use indexmap::IndexMap;
use serde::Serialize;

use crate::bench::Measured;
use crate::error::Result;
use crate::host::Machine;
use crate::jobs::{Job, Stage, State, Work};
use crate::plan::Plan;
use crate::report::outcome::{reached, verified};
use crate::settings::Settings;
use crate::tree::{
    CheckResult, CheckStatus, Failure, Inventory, Receipt, Rung, StepTime, Target, Tree,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Junit,
    #[value(alias = "cyclonedx")]
    Sbom,
    Html,
}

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
    /// That of what is installed, which after a failed rebuild is the old install.
    #[serde(skip)]
    pub receipt: Option<Receipt>,
}

#[derive(Debug, Default, Serialize)]
pub struct Dossier {
    #[serde(rename = "packages")]
    pub rows: Vec<Row>,
    /// Each with the reason.
    pub skipped_host_groups: IndexMap<String, String>,
    pub benchmarks: Vec<Measured>,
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
    fn take_install(&mut self, receipt: Receipt, tree: &Tree) {
        let label = |target: &Target| match target {
            Target::Module(module) => module.to_string(),
            Target::External(external) => external.label(),
        };
        self.dependencies = receipt
            .dependencies
            .iter()
            .chain(&receipt.build_dependencies)
            .map(|link| label(&link.target))
            .collect();
        (self.verdict, self.seconds) =
            (Verdict::Passed, span(&receipt.steps).or(Some(receipt.build_seconds)));
        (self.machine, self.steps) = (receipt.built_on.clone(), receipt.steps.clone());
        (self.checks, self.flaky_tests) = (receipt.checks.clone(), receipt.flaky_tests.clone());
        self.rung = receipt.latest_ladder().and_then(|ladder| ladder.rung);
        self.notes.extend(receipt.restored.as_ref().map(|_| "restored from a binary cache".into()));
        self.notes.extend(receipt.tests_skipped.then(|| "its own tests were skipped".into()));
        self.notes.extend(
            receipt.ladder.as_ref().filter(|_| receipt.verifications.is_empty()).map(reached),
        );
        for later in &receipt.verifications {
            self.checks.clone_from(&later.checks);
            match &later.failure {
                Some(_) => self.fail(verified(later), failed_checks(&later.checks)),
                None => self.notes.push(verified(later)),
            }
        }
        if receipt.tests_failed {
            self.fail(
                "its own tests failed, and --ignore-test-failure installed it".into(),
                Vec::new(),
            );
        }
        if let Some(gone) = receipt.gone(tree).next() {
            self.fail(format!("its dependency {gone} is gone"), Vec::new());
        }
        self.receipt = Some(receipt);
    }

    fn take_failure(&mut self, failure: Failure) {
        let Some(message) = failure.message else {
            if self.receipt.is_none() {
                (self.verdict, self.dependencies) = (Verdict::Skipped, failure.dependencies);
            }
            return;
        };
        self.fail(message, failure.details);
        self.notes = self
            .receipt
            .iter()
            .map(|_| "the install before this attempt still serves".into())
            .collect();
        (self.seconds, self.machine, self.rung) =
            (span(&failure.steps), Some(failure.machine), None);
        (self.checks, self.flaky_tests, self.steps, self.dependencies) =
            (failure.checks, failure.flaky_tests, failure.steps, failure.dependencies);
    }

    /// A job that was killed leaves nothing in the tree, and one from before the install is history.
    fn take_job(&mut self, job: &Job, state: &State) {
        if self.dependencies.is_empty() {
            self.dependencies.clone_from(&job.dependencies);
        }
        let is_outdated = self.receipt.as_ref().is_some_and(|receipt| match job.work {
            Work::Install => receipt.installed_at > job.submitted_at,
            _ => receipt.inputs.hash() != job.inputs,
        });
        let told = format!(
            "its job to {} is {}{}{}",
            job.work,
            state.stage,
            if state.detail.is_empty() { "" } else { ": " },
            state.detail
        );
        match state.stage {
            stage if stage.is_in_queue() => {
                self.notes.push(told);
                self.verdict = if matches!(job.work, Work::Bench(_)) {
                    self.verdict
                } else {
                    Verdict::Pending
                };
            }
            _ if is_outdated => {}
            Stage::Done => {}
            Stage::Failed if self.verdict == Verdict::Failed => {}
            Stage::Skipped | Stage::Cancelled => {
                self.notes.push(told);
                self.verdict =
                    if self.verdict == Verdict::NotBuilt { Verdict::Skipped } else { self.verdict };
            }
            _ => self.fail(told, vec![format!("log: {}", job.log().display())]),
        }
    }

    fn fail(&mut self, message: String, details: Vec<String>) {
        (self.verdict, self.message, self.details) = (Verdict::Failed, Some(message), details);
    }

    fn title(&self) -> String {
        self.host_group
            .iter()
            .fold(self.module.clone(), |title, group| format!("{title} on {group}"))
    }

    fn time(&self) -> String {
        self.seconds
            .and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok())
            .map(crate::report::duration)
            .unwrap_or_default()
    }

    fn check_counts(&self) -> String {
        let kinds = [
            (CheckStatus::Pass, "passed"),
            (CheckStatus::Fail, "failed"),
            (CheckStatus::NotRun, "not run"),
        ];
        let counts = kinds.map(|(status, word)| {
            (self.checks.iter().filter(|check| check.status == status).count(), word)
        });
        counts
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, word)| format!("{number} {word}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn failure_text(&self) -> Option<String> {
        Some(
            self.details.iter().fold(self.message.clone()?, |text, line| format!("{text}\n{line}")),
        )
    }
}

fn failed_checks(checks: &[CheckResult]) -> Vec<String> {
    crate::verify::verdict(checks).err().map(|error| error.details).unwrap_or_default()
}

impl Dossier {
    /// Adds what one tree has: all of it, or the packages of a plan. `jobs` are the latest of each kind.
    pub fn add(
        &mut self,
        settings: &Settings,
        tree: &Tree,
        plan: Option<&Plan>,
        jobs: &[&(Job, State)],
    ) -> Result<()> {
        let group = settings.host_group.as_ref().map(ToString::to_string);
        let mut rows: IndexMap<String, Row> = IndexMap::new();
        let blank = |module: &String| Row {
            module: module.clone(),
            host_group: group.clone(),
            ..Row::default()
        };
        let items = plan
            .iter()
            .flat_map(|plan| plan.items.iter().map(move |item| (plan, item)))
            .filter(|(_, item)| item.package.facts().is_ok());
        for (plan, item) in items {
            let row = rows.entry(item.package.label()).or_insert_with_key(blank);
            row.dependencies =
                item.dependencies.iter().map(|&(_, at)| plan.items[at].package.label()).collect();
            row.notes.extend((!item.stale.is_empty()).then(|| {
                format!("stale; changed since it was installed: {}", item.stale.join(", "))
            }));
            item.package
                .receipt()
                .into_iter()
                .for_each(|receipt| row.take_install(receipt.clone(), tree));
        }
        let planned = rows.len();
        if plan.is_none() {
            for (module, receipt) in Inventory::read(tree)?.into_receipts() {
                rows.entry(module.to_string())
                    .or_insert_with_key(blank)
                    .take_install(receipt, tree);
            }
        }
        for failure in tree.failures()? {
            rows.entry(failure.module.to_string()).or_insert_with_key(blank).take_failure(failure);
        }
        for (job, state) in jobs.iter().filter(|(job, state)| {
            job.host_group == settings.host_group && state.stage != Stage::Done
        }) {
            rows.entry(job.module.clone()).or_insert_with_key(blank).take_job(job, state);
        }
        if plan.is_some() {
            rows.truncate(planned);
        }
        // The cells of a stack share packages.
        self.rows
            .iter()
            .filter(|known| known.host_group == group)
            .for_each(|known| drop(rows.shift_remove(&known.module)));
        self.rows.extend(rows.into_values());
        Ok(())
    }

    /// `7 passed, 1 FAILED`.
    pub fn summary(&self) -> String {
        let kinds = [
            Verdict::Passed,
            Verdict::Failed,
            Verdict::Skipped,
            Verdict::Pending,
            Verdict::NotBuilt,
        ];
        let counts = kinds.map(|verdict| {
            (self.rows.iter().filter(|row| row.verdict == verdict).count(), verdict)
        });
        counts
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, verdict)| format!("{number} {verdict}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn machines(&self) -> indexmap::IndexSet<String> {
        let later = self
            .rows
            .iter()
            .flat_map(|row| &row.receipt)
            .flat_map(|receipt| &receipt.verifications)
            .map(|later| &later.machine);
        self.rows
            .iter()
            .flat_map(|row| &row.machine)
            .chain(later)
            .map(ToString::to_string)
            .collect()
    }

    pub fn render(&self, format: Format) -> Result<String> {
        let text = match format {
            Format::Markdown => markdown::render(self),
            Format::Junit => junit::render(self)?,
            Format::Sbom => format!("{:#}\n", sbom::document(self)),
            Format::Html => html::render(self)?,
        };
        // A log may hold characters that XML forbids, or that a terminal obeys.
        Ok(text.replace(
            |c: char| {
                (c.is_control() && c != '\n' && c != '\t') || c == '\u{fffe}' || c == '\u{ffff}'
            },
            " ",
        ))
    }
}

/// Fills a template, and escapes each value for HTML and XML.
fn fill(template: &str, values: &serde_json::Value) -> Result<String> {
    let filled = tera::Context::from_serialize(values)
        .and_then(|context| tera::Tera::one_off(template, &context, true));
    filled
        .map_err(|cause| crate::error::Error::failure(format!("cannot write the report: {cause}")))
}
