//! Results as a table and as CSV, with a row for each point and figure.

use std::collections::BTreeSet;

use super::scaling::{self, Gain};
use super::{Measured, Series};
use crate::output::{csv_text, figure, print, table};

struct Row<'a> {
    result: &'a Measured,
    series: &'a Series,
    gain: Option<Gain>,
}

/// A column's name, and its cell in a row.
type Column = (&'static str, fn(&Row) -> String);

fn rows(results: &[Measured]) -> Vec<Row<'_>> {
    let baselines = scaling::baselines(results);
    let mut rows = Vec::new();
    for result in results {
        let baseline = baselines.get(&*result.id);
        rows.extend(result.figures.iter().map(|series| Row {
            result,
            series,
            gain: baseline.and_then(|baseline| Gain::of(series.median(), series, result, baseline)),
        }));
    }
    rows
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

const TEXT_WORDS: [Column; 9] = [
    ("id", |row| row.result.id.clone()),
    ("date (UTC)", |row| {
        format!("{:.16}", row.result.at).replace('T', " ")
    }),
    ("package", |row| row.result.package()),
    ("revision", |row| row.result.revision_label()),
    ("hosts", |row| {
        format!(
            "{}{}",
            row.result.place(),
            if row.result.whole_nodes { "" } else { "*" }
        )
    }),
    ("compiler", |row| row.result.compiler.clone()),
    ("benchmark", |row| row.result.benchmark.clone()),
    ("point", |row| row.result.point_label()),
    ("figure", |row| row.series.name.clone()),
];
const TEXT_NUMBERS: [Column; 7] = [
    ("runs", |row| row.series.samples.len().to_string()),
    ("median", |row| figure(row.series.median())),
    ("min", |row| figure(row.series.lowest())),
    ("max", |row| figure(row.series.highest())),
    ("unit", |row| row.series.unit.clone()),
    ("speed-up", |row| {
        or_empty(row.gain.map(|gain| format!("{:.2}", gain.speed_up)))
    }),
    ("efficiency", |row| {
        or_empty(
            row.gain
                .map(|gain| format!("{:.0}%", 100.0 * gain.efficiency)),
        )
    }),
];
const TEXT_REFERENCE: Column = ("reference", |row| {
    let mark = if row.series.misses_reference() {
        "MISSED: "
    } else {
        ""
    };
    or_empty(row.series.reference.map(|bounds| format!("{mark}{bounds}")))
});

/// A column that no row has a cell in is left out.
pub fn print_results(results: &[Measured]) {
    let rows = rows(results);
    let in_use = |columns: &[Column]| {
        let is_used = |(_, cell): &&Column| rows.iter().any(|row| !cell(row).is_empty());
        Vec::from_iter(columns.iter().filter(is_used).copied())
    };
    let [words, numbers, reference] =
        [&TEXT_WORDS[..], &TEXT_NUMBERS, &[TEXT_REFERENCE]].map(in_use);
    let aligned_right = words.len()..words.len() + numbers.len();
    let (header, cells): (Vec<_>, Vec<_>) =
        [words, numbers, reference].concat().into_iter().unzip();
    let lines = rows
        .iter()
        .map(|row| cells.iter().map(|cell| cell(row)).collect());
    table(&header, lines, aligned_right);
    if results.iter().any(|result| !result.whole_nodes) {
        print("* Run without --job, so other work may have shared the host.");
    }
}

pub fn print_failures(failures: &[Measured]) {
    for failed in failures {
        let Measured {
            id,
            benchmark,
            point,
            failure,
            ..
        } = failed;
        let (package, revision, place) =
            (failed.package(), failed.revision_label(), failed.place());
        let failure = failure.as_deref().unwrap_or_default();
        let state = if failed.awaits_job {
            "no result"
        } else {
            "FAILED"
        };
        print(format!(
            "{id}  {state}: {package} {revision} on {place}, {benchmark} ({point}): {failure}"
        ));
    }
}

/// The parameters come between these and the figures.
const CSV_SUBJECT: [Column; 16] = [
    ("id", |row| row.result.id.clone()),
    ("date", |row| row.result.at.clone()),
    ("package", |row| row.result.name.clone()),
    ("variant", |row| or_empty(row.result.variant.as_ref())),
    ("revision", |row| row.result.revision.clone()),
    ("commit", |row| or_empty(row.result.commit())),
    ("host_group", |row| or_empty(row.result.host_group.as_ref())),
    ("hosts", |row| row.result.hosts.join(" ")),
    ("whole_nodes", |row| row.result.whole_nodes.to_string()),
    ("compiler", |row| row.result.compiler.clone()),
    ("benchmark", |row| row.result.benchmark.clone()),
    ("command", |row| {
        or_empty(
            row.result
                .conditions
                .as_ref()
                .map(|conditions| &conditions.command),
        )
    }),
    ("nodes", |row| row.result.point.nodes.to_string()),
    ("ranks", |row| row.result.point.ranks.to_string()),
    ("threads", |row| {
        or_empty(
            row.result
                .conditions
                .as_ref()
                .map(|conditions| conditions.threads),
        )
    }),
    ("gpus_per_rank", |row| {
        or_empty(row.result.point.gpus_per_rank)
    }),
];
const CSV_FIGURE: [Column; 9] = [
    ("figure", |row| row.series.name.clone()),
    ("unit", |row| row.series.unit.clone()),
    ("runs", |row| row.series.samples.len().to_string()),
    ("median", |row| row.series.median().to_string()),
    ("mean", |row| row.series.mean().to_string()),
    ("min", |row| row.series.lowest().to_string()),
    ("max", |row| row.series.highest().to_string()),
    ("speed_up", |row| {
        or_empty(row.gain.map(|gain| gain.speed_up))
    }),
    ("efficiency", |row| {
        or_empty(row.gain.map(|gain| gain.efficiency))
    }),
];

pub fn print_csv(results: &[Measured]) {
    let parameters = BTreeSet::from_iter(
        results
            .iter()
            .flat_map(|result| result.point.parameters.keys()),
    );
    let is_taken = |name: &str| {
        CSV_SUBJECT
            .iter()
            .chain(&CSV_FIGURE)
            .any(|(taken, _)| *taken == name)
    };
    let heading = |name: &&String| {
        if is_taken(name) {
            format!("parameter.{name}")
        } else {
            name.to_string()
        }
    };
    let names =
        |columns: &[Column]| Vec::from_iter(columns.iter().map(|(name, _)| name.to_string()));
    let header = [
        names(&CSV_SUBJECT),
        parameters.iter().map(heading).collect(),
        names(&CSV_FIGURE),
    ];
    let mut writer = csv::Writer::from_writer(std::io::stdout());
    let mut write = |cells: [Vec<String>; 3]| {
        let is_number = |cell: &str| cell.parse::<f64>().is_ok_and(f64::is_finite);
        let safe = |cell: String| {
            if is_number(&cell) {
                cell
            } else {
                csv_text(&cell)
            }
        };
        // As for `print`, a reader that has gone is no fault.
        let _ = writer.write_record(cells.concat().into_iter().map(safe));
    };
    write(header);
    for row in rows(results) {
        let cells = |columns: &[Column]| Vec::from_iter(columns.iter().map(|(_, cell)| cell(&row)));
        let values = parameters
            .iter()
            .map(|name| or_empty(row.result.point.parameters.get(*name)));
        write([cells(&CSV_SUBJECT), values.collect(), cells(&CSV_FIGURE)]);
    }
}
