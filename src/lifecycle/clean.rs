//! What rbuild has made and no longer needs. Nothing that it did not make is ever listed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::{Receipt, UsedSource};
use rbuild_model::spec::{ModuleName, Source};
use rbuild_plan::parallel;
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::{Inventory, Tree};
use walkdir::WalkDir;

use crate::fetch;
use crate::publish::{self, Transaction, view};

/// No download stays silent for this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// What to clean besides the leftovers of interrupted runs.
#[derive(Debug, Clone, Copy)]
pub struct Selection {
    pub builds: bool,
    pub generations: bool,
    pub unused: bool,
    pub downloads: bool,
}

#[derive(Debug)]
pub enum Clutter {
    /// A journal, a dead lock, or files that could not be deleted.
    Leftovers(ModuleName),
    Build(ModuleName),
    /// The note of a failure, which reports show.
    Failure(ModuleName),
    Generation(ModuleName),
    /// A build that waits for its check on the real hosts, or has failed that.
    Candidate(ModuleName),
    /// Earlier states of a view, or all of one whose package is gone.
    View(ModuleName, view::Keep),
    Download(PathBuf),
}

/// Also returns the downloads that stay, because an install could not be built again without them.
pub fn find_clutter(
    tree: &Tree,
    settings: &Settings,
    selection: Selection,
) -> Result<(Vec<Clutter>, Vec<PathBuf>)> {
    // This refuses a tree of a newer rbuild.
    let inventory = Inventory::read(tree)?;
    let mut found = Vec::new();
    let mut staying = Vec::new();
    for module in tree
        .all_traces()
        .into_iter()
        .filter(|module| !publish::is_locked(tree, module))
    {
        if tree.is_interrupted(&module) || !publish::trash(tree, &module).is_empty() {
            found.push(Clutter::Leftovers(module.clone()));
        }
        if selection.generations && tree.candidate(&module)?.is_some() {
            found.push(Clutter::Candidate(module.clone()));
        }
        if selection.generations
            && (tree.previous_receipt(&module)?.is_some()
                || publish::has_kept_modules(&tree.previous(&module)))
        {
            found.push(Clutter::Generation(module));
        }
    }
    let keep = match selection.generations {
        true => view::Keep::WhatIsLive,
        false => view::Keep::WhatJobsUse,
    };
    let views = tree.views();
    let is_untidy = |owner: &ModuleName| {
        !publish::is_locked(&views, owner) && !view::spare_states(tree, owner, keep).is_empty()
    };
    let untidy = views.all_traces().into_iter().filter(is_untidy);
    found.extend(untidy.map(|owner| Clutter::View(owner, keep)));
    if selection.builds {
        let names = files::entries(&settings.buildpath)
            .into_iter()
            .filter_map(|folder| folder.file_name()?.to_str()?.parse().ok());
        let modules = names.flat_map(|name| tree.unfinished_builds(&name));
        found.extend(
            modules
                .filter(|module| !publish::is_locked(tree, module))
                .map(Clutter::Build),
        );
        let has_no_build = |module: &ModuleName| !tree.build_folder(module).exists();
        found.extend(
            publish::failures(tree)?
                .into_iter()
                .map(|failure| failure.module)
                .filter(has_no_build)
                .map(Clutter::Failure),
        );
    }
    if selection.downloads {
        let is_abandoned = |path: &Path| {
            let age = path
                .metadata()
                .and_then(|found| found.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            files::is_draft(path) && age.is_some_and(|age| age > ABANDONED_AFTER)
        };
        let irreplaceable = irreplaceable_sources(tree, &inventory)?;
        let paths = WalkDir::new(&settings.source_cache)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .map(|entry| entry.into_path());
        for path in paths.filter(|path| fetch::was_downloaded(path) || is_abandoned(path)) {
            if path
                .canonicalize()
                .is_ok_and(|real| irreplaceable.contains(&real))
            {
                staying.push(path);
            } else {
                found.push(Clutter::Download(path));
            }
        }
    }
    Ok((found, staying))
}

/// The sources of installs that no download is sure to give again: rbuild's archives of folders and
/// of what a resolver has chosen, and files that no checksum of the recipe vouches for.
fn irreplaceable_sources(tree: &Tree, inventory: &Inventory) -> Result<BTreeSet<PathBuf>> {
    let mut all = BTreeSet::new();
    for module in inventory.modules() {
        let previous = tree.previous_receipt(module)?;
        for receipt in inventory.receipt(module).into_iter().chain(&previous) {
            let can_be_had_again = |used: &UsedSource| {
                let mut stated = receipt.spec.parts().flat_map(|part| &part.sources);
                stated.any(|source| match source {
                    Source::Archive(archive) => {
                        !archive.accepted().is_empty()
                            && Path::new(archive.local_name()).ends_with(&used.file)
                    }
                    Source::Git(_) => source.file_name() == used.file,
                    Source::Folder(_) => false,
                })
            };
            let only_here = receipt
                .sources
                .iter()
                .filter(|used| !can_be_had_again(used));
            all.extend(
                only_here
                    .filter_map(|used| used.path.clone())
                    .map(PathBuf::from),
            );
        }
    }
    Ok(all)
}

/// What was never asked for, and what nothing that stays needs. Each comes before what it loads.
pub fn find_unused(tree: &Tree) -> Result<Vec<ModuleName>> {
    let inventory = Inventory::read(tree)?;
    let users = super::Users::new(tree, &inventory);
    let (mut open, unused): (Vec<_>, Vec<_>) = inventory
        .modules()
        .cloned()
        .partition(|module| !tree.dependency_mark(module).exists());
    let mut unused = BTreeSet::from_iter(unused);
    open.extend(inventory.others().keys().cloned());
    loop {
        while let Some(staying) = open.pop() {
            let loaded = inventory
                .receipt(&staying)
                .into_iter()
                .flat_map(Receipt::needed_modules);
            open.extend(
                loaded
                    .chain(inventory.loads(&staying))
                    .filter_map(|module| unused.take(module)),
            );
        }
        let left = Vec::from_iter(&unused);
        let if_fixed = |&module: &&ModuleName| {
            (!users.fixed(module, &unused).is_empty()).then(|| module.clone())
        };
        open.extend(parallel::map(&left, if_fixed).into_iter().flatten());
        if open.is_empty() {
            return Ok(inventory.with_dependents(&Vec::from_iter(unused)));
        }
        open.iter().for_each(|module| _ = unused.remove(module));
    }
}

/// What another process is using is no clutter.
pub fn refuse_to_wait(holder: &str) -> Result<()> {
    Err(Error::failure(format!("it is in use by {holder}")))
}

impl Clutter {
    /// Its kind, its name, and the paths that it takes up.
    pub fn describe(&self, tree: &Tree) -> (&'static str, String, Vec<PathBuf>) {
        match self {
            Self::Leftovers(module) => (
                "leftovers",
                module.to_string(),
                publish::trash(tree, module),
            ),
            Self::Build(module) => ("build", module.to_string(), vec![tree.build_folder(module)]),
            Self::Failure(module) => ("failure", module.to_string(), Vec::new()),
            Self::Generation(module) => (
                "generation",
                module.to_string(),
                vec![tree.previous(module)],
            ),
            Self::Candidate(module) => {
                let folder = tree
                    .candidate(module)
                    .ok()
                    .flatten()
                    .map(|candidate| candidate.prefix);
                ("candidate", module.to_string(), Vec::from_iter(folder))
            }
            Self::View(owner, keep) => (
                "view",
                owner.to_string(),
                view::spare_states(tree, owner, *keep),
            ),
            Self::Download(path) => ("download", path.display().to_string(), vec![path.clone()]),
        }
    }

    pub fn remove(&self, tree: &Tree) -> Result<()> {
        let on_wait = refuse_to_wait;
        match self {
            Self::Download(path) => fetch::forget_download(path),
            Self::View(owner, keep) => view::tidy(tree, owner, *keep, &on_wait),
            Self::Failure(module) => publish::forget_failure(tree, module),
            Self::Generation(module) => {
                Transaction::begin(tree, module, &on_wait)?.discard_previous()
            }
            Self::Candidate(module) => {
                Transaction::begin(tree, module, &on_wait)?.discard_candidate()
            }
            Self::Leftovers(module) => Transaction::begin(tree, module, &on_wait)
                .and_then(|_locked| publish::empty_trash(tree, module)),
            Self::Build(module) => Transaction::begin(tree, module, &on_wait).and_then(|_locked| {
                let folder = tree.build_folder(module);
                crate::build::remove_build_folder(&folder, tree.sharing)?;
                let _ = std::fs::remove_dir(files::parent(&folder));
                publish::forget_failure(tree, module)
            }),
        }
    }
}
