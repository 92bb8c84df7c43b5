//! Speed-up and efficiency, from the results of a scaling study.

use std::collections::HashMap;

use indexmap::IndexMap;
use rbuild_model::spec::{Better, Scaling};
use serde::Serialize;

use super::likeness::Aspect;
use super::{Measured, Series};

/// Against the smallest point of the study.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Gain {
    pub speed_up: f64,
    /// As a share of the ideal speed-up.
    pub efficiency: f64,
}

/// The results of each study, oldest first. They differ only in their resources and in what follows those.
pub fn studies(results: &[Measured]) -> Vec<Vec<&Measured>> {
    let mut studies = IndexMap::<_, Vec<_>>::new();
    for result in results {
        let Some(study) = &result.study else { continue };
        let subject = (
            &result.module,
            result.build(),
            &result.benchmark,
            &result.host_group,
        );
        let likeness = result.likeness_but_for(&[Aspect::Point, Aspect::Threads, Aspect::Hosts]);
        // Outside a job, the larger points add hosts to the first.
        let first_host = result.hosts.first().filter(|_| !result.whole_nodes);
        let key = (
            subject,
            &study.series,
            study.scaling as u8,
            likeness,
            first_host,
        );
        studies.entry(key).or_default().push(result);
    }
    studies.into_values().collect()
}

/// What the points of a study are ordered by.
pub fn size(result: &Measured) -> [usize; 3] {
    let point = &result.point;
    [point.workers(), point.nodes, point.ranks]
}

/// For each result of a study, by its id, the one that it is held against: the smallest point that
/// was run with it, or else the latest such point.
pub fn baselines(results: &[Measured]) -> HashMap<&str, &Measured> {
    let mut baselines = HashMap::new();
    for mut study in studies(results) {
        let members = study.clone();
        let least = study.iter().map(|result| size(result)).min();
        study.retain(|result| Some(size(result)) == least);
        for result in members {
            let of_its_campaign = study
                .iter()
                .rfind(|other| other.campaign == result.campaign);
            baselines.extend(
                of_its_campaign
                    .or(study.last())
                    .map(|baseline| (&*result.id, *baseline)),
            );
        }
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
