//! The file system as it will be once a staged install is in its prefix.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

pub struct View {
    /// With the links above it resolved.
    prefix: PathBuf,
    files_at: PathBuf,
}

impl View {
    pub fn new(prefix: &Path, files_at: &Path) -> Self {
        let real =
            prefix.parent().and_then(|above| above.canonicalize().ok()).zip(prefix.file_name());
        Self {
            prefix: real.map_or(prefix.into(), |(above, name)| above.join(name)),
            files_at: files_at.into(),
        }
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// Where the file that will be at `path` is now.
    pub fn on_disk(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.prefix).map_or(path.into(), |inner| self.files_at.join(inner))
    }

    pub fn find(&self, path: &Path) -> Option<PathBuf> {
        self.resolve(path).map(|real| self.on_disk(&real))
    }

    /// Like `canonicalize`, for a link whose target names the final prefix too.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        self.walk(PathBuf::new(), path, &mut { MAX_LINKS })
    }

    fn walk(&self, mut done: PathBuf, rest: &Path, links_left: &mut usize) -> Option<PathBuf> {
        for part in rest.components() {
            match part {
                Component::ParentDir => drop(done.pop()),
                Component::CurDir => {}
                _ => {
                    let next = done.join(part);
                    let here = self.on_disk(&next);
                    done = if here.symlink_metadata().ok()?.is_symlink() {
                        *links_left = links_left.checked_sub(1)?;
                        self.walk(done, &fs::read_link(here).ok()?, links_left)?
                    } else {
                        next
                    };
                }
            }
        }
        Some(done)
    }
}
