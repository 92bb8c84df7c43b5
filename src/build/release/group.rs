//! Rebuilds that stand on each other. Each is held back, and a whole group is then published or none of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rbuild_model::error::{Result, count};
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::{ItemId, PerItem, Plan};
use rbuild_plan::tree::Candidate;

use crate::build::outcome::on_wait;
use crate::build::run::{Run, lock};
use crate::build::turn::changed_meanwhile;
use crate::build::{Observer, Outcome, Status};
use crate::process;
use crate::publish::{self, Transaction};
use crate::verify::dependents::check_replacement;

/// A held build, under its package's lock.
struct Member<'a> {
    id: ItemId,
    module: &'a ModuleName,
    transaction: Transaction<'a>,
    build: Candidate,
}

/// Writes a held build's modules where the builds above it can load them.
pub(super) fn stage_modules(plan: &Plan, held: &Receipt) -> Result<()> {
    let Some(folder) = &plan.staged_modules else {
        return Ok(());
    };
    let mut modules = held.modules.iter().filter(|module| !module.is_alias);
    modules.try_for_each(|module| files::write_unsynced(&folder.join(module.path()), &module.text))
}

fn held_build(plan: &Plan, id: ItemId, module: &ModuleName) -> Result<Option<Candidate>> {
    let is_planned = |build: &Candidate| {
        build.published.is_some() && build.receipt.inputs == plan.items[id].inputs
    };
    Ok(plan.tree.candidate(module)?.filter(is_planned))
}

/// Whether a failed run has left this very build, on top of those that this run has taken up too.
/// It then stands for the build of this run.
pub fn take_up_earlier_build(
    run: &Run,
    id: ItemId,
    module: &ModuleName,
    outcome: &mut Outcome,
) -> Result<bool> {
    let plan = run.plan;
    let switches = run.options.switches;
    let is_in_group = |item: ItemId| plan.items[item].release.group().is_some();
    if !is_in_group(id) || switches.fresh {
        return Ok(false);
    }
    let mut taken_up = lock(&run.taken_up);
    let has_same_base = plan.items[id]
        .dependency_ids()
        .all(|below| !is_in_group(below) || taken_up.contains(&below));
    let will_do = |Candidate { receipt, .. }: &Candidate| {
        has_same_base
            && plan.is_same_build(id, receipt)
            && (switches.skip_tests || !receipt.tests_skipped)
            && (switches.ignore_test_failure || !receipt.tests_failed)
    };
    let Some(Candidate { receipt, .. }) = held_build(plan, id, module)?.filter(will_do) else {
        return Ok(false);
    };
    stage_modules(plan, &receipt)?;
    taken_up.insert(id);
    run.observer.notice(
        id,
        "taking the build that an earlier run has left; --fresh starts over",
    );
    let Receipt {
        checks,
        ladder,
        flaky_tests,
        tests_failed,
        ..
    } = receipt;
    *outcome = Outcome {
        checks,
        ladder,
        flaky_tests,
        tests_failed,
        is_held: true,
        ..Outcome::default()
    };
    Ok(true)
}

pub fn publish_groups(plan: &Plan, observer: &dyn Observer, outcomes: &mut PerItem<Outcome>) {
    for group in BTreeSet::from_iter(plan.items.iter().filter_map(|item| item.release.group())) {
        let members = Vec::from_iter(
            plan.ids()
                .filter(|&id| plan.items[id].release.group() == Some(group)),
        );
        let mut built = members.clone();
        built.retain(|&id| matches!(outcomes[id].status, Status::Done));
        let Some(&first) = built.first() else {
            continue;
        };

        let published = (built == members).then(|| publish_group(plan, observer, &members));
        if let Some(Ok(())) = published {
            members.iter().for_each(|&id| outcomes[id].is_held = false);
            continue;
        }
        built
            .iter()
            .for_each(|&id| outcomes[id].status = Status::Skipped);
        if let Some(Err(error)) = published {
            outcomes[first].status = Status::Failed(error);
            observer.finished(first, &outcomes[first]);
        }
        let kept = count(built.len(), "finished build");
        observer.warning(
            first,
            &format!("its group is not published; the same command goes on from its {kept}"),
        );
    }
}

/// `ids` are in the plan's order.
fn publish_group(plan: &Plan, observer: &dyn Observer, ids: &[ItemId]) -> Result<()> {
    process::check_signal()?;
    let on_wait = on_wait(observer, ids[0]);
    // By name, so that two runs take their locks in the same order.
    let by_name = BTreeMap::from_iter(
        ids.iter()
            .filter_map(|&id| Some((plan.items[id].package.module_name()?, id))),
    );
    let mut members = Vec::new();
    for (module, &id) in &by_name {
        let transaction = Transaction::begin(plan.tree, module, &on_wait)?;
        let build =
            held_build(plan, id, module)?.ok_or_else(|| changed_meanwhile(&module.to_string()))?;
        members.push(Member {
            id,
            module,
            transaction,
            build,
        });
    }
    members
        .iter()
        .try_for_each(|member| member.transaction.exclude_users())?;

    let coming = members
        .iter()
        .map(|member| (member.module.clone(), member.build.prefix.clone()));
    let coming = BTreeMap::from_iter(coming);
    members
        .iter()
        .try_for_each(|member| member.prepare(plan, observer, &coming))?;

    // New packages come from the bottom up, because a module loads those below it. Rebuilds then
    // come from the top down.
    let (mut rebuilds, mut new): (Vec<_>, Vec<_>) = members
        .into_iter()
        .partition(|member| member.is_rebuild(plan));
    new.sort_by_key(|member| member.id);
    rebuilds.sort_by_key(|member| Reverse(member.id));
    let in_order = new
        .into_iter()
        .chain(rebuilds)
        .map(|member| member.transaction);
    publish::group::publish(plan.tree, in_order.collect())
}

impl Member<'_> {
    fn is_rebuild(&self, plan: &Plan) -> bool {
        self.build.prefix != plan.tree.prefix(self.module)
    }

    /// Refuses a build that would break an install outside the group, or that has lost a
    /// dependency. `coming` has the prefix of each member.
    fn prepare(
        &self,
        plan: &Plan,
        observer: &dyn Observer,
        coming: &BTreeMap<ModuleName, PathBuf>,
    ) -> Result<()> {
        let Candidate {
            prefix,
            receipt,
            published,
        } = &self.build;
        if let Some(gone) = plan
            .tree
            .lost_dependencies(receipt)
            .find(|lost| !coming.contains_key(lost))
        {
            return Err(changed_meanwhile(&gone.to_string()));
        }
        if self.is_rebuild(plan) {
            let loads = receipt.run_modules().cloned().collect();
            check_replacement(plan.tree, self.module, prefix, &loads, coming)
                .map_err(|error| error.about(self.module))?;
        }
        let modules = published
            .as_ref()
            .map_or(&[][..], |published| &published.modules);
        for copy in self.transaction.keep_edited_modules(modules)? {
            observer.warning(
                self.id,
                &format!("its edited module is kept as {}", copy.display()),
            );
        }
        Ok(())
    }
}
