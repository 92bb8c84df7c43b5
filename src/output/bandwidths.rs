//! The kernels' bandwidths, as a table and as CSV. One row a pattern, at any number of ranks.

use rbuild_model::error::count;
use rbuild_probe::measurement::{Measurement, Spread, Summary};

use super::print;

pub fn table(measurements: &[Measurement]) {
    let Some(first) = measurements.first() else {
        return;
    };
    print(format!(
        "\nBandwidth in MB/s for each of {}:",
        count(first.ranks, "rank")
    ));
    let header = [
        "place",
        "kernel",
        "pattern",
        "seconds",
        "min",
        "q1",
        "median",
        "q3",
        "max",
        "harmonic mean",
        "total",
        "slowest",
    ];
    let mut rows = Vec::new();
    for found in measurements {
        let mut row = vec![
            found.place.clone(),
            found.kernel.clone(),
            found.name.clone(),
            super::figure(found.seconds),
        ];
        row.extend(
            [found.min, found.q1, found.median, found.q3, found.max]
                .map(|rate| format!("{rate:.0}")),
        );
        row.push(format!(
            "{:.0} ± {:.0}",
            found.harmonic_mean, found.harmonic_mean_error
        ));
        row.extend([
            format!("{:.0}", found.total),
            format!("rank {} on {}", found.slowest_rank, found.slowest_host),
        ]);
        rows.push(row);
    }
    super::table(&header, rows.into_iter(), 3..11);
    for summary in Summary::of_each_place(measurements) {
        if summary.patterns > 1 {
            print_summary(&summary);
        }
    }
    let is_crowded = |on_host: bool| {
        measurements
            .iter()
            .any(|found| found.oversubscribed && (found.place == "host") == on_host)
    };
    if is_crowded(true) {
        print(
            "A host ran more threads than it has CPUs, so the ranks took turns and the totals are too high.",
        );
    }
    if is_crowded(false) {
        print(
            "Ranks shared a device or a CPU, so they took turns and the totals on devices are too high.",
        );
    }
}

fn print_summary(summary: &Summary) {
    let Summary {
        place, patterns, ..
    } = summary;
    let Spread {
        min,
        q1,
        median,
        q3,
        max,
        harmonic_mean,
        harmonic_mean_error,
    } = summary.spread;
    print(format!(
        "Over the {patterns} patterns on the {place}: min {min:.0}, q1 {q1:.0}, median {median:.0}, q3 {q3:.0}, \
         max {max:.0}, harmonic mean {harmonic_mean:.0} ± {harmonic_mean_error:.0}"
    ));
}

pub fn csv<'a>(measurements: impl IntoIterator<Item = &'a Measurement>) {
    let mut writer = csv::Writer::from_writer(std::io::stdout());
    for found in measurements {
        let row = Measurement {
            name: super::csv_text(&found.name),
            slowest_host: super::csv_text(&found.slowest_host),
            ..found.clone()
        };
        // As for `print`, a reader that has gone is no fault.
        let _ = writer.serialize(row);
    }
}
