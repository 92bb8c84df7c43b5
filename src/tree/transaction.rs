//! Replacing an install so that a failure leaves the old one.
//!
//! Under the package's lock: write a journal, rename the old install aside and the new one in,
//! check it, write its receipt, write its module. The receipt is the commit: an install that has
//! a journal and no receipt is undone, on drop or by whoever takes the lock next.

use std::fs;
use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::{Receipt, Tree};
use crate::error::Result;
use crate::files;
use crate::spec::{ModuleName, Name};

const FIRST_INSTALL: &str = "format 1\nfirst install\n";
const REPLACEMENT: &str = "format 1\nreplacement\n";

pub struct Transaction<'a> {
    tree: &'a Tree,
    module: &'a ModuleName,
    prefix: PathBuf,
    vacated: bool,
    _lock: Lock,
}

impl<'a> Transaction<'a> {
    /// Takes the lock, and clears up after a run that was killed.
    pub fn begin(tree: &'a Tree, module: &'a ModuleName, on_wait: &dyn Fn(&str)) -> Result<Self> {
        let _lock = Lock::acquire(&tree.beside(module, "lock"), on_wait)?;
        let transaction = Self { tree, module, prefix: tree.prefix(module), vacated: false, _lock };
        transaction.settle()?;
        Ok(transaction)
    }

    /// Whether the prefix belongs to the new install.
    pub fn is_vacated(&self) -> bool {
        self.vacated
    }

    /// Frees the prefix for the new install.
    pub fn vacate(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.vacated, true) {
            return Ok(());
        }
        let journal = self.tree.journal(self.module);
        if !files::is_present(&self.prefix) {
            return files::write_atomically(&journal, FIRST_INSTALL);
        }
        files::write_atomically(&journal, REPLACEMENT)?;
        files::rename(&self.prefix, &self.tree.set_aside(self.module))
    }

    pub fn move_in(&mut self, staged: &Path) -> Result<()> {
        self.vacate()?;
        files::rename(staged, &self.prefix)
    }

    /// Records the install in the prefix and publishes its module. `old_class` lists it no more.
    pub fn commit(
        self,
        receipt: &Receipt,
        module_text: &str,
        old_class: Option<&Name>,
    ) -> Result<()> {
        let class = &receipt.spec.moduleclass;
        let published = self.publish(receipt, module_text);
        if published.is_err() && self.vacated {
            files::remove(&Receipt::path(&self.prefix))?;
        }
        published?;
        let outdated = old_class.filter(|old| *old != class);
        outdated
            .and_then(|old| self.tree.class_link(self.module, old))
            .map_or(Ok(()), |link| files::remove(&link))
    }

    fn publish(&self, receipt: &Receipt, module_text: &str) -> Result<()> {
        if let Some(link) = self.tree.class_link(self.module, &receipt.spec.moduleclass) {
            files::link(&link, Path::new(&format!("../../all/{}.lua", self.module)))?;
        }
        receipt.write(&self.prefix)?;
        files::write_atomically(&self.tree.module_file(self.module), module_text)
    }

    /// Undoes an install that was not committed, and removes the work folder.
    fn settle(&self) -> Result<()> {
        let (work, journal) = (self.tree.work(self.module), self.tree.journal(self.module));
        if let Ok(entry) = fs::read_to_string(&journal) {
            if !Receipt::path(&self.prefix).exists() {
                let old = self.tree.set_aside(self.module);
                let has_old = files::is_present(&old);
                if (has_old || entry == FIRST_INSTALL) && files::is_present(&self.prefix) {
                    files::remove(&work.join("rejected"))?;
                    files::rename(&self.prefix, &work.join("rejected"))?;
                }
                if has_old {
                    files::rename(&old, &self.prefix)?;
                }
            }
            files::remove(&journal)?;
        }
        files::remove(&work)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // What fails here is tried again, and reported, by the next `begin`.
        let _ = self.settle();
    }
}
