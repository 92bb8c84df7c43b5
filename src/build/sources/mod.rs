//! Getting a package's sources, which happens ahead of its turn.

mod resolving;

pub use resolving::{resolution, resolve};

use std::path::PathBuf;
use std::sync::Once;

use rbuild_model::error::Result;
use rbuild_model::sharing::Readers;
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::{PartId, Source, Spec};
use rbuild_plan::plan::{ItemId, Plan};
use rbuild_plan::recipe::Recipe;
use rbuild_plan::sources::Locator;

use super::make;
use super::run::Run;
use crate::fetch::{self, Fetched};
use crate::process::Limits;
use crate::verify::capture_within;

/// The files of a build: those of each part in turn, and then what its resolver has packed.
pub struct Sources<'a> {
    spec: &'a Spec,
    pub all: Vec<Fetched>,
}

impl<'a> Sources<'a> {
    pub fn new(spec: &'a Spec, fetched: &[Fetched], resolved: Option<Fetched>) -> Self {
        Self {
            spec,
            all: fetched.iter().cloned().chain(resolved).collect(),
        }
    }

    /// The files of `part`, and all that follow them.
    pub fn starting_at(&self, part: PartId) -> &[Fetched] {
        let earlier = self.spec.part_ids().take_while(|&other| other != part);
        let first: usize = earlier
            .map(|other| self.spec.part(other).sources.len())
            .sum();
        self.all.get(first..).unwrap_or_default()
    }

    pub fn of(&self, part: PartId) -> &[Fetched] {
        self.starting_at(part)
            .get(..self.spec.part(part).sources.len())
            .unwrap_or_default()
    }

    pub fn resolved(&self) -> Option<&Fetched> {
        self.all.get(
            self.spec
                .parts()
                .map(|part| part.sources.len())
                .sum::<usize>(),
        )
    }
}

pub fn fetch(run: &Run, id: ItemId) -> Result<Vec<Fetched>> {
    let plan = run.plan;
    let switches = run.options.switches;
    let Some((spec, recipe)) = plan.items[id].package.recipe() else {
        return Ok(Vec::new());
    };
    if switches.keep_going && !switches.fetch_only {
        plan.check_one_buildable(id)?;
    }
    let all = make::fetch_ahead(run, id, spec, || {
        let fetched = download(run, id, spec, recipe);
        run.observer.idle(id);
        fetched
    })?;
    close_if_licensed(plan, id, all.iter().map(|fetched| &fetched.path)).map(|()| all)
}

/// Gives the licence group those of a package's sources that lie among the downloads, whoever has put them there.
pub fn close_if_licensed<'a>(
    plan: &Plan,
    id: ItemId,
    sources: impl Iterator<Item = &'a PathBuf>,
) -> Result<()> {
    let sharing = plan.sharing_of(id)?;
    let is_to_close = |path: &&PathBuf| {
        sharing.readers == Readers::Licensees
            && path.starts_with(&plan.settings.source_cache)
            && path.is_file()
    };
    sources
        .filter(is_to_close)
        .for_each(|path| sharing.apply_where_possible(path));
    Ok(())
}

fn download(run: &Run, id: ItemId, spec: &Spec, recipe: &Recipe) -> Result<Vec<Fetched>> {
    if host_serves(run.plan, spec) {
        return Ok(Vec::new());
    }
    let locator = Locator::new(run.plan.settings_of(id), spec, recipe);
    let on_download = |file: &str| run.observer.activity(id, &format!("download {file}"));
    // Crates come in hundreds, so they are announced once.
    let crates_announced = Once::new();
    let on_crate = |_: &str| crates_announced.call_once(|| on_download("crates"));

    let mut all = Vec::new();
    for source in spec.parts().flat_map(|part| &part.sources) {
        let announce: &dyn Fn(&str) = if source.is_vendored_crate() {
            &on_crate
        } else {
            &on_download
        };
        let fetched = fetch::fetch(&locator, source, announce)?;
        if let Source::Archive(archive) = source
            && archive.accepted().is_empty()
            && !archive.urls.is_empty()
        {
            let warning = format!(
                "{} has no checksum; its SHA-256 is {}",
                source.file_name(),
                fetched.sha256
            );
            run.observer.warning(id, &warning);
        }
        all.push(fetched);
    }
    if spec.conventions().files == Files::Fetched {
        for patch in spec.parts().flat_map(|part| &part.patches) {
            fetch::fetch_file(&locator, &locator.patch_as_download(patch), &on_download)?;
        }
    }
    // A build resolves later, when its dependencies are there to be seen.
    if run.options.switches.fetch_only {
        resolve(run.plan, id, &all, &on_download)?;
    }
    Ok(all)
}

/// Whether the host has what the package's components would build.
fn host_serves(plan: &Plan, spec: &Spec) -> bool {
    let test = plan
        .bare_block(spec)
        .and_then(|(block, context)| block.host_test(&context));
    test.is_some_and(|test| {
        let mut command = plan.settings.clean_environment().command(&test.program);
        command.args(&test.args).envs(test.env);
        capture_within(&mut command, Limits::default())
            .ended
            .is_ok()
    })
}
