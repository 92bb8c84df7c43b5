//! `rbuild report`: what the trees, the jobs and the benchmarks have on record, as documents.
//!
//! [`Report::add`] makes a `row` of each package in a tree, and [`Report::render`] hands the rows to
//! `markdown`, `junit`, `sbom` or `html`. It comes last in the flow and only reads. It describes the
//! state that is there now, so builds by jobs and by hand need no merging.

mod chart;
mod drawings;
mod html;
mod identifiers;
mod junit;
mod markdown;
mod plots;
mod row;
mod sbom;
pub mod software;
mod spending;

use indexmap::{IndexMap, IndexSet};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Target;
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::Plan;
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::{Inventory, Linked, Tree};
use serde::Serialize;

use crate::bench::Measured;
use crate::jobs::{Job, JobPhase, JobState};
use crate::publish;
use row::{Row, Verdict};
use spending::Spending;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    #[value(alias = "md")]
    Markdown,
    Junit,
    #[value(alias = "cyclonedx")]
    Sbom,
    Html,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    #[serde(rename = "packages")]
    pub rows: Vec<Row>,
    /// Each with the reason.
    pub skipped_host_groups: IndexMap<String, String>,
    pub benchmarks: Vec<Measured>,
    pub benchmark_faults: Vec<String>,
    /// The packages of other tools, by host group and module.
    #[serde(skip)]
    pub others: IndexMap<(Option<String>, ModuleName), Linked>,
}

impl Report {
    /// With the failures among them.
    pub fn set_benchmarks(&mut self, mut results: Vec<Measured>) {
        self.benchmark_faults = plots::faults(&results);
        results.retain(|result| result.failure.is_none());
        self.benchmarks = results;
    }

    /// Adds what one tree has: all of it, or the packages of a plan. `jobs` are the latest of each kind.
    pub fn add(
        &mut self,
        settings: &Settings,
        tree: &Tree,
        plan: Option<&Plan>,
        jobs: &[&(Job, JobState)],
    ) -> Result<()> {
        let tree = &tree.at_rest();
        let group = settings.host_group.as_ref().map(ToString::to_string);
        let mut rows: IndexMap<String, Row> = IndexMap::new();
        let blank = |module: &String| Row {
            module: module.clone(),
            host_group: group.clone(),
            ..Row::default()
        };
        if let Some(plan) = plan {
            for item in plan
                .items
                .iter()
                .filter(|item| item.package.facts().is_ok())
            {
                rows.entry(item.package.label())
                    .or_insert_with_key(blank)
                    .take_item(item, plan, tree);
            }
        }
        let planned = rows.len();
        if plan.is_none() {
            let inventory = Inventory::read(tree)?;
            for (module, all) in inventory.others() {
                self.others.extend(
                    all.first()
                        .map(|linked| ((group.clone(), module.clone()), linked.clone())),
                );
            }
            for (module, receipt) in inventory.receipts() {
                rows.entry(module.to_string())
                    .or_insert_with_key(blank)
                    .take_install(receipt.clone(), tree);
            }
        }
        for failure in publish::failures(tree)? {
            rows.entry(failure.module.to_string())
                .or_insert_with_key(blank)
                .take_failure(failure);
        }
        for (job, state) in jobs {
            if job.host_group == settings.host_group && state.stage != JobPhase::Done {
                rows.entry(job.module.clone())
                    .or_insert_with_key(blank)
                    .take_job(job, state);
            }
        }
        if plan.is_some() {
            rows.truncate(planned);
        }
        let links = rows
            .values()
            .flat_map(|row| &row.receipt)
            .flat_map(|receipt| &receipt.dependencies);
        let adopted = links.filter_map(|link| match &link.target {
            Target::External(external) => external.adopted.as_deref(),
            Target::Module(_) => None,
        });
        let requested = plan
            .iter()
            .flat_map(|plan| &plan.items)
            .filter_map(|item| item.package.adopted());
        let adopted = IndexMap::<_, _>::from_iter(
            adopted
                .chain(requested)
                .map(|adopted| (&adopted.module, adopted)),
        );
        for (module, linked) in adopted.values().flat_map(|adopted| tree.behind(adopted)) {
            self.others.entry((group.clone(), module)).or_insert(linked);
        }
        // The cells of a stack share packages.
        let known = self.rows.iter().filter(|known| known.host_group == group);
        let known = IndexSet::<_>::from_iter(known.map(|known| &known.module));
        rows.retain(|module, _| !known.contains(module));
        self.rows.extend(rows.into_values());
        Ok(())
    }

    pub fn spending(&self) -> Option<Spending> {
        Spending::of_latest_run(&self.rows)
    }

    /// `7 passed, 1 FAILED`.
    pub fn summary(&self) -> String {
        use Verdict::{Failed, NotBuilt, Passed, Pending, Skipped};
        let with = |verdict| {
            self.rows
                .iter()
                .filter(|row| row.verdict == verdict)
                .count()
        };
        tally(&[Passed, Failed, Skipped, Pending, NotBuilt].map(|verdict| (with(verdict), verdict)))
    }

    fn machines(&self) -> IndexSet<String> {
        let builders = self.rows.iter().flat_map(|row| &row.machine);
        let receipts = self.rows.iter().flat_map(|row| &row.receipt);
        let later = receipts
            .flat_map(|receipt| &receipt.verifications)
            .map(|later| &later.machine);
        builders.chain(later).map(ToString::to_string).collect()
    }

    pub fn render(&self, format: ReportFormat) -> Result<String> {
        let text = match format {
            ReportFormat::Markdown => markdown::render(self),
            ReportFormat::Junit => junit::render(self)?,
            ReportFormat::Sbom => format!("{:#}\n", sbom::document(self)),
            ReportFormat::Html => html::render(self)?,
        };
        // A log may hold characters that XML forbids, or that a terminal obeys.
        let is_unsafe = |c: char| {
            (c.is_control() && c != '\n' && c != '\t') || c == '\u{fffe}' || c == '\u{ffff}'
        };
        Ok(text.replace(is_unsafe, " "))
    }
}

/// Each count that is not zero, with its word.
fn tally(counts: &[(usize, impl std::fmt::Display)]) -> String {
    let present = counts.iter().filter(|(number, _)| *number > 0);
    present
        .map(|(number, word)| format!("{number} {word}"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 {
        100.0 * part / whole
    } else {
        0.0
    }
}

/// Fills a template, and escapes each value for HTML and XML.
fn fill(template: &str, values: &serde_json::Value) -> Result<String> {
    let filled = tera::Context::from_serialize(values)
        .and_then(|context| tera::Tera::one_off(template, &context, true));
    filled.map_err(|cause| Error::failure(format!("cannot write the report: {cause}")))
}
