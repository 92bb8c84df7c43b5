//! Which benchmarks a plan has, and at which points.

use std::collections::BTreeMap;
use std::time::SystemTime;

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::spec::{Benchmark, Point, Source};
use rbuild_plan::plan::{ItemId, Plan};
use rbuild_plan::settings::Glob;
use rbuild_plan::sources::Locator;
use serde::{Deserialize, Serialize};

use super::Revision;
use crate::fetch::{Checkout, checkout_at};
use crate::process::Identity;

/// The probe's kernels, which every MPI has as a benchmark.
pub(super) const BUILT_IN: &str = "gather-scatter";
/// Runs get the caller's variables that start with this, with no `keep-env`.
const OPENMP: &str = "OMP_";

/// One call of `rbuild bench`.
pub struct Campaign<'a> {
    id: String,
    only: &'a [Glob],
    repeats: Option<u16>,
}

/// One benchmark to run on a package, at one point.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    pub benchmark: String,
    /// `None` for the probe's kernels, which take the hosts that they are given.
    point: Option<Point>,
    is_one_of_several: bool,
    pub repeats: Option<u16>,
    /// The tag or branch by which the commit was asked for.
    pub reference: Option<String>,
    pub(super) checkout: Option<Checkout>,
    pub(super) campaign: String,
    /// The caller's, for a job to have the same.
    pub(super) variables: BTreeMap<String, String>,
}

impl Trial {
    /// It tells a package's jobs apart, also where two references are one commit.
    pub fn title(&self) -> String {
        let mut title = self.benchmark.clone();
        title.extend(
            self.reference
                .iter()
                .map(|reference| format!(" of {reference}")),
        );
        let point = self.point.iter().filter(|_| self.is_one_of_several);
        title.extend(point.map(|point| format!(" ({point})")));
        title
    }

    pub fn is_built_in(&self) -> bool {
        self.point.is_none()
    }

    /// The probe's kernels spread over the `hosts` that there are.
    pub fn point(&self, plan: &Plan, hosts: usize) -> Point {
        let ranks = plan.settings.ranks.unwrap_or(plan.settings.rank_count());
        let of_kernels = || Point::of_ranks(hosts.min(ranks), ranks);
        self.point.clone().unwrap_or_else(of_kernels)
    }

    pub(super) fn declaration<'a>(&self, plan: &'a Plan, id: ItemId) -> Option<&'a Benchmark> {
        let mut benchmarks = plan.items[id].spec()?.benchmarks.iter();
        let found = benchmarks.find(|(name, _)| ***name == *self.benchmark);
        found.map(|(_, benchmark)| benchmark)
    }
}

impl<'a> Campaign<'a> {
    /// With no pattern in `only`, it takes all benchmarks.
    pub fn new(only: &'a [Glob], repeats: Option<u16>) -> Self {
        let caller = Identity::of_this_process();
        let mut id = files::sha256(format!("{caller} {:?}", SystemTime::now()));
        id.truncate(12);
        Self { id, only, repeats }
    }

    /// One of `only` that has selected none of these.
    pub fn idle_pattern(&self, trials: &[(ItemId, Trial)]) -> Option<&Glob> {
        let selects = |pattern: &Glob| {
            trials
                .iter()
                .any(|(_, trial)| pattern.selects(&trial.benchmark))
        };
        self.only.iter().find(|pattern| !selects(pattern))
    }

    /// Those of the plan's requests.
    pub fn trials(&self, plan: &Plan, revision: Option<&Revision>) -> Result<Vec<(ItemId, Trial)>> {
        let mut trials = Vec::new();
        for id in plan.ids().filter(|&id| plan.items[id].requested) {
            let of_item = self.trials_of(plan, id, revision)?;
            trials.extend(of_item.into_iter().map(|trial| (id, trial)));
        }
        Ok(trials)
    }

    pub fn trials_of(
        &self,
        plan: &Plan,
        id: ItemId,
        revision: Option<&Revision>,
    ) -> Result<Vec<Trial>> {
        let mut benchmarks = benchmarks_of(plan, id)?;
        let selects = |name: &str| self.only.iter().any(|pattern| pattern.selects(name));
        benchmarks.retain(|(name, _)| self.only.is_empty() || selects(name));
        if !benchmarks.is_empty() {
            refuse_if_stale(plan, id)?;
        }
        let common = Trial {
            repeats: self.repeats,
            reference: revision.and_then(Revision::reference).map(String::from),
            checkout: checkout_of(plan, id),
            campaign: self.id.clone(),
            variables: callers_variables(plan, id),
            ..Trial::default()
        };
        let mut trials = Vec::new();
        for (benchmark, points) in benchmarks {
            let is_one_of_several = points.len() > 1;
            trials.extend(points.into_iter().map(|point| Trial {
                benchmark: benchmark.clone(),
                point,
                is_one_of_several,
                ..common.clone()
            }));
        }
        Ok(trials)
    }
}

/// Each by its name, with its points.
fn benchmarks_of(plan: &Plan, id: ItemId) -> Result<Vec<(String, Vec<Option<Point>>)>> {
    let item = &plan.items[id];
    let mut benchmarks = Vec::new();
    for (name, benchmark) in item.spec().iter().flat_map(|spec| &spec.benchmarks) {
        let points = benchmark
            .points()
            .map_err(|(_, problem)| Error::request(problem).about(name))?;
        benchmarks.push((name.to_string(), points.into_iter().map(Some).collect()));
    }
    // The only externals that can be requested are MPIs.
    let is_mpi = item.spec().is_none()
        || plan
            .planned_instructions(id)
            .is_ok_and(|instructions| instructions.is_mpi());
    if is_mpi && benchmarks.iter().all(|(name, _)| name != BUILT_IN) {
        benchmarks.push((BUILT_IN.into(), vec![None]));
    }
    Ok(benchmarks)
}

fn refuse_if_stale(plan: &Plan, id: ItemId) -> Result<()> {
    let item = &plan.items[id];
    if item.stale.is_empty() {
        return Ok(());
    }
    let label = item.package.label();
    let problem = format!("{label} is stale, so its results would be filed under the wrong build");
    let changed = format!("changed since it was installed: {}", item.stale.join(", "));
    Err(Error::request(problem)
        .details([changed])
        .help("add --rebuild"))
}

fn checkout_of(plan: &Plan, id: ItemId) -> Option<Checkout> {
    let (spec, recipe) = plan.items[id].package.recipe()?;
    let locator = Locator::new(plan.settings_of(id), spec, recipe);
    spec.sources.iter().find_map(|source| match source {
        Source::Folder(folder) => checkout_at(&locator.original(folder)?),
        _ => None,
    })
}

fn callers_variables(plan: &Plan, id: ItemId) -> BTreeMap<String, String> {
    let mut variables = Environment::of_caller().0;
    variables.retain(|name, _| name.starts_with(OPENMP));
    variables.extend(plan.passed_variables(id));
    let of_group = &plan.settings.env;
    variables.retain(|name, _| of_group.keys().all(|set| **set != **name));
    variables
}
