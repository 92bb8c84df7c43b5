//! Where the time of the latest run went.

use std::collections::HashMap;

use indexmap::IndexMap;
use rbuild_model::error::count;
use rbuild_model::receipt::Usage;
use serde::Serialize;

use super::Row;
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

fn start(row: &Row) -> f64 {
    row.steps.first().map_or(0.0, |step| step.at)
}

fn end(row: &Row) -> f64 {
    row.steps.last().map_or(0.0, |step| step.at)
}

fn stretch(row: &Row) -> Stretch {
    let mut steps = IndexMap::new();
    for pair in row.steps.windows(2) {
        *steps.entry(pair[0].step.clone()).or_default() += pair[1].at - pair[0].at;
    }
    Stretch { module: row.module.clone(), steps }
}

/// For each row, the positions of the earlier ones that it depends on.
fn dependencies(rows: &[&Row]) -> Vec<Vec<usize>> {
    let mut places = HashMap::new();
    let mut all = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        all.push(
            row.dependencies.iter().filter_map(|module| places.get(module).copied()).collect(),
        );
        places.insert(&row.module, at);
    }
    all
}

impl Spending {
    pub fn of_latest_run(rows: &[Row]) -> Option<Self> {
        let latest = rows
            .iter()
            .filter(|row| !row.steps.is_empty() && row.run.is_some())
            .max_by(|a, b| end(a).total_cmp(&end(b)))?;
        let run = latest.run?;
        let mut rows: Vec<&Row> =
            rows.iter().filter(|row| row.run == latest.run && !row.steps.is_empty()).collect();
        rows.sort_by(|a, b| start(a).total_cmp(&start(b)));
        let after = dependencies(&rows);

        let last_of = |some: &[usize]| {
            some.iter().copied().max_by(|&a, &b| end(rows[a]).total_cmp(&end(rows[b])))
        };
        let last = last_of(&Vec::from_iter(0..rows.len()));
        let mut path: Vec<Stretch> = std::iter::successors(last, |&at| last_of(&after[at]))
            .map(|at| stretch(rows[at]))
            .collect();
        path.reverse();

        let cpu = rows
            .iter()
            .filter_map(|row| row.steps.last())
            .fold(Usage::default(), |sum, step| sum + step.cpu);
        let seconds = end(latest) - run.started;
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
        let percent = |part: f64, whole: f64| if whole > 0.0 { 100.0 * part / whole } else { 0.0 };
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
            let steps =
                stretch.steps.iter().map(|(step, time)| format!("{step} {}", seconds(*time)));
            format!(
                "{} ({})",
                seconds(stretch.steps.values().sum()),
                steps.collect::<Vec<_>>().join(", ")
            )
        };
        self.critical_path.iter().map(|stretch| (&*stretch.module, times(stretch))).collect()
    }
}
