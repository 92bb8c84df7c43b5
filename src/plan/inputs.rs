//! A package's identity. The job count and all folders stay out of it.

use serde::Serialize;
use serde_json::json;

use super::Plan;
use super::instructions::gpu_targets;
use crate::error::Result;
use crate::fetch::Locator;
use crate::files;
use crate::recipe::Recipe;
use crate::solve::{Need, Package};
use crate::spec::late::Bindings;
use crate::spec::{Source, Spec};
use crate::tree::Inputs;

/// The inputs of the item at `index`, and for an install the names of those that have changed.
pub fn assess(
    plan: &Plan,
    index: usize,
    compiler: &dyn Fn() -> String,
) -> Result<(Inputs, Vec<String>)> {
    let package = &plan.items[index].package;
    let current =
        package.recipe().map(|(spec, recipe)| current(plan, index, spec, recipe, compiler));
    let Some(receipt) = package.receipt() else {
        return Ok((current.transpose()?.unwrap_or_default(), Vec::new()));
    };
    // An install stays usable when, say, one of its patches can no longer be found.
    let without_recipe =
        || Inputs(surroundings(plan, index, &receipt.spec, compiler).into_iter().collect());
    let current = current.and_then(Result::ok).unwrap_or_else(without_recipe);
    let changed =
        current.0.into_iter().filter(|(name, value)| receipt.inputs.0.get(name) != Some(value));
    Ok((receipt.inputs.clone(), changed.map(|(name, _)| name).collect()))
}

/// Empty values are left out, so that a key added to recipes later changes no identity.
fn digest(value: &impl Serialize) -> String {
    let mut value = json!(value);
    if let Some(table) = value.as_object_mut() {
        table.retain(|_, entry| ![json!(null), json!([]), json!({})].contains(entry));
    }
    value.sort_all_objects();
    files::sha256(value.to_string())
}

fn current(
    plan: &Plan,
    index: usize,
    spec: &Spec,
    recipe: &Recipe,
    compiler: &dyn Fn() -> String,
) -> Result<Inputs> {
    let locator = Locator::new(plan.settings, spec, &recipe.origin);
    let block = plan.easyblocks.create(&spec.easyblock, &Bindings::default().value(&spec.options));
    let revision = block.and_then(std::result::Result::ok).map_or(0, |block| block.revision());

    let mut sources = Vec::new();
    for source in &spec.sources {
        let content = match source {
            Source::Git(git) => git.commit.to_string(),
            Source::Archive(archive) => match &archive.sha256 {
                Some(sum) => sum.to_string(),
                None => files::sha256_of_file(&locator.unchecked_file(archive)?)?,
            },
        };
        sources.push(json!([content, source.target_folder()]));
    }
    let mut patches = Vec::new();
    for patch in &spec.patches {
        patches.push(json!([files::sha256(locator.patch(patch)?), patch.strip]));
    }
    let requirements = [&spec.dependencies, &spec.build_dependencies]
        .map(|list| list.iter().map(ToString::to_string).collect::<Vec<_>>());
    // These decide whether a build is accepted, not what it gives.
    let mut build = json!(spec.build);
    ["flaky-tests", "time-limits"].iter().for_each(|key| build[key] = json!(null));
    let (amd, nvidia) = gpu_targets(plan, spec);

    let inputs = [
        ("module".into(), spec.module_name().to_string()),
        ("easyblock".into(), format!("{} revision {revision}", spec.easyblock)),
        ("sources".into(), digest(&sources)),
        ("patches".into(), digest(&patches)),
        ("options".into(), digest(&spec.options)),
        ("build settings".into(), digest(&build)),
        ("requirements".into(), digest(&requirements)),
        ("features".into(), digest(&[&spec.provides, &spec.features])),
        ("CPU target".into(), std::env::consts::ARCH.into()),
        ("GPU targets".into(), [amd, nvidia].concat().join(",")),
    ];
    Ok(Inputs(inputs.into_iter().chain(surroundings(plan, index, spec, compiler)).collect()))
}

/// The inputs that can be known without the recipe.
fn surroundings(
    plan: &Plan,
    index: usize,
    spec: &Spec,
    compiler: &dyn Fn() -> String,
) -> Vec<(String, String)> {
    let mut inputs = Vec::new();
    if spec.toolchain.is_none() {
        inputs.push(("compiler".into(), compiler()));
    }
    for (dependency, at) in &plan.items[index].dependencies {
        let item = &plan.items[*at];
        let identity = match &item.package {
            Package::External(external) => {
                format!("{} {} (external)", external.name, external.version)
            }
            package => format!("{} {}", package.label(), item.inputs.hash()),
        };
        let kind = if dependency.need == Need::Run { "dependency" } else { "build dependency" };
        inputs.push((format!("{kind} {}", dependency.requirement.name), identity));
    }
    inputs
}
