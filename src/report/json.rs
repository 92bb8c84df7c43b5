//! The JSON documents. Keys may be added; none may go or change its meaning.

use serde_json::{Value, json};

use super::action;
use crate::build::{Outcome, Status};
use crate::error::{Error, Result};
use crate::plan::{Plan, Task};
use crate::recipe::Recipe;
use crate::solve::Need;
use crate::spec::late::Bindings;
use crate::spec::{EASYBUILD, Requirement, Source, Spec};
use crate::tree::Address;

pub const FORMAT: u32 = 1;

pub fn packages(plan: &Plan, outcomes: &[Outcome]) -> Vec<Value> {
    let package = |(index, outcome): (usize, &Outcome)| {
        let item = &plan.items[index];
        let labels =
            |need| item.needs(need).map(|at| plan.items[at].package.label()).collect::<Vec<_>>();
        let prefix = match item.package.facts() {
            Ok(spec) => Some(plan.tree.prefix(&spec.module_name())),
            Err(external) => external.prefix.clone(),
        };
        let mut entry = json!({
            "name": item.package.name(),
            "version": item.package.version(),
            "module": item.package.label(),
            "action": action(if outcome.was_found_installed { Task::Keep } else { item.task }),
            "prefix": prefix.map(|path| path.display().to_string()),
            "recipe": item.package.recipe().map(|(_, recipe)| recipe.origin.to_string()),
            "dependencies": labels(Need::Run),
            "build_dependencies": labels(Need::Build),
            "load": item.address.as_ref().map(|address| [plan.way_to(index), vec![address.name.clone()]].concat()),
            "unsupported": plan.gaps(index).iter().map(ToString::to_string).collect::<Vec<_>>(),
            "stale": item.stale,
        "host_group": plan.settings.host_group,
        });
        add_outcome(&mut entry, outcome);
        if let Some(receipt) = item.package.receipt().filter(|_| item.task == Task::Keep) {
            entry["ladder"] = json!(receipt.latest_ladder());
        }
        entry
    };
    outcomes.iter().enumerate().map(package).collect()
}

/// The entry of an MPI that rbuild did not build. `label` is its module or prefix.
pub fn foreign(label: &str, outcome: &Outcome) -> Value {
    let text = outcome.ladder.as_ref().map_or("", |ladder| &ladder.mpi);
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
    let version = text.split_whitespace().map(|word| word.trim_start_matches('v')).find(is_version);
    let mut entry = json!({ "name": "MPI", "version": version.unwrap_or_default(), "module": label, "action": "check" });
    add_outcome(&mut entry, outcome);
    entry
}

fn add_outcome(entry: &mut Value, outcome: &Outcome) {
    let (status, failure) = match &outcome.status {
        Status::Planned => ("planned", None),
        Status::Done => ("done", None),
        Status::Failed(cause) => ("failed", Some(error(cause))),
        Status::Skipped => ("skipped", None),
    };
    entry["status"] = status.into();
    entry["error"] = failure.into();
    entry["checks"] = json!(outcome.checks);
    entry["ladder"] = json!(outcome.ladder);
    entry["benchmarks"] = json!(outcome.measurements);
    entry["flaky_tests"] = json!(outcome.flaky_tests);
    entry["tests_failed"] = outcome.tests_failed.into();
    entry["seconds"] = outcome.time.as_secs_f64().into();
}

/// Adds each build's commands to its entry of `packages`.
pub fn add_commands(plan: &Plan, packages: &mut [Value]) -> Result<()> {
    for (index, package) in packages.iter_mut().enumerate() {
        let steps = super::commands::steps(plan, index)?.into_iter();
        package["steps"] =
            steps.map(|(step, commands)| json!({ "step": step, "commands": commands })).collect();
    }
    Ok(())
}

pub fn document(packages: Vec<Value>) -> Value {
    json!({ "format": FORMAT, "packages": packages })
}

/// The document of a run that ended before it had a plan.
pub fn failure(cause: &Error) -> Value {
    json!({ "format": FORMAT, "packages": [], "error": error(cause) })
}

pub fn error(error: &Error) -> Value {
    let mut value =
        json!({ "message": error.message, "details": error.details, "help": error.help });
    if let Some(location) = &error.location {
        let (line, column) = location.position();
        value["location"] = json!({ "file": location.file, "line": line, "column": column });
    }
    value
}

/// One line of `rbuild show`. `resolve` names the module that a requirement gets.
pub fn recipe(
    recipe: &Recipe,
    spec: &Spec,
    resolve: &mut dyn FnMut(Need, &Requirement) -> String,
) -> Value {
    let mut modules = |need, requirements: &[Requirement]| {
        let mut modules: Vec<String> =
            requirements.iter().map(|wanted| resolve(need, wanted)).collect();
        modules.sort();
        modules
    };
    let sums = spec.parts().flat_map(|part| &part.sources).filter_map(|source| match source {
        Source::Archive(archive) => Some((archive.local_name().into(), json!(archive.sha256))),
        Source::Git(_) | Source::Folder(_) => None,
    });
    let system = json!({ "name": "system", "version": "system" });
    json!({
        "format": FORMAT,
        "file": recipe.origin.file_name(),
        "name": spec.name,
        "version": spec.version,
        "versionsuffix": spec.versionsuffix,
        "toolchain": spec.toolchain.as_ref().map_or(system, |toolchain| json!(toolchain)),
        "easyblock": (spec.easyblock != EASYBUILD).then(|| spec.easyblock.trim_start_matches("eb.")),
        "module": Address::flat(&spec.module_name()).hidden(spec.module.hidden).name,
        "sources": spec.sources.iter().filter(|source| !source.is_vendored_crate()).map(Source::file_name).collect::<Vec<_>>(),
        "extensions": spec.extensions.iter().map(|part| json!({ "name": part.true_name(), "version": part.version })).collect::<Vec<_>>(),
        "dependencies": modules(Need::Run, &spec.dependencies),
        "builddependencies": modules(Need::Build, &spec.build_dependencies),
        "description": spec.description,
        "homepage": spec.homepage,
        "moduleclass": spec.moduleclass,
        "provides": spec.provides,
        "features": spec.features,
        "variants": recipe.variant_names().collect::<Vec<_>>(),
        "sha256": sums.collect::<serde_json::Map<_, _>>(),
        "patches": spec.patches.iter().map(|patch| &patch.file).collect::<Vec<_>>(),
        "options": Bindings::default().value(&spec.options),
    })
}
