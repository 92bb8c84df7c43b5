//! How far a build has got, kept in its folder for a resume and for `rbuild shell`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Kind, Result};
use rbuild_model::stored;
use rbuild_plan::plan::Unpacked;
use serde::{Deserialize, Serialize};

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
    /// Where extensions were unpacked that are not yet installed.
    #[serde(default)]
    pub extension_folders: Vec<PathBuf>,
    /// The step that is running or that failed, and where its commands start.
    pub step: String,
    pub folder: PathBuf,
    /// Without the variables that `keep-env` takes from the caller.
    pub environment: BTreeMap<String, String>,
    /// Set while the build runs, and left set when it ends in a way that can leave files half written.
    pub running_in: Option<String>,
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

    pub fn has_finished(&self, what: impl ToString) -> bool {
        self.finished.contains(&what.to_string())
    }

    pub fn is_whole(&self) -> bool {
        self.running_in.is_none()
    }

    pub fn can_resume(&self, inputs: &str) -> bool {
        self.inputs == inputs && !self.finished.is_empty()
    }
}
