//! Every install in a tree, and who loads whom.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use rbuild_model::error::Result;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;

use super::{Linked, Tree};
use crate::parallel;

#[derive(Default)]
pub struct Inventory {
    receipts: BTreeMap<ModuleName, Arc<Receipt>>,
    others: BTreeMap<ModuleName, Vec<Linked>>,
    direct_dependents: BTreeMap<ModuleName, Vec<ModuleName>>,
    /// The installs that each was a build dependency of.
    built_with: BTreeMap<ModuleName, Vec<ModuleName>>,
}

impl Drop for Inventory {
    fn drop(&mut self) {
        parallel::discard(std::mem::take(&mut self.receipts));
    }
}

impl Inventory {
    /// A receipt that cannot be read is an error, because it may be that of a dependent.
    pub fn read(tree: &Tree) -> Result<Self> {
        Self::of(tree, |module| tree.shared_receipt(module))
    }

    /// Without those that cannot be read, for the rebuild that is to mend one.
    pub fn read_leniently(tree: &Tree) -> Self {
        Self::of(tree, |module| {
            Ok(tree.shared_receipt(module).ok().flatten())
        })
        .unwrap_or_default()
    }

    fn of(
        tree: &Tree,
        read: impl Fn(&ModuleName) -> Result<Option<Arc<Receipt>>> + Sync,
    ) -> Result<Self> {
        let mut inventory = Self::default();
        let traces = tree.all_traces();
        let receipts = parallel::map(&traces, &read);
        for (module, receipt) in traces.into_iter().zip(receipts) {
            let Some(receipt) = receipt?.filter(|receipt| receipt.spec.module_name() == module)
            else {
                continue;
            };
            for dependency in receipt.needed_modules() {
                inventory
                    .direct_dependents
                    .entry(dependency.clone())
                    .or_default()
                    .push(module.clone());
            }
            for tool in receipt
                .build_dependencies
                .iter()
                .filter_map(|link| link.target.module())
            {
                inventory
                    .built_with
                    .entry(tool.clone())
                    .or_default()
                    .push(module.clone());
            }
            inventory.receipts.insert(module, receipt);
        }
        for (module, all) in tree.modules_of_others() {
            for needed in BTreeSet::from_iter(all.iter().flat_map(|linked| &linked.needs)) {
                let users = inventory
                    .direct_dependents
                    .entry(needed.clone())
                    .or_default();
                users.extend((!users.contains(&module)).then(|| module.clone()));
            }
            if !inventory.receipts.contains_key(&module) {
                inventory.others.insert(module, all);
            }
        }
        Ok(inventory)
    }

    /// The packages that rbuild has installed.
    pub fn modules(&self) -> impl Iterator<Item = &ModuleName> {
        self.receipts.keys()
    }

    pub fn receipts(&self) -> &BTreeMap<ModuleName, Arc<Receipt>> {
        &self.receipts
    }

    pub fn receipt(&self, module: &ModuleName) -> Option<&Receipt> {
        self.receipts.get(module).map(Arc::as_ref)
    }

    pub fn direct_dependents(&self, module: &ModuleName) -> &[ModuleName] {
        self.direct_dependents
            .get(module)
            .map_or(&[], Vec::as_slice)
    }

    pub fn built_with(&self, tool: &ModuleName) -> &[ModuleName] {
        self.built_with.get(tool).map_or(&[], Vec::as_slice)
    }

    /// The installs whose modules load `module`, directly or not.
    pub fn dependents(&self, module: &ModuleName) -> Vec<ModuleName> {
        let mut seen = HashSet::from([module]);
        let mut open = vec![module];
        while let Some(below) = open.pop() {
            open.extend(
                self.direct_dependents(below)
                    .iter()
                    .filter(|user| seen.insert(user)),
            );
        }
        seen.remove(module);
        let mut all = Vec::from_iter(seen.into_iter().cloned());
        all.sort();
        all
    }

    /// These and all that loads them, each before what it loads. Any two lists agree on the order.
    pub fn with_dependents(&self, modules: &[ModuleName]) -> Vec<ModuleName> {
        let mut heights: BTreeMap<&ModuleName, usize> = BTreeMap::new();
        let mut open = Vec::from_iter(modules.iter().map(|module| (module, false)));
        while let Some((module, has_seen_those_above)) = open.pop() {
            let above = self.direct_dependents(module);
            if has_seen_those_above {
                let highest = above.iter().filter_map(|other| heights.get(other)).max();
                heights.insert(module, highest.map_or(0, |height| height + 1));
            } else if !heights.contains_key(module) {
                heights.insert(module, 0);
                open.push((module, true));
                open.extend(above.iter().map(|other| (other, false)));
            }
        }
        let mut order = Vec::from_iter(heights);
        order.sort_by_key(|(_, height)| *height);
        order
            .into_iter()
            .map(|(module, _)| module.clone())
            .collect()
    }

    /// The packages of other tools, each with its modules.
    pub fn others(&self) -> &BTreeMap<ModuleName, Vec<Linked>> {
        &self.others
    }

    /// What the package's module loads, whoever has built it.
    pub fn loads<'a>(&'a self, module: &ModuleName) -> Vec<&'a ModuleName> {
        let of_others = self
            .others
            .get(module)
            .into_iter()
            .flatten()
            .flat_map(|linked| &linked.needs);
        self.receipt(module)
            .into_iter()
            .flat_map(Receipt::run_modules)
            .chain(of_others)
            .collect()
    }
}
