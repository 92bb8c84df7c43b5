//! The spec: one concrete package, with no templates or variants left.
//!
//! Every recipe format loads into this, and no later stage knows the format. Receipts store a
//! spec, so a new field needs a default.

pub mod late;
mod source;
mod text;
mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use source::{Alternative, Archive, GitCommit, Patch, Source};
pub use text::{
    AmdTarget, Commit, CudaTarget, FileName, InnerPath, Name, Sha256, Suffix, Url, VariableName,
};
pub use version::{Range, Version};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    pub name: Name,
    pub version: Version,
    pub versionsuffix: Suffix,
    /// `None` is the host's compilers.
    pub toolchain: Option<Toolchain>,
    pub variant: Option<Name>,
    pub easyblock: String,
    pub description: String,
    pub homepage: String,
    pub moduleclass: Name,
    pub provides: BTreeSet<Name>,
    pub features: BTreeSet<Name>,
    pub sources: Vec<Source>,
    pub patches: Vec<Patch>,
    pub dependencies: Vec<Requirement>,
    pub build_dependencies: Vec<Requirement>,
    pub amdgcn_capabilities: Vec<AmdTarget>,
    pub cuda_compute_capabilities: Vec<CudaTarget>,
    pub options: serde_json::Value,
    pub build: BuildSettings,
    pub sanity: Sanity,
    pub module: ModuleSettings,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    pub name: Name,
    pub version: Version,
}

/// What a package asks of one dependency.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement {
    pub name: Name,
    pub version: Range,
    pub features: BTreeSet<Name>,
    pub versionsuffix: Option<Suffix>,
}

/// What applies to a build with any easyblock.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BuildSettings {
    /// Variables for every build command, such as `CFLAGS`.
    pub env: BTreeMap<VariableName, String>,
    /// The folder of the unpacked sources where commands start.
    pub start_dir: Option<InnerPath>,
    /// Shell commands to run before the configure step.
    pub pre_configure: Vec<String>,
    /// Shell commands to run before the build step.
    pub pre_build: Vec<String>,
    /// Shell commands to run before the install step.
    pub pre_install: Vec<String>,
    /// Shell commands to run after the install step. The files are in `{{ stagedir }}`.
    pub post_install: Vec<String>,
    /// Upstream tests whose failure is reported, and does not fail the build.
    pub flaky_tests: Vec<String>,
    /// Set this to false for an installer that cannot use `DESTDIR`.
    pub destdir: Option<bool>,
    /// The seconds that each step may take, in place of the setting `step-timeout`.
    pub time_limits: TimeLimits,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimeLimits {
    pub configure: Option<NonZeroU32>,
    pub build: Option<NonZeroU32>,
    pub test: Option<NonZeroU32>,
    pub install: Option<NonZeroU32>,
}

/// Checks on top of the easyblock's.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sanity {
    /// Files that the install must hold.
    pub files: Vec<InnerPath>,
    /// Folders that the install must hold, and that must not be empty.
    pub dirs: Vec<InnerPath>,
    /// Shell commands that must succeed with the module loaded.
    pub commands: Vec<String>,
    /// Patterns for libraries that the install may take from the host, such as `libtinfo.so*`.
    pub system_libraries: Vec<String>,
    /// Whether the install is an MPI that has to climb the ladder. The OpenMPI easyblock implies it.
    pub mpi: bool,
    /// Patterns for files of the install that change or appear in normal use.
    pub volatile: Vec<String>,
}

/// Additions to the module.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModuleSettings {
    /// Variables to set.
    pub env: BTreeMap<VariableName, String>,
    /// For each search path, the folders of the install to put in front, where they exist.
    pub paths: BTreeMap<VariableName, Vec<InnerPath>>,
}

/// `NAME/VERSION[-TOOLCHAIN][SUFFIX]`: the identity of a package in a tree.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ModuleName {
    pub name: Name,
    pub version: FileName,
}

impl fmt::Display for ModuleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/{}", self.name, self.version))
    }
}

impl Spec {
    pub fn module_name(&self) -> ModuleName {
        let version =
            FileName::of_module(&self.version, self.toolchain.as_ref(), &self.versionsuffix);
        ModuleName { name: self.name.clone(), version }
    }

    /// Its own name, then the names that it provides.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.name].into_iter().chain(self.provides.iter().filter(|name| **name != self.name))
    }
}

impl Toolchain {
    /// Reads `NAME/VERSION`, or `system` for the host's compilers.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        match text.split_once('/') {
            None if text.eq_ignore_ascii_case("system") => Ok(None),
            Some((name, _)) if name.eq_ignore_ascii_case("system") => Ok(None),
            Some((name, version)) => {
                Ok(Some(Self { name: name.parse()?, version: version.parse()? }))
            }
            None => Err(format!("`{text}` is no toolchain; write NAME/VERSION, or `system`")),
        }
    }
}

impl Requirement {
    pub fn new(name: Name, version: Range) -> Self {
        Self { name, version, features: BTreeSet::new(), versionsuffix: None }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if !self.version.is_any() {
            write!(f, " {}", self.version)?;
        }
        if let Some(suffix) = &self.versionsuffix {
            write!(f, " with suffix \"{suffix}\"")?;
        }
        self.features.iter().try_for_each(|feature| write!(f, " +{feature}"))
    }
}
