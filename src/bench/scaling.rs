//! Speed-up and efficiency, from the results of a scaling study.

use std::collections::HashMap;

use indexmap::IndexMap;
use rbuild_model::spec::{Better, Scaling};

use super::{Measured, Series};

/// Against the smallest point of the study.
#[derive(Debug, Clone, Copy)]
pub struct Gain {
    pub speed_up: f64,
    /// As a share of the ideal speed-up.
    pub efficiency: f64,
}

/// The points of each study, with the smallest first. They are of one `rbuild bench`, and differ only
/// in their resources and in what follows those. The oldest study comes first.
pub fn studies(results: &[Measured]) -> Vec<Vec<&Measured>> {
    let mut studies = IndexMap::<_, Vec<_>>::new();
    for result in results {
        if let Some(subject) = subject(result) {
            studies
                .entry((&result.campaign, subject))
                .or_default()
                .push(result);
        }
    }
    studies
        .values_mut()
        .for_each(|points| points.sort_by_key(|result| size(result)));
    studies.into_values().collect()
}

/// The same for each time that a study is run. `None` for a result that is part of none.
pub fn subject(result: &Measured) -> Option<[&str; 4]> {
    let series = &result.study.as_ref()?.series;
    Some([
        &result.module,
        &result.benchmark,
        result.host_group.as_deref().unwrap_or_default(),
        series,
    ])
}

/// What the points of a study are ordered by.
fn size(result: &Measured) -> [usize; 3] {
    let point = &result.point;
    [point.workers(), point.nodes, point.ranks]
}

/// For each result of a study, by its id, the one that it is held against.
pub fn baselines(results: &[Measured]) -> HashMap<&str, &Measured> {
    let mut baselines = HashMap::new();
    for points in studies(results) {
        baselines.extend(points.iter().map(|result| (&*result.id, points[0])));
    }
    baselines
}

impl Gain {
    /// For one `value` of a figure of `result`. A rate is taken to count the work of all ranks.
    pub fn of(value: f64, figure: &Series, result: &Measured, baseline: &Measured) -> Option<Self> {
        let first = baseline
            .figures
            .iter()
            .find(|other| other.name == figure.name)?
            .median();
        let growth = match result.study.as_ref()?.scaling {
            Scaling::Strong => 1.0,
            Scaling::Weak => result.point.ranks as f64 / baseline.point.ranks as f64,
        };
        let speed_up = match figure.better {
            Better::Higher => value / first,
            Better::Lower => growth * first / value,
        };
        (value > 0.0 && first > 0.0).then(|| Self {
            speed_up,
            efficiency: speed_up / ideal_speed_up(result, baseline),
        })
    }
}

pub fn ideal_speed_up(result: &Measured, baseline: &Measured) -> f64 {
    result.point.workers() as f64 / baseline.point.workers() as f64
}
