//! The last attempt at each package that did not end in an install, for reports.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CheckResult, RunMark, StepTime, Tree, stored};
use crate::error::Result;
use crate::files;
use crate::host::Machine;
use crate::spec::ModuleName;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub module: ModuleName,
    pub machine: Machine,
    /// `None` for a package that was skipped after another's failure.
    pub message: Option<String>,
    pub details: Vec<String>,
    pub checks: Vec<CheckResult>,
    pub flaky_tests: Vec<String>,
    pub steps: Vec<StepTime>,
    #[serde(default)]
    pub run: Option<RunMark>,
    pub dependencies: Vec<String>,
}

impl Tree {
    fn failure_path(&self, module: &ModuleName) -> PathBuf {
        self.failures.join(format!("{}@{}.json", module.name, module.version))
    }

    pub fn note_failure(&self, failure: &Failure) -> Result<()> {
        self.sharing.create_folder(&self.failures)?;
        stored::write(&self.failure_path(&failure.module), &crate::secrets::hide_in(failure))
    }

    pub fn forget_failure(&self, module: &ModuleName) -> Result<()> {
        files::remove(&self.failure_path(module))
    }

    pub fn failures(&self) -> Result<Vec<Failure>> {
        let notes =
            files::entries(&self.failures).into_iter().filter(|path| !files::is_draft(path));
        notes.filter_map(|path| stored::read(&path).transpose()).collect()
    }
}
