//! Deleting from the tree. A folder is first renamed to `trash`, in one step. What cannot be
//! deleted yet stays there for `clean`, and files that rbuild did not install end up as `kept`.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::{RECORDS, Sibling, Tag};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;
use walkdir::WalkDir;

use super::manifest::{Manifest, appears_in_use};
use super::presence::unique_name;

fn fresh_name(tree: &Tree, module: &ModuleName, kind: fn(Tag) -> Sibling) -> PathBuf {
    tree.beside(module, &kind(Tag::of(&unique_name())))
}

/// A new name for a folder of other people's files.
pub fn kept_folder(tree: &Tree, module: &ModuleName) -> PathBuf {
    fresh_name(tree, module, Sibling::Kept)
}

/// Deletes a work folder.
pub fn throw_away(tree: &Tree, module: &ModuleName, folder: &Path) -> Result<()> {
    // NFS keeps a file that a running program has open.
    files::remove(folder)
        .or_else(|_| files::rename(folder, &fresh_name(tree, module, Sibling::Scrap)))
}

/// Deletes an install that is no longer wanted, if it is there.
pub fn discard(tree: &Tree, module: &ModuleName, install: &Path) -> Result<()> {
    if !files::is_present(install) {
        return Ok(());
    }
    let trash = fresh_name(tree, module, Sibling::Trash);
    files::rename(install, &trash)?;
    let _ = empty(tree, module, &trash);
    Ok(())
}

/// Deletes the builds that are neither live nor held back, and the links of a package that has gone.
pub(super) fn discard_abandoned_builds(tree: &Tree, module: &ModuleName) -> Result<()> {
    let paths = tree.build_paths(module);
    if paths.is_empty() {
        return Ok(());
    }
    let wanted = [
        Some(tree.folder(module)?),
        tree.candidate(module)?.map(|candidate| candidate.prefix),
    ];
    let is_installed = files::must_exist(&tree.prefix(module))?;
    for path in paths.into_iter().filter(|path| {
        !wanted
            .iter()
            .flatten()
            .any(|wanted_path| wanted_path == path)
    }) {
        match (path.is_symlink(), is_installed) {
            (true, true) => {}
            (true, false) => files::remove(&path)?,
            _ if files::must_exist(&Receipt::path(&path))? => discard(tree, module, &path)?,
            _ => throw_away(tree, module, &path)?,
        }
        // The live install may have been made for that path too.
        if is_installed && path == tree.develop_prefix(module) {
            files::link(&path, Path::new(&*module.version))?;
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

fn empty(tree: &Tree, module: &ModuleName, trash: &Path) -> Result<()> {
    if !trash.symlink_metadata().on("read", trash)?.is_dir() {
        return files::rename(trash, &kept_folder(tree, module));
    }
    // Without a manifest, no file is known to be rbuild's.
    if let Some(manifest) = Manifest::read(trash)? {
        for entry in WalkDir::new(trash)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_dir())
        {
            files::grant_owner(entry.path(), 0o700)?;
        }
        for entry in WalkDir::new(trash).min_depth(1).contents_first(true) {
            let entry = entry.on("read", trash)?;
            let inner = entry.path().strip_prefix(trash).on("read", trash)?;
            if inner.starts_with(RECORDS) {
                continue;
            } else if entry.file_type().is_dir() {
                if !files::has_entries(entry.path()) {
                    fs::remove_dir(entry.path()).on("remove", entry.path())?;
                }
            } else if appears_in_use(inner) || manifest.is_as_installed(trash, inner) {
                files::remove(entry.path())?;
            }
        }
    }
    files::grant_owner(trash, 0o700)?;
    files::remove(&trash.join(RECORDS))?;
    if files::has_entries(trash) {
        return files::rename(trash, &kept_folder(tree, module));
    }
    files::remove(trash)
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
    tree.siblings(module, |sibling| {
        matches!(sibling, Sibling::Trash(_) | Sibling::Kept(_))
    })
}

/// The caller holds the package's lock.
pub fn empty_trash(tree: &Tree, module: &ModuleName) -> Result<()> {
    let installs = tree.siblings(module, |sibling| matches!(sibling, Sibling::Trash(_)));
    trash(tree, module).iter().try_for_each(|folder| {
        if installs.contains(folder) {
            empty(tree, module, folder)
        } else {
            files::remove(folder)
        }
    })
}
