//! Publishing builds that stand on each other, and clearing up after a change that was interrupted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::layout::Folder;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::{Candidate, Tree};

use super::presence::unique_name;
use super::switch::{self, ChangeRecord, Committed, Replacement};
use super::view::{self, Views};
use super::{OnWait, Transaction};

fn change_records(tree: &Tree) -> Result<Vec<(PathBuf, ChangeRecord)>> {
    let mut all = Vec::new();
    for path in files::entries(&Folder::Publishing.under(&tree.software)) {
        if path.extension().is_some_and(|ending| ending == "json") {
            all.extend(stored::read(&path)?.map(|record| (path, record)));
        }
    }
    Ok(all)
}

/// Whether users already have a part of the package's group, which only commit 4f1a0b1 could leave.
pub(super) fn is_half_published(tree: &Tree, module: &ModuleName) -> Result<bool> {
    let all = change_records(tree)?;
    Ok(all
        .iter()
        .any(|(_, record)| !record.has_switch && record.order.contains(module)))
}

/// Publishes the candidate of each, after [`Transaction::exclude_users`].
pub fn publish<'a>(
    tree: &Tree,
    members: &'a [Transaction<'a>],
    views: &Views,
) -> Result<Committed> {
    publish_as(
        tree,
        members,
        Some(&files::sha256(unique_name())[..16]),
        views,
    )
}

fn publish_as<'a>(
    tree: &Tree,
    members: &'a [Transaction<'a>],
    group: Option<&str>,
    views: &Views,
) -> Result<Committed> {
    let mut all = Vec::new();
    for transaction in members {
        let Some(Candidate {
            prefix,
            published: Some(published),
            ..
        }) = tree.candidate(transaction.module)?
        else {
            continue;
        };
        let receipt = Receipt {
            group: group.map(Into::into),
            was_new_in_group: prefix == transaction.prefix,
            ..*published
        };
        all.push(Replacement {
            transaction,
            files: Some(prefix),
            receipt: Some(receipt),
        });
    }
    switch::replace_all(tree, &all, views)
}

/// Clears up after interrupted changes. Returns the packages that this has published.
pub fn finish(tree: &Tree, on_wait: OnWait) -> Result<Vec<ModuleName>> {
    let mut published = Vec::new();
    for (
        path,
        ChangeRecord {
            order,
            has_switch,
            views,
        },
    ) in change_records(tree)?
    {
        if !order.iter().all(|module| tree.is_writable(module)) {
            continue;
        }
        if has_switch {
            order
                .iter()
                .try_for_each(|module| Transaction::begin(tree, module, on_wait).map(drop))?;
        } else {
            published.extend(publish_rest(tree, &path, &order, on_wait)?);
        }
        for owner in &views {
            view::tidy(tree, owner, view::Keep::WhatJobsUse, on_wait)?;
        }
        switch::forget(&path)?;
    }
    Ok(published)
}

/// Users may have some members of such a group already, so there is no way back.
fn publish_rest(
    tree: &Tree,
    record: &Path,
    members: &[ModuleName],
    on_wait: OnWait,
) -> Result<Vec<ModuleName>> {
    let by_name = BTreeSet::from_iter(members).into_iter();
    let all = by_name.map(|module| Transaction::begin(tree, module, on_wait));
    let mut rest = Vec::new();
    for transaction in all.collect::<Result<Vec<_>>>()? {
        let module = transaction.module;
        let Some(candidate) = tree.candidate(module)?.filter(|_| record.exists()) else {
            continue;
        };
        if tree.folder(module)? == candidate.prefix && tree.receipt(module)?.is_some() {
            files::remove(&tree.candidate_record(module))?;
        } else {
            transaction.exclude_users()?;
            rest.push(transaction);
        }
    }
    // Those before them name no group either, and a rollback has to find them all.
    publish_as(tree, &rest, None, &Views::default())?.or_fail()?;
    Ok(rest
        .iter()
        .map(|transaction| transaction.module.clone())
        .collect())
}
