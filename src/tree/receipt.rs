//! The record of one install. Its presence is what makes a folder an install.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Address, CheckResult, Ladder, ModuleFile, RECORDS, Syntax, stored};
use crate::environment::Edit;
use crate::error::Result;
use crate::files;
use crate::host::External;
use crate::spec::{ModuleName, Name, Requirement, Spec};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub rbuild_version: String,
    pub installed_at: String,
    pub build_seconds: f64,
    /// The size of its files, whose hashes are in the manifest.
    pub bytes: u64,
    pub spec: Spec,
    pub inputs: Inputs,
    pub sources: Vec<UsedSource>,
    pub dependencies: Vec<Link>,
    pub build_dependencies: Vec<Link>,
    /// Run-time dependencies that were left to the host.
    pub filtered: Vec<Name>,
    /// Patterns that the settings added to the libraries allowed from the host.
    pub system_libraries: Vec<String>,
    pub build_folder: PathBuf,
    /// Whether the installer kept to `DESTDIR`.
    pub staged: bool,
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
}

/// Everything that decides what a build gives, each under a name that a person can read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inputs(pub BTreeMap<String, String>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UsedSource {
    pub file: String,
    pub sha256: String,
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
    pub fn hash(&self) -> String {
        files::sha256(
            self.0.iter().map(|(name, value)| format!("{name}\0{value}\0")).collect::<String>(),
        )
    }
}

impl Receipt {
    pub(super) fn path(prefix: &Path) -> PathBuf {
        prefix.join(RECORDS).join("receipt.json")
    }

    pub(super) fn read(prefix: &Path) -> Result<Option<Self>> {
        stored::read(&Self::path(prefix))
    }

    pub(super) fn write(&self, prefix: &Path) -> Result<()> {
        stored::write(&Self::path(prefix), self)
    }

    pub fn module_at(&self, address: &Address, syntax: Syntax) -> Option<&ModuleFile> {
        self.modules.iter().find(|module| module.address == *address && module.syntax == syntax)
    }

    /// The packages that its module loads.
    pub fn run_modules(&self) -> impl Iterator<Item = &ModuleName> {
        self.dependencies.iter().filter_map(|link| link.target.module())
    }

    /// Those of them that are no longer there.
    pub fn gone<'a>(&'a self, tree: &super::Tree) -> impl Iterator<Item = &'a ModuleName> {
        self.dependencies
            .iter()
            .filter(|link| !tree.has(&link.target))
            .filter_map(|link| link.target.module())
    }
}
