//! Changing modules in the same step as the files.
//!
//! For the time of a swap, both installs hold their modules' texts, and each module file is a link
//! to its text by way of the install's path. Whichever install that leads to, its own module comes with it.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::{RECORDS, Record, Sibling};
use rbuild_model::receipt::ModuleFile;
use rbuild_plan::tree::Tree;

use super::modules::{draft_module, unlist};

fn store(install: &Path) -> PathBuf {
    Record::Swap.of(install)
}

fn text_in(install: &Path, module: &ModuleFile) -> PathBuf {
    store(install).join("modules").join(module.path())
}

/// Whether another tool's install still has its modules with it, and can so be rolled back to.
pub fn has_kept_modules(install: &Path) -> bool {
    store(install).is_dir()
}

/// Whether a file of a previous install may have been touched since that was replaced. A copy of
/// the tree keeps the time of modification, and no other.
pub fn has_changed_since_swap(install: &Path, inner: &str) -> bool {
    let time = |path: PathBuf| {
        path.symlink_metadata()
            .ok()
            .and_then(|found| found.modified().ok())
    };
    time(install.join(inner))
        .zip(time(store(install)))
        .is_none_or(|(file, swap)| file >= swap)
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).on("read", path),
    }
}

/// A site may keep its installs read-only.
fn with_write_access(install: &Path, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let permissions = install.metadata().on("read", install)?.permissions();
    if permissions.mode() & 0o200 != 0 {
        return work();
    }
    files::grant_owner(install, 0o200)?;
    work().and(fs::set_permissions(install, permissions).on("change", install))
}

/// Gives `install` these texts, and no others.
pub(super) fn keep(tree: &Tree, install: &Path, texts: &[(&ModuleFile, Vec<u8>)]) -> Result<()> {
    let records = install.join(RECORDS);
    if records.is_dir() {
        files::grant_owner(&records, 0o200)?;
    }
    files::remove(&store(install))?;
    if !records.is_dir() {
        with_write_access(install, || tree.sharing.create_folder(&records))?;
    }
    tree.sharing.create_folder(&store(install))?;
    texts.iter().try_for_each(|(module, text)| {
        let path = text_in(install, module);
        files::commit(draft_module(tree, &path, text)?, &path)
    })
}

/// Gives `install` the texts that the tree's module files hold now.
pub(super) fn keep_current(tree: &Tree, install: &Path, modules: &[ModuleFile]) -> Result<()> {
    let mut texts = Vec::new();
    for module in modules {
        texts.extend(read_if_there(&tree.module_path(module))?.map(|text| (module, text)));
    }
    keep(tree, install, &texts)
}

/// Notes in an install which swap it comes in by.
pub(super) fn mark(tree: &Tree, install: &Path, swap: &Sibling) -> Result<()> {
    tree.sharing
        .create_folder(&store(install).join(swap.to_string()))?;
    files::sync(&store(install))
}

pub(super) fn has_mark(install: &Path, swap: &Sibling) -> Result<bool> {
    files::must_exist(&store(install).join(swap.to_string()))
}

pub(super) fn open(tree: &Tree, prefix: &Path, modules: &[ModuleFile]) -> Result<()> {
    modules.iter().try_for_each(|module| {
        let path = tree.module_path(module);
        tree.sharing.create_folder(files::parent(&path))?;
        files::link_atomically(&path, &text_in(prefix, module))
    })
}

/// Makes each module a plain file again, with the text that the live install has for it.
pub(super) fn close(tree: &Tree, prefix: &Path, modules: &[ModuleFile]) -> Result<()> {
    modules.iter().try_for_each(|module| {
        let path = tree.module_path(module);
        match read_if_there(&text_in(prefix, module))? {
            Some(text) => files::commit(draft_module(tree, &path, &text)?, &path),
            None => files::remove(&path).and_then(|()| unlist(tree, prefix, module)),
        }
    })
}

/// Removes the modules that lead to no install.
pub(super) fn abandon(tree: &Tree, modules: &[ModuleFile]) -> Result<()> {
    let paths = modules.iter().map(|module| tree.module_path(module));
    paths
        .filter(|path| path.is_symlink())
        .try_for_each(|path| files::remove(&path))
}

/// Leaves a live install as it was before [`keep`].
pub(super) fn clear(install: &Path) -> Result<()> {
    if !has_kept_modules(install) {
        return Ok(());
    }
    files::remove(&store(install))?;
    let records = install.join(RECORDS);
    if files::has_entries(&records) {
        return Ok(());
    }
    with_write_access(install, || files::remove(&records))
}
