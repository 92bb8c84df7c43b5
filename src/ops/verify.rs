//! `rbuild verify`: the checks of an installed module, or the ladder for any MPI.

use std::path::Path;
use std::time::Instant;

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::receipt::CheckResult;
use rbuild_plan::host;
use rbuild_plan::recipe::Catalog;

use super::{Workspace, building, naming};
use crate::build::{Outcome, Status};
use crate::output::{Listing, Verbosity, outcome::live_line, print_aside};
use crate::process;
use crate::verify;
use crate::verify::mpi::{self, LadderRun, Target};

/// `place` is the MPI's prefix or its `mpicc`.
pub fn mpi_at(ws: &Workspace, place: &Path, options: &mpi::Options) -> Result<Listing> {
    let place = std::path::absolute(place).on("find", place)?;
    let label = place.display().to_string();
    let subject = vec!["--mpi".into(), label.clone()];
    let mut environment = Environment::of_caller();
    mpi::set_up_intel_mpi(&place, &mut environment);
    climb(
        ws,
        &label,
        &Target::foreign(&place, environment, subject, options)?,
        options,
    )
}

/// One of rbuild's tree, or else one of the site's. `mpi_flag` is one that has an effect only on an MPI.
pub fn module(
    ws: &Workspace,
    name: &str,
    options: &mpi::Options,
    mpi_flag: Option<&str>,
) -> Result<Listing> {
    let Some(module) = naming::installed_module(ws, name)? else {
        return climb(ws, name, &site_module(ws, name, options)?, options);
    };
    let plan = ws.plan_checks(
        &[module],
        &Catalog::without_recipes(&ws.settings, ws.asked.abilities),
    )?;
    if let Some(flag) = mpi_flag.filter(|_| !plan.has_mpi()) {
        return Err(Error::request(format!(
            "--{flag} would have no effect, because {name} has no MPI in its graph"
        )));
    }
    Ok(Listing::done(&plan, building::execute(ws, &plan, options)?))
}

fn site_module(ws: &Workspace, module: &str, options: &mpi::Options) -> Result<Target> {
    let mut declared = ws.settings.externals.values();
    let declared = declared.find(|external| external.module.as_deref() == Some(module));
    let before = declared.map_or(&[][..], |external| &external.load_first);
    let edits = host::load_site_modules(before, module, &[], &ws.settings).map_err(|cause| {
        let name = module.split('/').next().and_then(|name| name.parse().ok());
        let known: Vec<String> = name
            .iter()
            .flat_map(|name| ws.tree.traces(name))
            .map(|m| m.to_string())
            .collect();
        let error = Error::request(format!(
            "{module} is not in {}, and Lmod cannot load it",
            ws.tree.modules().display()
        ));
        error
            .details(cause.details)
            .help("check --prefix and MODULEPATH")
            .suggest(module, known.iter().map(String::as_str))
    })?;
    let mut environment = ws.settings.clean_environment();
    // Only the module's own folders: the system's mpicc is not what the user asked about.
    let mut of_module = Environment::default();
    [&mut environment, &mut of_module]
        .into_iter()
        .for_each(|environment| environment.apply(&edits));
    let of_cray = || Some(Path::new(of_module.0.get("CRAY_MPICH_DIR")?).to_owned());
    let place = of_cray().or_else(|| of_module.which("mpicc"));
    environment.0.extend(
        declared
            .iter()
            .flat_map(|external| &external.env)
            .map(|(name, value)| (name.to_string(), value.clone())),
    );
    let place = place.ok_or_else(|| {
        Error::request(format!("the module {module} puts no mpicc on PATH"))
            .help("try --mpi PREFIX")
    })?;
    Target::foreign(&place, environment, vec![module.into()], options)
}

fn climb(ws: &Workspace, label: &str, target: &Target, options: &mpi::Options) -> Result<Listing> {
    process::catch_signals()?;
    let started = Instant::now();
    let mut outcome = Outcome::default();
    let on_activity = &|what: &str| ws.asked.printer.remark(format!("{label}: {what}"));
    let on_check = &|check: &CheckResult| {
        if ws.asked.printer.verbosity == Verbosity::Verbose {
            print_aside(live_line(label, check));
        }
    };
    outcome.absorb(
        LadderRun {
            target,
            settings: &ws.settings,
            options,
            on_activity,
            on_check,
        }
        .climb(&[], None)?,
    );
    outcome.time = started.elapsed();
    outcome.status =
        verify::verdict(&outcome.checks).map_or_else(Status::Failed, |()| Status::Done);
    outcome
        .failure()
        .into_iter()
        .for_each(|error| print_aside(error.clone().about(label)));
    Ok(Listing::foreign(label, outcome))
}
