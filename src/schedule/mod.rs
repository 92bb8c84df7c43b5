//! Which package starts next: a state machine, with no threads or processes in it.
//!
//! [`crate::build`] asks a [`Schedule`] for work, and tells it what has ended. The longest chain goes
//! first, by the times in a [`Forecast`]. That takes each `cost` from earlier receipts, and `replay`
//! runs them through the same machine to estimate the time left.

mod cost;
mod forecast;
mod replay;

pub use forecast::{Forecast, TimeLeft};

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

/// One package. It may only come after jobs with lower numbers.
#[derive(Debug, Clone)]
pub struct Job {
    pub after: Vec<usize>,
    pub needs_sources: bool,
    /// How long it is expected to take.
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Turn {
    /// For this many dependencies and sources.
    Waiting(usize),
    Running,
    Ended,
}

pub struct Schedule {
    turns: Vec<Turn>,
    dependents: Vec<Vec<usize>>,
    /// The time of each job and of the longest chain that waits for it.
    chain: Vec<Duration>,
    ready: BinaryHeap<(Duration, Reverse<usize>)>,
    waiting: usize,
    running: usize,
    limit: usize,
    keep_going: bool,
    stopped: bool,
}

impl Schedule {
    pub fn new(jobs: Vec<Job>, limit: usize, keep_going: bool) -> Self {
        let mut dependents = vec![Vec::new(); jobs.len()];
        let mut chain = vec![Duration::ZERO; jobs.len()];
        for (index, job) in jobs.iter().enumerate().rev() {
            let duration = Duration::try_from_secs_f64(job.seconds).unwrap_or_default();
            chain[index] = chain[index].saturating_add(duration);
            for &earlier in &job.after {
                dependents[earlier].push(index);
                chain[earlier] = chain[earlier].max(chain[index]);
            }
        }
        let turns: Vec<Turn> = jobs
            .iter()
            .map(|job| Turn::Waiting(job.after.len() + usize::from(job.needs_sources)))
            .collect();
        let free = (0..jobs.len()).filter(|&index| turns[index] == Turn::Waiting(0));
        let ready = free.map(|index| (chain[index], Reverse(index))).collect();
        Self {
            turns,
            dependents,
            chain,
            ready,
            waiting: jobs.len(),
            running: 0,
            limit,
            keep_going,
            stopped: false,
        }
    }

    pub fn start_next(&mut self) -> Option<usize> {
        if self.stopped || self.running == self.limit {
            return None;
        }
        let (_, Reverse(index)) = self.ready.pop()?;
        self.turns[index] = Turn::Running;
        self.waiting -= 1;
        self.running += 1;
        Some(index)
    }

    pub fn sources_arrived(&mut self, index: usize) {
        self.release(index);
    }

    /// Ends a running job, or a waiting one whose sources cannot be had.
    pub fn finish(&mut self, index: usize, succeeded: bool) {
        self.end(index);
        let mut affected = std::mem::take(&mut self.dependents[index]);
        if succeeded {
            return affected
                .into_iter()
                .for_each(|dependent| self.release(dependent));
        }
        self.stopped |= !self.keep_going;
        while let Some(dependent) = affected.pop() {
            self.end(dependent);
            affected.append(&mut self.dependents[dependent]);
        }
    }

    /// Lets the running jobs end, and starts no more.
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    pub fn is_over(&self) -> bool {
        self.running == 0 && (self.stopped || self.waiting == 0)
    }

    fn release(&mut self, index: usize) {
        if let Turn::Waiting(count) = &mut self.turns[index] {
            *count -= 1;
            if *count == 0 {
                self.ready.push((self.chain[index], Reverse(index)));
            }
        }
    }

    fn end(&mut self, index: usize) {
        match std::mem::replace(&mut self.turns[index], Turn::Ended) {
            Turn::Waiting(_) => self.waiting -= 1,
            Turn::Running => self.running -= 1,
            Turn::Ended => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn jobs(after: &[&[usize]]) -> Vec<Job> {
        after
            .iter()
            .map(|after| Job {
                after: after.to_vec(),
                needs_sources: false,
                seconds: 1.0,
            })
            .collect()
    }

    #[test]
    fn the_longest_chain_starts_first() {
        let mut schedule = Schedule::new(jobs(&[&[], &[], &[1], &[2]]), 1, false);
        assert_eq!(schedule.start_next(), Some(1));
        assert_eq!(schedule.start_next(), None);
    }

    #[test]
    fn one_long_job_goes_before_a_chain_of_short_ones() {
        let mut jobs = jobs(&[&[], &[0], &[1], &[]]);
        jobs[3].seconds = 3.5;
        assert_eq!(Schedule::new(jobs, 1, false).start_next(), Some(3));
    }

    #[test]
    fn a_failure_lets_running_jobs_end_and_starts_no_more() {
        let mut schedule = Schedule::new(jobs(&[&[], &[], &[]]), 2, false);
        assert_eq!(
            [schedule.start_next(), schedule.start_next()],
            [Some(0), Some(1)]
        );
        schedule.finish(0, false);
        assert_eq!((schedule.start_next(), schedule.is_over()), (None, false));
        schedule.finish(1, true);
        assert!(schedule.is_over());
    }

    proptest! {
        #[test]
        fn keep_going_runs_exactly_the_jobs_whose_dependencies_succeed(
            rows in prop::collection::vec((any::<u16>(), prop::bool::weighted(0.8)), 1..12),
            limit in 1usize..4,
            picks in prop::collection::vec(any::<usize>(), 24),
        ) {
            let after = |index: usize| (0..index).filter(|bit| rows[index].0 >> bit & 1 == 1).collect::<Vec<_>>();
            let jobs = (0..rows.len()).map(|index| Job { after: after(index), needs_sources: true, seconds: 1.0 });
            let mut schedule = Schedule::new(jobs.collect(), limit, true);
            // Each pending event is a job's sources arriving (false) or the job ending (true).
            let mut pending: Vec<(usize, bool)> = (0..rows.len()).map(|index| (index, false)).collect();
            let (mut started, mut succeeded) = (vec![false; rows.len()], vec![false; rows.len()]);
            for pick in picks {
                if schedule.is_over() {
                    break;
                }
                match pending.remove(pick % pending.len()) {
                    (index, false) => schedule.sources_arrived(index),
                    (index, true) => {
                        succeeded[index] = rows[index].1;
                        schedule.finish(index, rows[index].1);
                    }
                }
                while let Some(index) = schedule.start_next() {
                    prop_assert!(!started[index] && !pending.contains(&(index, false)));
                    prop_assert!(after(index).iter().all(|&earlier| succeeded[earlier]));
                    started[index] = true;
                    pending.push((index, true));
                }
                prop_assert!(pending.iter().filter(|event| event.1).count() <= limit);
            }
            prop_assert!(schedule.is_over());
            for (index, started) in started.into_iter().enumerate() {
                prop_assert_eq!(started, after(index).iter().all(|&earlier| succeeded[earlier]));
            }
        }
    }
}
