//! The table `[benchmarks.NAME]`. The doc comments become the JSON Schema's.

mod points;

pub use points::{Point, Scalar, Scaling, Study};

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, VariableName};
use points::{InStep, Parameter, Values};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Benchmark {
    /// A shell command, run with the module loaded.
    pub command: Option<String>,
    /// The label of the CTest tests to run, in place of a command.
    pub ctest_label: Option<String>,
    /// Whole nodes. Absent: 1.
    pub nodes: Option<Values<NonZeroU16>>,
    /// The ranks that `$BENCH_LAUNCHER` starts. Absent: one for each node.
    pub ranks: Option<Values<NonZeroU32>>,
    /// The threads of each rank, which sets `OMP_NUM_THREADS`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<Values<NonZeroU16>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus_per_rank: Option<Values<NonZeroU16>>,
    /// The benchmark's own values. A run gets `size` as `$BENCH_SIZE`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<VariableName, Parameter>,
    /// The lists that go in step, such as `["nodes", "ranks"]`. All others multiply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_step: Option<InStep>,
    /// Absent: weak if a parameter is `per-rank`, and else strong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    /// Variables for its runs. They are no part of the build.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<VariableName, String>,
    /// The runs that go first, and do not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warm_up: Option<u16>,
    /// Absent: 5.
    pub repeats: Option<NonZeroU16>,
    /// The seconds that one run may take.
    pub time_limit: Option<NonZeroU32>,
    /// What to read from the output. With none, the run's own time is the figure.
    pub figures: BTreeMap<Name, Figure>,
    /// A pattern for the files that a run writes in `$BENCH_FOLDER`, to keep with its result.
    pub profile: Option<String>,
    /// Has Caliper profile each run: `true`, or options of its `spot` configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caliper: Option<Caliper>,
    /// What a figure has to be. The last one that applies to a result counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<Reference>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give true, or a list such as [\"profile.mpi\"]")]
pub enum Caliper {
    Switch(bool),
    Options(Vec<String>),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Reference {
    /// Absent: the only figure.
    pub figure: Option<String>,
    /// A name or a pattern. Absent: any hosts.
    pub host_group: Option<String>,
    /// The points that it is for, such as `{ ranks = 4 }`. Absent: all.
    #[serde(default)]
    pub at: BTreeMap<String, Scalar>,
    pub value: f64,
    /// How far the median may be below the value, in percent. Absent: any distance.
    pub below: Option<f64>,
    /// The same above the value.
    pub above: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    /// A regular expression whose one group is the number. The last match counts.
    pub pattern: String,
    #[serde(default)]
    pub unit: String,
    pub better: Better,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Figure {
    pub fn regex(&self) -> Result<Regex, String> {
        let regex = RegexBuilder::new(&self.pattern)
            .multi_line(true)
            .crlf(true)
            .build();
        let regex = regex.map_err(|cause| {
            let cause = cause.to_string();
            format!(
                "this is no regular expression: {}",
                cause.lines().last().unwrap_or_default()
            )
        })?;
        if regex.captures_len() == 2 {
            Ok(regex)
        } else {
            Err("put the number, and nothing else, in a group: `([0-9.]+)`".into())
        }
    }
}

impl Reference {
    /// The least and the most that it allows.
    pub fn bounds(&self) -> [Option<f64>; 2] {
        let moved = |percent: f64| self.value + self.value.abs() * percent / 100.0;
        [
            self.below.map(|percent| moved(-percent)),
            self.above.map(moved),
        ]
    }

    fn is_for(&self, point: &Point) -> bool {
        let values = point.values();
        let fits = |(name, value): (&String, &Scalar)| {
            values.contains(&(name.as_str(), value.to_string()))
        };
        self.at.iter().all(fits)
    }

    pub fn is_for_group(&self, group: Option<&str>) -> bool {
        let pattern = self.host_group.as_deref().unwrap_or("*").to_lowercase();
        let group = group.unwrap_or_default().to_lowercase();
        glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches(&group))
    }
}

/// The keys that lead to what is wrong with a benchmark, and what that is.
type Fault<'a> = (Vec<&'a str>, String);

impl Benchmark {
    /// The figure of a benchmark that declares none.
    pub const TIME: &'static str = "time";

    pub fn fault(&self) -> Option<Fault<'_>> {
        if self.command.is_some() == self.ctest_label.is_some() {
            let problem = "a benchmark has either a `command` or a `ctest-label`";
            return Some((Vec::new(), problem.into()));
        }
        let points = match self.points() {
            Ok(points) => points,
            Err(fault) => return Some(fault),
        };
        if let Some(Err(cause)) = self.profile.as_deref().map(glob::Pattern::new) {
            return Some((vec!["profile"], cause.to_string()));
        }
        let mut references = self.references.iter();
        if let Some(problem) = references.find_map(|one| self.fault_of_reference(one, &points)) {
            return Some((vec!["references"], problem));
        }
        self.figures.iter().find_map(|(name, figure)| {
            Some((vec!["figures", &**name, "pattern"], figure.regex().err()?))
        })
    }

    /// A reference that could never apply would be a check that cannot fail.
    fn fault_of_reference(&self, reference: &Reference, points: &[Point]) -> Option<String> {
        let mut names = Vec::from_iter(self.figures.keys().map(|name| &**name));
        if names.is_empty() {
            names.push(Self::TIME);
        }
        let names_a_figure = match &reference.figure {
            // CTest's figures are known only after a run.
            Some(figure) => names.contains(&figure.as_str()) || self.ctest_label.is_some(),
            None => names.len() == 1,
        };
        let percents = Vec::from_iter(reference.below.into_iter().chain(reference.above));
        let is_percent = |percent: &f64| (0.0..f64::INFINITY).contains(percent);
        if !names_a_figure {
            Some(format!(
                "its `figure` has to be one of: {}",
                names.join(", ")
            ))
        } else if !reference.value.is_finite() {
            Some("its `value` has to be a number".into())
        } else if percents.is_empty() || !percents.iter().all(is_percent) {
            Some("a reference needs `below`, `above` or both, in percent from 0 up".into())
        } else if !points.iter().any(|point| reference.is_for(point)) {
            Some("its `at` fits no point of the benchmark".into())
        } else {
            let pattern = glob::Pattern::new(reference.host_group.as_deref()?);
            Some(pattern.err()?.to_string())
        }
    }

    /// For each figure that has one there, its reference.
    pub fn references_at(&self, point: &Point, group: Option<&str>) -> BTreeMap<&str, &Reference> {
        let only_figure = self.figures.keys().next().map_or(Self::TIME, |name| name);
        self.references
            .iter()
            .filter(|reference| reference.is_for(point) && reference.is_for_group(group))
            .map(|reference| {
                (
                    reference.figure.as_deref().unwrap_or(only_figure),
                    reference,
                )
            })
            .collect()
    }

    /// The options for Caliper, if it is to profile the runs.
    pub fn caliper_options(&self) -> Option<&[String]> {
        match self.caliper.as_ref()? {
            Caliper::Switch(is_on) => is_on.then_some(&[]),
            Caliper::Options(options) => Some(options),
        }
    }
}
