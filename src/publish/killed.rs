//! Telling a transaction's own work from what others have done since it was killed.
//!
//! A first install is made at the install's own path, and modules are plain files, so the site or
//! another tool may change both before the next rbuild comes to clear up.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::{Record, WorkEntry};
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_plan::tree::{Journal, Linked};

use super::{Transaction, disposal};
use crate::process::{self, KillWatch};

/// What is true while the package's journal is this transaction's own.
#[derive(Default)]
pub(super) struct Underway {
    watch: RefCell<Option<KillWatch>>,
    builds_at_install_path: Cell<bool>,
}

impl Underway {
    pub fn end(&self) {
        self.watch.take();
        self.builds_at_install_path.set(false);
    }

    /// Leaves the rest to a later run, as a kill does.
    pub fn give_up(&self) {
        self.watch.take().into_iter().for_each(KillWatch::note_now);
    }
}

impl Transaction<'_> {
    pub(super) fn watch_for_kill(&self) {
        let watch = || KillWatch::new(self.tree.in_work(self.module, WorkEntry::KillTime));
        self.underway.watch.borrow_mut().get_or_insert_with(watch);
    }

    pub(super) fn begin_first_install(&self) -> Result<()> {
        self.write_journal(&Journal::FirstInstall)?;
        self.underway.builds_at_install_path.set(true);
        if self.prefix.is_symlink() && !self.prefix.exists() {
            files::remove(&self.prefix)?;
        }
        Ok(())
    }

    /// Whether an earlier run's removal has left all modules in place. Users have gone on using the
    /// install, so it must not vanish at some later command.
    pub(super) fn was_killed_before_users_saw_it(&self) -> bool {
        let has_all_modules = |receipt: Receipt| {
            let mut paths = receipt
                .modules
                .iter()
                .map(|module| self.tree.module_path(module));
            !receipt.modules.is_empty() && paths.all(|path| path.exists())
        };
        self.underway.watch.borrow().is_none()
            && Receipt::read(&self.prefix)
                .ok()
                .flatten()
                .is_some_and(has_all_modules)
    }

    /// Settling an earlier run's journal writes or removes the package's modules.
    pub(super) fn keep_modules_edited_since_kill(&self, entry: &Journal) -> Result<()> {
        let Self { tree, module, .. } = self;
        let mut known = match entry {
            _ if self.underway.watch.borrow().is_some() => return Ok(()),
            Journal::Pause | Journal::Copied { .. } => return Ok(()),
            Journal::Swap(swap) => swap.modules.clone(),
            Journal::Switched(switched) => switched.modules.clone(),
            Journal::FirstInstall | Journal::Replacement | Journal::Removal => Vec::new(),
        };
        known.extend(
            Receipt::read(&self.prefix)
                .ok()
                .flatten()
                .into_iter()
                .flat_map(|live| live.modules),
        );
        known.retain(|file| !file.is_alias);
        let journal = tree.journal(module);
        let last_sign = tree
            .in_work(module, WorkEntry::KillTime)
            .metadata()
            .or_else(|_| journal.metadata());
        let last_sign = files::change_time(&last_sign.on("read", &journal)?);
        for inner in BTreeSet::from_iter(known.iter().map(ModuleFile::path)) {
            let path = tree.modules().join(&inner);
            let is_newer = path
                .metadata()
                .is_ok_and(|found| files::change_time(&found) > last_sign);
            let is_edited =
                |content: &Vec<u8>| is_newer && !known.iter().any(|file| file.is_in(content));
            if let Some(content) = fs::read(&path).ok().filter(is_edited) {
                disposal::note_set_aside(self.keep_module(&inner, &content)?);
            }
        }
        Ok(())
    }

    pub(super) fn undo_first_install(&self) -> Result<()> {
        let Self {
            tree,
            module,
            prefix,
            ..
        } = self;
        let is_this_runs = self.underway.builds_at_install_path.get();
        // `eb --ignore-locks` can overtake even a running build.
        let may_be_anothers = !is_this_runs || prefix.join("easybuild").exists();
        if !files::is_present(prefix) || (may_be_anothers && self.has_module_of_another_tool()) {
            return Ok(());
        }
        // The link that a commit has begun with leads to a build, which then counts as abandoned.
        if is_this_runs || tree.linked_build(module)?.is_some() {
            return disposal::throw_away(tree, module, prefix);
        }
        match process::time_of_kill(&tree.in_work(module, WorkEntry::KillTime)) {
            Some(time) => disposal::discard_older_than(tree, module, time),
            None => disposal::discard(tree, module, prefix),
        }
    }

    fn has_module_of_another_tool(&self) -> bool {
        let is_anothers = |linked: &Linked| linked.text.writer != "rbuild";
        let was_finished_by_rbuild = Record::Manifest.of(&self.prefix).exists();
        !was_finished_by_rbuild
            && self
                .tree
                .all_modules()
                .get(self.module)
                .is_some_and(|all| all.iter().any(is_anothers))
    }
}
