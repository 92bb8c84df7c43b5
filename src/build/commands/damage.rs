//! What a build has done to another install, on a host that could not prevent it.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rbuild_model::files::FileTime;
use rbuild_model::layout::{RECORDS, Record};
use rbuild_model::receipt::Receipt;

use crate::build::changes::changed_since;
use crate::publish::{Drift, Manifest};

/// A line for each thing in `install` that has been damaged since then. Lost permissions are given back.
pub fn mend_and_list(install: &Path, since: FileTime) -> Vec<String> {
    let touched_files = || changed_since(install, since, &[RECORDS, "__pycache__"]);
    let mut touched = touched_files();
    let manifest = (!touched.is_empty())
        .then(|| Manifest::read(install).ok()?)
        .flatten();
    let Some(manifest) = manifest else {
        return touched
            .iter()
            .map(|inner| format!("changed: {}", install.join(inner).display()))
            .collect();
    };

    let mut lines = Vec::new();
    // A folder that was closed may have hidden more.
    while let mended @ [_, ..] = &mend_permissions(install, &manifest, &touched)[..] {
        lines.extend(mended.iter().map(|path| {
            format!(
                "{}: its permissions were changed, and are mended",
                path.display()
            )
        }));
        touched = touched_files();
    }

    // What the site had edited before is no damage.
    let is_new = |change: &Drift| match change {
        Drift::Missing(path) => Path::new(path)
            .ancestors()
            .any(|above| touched.contains(above)),
        other => touched.contains(Path::new(other.path())),
    };
    let volatile = Receipt::read(install)
        .ok()
        .flatten()
        .map(|receipt| receipt.spec.sanity.volatile);
    let drift = Manifest::drift(install, &volatile.unwrap_or_default()).unwrap_or_default();
    lines.extend(
        drift
            .into_iter()
            .filter(is_new)
            .map(|change| format!("{}: {change}", install.display())),
    );
    lines
}

/// Lets all who can read the manifest use the `touched` files again, and returns those that they could not.
fn mend_permissions(
    install: &Path,
    manifest: &Manifest,
    touched: &BTreeSet<PathBuf>,
) -> Vec<PathBuf> {
    let readable = Record::Manifest
        .of(install)
        .metadata()
        .map_or(0o400, |found| found.mode() & 0o444);
    let mend = |inner: &PathBuf| {
        let path = install.join(inner);
        let found = path.symlink_metadata().ok()?;
        let can_run = found.is_dir() || manifest.is_program(inner).filter(|_| found.is_file())?;
        let needed = readable | if can_run { readable >> 2 } else { 0 };
        let mended = Permissions::from_mode(found.mode() | needed);
        // More permissions would let more users act as the owner of a setuid file.
        let is_damaged =
            found.mode() & needed != needed && (found.is_dir() || found.mode() & 0o6000 == 0);
        let has_stuck = || {
            path.metadata()
                .is_ok_and(|now| now.mode() & needed == needed)
        };
        (is_damaged && fs::set_permissions(&path, mended).is_ok() && has_stuck()).then_some(path)
    };
    touched.iter().filter_map(mend).collect()
}
