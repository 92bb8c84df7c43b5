//! A git commit as an archive on the source path, so that it can be built offline like any other.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::{Commit, GitCommit};
use rbuild_plan::settings::Settings;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::download::{is_local, without_secrets};
use crate::process;

/// Variables that would point git at the caller's own repository.
const REPOSITORY_VARIABLES: [&str; 4] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
];

/// With these, a checkout gets the files that are kept in LFS or fails, whether or not the user has
/// ever run `git lfs install`.
pub const WITH_LFS: [&str; 4] = [
    "-c",
    "filter.lfs.process=git-lfs filter-process",
    "-c",
    "filter.lfs.required=true",
];

/// What git says of a folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Checkout {
    pub commit: String,
    /// Whether the folder has changes or files that the commit lacks.
    pub is_modified: bool,
}

/// `None` for a folder that is in no repository.
pub fn checkout_at(folder: &Path) -> Option<Checkout> {
    let ask = |args: &[&str]| {
        let mut command = Command::new("git");
        command
            .arg("--no-optional-locks")
            .args(args)
            .current_dir(folder);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let output = command
            .output()
            .ok()
            .filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    Some(Checkout {
        commit: ask(&["rev-parse", "--verify", "HEAD"])?,
        is_modified: !ask(&["status", "--porcelain", "--", "."])?.is_empty(),
    })
}

/// Fails if the run is offline, and the repository is not on this host.
pub fn check_reachable(repository: &str, settings: &Settings) -> Result<()> {
    if !settings.offline || is_local(repository) || Path::new(repository).is_dir() {
        return Ok(());
    }
    Err(Error::request(format!(
        "{} cannot be asked offline",
        without_secrets(repository)
    ))
    .help("name a local clone, or leave out --offline"))
}

/// A folder to check a repository out in. It is removed when dropped.
pub struct Workspace<'a> {
    scratch: tempfile::TempDir,
    pub checkout: PathBuf,
    repository: &'a str,
    revision: &'a str,
}

impl<'a> Workspace<'a> {
    pub fn beside(
        target: &Path,
        name: &str,
        repository: &'a str,
        revision: &'a str,
    ) -> Result<Self> {
        let folder = files::parent(target);
        files::create_folder(folder)?;
        let scratch = files::scratch_in(folder, ".rbuild-")?;
        let checkout = scratch.path().join("tree").join(name);
        files::create_folder(&checkout).map(|()| Self {
            scratch,
            checkout,
            repository,
            revision,
        })
    }

    pub fn git(&self, args: &[&str]) -> Result<()> {
        // Fetching keeps the caller's environment, for its proxies and keys.
        let mut command = Command::new("git");
        command
            .args(["-c", "core.autocrlf=false"])
            .args(args)
            .current_dir(&self.checkout);
        command
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
            .env("GIT_HTTP_LOW_SPEED_TIME", "120")
            .env_remove("GIT_LFS_SKIP_SMUDGE");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let log = self.scratch.path().join("log");
        process::run(
            &mut command,
            &File::create(&log).on("write", &log)?,
            Default::default(),
        )
        .map_err(|how| {
            let repository = without_secrets(self.repository);
            let output = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default())
                .replace(self.repository, &repository);
            let lacks_lfs = output.contains("git-lfs") && output.contains("not found");
            let error = Error::failure(format!(
                "cannot get commit {} of {repository}: git {how}",
                self.revision
            ));
            Error {
                help: lacks_lfs.then(|| "it keeps files in LFS, so install git-lfs".into()),
                ..error.details([output])
            }
        })
    }
}

pub fn export(source: &GitCommit, target: &Path, sharing: Sharing) -> Result<PathBuf> {
    let draft = files::private_draft(target)?;
    let space = Workspace::beside(target, "checkout", &source.repository, &source.commit)?;
    let checkout = &space.checkout;
    let git = |args: &[&str]| space.git(&[&WITH_LFS, args].concat());
    git(&["init", "--quiet"])?;
    git(&["remote", "add", "--", "origin", &source.repository])?;
    // Not every server hands out a single commit.
    git(&["fetch", "--quiet", "--depth=1", "origin", &source.commit])
        .or_else(|_| git(&["fetch", "--quiet", "--tags", "origin"]))?;
    git(&["checkout", "--quiet", "--detach", &source.commit])?;
    git(&["submodule", "--quiet", "update", "--init", "--recursive"])?;

    let mut archive = tar::Builder::new(GzEncoder::new(draft.as_file(), Compression::fast()));
    archive.follow_symlinks(false);
    archive.mode(tar::HeaderMode::Deterministic);
    let entries = WalkDir::new(checkout).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.on("read", checkout)?;
        let name = entry
            .path()
            .strip_prefix(files::parent(checkout))
            .on("read", entry.path())?;
        archive
            .append_path_with_name(entry.path(), name)
            .on("write", target)?;
    }
    archive
        .into_inner()
        .and_then(GzEncoder::finish)
        .on("write", target)?;
    super::keep_download(draft, target, sharing)?;
    Ok(target.into())
}

/// The commit that a tag or a branch names. In a repository on this host, any revision will do.
pub fn resolve(repository: &str, revision: &str) -> Result<Commit> {
    if let Ok(commit) = revision.parse() {
        return Ok(commit);
    }
    let mut git = Command::new("git");
    let folder = Path::new(repository.trim_start_matches("file://"));
    if folder.is_dir() {
        git.arg("-C").arg(folder).args([
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ]);
    } else {
        // An annotated tag is listed twice, the second time with its commit.
        let tag = format!("refs/tags/{revision}");
        git.args([
            "ls-remote",
            "--",
            repository,
            &if revision == "HEAD" {
                revision.into()
            } else {
                format!("refs/heads/{revision}")
            },
            &tag,
            &format!("{tag}^{{}}"),
        ]);
    }
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    let output = git
        .env("GIT_TERMINAL_PROMPT", "0")
        .output()
        .on("run", Path::new("git"))?;
    let listed = String::from_utf8_lossy(&output.stdout);
    listed
        .lines()
        .last()
        .and_then(|line| line.split('\t').next()?.parse().ok())
        .ok_or_else(|| {
            Error::request(format!(
                "{} has no commit `{revision}`",
                without_secrets(repository)
            ))
            .details([String::from_utf8_lossy(&output.stderr).into()])
            .help("give a tag, a branch, or all 40 digits")
        })
}

pub fn tags(repository: &str) -> Result<Vec<String>> {
    let mut git = Command::new("git");
    git.args(["ls-remote", "--tags", "--refs", "--", repository])
        .env("GIT_TERMINAL_PROMPT", "0");
    let output = git.output().on("run", Path::new("git"))?;
    if !output.status.success() {
        let shown = without_secrets(repository);
        let cause = String::from_utf8_lossy(&output.stderr).replace(repository, &shown);
        return Err(
            Error::failure(format!("{shown} is no archive, and git cannot read it"))
                .details([cause]),
        );
    }
    let listed = String::from_utf8_lossy(&output.stdout);
    Ok(listed
        .lines()
        .filter_map(|line| Some(line.split_once("refs/tags/")?.1.into()))
        .collect())
}
