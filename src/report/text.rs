//! Plans and recipes, for people.

use serde_json::Value;

use super::{action, print, print_aside};
use crate::error::{Result, count};
use crate::parallel;
use crate::plan::{Item, Plan, Task, is_extension_input};
use crate::solve::Package;
use crate::spec::ModuleName;
use crate::tree::{Inventory, Tree};

pub(super) fn label_width(plan: &Plan) -> usize {
    plan.items.iter().map(|item| item.package.label().len()).max().unwrap_or(0)
}

fn source_of(item: &Item) -> String {
    match (&item.package, item.package.recipe()) {
        _ if let Some(found) = &item.cached => crate::fetch::without_secrets(&found.cache),
        (package, None) if let Some(adopted) = package.adopted() => {
            adopted.foreign.file.display().to_string()
        }
        (Package::External(external), _) => external
            .prefix
            .as_ref()
            .map_or("a module of the site".into(), |prefix| prefix.display().to_string()),
        (_, Some((_, recipe))) => recipe.origin.to_string(),
        (_, None) => "its receipt".into(),
    }
}

/// The table of `-D`, `-M` and `-x`.
pub fn plan(plan: &Plan, missing_only: bool, with_commands: bool) -> Result<()> {
    let width = label_width(plan);
    let gaps = parallel::map(&Vec::from_iter(0..plan.items.len()), |&index| plan.gaps(index));
    for (index, item) in plan.items.iter().enumerate() {
        if missing_only && item.task.is_idle() {
            continue;
        }
        let targets = Some(plan.gpu_targets(index)).filter(|targets| !targets.is_empty());
        let targets = targets.map(|targets| format!(", for {targets}")).unwrap_or_default();
        print(format!(
            "{:<8}  {:<width$}  {}{targets}",
            action(item.task),
            item.package.label(),
            source_of(item)
        ));
        if with_commands {
            gaps[index].iter().for_each(|gap| print(format!("  rbuild lacks {gap}")));
            for (step, commands) in super::commands::steps(plan, index)? {
                print(format!("  {step}:"));
                commands.iter().for_each(|command| {
                    print(format!("    {}", command.replace('\n', "\n      ")))
                });
            }
        }
    }
    let [builds, restores] = [Task::Build, Task::Restore]
        .map(|task| plan.items.iter().filter(|item| item.task == task).count());
    let restores = if restores > 0 { format!(", {restores} to restore") } else { String::new() };
    print_aside(format!("{builds} of {} to build{restores}", count(plan.items.len(), "package")));
    let lacking = gaps.iter().filter(|own| !own.is_empty()).count();
    if lacking > 0 {
        print_aside(format!(
            "warning: rbuild lacks an easyblock or a parameter for {lacking} of them; -x says which"
        ));
    }
    Ok(())
}

/// rbuild never rebuilds by surprise, so it has to say what is out of date.
pub fn warn_of_stale(plan: &Plan) {
    let inventory = std::cell::OnceCell::new();
    for item in &plan.items {
        let Some(((spec, recipe), receipt)) = item.package.recipe().zip(item.package.receipt())
        else {
            continue;
        };
        let variant =
            spec.variant_list().map(|name| format!(" --variant {name}")).unwrap_or_default();
        let path =
            recipe.origin.folder().map_or(recipe.origin.file_name(), |_| recipe.origin.to_string());
        let module_part = |spec: &crate::spec::Spec| {
            serde_json::json!([spec.description, spec.homepage, spec.moduleclass, spec.module])
        };
        let (changed, flag) = match item.task {
            _ if !item.stale.is_empty() => {
                let is_added = |name: &String| {
                    is_extension_input(name) && !receipt.inputs.0.contains_key(name)
                };
                (
                    item.stale.join(", "),
                    if item.stale.iter().all(is_added) { "--skip" } else { "--rebuild" },
                )
            }
            Task::Keep if module_part(spec) != module_part(&receipt.spec) => {
                ("module settings".into(), "--module-only")
            }
            _ => continue,
        };
        print_aside(format!(
            "warning: {} is stale; changed since it was installed: {changed}",
            item.package.label()
        ));
        if !item.stale.is_empty() {
            let inventory = inventory.get_or_init(|| Inventory::read(plan.tree).ok());
            inventory.iter().for_each(|inventory| print_dependents(inventory, &spec.module_name()));
        }
        print_aside(format!("help: rbuild {path}{variant} {flag}"));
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

/// After an install has changed, names those that were built on the other one.
pub fn note_dependents(tree: &Tree, module: &ModuleName) {
    Inventory::read(tree).iter().for_each(|inventory| print_dependents(inventory, module));
}

fn print_dependents(inventory: &Inventory, module: &ModuleName) {
    let names: Vec<String> = inventory.dependents(module).iter().map(ToString::to_string).collect();
    if !names.is_empty() {
        print_aside(format!("note: these depend on {module}: {}", names.join(", ")));
    }
}

/// `rbuild show`, from the JSON form so that the two agree.
pub fn recipe(shown: &Value) {
    let plain =
        |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
    print(plain(&shown["module"]));
    let keys = [
        "file",
        "description",
        "homepage",
        "easyblock",
        "moduleclass",
        "provides",
        "features",
        "variants",
        "sources",
        "patches",
        "dependencies",
        "builddependencies",
        "options",
    ];
    for key in keys {
        let lines: Vec<String> = match &shown[key] {
            Value::Array(items) => items.iter().map(plain).collect(),
            Value::Object(table) => {
                table.iter().map(|(name, value)| format!("{name} = {value}")).collect()
            }
            Value::Null => Vec::new(),
            value => plain(value).lines().map(String::from).collect(),
        };
        for (number, line) in lines.iter().enumerate() {
            print(format!("  {:<18} {line}", if number == 0 { key } else { "" }));
        }
    }
}
