//! One side's results, with like runs put together.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::sides::{Axis, Side};
use crate::bench::{Measured, Series};

/// What two results have to share before they are even held against each other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Topic {
    pub package: String,
    pub benchmark: String,
    pub host_group: Option<String>,
    pub compiler: Option<String>,
    pub revision: Option<String>,
}

/// All like runs of one build, so that noise between jobs counts too.
pub struct Pool<'a> {
    pub topic: Topic,
    pub latest: &'a Measured,
    pub figures: Vec<Series>,
    /// Whether it is from the last time that its benchmark was run. What a recipe has dropped is not.
    pub is_current: bool,
}

impl Topic {
    fn of(result: &Measured, axis: Axis) -> Self {
        let unless = |compared: Axis, value: &str| (axis != compared).then(|| value.to_owned());
        Self {
            package: result.package(),
            benchmark: result.benchmark.clone(),
            host_group: result
                .host_group
                .as_ref()
                .and_then(|group| unless(Axis::HostGroup, group)),
            compiler: unless(Axis::Compiler, &result.compiler),
            revision: unless(Axis::Revision, result.short_revision()),
        }
    }
}

/// Of each package's latest build. The latest comes first.
pub fn pools<'a>(results: &'a [Measured], side: Side) -> Vec<Pool<'a>> {
    let mut pools = IndexMap::<_, Pool>::new();
    let mut latest_campaigns = HashMap::new();
    let mut latest_builds = HashMap::new();
    for result in results.iter().rev().filter(|result| side.holds(result)) {
        let topic = Topic::of(result, side.axis);
        let of_any_benchmark = Topic {
            benchmark: String::new(),
            ..topic.clone()
        };
        if result.failure.is_none()
            && *latest_builds
                .entry(of_any_benchmark)
                .or_insert(result.build())
                != result.build()
        {
            continue;
        }
        let of_any_revision = Topic {
            revision: None,
            ..topic.clone()
        };
        let campaign = if result.campaign.is_empty() {
            &result.id
        } else {
            &result.campaign
        };
        let is_current = *latest_campaigns.entry(of_any_revision).or_insert(campaign) == campaign;
        let key = (topic.clone(), result.likeness(), result.failure.is_some());
        match pools.get_mut(&key) {
            Some(pool) => pool.add(result),
            None => {
                let pool = Pool {
                    topic,
                    latest: result,
                    figures: result.figures.clone(),
                    is_current,
                };
                pools.insert(key, pool);
            }
        }
    }
    pools.into_values().collect()
}

impl Pool<'_> {
    fn add(&mut self, earlier: &Measured) {
        for figure in &mut self.figures {
            let same = earlier
                .figures
                .iter()
                .filter(|other| figure_is(figure, other) && other.pattern == figure.pattern);
            let samples = Vec::from_iter(same.flat_map(|other| other.samples.clone()));
            figure.samples.extend(samples);
        }
    }

    pub fn figure_like(&self, wanted: &Series) -> Option<&Series> {
        self.figures.iter().find(|figure| figure_is(figure, wanted))
    }

    pub fn has_failed(&self) -> bool {
        self.latest.failure.is_some()
    }
}

fn figure_is(one: &Series, other: &Series) -> bool {
    one.name == other.name && one.unit == other.unit
}
