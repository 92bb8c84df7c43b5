//! Letting a mirror see every file that a rebuild changes.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rbuild_model::error::{OnPath, Result};

use crate::publish::Manifest;

/// `rsync -a` takes a file of the same size and second for unchanged. An installer that keeps the
/// times of its archive gives just that to a patched file.
pub fn set_changed_files_apart(live: &Path, new: &Path, manifest: &Manifest) -> Result<()> {
    let Ok(Some(old)) = Manifest::read(live) else {
        return Ok(());
    };
    for inner in old.changed_in(manifest) {
        let path = new.join(inner);
        if let (Ok(then), Ok(now)) = (live.join(inner).symlink_metadata(), path.symlink_metadata())
            && now.is_file()
            && (then.len(), then.mtime()) == (now.len(), now.mtime())
        {
            let earlier = now.modified().map(|time| time - Duration::from_secs(1));
            earlier
                .and_then(|time| File::open(&path)?.set_modified(time))
                .on("change", &path)?;
        }
    }
    Ok(())
}
