//! What rbuild prints: results on standard output, progress and errors on standard error.

pub mod bench;
pub mod benchmark;
pub mod commands;
pub mod coverage;
pub mod graph;
pub mod jobs;
pub mod json;
pub mod outcome;
mod progress;
pub mod text;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

pub use progress::Progress;

use crate::build::Outcome;
use crate::error::count;
use crate::plan::Task;
use crate::secrets;
use crate::tree::CheckStatus;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

/// A reader that has gone, as after `| head`, is no reason to stop a build or to panic.
pub fn print(line: impl Display) {
    let _ = writeln!(io::stdout(), "{}", secrets::hide(&line.to_string()));
}

pub fn print_aside(line: impl Display) {
    let _ = io::stderr().write_all(secrets::hide(&format!("{line}\n")).as_bytes());
}

/// The columns in `numbers` are aligned to the right.
fn table(rows: &[Vec<String>], numbers: std::ops::Range<usize>) {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match cell
            .replace(char::is_control, " ")
        {
            cell if numbers.contains(&column) => format!("{cell:>width$}"),
            cell => format!("{cell:<width$}"),
        });
        print(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// With four significant digits, or all of those before the point.
pub fn figure(value: f64) -> String {
    let before_point = if value == 0.0 { 1.0 } else { value.abs().log10().floor() + 1.0 };
    format!("{value:.*}", (4.0 - before_point).clamp(0.0, 15.0) as usize)
}

/// The contract's word for a task.
fn action(task: Task) -> &'static str {
    match task {
        Task::External => "external",
        Task::Keep => "keep",
        Task::Build => "build",
        Task::Restore => "restore",
        Task::Module | Task::Check => "check",
    }
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1} s", time.as_secs_f64()),
        seconds => format!("{} min {:02} s", seconds / 60, seconds % 60),
    }
}

/// The same for a time that was read from a file.
pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// What was done to a package that ended well, in a few words.
fn achievement(task: Task, outcome: &Outcome) -> String {
    let with = |status| outcome.checks.iter().filter(|check| check.status == status).count();
    let mut parts = vec![match task {
        Task::External => return "external".into(),
        _ if outcome.was_found_installed => return "already installed, by another run".into(),
        Task::Keep => return "already installed".into(),
        Task::Build => format!("installed in {}", duration(outcome.time)),
        Task::Restore => format!("restored in {}", duration(outcome.time)),
        Task::Module => "module written".into(),
        Task::Check => "checked".into(),
    }];
    parts.push(format!("{} passed", count(with(CheckStatus::Pass), "check")));
    parts
        .extend(Some(with(CheckStatus::NotRun)).filter(|&n| n > 0).map(|n| format!("{n} not run")));
    parts.extend(outcome.tests_failed.then(|| "its own tests FAILED".into()));
    parts.join(", ")
}
