//! Publishing builds that stand on each other, so that each user's program works at every moment.
//!
//! Each was built against the others' own prefixes, which stay where they are. So a dependent can go
//! live first, and by the time that a library changes, nothing needs the old one. A record on disk
//! keeps the rest from being discarded, and has the next run finish the work after a kill.

use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::layout::Folder;
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::{Candidate, Journal, Tree};
use serde::{Deserialize, Serialize};

use super::presence::unique_name;
use super::{OnWait, Transaction};

/// The members of a group whose publishing has begun.
#[derive(Serialize, Deserialize)]
struct GroupRecord {
    order: Vec<ModuleName>,
}

fn folder(tree: &Tree) -> PathBuf {
    Folder::Publishing.under(&tree.software)
}

fn group_records(tree: &Tree) -> Result<Vec<(PathBuf, GroupRecord)>> {
    let mut all = Vec::new();
    for path in files::entries(&folder(tree))
        .into_iter()
        .filter(|file| !files::is_draft(file))
    {
        all.extend(stored::read(&path)?.map(|record| (path, record)));
    }
    Ok(all)
}

fn forget(record: &Path) -> Result<()> {
    files::remove(record).map(|()| drop(std::fs::remove_dir(files::parent(record))))
}

pub(super) fn is_being_published(tree: &Tree, module: &ModuleName) -> Result<bool> {
    Ok(group_records(tree)?
        .iter()
        .any(|(_, record)| record.order.contains(module)))
}

/// Publishes the candidate of each in turn, after [`Transaction::exclude_users`].
pub fn publish(tree: &Tree, in_order: Vec<Transaction>) -> Result<()> {
    let path = folder(tree).join(format!("{}.json", &files::sha256(unique_name())[..8]));
    tree.sharing.create_folder(&folder(tree))?;
    stored::write(
        &path,
        &GroupRecord {
            order: in_order
                .iter()
                .map(|transaction| transaction.module.clone())
                .collect(),
        },
    )?;
    in_order
        .into_iter()
        .try_for_each(Transaction::commit_candidate)
        .and_then(|()| forget(&path))
}

/// Finishes what an interrupted run has begun. Returns the packages that this concerned.
pub fn finish(tree: &Tree, on_wait: OnWait) -> Result<Vec<ModuleName>> {
    let mut all = Vec::new();
    for (path, GroupRecord { order }) in group_records(tree)? {
        if !order.iter().all(|module| tree.is_writable(module)) {
            continue;
        }
        for module in &order {
            let transaction = Transaction::begin(tree, module, on_wait)?;
            if path.exists() && tree.candidate_record(module).exists() {
                transaction
                    .exclude_users()
                    .and_then(|()| transaction.commit_candidate())?;
                all.push(module.clone());
            }
        }
        forget(&path)?;
    }
    Ok(all)
}

impl Transaction<'_> {
    /// The record goes last, so that no failure takes the files from the installs above.
    fn commit_candidate(self) -> Result<()> {
        let tree = self.tree;
        let module = self.module;
        let Some(Candidate {
            prefix,
            receipt,
            published: Some(published),
        }) = tree.candidate(module)?
        else {
            return Ok(());
        };
        if prefix == self.prefix {
            self.write_journal(&Journal::FirstInstall)?;
            self.record(&published)?;
        } else if tree.folder(module)? != prefix {
            published.write(&prefix)?;
            self.swap(&prefix, &receipt.modules, true)
                .and_then(|()| self.settle())?;
        }
        files::remove(&tree.candidate_record(module))
    }
}
