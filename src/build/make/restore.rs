//! Taking a package's files from a binary cache, or from another host group's tree.

use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::layout::WorkEntry;
use rbuild_model::receipt::{Receipt, Restored};
use rbuild_plan::plan::{Instructions, Step};
use rbuild_plan::solve::Need;

use super::{Made, Maker};
use crate::build::author::module_edits;
use crate::build::records::{draft_receipt, step_time};
use crate::build::turn::{changed_meanwhile, installs_in_use};
use crate::build::work::Work;
use crate::build::{Outcome, sources};
use crate::cache::{self, Move, Source, Taken};
use crate::publish::{self, Transaction};
use crate::{process, verify};

const STEP: &str = "restore";

pub struct Restorer<'a> {
    pub work: &'a Work<'a>,
    pub source: Source<'a>,
}

impl Maker for Restorer<'_> {
    fn make(&mut self, _: &Transaction, outcome: &mut Outcome) -> Result<Made<'_>> {
        let work = self.work;
        let Instructions {
            module,
            prefix,
            plan,
            ..
        } = &work.instructions;
        if work.is_rebuild() {
            return Err(changed_meanwhile("it"));
        }
        work.activity(STEP);
        outcome.steps.push(step_time(STEP));

        // The package may be licensed, and its files do not have their group yet.
        let closed = plan.tree.in_work(module, WorkEntry::CacheEntry);
        plan.tree
            .sharing
            .for_administrators()
            .create_folder(&closed)?;
        let entry = closed.join("files");
        let Taken {
            receipt: built,
            roots,
            from,
        } = self.source.take(&entry, plan.settings)?;
        self.check_resolution(built)?;
        files::grant_owner(&entry.join(cache::INSTALL), 0o700)?;
        work.instructions
            .sharing()?
            .apply(&entry.join(cache::INSTALL))?;
        files::rename(&entry.join(cache::INSTALL), prefix)?;
        let keeps_old_prefix = self.relocate(&roots)?
            || built
                .restored
                .as_ref()
                .is_some_and(|earlier| earlier.keeps_old_prefix);
        verify::mpi::keep_probes(&entry.join(cache::PROBES), plan.settings)?;

        let here = draft_receipt(work, &[], Vec::new());
        let mut receipt = Receipt {
            installed_at: files::timestamp(),
            spec: here.spec,
            request: here.request,
            group: None,
            was_new_in_group: false,
            generation: None,
            dependencies: plan.links(work.id, Need::Run),
            restored: Some(Restored {
                from,
                keeps_old_prefix,
            }),
            run: Some(work.run.mark),
            modules: Vec::new(),
            verifications: Vec::new(),
            ..built.clone()
        };
        receipt.environment = module_edits(work, &receipt, prefix)?;
        outcome.tests_failed = receipt.tests_failed;
        work.announce_check();
        outcome.steps.push(step_time(Step::Check));
        Ok(Made {
            receipt,
            records: None,
            run_paths: Vec::new(),
        })
    }

    /// A site's hooks hear only of builds.
    fn after_checks(&self) -> Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>, result: Result<Receipt>, outcome: &mut Outcome) -> Result<Receipt> {
        outcome.steps.push(step_time("end"));
        result
    }
}

impl Restorer<'_> {
    /// Makes the files name this tree in place of `roots`. Returns whether some still name those.
    fn relocate(&self, roots: &[PathBuf]) -> Result<bool> {
        let Instructions {
            spec,
            module,
            prefix,
            plan,
            ..
        } = &self.work.instructions;
        let harmless = match self.source {
            Source::Archive(_) => &spec.relocation.harmless[..],
            // Where a copy would keep the other group's path, this group can build its own.
            Source::HostGroup(_) => &[],
        };
        let keeps_old_prefix = Move {
            from: roots,
            to: &plan.settings.software,
            prefix,
            harmless,
        }
        .apply(prefix)?;

        let used = installs_in_use(plan, self.work.id)
            .into_iter()
            .map(|(_, module)| module);
        for (named, build) in cache::build_paths_in(prefix, module, &Vec::from_iter(used))? {
            publish::add_path(plan.tree, &named, build)?;
        }
        Ok(keeps_old_prefix)
    }

    /// Where no index answers, a build could not give anything newer than the entry either.
    fn check_resolution(&self, built: &Receipt) -> Result<()> {
        let is_pinned = self.work.item().pinned.is_some();
        let Some(then) = built.resolution.as_ref().filter(|_| !is_pinned) else {
            return Ok(());
        };
        match sources::resolution(self.work.plan, self.work.id) {
            Ok(Some(now)) if !then.lines_beyond(&now).is_empty() => Err(Error::failure(
                "it was built from other packages than it resolves to here",
            )
            .details(then.lines_beyond(&now))),
            _ => process::check_signal(),
        }
    }
}
