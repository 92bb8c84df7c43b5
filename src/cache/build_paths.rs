//! The paths of rebuilds that an install names. In the tree that it came from, those were links.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use memchr::memmem;
use rbuild_model::error::{OnPath, Result};
use rbuild_model::layout::{RECORDS, Sibling, Tag};
use rbuild_model::spec::ModuleName;
use walkdir::WalkDir;

use crate::process;

/// Each such path as its package, which is `module` or one of the `others`, and its tag.
pub fn build_paths_in(
    install: &Path,
    module: &ModuleName,
    others: &[ModuleName],
) -> Result<BTreeSet<(ModuleName, Tag)>> {
    let start = |module: &ModuleName| format!("/{}/.{}", module.name, module.version);
    let mut starts = Vec::from_iter(
        others
            .iter()
            .chain([module])
            .map(|module| (start(module), module)),
    );
    starts.push((format!("../.{}", module.version), module));
    let mut found = BTreeSet::new();
    for entry in WalkDir::new(install)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != RECORDS)
    {
        process::check_signal()?;
        let entry = entry.on("read", install)?;
        let bytes = match entry.file_type() {
            kind if kind.is_file() => fs::read(entry.path()),
            kind if kind.is_symlink() => {
                fs::read_link(entry.path()).map(|to| to.into_os_string().into_encoded_bytes())
            }
            _ => continue,
        };
        let bytes = bytes.on("read", entry.path())?;
        for at in memmem::find_iter(&bytes, Sibling::BUILD_MARKER) {
            let tag = Tag::at_start_of(&bytes[at + Sibling::BUILD_MARKER.len()..]);
            let named = starts
                .iter()
                .find(|(start, _)| bytes[..at].ends_with(start.as_bytes()));
            found.extend(
                named
                    .zip(tag)
                    .map(|((_, module), tag)| ((*module).clone(), tag)),
            );
        }
    }
    Ok(found)
}
