//! Changing an install so that its module always gives the whole old one or the whole new one.
//!
//! Under the package's lock, a journal is written before anything moves. Whoever finds one, on drop
//! or on taking the lock, settles it: a removal that has taken a module is finished, a first install
//! without a receipt is undone, and after a swap the leftovers go. Users need none of that to have happened.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rbuild_model::error::{Error, Result};
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::{Candidate, Incoming, Journal, Tree};

use super::killed::Underway;
use super::switch::fresh_name;
use super::view::{self, Views};
use super::{OnWait, PackageLock, bridge, disposal, generation};

pub struct Transaction<'a> {
    pub(super) tree: &'a Tree,
    pub module: &'a ModuleName,
    pub(super) prefix: PathBuf,
    pub(super) on_wait: OnWait<'a>,
    pub(super) underway: Underway,
    lock: Arc<PackageLock>,
}

impl<'a> Transaction<'a> {
    /// Takes the lock, and clears up after a run that was killed.
    pub fn begin(tree: &'a Tree, module: &'a ModuleName, on_wait: OnWait<'a>) -> Result<Self> {
        Self::under(
            PackageLock::acquire(tree, module, on_wait)?.into(),
            tree,
            module,
            on_wait,
        )
    }

    /// [`Self::begin`] for a caller who holds the lock for longer than one transaction.
    pub fn under(
        lock: Arc<PackageLock>,
        tree: &'a Tree,
        module: &'a ModuleName,
        on_wait: OnWait<'a>,
    ) -> Result<Self> {
        let transaction = Self {
            tree,
            module,
            prefix: tree.prefix(module),
            on_wait,
            underway: Underway::default(),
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
        self.watch_for_kill();
        stored::write(&self.tree.journal(self.module), entry)
    }

    /// Announces that the install will change, and waits for the builds that use it.
    pub fn exclude_users(&self) -> Result<()> {
        self.write_journal(&Journal::Pause)?;
        super::users::wait_until_unused(self.tree, self.module, self.on_wait)?;
        self.lock.check()?;
        self.copy_out_of_earlier_layers()
    }

    /// An empty folder for a new build, which goes again unless the build is committed or held back.
    pub fn open_prefix(&self, sharing: Sharing) -> Result<PathBuf> {
        self.discard_candidate()?;
        let prefix = self.tree.fresh_prefix(self.module);
        if prefix == self.prefix {
            self.begin_first_install()?;
        }
        sharing.create_folder(&prefix).map(|()| prefix)
    }

    /// The same folder for each run of `rbuild develop`. No published file names it in plain.
    pub fn open_prefix_to_develop(&self, sharing: Sharing) -> Result<PathBuf> {
        self.discard_candidate()?;
        let prefix = self.tree.develop_prefix(self.module);
        files::remove(&prefix)?;
        sharing.create_folder(&prefix).map(|()| prefix)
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
        if super::group::is_half_published(self.tree, self.module)? {
            return Err(Error::failure(
                "an interrupted run has published only a part of its rebuilds",
            )
            .help("`rbuild clean` publishes the rest"));
        }
        // Another tool may have put its own install in the place of a held one since.
        if candidate.has_its_files()
            && (candidate.prefix != self.prefix || !Receipt::path(&self.prefix).exists())
        {
            disposal::discard(self.tree, self.module, &candidate.prefix)?;
        }
        files::remove(&self.tree.candidate_record(self.module))?;
        self.settle()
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
                copies.push(self.keep_module(&inner, &content)?);
            }
        }
        Ok(copies)
    }

    /// `inner` is its path below the folder of all modules. Returns the copy.
    pub(super) fn keep_module(&self, inner: &Path, content: &[u8]) -> Result<PathBuf> {
        let copy = disposal::kept_folder(self.tree, self.module)
            .join("modules")
            .join(inner);
        self.tree.sharing.create_folder(files::parent(&copy))?;
        files::write_atomically(&copy, content).map(|()| copy)
    }

    /// Publishes the build in `built`. A rebuild comes after [`Self::exclude_users`], and with
    /// `interim_modules`: its modules as they would be for its own prefix.
    pub fn commit(
        self,
        built: &Path,
        receipt: &Receipt,
        interim_modules: &[ModuleFile],
        views: &Views,
    ) -> Result<()> {
        // From here on, a build that was held back goes unless it gets published.
        if built == self.prefix && self.tree.journal_entry(self.module)?.is_none() {
            self.write_journal(&Journal::FirstInstall)?;
        }
        files::remove(&self.tree.candidate_record(self.module))?;
        if built != self.prefix {
            return self.replace_by(built, Some(receipt), interim_modules, views);
        }
        // A link can be replaced in one step anywhere, and nobody uses the path yet.
        if files::is_real_folder(built) && !self.can_exchange()? {
            let folder = self.at(&fresh_name());
            files::rename(built, &folder)?;
            self.link(built, &folder)?;
        }
        views.publish_alone()?;
        self.record(receipt)
    }

    /// Gives the install another receipt, and the modules in that.
    pub fn amend(self, receipt: &Receipt) -> Result<()> {
        self.write_journal(&Journal::Replacement)?;
        self.record(receipt)
    }

    /// Gives the install another receipt, and takes away the `dropped` modules.
    pub fn amend_without(
        self,
        receipt: &Receipt,
        dropped: &[ModuleFile],
        views: &Views,
    ) -> Result<()> {
        self.write_journal(&Journal::Replacement)?;
        super::modules::withdraw_each(self.tree, self.module, dropped, self.on_wait)?;
        views.publish_alone()?;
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
        generation::open(self.tree, receipt, &self.prefix)?;
        self.lock.check()?;
        receipt.write(&self.prefix)?;
        drafts
            .into_iter()
            .try_for_each(|(draft, path)| files::commit(draft, &path))?;
        self.settle()
    }

    /// Makes the previous install the current one, and the other way round. It comes after
    /// [`Self::exclude_users`].
    pub fn roll_back(&self, views: &Views) -> Result<()> {
        self.replace_by(&self.tree.previous(self.module), None, &[], views)
    }

    /// Returns the folders that hold files which rbuild did not install, or could not remove yet.
    pub fn remove(self) -> Result<Vec<PathBuf>> {
        self.keep_edited_modules(&[])?;
        self.write_journal(&Journal::Removal)?;
        self.settle()?;
        view::tidy(
            self.tree,
            self.module,
            view::Keep::WhatJobsUse,
            self.on_wait,
        )?;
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
            self.keep_modules_edited_since_kill(&entry)?;
            match &entry {
                Journal::Pause => {}
                Journal::Removal if self.was_killed_before_users_saw_it() => {}
                Journal::Removal => self.finish_removal()?,
                Journal::Swap(swap) if self.settle_swap(swap)? => {
                    self.follow_commit(swap.built_in.is_some())?
                }
                Journal::Switched(switched) if self.settle_switched(switched)? => {
                    let is_build = |incoming: &Incoming| incoming.from != Some(Sibling::Previous);
                    self.follow_commit(switched.incoming.as_ref().is_some_and(is_build))?
                }
                Journal::Swap(_) | Journal::Switched(_) => {}
                Journal::Copied { name, copy } => self.put_copy_in_place(name, copy)?,
                Journal::FirstInstall | Journal::Replacement => {
                    self.settle_prefix(entry == Journal::FirstInstall)?;
                    self.match_modules()?;
                }
            }
            files::sync(files::parent(&self.prefix))?;
            files::remove(&tree.journal(module))?;
            self.underway.end();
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

    fn follow_commit(&self, is_new_build: bool) -> Result<()> {
        self.match_modules()?;
        let previous = self.tree.previous(self.module);
        // Software that has only now got its licence group must not stay open in its previous install.
        if let (true, Ok(live), Ok(old)) =
            (is_new_build, self.prefix.metadata(), previous.metadata())
            && live.mode() & 0o007 == 0
            && old.mode() & 0o007 != 0
            && self.tree.sharing.umask & 0o007 != 0o007
        {
            // Only its owner can.
            let _ = self.tree.sharing.only_for(live.gid()).apply(&previous);
        }
        disposal::discard_unused_build_folders(self.tree, self.module)
    }

    fn finish_removal(&self) -> Result<()> {
        let tree = self.tree;
        let module = self.module;
        let live = tree.folder(module)?;
        let linked = tree.linked_build(module)?;
        // Without a receipt it is another tool's, and has come since this removal was interrupted.
        let is_rbuilds = files::must_exist(&Receipt::path(&live))?;
        let folders = Vec::from_iter(
            is_rbuilds
                .then(|| live.clone())
                .into_iter()
                .chain([tree.previous(module)]),
        );
        let receipts = folders
            .iter()
            .filter_map(|folder| Receipt::read(folder).ok().flatten());
        let modules: Vec<_> = receipts.flat_map(|receipt| receipt.modules).collect();
        super::modules::withdraw(tree, module, &modules, self.on_wait)?;
        folders
            .iter()
            .try_for_each(|folder| disposal::discard(tree, module, folder))?;
        if linked.is_some() && !files::is_present(&live) {
            files::remove(&self.prefix)?;
            // Programs that resolve links have learnt that name, and need it for the next install.
            self.link(&live, &self.prefix)?;
        }
        let records = [tree.candidate_record(module), tree.dependency_mark(module)];
        records
            .iter()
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
        if has_old {
            disposal::discard(self.tree, self.module, &self.prefix)?;
            files::rename(&old, &self.prefix)
        } else if is_first_install && !is_held_back {
            self.undo_first_install()
        } else {
            Ok(())
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // What fails here is tried again, and reported, by the next `begin`.
        if self.settle().is_err() {
            self.underway.give_up();
        }
    }
}
