//! Each file of an install with its hash. It lies beside the receipt, which planning reads often.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::layout::RECORDS;
use rbuild_model::layout::Record;
use rbuild_model::{files, stored};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::process;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    files: BTreeMap<String, Fingerprint>,
    /// What the install's own checks write, and may write otherwise the next time.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    written_by_checks: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fingerprint {
    File(String),
    Program(String),
    Link(String),
    Special,
}

/// Python's byte code, and the names that NFS gives to deleted files that are still open.
pub(super) fn appears_in_use(inner: &Path) -> bool {
    let is_nfs = inner
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".nfs"));
    is_nfs
        || inner
            .extension()
            .is_some_and(|extension| extension == "pyc" || extension == "pyo")
}

/// How a file differs from what was installed, by its path in the install.
pub enum Drift {
    Missing(String),
    Changed(String),
    Added(String),
}

impl Drift {
    pub fn path(&self) -> &str {
        let (Self::Missing(path) | Self::Changed(path) | Self::Added(path)) = self;
        path
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(path) => write!(to, "missing: {path}"),
            Self::Changed(path) => write!(to, "changed: {path}"),
            Self::Added(path) => write!(to, "added: {path}"),
        }
    }
}

impl Fingerprint {
    fn of(path: &Path, found: &fs::Metadata) -> Result<Self> {
        Ok(match found.file_type() {
            kind if kind.is_symlink() => {
                Self::Link(fs::read_link(path).on("read", path)?.display().to_string())
            }
            kind if !kind.is_file() => Self::Special,
            _ if found.permissions().mode() & 0o100 != 0 => {
                Self::Program(files::sha256_of_file(path)?)
            }
            _ => Self::File(files::sha256_of_file(path)?),
        })
    }
}

impl Manifest {
    fn path(install: &Path) -> PathBuf {
        Record::Manifest.of(install)
    }

    /// The files in `install` now, and their total size.
    pub fn of(install: &Path) -> Result<(Self, u64)> {
        let mut manifest = Self::default();
        let mut bytes = 0;
        let entries = WalkDir::new(install)
            .min_depth(1)
            .into_iter()
            .filter_entry(|entry| entry.depth() != 1 || entry.file_name() != RECORDS);
        for entry in entries {
            process::check_signal()?;
            let entry = entry.on("read", install)?;
            let path = entry.path();
            let found = path.symlink_metadata().on("read", path)?;
            if found.is_dir() {
                continue;
            }
            let recorded = Fingerprint::of(path, &found)?;
            bytes += found.len();
            manifest.files.insert(
                path.strip_prefix(install)
                    .on("read", path)?
                    .display()
                    .to_string(),
                recorded,
            );
        }
        Ok((manifest, bytes))
    }

    pub fn read(install: &Path) -> Result<Option<Self>> {
        stored::read(&Self::path(install))
    }

    /// The caller syncs the whole install afterwards.
    pub fn write(&self, install: &Path) -> Result<()> {
        stored::write_unsynced(&Self::path(install), self)
    }

    /// Records the files again, after the checks have changed those at `touched`.
    pub fn note_checks(install: &Path, touched: &BTreeSet<PathBuf>) -> Result<()> {
        let written = touched
            .iter()
            .filter(|inner| !appears_in_use(inner) && !install.join(inner).is_dir());
        let written_by_checks = written.map(|inner| inner.display().to_string()).collect();
        Self {
            written_by_checks,
            ..Self::of(install)?.0
        }
        .write(install)
    }

    /// When it was written, on the clock of the install's file system.
    pub fn time(install: &Path) -> Result<files::FileTime> {
        let path = Self::path(install);
        path.metadata()
            .on("read", &path)
            .map(|found| files::change_time(&found))
    }

    /// False for a file that someone has added or edited.
    pub(super) fn is_as_installed(&self, install: &Path, inner: &Path) -> bool {
        let path = install.join(inner);
        let now = || Fingerprint::of(&path, &path.symlink_metadata().ok()?).ok();
        let name = inner.to_string_lossy();
        self.written_by_checks.contains(&*name)
            || self
                .files
                .get(&*name)
                .is_some_and(|recorded| now().as_ref() == Some(recorded))
    }

    /// How the files in `install` differ from its manifest, apart from those that match `volatile`.
    pub fn drift(install: &Path, volatile: &[String]) -> Result<Vec<Drift>> {
        let Some(recorded) = Self::read(install)? else {
            return Ok(vec![Drift::Missing(
                Self::path(Path::new("")).display().to_string(),
            )]);
        };
        let (found, _) = Self::of(install)?;
        let volatile: Vec<glob::Pattern> = volatile
            .iter()
            .filter_map(|pattern| pattern.parse().ok())
            .collect();
        let lost = recorded
            .files
            .iter()
            .filter_map(|(path, entry)| match found.files.get(path) {
                None => Some(Drift::Missing(path.clone())),
                // Python rewrites its own cache, while byte code outside of it is the program itself.
                Some(now) => (now != entry && !path.contains("__pycache__/"))
                    .then(|| Drift::Changed(path.clone())),
            });
        let is_new = |path: &&String| {
            !recorded.files.contains_key(*path) && !appears_in_use(Path::new(path))
        };
        let changes = lost.chain(found.files.keys().filter(is_new).cloned().map(Drift::Added));
        let changes = changes.filter(|change| !recorded.written_by_checks.contains(change.path()));
        let alarming = changes.filter(|change| {
            !volatile
                .iter()
                .any(|pattern| pattern.matches(change.path()))
        });
        Ok(alarming.collect())
    }
}
