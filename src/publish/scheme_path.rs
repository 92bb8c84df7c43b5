//! Links to installs, at the paths that EasyBuild gives them without `fixed-installdir-naming-scheme`.

use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::ModuleFile;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

/// The link's path and its text. There is none where that path could be an install's own.
fn link_for(tree: &Tree, prefix: &Path, module: &ModuleFile) -> Option<(PathBuf, PathBuf)> {
    let address = module.address.hidden(false);
    let inner = Path::new(&address.folder).join(&address.name);
    let install = prefix.strip_prefix(&tree.software).ok()?;
    let is_of_an_install = inner.parent() == install.parent();
    let way_up = PathBuf::from_iter(inner.iter().skip(1).map(|_| ".."));
    (!module.is_alias && !is_of_an_install)
        .then(|| (tree.software.join(inner), way_up.join(install)))
}

/// What is there already stays. It may be an install of EasyBuild's that other programs are bound to.
pub(super) fn add(tree: &Tree, name: &ModuleName, module: &ModuleFile) -> Result<()> {
    if !tree.has_paths_of_modules || !tree.is_writable(name) {
        return Ok(());
    }
    match link_for(tree, &tree.prefix(name), module) {
        Some((link, text)) if !files::is_present(&link) => {
            tree.sharing.create_folder(files::parent(&link))?;
            files::link(&link, &text)
        }
        _ => Ok(()),
    }
}

pub(super) fn remove(tree: &Tree, prefix: &Path, module: &ModuleFile) -> Result<()> {
    match link_for(tree, prefix, module) {
        Some((link, text)) if link.read_link().is_ok_and(|found| found == text) => {
            files::remove(&link)
        }
        _ => Ok(()),
    }
}
