//! Running a command for a check, and reading what it printed.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rbuild_easyblocks::Run;
use rbuild_model::environment::Environment;
use rbuild_model::files;

use super::Finding;
use crate::process::sandbox::Fence;
use crate::process::{self, Failure, Limits, Mark};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const MAX_OUTPUT: u64 = 64 << 20;
const SHOWN_LINES: usize = 12;

pub struct Output {
    pub ended: Result<(), Failure>,
    /// Standard output and standard error together.
    pub text: String,
}

impl Output {
    /// Each on a new line, ready to follow a message.
    pub fn last_lines(&self) -> String {
        let lines: Vec<&str> = self
            .text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let last = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
        last.iter()
            .map(|line| format!("\n{}", process::quoted(line)))
            .collect()
    }
}

pub fn capture(command: &mut Command) -> Output {
    let time = Some((Instant::now(), TIME_LIMIT));
    capture_within(
        command,
        Limits {
            time,
            ..Limits::default()
        },
    )
}

pub fn capture_within(command: &mut Command, limits: Limits) -> Output {
    capture_in_file(command, limits, process::run)
}

/// Runs a command and keeps its output. `on_line` gets each line while the command still runs.
pub fn capture_by_line(command: &mut Command, limits: Limits, on_line: &dyn Fn(&str)) -> Output {
    capture_in_file(command, limits, |command, file, limits| {
        thread::scope(|scope| {
            let (running, end) = mpsc::channel::<()>();
            let runner = scope.spawn(move || {
                let ended = process::run(command, file, limits);
                drop(running);
                (ended, process::thread_usage())
            });
            follow(file, &end, on_line);
            let (ended, usage) = runner
                .join()
                .map_err(|_| Failure::Lost("its thread panicked".into()))?;
            process::charge(usage);
            ended
        })
    })
}

/// Reads by offset, because the file's own position is the one at which the command writes.
fn follow(file: &File, end: &mpsc::Receiver<()>, on_line: &dyn Fn(&str)) {
    let mut offset = 0;
    let mut line = Vec::new();
    let mut chunk = vec![0; 1 << 16];
    let mut is_running = true;
    while is_running {
        is_running = end.recv_timeout(process::POLL) == Err(RecvTimeoutError::Timeout);
        while offset < MAX_OUTPUT
            && let Ok(length @ 1..) = file.read_at(&mut chunk, offset)
        {
            offset += length as u64;
            for piece in chunk[..length].split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    on_line(String::from_utf8_lossy(&line).trim_end());
                    line.clear();
                }
            }
        }
    }
}

/// All that the command started is stopped when it ends: ranks, for one, lead process groups of
/// their own and outlive a launcher that was killed.
fn capture_in_file(
    command: &mut Command,
    limits: Limits,
    run: impl FnOnce(&mut Command, &File, Limits) -> Result<(), Failure>,
) -> Output {
    let mark = Mark::new();
    command.env(Mark::VARIABLE, mark.value());
    let attempt = || -> std::io::Result<Output> {
        let mut file = tempfile::tempfile()?;
        let mut bytes = Vec::new();
        let ended = run(
            command,
            &file,
            Limits {
                bytes: Some(MAX_OUTPUT),
                ..limits
            },
        );
        file.rewind()?;
        file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
        Ok(Output {
            ended,
            text: String::from_utf8_lossy(&bytes).into(),
        })
    };
    attempt().unwrap_or_else(|cause| Output {
        ended: Err(Failure::NotStarted(format!(
            "there is no temporary file for its output: {cause}"
        ))),
        text: String::new(),
    })
}

/// Runs a recipe's or a block's shell command in an empty folder, which is also its home. It may
/// be a whole test suite, so it has no time limit but the site's for a step.
pub fn check(
    shell: &str,
    prints: &str,
    environment: &Environment,
    under: Option<&Path>,
    fence: Option<&Fence>,
    time_limit: Option<Duration>,
) -> Finding {
    process::check_signal().map_err(|error| error.message)?;
    let scratch = files::scratch_in(
        &under.map_or_else(std::env::temp_dir, Into::into),
        "rbuild-",
    );
    let scratch =
        scratch.map_err(|error| format!("cannot use the temporary folder: {}", error.message))?;
    let run = Run::shell(shell);
    let mut command = environment.command(&run.program);
    command
        .env("HOME", scratch.path())
        .env("TMPDIR", scratch.path());
    command.args(&run.args).current_dir(&scratch);
    let mut command = process::without_shell(command);
    let enclosed = fence.map_or(Ok(()), |fence| {
        fence.enclose(&mut command, &[scratch.path()])
    });
    enclosed.map_err(|cause| format!("cannot be confined: {cause}"))?;
    let time = time_limit.map(|limit| (Instant::now(), limit));
    let output = capture_within(
        &mut command,
        Limits {
            time,
            ..Limits::default()
        },
    );
    match &output.ended {
        Ok(()) if prints.is_empty() => Ok("exited with status 0".into()),
        Ok(()) if output.text.contains(prints) => Ok(format!("printed `{}`", prints.trim())),
        Ok(()) => {
            let last = shell.lines().last().unwrap_or_default();
            Err(format!("`{last}` did not print `{}`", prints.trim()))
        }
        Err(how) => Err(format!("{how}{}", output.last_lines())),
    }
}
