//! A new module for an install that stays as it is.

use rbuild_model::error::Result;
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_plan::plan::Step;
use rbuild_plan::recipe::Order;
use rbuild_plan::tree::Inventory;

use super::package::Work;
use super::{Outcome, errands};
use crate::publish::{self, Transaction};

impl Work<'_> {
    pub(super) fn write_module(
        &self,
        transaction: Transaction,
        receipt: Receipt,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let mut receipt = self.with_new_module(receipt, outcome)?;
        self.keep_edited_modules(&transaction, &receipt)?;
        let dropped = self.take_visible_twins(&mut receipt);
        transaction.amend_without(&receipt, &dropped)
    }

    /// For an install that cannot be written to. Its receipt never hears of this module.
    pub(super) fn write_module_only(&self, receipt: Receipt, outcome: &mut Outcome) -> Result<()> {
        let mut receipt = self.with_new_module(receipt, outcome)?;
        receipt.modules.truncate(1);
        publish::publish_unrecorded(self.plan.tree, &receipt)
    }

    fn with_new_module(&self, mut receipt: Receipt, outcome: &mut Outcome) -> Result<Receipt> {
        self.run.observer.activity(self.index, &Step::Check.to_string());
        let (current, prefix) = (self.instructions.spec, &self.instructions.prefix);
        if let Some((then, now)) = receipt.spec.hand_over.as_mut().zip(current.hand_over.as_ref()) {
            then.place = now.place.clone();
            let delivery = errands::run_aside(self.plan, self.index, current, Order::Module)?;
            self.take_module(now, &delivery, &mut receipt, outcome)?;
        } else {
            // Only what no build depends on. The rest stays as it was built.
            receipt.spec.description.clone_from(&current.description);
            receipt.spec.homepage.clone_from(&current.homepage);
            receipt.spec.moduleclass.clone_from(&current.moduleclass);
            receipt.spec.module.clone_from(&current.module);
            receipt.spec.sanity.clone_from(&current.sanity);
            receipt.environment = self.module_edits(&receipt, prefix)?;
        }
        let subject = self.subject(&receipt);
        outcome.checks.extend(subject.inspect());
        self.exercise(&subject, outcome)?;
        self.check_modules(&mut receipt, outcome).map(|()| receipt)
    }

    /// Under `--hidden` the visible module goes, unless other modules load it by that name.
    fn take_visible_twins(&self, receipt: &mut Receipt) -> Vec<ModuleFile> {
        let (item, tree) = (&self.plan.items[self.index], self.plan.tree);
        let hidden =
            item.address.as_ref().filter(|_| item.requested && self.plan.settings.hides_requests);
        let is_twin =
            |own: &ModuleFile| hidden.is_some_and(|hidden| own.address == hidden.hidden(false));
        if !receipt.modules.iter().any(is_twin) {
            return Vec::new();
        }
        let users = Inventory::read_leniently(tree).dependents(&self.instructions.module);
        let users = Vec::from_iter(users.iter().map(ToString::to_string));
        self.warn_of_files("its visible module stays, because these load it", &users);
        receipt.modules.extract_if(.., |own| users.is_empty() && is_twin(own)).collect()
    }
}
