//! `rbuild develop`: building and installing a checkout, again and again.

use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{Folder, Source, Spec};
use rbuild_plan::plan::Goal;
use rbuild_plan::solve::LostDependencies;

use super::{Matrix, Workspace, building};
use crate::output::Packages;

/// The checkout takes the place of the first source. The suffix keeps the release's install apart.
pub fn of_checkout(spec: &Spec, folder: &Path) -> Result<Spec> {
    let mut spec = spec.clone();
    let into = spec
        .sources
        .first()
        .and_then(Source::target_folder)
        .cloned();
    let checkout = Source::Folder(Folder {
        path: folder.display().to_string(),
        into,
    });
    spec.sources.splice(..spec.sources.len().min(1), [checkout]);
    spec.versionsuffix = format!("{}{}", spec.versionsuffix, Spec::DEVELOP_SUFFIX)
        .parse()
        .map_err(Error::request)?;
    Ok(spec)
}

pub fn find_checkout(folder: &Path) -> Result<PathBuf> {
    let found = folder.canonicalize().ok().filter(|folder| folder.is_dir());
    found.ok_or_else(|| {
        Error::request(format!("{} is not a folder", folder.display())).about("--source")
    })
}

pub fn develop(mut ws: Workspace, source: Option<&Path>) -> Result<Packages> {
    if let Some(folder) = source {
        ws.checkout = Some(find_checkout(folder)?);
    } else {
        ws.with_chosen(
            &ws.asked.recipes,
            LostDependencies::Rebuild.into(),
            |_, all| {
                let is_folder = |source: &Source| matches!(source, Source::Folder(_));
                all.iter()
                    .find(|chosen| !chosen.spec.sources.iter().any(is_folder))
                    .map_or(Ok(()), |chosen| {
                        let error = Error::request(format!(
                            "{} has no folder among its sources",
                            chosen.recipe.origin
                        ));
                        Err(error.help("name your checkout with --source DIR"))
                    })
            },
        )?;
    }
    ws.asked.goal = Goal::Rebuild;
    ws.asked.develops = true;
    building::build_here(&Matrix {
        workspaces: vec![ws],
        ..Matrix::default()
    })
}
