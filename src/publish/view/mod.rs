//! Views: one merged folder of links, and one script, for the whole run-time graph of a package.
//!
//! A view is made from the tree alone: `members` finds the graph in the receipts, `merging` lays their
//! files together, `search_paths` leads their variables there, and `script` gives those.
//! The package's module only reads that script.
//! So one link decides all that users get, and a change to any member turns that link in its own commit.
//! `states` keeps the folders behind the link.

mod members;
mod merging;
mod plain_module;
mod script;
mod search_paths;
mod states;

pub use members::Changed;
pub use states::{Keep, spare_states};

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

use super::OnWait;
use members::Graph;
use search_paths::SearchPaths;
use states::{Content, LockedView};

/// The views that a change reaches, each locked, and with its coming state if that differs from the live one.
#[derive(Default)]
pub struct Views(Vec<(LockedView, Option<PathBuf>)>);

/// The packages whose views hold one of the `changed`, or will.
fn owners(tree: &Tree, changed: &[Changed]) -> BTreeSet<ModuleName> {
    let mut all = BTreeSet::from_iter(tree.views().all_traces());
    all.retain(|owner| {
        let members = states::members_of_live(tree, owner);
        members.is_none_or(|members| changed.iter().any(|one| members.contains(one.module)))
    });
    let asking = changed
        .iter()
        .filter(|one| one.receipt.is_some_and(|receipt| receipt.spec.module.view));
    all.extend(asking.map(|one| one.module.clone()));
    all
}

/// `None` if the package will have no view.
fn content(tree: &Tree, owner: &ModuleName, changed: &[Changed]) -> Result<Option<Content>> {
    let merged = |graph: Graph| {
        let paths = SearchPaths::of(&graph.members);
        let links = merging::merge(owner, &graph.members, &paths)?;
        let places = paths.places;
        Ok(Content {
            graph,
            links,
            places,
        })
    };
    Graph::of(tree, owner, changed)?.map(merged).transpose()
}

/// Fails as [`Views::prepare`] would at a clash of files, and changes nothing.
pub fn check(tree: &Tree, changed: &[Changed]) -> Result<()> {
    (owners(tree, changed).iter()).try_for_each(|owner| content(tree, owner, changed).map(drop))
}

/// How the live view of a package differs from what its members call for.
pub fn faults(tree: &Tree, owner: &ModuleName) -> Result<Vec<String>> {
    let content = content(tree, owner, &[])?;
    Ok(content.map_or(Vec::new(), |content| content.faults_of_live(tree)))
}

/// Settles the package's view after an interrupted change, and removes what is not to be kept of it.
pub fn tidy(tree: &Tree, owner: &ModuleName, keep: Keep, on_wait: OnWait) -> Result<()> {
    if !tree.views().traces(&owner.name).contains(owner) {
        return Ok(());
    }
    LockedView::acquire(tree, owner, on_wait)?.tidy(keep)
}

impl Views {
    /// The caller has the locks of the `changed` packages, and waits for no further package's.
    pub fn prepare(tree: &Tree, changed: &[Changed], on_wait: OnWait) -> Result<Self> {
        let mut views = Self::default();
        // By name, so that two runs take their locks in the same order.
        for owner in owners(tree, changed) {
            let view = LockedView::acquire(tree, &owner, on_wait)?;
            let coming = content(tree, &owner, changed)?
                .filter(|content| !content.faults_of_live(tree).is_empty())
                .map(|content| view.add_state(&content));
            views.0.push((view, coming.transpose()?));
        }
        Ok(views)
    }

    /// The owner of each view that changes, and its coming state.
    pub(super) fn changing(&self) -> impl Iterator<Item = (&ModuleName, &Path)> {
        (self.0.iter()).filter_map(|(view, coming)| Some((&view.owner, coming.as_deref()?)))
    }

    pub(super) fn check_locks(&self) -> Result<()> {
        self.0.iter().try_for_each(|(view, _)| view.check_lock())
    }

    /// For a change that replaces no files, and so has no switch.
    pub(super) fn publish_alone(&self) -> Result<()> {
        self.check_locks()?;
        for (view, coming) in &self.0 {
            if let Some(name) = coming.as_deref().and_then(Path::file_name) {
                files::link_atomically(&view.path(), name.as_ref())?;
            }
        }
        Ok(())
    }

    /// Makes each view lead straight to its live state, and no longer by way of a switch.
    pub(super) fn settle(&self) -> Result<()> {
        self.0.iter().try_for_each(|(view, _)| view.settle())
    }
}

impl Drop for Views {
    fn drop(&mut self) {
        // What fails here is tried again by the next change, and reported by `clean`.
        for (view, _) in &self.0 {
            let _ = view.tidy(Keep::WhatJobsUse);
        }
    }
}
