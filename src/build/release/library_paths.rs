//! Giving each library one path in all the files that users get.
//!
//! A rebuild is checked with the libraries in its own prefix, and so its files name that. But the loader
//! tells a library that a process already has only by its path, once a later rebuild has replaced the file.
//! With two paths, a running job would load a second copy. So a build gets the installs' paths as it is published.

use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::layout::Sibling;
use rbuild_model::{files, stored};
use rbuild_plan::tree::{Candidate, Tree};

use crate::elf::{self, Text};
use crate::publish::Manifest;

/// `None` for a library whose path stays.
type NewPath<'a> = dyn Fn(&Path) -> Option<PathBuf> + 'a;

/// The files of a build that are to name a library by another path.
pub struct Renaming<'a> {
    prefix: &'a Path,
    files: Vec<PathBuf>,
    new_path: Box<NewPath<'a>>,
}

impl<'a> Renaming<'a> {
    fn new(prefix: &'a Path, new_path: impl Fn(&Path) -> Option<PathBuf> + 'a) -> Self {
        let affected = elf::files_under(prefix).filter(|(_, dynamic)| {
            let mut paths = dynamic.iter().flat_map(|dynamic| dynamic.paths.values());
            paths.any(|path| new_path(path).is_some())
        });
        Self {
            prefix,
            files: affected.map(|(file, _)| file).collect(),
            new_path: Box::new(new_path),
        }
    }

    /// From the prefixes of rebuilds to the paths of their installs.
    pub fn for_users(tree: &'a Tree, prefix: &'a Path) -> Self {
        Self::new(prefix, |library| {
            let mut parts = library.strip_prefix(&tree.software).ok()?.iter();
            let (name, build) = (parts.next()?, parts.next()?);
            let (version, _) = Sibling::split(build.to_str()?)?;
            let is_build = matches!(Sibling::at(build.as_ref(), version)?, Sibling::Build(_));
            is_build.then(|| tree.software.join(name).join(version).join(parts.as_path()))
        })
    }

    /// Back again, for a group that was not published after all. `held` has each member's path and its prefix.
    pub fn for_builds(prefix: &'a Path, held: &'a [(PathBuf, PathBuf)]) -> Self {
        Self::new(prefix, |library| {
            let mut rebuilt = held.iter().filter(|(install, build)| install != build);
            rebuilt
                .find_map(|(install, build)| Some(build.join(library.strip_prefix(install).ok()?)))
        })
    }

    fn change_files(&self) -> Result<()> {
        for file in &self.files {
            elf::rewrite(file, |text| match text {
                Text::Library(old) => (self.new_path)(old.as_ref())?
                    .into_os_string()
                    .into_string()
                    .ok(),
                Text::RunPath(_) => None,
            })?;
        }
        Manifest::renew(self.prefix)?;
        files::sync_file_system(self.prefix)
    }

    /// For a build that may be held back in `record`. While its files change, no run may take it for a finished one.
    pub fn apply(&self, record: &Path) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let Some(mut held) = stored::read::<Candidate>(record)? else {
            return self.change_files();
        };
        let inputs = std::mem::take(&mut held.receipt.inputs);
        stored::write(record, &held)?;
        self.change_files()?;
        held.receipt.inputs = inputs;
        stored::write(record, &held)
    }
}
