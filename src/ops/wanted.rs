//! The packages of a locked cell, held against the installs of its tree.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::Result;
use rbuild_model::receipt::{Inputs, Receipt, Target};
use rbuild_model::spec::ModuleName;
use rbuild_plan::parallel;
use rbuild_plan::plan::{Goal, Item, Plan, Purpose, tool_input};
use rbuild_plan::solve::{IfInstalled, Package, Request, Solution, Solver};
use rbuild_plan::tree::Tree;

use super::Workspace;
use super::workspace::Chosen;

pub struct Wanted {
    /// All that an empty tree would build, tools included.
    pub packages: BTreeMap<ModuleName, Chosen>,
    /// The installs that have to be built again, each with the reason.
    pub out_of_step: BTreeMap<ModuleName, String>,
    /// The installs whose recipes give them another module now.
    pub with_old_modules: BTreeSet<ModuleName>,
}

fn reason_to_rebuild(ws: &Workspace, plan: &Plan, item: &Item) -> Option<String> {
    let listed = |modules: BTreeSet<String>| Vec::from_iter(modules).join(", ");
    let other_loads = ws
        .locked
        .as_ref()
        .and_then(|locked| locked.other_loads(plan, item));
    let resolution = item
        .package
        .receipt()
        .and_then(|receipt| receipt.resolution.as_ref());
    let has_other_packages = resolution
        .zip(item.pinned.as_ref())
        .is_some_and(|(built, pinned)| !built.lines_beyond(pinned).is_empty());
    let other_tool = ws.locked.as_ref().zip(item.package.receipt());
    let other_tool = other_tool.and_then(|(locked, receipt)| locked.other_tool(receipt));
    match other_loads.map(|both| both.map(listed)) {
        Some([old, new]) if new.is_empty() => Some(format!("no longer loads {old}")),
        Some([old, new]) if old.is_empty() => Some(format!("also loads {new}")),
        Some([old, new]) => Some(format!("loads {new} in place of {old}")),
        None if !item.stale.is_empty() => Some(format!("changed: {}", item.stale.join(", "))),
        None if let Some((old, new)) = other_tool => {
            Some(format!("is to be built with {new} in place of {old}"))
        }
        None => has_other_packages.then(|| "changed: resolved packages".into()),
    }
}

/// A build dependency that has been cleaned away is in no plan for this tree, and can change all the same.
fn changed_absent_tool(tree: &Tree, installed: &Receipt, anew: &Inputs) -> Option<String> {
    let links = installed.build_dependencies.iter();
    let absent =
        links.filter(|link| matches!(link.target, Target::Module(_)) && !tree.has(&link.target));
    absent
        .map(|link| tool_input(&link.requirement.name))
        .find(|input| {
            let both = installed.inputs.0.get(input).zip(anew.0.get(input));
            both.is_some_and(|(then, now)| then != now)
        })
        .map(|input| format!("changed: {input}"))
}

impl Wanted {
    pub fn of(ws: &Workspace) -> Result<Self> {
        let ws = &ws.at_rest();
        let for_empty_tree = ws.solve(Goal::Install, true)?;
        Self::given(ws, &for_empty_tree, &ws.plan_of(&for_empty_tree)?)
    }

    /// `anew` is the plan of that solution.
    pub fn given(ws: &Workspace, for_empty_tree: &Solution, anew: &Plan) -> Result<Self> {
        let mut packages = BTreeMap::new();
        for package in for_empty_tree.graph.node_weights().cloned() {
            if let Package::New { spec, recipe } = package {
                packages.insert(spec.module_name(), Chosen { recipe, spec });
            }
        }
        let tree = &ws.tree;
        let receipts = parallel::map(&Vec::from_iter(packages.keys()), |module| {
            tree.shared_receipt(module)
        });
        let mut requests = Vec::new();
        for (Chosen { recipe, spec }, receipt) in packages.values().cloned().zip(receipts) {
            let request = Request::Recipe {
                recipe,
                spec,
                if_installed: IfInstalled::Keep,
            };
            requests.extend(receipt?.map(|_| request));
        }
        let goal = Goal::SanityCheckOnly;
        let catalog = ws.catalog()?;
        let mut solver = Solver::new(&catalog, &ws.tree, goal.lost_dependencies());
        ws.hold_to_lock(&mut solver);
        let solution = solver.solve(&requests)?;
        let mut plan = Plan::new(
            &solution,
            (goal, Purpose::Act),
            &ws.settings,
            ws.asked.abilities,
            &ws.tree,
        )?;
        ws.locked
            .iter()
            .for_each(|locked| locked.pin_resolutions(&mut plan));

        let mut wanted = Self {
            packages,
            out_of_step: BTreeMap::new(),
            with_old_modules: BTreeSet::new(),
        };
        let anew = BTreeMap::from_iter(
            anew.items
                .iter()
                .map(|item| (item.package.label(), &item.inputs)),
        );
        for item in plan.items.iter().filter(|item| item.requested) {
            let Some(module) = item.package.module_name() else {
                continue;
            };
            let of_tool = || {
                changed_absent_tool(
                    &ws.tree,
                    item.package.receipt()?,
                    anew.get(&module.to_string())?,
                )
            };
            if let Some(reason) = reason_to_rebuild(ws, &plan, item).or_else(of_tool) {
                wanted.out_of_step.insert(module, reason);
            } else if item.has_new_module_settings() {
                wanted.with_old_modules.insert(module);
            }
        }
        Ok(wanted)
    }
}
