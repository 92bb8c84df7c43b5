//! The folders behind a view's link. Each holds one state, and never changes.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::layout::{Record, Sibling};
use rbuild_model::receipt::{Receipt, Syntax};
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::tree::Tree;
use serde::{Deserialize, Serialize};

use super::members::Graph;
use super::merging::Links;
use super::script::{self, Places};
use crate::publish::links::{is_link_to, text_of_link};
use crate::publish::switch::fresh_name;
use crate::publish::{Lock, Manifest, OnWait, disposal};

/// What a view is to hold.
pub struct Content {
    pub graph: Graph,
    pub links: Links,
    /// For a variable and one of its entries, the path in the view that stands for that.
    pub places: HashMap<(String, String), PathBuf>,
}

/// What a state is made of.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Origin {
    packages: BTreeSet<ModuleName>,
    generations: Vec<(ModuleName, u32)>,
    /// The SHA-256 sum of its links.
    links: String,
}

/// Which states of a view stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Also those that lead to a previous install.
    WhatJobsUse,
    WhatIsLive,
}

fn origin_of(state: &Path) -> Option<Origin> {
    stored::read(&Record::View.of(state)).ok()?
}

pub fn members_of_live(tree: &Tree, owner: &ModuleName) -> Option<BTreeSet<ModuleName>> {
    Some(origin_of(&tree.views().prefix(owner))?.packages)
}

/// The live state, be it by way of a switch.
fn live_state(views: &Tree, owner: &ModuleName) -> Result<Option<PathBuf>> {
    let path = views.prefix(owner);
    match path.canonicalize() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        real => Ok((real.on("read", &path)?.file_name()).map(|name| path.with_file_name(name))),
    }
}

/// The live state, if the package is installed. That stays also when its module stops being a view,
/// because users' programs and virtual environments may name it.
fn staying_state(tree: &Tree, owner: &ModuleName) -> Result<Option<PathBuf>> {
    let is_installed = files::must_exist(&Receipt::path(&tree.prefix(owner)))?;
    Ok(live_state(&tree.views(), owner)?.filter(|_| is_installed))
}

/// The folders of the package's view that can go.
pub fn spare_states(tree: &Tree, owner: &ModuleName, keep: Keep) -> Vec<PathBuf> {
    let Ok(staying) = staying_state(tree, owner) else {
        return Vec::new();
    };
    let is_previous = |(module, number): &(ModuleName, u32)| {
        is_link_to(
            &tree.beside(module, &Sibling::Generation(*number)),
            &tree.previous(module),
        )
    };
    let is_for_jobs = |state: &Path| {
        keep == Keep::WhatJobsUse
            && staying.is_some()
            && origin_of(state).is_some_and(|origin| origin.generations.iter().any(is_previous))
    };
    let views = tree.views();
    let mut spare = views.build_paths(owner);
    spare.retain(|state| {
        !state.is_symlink() && Some(state) != staying.as_ref() && !is_for_jobs(state)
    });
    spare.extend(Some(views.work(owner)).filter(|half_made| half_made.exists()));
    spare
}

/// The only group that can enter the folder, in a tree that is open to others.
fn group_of(tree: &Tree, folder: &Path) -> Option<u32> {
    let found = folder.metadata().ok()?;
    let is_closed = found.mode() & 0o007 == 0 && tree.sharing.umask & 0o007 != 0o007;
    is_closed.then(|| found.gid())
}

impl Content {
    fn origin(&self) -> Origin {
        let paths = self.links.iter().flat_map(|(link, target)| [link, target]);
        let paths = Vec::from_iter(paths.map(|path| path.as_os_str().as_encoded_bytes()));
        Origin {
            packages: self.graph.packages.clone(),
            generations: self.graph.generations.clone(),
            links: files::sha256(paths.join(&0)),
        }
    }

    /// Each with its place in `folder`, for the state at `state`.
    fn scripts(&self, views: &Tree, state: &Path, folder: &Path) -> Result<Vec<(PathBuf, String)>> {
        let live = &views.prefix(&self.graph.owner);
        let script = |&syntax| {
            let text = script::text(self, Places { live, state }, syntax)?;
            let record = match syntax {
                Syntax::Lua => Record::ViewInLua,
                Syntax::Tcl => Record::ViewInTcl,
            };
            Ok((record.of(folder), text))
        };
        self.graph.syntaxes.iter().map(script).collect()
    }

    /// A view tells the names of a licensed member's files, and so has no more readers than that.
    fn group(&self, tree: &Tree) -> Option<u32> {
        let mut installs = self
            .graph
            .members
            .iter()
            .rev()
            .flat_map(|member| &member.files);
        installs.find_map(|files| group_of(tree, &files.at))
    }

    /// How the live state differs from this.
    pub fn faults_of_live(&self, tree: &Tree) -> Vec<String> {
        let views = tree.views();
        let Ok(Some(state)) = live_state(&views, &self.graph.owner) else {
            return vec![format!(
                "{} is missing",
                views.prefix(&self.graph.owner).display()
            )];
        };
        let is_as = |(path, text): &(PathBuf, String)| {
            fs::read_to_string(path).is_ok_and(|found| found == *text)
        };
        if origin_of(&state) != Some(self.origin()) {
            vec!["its packages now have other files".into()]
        } else if !(self.scripts(&views, &state, &state))
            .is_ok_and(|scripts| scripts.iter().all(is_as))
        {
            vec!["its packages now have other variables".into()]
        } else if group_of(tree, &state) != self.group(tree) {
            vec!["its packages now have other readers".into()]
        } else {
            let drift = Manifest::drift(&state, &[]).unwrap_or_default();
            drift.iter().map(ToString::to_string).collect()
        }
    }
}

pub struct LockedView {
    pub owner: ModuleName,
    tree: Tree,
    views: Tree,
    lock: Lock,
}

impl LockedView {
    /// Takes the lock, and settles what a run that was killed has left.
    pub fn acquire(tree: &Tree, owner: &ModuleName, on_wait: OnWait) -> Result<Self> {
        let views = tree.views();
        let view = Self {
            lock: Lock::acquire(&views, owner, on_wait)?,
            owner: owner.clone(),
            tree: tree.clone(),
            views,
        };
        view.settle().map(|()| view)
    }

    pub fn check_lock(&self) -> Result<()> {
        self.lock.check()
    }

    pub fn path(&self) -> PathBuf {
        self.views.prefix(&self.owner)
    }

    /// Makes its link lead straight to the live state.
    pub fn settle(&self) -> Result<()> {
        self.lock.check()?;
        let path = self.path();
        match live_state(&self.views, &self.owner)? {
            Some(state) if is_link_to(&path, &state) || !path.is_symlink() => Ok(()),
            Some(state) => files::link_atomically(&path, text_of_link(&path, &state)),
            None => files::remove(&path),
        }
    }

    /// Returns its folder, to which nothing leads yet.
    pub fn add_state(&self, content: &Content) -> Result<PathBuf> {
        let state = self.views.beside(&self.owner, &fresh_name());
        let draft = self.views.work(&self.owner);
        let usual = self.tree.sharing;
        let sharing = (content.group(&self.tree)).map_or(usual, |group| usual.only_for(group));
        disposal::throw_away(&self.views, &self.owner, &draft)?;
        sharing.create_folder(&draft)?;
        let folders = BTreeSet::from_iter(content.links.keys().map(|inner| files::parent(inner)));
        (folders.iter()).try_for_each(|inner| sharing.create_folder(&draft.join(inner)))?;
        for (inner, target) in &content.links {
            symlink(target, draft.join(inner)).on("create", &draft.join(inner))?;
        }
        sharing.create_folder(files::parent(&Record::View.of(&draft)))?;
        for (path, text) in content.scripts(&self.views, &state, &draft)? {
            files::write_unsynced(&path, text)?;
        }
        stored::write_unsynced(&Record::View.of(&draft), &content.origin())?;
        Manifest::of(&draft)?.0.write(&draft)?;
        sharing.apply_under(files::parent(&Record::View.of(&draft)))?;
        files::sync_file_system(&draft)?;
        files::rename(&draft, &state)?;
        files::sync(files::parent(&state)).map(|()| state)
    }

    pub fn tidy(&self, keep: Keep) -> Result<()> {
        self.settle()?;
        let (views, owner) = (&self.views, &self.owner);
        disposal::throw_away(views, owner, &views.work(owner))?;
        let staying = staying_state(&self.tree, owner)?;
        let spare = spare_states(&self.tree, owner, keep);
        if staying.is_none() {
            let links = views
                .paths(owner)
                .into_iter()
                .filter(|path| path.is_symlink());
            links.rev().try_for_each(|link| files::remove(&link))?;
        }
        for state in spare {
            let aside = match &staying {
                Some(live) => self.replace_by_link(&state, live)?,
                None => state,
            };
            disposal::discard(views, owner, &aside)?;
        }
        disposal::empty_trash(views, owner)
    }

    /// Shells and jobs still name that state. Returns where its folder is now.
    fn replace_by_link(&self, state: &Path, live: &Path) -> Result<PathBuf> {
        let live = text_of_link(state, live);
        for earlier in self.views.build_paths(&self.owner) {
            if is_link_to(&earlier, state) {
                files::link_atomically(&earlier, live)?;
            }
        }
        let aside = self.views.beside(&self.owner, &fresh_name());
        files::link(&aside, live)?;
        if files::exchange(state, &aside).is_err() {
            files::remove(&aside)?;
            files::rename(state, &aside)?;
            files::link(state, live)?;
        }
        Ok(aside)
    }
}
