//! Keeping secrets out of a new install, whoever has written its files.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::layout::{RECORDS, Record};
use rbuild_model::receipt::ExactRequest;
use rbuild_model::{files, stored};
use walkdir::WalkDir;

use crate::build::work::Work;
use crate::secrets::{self, Search};

/// Where EasyBuild keeps its logs, its report and the recipe.
const RECORDS_OF_EASYBUILD: &str = "easybuild";

/// Puts stars in place of the secrets in EasyBuild's records, and of the known ones in any other
/// text. Stars in a compiled file could break it, so that fails the build.
pub fn hide_secrets(work: &Work) -> Result<()> {
    let prefix = &work.instructions.prefix;
    let of_easybuild = prefix.join(RECORDS_OF_EASYBUILD);
    let top = if secrets::any_are_known() {
        prefix
    } else {
        &of_easybuild
    };
    let entries = WalkDir::new(top)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != RECORDS);
    let mut changed = Vec::new();
    for entry in entries
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let path = entry.path();
        let inner = path
            .strip_prefix(prefix)
            .on("read", path)?
            .display()
            .to_string();
        let search = if path.starts_with(&of_easybuild) {
            Search::All
        } else {
            Search::KnownValues
        };
        if !secrets::is_in_file(path, search)? {
            continue;
        } else if search == Search::KnownValues && !is_text(path)? {
            return Err(
                Error::failure(format!("{inner} holds a password or token of your shell"))
                    .help("make the recipe keep it out of the install, which others can read"),
            );
        }
        secrets::hide_in_file(path, search)?;
        changed.extend((search == Search::KnownValues).then_some(inner));
    }
    work.warn_of_files(
        "these files held a password or token of your shell, and now have stars in its place",
        &changed,
    );
    Ok(())
}

fn is_text(path: &Path) -> Result<bool> {
    let mut bytes = BufReader::new(File::open(path).on("read", path)?).bytes();
    Ok(bytes.all(|byte| byte.is_ok_and(|byte| byte != 0)))
}

/// Keeps what a rebuild needs and the public records hide. Any earlier copy goes.
pub fn keep_exact_request(work: &Work, recipe_text: String) -> Result<()> {
    let path = Record::ExactRequest.of(&work.instructions.prefix);
    let request = work.item().request.clone();
    if secrets::hide(&recipe_text) == recipe_text && secrets::hide_in(&request) == request {
        return files::remove(&path);
    }
    let sharing = work.instructions.settings().sharing.for_administrators();
    stored::write_shared(
        &path,
        &ExactRequest {
            request,
            recipe_text,
        },
        sharing,
    )
}
