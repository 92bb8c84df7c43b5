//! Benchmarks of an installed package, run by `rbuild bench` on this host or by a batch job.
//!
//! [`names`] lists those that a package has, and [`run`] carries out one [`Trial`]. Its result, a
//! [`Measured`], is kept by `store`, where [`compare`] and the reports read it. A [`Revision`] first
//! points a recipe at the commit to measure.

pub mod compare;
mod running;
mod store;
mod table;

pub use running::{Allocation, run};
pub use store::{Measured, Series, read_all};
pub use table::print_results;

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{Benchmark, GitCommit, Source, Spec};
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::Plan;
use rbuild_plan::settings::Glob;
use serde::{Deserialize, Serialize};

use crate::fetch;

/// The probe's kernels, which every MPI has as a benchmark.
const BUILT_IN: &str = "gather-scatter";

/// One benchmark to run on a package.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trial {
    pub benchmark: String,
    pub repeats: Option<u16>,
    /// The tag or branch by which the commit was asked for.
    pub reference: Option<String>,
}

/// What `rbuild bench` builds in place of a recipe as it stands.
#[derive(Debug, Clone, Default)]
pub struct Revision {
    pub reference: Option<String>,
    pub repository: Option<String>,
}

impl Revision {
    /// A commit, or a build whose folder CTest needs, gets a hidden module of its own.
    pub fn of(&self, spec: &Spec) -> Result<Spec> {
        let mut spec = spec.clone();
        spec.keeps_build = spec
            .benchmarks
            .values()
            .any(|benchmark| benchmark.ctest_label.is_some());
        let mut suffix = if spec.keeps_build {
            "-bench".to_owned()
        } else {
            String::new()
        };
        if let Some(reference) = &self.reference {
            let first_git = spec.sources.iter_mut().find_map(|source| {
                if let Source::Git(git) = source {
                    Some(git)
                } else {
                    None
                }
            });
            let of_recipe = first_git.as_ref().map(|git| git.repository.clone());
            let repository = self.repository.clone().or(of_recipe).ok_or_else(|| {
                Error::request(format!(
                    "{} has no git source to take a commit from",
                    spec.name
                ))
                .help("name one with --repository")
            })?;
            let commit = fetch::resolve_commit(&repository, reference)?;
            suffix = format!("-bench-g{}", &commit[..10]);
            match first_git {
                Some(git) => (git.repository, git.commit) = (repository, commit),
                None => {
                    spec.sources = vec![Source::Git(GitCommit {
                        repository,
                        commit,
                        into: None,
                    })]
                }
            }
        }
        spec.module.hidden |= !suffix.is_empty();
        spec.versionsuffix = format!("{}{suffix}", spec.versionsuffix)
            .parse()
            .map_err(Error::request)?;
        Ok(spec)
    }
}

fn declared<'a>(plan: &'a Plan, id: ItemId, name: &str) -> Option<&'a Benchmark> {
    let mut benchmarks = plan.items[id].spec()?.benchmarks.iter();
    benchmarks
        .find(|(declared_name, _)| ***declared_name == *name)
        .map(|(_, benchmark)| benchmark)
}

/// The item's benchmarks that a pattern selects; all of them if there is none.
pub fn names(plan: &Plan, id: ItemId, only: &[Glob]) -> Result<Vec<String>> {
    let Ok(instructions) = plan.planned_instructions(id) else {
        return Ok(Vec::new());
    };
    let mut names: Vec<String> = instructions
        .spec
        .benchmarks
        .keys()
        .map(ToString::to_string)
        .collect();
    if instructions.is_mpi() && declared(plan, id, BUILT_IN).is_none() {
        names.push(BUILT_IN.into());
    }
    names.retain(|name| only.is_empty() || only.iter().any(|pattern| pattern.selects(name)));
    let item = &plan.items[id];
    if !names.is_empty() && !item.stale.is_empty() {
        let error = Error::request(format!(
            "{} is stale, so its results would be filed under the wrong build",
            item.package.label()
        ));
        return Err(error
            .details([format!(
                "changed since it was installed: {}",
                item.stale.join(", ")
            )])
            .help("add --rebuild"));
    }
    Ok(names)
}

/// The nodes and the ranks that a benchmark takes, where a job can have `most_nodes`.
pub fn extent(plan: &Plan, id: ItemId, trial: &Trial, most_nodes: usize) -> (usize, usize) {
    let Some(benchmark) = declared(plan, id, &trial.benchmark) else {
        return (most_nodes.min(2), plan.settings.rank_count());
    };
    let nodes = benchmark.nodes.map_or(1, |nodes| nodes.get().into());
    (
        nodes,
        benchmark.ranks.map_or(nodes, |ranks| ranks.get().into()),
    )
}
