//! The recipe from which an install is built again when nobody has named one.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::receipt::{ExactRequest, Receipt};
use rbuild_model::spec::{ModuleName, Source};
use rbuild_plan::recipe::{Origin, Recipe, Tweak};
use rbuild_plan::solve::Solver;

use super::Workspace;
use super::workspace::Chosen;
use crate::output::print_aside;
use crate::secrets;

/// Its own recipe if that is within reach, or else the copy that it has kept. One that `is_stale`
/// takes whichever recipe has made it so.
pub fn recipe_of(
    ws: &Workspace,
    solver: &mut Solver,
    module: &ModuleName,
    receipt: Option<&Receipt>,
    is_stale: bool,
) -> Result<Option<Chosen>> {
    let mut found = solver.catalog.giving(module)?;
    if let (None, Some(receipt)) = (&found, receipt) {
        found = solver.recipe_of_install(receipt)?;
    }
    if let Some((spec, recipe)) = found {
        if is_stale || receipt.is_none_or(|receipt| was_built_from(ws, receipt, &recipe)) {
            return Ok(Some(Chosen { recipe, spec }));
        }
        print_aside(format!(
            "note: {module} was not built from {}, and keeps its own recipe unless you name that one",
            recipe.origin
        ));
    }
    let Some(file) = copy_kept_recipe(ws, module, receipt)? else {
        return Ok(None);
    };
    let (variants, carried, toolchain) = match receipt.map(|receipt| &receipt.spec) {
        Some(spec) => (
            spec.variants.iter().cloned().collect(),
            spec.carried.clone(),
            Some(spec.toolchain.clone()),
        ),
        None => Default::default(),
    };
    // Its toolchain may have been the site's default at the time.
    for tweak in [
        Tweak::default(),
        Tweak {
            toolchain,
            ..Tweak::default()
        },
    ] {
        let recipe = solver.catalog.load(&Origin::File(file.clone()), &tweak)?;
        let mut spec = solver.vary(&recipe, &carried, &variants)?;
        // `develop --source` has put a checkout in place of the recipe's first source.
        if let Some(Source::Folder(checkout)) =
            receipt.and_then(|receipt| receipt.spec.sources.first())
            && spec.module_name() != *module
        {
            spec = super::developing::of_checkout(&spec, Path::new(&checkout.path))?.into();
        }
        if spec.module_name() == *module {
            ws.asked.printer.remark(format!(
                "note: {module} is built from the copy of its recipe that it has kept"
            ));
            receipt
                .iter()
                .try_for_each(|receipt| link_sources(receipt, files::parent(&file)))?;
            return Ok(Some(Chosen { recipe, spec }));
        }
    }
    Ok(None)
}

/// Whether it is the same file, or has the same text.
fn was_built_from(ws: &Workspace, installed: &Receipt, recipe: &Recipe) -> bool {
    let is_same_file = match &installed.request {
        Some(request) => request.recipe == recipe.origin.real_path(),
        // Commit 4f1a0b1 recorded no file. An easyconfig's amendments are then only in the kept text.
        None => ws
            .asked
            .abilities
            .format_of(&recipe.origin)
            .builder()
            .is_none(),
    };
    let records = ws.tree.prefix(&installed.spec.module_name()).join(RECORDS);
    let has_same_text = |kept: &PathBuf| {
        fs::read_to_string(kept)
            .is_ok_and(|text| text == secrets::hide(&recipe.document.whole_text()))
    };
    let mut kept = files::entries(&records).into_iter();
    is_same_file
        || kept.any(|file| {
            ws.asked
                .abilities
                .has_recipe_extension(&file.to_string_lossy())
                && has_same_text(&file)
        })
}

/// The kept recipe has stars in place of its secrets, and must not be built with those.
fn exact_text(install: &Path, kept: &Path, receipt: Option<&Receipt>) -> Result<Vec<u8>> {
    if let Some(exact) = ExactRequest::read(install)? {
        return Ok(exact.recipe_text.into());
    }
    let bytes = fs::read(kept).on("read", kept)?;
    if receipt.is_some() && secrets::was_hidden(&String::from_utf8_lossy(&bytes)) {
        return Err(Error::request(format!(
            "{} has stars in place of a URL's password or query",
            kept.display()
        ))
        .help("name its recipe too, or put that on --robot-paths"));
    }
    Ok(bytes)
}

/// With the patches that lie beside it.
fn copy_kept_recipe(
    ws: &Workspace,
    module: &ModuleName,
    receipt: Option<&Receipt>,
) -> Result<Option<PathBuf>> {
    let records = ws.tree.prefix(module).join(if receipt.is_some() {
        RECORDS
    } else {
        "easybuild"
    });
    let folder = ws
        .scratch()?
        .join("recipes")
        .join(module.to_string())
        .join(RECORDS);
    files::create_folder(&folder)?;
    let mut recipe = None;
    for entry in files::entries(&records) {
        let copy = folder.join(entry.file_name().unwrap_or_default());
        let is_patch = receipt.is_some_and(|receipt| {
            receipt
                .spec
                .patches
                .iter()
                .any(|patch| entry.ends_with(&patch.file))
        });
        if !is_patch
            && ws
                .asked
                .abilities
                .has_recipe_extension(&entry.to_string_lossy())
        {
            files::write_unsynced(
                recipe.insert(copy),
                exact_text(files::parent(&records), &entry, receipt)?,
            )?;
        } else {
            files::link(&copy, &entry)?;
        }
    }
    Ok(recipe)
}

/// Puts the very files that the install was built from beside its kept recipe.
fn link_sources(receipt: &Receipt, folder: &Path) -> Result<()> {
    let sources = receipt.spec.parts().flat_map(|part| &part.sources);
    for source in sources {
        let name = source.file_name();
        let used = receipt
            .sources
            .iter()
            .find(|used| Path::new(&name).ends_with(&used.file));
        let unchanged = used.and_then(|used| {
            let path = Path::new(used.path.as_ref()?);
            (files::sha256_of_file(path).ok()? == used.sha256).then_some(path)
        });
        match (unchanged, source) {
            (Some(path), _) if !name.contains("://") => files::link(&folder.join(&name), path)?,
            (None, Source::Folder(folder)) => {
                let error = Error::request(format!(
                    "the copy of its source folder `{}` is gone",
                    folder.path
                ));
                return Err(error.help("name its recipe too, or put that on --robot-paths"));
            }
            _ => {}
        }
    }
    Ok(())
}
