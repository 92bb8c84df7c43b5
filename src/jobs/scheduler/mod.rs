//! Slurm and Grid Engine, through their own commands.

mod grid_engine;
mod slurm;

use std::collections::{BTreeSet, HashMap};
use std::process::Stdio;

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_plan::settings::{HostGroup, SchedulerKind, SchedulerSettings};

use super::places::Place;
use super::{Job, JobState};

/// One host in one partition or queue.
#[derive(Debug, Clone, Default)]
pub struct Node {
    pub name: String,
    pub partition: String,
    pub is_in_default_partition: bool,
    pub features: Vec<String>,
    pub cores: usize,
    pub mebibytes: u64,
    /// Slurm's generic resources, such as `gpu:a100:4`.
    pub resources: String,
    /// Whether it takes jobs, now or once it is free.
    pub is_up: bool,
    /// The seconds that a job has to ask for, because the partition's default is too short for a build.
    pub time_to_ask: Option<u64>,
}

pub trait Scheduler {
    fn all_nodes(&self) -> Result<Vec<Node>>;

    fn nodes_of(&self, group: &HostGroup) -> Result<Vec<Node>>;

    /// The hosts that a job has to be kept from, if the scheduler cannot be given the group's own.
    fn hosts_outside(&self, _: &HostGroup) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// Whether the settings let one job take several nodes.
    fn can_span_nodes(&self) -> bool;

    /// The program and its arguments, up to the script. It prints the job's number. `after` are numbers too.
    fn submit_command(&self, job: &Job, place: &Place, after: &[String]) -> Vec<String>;

    /// The number and state of those jobs that it still knows, by name.
    fn queue(&self, jobs: &[&Job]) -> Result<HashMap<String, (String, JobState)>>;

    /// Why a job that has left the queue ended, if that can be found. It may have caught a `signal`.
    fn ending(&self, job: &Job, signal: Option<i32>) -> Option<JobState>;

    fn cancel(&self, ids: &[&str]) -> Result<()>;

    /// In a job: its hosts, unless launchers find them by themselves.
    fn hosts_of_this_job(&self) -> Vec<String>;

    /// In a job: its hosts, for the record.
    fn all_hosts_of_this_job(&self) -> Vec<String> {
        self.hosts_of_this_job()
    }
}

pub fn of_kind(kind: SchedulerKind, settings: &SchedulerSettings) -> Box<dyn Scheduler> {
    match kind {
        SchedulerKind::Slurm => Box::new(slurm::Slurm::default()),
        SchedulerKind::GridEngine => Box::new(grid_engine::GridEngine {
            settings: settings.clone(),
        }),
    }
}

/// Slurm and PBS have a `qsub` too, but only Grid Engine has `qconf`.
pub fn detect() -> Option<SchedulerKind> {
    let shell = Environment::of_caller();
    match (shell.which("sbatch"), shell.which("qconf")) {
        (Some(_), Some(_)) if shell.0.contains_key("SGE_ROOT") => Some(SchedulerKind::GridEngine),
        (Some(_), _) => Some(SchedulerKind::Slurm),
        (None, qconf) => qconf.map(|_| SchedulerKind::GridEngine),
    }
}

/// Jobs inherit the caller's variables, for its modules and its Rust toolchain. These would change
/// what a job does, or what a command prints.
fn is_withheld(name: &str, value: &str) -> bool {
    let names_cluster = ["SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT"]
        .iter()
        .any(|start| name.starts_with(start));
    let is_of_outer_job = name.starts_with("SLURM_") && !names_cluster;
    is_of_outer_job
        || ["RBUILD_", "SQUEUE_", "SINFO_", "SCANCEL_", "BASH_FUNC_"].iter().any(|start| name.starts_with(start))
        || ["TMPDIR", "NSLOTS", "PE_HOSTFILE"].contains(&name)
        // Grid Engine takes each line of a value for a variable.
        || value.contains('\n')
}

/// The standard output of one of the scheduler's commands.
pub fn ask(words: &[impl AsRef<str>]) -> Result<String> {
    let mut environment = Environment::of_caller();
    let program = words.first().map_or("", AsRef::as_ref);
    environment
        .0
        .retain(|name, value| !is_withheld(name, value));
    let mut command = environment.command(program);
    let output = command
        .args(words.iter().skip(1).map(AsRef::as_ref))
        .stdin(Stdio::null())
        .output();
    let output = output.map_err(|cause| {
        Error::failure(format!("cannot run {program}: {cause}"))
            .help("run this on a host that can submit jobs")
    })?;
    let [printed, complaint] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    if output.status.success() {
        return Ok(printed);
    }
    let lines = complaint
        .lines()
        .chain(printed.lines())
        .filter(|line| !line.trim().is_empty());
    Err(Error::failure(format!("{program} failed"))
        .details(lines.take(8).map(crate::process::quoted)))
}

/// `HOURS:MINUTES:SECONDS`.
fn clock(seconds: u64) -> String {
    format!(
        "{}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

/// Rewrites each option that one of the `forms` matches, or else adds the `usual` ones. Both have
/// `{}` for the count.
fn with_count(
    options: &[String],
    count: Option<usize>,
    forms: &[(&str, &str)],
    usual: &[&str],
) -> Vec<String> {
    let mut options = options.to_vec();
    let Some(count) = count.map(|count| count.to_string()) else {
        return options;
    };
    let mut is_stated = false;
    for (pattern, replacement) in forms {
        let Ok(form) = regex::Regex::new(pattern) else {
            continue;
        };
        for option in options.iter_mut().filter(|option| form.is_match(option)) {
            *option = form
                .replace(option, replacement.replace("{}", &count))
                .into();
            is_stated = true;
        }
    }
    if !is_stated {
        options.extend(usual.iter().map(|word| word.replace("{}", &count)));
    }
    options
}
