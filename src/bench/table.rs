//! Results as a table.

use super::Measured;
use crate::output::{figure, print, table};

pub fn print_results(results: &[Measured]) {
    let mut rows = Vec::new();
    let header = [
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
    ];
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
    table(&header, rows.into_iter(), 6..10);
    if results.iter().any(|result| !result.whole_nodes) {
        print("* Run without --job, so other work may have shared the host.");
    }
}
