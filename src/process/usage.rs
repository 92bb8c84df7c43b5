//! The CPU time that a thread has used, itself and through the commands that it ran.

use std::cell::Cell;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use serde::{Deserialize, Serialize};

/// In seconds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub own: f64,
    pub commands: f64,
}

thread_local! {
    static CHARGED: Cell<Usage> = Cell::default();
}

impl Usage {
    pub fn of_thread() -> Self {
        let charged = CHARGED.get();
        Self { own: charged.own + own_seconds(), ..charged }
    }

    /// Counts it as this thread's, as for a helper that has ended.
    pub fn charge(self) {
        CHARGED.set(CHARGED.get() + self);
    }

    pub fn total(self) -> f64 {
        self.own + self.commands
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { own: self.own + other.own, commands: self.commands + other.commands }
    }
}

fn seconds(used: &libc::rusage) -> f64 {
    [used.ru_utime, used.ru_stime].iter().map(|t| t.tv_sec as f64 + t.tv_usec as f64 / 1e6).sum()
}

#[allow(unsafe_code, reason = "neither std nor rustix has getrusage")]
fn own_seconds() -> f64 {
    // SAFETY: rusage is plain numbers, and the call writes only to it.
    seconds(&unsafe {
        let mut used = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut used);
        used
    })
}

/// Reaps a child that has ended, and charges this thread with its time and its descendants'.
#[allow(unsafe_code, reason = "neither std nor rustix has wait4")]
pub fn reap(child: Child) -> io::Result<ExitStatus> {
    // SAFETY: the same; and the child is not waited for again, because this consumes it.
    let (reaped, status, used) = unsafe {
        let (mut status, mut used) = (0, std::mem::zeroed());
        (libc::wait4(child.id().cast_signed(), &raw mut status, 0, &raw mut used), status, used)
    };
    if reaped < 0 {
        return Err(io::Error::last_os_error());
    }
    Usage { own: 0.0, commands: seconds(&used) }.charge();
    Ok(ExitStatus::from_raw(status))
}
