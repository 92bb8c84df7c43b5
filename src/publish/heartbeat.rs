//! One file in the tree that shows other hosts that this process is alive, whatever it holds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rbuild_model::files;
use rbuild_model::layout::Folder;
use rbuild_plan::tree::Tree;

use crate::process::Identity;

/// Within the lock timeout.
const BEATS: u32 = 6;

pub(super) struct Heartbeat(Option<(Sender<()>, JoinHandle<()>)>);

fn folder(tree: &Tree) -> PathBuf {
    Folder::Heartbeats.under(&tree.software)
}

/// A process that ends before its first beat never makes it.
pub(super) fn path(tree: &Tree, process: &Identity) -> PathBuf {
    folder(tree).join(process.to_string())
}

pub(super) fn forget(file: PathBuf) {
    let _ = fs::remove_file(&file).and_then(|()| fs::remove_dir(files::parent(&file)));
}

impl Heartbeat {
    /// It beats for as long as anyone has it.
    pub fn in_tree(tree: &Tree) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<PathBuf, Weak<Heartbeat>>> = Mutex::new(BTreeMap::new());
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        let known = all.entry(tree.software.clone()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let started = Arc::new(Self::start(tree, tree.lock_timeout / BEATS));
            *known = Arc::downgrade(&started);
            started
        })
    }

    fn start(tree: &Tree, pause: Duration) -> Self {
        let file = path(tree, Identity::of_this_process());
        let sharing = tree.sharing;
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            let mut has_beaten = false;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                has_beaten = true;
                let _ = sharing.create_folder(files::parent(&file));
                // Closing it makes NFS show it.
                let opened = File::options()
                    .create(true)
                    .write(true)
                    .truncate(false)
                    .open(&file);
                let _ = opened.and_then(|mut file| file.write_all(files::timestamp().as_bytes()));
            }
            if has_beaten {
                forget(file);
            }
        };
        Self(Some((stop, thread::spawn(beat))))
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
