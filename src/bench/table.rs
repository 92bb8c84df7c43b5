//! Results as a table.

use super::Measured;
use crate::output::{figure, print, table};

pub fn print_results(results: &[Measured]) {
    let mut rows = Vec::new();
    let header = [
        "id",
        "date (UTC)",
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
        let mark = if result.whole_nodes { "" } else { "*" };
        for series in &result.figures {
            rows.push(vec![
                result.id.clone(),
                result
                    .at
                    .chars()
                    .take(16)
                    .collect::<String>()
                    .replace('T', " "),
                result.package(),
                result.short_revision().into(),
                format!("{}{mark}", result.hosts()),
                result.compiler.clone(),
                result.benchmark.clone(),
                series.name.clone(),
                series.samples.len().to_string(),
                figure(series.mean()),
                figure(series.lowest()),
                figure(series.highest()),
                series.unit.clone(),
            ]);
        }
    }
    table(&header, rows.into_iter(), 8..12);
    if results.iter().any(|result| !result.whole_nodes) {
        print("* Run without --job, so other work may have shared the host.");
    }
}
