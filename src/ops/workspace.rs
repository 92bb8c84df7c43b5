//! One cell's settings and tree, and the way from its recipes to a plan.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use petgraph::graph::Edge;
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::External;
use rbuild_model::spec::{ModuleName, Spec};
use rbuild_plan::host;
use rbuild_plan::plan::{Goal, Plan, Purpose};
use rbuild_plan::recipe::{Catalog, Extensions, Loaded, Recipe, Site, Tweak};
use rbuild_plan::settings::Settings;
use rbuild_plan::solve::{IfInstalled, Package, Pins, Policy, Request, Solution, Solver};
use rbuild_plan::tree::Tree;
use tempfile::TempDir;

use super::Invocation;
use super::rebuilding::{Extent, TakenAlong};
use crate::bench::Revision;
use crate::cache::Caches;
use crate::output::print_aside;
use crate::stack::lock::{self, Locked};
use crate::stack::{self, Cell};

#[derive(Clone)]
pub struct Workspace {
    pub asked: Invocation,
    pub cell: Cell,
    pub settings: Settings,
    pub tree: Tree,
    /// The commit to build in place of the recipe's own, for a benchmark.
    pub revision: Option<Revision>,
    /// False where every package has to come from a cache.
    pub may_build: bool,
    pub(super) locked: Option<Locked>,
    /// Installs to work on, in place of recipes.
    pub(super) installs: Vec<ModuleName>,
    /// The site's MPIs to measure, beside the recipes.
    pub(super) externals: Vec<External>,
    /// The choices of a lock file, or of a stack's first plan.
    pins: OnceCell<Pins>,
    /// The checkout to build in place of the recipe's first source.
    pub checkout: Option<PathBuf>,
    taken_along: OnceCell<Rc<TakenAlong>>,
    scratch: OnceCell<Rc<TempDir>>,
    /// See [`Self::at_rest`].
    known_recipes: Option<Loaded>,
    extensions: Extensions,
}

/// A recipe on the command line, with its spec under `--variant` and the `--try` flags.
#[derive(Clone)]
pub struct Chosen {
    pub recipe: Arc<Recipe>,
    pub spec: Arc<Spec>,
}

impl Workspace {
    pub fn new(asked: Invocation, cell: Cell, locked: Option<Locked>) -> Result<Self> {
        let settings = asked.settings(cell.host_group.as_ref())?;
        let tree = Tree::new(&settings);
        tree.check_module_suffix()?;
        let mut ws = Self {
            asked,
            cell,
            settings,
            tree,
            revision: None,
            may_build: true,
            locked: None,
            installs: Vec::new(),
            externals: Vec::new(),
            pins: OnceCell::new(),
            checkout: None,
            taken_along: OnceCell::new(),
            scratch: OnceCell::new(),
            known_recipes: None,
            extensions: Extensions::All,
        };
        if let Some(locked) = locked {
            let locked = locked.on_this_machine(ws.settings.toolchain.as_ref());
            ws.choose_like(&locked)?;
            ws.locked = Some(locked);
        }
        Ok(ws)
    }

    /// A copy that reads each receipt and each recipe once, and so must not be used beyond a change
    /// to the tree or to a recipe.
    pub fn at_rest(&self) -> Self {
        Self {
            tree: self.tree.at_rest(),
            known_recipes: Some(self.known_recipes.clone().unwrap_or_default()),
            ..self.clone()
        }
    }

    /// Has every plan take the releases of `locked`, as far as there are recipes for them.
    pub(super) fn choose_like(&mut self, locked: &Locked) -> Result<()> {
        self.pins = locked.pins().into();
        let mut catalog = self.catalog()?;
        let mut at_pinned_version = |word: &PathBuf| {
            let name = word
                .to_str()
                .filter(|word| !self.asked.abilities.has_recipe_extension(word))?;
            let pinned = PathBuf::from(format!("{name}@{}", locked.version_requested(name)?));
            catalog
                .open(std::slice::from_ref(&pinned), &Tweak::default())
                .ok()
                .map(|_| pinned)
        };
        let recipes = self
            .asked
            .recipes
            .iter()
            .map(|word| at_pinned_version(word).unwrap_or(word.clone()));
        self.asked.recipes = recipes.collect();
        Ok(())
    }

    /// For a command that works on the tree of each host group that is named, or else on the plain one.
    pub fn each(asked: &Invocation) -> Result<Vec<Self>> {
        let plain = Self::new(asked.clone(), Cell::default(), None)?;
        if asked.host_groups.is_empty() {
            return Ok(vec![plain]);
        }
        let groups = stack::select_groups(&asked.host_groups, &plain.settings)?;
        let of_group = |name| {
            Self::new(
                asked.clone(),
                Cell {
                    host_group: Some(name),
                    ..Cell::default()
                },
                None,
            )
        };
        groups.into_iter().map(of_group).collect()
    }

    /// For a command that works on one tree.
    pub fn only(asked: Invocation) -> Result<Self> {
        match <[Self; 1]>::try_from(Self::each(&asked)?) {
            Ok([one]) => Ok(one),
            Err(several) => {
                let names = Vec::from_iter(several.iter().map(|ws| ws.cell.to_string()));
                Err(Error::request("this command works on one host group")
                    .help(format!("name one of: {}", names.join(", "))))
            }
        }
    }

    pub fn about_cell(&self, error: Error) -> Error {
        error
            .details((self.cell != Cell::default()).then(|| format!("in the cell `{}`", self.cell)))
    }

    pub fn announce_cell(&self) {
        if self.cell != Cell::default() {
            self.asked.printer.tell(format!("== {}", self.cell));
        }
    }

    /// A folder for the copies of kept recipes, and for the modules of builds that are not yet published.
    pub(super) fn scratch(&self) -> Result<&Path> {
        let known = self.scratch.get().cloned();
        let folder = known.map_or_else(|| rbuild_model::files::scratch().map(Rc::new), Ok)?;
        Ok(self.scratch.get_or_init(|| folder).path())
    }

    pub fn site(&self) -> Site<'_> {
        Site::new(&self.settings, self.asked.abilities)
    }

    pub fn catalog(&self) -> Result<Catalog<'_>> {
        let mut catalog = Catalog::new(&self.settings, self.asked.abilities)?
            .sharing(self.known_recipes.clone().unwrap_or_default());
        catalog.site.extensions = self.extensions;
        let is_name = |word: &PathBuf| {
            !self
                .asked
                .abilities
                .has_recipe_extension(&word.to_string_lossy())
        };
        // What a name in a stack means must not depend on the current folder.
        Ok(
            match self
                .asked
                .stack
                .as_ref()
                .filter(|_| self.asked.recipes.iter().any(is_name))
            {
                Some(stack) => catalog.starting_in(rbuild_model::files::parent(stack)),
                None => catalog,
            },
        )
    }

    /// Opens the recipes, and hands them on with the solver that has seen them.
    pub fn with_chosen<T>(
        &self,
        recipes: &[PathBuf],
        policy: Policy,
        work: impl FnOnce(Solver, Vec<Chosen>) -> Result<T>,
    ) -> Result<T> {
        let mut catalog = self.catalog()?;
        let opened = catalog.open(recipes, &self.asked.tweak)?;
        let mut solver = Solver::new(&catalog, &self.tree, policy);
        self.hold_to_lock(&mut solver);
        let opened = opened.into_iter().map(|recipe| solver.at_own_level(recipe));
        let opened = opened.collect::<Result<Vec<_>>>()?;
        let opened = self.with_updated_dependencies(&mut solver, opened)?;
        let specs = solver.vary_requests(&opened, &self.asked.variants)?;
        work(
            solver,
            opened
                .into_iter()
                .zip(specs)
                .map(|(recipe, spec)| Chosen { recipe, spec })
                .collect(),
        )
    }

    /// What a lock file pins must not come from the flags that an install remembers.
    pub(super) fn hold_to_lock(&self, solver: &mut Solver) {
        if let Some(locked) = &self.locked {
            solver.hold_to_lock(locked.packages.keys().cloned().collect());
        }
    }

    /// As they are, without `--try-update-deps`.
    pub(super) fn with_updated_dependencies(
        &self,
        solver: &mut Solver,
        recipes: Vec<Arc<Recipe>>,
    ) -> Result<Vec<Arc<Recipe>>> {
        match &self.asked.tweak.toolchain {
            Some(target) if self.asked.updates_dependencies => {
                solver.in_generation(&recipes, target.as_ref())
            }
            _ => Ok(recipes),
        }
    }

    pub(super) fn taken_along(&self, goal: Goal) -> Result<Option<&TakenAlong>> {
        if goal != Goal::Rebuild || self.asked.extent == Extent::Named {
            return Ok(None);
        }
        if self.taken_along.get().is_none() {
            let _ = self.taken_along.set(TakenAlong::find(self)?.into());
        }
        Ok(self.taken_along.get().map(|along| &**along))
    }

    pub(super) fn solve(&self, goal: Goal, ignores_installs: bool) -> Result<Solution> {
        let along = self.taken_along(goal)?;
        let externals = self.locked.as_ref().map(Locked::externals);
        let mut pins = along.map(|along| along.pins.clone());
        pins.iter_mut().for_each(|pins_of_along| {
            pins_of_along.extend(self.pins.get().cloned().unwrap_or_default())
        });
        let policy = Policy {
            pins: pins.as_ref().or(self.pins.get()),
            ignores_installs,
            pinned_externals: externals.as_ref(),
            ..goal.lost_dependencies().into()
        };
        let others = along.map_or(&[][..], |along| &along.recipes);
        self.with_chosen(&self.asked.recipes, policy, |mut solver, mut chosen| {
            chosen.retain(|_| along.is_none() || self.asked.extent != Extent::Stale);
            for Chosen { spec, .. } in &mut chosen {
                if let Some(revision) = &self.revision {
                    *spec = revision.of(spec)?.into();
                }
                if let Some(folder) = &self.checkout {
                    *spec = super::developing::of_checkout(spec, folder)?.into();
                }
                if self.asked.forgets_flags {
                    solver.forget_flags_of(spec.module_name());
                }
            }
            let along = BTreeSet::from_iter(others.iter().map(|other| other.spec.module_name()));
            let named = BTreeSet::from_iter(chosen.iter().map(|chosen| chosen.spec.module_name()));
            let request = |Chosen { recipe, spec }| Request::Recipe {
                if_installed: match self.asked.extent {
                    Extent::Stack if !along.contains(&spec.module_name()) => IfInstalled::Keep,
                    _ => goal.if_installed(),
                },
                recipe,
                spec,
            };
            let requests = Vec::from_iter(
                chosen
                    .into_iter()
                    .chain(others.iter().cloned())
                    .map(request)
                    .chain(self.installs.iter().cloned().map(Request::Install))
                    .chain(
                        self.externals
                            .iter()
                            .map(|external| Request::External(external.clone().into())),
                    ),
            );
            Ok(Solution {
                taken_along: &along - &named,
                ..solver.solve(&requests)?
            })
        })
    }

    /// Enough for the table of `-D`, which need not wait for a bundle's thousand extensions.
    fn solve_for_table(&self) -> Result<Solution> {
        let brief = Self {
            extensions: Extensions::OneOfEachKind,
            known_recipes: None,
            ..self.clone()
        };
        let solution = brief.solve(Goal::Install, false)?;
        let graph = &solution.graph;
        // Whether an install is stale depends on the inputs of a dependency that it has lost.
        let is_lost = |edge: &Edge<_>| {
            graph[edge.source()].receipt().is_some()
                && matches!(graph[edge.target()], Package::New { .. })
        };
        match graph.raw_edges().iter().any(is_lost) {
            true => self.solve(Goal::Install, false),
            false => Ok(solution),
        }
    }

    /// Has every later plan choose as this one did.
    pub fn pin_choices_of(&self, plan: &Plan) {
        self.pins.get_or_init(|| lock::pins_of(plan));
    }

    pub fn plan(&self, goal: Goal) -> Result<Plan<'_>> {
        self.plan_for(goal, Purpose::Act)
    }

    fn plan_for(&self, goal: Goal, purpose: Purpose) -> Result<Plan<'_>> {
        let settings = &self.settings;
        let solution = std::thread::scope(|scope| {
            // gcc takes as long to tell its version as a small graph takes to solve.
            (purpose == Purpose::Act).then(|| scope.spawn(|| host::system_gcc(settings)));
            let shows_commands = self.asked.view.is_some_and(|view| view.with_commands);
            if (goal, purpose) == (Goal::Install, Purpose::Show)
                && !shows_commands
                && !self.asked.switches.fetch_only
            {
                return self.solve_for_table();
            } else if !self.asked.switches.fetch_only {
                return self.solve(goal, false);
            }
            self.solve(goal, true).or_else(|error| {
                let of_this_tree = self.solve(goal, false)?;
                print_aside(format!("warning: this gets only what this tree lacks, because an empty one could not be planned: {}", error.message));
                Ok(of_this_tree)
            })
        })?;
        let mut plan = Plan::new(
            &solution,
            (goal, purpose),
            &self.settings,
            self.asked.abilities,
            &self.tree,
        )?;
        if self.revision.is_some() {
            plan.overlook_kept_variables();
        }
        if goal == Goal::Rebuild && !self.asked.develops {
            if self.asked.extent == Extent::Stack {
                let mut named = plan.ids().filter(|&id| plan.items[id].requested);
                named.try_for_each(|id| plan.check_place_is_free(id))?;
                plan.group_all_builds();
                plan.leaving.clone_from(&self.asked.leaving);
            } else {
                plan.group_rebuilds();
            }
            if !plan.groups().is_empty() {
                plan.staged_modules = Some(self.scratch()?.join("modules"));
            }
        }
        // What earlier cells install must not change what this one gets.
        if self.asked.stack.is_some() {
            self.pin_choices_of(&plan);
        }
        Ok(plan)
    }

    /// A plan that checks these installs.
    pub fn plan_checks(&self, installs: &[ModuleName], catalog: &Catalog) -> Result<Plan<'_>> {
        let goal = Goal::SanityCheckOnly;
        let requests = installs.iter().cloned().map(Request::Install);
        let solver = Solver::new(catalog, &self.tree, goal.lost_dependencies());
        let solution = solver.solve(&Vec::from_iter(requests))?;
        Plan::new(
            &solution,
            (goal, Purpose::Act),
            &self.settings,
            self.asked.abilities,
            &self.tree,
        )
    }

    pub(super) fn plan_of(&self, for_empty_tree: &Solution) -> Result<Plan<'_>> {
        let how = (Goal::Rebuild, Purpose::Act);
        Plan::new(
            for_empty_tree,
            how,
            &self.settings,
            self.asked.abilities,
            &self.tree,
        )
    }

    pub(super) fn plan_for_empty_tree(&self) -> Result<Plan<'_>> {
        self.plan_of(&self.solve(Goal::Install, true)?)
    }

    /// What an empty tree would get.
    pub fn as_locked(&self) -> Result<Locked> {
        let solution = self.solve(Goal::Install, true)?;
        Locked::new(self.cell.clone(), &solution, &self.plan_of(&solution)?)
    }

    /// Fails if the recipes no longer give what its lock file says.
    pub(super) fn check_lock(&self) -> Result<()> {
        self.locked.as_ref().map_or(Ok(()), |locked| {
            // What a benchmark makes of a recipe is in no lock file.
            let of_recipes = Self {
                revision: None,
                checkout: None,
                ..self.clone()
            };
            locked.check_recipes(&of_recipes.as_locked()?, self.settings.toolchain.as_ref())
        })
    }

    /// The plan of a run, with the reasons why entries of the caches cannot be used. The packages
    /// in `unrestorable` are not looked for there.
    pub fn checked_plan(&self, unrestorable: &BTreeSet<String>) -> Result<(Plan<'_>, Vec<Error>)> {
        let asked = &self.asked;
        let is_fetch = self.asked.switches.fetch_only;
        self.settings.check_places()?;
        self.settings.check_hooks()?;
        let is_only_shown = asked.view.is_some()
            && !asked.in_jobs
            && !asked.switches.extends_install
            && asked.stack.is_none()
            && self.settings.binary_caches.is_empty();
        self.check_lock()?;
        let mut plan = self.plan_for(
            asked.goal,
            if is_only_shown {
                Purpose::Show
            } else {
                Purpose::Act
            },
        )?;
        if let Some(locked) = &self.locked {
            locked.pin_resolutions(&mut plan);
            locked.check_installs(&plan)?;
        }
        let mut caches = Caches::new(&self.settings);
        plan.restore_where(|item| {
            let label = item.package.label();
            (!is_fetch && !unrestorable.contains(&label))
                .then(|| caches.find(&label, &item.inputs))?
        });
        // A job cannot plan again, so it keeps what it would need to build after all.
        if !asked.in_jobs && plan.items.iter().any(|item| item.task.restores()) {
            plan.drop_tools_of_restores();
        }
        let unmet = plan
            .items
            .iter()
            .filter(|item| item.task.builds() && !self.may_build);
        let unmet: Vec<String> = unmet.map(|item| item.package.label()).collect();
        if !unmet.is_empty() {
            let error = Error::failure(format!(
                "no cache has a usable entry for {}",
                unmet.join(", ")
            ));
            let help = "an entry fits only the same recipes, dependencies, compiler and targets; a plain `rbuild RECIPE` builds what is lacking";
            return Err(error
                .details(caches.refusals.into_iter().map(|refusal| refusal.message))
                .help(help));
        }
        // Under --keep-going, each such package fails in its turn.
        if asked.view.is_none() && !is_fetch && (!asked.switches.keep_going || asked.in_jobs) {
            plan.check_buildable()?;
        }
        Ok((plan, caches.refusals))
    }
}
