//! What rbuild prints: results on standard output, progress and errors on standard error.
//!
//! An operation returns an [`Answer`], and the [`Printer`] makes text or JSON of it. The keys of the
//! JSON are a contract: more may be added, and none may go or change its meaning.

pub mod bandwidths;
mod commands;
mod environment_script;
mod listing;
pub mod notes;
pub mod outcome;
mod package;
mod progress;
pub mod remedy;

pub use environment_script::environment_script;
pub use listing::{Listing, Packages, PlanView};
pub use progress::Progress;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use rbuild_model::error::{Error, count};
use rbuild_model::receipt::CheckStatus;
use rbuild_plan::plan::Method;
use rbuild_plan::plan::Task;
use serde::Serialize;

use crate::build::Outcome;
use crate::secrets;
use package::PackageEntry;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

/// The result of an operation.
pub trait Answer: Serialize {
    /// What is left to say to people, after all that was told on the way.
    fn print_text(&self, _: Verbosity) {}

    fn exit_code(&self) -> u8 {
        0
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Printer {
    pub is_json: bool,
    pub verbosity: Verbosity,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    format: u32,
    #[serde(flatten)]
    answer: &'a T,
}

/// The answer of an operation that ended before it had a result.
#[derive(Serialize)]
struct Refusal<'a> {
    packages: [PackageEntry; 0],
    error: &'a Error,
}

impl Answer for Refusal<'_> {}

impl Printer {
    /// Prints the whole result, and returns the exit status.
    pub fn conclude(self, answer: &impl Answer) -> u8 {
        match self
            .is_json
            .then(|| serde_json::to_string(&Envelope { format: 1, answer }))
        {
            None => answer.print_text(self.verbosity),
            Some(Ok(document)) => print(document),
            Some(Err(cause)) => return self.refuse(&Error::failure(cause.to_string())),
        }
        answer.exit_code()
    }

    pub fn refuse(self, error: &Error) -> u8 {
        print_aside(error);
        self.conclude_with(error)
    }

    /// For an error that has been told already.
    pub fn conclude_with(self, error: &Error) -> u8 {
        self.conclude(&Refusal {
            packages: [],
            error,
        })
        .max(error.exit_code())
    }

    /// Prints a part of the result at once. JSON waits for the whole.
    pub fn show(self, part: &impl Answer) {
        if !self.is_json {
            part.print_text(self.verbosity);
        }
    }

    /// Prints a line of the answer, unless `--quiet` is given.
    pub fn tell(self, line: impl Display) {
        if !self.is_json && self.verbosity > Verbosity::Quiet {
            print(line);
        }
    }

    /// A line that is no part of the result, and that `--quiet` leaves out.
    pub fn remark(self, line: impl Display) {
        if self.verbosity > Verbosity::Quiet {
            print_aside(line);
        }
    }
}

/// A reader that has gone, as after `| head`, is no reason to stop a build or to panic.
pub fn print(line: impl Display) {
    let _ = writeln!(
        io::stdout(),
        "{}",
        secrets::hide_on_terminal(&line.to_string())
    );
}

pub fn print_aside(line: impl Display) {
    let _ = io::stderr().write_all(secrets::hide_on_terminal(&format!("{line}\n")).as_bytes());
}

/// The columns in `numbers` are aligned to the right.
pub fn table(
    header: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
    numbers: std::ops::Range<usize>,
) {
    let header = header.iter().map(|&name| name.into()).collect();
    let rows: Vec<Vec<String>> = [header].into_iter().chain(rows).collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in &rows {
        let cells = row
            .iter()
            .zip(&widths)
            .enumerate()
            .map(
                |(column, (cell, &width))| match cell.replace(char::is_control, " ") {
                    cell if numbers.contains(&column) => format!("{cell:>width$}"),
                    cell => format!("{cell:<width$}"),
                },
            );
        print(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// A spreadsheet would take some characters for the start of a formula.
pub fn csv_text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{cell}")
    } else {
        cell.into()
    }
}

/// With four significant digits, or all of those before the point.
pub fn figure(value: f64) -> String {
    let before_point = if value == 0.0 {
        1.0
    } else {
        value.abs().log10().floor() + 1.0
    };
    format!("{value:.*}", (4.0 - before_point).clamp(0.0, 15.0) as usize)
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1} s", time.as_secs_f64()),
        seconds => format!("{} min {:02} s", seconds / 60, seconds % 60),
    }
}

/// A time in words, from seconds that were read from a file.
pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// What was done to a package that ended well, in a few words.
fn achievement(task: &Task, outcome: &Outcome) -> String {
    let with = |status| {
        outcome
            .checks
            .iter()
            .filter(|check| check.status == status)
            .count()
    };
    let mut parts = vec![match task {
        Task::External => return "external".into(),
        _ if outcome.was_found_installed => return "already installed, by another run".into(),
        Task::Keep => return "already installed".into(),
        Task::Install(Method::Restore(_)) => format!("restored in {}", duration(outcome.time)),
        Task::Install(_) if outcome.is_held => format!("built in {}", duration(outcome.time)),
        Task::Install(_) => format!("installed in {}", duration(outcome.time)),
        Task::Module => "module written".into(),
        Task::Check | Task::Accept => "checked".into(),
    }];
    parts.push(format!(
        "{} passed",
        count(with(CheckStatus::Pass), "check")
    ));
    parts.extend(
        Some(with(CheckStatus::NotRun))
            .filter(|&n| n > 0)
            .map(|n| format!("{n} not run")),
    );
    parts.extend(outcome.tests_failed.then(|| "its own tests FAILED".into()));
    parts.join(", ")
}
