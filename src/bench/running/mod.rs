//! One trial's runs on an installed package. `command` runs what a recipe declares, and `kernels`
//! the probe's own benchmark.

mod caliper;
mod command;
mod ctest;
mod description;
mod installed;
mod kernels;

use rbuild_model::error::{Error, Result};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::Benchmark;
use rbuild_plan::plan::{ItemId, Plan};

use super::store::Bounds;
use super::{Measured, Series, Trial};
use crate::build::ResumePoint;
use crate::{process, publish, secrets};
use command::Command;
use description::describe;

const USUAL_REPEATS: u16 = 5;

/// The whole nodes that a batch job has.
pub struct Allocation {
    pub nodes: usize,
    pub hosts: Vec<String>,
    pub cores_per_rank: usize,
}

/// Which run of a trial this is.
#[derive(Clone, Copy)]
enum Turn {
    WarmUp(u16),
    Counted(u16),
}

impl std::fmt::Display for Turn {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::WarmUp(number) => write!(f, "warm-up {number}"),
            Self::Counted(number) => write!(f, "run {number}"),
        }
    }
}

/// Stores the result. A run that fails, or that lacks a figure, is stored as a failure.
pub fn run(
    plan: &Plan,
    id: ItemId,
    trial: &Trial,
    allocation: Option<&Allocation>,
    require_gpu: bool,
    on_activity: &dyn Fn(&str),
) -> Result<Measured> {
    process::catch_signals()?;
    let receipt = plan.items[id].package.receipt();
    let module = Vec::from_iter(receipt.map(|receipt| receipt.spec.module_name()));
    let _held = publish::use_all(plan.tree, &module, &|_| Ok(()))?;
    let mut result = describe(plan, id, trial, allocation);
    let nodes = result.point.nodes;
    if allocation.is_none() && nodes > result.hosts.len() {
        return Err(Error::failure(format!("it needs {nodes} nodes"))
            .help("add --job, or name them with --hosts"));
    }
    plan.tree.sharing.create_folder(&result.folder)?;

    let benchmark = trial.declaration(plan, id);
    let measured = match benchmark {
        Some(benchmark) => Command::new(plan, id, trial, benchmark).and_then(|command| {
            let run_once = |result: &mut Measured, turn| command.run(result, turn);
            let mut run_all = || repeat(trial, Some(benchmark), &mut result, on_activity, run_once);
            match command.kept_build_folder() {
                Some(folder) => ResumePoint::overlooking(folder, run_all)?,
                None => run_all()?,
            }
            attach_references(benchmark, &mut result)
        }),
        None => repeat(trial, None, &mut result, on_activity, |_, _| {
            kernels::run(plan, id, require_gpu)
        }),
    };
    process::check_signal()?;
    if let Err(error) = &measured {
        result.figures.clear();
        result.failure = Some(secrets::hide(&error.message).into());
    }
    result.save()?;
    measured.map(|()| result)
}

/// Stores a failure, so that a comparison tells why it has no result.
pub fn note_unbuilt(plan: &Plan, id: ItemId, trial: &Trial) -> Result<()> {
    let result = Measured {
        failure: Some("it did not build".into()),
        ..describe(plan, id, trial, None)
    };
    plan.tree.sharing.create_folder(&result.folder)?;
    result.save()
}

/// What stands in for a job's result until it has stored one.
pub struct Awaited(Measured, Sharing);

impl Awaited {
    pub fn new(plan: &Plan, id: ItemId, trial: &Trial) -> Self {
        let result = Measured {
            failure: Some("its job has not ended, or it or its build has failed".into()),
            awaits_job: true,
            ..describe(plan, id, trial, None)
        };
        Self(result, plan.tree.sharing)
    }

    pub fn store(&self) -> Result<()> {
        let Self(result, sharing) = self;
        sharing.create_folder(&result.folder)?;
        result.save()
    }
}

fn repeat(
    trial: &Trial,
    benchmark: Option<&Benchmark>,
    result: &mut Measured,
    on_activity: &dyn Fn(&str),
    run_once: impl Fn(&mut Measured, Turn) -> Result<Vec<Series>>,
) -> Result<()> {
    let subject = format!("{}: {}", result.module, trial.title());
    for number in 1..=benchmark
        .and_then(|benchmark| benchmark.warm_up)
        .unwrap_or(0)
    {
        on_activity(&format!("{subject}, {}", Turn::WarmUp(number)));
        run_once(result, Turn::WarmUp(number))?;
    }
    let of_recipe = benchmark.and_then(|benchmark| Some(benchmark.repeats?.get()));
    let repeats = trial.repeats.or(of_recipe).unwrap_or(USUAL_REPEATS);
    for number in 1..=repeats {
        on_activity(&format!("{subject}, run {number} of {repeats}"));
        for figure in run_once(result, Turn::Counted(number))? {
            let mut known = result.figures.iter_mut();
            match known.find(|known| known.name == figure.name) {
                Some(known) => known.samples.extend(figure.samples),
                None => result.figures.push(figure),
            }
        }
    }
    Ok(())
}

fn attach_references(benchmark: &Benchmark, result: &mut Measured) -> Result<()> {
    for (name, reference) in benchmark.references_at(&result.point, result.host_group.as_deref()) {
        let figure = result.figures.iter_mut().find(|figure| figure.name == name);
        let absent = || {
            Error::failure(format!(
                "it has a reference for `{name}`, and no such figure"
            ))
        };
        let [least, most] = reference.bounds();
        figure.ok_or_else(absent)?.reference = Some(Bounds {
            value: reference.value,
            least,
            most,
        });
    }
    Ok(())
}
