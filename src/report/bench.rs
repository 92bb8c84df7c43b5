//! Benchmark results and comparisons, as tables.

use super::{figure, print, table};
use crate::bench::Measured;
use crate::bench::compare::{Change, Verdict};

fn header(names: &[&str]) -> Vec<Vec<String>> {
    vec![names.iter().map(|&name| name.into()).collect()]
}

pub fn results(results: &[Measured]) {
    let mut rows = header(&[
        "package",
        "revision",
        "hosts",
        "compiler",
        "benchmark",
        "figure",
        "runs",
        "mean",
        "min",
        "max",
        "unit",
    ]);
    for result in results {
        let hosts = format!(
            "{}{}",
            result.host_group.as_ref().unwrap_or(&result.machine.host),
            if result.whole_nodes { "" } else { "*" }
        );
        for series in &result.figures {
            let (subject, (low, high)) = (
                [
                    &*result.package(),
                    result.short_revision(),
                    &hosts,
                    &result.compiler,
                    &result.benchmark,
                    &series.name,
                ]
                .map(String::from),
                series.range(),
            );
            let numbers = [
                series.samples.len().to_string(),
                figure(series.mean()),
                figure(low),
                figure(high),
                series.unit.clone(),
            ];
            rows.push(subject.into_iter().chain(numbers).collect());
        }
    }
    table(&rows, 6..10);
    if results.iter().any(|result| !result.whole_nodes) {
        print("* Run without --job, so other work may have shared the host.");
    }
}

pub fn changes(changes: &[Change]) {
    let mut rows = header(&[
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
    ]);
    for Change { subject, unit, base, new, change, noise, verdict } in changes {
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
    table(&rows, 5..9);
}
