//! How far a build has got, kept in its folder for a resume and for `rbuild shell`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rbuild_model::error::{Kind, OnPath, Result};
use rbuild_model::{files, stored};
use rbuild_plan::plan::{Step, Unpacked};
use serde::{Deserialize, Serialize};

use super::changes::changed_since;
use super::kept::Kept;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ResumePoint {
    /// A hash of all that the finished work depends on.
    pub inputs: String,
    /// Steps, and the recipe's commands before a step, which may not bear being run twice.
    pub finished: Vec<String>,
    pub flaky_tests: Vec<String>,
    /// Under `--ignore-test-failure`.
    #[serde(default)]
    pub tests_failed: bool,
    pub unpacked: Option<Unpacked>,
    /// The install as far as its extensions had got.
    #[serde(default)]
    pub kept: Option<Kept>,
    /// How many rounds the kept copy of the install has been through.
    #[serde(default)]
    pub kept_rounds: usize,
    /// Where extensions were unpacked that are not yet installed.
    #[serde(default)]
    pub extension_folders: Vec<PathBuf>,
    /// What someone has changed in the folder between two runs.
    #[serde(default)]
    pub edited: BTreeSet<String>,
    /// The step that is running or that failed, and where its commands start.
    pub step: String,
    pub folder: PathBuf,
    /// Without the variables that `keep-env` takes from the caller.
    pub environment: BTreeMap<String, String>,
    /// Set while the build runs, and left set when it ends in a way that can leave files half written.
    pub running_in: Option<String>,
    /// What `rbuild develop` has copied into the folder.
    #[serde(default)]
    pub checkouts: Vec<super::developing::Checkout>,
    /// Whether that has reused what was compiled from other sources.
    #[serde(default)]
    pub is_incremental: bool,
}

impl ResumePoint {
    pub fn path(build_folder: &Path) -> PathBuf {
        build_folder.join("rbuild-state.json")
    }

    pub fn read(build_folder: &Path) -> Result<Option<Self>> {
        match stored::read(&Self::path(build_folder)) {
            // A damaged state only costs the resume.
            Err(error) if error.kind == Kind::Failure => Ok(None),
            read => read,
        }
    }

    /// No sync, because a build that never reached its end is not resumed.
    pub fn save(&self, build_folder: &Path) -> Result<()> {
        stored::write_unsynced(&Self::path(build_folder), self)
    }

    /// For a change of [`Self::running_in`].
    pub fn save_for_good(&self, build_folder: &Path) -> Result<()> {
        stored::write(&Self::path(build_folder), self)
    }

    /// The last thing that a run writes in its folder is this file, so all later changes are a person's.
    pub fn note_edits(&mut self, build_folder: &Path) -> Result<()> {
        let path = Self::path(build_folder);
        let changed = changed_since(
            build_folder,
            files::change_time(&path.metadata().on("read", &path)?),
            &[],
        );
        // A shell leaves its history in the first. A changed folder says nothing beside its changed files.
        let is_edit = |own: &&PathBuf| {
            let is_above_another = changed
                .range::<PathBuf, _>(*own..)
                .nth(1)
                .is_some_and(|next| next.starts_with(own));
            own.parent().is_some()
                && !own.starts_with("home")
                && !own.starts_with("tmp")
                && !is_above_another
        };
        let edits =
            Vec::from_iter(changed.iter().filter(is_edit).map(|own| own.display().to_string()));
        if !edits.is_empty() {
            self.finished.retain(|done| {
                [Step::Build, Step::Test].iter().all(|step| *done != step.to_string())
            });
        }
        self.edited.extend(edits);
        Ok(())
    }

    pub fn has_finished(&self, what: impl ToString) -> bool {
        self.finished.contains(&what.to_string())
    }

    pub fn is_whole(&self) -> bool {
        self.running_in.is_none()
    }

    pub fn can_resume(&self, inputs: &str) -> bool {
        self.inputs == inputs && (!self.finished.is_empty() || self.kept_rounds > 0)
    }
}
