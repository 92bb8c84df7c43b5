//! Where the time of the latest run went.

use indexmap::IndexMap;
use rbuild_model::error::count;
use rbuild_model::receipt::Usage;
use serde::Serialize;

use super::{Row, percent};
use crate::output::seconds;

/// All times are in seconds.
#[derive(Debug, Serialize)]
pub struct Spending {
    host_group: Option<String>,
    packages: usize,
    cores: usize,
    seconds: f64,
    cpu_seconds: f64,
    /// Unpacking, hashing, auditing and publishing.
    own_cpu_seconds: f64,
    idle_core_seconds: f64,
    /// Each package waited for the one before it.
    critical_path: Vec<Stretch>,
}

#[derive(Debug, Serialize)]
struct Stretch {
    module: String,
    steps: IndexMap<String, f64>,
}

fn stretch(row: &Row) -> Stretch {
    let mut steps = IndexMap::new();
    for pair in row.steps.windows(2) {
        *steps.entry(pair[0].step.clone()).or_default() += pair[1].at - pair[0].at;
    }
    Stretch {
        module: row.module.clone(),
        steps,
    }
}

impl Spending {
    pub fn of_latest_run(rows: &[Row]) -> Option<Self> {
        let latest = rows
            .iter()
            .filter(|row| !row.steps.is_empty() && row.run.is_some())
            .max_by(|a, b| a.end().total_cmp(&b.end()))?;
        let run = latest.run?;
        let mut rows: Vec<&Row> = rows
            .iter()
            .filter(|row| row.run == latest.run && !row.steps.is_empty())
            .collect();
        rows.sort_by(|a, b| a.start().total_cmp(&b.start()));

        let by_end = |&a: &usize, &b: &usize| rows[a].end().total_cmp(&rows[b].end());
        // Each step back stays among the rows that started earlier, so the path has an end.
        let awaited = |&at: &usize| {
            let place = |module: &String| rows[..at].iter().rposition(|row| row.module == *module);
            rows[at]
                .dependencies
                .iter()
                .filter_map(place)
                .max_by(by_end)
        };
        let path = std::iter::successors((0..rows.len()).max_by(by_end), awaited);
        let mut path: Vec<Stretch> = path.map(|at| stretch(rows[at])).collect();
        path.reverse();

        let totals = rows.iter().filter_map(|row| row.steps.last());
        let cpu = totals.fold(Usage::default(), |sum, step| sum + step.cpu);
        let seconds = latest.end() - run.started;
        Some(Self {
            host_group: latest.host_group.clone(),
            packages: rows.len(),
            cores: run.jobs,
            seconds,
            cpu_seconds: cpu.total(),
            own_cpu_seconds: cpu.own,
            idle_core_seconds: (seconds * run.jobs as f64 - cpu.total()).max(0.0),
            critical_path: path,
        })
    }

    pub fn summary(&self) -> String {
        format!(
            "The latest run took {} for {} on {}. The cores were idle for {:.0}% of that. Of {} of CPU time, {:.1}% was rbuild's own.",
            seconds(self.seconds),
            count(self.packages, "package"),
            count(self.cores, "core"),
            percent(self.idle_core_seconds, self.seconds * self.cores as f64),
            seconds(self.cpu_seconds),
            percent(self.own_cpu_seconds, self.cpu_seconds),
        )
    }

    /// Each module, with its time and that of its steps.
    pub fn path(&self) -> Vec<(&str, String)> {
        let times = |stretch: &Stretch| {
            let steps = stretch
                .steps
                .iter()
                .map(|(step, time)| format!("{step} {}", seconds(*time)));
            let steps = steps.collect::<Vec<_>>().join(", ");
            format!("{} ({steps})", seconds(stretch.steps.values().sum()))
        };
        self.critical_path
            .iter()
            .map(|stretch| (&*stretch.module, times(stretch)))
            .collect()
    }
}
