//! From a checked install to its module.

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_plan::solve::Need;
use rbuild_plan::tree::Candidate;

use super::Outcome;
use super::handing_over::move_modules;
use super::package::{Work, installs_in_use};
use crate::publish::{self, Drift, Manifest, Transaction};
use crate::{secrets, verify};

impl Work<'_> {
    pub(super) fn is_rebuild(&self) -> bool {
        self.instructions.prefix != self.plan.tree.prefix(&self.instructions.module)
    }

    fn render_modules(&self, receipt: &mut Receipt) -> Result<()> {
        let (Receipt { spec, environment, modules, .. }, provided) =
            (&*receipt, |at| self.run.provided(at));
        receipt.modules =
            publish::modules_of(&self.instructions, spec, environment, modules, &provided)?;
        Ok(())
    }

    /// The last check. The receipt gets its modules, and the results of all checks.
    pub(super) fn check_modules(&self, receipt: &mut Receipt, outcome: &mut Outcome) -> Result<()> {
        if receipt.spec.hand_over.is_none() {
            self.render_modules(receipt)?;
            outcome.checks.extend(self.subject(receipt).load_modules());
        }
        receipt.checks = secrets::hide_in(&outcome.checks);
        receipt.ladder.clone_from(&outcome.ladder);
        verify::verdict(&outcome.checks)
    }

    /// Refuses a rebuild that would break another install. No build can start to use the old one after this.
    pub(super) fn clear_the_way(&self, transaction: &Transaction) -> Result<()> {
        if !self.is_rebuild() {
            return Ok(());
        }
        transaction.exclude_users()?;
        let links = self.plan.links(self.index, Need::Run);
        let loads = links.iter().filter_map(|link| link.target.module().cloned()).collect();
        let own = &self.instructions;
        verify::dependents::check_replacement(
            self.plan.tree,
            &own.module,
            &own.prefix,
            &loads,
            &Default::default(),
        )
    }

    /// Publishes a new install, or holds it back for a verification job or for the rest of its group.
    pub(super) fn hand_over(&self, transaction: Transaction, receipt: Receipt) -> Result<()> {
        if !self.is_rebuild() && !self.plan.items[self.index].requested {
            let mark = self.plan.tree.dependency_mark(&self.instructions.module);
            files::write_unsynced(&mark, "format 1\n")?;
        }
        let prefix = self.instructions.prefix.clone();
        if self.plan.items[self.index].joint.is_some() {
            let mut published = self.as_published(receipt.clone())?;
            for (at, module) in installs_in_use(self.plan, self.index) {
                let held = self.plan.items[at].joint.and_then(|_| self.run.provided(at).ok()?.root);
                held.iter().for_each(|own| {
                    move_modules(&mut published, own, &self.plan.tree.prefix(&module))
                });
            }
            super::joint::stage_modules(self.plan, &receipt)?;
            return transaction.hold_back(&Candidate {
                prefix,
                receipt,
                published: Some(published.into()),
            });
        }
        if self.run.options.switches.holds_back {
            return transaction.hold_back(&Candidate { prefix, receipt, published: None });
        }
        self.commit(transaction, receipt)
    }

    /// The receipt of a rebuild names its own prefix until now, and from now on the install's path.
    fn as_published(&self, mut receipt: Receipt) -> Result<Receipt> {
        if self.is_rebuild() {
            let (built, published) =
                (&self.instructions.prefix, Self::new(self.run, self.index, None)?);
            if receipt.spec.hand_over.is_some() {
                move_modules(&mut receipt, built, &published.instructions.prefix);
            } else {
                receipt.environment = published.module_edits(&receipt, built)?;
                published.render_modules(&mut receipt)?;
            }
            self.name_sites_files();
        }
        Ok(receipt)
    }

    pub(super) fn commit(&self, transaction: Transaction, receipt: Receipt) -> Result<()> {
        let detours = if self.is_rebuild() { receipt.modules.clone() } else { Vec::new() };
        let receipt = self.as_published(receipt)?;
        self.keep_edited_modules(&transaction, &receipt)?;
        transaction.commit(&self.instructions.prefix, &receipt, &detours)
    }

    pub(super) fn keep_edited_modules(
        &self,
        transaction: &Transaction,
        receipt: &Receipt,
    ) -> Result<()> {
        for copy in transaction.keep_edited_modules(&receipt.modules)? {
            let what =
                format!("its module was not as rbuild wrote it, and is kept as {}", copy.display());
            self.run.observer.warning(self.index, &what);
        }
        Ok(())
    }

    /// They are not carried over, because the new install may be meant to differ there too.
    fn name_sites_files(&self) {
        let (tree, module) = (self.plan.tree, &self.instructions.module);
        let old = tree.prefix(module);
        let drift =
            Receipt::path(&old).exists().then(|| Manifest::drift(&old, &[]).unwrap_or_default());
        let own = drift.into_iter().flatten().filter(|change| !matches!(change, Drift::Missing(_)));
        let place = tree.previous(module).display().to_string();
        let heading = format!("the old install has files of the site's own, which stay in {place}");
        self.warn_of_files(&heading, &Vec::from_iter(own.map(|change| change.to_string())));
    }
}
