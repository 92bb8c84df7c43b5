//! `nice rbuild` where the kernel has autogroups.
//!
//! There a process's niceness counts only within its session, and each command has a session of its own.

use std::fs;
use std::io::ErrorKind;

use rustix::process::{Pid, getpriority_process};

/// From a line such as `/autogroup-25 nice 0`. The file is empty in init's own session, where the
/// main process of a container or a virtual machine often runs.
fn niceness_of_session() -> Option<i32> {
    let line = fs::read_to_string("/proc/self/autogroup").ok()?;
    line.split_whitespace().next_back()?.parse().ok()
}

/// Makes the child's session as nice as rbuild is. False if that has to be tried again, because the
/// kernel allows users only ten such changes in a second.
pub(super) fn pass_on(child: Pid) -> bool {
    let of_process = getpriority_process(None).unwrap_or(0);
    let niceness = of_process.max(niceness_of_session().unwrap_or(0));
    let file = format!("/proc/{}/autogroup", child.as_raw_nonzero());
    niceness <= 0
        || !fs::write(file, niceness.to_string())
            .is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock)
}
