//! All that shapes a result, as it is known before the first run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rbuild_model::environment::is_named_like_a_secret;
use rbuild_model::files;
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{Benchmark, Point, Source, Spec};
use rbuild_plan::host::this_machine;
use rbuild_plan::plan::{ItemId, Plan};
use rbuild_plan::solve::Package;
use serde_json::{Value, json};

use super::{Allocation, caliper, kernels};
use crate::bench::store::Conditions;
use crate::bench::{Measured, Trial};
use crate::secrets;

pub const THREADS_VARIABLE: &str = "OMP_NUM_THREADS";

pub fn describe(
    plan: &Plan,
    id: ItemId,
    trial: &Trial,
    allocation: Option<&Allocation>,
) -> Measured {
    let package = &plan.items[id].package;
    let receipt = package.receipt();
    let spec = receipt
        .map(|receipt| &receipt.spec)
        .or(plan.items[id].spec());
    let toolchain = package.toolchain().map(ToString::to_string);
    let compiler = receipt.and_then(|receipt| receipt.inputs.0.get("compiler").cloned());
    let loaded = plan.run_closure(id).into_iter();
    let mut hosts = allocation
        .map_or(&plan.settings.hosts, |given| &given.hosts)
        .clone();
    if hosts.is_empty() {
        hosts.push(this_machine().host.clone());
    }
    let point = trial.point(plan, allocation.map_or(hosts.len(), |given| given.nodes));
    hosts.truncate(point.nodes);
    let benchmark = trial.declaration(plan, id);
    let result = Measured {
        id: String::new(),
        name: package.name().to_string(),
        variant: spec.and_then(Spec::variant_list),
        module: package.label(),
        version: package.version().to_string(),
        revision: revision_of(package),
        reference: trial.reference.clone(),
        checkout: trial.checkout.clone(),
        benchmark: trial.benchmark.clone(),
        host_group: plan.settings.host_group.as_ref().map(ToString::to_string),
        compiler: toolchain.clone().unwrap_or("system".into()),
        figures: Vec::new(),
        failure: None,
        awaits_job: false,
        at: files::timestamp(),
        nanoseconds: Measured::nanoseconds_now(),
        campaign: trial.campaign.clone(),
        inputs: match package.facts() {
            Ok(_) => plan.items[id].inputs.hash(),
            Err(external) => files::sha256(format!("{:?} {:?}", external.prefix, external.module)),
        },
        installs: Some(installs(plan, id)),
        compiler_version: compiler.or(toolchain).unwrap_or_default(),
        compile_variables: receipt
            .map(|receipt| receipt.compile_variables.clone())
            .unwrap_or_default(),
        options: spec
            .map(|spec| Bindings::default().value(&spec.options))
            .unwrap_or_default(),
        dependencies: loaded.map(|at| plan.items[at].package.label()).collect(),
        machine: this_machine().clone(),
        hosts,
        conditions: Some(secrets::hide_in(&conditions(
            plan, id, trial, &point, allocation,
        ))),
        study: benchmark.and_then(|benchmark| benchmark.study_of(&point)),
        point,
        whole_nodes: allocation.is_some(),
        profiles: Vec::new(),
        folder: PathBuf::new(),
    };
    result.in_new_folder(plan.settings)
}

fn revision_of(package: &Package) -> String {
    let version = package.version();
    let Ok(spec) = package.facts() else {
        return version.to_string();
    };
    // A variant is told by its name, so only the recipe's own suffix counts.
    let suffix = package
        .recipe()
        .map_or("", |(_, recipe)| &recipe.plain.versionsuffix);
    let commit = spec.sources.iter().find_map(|source| match source {
        Source::Git(git) => Some(git.commit.to_string()),
        _ => None,
    });
    match commit {
        _ if is_checkout(spec) => format!("{version}{suffix}{}", Spec::DEVELOP_SUFFIX),
        Some(commit) => commit,
        None => format!("{version}{suffix}"),
    }
}

pub fn is_checkout(spec: &Spec) -> bool {
    matches!(spec.sources.first(), Some(Source::Folder(_)))
        && spec.versionsuffix.ends_with(Spec::DEVELOP_SUFFIX)
}

/// A rebuild can give another program from the same inputs, and so can one of a dependency.
fn installs(plan: &Plan, id: ItemId) -> String {
    let each = plan.run_closure(id).into_iter().chain([id]).map(|at| {
        let item = &plan.items[at];
        // A checkout is installed anew for each measurement.
        let receipt = item
            .package
            .receipt()
            .filter(|receipt| at != id || !is_checkout(&receipt.spec));
        let install =
            receipt.map(|receipt| json!([receipt.installed_at, receipt.run, receipt.environment]));
        let variables = item
            .spec()
            .filter(|_| at == id)
            .map(|spec| &spec.module.env);
        json!([item.package.label(), install, variables])
    });
    files::sha256(Value::from_iter(each).to_string())
}

/// What a run gets over its module's, with folders still by their names.
pub fn variables(trial: &Trial, benchmark: &Benchmark, point: &Point) -> BTreeMap<String, String> {
    let mut variables = trial.variables.clone();
    let of_recipe = benchmark.env.iter();
    variables.extend(of_recipe.map(|(name, value)| (name.to_string(), value.clone())));
    if point.threads.is_some() {
        variables.remove(THREADS_VARIABLE);
    }
    variables
}

fn conditions(
    plan: &Plan,
    id: ItemId,
    trial: &Trial,
    point: &Point,
    allocation: Option<&Allocation>,
) -> Conditions {
    let settings = plan.settings;
    let benchmark = trial.declaration(plan, id);
    let (of_group, of_caller) = (plan.passed_variables(id).into_iter())
        .partition(|(name, _)| settings.env.keys().any(|set| **set == **name));
    let portable = |text: &str| Bindings::default().text(text);
    let of_module = plan.items[id]
        .spec()
        .into_iter()
        .flat_map(|spec| &spec.module.env);
    let mut all =
        BTreeMap::from_iter(of_module.map(|(name, value)| (name.to_string(), value.clone())));
    all.extend(match benchmark {
        Some(benchmark) => variables(trial, benchmark, point),
        // The probe has no OpenMP.
        None => of_caller,
    });

    let cores = match settings.is_parallel_given {
        true => settings.parallel,
        false => std::thread::available_parallelism().map_or(1, usize::from),
    };
    let cores_per_rank =
        allocation.map_or(cores / point.ranks_per_node(), |given| given.cores_per_rank);
    let of_openmp = || {
        all.get(THREADS_VARIABLE)
            .filter(|_| benchmark.is_some())?
            .trim()
            .parse()
            .ok()
    };
    let threads = point
        .threads
        .or_else(of_openmp)
        .unwrap_or(cores_per_rank)
        .max(1);
    all.retain(|name, _| !is_named_like_a_secret(name));
    all.values_mut().for_each(|value| *value = portable(value));
    Conditions {
        command: match benchmark {
            Some(Benchmark {
                command: Some(command),
                ..
            }) => portable(command),
            Some(Benchmark { ctest_label, .. }) => {
                format!("ctest -L {}", ctest_label.as_deref().unwrap_or_default())
            }
            None => kernels::METHOD.into(),
        },
        variables: all,
        group_variables: of_group,
        launcher: settings.launcher.as_ref().map(|words| words.join(" ")),
        threads,
        warm_up: benchmark
            .and_then(|benchmark| benchmark.warm_up)
            .unwrap_or(0),
        caliper: benchmark.and_then(|benchmark| caliper::options(plan, id, benchmark)),
    }
}
