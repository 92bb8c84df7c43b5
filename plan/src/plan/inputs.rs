//! A package's identity. The job count and all folders stay out of it.

use std::collections::{BTreeMap, BTreeSet};

use super::ItemId;
use super::PerItem;
use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::{Inputs, Receipt};
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::{Archive, Patch, Requirement, Source, Spec};
use serde::Serialize;
use serde_json::{Value, json};

use super::gpu_targets::gpu_targets;
use super::{Instructions, Plan, has_specific_block};
use crate::parallel;
use crate::recipe::Recipe;
use crate::solve::Need;
use crate::sources::Locator;

/// What an override does to a build shows in the other inputs, so this one alone makes nothing stale.
const OVERRIDES: &str = "overrides";
/// Inputs that an install has only if they say something.
const OPTIONAL: [&str; 4] = ["components", "hooks", OVERRIDES, "run-time defaults"];

/// What becomes the fields of an [`super::Item`] that have these names.
pub struct Assessment {
    pub inputs: Inputs,
    pub stale: Vec<String>,
    pub unjudged: Option<String>,
}

/// Gives the items that need them their inputs, and tells which of those have changed.
pub fn assess_all(plan: &mut Plan, needs_inputs: &PerItem<bool>) -> Result<()> {
    // An item's inputs hold those of its dependencies, so only items of one height go together.
    let mut heights = plan.per_item(0);
    let mut by_height = BTreeMap::<usize, Vec<ItemId>>::new();
    for id in plan.ids().filter(|&id| needs_inputs[id]) {
        let above_each = plan.items[id].dependency_ids().map(|at| heights[at] + 1);
        heights[id] = above_each.max().unwrap_or(0);
        by_height.entry(heights[id]).or_default().push(id);
    }
    let mut hashes = plan.per_item(String::new());
    for ids in by_height.values() {
        let with_hash =
            |&id: &_| assess(plan, id, &hashes).map(|found| (found.inputs.hash(), found));
        for (&id, assessed) in ids.iter().zip(parallel::map(ids, with_hash)) {
            let (hash, found) = assessed?;
            let item = &mut plan.items[id];
            (item.inputs, item.stale, item.unjudged) = (found.inputs, found.stale, found.unjudged);
            hashes[id] = hash;
        }
    }
    Ok(())
}

/// `hashes` are those of the inputs of all under it.
pub fn assess(plan: &Plan, id: ItemId, hashes: &PerItem<String>) -> Result<Assessment> {
    let package = &plan.items[id].package;
    let current = package
        .recipe()
        .map(|(spec, recipe)| current(plan, id, (spec, recipe), hashes));
    let Some(receipt) = package.receipt() else {
        let inputs = current.transpose()?.unwrap_or_default();
        // A rebuild that gives the same files keeps its identity, so that no dependent turns stale.
        let module = package.module_name().filter(|_| plan.may_replace(id));
        let old = module
            .and_then(|module| plan.tree.receipt(&module).ok()?)
            .map(|receipt| receipt.inputs);
        let is_same = |old: &Inputs| {
            let [then, now] =
                [old, &inputs].map(|either| either.0.iter().filter(|(name, _)| *name != OVERRIDES));
            then.eq(now)
        };
        return Ok(Assessment {
            inputs: old.filter(is_same).unwrap_or(inputs),
            stale: Vec::new(),
            unjudged: None,
        });
    };
    // An install stays usable when, say, one of its patches can no longer be found.
    let without_files = || {
        let stated = package.recipe().map(|(spec, _)| stated(plan, id, spec));
        let rest = surroundings(plan, id, &receipt.spec, hashes);
        Inputs(stated.into_iter().flatten().chain(rest).collect())
    };
    let unjudged = match &current {
        Some(Ok(_)) => None,
        Some(Err(error)) => Some(error.message.clone()),
        None => Some("no recipe within reach gives it".into()),
    };
    let current = current.and_then(Result::ok);
    let is_dropped = |name: &&String| {
        (OPTIONAL.contains(&name.as_str()) || is_extension_input(name))
            && current
                .as_ref()
                .is_some_and(|now| !now.0.contains_key(*name))
    };
    let mut changed: BTreeSet<String> = receipt
        .inputs
        .0
        .keys()
        .filter(is_dropped)
        .cloned()
        .collect();
    let is_patched_otherwise = |spec: &Spec| json!(spec.patches) != json!(receipt.spec.patches);
    if current.is_none()
        && package
            .recipe()
            .is_some_and(|(spec, _)| is_patched_otherwise(spec))
    {
        changed.insert("patches".into());
    }
    changed.extend(plan.changed_circumstances(id, receipt));
    let current = current.unwrap_or_else(without_files).0.into_iter();
    changed.extend(
        current
            .filter(|(name, value)| receipt.inputs.0.get(name) != Some(value))
            .map(|(name, _)| name),
    );
    if package.recipe().is_some_and(|(spec, recipe)| {
        same_sources(plan, spec, recipe, receipt).contains(&Some(false))
    }) {
        changed.insert("sources".into());
    }
    changed.remove(OVERRIDES);
    Ok(Assessment {
        inputs: receipt.inputs.clone(),
        stale: changed.into_iter().collect(),
        unjudged,
    })
}

/// A plan cannot wait for a download, so one without a checksum goes by its name until it is there.
fn goes_by_name(spec: &Spec, archive: &Archive) -> bool {
    archive.accepted().is_empty()
        && (spec.conventions().files == Files::Fetched
            || !archive.urls.is_empty()
            || archive.checkout.is_some())
}

/// For each source that goes by its name: whether it is the file that the install was built from.
/// `None` where that cannot be told.
pub(super) fn same_sources(
    plan: &Plan,
    spec: &Spec,
    recipe: &Recipe,
    receipt: &Receipt,
) -> Vec<Option<bool>> {
    let locator = Locator::new(plan.settings, spec, recipe);
    let is_same = |archive: &Archive| {
        let name = archive.local_name().rsplit('/').next()?;
        let used = receipt.sources.iter().find(|used| used.file == name)?;
        Some(files::sha256_of_file(&locator.unchecked_file(archive).ok()?).ok()? == used.sha256)
    };
    let sources = spec.parts().flat_map(|part| &part.sources);
    let answers = sources.filter_map(|source| match source {
        Source::Archive(archive) if goes_by_name(spec, archive) => Some(is_same(archive)),
        _ => None,
    });
    answers.collect()
}

fn source_identity(locator: &Locator, spec: &Spec, source: &Source) -> Result<Value> {
    let archive = match source {
        Source::Git(git) => return Ok(json!([git.commit, git.into])),
        Source::Folder(folder) => return Ok(json!([locator.folder_sha256(folder)?, folder.into])),
        Source::Archive(archive) => archive,
    };
    let content = match &archive.sha256 {
        Some(sum) => json!(sum),
        None if goes_by_name(spec, archive) => json!([archive.file, archive.checkout]),
        None if archive.checksums.is_empty() => {
            json!(files::sha256_of_file(&locator.unchecked_file(archive)?)?)
        }
        None => json!(archive.checksums),
    };
    Ok([content, json!(archive.into)]
        .into_iter()
        .chain(archive.extract.iter().map(|command| json!(command)))
        .collect())
}

fn patch_identity(locator: &Locator, spec: &Spec, patch: &Patch) -> Result<Value> {
    let content = || locator.patch(patch).map(files::sha256);
    if spec.conventions().files == Files::BesideRecipe
        && (
            &patch.folder,
            &patch.copy_to,
            &patch.options,
            patch.after_install,
        ) == (&None, &None, &None, false)
    {
        return Ok(json!([content()?, patch.strip]));
    }
    // An easyconfig can be planned without its patches.
    let is_vouched_for =
        spec.conventions().files == Files::Fetched && !patch.as_archive().accepted().is_empty();
    let content = (!is_vouched_for)
        .then(content)
        .transpose()
        .or_else(|error| {
            if spec.conventions().files == Files::Fetched {
                Ok(None)
            } else {
                Err(error)
            }
        })?;
    Ok(json!([content, patch]))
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

/// The sources and the patches of some parts of `spec`.
fn files_identity<'a>(
    locator: &Locator,
    spec: &Spec,
    parts: impl Iterator<Item = &'a Spec>,
) -> Result<(Vec<Value>, Vec<Value>)> {
    let mut sources = Vec::new();
    let mut patches = Vec::new();
    for part in parts {
        for source in &part.sources {
            sources.push(source_identity(locator, spec, source)?);
        }
        for patch in &part.patches {
            patches.push(patch_identity(locator, spec, patch)?);
        }
    }
    Ok((sources, patches))
}

/// Each extension is an input of its own, under this name.
pub fn extension_inputs(spec: &Spec) -> Vec<String> {
    let mut names = indexmap::IndexSet::new();
    for part in &spec.extensions {
        let mut name = format!("extension {} {}", part.true_name(), part.version);
        while !names.insert(name.clone()) {
            name += " again";
        }
    }
    names.into_iter().collect()
}

/// The name of the input for a build dependency.
pub fn tool_input(name: &str) -> String {
    format!("build dependency {name}")
}

pub fn is_extension_input(name: &str) -> bool {
    name.starts_with("extension ")
}

fn current(
    plan: &Plan,
    id: ItemId,
    (spec, recipe): (&Spec, &Recipe),
    hashes: &PerItem<String>,
) -> Result<Inputs> {
    let locator = Locator::new(plan.settings, spec, recipe);
    let (sources, patches) = files_identity(&locator, spec, spec.base_parts())?;
    let mut extensions = Vec::new();
    for (name, part) in extension_inputs(spec).into_iter().zip(&spec.extensions) {
        let files = files_identity(&locator, spec, [part].into_iter())?;
        let all = json!([
            part.easyblock,
            files,
            digest(&part.options),
            digest(&part.build)
        ]);
        extensions.push((name, digest(&all)));
    }
    let components = spec.components.iter().map(|part| {
        json!([
            part.name,
            part.version,
            part.easyblock,
            digest(&part.options),
            digest(&part.build)
        ])
    });
    let hooks = plan
        .settings_of(id)
        .hooks
        .iter()
        .map(|hook| files::sha256_of_file(hook).map(Value::from));
    let optional = [
        components.collect(),
        hooks.collect::<Result<Vec<_>>>()?,
        spec.overrides.iter().map(|hash| json!(hash)).collect(),
        run_time_defaults(plan, id, spec)?,
    ];
    let optional = OPTIONAL
        .iter()
        .zip(optional)
        .filter(|(_, parts)| !parts.is_empty())
        .map(|(&name, parts)| (name.into(), digest(&parts)));

    let files = [
        ("sources".into(), digest(&sources)),
        ("patches".into(), digest(&patches)),
    ];
    Ok(Inputs(
        stated(plan, id, spec)
            .into_iter()
            .chain(files)
            .chain(optional)
            .chain(extensions)
            .chain(surroundings(plan, id, spec, hashes))
            .collect(),
    ))
}

/// The inputs for which no file has to be read.
fn stated(plan: &Plan, id: ItemId, spec: &Spec) -> Vec<(String, String)> {
    let revision = plan
        .bare_block(spec)
        .map_or(0, |(block, _)| block.revision());
    let requirements = [&spec.dependencies, &spec.build_dependencies]
        .map(|list| list.iter().map(ToString::to_string).collect::<Vec<_>>());
    // These decide whether a build is accepted, not what it gives.
    let mut build = json!(spec.build);
    ["flaky-tests", "time-limits"]
        .iter()
        .for_each(|key| build[key] = json!(null));
    let cpu = format!(
        "{} {}",
        std::env::consts::ARCH,
        plan.cpu_flag(id).unwrap_or_default()
    );
    let without_files = [
        ("module".into(), spec.module_name().to_string()),
        (
            "easyblock".into(),
            format!("{} revision {revision}", spec.easyblock),
        ),
        ("options".into(), digest(&spec.options)),
        ("build settings".into(), digest(&build)),
        ("requirements".into(), digest(&requirements)),
        ("features".into(), digest(&[&spec.provides, &spec.features])),
        ("CPU target".into(), cpu.trim_end().into()),
        ("GPU targets".into(), gpu_targets(plan, id, spec).joined()),
    ];
    without_files
        .into_iter()
        .chain(spec.hand_over.iter().flat_map(|other| other.inputs.clone()))
        .collect()
}

/// Only a block for one package has any, and the others are spared the work on their graph.
fn run_time_defaults(plan: &Plan, id: ItemId, spec: &Spec) -> Result<Vec<Value>> {
    if !has_specific_block(spec) {
        return Ok(Vec::new());
    }
    let Instructions { block, context, .. } = plan.planned_instructions(id)?;
    Ok(block
        .run_time_defaults(&context)
        .iter()
        .map(|setting| json!(setting))
        .collect())
}

/// The inputs that can be known without the recipe.
fn surroundings(
    plan: &Plan,
    id: ItemId,
    spec: &Spec,
    hashes: &PerItem<String>,
) -> Vec<(String, String)> {
    let mut inputs = Vec::new();
    if spec.toolchain.is_none() {
        let gcc = plan
            .system_gcc()
            .map_or("none".into(), |version| format!("gcc {version}"));
        inputs.push(("compiler".into(), gcc));
    }
    for (dependency, at) in &plan.items[id].dependencies {
        let item = &plan.items[*at];
        let identity = match item.package.facts() {
            Err(external) if external.adopted.is_some() => {
                format!("{} (adopted)", external.label())
            }
            Err(external) => format!("{} {} (external)", external.name, external.version),
            Ok(_) => format!("{} {}", item.package.label(), hashes[*at]),
        };
        let Requirement { name, version, .. } = &dependency.requirement;
        let input = match dependency.need {
            Need::Run => format!("dependency {name}"),
            Need::Build => tool_input(name),
        };
        let version = if spec.build.has_in_sets(name) {
            format!(" {version}")
        } else {
            String::new()
        };
        inputs.push((input + &version, identity));
    }
    inputs
}
