//! One package, from a binary cache to its module, through the same transaction and checks as a build.

use std::path::Path;

use super::package::Work;
use super::{Outcome, finishing, unpack};
use crate::cache::{self, Found};
use crate::environment::Edit;
use crate::error::Result;
use crate::plan::{Instructions, Step};
use crate::solve::Need;
use crate::tree::{Manifest, Receipt, Restored, RestoredFrom, StepTime, Transaction};
use crate::{fetch, files, verify};

impl Work<'_> {
    pub(super) fn restore(
        &self,
        transaction: Transaction,
        found: &Found,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { spec, module, prefix, .. } = &self.instructions;
        let (settings, tree) = (self.plan.settings, self.plan.tree);
        let stage = tree.destdir(module);
        self.run.observer.activity(self.index, "restore");
        outcome.steps.push(StepTime::now("restore"));
        tree.sharing.create_folder(&stage)?;
        let (archive, unpacked) = (stage.join("entry.tar.zst"), stage.join("entry"));
        found.download(&archive, settings)?;
        unpack::unpack(&archive, &stage.join("unpacking"), &unpacked, None, true)?;

        let files_at = unpacked.join(cache::INSTALL);
        let moved = cache::Move {
            from: &found.entry.roots,
            to: &settings.software,
            prefix,
            harmless: &spec.relocation.harmless,
        };
        let built = &found.entry.receipt;
        let keeps_old_prefix = moved.apply(&files_at)?
            || built.restored.as_ref().is_some_and(|earlier| earlier.keeps_old_prefix);
        verify::mpi::keep_probes(&unpacked.join(cache::PROBES), settings)?;
        let from = RestoredFrom::Cache {
            cache: fetch::without_secrets(&found.cache),
            key: found.key.to_string(),
        };
        self.take_over(
            transaction,
            &files_at,
            (built, Restored { from, keeps_old_prefix }),
            outcome,
        )
    }

    /// Checks and publishes files that were built elsewhere, and have been relocated.
    pub(super) fn take_over(
        &self,
        mut transaction: Transaction,
        files_at: &Path,
        (built, restored): (&Receipt, Restored),
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { prefix, dependencies, .. } = &self.instructions;
        let (tree, is_first) = (self.plan.tree, !files::is_present(prefix));
        let mut receipt = Receipt {
            installed_at: files::timestamp(),
            spec: self.receipt(&[], Vec::new(), files_at).spec,
            dependencies: self.plan.links(self.index, Need::Run),
            restored: Some(restored),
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
        outcome.steps.push(StepTime::now(Step::Check));
        outcome.checks = self.subject(&receipt, files_at).inspect();
        verify::verdict(&outcome.checks)?;
        files::sync_file_system(files_at)?;
        transaction.move_in(files_at)?;
        self.exercise(&self.subject(&receipt, prefix), outcome)?;
        outcome.steps.push(StepTime::now("end"));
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
