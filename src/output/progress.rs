//! A live line per package on a terminal, and plain lines anywhere else.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use rbuild_model::error::Error;
use rbuild_model::receipt::CheckResult;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::Plan;
use rbuild_plan::settings::Layer;

use super::{Verbosity, achievement, outcome, print_aside, remedy};
use crate::build::{Observer, Outcome, Status};
use crate::schedule::TimeLeft;

pub struct Progress<'a> {
    plan: &'a Plan<'a>,
    verbosity: Verbosity,
    /// The settings that were given as flags, which a printed remedy has to repeat.
    given: Option<&'a Layer>,
    live: Option<MultiProgress>,
    lines: Mutex<HashMap<ItemId, ProgressBar>>,
    /// On a terminal, the line under all others.
    forecast: Mutex<Option<ProgressBar>>,
    /// Elsewhere the time left is told at the start, and again after a package has ended.
    owes_forecast: AtomicBool,
}

impl<'a> Progress<'a> {
    pub fn new(plan: &'a Plan, verbosity: Verbosity) -> Self {
        let can_draw = io::stderr().is_terminal() && verbosity > Verbosity::Quiet;
        let live = can_draw
            .then(MultiProgress::new)
            .filter(|live| !live.is_hidden());
        Self {
            plan,
            verbosity,
            given: None,
            live,
            lines: Mutex::default(),
            forecast: Mutex::default(),
            owes_forecast: true.into(),
        }
    }

    pub fn under_flags(self, given: &'a Layer) -> Self {
        Self {
            given: Some(given),
            ..self
        }
    }

    fn with_whole_remedy(&self, error: Error) -> Error {
        let group = Vec::from_iter(
            self.plan
                .settings
                .host_group
                .iter()
                .map(ToString::to_string),
        );
        match self.given {
            Some(given) => remedy::completed(error, given, &group, None),
            None => error,
        }
    }

    fn label(&self, id: ItemId) -> String {
        self.plan.items[id].package.label()
    }

    fn say(&self, text: String) {
        match &self.live {
            Some(live) => live.suspend(|| print_aside(text)),
            None => print_aside(text),
        }
    }
}

fn erase(live: &MultiProgress, line: &ProgressBar) {
    line.finish_and_clear();
    live.remove(line);
}

fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 0..100 => format!("{seconds} s"),
        seconds @ 100..6000 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

impl Observer for Progress<'_> {
    fn activity(&self, id: ItemId, what: &str) {
        let text = format!("{}: {what}", self.label(id));
        let Some(live) = &self.live else {
            if self.verbosity > Verbosity::Quiet {
                print_aside(text);
            }
            return;
        };
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        let position = lines.len();
        let line = lines.entry(id).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner:.cyan} {elapsed_precise} {wide_msg}");
            let line = live.insert(
                position,
                ProgressBar::new_spinner()
                    .with_style(style.unwrap_or(ProgressStyle::default_spinner())),
            );
            line.enable_steady_tick(Duration::from_millis(200));
            line
        });
        line.set_message(text);
    }

    fn notice(&self, id: ItemId, what: &str) {
        if self.verbosity > Verbosity::Quiet {
            self.say(format!("{}: {what}", self.label(id)));
        }
    }

    fn warning(&self, id: ItemId, what: &str) {
        self.say(format!("warning: {}: {what}", self.label(id)));
    }

    fn command(&self, id: ItemId, command: &str) {
        if self.verbosity == Verbosity::Verbose {
            self.say(format!("{}: $ {command}", self.label(id)));
        }
    }

    fn checked(&self, id: ItemId, check: &CheckResult) {
        if self.verbosity == Verbosity::Verbose {
            self.say(outcome::live_line(&self.label(id), check));
        }
    }

    fn idle(&self, id: ItemId) {
        let line = self
            .lines
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&id);
        if let Some((live, line)) = self.live.as_ref().zip(line) {
            erase(live, &line);
        }
    }

    fn time_left(&self, left: Option<TimeLeft>) {
        let text = left.map(|left| match left {
            TimeLeft::About(time) => format!("about {} left, by earlier builds", roughly(time)),
            TimeLeft::AtLeast(time) => {
                format!(
                    "at least {} left; some packages are new here",
                    roughly(time)
                )
            }
        });
        let Some(live) = &self.live else {
            let is_due = self.verbosity > Verbosity::Quiet
                && self.owes_forecast.swap(false, Ordering::Relaxed);
            return text.filter(|_| is_due).into_iter().for_each(print_aside);
        };
        let mut line = self.forecast.lock().unwrap_or_else(PoisonError::into_inner);
        let new_line = || {
            let style = ProgressStyle::with_template("  {wide_msg:.dim}");
            live.add(
                ProgressBar::no_length()
                    .with_style(style.unwrap_or(ProgressStyle::default_spinner())),
            )
        };
        match text {
            Some(text) => line.get_or_insert_with(new_line).set_message(text),
            None => line.take().iter().for_each(|line| erase(live, line)),
        }
    }

    fn finished(&self, id: ItemId, outcome: &Outcome) {
        self.owes_forecast.store(true, Ordering::Relaxed);
        self.idle(id);
        let label = self.label(id);
        match &outcome.status {
            Status::Failed(error) => self.say(
                self.with_whole_remedy(error.clone())
                    .about(label)
                    .to_string(),
            ),
            _ if self.verbosity == Verbosity::Quiet => {}
            _ => self.say(format!(
                "{label}: {}",
                achievement(&self.plan.items[id].task, outcome)
            )),
        }
    }
}
