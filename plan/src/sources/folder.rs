//! A folder as an archive whose bytes depend only on the files' names, content and modes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::Folder;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use walkdir::{DirEntry, WalkDir};

use super::Locator;

/// The first line of a lock file, which cannot be among the sources that it pins.
pub const LOCK_HEADER: &str = "# Written by `rbuild lock`.";
const MAX_ENTRIES: usize = 200_000;
/// A folder that holds one of these is a build tree, a virtual environment or a cache.
const MARKS: [&str; 3] = ["CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG"];

/// All of `top` that `is_kept`, under one top folder.
pub fn pack(top: &Path, is_kept: impl FnMut(&DirEntry) -> bool, to: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(to);
    archive.mode(tar::HeaderMode::Deterministic);
    archive.follow_symlinks(false);
    archive.sparse(false);
    let walk = WalkDir::new(top)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter();
    for (count, entry) in walk.filter_entry(is_kept).enumerate() {
        if count == MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "the limit is {MAX_ENTRIES} files"
            )));
        }
        let path = entry?.into_path();
        archive.append_path_with_name(
            &path,
            Path::new("top").join(path.strip_prefix(top).unwrap_or(&path)),
        )?;
    }
    archive.into_inner()?.flush()
}

/// Nothing for a folder outside any checkout, or for one that is ignored as a whole.
fn ignored_by_git(folder: &Path) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args([
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]);
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(name);
    }
    let listed = git
        .current_dir(folder)
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let names = listed
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    let all = Vec::from_iter(names.map(|name| folder.join(OsStr::from_bytes(name))));
    if all.iter().any(|path| path == folder) {
        Vec::new()
    } else {
        all
    }
}

impl Locator<'_> {
    fn beside_recipe(&self, name: &str) -> PathBuf {
        self.recipe.origin.folder().unwrap_or_default().join(name)
    }

    /// A batch job has the archive in place of the folder.
    pub fn packed(&self, folder: &Folder) -> Option<PathBuf> {
        Some(self.beside_recipe(&folder.file_name())).filter(|path| path.is_file())
    }

    /// Where the user keeps it.
    pub fn original(&self, folder: &Folder) -> Option<PathBuf> {
        self.beside_recipe(&folder.path).canonicalize().ok()
    }

    pub fn pack_folder(&self, folder: &Folder, to: impl Write) -> Result<()> {
        let named = self.beside_recipe(&folder.path);
        let top = named
            .canonicalize()
            .ok()
            .filter(|top| top.is_dir())
            .ok_or_else(|| {
                Error::request(format!("{} is not a folder", named.display()))
                    .about(&self.recipe.origin)
                    .help("give `folder` from the recipe's own folder")
            })?;
        // What rbuild writes there would make each build stale, and so would a mere comment in the recipe.
        let settings = self.settings;
        let recipe = self.beside_recipe(&self.recipe.origin.file_name());
        let of_rbuild = [
            &settings.installpath,
            &settings.buildpath,
            &settings.source_cache,
            &recipe,
        ];
        let of_rbuild: Vec<PathBuf> = of_rbuild
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let mut ignored = HashSet::<_>::from_iter(ignored_by_git(&top));
        let is_kept = |entry: &DirEntry| {
            if ignored.contains(entry.path()) {
                return false;
            }
            if entry.file_type().is_dir() && entry.path().join(".git").exists() {
                ignored.extend(ignored_by_git(entry.path()));
            }
            let name = entry.file_name().to_string_lossy();
            let is_made = || {
                name.starts_with('.')
                    || name == "__pycache__"
                    || name.ends_with(".egg-info")
                    || MARKS.iter().any(|mark| entry.path().join(mark).exists())
            };
            let is_lock = || {
                fs::read(entry.path()).is_ok_and(|text| text.starts_with(LOCK_HEADER.as_bytes()))
            };
            !((name.ends_with(".lock") && entry.file_type().is_file() && is_lock())
                || of_rbuild.iter().any(|path| path == entry.path())
                || (entry.file_type().is_dir() && is_made()))
        };
        pack(&top, is_kept, to).on("pack", &top)
    }

    /// The checksum of the archive that a build would get of the folder now.
    pub fn folder_sha256(&self, folder: &Folder) -> Result<String> {
        if let Some(path) = self.packed(folder) {
            return files::sha256_of_file(&path);
        }
        let mut hashing = files::Hashing::default();
        self.pack_folder(folder, &mut hashing)
            .map(|()| hashing.sha256())
    }
}
