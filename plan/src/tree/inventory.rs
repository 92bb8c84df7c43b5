//! Every install in a tree, and who loads whom.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::Result;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;

use super::Tree;

pub struct Inventory {
    receipts: BTreeMap<ModuleName, Receipt>,
    direct_dependents: BTreeMap<ModuleName, Vec<ModuleName>>,
}

impl Inventory {
    /// A receipt that cannot be read is an error, because it may be that of a dependent.
    pub fn read(tree: &Tree) -> Result<Self> {
        let mut inventory = Self { receipts: BTreeMap::new(), direct_dependents: BTreeMap::new() };
        for module in tree.all_traces() {
            let Some(receipt) =
                tree.receipt(&module)?.filter(|receipt| receipt.spec.module_name() == module)
            else {
                continue;
            };
            for dependency in receipt.run_modules() {
                inventory
                    .direct_dependents
                    .entry(dependency.clone())
                    .or_default()
                    .push(module.clone());
            }
            inventory.receipts.insert(module, receipt);
        }
        Ok(inventory)
    }

    pub fn modules(&self) -> impl Iterator<Item = &ModuleName> {
        self.receipts.keys()
    }

    pub fn into_receipts(self) -> BTreeMap<ModuleName, Receipt> {
        self.receipts
    }

    /// The installs whose modules load `module`, directly or not.
    pub fn dependents(&self, module: &ModuleName) -> Vec<ModuleName> {
        let (mut found, mut open) = (BTreeSet::new(), vec![module]);
        while let Some(current) = open.pop() {
            open.extend(
                self.direct_dependents
                    .get(current)
                    .into_iter()
                    .flatten()
                    .filter(|&dependent| found.insert(dependent)),
            );
        }
        found.into_iter().cloned().collect()
    }
}
