//! Every job on record, with what has become of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::layout::Folder;
use rbuild_plan::settings::Settings;

use super::scheduler::{self, Scheduler};
use super::{Job, JobPhase, JobResult, JobState};

/// In the order of submission, so each job comes after those that it waits for.
pub struct Ledger {
    pub jobs: Vec<(Job, JobState)>,
    /// The user's own jobs that are still in the queue, and can no longer do their work.
    doomed: Vec<usize>,
}

fn scheduler_of(job: &Job) -> Box<dyn Scheduler> {
    scheduler::of_kind(job.scheduler, &Default::default())
}

fn is_own(job: &Job) -> bool {
    job.user == rustix::process::getuid().as_raw()
}

fn numbered(folder: &Path, extension: Option<&str>) -> BTreeMap<u64, PathBuf> {
    let paths = files::entries(folder)
        .into_iter()
        .filter(|path| path.extension() == extension.map(AsRef::as_ref));
    paths
        .filter_map(|path| Some((path.file_stem()?.to_str()?.parse().ok()?, path)))
        .collect()
}

impl Ledger {
    pub fn folder(settings: &Settings) -> PathBuf {
        Folder::Jobs.under(&settings.base)
    }

    pub fn submissions(settings: &Settings) -> BTreeMap<u64, PathBuf> {
        numbered(&Self::folder(settings), None)
    }

    /// The queue is read before the results, so that a job which ends in between is not lost.
    pub fn read(settings: &Settings) -> Result<Self> {
        let submissions = Self::submissions(settings);
        let records = submissions
            .values()
            .flat_map(|folder| numbered(folder, Some("json")).into_values());
        // A record is withdrawn when the scheduler refuses its job.
        let jobs = records
            .filter_map(|path| Some(Job::read(&path)).filter(|_| path.exists()))
            .collect::<Result<Vec<_>>>()?;
        let is_open = |job: &&Job| {
            job.ending.is_none() && job.result().is_none_or(|result| result.signal.is_some())
        };
        let mut open: BTreeMap<_, Vec<&Job>> = BTreeMap::new();
        for job in jobs.iter().filter(is_open) {
            open.entry(job.scheduler).or_default().push(job);
        }
        let mut queue = HashMap::new();
        for jobs in open.values() {
            queue.extend(scheduler_of(jobs[0]).queue(jobs)?);
        }
        // Listing a folder makes NFS forget that a file in it was absent.
        submissions
            .values()
            .for_each(|folder| drop(std::fs::read_dir(folder)));

        let mut ledger = Self {
            jobs: Vec::new(),
            doomed: Vec::new(),
        };
        let mut positions: HashMap<PathBuf, usize> = HashMap::new();
        for mut job in jobs {
            let (id, listed) = queue.remove(&job.name).unzip();
            job.id = job.id.or(id);
            if job.id.is_none() && job.result().is_none() {
                continue;
            }
            let mut earlier = job
                .after
                .iter()
                .filter_map(|path| Some(&ledger.jobs[*positions.get(path)?]));
            let broken = earlier.find(|(_, state)| !state.stage.is_promising());
            let skipped = broken.map(|(earlier, state)| {
                JobPhase::Skipped.because(format!(
                    "{} {}: {}",
                    earlier.work, earlier.module, state.stage
                ))
            });
            let is_waiting = listed
                .as_ref()
                .is_some_and(|state| matches!(state.stage, JobPhase::Queued | JobPhase::Stuck));
            let state = judge(&job, listed, skipped);
            if is_waiting && !state.stage.is_promising() && is_own(&job) {
                ledger.doomed.push(ledger.jobs.len());
            }
            positions.insert(job.path.clone(), ledger.jobs.len());
            ledger.jobs.push((job, state));
        }
        Ok(ledger)
    }

    /// The newest job for each package and kind of work.
    pub fn latest(&self) -> Vec<&(Job, JobState)> {
        let mut seen = HashSet::new();
        let mut latest: Vec<_> = self
            .jobs
            .iter()
            .rev()
            .filter(|(job, _)| seen.insert(job.key()))
            .collect();
        latest.reverse();
        latest
    }

    /// Takes the jobs that would wait for ever out of the queue, and keeps the endings that the
    /// scheduler will forget. Other users' jobs are left to them.
    pub fn tidy(&mut self) -> Result<()> {
        let doomed = std::mem::take(&mut self.doomed);
        self.withdraw(&doomed, |state| match state.stage {
            JobPhase::Stuck => {
                JobPhase::Failed.because(format!("it could never start: {}", state.detail))
            }
            _ => state.clone(),
        })?;
        for (job, state) in &mut self.jobs {
            use JobPhase::{Cancelled, PreEmpted, Skipped, TimedOut};
            let is_forgettable = matches!(state.stage, Cancelled | TimedOut | PreEmpted | Skipped);
            if is_forgettable && job.ending.is_none() && is_own(job) {
                job.ending = Some(state.clone());
                job.save()?;
            }
        }
        Ok(())
    }

    /// Returns how many were in the queue.
    pub fn cancel(&mut self, is_selected: impl Fn(&Job) -> bool) -> Result<usize> {
        let is_chosen =
            |(job, state): &(Job, JobState)| state.stage.is_in_queue() && is_selected(job);
        let chosen = Vec::from_iter((0..self.jobs.len()).filter(|&at| is_chosen(&self.jobs[at])));
        self.withdraw(&chosen, |_| JobPhase::Cancelled.because(""))
            .map(|()| chosen.len())
    }

    /// Dependents go first, because Grid Engine releases them when what they wait for is deleted.
    fn withdraw(
        &mut self,
        positions: &[usize],
        ending: impl Fn(&JobState) -> JobState,
    ) -> Result<()> {
        let jobs: Vec<&Job> = positions
            .iter()
            .rev()
            .map(|&at| &self.jobs[at])
            .map(|(job, _)| job)
            .collect();
        for batch in jobs.chunk_by(|a, b| a.scheduler == b.scheduler) {
            let ids: Vec<&str> = batch.iter().filter_map(|job| job.id.as_deref()).collect();
            scheduler_of(batch[0]).cancel(&ids)?;
        }
        for &at in positions {
            let (job, state) = &mut self.jobs[at];
            *state = ending(state);
            job.ending = Some(state.clone());
            job.save()?;
        }
        Ok(())
    }

    /// The submissions that no job in the queue runs from or waits for.
    pub fn finished_submissions(&self, settings: &Settings) -> Vec<PathBuf> {
        let active = self
            .jobs
            .iter()
            .filter(|(_, state)| state.stage.is_in_queue());
        let needed: HashSet<&Path> = active
            .flat_map(|(job, _)| job.after.iter().chain([&job.path]))
            .map(|path| files::parent(path))
            .collect();
        let submissions = Self::submissions(settings).into_values();
        submissions
            .filter(|folder| !needed.contains(&**folder))
            .collect()
    }
}

/// `listed` is what the queue says, and `skipped` is the state that an earlier job's fate calls for.
fn judge(job: &Job, listed: Option<JobState>, skipped: Option<JobState>) -> JobState {
    let signal = match job.result() {
        Some(JobResult {
            state,
            signal: None,
        }) => return state,
        result => result.and_then(|result| result.signal),
    };
    if let Some(known) = job.ending.clone().or(skipped) {
        return known;
    }
    let stopped =
        signal.map(|signal| JobPhase::Failed.because(format!("it was stopped by signal {signal}")));
    let explained = listed.or_else(|| scheduler_of(job).ending(job, signal));
    match explained {
        Some(state) if state.stage != JobPhase::Vanished => state,
        explained => stopped.or(explained).unwrap_or(
            JobPhase::Vanished.because("the scheduler no longer knows it, and it left no result"),
        ),
    }
}
