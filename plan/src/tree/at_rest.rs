//! Reading each receipt once, for work that changes nothing in the tree.

use std::sync::Arc;

use foldhash::HashMap;
use rbuild_model::error::Result;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;

use super::Tree;
use crate::parallel::Shared;

type Found = Result<Option<Arc<Receipt>>>;
pub(super) type KnownReceipts = Arc<Shared<HashMap<ModuleName, Found>>>;

impl Tree {
    /// A copy in which [`Self::shared_receipt`] keeps giving its first answer, as do the copies of that.
    /// So it must not be used beyond a change to the tree.
    pub fn at_rest(&self) -> Self {
        Self {
            known_receipts: Some(self.known_receipts.clone().unwrap_or_default()),
            ..self.clone()
        }
    }

    /// As [`Self::receipt`], but a tree at rest reads it only once.
    pub fn shared_receipt(&self, module: &ModuleName) -> Found {
        let read = || Ok(self.receipt(module)?.map(Arc::new));
        let Some(known) = &self.known_receipts else {
            return read();
        };
        if let Some(found) = known.lock().get(module) {
            return found.clone();
        }
        // Without the lock, so that other threads can read theirs meanwhile.
        let found = read();
        known.lock().entry(module.clone()).or_insert(found).clone()
    }
}
