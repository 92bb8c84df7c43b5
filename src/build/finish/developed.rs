//! Freeing the prefix of `rbuild develop` for its next run.
//!
//! Each run has to build for the same path, or make would compile everything again. But the live
//! install must not name that path, or its users would run whatever the next run puts there. So the
//! files get another path of the same length, which always leads to the live install.

use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use memchr::memmem;
use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::{RECORDS, Sibling};
use rbuild_plan::plan::Instructions;
use rbuild_plan::tree::Tree;
use walkdir::WalkDir;

use crate::publish;

/// Returns whether any file has changed.
pub fn name_published_path(instructions: &Instructions) -> Result<bool> {
    let Instructions {
        plan,
        module,
        prefix,
        ..
    } = instructions;
    let private = prefix.file_name().unwrap_or_default().as_bytes();
    let published = Sibling::Build(Tree::developed_tag()).file_name(&module.version);
    let renamed = |mut bytes: Vec<u8>| {
        let places = Vec::from_iter(memmem::find_iter(&bytes, private));
        for &at in &places {
            bytes[at..at + private.len()].copy_from_slice(published.as_bytes());
        }
        (!places.is_empty()).then_some(bytes)
    };
    let mut has_changed = false;
    for entry in WalkDir::new(prefix)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != RECORDS)
    {
        let entry = entry.on("read", prefix)?;
        let path = entry.path();
        if entry.file_type().is_symlink() {
            let target = fs::read_link(path)
                .on("read", path)?
                .into_os_string()
                .into_vec();
            if let Some(target) = renamed(target) {
                files::link(path, Path::new(std::ffi::OsStr::from_bytes(&target)))?;
                has_changed = true;
            }
        } else if entry.file_type().is_file()
            && let Some(content) = renamed(fs::read(path).on("read", path)?)
            // An archive has checksums, which another path would make wrong.
            && !content.starts_with(b"PK\x03\x04")
        {
            files::rewrite(path, &content)?;
            has_changed = true;
        }
    }
    publish::add_path(plan.tree, module, Tree::developed_tag()).map(|()| has_changed)
}
