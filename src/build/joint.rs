//! Rebuilds that stand on each other. Each is held back, and a whole group is then published or none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::PoisonError;

use rbuild_model::error::{Result, count};
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::Plan;
use rbuild_plan::tree::Candidate;

use super::package::changed_meanwhile;
use super::{Observer, Outcome, Run, Status};
use crate::publish::{self, Transaction};
use crate::verify::dependents::check_replacement;

/// For the builds above it that load modules.
pub(super) fn stage_modules(plan: &Plan, held: &Receipt) -> Result<()> {
    let Some(folder) = &plan.staged_modules else { return Ok(()) };
    let mut modules = held.modules.iter().filter(|own| !own.is_alias);
    modules.try_for_each(|own| files::write_unsynced(&folder.join(own.path()), &own.text))
}

fn candidate(plan: &Plan, index: usize, module: &ModuleName) -> Result<Option<Candidate>> {
    let fits =
        |own: &Candidate| own.published.is_some() && own.receipt.inputs == plan.items[index].inputs;
    Ok(plan.tree.candidate(module)?.filter(fits))
}

/// Whether a failed run has left this very build, on top of those that this run has taken up too.
pub(super) fn takes_earlier_build(
    run: &Run,
    index: usize,
    module: &ModuleName,
    outcome: &mut Outcome,
) -> Result<bool> {
    let (plan, switches) = (run.plan, run.options.switches);
    if plan.items[index].joint.is_none() || switches.fresh {
        return Ok(false);
    }
    let mut taken_up = run.taken_up.lock().unwrap_or_else(PoisonError::into_inner);
    let mut below = plan.items[index].dependencies.iter().map(|&(_, at)| at);
    let has_same_base = below.all(|at| plan.items[at].joint.is_none() || taken_up.contains(&at));
    let will_do = |Candidate { receipt, .. }: &Candidate| {
        has_same_base
            && plan.is_same_build(index, receipt)
            && (switches.skip_tests || !receipt.tests_skipped)
            && (switches.ignore_test_failure || !receipt.tests_failed)
    };
    let Some(Candidate { receipt, .. }) = candidate(plan, index, module)?.filter(will_do) else {
        return Ok(false);
    };
    stage_modules(plan, &receipt)?;
    taken_up.insert(index);
    run.observer
        .notice(index, "taking the build that an earlier run has left; --fresh starts over");
    let Receipt { checks, ladder, flaky_tests, tests_failed, .. } = receipt;
    *outcome =
        Outcome { checks, ladder, flaky_tests, tests_failed, is_held: true, ..Outcome::default() };
    Ok(true)
}

pub(super) fn publish_groups(plan: &Plan, observer: &dyn Observer, outcomes: &mut [Outcome]) {
    for group in BTreeSet::from_iter(plan.items.iter().filter_map(|item| item.joint)) {
        let members =
            Vec::from_iter((0..outcomes.len()).filter(|&at| plan.items[at].joint == Some(group)));
        let built = Vec::from_iter(
            members.iter().copied().filter(|&at| matches!(outcomes[at].status, Status::Done)),
        );
        let Some(&first) = built.first() else { continue };
        let published = (built == members).then(|| publish_group(plan, observer, &members));
        if let Some(Ok(())) = published {
            members.iter().for_each(|&at| outcomes[at].is_held = false);
            continue;
        }
        built.iter().for_each(|&at| outcomes[at].status = Status::Skipped);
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

/// `members` are in the plan's order.
fn publish_group(plan: &Plan, observer: &dyn Observer, members: &[usize]) -> Result<()> {
    crate::process::check_signal()?;
    let on_wait = |holder: &str| {
        observer.notice(members[0], &format!("waiting for {holder}"));
        Ok(())
    };
    // By name, so that two runs take their locks in the same order.
    let named = members.iter().filter_map(|&at| Some((plan.items[at].package.module_name()?, at)));
    let named = BTreeMap::from_iter(named);
    let mut all = Vec::new();
    for (module, &at) in &named {
        let transaction = Transaction::begin(plan.tree, module, &on_wait)?;
        let held =
            candidate(plan, at, module)?.ok_or_else(|| changed_meanwhile(&module.to_string()))?;
        all.push((at, module, transaction, held));
    }
    all.iter().try_for_each(|(_, _, transaction, _)| transaction.exclude_users())?;
    let coming =
        all.iter().map(|(_, module, _, held)| ((*module).clone(), held.prefix.clone())).collect();
    for (at, module, transaction, Candidate { prefix, receipt, published }) in &all {
        if let Some(gone) =
            plan.tree.lost_dependencies(receipt).find(|own| !named.contains_key(own))
        {
            return Err(changed_meanwhile(&gone.to_string()));
        }
        if *prefix != plan.tree.prefix(module) {
            check_replacement(
                plan.tree,
                module,
                prefix,
                &receipt.run_modules().cloned().collect(),
                &coming,
            )
            .map_err(|error| error.about(module))?;
        }
        for copy in
            transaction.keep_edited_modules(published.as_ref().map_or(&[], |own| &own.modules))?
        {
            observer.warning(*at, &format!("its edited module is kept as {}", copy.display()));
        }
    }
    // New packages come from the bottom up, because a module loads those below it. Rebuilds then come from the top down.
    all.sort_by_key(|(at, module, _, held)| match held.prefix == plan.tree.prefix(module) {
        true => (0, *at),
        false => (1, usize::MAX - at),
    });
    publish::joint::publish(
        plan.tree,
        all.into_iter().map(|(_, _, transaction, _)| transaction).collect(),
    )
}
