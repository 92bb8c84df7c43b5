//! Changing any number of installs in one step.
//!
//! First each install's path becomes a link that leads to the same files by way of the link `live`.
//! One rename then gives `live` another target, and that commits. At last each path becomes what
//! it was before, a folder or a plain link. Users see a change only in the middle step.
//!
//! Each package has its own journal, which is settled by looking at `live`.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::layout::{Folder, Sibling, Tag};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::{Incoming, Journal, Switched, Tree};
use serde::{Deserialize, Serialize};

use super::links::is_link_to;
use super::presence::unique_name;
use super::view::Views;
use super::{Transaction, bridge, generation, modules};

const LIVE: &str = "live";
const OLD: &str = "old";
const NEW: &str = "new";

/// What is to take the place of one install.
pub struct Replacement<'a> {
    /// It has been through [`Transaction::exclude_users`].
    pub transaction: &'a Transaction<'a>,
    /// A build or the previous install. With `None`, the package is no longer installed afterwards.
    pub files: Option<PathBuf>,
    /// For a build. The previous install has its own.
    pub receipt: Option<Receipt>,
}

/// The packages of a change that has begun.
#[derive(Serialize, Deserialize)]
pub(super) struct ChangeRecord {
    pub order: Vec<ModuleName>,
    /// False in a record of commit 4f1a0b1, which published one package after the other.
    #[serde(default)]
    pub has_switch: bool,
    /// The packages whose views change too.
    #[serde(default)]
    pub views: Vec<ModuleName>,
}

/// How a change has ended that users have got.
#[must_use]
pub enum Committed {
    Tidy,
    /// The next run clears up.
    Untidy(Error),
}

impl Committed {
    pub fn or_fail(self) -> Result<()> {
        match self {
            Self::Tidy => Ok(()),
            Self::Untidy(error) => Err(error),
        }
    }
}

struct Switch(PathBuf);

impl Switch {
    fn named(tree: &Tree, name: &str) -> Self {
        Self(Folder::Publishing.under(&tree.software).join(name))
    }

    fn entry(&self, side: &str, module: &ModuleName) -> PathBuf {
        self.0.join(side).join(files::sha256(module.to_string()))
    }

    /// `views` is [`Tree::views`]. Whoever has the view's lock next makes its link a plain one again.
    fn lead_view_through(&self, views: &Tree, owner: &ModuleName, coming: &Path) -> Result<()> {
        let entry = |side| self.entry(side, owner).with_extension("view");
        if let Some(live) = views.linked_build(owner)? {
            files::link_atomically(&entry(OLD), &views.beside(owner, &live))?;
        }
        files::link_atomically(&entry(NEW), coming)?;
        files::link_atomically(&views.prefix(owner), &entry(LIVE))
    }

    fn is_committed(&self) -> Result<bool> {
        let live = self.0.join(LIVE);
        Ok(fs::read_link(&live).on("read", &live)? == Path::new(NEW))
    }
}

/// Removes a record and its switch. No journal may name that any more.
pub(super) fn forget(record: &Path) -> Result<()> {
    files::remove(&record.with_extension("")).and_then(|()| files::remove(record))
}

/// After an error, users have all the old installs.
pub fn replace_all(tree: &Tree, all: &[Replacement], views: &Views) -> Result<Committed> {
    let name = Tag::of(&unique_name()).to_string();
    let switch = Switch::named(tree, &name);
    let record = switch.0.with_extension("json");
    let commit = || {
        tree.sharing.create_folder(files::parent(&record))?;
        let order = all
            .iter()
            .map(|one| one.transaction.module.clone())
            .collect();
        stored::write(
            &record,
            &ChangeRecord {
                order,
                has_switch: true,
                views: views.changing().map(|(owner, _)| owner.clone()).collect(),
            },
        )?;
        [OLD, NEW]
            .iter()
            .try_for_each(|side| tree.sharing.create_folder(&switch.0.join(side)))?;
        files::link_atomically(&switch.0.join(LIVE), Path::new(OLD))?;
        all.iter()
            .try_for_each(|one| one.lead_through(&switch, &name))?;
        for (owner, coming) in views.changing() {
            switch.lead_view_through(&tree.views(), owner, coming)?;
        }
        all.iter()
            .try_for_each(|one| one.transaction.check_lock())?;
        views.check_locks()?;
        files::link_atomically(&switch.0.join(LIVE), Path::new(NEW))
    };
    let committed = commit();
    let has_taken_effect = committed.is_ok() || switch.is_committed().unwrap_or(false);
    let settled = Vec::from_iter(all.iter().map(|one| one.transaction.settle()));
    let tidied = settled
        .into_iter()
        .collect::<Result<()>>()
        .and(views.settle())
        .and_then(|()| forget(&record));
    match committed.and(tidied) {
        Ok(()) => Ok(Committed::Tidy),
        Err(error) if has_taken_effect => Ok(Committed::Untidy(
            error.help("users have the whole change, and `rbuild clean` clears up after it"),
        )),
        Err(error) => Err(error),
    }
}

impl Replacement<'_> {
    fn lead_through(&self, switch: &Switch, name: &str) -> Result<()> {
        let transaction = self.transaction;
        let Transaction {
            tree,
            module,
            prefix,
            ..
        } = transaction;
        let coming = self.files.as_deref();
        let is_installed = coming != Some(prefix) && files::must_exist(prefix)?;
        let linked = tree.linked_build(module)?;
        let live_generation = tree
            .receipt(module)
            .ok()
            .flatten()
            .and_then(|live| live.generation);
        let journal = Switched {
            switch: name.into(),
            keeps_link: (is_installed && prefix.is_symlink()) || !transaction.can_exchange()?,
            outgoing: is_installed.then(|| linked.clone().unwrap_or_else(fresh_name)),
            incoming: coming.map(|path| Incoming {
                from: Sibling::at(path, &module.version),
                waits_at: fresh_name(),
            }),
            modules: transaction.store_module_texts(coming, self.receipt.as_ref())?,
        };
        transaction.write_journal(&Journal::Switched(journal.clone()))?;

        if let Some((from, incoming)) = coming.zip(journal.incoming.as_ref()) {
            let waits_at = transaction.at(&incoming.waits_at);
            self.move_in(from, &waits_at, incoming)?;
            files::link_atomically(&switch.entry(NEW, module), &waits_at)?;
        }
        let by_switch = switch.entry(LIVE, module);
        match journal
            .outgoing
            .as_ref()
            .map(|outgoing| transaction.at(outgoing))
        {
            None => transaction.link(prefix, &by_switch)?,
            Some(outgoing) => {
                files::link_atomically(&switch.entry(OLD, module), &outgoing)?;
                match linked {
                    Some(_) => transaction.link(prefix, &by_switch)?,
                    None => transaction.move_and_link(prefix, &outgoing, &by_switch, || Ok(()))?,
                }
                if let Some(number) = live_generation {
                    transaction.link(&transaction.at(&Sibling::Generation(number)), &outgoing)?;
                }
            }
        }
        bridge::open(tree, prefix, &journal.modules)
    }

    fn move_in(&self, from: &Path, waits_at: &Path, incoming: &Incoming) -> Result<()> {
        let transaction = self.transaction;
        if incoming.from == Some(Sibling::Previous) {
            return transaction
                .move_with_generation(from, waits_at)
                .and_then(|()| files::remove(from));
        }
        files::rename(from, waits_at)?;
        if let Some(receipt) = &self.receipt {
            receipt.write(waits_at)?;
            generation::open(transaction.tree, receipt, waits_at)?;
        }
        match incoming.from {
            Some(_) => transaction.link(from, &transaction.prefix),
            None => Ok(()),
        }
    }
}

pub(super) fn fresh_name() -> Sibling {
    Sibling::Build(Tag::of(&unique_name()))
}

impl Transaction<'_> {
    /// Leaves whichever install is live in its usual place. Returns whether that is the new one.
    pub(super) fn settle_switched(&self, journal: &Switched) -> Result<bool> {
        let switch = Switch::named(self.tree, &journal.switch);
        let is_committed = switch.is_committed()?;
        let outgoing = journal.outgoing.as_ref().map(|outgoing| self.at(outgoing));
        let incoming = journal
            .incoming
            .as_ref()
            .map(|incoming| self.at(&incoming.waits_at));
        let by_switch = switch.entry(LIVE, self.module);
        match if is_committed { &incoming } else { &outgoing } {
            Some(live) => {
                self.leave_switch(live, &by_switch, journal.keeps_link)?;
                bridge::close(self.tree, &self.prefix, &journal.modules)?;
            }
            None => {
                bridge::abandon(self.tree, &journal.modules)?;
                if is_link_to(&self.prefix, &by_switch) {
                    files::remove(&self.prefix)?;
                }
            }
        }
        if is_committed {
            self.retire(outgoing.as_deref(), journal.incoming.as_ref())?;
        } else if let Some(incoming) = &journal.incoming {
            self.move_back(incoming)?;
        }
        Ok(is_committed)
    }

    /// Makes the install's path hold the files in `live`, or lead straight to them.
    fn leave_switch(&self, live: &Path, by_switch: &Path, keeps_link: bool) -> Result<()> {
        let prefix = &self.prefix;
        if !files::is_present(prefix) || (keeps_link && is_link_to(prefix, by_switch)) {
            self.link(prefix, live)?;
        }
        generation::redirect(self.tree, self.module, live, prefix)?;
        if is_link_to(prefix, by_switch) {
            files::exchange(prefix, live)?;
        }
        // Programs that resolve links have learnt that name meanwhile.
        if is_link_to(live, by_switch) {
            self.link(live, prefix)
        } else {
            Ok(())
        }
    }

    fn retire(&self, outgoing: Option<&Path>, incoming: Option<&Incoming>) -> Result<()> {
        let previous = self.tree.previous(self.module);
        if let Some(outgoing) = outgoing {
            if self.holds_files(outgoing, &previous)? && !is_link_to(&previous, &previous) {
                super::disposal::discard(self.tree, self.module, &previous)?;
            }
            self.move_with_generation(outgoing, &previous)?;
            self.link(outgoing, &self.prefix)?;
        }
        match incoming {
            Some(Incoming {
                from: Some(Sibling::Previous),
                ..
            }) => Ok(()),
            Some(_) => files::remove(&self.tree.candidate_record(self.module)),
            None => {
                let gone = self
                    .tree
                    .previous_receipt(self.module)?
                    .map(|receipt| receipt.modules);
                modules::withdraw(
                    self.tree,
                    self.module,
                    &gone.unwrap_or_default(),
                    self.on_wait,
                )
            }
        }
    }

    /// A build of a group then waits for the same command, as it did before.
    fn move_back(&self, incoming: &Incoming) -> Result<()> {
        let waits_at = self.at(&incoming.waits_at);
        let from = incoming
            .from
            .as_ref()
            .map_or(self.prefix.clone(), |from| self.at(from));
        if incoming.from == Some(Sibling::Previous) {
            self.move_with_generation(&waits_at, &from)?;
            return files::remove(&waits_at);
        }
        if !files::must_exist(&waits_at)? {
            return Ok(());
        }
        files::remove(&Receipt::path(&waits_at))?;
        if from.is_symlink() {
            files::remove(&from)?;
        }
        files::rename(&waits_at, &from)
    }

    /// False for a link that only stands in for a folder on its way to `destination`.
    fn holds_files(&self, path: &Path, destination: &Path) -> Result<bool> {
        let stands_in = [path, destination, &self.prefix]
            .iter()
            .any(|target| is_link_to(path, target));
        Ok(!stands_in && files::must_exist(path)?)
    }

    /// Moves an install, if that is still to do, while running jobs use it. It leaves a link at `from`.
    fn move_with_generation(&self, from: &Path, to: &Path) -> Result<()> {
        if self.holds_files(from, to)? {
            if is_link_to(to, from) {
                generation::redirect(self.tree, self.module, to, from)?;
            }
            if to.is_symlink() {
                files::remove(to)?;
            }
            self.move_and_link(from, to, to, || Ok(()))?;
        }
        generation::redirect(self.tree, self.module, from, to)
    }
}
