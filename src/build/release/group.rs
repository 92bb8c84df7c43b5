//! Rebuilds that stand on each other. Each is held back, and a whole group is then published or none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rbuild_model::error::{Result, count};
use rbuild_model::files;
use rbuild_model::receipt::{Inputs, Receipt, Target};
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::{ItemId, PerItem, Plan};
use rbuild_plan::recipe::Site;
use rbuild_plan::tree::{Candidate, Tree};

use super::library_paths::Renaming;
use crate::build::outcome::on_wait;
use crate::build::run::{Run, lock};
use crate::build::turn::{changed_meanwhile, installs_in_use};
use crate::build::{Observer, Outcome, Status};
use crate::publish::view::{Changed, Views};
use crate::publish::{self, Committed, OnWait, PackageLock, Transaction};
use crate::verify::dependents::{Change, Coming};
use crate::{process, secrets};

/// The locks of the members of a run's groups. They are held from before the first build until the
/// last is published, so that nobody else builds on a held build, replaces it or cleans it away.
#[derive(Default)]
pub struct GroupLocks(BTreeMap<ModuleName, Arc<PackageLock>>);

impl GroupLocks {
    pub fn acquire(plan: &Plan, observer: &dyn Observer) -> Result<Self> {
        let members = plan
            .items
            .iter_enumerated()
            .filter(|(_, item)| item.release.group().is_some() && item.task.installs());
        // By name, so that two runs take their locks in the same order.
        let by_name = BTreeMap::from_iter(
            members.filter_map(|(id, item)| Some((item.package.module_name()?, id))),
        );
        let mut locks = Self::default();
        for (module, id) in by_name {
            let on_wait = on_wait(observer, id);
            let lock = PackageLock::acquire(plan.tree, &module, &on_wait)?;
            locks.0.insert(module.clone(), lock.into());
            // This settles a stale journal, which would make other builds wait for the lock.
            locks.begin(plan.tree, &module, &on_wait)?;
        }
        Ok(locks)
    }

    /// A transaction on any package, be it a member or not.
    pub fn begin<'a>(
        &self,
        tree: &'a Tree,
        module: &'a ModuleName,
        on_wait: OnWait<'a>,
    ) -> Result<Transaction<'a>> {
        match self.0.get(module) {
            Some(lock) => Transaction::under(lock.clone(), tree, module, on_wait),
            None => Transaction::begin(tree, module, on_wait),
        }
    }
}

/// Writes a held build's modules where the builds above it can load them.
pub(super) fn stage_modules(plan: &Plan, held: &Receipt) -> Result<()> {
    let Some(folder) = &plan.staged_modules else {
        return Ok(());
    };
    let mut modules = held.modules.iter().filter(|module| !module.is_alias);
    modules.try_for_each(|module| files::write_unsynced(&folder.join(module.path()), &module.text))
}

/// In a batch job, earlier jobs have built the members below.
pub fn stage_earlier_builds(plan: &Plan) -> Result<()> {
    let members = plan
        .items
        .iter()
        .filter(|item| item.release.group().is_some());
    members
        .filter_map(|item| item.package.receipt())
        .try_for_each(|held| stage_modules(plan, held))
}

fn held_build(tree: &Tree, module: &ModuleName, inputs: &Inputs) -> Result<Option<Candidate>> {
    Ok(tree
        .candidate(module)?
        .filter(|build| build.is_build_of(inputs, true)))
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
    let has_same_base = installs_in_use(plan, id)
        .iter()
        .all(|(below, _)| !is_in_group(*below) || taken_up.contains(below));
    let will_do = |Candidate { receipt, .. }: &Candidate| {
        has_same_base
            && plan.is_same_build(id, receipt)
            && receipt.request.as_ref() == Some(&secrets::hide_in(&plan.items[id].request))
            && (switches.skip_tests || !receipt.tests_skipped)
            && (switches.ignore_test_failure || !receipt.tests_failed)
    };
    let Some(Candidate {
        receipt, prefix, ..
    }) = held_build(plan.tree, module, &plan.items[id].inputs)?.filter(will_do)
    else {
        return Ok(false);
    };
    let mut held = vec![(plan.tree.prefix(module), prefix.clone())];
    for (_, below) in installs_in_use(plan, id)
        .iter()
        .filter(|(below, _)| is_in_group(*below))
    {
        let build = plan.tree.candidate(below)?;
        held.extend(build.map(|build| (plan.tree.prefix(below), build.prefix)));
    }
    Renaming::for_builds(&prefix, &held).apply(&plan.tree.candidate_record(module))?;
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

pub fn publish_groups(
    plan: &Plan,
    locks: &GroupLocks,
    observer: &dyn Observer,
    outcomes: &mut PerItem<Outcome>,
) {
    for members in plan
        .groups()
        .into_iter()
        .map(|group| plan.members_of(group))
    {
        let mut built = members.clone();
        built.retain(|&id| matches!(outcomes[id].status, Status::Done));
        let Some(&first) = built.first() else {
            continue;
        };

        let planned = members.iter().map(|&id| &plan.items[id]);
        let planned = planned
            .filter_map(|item| Some((item.package.module_name()?, item.inputs.clone())))
            .collect();
        let warn = |text: &str| observer.warning(first, text);
        let publish = || {
            publish_group(
                plan.tree,
                plan.site(),
                &planned,
                &plan.leaving,
                locks,
                &on_wait(observer, first),
                &warn,
            )
        };
        let published = (built == members).then(publish);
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
        warn(&format!(
            "its group is not published; the same command goes on from its {kept}"
        ));
    }
}

/// `planned` has the inputs of each member. After an error, users have all the old installs.
pub fn publish_group(
    tree: &Tree,
    site: Site,
    planned: &BTreeMap<ModuleName, Inputs>,
    leaving: &BTreeSet<ModuleName>,
    locks: &GroupLocks,
    on_wait: OnWait,
    warn: &dyn Fn(&str),
) -> Result<()> {
    process::check_signal()?;
    let mut transactions = Vec::new();
    let mut builds = Vec::new();
    for (module, inputs) in planned {
        transactions.push(locks.begin(tree, module, on_wait)?);
        builds.push(
            held_build(tree, module, inputs)?
                .ok_or_else(|| changed_meanwhile(&module.to_string()))?,
        );
    }
    let used = builds.iter().flat_map(|build| build.receipt.run_modules());
    let outside = BTreeSet::from_iter(used.filter(|module| !planned.contains_key(module)).cloned());
    let _in_use = publish::use_all(tree, &Vec::from_iter(outside), on_wait)?;
    transactions
        .iter()
        .try_for_each(Transaction::exclude_users)?;

    builds
        .iter()
        .try_for_each(|build| require_same_dependencies(tree, &build.receipt, planned))?;
    let coming = builds.iter().map(|build| {
        Some(Coming {
            files: &build.prefix,
            receipt: Some(&build.receipt),
        })
    });
    Change::new(tree, planned.keys().zip(coming)).check(site, leaving)?;
    let changed = planned.keys().zip(&builds).map(|(module, build)| Changed {
        module,
        files: &build.prefix,
        receipt: build.published.as_deref(),
    });
    let views = Views::prepare(tree, &Vec::from_iter(changed), on_wait)?;
    for (transaction, build) in transactions.iter().zip(&builds) {
        let modules = build
            .published
            .as_ref()
            .map_or(&[][..], |published| &published.modules);
        for copy in transaction.keep_edited_modules(modules)? {
            warn(&format!(
                "the edited module of {} is kept as {}",
                transaction.module,
                copy.display()
            ));
        }
        Renaming::for_users(tree, &build.prefix)
            .apply(&tree.candidate_record(transaction.module))?;
    }
    if let Committed::Untidy(error) = publish::group::publish(tree, &transactions, &views)? {
        warn(&format!(
            "its group is published, but {}; `rbuild clean` clears up",
            error.message
        ));
    }
    Ok(())
}

/// A dependency outside the group is held only while a member is being built.
fn require_same_dependencies(
    tree: &Tree,
    built: &Receipt,
    group: &BTreeMap<ModuleName, Inputs>,
) -> Result<()> {
    for link in &built.dependencies {
        let Some(module) = link
            .target
            .module()
            .filter(|module| !group.contains_key(module))
        else {
            continue;
        };
        let is_same = match (&link.target, tree.receipt(module)?) {
            (Target::Module(_), Some(now)) => built.was_built_with(&now),
            (target, _) => tree.has(target),
        };
        if !is_same {
            return Err(changed_meanwhile(&module.to_string()));
        }
    }
    Ok(())
}
