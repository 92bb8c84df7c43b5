//! Plans as batch jobs. The site's scheduler is the engine, and no rbuild has to stay behind.
//!
//! A [`Submission`] is a folder under `jobs/` with a copy of rbuild, the frozen plans, and for each
//! job a record, a script, a log and at last a result. On the node, [`run`] hands the work to
//! [`crate::build`] or [`crate::bench`]. The [`Ledger`] joins the records with the queue.

mod draft;
pub mod freezing;
mod ledger;
mod needs;
mod places;
mod reach;
mod running;
mod scheduler;
mod submission;

pub use draft::draft_profile;
pub use ledger::Ledger;
pub use places::Cluster;
pub use running::run;
pub use submission::{Request, Submission};

use std::fmt;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::Name;
use rbuild_model::{files, stored};
use rbuild_plan::plan::ItemId;
use rbuild_plan::settings::SchedulerKind;
use serde::{Deserialize, Serialize};

use crate::bench;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Build it, restore it, or write its module.
    Install,
    Check,
    /// Publish its whole group, whose members are the job's `dependencies`.
    Publish,
    Bench(Box<bench::Trial>),
}

/// What the submitter records. Only the submitter and `rbuild job` write it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub module: String,
    pub dependencies: Vec<String>,
    pub work: Work,
    /// The group whose tree it works on, and the one that runs it.
    pub host_group: Option<Name>,
    pub runs_on: Option<Name>,
    /// The hash of the package's inputs.
    pub inputs: String,
    pub scheduler: SchedulerKind,
    /// By this it is found in the queue. Unlike its number, no later job gets it.
    pub name: String,
    pub id: Option<String>,
    pub user: u32,
    /// The records of the jobs that have to succeed first.
    pub after: Vec<PathBuf>,
    pub plan: PathBuf,
    pub item: ItemId,
    pub size: Size,
    pub flags: Flags,
    pub submitted_at: String,
    /// How it ended without a result of its own, once that is known.
    pub ending: Option<JobState>,
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Size {
    pub nodes: usize,
    pub tasks: usize,
    pub cores_per_task: usize,
    /// `None` leaves it to the host group's options.
    pub gpus_per_node: Option<usize>,
    pub is_exclusive: bool,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Flags {
    pub skip_tests: bool,
    pub ignore_test_failure: bool,
    pub require_gpu: bool,
    /// Whether a later job checks the install on its own hosts, and publishes it.
    #[serde(default)]
    pub holds_back: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobState {
    pub stage: JobPhase,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobPhase {
    Queued,
    Running,
    /// Pre-empted, and waiting to go on.
    Suspended,
    /// In the queue, and never to start.
    Stuck,
    Done,
    Failed,
    /// A job that it waited for did not succeed.
    Skipped,
    Cancelled,
    TimedOut,
    PreEmpted,
    /// Gone from the queue, with no word of why.
    Vanished,
}

/// What a job writes as it ends.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct JobResult {
    state: JobState,
    /// Then only the scheduler knows the reason.
    signal: Option<i32>,
}

impl JobPhase {
    pub fn is_in_queue(self) -> bool {
        matches!(
            self,
            Self::Queued | Self::Running | Self::Suspended | Self::Stuck
        )
    }

    /// Whether it has succeeded, or still may.
    pub fn is_promising(self) -> bool {
        matches!(
            self,
            Self::Queued | Self::Running | Self::Suspended | Self::Done
        )
    }

    fn because(self, detail: impl Into<String>) -> JobState {
        JobState {
            stage: self,
            detail: detail.into(),
        }
    }
}

impl fmt::Display for JobPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install => f.pad("build"),
            Self::Check => f.pad("verify"),
            Self::Publish => f.pad("publish"),
            Self::Bench(order) => f.pad(&format!("bench {}", order.title())),
        }
    }
}

/// A later job with the same key takes the place of an earlier one.
pub type Key = (Option<Name>, String, String);

impl Job {
    fn read(path: &Path) -> Result<Self> {
        let job: Option<Self> = stored::read(path).map_err(|error| Error {
            help: None,
            ..error
        })?;
        let job =
            job.ok_or_else(|| Error::failure(format!("the record {} is gone", path.display())))?;
        Ok(Self {
            path: path.into(),
            ..job
        })
    }

    fn save(&self) -> Result<()> {
        stored::write(&self.path, self)
    }

    pub fn key(&self) -> Key {
        (
            self.host_group.clone(),
            self.module.clone(),
            self.work.to_string(),
        )
    }

    /// The folder of its submission.
    fn folder(&self) -> &Path {
        files::parent(&self.path)
    }

    pub fn log(&self) -> PathBuf {
        self.path.with_extension("log")
    }

    pub fn script(&self) -> PathBuf {
        self.path.with_extension("sh")
    }

    fn result_path(&self) -> PathBuf {
        self.path.with_extension("result")
    }

    fn result(&self) -> Option<JobResult> {
        stored::read(&self.result_path()).ok().flatten()
    }
}
