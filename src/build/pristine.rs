//! A package's sources as a build has them before it configures, to compare edited ones with.

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::plan::{Plan, Unpacked};

use super::confinement::Confinement;
use super::package::Work;
use super::steps::Steps;
use super::{Observer, Options, Run};

/// Unpacks and patches them. The plan's build path has to be a scratch folder.
pub fn pristine_sources(plan: &Plan, index: usize, observer: &dyn Observer) -> Result<Unpacked> {
    let (spec, recipe) =
        plan.items[index].package.recipe().ok_or_else(|| Error::failure("it has no recipe"))?;
    let mpi = Default::default();
    let run =
        Run::new(plan, Options { switches: Default::default(), mpi: &mpi, log: None }, observer)?;
    let (sources, prefix) = (run.fetch(index)?, plan.settings.buildpath.join(".prefix/empty"));
    files::create_folder(&prefix)?;
    let work = Work::new(&run, index, Some(prefix))?;
    let confinement = Confinement::new(&work.instructions)?;
    let mut steps = Steps::open(&run, index, &work.instructions, &sources, &confinement)?;
    steps.prepare_environment()?;
    steps.prepare_sources(spec, 0, recipe)?;
    Ok(steps.state.unpacked.take().unwrap_or_default())
}
