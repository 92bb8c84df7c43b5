//! Where the dynamic loader looks when nothing tells it otherwise.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::files;

/// Keeps an `include` that leads back to its own file from going on for ever.
const MAX_INCLUDE_DEPTH: usize = 8;

/// Whether `prefix` is shared with the operating system, and so on every search path already.
pub fn is_system_prefix(prefix: &Path) -> bool {
    ["/", "/usr"]
        .iter()
        .any(|system| prefix == Path::new(system))
}

pub fn system_library_folders() -> &'static [PathBuf] {
    static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let mut folders = configured(Path::new("/etc/ld.so.conf"), MAX_INCLUDE_DEPTH);
        folders.extend(["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(PathBuf::from));
        folders
    });
    &FOLDERS
}

fn configured(file: &Path, depth: usize) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for line in fs::read_to_string(file).unwrap_or_default().lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if let Some(pattern) = line.strip_prefix("include ").filter(|_| depth > 0) {
            let pattern = files::parent(file).join(pattern.trim());
            let included = glob::glob(&pattern.to_string_lossy())
                .into_iter()
                .flatten()
                .flatten();
            folders.extend(included.flat_map(|file| configured(&file, depth - 1)));
        } else if line.starts_with('/') {
            folders.push(line.into());
        }
    }
    folders
}
