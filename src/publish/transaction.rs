//! Changing an install so that its module always gives the whole old one or the whole new one.
//!
//! Under the package's lock, a journal is written before anything moves. The receipt in the prefix
//! is the commit. Whoever finds a journal, on drop or on taking the lock, settles it: a removal is
//! finished, a prefix without a receipt is undone, and the module is made to match the receipt.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::{Journal, Tree};

use super::disposal;
use super::lock::{Lock, OnWait};

pub struct Transaction<'a> {
    tree: &'a Tree,
    module: &'a ModuleName,
    prefix: PathBuf,
    on_wait: OnWait<'a>,
    vacated: bool,
    lock: Lock,
}

impl<'a> Transaction<'a> {
    /// Takes the lock, and clears up after a run that was killed.
    pub fn begin(tree: &'a Tree, module: &'a ModuleName, on_wait: OnWait<'a>) -> Result<Self> {
        let lock = Lock::acquire(tree, module, on_wait)?;
        let transaction =
            Self { tree, module, prefix: tree.prefix(module), on_wait, vacated: false, lock };
        transaction.settle()?;
        Ok(transaction)
    }

    pub fn check_lock(&self) -> Result<()> {
        self.lock.check()
    }

    /// Whether the prefix belongs to the new install.
    pub fn is_vacated(&self) -> bool {
        self.vacated
    }

    fn write_journal(&self, entry: Journal) -> Result<()> {
        self.lock.check()?;
        self.tree.sharing.create_folder(&self.tree.work(self.module))?;
        stored::write(&self.tree.journal(self.module), &entry)
    }

    /// Announces that the install will move, and waits for the builds that use it.
    pub fn exclude_users(&self) -> Result<()> {
        self.write_journal(Journal::Replacement)?;
        super::users::wait_until_unused(self.tree, self.module, self.on_wait)?;
        self.lock.check()
    }

    /// Frees the prefix for a build that writes to it.
    pub fn vacate(&mut self) -> Result<()> {
        if !self.vacated && files::is_present(&self.prefix) {
            self.exclude_users()?;
            files::rename(&self.prefix, &self.tree.set_aside(self.module))?;
        } else if !self.vacated {
            self.write_journal(Journal::FirstInstall)?;
        }
        self.vacated = true;
        Ok(())
    }

    /// Puts the files in `folder` in the prefix: in one step, or else by two renames in a row.
    pub fn move_in(&mut self, folder: &Path) -> Result<()> {
        self.lock.check()?;
        let aside = self.tree.set_aside(self.module);
        // Only its receipt tells the old install from the new one while they change places.
        if !self.vacated && files::must_exist(&Receipt::path(&self.prefix))? {
            self.exclude_users()?;
            files::rename(folder, &aside)?;
            if files::exchange(&aside, &self.prefix)? {
                self.vacated = true;
                return files::sync(files::parent(&self.prefix));
            }
            files::rename(&aside, folder)?;
        }
        self.vacate()?;
        files::rename(folder, &self.prefix)?;
        files::sync(files::parent(&self.prefix))
    }

    /// Copies each module file that this change would overwrite or remove, and that someone else
    /// wrote or edited. `coming` are the modules to be written. Returns the copies.
    pub fn keep_edited_modules(&self, coming: &[ModuleFile]) -> Result<Vec<PathBuf>> {
        let old = self.tree.receipt(self.module).ok().flatten().map(|receipt| receipt.modules);
        let known = Vec::from_iter(old.iter().flatten().chain(coming).filter(|own| !own.is_alias));
        let mut copies = Vec::new();
        for inner in BTreeSet::from_iter(known.iter().map(|own| own.path())) {
            let Ok(content) = fs::read(self.tree.modules().join(&inner)) else { continue };
            if !known.iter().any(|own| own.is_in(&content)) {
                let copy =
                    disposal::kept_folder(self.tree, self.module).join("modules").join(inner);
                self.tree.sharing.create_folder(files::parent(&copy))?;
                files::write_atomically(&copy, content)?;
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    /// Records the install in the prefix, and publishes its module.
    pub fn commit(self, receipt: &Receipt) -> Result<()> {
        if !self.vacated {
            self.write_journal(Journal::Replacement)?;
        }
        // Written first, so that a full disk stops the change before its commit.
        let mut drafts = Vec::new();
        for module in receipt.modules.iter().filter(|module| !module.is_alias) {
            let path = self.tree.module_path(module);
            drafts.push((super::modules::draft_module(self.tree, &path, &module.text)?, path));
        }
        self.lock.check()?;
        receipt.write(&self.prefix)?;
        drafts.into_iter().try_for_each(|(draft, path)| files::commit(draft, &path))?;
        self.settle()
    }

    /// Makes the previous install the current one, and the other way round.
    /// Returns the copies of edited modules.
    pub fn roll_back(mut self) -> Result<Vec<PathBuf>> {
        let coming = self.tree.previous_receipt(self.module)?.map(|receipt| receipt.modules);
        let kept = self.keep_edited_modules(&coming.unwrap_or_default())?;
        self.move_in(&self.tree.previous(self.module))?;
        self.settle().map(|()| kept)
    }

    /// Returns the folders that hold files which rbuild did not install, or could not remove yet.
    pub fn remove(self) -> Result<Vec<PathBuf>> {
        self.keep_edited_modules(&[])?;
        self.write_journal(Journal::Removal)?;
        self.settle()?;
        Ok(super::disposal::leftovers(self.tree, self.module))
    }

    pub fn discard_previous(&self) -> Result<()> {
        disposal::discard(self.tree, self.module, &self.tree.previous(self.module))
    }

    fn settle(&self) -> Result<()> {
        let (tree, module) = (self.tree, self.module);
        self.lock.check()?;
        if let Some(entry) = tree.journal_entry(module)? {
            if entry == Journal::Removal {
                let receipts = [&self.prefix, &tree.previous(module)]
                    .map(|folder| Receipt::read(folder).ok().flatten());
                let modules: Vec<_> =
                    receipts.into_iter().flatten().flat_map(|receipt| receipt.modules).collect();
                super::modules::withdraw(tree, module, &modules, self.on_wait)?;
                for folder in [&self.prefix, &tree.previous(module)] {
                    disposal::discard(tree, module, folder)?;
                }
                files::remove(&tree.dependency_mark(module))?;
                files::remove(&tree.kept_build(module))?;
                super::failures::forget_failure(tree, module)?;
            } else {
                self.settle_files(entry)?;
                // A damaged receipt says nothing about its module, which then stays as it is.
                match Receipt::read(&self.prefix) {
                    Ok(Some(receipt)) => super::modules::publish(tree, &receipt, self.on_wait)?,
                    Ok(None) => super::modules::withdraw(tree, module, &[], self.on_wait)?,
                    Err(_) => {}
                }
            }
            files::sync(files::parent(&self.prefix))?;
            files::remove(&tree.journal(module))?;
        }
        for claim in tree.siblings(module, "claim-") {
            let is_abandoned = |file: &PathBuf| {
                super::presence::owner(file).and_then(|owner| owner.is_alive()) == Some(false)
            };
            if files::entries(&claim).first().is_some_and(is_abandoned) {
                files::remove(&claim)?;
            }
        }
        disposal::throw_away(tree, module, &tree.work(module))
    }

    fn settle_files(&self, entry: Journal) -> Result<()> {
        let (old, previous) = (self.tree.set_aside(self.module), self.tree.previous(self.module));
        let has_old = files::is_present(&old);
        if files::must_exist(&Receipt::path(&self.prefix))? {
            if has_old && files::must_exist(&Receipt::path(&old))? {
                self.discard_previous()?;
                return files::rename(&old, &previous);
            }
            return disposal::discard(self.tree, self.module, &old);
        }
        if (has_old || entry == Journal::FirstInstall) && files::is_present(&self.prefix) {
            let rejected = self.tree.work(self.module).join("rejected");
            files::remove(&rejected)?;
            if files::must_exist(&Receipt::path(&old))? && files::exchange(&old, &self.prefix)? {
                return files::rename(&old, &rejected);
            }
            files::rename(&self.prefix, &rejected)?;
        }
        if has_old { files::rename(&old, &self.prefix) } else { Ok(()) }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // What fails here is tried again, and reported, by the next `begin`.
        let _ = self.settle();
    }
}
