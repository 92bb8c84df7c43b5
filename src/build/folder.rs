//! A package's build folder, from the moment that it is opened until it is removed or left for later.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::StepTime;
use rbuild_plan::plan::Step;

use super::Outcome;
use super::commands::{Confinement, Log, Shell};
use super::records::step_time;
use super::resume::ResumePoint;
use super::work::Work;
use crate::process::{Identity, KillWatch};

/// With less free space than this, a disk counts as full.
const LEAST_FREE_BYTES: u64 = 1 << 20;

pub struct BuildFolder<'a> {
    work: &'a Work<'a>,
    pub shell: Shell<'a>,
    pub state: ResumePoint,
    times: Vec<StepTime>,
    _kill_watch: KillWatch,
}

impl<'a> BuildFolder<'a> {
    /// `state` comes from [`super::resume::take_up`].
    pub fn open(
        work: &'a Work<'a>,
        confinement: &'a Confinement<'a>,
        mut state: ResumePoint,
    ) -> Result<Self> {
        let path = &work.instructions.folder;
        let sharing = work.instructions.settings().sharing;
        // Until the build ends, its log and its files may hold any secret, and licensed sources too.
        sharing.create_folder(files::parent(path))?;
        sharing.for_administrators().create_folder(path)?;
        if path.metadata().is_ok_and(|found| found.mode() & 0o007 != 0) {
            sharing.for_administrators().apply(path)?;
        }
        files::remove(&ResumePoint::kill_time(path))?;
        state.has_ended = false;
        let kill_watch = KillWatch::new(ResumePoint::kill_time(path));
        state.running_in = Some(Identity::of_this_process().realm.clone());
        if ResumePoint::path(path).exists() {
            state.save_for_good(path)?;
        } else {
            state.save(path)?;
        }
        files::create_folder(&path.join("home"))?;
        files::create_folder(&path.join("tmp"))?;
        let log = Log::create(work.run.options.log.map_or(Log::path_in(path), Into::into))?;
        let shell = Shell::new(work, confinement, log, state.folder.clone());
        Ok(Self {
            work,
            shell,
            state,
            times: Vec::new(),
            _kill_watch: kill_watch,
        })
    }

    /// Tells the user, the log and a later `rbuild shell` that a step starts.
    pub fn enter(&mut self, step: Step) -> Result<()> {
        let title = format!("{step}{}", self.shell.label);
        self.work.activity(&title);
        self.shell.log.note(&format!("== {title}"))?;
        self.state.step = step;
        self.times.push(step_time(step));
        self.save()
    }

    pub fn save(&mut self) -> Result<()> {
        self.note_shell();
        self.state.save(&self.work.instructions.folder)
    }

    fn note_shell(&mut self) {
        self.state.folder.clone_from(&self.shell.folder);
        self.state.environment = self
            .work
            .instructions
            .settings()
            .without_kept(&self.shell.environment);
    }

    pub fn report_times(&mut self, outcome: &mut Outcome) {
        outcome.steps = std::mem::take(&mut self.times);
        outcome.steps.push(step_time("end"));
    }

    /// Leaves the folder for a resume, on this host or on another. The error then names the log.
    pub fn give_up(mut self, mut error: Error) -> Error {
        // If this fails, the next run only loses the resume.
        let _ = self.leave_after(&error);
        for line in &mut error.details {
            *line = super::resume::naming_originals(self.work, line);
        }
        error.details([format!("log: {}", self.shell.log.path.display())])
    }

    fn leave_after(&mut self, error: &Error) -> Result<()> {
        let path = &self.work.instructions.folder;
        let _ = self.shell.log.note(&error.to_string());
        self.shell.log.hide_secrets()?;
        self.share();
        files::sync_file_system(path)?;

        // Each cause that rbuild can tell may leave files that look finished and are not. The
        // message about a full disk may itself have found no room in the log.
        let is_full = rustix::fs::statvfs(path)
            .is_ok_and(|disk| disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES);
        if error.cause.is_none() && !is_full {
            self.state.running_in = None;
        }
        self.note_shell();
        self.state.has_ended = true;
        self.state.save_for_good(path)
    }

    /// Removes the folder of a build that has succeeded, unless somebody still needs it. The lock
    /// is still held, so that the folder cannot be another rbuild's by now.
    pub fn close(mut self) -> Result<()> {
        let path = &self.work.instructions.folder;
        if !self.state.checkouts.is_empty() {
            return self.keep();
        }
        if !self.state.edited.is_empty() {
            self.state.forget_progress();
            if self.keep().is_ok() {
                self.work.notice(
                    "its edited build folder is kept, so that `rbuild patch RECIPE` can save the edits",
                );
                return Ok(());
            }
        }
        // The state goes first, so that a half-removed folder is never taken up.
        if files::remove(&ResumePoint::path(path)).is_ok()
            && !self.work.instructions.spec.keeps_build
        {
            let _ = files::remove(path).map(|()| fs::remove_dir(files::parent(path)));
        }
        Ok(())
    }

    /// Lets the other administrators go on with the folder or remove it, whatever modes its archives had.
    fn share(&self) {
        let path = &self.work.instructions.folder;
        let sharing = self.work.instructions.settings().sharing;
        if sharing.has_other_administrators(path) {
            sharing.for_administrators().apply_where_possible(path);
        }
    }

    fn keep(&mut self) -> Result<()> {
        self.shell.log.hide_secrets()?;
        self.share();
        self.state.running_in = None;
        self.save()
    }
}
