//! A live line per package on a terminal, and plain lines anywhere else.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{Verbosity, achievement, print_aside};
use crate::build::{Observer, Outcome, Status};
use crate::plan::Plan;

pub struct Progress<'a> {
    plan: &'a Plan<'a>,
    verbosity: Verbosity,
    live: Option<MultiProgress>,
    lines: Mutex<HashMap<usize, ProgressBar>>,
}

impl<'a> Progress<'a> {
    pub fn new(plan: &'a Plan, verbosity: Verbosity) -> Self {
        let can_draw = io::stderr().is_terminal() && verbosity > Verbosity::Quiet;
        let live = can_draw.then(MultiProgress::new).filter(|live| !live.is_hidden());
        Self { plan, verbosity, live, lines: Mutex::default() }
    }

    fn label(&self, index: usize) -> String {
        self.plan.items[index].package.label()
    }

    fn say(&self, text: String) {
        match &self.live {
            Some(live) => live.suspend(|| print_aside(text)),
            None => print_aside(text),
        }
    }
}

impl Observer for Progress<'_> {
    fn activity(&self, index: usize, what: &str) {
        let text = format!("{}: {what}", self.label(index));
        let Some(live) = &self.live else {
            if self.verbosity > Verbosity::Quiet {
                print_aside(text);
            }
            return;
        };
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        let line = lines.entry(index).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner:.cyan} {elapsed_precise} {wide_msg}");
            let line = live.add(
                ProgressBar::new_spinner()
                    .with_style(style.unwrap_or(ProgressStyle::default_spinner())),
            );
            line.enable_steady_tick(Duration::from_millis(200));
            line
        });
        line.set_message(text);
    }

    fn notice(&self, index: usize, what: &str) {
        if self.verbosity > Verbosity::Quiet {
            self.say(format!("{}: {what}", self.label(index)));
        }
    }

    fn command(&self, index: usize, command: &str) {
        if self.verbosity == Verbosity::Verbose {
            self.say(format!("{}: $ {command}", self.label(index)));
        }
    }

    fn idle(&self, index: usize) {
        let line = self.lines.lock().unwrap_or_else(PoisonError::into_inner).remove(&index);
        if let Some((live, line)) = self.live.as_ref().zip(line) {
            line.finish_and_clear();
            live.remove(&line);
        }
    }

    fn finished(&self, index: usize, outcome: &Outcome) {
        self.idle(index);
        let label = self.label(index);
        match &outcome.status {
            Status::Failed(error) => self.say(error.clone().about(label).to_string()),
            _ if self.verbosity == Verbosity::Quiet => {}
            _ => {
                self.say(format!("{label}: {}", achievement(self.plan.items[index].task, outcome)))
            }
        }
    }
}
