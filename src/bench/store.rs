//! Results on disk: `benchmarks/NAME/REVISION/BENCHMARK/HOST-GROUP/COMPILER/TIME/result.json`,
//! beside each run's output and profile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use rbuild_model::error::{Error, Result};
use rbuild_model::layout::Folder;
use rbuild_model::receipt::Machine;
use rbuild_model::spec::Better;
use rbuild_model::{files, stored};
use rbuild_plan::settings::Settings;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::process::Identity;

const FILE: &str = "result.json";

/// One benchmark's runs on one build.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Measured {
    /// The end of its folder's name.
    #[serde(skip_deserializing)]
    pub id: String,
    pub name: String,
    pub variant: Option<String>,
    pub module: String,
    /// The commit, or else the version.
    pub revision: String,
    pub reference: Option<String>,
    pub benchmark: String,
    pub host_group: Option<String>,
    /// The toolchain, or `system`.
    pub compiler: String,
    pub figures: Vec<Series>,
    pub at: String,
    /// The hash of the build's inputs.
    pub inputs: String,
    pub compiler_version: String,
    pub compile_variables: BTreeMap<String, String>,
    pub options: serde_json::Value,
    pub dependencies: Vec<String>,
    pub machine: Machine,
    pub nodes: usize,
    pub ranks: usize,
    /// Whether a scheduler kept other work off the nodes.
    pub whole_nodes: bool,
    /// Within `folder`.
    pub profiles: Vec<PathBuf>,
    #[serde(skip_deserializing)]
    pub folder: PathBuf,
}

/// One figure's value in each run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub unit: String,
    pub better: Better,
    pub samples: Vec<f64>,
}

fn top(settings: &Settings) -> PathBuf {
    Folder::Benchmarks.under(&settings.base)
}

impl Measured {
    /// A folder that no other result has.
    pub(super) fn new_folder(&self, settings: &Settings) -> PathBuf {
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
        benchmark
            .join(group)
            .join(self.compiler.replace('/', "-"))
            .join(time)
    }

    pub(super) fn in_folder(self, folder: PathBuf) -> Self {
        let id = folder
            .to_string_lossy()
            .rsplit('-')
            .next()
            .unwrap_or_default()
            .into();
        Self { id, folder, ..self }
    }

    pub(super) fn save(&self) -> Result<()> {
        stored::write(&self.folder.join(FILE), self)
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
    pub fn hosts(&self) -> &str {
        self.host_group.as_ref().unwrap_or(&self.machine.host)
    }

    pub fn is_commit(&self) -> bool {
        self.revision.parse::<rbuild_model::spec::Commit>().is_ok()
    }

    pub fn short_revision(&self) -> &str {
        self.revision
            .get(..10)
            .filter(|_| self.is_commit())
            .unwrap_or(&self.revision)
    }
}

impl Series {
    pub(super) fn single(name: &str, unit: &str, better: Better, sample: f64) -> Self {
        Self {
            name: name.into(),
            unit: unit.into(),
            better,
            samples: vec![sample],
        }
    }

    pub fn mean(&self) -> f64 {
        statrs::statistics::Statistics::mean(&self.samples)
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

/// Oldest first.
pub fn read_all(settings: &Settings) -> Result<Vec<Measured>> {
    let mut results = Vec::new();
    let folders = WalkDir::new(top(settings))
        .min_depth(6)
        .max_depth(6)
        .sort_by_file_name();
    for folder in folders.into_iter().flatten() {
        let found: Option<Measured> =
            stored::read(&folder.path().join(FILE)).map_err(|error| Error {
                help: None,
                ..error
            })?;
        results.extend(found.map(|found| found.in_folder(folder.into_path())));
    }
    results.sort_by(|a, b| a.at.cmp(&b.at));
    Ok(results)
}
