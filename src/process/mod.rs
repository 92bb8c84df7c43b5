//! Child processes and signals.
//!
//! Each child leads a session: all that it started can be stopped with it, and a prompt on the
//! terminal fails instead of waiting for ever.

mod descendants;
mod failure;
mod huge_pages;
mod identity;
mod inspection;
pub mod network;
mod plain;
mod priority;
pub mod sandbox;
mod usage;

pub use descendants::{KillWatch, Mark, stand_by_to_link, stop_survivors, time_of_kill};
pub use failure::Failure;
pub use huge_pages::allow_huge_pages;
pub use identity::Identity;
pub use plain::without_shell;
pub use usage::{charge, thread_usage};

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How often a waiting thread looks for a signal.
pub const POLL: Duration = Duration::from_millis(100);
/// The time between asking a child to stop and killing it.
const GRACE: Duration = Duration::from_secs(3);
const SHOWN_WIDTH: usize = 240;

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Open MPI starts no ranks for root without these, and a container's build runs as root.
pub fn allow_ranks_as_root(environment: &mut Environment) {
    if rustix::process::geteuid().is_root() {
        environment.set("OMPI_ALLOW_RUN_AS_ROOT", "1");
        environment.set("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    }
}

/// For root, tar gives each file to the user that its archive names. In a container there may be
/// no such user, and elsewhere it is a stranger.
pub fn unpack_as_own_files(environment: &mut Environment) {
    if rustix::process::geteuid().is_root() {
        environment.set("TAR_OPTIONS", "--no-same-owner");
    }
}

/// From here on a signal stops the children and lets each build roll back.
pub fn catch_signals() -> Result<()> {
    let hangup = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    catch([SIGINT, SIGTERM].into_iter().chain(hangup))
}

pub fn catch(signals: impl IntoIterator<Item = i32>) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new(signals)
        .map_err(|cause| Error::failure(format!("cannot catch signals: {cause}")))?;
    thread::spawn(move || {
        signals
            .forever()
            .for_each(|signal| SIGNAL.store(signal, Ordering::SeqCst))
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
    caught_signal().map_or(Ok(()), |signal| {
        Err(Error::failure(format!("stopped by signal {signal}")))
    })
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    /// When the time started to run, and how much there is.
    pub time: Option<(Instant, Duration)>,
    /// The longest time without new output.
    pub silence: Option<Duration>,
    /// The size of the output file.
    pub bytes: Option<u64>,
}

/// Runs `command` with no input, and its output in `output`.
pub fn run(
    command: &mut Command,
    output: &File,
    limits: Limits,
) -> std::result::Result<(), Failure> {
    run_on(command.stdin(Stdio::null()), output, limits)
}

/// From fork to exec, a child holds open each file that another thread was writing, and Linux does
/// not run such a file. So a command waits for the start of the one before it. Children that are
/// started elsewhere are quick, and another try gets past them.
fn start_in_turn(command: &mut Command) -> io::Result<std::process::Child> {
    const TRIES: usize = 20;
    static STARTING: Mutex<()> = Mutex::new(());
    let _turn = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    for _ in 1..TRIES {
        match command.spawn() {
            Err(cause) if cause.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(POLL)
            }
            started => return started,
        }
    }
    command.spawn()
}

/// Runs `command` with the input that the caller has set, and its output in `output`.
#[allow(unsafe_code, reason = "std has no stable way to start a session")]
pub fn run_on(
    command: &mut Command,
    output: &File,
    limits: Limits,
) -> std::result::Result<(), Failure> {
    let mut start = || -> io::Result<_> {
        command
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        // SAFETY: setsid is one system call, which is safe between fork and exec.
        start_in_turn(unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) })
    };
    let child = start().map_err(|cause| Failure::NotStarted(cause.to_string()))?;
    let group = Pid::from_child(&child);
    descendants::guard(group, true);
    let (ended, end) = mpsc::channel::<()>();
    let output = output.try_clone().ok();
    let written = move || {
        output
            .as_ref()
            .and_then(|file| file.metadata().ok())
            .map_or(0, |found| found.len())
    };
    let watcher = thread::spawn(move || stop_when_due(group, limits, written, &end));

    // The child is reaped last, so that its number cannot pass to another process before then.
    let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(group), exited));
    drop(ended);
    let stopped = watcher.join().unwrap_or_default();
    let _ = kill_process_group(group, Signal::KILL);
    descendants::guard(group, false);
    let status = usage::reap(child).map_err(|cause| Failure::Lost(cause.to_string()))?;
    match (stopped, status.code()) {
        (Some(reason), _) => Err(reason),
        (None, Some(0)) => Ok(()),
        (None, Some(code)) => Err(Failure::Status(code)),
        (None, None) => Err(Failure::Killed(status.signal().unwrap_or_default())),
    }
}

/// Returns why the group was stopped, if it was.
fn stop_when_due(
    group: Pid,
    limits: Limits,
    written: impl Fn() -> u64,
    end: &mpsc::Receiver<()>,
) -> Option<Failure> {
    let mut length = written();
    let mut last_output = Instant::now();
    let outlasts = |time| end.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    let mut is_as_nice = false;
    while outlasts(POLL) {
        is_as_nice = is_as_nice || priority::pass_on(group);
        let now_written = written();
        if now_written != length {
            length = now_written;
            last_output = Instant::now();
        }
        let reason = match (caught_signal(), limits) {
            (Some(signal), _) => Failure::Interrupted(signal),
            (
                _,
                Limits {
                    time: Some((since, time)),
                    ..
                },
            ) if since.elapsed() > time => Failure::TimeLimit(time),
            (
                _,
                Limits {
                    silence: Some(time),
                    ..
                },
            ) if last_output.elapsed() > time => Failure::Silent(time),
            (
                _,
                Limits {
                    bytes: Some(bytes), ..
                },
            ) if length > bytes => Failure::OutputLimit(bytes),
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
    let printable = anstream::adapter::strip_str(&crate::secrets::hide(line))
        .to_string()
        .replace(|c: char| c.is_control(), " ");
    format!(
        "| {}",
        printable.chars().take(SHOWN_WIDTH).collect::<String>()
    )
}
