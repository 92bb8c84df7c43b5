//! How far a build has got, kept in its folder for a resume and for `rbuild shell`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rbuild_model::error::{Kind, OnPath, Result};
use rbuild_model::{files, stored};
use rbuild_plan::plan::{Position, Procedure, Step, Unpacked};
use serde::{Deserialize, Serialize};

use super::checkouts::Checkout;
use super::kept::KeptCopy;
use crate::build::changes::changed_since;
use crate::build::commands::Log;
use crate::process;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ResumePoint {
    /// A hash of all that the finished work depends on.
    #[serde(rename = "inputs")]
    pub identity: String,
    /// What the first pass has done.
    pub finished: Vec<Finished>,
    pub flaky_tests: Vec<String>,
    /// Whether tests have failed under `--ignore-test-failure`.
    #[serde(default)]
    pub tests_failed: bool,
    /// Whether the kept copy of the install has parts whose tests were skipped.
    #[serde(default)]
    pub tests_skipped: bool,
    pub unpacked: Option<Unpacked>,
    /// The install as far as its extensions had got.
    #[serde(default)]
    pub kept: Option<KeptCopy>,
    /// How many rounds the kept copy of the install has been through.
    #[serde(default)]
    pub kept_rounds: usize,
    /// Where extensions were unpacked that are not yet installed.
    #[serde(default)]
    pub extension_folders: Vec<PathBuf>,
    /// What someone has changed in the folder between two runs.
    #[serde(default)]
    pub edited: BTreeSet<String>,
    /// The step that is running or that failed.
    pub step: Step,
    /// Where that step's commands start.
    pub folder: PathBuf,
    /// That step's variables, without those that `keep-env` takes from the caller.
    pub environment: BTreeMap<String, String>,
    /// Set while the build runs, and left set when it ends in a way that can leave files half written.
    pub running_in: Option<String>,
    /// Whether rbuild saved this after the last command, although [`Self::running_in`] is set.
    #[serde(default)]
    pub has_ended: bool,
    /// What `rbuild develop` has copied into the folder.
    #[serde(default)]
    pub checkouts: Vec<Checkout>,
    /// Whether `rbuild develop` has reused what was compiled from other sources.
    #[serde(default)]
    pub is_incremental: bool,
}

/// Work that a resume does not repeat. It is stored as `build` or as `pre-build 0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Finished {
    Step(Step),
    /// One of the recipe's commands before a step, by its number.
    RecipeCommand(Step, usize),
}

impl From<Finished> for String {
    fn from(finished: Finished) -> Self {
        match finished {
            Finished::Step(step) => step.to_string(),
            Finished::RecipeCommand(step, number) => format!("pre-{step} {number}"),
        }
    }
}

impl TryFrom<String> for Finished {
    type Error = serde_json::Error;

    fn try_from(text: String) -> serde_json::Result<Self> {
        let step = |name: &str| serde_json::from_value(name.into());
        match text
            .strip_prefix("pre-")
            .and_then(|rest| rest.split_once(' '))
        {
            Some((name, number)) => Ok(Self::RecipeCommand(
                step(name)?,
                serde_json::from_str(number)?,
            )),
            None => step(&text).map(Self::Step),
        }
    }
}

impl ResumePoint {
    pub fn path(build_folder: &Path) -> PathBuf {
        build_folder.join("rbuild-state.json")
    }

    /// The file of a [`crate::process::KillWatch`].
    pub fn kill_time(build_folder: &Path) -> PathBuf {
        build_folder.join("rbuild-killed")
    }

    pub fn read(build_folder: &Path) -> Result<Option<Self>> {
        match stored::read(&Self::path(build_folder)) {
            // A damaged state only costs the resume.
            Err(error) if error.kind == Kind::Failure => Ok(None),
            read => read,
        }
    }

    /// Does not sync, because a build that never reached its end is not resumed.
    pub fn save(&self, build_folder: &Path) -> Result<()> {
        stored::write_unsynced(&Self::path(build_folder), self)
    }

    /// Saves and syncs, which a change of [`Self::running_in`] needs.
    pub fn save_for_good(&self, build_folder: &Path) -> Result<()> {
        stored::write(&Self::path(build_folder), self)
    }

    /// The first stage that is still to do.
    pub fn position(&self, procedure: &Procedure) -> Position {
        if self.kept.is_some() {
            procedure.find(|stage| stage.step == Step::Extensions)
        } else if self.kept_rounds > 0 {
            procedure.find(|stage| stage.round == self.kept_rounds)
        } else {
            procedure.after_last(|stage| {
                stage.is_in_first_pass() && self.has_finished(Finished::Step(stage.step))
            })
        }
    }

    pub fn has_finished(&self, work: Finished) -> bool {
        self.finished.contains(&work)
    }

    /// Has the next run repeat `step`, though not the recipe's commands before it.
    pub fn repeat(&mut self, step: Step) {
        self.finished.retain(|&done| done != Finished::Step(step));
    }

    pub fn forget_progress(&mut self) {
        self.finished.clear();
        self.kept = None;
        self.kept_rounds = 0;
    }

    /// Keeps what `work` writes in a finished build's folder from counting as a person's edits,
    /// unless there are such edits already.
    pub fn overlooking<T>(build_folder: &Path, work: impl FnOnce() -> T) -> T {
        let is_unedited = |mut state: Self| {
            state.edited.clear();
            state.running_in.is_none()
                && state.note_edits(build_folder).is_ok()
                && state.edited.is_empty()
        };
        let was_unedited = Self::read(build_folder)
            .ok()
            .flatten()
            .is_some_and(is_unedited);
        let done = work();
        if was_unedited {
            let file = std::fs::File::open(Self::path(build_folder));
            // Another administrator's folder only gets a needless warning.
            let _ = file.and_then(|file| file.set_modified(std::time::SystemTime::now()));
        }
        done
    }

    /// The last thing that a run writes in its folder is this file, so all later changes are a
    /// person's. After a crash of the host, so may be all that its last step wrote.
    pub fn note_edits(&mut self, build_folder: &Path) -> Result<()> {
        let path = Self::path(build_folder);
        let saved_at = files::change_time(&path.metadata().on("read", &path)?);
        let was_killed = self.running_in.is_some() && !self.has_ended;
        let killed_at = was_killed
            .then(|| process::time_of_kill(&Self::kill_time(build_folder)))
            .flatten();
        let changed = changed_since(build_folder, killed_at.unwrap_or(saved_at), &[]);
        let is_edit = |inner: &&PathBuf| {
            // A changed folder says nothing beside its changed files.
            let next = changed.range::<PathBuf, _>(*inner..).nth(1);
            let is_above_another = next.is_some_and(|next| next.starts_with(inner));
            // A shell leaves its history in `home`.
            let is_scratch = inner.starts_with("home")
                || inner.starts_with("tmp")
                || **inner == Log::path_in(Path::new(""));
            inner.parent().is_some() && !is_scratch && !is_above_another
        };
        let edits = Vec::from_iter(
            changed
                .iter()
                .filter(is_edit)
                .map(|inner| inner.display().to_string()),
        );
        if !edits.is_empty() {
            self.repeat(Step::Build);
            self.repeat(Step::Test);
        }
        self.edited.extend(edits);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rbuild_plan::plan::Shape;

    use super::*;

    #[test]
    fn a_stored_state_is_a_position_in_the_procedure() {
        let procedure = Procedure::for_sets(&[Shape {
            rounds: 3,
            components: 0,
            extensions: 0,
        }]);
        let next = |finished: &str, kept_rounds| {
            let finished = serde_json::from_str(finished).unwrap();
            let state = ResumePoint {
                finished,
                kept_rounds,
                ..ResumePoint::default()
            };
            let stage = procedure.stage(state.position(&procedure));
            (stage.round, stage.step)
        };
        assert_eq!(next("[]", 0), (0, Step::Environment));
        assert_eq!(
            next(r#"["patch", "configure", "pre-build 0"]"#, 0),
            (0, Step::Build)
        );
        assert_eq!(next("[]", 2), (2, Step::Unpack));
    }
}
