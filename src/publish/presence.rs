//! A file that shows a process to be at work: the holder of a lock, or a user of a dependency.
//!
//! The file is named after its process. One on this host is looked up. One elsewhere rewrites its
//! file twice a second, and counts as dead once a watcher has seen no change for the lock timeout
//! on the watcher's own clock. No two clocks are ever compared.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use crate::process::Identity;

const BEAT: Duration = Duration::from_millis(500);

pub struct Presence {
    path: PathBuf,
}

fn beating() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static FILES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn beat_for_ever() {
    for count in 0_u64.. {
        std::thread::sleep(BEAT);
        let paths = beating().clone();
        for path in paths {
            // Never created here: a file that is gone was taken over. Closing it makes NFS show it.
            let _ = File::options()
                .write(true)
                .open(path)
                .and_then(|mut file| file.write_all(format!("{count:020}").as_bytes()));
        }
    }
}

impl Presence {
    /// A file name that no other presence has.
    pub fn new_name() -> String {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        format!("{}@{}", Identity::own(), NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Keeps the file at `path` alive, and removes it on drop.
    pub fn adopt(path: PathBuf) -> Self {
        static STARTED: Once = Once::new();
        STARTED.call_once(|| drop(std::thread::spawn(beat_for_ever)));
        beating().insert(path.clone());
        Self { path }
    }

    pub fn is_present(&self) -> bool {
        File::open(&self.path).is_ok()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        beating().remove(&self.path);
        // If this fails, the next watcher finds a dead process.
        let _ = fs::remove_file(&self.path);
        let _ = fs::remove_dir(rbuild_model::files::parent(&self.path));
    }
}

pub struct Watcher {
    timeout: Duration,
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

impl Watcher {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, last_change: HashMap::new() }
    }

    pub fn is_dead(&mut self, path: &Path) -> bool {
        if let Some(is_alive) = owner(path).and_then(|owner| owner.is_alive()) {
            return !is_alive;
        }
        // A file that cannot be read shows nothing either way.
        let Ok(content) = fs::read(path) else { return false };
        let seen = self
            .last_change
            .entry(path.into())
            .or_insert_with(|| (content.clone(), Instant::now()));
        if seen.0 != content {
            *seen = (content, Instant::now());
        }
        seen.1.elapsed() > self.timeout
    }
}
