//! A git commit as an archive on the source path, so that it can be built offline like any other.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use walkdir::WalkDir;

use super::download::without_secrets;
use crate::error::{Error, OnPath, Result};
use crate::spec::GitCommit;
use crate::{files, process};

/// Variables that would point git at the caller's own repository.
const REPOSITORY_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"];

pub fn export(source: &GitCommit, target: &Path) -> Result<PathBuf> {
    let draft = files::draft(target)?;
    let folder = files::parent(target);
    let scratch =
        tempfile::Builder::new().prefix(".rbuild-").tempdir_in(folder).on("write in", folder)?;
    let checkout = scratch.path().join("checkout");
    files::create_folder(&checkout)?;

    let log = scratch.path().join("log");
    let git = |args: &[&str]| -> Result<()> {
        // Fetching keeps the caller's environment, for its proxies and keys.
        let mut command = Command::new("git");
        command.args(["-c", "core.autocrlf=false"]).args(args).current_dir(&checkout);
        command
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
            .env("GIT_HTTP_LOW_SPEED_TIME", "120");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        process::run(&mut command, &File::create(&log).on("write", &log)?, Default::default())
            .map_err(|how| {
                let repository = without_secrets(&source.repository);
                let output = String::from_utf8_lossy(&fs::read(&log).unwrap_or_default())
                    .replace(&source.repository, &repository);
                Error::failure(format!(
                    "cannot get commit {} of {repository}: git {how}",
                    source.commit
                ))
                .details([output])
            })
    };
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
    let entries = WalkDir::new(&checkout).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.on("read", &checkout)?;
        let name = entry.path().strip_prefix(scratch.path()).on("read", entry.path())?;
        archive.append_path_with_name(entry.path(), name).on("write", target)?;
    }
    archive.into_inner().and_then(GzEncoder::finish).on("write", target)?;
    super::keep_download(draft, target)?;
    Ok(target.into())
}
