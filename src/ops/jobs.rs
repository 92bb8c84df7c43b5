//! `rbuild job`: the state of batch jobs, waiting for them, their logs, and cancelling them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rbuild_model::error::{Error, Result, count};
use rbuild_model::files;
use rbuild_model::spec::Name;
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::Tree;
use serde::Serialize;
use serde_json::{Value, json};

use super::Invocation;
use super::debugging::{LogFile, print_log};
use crate::jobs::{Job, JobPhase, JobState, Ledger, Work};
use crate::output::{Answer, Verbosity, print_aside, table};
use crate::publish::Lock;
use crate::stack;

/// The scheduler is asked ever more rarely, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long a scheduler may fail to answer before waiting is given up.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Serialize)]
pub struct JobEntry {
    id: Option<String>,
    name: String,
    work: String,
    module: String,
    host_group: Option<Name>,
    runs_on: Option<Name>,
    nodes: usize,
    state: Value,
    detail: String,
    submitted_at: String,
    log: String,
    #[serde(flatten)]
    pub sent: Option<Sent>,
}

/// What the scheduler gets for a new job.
#[derive(Serialize)]
pub struct Sent {
    pub command: Vec<String>,
    pub script: String,
}

impl JobEntry {
    pub fn new(job: &Job, state: Value, detail: &str) -> Self {
        let Job {
            id,
            name,
            module,
            host_group,
            runs_on,
            submitted_at,
            ..
        } = job.clone();
        let work = job.work.to_string();
        let nodes = job.size.nodes;
        let log = job.log().display().to_string();
        let detail = detail.into();
        let sent = None;
        Self {
            id,
            name,
            work,
            module,
            host_group,
            runs_on,
            nodes,
            state,
            detail,
            submitted_at,
            log,
            sent,
        }
    }
}

#[derive(Serialize)]
pub struct Jobs {
    #[serde(serialize_with = "as_entries")]
    jobs: Vec<(Job, JobState)>,
    #[serde(skip)]
    folder: PathBuf,
    /// Whether they were waited for, and so have to have succeeded.
    #[serde(skip)]
    have_ended: bool,
}

fn as_entries<S: serde::Serializer>(
    jobs: &[(Job, JobState)],
    to: S,
) -> std::result::Result<S::Ok, S::Error> {
    to.collect_seq(
        jobs.iter()
            .map(|(job, state)| JobEntry::new(job, json!(state.stage), &state.detail)),
    )
}

/// The group whose tree it works on, and where it runs if that is another.
pub fn hosts(job: &Job) -> String {
    let group = job.host_group.as_deref().unwrap_or("-");
    let elsewhere = job
        .runs_on
        .as_ref()
        .filter(|name| ***name != *group)
        .map(|name| format!(" (on {name})"));
    let nodes = (job.size.nodes > 1).then(|| format!(" ({} nodes)", job.size.nodes));
    format!(
        "{group}{}{}",
        elsewhere.unwrap_or_default(),
        nodes.unwrap_or_default()
    )
}

impl Answer for Jobs {
    fn print_text(&self, _: Verbosity) {
        if self.jobs.is_empty() {
            return print_aside(format!("no job is on record in {}", self.folder.display()));
        }
        let rows = self.jobs.iter().map(|(job, JobState { stage, detail })| {
            let id = job.id.clone().unwrap_or_default();
            vec![
                id,
                job.work.to_string(),
                job.module.clone(),
                hosts(job),
                stage.to_string(),
                detail.clone(),
            ]
        });
        table(
            &["job", "work", "module", "host group", "state", ""],
            rows,
            0..1,
        );
        if let Some(job) = self.failures().find(|job| job.log().exists()) {
            let name = job.id.as_deref().unwrap_or(&job.module);
            print_aside(format!("help: `rbuild job log {name}` shows what happened"));
        }
    }

    fn exit_code(&self) -> u8 {
        self.failures().next().is_some().into()
    }
}

impl Jobs {
    fn failures(&self) -> impl Iterator<Item = &Job> {
        let failed = self
            .jobs
            .iter()
            .filter(|(_, state)| self.have_ended && state.stage != JobPhase::Done);
        failed.map(|(job, _)| job)
    }
}

#[derive(Serialize)]
pub struct Removed {
    removed: Vec<String>,
}

impl Answer for Removed {}

/// The jobs that a command is about.
pub struct Queue<'a> {
    asked: &'a Invocation,
    settings: Settings,
    words: &'a [String],
    at_start: Ledger,
}

fn is_called(job: &Job, word: &str) -> bool {
    [
        &*job.module,
        job.module.split('/').next().unwrap_or_default(),
        job.id.as_deref().unwrap_or_default(),
    ]
    .iter()
    .any(|field| field.eq_ignore_ascii_case(word))
}

fn read(asked: &Invocation, settings: &Settings) -> Result<Ledger> {
    let mut ledger = Ledger::read(settings)?;
    if !asked.dry_run {
        ledger.tidy()?;
    }
    Ok(ledger)
}

impl<'a> Queue<'a> {
    /// `words` are packages' names, their modules, or jobs' numbers. None means all.
    pub fn open(asked: &'a Invocation, words: &'a [String]) -> Result<Self> {
        let settings = asked.settings(None)?;
        settings.apply_umask();
        stack::select_groups(&asked.host_groups, &settings)?;
        let queue = Self {
            asked,
            at_start: read(asked, &settings)?,
            settings,
            words,
        };
        let known = queue
            .at_start
            .jobs
            .iter()
            .map(|(job, _)| job)
            .filter(|job| queue.selects(job));
        let known: Vec<&Job> = known.collect();
        if let Some(unknown) = words
            .iter()
            .find(|word| !known.iter().any(|job| is_called(job, word)))
        {
            return Err(Error::request(format!("there is no job for `{unknown}`"))
                .help("`rbuild job status` lists them"));
        }
        Ok(queue)
    }

    fn read(&self) -> Result<Ledger> {
        read(self.asked, &self.settings)
    }

    pub fn status(&self) -> Jobs {
        self.listed(self.chosen(&self.at_start), false)
    }

    pub fn cancel(&self) -> Result<Jobs> {
        if !self.asked.dry_run {
            let cancelled = self.read()?.cancel(|job| self.selects(job))?;
            print_aside(format!("cancelled {}", count(cancelled, "job")));
        }
        Ok(self.listed(self.chosen(&self.read()?), false))
    }

    fn selects(&self, job: &Job) -> bool {
        let patterns = &self.asked.host_groups;
        let group = job.host_group.as_deref().unwrap_or_default();
        (patterns.is_empty() || patterns.iter().any(|pattern| pattern.selects(group)))
            && (self.words.is_empty() || self.words.iter().any(|word| is_called(job, word)))
    }

    /// An older job shows only when it is asked for by its number.
    fn chosen<'l>(&self, ledger: &'l Ledger) -> Vec<&'l (Job, JobState)> {
        let numbered: Vec<_> = ledger
            .jobs
            .iter()
            .filter(|(job, _)| job.id.as_ref().is_some_and(|id| self.words.contains(id)))
            .collect();
        let mut chosen = if !self.words.is_empty() && numbered.len() >= self.words.len() {
            numbered
        } else {
            ledger.latest()
        };
        chosen.retain(|(job, _)| self.selects(job));
        chosen
    }

    fn listed(&self, jobs: Vec<&(Job, JobState)>, have_ended: bool) -> Jobs {
        Jobs {
            jobs: jobs.into_iter().cloned().collect(),
            folder: Ledger::folder(&self.settings),
            have_ended,
        }
    }

    /// The next reading, after a pause that grows with the time since `started`.
    fn read_later(&self, started: Instant) -> Result<Ledger> {
        let first_try = Instant::now();
        loop {
            std::thread::sleep(
                (started.elapsed() / 10).clamp(Duration::from_millis(200), LONGEST_PAUSE),
            );
            match self.read() {
                Err(error) if first_try.elapsed() < PATIENCE => {
                    print_aside(format!("warning: {}; trying again", error.message))
                }
                read => return read,
            }
        }
    }

    pub fn wait(&self) -> Result<Jobs> {
        let mut later = None;
        let chosen = self.chosen(&self.at_start);
        let started = Instant::now();
        let last = chosen.last().map(|(job, _)| files::parent(&job.path));
        let awaited = chosen.iter().filter(|(job, state)| {
            state.stage.is_in_queue()
                || !self.words.is_empty()
                || Some(files::parent(&job.path)) == last
        });
        let mut seen: HashMap<String, JobPhase> = awaited
            .map(|(job, state)| (job.name.clone(), state.stage))
            .collect();
        while seen
            .values()
            .any(|stage| stage.is_in_queue() && stage.is_promising())
        {
            let ledger = later.insert(self.read_later(started)?);
            seen.retain(|name, _| ledger.jobs.iter().any(|(job, _)| job.name == *name));
            for (job, state) in &ledger.jobs {
                let has_changed = seen
                    .get_mut(&job.name)
                    .is_some_and(|stage| std::mem::replace(stage, state.stage) != state.stage);
                if has_changed {
                    self.asked.printer.remark(format!(
                        "job {}, {} {}: {}",
                        job.id.as_deref().unwrap_or_default(),
                        job.work,
                        job.module,
                        state.stage
                    ));
                }
            }
        }
        let all = &later.as_ref().unwrap_or(&self.at_start).jobs;
        Ok(self.listed(
            all.iter()
                .filter(|(job, _)| seen.contains_key(&job.name))
                .collect(),
            true,
        ))
    }

    pub fn log(&self, follow: bool) -> Result<LogFile> {
        let mut chosen = self.chosen(&self.at_start);
        // The job that publishes a group is named after one member, whose own log is the one that is meant.
        if chosen.len() > 1 {
            chosen.retain(|(job, _)| !matches!(job.work, Work::Publish));
        }
        let (job, state) = match chosen[..] {
            [only] => only,
            ref several => {
                let told = several.iter().map(|(job, _)| {
                    format!(
                        "{}: {} {} for {}",
                        job.id.as_deref().unwrap_or_default(),
                        job.work,
                        job.module,
                        hosts(job)
                    )
                });
                return Err(Error::request("that fits several jobs")
                    .details(told)
                    .help("give a job's number"));
            }
        };
        let file = LogFile {
            module: job.module.clone(),
            log: job.log().display().to_string(),
        };
        if self.asked.printer.is_json {
            return Ok(file);
        }
        let started = Instant::now();
        let mut stage = state.stage;
        let mut is_active = || -> Result<bool> {
            if stage.is_in_queue() {
                stage = self
                    .read_later(started)?
                    .jobs
                    .iter()
                    .find(|(other, _)| other.name == job.name)
                    .map_or(JobPhase::Vanished, |(_, state)| state.stage);
            }
            Ok(stage.is_in_queue())
        };
        while follow && !job.log().exists() && is_active()? {}
        if !job.log().exists() {
            return Err(Error::failure(format!(
                "the job to {} {} has not started, and so has no log",
                job.work, job.module
            )));
        }
        print_log(&job.log(), follow, is_active).map(|()| file)
    }

    pub fn clean(&self) -> Result<Removed> {
        let tree = Tree::new(&self.settings);
        let folder = Ledger::folder(&self.settings);
        let _lock = (!self.asked.dry_run && folder.is_dir())
            .then(|| Lock::in_folder(&tree, &folder, &|_| Ok(())))
            .transpose()?;
        let finished = self.read()?.finished_submissions(&self.settings);
        finished
            .iter()
            .filter(|_| !self.asked.dry_run)
            .try_for_each(|submission| files::remove(submission))?;
        print_aside(format!(
            "{} {}",
            if self.asked.dry_run {
                "would remove"
            } else {
                "removed"
            },
            count(finished.len(), "submission")
        ));
        Ok(Removed {
            removed: finished
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
        })
    }
}
