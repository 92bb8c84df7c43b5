//! What the commands that write recipes share.

use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::recipe::{Origin, Recipe};
use rbuild_plan::sources::{ListedFile, listed_files};
use serde::Serialize;

use super::Workspace;
use crate::output::{Answer, print_aside};

/// The files that a command has written.
#[derive(Serialize)]
pub struct Written {
    pub recipe: PathBuf,
    pub patches: Vec<PathBuf>,
}

impl Answer for Written {}

/// The workspace for changing recipes as they are written, whatever the site makes of them.
pub(super) fn for_editing(mut ws: Workspace) -> Workspace {
    ws.settings.overrides.clear();
    ws.settings.hand_over = false;
    ws
}

/// A recipe that was found by its name may be the site's, or built in, so its changed copy goes here.
pub(super) fn folder_for(ws: &Workspace, recipe: &Recipe) -> PathBuf {
    let is_named_by_path =
        matches!(&recipe.origin, Origin::File(path) if ws.asked.recipes.contains(path));
    recipe
        .origin
        .folder()
        .filter(|_| is_named_by_path)
        .unwrap_or_default()
}

/// What `extends` has to say in a recipe in `folder` to mean this one.
pub(super) fn as_base(origin: &Origin, folder: &Path) -> String {
    let here = Path::new(".").join(folder).canonicalize().ok();
    let elsewhere = origin
        .real_path()
        .filter(|path| path.parent() != here.as_deref());
    elsewhere.map_or(origin.file_name(), |path| path.to_string_lossy().into())
}

pub(super) fn refuse_to_replace(ws: &Workspace, path: &Path) -> Result<()> {
    match files::is_present(path) && !ws.asked.force {
        true => {
            Err(Error::request(format!("{} exists", path.display())).help("--force replaces it"))
        }
        false => Ok(()),
    }
}

pub(super) fn save(ws: &Workspace, path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    if !ws.asked.dry_run {
        files::write_atomically(&Path::new(".").join(path), content)?;
    }
    print_aside(format!(
        "{} {}",
        if ws.asked.dry_run {
            "would write"
        } else {
            "wrote"
        },
        path.display()
    ));
    Ok(())
}

/// Gives `new` each patch of `old` that it cannot find, under the name that it has now.
pub(super) fn carry_patches(
    ws: &Workspace,
    old: &Recipe,
    new: &Recipe,
    folder: &Path,
) -> Vec<(PathBuf, Vec<u8>)> {
    let then = listed_files(old, &ws.settings);
    let now = listed_files(new, &ws.settings);
    let mut copies = Vec::new();
    for file in now
        .iter()
        .filter(|file| file.place.is_patch && file.locator.unchecked_file(&file.archive).is_err())
        .filter(|file| new.sibling(&file.archive.file).is_none())
    {
        let same = then
            .iter()
            .find(|earlier| earlier.archive.file == file.archive.file)
            .or(then.iter().find(|earlier| earlier.place == file.place));
        let read = |listed: &ListedFile| {
            let found = listed
                .locator
                .unchecked_file(&listed.archive)
                .ok()
                .and_then(|path| std::fs::read(path).ok());
            found.or_else(|| old.sibling(&listed.archive.file))
        };
        copies.extend(
            same.and_then(read)
                .map(|bytes| (folder.join(file.archive.local_name()), bytes)),
        );
    }
    copies
}
