//! The paths of rebuilds that an install names. In the tree that it came from, those were links.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use memchr::memmem;
use rbuild_model::error::{OnPath, Result};
use rbuild_model::receipt::RECORDS;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;
use walkdir::WalkDir;

use crate::process;

/// Each as its package, which is `own` or one of the `others`, and its purpose for [`Tree::beside`].
pub fn build_paths_in(
    install: &Path,
    own: &ModuleName,
    others: &[ModuleName],
) -> Result<BTreeSet<(ModuleName, String)>> {
    let start = |module: &ModuleName| format!("/{}/.{}", module.name, module.version);
    let mut starts =
        Vec::from_iter(others.iter().chain([own]).map(|module| (start(module), module)));
    starts.push((format!("../.{}", own.version), own));
    let (marker, mut found) = (format!(".{}", Tree::BUILD), BTreeSet::new());
    for entry in
        WalkDir::new(install).into_iter().filter_entry(|entry| entry.file_name() != RECORDS)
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
        for at in memmem::find_iter(&bytes, &marker) {
            let tag = bytes[at + marker.len()..].get(..Tree::TAG_LENGTH);
            let tag = tag
                .filter(|tag| tag.iter().all(u8::is_ascii_hexdigit))
                .map(String::from_utf8_lossy);
            let named = starts.iter().find(|(start, _)| bytes[..at].ends_with(start.as_bytes()));
            found.extend(
                named
                    .zip(tag)
                    .map(|((_, module), tag)| ((*module).clone(), format!("{}{tag}", Tree::BUILD))),
            );
        }
    }
    Ok(found)
}
