//! The last attempt at each package that did not end in an install, for reports.

use std::path::PathBuf;

use rbuild_model::error::Result;
use rbuild_model::receipt::{CheckResult, Machine, RunMark, StepTime};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::Tree;
use serde::{Deserialize, Serialize};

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

fn failure_path(tree: &Tree, module: &ModuleName) -> PathBuf {
    tree.failures
        .join(format!("{}@{}.json", module.name, module.version))
}

/// The note quotes the build's output, so it gets the `sharing` of the package's files.
pub fn note_failure(tree: &Tree, failure: &Failure, sharing: Sharing) -> Result<()> {
    tree.sharing.create_folder(&tree.failures)?;
    stored::write_shared(
        &failure_path(tree, &failure.module),
        &crate::secrets::hide_in(failure),
        sharing,
    )
}

pub fn forget_failure(tree: &Tree, module: &ModuleName) -> Result<()> {
    files::remove(&failure_path(tree, module))
}

pub fn failures(tree: &Tree) -> Result<Vec<Failure>> {
    let notes = files::entries(&tree.failures).into_iter().filter(|path| {
        !files::is_draft(path) && rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
    });
    notes
        .filter_map(|path| stored::read(&path).transpose())
        .collect()
}
