//! The notes of failed builds, from which `rbuild report` tells what is missing.

use rbuild_model::spec::ModuleName;
use rbuild_plan::host::this_machine;
use rbuild_plan::plan::{Item, Plan};

use crate::build::{Outcome, Status};
use crate::publish::{self, Failure};

/// A tree that cannot be written takes nothing away from the run's own result.
pub fn note_failures(plan: &Plan, outcomes: &[Outcome]) {
    for ((id, item), outcome) in plan.items.iter_enumerated().zip(outcomes) {
        let Some(module) = item.package.module_name().filter(|_| item.task.installs()) else {
            continue;
        };
        let _ = match outcome.status {
            Status::Done | Status::Planned => publish::forget_failure(plan.tree, &module),
            Status::Failed(_) | Status::Skipped => {
                let failure = describe(plan, item, module, outcome);
                plan.sharing_of(id)
                    .and_then(|sharing| publish::note_failure(plan.tree, &failure, sharing))
            }
        };
    }
}

fn describe(plan: &Plan, item: &Item, module: ModuleName, outcome: &Outcome) -> Failure {
    let error = outcome.failure();
    Failure {
        module,
        machine: this_machine().clone(),
        message: error.map(|error| error.message.clone()),
        details: error.map(|error| error.details.clone()).unwrap_or_default(),
        checks: outcome.checks.clone(),
        flaky_tests: outcome.flaky_tests.clone(),
        steps: outcome.steps.clone(),
        run: outcome.run,
        dependencies: item
            .dependency_ids()
            .map(|id| plan.items[id].package.label())
            .collect(),
    }
}
