//! `--dependents` and `--stale`: which other installs a rebuild takes along, and from which recipes.

use std::collections::BTreeSet;

use rbuild_model::error::{Result, first_few};
use rbuild_model::spec::ModuleName;
use rbuild_plan::parallel;
use rbuild_plan::plan::Goal;
use rbuild_plan::solve::{LostDependencies, Pins};
use rbuild_plan::tree::Inventory;

use super::wanted::Wanted;
use super::workspace::Chosen;
use super::{Invocation, Workspace, kept_recipe, listing};
use crate::output::print_aside;
use crate::verify::dependents::{bound_to_tool, with_code_of};

/// How far a rebuild reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Named,
    /// The named recipes and all above them.
    Dependents,
    /// All that is stale and all above it. Named recipes only narrow the search to their graph.
    Stale,
    /// What is not as a stack's lock says, and all above it. The named recipes are built if they are missing.
    Stack,
}

impl Extent {
    fn starts_from_stale(self) -> bool {
        matches!(self, Self::Stale | Self::Stack)
    }
}

/// The installs that a rebuild takes along.
pub struct TakenAlong {
    pub recipes: Vec<Chosen>,
    /// Each keeps the dependencies that it has.
    pub pins: Pins,
}

fn stale(ws: &Workspace) -> Result<Vec<ModuleName>> {
    if ws.asked.recipes.is_empty() {
        return listing::stale_modules(ws);
    }
    let plain = Workspace::new(
        Invocation {
            extent: Extent::Named,
            ..ws.asked.clone()
        },
        ws.cell.clone(),
        None,
    )?;
    let plan = plain.plan(Goal::Install)?;
    Ok(plan
        .items
        .iter()
        .filter(|item| !item.stale.is_empty())
        .filter_map(|item| item.package.module_name())
        .collect())
}

/// `start` and all above it. What was only built with a package turns stale with it, but needs no
/// rebuild unless it is bound to it or has its code built in.
fn above(ws: &Workspace, inventory: &Inventory, start: Vec<ModuleName>) -> BTreeSet<ModuleName> {
    let mut open = start;
    let mut all = BTreeSet::new();
    while let Some(module) = open.pop() {
        if all.insert(module.clone()) {
            open.extend_from_slice(inventory.direct_dependents(&module));
            if ws.asked.extent.starts_from_stale() {
                open.extend_from_slice(inventory.built_with(&module));
            } else {
                open.extend(
                    with_code_of(&ws.tree, &module, inventory.built_with(&module))
                        .into_iter()
                        .cloned(),
                );
                open.extend(
                    bound_to_tool(&ws.tree, inventory, &module, |other| all.contains(other))
                        .into_iter()
                        .map(|(user, _)| user),
                );
            }
        }
    }
    for tool in &all {
        let staying = inventory
            .built_with(tool)
            .iter()
            .filter(|user| !all.contains(user));
        let names = Vec::from_iter(staying.map(ToString::to_string));
        if !names.is_empty() {
            print_aside(format!(
                "note: these only used {tool} as a tool, and stay as they are until --rebuild --stale: {}",
                first_few(&names, 20).join(", ")
            ));
        }
    }
    all
}

impl TakenAlong {
    pub fn find(ws: &Workspace) -> Result<Self> {
        let at_rest = &ws.at_rest();
        let inventory = Inventory::read(&at_rest.tree)?;
        let is_stale_only = ws.asked.extent.starts_from_stale();
        let wanted = (is_stale_only && ws.locked.is_some())
            .then(|| Wanted::of(at_rest))
            .transpose()?;
        let stale = match &wanted {
            Some(wanted) => wanted.out_of_step.keys().cloned().collect(),
            None if is_stale_only => stale(at_rest)?,
            None => Vec::new(),
        };
        let of_lock = Vec::from_iter(
            wanted
                .iter()
                .flat_map(|wanted| wanted.packages.keys())
                .map(ToString::to_string),
        );
        ws.with_chosen(
            &ws.asked.recipes,
            LostDependencies::Rebuild.into(),
            |mut solver, mut named| {
                named.extend(
                    wanted
                        .into_iter()
                        .flat_map(|wanted| wanted.packages.into_values()),
                );
                let modules = Vec::from_iter(named.iter().map(|chosen| chosen.spec.module_name()));
                let mut recipes = Vec::new();
                let mut pins = Pins::new();
                let start = if is_stale_only { &stale } else { &modules };
                let all = Vec::from_iter(above(ws, &inventory, start.clone()));
                // Only to have them loaded. A fault shows below.
                let catalog = solver.catalog;
                parallel::map(&all, |module| drop(catalog.giving(module)));
                for module in all {
                    let receipt = inventory.receipt(&module);
                    let found = match modules.iter().position(|listed| *listed == module) {
                        None if ws.asked.leaving.contains(&module) => continue,
                        Some(_) if !is_stale_only => continue,
                        Some(at) => Some(named[at].clone()),
                        None => kept_recipe::recipe_of(
                            ws,
                            &mut solver,
                            &module,
                            receipt,
                            stale.contains(&module),
                        )
                        .map_err(|error| error.about(&module))?,
                    };
                    if found.is_none() {
                        print_aside(format!(
                            "warning: no recipe gives {module}, so it stays as it is"
                        ));
                    }
                    recipes.extend(found);
                    let links = receipt.iter().flat_map(|receipt| {
                        receipt
                            .dependencies
                            .iter()
                            .chain(&receipt.build_dependencies)
                    });
                    let label = |link: &rbuild_model::receipt::Link| match &link.target {
                        rbuild_model::receipt::Target::Module(module) => module.to_string(),
                        rbuild_model::receipt::Target::External(external) => external.label(),
                    };
                    pins.insert(
                        module.to_string(),
                        links.map(label).chain(of_lock.clone()).collect(),
                    );
                }
                Ok(Self { recipes, pins })
            },
        )
    }
}
