//! Going through the stages of a [`Procedure`].

use std::path::Path;

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::spec::PartId;
use rbuild_plan::plan::{Pass, PatchTarget, Position, Procedure, Script, Stage, Step, Unpacked};

use super::wrappers::Wrappers;
use super::{environment, extensions, patching, unpacking};
use crate::build::commands::Moment;
use crate::build::finish;
use crate::build::folder::BuildFolder;
use crate::build::resume::Finished;
use crate::build::resume::kept::{self, Progress};
use crate::build::sources::Sources;
use crate::build::work::Work;
use crate::process::Mark;
use crate::publish::Transaction;

pub struct Runner<'a> {
    work: &'a Work<'a>,
    pub folder: BuildFolder<'a>,
    pub sources: Sources<'a>,
    pub wrappers: Wrappers,
    pub progress: Progress,
    /// The sources of the pass that is under way, from its unpack stage on.
    unpacked: Unpacked,
    /// The actions of that pass, from its patch stage on.
    script: Script,
}

impl<'a> Runner<'a> {
    pub fn new(work: &'a Work<'a>, folder: BuildFolder<'a>, sources: Sources<'a>) -> Self {
        Self {
            work,
            folder,
            sources,
            wrappers: Wrappers::default(),
            progress: Progress::default(),
            unpacked: Unpacked::default(),
            script: Script::default(),
        }
    }

    /// An earlier run has done the stages before `start`.
    pub fn run(
        &mut self,
        procedure: &Procedure,
        start: Position,
        transaction: &Transaction,
    ) -> Result<()> {
        // When the mark goes, so does every process that the build has left running.
        let mut mark = Some(Mark::new());
        let resumes_within_pass = procedure.stage(start).is_in_first_pass();
        kept::restore_rounds(self.work, &self.folder.state)?;

        for (position, stage) in procedure.stages() {
            match stage.step {
                Step::Environment => self.load_set(stage.set, mark.as_ref())?,
                _ if position < start && resumes_within_pass => self.recall(stage)?,
                _ if position < start => {}
                // The stage that stands before these has run them.
                _ if stage.part.is_extension() => {}
                Step::Unpack => self.unpack(stage)?,
                Step::Patch => self.patch(stage)?,
                Step::Configure | Step::Build | Step::Test | Step::Install => {
                    self.perform(stage, transaction)?
                }
                Step::Extensions => self.install_extensions(stage, procedure)?,
                Step::PostInstall => {
                    transaction.check_lock()?;
                    self.post_install(stage)
                        .map_err(|error| error.about("install failed"))?;
                }
                Step::Check => {
                    mark = None;
                    transaction.check_lock()?;
                    self.folder.shell.call_hooks(Moment::Before, Step::Check)?;
                    self.folder.enter(Step::Check)?;
                }
            }
        }
        Ok(())
    }

    pub fn load_set(&mut self, set: usize, mark: Option<&Mark>) -> Result<()> {
        self.folder.shell.instructions = self.work.instructions.of_set(set);
        self.progress.extensions.clear();
        environment::prepare(&mut self.folder.shell, &mut self.wrappers, mark)
    }

    /// Has the effect on later stages that a finished one had, without running it again.
    fn recall(&mut self, stage: Stage) -> Result<()> {
        match stage.step {
            Step::Unpack => {
                self.begin_pass(stage);
                let expected = || self.folder.shell.instructions.expected_sources(stage.part);
                self.unpacked = self.folder.state.unpacked.clone().unwrap_or_else(expected);
            }
            Step::Patch => self.go_to_start(&self.current_pass(stage)?)?,
            step => self
                .script
                .of(step)
                .iter()
                .for_each(|action| self.folder.shell.follow(action)),
        }
        Ok(())
    }

    fn begin_pass(&mut self, stage: Stage) {
        let shell = &mut self.folder.shell;
        let instructions = shell.instructions;
        let part = instructions.spec.part(stage.part);
        let name = match (stage.part, instructions.rounds()) {
            (PartId::Main, 1) => String::new(),
            (PartId::Main, rounds) => format!(", round {} of {rounds}", stage.round + 1),
            _ => format!(" of {} {}", part.name, part.version),
        };
        shell.label = name + &instructions.set_label();
        shell.max_jobs = part.build.max_jobs();
        if stage.part != PartId::Main {
            let installed = instructions
                .search_paths(instructions.spec, Path::new(&instructions.context.prefix));
            shell.environment.apply(&installed);
        }
        self.progress.rounds = stage.round;
        if !stage.is_in_first_pass() {
            self.folder.state.finished.clear();
        }
    }

    fn current_pass(&self, stage: Stage) -> Result<Pass<'a>> {
        self.folder
            .shell
            .instructions
            .pass(stage.part, stage.round, &self.unpacked)
    }

    pub fn unpack(&mut self, stage: Stage) -> Result<()> {
        self.begin_pass(stage);
        let instructions = self.folder.shell.instructions;
        let top = match stage.part {
            PartId::Main => unpacking::unpack_package(&mut self.folder, &self.sources, stage)?,
            // The package's stage has unpacked the sources of its components.
            _ => instructions.context.build_dir.clone().into(),
        };
        self.unpacked = unpacking::survey(instructions, &self.sources, stage.part, top);
        Ok(())
    }

    /// Returns the pass, which only now is known in full.
    pub fn apply_patches(&mut self, stage: Stage) -> Result<Pass<'a>> {
        let pass = self.current_pass(stage)?;
        self.folder.shell.folder.clone_from(&self.unpacked.top);
        if pass.patches(PatchTarget::Sources).next().is_some() {
            self.folder.enter(Step::Patch)?;
        }
        let shell = &self.folder.shell;
        shell.call_hooks(Moment::Before, Step::Patch)?;
        patching::apply(shell, &pass, PatchTarget::Sources, &self.unpacked.top)
            .map_err(|error| error.about("patch failed"))?;
        shell.call_hooks(Moment::After, Step::Patch)?;
        self.folder.state.unpacked = Some(self.unpacked.clone());
        Ok(pass)
    }

    fn patch(&mut self, stage: Stage) -> Result<()> {
        let pass = self.apply_patches(stage)?;
        self.note_finished(stage, Finished::Step(Step::Patch));
        self.go_to_start(&pass)
    }

    fn go_to_start(&mut self, pass: &Pass) -> Result<()> {
        self.folder.shell.go_to_start(pass)?;
        self.script = pass.script()?;
        Ok(())
    }

    /// One of the stages from configure to install.
    fn perform(&mut self, stage: Stage, transaction: &Transaction) -> Result<()> {
        let step = stage.step;
        transaction.check_lock()?;
        let has_hooks = self
            .work
            .instructions
            .settings()
            .all_hooks()
            .next()
            .is_some();
        let has_work = has_hooks || !self.script.of(step).is_empty();
        if has_work {
            self.folder.enter(step)?;
            self.folder.shell.call_hooks(Moment::Before, step)?;
            let result = self.perform_actions(stage);
            self.folder.state.tests_failed |= self.folder.shell.judge(step, result)?.has_failed();
        }
        // The install step ends with the post-install stage. It is never finished for a resume,
        // because the prefix does not outlast a run.
        if step != Step::Install {
            self.folder.shell.call_hooks(Moment::After, step)?;
            self.note_finished(stage, Finished::Step(step));
        }
        Ok(())
    }

    fn perform_actions(&mut self, stage: Stage) -> Result<()> {
        let step = stage.step;
        let of_recipe = &self.work.instructions.spec.part(stage.part).build;
        // These come first, and may not bear being run twice.
        let recipes_commands = match step {
            Step::Configure => of_recipe.pre_configure.len(),
            Step::Build => of_recipe.pre_build.len(),
            _ => 0,
        };
        let deadline = self.folder.shell.deadline(step);
        for (number, action) in self.script.of(step).to_vec().iter().enumerate() {
            let command = Finished::RecipeCommand(step, number);
            if self.folder.state.has_finished(command) {
                continue;
            }
            let flaky_tests = self.folder.shell.perform(step, action, deadline)?;
            self.folder.state.flaky_tests.extend(flaky_tests);
            if number < recipes_commands {
                self.note_finished(stage, command);
                self.folder.save()?;
            }
        }
        Ok(())
    }

    /// Work that has put files in the prefix is not resumed, because those do not outlast a run.
    fn note_finished(&mut self, stage: Stage, finished: Finished) {
        let instructions = &self.work.instructions;
        let all = &mut self.folder.state.finished;
        if files::is_real_folder(&instructions.prefix) && files::has_entries(&instructions.prefix) {
            all.clear();
        } else if stage.is_in_first_pass() && instructions.spec.build.in_prefix != Some(true) {
            all.push(finished);
        }
    }

    /// The pass that stands for the package as a whole, once its own passes are over.
    fn whole_package(&mut self, stage: Stage) -> Result<Pass<'a>> {
        self.folder.shell.label.clear();
        let instructions = self.folder.shell.instructions;
        match self
            .folder
            .state
            .unpacked
            .as_ref()
            .filter(|_| instructions.spec.components.is_empty())
        {
            Some(unpacked) => instructions.pass(PartId::Main, stage.round, unpacked),
            None => instructions.expected_pass(PartId::Main, stage.round),
        }
    }

    fn install_extensions(&mut self, stage: Stage, procedure: &Procedure) -> Result<()> {
        let whole = self.whole_package(stage)?;
        kept::restore_extensions(self.work, &self.folder, &mut self.progress)?;
        self.folder.shell.add_environment_of(&whole)?;
        self.folder.enter(Step::Extensions)?;
        self.folder
            .shell
            .call_hooks(Moment::Before, Step::Extensions)?;
        let of_set = procedure
            .stages()
            .map(|(_, other)| other)
            .filter(|other| other.set == stage.set);
        let stages = Vec::from_iter(of_set.filter(|other| other.part.is_extension()));
        extensions::install(
            &mut self.folder,
            &self.sources,
            &stages,
            &mut self.progress.extensions,
        )?;
        self.folder
            .shell
            .call_hooks(Moment::After, Step::Extensions)
    }

    fn post_install(&mut self, stage: Stage) -> Result<()> {
        let whole = self.whole_package(stage)?;
        let prefix = &self.work.instructions.prefix;
        let commands = whole.post_install();
        if !commands.is_empty() && self.folder.state.step != Step::Install {
            self.folder.enter(Step::Install)?;
        }
        self.folder.state.step = Step::Install;
        if whole.spec.conventions().links_lib_early {
            finish::link_library_folders(prefix)?;
        }
        let shell = &mut self.folder.shell;
        shell.perform_all(Step::Install, &commands)?;
        patching::apply(shell, &whole, PatchTarget::Install, prefix)?;
        finish::fix_shebangs(&whole, prefix, &shell.environment)?;
        shell.call_hooks(Moment::After, Step::Install)
    }
}
