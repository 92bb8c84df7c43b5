//! Grid Engine.

use std::collections::HashMap;
use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use rbuild_plan::settings::{HostGroup, Memory, SchedulerSettings};
use signal_hook::consts::SIGUSR1;

use super::{Node, Scheduler, ask, clock};
use crate::jobs::places::Place;
use crate::jobs::{Job, JobPhase, JobState, Size};

/// Between the warning at a job's time limit and its death, in which it rolls back.
const GRACE_SECONDS: u64 = 60;

pub struct GridEngine {
    pub settings: SchedulerSettings,
}

/// For each element called `tag` in what `qstat -xml` prints, the texts of its children.
fn qstat(arguments: &[String], tag: &str) -> Result<Vec<HashMap<String, String>>> {
    let text = ask(&[&["qstat".into(), "-xml".into()], arguments].concat())?;
    let document =
        roxmltree::Document::parse(&text).on("read the output of", Path::new("qstat"))?;
    let fields = |element: roxmltree::Node| {
        element
            .children()
            .map(|child| {
                (
                    child.tag_name().name().into(),
                    child.text().unwrap_or_default().into(),
                )
            })
            .collect()
    };
    Ok(document
        .descendants()
        .filter(|element| element.has_tag_name(tag))
        .map(fields)
        .collect())
}

fn selection(group: &HostGroup) -> Vec<String> {
    let queue = group.partition.as_deref();
    let on_host = |host| format!("{}@{host}", queue.unwrap_or("*"));
    let on_hosts = group
        .hosts
        .as_ref()
        .map(|hosts| Vec::from_iter(hosts.iter().map(on_host)).join(","));
    let options = [
        ("-q", on_hosts.or(queue.map(String::from))),
        ("-l", group.constraint.clone()),
    ];
    options
        .into_iter()
        .filter_map(|(flag, value)| Some([flag.into(), value?]))
        .flatten()
        .collect()
}

fn state_of(letters: &str) -> JobState {
    match letters {
        _ if letters.contains('E') => JobPhase::Stuck.because("Grid Engine could not start it"),
        _ if letters.contains(['s', 'S', 'T']) => JobPhase::Suspended.because("pre-empted for now"),
        _ if letters.contains(['r', 't']) => JobPhase::Running.because(""),
        _ if letters.contains('R') => JobPhase::Queued.because("pre-empted, and to start again"),
        _ if letters.contains('h') => JobPhase::Queued.because("Dependency"),
        _ => JobPhase::Queued.because(""),
    }
}

/// Each site names its own resource for GPUs, so the group's options tell it.
fn with_gpus(options: &[String], count: Option<usize>) -> Vec<String> {
    let request = r"^(?<before>(?:.*[ ,])?\w*(?i:gpu)\w*=)\d+(?<after>,.*)?$";
    super::with_count(
        options,
        count,
        &[(request, "${before}{}$after")],
        &["-l", "gpu={}"],
    )
}

impl Scheduler for GridEngine {
    fn all_nodes(&self) -> Result<Vec<Node>> {
        self.nodes_of(&HostGroup::default())
    }

    fn nodes_of(&self, group: &HostGroup) -> Result<Vec<Node>> {
        let arguments = [
            ["-f", "-s", "r", "-F", "mem_total"]
                .map(String::from)
                .into(),
            selection(group),
        ]
        .concat();
        let queues = match qstat(&arguments, "Queue-List") {
            // It fails without a word when no queue fits.
            Err(error) if error.details.is_empty() && !selection(group).is_empty() => {
                self.all_nodes().map(|_| Vec::new())?
            }
            listed => listed?,
        };
        let node = |fields: HashMap<String, String>| {
            let (queue, host) = fields.get("name")?.split_once('@')?;
            let memory = fields
                .get("resource")
                .and_then(|size| Memory::try_from(size.clone()).ok());
            let state = fields.get("state").map_or("", String::as_str);
            Some(Node {
                name: host.into(),
                partition: queue.into(),
                cores: fields
                    .get("slots_total")?
                    .parse()
                    .ok()
                    .filter(|&slots| slots > 0)?,
                mebibytes: memory.map_or(0, |size| size.0.get().into()),
                is_up: !state.contains(['d', 'u', 'E', 'c', 'o']),
                ..Node::default()
            })
        };
        Ok(queues.into_iter().filter_map(node).collect())
    }

    fn can_span_nodes(&self) -> bool {
        self.settings.mpi_environment.is_some()
    }

    fn submit_command(&self, job: &Job, place: &Place, after: &[String]) -> Vec<String> {
        let Size {
            nodes,
            tasks,
            cores_per_task,
            gpus_per_node,
            is_exclusive,
        } = job.size;
        let (environment, slots) = match &self.settings.mpi_environment {
            Some(whole_hosts) if nodes > 1 => (&**whole_hosts, nodes * place.cores),
            _ => (
                self.settings
                    .parallel_environment
                    .as_deref()
                    .unwrap_or("smp"),
                if is_exclusive {
                    place.cores
                } else {
                    (tasks * cores_per_task).min(place.cores)
                },
            ),
        };
        let log = job.log().display().to_string();
        let folder = job.folder().display().to_string();
        let slots = slots.to_string();
        let after = after.join(",");
        let limit = place.time_limit.map(|seconds| {
            format!(
                "s_rt={},h_rt={}",
                clock(seconds),
                clock(seconds + GRACE_SECONDS)
            )
        });
        // With `-C ""`, no line of the script is read as an option. `-w e` refuses a job that could never start.
        let mut words = vec![
            "qsub",
            "-terse",
            "-V",
            "-S",
            "/bin/bash",
            "-C",
            "",
            "-w",
            "e",
        ];
        words.extend(["-N", &job.name, "-j", "y", "-o", &log, "-wd", &folder]);
        words.extend(
            ["-pe", environment, &slots]
                .into_iter()
                .filter(|_| slots != "1"),
        );
        words.extend(limit.iter().flat_map(|limit| ["-l", limit]));
        words.extend(
            ["-hold_jid", &after]
                .into_iter()
                .filter(|_| !after.is_empty()),
        );
        let words = words.into_iter().map(String::from);
        words
            .chain(selection(&place.group))
            .chain(with_gpus(&place.options, gpus_per_node))
            .collect()
    }

    fn queue(&self, _: &[&Job]) -> Result<HashMap<String, (String, JobState)>> {
        let entry = |mut fields: HashMap<String, String>| {
            let state = state_of(fields.get("state")?);
            Some((
                fields.remove("JB_name")?,
                (fields.remove("JB_job_number")?, state),
            ))
        };
        Ok(qstat(&["-u".into(), "*".into()], "job_list")?
            .into_iter()
            .filter_map(entry)
            .collect())
    }

    fn ending(&self, job: &Job, signal: Option<i32>) -> Option<JobState> {
        let timed_out = JobPhase::TimedOut.because("Grid Engine stopped it at its time limit");
        if signal == Some(SIGUSR1) {
            return Some(timed_out);
        }
        let account = ask(&["qacct", "-j", &job.name]).ok()?;
        let cause = account
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("failed"))?
            .trim();
        match cause.split_whitespace().next()? {
            "37" => Some(timed_out),
            "24" | "25" => {
                Some(JobPhase::PreEmpted.because(format!("Grid Engine's accounts say: {cause}")))
            }
            "0" => None,
            "100" => Some(JobPhase::Vanished.because("it was killed, as qdel does")),
            _ => Some(JobPhase::Failed.because(format!("Grid Engine's accounts say: {cause}"))),
        }
    }

    fn cancel(&self, ids: &[&str]) -> Result<()> {
        let has_ended = |line: &String| line.contains("does not exist") || line.contains("delet");
        match ask(&[&["qdel"], ids].concat()) {
            // One may have ended meanwhile.
            Err(error) if !error.details.is_empty() && error.details.iter().all(has_ended) => {
                Ok(())
            }
            asked => asked.map(drop),
        }
    }

    fn hosts_of_this_job(&self) -> Vec<String> {
        let listed = std::env::var_os("PE_HOSTFILE")
            .and_then(|file| std::fs::read_to_string(file).ok())
            .unwrap_or_default();
        listed
            .lines()
            .filter_map(|line| line.split(' ').next())
            .map(String::from)
            .collect()
    }
}
