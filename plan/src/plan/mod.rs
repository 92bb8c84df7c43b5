//! The plan: the solved graph in build order, with what is to be done to each package.
//!
//! [`Plan::new`] gives each [`Item`] its [`Task`], and the `inputs` that are its identity. For a build,
//! [`Instructions`] then has the places, variables, commands, checks and module. `-x` prints them and a
//! build carries them out, so the two cannot differ. [`Frozen`] is a plan as a batch job reads it.

mod access;
mod circumstances;
pub mod coverage;
mod frozen;
mod gaps;
mod gpu_targets;
mod inputs;
mod instructions;
mod joint;
mod loading;
mod module;
mod pass;
mod provided;
mod restoring;
mod sets;
mod targets;
mod variables;

pub use frozen::Frozen;
pub use inputs::{extension_inputs, is_extension_input};
pub use instructions::Instructions;
pub use pass::{Pass, Step, Unpacked, extension_folder};
pub use provided::Provided;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use petgraph::graph::NodeIndex;
use petgraph::visit::{DfsPostOrder, EdgeRef};
use rbuild_model::cache_entry::UsableEntry;
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{Address, Inputs, Link, Receipt, Resolution};
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::{Name, Spec, Toolchain, Version};
use serde::{Deserialize, Serialize};

use crate::recipe::{Abilities, Gap};
use crate::settings::Settings;
use crate::solve::{Dependency, IfInstalled, LostDependencies, Need, Package, Solution};
use crate::toolchain::Composition;
use crate::tree::Tree;

/// Whether these can build a package does not depend on its dependencies.
const GENERIC_BLOCKS: [&str; 7] =
    ["Bundle", "CMakeMake", "Commands", "ConfigureMake", "MakeCp", "MesonNinja", "Tarball"];

/// Whether a recipe has a native block that looks at its graph.
fn has_specific_block(spec: &Spec) -> bool {
    !spec.conventions().may_have_gaps && !GENERIC_BLOCKS.contains(&&*spec.easyblock)
}

/// What the user asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Goal {
    Install,
    Rebuild,
    ModuleOnly,
    SanityCheckOnly,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Act,
    /// Items may then have no inputs.
    Show,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    External,
    Keep,
    Build,
    /// Install it from a binary cache.
    Restore,
    /// Check the install, then write its module.
    Module,
    Check,
    /// Check a build that was held back, then publish it.
    Accept,
}

pub struct Item {
    pub package: Package,
    pub task: Task,
    pub requested: bool,
    /// Whether it is built again for another's sake. It then stays as hidden or as unasked for as it is.
    pub is_taken_along: bool,
    /// The group of builds that it is published together with.
    pub joint: Option<usize>,
    /// That of its module, if it has one.
    pub address: Option<Address>,
    /// Each with the position of its item, which comes earlier in the plan.
    pub dependencies: Vec<(Dependency, usize)>,
    /// For an install, the ones that it was built from.
    pub inputs: Inputs,
    /// The inputs that have changed since it was installed.
    pub stale: Vec<String>,
    /// What a binary cache has for it.
    pub cached: Option<Box<UsableEntry>>,
    /// What a lock file wants its resolver to choose.
    pub pinned: Option<Resolution>,
    gaps: OnceLock<Vec<Gap>>,
}

/// Dependencies come before their dependents.
pub struct Plan<'a> {
    pub settings: &'a Settings,
    pub abilities: &'static Abilities,
    pub tree: &'a Tree,
    pub goal: Goal,
    pub items: Vec<Item>,
    /// Where the modules of joint builds lie until they are published.
    pub staged_modules: Option<std::path::PathBuf>,
    compositions: HashMap<Toolchain, Arc<Composition>>,
    system_gcc: OnceLock<Option<Version>>,
}

impl Task {
    pub fn installs(self) -> bool {
        matches!(self, Self::Build | Self::Restore)
    }

    pub fn is_idle(self) -> bool {
        matches!(self, Self::Keep | Self::External)
    }
}

impl Goal {
    pub fn if_installed(self) -> IfInstalled {
        match self {
            Self::Install => IfInstalled::Keep,
            Self::Rebuild => IfInstalled::Replace,
            Self::ModuleOnly | Self::SanityCheckOnly => IfInstalled::Inspect,
        }
    }

    /// A check reports a dependency that is gone, where a build has to bring it back.
    pub fn lost_dependencies(self) -> LostDependencies {
        if self == Self::SanityCheckOnly {
            LostDependencies::Ignore
        } else {
            LostDependencies::Rebuild
        }
    }
}

impl Item {
    /// Whether it is in the plan for its own sake.
    pub fn is_root(&self) -> bool {
        self.requested || self.is_taken_along
    }

    pub fn needs(&self, need: Need) -> impl DoubleEndedIterator<Item = usize> {
        self.dependencies
            .iter()
            .filter(move |(dependency, _)| dependency.need == need)
            .map(|&(_, at)| at)
    }

    /// What its recipe says today, or else what it was built from. `None` for an external.
    pub fn spec(&self) -> Option<&Spec> {
        self.package.recipe().map(|(spec, _)| spec).or(self.package.facts().ok())
    }
}

impl<'a> Plan<'a> {
    pub fn new(
        solution: &Solution,
        (goal, purpose): (Goal, Purpose),
        settings: &'a Settings,
        abilities: &'static Abilities,
        tree: &'a Tree,
    ) -> Result<Self> {
        let mut plan = Self {
            settings,
            abilities,
            tree,
            goal,
            items: ordered_items(solution),
            staged_modules: None,
            compositions: solution.compositions.clone(),
            system_gcc: OnceLock::new(),
        };
        // With no install to compare with, and no CPU target to choose, nothing shown depends on it.
        if purpose == Purpose::Show
            && settings.host_group.is_none()
            && plan.items.iter().all(|item| item.package.receipt().is_none())
        {
            plan.system_gcc = None.into();
        }
        let mut is_hidden: Vec<bool> =
            plan.items.iter().map(|item| item.requested && settings.hides_requests).collect();
        for (dependency, at) in plan.items.iter().flat_map(|item| &item.dependencies) {
            is_hidden[*at] |= dependency.requirement.hidden && !plan.items[*at].requested;
        }
        let mut in_use = vec![false; plan.items.len()];
        for (index, item) in plan.items.iter().enumerate().rev() {
            in_use[index] |= item.is_root();
            if in_use[index] {
                item.needs(Need::Run).for_each(|dependency| in_use[dependency] = true);
            }
        }
        let (needs_inputs, mut hashes) = (plan.needs_inputs(purpose), Vec::new());
        for (index, in_use) in in_use.into_iter().enumerate() {
            plan.items[index].address = plan.address(index, is_hidden[index], &solution.places);
            plan.items[index].task = plan.task(index, in_use);
            if needs_inputs[index] {
                (plan.items[index].inputs, plan.items[index].stale) =
                    inputs::assess(&plan, index, &hashes)?;
            }
            hashes.push(plan.items[index].inputs.hash());
        }
        if matches!(goal, Goal::ModuleOnly | Goal::SanityCheckOnly) {
            plan.drop_unbuilt_tools();
        }
        plan.check_builds()?;
        Ok(plan)
    }

    /// To be shown, an easyconfig needs them only to tell whether an install over it is stale. A
    /// native recipe's also show its faults, such as a missing patch.
    fn needs_inputs(&self, purpose: Purpose) -> Vec<bool> {
        let own = |item: &Item| {
            purpose == Purpose::Act
                || item.package.receipt().is_some()
                || item.spec().is_none_or(|spec| spec.conventions().files == Files::BesideRecipe)
        };
        let mut needed: Vec<bool> = self.items.iter().map(own).collect();
        for (index, item) in self.items.iter().enumerate().rev() {
            if needed[index] {
                item.dependencies.iter().for_each(|&(_, at)| needed[at] = true);
            }
        }
        needed
    }

    /// Joined by commas. For an install, those that it was built for.
    pub fn gpu_targets(&self, index: usize) -> String {
        let item = &self.items[index];
        let planned =
            || item.spec().map(|spec| gpu_targets::gpu_targets(self, index, spec).joined());
        item.inputs.0.get("GPU targets").cloned().or_else(planned).unwrap_or_default()
    }

    /// `in_use` is whether loading the requested modules loads this one.
    fn task(&self, index: usize, in_use: bool) -> Task {
        let item = &self.items[index];
        match &item.package {
            Package::Foreign { .. } if self.goal == Goal::SanityCheckOnly => return Task::Check,
            Package::Foreign { .. } => return Task::Module,
            package if package.adopted().is_some_and(|adopted| adopted.foreign.is_in_tree) => {
                return Task::Keep;
            }
            Package::External(_) => return Task::External,
            _ => {}
        }
        let is_installed = item.package.receipt().is_some();
        match self.goal {
            Goal::SanityCheckOnly if in_use => Task::Check,
            Goal::SanityCheckOnly => Task::Keep,
            Goal::ModuleOnly if in_use && (item.requested || !is_installed) => Task::Module,
            Goal::ModuleOnly if !in_use => Task::Keep,
            _ if !is_installed => Task::Build,
            _ if item
                .package
                .receipt()
                .is_some_and(|receipt| self.is_published(index, receipt)) =>
            {
                Task::Keep
            }
            _ => Task::Module,
        }
    }

    /// Whether the install has the module that these settings call for.
    pub fn is_published(&self, index: usize, receipt: &Receipt) -> bool {
        let address = self.items[index].address.as_ref();
        address.is_some_and(|address| {
            receipt.module_at(address, self.settings.module_syntax).is_some()
        }) && self.tree.is_published(receipt)
    }

    /// A run that builds nothing has no use for the tools that a build would need.
    fn drop_unbuilt_tools(&mut self) {
        self.retain(|_, item| {
            !(item.task == Task::Keep && matches!(item.package, Package::New { .. }))
        });
    }

    fn retain(&mut self, is_kept: impl Fn(usize, &Item) -> bool) {
        let mut positions = Vec::new();
        for (index, mut item) in std::mem::take(&mut self.items).into_iter().enumerate() {
            let stays = is_kept(index, &item);
            positions.push(stays.then_some(self.items.len()));
            let kept =
                item.dependencies.into_iter().filter_map(|(edge, at)| Some((edge, positions[at]?)));
            item.dependencies = kept.collect();
            self.items.extend(stays.then_some(item));
        }
    }

    /// Finds what would stop a build before the first one starts.
    fn check_builds(&self) -> Result<()> {
        for (index, item) in
            self.items.iter().enumerate().filter(|(_, item)| item.task == Task::Build)
        {
            let Some((spec, recipe)) = item.package.recipe() else { continue };
            // An easyconfig can be planned whatever it needs for a build.
            if !spec.conventions().may_have_gaps && !self.has_steps_in_any_graph(spec) {
                self.check_steps(index).map_err(|error| error.about(&recipe.origin))?;
            }
            if !self.may_replace(index)
                && let Some(path) = self.tree.foreign_files(&spec.module_name())
                && self.gaps(index).is_empty()
            {
                return Err(Error::request(format!("rbuild did not install {}", path.display()))
                    .help(format!(
                        "move it away, or replace it: rbuild {} --rebuild",
                        recipe.origin.file_name()
                    )));
            }
        }
        Ok(())
    }

    /// Spares the work on its whole closure, with which a plan's time would grow quadratically.
    fn has_steps_in_any_graph(&self, spec: &Spec) -> bool {
        let (cx, block) =
            (&Default::default(), instructions::block(self, spec, &Default::default()));
        GENERIC_BLOCKS.contains(&&*spec.easyblock)
            && block.is_ok_and(|block| {
                [block.configure(cx), block.build(cx), block.test(cx), block.install(cx)]
                    .iter()
                    .all(std::result::Result::is_ok)
            })
    }

    fn check_steps(&self, index: usize) -> Result<()> {
        let instructions = self.planned_instructions(index)?;
        let check = |(part, round)| {
            instructions.pass(part, round, &instructions.expected_sources(part))?.steps().map(drop)
        };
        instructions.passes().into_iter().try_for_each(check)
    }

    /// Has each installed MPI checked again, where it would only have been kept.
    pub fn recheck_mpi(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.task == Task::Keep) {
            if item.package.receipt().is_some_and(|receipt| receipt.ladder.is_some()) {
                item.task = Task::Check;
            }
        }
    }

    /// The items whose build ends with the ladder.
    pub fn mpis_to_build(&self) -> impl Iterator<Item = usize> {
        // This spares most packages the work on their whole graph.
        let may_be_mpi = |spec: &Spec| {
            spec.sanity.mpi || spec.block().contains("MPI") || has_specific_block(spec)
        };
        (0..self.items.len()).filter(move |&at| {
            self.items[at].task == Task::Build
                && self.items[at].spec().is_some_and(may_be_mpi)
                && self.planned_instructions(at).is_ok_and(|instructions| instructions.is_mpi())
        })
    }

    pub fn may_replace(&self, index: usize) -> bool {
        self.goal == Goal::Rebuild && self.items[index].is_root()
    }

    /// The instructions as far as they can be known before the dependencies exist.
    pub fn planned_instructions(&self, index: usize) -> Result<Instructions<'_>> {
        Instructions::new(self, index, &|at| Ok(Provided::expected(self, at)))
    }

    /// All that loading the module of `index` loads, dependencies first.
    pub fn run_closure(&self, index: usize) -> Vec<usize> {
        let mut included = vec![false; index];
        self.items[index].needs(Need::Run).for_each(|at| included[at] = true);
        for current in (0..index).rev() {
            if included[current] {
                self.items[current].needs(Need::Run).for_each(|at| included[at] = true);
            }
        }
        (0..index).filter(|&at| included[at]).collect()
    }

    /// The run-time dependencies of `index` that are left to the host.
    pub fn filtered(&self, index: usize) -> Vec<Name> {
        match &self.items[index].package {
            Package::External(_) | Package::Foreign { .. } => Vec::new(),
            Package::Installed { receipt, .. } => receipt.filtered.clone(),
            Package::New { spec, .. } => {
                let left = spec.dependencies.iter().filter(|wanted| self.settings.filters(wanted));
                left.map(|wanted| wanted.name.clone()).collect()
            }
        }
    }

    pub fn links(&self, index: usize, need: Need) -> Vec<Link> {
        let wanted =
            self.items[index].dependencies.iter().filter(|(dependency, _)| dependency.need == need);
        let link = |(dependency, at): &(Dependency, usize)| Link {
            requirement: dependency.requirement.clone(),
            target: self.items[*at].package.target(),
        };
        wanted.map(link).collect()
    }
}

fn ordered_items(Solution { graph, requested, taken_along, .. }: &Solution) -> Vec<Item> {
    let mut positions: HashMap<NodeIndex, usize> = HashMap::new();
    let mut items = Vec::new();
    let mut walk = DfsPostOrder::empty(graph);
    for &root in requested {
        walk.move_to(root);
        while let Some(node) = walk.next(graph) {
            let mut edges: Vec<_> = graph.edges(node).collect();
            edges.sort_by_key(EdgeRef::id);
            positions.insert(node, items.len());
            let is_taken_along =
                graph[node].module_name().is_some_and(|own| taken_along.contains(&own));
            items.push(Item {
                package: graph[node].clone(),
                task: Task::Keep,
                address: None,
                requested: requested.contains(&node) && !is_taken_along,
                is_taken_along,
                joint: None,
                dependencies: edges
                    .iter()
                    .map(|e| (e.weight().clone(), positions[&e.target()]))
                    .collect(),
                inputs: Inputs::default(),
                stale: Vec::new(),
                cached: None,
                pinned: None,
                gaps: OnceLock::new(),
            });
        }
    }
    items
}
