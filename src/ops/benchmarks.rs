//! `rbuild bench`: building recipes, and running their benchmarks.

use rbuild_model::error::{Error, Result};
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Goal, Plan};
use rbuild_plan::settings::Glob;
use serde::Serialize;

use super::building::{Built, build_here};
use super::submitting::submit;
use super::{Invocation, Matrix, Workspace};
use crate::bench::{self, Measured, Revision, Trial};
use crate::output::{Answer, Verbosity, print, print_aside};
use crate::process;

/// Which benchmarks to run, and how.
pub struct Campaign<'a> {
    pub revisions: Vec<Revision>,
    pub only: &'a [Glob],
    pub repeats: Option<u16>,
}

#[derive(Serialize)]
pub struct Measurements {
    #[serde(flatten)]
    built: Built,
    /// `None` when jobs will measure.
    #[serde(flatten)]
    here: Option<Here>,
}

#[derive(Default, Serialize)]
struct Here {
    results: Vec<Measured>,
    /// The first, if there are several.
    error: Option<Error>,
}

impl Answer for Measurements {
    fn print_text(&self, verbosity: Verbosity) {
        self.built.print_text(verbosity);
        if let Some(here) = self.here.as_ref().filter(|here| !here.results.is_empty()) {
            print("");
            bench::print_results(&here.results);
        }
    }

    fn exit_code(&self) -> u8 {
        let error = self.here.as_ref().and_then(|here| here.error.as_ref());
        error.map_or(self.built.exit_code(), Error::exit_code)
    }
}

impl Campaign<'_> {
    fn trials(&self, ws: &Workspace, plan: &Plan) -> Result<Vec<(ItemId, Trial)>> {
        let reference = ws
            .revision
            .as_ref()
            .and_then(|revision| revision.reference.clone());
        let mut trials = Vec::new();
        for id in plan.ids().filter(|&id| plan.items[id].requested) {
            let trial = |benchmark| {
                (
                    id,
                    Trial {
                        benchmark,
                        repeats: self.repeats,
                        reference: reference.clone(),
                    },
                )
            };
            trials.extend(bench::names(plan, id, self.only)?.into_iter().map(trial));
        }
        Ok(trials)
    }
}

pub fn measure(asked: &Invocation, campaign: &Campaign) -> Result<Measurements> {
    let mut matrix = Matrix::of(asked)?;
    for plain in std::mem::take(&mut matrix.workspaces) {
        for revision in &campaign.revisions {
            matrix.workspaces.push_mut(plain.clone()).revision = Some(revision.clone());
        }
    }
    let planned = |ws: &Workspace| campaign.trials(ws, &ws.plan(asked.goal)?);
    let trials = matrix
        .workspaces
        .iter()
        .map(planned)
        .collect::<Result<Vec<_>>>()?;
    if !trials.is_empty() && trials.iter().all(Vec::is_empty) {
        return Err(Error::request("there is no such benchmark to run").help(
            "a recipe declares them under [benchmarks.NAME], and an MPI has `gather-scatter`",
        ));
    }
    if asked.in_jobs {
        let submitted = submit(asked, matrix, &|ws, plan| campaign.trials(ws, plan))?;
        return Ok(Measurements {
            built: Built::InJobs(submitted),
            here: None,
        });
    }

    let packages = build_here(&matrix)?;
    let mut here = Here::default();
    for ws in matrix
        .workspaces
        .iter()
        .filter(|_| packages.exit_code() == 0)
    {
        let plan = ws.plan(Goal::Install)?;
        for (id, trial) in campaign.trials(ws, &plan)? {
            let subject = format!("{}: {}", plan.items[id].package.label(), trial.benchmark);
            process::check_signal()?;
            if asked.dry_run {
                print_aside(format!("would run {subject}"));
                continue;
            }
            let result = bench::run(&plan, id, &trial, None, &|what| asked.printer.remark(what));
            match result.map_err(|error| error.about(subject)) {
                Ok(result) => here.results.push(result),
                Err(error) => {
                    print_aside(&error);
                    here.error.get_or_insert(error);
                }
            }
        }
    }
    Ok(Measurements {
        built: Built::Here(packages),
        here: Some(here),
    })
}
