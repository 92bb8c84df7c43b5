//! One package, from a cache to its module, through the same transaction and checks as a build.

use std::path::Path;

use rbuild_model::environment::Edit;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::{Receipt, Restored};
use rbuild_plan::plan::{Instructions, Step};
use rbuild_plan::solve::Need;

use super::confinement::Confinement;
use super::package::{Work, installs_in_use};
use super::{Outcome, finishing, step_time};
use crate::cache;
use crate::publish::{self, Transaction};
use crate::verify;

impl Work<'_> {
    pub(super) fn restore(
        &self,
        transaction: Transaction,
        source: cache::Source,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { spec, module, prefix, dependencies, .. } = &self.instructions;
        let (settings, tree) = (self.plan.settings, self.plan.tree);
        let fetched = tree.work(module).join("entry");
        self.run.observer.activity(self.index, "restore");
        outcome.steps.push(step_time("restore"));
        let cache::Taken { receipt: built, roots, from } = source.take(&fetched, settings)?;
        self.check_resolution(built)?;
        files::grant_owner(&fetched.join(cache::INSTALL), 0o700)?;
        files::rename(&fetched.join(cache::INSTALL), prefix)?;
        // Where a copy would keep the other group's path, this group can build its own.
        let is_archive = matches!(source, cache::Source::Archive(_));
        let harmless = if is_archive { &spec.relocation.harmless[..] } else { &[] };
        let moved = cache::Move { from: &roots, to: &settings.software, prefix, harmless };
        let keeps_old_prefix = moved.apply(prefix)?
            || built.restored.as_ref().is_some_and(|earlier| earlier.keeps_old_prefix);
        let used = installs_in_use(self.plan, self.index).into_iter().map(|(_, own)| own);
        for (own, purpose) in cache::build_paths_in(prefix, module, &Vec::from_iter(used))? {
            publish::add_path(tree, &own, &purpose)?;
        }
        verify::mpi::keep_probes(&fetched.join(cache::PROBES), settings)?;
        let mut receipt = Receipt {
            installed_at: files::timestamp(),
            spec: self.receipt(&[], Vec::new()).spec,
            dependencies: self.plan.links(self.index, Need::Run),
            restored: Some(Restored { from, keeps_old_prefix }),
            run: Some(self.run.mark),
            modules: Vec::new(),
            verifications: Vec::new(),
            ..built.clone()
        };
        receipt.environment = self.module_edits(&receipt, prefix)?;
        self.share_files()?;
        let of_dependencies = dependencies.iter().flat_map(|provided| &provided.environment);
        finishing::repair_shebangs(prefix, of_dependencies.chain(&receipt.environment))?;
        receipt.bytes = self.record_files()?;
        self.run.observer.activity(self.index, &Step::Check.to_string());
        outcome.steps.push(step_time(Step::Check));
        self.check_new(&receipt, &Confinement::new(&self.instructions)?, outcome)?;
        self.check_modules(&mut receipt, outcome)?;
        self.seal()?;
        outcome.steps.push(step_time("end"));
        outcome.tests_failed = receipt.tests_failed;
        self.hand_over(transaction, Receipt { steps: outcome.steps.clone(), ..receipt })
    }

    /// Where no index answers, a build could not give anything newer than the entry either.
    fn check_resolution(&self, built: &Receipt) -> Result<()> {
        let Some(then) =
            built.resolution.as_ref().filter(|_| self.plan.items[self.index].pinned.is_none())
        else {
            return Ok(());
        };
        match super::resolution(self.plan, self.index) {
            Ok(Some(now)) if !then.lines_beyond(&now).is_empty() => {
                Err(Error::failure("it was built from other packages than it resolves to here")
                    .details(then.lines_beyond(&now)))
            }
            _ => crate::process::check_signal(),
        }
    }

    /// With the variables that tell a moved install where it is.
    pub(super) fn module_edits(&self, receipt: &Receipt, files_at: &Path) -> Result<Vec<Edit>> {
        let is_lost = receipt.restored.as_ref().is_some_and(|restored| restored.keeps_old_prefix);
        let names = receipt.spec.relocation.prefix_variables.iter().filter(|_| is_lost);
        let signposts =
            names.map(|name| Edit::set(&**name, self.instructions.prefix.to_string_lossy()));
        Ok(self
            .instructions
            .module_edits(&receipt.spec, files_at)?
            .into_iter()
            .chain(signposts)
            .collect())
    }
}
