//! Whether an install holds a part of a package that it was only built with.

use std::collections::HashSet;
use std::path::Path;

use rbuild_model::files;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

use super::files::entries_of;
use crate::publish::Manifest;

/// Picks those of `users` that may have code of `tool` in their own files. That is each of them if
/// the tool has headers or a static library, has no program, or is gone. Otherwise it is those with a copy of one of its files.
pub fn with_code_of<'a>(
    tree: &Tree,
    tool: &ModuleName,
    users: &'a [ModuleName],
) -> Vec<&'a ModuleName> {
    if users.is_empty() {
        return Vec::new();
    }
    let prefix = tree.prefix(tool);
    let is_archive = |path: &Path| {
        path.extension()
            .is_some_and(|ending| ending == "a" || ending == "rlib")
    };
    let has_files = entries_of(&prefix).any(|entry| entry.file_type().is_file());
    let is_library = !prefix.exists()
        || files::has_entries(&prefix.join("include"))
        || (has_files && !files::has_entries(&prefix.join("bin")))
        || entries_of(&prefix).any(|entry| is_archive(entry.path()));
    let manifest = |module: &ModuleName| {
        Manifest::read(&tree.prefix(module))
            .ok()
            .flatten()
            .unwrap_or_default()
    };
    let of_tool = manifest(tool);
    let empty = files::sha256("");
    // Many packages have the same licence texts.
    let code = of_tool
        .sums()
        .filter(|(path, sum)| !path.starts_with("share/doc/") && *sum != empty);
    let code = HashSet::<_>::from_iter(code.map(|(_, sum)| sum));
    let has_copy = |user: &&ModuleName| manifest(user).sums().any(|(_, sum)| code.contains(sum));
    users
        .iter()
        .filter(|user| is_library || has_copy(user))
        .collect()
}
