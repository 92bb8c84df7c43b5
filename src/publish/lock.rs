//! One writer per package. Only `mkdir` and `rename` decide, which NFS and Lustre both have.
//!
//! A lock is a folder with its holder's [`Presence`] in it. A folder is only renamed onto an absent
//! or empty one, and only one process can rename a dead holder's file to its own name.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::{Sibling, Tag};
use rbuild_model::spec::{ModuleName, Name};
use rbuild_plan::tree::Tree;

use super::presence::{self, Presence, Watcher};
use crate::process;

/// Hears, once, whom a process has to wait for. An error ends the wait.
pub type OnWait<'a> = &'a dyn Fn(&str) -> Result<()>;

pub struct Lock(Presence);

impl Lock {
    pub fn acquire(tree: &Tree, module: &ModuleName, on_wait: OnWait) -> Result<Self> {
        let folder = tree.beside(module, &Sibling::Lock);
        let name = Presence::new_name(tree);
        let mut watcher = Watcher::new(tree);
        let mut announced = false;
        loop {
            process::check_signal()?;
            let as_mine = || Self(Presence::adopt(tree, folder.join(&name)));
            match files::entries(&folder).first() {
                None if claim(tree, module, &folder, &name)? => return Ok(as_mine()),
                None => {}
                Some(holder) if watcher.is_dead(holder) => {
                    match fs::rename(holder, folder.join(&name)) {
                        Ok(()) => {
                            let lock = as_mine();
                            presence::owner(holder)
                                .iter()
                                .for_each(process::stop_survivors);
                            return Ok(lock);
                        }
                        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                        Err(cause) => return Err(cause).on("take over", &folder),
                    }
                }
                Some(holder) if !std::mem::replace(&mut announced, true) => {
                    on_wait(&presence::describe(holder))?
                }
                Some(_) => {}
            }
            thread::sleep(process::POLL);
        }
    }

    /// A lock on something other than a package, kept in `folder`.
    pub fn in_folder(tree: &Tree, folder: &Path, on_wait: OnWait) -> Result<Self> {
        let elsewhere = tree.with_software(folder);
        Self::acquire(
            &elsewhere,
            &ModuleName::new(&Name::builtin("locks"), "all", None, ""),
            on_wait,
        )
    }

    /// A holder that was suspended for long may have been taken for dead.
    pub fn check(&self) -> Result<()> {
        if self.0.is_present() {
            return Ok(());
        }
        Err(
            Error::failure("another rbuild took the lock over while this one was silent")
                .help("run this command again"),
        )
    }
}

fn claim(tree: &Tree, module: &ModuleName, lock: &Path, name: &str) -> Result<bool> {
    let draft = tree.beside(module, &Sibling::Claim(Tag::of(name)));
    let attempt = || {
        tree.sharing.create_folder(&draft)?;
        File::create(draft.join(name)).on("write in", &draft)?;
        match fs::rename(&draft, lock) {
            // Whoever holds the lock may also have cleared the draft away.
            Err(cause)
                if matches!(
                    cause.kind(),
                    ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists | ErrorKind::NotFound
                ) =>
            {
                Ok(false)
            }
            renamed => renamed.map(|()| true).on("lock", lock),
        }
    };
    let claimed = attempt();
    if !matches!(claimed, Ok(true)) {
        let _ = files::remove(&draft);
    }
    claimed
}

/// Whether a process may be working on the package.
pub fn is_locked(tree: &Tree, module: &ModuleName) -> bool {
    let may_be_alive = |holder: &PathBuf| {
        presence::owner(holder).and_then(|owner| owner.is_alive()) != Some(false)
    };
    files::entries(&tree.beside(module, &Sibling::Lock))
        .iter()
        .any(may_be_alive)
}
