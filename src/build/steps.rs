//! The steps of one build, from unpack to install, in a folder that a later run can resume.

use std::collections::BTreeSet;
use std::path::Path;

use super::developing;
use rbuild_easyblocks::Action;
use rbuild_model::environment::Environment;
use rbuild_model::error::count;
use rbuild_model::error::{Error, Result, disk_advice};
use rbuild_model::files;
use rbuild_model::receipt::StepTime;
use rbuild_model::spec::Source;
use rbuild_plan::plan::{Instructions, Pass, Step};
use rbuild_plan::recipe::Recipe;

use super::actions::OUT_OF_MEMORY;
use super::confinement::Confinement;
use super::hooks::Moment;
use super::log::Log;
use super::state::ResumePoint;
use super::wrappers::Wrapper;
use super::{Run, finishing, step_time};
use crate::fetch::Fetched;
use crate::process::{self, Identity, Mark};
use crate::publish::Transaction;

pub struct Steps<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) index: usize,
    pub(super) instructions: &'a Instructions<'a>,
    /// The package's, then its other parts', then its resolver's.
    pub(super) sources: &'a [Fetched],
    pub(super) confinement: &'a Confinement<'a>,
    pub(super) environment: Environment,
    /// Which round or component is at work, for people.
    pub(super) pass: String,
    pub(super) max_jobs: usize,
    /// Those before the round that is at work, or that was the last.
    pub(super) rounds_done: usize,
    /// The inputs of the extensions that are in the new install.
    pub(super) installed: BTreeSet<String>,
    pub(super) wrappers: Vec<Wrapper>,
    pub log: Log,
    pub state: ResumePoint,
    pub times: Vec<StepTime>,
}

/// Whether a failure may have left files that look finished and are not.
fn may_have_cut_files(error: &Error, folder: &Path) -> bool {
    let texts = || [&error.message].into_iter().chain(&error.details);
    // The message about a full disk may have found no room in the log.
    let is_full =
        rustix::fs::statvfs(folder).is_ok_and(|disk| disk.f_bavail * disk.f_frsize < 1 << 20);
    is_full
        || texts().any(|text| {
            disk_advice(text).is_some()
                || text.contains(process::KILLED)
                || text.contains(OUT_OF_MEMORY)
        })
}

/// A hash of all that finished steps depend on. A checkout under development is tracked file by file.
fn identity_of_work(
    run: &Run,
    index: usize,
    instructions: &Instructions,
    sources: &[Fetched],
    develops: bool,
) -> String {
    let mut inputs = run.plan.items[index].inputs.clone();
    let mut used: Vec<_> = sources.iter().map(|source| (&source.sha256, &source.prepare)).collect();
    if develops {
        let mut stated = instructions.spec.sources.iter();
        used.retain(|_| !matches!(stated.next(), Some(Source::Folder(_))));
        inputs.0.insert("sources".into(), format!("{:?}", instructions.spec.sources));
    }
    let circumstances = run.plan.circumstances(index, &[]).hash();
    files::sha256(format!(
        "{} {circumstances} {used:?} {}",
        inputs.hash(),
        instructions.context.prefix
    ))
}

impl<'a> Steps<'a> {
    /// Takes up an earlier build of the same inputs, or starts in an empty folder.
    pub(super) fn open(
        run: &'a Run,
        index: usize,
        instructions: &'a Instructions,
        sources: &'a [Fetched],
        confinement: &'a Confinement<'a>,
    ) -> Result<Self> {
        let (folder, item) = (&instructions.folder, &run.plan.items[index]);
        let develops = developing::keeps_folder(run, index);
        let inputs = identity_of_work(run, index, instructions, sources, develops);
        let checkouts =
            if develops { developing::checkouts(instructions, sources)? } else { Vec::new() };
        let had_state = ResumePoint::path(folder).exists();
        let mut earlier = ResumePoint::read(folder)?;
        earlier.iter().for_each(|state| state.forget_archives_besides(sources));
        earlier.take_if(|_| run.options.switches.fresh);
        if earlier.take_if(|state| !state.is_whole()).is_some() {
            let why = "the earlier build was killed or ran out of space, so it starts over";
            run.observer.notice(index, why);
        }
        if let Some(state) = &mut earlier {
            state.kept.take_if(|kept| {
                kept.prefix != instructions.prefix
                    || kept.obstacle(instructions.spec, &item.inputs, sources).is_some()
            });
        }
        earlier.take_if(|state| state.kept.is_none() && !state.can_resume(&inputs));
        if develops
            && let Some(state) = &earlier
            && let Some(why) =
                developing::reason_to_start_over(instructions, &state.checkouts, &checkouts)
        {
            run.observer.notice(index, &format!("compiling all of it, because {why}"));
            earlier = None;
        }
        let resumes = earlier.is_some();
        if !resumes {
            // First, so that a half-removed folder is never taken up.
            files::remove(&ResumePoint::path(folder))?;
            files::remove(folder)?;
        }
        let mut state = ResumePoint {
            inputs,
            ..earlier.unwrap_or(ResumePoint { folder: folder.clone(), ..ResumePoint::default() })
        };
        if resumes {
            state.note_edits(folder)?;
        }
        if resumes && develops {
            let changed = count(state.catch_up(&checkouts)?, "changed file");
            run.observer.notice(index, &format!("updating its build folder with {changed}"));
            files::remove(&Log::path_in(folder))?;
        }
        state.checkouts = checkouts;
        state.running_in = Some(Identity::own().realm.clone());
        if had_state { state.save_for_good(folder) } else { state.save(folder) }?;
        ["home", "tmp"].iter().try_for_each(|inner| files::create_folder(&folder.join(inner)))?;
        let log = Log::create(run.options.log.map_or(Log::path_in(folder), Into::into))?;
        if resumes && !develops {
            let step = match &*state.step {
                "test" | "install" | "check"
                    if !state.has_finished(Step::Build) && !state.edited.is_empty() =>
                {
                    "build"
                }
                _ if state.kept.is_some() => "extensions",
                "check" | "extensions" => "install",
                other => other,
            };
            let place = match state.kept_rounds {
                0 => format!("its {step} step"),
                kept => format!("round {}", kept + 1),
            };
            let notice = format!("resuming an earlier build at {place}; --fresh starts over");
            log.note(&format!("== {notice}"))?;
            run.observer.notice(index, &notice);
        }
        let environment = run.plan.settings.clean_environment();
        Ok(Self {
            run,
            index,
            instructions,
            sources,
            confinement,
            environment,
            pass: String::new(),
            max_jobs: usize::MAX,
            rounds_done: 0,
            installed: BTreeSet::new(),
            wrappers: Vec::new(),
            log,
            state,
            times: Vec::new(),
        })
    }

    pub fn enter(&mut self, step: Step) -> Result<()> {
        self.run.observer.activity(self.index, &format!("{step}{}", self.pass));
        self.log.note(&format!("== {step}{}", self.pass))?;
        self.state.step = step.to_string();
        self.times.push(step_time(step));
        self.state.save(&self.instructions.folder)
    }

    /// Leaves the folder for a resume, on this host or on another.
    pub fn give_up(&mut self, error: &Error) -> Result<()> {
        let _ = self.log.note(&error.to_string());
        // Without it, the next run only has more to do.
        let _ = self.keep_extensions().and_then(|()| self.keep_rounds());
        self.log.hide_secrets()?;
        files::sync_file_system(&self.instructions.folder)?;
        self.state.running_in.take_if(|_| !may_have_cut_files(error, &self.instructions.folder));
        self.state.save_for_good(&self.instructions.folder)
    }

    /// Leaves the folder of a build that has succeeded, for `rbuild develop` or for `rbuild patch`.
    pub fn keep_folder(&mut self) -> Result<()> {
        if self.state.checkouts.is_empty() {
            (self.state.finished, self.state.kept, self.state.kept_rounds) = Default::default();
        }
        self.log.hide_secrets()?;
        self.state.running_in = None;
        self.state.save(&self.instructions.folder)
    }

    /// Something that the user has to know, and that the log has to keep.
    pub(super) fn notify(&self, text: &str) -> Result<()> {
        self.run.observer.notice(self.index, text);
        self.log.note(&format!("== {text}")).map(drop)
    }

    pub fn carry_out(&mut self, recipe: &Recipe, transaction: &Transaction) -> Result<()> {
        let (first, mark) = (self.instructions, Mark::new());
        let mut whole = self.build_with_set(&mark, recipe, transaction)?;
        for later in &first.later_sets {
            self.instructions = later;
            (self.environment, self.installed) =
                (self.run.plan.settings.clean_environment(), BTreeSet::new());
            whole = self.build_with_set(&mark, recipe, transaction)?;
        }
        transaction.check_lock()?;
        self.finish_install(&whole, recipe).map_err(|error| error.about("install failed"))
    }

    /// Returns the pass that stands for the package as a whole.
    fn build_with_set(
        &mut self,
        mark: &Mark,
        recipe: &Recipe,
        transaction: &Transaction,
    ) -> Result<Pass<'a>> {
        let instructions = self.instructions;
        let Instructions { spec, context, .. } = instructions;
        self.prepare_environment()?;
        self.environment.set(Mark::VARIABLE, mark.value());
        process::allow_ranks_as_root(&mut self.environment);
        process::unpack_as_own_files(&mut self.environment);
        let is_resumed = self.state.kept.is_some();
        if self.run.options.switches.extends_install && !is_resumed && instructions.set == 0 {
            self.keep_old_install()?;
        }

        // A bundle's own steps only lay out what its extensions need.
        let is_bundle =
            spec.components.is_empty() && instructions.block.install(context) == Ok(Vec::new());
        if self.state.kept.is_none() || (is_bundle && !is_resumed) {
            self.run_passes(recipe, transaction)?;
        }
        self.pass.clear();
        let unpacked = self.state.unpacked.as_ref().filter(|_| spec.components.is_empty());
        let whole = match unpacked {
            Some(unpacked) => instructions.pass(spec, instructions.rounds() - 1, unpacked),
            None => instructions.pass(spec, 0, &instructions.expected_sources(spec)),
        }?;
        if !spec.extensions.is_empty() {
            self.restore_kept()?;
            self.add_environment_of(&whole)?;
            self.install_extensions(recipe)?;
        }
        Ok(whole)
    }

    pub(super) fn go_to_start(&mut self, pass: &Pass) -> Result<()> {
        let context = &pass.context;
        self.state.folder = context.source_dir.clone().into();
        if !self.state.folder.is_dir() {
            let key = pass.spec.conventions().start_dir_key;
            return Err(Error::failure(format!("the sources have no {}", context.source_dir))
                .help(format!("correct `{key}`")));
        }
        Ok(())
    }

    pub(super) fn perform_step(
        &mut self,
        step: Step,
        actions: &[Action],
        once: usize,
    ) -> Result<()> {
        match self.perform(step, actions, once) {
            Err(error)
                if step == Step::Test
                    && self.run.options.switches.ignore_test_failure
                    && crate::process::caught_signal().is_none() =>
            {
                self.state.tests_failed = true;
                self.notify(&format!(
                    "its tests{} FAILED, and --ignore-test-failure goes on: {}",
                    self.pass, error.message
                ))
            }
            done => done.map_err(|error| error.about(format!("{step}{} failed", self.pass))),
        }
    }

    fn finish_install(&mut self, pass: &Pass, recipe: &Recipe) -> Result<()> {
        let (prefix, commands) = (&self.instructions.prefix, pass.post_install());
        if !commands.is_empty() && self.state.step != Step::Install.to_string() {
            self.enter(Step::Install)?;
        }
        self.state.step = Step::Install.to_string();
        if pass.spec.conventions().links_lib_early {
            finishing::link_library_folders(prefix)?;
        }
        self.perform(Step::Install, &commands, 0)?;
        self.apply_patches(pass, true, prefix, recipe)?;
        finishing::fix_shebangs(pass, prefix)?;
        self.call_hooks(Moment::After, Step::Install)
    }

    /// Work that has put files in the prefix is not resumed, because those do not outlast a run.
    pub(super) fn note_finished(&mut self, work: Option<String>) {
        let prefix = &self.instructions.prefix;
        if files::is_real_folder(prefix) && files::has_entries(prefix) {
            self.state.finished.clear();
        } else {
            self.state.finished.extend(work);
        }
    }

    pub(super) fn follow(&mut self, action: &Action) {
        if let Action::Enter(folder) = action {
            self.state.folder.push(folder);
        }
    }

    /// The first `once` actions are the recipe's own, and are not repeated by a resume.
    fn perform(&mut self, step: Step, actions: &[Action], once: usize) -> Result<()> {
        let deadline = self.deadline(step);
        let flaky: &[String] =
            if step == Step::Test { &self.instructions.spec.build.flaky_tests } else { &[] };
        for (position, action) in actions.iter().enumerate() {
            let name = format!("pre-{step} {position}");
            if self.state.has_finished(&name) {
                continue;
            }
            let failed =
                self.executor(deadline).perform_tolerating(action, &self.state.folder, flaky)?;
            self.state.flaky_tests.extend(failed);
            self.follow(action);
            if position < once {
                self.note_finished(Some(name));
                self.state.save(&self.instructions.folder)?;
            }
        }
        Ok(())
    }
}
