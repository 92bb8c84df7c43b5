//! Two commits or two compilers, figure by figure, with all else equal.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::Better;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use super::{Measured, Series};

/// The chance that noise alone makes any figure of a comparison count as changed.
const FALSE_ALARMS: f64 = 0.01;
const FEWEST_RUNS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Regression,
    Improvement,
    WithinNoise,
    TooFewRuns,
}

#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub subject: Subject,
    pub unit: String,
    pub base: f64,
    pub new: f64,
    /// In percent of `base`, unless that is zero.
    pub change: Option<f64>,
    /// The least change that counts, in the same way.
    pub noise: Option<f64>,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub package: String,
    pub benchmark: String,
    pub host_group: Option<String>,
    /// The compiler where commits are compared, and the other way round.
    pub with: String,
    pub figure: String,
}

impl Subject {
    /// Shows each difference as `BASE -> NEW`.
    fn beside(self, new: Self) -> Self {
        let both = |base: String, new: String| {
            if base == new {
                base
            } else {
                format!("{base} -> {new}")
            }
        };
        let hosts = [self.host_group, new.host_group];
        let has_group = hosts.iter().any(Option::is_some);
        let [from, to] = hosts.map(|host| host.unwrap_or("-".into()));
        Self {
            package: both(self.package, new.package),
            benchmark: both(self.benchmark, new.benchmark),
            host_group: has_group.then(|| both(from, to)),
            with: both(self.with, new.with),
            figure: self.figure,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Axis {
    Revision,
    Compiler,
    /// One stored result, which may differ from the other in anything.
    Result,
}

/// One of the two things that are compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Side<'a> {
    axis: Axis,
    value: &'a str,
}

/// The one revision or compiler that a word stands for. A branch is its commit in the latest result.
fn identify<'a>(word: &str, results: &'a [Measured]) -> Result<Side<'a>> {
    if let Some(one) = results
        .iter()
        .find(|result| result.id.eq_ignore_ascii_case(word))
    {
        return Ok(Side {
            axis: Axis::Result,
            value: &one.id,
        });
    }
    if let Some(latest) = results
        .iter()
        .rfind(|result| result.reference.as_deref() == Some(word))
    {
        return Ok(Side {
            axis: Axis::Revision,
            value: &latest.revision,
        });
    }
    let lower = word.to_lowercase();
    let meanings = |is_loose: bool| {
        let each = results.iter().flat_map(|result| {
            let is_start =
                result.is_commit() && word.len() >= 4 && result.revision.starts_with(&lower);
            let names = [
                result.compiler.split('/').next(),
                result.compile_variables.get("CC").map(String::as_str),
            ];
            let is_name = names
                .into_iter()
                .flatten()
                .any(|name| name.eq_ignore_ascii_case(word));
            [
                (result.revision == word || (is_loose && is_start)).then_some(Side {
                    axis: Axis::Revision,
                    value: &result.revision,
                }),
                (result.compiler.eq_ignore_ascii_case(word) || (is_loose && is_name)).then_some(
                    Side {
                        axis: Axis::Compiler,
                        value: &result.compiler,
                    },
                ),
            ]
        });
        Vec::from_iter(each.flatten().collect::<BTreeSet<_>>())
    };
    let exact = meanings(false);
    let found = if exact.is_empty() {
        meanings(true)
    } else {
        exact
    };
    match &found[..] {
        [only] => Ok(*only),
        [] => Err(Error::request(format!(
            "no result has the id, commit, version or compiler `{word}`"
        ))
        .help("`rbuild bench list` shows them")),
        several => {
            let names: Vec<&str> = several.iter().map(|side| side.value).collect();
            Err(
                Error::request(format!("`{word}` could be {}", names.join(" or ")))
                    .help("name one of them"),
            )
        }
    }
}

/// The samples of all runs of the latest build, so that noise between jobs counts too.
fn pooled(results: &[Measured], Side { axis, value }: Side) -> BTreeMap<Subject, Series> {
    let mut pools: BTreeMap<Subject, (_, Series)> = BTreeMap::new();
    for result in results.iter().rev() {
        let (subject_name, with) = match axis {
            Axis::Revision => (&*result.revision, &*result.compiler),
            Axis::Compiler => (&*result.compiler, result.short_revision()),
            Axis::Result => (&*result.id, &*result.compiler),
        };
        for figure in result.figures.iter().filter(|_| subject_name == value) {
            let subject = Subject {
                package: result.package(),
                benchmark: result.benchmark.clone(),
                host_group: result.host_group.clone(),
                with: with.into(),
                figure: figure.name.clone(),
            };
            let setup = (
                &result.inputs,
                result.nodes,
                result.ranks,
                result.whole_nodes,
                &figure.unit,
            );
            let (latest, pool) = pools.entry(subject).or_insert((
                setup,
                Series {
                    samples: Vec::new(),
                    ..figure.clone()
                },
            ));
            pool.samples
                .extend(figure.samples.iter().filter(|_| *latest == setup));
        }
    }
    pools
        .into_iter()
        .map(|(subject, (_, pool))| (subject, pool))
        .collect()
}

/// Half the width of Welch's interval for the difference of two means.
fn margin(base: &[f64], new: &[f64], risk: f64) -> f64 {
    let [(a, free_a), (b, free_b)] = [base, new].map(|samples| {
        (
            samples.variance() / samples.len() as f64,
            samples.len() as f64 - 1.0,
        )
    });
    let freedom = (a + b).powi(2) / (a * a / free_a + b * b / free_b);
    // Without any spread there is no distribution, and any difference is real.
    StudentsT::new(0.0, 1.0, freedom)
        .map_or(0.0, |t| t.inverse_cdf(1.0 - risk / 2.0) * (a + b).sqrt())
}

/// A change counts when it is beyond both the noise and `threshold` percent.
pub fn compare(results: &[Measured], base: &str, new: &str, threshold: f64) -> Result<Vec<Change>> {
    let first = identify(base, results)?;
    let second = identify(new, results)?;
    if first.axis != second.axis || first == second {
        return Err(Error::request(format!(
            "`{base}` and `{new}` are not two ids, two commits or two compilers"
        )));
    }
    let mut news = pooled(results, second);
    let pairs: Vec<_> = pooled(results, first)
        .into_iter()
        .filter_map(|(subject, base)| {
            let is_same =
                |other: &&Subject| other.figure == subject.figure && news[*other].unit == base.unit;
            let other = if first.axis == Axis::Result {
                news.keys().find(is_same)?.clone()
            } else {
                subject.clone()
            };
            Some((news.remove(&other)?, base, subject.beside(other)))
        })
        .collect();
    if pairs.is_empty() {
        return Err(Error::request(format!(
            "`{base}` and `{new}` have no {} in common",
            if first.axis == Axis::Result {
                "figure"
            } else {
                "benchmark on the same hosts"
            }
        )));
    }
    let risk = FALSE_ALARMS / pairs.len() as f64;
    let change = |(after, before, subject): (Series, Series, Subject)| {
        let base = before.mean();
        let new = after.mean();
        let has_enough = before.samples.len().min(after.samples.len()) >= FEWEST_RUNS;
        let least = has_enough.then(|| {
            margin(&before.samples, &after.samples, risk).max(base.abs() * threshold / 100.0)
        });
        let verdict = match least {
            None => Verdict::TooFewRuns,
            Some(least) if (new - base).abs() <= least => Verdict::WithinNoise,
            Some(_) if (new > base) == (after.better == Better::Higher) => Verdict::Improvement,
            Some(_) => Verdict::Regression,
        };
        let percent = |value: f64| (base != 0.0).then(|| 100.0 * value / base.abs());
        Change {
            subject,
            unit: after.unit,
            base,
            new,
            change: percent(new - base),
            noise: least.and_then(percent),
            verdict,
        }
    };
    Ok(pairs.into_iter().map(change).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_margin_matches_a_worked_example() {
        // Each has the variance 2.5, so the error is 1 at 8 degrees of freedom, where t is 3.355.
        let margin = super::margin(
            &[1.0, 2.0, 3.0, 4.0, 5.0],
            &[11.0, 12.0, 13.0, 14.0, 15.0],
            0.01,
        );
        assert!((margin - 3.355).abs() < 0.001, "{margin}");
        assert_eq!(super::margin(&[1.0; 3], &[2.0; 3], 0.01), 0.0);
    }
}
