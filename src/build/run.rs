//! The threads of one run: one for each package at work, and a few that fetch ahead of them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::RunMark;
use rbuild_plan::plan::{Goal, Item, ItemId, PerItem, Plan, Provided};

use super::commands::Jobserver;
use super::{GroupLocks, Observer, Options, Outcome, Status, package, sources};
use crate::fetch::Fetched;
use crate::process;
use crate::publish::Hold;
use crate::schedule::{Forecast, Job, Schedule};

const DOWNLOADS_AT_ONCE: usize = 4;
/// How long a finished package's job slot and holds are kept for the next. That may be waiting for a lock.
const KEPT_FOR_NEXT: Duration = Duration::from_millis(500);
const FORECAST_EVERY: Duration = Duration::from_secs(1);

/// What the threads of one run share.
pub struct Run<'a> {
    pub plan: &'a Plan<'a>,
    pub options: Options<'a>,
    pub observer: &'a dyn Observer,
    pub group_locks: &'a GroupLocks,
    pub jobserver: Jobserver,
    pub mark: RunMark,
    /// The members of groups whose builds an earlier run has left, and this one has taken up.
    pub taken_up: Mutex<BTreeSet<ItemId>>,
    provided: PerItem<OnceLock<Result<Provided>>>,
    kept_holds: Mutex<Vec<KeptHolds>>,
}

struct KeptHolds {
    since: Instant,
    _holds: Vec<Arc<Hold>>,
}

enum Event {
    Fetched(ItemId, Result<Vec<Fetched>>),
    Finished(ItemId, Box<Outcome>),
}

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A panic in a site's easyblock must fail its package, not leave the run waiting for it.
pub fn without_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::failure("its easyblock panicked")))
}

impl<'a> Run<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        options: Options<'a>,
        observer: &'a dyn Observer,
        group_locks: &'a GroupLocks,
    ) -> Result<Self> {
        Ok(Self {
            plan,
            options,
            observer,
            group_locks,
            jobserver: Jobserver::new(plan.settings.parallel)?,
            mark: RunMark::now(plan.settings.parallel),
            taken_up: Mutex::default(),
            provided: plan.per_item(OnceLock::new()),
            kept_holds: Mutex::default(),
        })
    }

    /// What an installed item offers. It is read once for the whole run.
    pub fn provided(&self, id: ItemId) -> Result<Provided> {
        self.provided[id]
            .get_or_init(|| Provided::actual(self.plan, id))
            .clone()
    }

    /// Keeps a finished package's holds for a moment, so that the next need not take them anew.
    pub fn keep_for_next(&self, holds: Vec<Arc<Hold>>) {
        lock(&self.kept_holds).push(KeptHolds {
            since: Instant::now(),
            _holds: holds,
        });
    }

    pub fn carry_out(self) -> PerItem<Outcome> {
        let builds = self
            .plan
            .ids()
            .filter(|&id| self.plan.items[id].task.builds());
        let to_fetch = Mutex::new(VecDeque::from_iter(builds));
        let next_to_fetch = || lock(&to_fetch).pop_front();
        let fetchers = lock(&to_fetch).len().min(DOWNLOADS_AT_ONCE);
        let run = &self;
        thread::scope(|scope| {
            let (events, inbox) = mpsc::channel();
            for _ in 0..fetchers {
                let events = events.clone();
                scope.spawn(move || {
                    while let Some(id) = next_to_fetch() {
                        let _ = events.send(Event::Fetched(id, sources::fetch(run, id)));
                    }
                });
            }
            let outcomes = run.supervise(scope, &events, &inbox);
            lock(&to_fetch).clear();
            outcomes
        })
    }

    fn schedule(&self, forecast: &Forecast) -> Schedule {
        let switches = self.options.switches;
        // A check changes nothing, so it neither waits for others nor stops them.
        let is_independent = self.plan.goal == Goal::SanityCheckOnly || switches.fetch_only;
        let job = |(item, seconds): (&Item, f64)| Job {
            seconds,
            after: item
                .dependency_ids()
                .filter(|_| !is_independent)
                .map(usize::from)
                .collect(),
            needs_sources: item.task.builds(),
        };
        let jobs = self
            .plan
            .items
            .iter()
            .zip(forecast.seconds())
            .map(job)
            .collect();
        Schedule::new(
            jobs,
            self.plan.settings.parallel,
            switches.keep_going || is_independent,
        )
    }

    fn supervise<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        events: &Sender<Event>,
        inbox: &Receiver<Event>,
    ) -> PerItem<Outcome> {
        let items = &self.plan.items;
        let only_fetches = self.options.switches.fetch_only;
        let before_its_turn = |item: &Item| Outcome {
            status: if item.task.is_idle() {
                Status::Done
            } else {
                Status::Skipped
            },
            ..Outcome::default()
        };
        let mut outcomes: PerItem<Outcome> = items.iter().map(before_its_turn).collect();
        let mut fetched = self.plan.per_item(Vec::new());
        let mut forecast = Forecast::new(self.plan);
        let mut next_forecast = Instant::now();
        let mut schedule = self.schedule(&forecast);
        let mut recent_starts = Vec::<Instant>::new();
        loop {
            if Instant::now() >= next_forecast && !only_fetches {
                self.observer.time_left(forecast.time_left());
                next_forecast = Instant::now() + FORECAST_EVERY;
            }
            if process::caught_signal().is_some() {
                schedule.stop();
            }

            while let Some(id) = schedule.start_next().map(ItemId::from) {
                if items[id].task.is_idle() {
                    schedule.finish(id.into(), true);
                } else if only_fetches {
                    outcomes[id].status = Status::Planned;
                    schedule.finish(id.into(), true);
                } else {
                    forecast.start(id);
                    recent_starts.push(Instant::now());
                    let events = events.clone();
                    let sources = std::mem::take(&mut fetched[id]);
                    scope.spawn(move || {
                        events.send(Event::Finished(id, self.work_on(id, &sources).into()))
                    });
                }
            }
            recent_starts.retain(|start| start.elapsed() < KEPT_FOR_NEXT);
            lock(&self.kept_holds).retain(|kept| kept.since.elapsed() < KEPT_FOR_NEXT);
            self.jobserver.keep_reserved(recent_starts.len());
            if schedule.is_over() {
                self.observer.time_left(None);
                return outcomes;
            }

            let (id, outcome) = match inbox.recv_timeout(process::POLL) {
                Ok(Event::Fetched(id, Ok(sources))) => {
                    fetched[id] = sources;
                    schedule.sources_arrived(id.into());
                    continue;
                }
                Ok(Event::Fetched(id, Err(error))) => (
                    id,
                    Outcome {
                        status: Status::Failed(error),
                        ..Outcome::default()
                    },
                ),
                Ok(Event::Finished(id, outcome)) => (id, *outcome),
                Err(_) => continue,
            };
            forecast.end(id);
            self.observer.finished(id, &outcome);
            schedule.finish(id.into(), matches!(outcome.status, Status::Done));
            outcomes[id] = outcome;
        }
    }

    fn work_on(&self, id: ItemId, sources: &[Fetched]) -> Outcome {
        let started = Instant::now();
        let mut outcome = Outcome::default();
        let result = without_panic(|| package::carry_out(self, id, sources, &mut outcome));
        Outcome {
            status: result.map_or_else(Status::Failed, |()| Status::Done),
            time: started.elapsed(),
            run: Some(self.mark),
            ..outcome
        }
    }
}
