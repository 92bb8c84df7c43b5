//! When to interrupt a ninja, so that it goes on with another number of jobs.
//!
//! ninja's number is fixed at its start. From release 1.13 on it could join a jobserver, but only
//! one in a form that stops any make before 4.4 which it starts. An interruption loses the jobs that
//! are running, so it has to wait until the wrong number has cost as much as that.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::share::Share;

/// Giving slots back makes the run no faster, only fairer.
const PATIENCE_WITH_SURPLUS: u32 = 4;
const SHORTEST_RUN: Duration = Duration::from_millis(500);

pub(super) struct Ninja {
    pub pid: i32,
    jobs: usize,
    started: Instant,
    last_look: Instant,
    /// Since when each of its children has been seen.
    running: BTreeMap<String, Instant>,
    /// The time of the slots that it should have had, or given back.
    misspent: Duration,
}

pub(super) enum Change {
    Grow,
    Shrink,
}

impl Ninja {
    pub fn new(pid: i32, jobs: usize) -> Self {
        let now = Instant::now();
        Self {
            pid,
            jobs,
            started: now,
            last_look: now,
            running: BTreeMap::new(),
            misspent: Duration::ZERO,
        }
    }

    fn look_at_children(&mut self) {
        let listed = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid));
        let since = |child: &str| {
            (
                child.into(),
                *self.running.get(child).unwrap_or(&self.last_look),
            )
        };
        self.running = listed
            .unwrap_or_default()
            .split_whitespace()
            .map(since)
            .collect();
    }

    pub fn review(&mut self, share: &Share) -> Option<Change> {
        let passed = self.last_look.elapsed();
        self.last_look += passed;
        self.look_at_children();
        if self.running.len() < self.jobs {
            // It has no use for more, and its last jobs are often the longest.
            share.keep(self.jobs);
            return None;
        }
        share.gather();
        let (change, slots, patience) = match share.is_in_the_way() {
            true => (
                Change::Shrink,
                self.jobs.saturating_sub(share.fair_part()),
                PATIENCE_WITH_SURPLUS,
            ),
            false => (
                Change::Grow,
                share.within_reach().saturating_sub(self.jobs),
                1,
            ),
        };
        self.misspent = if slots == 0 {
            Duration::ZERO
        } else {
            self.misspent + passed * slots as u32
        };
        let at_stake: Duration = self.running.values().map(Instant::elapsed).sum();
        let is_due = slots > 0 && self.misspent >= at_stake * patience;
        (is_due && self.started.elapsed() >= SHORTEST_RUN).then_some(change)
    }
}
