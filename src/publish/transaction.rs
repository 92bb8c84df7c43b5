//! Changing an install so that its module always gives the whole old one or the whole new one.
//!
//! Under the package's lock, a journal is written before anything moves. Whoever finds one, on drop
//! or on taking the lock, settles it: a removal is finished, a first install without a receipt is
//! undone, and after a swap the leftovers go. Users need none of that to have happened.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::Error;
use rbuild_model::error::Result;
use rbuild_model::layout::{Sibling, Tag};
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::{Candidate, Journal, Tree};

use super::lock::{Lock, OnWait};
use super::presence::unique_name;
use super::{bridge, disposal};

pub struct Transaction<'a> {
    pub(super) tree: &'a Tree,
    pub(super) module: &'a ModuleName,
    pub(super) prefix: PathBuf,
    on_wait: OnWait<'a>,
    lock: Lock,
}

impl<'a> Transaction<'a> {
    /// Takes the lock, and clears up after a run that was killed.
    pub fn begin(tree: &'a Tree, module: &'a ModuleName, on_wait: OnWait<'a>) -> Result<Self> {
        let lock = Lock::acquire(tree, module, on_wait)?;
        let transaction = Self {
            tree,
            module,
            prefix: tree.prefix(module),
            on_wait,
            lock,
        };
        transaction.settle()?;
        Ok(transaction)
    }

    pub fn check_lock(&self) -> Result<()> {
        self.lock.check()
    }

    pub(super) fn write_journal(&self, entry: &Journal) -> Result<()> {
        self.lock.check()?;
        self.tree
            .sharing
            .create_folder(&self.tree.work(self.module))?;
        stored::write(&self.tree.journal(self.module), entry)
    }

    /// Announces that the install will change, and waits for the builds that use it.
    pub fn exclude_users(&self) -> Result<()> {
        self.write_journal(&Journal::Pause)?;
        super::users::wait_until_unused(self.tree, self.module, self.on_wait)?;
        self.lock.check()
    }

    /// An empty folder for a new build, which goes again unless the build is committed or held back.
    pub fn open_prefix(&self) -> Result<PathBuf> {
        self.discard_candidate()?;
        let prefix = self.tree.fresh_prefix(self.module);
        if prefix == self.prefix {
            self.write_journal(&Journal::FirstInstall)?;
            if prefix.is_symlink() && !prefix.exists() {
                files::remove(&prefix)?;
            }
        }
        self.tree.sharing.create_folder(&prefix).map(|()| prefix)
    }

    /// The prefix of `rbuild develop`. It stays a link for now, if the live install may need it.
    pub fn prefix_to_develop(&self) -> Result<PathBuf> {
        self.discard_candidate()?;
        let prefix = self.tree.develop_prefix(self.module);
        if !prefix.is_symlink() {
            self.tree.sharing.create_folder(&prefix)?;
        }
        Ok(prefix)
    }

    /// Empties the prefix of `rbuild develop`, which has led to the live install until now.
    pub fn open_develop_prefix(&self) -> Result<()> {
        let prefix = self.tree.develop_prefix(self.module);
        self.exclude_users()?;
        files::remove(&prefix).and_then(|()| self.tree.sharing.create_folder(&prefix))
    }

    /// Keeps a finished build for a later [`Self::commit`].
    pub fn hold_back(self, candidate: &Candidate) -> Result<()> {
        self.lock.check()?;
        stored::write(&self.tree.candidate_record(self.module), candidate)
    }

    pub fn discard_candidate(&self) -> Result<()> {
        let Some(candidate) = self.tree.candidate(self.module)? else {
            return Ok(());
        };
        if super::group::is_being_published(self.tree, self.module)? {
            return Err(Error::failure(
                "an interrupted run has published only a part of its rebuilds",
            )
            .help("`rbuild clean` publishes the rest"));
        }
        self.drop_candidate_record(&candidate.prefix)
            .and_then(|()| self.settle())
    }

    /// From here on, the build in `built` is removed unless it gets published.
    fn drop_candidate_record(&self, built: &Path) -> Result<()> {
        if built == self.prefix && self.tree.journal_entry(self.module)?.is_none() {
            self.write_journal(&Journal::FirstInstall)?;
        }
        files::remove(&self.tree.candidate_record(self.module))
    }

    /// Copies each module file that this change would overwrite or remove, and that someone else
    /// wrote or edited. `coming` are the modules to be written. Returns the copies.
    pub fn keep_edited_modules(&self, coming: &[ModuleFile]) -> Result<Vec<PathBuf>> {
        let old = self
            .tree
            .receipt(self.module)
            .ok()
            .flatten()
            .map(|receipt| receipt.modules);
        let known = Vec::from_iter(
            old.iter()
                .flatten()
                .chain(coming)
                .filter(|module| !module.is_alias),
        );
        let mut copies = Vec::new();
        for inner in BTreeSet::from_iter(known.iter().map(|module| module.path())) {
            let Ok(content) = fs::read(self.tree.modules().join(&inner)) else {
                continue;
            };
            if !known.iter().any(|module| module.is_in(&content)) {
                let copy = disposal::kept_folder(self.tree, self.module)
                    .join("modules")
                    .join(inner);
                self.tree.sharing.create_folder(files::parent(&copy))?;
                files::write_atomically(&copy, content)?;
                copies.push(copy);
            }
        }
        Ok(copies)
    }

    /// Publishes the build in `built`. A rebuild comes after [`Self::exclude_users`], and with
    /// `interim_modules`: its modules as they would be for its own prefix.
    pub fn commit(
        self,
        built: &Path,
        receipt: &Receipt,
        interim_modules: &[ModuleFile],
    ) -> Result<()> {
        self.drop_candidate_record(built)?;
        if built != self.prefix {
            receipt.write(built)?;
            return self
                .swap(built, interim_modules, false)
                .and_then(|()| self.settle());
        }
        // A link can be replaced in one step anywhere, and nobody uses the path yet.
        if files::is_real_folder(built) && !self.can_exchange()? {
            let folder = self
                .tree
                .beside(self.module, &Sibling::Build(Tag::of(&unique_name())));
            files::rename(built, &folder)?;
            self.link(built, &folder)?;
        }
        self.record(receipt)
    }

    /// Gives the install another receipt, and the modules in that.
    pub fn amend(self, receipt: &Receipt) -> Result<()> {
        self.write_journal(&Journal::Replacement)?;
        self.record(receipt)
    }

    /// Gives the install another receipt, and takes away the `dropped` modules.
    pub fn amend_without(self, receipt: &Receipt, dropped: &[ModuleFile]) -> Result<()> {
        self.write_journal(&Journal::Replacement)?;
        super::modules::withdraw_each(self.tree, self.module, dropped, self.on_wait)?;
        self.record(receipt)
    }

    pub(super) fn record(self, receipt: &Receipt) -> Result<()> {
        // Written first, so that a full disk stops the change before its commit.
        let mut drafts = Vec::new();
        for module in receipt.modules.iter().filter(|module| !module.is_alias) {
            let path = self.tree.module_path(module);
            drafts.push((
                super::modules::draft_module(self.tree, &path, &module.text)?,
                path,
            ));
        }
        self.lock.check()?;
        receipt.write(&self.prefix)?;
        drafts
            .into_iter()
            .try_for_each(|(draft, path)| files::commit(draft, &path))?;
        self.settle()
    }

    /// Makes the previous install the current one, and the other way round. It comes after
    /// [`Self::exclude_users`], and returns the copies of edited modules.
    pub fn roll_back(self) -> Result<Vec<PathBuf>> {
        let coming = self
            .tree
            .previous_receipt(self.module)?
            .map(|receipt| receipt.modules);
        let kept = self.keep_edited_modules(&coming.unwrap_or_default())?;
        self.swap(&self.tree.previous(self.module), &[], false)?;
        self.settle().map(|()| kept)
    }

    /// Returns the folders that hold files which rbuild did not install, or could not remove yet.
    pub fn remove(self) -> Result<Vec<PathBuf>> {
        self.keep_edited_modules(&[])?;
        self.write_journal(&Journal::Removal)?;
        self.settle()?;
        Ok(super::disposal::leftovers(self.tree, self.module))
    }

    pub fn discard_previous(&self) -> Result<()> {
        disposal::discard(self.tree, self.module, &self.tree.previous(self.module))?;
        disposal::discard_unused_build_folders(self.tree, self.module)
    }

    pub(super) fn settle(&self) -> Result<()> {
        let tree = self.tree;
        let module = self.module;
        self.lock.check()?;
        if let Some(entry) = tree.journal_entry(module)? {
            match &entry {
                Journal::Pause => {}
                Journal::Removal => self.finish_removal()?,
                Journal::Swap(swap) if self.settle_swap(swap)? => {
                    self.match_modules()?;
                    disposal::discard_unused_build_folders(tree, module)?;
                }
                Journal::Swap(_) => {}
                Journal::FirstInstall | Journal::Replacement => {
                    self.settle_prefix(entry == Journal::FirstInstall)?;
                    self.match_modules()?;
                }
            }
            files::sync(files::parent(&self.prefix))?;
            files::remove(&tree.journal(module))?;
        }
        bridge::clear(&self.prefix)?;
        disposal::discard_abandoned_builds(tree, module)?;
        for claim in tree.siblings(module, |sibling| matches!(sibling, Sibling::Claim(_))) {
            let is_abandoned = |file: &PathBuf| {
                super::presence::owner(file).and_then(|owner| owner.is_alive()) == Some(false)
            };
            if files::entries(&claim).first().is_some_and(is_abandoned) {
                files::remove(&claim)?;
            }
        }
        disposal::throw_away(tree, module, &tree.work(module))
    }

    fn finish_removal(&self) -> Result<()> {
        let tree = self.tree;
        let module = self.module;
        let folders = [tree.folder(module)?, tree.previous(module)];
        let receipts = folders
            .iter()
            .filter_map(|folder| Receipt::read(folder).ok().flatten());
        let modules: Vec<_> = receipts.flat_map(|receipt| receipt.modules).collect();
        super::modules::withdraw(tree, module, &modules, self.on_wait)?;
        folders
            .iter()
            .try_for_each(|folder| disposal::discard(tree, module, folder))?;
        let link = tree.linked_build(module)?.map(|_| self.prefix.clone());
        let records = [tree.candidate_record(module), tree.dependency_mark(module)];
        link.iter()
            .chain(&records)
            .chain(&tree.kept_builds(module))
            .try_for_each(|path| files::remove(path))?;
        super::failures::forget_failure(tree, module)
    }

    fn match_modules(&self) -> Result<()> {
        match Receipt::read(&self.prefix) {
            Ok(Some(receipt)) => super::modules::publish(self.tree, &receipt, self.on_wait),
            Ok(None) => super::modules::withdraw(self.tree, self.module, &[], self.on_wait),
            // A damaged receipt says nothing about its module, which then stays as it is.
            Err(_) => Ok(()),
        }
    }

    /// Undoes what has no receipt. An install that was set aside comes back, or becomes the previous one.
    fn settle_prefix(&self, is_first_install: bool) -> Result<()> {
        let old = self.tree.set_aside(self.module);
        let previous = self.tree.previous(self.module);
        let has_old = files::is_present(&old);
        if files::must_exist(&Receipt::path(&self.prefix))? {
            if has_old && files::must_exist(&Receipt::path(&old))? {
                self.discard_previous()?;
                return files::rename(&old, &previous);
            }
            return disposal::discard(self.tree, self.module, &old);
        }
        let is_held_back = self.tree.candidate(self.module)?.is_some();
        if (has_old || (is_first_install && !is_held_back)) && files::is_present(&self.prefix) {
            disposal::throw_away(self.tree, self.module, &self.prefix)?;
        }
        if has_old {
            files::rename(&old, &self.prefix)
        } else {
            Ok(())
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // What fails here is tried again, and reported, by the next `begin`.
        let _ = self.settle();
    }
}
