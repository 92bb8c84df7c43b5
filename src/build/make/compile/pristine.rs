//! A package's sources as a build has them before it configures, to compare edited ones with.

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::spec::PartId;
use rbuild_plan::plan::{ItemId, Plan, Stage, Step, Unpacked};

use super::runner::Runner;
use crate::build::commands::Confinement;
use crate::build::folder::BuildFolder;
use crate::build::resume::{self, Reuse};
use crate::build::run::Run;
use crate::build::sources::{self, Sources};
use crate::build::work::Work;
use crate::build::{Observer, Options, Switches};
use crate::verify::mpi;

/// Unpacks and patches them. The plan's build path has to be a scratch folder.
pub fn pristine_sources(plan: &Plan, id: ItemId, observer: &dyn Observer) -> Result<Unpacked> {
    let options = Options {
        switches: Switches::default(),
        mpi: &mpi::Options::default(),
        log: None,
    };
    let no_groups = crate::build::GroupLocks::default();
    let run = Run::new(plan, options, observer, &no_groups)?;
    let fetched = sources::fetch(&run, id)?;
    let prefix = plan.settings.buildpath.join(".prefix/empty");
    files::create_folder(&prefix)?;
    let work = Work::new(&run, id, Some(prefix))?;
    let confinement = Confinement::new(&work.instructions)?;
    let state = resume::take_up(&work, &fetched, Reuse::AfterFailure)?;
    let folder = BuildFolder::open(&work, &confinement, state)?;
    let mut runner = Runner::new(
        &work,
        folder,
        Sources::new(work.instructions.spec, &fetched, None),
    );

    let first_pass = |step| Stage {
        set: 0,
        part: PartId::Main,
        round: 0,
        step,
    };
    runner.load_set(0, None)?;
    runner.unpack(first_pass(Step::Unpack))?;
    runner.apply_patches(first_pass(Step::Patch))?;
    Ok(runner.folder.state.unpacked.take().unwrap_or_default())
}
