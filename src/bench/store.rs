//! Results on disk: `benchmarks/NAME/REVISION/BENCHMARK/HOST-GROUP/COMPILER/TIME/result.json`,
//! beside each run's output and profile. A benchmark that has failed has a `failure.json` instead.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use rbuild_model::error::{Error, Result};
use rbuild_model::layout::Folder;
use rbuild_model::receipt::Machine;
use rbuild_model::spec::{Better, Point, Study};
use rbuild_model::{files, stored};
use rbuild_plan::settings::Settings;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::trials::BUILT_IN;
use crate::fetch::Checkout;
use crate::output::figure;
use crate::process::Identity;

const RESULT: &str = "result.json";
const FAILURE: &str = "failure.json";
/// The digits that name a commit to people.
const SHORT_COMMIT: usize = 10;

/// One benchmark's runs on one build, at one point.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Measured {
    /// The end of its folder's name.
    #[serde(skip_deserializing)]
    pub id: String,
    pub name: String,
    pub variant: Option<String>,
    pub module: String,
    #[serde(default)]
    pub version: String,
    /// The commit of its git source, or else the version with its suffix.
    pub revision: String,
    pub reference: Option<String>,
    /// Of a folder among its sources.
    pub checkout: Option<Checkout>,
    pub benchmark: String,
    pub host_group: Option<String>,
    /// The toolchain, or `system`.
    pub compiler: String,
    pub figures: Vec<Series>,
    /// Why it has no figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Whether it only stands in for what a job is to store, so that a job that never runs is missed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_job: bool,
    pub at: String,
    /// Within the second of `at`.
    #[serde(default)]
    pub nanoseconds: u32,
    /// The same for all results of one `rbuild bench`.
    #[serde(default)]
    pub campaign: String,
    /// The hash of the build's inputs.
    pub inputs: String,
    /// The hash of the very installs that its runs loaded.
    pub installs: Option<String>,
    pub compiler_version: String,
    pub compile_variables: BTreeMap<String, String>,
    pub options: serde_json::Value,
    pub dependencies: Vec<String>,
    /// The one that started the runs.
    pub machine: Machine,
    #[serde(default)]
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub point: Point,
    pub study: Option<Study>,
    /// `None` in the results of an rbuild that did not record them.
    pub conditions: Option<Conditions>,
    /// Whether a scheduler kept other work off the nodes.
    pub whole_nodes: bool,
    /// Within `folder`.
    pub profiles: Vec<PathBuf>,
    #[serde(skip_deserializing)]
    pub folder: PathBuf,
}

/// How the runs were started.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conditions {
    pub command: String,
    /// From the recipe and the caller.
    pub variables: BTreeMap<String, String>,
    pub group_variables: BTreeMap<String, String>,
    /// The site's, if it has one.
    pub launcher: Option<String>,
    /// For each rank: those that were asked for, or else its cores.
    pub threads: usize,
    pub warm_up: u16,
    /// Caliper's options, if it was on.
    pub caliper: Option<Vec<String>>,
}

/// What the recipe expects of a figure's median.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bounds {
    pub value: f64,
    pub least: Option<f64>,
    pub most: Option<f64>,
}

/// One figure's value in each run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub unit: String,
    pub better: Better,
    pub samples: Vec<f64>,
    /// What has picked it from the output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<Bounds>,
}

fn top(settings: &Settings) -> PathBuf {
    Folder::Benchmarks.under(&settings.base)
}

impl Measured {
    pub(super) fn nanoseconds_now() -> u32 {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        now.map_or(0, |time| time.subsec_nanos())
    }

    /// In a folder that no other result has.
    pub(super) fn in_new_folder(self, settings: &Settings) -> Self {
        let unique = files::sha256(format!(
            "{} {} {:?}",
            Identity::of_this_process(),
            self.module,
            SystemTime::now()
        ));
        let time = format!("{}-{}", self.at.replace([':', '-'], ""), &unique[..6]);
        let group = self.host_group.as_deref().unwrap_or("no-group");
        let benchmark = top(settings)
            .join(&self.name)
            .join(&self.revision)
            .join(&self.benchmark);
        let compiler = self.compiler.replace('/', "-");
        let folder = benchmark.join(group).join(compiler).join(time);
        self.in_folder(folder)
    }

    fn in_folder(self, folder: PathBuf) -> Self {
        let id = folder
            .to_string_lossy()
            .rsplit('-')
            .next()
            .unwrap_or_default()
            .into();
        Self { id, folder, ..self }
    }

    pub(super) fn save(&self) -> Result<()> {
        let file = if self.failure.is_some() {
            FAILURE
        } else {
            RESULT
        };
        stored::write(&self.folder.join(file), self)
    }

    /// The same for a job's result and for what stood in for it. The probe's point is known only in the job.
    fn trial(&self) -> [String; 6] {
        let point = (self.benchmark != BUILT_IN).then(|| self.point.to_string());
        [
            self.campaign.clone(),
            self.module.clone(),
            self.host_group.clone().unwrap_or_default(),
            self.benchmark.clone(),
            self.reference.clone().unwrap_or_default(),
            point.unwrap_or_default(),
        ]
    }

    /// The package, with its variant.
    pub fn package(&self) -> String {
        self.variant
            .iter()
            .fold(self.name.clone(), |name, variant| {
                format!("{name} +{variant}")
            })
    }

    /// The host group, or else the host.
    pub fn place(&self) -> &str {
        self.host_group.as_ref().unwrap_or(&self.machine.host)
    }

    /// Its git source's or its checkout's. A checkout with changes is no commit.
    pub fn commit(&self) -> Option<&str> {
        match &self.checkout {
            Some(checkout) => (!checkout.is_modified).then_some(&*checkout.commit),
            None => self.has_git_source().then_some(&self.revision),
        }
    }

    fn has_git_source(&self) -> bool {
        self.revision.parse::<rbuild_model::spec::Commit>().is_ok()
    }

    pub fn short_revision(&self) -> &str {
        let start = self
            .revision
            .get(..SHORT_COMMIT)
            .filter(|_| self.has_git_source());
        start.unwrap_or(&self.revision)
    }

    /// With its checkout's commit, and a `+` if that had changes.
    pub fn revision_label(&self) -> String {
        let revision = self.short_revision();
        match &self.checkout {
            Some(Checkout {
                commit,
                is_modified,
            }) => {
                let mark = if *is_modified { "+" } else { "" };
                format!("{revision} {commit:.SHORT_COMMIT$}{mark}")
            }
            None => revision.into(),
        }
    }

    /// Empty for a lone run on one rank.
    pub fn point_label(&self) -> String {
        let is_plain = self.study.is_none() && self.point == Point::of_ranks(1, 1);
        if is_plain {
            String::new()
        } else {
            self.point.to_string()
        }
    }

    pub fn caliper_options(&self) -> Option<&[String]> {
        self.conditions.as_ref()?.caliper.as_deref()
    }

    /// Fails if a figure is outside its reference's bounds.
    pub fn check_references(&self) -> Result<()> {
        let missed = self
            .figures
            .iter()
            .filter(|series| series.misses_reference());
        let misses = Vec::from_iter(missed.filter_map(|series| {
            let median = figure(series.median());
            Some(format!(
                "`{}` is {median}, and should be {}",
                series.name, series.reference?
            ))
        }));
        match misses.is_empty() {
            true => Ok(()),
            false => Err(Error::failure(misses.join("; "))),
        }
    }
}

impl std::fmt::Display for Bounds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.least.map(figure), self.most.map(figure)) {
            (Some(least), Some(most)) => write!(f, "{least} to {most}"),
            (Some(least), None) => write!(f, "at least {least}"),
            (None, most) => write!(f, "at most {}", most.unwrap_or_default()),
        }
    }
}

impl Series {
    pub(super) fn single(name: &str, unit: &str, better: Better, sample: f64) -> Self {
        Self {
            name: name.into(),
            unit: unit.into(),
            better,
            samples: vec![sample],
            pattern: None,
            reference: None,
        }
    }

    pub fn mean(&self) -> f64 {
        statrs::statistics::Statistics::mean(&self.samples)
    }

    pub fn median(&self) -> f64 {
        super::statistics::median(&self.samples)
    }

    pub fn misses_reference(&self) -> bool {
        let median = self.median();
        self.reference.is_some_and(|bounds| {
            bounds.least.is_some_and(|least| median < least)
                || bounds.most.is_some_and(|most| median > most)
        })
    }

    pub fn lowest(&self) -> f64 {
        self.samples.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn highest(&self) -> f64 {
        self.samples
            .iter()
            .copied()
            .fold(f64::NEG_INFINITY, f64::max)
    }
}

/// With the failures, oldest first.
pub fn read_all(settings: &Settings) -> Result<Vec<Measured>> {
    let mut results = Vec::new();
    let folders = WalkDir::new(top(settings))
        .min_depth(6)
        .max_depth(6)
        .sort_by_file_name();
    for folder in folders.into_iter().flatten() {
        for file in [RESULT, FAILURE] {
            let found: Option<Measured> =
                stored::read(&folder.path().join(file)).map_err(|error| Error {
                    help: None,
                    ..error
                })?;
            results.extend(found.map(|found| found.in_folder(folder.path().into())));
        }
    }
    let has_run = HashSet::<_>::from_iter(
        results
            .iter()
            .filter(|result| !result.awaits_job)
            .map(Measured::trial),
    );
    results.retain(|result| !result.awaits_job || !has_run.contains(&result.trial()));
    results.sort_by(|a, b| (&a.at, a.nanoseconds).cmp(&(&b.at, b.nanoseconds)));
    Ok(results)
}
