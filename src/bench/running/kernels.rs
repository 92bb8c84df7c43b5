//! The probe's gather and scatter kernels, on an MPI of the tree or of the site.

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{External, Target};
use rbuild_model::spec::Better;
use rbuild_plan::plan::{ItemId, Plan, Provided};
use rbuild_probe::protocol::Work;

use super::installed::Installed;
use crate::bench::Series;
use crate::verify::{self, mpi};

/// Stands for the command. It has to change with what the kernels time, to keep their figures apart.
pub const METHOD: &str = "the probe's kernels, with an index loaded for each element";

/// Each pattern's bandwidth for the median rank.
pub fn run(plan: &Plan, id: ItemId, require_gpu: bool) -> Result<Vec<Series>> {
    let only = [false, true].map(|on_device| glob::Pattern::new(&Work::Benchmark.name(on_device)));
    let options = mpi::Options {
        only: only.into_iter().flatten().collect(),
        benchmark: Some(Default::default()),
        require_gpu,
        ..Default::default()
    };
    let package = &plan.items[id].package;
    let climb = match package.target() {
        Target::External(external) => Some(climb_external(plan, id, &external, &options)?),
        Target::Module(_) => {
            Installed::new(plan, id)?
                .subject()
                .climb(&options, &[], &|_| {}, &|_| {})?
        }
    };
    let (checks, measurements) = climb
        .map(|climb| (climb.checks, climb.measurements))
        .unwrap_or_default();
    verify::verdict(&checks)?;
    if measurements.is_empty() {
        let why = checks
            .into_iter()
            .filter(|check| check.name == "mpi.launch")
            .map(|check| check.detail);
        return Err(Error::failure("the probe measured nothing").details(why));
    }
    let series = measurements.into_iter().map(|found| {
        let name = format!("{} {} {}", found.place, found.kernel, found.name);
        Series::single(&name, "MB/s", Better::Higher, found.median)
    });
    Ok(series.collect())
}

fn climb_external(
    plan: &Plan,
    id: ItemId,
    external: &External,
    options: &mpi::Options,
) -> Result<mpi::Climb> {
    let provided = Provided::actual(plan, id)?;
    let mut environment = mpi::job_variables();
    environment.0.extend(plan.settings.clean_environment().0);
    environment.apply(&provided.environment);
    let declared = external.env.iter();
    environment
        .0
        .extend(declared.map(|(name, value)| (name.to_string(), value.clone())));
    let place = provided.root.or_else(|| environment.which("mpicc"));
    let place = place.ok_or_else(|| Error::failure("its module puts no mpicc on PATH"))?;
    let subject = match &external.module {
        Some(module) => vec![module.clone()],
        None => vec!["--mpi".into(), place.display().to_string()],
    };
    let run = mpi::LadderRun {
        target: &mpi::Target::foreign(&place, environment, subject, options)?,
        settings: plan.settings,
        options,
        on_activity: &|_| {},
        on_check: &|_| {},
    };
    run.climb(&[], None)
}
