//! The links that make every path of a package lead to its live build.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::{Sibling, Tag, WorkEntry};
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

use super::Transaction;
use crate::process;

/// A link names its sibling without their folder, so that a copy of the tree keeps to itself.
pub(super) fn text_of_link<'a>(link: &Path, target: &'a Path) -> &'a Path {
    let name = target
        .file_name()
        .filter(|_| target.parent() == link.parent());
    name.map_or(target, Path::new)
}

pub(super) fn is_link_to(link: &Path, target: &Path) -> bool {
    let is_target = |found: PathBuf| match found.is_absolute() && target.parent() != link.parent() {
        // Another host may know the tree by another path, and the name of a switch's entry tells enough.
        true => found.file_name() == target.file_name(),
        false => found == text_of_link(link, target),
    };
    link.read_link().is_ok_and(is_target)
}

/// Makes a path that the install's files name lead to the install.
pub fn add_path(tree: &Tree, module: &ModuleName, build: Tag) -> Result<()> {
    let path = tree.beside(module, &Sibling::Build(build));
    match symlink(text_of_link(&path, &tree.prefix(module)), &path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made.on("create", &path),
    }
}

impl Transaction<'_> {
    /// Whether the file system can exchange two folders in one step.
    pub(super) fn can_exchange(&self) -> Result<bool> {
        let [one, other] = [1, 2].map(|number| {
            self.tree
                .in_work(self.module, WorkEntry::ExchangeTrial(number))
        });
        files::create_folder(&one).and_then(|()| files::create_folder(&other))?;
        Ok(files::exchange(&one, &other).is_ok())
    }

    /// Whether replacing the install takes its path away for an instant, so that the new build has to do without that.
    pub fn will_lack_its_path(&self) -> Result<bool> {
        Ok(files::is_real_folder(&self.prefix) && !self.can_exchange()?)
    }

    /// Makes `path` lead to `target`, in one step.
    pub(super) fn link(&self, path: &Path, target: &Path) -> Result<()> {
        let draft = self.tree.in_work(self.module, WorkEntry::DraftLink);
        files::link(&draft, text_of_link(path, target))?;
        files::rename(&draft, path).and_then(|()| files::sync(files::parent(path)))
    }

    /// Moves `folder` to `to`, if it is still there, and leaves a link to `target`. Without
    /// an exchange that takes two calls. `first` then comes before them, and a kill does not stop them.
    pub(super) fn move_and_link(
        &self,
        folder: &Path,
        to: &Path,
        target: &Path,
        first: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if is_link_to(folder, target) {
            return Ok(());
        } else if folder.is_symlink() {
            return files::copy(folder, to).and_then(|()| self.link(folder, target));
        }
        if files::is_present(folder) && self.can_exchange()? {
            files::link(to, text_of_link(folder, target))?;
            return files::exchange(folder, to).and_then(|()| files::sync(files::parent(folder)));
        }
        let stand_by = process::stand_by_to_link(folder, to, text_of_link(folder, target))?;
        first()?;
        if files::is_present(folder) {
            files::rename(folder, to)?;
        }
        let linked = symlink(text_of_link(folder, target), folder).on("create", folder);
        drop(stand_by);
        if folder.is_symlink() {
            files::sync(files::parent(folder))
        } else {
            linked
        }
    }
}
