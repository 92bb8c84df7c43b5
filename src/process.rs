//! Child processes and signals.
//!
//! Each child leads a process group, so that all it started can be stopped with it.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::error::{Error, Result};

/// How often a waiting thread looks for a signal.
pub const POLL: Duration = Duration::from_millis(100);
/// The time between asking a child to stop and killing it.
const GRACE: Duration = Duration::from_secs(3);
const SHOWN_WIDTH: usize = 240;

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// From here on a signal stops the children and lets each build roll back.
pub fn catch_signals() -> Result<()> {
    let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))
            .map_err(|cause| Error::failure(format!("cannot catch signals: {cause}")))?;
    thread::spawn(move || {
        signals.forever().for_each(|signal| SIGNAL.store(signal, Ordering::SeqCst))
    });
    Ok(())
}

/// `nohup` ignores the signal before rbuild starts, and a handler would undo that.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}

pub fn caught_signal() -> Option<i32> {
    Some(SIGNAL.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

pub fn check_signal() -> Result<()> {
    caught_signal()
        .map_or(Ok(()), |signal| Err(Error::failure(format!("stopped by signal {signal}"))))
}

#[derive(Debug, Clone, Copy)]
pub enum Limit {
    Total(Duration),
    /// The longest time without new output.
    Silence(Duration),
}

/// A variable that a command's descendants inherit, whichever process group they move to.
pub struct Mark(String);

impl Mark {
    const VARIABLE: &str = "__RBUILD_LAUNCH";

    pub fn new() -> Self {
        static NEXT: AtomicI32 = AtomicI32::new(0);
        Self(format!("{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env(Self::VARIABLE, &self.0)
    }

    /// Kills each process on this host that carries the mark.
    pub fn kill_all(&self) {
        let entry = format!("{}={}", Self::VARIABLE, self.0);
        for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) =
                process.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            else {
                continue;
            };
            let variables = fs::read(process.path().join("environ")).unwrap_or_default();
            if variables.split(|&byte| byte == 0).any(|variable| variable == entry.as_bytes()) {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
            }
        }
    }
}

/// How a command failed. It reads as the rest of a sentence about the command.
#[derive(Debug)]
pub enum Failure {
    Status(i32),
    Other(String),
}

impl Failure {
    pub fn is_exit(&self) -> bool {
        matches!(self, Self::Status(_))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Status(code) => write!(f, "exited with status {code}"),
            Self::Other(how) => f.write_str(how),
        }
    }
}

/// Runs `command` with no input, and its output in `output`.
pub fn run(
    command: &mut Command,
    output: &File,
    limit: Option<Limit>,
) -> std::result::Result<(), Failure> {
    let mut start = || -> io::Result<_> {
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        command.process_group(0).spawn()
    };
    let mut child = start().map_err(|cause| Failure::Other(format!("could not start: {cause}")))?;
    let group = Pid::from_child(&child);
    let (ended, end) = mpsc::channel::<()>();
    let output = output.try_clone().ok();
    let written = move || {
        output.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |found| found.len())
    };
    let watcher = thread::spawn(move || stop_when_due(group, limit, written, &end));

    // The child is reaped last, so that its number cannot pass to another process before then.
    let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(group), exited));
    drop(ended);
    let stopped = watcher.join().unwrap_or_default();
    let _ = kill_process_group(group, Signal::KILL);
    let status = child.wait().map_err(|cause| Failure::Other(format!("was lost: {cause}")))?;
    match (stopped, status.code()) {
        (Some(reason), _) => Err(Failure::Other(reason)),
        (None, Some(0)) => Ok(()),
        (None, Some(code)) => Err(Failure::Status(code)),
        (None, None) => Err(Failure::Other(format!(
            "was killed by signal {}",
            status.signal().unwrap_or_default()
        ))),
    }
}

/// Returns why the group was stopped, if it was.
fn stop_when_due(
    group: Pid,
    limit: Option<Limit>,
    written: impl Fn() -> u64,
    end: &mpsc::Receiver<()>,
) -> Option<String> {
    let started = Instant::now();
    let (mut length, mut last_output) = (0, started);
    let outlasts = |time| end.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    while outlasts(POLL) {
        if matches!(limit, Some(Limit::Silence(_))) && length != written() {
            (length, last_output) = (written(), Instant::now());
        }
        let reason = match (caught_signal(), limit) {
            (Some(signal), _) => format!("was stopped by signal {signal}"),
            (_, Some(Limit::Total(time))) if started.elapsed() > time => {
                format!("did not end within {} s", time.as_secs())
            }
            (_, Some(Limit::Silence(time))) if last_output.elapsed() > time => {
                format!("was silent for {} s, and was stopped", time.as_secs())
            }
            _ => continue,
        };
        let _ = kill_process_group(group, Signal::TERM);
        if outlasts(GRACE) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        return Some(reason);
    }
    None
}

/// A line of a child's output, made fit for the terminal.
pub fn quoted(line: &str) -> String {
    let printable =
        anstream::adapter::strip_str(line).to_string().replace(|c: char| c.is_control(), " ");
    format!("| {}", printable.chars().take(SHOWN_WIDTH).collect::<String>())
}
