//! A person's edits in a build folder, which outlast that folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::layout::Tag;
use rbuild_model::receipt::seconds_since_1970;
use rbuild_model::sharing::Sharing;

use super::ResumePoint;
use crate::publish;

fn beside(folder: &Path, kind: &str) -> PathBuf {
    let tag = Tag::of(&format!("{} {}", seconds_since_1970(), std::process::id()));
    folder.with_added_extension(format!("{kind}-{tag}"))
}

/// Copies the `edited` files of a build folder to a new folder beside it.
pub fn set_aside(folder: &Path, edited: &BTreeSet<String>, sharing: Sharing) -> Result<()> {
    let kept = beside(folder, "kept");
    for inner in edited {
        let file = folder.join(inner);
        // A folder counts as edited when it has lost a file.
        if files::is_present(&file) && !file.is_dir() {
            sharing
                .for_administrators()
                .create_folder(files::parent(&kept.join(inner)))?;
            files::copy(&file, &kept.join(inner))?;
            publish::note_set_aside(kept.clone());
        }
    }
    Ok(())
}

/// Removes a build folder, and keeps what was edited in it. The caller holds the package's lock.
pub fn remove_build_folder(folder: &Path, sharing: Sharing) -> Result<()> {
    if let Some(mut state) = ResumePoint::read(folder)? {
        state.note_edits(folder)?;
        set_aside(folder, &state.edited, sharing)?;
    }
    // The state goes first, so that a half-removed folder is never taken up.
    let removed = files::remove(&ResumePoint::path(folder)).and_then(|()| files::remove(folder));
    removed.or_else(|error| {
        // Another administrator's build may have made folders that only they can empty.
        let aside = beside(folder, "scrap");
        fs::rename(folder, &aside)
            .map(|()| publish::note_set_aside(aside))
            .map_err(|_| error)
    })
}
