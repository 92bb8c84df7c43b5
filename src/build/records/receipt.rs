//! The receipt of a new install, and what later checks add to it.

use rbuild_model::environment::Edit;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::{Receipt, StepTime, UsedSource, Verification, seconds_since_1970};
use rbuild_model::spec::Spec;
use rbuild_plan::host::this_machine;
use rbuild_plan::plan::{Instructions, Plan};
use rbuild_plan::solve::Need;

use crate::build::Outcome;
use crate::build::work::Work;
use crate::fetch::Fetched;
use crate::publish::Transaction;
use crate::{process, secrets};

/// A receipt with all that the plan knows. The maker of the files fills in the rest.
pub fn draft_receipt(work: &Work, sources: &[Fetched], environment: Vec<Edit>) -> Receipt {
    let Instructions { spec, folder, .. } = &work.instructions;
    let used = |fetched: &Fetched| UsedSource {
        file: fetched
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        sha256: fetched.sha256.clone(),
        path: fetched
            .path
            .canonicalize()
            .ok()
            .map(|real_path| real_path.display().to_string()),
    };
    let sums = Vec::from_iter(sources.iter().map(|source| &*source.sha256));
    Receipt {
        rbuild_version: env!("CARGO_PKG_VERSION").into(),
        installed_at: files::timestamp(),
        build_seconds: 0.0,
        bytes: 0,
        spec: Spec {
            sources: secrets::hide_in(&spec.sources),
            options: secrets::hide_in(&spec.options),
            build: secrets::hide_in(&spec.build),
            components: secrets::hide_in(&spec.components),
            extensions: secrets::hide_in(&spec.extensions),
            ..(*spec).clone()
        },
        inputs: work.item().inputs.clone(),
        circumstances: Some(work.plan.circumstances(work.id, &sums)),
        sources: sources.iter().map(used).collect(),
        resolution: None,
        edited_sources: Default::default(),
        dependencies: work.plan.links(work.id, Need::Run),
        build_dependencies: work.plan.links(work.id, Need::Build),
        filtered: work.plan.filtered(work.id),
        system_libraries: work.instructions.settings().system_libraries.clone(),
        build_folder: folder.clone(),
        environment,
        modules: Vec::new(),
        checks: Vec::new(),
        ladder: None,
        flaky_tests: Vec::new(),
        tests_skipped: false,
        tests_failed: false,
        built_on: Some(this_machine().clone()),
        cpu: Some(work.plan.required_cpu(work.id).to_string()),
        compile_variables: Default::default(),
        steps: Vec::new(),
        run: Some(work.run.mark),
        verifications: Vec::new(),
        restored: None,
        request: Some(secrets::hide_in(&work.item().request)),
        group: None,
        was_new_in_group: false,
        generation: None,
    }
}

/// Adds the outcome of a check to the receipt of the very install that was checked.
pub fn record_verification(plan: &Plan, checked: &Receipt, outcome: &Outcome) -> Result<()> {
    let module = checked.spec.module_name();
    let on_wait = |_: &str| Ok(());
    let transaction = Transaction::begin(plan.tree, &module, &on_wait)?;
    let is_same = |now: &Receipt| {
        (&now.installed_at, &now.inputs) == (&checked.installed_at, &checked.inputs)
    };
    let mut receipt = plan
        .tree
        .receipt(&module)?
        .filter(is_same)
        .ok_or_else(|| Error::failure(format!("{module} was replaced during its check")))?;
    add_verification(plan, &mut receipt, outcome);
    transaction.amend(&receipt)
}

pub fn add_verification(plan: &Plan, receipt: &mut Receipt, outcome: &Outcome) {
    let host_group = plan.settings.host_group.as_ref().map(ToString::to_string);
    receipt
        .verifications
        .retain(|earlier| earlier.host_group != host_group);
    receipt.verifications.push(Verification {
        host_group,
        at: files::timestamp(),
        machine: this_machine().clone(),
        failure: outcome.failure().map(|error| error.message.clone()),
        checks: secrets::hide_in(&outcome.checks),
        ladder: outcome.ladder.clone(),
    });
}

/// Notes that a step starts. To be called on the package's own thread.
pub fn step_time(step: impl ToString) -> StepTime {
    StepTime {
        step: step.to_string(),
        at: seconds_since_1970(),
        cpu: process::thread_usage(),
    }
}
