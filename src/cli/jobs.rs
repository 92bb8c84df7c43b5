//! `rbuild job`: the state of batch jobs, waiting for them, their logs, and cancelling them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rbuild_easyblocks::Registry;
use serde_json::json;

use super::Args;
use crate::error::{Error, Result, count};
use crate::jobs::{self, Job, Ledger, Stage, State};
use crate::report::{self, Verbosity, json::FORMAT, print, print_aside};
use crate::settings::Settings;
use crate::tree::{Lock, Tree};
use crate::{files, stack};

/// The scheduler is asked ever more rarely, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long a scheduler may fail to answer before waiting is given up.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, clap::Subcommand)]
pub enum JobCommand {
    /// Show the latest job for each package
    Status(Selection),
    /// Wait for the jobs in the queue and those of the last submission; fail unless all succeed
    Wait(Selection),
    /// Print a job's log, which holds its build's output
    Log {
        /// A package's name, its module, or a job's number
        #[arg(value_name = "JOB")]
        which: String,
        /// Go on printing until the job ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Cancel jobs, and those that wait for them
    Cancel(Selection),
    /// Remove the records, logs and copies of the submissions that have ended
    Clean,
    /// What a job's script runs
    #[command(hide = true)]
    Run { record: PathBuf },
}

#[derive(Debug, Clone, clap::Args)]
pub struct Selection {
    /// Packages' names, their modules, or jobs' numbers [default: all]
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
}

struct Desk<'a> {
    args: &'a Args,
    settings: Settings,
    words: &'a [String],
}

fn is_called(job: &Job, word: &str) -> bool {
    [
        &*job.module,
        job.module.split('/').next().unwrap_or_default(),
        job.id.as_deref().unwrap_or_default(),
    ]
    .iter()
    .any(|own| own.eq_ignore_ascii_case(word))
}

pub fn run(args: &Args, command: &JobCommand, easyblocks: &Registry) -> Result<u8> {
    let words = match command {
        JobCommand::Run { record } => return jobs::run(record, easyblocks),
        JobCommand::Status(chosen) | JobCommand::Wait(chosen) | JobCommand::Cancel(chosen) => {
            &chosen.jobs[..]
        }
        JobCommand::Log { which, .. } => std::slice::from_ref(which),
        JobCommand::Clean => &[],
    };
    let desk = Desk { args, settings: super::settings(args, None)?, words };
    desk.settings.apply_umask();
    stack::select_groups(&args.host_group, &desk.settings)?;
    let mut ledger = desk.read()?;
    if let Some(unknown) = words
        .iter()
        .find(|word| !ledger.jobs.iter().any(|(job, _)| desk.selects(job) && is_called(job, word)))
    {
        return Err(Error::request(format!("there is no job for `{unknown}`"))
            .help("`rbuild job status` lists them"));
    }
    match command {
        JobCommand::Wait(_) => return desk.wait(ledger),
        JobCommand::Log { follow, .. } => return desk.log(&ledger, *follow).map(|()| 0),
        JobCommand::Clean => return desk.clean().map(|()| 0),
        JobCommand::Cancel(_) if !args.dry_run => {
            print_aside(format!(
                "cancelled {}",
                count(ledger.cancel(|job| desk.selects(job))?, "job")
            ));
            ledger = desk.read()?;
        }
        _ => {}
    }
    desk.show(&desk.chosen(&ledger));
    Ok(0)
}

impl Desk<'_> {
    fn read(&self) -> Result<Ledger> {
        let mut ledger = Ledger::read(&self.settings)?;
        if !self.args.dry_run {
            ledger.tidy()?;
        }
        Ok(ledger)
    }

    fn selects(&self, job: &Job) -> bool {
        let (patterns, group) =
            (&self.args.host_group, job.host_group.as_deref().unwrap_or_default());
        (patterns.is_empty() || patterns.iter().any(|pattern| pattern.selects(group)))
            && (self.words.is_empty() || self.words.iter().any(|word| is_called(job, word)))
    }

    /// An older job shows only when it is asked for by its number.
    fn chosen<'a>(&self, ledger: &'a Ledger) -> Vec<&'a (Job, State)> {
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

    fn show(&self, jobs: &[&(Job, State)]) {
        if self.args.wants_json() {
            print(
                json!({ "format": FORMAT, "jobs": jobs.iter().map(|(job, state)| report::jobs::entry(job, state)).collect::<Vec<_>>() }),
            );
        } else if jobs.is_empty() {
            print_aside(format!(
                "no job is on record in {}",
                Ledger::folder(&self.settings).display()
            ));
        } else {
            report::jobs::list(jobs);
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

    fn wait(&self, mut ledger: Ledger) -> Result<u8> {
        let (chosen, started) = (self.chosen(&ledger), Instant::now());
        let last = chosen.last().map(|(job, _)| files::parent(&job.path));
        let awaited = chosen.iter().filter(|(job, state)| {
            state.stage.is_in_queue()
                || !self.words.is_empty()
                || Some(files::parent(&job.path)) == last
        });
        let mut seen: HashMap<String, Stage> =
            awaited.map(|(job, state)| (job.name.clone(), state.stage)).collect();
        while seen.values().any(|stage| stage.is_in_queue() && stage.is_promising()) {
            ledger = self.read_later(started)?;
            seen.retain(|name, _| ledger.jobs.iter().any(|(job, _)| job.name == *name));
            for (job, state) in &ledger.jobs {
                let has_changed = seen
                    .get_mut(&job.name)
                    .is_some_and(|stage| std::mem::replace(stage, state.stage) != state.stage);
                if has_changed && self.args.verbosity() > Verbosity::Quiet {
                    print_aside(format!(
                        "job {}, {} {}: {}",
                        job.id.as_deref().unwrap_or_default(),
                        job.work,
                        job.module,
                        state.stage
                    ));
                }
            }
        }
        let ended: Vec<_> =
            ledger.jobs.iter().filter(|(job, _)| seen.contains_key(&job.name)).collect();
        self.show(&ended);
        if let Some((job, _)) =
            ended.iter().find(|(job, state)| state.stage != Stage::Done && job.log().exists())
        {
            print_aside(format!(
                "help: `rbuild job log {}` shows what happened",
                job.id.as_deref().unwrap_or(&job.module)
            ));
        }
        Ok(u8::from(ended.iter().any(|(_, state)| state.stage != Stage::Done)))
    }

    fn log(&self, ledger: &Ledger, follow: bool) -> Result<()> {
        let (job, state) = match self.chosen(ledger)[..] {
            [only] => only,
            ref several => {
                let told = several.iter().map(|(job, _)| {
                    format!(
                        "{}: {} {} for {}",
                        job.id.as_deref().unwrap_or_default(),
                        job.work,
                        job.module,
                        report::jobs::hosts(job)
                    )
                });
                return Err(Error::request("that fits several jobs")
                    .details(told)
                    .help("give a job's number"));
            }
        };
        if self.args.wants_json() {
            print(
                json!({ "format": FORMAT, "module": job.module, "log": job.log().display().to_string() }),
            );
            return Ok(());
        }
        let (started, mut stage) = (Instant::now(), state.stage);
        let mut is_active = || -> Result<bool> {
            if stage.is_in_queue() {
                stage = self
                    .read_later(started)?
                    .jobs
                    .iter()
                    .find(|(other, _)| other.name == job.name)
                    .map_or(Stage::Vanished, |(_, state)| state.stage);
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
        super::debugging::print_log(&job.log(), follow, is_active)
    }

    fn clean(&self) -> Result<()> {
        let (tree, folder) = (Tree::new(&self.settings), Ledger::folder(&self.settings));
        let _lock = (!self.args.dry_run && folder.is_dir())
            .then(|| Lock::in_folder(&tree, &folder, &|_| Ok(())))
            .transpose()?;
        let finished = self.read()?.finished_submissions(&self.settings);
        finished
            .iter()
            .filter(|_| !self.args.dry_run)
            .try_for_each(|submission| files::remove(submission))?;
        print_aside(format!(
            "{} {}",
            if self.args.dry_run { "would remove" } else { "removed" },
            count(finished.len(), "submission")
        ));
        if self.args.wants_json() {
            print(
                json!({ "format": FORMAT, "removed": finished.iter().map(|path| path.display().to_string()).collect::<Vec<_>>() }),
            );
        }
        Ok(())
    }
}
