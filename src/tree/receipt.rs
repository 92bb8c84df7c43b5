//! The record of one install. Its presence is what makes a folder an install.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{CheckResult, Ladder, RECORDS};
use crate::environment::Edit;
use crate::error::{Error, OnPath, Result};
use crate::files;
use crate::host::External;
use crate::spec::{ModuleName, Name, Requirement, Spec};

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub rbuild_version: String,
    pub installed_at: String,
    pub build_seconds: f64,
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
    pub module_sha256: String,
    pub checks: Vec<CheckResult>,
    pub ladder: Option<Ladder>,
    pub flaky_tests: Vec<String>,
    pub tests_skipped: bool,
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

#[derive(Serialize)]
struct Stored<'a> {
    format: u32,
    #[serde(flatten)]
    receipt: &'a Receipt,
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
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let path = Self::path(prefix);
        let bytes = match fs::read(&path) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            read => read.on("read", &path)?,
        };
        let damaged = |cause| {
            Error::failure(format!("the receipt {} is damaged: {cause}", path.display()))
                .help("name the package's recipe with --rebuild to install it again")
        };
        let Header { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if format != FORMAT {
            let message =
                format!("{} has format {format}, and this rbuild reads {FORMAT}", path.display());
            return Err(Error::request(message).help("use the newer rbuild that wrote it"));
        }
        serde_json::from_slice(&bytes).map(Some).map_err(damaged)
    }

    pub(super) fn write(&self, prefix: &Path) -> Result<()> {
        let path = Self::path(prefix);
        let json = serde_json::to_string_pretty(&Stored { format: FORMAT, receipt: self });
        files::write_atomically(&path, json.on("write", &path)? + "\n")
    }
}
