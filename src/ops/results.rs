//! `rbuild bench list` and `compare`: the stored results of benchmarks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexSet;
use rbuild_model::error::Result;
use rbuild_plan::settings::Glob;
use serde::Serialize;

use super::Invocation;
use crate::bench::compare::{self, Change, Verdict};
use crate::bench::{self, Measured};
use crate::output::{Answer, Verbosity, figure, print, print_aside, table};

#[derive(Serialize)]
pub struct Stored {
    results: Vec<Measured>,
    failures: Vec<Measured>,
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip)]
    is_csv: bool,
}

impl Answer for Stored {
    fn print_text(&self, _: Verbosity) {
        if self.is_csv {
            return bench::print_csv(&self.results);
        }
        if !self.results.is_empty() {
            bench::print_results(&self.results);
        } else if self.failures.is_empty() {
            print_aside(format!("no such result is in {}", self.folder.display()));
        }
        bench::print_failures(&self.failures);
    }
}

/// `only` picks benchmarks by their names.
fn selected(asked: &Invocation, only: &[Glob]) -> Result<Vec<Measured>> {
    let mut results = bench::read_all(&asked.settings(None)?)?;
    let fits = |patterns: &[Glob], name: &str| {
        patterns.is_empty() || patterns.iter().any(|pattern| pattern.selects(name))
    };
    results.retain(|result| {
        let variants = Vec::from_iter(result.variant.as_deref().unwrap_or("plain").split(','));
        fits(only, &result.benchmark)
            && fits(
                &asked.host_groups,
                result.host_group.as_deref().unwrap_or_default(),
            )
            && asked
                .variants
                .iter()
                .all(|wanted| variants.contains(&&**wanted))
    });
    Ok(results)
}

pub fn list(asked: &Invocation, only: &[Glob], is_csv: bool) -> Result<Stored> {
    let all = selected(asked, only)?.into_iter();
    let (results, failures) = all.partition(|result| result.failure.is_none());
    Ok(Stored {
        results,
        failures,
        folder: asked.settings(None)?.base,
        is_csv,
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
        self.changes.iter().any(Change::fails).into()
    }
}

pub fn compare(
    asked: &Invocation,
    only: &[Glob],
    [base, new]: [&str; 2],
    threshold: f64,
) -> Result<Comparison> {
    let changes = compare::compare(&selected(asked, only)?, base, new, threshold)?;
    Ok(Comparison { changes })
}

fn in_words(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Worse => "WORSE",
        Verdict::Lost => "LOST",
        Verdict::Failed => "FAILED",
        Verdict::Inconclusive => "inconclusive",
        Verdict::Better => "better",
        Verdict::Same => "the same",
        Verdict::New => "new",
    }
}

fn print_changes(changes: &[Change]) {
    let header = [
        "package",
        "hosts",
        "with",
        "benchmark",
        "point",
        "figure",
        "base",
        "new",
        "change",
        "interval",
        "unit",
        "",
    ];
    let notes = IndexSet::<&String>::from_iter(changes.iter().flat_map(|change| &change.notes));
    let or_dash = |text: Option<String>| text.filter(|text| !text.is_empty()).unwrap_or("-".into());
    let row = |change: &Change| {
        let subject = change.subject.clone();
        let numbers = change
            .notes
            .iter()
            .filter_map(|note| notes.get_index_of(note));
        let marks = String::from_iter(numbers.map(|number| format!(" [{}]", number + 1)));
        vec![
            subject.package,
            or_dash(subject.host_group),
            subject.with,
            subject.benchmark,
            subject.point,
            or_dash(change.figure.clone()),
            or_dash(change.base.map(figure)),
            or_dash(change.new.map(figure)),
            or_dash(change.change.map(|percent| format!("{percent:+.1}%"))),
            or_dash(
                change
                    .interval
                    .map(|[low, high]| format!("{low:+.1}% to {high:+.1}%")),
            ),
            change.unit.clone(),
            format!("{}{marks}", in_words(change.verdict)),
        ]
    };
    table(&header, changes.iter().map(row), 6..10);
    for (number, note) in (1..).zip(&notes) {
        print(format!(
            "[{number}] {}",
            note.replace(char::is_control, " ")
        ));
    }
    let mut counts = BTreeMap::<Verdict, usize>::new();
    changes
        .iter()
        .for_each(|change| *counts.entry(change.verdict).or_default() += 1);
    let each = counts
        .iter()
        .map(|(&verdict, count)| format!("{count} {}", in_words(verdict).to_lowercase()));
    print(format!("\n{}", Vec::from_iter(each).join(", ")));
    if counts.contains_key(&Verdict::Inconclusive) {
        print("To settle what is inconclusive, run the benchmarks again, or with more --repeats.");
    }
}
