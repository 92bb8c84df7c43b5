//! Noting whom each install is there for, so that `sync --prune` removes only a stack's own.

use rbuild_model::error::Result;
use rbuild_model::spec::Spec;
use rbuild_plan::plan::{Goal, Item, Plan};

use super::Workspace;
use crate::publish;
use crate::stack::Stack;

/// Before the plan is carried out, because a run may be killed and a job ends later.
pub fn note_plan(ws: &Workspace, plan: &Plan) -> Result<()> {
    let modules = |is_meant: &dyn Fn(&Item) -> bool| {
        let items = plan.items.iter().filter(|item| is_meant(item));
        Vec::from_iter(items.filter_map(|item| item.package.module_name()))
    };
    let Some(file) = &ws.asked.stack else {
        if plan.goal == Goal::Install {
            // A user who may only read the tree changes nothing.
            let _ = publish::disown(&ws.tree, &modules(&|item| item.requested));
        }
        return Ok(());
    };
    let is_for_benchmarks = |item: &Item| item.spec().is_some_and(Spec::is_for_benchmarks);
    let mut new =
        modules(&|item| item.task.installs() && !item.is_taken_along && !is_for_benchmarks(item));
    new.retain(|module| {
        matches!(ws.tree.receipt(module), Ok(None)) && ws.tree.foreign_files(module).is_none()
    });
    if new.is_empty() {
        return Ok(());
    }
    let stack = Stack::read(file, &ws.asked.settings(None)?)?;
    let used = modules(&|item| !item.is_taken_along);
    publish::change_stack_record(&ws.tree, &stack.identity, |record| {
        record.installed.extend(new.iter().cloned());
        record.wanted.extend(used.iter().cloned());
    })
}
