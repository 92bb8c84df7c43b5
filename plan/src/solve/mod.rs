//! From the requested specs to a graph of packages, which a plan then puts in order.
//!
//! A run-time graph holds one provider and one version of each name; each build tool has its own. An
//! install keeps the dependencies that it was built with, because its module loads those.
//! The [`Solver`] collects the `candidates` for each requirement, and `ranking` sorts them. `search`
//! picks among them. Where it thrashes, `learning` guides it, and where it fails, `explain` says why.

mod by_module;
mod candidates;
mod explain;
mod generation;
mod handing_over;
mod inferring;
mod learning;
mod losers;
mod package;
mod ranking;
mod reading_ahead;
mod recalling;
mod requests;
mod search;
mod toolchains;
mod variants;

pub use candidates::Solver;
pub use losers::Loser;
pub use package::Package;
pub use recalling::Recalled;

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::Arc;

use petgraph::graph::{DiGraph, NodeIndex};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{External, Receipt};
use rbuild_model::spec::{ModuleName, ModulePlace, Requirement, Spec, Toolchain};
use serde::{Deserialize, Serialize};

use crate::naming::Scheme;
use crate::recipe::Recipe;
use crate::toolchain::Composition;
use search::{Options, Search, Verdict};

/// One package on the command line.
pub enum Request {
    Recipe {
        recipe: Arc<Recipe>,
        spec: Arc<Spec>,
        if_installed: IfInstalled,
    },
    Install(ModuleName),
    /// An install that is not the live one.
    Receipt(Arc<Receipt>),
    External(Box<External>),
}

/// What to make of an install that is already in a requested package's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfInstalled {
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
pub enum LostDependencies {
    Rebuild,
    Ignore,
}

/// For each module, those that it is to depend on where they are among the choices.
pub type Pins = HashMap<String, Vec<String>>;

/// The key in [`Pins`] for each module that has no entry of its own.
pub const ANY_MODULE: &str = "*";

#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    pub lost_dependencies: LostDependencies,
    pub pins: Option<&'a Pins>,
    /// Solve as for an empty tree, so that every build tool shows.
    pub ignores_installs: bool,
    /// What a lock file has without a recipe. These count even where installs are ignored.
    pub pinned_externals: Option<&'a BTreeSet<String>>,
}

impl Policy<'_> {
    /// Whether what the tree holds under this name has to be overlooked.
    fn overlooks(&self, module: &ModuleName) -> bool {
        self.ignores_installs
            && !self
                .pinned_externals
                .is_some_and(|all| all.contains(&module.to_string()))
    }

    fn overlooks_external(&self, external: &External) -> bool {
        let adopted = external.adopted.as_ref();
        adopted.is_some_and(|adopted| adopted.foreign.is_in_tree && self.overlooks(&adopted.module))
    }
}

impl From<LostDependencies> for Policy<'_> {
    fn from(lost_dependencies: LostDependencies) -> Self {
        Self {
            lost_dependencies,
            pins: None,
            ignores_installs: false,
            pinned_externals: None,
        }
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
    /// The requested packages that nobody has named, and that only have to be built again.
    pub taken_along: BTreeSet<ModuleName>,
    /// What each of the graph's toolchains is made of, where modules are hierarchical.
    pub compositions: HashMap<Toolchain, Arc<Composition>>,
    /// The places of modules that another tool has told.
    pub places: HashMap<ModuleName, ModulePlace>,
    /// For the packages that are installed, or that replace an install.
    pub recalled: HashMap<ModuleName, Recalled>,
    /// Whether it has ignored the installs, so that nothing can be built by it.
    pub is_for_empty_tree: bool,
}

impl Solver<'_> {
    pub fn solve(mut self, requests: &[Request]) -> Result<Solution> {
        let roots = self.add_requests(requests)?;
        let solution = search(&mut self, &roots)?;
        // A package that is named, or named exactly, was not chosen among others.
        for package in solution.graph.node_weights() {
            if let Some(reason) = package.conflict() {
                return Err(Error::request(format!(
                    "{} cannot be built: {reason}",
                    package.label()
                ))
                .help("choose another version, variant or toolchain"));
            }
        }
        if self.settings.module_naming_scheme == Scheme::Hierarchical {
            for package in solution.graph.node_weights() {
                self.composition(package.toolchain())?;
            }
        }
        let places = self
            .places
            .into_iter()
            .map(|(module, known)| (module, known.place))
            .collect();
        Ok(Solution {
            compositions: self.compositions,
            places,
            recalled: self.memory.by_module,
            is_for_empty_tree: self.policy.ignores_installs,
            ..solution
        })
    }
}

fn search(solver: &mut Solver, roots: &[candidates::Id]) -> Result<Solution> {
    // Requests share their dependencies where they can. Two versions of one package cannot.
    if roots.len() > 1 {
        let together = Options {
            one_graph: true,
            skip_missing: false,
        };
        if let Ok(solution) = attempt(solver, roots, together)? {
            return Ok(solution);
        }
    }
    let apart = Options {
        one_graph: false,
        skip_missing: false,
    };
    match attempt(solver, roots, apart)? {
        Ok(solution) => Ok(solution),
        Err(first) if first.is_contradiction() && !solver.has_unmet_want() => {
            Err(first.into_error(solver))
        }
        Err(first) => {
            // Going on past each missing recipe finds all of them, and any clash behind them.
            let all = attempt(
                solver,
                roots,
                Options {
                    skip_missing: true,
                    ..apart
                },
            )?;
            Err(all.err().unwrap_or(first).into_error(solver))
        }
    }
}

fn attempt(solver: &mut Solver, roots: &[candidates::Id], options: Options) -> Result<Verdict> {
    if let Some(verdict) = Search::new(solver, roots, options, None).run()? {
        return Ok(verdict);
    }
    match learning::solve(solver, roots, options)? {
        Ok(hints) => Search::new(solver, roots, options, Some(hints))
            .run()?
            .ok_or_else(too_hard),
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
        let as_written = |asked: &Requirement| Requirement {
            variants: Default::default(),
            ..asked.clone()
        };
        let edge = edges.find(|edge| {
            edge.weight().need == need && as_written(&edge.weight().requirement) == *wanted
        })?;
        Some(&self.graph[petgraph::visit::EdgeRef::target(&edge)])
    }
}
