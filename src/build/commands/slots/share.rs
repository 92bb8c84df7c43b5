//! The slots of a program that is told a number of jobs.

use std::time::{Duration, Instant};

use super::jobserver::{Claim, Jobserver, Ledger};
use crate::process;

/// How long a program whose number is final waits for running jobs to make room for its fair part.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(30);
pub(super) const GLANCE: Duration = Duration::from_millis(10);

pub struct Share<'a> {
    jobserver: &'a Jobserver,
    key: u64,
    most: usize,
}

impl<'a> Share<'a> {
    /// It starts with no slot but the package's own.
    pub(super) fn new(jobserver: &'a Jobserver, most: usize, can_shrink: bool) -> Self {
        let mut ledger = jobserver.ledger();
        let key = ledger
            .claims
            .last_key_value()
            .map_or(0, |(last, _)| last + 1);
        ledger.claims.insert(
            key,
            Claim {
                can_shrink,
                ..Claim::default()
            },
        );
        Self {
            jobserver,
            key,
            most: most.clamp(1, jobserver.size()),
        }
    }

    /// Waits for its fair part, and takes all that is free besides.
    pub(super) fn for_good(jobserver: &'a Jobserver, most: usize) -> Self {
        let share = Self::new(jobserver, most, false);
        let since = Instant::now();
        while !share.gather() && since.elapsed() < LONG_WAIT && process::caught_signal().is_none() {
            std::thread::sleep(GLANCE);
        }
        share.settle();
        share
    }

    fn with_claim<T>(&self, ledger: &mut Ledger, change: impl FnOnce(&mut Claim) -> T) -> T {
        change(ledger.claims.entry(self.key).or_default())
    }

    pub(super) fn jobs(&self) -> usize {
        self.with_claim(&mut self.jobserver.ledger(), |claim| claim.held + 1)
    }

    pub(super) fn fair_part(&self) -> usize {
        self.jobserver
            .fair_part(&self.jobserver.ledger())
            .min(self.most)
    }

    /// What it has, with what is free and it could bear.
    pub(super) fn within_reach(&self) -> usize {
        (self.jobs() + self.jobserver.free()).min(self.most)
    }

    /// Claims its fair part. True if it has that, or if nobody is going to give any back.
    pub(super) fn gather(&self) -> bool {
        let fair = self.fair_part();
        let ledger = &mut self.jobserver.ledger();
        let has_enough = self.with_claim(ledger, |claim| {
            claim.wanted = claim.held.max(fair - 1);
            claim.held += self.jobserver.take(claim.wanted - claim.held);
            claim.held == claim.wanted
        });
        let has_surplus = |claim: &Claim| claim.can_shrink && is_surplus(claim.held + 1, fair);
        has_enough || (ledger.drawing == 0 && !ledger.claims.values().any(has_surplus))
    }

    /// Takes what is free, and claims no more. Returns its jobs.
    pub(super) fn settle(&self) -> usize {
        self.with_claim(&mut self.jobserver.ledger(), |claim| {
            claim.held += self.jobserver.take(self.most - 1 - claim.held);
            claim.wanted = claim.held;
            claim.held + 1
        })
    }

    /// Gives back all but those for `jobs`.
    pub(super) fn keep(&self, jobs: usize) {
        let ledger = &mut self.jobserver.ledger();
        let spare = self.with_claim(ledger, |claim| {
            let spare = (claim.held + 1).saturating_sub(jobs);
            claim.held -= spare;
            claim.wanted = claim.held;
            spare
        });
        self.jobserver.put(ledger, spare);
    }

    /// Whether it has far more than its part while others go short.
    pub(super) fn is_in_the_way(&self) -> bool {
        let has_surplus = is_surplus(self.jobs(), self.fair_part());
        let ledger = self.jobserver.ledger();
        let is_short = |claim: &Claim| claim.wanted > claim.held;
        let may_want = ledger.waiting + ledger.drawing > 0 && self.jobserver.free() == 0;
        has_surplus && (may_want || ledger.claims.values().any(is_short))
    }
}

fn is_surplus(jobs: usize, fair: usize) -> bool {
    jobs > fair + fair / 2
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let ledger = &mut self.jobserver.ledger();
        let held = ledger
            .claims
            .remove(&self.key)
            .map_or(0, |claim| claim.held);
        self.jobserver.put(ledger, held);
    }
}
