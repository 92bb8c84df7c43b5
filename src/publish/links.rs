//! The links that make every path of a package lead to its live build.

use std::os::unix::fs::symlink;
use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

use crate::process;

/// How a link names its sibling.
pub(super) fn sibling(path: &Path) -> &Path {
    Path::new(path.file_name().unwrap_or_default())
}

/// Tries it out in the package's work folder.
pub(super) fn can_exchange(tree: &Tree, module: &ModuleName) -> Result<bool> {
    let [one, other] = ["one", "other"].map(|name| tree.work(module).join(name));
    files::create_folder(&one).and_then(|()| files::create_folder(&other))?;
    Ok(files::exchange(&one, &other).is_ok())
}

/// Makes the path of a build that was made in another tree lead to the install.
pub fn add_path(tree: &Tree, module: &ModuleName, purpose: &str) -> Result<()> {
    let path = tree.beside(module, purpose);
    if files::is_present(&path) {
        return Ok(());
    }
    files::link_atomically(&path, sibling(&tree.prefix(module)))
}

/// Moves `folder` to `to`, if it is still there, and leaves a link to its sibling `target`.
/// No single call can do both.
pub(super) fn move_and_link(folder: &Path, to: &Path, target: &Path) -> Result<()> {
    let target = sibling(target);
    if folder.is_symlink() {
        if folder.read_link().on("read", folder)? != target {
            files::copy(folder, to)?;
            files::link_atomically(folder, target)?;
        }
        return Ok(());
    }
    let stand_by = process::link_if_missing(folder, target)?;
    if files::is_present(folder) {
        files::rename(folder, to)?;
    }
    let linked = symlink(target, folder).on("create", folder);
    drop(stand_by);
    if folder.is_symlink() { files::sync(files::parent(folder)) } else { linked }
}
