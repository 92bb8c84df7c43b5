//! The plan: the solved graph in build order, with what is to be done to each package.
//!
//! [`Plan::new`] gives each [`Item`] its [`Task`], and the `inputs` that are its identity. For a build,
//! [`Instructions`] then has the places, variables, commands, checks and module, and a [`Procedure`]
//! has their order. [`Frozen`] is a plan as a batch job reads it.

mod circumstances;
pub mod coverage;
mod developing;
mod frozen;
mod gaps;
mod gpu_targets;
mod groups;
mod inputs;
mod instructions;
mod item;
mod loading;
mod module;
mod pass;
mod procedure;
mod programs;
mod provided;
mod requests;
mod restoring;
mod sets;
mod targets;
mod variables;

pub use developing::DevelopObstacle;
pub use frozen::Frozen;
pub use gpu_targets::vendor_of;
pub use inputs::{extension_inputs, is_extension_input, tool_input};
pub use instructions::Instructions;
pub use item::{GroupId, Item, ItemId, Method, PerItem, Release, Task};
pub use pass::{Pass, PatchTarget, Script, Unpacked, extension_folder};
pub use procedure::{Position, Procedure, Shape, Stage, Step};
pub use provided::Provided;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use petgraph::graph::NodeIndex;
use petgraph::visit::{DfsPostOrder, EdgeRef};
use rbuild_easyblocks::{Context, Easyblock, Evidence};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{Link, Receipt};
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{ModuleName, Name, Spec, Toolchain, Version};
use serde::{Deserialize, Serialize};

use crate::parallel;
use crate::recipe::Abilities;
use crate::settings::Settings;
use crate::solve::{Dependency, IfInstalled, LostDependencies, Need, Package, Solution};
use crate::toolchain::Composition;
use crate::tree::Tree;

/// Whether these can build a package does not depend on its dependencies.
const GENERIC_BLOCKS: [&str; 7] = [
    "Bundle",
    "CMakeMake",
    "Commands",
    "ConfigureMake",
    "MakeCp",
    "MesonNinja",
    "Tarball",
];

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

/// Dependencies come before their dependents.
pub struct Plan<'a> {
    pub settings: &'a Settings,
    pub abilities: &'static Abilities,
    pub tree: &'a Tree,
    pub goal: Goal,
    pub items: PerItem<Item>,
    /// Where the modules of a group's builds lie until they are published.
    pub staged_modules: Option<PathBuf>,
    /// The installs that are removed once this plan has passed, so that its builds need not suit them.
    pub leaving: BTreeSet<ModuleName>,
    compositions: HashMap<Toolchain, Arc<Composition>>,
    system_gcc: OnceLock<Option<Version>>,
}

impl Drop for Plan<'_> {
    fn drop(&mut self) {
        parallel::discard(std::mem::take(&mut self.items));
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
            leaving: BTreeSet::new(),
            compositions: solution.compositions.clone(),
            system_gcc: OnceLock::new(),
        };
        // With no install to compare with, and no CPU target to choose, nothing shown depends on it.
        if purpose == Purpose::Show
            && settings.host_group.is_none()
            && plan
                .items
                .iter()
                .all(|item| item.package.receipt().is_none())
            && solution.recalled.is_empty()
        {
            plan.system_gcc = None.into();
        }
        let mut is_hidden: PerItem<bool> = plan
            .items
            .iter()
            .map(|item| item.requested && settings.hides_requests)
            .collect();
        for (dependency, at) in plan.items.iter().flat_map(|item| &item.dependencies) {
            is_hidden[*at] |= dependency.requirement.hidden && !plan.items[*at].requested;
        }
        let mut in_use = plan.per_item(false);
        for (id, item) in plan.items.iter_enumerated().rev() {
            in_use[id] |= item.is_root();
            if in_use[id] {
                item.needs(Need::Run)
                    .for_each(|dependency| in_use[dependency] = true);
            }
        }
        let needs_inputs = plan.needs_inputs(purpose);
        for id in plan.ids() {
            let module = plan.items[id].package.module_name();
            let recalled = module.and_then(|module| solution.recalled.get(&module));
            plan.items[id].settings = recalled.and_then(|recalled| recalled.settings.clone());
            plan.items[id].address = plan.address(id, is_hidden[id], &solution.places);
            plan.items[id].task = plan.task(id, in_use[id]);
        }
        plan.note_requests(&needs_inputs, &solution.recalled);
        inputs::assess_all(&mut plan, &needs_inputs)?;
        if matches!(goal, Goal::ModuleOnly | Goal::SanityCheckOnly) {
            plan.drop_unbuilt_tools();
        }
        plan.check_builds()?;
        if !solution.is_for_empty_tree {
            plan.ids()
                .filter(|&id| !plan.may_replace(id))
                .try_for_each(|id| plan.check_place_is_free(id))?;
        }
        Ok(plan)
    }

    /// In build order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ItemId> + Clone + use<> {
        (0..self.items.len()).map(ItemId::from)
    }

    pub fn per_item<T: Clone>(&self, value: T) -> PerItem<T> {
        vec![value; self.items.len()].into()
    }

    /// Which items get their inputs. To be shown, an easyconfig needs them only to tell whether an install over it is stale. A
    /// native recipe's also show its faults, such as a missing patch.
    fn needs_inputs(&self, purpose: Purpose) -> PerItem<bool> {
        let has_use_for_them = |item: &Item| {
            purpose == Purpose::Act
                || item.package.receipt().is_some()
                || (self.goal == Goal::Rebuild && item.is_root())
                || item
                    .spec()
                    .is_none_or(|spec| spec.conventions().files == Files::BesideRecipe)
        };
        let mut needed: PerItem<bool> = self.items.iter().map(has_use_for_them).collect();
        for (id, item) in self.items.iter_enumerated().rev() {
            if needed[id] {
                item.dependencies
                    .iter()
                    .for_each(|&(_, at)| needed[at] = true);
            }
        }
        needed
    }

    /// The GPU targets, joined by commas. For an install, those that it was built for.
    pub fn gpu_targets(&self, id: ItemId) -> String {
        let item = &self.items[id];
        let planned = || {
            item.spec()
                .map(|spec| gpu_targets::gpu_targets(self, id, spec).joined())
        };
        item.inputs
            .0
            .get("GPU targets")
            .cloned()
            .or_else(planned)
            .unwrap_or_default()
    }

    /// `in_use` is whether loading the requested modules loads this one.
    fn task(&self, id: ItemId, in_use: bool) -> Task {
        let item = &self.items[id];
        match &item.package {
            Package::Foreign { .. } if self.goal == Goal::SanityCheckOnly => return Task::Check,
            Package::Foreign { .. } => return Task::Module,
            package
                if package
                    .adopted()
                    .is_some_and(|adopted| adopted.foreign.is_in_tree) =>
            {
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
            _ if !is_installed && item.spec().is_some_and(|spec| spec.hand_over.is_some()) => {
                Task::Install(Method::Delegate)
            }
            _ if !is_installed => Task::Install(Method::Compile),
            _ if item
                .package
                .receipt()
                .is_some_and(|receipt| self.is_published(id, receipt)) =>
            {
                Task::Keep
            }
            _ => Task::Module,
        }
    }

    /// Whether the install has the module that these settings call for.
    pub fn is_published(&self, id: ItemId, receipt: &Receipt) -> bool {
        let address = self.items[id].address.as_ref();
        address.is_some_and(|address| {
            receipt
                .module_at(address, self.settings.module_syntax)
                .is_some()
        }) && self.tree.is_published(receipt)
    }

    /// A run that builds nothing has no use for the tools that a build would need.
    fn drop_unbuilt_tools(&mut self) {
        self.retain(|_, item| {
            !(matches!(item.task, Task::Keep) && matches!(item.package, Package::New { .. }))
        });
    }

    fn retain(&mut self, is_kept: impl Fn(ItemId, &Item) -> bool) {
        let mut new_ids = PerItem::new();
        for (id, mut item) in std::mem::take(&mut self.items).into_iter_enumerated() {
            let stays = is_kept(id, &item);
            new_ids.push(stays.then_some(self.items.next_key()));
            let kept = item
                .dependencies
                .into_iter()
                .filter_map(|(edge, at)| Some((edge, new_ids[at]?)));
            item.dependencies = kept.collect();
            self.items.extend(stays.then_some(item));
        }
    }

    /// Finds what would stop a build before the first one starts.
    fn check_builds(&self) -> Result<()> {
        for (id, item) in self
            .items
            .iter_enumerated()
            .filter(|(_, item)| item.task.builds())
        {
            let Some((spec, recipe)) = item.package.recipe() else {
                continue;
            };
            // An easyconfig can be planned whatever it needs for a build.
            if !spec.conventions().may_have_gaps && !self.has_steps_in_any_graph(spec) {
                self.check_steps(id)
                    .map_err(|error| error.about(&recipe.origin))?;
            }
        }
        Ok(())
    }

    /// Fails if the item is to be built where someone else's files are.
    pub fn check_place_is_free(&self, id: ItemId) -> Result<()> {
        let item = &self.items[id];
        let spec = item.spec().filter(|_| item.task.builds());
        match spec.and_then(|spec| self.tree.foreign_files(&spec.module_name())) {
            Some(path) if self.gaps(id).is_empty() => Err(Error::request(format!(
                "rbuild did not install {}",
                path.display()
            ))
            .help("move it away, or add --rebuild to replace it")),
            _ => Ok(()),
        }
    }

    /// Spares the work on its whole closure, with which a plan's time would grow quadratically.
    fn has_steps_in_any_graph(&self, spec: &Spec) -> bool {
        let cx = &Context::default();
        let block = instructions::block(self, spec, &Bindings::default());
        GENERIC_BLOCKS.contains(&&*spec.easyblock)
            && block.is_ok_and(|block| {
                [
                    block.configure(cx),
                    block.build(cx),
                    block.test(cx),
                    block.install(cx),
                ]
                .iter()
                .all(std::result::Result::is_ok)
            })
    }

    /// Fails if a block has no commands for one of the package's rounds or components.
    fn check_steps(&self, id: ItemId) -> Result<()> {
        let instructions = self.planned_instructions(id)?;
        for (
            _,
            Stage {
                set,
                part,
                round,
                step,
            },
        ) in Procedure::of(&instructions).stages()
        {
            if set == 0 && step == Step::Configure && !part.is_extension() {
                instructions.expected_pass(part, round)?.script()?;
            }
        }
        Ok(())
    }

    /// Has each installed MPI checked again, where it would only have been kept.
    pub fn recheck_mpi(&mut self) {
        for item in self
            .items
            .iter_mut()
            .filter(|item| matches!(item.task, Task::Keep))
        {
            if item
                .package
                .receipt()
                .is_some_and(|receipt| receipt.ladder.is_some())
            {
                item.task = Task::Check;
            }
        }
    }

    /// The package's block with no graph behind it, for questions that do not depend on one.
    pub fn bare_block(&self, spec: &Spec) -> Option<(Box<dyn Easyblock>, Context)> {
        let options = Bindings::default().value(&spec.options);
        let block = self
            .abilities
            .easyblocks
            .create(&spec.block(), &options)?
            .ok()?;
        let mut context = Context::default();
        context.name = spec.name.to_string();
        context.version = spec.version.to_string();
        Some((block, context))
    }

    /// Whether the item's block chooses and downloads further packages, as pip does.
    pub fn has_resolver(&self, id: ItemId) -> bool {
        let bare = self.items[id].spec().and_then(|spec| self.bare_block(spec));
        bare.is_some_and(|(block, context)| block.resolver(&context).is_some())
    }

    /// The items whose build ends with the ladder.
    pub fn mpis_to_build(&self) -> impl Iterator<Item = ItemId> {
        let block_asks_for_ladder = |spec: &Spec| {
            self.bare_block(spec).is_some_and(|(block, context)| {
                block
                    .sanity(&context)
                    .iter()
                    .any(|check| check.evidence == Evidence::Mpi)
            })
        };
        // This spares most packages the work on their whole graph.
        let may_be_mpi = move |spec: &Spec| {
            spec.sanity.mpi || has_specific_block(spec) || block_asks_for_ladder(spec)
        };
        self.ids().filter(move |&id| {
            self.items[id].task.builds()
                && self.items[id].spec().is_some_and(may_be_mpi)
                && self
                    .planned_instructions(id)
                    .is_ok_and(|instructions| instructions.is_mpi())
        })
    }

    pub fn has_mpi(&self) -> bool {
        self.ids().any(|id| {
            let is_named = self.items[id]
                .package
                .names()
                .iter()
                .any(|name| &***name == "MPI");
            is_named
                || self
                    .planned_instructions(id)
                    .is_ok_and(|instructions| instructions.is_mpi())
        })
    }

    /// Whether the files of an equal build from elsewhere may take the place of compiling the item.
    pub fn may_reuse_a_build(&self, id: ItemId) -> bool {
        let item = &self.items[id];
        matches!(item.task, Task::Install(Method::Compile))
            && item.spec().is_some_and(|spec| !spec.keeps_build)
            && item.release.group().is_none()
            && !self.may_replace(id)
    }

    /// What a build of the item that starts now is made for.
    pub fn prefix_of_build(&self, id: ItemId) -> Option<PathBuf> {
        let module = self.items[id].package.module_name()?;
        Some(match self.items[id].task {
            Task::Install(Method::Develop) => self.tree.develop_prefix(&module),
            _ => self.tree.fresh_prefix(&module),
        })
    }

    pub fn may_replace(&self, id: ItemId) -> bool {
        let item = &self.items[id];
        self.goal == Goal::Rebuild && item.is_root() && item.task.installs()
    }

    /// The instructions as far as they can be known before the dependencies exist.
    pub fn planned_instructions(&self, id: ItemId) -> Result<Instructions<'_>> {
        Instructions::new(self, id, &|at| Ok(Provided::expected(self, at)))
    }

    /// All that loading the module of `id` loads, dependencies first.
    pub fn run_closure(&self, id: ItemId) -> Vec<ItemId> {
        let mut loaded = BTreeSet::new();
        let mut open = vec![id];
        while let Some(user) = open.pop() {
            open.extend(
                self.items[user]
                    .needs(Need::Run)
                    .filter(|&needed| loaded.insert(needed)),
            );
        }
        loaded.into_iter().collect()
    }

    /// The run-time dependencies of `id` that are left to the host.
    pub fn filtered(&self, id: ItemId) -> Vec<Name> {
        match &self.items[id].package {
            Package::External(_) | Package::Foreign { .. } => Vec::new(),
            Package::Installed { receipt, .. } => receipt.filtered.clone(),
            Package::New { spec, .. } => {
                let left = spec
                    .dependencies
                    .iter()
                    .filter(|wanted| self.settings_of(id).filters(wanted));
                left.map(|wanted| wanted.name.clone()).collect()
            }
        }
    }

    pub fn links(&self, id: ItemId, need: Need) -> Vec<Link> {
        let wanted = self.items[id]
            .dependencies
            .iter()
            .filter(|(dependency, _)| dependency.need == need);
        let link = |(dependency, at): &(Dependency, ItemId)| Link {
            requirement: dependency.requirement.clone(),
            target: self.items[*at].package.target(),
        };
        wanted.map(link).collect()
    }
}

fn ordered_items(
    Solution {
        graph,
        requested,
        taken_along,
        ..
    }: &Solution,
) -> PerItem<Item> {
    let mut ids: HashMap<NodeIndex, ItemId> = HashMap::new();
    let mut items = PerItem::new();
    let named = BTreeSet::from_iter(requested);
    let mut walk = DfsPostOrder::empty(graph);
    for &root in requested {
        walk.move_to(root);
        while let Some(node) = walk.next(graph) {
            let mut edges: Vec<_> = graph.edges(node).collect();
            edges.sort_by_key(EdgeRef::id);
            ids.insert(node, items.next_key());
            let is_taken_along = graph[node]
                .module_name()
                .is_some_and(|module| taken_along.contains(&module));
            let dependencies = edges
                .iter()
                .map(|edge| (edge.weight().clone(), ids[&edge.target()]));
            items.push(Item {
                requested: named.contains(&node) && !is_taken_along,
                is_taken_along,
                ..Item::new(graph[node].clone(), dependencies.collect())
            });
        }
    }
    items
}
