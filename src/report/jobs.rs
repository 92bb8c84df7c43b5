//! Batch jobs, for people and as JSON.

use serde_json::{Value, json};

use super::table;
use crate::jobs::{Job, State};

pub fn entry(job: &Job, state: &State) -> Value {
    json!({
        "id": job.id,
        "name": job.name,
        "work": job.work.to_string(),
        "module": job.module,
        "host_group": job.host_group,
        "runs_on": job.runs_on,
        "nodes": job.size.nodes,
        "state": state.stage,
        "detail": state.detail,
        "submitted_at": job.submitted_at,
        "log": job.log().display().to_string(),
    })
}

/// The group whose tree it works on, and where it runs if that is another.
pub fn hosts(job: &Job) -> String {
    let own = job.host_group.as_deref().unwrap_or("-");
    let elsewhere =
        job.runs_on.as_ref().filter(|name| ***name != *own).map(|name| format!(" (on {name})"));
    let nodes = (job.size.nodes > 1).then(|| format!(" ({} nodes)", job.size.nodes));
    format!("{own}{}{}", elsewhere.unwrap_or_default(), nodes.unwrap_or_default())
}

pub fn list(jobs: &[&(Job, State)]) {
    let row = |(job, state): &&(Job, State)| {
        vec![
            job.id.clone().unwrap_or_default(),
            job.work.to_string(),
            job.module.clone(),
            hosts(job),
            state.stage.to_string(),
            state.detail.clone(),
        ]
    };
    let header = ["job", "work", "module", "host group", "state", ""].map(String::from).to_vec();
    table(&[header].into_iter().chain(jobs.iter().map(row)).collect::<Vec<_>>(), 0..1);
}
