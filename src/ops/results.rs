//! `rbuild bench list` and `compare`: the stored results of benchmarks.

use std::path::PathBuf;

use rbuild_model::error::Result;
use rbuild_plan::settings::Glob;
use serde::Serialize;

use super::Invocation;
use crate::bench::compare::{self, Change, Verdict};
use crate::bench::{self, Measured, print_results};
use crate::output::{Answer, Verbosity, figure, print_aside, table};

#[derive(Serialize)]
pub struct Stored {
    results: Vec<Measured>,
    #[serde(skip)]
    folder: PathBuf,
}

impl Answer for Stored {
    fn print_text(&self, _: Verbosity) {
        match self.results.is_empty() {
            true => print_aside(format!("no such result is in {}", self.folder.display())),
            false => print_results(&self.results),
        }
    }
}

/// `only` picks benchmarks by their names.
pub fn list(asked: &Invocation, only: &[Glob]) -> Result<Stored> {
    let settings = asked.settings(None)?;
    let mut results = bench::read_all(&settings)?;
    let fits = |patterns: &[Glob], name: &str| {
        patterns.is_empty() || patterns.iter().any(|pattern| pattern.selects(name))
    };
    results.retain(|result| {
        fits(only, &result.benchmark)
            && fits(
                &asked.host_groups,
                result.host_group.as_deref().unwrap_or_default(),
            )
    });
    Ok(Stored {
        results,
        folder: settings.base,
    })
}

#[derive(Serialize)]
pub struct Comparison {
    changes: Vec<Change>,
}

impl Answer for Comparison {
    fn print_text(&self, _: Verbosity) {
        print_changes(&self.changes);
    }

    fn exit_code(&self) -> u8 {
        self.changes
            .iter()
            .any(|change| change.verdict == Verdict::Regression)
            .into()
    }
}

pub fn compare(stored: &Stored, base: &str, new: &str, threshold: f64) -> Result<Comparison> {
    Ok(Comparison {
        changes: compare::compare(&stored.results, base, new, threshold)?,
    })
}

fn print_changes(changes: &[Change]) {
    let mut rows = Vec::new();
    let header = [
        "package",
        "hosts",
        "with",
        "benchmark",
        "figure",
        "base",
        "new",
        "change",
        "noise",
        "unit",
        "",
    ];
    for Change {
        subject,
        unit,
        base,
        new,
        change,
        noise,
        verdict,
    } in changes
    {
        let verdict = match verdict {
            Verdict::Regression => "REGRESSION",
            Verdict::Improvement => "improvement",
            Verdict::WithinNoise => "within the noise",
            Verdict::TooFewRuns => "too few runs to tell",
        };
        rows.push(vec![
            subject.package.clone(),
            subject.host_group.clone().unwrap_or("-".into()),
            subject.with.clone(),
            subject.benchmark.clone(),
            subject.figure.clone(),
            figure(*base),
            figure(*new),
            change.map_or("-".into(), |percent| format!("{percent:+.1}%")),
            noise.map_or("-".into(), |percent| format!("±{percent:.1}%")),
            unit.clone(),
            verdict.into(),
        ]);
    }
    table(&header, rows.into_iter(), 5..9);
}
