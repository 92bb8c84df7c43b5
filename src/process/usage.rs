//! The CPU time that a thread has used, itself and through the commands that it ran.

thread_local! {
    static CHARGED: Cell<Usage> = Cell::default();
}

use std::cell::Cell;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};

use rbuild_model::receipt::Usage;

pub fn thread_usage() -> Usage {
    let charged = CHARGED.get();
    Usage {
        own: charged.own + own_seconds(),
        ..charged
    }
}

/// Counts it as this thread's, as for a helper that has ended.
pub fn charge(usage: Usage) {
    CHARGED.set(CHARGED.get() + usage);
}

fn seconds(used: &libc::rusage) -> f64 {
    [used.ru_utime, used.ru_stime]
        .iter()
        .map(|t| t.tv_sec as f64 + t.tv_usec as f64 / 1e6)
        .sum()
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
        let mut status = 0;
        let mut used = std::mem::zeroed();
        (
            libc::wait4(child.id().cast_signed(), &raw mut status, 0, &raw mut used),
            status,
            used,
        )
    };
    if reaped < 0 {
        return Err(io::Error::last_os_error());
    }
    charge(Usage {
        own: 0.0,
        commands: seconds(&used),
    });
    Ok(ExitStatus::from_raw(status))
}
