//! Deleting from the tree. Only [`sift`] deletes an install's files, and only those that rbuild is
//! proven to have written. The others end up as `kept`, and [`take_set_aside`] names them.
//!
//! A folder is first renamed to `trash`, in one step. What cannot be deleted yet stays there for `clean`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files::{self, FileTime};
use rbuild_model::layout::{RECORDS, Record, Sibling, Tag};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;
use walkdir::WalkDir;

use super::generation;
use super::manifest::Manifest;
use super::presence::unique_name;

fn set_aside() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static ALL: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Has the user told of a folder with files that rbuild may not delete.
pub fn note_set_aside(folder: PathBuf) {
    set_aside().insert(folder);
}

/// The folders that the user has not yet been told of.
pub fn take_set_aside() -> BTreeSet<PathBuf> {
    std::mem::take(&mut set_aside())
}

/// What shows that rbuild has written a file, and that nobody has changed it since.
enum Proof {
    Manifest,
    /// The folder was a build's alone until then.
    OlderThan(FileTime),
}

fn fresh_name(tree: &Tree, module: &ModuleName, kind: fn(Tag) -> Sibling) -> PathBuf {
    tree.beside(module, &kind(Tag::of(&unique_name())))
}

/// A new name for a folder of other people's files.
pub fn kept_folder(tree: &Tree, module: &ModuleName) -> PathBuf {
    fresh_name(tree, module, Sibling::Kept)
}

/// Deletes a folder that has never been anything but rbuild's place of work.
pub fn throw_away(tree: &Tree, module: &ModuleName, folder: &Path) -> Result<()> {
    // NFS keeps a file that a running program has open.
    files::remove(folder)
        .or_else(|_| files::rename(folder, &fresh_name(tree, module, Sibling::Scrap)))
}

/// Deletes an install that is no longer wanted, if it is there.
pub fn discard(tree: &Tree, module: &ModuleName, install: &Path) -> Result<()> {
    discard_by(tree, module, install, &Proof::Manifest)
}

/// Deletes what a first install had written when it was killed.
pub(super) fn discard_older_than(tree: &Tree, module: &ModuleName, time: FileTime) -> Result<()> {
    discard_by(tree, module, &tree.prefix(module), &Proof::OlderThan(time))
}

fn discard_by(tree: &Tree, module: &ModuleName, folder: &Path, proof: &Proof) -> Result<()> {
    if !files::is_present(folder) {
        return Ok(());
    }
    let prefix = tree.prefix(module);
    if folder != prefix {
        generation::redirect(tree, module, folder, &prefix)?;
    }
    let trash = fresh_name(tree, module, Sibling::Trash);
    match fs::rename(folder, &trash) {
        // overlayfs moves no folder of an earlier layer, where a killed build may have been left.
        Err(cause) if cause.kind() == std::io::ErrorKind::CrossesDevices => {
            files::copy(folder, &trash).and_then(|()| files::remove(folder))?
        }
        moved => moved.on("move", folder)?,
    }
    let _ = sift(tree, module, &trash, proof);
    Ok(())
}

/// Deletes the builds that are neither live nor held back. Their links stay, because programs may name them.
pub(super) fn discard_abandoned_builds(tree: &Tree, module: &ModuleName) -> Result<()> {
    let mut folders = tree.build_paths(module);
    folders.retain(|path| !path.is_symlink());
    if folders.is_empty() {
        return Ok(());
    }
    let live = tree.folder(module)?;
    let held = tree.candidate(module)?.map(|candidate| candidate.prefix);
    folders.retain(|folder| *folder != live && Some(folder) != held.as_ref());
    for folder in folders {
        if files::must_exist(&Receipt::path(&folder))? {
            discard(tree, module, &folder)?;
        } else {
            throw_away(tree, module, &folder)?;
        }
        // Compressed files of the live install may still name that path.
        if folder == tree.develop_prefix(module) && files::must_exist(&tree.prefix(module))? {
            files::link(&folder, Path::new(&*module.version))?;
        }
    }
    Ok(())
}

/// Deletes the build folders that were kept for benchmarks, and whose installs have gone.
pub(super) fn discard_unused_build_folders(tree: &Tree, module: &ModuleName) -> Result<()> {
    let folders = tree.kept_builds(module);
    if folders.is_empty() {
        return Ok(());
    }
    let candidate = tree
        .candidate(module)
        .map(|found| found.map(|candidate| candidate.receipt));
    // An install whose receipt cannot be read may have any of them.
    let (Ok(live), Ok(previous), Ok(held)) = (
        tree.receipt(module),
        tree.previous_receipt(module),
        candidate,
    ) else {
        return Ok(());
    };
    let used = Vec::from_iter(
        [live, previous, held]
            .iter()
            .flatten()
            .map(|receipt| tree.kept_build_of(receipt)),
    );
    folders
        .iter()
        .filter(|folder| !used.contains(folder))
        .try_for_each(|folder| throw_away(tree, module, folder))
}

fn sift(tree: &Tree, module: &ModuleName, trash: &Path, proof: &Proof) -> Result<()> {
    if trash.symlink_metadata().on("read", trash)?.is_dir() {
        match proof {
            Proof::OlderThan(time) => remove_where(trash, |inner| {
                let found = trash.join(inner).symlink_metadata();
                found.is_ok_and(|found| files::change_time(&found) <= *time)
            })?,
            Proof::Manifest => remove_by_manifest(trash)?,
        }
        if !files::has_entries(trash) {
            return files::remove(trash);
        }
    }
    let kept = kept_folder(tree, module);
    files::rename(trash, &kept).map(|()| note_set_aside(kept))
}

fn remove_by_manifest(trash: &Path) -> Result<()> {
    let records = trash.join(RECORDS);
    // Without a manifest, no file is known to be rbuild's but its own records.
    if let Some(manifest) = Manifest::read(trash)? {
        let of_rbuild = manifest.as_installed(trash);
        remove_where(trash, |inner| of_rbuild.covers(inner))?;
    }
    // These go last, so that a later run can go on.
    for record in Record::ALL {
        files::remove(&record.of(trash))?;
    }
    files::grant_owner(trash, 0o700)?;
    let _ = fs::remove_dir(records);
    Ok(())
}

/// Removes the files that `is_rbuilds` picks by their inner paths, and the folders that are empty then.
fn remove_where(top: &Path, is_rbuilds: impl Fn(&Path) -> bool) -> Result<()> {
    for entry in WalkDir::new(top)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_dir())
    {
        files::grant_owner(entry.path(), 0o700)?;
    }
    for entry in WalkDir::new(top).min_depth(1).contents_first(true) {
        let entry = entry.on("read", top)?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            if !files::has_entries(path) {
                fs::remove_dir(path).on("remove", path)?;
            }
        } else if is_rbuilds(path.strip_prefix(top).on("read", top)?) {
            files::remove(path)?;
        }
    }
    Ok(())
}

/// Folders that an earlier run could not delete.
pub fn trash(tree: &Tree, module: &ModuleName) -> Vec<PathBuf> {
    tree.siblings(module, |sibling| {
        matches!(
            sibling,
            Sibling::Scrap(_) | Sibling::Trash(_) | Sibling::Claim(_)
        )
    })
}

/// Installs that could not be deleted, and folders with other people's files.
pub(super) fn leftovers(tree: &Tree, module: &ModuleName) -> Vec<PathBuf> {
    let all = tree.siblings(module, |sibling| {
        matches!(sibling, Sibling::Trash(_) | Sibling::Kept(_))
    });
    set_aside().extend(all.iter().cloned());
    all
}

/// The caller holds the package's lock. What only another administrator can delete stays for them.
pub fn empty_trash(tree: &Tree, module: &ModuleName) -> Result<()> {
    for folder in trash(tree, module) {
        let emptied = match Sibling::at(&folder, &module.version) {
            Some(Sibling::Trash(_)) => sift(tree, module, &folder, &Proof::Manifest),
            _ => files::remove(&folder),
        };
        let is_anothers = |found: fs::Metadata| found.uid() != rustix::process::geteuid().as_raw();
        match emptied {
            Err(_) if folder.symlink_metadata().is_ok_and(is_anothers) => note_set_aside(folder),
            emptied => emptied?,
        }
    }
    Ok(())
}
