//! The builds that wait for a batch job to publish their group. No process holds their locks meanwhile.

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::ModuleName;

use super::Workspace;
use crate::jobs::{Ledger, Work};

/// The job that is to publish the package's held build, if one is in the queue.
pub fn publishing_job(ws: &Workspace, module: &ModuleName) -> Result<Option<String>> {
    let is_held = matches!(ws.tree.candidate(module), Ok(Some(held)) if held.published.is_some());
    if !is_held {
        return Ok(None);
    }
    let label = module.to_string();
    let jobs = Ledger::read(&ws.settings)?.jobs;
    let waiting = jobs.into_iter().find(|(job, state)| {
        matches!(job.work, Work::Publish)
            && job.host_group == ws.settings.host_group
            && job.dependencies.contains(&label)
            && state.stage.is_in_queue()
            && state.stage.is_promising()
    });
    Ok(waiting.map(|(job, _)| job.id.unwrap_or(job.name)))
}

pub fn refuse_if_reserved(ws: &Workspace, module: &ModuleName) -> Result<()> {
    publishing_job(ws, module)?.map_or(Ok(()), |job| {
        Err(Error::request(format!(
            "a new build of {module} waits for job {job} to publish its group"
        ))
        .help(format!(
            "wait for that with `rbuild job wait`, or run `rbuild job cancel {job}`"
        )))
    })
}
