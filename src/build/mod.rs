//! Carrying out a plan.
//!
//! Start at `package::install`, which takes one package from its lock to its release.
//!
//! | Place | Job |
//! |---|---|
//! | `run` | Gives each package a thread when its turn comes, and fetches `sources` ahead of that. |
//! | `package` | Lock, make, finish, check, release. |
//! | `make` | Gets the files: by compiling, by delegating to another tool, or from a cache. |
//! | `finish`, `checking`, `release` | What follows, in the same way for all three. |
//! | `folder`, `resume` | The build folder, and how much of an earlier build in it still holds. |
//! | `commands` | Runs a build's commands, confined and within their share of the cores. |
//! | `records` | Receipts, notes of failures, and the recipe as it was used. |

mod author;
mod changes;
mod checking;
mod commands;
mod finish;
mod folder;
mod licensed;
mod make;
mod module_only;
mod options;
mod outcome;
mod package;
mod records;
mod release;
mod resume;
mod run;
mod sources;
mod turn;
mod work;

pub use commands::{Log, log_lines};
pub use make::{fetch_by_tool, pristine_sources};
pub use options::{Options, Switches};
pub use outcome::{Observer, Outcome, Status};
pub use records::{note_failures, recipe_as_used, record_verification};
pub use release::{GroupLocks, publish_group};
pub use resume::skip::Skipped;
pub use resume::{ResumePoint, remove_build_folder};
pub use sources::{resolution, resolve};

use rbuild_model::error::Result;
use rbuild_plan::plan::Plan;

use crate::publish::Transaction;
use crate::{process, secrets, verify};
use run::Run;

/// The outcomes are in the order of the plan's items.
pub fn execute(plan: &Plan, options: Options, observer: &dyn Observer) -> Result<Vec<Outcome>> {
    process::catch_signals()?;
    secrets::hide_kept_variables(plan.settings);
    plan.items
        .iter()
        .flat_map(|item| &item.settings)
        .for_each(|recalled| secrets::hide_kept_variables(recalled));
    let only_fetches = options.switches.fetch_only;
    if !only_fetches {
        require_host_support(plan)?;
    }
    settle_adopted_installs(plan, observer)?;
    let group_locks = if only_fetches {
        GroupLocks::default()
    } else {
        GroupLocks::acquire(plan, observer)?
    };
    release::stage_earlier_builds(plan)?;

    // The run ends here, because its holds would make a group's release wait for this process.
    let mut outcomes = Run::new(plan, options, observer, &group_locks)?.carry_out();
    // A group of batch jobs has one more job for this.
    if !only_fetches && options.log.is_none() {
        release::publish_groups(plan, &group_locks, observer, &mut outcomes);
    }
    Ok(outcomes.into())
}

fn require_host_support(plan: &Plan) -> Result<()> {
    if plan.settings.sandbox && plan.items.iter().any(|item| item.task.builds()) {
        process::sandbox::check_support()?;
    }
    verify::mpi::require_probe(plan)
}

/// A killed run may have left a journal beside someone else's install. Its lock settles that.
fn settle_adopted_installs(plan: &Plan, observer: &dyn Observer) -> Result<()> {
    for (id, item) in plan.items.iter_enumerated() {
        if let Some(adopted) = item.package.adopted()
            && plan.tree.has_journal(&adopted.module)
        {
            Transaction::begin(plan.tree, &adopted.module, &outcome::on_wait(observer, id))?;
        }
    }
    Ok(())
}
