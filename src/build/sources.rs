//! The unpack and patch steps.

use std::path::{Path, PathBuf};

use rbuild_easyblocks::{Easyblock, Run};
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::conventions::Unpacking;
use rbuild_model::spec::{Skipped, Source, Spec};
use rbuild_plan::plan::{Instructions, Pass, Step, Unpacked};
use rbuild_plan::recipe::Recipe;
use rbuild_plan::sources::Locator;

use super::hooks::Moment;
use super::steps::Steps;
use crate::fetch::{Fetched, unpack};

impl<'a> Steps<'a> {
    /// Unpacks and patches what the pass needs, unless an earlier run has.
    pub(super) fn prepare_sources(
        &mut self,
        part: &'a Spec,
        round: usize,
        recipe: &Recipe,
    ) -> Result<Pass<'a>> {
        let instructions = self.instructions;
        if self.state.has_finished(Step::Patch) {
            return instructions.pass(
                part,
                round,
                &self.state.unpacked.clone().unwrap_or(instructions.expected_sources(part)),
            );
        }
        let is_whole = std::ptr::eq(part, instructions.spec);
        let top = if is_whole {
            self.unpack_all(round)?
        } else {
            instructions.context.build_dir.clone().into()
        };
        let unpacked = self.survey(part, top, is_whole);
        let pass = instructions.pass(part, round, &unpacked)?;
        self.state.folder.clone_from(&unpacked.top);
        if pass.patches(false).next().is_some() {
            self.enter(Step::Patch)?;
        }
        self.call_hooks(Moment::Before, Step::Patch)?;
        self.apply_patches(&pass, false, &unpacked.top, recipe)
            .map_err(|error| error.about("patch failed"))?;
        self.call_hooks(Moment::After, Step::Patch)?;
        self.state.unpacked = Some(unpacked);
        Ok(pass)
    }

    /// Returns the folder that the first source has filled.
    fn unpack_all(&mut self, round: usize) -> Result<PathBuf> {
        let Instructions { spec, context, .. } = self.instructions;
        let keeps_top_folder = spec.conventions().unpacking == Unpacking::AsArchived;
        let folder = if keeps_top_folder {
            context.build_dir.clone().into()
        } else {
            self.instructions.sources()
        };
        if (round > 0 || self.instructions.set > 0) && spec.build.in_prefix != Some(true) {
            files::remove(&folder)?;
        }
        files::create_folder(&folder)?;
        self.state.folder.clone_from(&folder);
        if !self.sources.is_empty() {
            self.enter(Step::Unpack)?;
        }
        self.call_hooks(Moment::Before, Step::Unpack)?;
        let mut top = None;
        let sources = spec
            .base_parts()
            .flat_map(|part| &part.sources)
            .filter(|_| !spec.build.skip.contains(&Skipped::Unpack));
        for (source, fetched) in sources.zip(self.sources) {
            self.log.note(&format!("$ unpack {}", fetched.path.display()))?;
            self.unpack_one(&*self.instructions.block, source, fetched, &folder)
                .map_err(|error| error.about("unpack failed"))?;
            top = top.or_else(|| keeps_top_folder.then(|| innermost(&folder)));
        }
        if let Some(resolved) =
            self.sources.get(spec.parts().map(|part| part.sources.len()).sum::<usize>())
        {
            let (target, scratch) =
                (Path::new(&context.resolved_dir), self.instructions.folder.join("unpacking"));
            files::remove(target).and_then(|()| files::create_folder(target))?;
            unpack::unpack(&resolved.path, &scratch, target, None, false)?;
        }
        self.call_hooks(Moment::After, Step::Unpack)?;
        // In the prefix, what an earlier round has installed now lies beside the sources.
        let is_again =
            (round > 0 || self.instructions.set > 0) && spec.build.in_prefix == Some(true);
        let earlier = self.state.unpacked.as_ref().filter(|_| is_again).map(|own| own.top.clone());
        Ok(earlier.or(top).unwrap_or(folder))
    }

    pub(super) fn unpack_one(
        &self,
        block: &dyn Easyblock,
        source: &Source,
        fetched: &Fetched,
        folder: &Path,
    ) -> Result<()> {
        let Instructions { spec, bindings, .. } = self.instructions;
        let inner = source.target_folder().map(AsRef::as_ref);
        let (target, executor) = (
            inner.map_or(folder.into(), |inner| folder.join(inner)),
            self.executor(self.deadline(Step::Unpack)),
        );
        let (file, more) =
            (fetched.path.display().to_string(), spec.build.unpack_options.as_deref());
        let own =
            if let Source::Archive(archive) = source { archive.extract.as_deref() } else { None };
        match own
            .or(block.unpack_command())
            .or_else(|| unpack::command_for(&file, more.is_some()))
            .filter(|_| spec.conventions().unpacking == Unpacking::AsArchived)
        {
            _ if !block.unpacks(&file) => {
                let copy = target.join(fetched.path.file_name().unwrap_or_default());
                files::copy_content(&fetched.path, &copy, true)
                    .and_then(|()| files::grant_owner(&copy, 0o700))?;
            }
            Some(command) => {
                let word = Run::new(file).to_string();
                let command: Vec<String> =
                    command.split("%%").map(|part| part.replace("%s", &word)).collect();
                let command =
                    bindings.text(&format!("{} {}", command.join("%"), more.unwrap_or_default()));
                files::create_folder(&target)?;
                executor.perform(&Run::script(command.trim_end()).into(), &target)?;
            }
            None => unpack::unpack(
                &fetched.path,
                &self.instructions.folder.join("unpacking"),
                folder,
                inner,
                spec.conventions().unpacking == Unpacking::AsArchived,
            )?,
        }
        fetched
            .prepare
            .iter()
            .try_for_each(|command| executor.perform(&Run::shell(command).into(), &target))
    }

    pub(super) fn fetched_for(&self, part: &Spec) -> &'a [Fetched] {
        let earlier =
            self.instructions.spec.parts().take_while(|other| !std::ptr::eq(*other, part));
        let first: usize = earlier.map(|other| other.sources.len()).sum();
        self.sources.get(first..first + part.sources.len()).unwrap_or_default()
    }

    pub(super) fn survey(&self, part: &Spec, top: PathBuf, is_whole: bool) -> Unpacked {
        let Instructions { context, bindings, .. } = self.instructions;
        let inner = bindings.text(part.build.start_dir.as_deref().unwrap_or_default());
        // An easyconfig may name the very folder that was found without its help.
        let is_found = part.conventions().unpacking == Unpacking::AsArchived
            && top.ends_with(&inner)
            && !top.join(&inner).exists();
        let start: PathBuf =
            if is_found { top.clone() } else { top.join(&inner).components().collect() };
        let files = self.fetched_for(part).iter().map(|fetched| fetched.path.display().to_string());
        let name = |path: PathBuf| {
            Some(format!("{}{}", path.file_name()?.display(), if path.is_dir() { "/" } else { "" }))
        };
        let names =
            files::entries(Path::new(&context.build_dir)).into_iter().filter_map(name).collect();
        Unpacked {
            top: if is_whole { top } else { start.clone() },
            start,
            files: files.collect(),
            names,
        }
    }

    pub(super) fn apply_patches(
        &self,
        pass: &Pass,
        after_install: bool,
        top: &Path,
        recipe: &Recipe,
    ) -> Result<()> {
        let locator = Locator::new(self.run.plan.settings, self.instructions.spec, &recipe.origin);
        let place = |inner: &str| weld(top, &pass.bindings.text(inner));
        for patch in pass.patches(after_install) {
            let (mut copy, bytes) = (
                self.instructions.patch_folder().join(patch.as_archive().local_name()),
                locator.patch(patch)?,
            );
            files::write_unsynced(&copy, &bytes)?;
            if let Some(inner) = &patch.copy_to {
                let name = copy.file_name().unwrap_or_default();
                let target = Some(place(inner))
                    .filter(|path| !path.is_dir() && !inner.ends_with('/'))
                    .unwrap_or(place(inner).join(name));
                self.log.note(&format!("$ copy {} to {}", patch.file, target.display()))?;
                files::create_folder(files::parent(&target))?;
                files::copy_content(
                    &locator.copies(&patch.as_archive()).next().unwrap_or(copy),
                    &target,
                    true,
                )?;
                continue;
            }
            copy = unpack::decompress(&copy, files::parent(&copy))?.unwrap_or(copy);
            let folder = patch.folder.as_deref().map_or(top.into(), place);
            let strip = patch
                .strip
                .map_or_else(|| fitting_level(&copy, &folder), |strip| Ok(strip.into()))?;
            self.executor(self.deadline(Step::Patch))
                .perform(&pass.patch_command(patch, &copy, strip).into(), &folder)?;
        }
        Ok(())
    }
}

/// Goes down for as long as a folder is all that there is.
pub(super) fn innermost(folder: &Path) -> PathBuf {
    let counts = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b".") && name != "easybuild")
    };
    match &files::entries(folder).into_iter().filter(counts).collect::<Vec<_>>()[..] {
        [only] if only.is_dir() && !only.is_symlink() => innermost(only),
        _ => folder.into(),
    }
}

/// Joins two paths, of which the second may repeat the end of the first.
fn weld(top: &Path, inner: &str) -> PathBuf {
    let inner = Path::new(inner);
    let shared = inner.ancestors().find(|start| top.ends_with(start)).unwrap_or(Path::new(""));
    top.join(inner.strip_prefix(shared).unwrap_or(inner))
}

/// The fewest leading folders to drop, for the first file of the patch that can be found.
fn fitting_level(patch: &Path, folder: &Path) -> Result<usize> {
    let text = std::fs::read(patch).on("read", patch)?;
    let text = String::from_utf8_lossy(&text);
    let named = text
        .lines()
        .filter_map(|line| line.trim_start().strip_prefix("+++ ")?.split_whitespace().next());
    let mut levels = named.filter(|name| *name != "/dev/null").filter_map(|name| {
        let parts: Vec<&str> = name.split('/').collect();
        (0..parts.len()).find(|&level| {
            !parts[level].is_empty() && folder.join(parts[level..].join("/")).is_file()
        })
    });
    levels.next().ok_or_else(|| {
        let name = patch.file_name().unwrap_or_default().display();
        Error::failure(format!("none of the files that {name} changes is in {}", folder.display()))
            .help(format!("give its level, as in ('{name}', 1)"))
    })
}
