//! Running a dependent's own checks against installs that are not yet published.
//!
//! No file tells what a script calls or imports. The checks find the new programs and interpreted
//! code through their search paths. Where the host allows mounts, the installs' own paths lead to
//! the new files too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Edit;
use rbuild_model::error::Result;
use rbuild_model::receipt::{CheckResult, CheckStatus, Receipt};
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::{Goal, Instructions, ItemId, Plan, Provided, Purpose};
use rbuild_plan::recipe::{Catalog, Site};
use rbuild_plan::solve::{LostDependencies, Request, Solver};

use super::{Change, Coming};
use crate::elf;
use crate::process::sandbox::{Fence, can_mount};
use crate::publish::Manifest;
use crate::verify::Subject;

/// Nothing in these is used at run time.
const PASSIVE_FOLDERS: [&str; 10] = [
    "easybuild",
    "include",
    "man",
    "lib/cmake",
    "lib/pkgconfig",
    "lib64/cmake",
    "lib64/pkgconfig",
    "share/doc",
    "share/info",
    "share/man",
];

impl Change<'_> {
    /// Whether a member changes in a way that its files and symbols do not show in full.
    pub(super) fn needs_trial(&self) -> bool {
        self.members.iter().any(|(module, coming)| {
            coming.is_some_and(|coming| self.changes_at_run_time(module, coming))
        })
    }

    fn changes_at_run_time(&self, module: &ModuleName, coming: Coming) -> bool {
        let live = self.tree.prefix(module);
        let (Ok(Some(old)), Ok(Some(new))) = (Manifest::read(&live), Manifest::read(coming.files))
        else {
            return live.exists();
        };
        let is_read_by_programs = |inner: &Path| {
            let is_passive = PASSIVE_FOLDERS
                .iter()
                .any(|folder| inner.starts_with(folder))
                || inner
                    .extension()
                    .is_some_and(|ending| ending == "a" || ending == "la");
            // Compiled files differ in each build, if only in their run paths.
            !is_passive && !matches!(elf::read(&coming.files.join(inner)), Ok(Some(_)))
        };
        let in_module =
            |edits: &[Edit], files: &Path| serde_json::json!(moved(edits, files, &live));
        let old_edits = self
            .tree
            .receipt(module)
            .ok()
            .flatten()
            .map(|old| in_module(&old.environment, &live));
        let new_edits = coming
            .receipt
            .map(|new| in_module(&new.environment, coming.files));
        old_edits != new_edits || old.changed_in(&new).any(is_read_by_programs)
    }

    /// The first check of `user` that passes now, and would fail after the change.
    pub(super) fn first_failing_check(
        &self,
        site: Site,
        user: &ModuleName,
    ) -> Result<Option<String>> {
        let plan = &self.plan_checks(site, Request::Install(user.clone()))?;
        let after = failures(plan, None, self.fence().as_ref(), &|at| {
            self.provided_after(plan, at)
        })?;
        if after.is_empty() {
            return Ok(None);
        }
        let now = failures(plan, None, None, &|at| Provided::actual(plan, at))?;
        let new = after
            .iter()
            .find(|check| now.iter().all(|old| old.name != check.name));
        Ok(new.map(would_fail))
    }

    /// The first failing check of a previous install, if it would stand on other builds than it was checked with.
    pub(super) fn first_failing_check_of_previous(
        &self,
        site: Site,
        previous: Coming,
    ) -> Result<Option<String>> {
        let Some(receipt) = previous
            .receipt
            .filter(|receipt| self.has_other_base(receipt))
        else {
            return Ok(None);
        };
        let live = self.tree.prefix(&receipt.spec.module_name());
        let environment = moved(&receipt.environment, &live, previous.files);
        let plan = &self.plan_checks(
            site,
            Request::Receipt(
                Receipt {
                    environment,
                    ..receipt.clone()
                }
                .into(),
            ),
        )?;
        let failed = failures(
            plan,
            Some(previous.files.into()),
            self.fence().as_ref(),
            &|at| self.provided_after(plan, at),
        )?;
        Ok(failed.first().map(would_fail))
    }

    /// `None` on a host without mounts.
    fn fence(&self) -> Option<Fence> {
        let replacement = |(module, coming): (&&ModuleName, &Option<Coming>)| {
            Some((
                coming.as_ref()?.files.to_owned(),
                self.tree.prefix(module).canonicalize().ok()?,
            ))
        };
        can_mount().then(|| Fence {
            writable: vec!["/".into()],
            replaced: self.members.iter().filter_map(replacement).collect(),
            ..Fence::default()
        })
    }

    fn has_other_base(&self, top: &Receipt) -> bool {
        let mut seen = BTreeSet::new();
        let mut open = vec![top.clone()];
        while let Some(user) = open.pop() {
            for module in user.run_modules() {
                let below = match self.members.get(module) {
                    Some(coming) => coming.and_then(|coming| coming.receipt.cloned()),
                    None => self.tree.receipt(module).ok().flatten(),
                };
                if below
                    .as_ref()
                    .is_some_and(|below| !user.was_built_with(below))
                {
                    return true;
                }
                open.extend(below.filter(|_| seen.insert(module.clone())));
            }
        }
        false
    }

    fn plan_checks<'p>(&'p self, site: Site<'p>, install: Request) -> Result<Plan<'p>> {
        let catalog = Catalog::without_recipes(site.settings, site.abilities);
        let solution =
            Solver::new(&catalog, self.tree, LostDependencies::Ignore).solve(&[install])?;
        Plan::new(
            &solution,
            (Goal::SanityCheckOnly, Purpose::Act),
            site.settings,
            site.abilities,
            self.tree,
        )
    }

    fn provided_after(&self, plan: &Plan, id: ItemId) -> Result<Provided> {
        let now = Provided::actual(plan, id)?;
        let module = plan.items[id].package.module_name();
        let Some((module, Some(coming))) =
            module.and_then(|module| self.members.get_key_value(&module))
        else {
            return Ok(now);
        };
        let live = self.tree.prefix(module);
        let edits = coming
            .receipt
            .map_or(&now.environment, |receipt| &receipt.environment);
        let environment = moved(&moved(edits, coming.files, &live), &live, coming.files);
        Ok(Provided {
            environment,
            root: Some(coming.files.into()),
            ..now
        })
    }
}

/// Runs the commands that check the last item of a plan.
fn failures(
    plan: &Plan,
    files: Option<PathBuf>,
    fence: Option<&Fence>,
    provided: &dyn Fn(ItemId) -> Result<Provided>,
) -> Result<Vec<CheckResult>> {
    let last = plan.items.iter_enumerated().next_back();
    let Some((id, receipt)) = last.and_then(|(id, item)| Some((id, item.package.receipt()?)))
    else {
        return Ok(Vec::new());
    };
    let instructions = &Instructions::with_prefix(plan, id, files, provided)?;
    let mut results = Subject {
        plan,
        id,
        instructions,
        receipt,
        fence,
    }
    .exercise(&|_| {});
    results.retain(|check| check.status == CheckStatus::Fail);
    Ok(results)
}

fn would_fail(check: &CheckResult) -> String {
    format!(
        "its check {} would fail: {}",
        check.name,
        check.detail.replace('\n', "\n  ")
    )
}

fn moved(edits: &[Edit], from: &Path, to: &Path) -> Vec<Edit> {
    edits.iter().map(|edit| edit.moved(from, to)).collect()
}
