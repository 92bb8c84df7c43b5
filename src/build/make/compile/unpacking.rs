//! The unpack stage.

use std::path::{Path, PathBuf};

use rbuild_easyblocks::{Easyblock, Run};
use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::spec::conventions::Unpacking;
use rbuild_model::spec::{PartId, Source};
use rbuild_plan::plan::{Instructions, Stage, Step, Unpacked};

use crate::build::commands::{Moment, Shell};
use crate::build::folder::BuildFolder;
use crate::build::sources::Sources;
use crate::fetch::{Fetched, unpack};

/// Unpacks the sources of the package and of its components. Returns the folder that the first has filled.
pub fn unpack_package(
    folder: &mut BuildFolder,
    sources: &Sources,
    stage: Stage,
) -> Result<PathBuf> {
    let instructions @ Instructions {
        spec,
        context,
        block,
        ..
    } = folder.shell.instructions;
    let keeps_top_folder = spec.conventions().unpacking == Unpacking::AsArchived;
    let target = if keeps_top_folder {
        context.build_dir.clone().into()
    } else {
        instructions.sources()
    };
    let is_again = !stage.is_in_first_pass();
    let is_in_prefix = spec.build.in_prefix == Some(true);
    if is_again && !is_in_prefix {
        files::remove(&target)?;
    }
    files::create_folder(&target)?;
    folder.shell.folder.clone_from(&target);
    if !sources.all.is_empty() {
        folder.enter(Step::Unpack)?;
    }

    let shell = &folder.shell;
    shell.call_hooks(Moment::Before, Step::Unpack)?;
    let mut top = None;
    for (source, fetched) in instructions
        .sources_to_unpack(PartId::Main)
        .into_iter()
        .zip(&sources.all)
    {
        unpack_one(shell, &**block, source, fetched, &target)
            .map_err(|error| error.about("unpack failed"))?;
        top = top.or_else(|| keeps_top_folder.then(|| innermost(&target)));
    }
    if let Some(resolved) = sources.resolved() {
        let resolved_dir = Path::new(&context.resolved_dir);
        files::remove(resolved_dir)?;
        files::create_folder(resolved_dir)?;
        unpack::unpack(
            &resolved.path,
            &scratch_folder(instructions),
            resolved_dir,
            None,
            false,
        )?;
    }
    shell.call_hooks(Moment::After, Step::Unpack)?;

    // In the prefix, what an earlier round has installed now lies beside the sources.
    let earlier = folder
        .state
        .unpacked
        .as_ref()
        .filter(|_| is_again && is_in_prefix);
    Ok(earlier
        .map(|earlier| earlier.top.clone())
        .or(top)
        .unwrap_or(target))
}

pub fn unpack_one(
    shell: &Shell,
    block: &dyn Easyblock,
    source: &Source,
    fetched: &Fetched,
    folder: &Path,
) -> Result<()> {
    let instructions = shell.instructions;
    shell
        .log
        .note(&format!("$ unpack {}", fetched.path.display()))?;
    let inner = source.target_folder().map(AsRef::as_ref);
    let target = inner.map_or(folder.into(), |inner| folder.join(inner));
    let executor = shell.executor(shell.deadline(Step::Unpack));
    let file = fetched.path.display().to_string();
    let keeps_top_folder = instructions.spec.conventions().unpacking == Unpacking::AsArchived;

    if !block.unpacks(&file) {
        let copy = target.join(fetched.path.file_name().unwrap_or_default());
        files::copy_content(&fetched.path, &copy, true)?;
        files::grant_owner(&copy, 0o700)?;
    } else if keeps_top_folder
        && let Some(command) = unpack_command(instructions, block, source, &file)
    {
        files::create_folder(&target)?;
        executor.perform(&command.into(), &target)?;
    } else {
        unpack::unpack(
            &fetched.path,
            &scratch_folder(instructions),
            folder,
            inner,
            keeps_top_folder,
        )?;
    }
    fetched
        .prepare
        .iter()
        .try_for_each(|command| executor.perform(&Run::shell(command).into(), &target))
}

/// `None` if rbuild unpacks the file itself.
fn unpack_command(
    instructions: &Instructions,
    block: &dyn Easyblock,
    source: &Source,
    file: &str,
) -> Option<Run> {
    let options = instructions.spec.build.unpack_options.as_deref();
    let of_recipe = match source {
        Source::Archive(archive) => archive.extract.as_deref(),
        _ => None,
    };
    let template = of_recipe
        .or(block.unpack_command())
        .or_else(|| unpack::command_for(file, options.is_some()))?;
    let quoted_file = Run::new(file).to_string();
    let pieces = Vec::from_iter(
        template
            .split("%%")
            .map(|piece| piece.replace("%s", &quoted_file)),
    );
    let command = format!("{} {}", pieces.join("%"), options.unwrap_or_default());
    Some(Run::script(instructions.bindings.text(&command).trim_end()))
}

fn scratch_folder(instructions: &Instructions) -> PathBuf {
    instructions.folder.join("unpacking")
}

/// Finds where a part's patches apply and where its commands start, below the unpacked `top`.
pub fn survey(
    instructions: &Instructions,
    sources: &Sources,
    part: PartId,
    top: PathBuf,
) -> Unpacked {
    let spec = instructions.spec.part(part);
    let inner = instructions
        .bindings
        .text(spec.build.start_dir.as_deref().unwrap_or_default());
    // An easyconfig may name the very folder that was found without its help.
    let is_found = spec.conventions().unpacking == Unpacking::AsArchived
        && top.ends_with(&inner)
        && !top.join(&inner).exists();
    let start: PathBuf = if is_found {
        top.clone()
    } else {
        top.join(&inner).components().collect()
    };
    let name = |path: PathBuf| {
        Some(format!(
            "{}{}",
            path.file_name()?.display(),
            if path.is_dir() { "/" } else { "" }
        ))
    };
    let in_build_dir = files::entries(Path::new(&instructions.context.build_dir));
    Unpacked {
        // All components share one top, so each is patched where it starts.
        top: if matches!(part, PartId::Component(_)) {
            start.clone()
        } else {
            top
        },
        start,
        files: sources
            .of(part)
            .iter()
            .map(|fetched| fetched.path.display().to_string())
            .collect(),
        names: in_build_dir.into_iter().filter_map(name).collect(),
    }
}

/// Goes down for as long as a folder is all that there is.
pub fn innermost(folder: &Path) -> PathBuf {
    let counts = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b".") && name != "easybuild")
    };
    match &files::entries(folder)
        .into_iter()
        .filter(counts)
        .collect::<Vec<_>>()[..]
    {
        [only] if only.is_dir() && !only.is_symlink() => innermost(only),
        _ => folder.into(),
    }
}
