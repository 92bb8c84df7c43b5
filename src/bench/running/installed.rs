//! The install that is measured.

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Receipt;
use rbuild_plan::plan::{Instructions, ItemId, Plan, Provided};

use crate::verify::Subject;

pub struct Installed<'a> {
    pub instructions: Instructions<'a>,
    receipt: Receipt,
}

impl<'a> Installed<'a> {
    /// With the variables of today's recipe, because no command rewrites the module of a commit.
    pub fn new(plan: &'a Plan, id: ItemId) -> Result<Self> {
        let item = &plan.items[id];
        let receipt = item.package.receipt().cloned();
        let mut receipt = receipt.ok_or_else(|| Error::failure("rbuild has not installed it"))?;
        let instructions = Instructions::new(plan, id, &|at| Provided::actual(plan, at))?;
        if item.has_new_module_settings() && receipt.spec.hand_over.is_none() {
            receipt.spec.module.clone_from(&instructions.spec.module);
            receipt.environment = instructions.module_edits(&receipt.spec, &instructions.prefix)?;
        }
        Ok(Self {
            instructions,
            receipt,
        })
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject {
            plan: self.instructions.plan,
            id: self.instructions.id,
            instructions: &self.instructions,
            receipt: &self.receipt,
            fence: None,
        }
    }
}
