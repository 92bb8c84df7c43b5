//! Keeping the prefix of licensed software closed while it is filled.

use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rbuild_model::error::Result;
use rbuild_model::sharing::Readers;
use rbuild_plan::plan::Instructions;

const LOOK_EVERY: Duration = Duration::from_millis(5);

/// An installer may open its prefix to all, as `install -d` does. This closes it again at once.
pub struct Doorkeeper(Option<(Sender<()>, JoinHandle<()>)>);

impl Doorkeeper {
    /// It does nothing for a package that is not licensed.
    pub fn of(instructions: &Instructions) -> Result<Self> {
        let sharing = instructions.sharing()?;
        if sharing.readers != Readers::Licensees {
            return Ok(Self(None));
        }
        let prefix = instructions.prefix.clone();
        let (stop, stopped) = mpsc::channel();
        let keep_closed = move || {
            while stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                let is_open = |found: std::fs::Metadata| {
                    found.mode() & 0o007 != 0 || Some(found.gid()) != sharing.group
                };
                if prefix.metadata().is_ok_and(is_open) {
                    let _ = sharing.apply(&prefix);
                }
            }
        };
        Ok(Self(Some((stop, thread::spawn(keep_closed)))))
    }
}

impl Drop for Doorkeeper {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
