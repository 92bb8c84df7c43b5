//! The record of one install, which a build writes and every later plan reads.
//!
//! Its presence is what makes a folder an install. Released receipts must open in every later
//! release, so a new field needs a default.

mod external;
mod module;
mod proof;
mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::environment::Edit;
use crate::error::Result;
use crate::spec::{ModuleName, Name, Requirement, Spec};
use crate::{files, stored};

pub use external::{Adopted, External, ForeignModule};
pub use module::{Address, ModuleFile, SIGNATURE, Syntax, is_rbuilds, signed};
pub use proof::{
    CheckResult, CheckStatus, Hardware, Ladder, Machine, Rung, RungResult, Selected, Verification,
};
pub use request::{ExactRequest, Flags, Request};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub rbuild_version: String,
    pub installed_at: String,
    pub build_seconds: f64,
    /// The size of its files, whose hashes are in the manifest.
    pub bytes: u64,
    pub spec: Spec,
    pub inputs: Inputs,
    /// What else went into the build, and is no part of the inputs' hash. Unknown in older receipts.
    #[serde(default)]
    pub circumstances: Option<Inputs>,
    pub sources: Vec<UsedSource>,
    /// Unknown in older receipts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    /// What someone changed in the build folder before the build was resumed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub edited_sources: BTreeSet<String>,
    pub dependencies: Vec<Link>,
    pub build_dependencies: Vec<Link>,
    /// Run-time dependencies that were left to the host.
    pub filtered: Vec<Name>,
    /// Patterns that the settings added to the libraries allowed from the host.
    pub system_libraries: Vec<String>,
    pub build_folder: PathBuf,
    /// What the module does, besides loading the dependencies.
    pub environment: Vec<Edit>,
    /// One for each naming scheme and syntax that it has been published in.
    pub modules: Vec<ModuleFile>,
    pub checks: Vec<CheckResult>,
    pub ladder: Option<Ladder>,
    pub flaky_tests: Vec<String>,
    pub tests_skipped: bool,
    /// Under `--ignore-test-failure`.
    #[serde(default)]
    pub tests_failed: bool,
    #[serde(default)]
    pub built_on: Option<Machine>,
    /// The oldest CPU target that is known to run it.
    #[serde(default)]
    pub cpu: Option<String>,
    /// The compilers and flags of its build.
    #[serde(default)]
    pub compile_variables: BTreeMap<String, String>,
    #[serde(default)]
    pub steps: Vec<StepTime>,
    #[serde(default)]
    pub run: Option<RunMark>,
    /// The latest check by a batch job on each host group.
    #[serde(default)]
    pub verifications: Vec<Verification>,
    #[serde(default)]
    pub restored: Option<Restored>,
    /// Unknown in older receipts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// All installs that were published in one step have the same value here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Whether it replaced no install, so that it goes when its group is rolled back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_new_in_group: bool,
    /// The number of the [`crate::layout::Sibling::Generation`] by which its modules lead to interpreted code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepTime {
    pub step: String,
    /// In seconds since 1970. A step lasts until the next one, and the last is `end`.
    pub at: f64,
    /// What the package had used by then.
    #[serde(default)]
    pub cpu: Usage,
}

/// CPU time, in seconds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub own: f64,
    pub commands: f64,
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            own: self.own + other.own,
            commands: self.commands + other.commands,
        }
    }
}

impl Usage {
    pub fn total(self) -> f64 {
        self.own + self.commands
    }
}

/// Marks a run. All packages that were built together have the same mark.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RunMark {
    /// In seconds since 1970.
    pub started: f64,
    pub jobs: usize,
}

/// Where an install that was not built here came from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Restored {
    #[serde(flatten)]
    pub from: RestoredFrom,
    /// Whether binary files still hold an old prefix, so that the module has to name the new one.
    pub keeps_old_prefix: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum RestoredFrom {
    Cache { cache: String, key: String },
    HostGroup { host_group: Name },
}

/// Whole milliseconds, which JSON gives back exactly.
pub fn seconds_since_1970() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1000.0
}

impl RunMark {
    pub fn now(jobs: usize) -> Self {
        Self {
            started: seconds_since_1970(),
            jobs,
        }
    }
}

/// Everything that decides what a build gives, each under a name that a person can read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs(pub BTreeMap<String, String>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UsedSource {
    pub file: String,
    pub sha256: String,
    /// Where it lay, for a rebuild from the kept recipe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// The packages that a block's resolver has chosen: the lines of each of its lists.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolution(pub BTreeMap<String, Vec<String>>);

impl Resolution {
    /// It may lack some of the `pinned`, which a dependency was found to have.
    pub fn lines_beyond(&self, pinned: &Self) -> Vec<String> {
        let all = self
            .0
            .iter()
            .flat_map(|(list, lines)| lines.iter().map(move |line| (list, line)));
        let other = all.filter(|(list, line)| {
            !pinned
                .0
                .get(*list)
                .is_some_and(|pinned_lines| pinned_lines.contains(line))
        });
        other
            .map(|(list, line)| format!("{list}: {line}"))
            .collect()
    }
}

/// A requirement, and what satisfied it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Link {
    pub requirement: Requirement,
    pub target: Target,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Module(ModuleName),
    External(External),
}

impl Target {
    /// An adopted module counts, because rbuild may have rebuilt it since.
    pub fn module(&self) -> Option<&ModuleName> {
        match self {
            Self::Module(module) => Some(module),
            Self::External(external) => external.adopted.as_ref().map(|adopted| &adopted.module),
        }
    }
}

impl Inputs {
    /// A line for each input that is not as `expected`.
    pub fn differences(&self, expected: &Self) -> Vec<String> {
        let names: std::collections::BTreeSet<&String> =
            self.0.keys().chain(expected.0.keys()).collect();
        let shown = |inputs: &Self, name| inputs.0.get(name).cloned().unwrap_or("nothing".into());
        let differing = names
            .into_iter()
            .filter(|&name| self.0.get(name) != expected.0.get(name));
        differing
            .map(|name| {
                format!(
                    "{name}: {}, in place of {}",
                    shown(self, name),
                    shown(expected, name)
                )
            })
            .collect()
    }

    pub fn hash(&self) -> String {
        files::sha256(
            self.0
                .iter()
                .map(|(name, value)| format!("{name}\0{value}\0"))
                .collect::<String>(),
        )
    }
}

impl Receipt {
    pub fn path(prefix: &Path) -> PathBuf {
        crate::layout::Record::Receipt.of(prefix)
    }

    pub fn read(prefix: &Path) -> Result<Option<Self>> {
        stored::read(&Self::path(prefix))
    }

    pub fn write(&self, prefix: &Path) -> Result<()> {
        stored::write(&Self::path(prefix), self)
    }

    /// Whether it was built with this very install of a dependency, or with one of the same inputs.
    pub fn was_built_with(&self, dependency: &Self) -> bool {
        let hash = dependency.inputs.hash();
        self.inputs.0.values().any(|input| input.ends_with(&hash))
    }

    /// The ladder of its latest check.
    pub fn latest_ladder(&self) -> Option<&Ladder> {
        self.verifications
            .iter()
            .rev()
            .find_map(|later| later.ladder.as_ref())
            .or(self.ladder.as_ref())
    }

    pub fn module_at(&self, address: &Address, syntax: Syntax) -> Option<&ModuleFile> {
        self.modules
            .iter()
            .find(|module| module.address == *address && module.syntax == syntax)
    }

    /// The members of the dependency sets that it runs with.
    pub fn companions(&self) -> impl Iterator<Item = &Link> {
        let build = &self.spec.build;
        let is_member = |link: &&Link| build.has_in_sets(&link.requirement.name);
        self.build_dependencies
            .iter()
            .filter(is_member)
            .filter(|_| build.runs_with.is_some())
    }

    /// The packages that it needs to run, with any of its sets.
    pub fn needed_modules(&self) -> impl Iterator<Item = &ModuleName> {
        self.run_modules()
            .chain(self.companions().filter_map(|link| link.target.module()))
    }

    /// The packages that its module loads.
    pub fn run_modules(&self) -> impl Iterator<Item = &ModuleName> {
        self.dependencies
            .iter()
            .filter_map(|link| link.target.module())
    }
}
