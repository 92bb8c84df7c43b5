//! One cell's settings and tree, and the way from its recipes to a plan.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{ModuleName, Spec};
use rbuild_plan::host;
use rbuild_plan::plan::{Goal, Plan, Purpose};
use rbuild_plan::recipe::{Catalog, Recipe, Site};
use rbuild_plan::settings::Settings;
use rbuild_plan::solve::{Pins, Policy, Request, Solution, Solver};
use rbuild_plan::tree::Tree;
use tempfile::TempDir;

use super::Invocation;
use super::rebuilding::{Extent, TakenAlong};
use crate::bench::Revision;
use crate::cache::Caches;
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
    locked: Option<Locked>,
    /// The choices of a lock file, or of a stack's first plan.
    pins: OnceCell<Pins>,
    /// The checkout to build in place of the recipe's first source.
    pub checkout: Option<PathBuf>,
    taken_along: OnceCell<Rc<TakenAlong>>,
    scratch: OnceCell<Rc<TempDir>>,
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
        let locked = locked.map(|locked| locked.on_this_machine(settings.toolchain.as_ref()));
        let pins = locked
            .as_ref()
            .map_or(OnceCell::new(), |locked| locked.pins().into());
        let tree = Tree::new(&settings);
        tree.check_module_suffix()?;
        Ok(Self {
            asked,
            cell,
            settings,
            tree,
            revision: None,
            may_build: true,
            locked,
            pins,
            checkout: None,
            taken_along: OnceCell::new(),
            scratch: OnceCell::new(),
        })
    }

    /// For a command that works on one tree.
    pub fn only(asked: Invocation) -> Result<Self> {
        let plain = Self::new(asked, Cell::default(), None)?;
        if plain.asked.host_groups.is_empty() {
            return Ok(plain);
        }
        match &stack::select_groups(&plain.asked.host_groups, &plain.settings)?[..] {
            [one] => Self::new(
                plain.asked,
                Cell {
                    host_group: Some(one.clone()),
                    ..Cell::default()
                },
                None,
            ),
            several => {
                let names: Vec<&str> = several.iter().map(|name| &**name).collect();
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
        Site {
            settings: &self.settings,
            abilities: self.asked.abilities,
            needs_checksums: true,
            catalog: None,
        }
    }

    pub fn catalog(&self) -> Result<Catalog<'_>> {
        let catalog = Catalog::new(&self.settings, self.asked.abilities)?;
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
        let opened = opened.into_iter().map(|recipe| solver.at_own_level(recipe));
        let opened = opened.collect::<Result<Vec<_>>>()?;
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

    fn taken_along(&self, goal: Goal) -> Result<Option<&TakenAlong>> {
        if goal != Goal::Rebuild || self.asked.extent == Extent::Named {
            return Ok(None);
        }
        if self.taken_along.get().is_none() {
            let _ = self.taken_along.set(TakenAlong::find(self)?.into());
        }
        Ok(self.taken_along.get().map(|along| &**along))
    }

    fn solve(&self, goal: Goal, ignores_installs: bool) -> Result<Solution> {
        let along = self.taken_along(goal)?;
        let mut pins = along.map(|along| along.pins.clone());
        pins.iter_mut().for_each(|pins_of_along| {
            pins_of_along.extend(self.pins.get().cloned().unwrap_or_default())
        });
        let policy = Policy {
            pins: pins.as_ref().or(self.pins.get()),
            ignores_installs,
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
            let request = |Chosen { recipe, spec }| Request::Recipe {
                recipe,
                spec,
                if_installed: goal.if_installed(),
            };
            let requests = Vec::from_iter(
                chosen
                    .into_iter()
                    .chain(others.iter().cloned())
                    .map(request),
            );
            let taken_along = others
                .iter()
                .map(|other| other.spec.module_name())
                .collect();
            Ok(Solution {
                taken_along,
                ..solver.solve(&requests)?
            })
        })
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
            self.solve(goal, false)
        })?;
        let mut plan = Plan::new(
            &solution,
            (goal, purpose),
            &self.settings,
            self.asked.abilities,
            &self.tree,
        )?;
        if goal == Goal::Rebuild && !self.asked.develops {
            plan.group_rebuilds();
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

    pub fn as_locked(&self) -> Result<Locked> {
        let solution = self.solve(Goal::Install, true)?;
        let plan = Plan::new(
            &solution,
            (Goal::Rebuild, Purpose::Act),
            &self.settings,
            self.asked.abilities,
            &self.tree,
        )?;
        Locked::new(self.cell.clone(), &solution, &plan)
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
            locked.check(&self.as_locked()?, &plan)?;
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
