//! One pass from configure to install: a round of the package, a component, or an extension.

use std::fmt;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Evidence, Run};
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::conventions::Unpacking;
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{PartId, Patch, Skipped, Source, Spec};
use serde::{Deserialize, Serialize};

use super::instructions::{block, text};
use super::{Instructions, Step};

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

/// The actions of a pass, from configure to install.
#[derive(Default)]
pub struct Script {
    configure: Vec<Action>,
    build: Vec<Action>,
    test: Vec<Action>,
    install: Vec<Action>,
}

/// What a patch changes.
#[derive(Debug, Clone, Copy)]
pub enum PatchTarget {
    Sources,
    Install,
}

impl Script {
    pub fn of(&self, step: Step) -> &[Action] {
        match step {
            Step::Configure => &self.configure,
            Step::Build => &self.build,
            Step::Test => &self.test,
            Step::Install => &self.install,
            _ => &[],
        }
    }
}

impl<'a> Instructions<'a> {
    pub fn rounds(&self) -> usize {
        self.block.rounds_for(&self.context).max(1)
    }

    /// The top of a native recipe's unpacked sources.
    pub fn sources(&self) -> PathBuf {
        self.folder.join("source")
    }

    pub fn patch_folder(&self) -> PathBuf {
        self.folder.join("patches")
    }

    /// The sources that a part's unpack stage opens. The package's opens those of its components.
    pub fn sources_to_unpack(&self, part: PartId) -> Vec<&'a Source> {
        let spec = self.spec;
        match part {
            PartId::Main if spec.build.skip.contains(&Skipped::Unpack) => Vec::new(),
            PartId::Main => spec.base_parts().flat_map(|part| &part.sources).collect(),
            PartId::Component(_) => Vec::new(),
            PartId::Extension(_) => spec.part(part).sources.iter().collect(),
        }
    }

    /// An easyconfig's archive is taken to hold `NAME-VERSION`; only unpacking it can tell.
    pub fn expected_sources(&self, part: PartId) -> Unpacked {
        let spec = self.spec.part(part);
        let usual_top = format!("{}-{}", spec.name, spec.version);
        let build_dir = Path::new(&self.context.build_dir);
        let top = match part {
            _ if spec.conventions().unpacking == Unpacking::WithoutTopFolder => self.sources(),
            _ if spec.sources.is_empty() => build_dir.into(),
            PartId::Main => build_dir.join(&usual_top),
            PartId::Component(_) => build_dir.into(),
            PartId::Extension(_) => build_dir.join(extension_folder(spec)).join(&usual_top),
        };
        let start = match &spec.build.start_dir {
            Some(inner) => top.join(self.bindings.text(inner)),
            None => top.clone(),
        };
        Unpacked {
            top,
            start,
            files: spec.sources.iter().map(Source::file_name).collect(),
            names: vec![usual_top + "/"],
        }
    }

    /// The pass as far as it can be known before the sources are unpacked.
    pub fn expected_pass(&self, part: PartId, round: usize) -> Result<Pass<'a>> {
        self.pass(part, round, &self.expected_sources(part))
    }

    pub fn pass(&self, part: PartId, round: usize, unpacked: &Unpacked) -> Result<Pass<'a>> {
        let spec = self.spec.part(part);
        let mut context = self.context.clone();
        context.name = spec.true_name().into();
        context.version = spec.version.to_string();
        context.round = round;
        context.is_extension = part.is_extension();
        if context.is_extension {
            let name = self.spec.name.in_variable();
            context
                .variables
                .insert(format!("EBROOT{name}"), context.prefix.clone());
            context
                .variables
                .insert(format!("EBVERSION{name}"), self.spec.version.to_string());
        }
        context.source_top = text(&unpacked.top);
        context.source_dir = text(&unpacked.start);
        context.sources.clone_from(&unpacked.files);
        context.unpacked.clone_from(&unpacked.names);
        let bindings = self.bind(spec, &context);
        Ok(Pass {
            spec,
            block: block(self.plan, spec, &bindings)?,
            context,
            bindings,
        })
    }
}

/// What an extension unpacks into, under the build folder. Easyconfigs refer to it by this name.
pub fn extension_folder(extension: &Spec) -> String {
    extension
        .true_name()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "")
}

impl Pass<'_> {
    pub fn skips(&self, step: Skipped) -> bool {
        self.spec.build.skip.contains(&step)
    }

    fn shell(&self, commands: &[String]) -> Vec<Action> {
        let run = if self.spec.conventions().shell_stops_at_failure {
            Run::shell
        } else {
            Run::script
        };
        commands
            .iter()
            .map(|command| run(self.bindings.text(command)).into())
            .collect()
    }

    /// Fails if the block cannot give the actions for one of the steps.
    pub fn script(&self) -> Result<Script> {
        let Self {
            block,
            context,
            spec,
            ..
        } = self;
        let step = |name: Skipped, of_recipe: &[String], of_block: Actions| {
            if self.skips(name) {
                return Ok(Vec::new());
            }
            Ok([self.shell(of_recipe), of_block.map_err(Error::request)?].concat())
        };
        Ok(Script {
            configure: step(
                Skipped::Configure,
                &spec.build.pre_configure,
                block.configure(context),
            )?,
            build: step(Skipped::Build, &spec.build.pre_build, block.build(context))?,
            test: step(Skipped::Test, &[], block.test(context))?,
            install: step(
                Skipped::Install,
                &spec.build.pre_install,
                block.install(context),
            )?,
        })
    }

    /// The recipe's commands for [`Step::PostInstall`].
    pub fn post_install(&self) -> Vec<Action> {
        if self.skips(Skipped::PostInstall) {
            Vec::new()
        } else {
            self.shell(&self.spec.build.post_install)
        }
    }

    pub fn patches(&self, target: PatchTarget) -> impl Iterator<Item = &Patch> {
        let (after_install, step) = match target {
            PatchTarget::Sources => (false, Skipped::Patch),
            PatchTarget::Install => (true, Skipped::PostInstall),
        };
        let is_skipped = self.skips(step);
        let patches = self.spec.patches.iter();
        patches.filter(move |patch| patch.after_install == after_install && !is_skipped)
    }

    /// The command that applies the copy of a patch at `file`.
    pub fn patch_command(&self, patch: &Patch, file: &Path, strip: impl fmt::Display) -> Run {
        let flags = [
            "--batch",
            "--forward",
            "--no-backup-if-mismatch",
            "--input",
            &text(file),
        ];
        let plain = Run::new("patch").arg(format!("-p{strip}")).args(flags);
        patch.options.as_ref().map_or(plain.clone(), |more| {
            Run::script(format!("{plain} {}", self.bindings.text(more)))
        })
    }

    pub(super) fn checks(&self) -> Vec<Check> {
        let sanity = &self.spec.sanity;
        let conventions = self.spec.conventions();
        let any_of = |kind, paths: &Vec<String>| {
            Check::any_of(
                kind,
                &paths
                    .iter()
                    .map(|path| self.bindings.text(path))
                    .collect::<Vec<_>>(),
            )
        };
        let paths: Vec<Check> = (sanity.files.iter().map(|file| Check::file(file)))
            .chain(
                sanity
                    .any_file
                    .iter()
                    .map(|paths| any_of(Evidence::File, paths)),
            )
            .chain(sanity.dirs.iter().map(|folder| Check::folder(folder)))
            .chain(
                sanity
                    .any_dir
                    .iter()
                    .map(|paths| any_of(Evidence::Folder, paths)),
            )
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
            .chain(sanity.programs.iter().flat_map(|program| {
                super::programs::checks(program, &self.context, &self.bindings)
            }))
            .chain(sanity.mpi.then(Check::mpi))
            .collect()
    }
}
