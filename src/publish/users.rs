//! Holding an install in place while something builds with it.
//!
//! A user first adds its presence and then looks for a journal; a writer first writes its journal
//! and then looks for users. So at least one of the two sees the other.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::Inputs;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

use super::presence::{self, Presence, Watcher};
use super::{OnWait, Transaction};
use crate::process;

/// A writer that comes later waits for a hold anyway, and looking only lets it go first.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// This process's hold on one install. Its packages share it, since most have the same dependencies.
pub struct Hold {
    module: ModuleName,
    presence: Presence,
    /// When it was last seen to stand, with no writer waiting.
    confirmed: Mutex<Option<Instant>>,
    inputs: OnceLock<Result<Option<Inputs>>>,
}

/// By the folder of the install's users.
fn holds() -> MutexGuard<'static, BTreeMap<OsString, Weak<Hold>>> {
    static ALL: Mutex<BTreeMap<OsString, Weak<Hold>>> = Mutex::new(BTreeMap::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hold {
    fn confirmed(&self) -> MutexGuard<'_, Option<Instant>> {
        self.confirmed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn is_fresh(&self) -> bool {
        self.confirmed()
            .is_some_and(|since| since.elapsed() < LOOK_AGAIN_AFTER)
    }

    /// What the install was built from, which cannot change while it is held. `None` if it is gone.
    pub fn inputs(&self, tree: &Tree) -> Result<Option<&Inputs>> {
        let read = || Ok(tree.receipt(&self.module)?.map(|receipt| receipt.inputs));
        self.inputs
            .get_or_init(read)
            .as_ref()
            .map(Option::as_ref)
            .map_err(Clone::clone)
    }
}

fn users(tree: &Tree, module: &ModuleName) -> PathBuf {
    tree.beside(module, &Sibling::Users)
}

/// Keeps `modules` from being replaced or removed, after waiting for any that is.
pub fn use_all(tree: &Tree, modules: &[ModuleName], on_wait: OnWait) -> Result<Vec<Arc<Hold>>> {
    loop {
        let held: Vec<_> = modules
            .iter()
            .map(|module| hold(tree, module))
            .collect::<Result<_>>()?;
        let is_changing = |hold: &Hold| {
            let has_journal = tree.has_journal(&hold.module);
            *hold.confirmed() = (!has_journal).then(Instant::now);
            has_journal
        };
        let Some(changing) = held
            .iter()
            .position(|hold| !hold.is_fresh() && is_changing(hold))
        else {
            return Ok(held);
        };
        // Holding some while waiting for another could close a circle of waiters.
        drop(held);
        Transaction::begin(tree, &modules[changing], on_wait)?;
    }
}

fn hold(tree: &Tree, module: &ModuleName) -> Result<Arc<Hold>> {
    let folder = users(tree, module).into_os_string();
    let shared = holds().get(&folder).and_then(Weak::upgrade);
    if let Some(hold) = shared.filter(|hold| hold.is_fresh() || hold.presence.is_present()) {
        return Ok(hold);
    }
    let (module, presence) = (module.clone(), add_user(tree, module)?);
    let hold = Arc::new(Hold {
        module,
        presence,
        confirmed: Mutex::default(),
        inputs: OnceLock::new(),
    });
    holds().insert(folder, Arc::downgrade(&hold));
    Ok(hold)
}

fn add_user(tree: &Tree, module: &ModuleName) -> Result<Presence> {
    let folder = users(tree, module);
    let mut tries_left = 100;
    let path = folder.join(Presence::new_name(tree));
    loop {
        tree.sharing.create_folder(&folder)?;
        match File::create(&path) {
            // The last user has just removed the folder.
            Err(cause) if cause.kind() == ErrorKind::NotFound && tries_left > 0 => tries_left -= 1,
            created => {
                return created
                    .map(|_| Presence::adopt(tree, path))
                    .on("write in", &folder);
            }
        }
    }
}

pub(super) fn wait_until_unused(tree: &Tree, module: &ModuleName, on_wait: OnWait) -> Result<()> {
    let mut watcher = Watcher::new(tree);
    let mut announced = false;
    loop {
        let (dead, alive): (Vec<_>, Vec<_>) = files::entries(&users(tree, module))
            .into_iter()
            .partition(|user| watcher.is_dead(user));
        dead.iter().try_for_each(|user| files::remove(user))?;
        let Some(user) = alive.first() else {
            let _ = fs::remove_dir(users(tree, module));
            return Ok(());
        };
        if !std::mem::replace(&mut announced, true) {
            on_wait(&format!(
                "{}, which builds with it",
                presence::describe(user)
            ))?;
        }
        process::check_signal()?;
        thread::sleep(process::POLL);
    }
}
