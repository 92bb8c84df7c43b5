//! Warnings about the state of the tree.

use std::cell::{LazyCell, OnceCell};

use rbuild_model::error::Result;
use rbuild_model::receipt::Request;
use rbuild_model::spec::{ModuleName, Requirement, Spec};
use rbuild_plan::plan::{Plan, Task, is_extension_input};
use rbuild_plan::recipe::Tweak;
use rbuild_plan::settings::Layer;
use rbuild_plan::tree::{Inventory, Tree};

use super::print_aside;
use super::remedy::request;

/// rbuild never rebuilds by surprise, so it has to say what is out of date.
pub fn warn_of_stale(plan: &Plan, given: &Layer) {
    let inventory = OnceCell::new();
    for (id, item) in plan.items.iter_enumerated() {
        let Some(((spec, _), receipt)) = item.package.recipe().zip(item.package.receipt()) else {
            continue;
        };
        let request = LazyCell::new(|| request(plan, id, given).unwrap_or_default());
        let label = item.package.label();
        if !item.stale.is_empty() {
            let changed = item.stale.join(", ");
            print_aside(format!(
                "warning: {label} is stale; changed since it was installed: {changed}"
            ));
            let inventory = inventory.get_or_init(|| Inventory::read(plan.tree).ok());
            inventory
                .iter()
                .for_each(|inventory| print_dependents(inventory, &spec.module_name()));
            let is_added =
                |name: &String| is_extension_input(name) && !receipt.inputs.0.contains_key(name);
            let flag = if item.stale.iter().all(is_added) {
                "--skip"
            } else {
                "--rebuild"
            };
            print_aside(format!("help: rbuild {} {flag}", *request));
            let has_folder = spec
                .sources
                .iter()
                .any(|source| matches!(source, rbuild_model::spec::Source::Folder(_)));
            if has_folder && item.stale == ["sources"] {
                print_aside(format!(
                    "help: to compile only what you have changed: rbuild develop {}",
                    *request
                ));
            }
        } else if matches!(item.task, Task::Keep)
            && item.has_new_module_settings()
            && !spec.is_for_benchmarks()
        {
            print_aside(format!(
                "note: {label} has new module settings, and needs no rebuild for them"
            ));
            print_aside(format!("help: rbuild {} --module-only", *request));
        }
    }
}

/// Says which flags each rebuild takes over from its install, and in what it differs from that.
pub fn note_rebuilds(plan: &Plan) {
    for id in plan.ids().filter(|&id| plan.may_replace(id)) {
        let item = &plan.items[id];
        let Some(old) = item
            .package
            .module_name()
            .and_then(|module| plan.tree.receipt(&module).ok()?)
        else {
            continue;
        };
        let label = item.package.label();
        let then = old.request.as_ref().map(Request::words).unwrap_or_default();
        let now = crate::secrets::hide_in(&item.request).words();
        let given = Request {
            flags: plan.settings.flags.clone(),
            ..Request::default()
        }
        .words();
        let dropped = Vec::from_iter(then.iter().filter(|word| !now.contains(word)).cloned());
        let is_recalled = |word: &String| {
            !given.contains(word) && (then.contains(word) || !word.starts_with("--try-amend"))
        };
        let kept = Vec::from_iter(now.into_iter().filter(is_recalled));
        if !kept.is_empty() {
            print_aside(format!("note: {label} keeps {}", kept.join(" ")));
        }
        if !dropped.is_empty() {
            print_aside(format!("note: {label} no longer has {}", dropped.join(" ")));
        }
        let changes = Vec::from_iter(plan.changes_since(id, &old));
        if !changes.is_empty() {
            print_aside(format!(
                "note: {label} differs from its install in: {}",
                changes.join(", ")
            ));
        }
    }
}

pub fn note_set_aside() {
    for folder in crate::publish::take_set_aside() {
        print_aside(format!(
            "note: {} has files that rbuild did not install, that were edited, or that are still in use or another user's",
            folder.display()
        ));
    }
}

pub fn warn_of_recipes(plan: &Plan) {
    for (spec, recipe) in plan.items.iter().filter_map(|item| item.package.recipe()) {
        if let Some(reason) = &spec.deprecated {
            print_aside(format!(
                "warning: {} is deprecated: {reason}",
                spec.module_name()
            ));
        }
        for warning in &recipe.warnings {
            print_aside(format!("warning: {}: {warning}", recipe.origin.file_name()));
        }
    }
}

/// After a build under the `--try` flags.
pub fn note_saved_recipe(plan: &Plan, item: &rbuild_plan::plan::Item) {
    let tweak = item.package.recipe().map(|(_, recipe)| &recipe.tweak);
    let is_changed = item.task.installs() && tweak.is_some_and(|tweak| *tweak != Tweak::default());
    let Some(module) = item.package.module_name().filter(|_| is_changed) else {
        return;
    };
    let kept = rbuild_model::files::entries(
        &plan
            .tree
            .prefix(&module)
            .join(rbuild_model::layout::RECORDS),
    );
    for file in kept
        .iter()
        .filter(|file| plan.abilities.has_recipe_extension(&file.to_string_lossy()))
    {
        print_aside(format!(
            "note: the recipe that was used is saved as {}",
            file.display()
        ));
    }
}

/// What `--try-update-deps` has changed in each recipe.
pub fn note_updated_dependencies(plan: &Plan) {
    let listed = |spec: &Spec| {
        let all = spec.dependencies.iter().chain(&spec.build_dependencies);
        Vec::from_iter(all.filter_map(Requirement::release))
    };
    for (spec, recipe) in plan.items.iter().filter_map(|item| item.package.recipe()) {
        if recipe.tweak.toolchain.is_none() {
            continue;
        }
        let Ok(written) = recipe.as_written(&plan.site()) else {
            continue;
        };
        print_aside(format!(
            "{} comes from {}",
            spec.module_name(),
            recipe.origin.file_name()
        ));
        let now = listed(spec);
        for old in listed(&written.plain)
            .iter()
            .filter(|old| !now.contains(old))
        {
            if let Some(new) = now.iter().find(|new| new.name == old.name) {
                print_aside(format!("  {old} -> {new}"));
            }
        }
    }
}

/// After an install has changed, names those that were built on the other one.
pub fn note_dependents(tree: &Tree, module: &ModuleName) {
    Inventory::read(tree)
        .iter()
        .for_each(|inventory| print_dependents(inventory, module));
}

fn print_dependents(inventory: &Inventory, module: &ModuleName) {
    let names: Vec<String> = inventory
        .dependents(module)
        .iter()
        .map(ToString::to_string)
        .collect();
    if !names.is_empty() {
        print_aside(format!(
            "note: these depend on {module}: {}",
            names.join(", ")
        ));
    }
}

/// A cache that cannot be written takes nothing away from the installs.
pub fn note_spider_cache(kept: Result<Option<std::path::PathBuf>>) {
    match kept {
        Ok(new) => new.iter().for_each(|rc| {
            print_aside(format!(
                "note: Lmod uses the new spider cache with LMOD_RC={}",
                rc.display()
            ))
        }),
        Err(error) => print_aside(format!("warning: the spider cache is out of date\n{error}")),
    }
}
