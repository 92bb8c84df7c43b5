//! An install that another host group has built from the same inputs, copied in place of a build.

use std::path::PathBuf;

use super::package::Work;
use super::{Outcome, Run};
use crate::cache;
use crate::error::{Error, Result};
use crate::files;
use crate::plan::Task;
use crate::settings::Settings;
use crate::solve::Need;
use crate::spec::Name;
use crate::tree::{Link, Manifest, Receipt, Restored, RestoredFrom, StepTime, Transaction, Tree};

pub struct Twin {
    pub host_group: Name,
    tree: Tree,
    software: PathBuf,
    receipt: Receipt,
}

impl Run<'_> {
    pub(super) fn twin(&self, index: usize) -> Option<Twin> {
        let (plan, item) = (self.plan, &self.plan.items[index]);
        let spec = item.spec().filter(|spec| item.task == Task::Build && !spec.keeps_build)?;
        // The inputs name an external, and do not say where it is.
        let targets = |links: &[Link]| Vec::from_iter(links.iter().map(|link| link.target.clone()));
        let is_same = |receipt: &Receipt| {
            receipt.inputs == item.inputs
                && receipt.cpu == Some(plan.required_cpu(index).to_string())
                && targets(&receipt.dependencies) == targets(&plan.links(index, Need::Run))
                && !receipt.tests_failed
                && (self.options.skip_tests || !receipt.tests_skipped)
                && !receipt.restored.as_ref().is_some_and(|restored| restored.keeps_old_prefix)
        };
        let in_group = |other: Settings| {
            let tree = Tree::new(&other);
            let receipt = tree.receipt(&spec.module_name()).ok()?.filter(is_same)?;
            Some(Twin { host_group: other.host_group?, tree, software: other.software, receipt })
        };
        let is_wanted = !plan.may_replace(index) && !self.options.fresh;
        plan.settings
            .other_groups()
            .filter(|other| is_wanted && other.env == plan.settings.env)
            .find_map(in_group)
    }
}

impl Work<'_> {
    pub(super) fn copy_twin(
        &self,
        transaction: Transaction,
        twin: &Twin,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let module = &self.instructions.module;
        self.run.observer.notice(
            self.index,
            &format!("copying the same build from the host group {}", twin.host_group),
        );
        outcome.steps.push(StepTime::now("restore"));
        let (from, files_at) =
            (twin.tree.prefix(module), self.plan.tree.destdir(module).join("twin"));
        self.plan.tree.sharing.create_folder(files::parent(&files_at))?;
        // The copy is what is checked, so the other tree needs no lock.
        files::copy(&from, &files_at)?;
        let is_planned_one =
            Receipt::read(&files_at)?.is_some_and(|copied| copied.inputs == twin.receipt.inputs);
        if !is_planned_one
            || !Manifest::drift(&files_at, &twin.receipt.spec.sanity.volatile)?.is_empty()
        {
            return Err(Error::failure("its files have changed since it was installed"));
        }
        files::remove(&Receipt::path(&files_at))?;
        let roots = cache::names_of(&twin.software);
        let moved = cache::Move {
            from: &roots,
            to: &self.plan.settings.software,
            prefix: &self.instructions.prefix,
            harmless: &[],
        };
        let restored = Restored {
            from: RestoredFrom::Twin { host_group: twin.host_group.clone() },
            keeps_old_prefix: moved.apply(&files_at)?,
        };
        self.take_over(transaction, &files_at, (&twin.receipt, restored), outcome)
    }
}
