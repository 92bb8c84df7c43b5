//! One pass from configure to install: a round of the package, a component, or an extension.

use std::fmt;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::{Action, Check, Context, Easyblock, Evidence, Run};
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::conventions::Unpacking;
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{Patch, Skipped, Source, Spec};
use serde::{Deserialize, Serialize};

use super::Instructions;
use super::instructions::{block, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Unpack,
    Patch,
    Configure,
    Build,
    Test,
    Install,
    Extensions,
    Check,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Where the sources are, once they are unpacked.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Unpacked {
    /// Patches apply here.
    pub top: PathBuf,
    /// Commands start here.
    pub start: PathBuf,
    pub files: Vec<String>,
    /// The names in the build folder; a folder's ends in `/`.
    pub names: Vec<String>,
}

pub struct Pass<'a> {
    pub spec: &'a Spec,
    pub context: Context,
    pub bindings: Bindings,
    pub block: Box<dyn Easyblock>,
}

impl<'a> Instructions<'a> {
    pub fn rounds(&self) -> usize {
        self.block.rounds_for(&self.context).max(1)
    }

    /// Each round of the package, then each component, with the round's number.
    pub fn passes(&self) -> Vec<(&'a Spec, usize)> {
        // As many rounds as sets go in pairs.
        let is_paired = self.rounds() == self.spec.build.dependency_sets.len();
        let rounds = (0..self.rounds()).filter(|&round| !is_paired || round == self.set);
        let rounds = rounds.map(|round| (self.spec, round));
        rounds.chain(self.spec.components.iter().map(|component| (component, 0))).collect()
    }

    /// The top of a native recipe's unpacked sources.
    pub fn sources(&self) -> PathBuf {
        self.folder.join("source")
    }

    pub fn patch_folder(&self) -> PathBuf {
        self.folder.join("patches")
    }

    /// An easyconfig's archive is taken to hold `NAME-VERSION`; only unpacking it can tell.
    pub fn expected_sources(&self, part: &Spec) -> Unpacked {
        let usual = format!("{}-{}", part.name, part.version);
        let top = match (part.conventions().unpacking, Path::new(&self.context.build_dir)) {
            (Unpacking::WithoutTopFolder, _) => self.sources(),
            (Unpacking::AsArchived, folder)
                if self.is_extension(part) && !part.sources.is_empty() =>
            {
                folder.join(extension_folder(part)).join(&usual)
            }
            (Unpacking::AsArchived, folder)
                if part.sources.is_empty() || !std::ptr::eq(part, self.spec) =>
            {
                folder.into()
            }
            (Unpacking::AsArchived, folder) => folder.join(&usual),
        };
        let start = part
            .build
            .start_dir
            .iter()
            .fold(top.clone(), |top, inner| top.join(self.bindings.text(inner)));
        Unpacked {
            top,
            start,
            files: part.sources.iter().map(Source::file_name).collect(),
            names: vec![usual + "/"],
        }
    }

    fn is_extension(&self, part: &Spec) -> bool {
        self.spec.extensions.as_ptr_range().contains(&std::ptr::from_ref(part))
    }

    pub fn pass(&self, part: &'a Spec, round: usize, unpacked: &Unpacked) -> Result<Pass<'a>> {
        let mut context = self.context.clone();
        (context.name, context.version, context.round) =
            (part.true_name().into(), part.version.to_string(), round);
        context.is_extension = self.is_extension(part);
        if context.is_extension {
            let name = self.spec.name.in_variable();
            context.variables.insert(format!("EBROOT{name}"), context.prefix.clone());
            context.variables.insert(format!("EBVERSION{name}"), self.spec.version.to_string());
        }
        (context.source_top, context.source_dir) = (text(&unpacked.top), text(&unpacked.start));
        (context.sources, context.unpacked) = (unpacked.files.clone(), unpacked.names.clone());
        let bindings = self.bind(part, &context);
        Ok(Pass { spec: part, block: block(self.plan, part, &bindings)?, context, bindings })
    }
}

/// What an extension unpacks into, under the build folder. Easyconfigs refer to it by this name.
pub fn extension_folder(extension: &Spec) -> String {
    extension.true_name().replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "")
}

impl Pass<'_> {
    pub fn skips(&self, step: Skipped) -> bool {
        self.spec.build.skip.contains(&step)
    }

    fn shell(&self, commands: &[String]) -> Vec<Action> {
        let run =
            if self.spec.conventions().shell_stops_at_failure { Run::shell } else { Run::script };
        commands.iter().map(|command| run(self.bindings.text(command)).into()).collect()
    }

    /// The actions from configure to install.
    pub fn steps(&self) -> Result<Vec<(Step, Vec<Action>)>> {
        let (block, context, extra) = (&self.block, &self.context, &self.spec.build);
        let steps = [
            (Step::Configure, Skipped::Configure, &*extra.pre_configure, block.configure(context)),
            (Step::Build, Skipped::Build, &extra.pre_build, block.build(context)),
            (Step::Test, Skipped::Test, &[], block.test(context)),
            (Step::Install, Skipped::Install, &extra.pre_install, block.install(context)),
        ];
        let complete =
            |(step, skipped, before, actions): (Step, _, _, rbuild_easyblocks::Actions)| {
                Ok((
                    step,
                    if self.skips(skipped) {
                        Vec::new()
                    } else {
                        [self.shell(before), actions.map_err(Error::request)?].concat()
                    },
                ))
            };
        steps.into_iter().map(complete).collect()
    }

    /// What follows the last pass.
    pub fn post_install(&self) -> Vec<Action> {
        if self.skips(Skipped::PostInstall) {
            Vec::new()
        } else {
            self.shell(&self.spec.build.post_install)
        }
    }

    /// Those for the sources, or else those for the install.
    pub fn patches(&self, after_install: bool) -> impl Iterator<Item = &Patch> {
        let is_skipped =
            self.skips(if after_install { Skipped::PostInstall } else { Skipped::Patch });
        self.spec
            .patches
            .iter()
            .filter(move |patch| patch.after_install == after_install && !is_skipped)
    }

    /// The command that applies the copy of a patch at `file`.
    pub fn patch_command(&self, patch: &Patch, file: &Path, strip: impl fmt::Display) -> Run {
        let flags = ["--batch", "--forward", "--no-backup-if-mismatch", "--input", &text(file)];
        let plain = Run::new("patch").arg(format!("-p{strip}")).args(flags);
        patch.options.as_ref().map_or(plain.clone(), |more| {
            Run::script(format!("{plain} {}", self.bindings.text(more)))
        })
    }

    pub(super) fn checks(&self) -> Vec<Check> {
        let (sanity, conventions) = (&self.spec.sanity, self.spec.conventions());
        let any_of = |kind, paths: &Vec<String>| {
            Check::any_of(
                kind,
                &paths.iter().map(|path| self.bindings.text(path)).collect::<Vec<_>>(),
            )
        };
        let paths: Vec<Check> = (sanity.files.iter().map(|file| Check::file(file)))
            .chain(sanity.any_file.iter().map(|paths| any_of(Evidence::File, paths)))
            .chain(sanity.dirs.iter().map(|folder| Check::folder(folder)))
            .chain(sanity.any_dir.iter().map(|paths| any_of(Evidence::Folder, paths)))
            .collect();
        let command = |command: &String| {
            let mut check = Check::command(&self.bindings.text(command));
            if let Evidence::Command { shell, .. } = &mut check.evidence
                && !conventions.shell_stops_at_failure
            {
                shell.insert_str(0, "set +e\n");
            }
            check
        };
        let mut of_block = self.block.sanity(&self.context);
        let by_name = (conventions.checks.go_by_name && !self.context.is_extension).then(|| {
            rbuild_easyblocks::checks_by_name(&self.context, &[&paths[..], &of_block].concat())
        });
        // An easyconfig's own paths take the place of its block's, and so do its own commands.
        of_block.retain(|check| match check.evidence {
            _ if !conventions.checks.replace_the_blocks || sanity.enhance || check.is_essential => {
                true
            }
            Evidence::Command { .. } => sanity.commands.is_empty(),
            Evidence::Unavailable(_) | Evidence::Mpi | Evidence::Bound => true,
            _ => paths.is_empty(),
        });
        of_block
            .into_iter()
            .chain(by_name.into_iter().flatten())
            .chain(paths)
            .chain(sanity.commands.iter().map(command))
            .chain(sanity.mpi.then(Check::mpi))
            .collect()
    }
}
