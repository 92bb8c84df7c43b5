//! The copies that jobs run from: rbuild, the plan, and each recipe with its files.

use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::spec::Source;
use rbuild_model::spec::conventions::Files;
use rbuild_model::{files, stored};
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Frozen, Method, Plan, Task};
use rbuild_plan::sources::Locator;

use super::reach::Reach;
use crate::cache;
use crate::fetch::{self, Fetched};
use crate::verify::mpi;

pub fn program_in(submission: &Path) -> PathBuf {
    submission.join("rbuild")
}

pub fn copy_program(submission: &Path) -> Result<()> {
    let running = Path::new("/proc/self/exe");
    std::fs::copy(running, program_in(submission)).on("copy rbuild to", submission)?;
    let shipped = mpi::shipped_probes().filter(|probes| probes.is_dir());
    shipped.map_or(Ok(()), |probes| {
        files::copy_content(&probes, &submission.join("probes"), true)
    })
}

/// Writes the plan to `path`, with what jobs need for the items at `ids`.
pub fn freeze(plan: &Plan, ids: impl Iterator<Item = ItemId>, path: &Path) -> Result<()> {
    // Recipes may hold passwords, and sources may be licensed.
    let top = files::parent(path);
    plan.tree.sharing.for_administrators().create_folder(top)?;
    let mut frozen = Frozen::of(plan);
    let reach = Reach::new(plan.settings);
    let is_shared = |path: &Path| reach.is_shared(path);
    for id in ids {
        let item = &plan.items[id];
        let folder = top.join(id.to_string());
        let Some((spec, recipe)) = item.package.recipe() else {
            continue;
        };
        let file = folder.join(recipe.origin.file_name());
        // A job knows nothing of the `--try` flags, so the recipe has them in its text.
        let tool = plan.abilities.builder().filter(|_| spec.needs_tool());
        if tool
            .map(|tool| tool.recipe_file(recipe, &folder))
            .transpose()?
            .as_ref()
            != Some(&file)
        {
            files::write_atomically(&file, crate::build::recipe_as_used(plan, recipe)?.1)?;
        }
        frozen.items[id].recipe = Some((spec.clone(), file));
        if let Task::Install(Method::Restore(found)) = &mut frozen.items[id].task {
            // A job that cannot restore builds, and it then needs the sources.
            let archive = top.join(format!("{id}.tar.zst"));
            if cache::download(found, &archive, plan.settings).is_ok() {
                found.url = format!("file://{}", archive.display());
                let _ = copy_sources(plan, id, &folder, &is_shared);
                continue;
            }
            frozen.items[id].task = Task::Install(Method::Compile);
        }
        if item.task.installs() {
            copy_sources(plan, id, &folder, &is_shared)
                .map_err(|error| error.about(item.package.label()))?;
        }
    }
    stored::write(path, &frozen)
}

/// A shared file with a checksum is only linked, because the job would notice a change.
pub fn copy_sources(
    plan: &Plan,
    id: ItemId,
    folder: &Path,
    is_shared: &dyn Fn(&Path) -> bool,
) -> Result<()> {
    let Some((spec, recipe)) = plan.items[id].package.recipe() else {
        return Ok(());
    };
    let locator = Locator::new(plan.settings_of(id), spec, recipe);
    let copy = |from: &Path, to: &Path| {
        files::create_folder(files::parent(to)).and_then(|()| files::copy_content(from, to, true))
    };
    if spec.hand_over.is_some() {
        return crate::build::fetch_by_tool(plan, id, spec)?
            .iter()
            .try_for_each(|Fetched { path, .. }| {
                copy(path, &folder.join(path.file_name().unwrap_or_default()))
            });
    }
    let sources = || spec.parts().flat_map(|part| &part.sources);
    let fetched = sources()
        .map(|source| fetch::fetch(&locator, source, &|_| {}))
        .collect::<Result<Vec<_>>>()?;
    if let Some(Fetched { path, .. }) = crate::build::resolve(plan, id, &fetched, &|_| {})? {
        copy(&path, &folder.join(path.file_name().unwrap_or_default()))?;
    }
    for (source, Fetched { path, .. }) in sources().zip(fetched) {
        let archive = if let Source::Archive(archive) = source {
            Some(archive)
        } else {
            None
        };
        let own_name = archive
            .map(|archive| archive.local_name())
            .filter(|name| path.ends_with(name));
        let target = folder.join(
            own_name
                .map(AsRef::as_ref)
                .or(path.file_name())
                .unwrap_or_default(),
        );
        let has_checksum = archive.is_some_and(|archive| !archive.accepted().is_empty());
        if has_checksum && is_shared(&path) {
            files::link(&target, &path)?;
        } else {
            copy(&path, &target)?;
        }
    }
    for patch in spec.parts().flat_map(|part| &part.patches) {
        let target = folder.join(patch.as_archive().local_name());
        match spec.conventions().files {
            Files::Fetched => copy(
                &fetch::fetch_file(&locator, &locator.patch_as_download(patch), &|_| {})?.path,
                &target,
            )?,
            Files::BesideRecipe => files::write_atomically(&target, locator.patch(patch)?)?,
        }
    }
    Ok(())
}
