//! From the recipes on the command line to a plan, and to a lock file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rbuild_easyblocks::Registry;

use super::{Args, Matrix, Session};
use crate::error::{Error, Result, count};
use crate::plan::{Goal, Plan, Purpose, Task};
use crate::recipe::{Catalog, Recipe};
use crate::report::{json, print, print_aside};
use crate::solve::{self, Policy, Request, Solution};
use crate::spec::Spec;
use crate::stack::lock::{self, Locked};

/// Pins what a run would choose now, installs included.
pub fn lock(args: &Args, stack: &Path, easyblocks: &Registry) -> Result<()> {
    if !args.host_group.is_empty() || args.locked {
        return Err(Error::request("a lock file is written anew, for every cell")
            .help("leave out --host-group and --locked"));
    }
    let matrix = Matrix::of(&Args { stack: Some(stack.into()), ..args.clone() }, &[], true)?;
    let lock_cell = |session: &Session| {
        session.plan(&session.args.recipes, Goal::Install).and_then(|_| session.as_locked())
    };
    let (cells, path) = (
        matrix.sessions(easyblocks).iter().map(lock_cell).collect::<Result<Vec<_>>>()?,
        lock::path_for(stack),
    );
    let modules: BTreeSet<&String> = cells.iter().flat_map(|cell| cell.packages.keys()).collect();
    let told = format!(
        "{}, with {} in {}",
        path.display(),
        count(modules.len(), "package"),
        count(cells.len(), "cell")
    );
    if !args.dry_run {
        lock::write(&path, cells)?;
    }
    print_aside(format!("{} {told}", if args.dry_run { "would write" } else { "wrote" }));
    if args.wants_json() {
        print(serde_json::json!({ "format": json::FORMAT, "lock": path.display().to_string() }));
    }
    Ok(())
}

impl<'a> Session<'a> {
    /// The recipes on the command line, as the `--try` flags change them.
    pub(super) fn open(
        &self,
        catalog: &mut Catalog,
        recipes: &[PathBuf],
    ) -> Result<Vec<Arc<Recipe>>> {
        let opened = catalog.open(recipes, &self.args.tweak()?)?;
        let mut survey = solve::Survey::new(catalog, self.tree);
        opened.into_iter().map(|recipe| survey.at_own_level(recipe)).collect()
    }

    /// The recipes on the command line, each with its spec under `--variant`.
    pub(super) fn specs(
        &self,
        catalog: &mut Catalog,
        recipes: &[PathBuf],
    ) -> Result<Vec<(Arc<Recipe>, Arc<Spec>)>> {
        let names = self.args.variant.iter().flat_map(|list| list.split(','));
        let variants = names
            .map(|name| name.trim().to_lowercase().parse())
            .collect::<std::result::Result<_, String>>();
        let variants = variants.map_err(|problem| Error::request(problem).about("--variant"))?;
        let recipes = self.open(catalog, recipes)?;
        let specs = solve::Survey::new(catalog, self.tree).vary(&recipes, &variants)?;
        Ok(recipes.into_iter().zip(specs).collect())
    }

    fn solve(&self, recipes: &[PathBuf], goal: Goal, ignores_installs: bool) -> Result<Solution> {
        let (mut catalog, mut requests) =
            (Catalog::new(self.settings, self.easyblocks)?, Vec::new());
        for (recipe, spec) in self.specs(&mut catalog, recipes)? {
            let revised =
                self.assignment.revision.as_ref().map(|revision| revision.of(&spec).map(Arc::new));
            requests.push(Request::Recipe {
                recipe,
                spec: revised.unwrap_or(Ok(spec))?,
                stance: goal.stance(),
            });
        }
        let policy = Policy { gone: goal.gone(), pins: self.pins.get(), ignores_installs };
        solve::solve(&requests, &catalog, self.settings, self.tree, policy)
    }

    pub(super) fn plan(&self, recipes: &[PathBuf], goal: Goal) -> Result<Plan<'a>> {
        let is_only_shown = self.is_plan_only()
            && self.args.command.is_none()
            && !self.args.job
            && self.args.stack.is_none()
            && self.settings.binary_caches.is_empty();
        let plan = Plan::new(
            &self.solve(recipes, goal, false)?,
            (goal, if is_only_shown { Purpose::Show } else { Purpose::Act }),
            self.settings,
            self.easyblocks,
            self.tree,
        )?;
        // What earlier cells install must not change what this one gets.
        if self.args.stack.is_some() {
            self.pins.get_or_init(|| lock::pins_of(&plan));
        }
        Ok(plan)
    }

    fn as_locked(&self) -> Result<Locked> {
        Locked::new(
            self.assignment.cell.clone(),
            &self.solve(&self.args.recipes, Goal::Install, true)?,
            self.settings,
        )
    }

    pub(super) fn is_plan_only(&self) -> bool {
        self.args.dry_run || self.args.extended_dry_run || self.args.missing_modules
    }

    /// With the reasons why entries of the caches cannot be used. Those in `refused` are not tried.
    pub(super) fn checked_plan(
        &self,
        refused: &BTreeSet<String>,
    ) -> Result<(Plan<'a>, Vec<Error>)> {
        self.settings.check_places()?;
        self.settings.check_hooks()?;
        let mut plan = self.plan(&self.args.recipes, self.args.goal())?;
        if let Some(locked) = &self.assignment.locked {
            locked.check(&self.as_locked()?, &plan)?;
        }
        let refusals = if self.args.fetch { Vec::new() } else { plan.use_caches(refused) };
        // A job cannot plan again, so it keeps what it would need to build after all.
        if !self.args.job && plan.items.iter().any(|item| item.task == Task::Restore) {
            plan.drop_tools_of_restores();
        }
        let unmet: Vec<String> = plan
            .items
            .iter()
            .filter(|item| item.task == Task::Build)
            .map(|item| item.package.label())
            .collect();
        if !self.assignment.may_build && !unmet.is_empty() {
            let error =
                Error::failure(format!("no cache has a usable entry for {}", unmet.join(", ")));
            let help = "an entry fits only the same recipes, dependencies, compiler and targets; a plain `rbuild RECIPE` builds what is lacking";
            return Err(error
                .details(refusals.into_iter().map(|refusal| refusal.message))
                .help(help));
        }
        if !self.is_plan_only() && !self.args.fetch {
            plan.check_buildable()?;
        }
        Ok((plan, refusals))
    }
}
