//! `--skip`: a rebuild that starts from a copy of the old install, and adds only extensions.

use std::collections::BTreeSet;
use std::path::Path;

use rbuild_model::error::Result;
use rbuild_model::layout::RECORDS;
use rbuild_model::receipt::Receipt;
use rbuild_model::{files, sharing};
use rbuild_plan::plan::{Instructions, extension_inputs};

use super::kept::{self, KeptCopy, Obstacle};
use crate::build::commands::Shell;
use crate::build::folder::BuildFolder;
use crate::build::work::Work;
use crate::cache::{Move, names_of};
use crate::fetch::Fetched;
use crate::process;

/// What `--skip` takes from the old install.
pub struct Skipped {
    /// Whether the package's own passes need not run.
    pub passes: bool,
    /// By their names among the package's inputs.
    pub extensions: BTreeSet<String>,
}

impl Skipped {
    fn with(old: &KeptCopy, instructions: &Instructions) -> Self {
        let Instructions {
            spec,
            block,
            context,
            ..
        } = instructions;
        // A bundle's own passes only lay out what its extensions need, so they run all the same.
        let is_bundle = spec.components.is_empty() && block.install(context) == Ok(Vec::new());
        Self {
            passes: !is_bundle,
            extensions: old.extensions(),
        }
    }

    /// For `-x`. Only a build can tell whether a source has changed, or whether the copy can be moved.
    pub fn expected(instructions: &Instructions) -> Result<Option<Self>> {
        let receipt = instructions.plan.tree.receipt(&instructions.module)?;
        let old = receipt.and_then(|receipt| as_kept_copy(&receipt, instructions).ok());
        Ok(old.map(|old| Self::with(&old, instructions)))
    }
}

fn as_kept_copy(
    receipt: &Receipt,
    instructions: &Instructions,
) -> std::result::Result<KeptCopy, Obstacle> {
    let spec = instructions.spec;
    let old = KeptCopy {
        prefix: instructions.prefix.clone(),
        inputs: receipt.inputs.clone(),
        sources: receipt
            .sources
            .iter()
            .map(|source| source.sha256.clone())
            .collect(),
        failed: None,
        is_finished: true,
    };
    let mut extensions = extension_inputs(spec).into_iter().zip(&spec.extensions);
    let without_source = extensions
        .find(|(input, part)| part.sources.is_empty() && !old.inputs.0.contains_key(input));
    let without_source = without_source.map(|(input, _)| Obstacle::ExtensionWithoutSource(input));
    old.obstacle(instructions)
        .or(without_source)
        .map_or(Ok(old), Err)
}

/// For a build by rbuild. Makes the old install the folder's kept copy, if that can be done.
pub fn keep_old_install(
    work: &Work,
    folder: &mut BuildFolder,
    sources: &[Fetched],
) -> Result<Option<Skipped>> {
    let instructions = &work.instructions;
    if !work.switches().extends_install || folder.state.kept.is_some() {
        return Ok(None);
    }
    let Some(receipt) = work.plan.tree.receipt(&instructions.module)? else {
        return Ok(None);
    };
    let old = match as_kept_copy(&receipt, instructions) {
        Ok(old) if old.has_same_sources(sources) => old,
        unfit => {
            explain_refusal(
                &folder.shell,
                &unfit.err().unwrap_or(Obstacle::ChangedSource),
            )?;
            return Ok(None);
        }
    };

    let place = kept::clear_place(work, &mut folder.state)?;
    if !copy_old_install(work, &folder.shell, &place)? {
        return Ok(None);
    }
    let skipped = Skipped::with(&old, instructions);
    folder.state.kept = Some(old);
    folder.state.tests_skipped |= receipt.tests_skipped;
    folder.state.tests_failed |= receipt.tests_failed;
    Ok(Some(skipped))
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
    explain_refusal(shell, &Obstacle::OldPrefixIn(file))?;
    Ok(false)
}

fn explain_refusal(shell: &Shell, obstacle: &Obstacle) -> Result<()> {
    shell.notify(&format!("--skip builds all of it, because {obstacle}"))
}
