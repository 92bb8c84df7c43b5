//! The benchmarks' plots: the latest results as bars, and scaling and history as lines.

use indexmap::IndexMap;
use rbuild_model::spec::{Better, Scaling};
use serde_json::{Value, json};

use super::chart::{Chart, Mark};
use super::drawings::percent;
use crate::bench::likeness::Aspect;
use crate::bench::scaling::{self, Gain};
use crate::bench::{Measured, Series};
use crate::output::figure;

/// The latest revisions that a history shows.
const LONGEST_HISTORY: usize = 40;

fn in_unit(series: &Series) -> String {
    let better = if series.better == Better::Higher {
        "higher"
    } else {
        "lower"
    };
    match series.unit.as_str() {
        "" => format!(", {better} is better"),
        unit => format!(" in {unit}, {better} is better"),
    }
}

/// The parts that are not empty.
fn joined(parts: &[&str]) -> String {
    Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join(" · ")
}

fn sharing(result: &Measured) -> &'static str {
    if result.whole_nodes {
        ""
    } else {
        "shared host"
    }
}

/// A line for each benchmark whose last attempt has failed, or has missed a reference.
pub fn faults(results: &[Measured]) -> Vec<String> {
    let title = |result: &Measured| {
        let subject = format!("{}: {}", result.module, result.benchmark);
        joined(&[&subject, &result.point_label(), result.place()])
    };
    let latest = IndexMap::<_, _>::from_iter(results.iter().map(|result| (title(result), result)));
    let fault = |(title, result): (String, &Measured)| {
        let missed = || result.check_references().err().map(|error| error.message);
        Some(format!(
            "{title}: {}",
            result.failure.clone().or_else(missed)?
        ))
    };
    latest.into_iter().filter_map(fault).collect()
}

/// A plot for each benchmark and unit, with the latest result of each build. Studies have charts instead.
pub fn bars(results: &[Measured]) -> Vec<Value> {
    let mut plots: IndexMap<String, IndexMap<(&str, String), &Series>> = IndexMap::new();
    for result in results.iter().filter(|result| result.study.is_none()) {
        let revision = result.revision_label();
        let build = joined(&[
            result.place(),
            &result.compiler,
            &revision,
            &result.point_label(),
            sharing(result),
        ]);
        for series in &result.figures {
            let title = format!(
                "{}: {}{}",
                result.package(),
                result.benchmark,
                in_unit(series)
            );
            plots
                .entry(title)
                .or_default()
                .insert((&series.name, build.clone()), series);
        }
    }
    let plot = |(title, mut series): (String, IndexMap<(&str, String), &Series>)| {
        series.sort_keys();
        let most = series
            .values()
            .map(|series| series.highest())
            .fold(0.0, f64::max);
        let bars = series.iter().map(|((name, build), series)| {
            let spread = series.highest() - series.lowest();
            let [width, low, spread] = [series.median(), series.lowest(), spread].map(|value| percent(value.max(0.0), most));
            json!({ "figure": name, "build": build, "value": figure(series.median()), "width": width, "low": low, "spread": spread })
        });
        json!({ "title": title, "bars": bars.collect::<Vec<_>>() })
    };
    plots.into_iter().map(plot).collect()
}

/// A chart for each figure of each study's latest run.
pub fn scaling(results: &[Measured]) -> Vec<Value> {
    let studies = scaling::studies(results).into_iter();
    let latest =
        IndexMap::<_, _>::from_iter(studies.map(|points| (scaling::subject(points[0]), points)));
    let mut charts = Vec::new();
    for points in latest.into_values() {
        if let [baseline, _, ..] = points[..] {
            let each = baseline
                .figures
                .iter()
                .filter_map(|series| scaling_chart(&points, series));
            charts.extend(each.map(|chart| chart.drawn()));
        }
    }
    charts
}

fn scaling_chart(points: &[&Measured], of_baseline: &Series) -> Option<Chart> {
    let baseline = points[0];
    let study = baseline.study.as_ref()?;
    let is_weak = study.scaling == Scaling::Weak;
    let mark = |result: &&Measured| {
        let series = result
            .figures
            .iter()
            .find(|series| series.name == of_baseline.name)?;
        let height = |value| {
            let gain = Gain::of(value, series, result, baseline)?;
            Some(if is_weak {
                100.0 * gain.efficiency
            } else {
                gain.speed_up
            })
        };
        Some(Mark {
            position: (result.point.workers() as f64).ln(),
            label: result.point.workers().to_string(),
            value: height(series.median())?,
            spread: [height(series.lowest())?, height(series.highest())?],
            ideal: Some(if is_weak {
                100.0
            } else {
                scaling::ideal_speed_up(result, baseline)
            }),
            detail: format!(
                "{}: {} {}",
                result.point,
                figure(series.median()),
                series.unit
            ),
        })
    };
    let factors = [
        Some("ranks"),
        baseline.point.threads.map(|_| "threads"),
        baseline.point.gpus_per_rank.map(|_| "GPUs for each rank"),
    ];
    let (kind, shown) = if is_weak {
        ("weak", "efficiency in %")
    } else {
        ("strong", "speed-up")
    };
    Some(Chart {
        title: format!(
            "{}: {}, {kind} scaling of {}",
            baseline.package(),
            baseline.benchmark,
            of_baseline.name
        ),
        subtitle: joined(&[
            baseline.place(),
            &baseline.compiler,
            &baseline.revision_label(),
            &study.series,
            sharing(baseline),
        ]),
        across: Vec::from_iter(factors.into_iter().flatten()).join(" × "),
        upward: shown.into(),
        marks: points.iter().filter_map(mark).collect(),
    })
}

/// A chart for each figure that has like results of several revisions, in the order of their first results.
pub fn history(results: &[Measured]) -> Vec<Value> {
    let mut lines = IndexMap::<_, IndexMap<String, (&Measured, &Series)>>::new();
    for result in results {
        let subject = (
            result.package(),
            &result.benchmark,
            &result.host_group,
            &result.compiler,
        );
        let likeness = result.likeness_but_for(&[Aspect::Checkout]);
        for series in &result.figures {
            let line = lines.entry((
                subject.clone(),
                likeness.clone(),
                &series.name,
                &series.unit,
            ));
            line.or_default()
                .insert(result.revision_label(), (result, series));
        }
    }
    let chart = |line: IndexMap<String, (&Measured, &Series)>| {
        let &(latest, series) = line.values().last().filter(|_| line.len() > 1)?;
        let shown = line.iter().skip(line.len().saturating_sub(LONGEST_HISTORY));
        let marks = shown
            .enumerate()
            .map(|(position, (revision, (result, series)))| Mark {
                position: position as f64,
                label: revision.rsplit(' ').next().unwrap_or_default().into(),
                value: series.median(),
                spread: [series.lowest(), series.highest()],
                ideal: None,
                detail: joined(&[
                    revision,
                    result.reference.as_deref().unwrap_or_default(),
                    &figure(series.median()),
                ]),
            });
        let chart = Chart {
            title: format!(
                "{}: {}, history of {}",
                latest.package(),
                latest.benchmark,
                series.name
            ),
            subtitle: joined(&[
                latest.place(),
                &latest.compiler,
                &latest.point_label(),
                sharing(latest),
            ]),
            across: "revision".into(),
            upward: format!("{}{}", series.name, in_unit(series)),
            marks: marks.collect(),
        };
        Some(chart.drawn())
    };
    lines.into_values().filter_map(chart).collect()
}
