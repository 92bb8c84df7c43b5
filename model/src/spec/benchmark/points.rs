//! From a benchmark's lists to the points at which it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Benchmark, Fault};

const MOST_POINTS: usize = 1000;
const NODES: &str = "nodes";
const RANKS: &str = "ranks";
const THREADS: &str = "threads";
const GPUS: &str = "gpus-per-rank";
const RESOURCES: [&str; 4] = [NODES, RANKS, THREADS, GPUS];
/// With `BENCH_` in front, these are the variables that every run gets.
const TAKEN_NAMES: &str = "NODES RANKS THREADS GPUS_PER_RANK LAUNCHER FOLDER BUILD";

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "give a whole number from 1 up, or a list of them"
)]
pub enum Values<T> {
    One(T),
    List(Vec<T>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a number or a text")]
pub enum Scalar {
    Whole(i64),
    Fraction(f64),
    Switch(bool),
    Text(String),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[serde(
    expecting = "give a number, a text, a list of them, or { per-rank = N } with a whole number"
)]
pub enum Parameter {
    Plain(Values<Scalar>),
    PerRank {
        /// This is multiplied by the ranks.
        #[serde(rename = "per-rank")]
        per_rank: Values<NonZeroU32>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a list of names, or several such lists")]
pub enum InStep {
    Group(Vec<String>),
    Groups(Vec<Vec<String>>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    /// The whole work stays the same.
    Strong,
    /// Each rank's work stays the same.
    Weak,
}

/// One value of each of a benchmark's lists.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub nodes: usize,
    pub ranks: usize,
    /// `None` where the benchmark does not say.
    pub threads: Option<usize>,
    pub gpus_per_rank: Option<usize>,
    #[serde(default)]
    pub parameters: BTreeMap<String, Scalar>,
}

/// The scaling study that a point belongs to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Study {
    pub scaling: Scaling,
    /// The parameters that do not follow the resources. Each value of those has a study of its own.
    pub series: String,
}

/// Each list by its name.
type Lists<'a> = BTreeMap<&'a str, Vec<Scalar>>;

impl<T> Values<T> {
    fn all(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::List(values) => values,
        }
    }
}

fn counts<T: Copy + Into<NonZeroU32>>(values: &Values<T>) -> Vec<Scalar> {
    let whole = |&count: &T| Scalar::Whole(count.into().get().into());
    values.all().iter().map(whole).collect()
}

impl Scalar {
    fn as_count(&self) -> Option<usize> {
        match *self {
            Self::Whole(number) => number.try_into().ok(),
            _ => None,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(number) => number.fmt(f),
            Self::Fraction(number) => number.fmt(f),
            Self::Switch(is_on) => is_on.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Point {
    pub fn of_ranks(nodes: usize, ranks: usize) -> Self {
        Self {
            nodes,
            ranks,
            threads: None,
            gpus_per_rank: None,
            parameters: BTreeMap::new(),
        }
    }

    /// Each by its name in the recipe.
    pub fn values(&self) -> Vec<(&str, String)> {
        let counts = [
            Some(self.nodes),
            Some(self.ranks),
            self.threads,
            self.gpus_per_rank,
        ];
        let resources = RESOURCES.into_iter().zip(counts);
        let resources = resources.filter_map(|(name, count)| Some((name, count?.to_string())));
        let parameters = self.parameters.iter();
        let parameters = parameters.map(|(name, value)| (name.as_str(), value.to_string()));
        resources.chain(parameters).collect()
    }

    pub fn ranks_per_node(&self) -> usize {
        self.ranks.div_ceil(self.nodes.max(1))
    }

    /// What a speed-up is held against.
    pub fn workers(&self) -> usize {
        self.ranks * self.threads.unwrap_or(1) * self.gpus_per_rank.unwrap_or(1)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut values = self.values();
        values.retain(|(name, _)| *name != NODES || self.nodes > 1);
        let words = values.iter().map(|(name, value)| format!("{name}={value}"));
        f.pad(&Vec::from_iter(words).join(" "))
    }
}

impl Benchmark {
    /// Lists that multiply can give a node no rank. Such points are left out.
    pub fn points(&self) -> Result<Vec<Point>, Fault<'_>> {
        self.check_parameter_names()?;
        let lists = self.lists();
        if let Some((name, _)) = lists.iter().find(|(_, values)| values.is_empty()) {
            return Err((Vec::new(), format!("the list `{name}` is empty")));
        }
        let groups = self.groups(&lists)?;
        let mut choices = vec![BTreeMap::new()];
        for group in &groups {
            let length = group.first().map_or(1, |name| lists[name].len());
            if choices.len() * length > MOST_POINTS {
                let problem = format!("its lists give more than the limit of {MOST_POINTS} points");
                return Err((Vec::new(), problem));
            }
            let with_step = |choice: &BTreeMap<_, _>, step: usize| {
                let mut choice = choice.clone();
                choice.extend(group.iter().map(|name| (*name, &lists[name][step])));
                choice
            };
            let steps = |choice| (0..length).map(move |step| with_step(choice, step));
            choices = choices.iter().flat_map(steps).collect();
        }
        let mut points = Vec::new();
        for point in choices.iter().map(|choice| self.point(choice)) {
            if point.ranks >= point.nodes && !points.contains(&point) {
                points.push(point);
            }
        }
        if points.is_empty() {
            return Err((vec![RANKS], "each node needs a rank".into()));
        }
        Ok(points)
    }

    /// `None` where all points have the same resources.
    pub fn study_of(&self, point: &Point) -> Option<Study> {
        let lists = self.lists();
        let varies = |name: &&str| RESOURCES.contains(name) && lists[name].len() > 1;
        let mut groups = self.groups(&lists).ok()?;
        groups.retain(|group| group.iter().any(varies));
        let following = groups.concat();
        let mut fixed = point.parameters.clone();
        fixed.retain(|name, _| !following.contains(&name.as_str()));
        let words = fixed.iter().map(|(name, value)| match value.as_count() {
            Some(whole) if self.is_per_rank(name) => format!("{name}={}/rank", whole / point.ranks),
            _ => format!("{name}={value}"),
        });
        let grows = self.parameters.keys().any(|name| self.is_per_rank(name));
        let usual = if grows {
            Scaling::Weak
        } else {
            Scaling::Strong
        };
        (!following.is_empty()).then(|| Study {
            scaling: self.scaling.unwrap_or(usual),
            series: Vec::from_iter(words).join(" "),
        })
    }

    fn is_per_rank(&self, name: &str) -> bool {
        let mut parameters = self.parameters.iter();
        parameters.any(|(key, value)| **key == *name && matches!(value, Parameter::PerRank { .. }))
    }

    fn check_parameter_names(&self) -> Result<(), Fault<'_>> {
        let mut taken = BTreeSet::from_iter(TAKEN_NAMES.split(' ').map(String::from));
        let mut names = self.parameters.keys();
        names
            .find(|name| !taken.insert(name.to_uppercase()))
            .map_or(Ok(()), |name| {
                let problem = format!(
                    "a run has BENCH_{} already; choose another name",
                    name.to_uppercase()
                );
                Err((vec!["parameters", name], problem))
            })
    }

    fn lists(&self) -> Lists<'_> {
        let resources = [
            self.nodes.as_ref().map(counts),
            self.ranks.as_ref().map(counts),
            self.threads.as_ref().map(counts),
            self.gpus_per_rank.as_ref().map(counts),
        ];
        let resources = RESOURCES.into_iter().zip(resources);
        let parameters = self
            .parameters
            .iter()
            .map(|(name, parameter)| match parameter {
                Parameter::Plain(values) => (&**name, values.all().to_vec()),
                Parameter::PerRank { per_rank } => (&**name, counts(per_rank)),
            });
        let given = resources.filter_map(|(name, values)| Some((name, values?)));
        given.chain(parameters).collect()
    }

    /// The lists that go in step, and then each other one alone, with the resources last.
    fn groups<'a>(&'a self, lists: &Lists<'a>) -> Result<Vec<Vec<&'a str>>, Fault<'a>> {
        let declared = match &self.in_step {
            None => &[],
            Some(InStep::Group(group)) => std::slice::from_ref(group),
            Some(InStep::Groups(groups)) => &groups[..],
        };
        let refuse = |problem: String| Err((vec!["in-step"], problem));
        let mut seen = BTreeSet::new();
        for group in declared {
            for name in group {
                let Some(values) = lists.get(name.as_str()) else {
                    let known = Vec::from_iter(lists.keys().copied()).join(", ");
                    return refuse(format!(
                        "`{name}` is none of the benchmark's lists: {known}"
                    ));
                };
                let (first, length) = (&group[0], lists[group[0].as_str()].len());
                if values.len() != length {
                    return refuse(format!(
                        "`{first}` has {length} values, and `{name}` has {}",
                        values.len()
                    ));
                }
                if !seen.insert(name.as_str()) {
                    return refuse(format!("`{name}` is named twice"));
                }
            }
        }
        let mut alone = Vec::from_iter(lists.keys().copied().filter(|name| !seen.contains(name)));
        alone.sort_by_key(|name| RESOURCES.iter().position(|resource| resource == name));
        let in_step = declared
            .iter()
            .map(|group| group.iter().map(String::as_str).collect());
        Ok(in_step
            .chain(alone.into_iter().map(|name| vec![name]))
            .collect())
    }

    fn point(&self, choice: &BTreeMap<&str, &Scalar>) -> Point {
        let count = |name: &str| choice.get(name).and_then(|value| value.as_count());
        let nodes = count(NODES).unwrap_or(1);
        let ranks = count(RANKS).unwrap_or(nodes);
        let parameter = |name: &str| match choice[name] {
            Scalar::Whole(each) if self.is_per_rank(name) => {
                Scalar::Whole(each.saturating_mul(ranks as i64))
            }
            value => value.clone(),
        };
        let names = self.parameters.keys();
        Point {
            nodes,
            ranks,
            threads: count(THREADS),
            gpus_per_rank: count(GPUS),
            parameters: names
                .map(|name| (name.to_string(), parameter(name)))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn benchmark(keys: Value) -> Benchmark {
        serde_json::from_value(keys).unwrap()
    }

    fn points(keys: Value) -> String {
        match benchmark(keys).points() {
            Ok(points) => Vec::from_iter(points.iter().map(Point::to_string)).join(", "),
            Err((_, problem)) => problem,
        }
    }

    #[test]
    fn lists_multiply_go_in_step_or_follow_the_ranks() {
        for (keys, expected) in [
            (json!({}), "ranks=1"),
            (json!({ "nodes": [1, 2] }), "ranks=1, nodes=2 ranks=2"),
            (
                json!({ "nodes": [1, 2], "ranks": [1, 2, 2] }),
                "ranks=1, ranks=2, nodes=2 ranks=2",
            ),
            (
                json!({ "ranks": [2, 8], "threads": [4, 1], "in-step": ["ranks", "threads"], "parameters": { "way": ["a", 0.5] } }),
                "ranks=2 threads=4 way=a, ranks=2 threads=4 way=0.5, ranks=8 threads=1 way=a, ranks=8 threads=1 way=0.5",
            ),
            (
                json!({ "ranks": [1, 3], "parameters": { "size": { "per-rank": 10 } } }),
                "ranks=1 size=10, ranks=3 size=30",
            ),
        ] {
            assert_eq!(points(keys), expected);
        }
    }

    #[test]
    fn lists_that_make_no_sense_are_named() {
        let many = Vec::from_iter(1..=40);
        for (keys, cause) in [
            (json!({ "nodes": 2, "ranks": 1 }), "each node needs a rank"),
            (json!({ "ranks": [] }), "`ranks` is empty"),
            (json!({ "ranks": many, "threads": many }), "limit of 1000"),
            (
                json!({ "ranks": [1], "in-step": ["rank"] }),
                "`rank` is none",
            ),
            (
                json!({ "ranks": [1, 2], "nodes": 1, "in-step": ["ranks", "nodes"] }),
                "has 2 values",
            ),
            (
                json!({ "ranks": 1, "in-step": [["ranks"], ["ranks"]] }),
                "twice",
            ),
            (json!({ "parameters": { "folder": 1 } }), "BENCH_FOLDER"),
            (json!({ "parameters": { "n": 1, "N": 2 } }), "BENCH_N "),
        ] {
            let found = points(keys);
            assert!(found.contains(cause), "{found}");
        }
    }

    #[test]
    fn a_study_holds_apart_what_does_not_follow_the_resources() {
        let keys = json!({ "ranks": [1, 2], "in-step": ["ranks", "across"],
            "parameters": { "across": [1, 2], "size": { "per-rank": [10, 20] }, "way": "a" } });
        let benchmark = benchmark(keys);
        let points = benchmark.points().unwrap();
        let series = |point| benchmark.study_of(point).unwrap().series;
        assert_eq!(
            Vec::from_iter(points.iter().map(series)),
            [
                "size=10/rank way=a",
                "size=20/rank way=a",
                "size=10/rank way=a",
                "size=20/rank way=a"
            ]
        );
        assert_eq!(
            benchmark.study_of(&points[0]).unwrap().scaling,
            Scaling::Weak
        );
    }
}
