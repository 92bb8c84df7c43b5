//! `--skip`: a rebuild that starts from a copy of the old install, and adds only extensions.

use std::path::Path;

use rbuild_model::error::Result;
use rbuild_model::layout::RECORDS;
use rbuild_model::{files, sharing};
use rbuild_plan::plan::{Instructions, extension_inputs};

use super::kept::{self, KeptCopy, Obstacle};
use crate::build::commands::Shell;
use crate::build::folder::BuildFolder;
use crate::build::work::Work;
use crate::cache::{Move, names_of};
use crate::fetch::Fetched;
use crate::process;

/// For a build by rbuild. Returns whether the old install has become the folder's kept copy.
pub fn keep_old_install(
    work: &Work,
    folder: &mut BuildFolder,
    sources: &[Fetched],
) -> Result<bool> {
    let Instructions {
        spec,
        module,
        prefix,
        plan,
        ..
    } = &work.instructions;
    if !work.switches().extends_install || folder.state.kept.is_some() {
        return Ok(false);
    }
    let Some(receipt) = plan.tree.receipt(module)? else {
        return Ok(false);
    };
    let old = KeptCopy {
        prefix: prefix.clone(),
        inputs: receipt.inputs,
        sources: receipt
            .sources
            .into_iter()
            .map(|source| source.sha256)
            .collect(),
        failed: None,
        is_finished: true,
    };
    let mut extensions = extension_inputs(spec).into_iter().zip(&spec.extensions);
    let without_source = extensions
        .find(|(input, part)| part.sources.is_empty() && !old.inputs.0.contains_key(input));
    let without_source = without_source.map(|(input, _)| Obstacle::ExtensionWithoutSource(input));
    if let Some(obstacle) = old.obstacle(work, sources).or(without_source) {
        return refuse(&folder.shell, &obstacle);
    }

    let place = kept::clear_place(work, &mut folder.state)?;
    let is_usable = copy_old_install(work, &folder.shell, &place)?;
    folder.state.kept = is_usable.then_some(old);
    Ok(is_usable)
}

/// For a tool that tells by itself which extensions are missing. Returns whether the prefix now
/// has the old install.
pub fn fill_prefix(work: &Work, shell: &Shell) -> Result<bool> {
    let applies = work.switches().extends_install && work.is_rebuild();
    Ok(applies && copy_old_install(work, shell, &work.instructions.prefix)?)
}

/// Returns whether the copy works in the new prefix. If it does not, `place` is left empty.
fn copy_old_install(work: &Work, shell: &Shell, place: &Path) -> Result<bool> {
    let Instructions {
        module,
        prefix,
        plan,
        ..
    } = &work.instructions;
    files::copy(&plan.tree.folder(module)?, place)?;
    sharing::make_writable(place)?;
    files::remove(&place.join(RECORDS))?;

    // The copy must not lead its programs to the old install.
    let old_paths = Vec::from_iter(
        plan.tree
            .paths(module)
            .iter()
            .flat_map(|path| names_of(path)),
    );
    let relocation = Move {
        from: &old_paths,
        to: prefix,
        prefix,
        harmless: &[],
    };
    let Err(error) = relocation.apply(place) else {
        return Ok(true);
    };
    process::check_signal()?;
    files::entries(place)
        .iter()
        .try_for_each(|entry| files::remove(entry))?;
    let file = error
        .details
        .into_iter()
        .next()
        .unwrap_or("its files".into());
    refuse(shell, &Obstacle::OldPrefixIn(file))
}

fn refuse(shell: &Shell, obstacle: &Obstacle) -> Result<bool> {
    shell.notify(&format!("--skip builds all of it, because {obstacle}"))?;
    Ok(false)
}
