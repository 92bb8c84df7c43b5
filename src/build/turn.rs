//! What a package needs besides its lock before work on it starts: a hold on each install that it
//! uses, so that nobody replaces those meanwhile, and a job slot.

use std::collections::BTreeSet;
use std::sync::Arc;

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::{ItemId, Plan};
use rbuild_plan::solve::Need;

use super::commands::Slot;
use super::outcome::on_wait;
use super::run::Run;
use crate::publish::{self, Hold};

pub struct Turn<'a> {
    run: &'a Run<'a>,
    holds: Vec<Arc<Hold>>,
    _slot: Slot<'a>,
}

impl<'a> Turn<'a> {
    pub fn wait(run: &'a Run<'a>, id: ItemId) -> Result<Self> {
        let plan = run.plan;
        let mut used = installs_in_use(plan, id);
        // The members of a group are not published yet.
        used.retain(|(dependency, _)| plan.items[*dependency].release.group().is_none());
        let modules = Vec::from_iter(used.iter().map(|(_, module)| module.clone()));
        let holds = publish::use_all(plan.tree, &modules, &on_wait(run.observer, id))?;
        for ((dependency, module), hold) in used.iter().zip(&holds) {
            if hold.inputs(plan.tree)? != Some(&plan.items[*dependency].inputs) {
                return Err(changed_meanwhile(&format!("its dependency {module}")));
            }
        }
        Ok(Self {
            run,
            holds,
            _slot: run.jobserver.acquire()?,
        })
    }

    /// Ends the turn of a package that has succeeded.
    pub fn pass_on(self) {
        self.run.keep_for_next(self.holds);
    }
}

/// All that the package's build or checks load.
pub fn installs_in_use(plan: &Plan, id: ItemId) -> Vec<(ItemId, ModuleName)> {
    let item = &plan.items[id];
    let tools = item.needs(Need::Build).filter(|_| item.task.builds());
    let for_tools = tools.flat_map(|tool| plan.run_closure(tool).into_iter().chain([tool]));
    let distinct = BTreeSet::from_iter(for_tools.chain(plan.run_closure(id)));
    let with_module =
        |used: ItemId| Some((used, plan.items[used].package.facts().ok()?.module_name()));
    distinct.into_iter().filter_map(with_module).collect()
}

pub fn changed_meanwhile(what: &str) -> Error {
    Error::failure(format!(
        "another rbuild has changed {what} since this run was planned"
    ))
    .help("run this command again")
}
