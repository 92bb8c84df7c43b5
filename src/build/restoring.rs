//! One package, from a cache to its module, through the same transaction and checks as a build.

use std::path::Path;

use rbuild_model::environment::Edit;
use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::{Receipt, Restored};
use rbuild_plan::plan::{Instructions, Step};
use rbuild_plan::solve::Need;

use super::package::Work;
use super::{Outcome, finishing, step_time};
use crate::publish::{Manifest, Transaction};
use crate::{cache, verify};

impl Work<'_> {
    pub(super) fn restore(
        &self,
        mut transaction: Transaction,
        source: cache::Source,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { spec, module, prefix, dependencies, .. } = &self.instructions;
        let (settings, tree) = (self.plan.settings, self.plan.tree);
        let (is_first, fetched) = (!files::is_present(prefix), tree.destdir(module).join("entry"));
        self.run.observer.activity(self.index, "restore");
        outcome.steps.push(step_time("restore"));
        tree.sharing.create_folder(files::parent(&fetched))?;
        let cache::Taken { receipt: built, roots, from } = source.take(&fetched, settings)?;
        let files_at = &fetched.join(cache::INSTALL);
        // Where a copy would keep the other group's path, this group can build its own.
        let is_archive = matches!(source, cache::Source::Archive(_));
        let harmless = if is_archive { &spec.relocation.harmless[..] } else { &[] };
        let moved = cache::Move { from: &roots, to: &settings.software, prefix, harmless };
        let keeps_old_prefix = moved.apply(files_at)?
            || built.restored.as_ref().is_some_and(|earlier| earlier.keeps_old_prefix);
        verify::mpi::keep_probes(&fetched.join(cache::PROBES), settings)?;
        let mut receipt = Receipt {
            installed_at: files::timestamp(),
            spec: self.receipt(&[], Vec::new(), files_at).spec,
            dependencies: self.plan.links(self.index, Need::Run),
            restored: Some(Restored { from, keeps_old_prefix }),
            run: Some(self.run.mark),
            modules: Vec::new(),
            verifications: Vec::new(),
            ..built.clone()
        };
        receipt.environment = self.module_edits(&receipt, files_at)?;
        tree.sharing.apply_under(files_at)?;
        let of_dependencies = dependencies.iter().flat_map(|provided| &provided.environment);
        finishing::repair_shebangs(files_at, of_dependencies.chain(&receipt.environment))?;
        let (manifest, bytes) = Manifest::of(files_at)?;
        manifest.write(files_at)?;
        receipt.bytes = bytes;

        self.run.observer.activity(self.index, &Step::Check.to_string());
        outcome.steps.push(step_time(Step::Check));
        outcome.checks = self.subject(&receipt, files_at).inspect();
        verify::verdict(&outcome.checks)?;
        files::sync_file_system(files_at)?;
        transaction.move_in(files_at)?;
        self.exercise(&self.subject(&receipt, prefix), outcome)?;
        outcome.steps.push(step_time("end"));
        outcome.tests_failed = receipt.tests_failed;
        self.mark_as_dependency(is_first)?;
        self.publish(transaction, Receipt { steps: outcome.steps.clone(), ..receipt }, outcome)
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
