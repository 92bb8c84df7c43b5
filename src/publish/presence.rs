//! A file that shows a process to be at work: the holder of a lock, or a user of a dependency.
//!
//! The file is named after its process. One on this host is looked up. One elsewhere counts as dead
//! once a watcher has seen no change in its heartbeat for the lock timeout, on the watcher's own
//! clock. No two clocks are ever compared.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rbuild_plan::tree::Tree;

use super::heartbeat::{self, Heartbeat};
use crate::process::Identity;

pub struct Presence {
    path: PathBuf,
    _heartbeat: Arc<Heartbeat>,
}

/// A text that no other call gives, in any process.
pub fn unique_name() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!(
        "{}@{}",
        Identity::of_this_process(),
        NEXT.fetch_add(1, Ordering::Relaxed)
    )
}

impl Presence {
    /// It ends in this process's lock timeout, by which its heartbeat goes.
    pub fn new_name(tree: &Tree) -> String {
        format!("{}@{}s", unique_name(), tree.lock_timeout.as_secs())
    }

    /// Keeps the file at `path` alive, and removes it on drop.
    pub fn adopt(tree: &Tree, path: PathBuf) -> Self {
        Self {
            path,
            _heartbeat: Heartbeat::in_tree(tree),
        }
    }

    pub fn is_present(&self) -> bool {
        File::open(&self.path).is_ok()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // If this fails, the next watcher finds a dead process.
        let _ = fs::remove_file(&self.path);
        let _ = fs::remove_dir(rbuild_model::files::parent(&self.path));
    }
}

pub struct Watcher<'a> {
    tree: &'a Tree,
    last_change: HashMap<PathBuf, (Vec<u8>, Instant)>,
}

pub fn owner(path: &Path) -> Option<Identity> {
    Identity::parse(&path.file_name()?.to_string_lossy())
}

pub fn describe(path: &Path) -> String {
    owner(path).map_or_else(
        || path.display().to_string(),
        |owner| format!("process {} on {}", owner.pid, owner.host),
    )
}

impl<'a> Watcher<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self {
            tree,
            last_change: HashMap::new(),
        }
    }

    /// A third of the owner's timeout is two of its beats.
    fn patience(&self, path: &Path) -> Duration {
        let stated = || {
            path.to_str()?
                .rsplit_once('@')?
                .1
                .strip_suffix('s')?
                .parse()
                .ok()
        };
        self.tree
            .lock_timeout
            .max(Duration::from_secs(stated().unwrap_or(0)) / 3)
    }

    pub fn is_dead(&mut self, path: &Path) -> bool {
        let owner = owner(path);
        let beat = owner
            .as_ref()
            .map(|owner| heartbeat::path(self.tree, owner));
        let is_dead = match owner.and_then(|owner| owner.is_alive()) {
            Some(is_alive) => !is_alive,
            None => self.is_silent(path, beat.as_deref()),
        };
        beat.filter(|_| is_dead)
            .into_iter()
            .for_each(heartbeat::forget);
        is_dead
    }

    fn is_silent(&mut self, path: &Path, beat: Option<&Path>) -> bool {
        // An earlier release beats in the file itself. One that cannot be read shows nothing either way.
        let Ok(mut content) = fs::read(path) else {
            return false;
        };
        match beat.map(fs::read) {
            Some(Ok(more)) => content.extend(more),
            Some(Err(cause)) if cause.kind() != ErrorKind::NotFound => return false,
            _ => {}
        }
        let patience = self.patience(path);
        let seen = self
            .last_change
            .entry(path.into())
            .or_insert_with(|| (content.clone(), Instant::now()));
        if seen.0 != content {
            *seen = (content, Instant::now());
        }
        seen.1.elapsed() > patience
    }
}
