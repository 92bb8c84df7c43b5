//! Which files have been touched since some moment, without reading any.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::files::{FileTime, change_time};
use walkdir::WalkDir;

/// The files under `top`, and the folders that have gained or lost one, by their inner paths. What
/// has one of the `ignored` names does not count, and neither does a folder that has only gained one.
pub fn changed_since(top: &Path, since: FileTime, ignored: &[&str]) -> BTreeSet<PathBuf> {
    let is_changed = |path: &Path| {
        path.symlink_metadata()
            .is_ok_and(|metadata| change_time(&metadata) > since)
    };
    let counts = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !ignored.iter().any(|name| entry.file_name() == *name)
    };
    let entries = WalkDir::new(top).into_iter().filter_entry(counts).flatten();
    let changed = entries.map(walkdir::DirEntry::into_path).filter(|path| {
        is_changed(path) && !ignored.iter().any(|name| is_changed(&path.join(name)))
    });
    changed
        .filter_map(|path| Some(path.strip_prefix(top).ok()?.into()))
        .collect()
}
