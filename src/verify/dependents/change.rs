//! The tree as it would be after some installs have been replaced or removed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

/// What is to take the place of one install.
#[derive(Clone, Copy)]
pub struct Coming<'a> {
    pub files: &'a Path,
    /// `None` for another tool's install.
    pub receipt: Option<&'a Receipt>,
}

pub struct Change<'a> {
    pub(super) tree: &'a Tree,
    /// `None` for a package that goes.
    pub(super) members: BTreeMap<&'a ModuleName, Option<Coming<'a>>>,
    /// Each path that leads to a member's install now.
    paths: Vec<(PathBuf, Option<&'a Path>)>,
}

impl<'a> Change<'a> {
    pub fn new(
        tree: &'a Tree,
        members: impl IntoIterator<Item = (&'a ModuleName, Option<Coming<'a>>)>,
    ) -> Self {
        let members = BTreeMap::from_iter(members);
        let mut paths = Vec::new();
        for (module, coming) in &members {
            let all = tree
                .paths(module)
                .into_iter()
                .chain(tree.prefix(module).canonicalize());
            paths.extend(all.map(|path| (path, coming.map(|coming| coming.files))));
        }
        Self {
            tree,
            members,
            paths,
        }
    }

    /// The paths by which files can name a member's install.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(|(path, _)| &**path)
    }

    /// Where the file lies now that `path` will lead to. `None` if there will be none.
    pub(super) fn after(&self, path: &Path) -> Option<PathBuf> {
        let within = |path: &Path| {
            let moved = |(install, files): &(PathBuf, Option<&Path>)| {
                let inner = path.strip_prefix(install).ok()?;
                Some(files.map(|files| files.join(inner)))
            };
            self.paths.iter().find_map(moved)
        };
        // A run path from `$ORIGIN` goes by way of `..`, and a link may lead on into a member.
        let by_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let is_coming = self
            .members
            .values()
            .flatten()
            .any(|coming| path.starts_with(coming.files));
        let by_link = || within(&path.canonicalize().ok().filter(|_| !is_coming)?);
        let moved = within(path)
            .or_else(|| within(&by_folder()?))
            .or_else(by_link);
        moved
            .unwrap_or(Some(path.into()))
            .filter(|file| file.exists())
    }

    /// Whether there is something at `path` now, and will be nothing.
    pub(super) fn takes(&self, path: &Path) -> bool {
        path.exists() && self.after(path).is_none()
    }
}
