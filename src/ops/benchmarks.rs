//! `rbuild bench`: building recipes, and running their benchmarks.

use std::cell::RefCell;
use std::path::Path;

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::External;
use rbuild_model::spec::Name;
use rbuild_plan::host;
use rbuild_plan::plan::{Goal, ItemId, Plan};
use serde::Serialize;

use super::building::{Built, build_here};
use super::submitting::{Submitted, submit};
use super::{Invocation, Matrix, Workspace};
use crate::bench::{self, Awaited, Campaign, Measured, Revision, Trial};
use crate::jobs::Work;
use crate::output::{Answer, Packages, Verbosity, print, print_aside};
use crate::process;

/// What to measure of the recipes.
pub struct Request<'a> {
    pub campaign: Campaign<'a>,
    pub revisions: Vec<Revision>,
    pub checkout: Option<&'a Path>,
    /// Whether `--ranks` is among the flags.
    pub has_ranks: bool,
    /// One that is given, and that has an effect only on an MPI.
    pub mpi_flag: Option<&'a str>,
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

impl Request<'_> {
    fn trials(&self, ws: &Workspace, plan: &Plan) -> Result<Vec<(ItemId, Trial)>> {
        self.campaign.trials(plan, ws.revision.as_ref())
    }

    /// A workspace for each cell and revision.
    fn matrix(&self, asked: &Invocation) -> Result<Matrix> {
        let mut matrix = Matrix::of(asked)?;
        for mut ws in std::mem::take(&mut matrix.workspaces) {
            take_external_mpis(&mut ws)?;
            // What does not build must not keep the others from their results.
            ws.asked.switches.keep_going = true;
            if let Some(folder) = self.checkout {
                ws.checkout = Some(super::developing::find_checkout(folder)?);
                ws.asked.goal = Goal::Rebuild;
                ws.asked.develops = !asked.in_jobs;
                ws.asked.switches.skip_tests = true;
            }
            let is_of_sources = !matches!(self.revisions[..], [Revision::Release]);
            if let Some(external) = ws.externals.first().filter(|_| is_of_sources) {
                let problem = format!(
                    "{} is an external, so it has no commits and no checkout",
                    external.name
                );
                return Err(Error::request(problem));
            }
            for revision in &self.revisions {
                matrix.workspaces.push_mut(ws.clone()).revision = Some(revision.clone());
            }
        }
        Ok(matrix)
    }

    /// Before anything is built.
    fn check(&self, matrix: &Matrix) -> Result<()> {
        let mut trials = Vec::new();
        let mut has_mpi = false;
        for ws in &matrix.workspaces {
            let plan = ws.plan(ws.asked.goal)?;
            trials.extend(self.trials(ws, &plan)?);
            warn_of_idle_references(&plan);
            has_mpi |= self.mpi_flag.is_some() && plan.has_mpi();
        }
        if matrix.workspaces.is_empty() {
            Ok(())
        } else if trials.is_empty() {
            let help =
                "a recipe declares them under [benchmarks.NAME], and an MPI has `gather-scatter`";
            Err(Error::request("there is no such benchmark to run").help(help))
        } else if self.has_ranks && !trials.iter().any(|(_, trial)| trial.is_built_in()) {
            Err(Error::request(
                "--ranks would have no effect, because it is only for `gather-scatter`",
            )
            .help("a benchmark of a recipe has its own `ranks`"))
        } else if let Some(pattern) = self.campaign.idle_pattern(&trials) {
            Err(Error::request(format!(
                "--only {pattern} selects no benchmark"
            )))
        } else if let Some(flag) = self.mpi_flag.filter(|_| !has_mpi) {
            Err(Error::request(format!(
                "--{flag} would have no effect, because no package here is an MPI"
            )))
        } else {
            Ok(())
        }
    }

    fn submit(&self, asked: &Invocation, matrix: Matrix) -> Result<Submitted> {
        let awaited = RefCell::new(Vec::new());
        let submitted = submit(asked, matrix, &|ws, plan| {
            let trials = self.trials(ws, plan)?;
            awaited
                .borrow_mut()
                .extend(trials.iter().map(|(id, trial)| {
                    let work = Work::Bench(trial.clone().into()).to_string();
                    let job = (
                        plan.settings.host_group.clone(),
                        plan.items[*id].package.label(),
                        work,
                    );
                    (job, Awaited::new(plan, *id, trial))
                }));
            Ok(trials)
        })?;
        let sent = &submitted.newly_queued;
        for (_, result) in awaited
            .into_inner()
            .iter()
            .filter(|(job, _)| sent.contains(job))
        {
            result.store()?;
        }
        Ok(submitted)
    }

    fn run_here(&self, ws: &Workspace, built: &Packages, here: &mut Here) -> Result<()> {
        let asked = &ws.asked;
        let is_unbuilt = |plan: &Plan, id: ItemId| {
            built.lacks(
                &plan.items[id].package.label(),
                ws.settings.host_group.as_ref(),
            )
        };
        let plan = ws.plan(if asked.dry_run {
            asked.goal
        } else {
            Goal::Install
        })?;
        let mut unbuilt = plan
            .ids()
            .filter(|&id| plan.items[id].requested && is_unbuilt(&plan, id));
        if unbuilt.next().is_some() {
            // An old install may still be in its place.
            let attempt = ws.plan(Goal::Rebuild)?;
            for (id, trial) in self
                .trials(ws, &attempt)?
                .into_iter()
                .filter(|(id, _)| is_unbuilt(&attempt, *id))
            {
                bench::note_unbuilt(&attempt, id, &trial)?;
            }
        }
        for id in plan
            .ids()
            .filter(|&id| plan.items[id].requested && !is_unbuilt(&plan, id))
        {
            for trial in self.campaign.trials_of(&plan, id, ws.revision.as_ref())? {
                let subject = format!("{}: {}", plan.items[id].package.label(), trial.title());
                process::check_signal()?;
                if asked.dry_run {
                    print_aside(format!("would run {subject}"));
                    continue;
                }
                let on_activity = |what: &str| asked.printer.remark(what);
                let result = bench::run(&plan, id, &trial, None, asked.require_gpu, &on_activity);
                let checked =
                    result.and_then(|result| here.results.push_mut(result).check_references());
                if let Err(error) = checked.map_err(|error| error.about(subject)) {
                    print_aside(&error);
                    here.error.get_or_insert(error);
                }
            }
        }
        Ok(())
    }
}

/// A recipe may also be for other sites, so this is no error.
fn warn_of_idle_references(plan: &Plan) {
    let groups = &plan.settings.host_groups;
    let specs = plan
        .items
        .iter()
        .filter(|item| item.requested)
        .filter_map(|item| item.spec());
    for (name, benchmark) in specs
        .flat_map(|spec| &spec.benchmarks)
        .filter(|_| !groups.is_empty())
    {
        let idle = benchmark.references.iter().filter(|reference| {
            !groups
                .keys()
                .any(|group| reference.is_for_group(Some(group)))
        });
        for pattern in idle.filter_map(|reference| reference.host_group.as_ref()) {
            print_aside(format!(
                "warning: {name} has a reference for `{pattern}`, which is none of the host groups"
            ));
        }
    }
}

/// A name that no recipe has may be that of an MPI of the site's.
fn take_external_mpis(ws: &mut Workspace) -> Result<()> {
    for word in ws.asked.recipes.clone() {
        let Ok(name) = word.to_string_lossy().parse::<Name>() else {
            continue;
        };
        let mut found = host::declared(&ws.settings, &name)?;
        if found.is_empty() {
            found.extend(host::detect(&ws.settings, &name));
        }
        let is_mpi = |external: &External| {
            external
                .provides
                .iter()
                .chain([&external.name])
                .any(|name| &**name == "MPI")
        };
        found.retain(is_mpi);
        if !found.is_empty()
            && ws
                .catalog()?
                .open(std::slice::from_ref(&word), &Default::default())
                .is_err()
        {
            ws.asked.recipes.retain(|other| *other != word);
            ws.externals.extend(found);
        }
    }
    Ok(())
}

pub fn measure(asked: &Invocation, request: &Request) -> Result<Measurements> {
    let matrix = request.matrix(asked)?;
    request.check(&matrix)?;
    if asked.in_jobs {
        return Ok(Measurements {
            built: Built::InJobs(request.submit(asked, matrix)?),
            here: None,
        });
    }
    let packages = build_here(&matrix)?;
    let mut here = Here::default();
    for ws in &matrix.workspaces {
        process::check_signal()?;
        request.run_here(ws, &packages, &mut here)?;
    }
    Ok(Measurements {
        built: Built::Here(packages),
        here: Some(here),
    })
}
