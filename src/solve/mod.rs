//! From the requested specs to a graph of packages.
//!
//! A run-time graph holds one provider and one version of each name. Each build tool has a
//! run-time graph of its own, so tools may differ between packages. An installed package keeps
//! the dependencies that it was built with, because its module loads those.

mod by_module;
mod candidates;
mod explain;
mod hard;
mod package;
mod ranking;
mod reading_ahead;
mod search;
mod survey;
mod toolchains;
mod variants;

use std::collections::HashMap;
use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

pub use package::Package;
pub use survey::Survey;

use crate::error::{Error, Result};
use crate::recipe::{Catalog, Recipe};
use crate::settings::Settings;
use crate::spec::{ModuleName, Requirement, Spec, Toolchain};
use crate::toolchain::Anatomy;
use crate::tree::{Scheme, Tree};
use candidates::Candidates;
use search::{Options, Search, Verdict};

/// One package on the command line.
pub enum Request {
    Recipe { recipe: Arc<Recipe>, spec: Arc<Spec>, stance: Stance },
    Install(ModuleName),
}

/// What to make of an install that is already in a requested package's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stance {
    Keep,
    Replace,
    Inspect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Need {
    Run,
    Build,
}

/// What to make of an install's dependency that is no longer installed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gone {
    /// It has to be built again.
    Missing,
    Ignored,
}

/// For each module, those that it is to depend on where they are among the choices.
pub type Pins = HashMap<String, Vec<String>>;

#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    pub gone: Gone,
    pub pins: Option<&'a Pins>,
    /// Solve as for an empty tree, so that every build tool shows.
    pub ignores_installs: bool,
}

impl From<Gone> for Policy<'_> {
    fn from(gone: Gone) -> Self {
        Self { gone, pins: None, ignores_installs: false }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dependency {
    pub need: Need,
    pub requirement: Requirement,
}

/// Edges lead from a package to what it needs. There is no cycle.
pub struct Solution {
    pub graph: DiGraph<Package, Dependency>,
    pub requested: Vec<NodeIndex>,
    /// Those of the graph's toolchains, where modules are hierarchical.
    pub anatomies: HashMap<Toolchain, Arc<Anatomy>>,
}

pub fn solve<'a>(
    requests: &[Request],
    catalog: &Catalog,
    settings: &Settings,
    tree: &Tree,
    policy: impl Into<Policy<'a>>,
) -> Result<Solution> {
    let mut candidates = Candidates::new(catalog, settings, tree, policy.into());
    let roots = candidates.add_requests(requests)?;
    let solution = search(&mut candidates, &roots)?;
    if settings.module_scheme == Scheme::Hierarchical {
        for package in solution.graph.node_weights() {
            candidates.anatomy(package.toolchain())?;
        }
    }
    Ok(Solution { anatomies: candidates.anatomies, ..solution })
}

fn search(candidates: &mut Candidates, roots: &[candidates::Id]) -> Result<Solution> {
    // Requests share their dependencies where they can. Two versions of one package cannot.
    if roots.len() > 1 {
        let together = Options { one_graph: true, skip_missing: false };
        if let Ok(solution) = attempt(candidates, roots, together)? {
            return Ok(solution);
        }
    }
    let apart = Options { one_graph: false, skip_missing: false };
    match attempt(candidates, roots, apart)? {
        Ok(solution) => Ok(solution),
        Err(first) if first.is_knot() && !candidates.has_unmet_want() => {
            Err(first.into_error(candidates))
        }
        Err(first) => {
            // Going on past each missing recipe finds all of them, and any clash behind them.
            let all = attempt(candidates, roots, Options { skip_missing: true, ..apart })?;
            Err(all.err().unwrap_or(first).into_error(candidates))
        }
    }
}

fn attempt(
    candidates: &mut Candidates,
    roots: &[candidates::Id],
    options: Options,
) -> Result<Verdict> {
    if let Some(verdict) = Search::new(candidates, roots, options, None).run()? {
        return Ok(verdict);
    }
    match hard::solve(candidates, roots, options)? {
        Ok(hints) => {
            Search::new(candidates, roots, options, Some(hints)).run()?.ok_or_else(too_hard)
        }
        Err(problems) => Ok(Err(problems)),
    }
}

fn too_hard() -> Error {
    Error::request("no solution was found within the limit of steps")
        .help("narrow the widest version ranges")
}

impl Solution {
    /// What the first request gets for one of its own requirements.
    pub fn chosen_for_request(&self, need: Need, wanted: &Requirement) -> Option<&Package> {
        let mut edges = self.graph.edges(*self.requested.first()?);
        let as_written =
            |asked: &Requirement| Requirement { variants: Default::default(), ..asked.clone() };
        let edge = edges.find(|edge| {
            edge.weight().need == need && as_written(&edge.weight().requirement) == *wanted
        })?;
        Some(&self.graph[petgraph::visit::EdgeRef::target(&edge)])
    }
}
