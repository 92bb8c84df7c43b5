//! `rbuild report`: what the trees, the jobs and the benchmarks have on record, as documents.
//!
//! It describes the state that is there now, so builds by jobs and by hand need no merging.

mod drawings;
mod html;
mod junit;
mod markdown;
mod row;
mod sbom;
mod spending;

use indexmap::IndexMap;
use rbuild_model::error::Result;
use rbuild_plan::plan::Plan;
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::{Inventory, Tree};
use serde::Serialize;

use crate::bench::Measured;
use crate::jobs::{Job, JobPhase, JobState};
use crate::publish;
use row::{Row, Verdict};
use spending::Spending;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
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
}

impl Report {
    /// Adds what one tree has: all of it, or the packages of a plan. `jobs` are the latest of each kind.
    pub fn add(
        &mut self,
        settings: &Settings,
        tree: &Tree,
        plan: Option<&Plan>,
        jobs: &[&(Job, JobState)],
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
        for failure in publish::failures(tree)? {
            rows.entry(failure.module.to_string()).or_insert_with_key(blank).take_failure(failure);
        }
        for (job, state) in jobs.iter().filter(|(job, state)| {
            job.host_group == settings.host_group && state.stage != JobPhase::Done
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

    pub fn spending(&self) -> Option<Spending> {
        Spending::of_latest_run(&self.rows)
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
        tally(&counts)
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

/// Each count that is not zero, with its word.
fn tally(counts: &[(usize, impl std::fmt::Display)]) -> String {
    let present = counts.iter().filter(|(number, _)| *number > 0);
    present.map(|(number, word)| format!("{number} {word}")).collect::<Vec<_>>().join(", ")
}

/// Fills a template, and escapes each value for HTML and XML.
fn fill(template: &str, values: &serde_json::Value) -> Result<String> {
    let filled = tera::Context::from_serialize(values)
        .and_then(|context| tera::Tera::one_off(template, &context, true));
    filled.map_err(|cause| {
        rbuild_model::error::Error::failure(format!("cannot write the report: {cause}"))
    })
}
