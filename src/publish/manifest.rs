//! Each file of an install with its hash. It lies beside the receipt, which planning reads often.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::layout::RECORDS;
use rbuild_model::layout::Record;
use rbuild_model::receipt::Receipt;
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
    /// The kept recipe and its patches. Unknown in older manifests.
    #[serde(default)]
    records: Option<BTreeMap<String, Fingerprint>>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fingerprint {
    File(String),
    Program(String),
    Link(String),
    Special,
}

/// The name that NFS gives to a deleted file that is still open.
fn is_nfs_ghost(inner: &Path) -> bool {
    let digits = inner
        .file_name()
        .and_then(|name| name.to_str()?.strip_prefix(".nfs"));
    digits.is_some_and(|digits| {
        digits.len() >= 16 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

/// The file that Python has compiled this one from, if it is byte code.
fn source_of_byte_code(inner: &Path) -> Option<PathBuf> {
    inner
        .extension()
        .filter(|ending| *ending == "pyc" || *ending == "pyo")?;
    let folder = inner.parent()?;
    if !folder.ends_with("__pycache__") {
        return Some(inner.with_extension("py"));
    }
    Some(
        folder
            .with_file_name(inner.file_prefix()?)
            .with_extension("py"),
    )
}

/// Tells the files of one install that rbuild has written from all others.
pub(super) struct AsInstalled<'a> {
    manifest: &'a Manifest,
    install: &'a Path,
    /// The patches of an install whose manifest lists no records.
    patches: Vec<PathBuf>,
}

impl AsInstalled<'_> {
    /// False for a file that someone has added or edited.
    pub fn covers(&self, inner: &Path) -> bool {
        let Manifest { files, records, .. } = self.manifest;
        let path = self.install.join(inner);
        let now = || Fingerprint::of(&path, &path.symlink_metadata().ok()?).ok();
        let name = inner.to_string_lossy();
        let recorded = files.get(&*name).or_else(|| records.as_ref()?.get(&*name));
        let is_record = || {
            let is_recipe = inner
                .extension()
                .is_some_and(|ending| ending == "toml" || ending == "eb");
            let is_patch = self.patches.iter().any(|patch| inner.ends_with(patch));
            files::is_draft(inner) || (records.is_none() && (is_recipe || is_patch))
        };
        recorded.is_some_and(|recorded| now().as_ref() == Some(recorded))
            || self.manifest.comes_with_use(inner)
            || (inner.starts_with(RECORDS) && is_record())
    }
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
        let mut records = BTreeMap::new();
        let changing = Record::ALL.map(|record| record.of(install));
        let entries = WalkDir::new(install)
            .min_depth(1)
            .into_iter()
            .filter_entry(|entry| {
                entry.depth() != 2 || !changing.iter().any(|record| record == entry.path())
            });
        for entry in entries {
            process::check_signal()?;
            let entry = entry.on("read", install)?;
            let path = entry.path();
            let found = path.symlink_metadata().on("read", path)?;
            if found.is_dir() {
                continue;
            }
            let recorded = Fingerprint::of(path, &found)?;
            let inner = path.strip_prefix(install).on("read", path)?;
            if inner.starts_with(RECORDS) {
                records.insert(inner.display().to_string(), recorded);
            } else {
                bytes += found.len();
                manifest.files.insert(inner.display().to_string(), recorded);
            }
        }
        manifest.records = Some(records);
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
        let (now, _) = Self::of(install)?;
        let written = touched
            .iter()
            .filter(|inner| !now.comes_with_use(inner) && !install.join(inner).is_dir());
        let written_by_checks = written.map(|inner| inner.display().to_string()).collect();
        Self {
            written_by_checks,
            ..now
        }
        .write(install)
    }

    /// Records the files again, after rbuild has changed some.
    pub fn renew(install: &Path) -> Result<()> {
        let old = Self::read(install)?.unwrap_or_default();
        let (now, _) = Self::of(install)?;
        Self {
            written_by_checks: old.written_by_checks,
            ..now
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

    /// Whether the mere use of the install makes such a file.
    fn comes_with_use(&self, inner: &Path) -> bool {
        let is_listed = |source: PathBuf| self.files.contains_key(&*source.to_string_lossy());
        is_nfs_ghost(inner) || source_of_byte_code(inner).is_some_and(is_listed)
    }

    pub(super) fn as_installed<'a>(&'a self, install: &'a Path) -> AsInstalled<'a> {
        let receipt = self
            .records
            .is_none()
            .then(|| Receipt::read(install).ok()?)
            .flatten();
        let parts = receipt.iter().flat_map(|receipt| receipt.spec.parts());
        let patches = parts
            .flat_map(|part| &part.patches)
            .map(|patch| patch.as_archive().local_name().into());
        AsInstalled {
            manifest: self,
            install,
            patches: patches.collect(),
        }
    }

    /// Whether a file was installed as a program. `None` for one that was not installed as a file.
    pub fn is_program(&self, inner: &Path) -> Option<bool> {
        match self.files.get(&*inner.to_string_lossy())? {
            Fingerprint::File(_) => Some(false),
            Fingerprint::Program(_) => Some(true),
            Fingerprint::Link(_) | Fingerprint::Special => None,
        }
    }

    /// The SHA-256 sum of each plain file, by its inner path.
    pub fn sums(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files
            .iter()
            .filter_map(|(path, fingerprint)| match fingerprint {
                Fingerprint::File(sum) | Fingerprint::Program(sum) => Some((&**path, &**sum)),
                Fingerprint::Link(_) | Fingerprint::Special => None,
            })
    }

    /// The inner paths of the files that `newer` lacks or has otherwise.
    pub fn changed_in<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = &'a Path> {
        let changed = self
            .files
            .iter()
            .filter(|(path, then)| newer.files.get(*path) != Some(then));
        changed.map(|(path, _)| Path::new(path))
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
            !recorded.files.contains_key(*path) && !recorded.comes_with_use(Path::new(path))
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
