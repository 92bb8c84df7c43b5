//! Slurm.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_plan::settings::HostGroup;

use super::{Node, Scheduler, ask, clock};
use crate::build::log_lines;
use crate::jobs::places::Place;
use crate::jobs::{Job, JobPhase, JobState, Size};

/// Reasons for which a job stays pending until an administrator steps in. `PartitionNodeLimit` is none,
/// because it can also mean that the nodes are drained for now.
const FOR_EVER: [&str; 7] = [
    "DependencyNeverSatisfied",
    "PartitionTimeLimit",
    "QOSMaxWallDurationPerJobLimit",
    "AssocMaxWallDurationPerJobLimit",
    "PartitionConfig",
    "BadConstraints",
    "launch failed",
];
const NODE_FORMAT: &str = "--format=%N|%P|%f|%c|%m|%G|%T|%a|%L|%l";
/// A job asks for a day, or for as much of one as its partition and the user's account allow.
const USUAL_TIME: u64 = 24 * 3600;
/// How the states of a node that takes no jobs begin.
const OUT_OF_SERVICE: [&str; 5] = ["down", "drain", "fail", "future", "inval"];
/// slurmstepd's last words are near the end of a log.
const SEARCHED_BYTES: u64 = 1 << 16;

#[derive(Default)]
pub struct Slurm {
    nodes: OnceCell<Result<Vec<Node>>>,
}

fn state_of(word: &str, reason: &str) -> JobState {
    let reason = if reason == "None" { "" } else { reason };
    match word.split([' ', '+']).next().unwrap_or_default() {
        "PENDING" if FOR_EVER.iter().any(|start| reason.starts_with(start)) => {
            JobPhase::Stuck.because(reason)
        }
        "PENDING" | "REQUEUED" | "REQUEUE_HOLD" => JobPhase::Queued.because(reason),
        "SUSPENDED" | "STOPPED" => JobPhase::Suspended.because("pre-empted for now"),
        "CANCELLED" => JobPhase::Cancelled.because(""),
        "TIMEOUT" | "DEADLINE" => JobPhase::TimedOut.because("Slurm stopped it at its time limit"),
        "PREEMPTED" => JobPhase::PreEmpted.because("Slurm gave its node to another job"),
        "OUT_OF_MEMORY" => JobPhase::Failed.because("it ran out of memory"),
        "NODE_FAIL" | "BOOT_FAIL" => JobPhase::Vanished.because("its node failed"),
        "COMPLETED" | "FAILED" => JobPhase::Vanished.because("it ended, and left no result"),
        _ => JobPhase::Running.because(""),
    }
}

/// From `[DAYS-][HOURS:]MINUTES:SECONDS`. A word, such as `infinite`, gives `None`.
fn seconds(time: &str) -> Option<u64> {
    let parts = time.rsplit([':', '-']).zip([1, 60, 3600, 24 * 3600]);
    parts
        .map(|(number, unit)| number.parse::<u64>().ok()?.checked_mul(unit))
        .sum()
}

/// From a line in [`NODE_FORMAT`].
fn parse_node(line: &str) -> Option<Node> {
    let fields: Vec<&str> = line.split('|').collect();
    let [
        name,
        partition,
        features,
        cores,
        memory,
        resources,
        state,
        available,
        default,
        most,
    ] = fields.try_into().ok()?;
    Some(Node {
        name: name.into(),
        partition: partition.trim_end_matches('*').into(),
        is_in_default_partition: partition.ends_with('*'),
        features: features
            .split(',')
            .filter(|word| *word != "(null)")
            .map(String::from)
            .collect(),
        cores: cores.parse().ok()?,
        mebibytes: memory.parse().ok()?,
        resources: resources.into(),
        time_to_ask: Some(seconds(most).map_or(USUAL_TIME, |most| most.min(USUAL_TIME)))
            .filter(|wanted| seconds(default).is_some_and(|default| default < *wanted)),
        is_up: available == "up" && !OUT_OF_SERVICE.iter().any(|start| state.starts_with(start)),
    })
}

/// The lowest of the wall times that the user's associations and their default QOS allow. The lines
/// are `DefaultQOS|MaxWall` and `Name|MaxWall`.
fn time_allowed(associations: &str, all_qos: &str) -> Option<u64> {
    let of_qos = |name: &str| {
        let name = if name.is_empty() { "normal" } else { name };
        let mut lines = all_qos.lines().filter_map(|line| line.split_once('|'));
        seconds(lines.find(|(listed, _)| *listed == name)?.1)
    };
    let lines = associations.lines().filter_map(|line| line.split_once('|'));
    // A limit of the QOS outranks that of the association.
    lines
        .filter_map(|(qos, most)| of_qos(qos).or(seconds(most)))
        .min()
}

/// `None` also where the site keeps no accounts.
fn time_allowed_by_accounts() -> Option<u64> {
    let list = |what: &[&str]| {
        ask(&[&["sacctmgr", "--noheader", "--parsable2", "list"], what].concat()).ok()
    };
    let user = format!("user={}", std::env::var("USER").ok()?);
    time_allowed(
        &list(&["associations", &user, "format=DefaultQOS,MaxWall"])?,
        &list(&["qos", "format=Name,MaxWall"])?,
    )
}

/// Only `a&b` and `a|b` are understood. Any other form may fit, as far as rbuild can tell.
fn has_features(node: &Node, constraint: &str) -> bool {
    let has = |feature: &str| {
        node.features
            .iter()
            .any(|offered| offered == feature.trim())
    };
    constraint.contains(['[', '(', '*'])
        || constraint
            .split('|')
            .any(|all| all.split(['&', ',']).all(has))
}

impl Slurm {
    fn in_partition(&self, group: &HostGroup) -> Result<Vec<Node>> {
        let named = group
            .partition
            .clone()
            .or(std::env::var("SBATCH_PARTITION").ok());
        let is_in = |node: &Node| match named.as_ref().filter(|names| !names.is_empty()) {
            Some(names) => names.split(',').any(|name| name == node.partition),
            None => node.is_in_default_partition,
        };
        Ok(self.all_nodes()?.into_iter().filter(is_in).collect())
    }
}

/// The site's options with `count` in place of their number of GPUs, so that a type stays as it is.
fn with_gpus(options: &[String], count: Option<usize>) -> Vec<String> {
    let counted =
        r"^(?<before>--gres[= ](?:\S*,)?gpu(?::[^:,]*[^:,\d][^:,]*)?)(?::\d+)?(?<after>,.*)?$";
    let per_node = r"^(?<before>--gpus-per-node[= ](?:[^:]+:)?)\d+$";
    let forms = [(counted, "$before:{}$after"), (per_node, "${before}{}")];
    super::with_count(options, count, &forms, &["--gres=gpu:{}"])
}

impl Scheduler for Slurm {
    fn all_nodes(&self) -> Result<Vec<Node>> {
        let list = || {
            let listed = ask(&["sinfo", "--all", "--Node", "--noheader", NODE_FORMAT])?;
            let mut nodes = Vec::from_iter(listed.lines().filter_map(parse_node));
            let asks_for_time = nodes.iter().any(|node| node.time_to_ask.is_some());
            if let Some(most) = asks_for_time.then(time_allowed_by_accounts).flatten() {
                for node in &mut nodes {
                    node.time_to_ask = node.time_to_ask.map(|time| time.min(most));
                }
            }
            Ok(nodes)
        };
        self.nodes.get_or_init(list).clone()
    }

    fn nodes_of(&self, group: &HostGroup) -> Result<Vec<Node>> {
        let mut nodes = self.in_partition(group)?;
        let others = self.hosts_outside(group)?;
        nodes.retain(|node| {
            !others.contains(&node.name)
                && group
                    .constraint
                    .iter()
                    .all(|constraint| has_features(node, constraint))
        });
        Ok(nodes)
    }

    /// `--nodelist` would ask for all of the group's hosts at once, so the others are excluded.
    fn hosts_outside(&self, group: &HostGroup) -> Result<BTreeSet<String>> {
        let Some(hosts) = &group.hosts else {
            return Ok(BTreeSet::new());
        };
        let listed = ask(&["scontrol", "show", "hostnames", &hosts.join(",")])?;
        let listed: BTreeSet<&str> = listed.lines().collect();
        let names = self.in_partition(group)?.into_iter().map(|node| node.name);
        Ok(names.filter(|name| !listed.contains(&**name)).collect())
    }

    fn can_span_nodes(&self) -> bool {
        true
    }

    fn submit_command(&self, job: &Job, place: &Place, after: &[String]) -> Vec<String> {
        let Size {
            nodes,
            tasks,
            cores_per_task,
            gpus_per_node,
            is_exclusive,
        } = job.size;
        let group = &place.group;
        let cores = if is_exclusive {
            place.cores
        } else {
            (tasks.div_ceil(nodes) * cores_per_task).min(place.cores)
        };
        let memory = group
            .memory
            .map(|memory| (memory.0.get() as usize * cores / place.cores).max(1));
        let others = place.excluded.join(",");
        let options = [
            Some(format!("--job-name={}", job.name)),
            Some(format!("--output={}", job.log().display())),
            Some(format!("--chdir={}", job.folder().display())),
            Some(format!("--nodes={nodes}")),
            Some(format!("--ntasks={tasks}")),
            Some(format!("--cpus-per-task={cores_per_task}")),
            is_exclusive.then(|| "--exclusive".into()),
            // Whole nodes have room for more, and Slurm would fill the first.
            (is_exclusive && nodes > 1)
                .then(|| format!("--ntasks-per-node={}", tasks.div_ceil(nodes))),
            memory.map(|share| format!("--mem={share}M")),
            place
                .time_limit
                .map(|seconds| format!("--time={}", clock(seconds))),
            group
                .partition
                .as_ref()
                .map(|name| format!("--partition={name}")),
            group
                .constraint
                .as_ref()
                .map(|features| format!("--constraint={features}")),
            (!others.is_empty()).then(|| format!("--exclude={others}")),
            (!after.is_empty()).then(|| format!("--dependency=afterok:{}", after.join(":"))),
            (!after.is_empty()).then(|| "--kill-on-invalid-dep=yes".into()),
        ];
        let fixed =
            ["sbatch", "--parsable", "--export=ALL", "--open-mode=append"].map(String::from);
        let words = fixed.into_iter().chain(options.into_iter().flatten());
        words
            .chain(with_gpus(&place.options, gpus_per_node))
            .collect()
    }

    fn queue(&self, jobs: &[&Job]) -> Result<HashMap<String, (String, JobState)>> {
        let users: BTreeSet<String> = jobs.iter().map(|job| job.user.to_string()).collect();
        let users = format!("--user={}", Vec::from_iter(users).join(","));
        let format = "--format=%i|%T|%r|%j";
        let listed = ask(&[
            "squeue",
            "--all",
            "--noheader",
            "--states=all",
            &users,
            format,
        ])?;
        let entry = |line: &str| match line.splitn(4, '|').collect::<Vec<_>>()[..] {
            [id, state, reason, name] => {
                Some((name.to_owned(), (id.to_owned(), state_of(state, reason))))
            }
            _ => None,
        };
        Ok(listed.lines().filter_map(entry).collect())
    }

    /// Not every site keeps accounts, and then the job's own log may still tell.
    fn ending(&self, job: &Job, _: Option<i32>) -> Option<JobState> {
        let accounts = |source: &str| {
            let (format, jobs) = (
                "--format=JobName,State",
                format!("--jobs={}", job.id.as_ref()?),
            );
            let listed =
                ask(&["sacct", source, "--noheader", "--parsable2", format, &jobs]).ok()?;
            let mut lines = listed.lines().rev();
            let state = lines.find_map(|line| line.strip_prefix(&job.name)?.strip_prefix('|'))?;
            Some(state_of(state, "")).filter(|state| !state.stage.is_in_queue())
        };
        let mut lines = log_lines(
            &job.log(),
            files::size(&job.log()).saturating_sub(SEARCHED_BYTES),
        );
        let mark = format!("*** JOB {} ON", job.id.as_deref().unwrap_or_default());
        let last_words = lines.find(|line| line.contains(&mark));
        let causes = [
            ("TIME LIMIT", "TIMEOUT"),
            ("PREEMPTION", "PREEMPTED"),
            ("NODE FAILURE", "NODE_FAIL"),
            ("CANCELLED", "CANCELLED"),
        ];
        let told =
            last_words.and_then(|line| causes.into_iter().find(|(words, _)| line.contains(words)));
        told.map(|(_, state)| state_of(state, ""))
            .or_else(|| accounts("--allocations"))
            .or_else(|| accounts("--completion"))
    }

    fn cancel(&self, ids: &[&str]) -> Result<()> {
        ask(&[&["scancel", "--quiet"], ids].concat()).map(drop)
    }

    fn hosts_of_this_job(&self) -> Vec<String> {
        Vec::new()
    }

    fn all_hosts_of_this_job(&self) -> Vec<String> {
        let ranges = std::env::var("SLURM_JOB_NODELIST").unwrap_or_default();
        let names = ask(&["scontrol", "show", "hostnames", &ranges]).unwrap_or_default();
        names.lines().map(String::from).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_point_changes_only_the_number_of_gpus() {
        for (of_site, expected) in [
            ("--gres=gpu", "--gres=gpu:4"),
            ("--gres=gpu:2", "--gres=gpu:4"),
            ("--gres=gpu:a100", "--gres=gpu:a100:4"),
            (
                "--gres=nvme:1,gpu:a100:2,bw:3",
                "--gres=nvme:1,gpu:a100:4,bw:3",
            ),
            ("--gpus-per-node=mi250:2", "--gpus-per-node=mi250:4"),
            ("--account=gpu", "--account=gpu --gres=gpu:4"),
        ] {
            assert_eq!(
                super::with_gpus(&[of_site.into()], Some(4)).join(" "),
                expected
            );
        }
    }

    #[test]
    fn the_default_qos_or_else_the_association_limits_the_time() {
        let all_qos = "normal|12:00:00\nshort|00:30:00\nopen|\n";
        let allowed = |associations| super::time_allowed(associations, all_qos);
        assert_eq!(allowed("|\n"), Some(43200));
        assert_eq!(allowed("short|1-00:00:00\n|\n"), Some(1800));
        assert_eq!(allowed("open|02:00:00\n"), Some(7200));
        assert_eq!(allowed("open|\n"), None);
    }

    #[test]
    fn a_job_asks_for_a_day_or_all_it_can_get_where_the_default_is_less() {
        let asked = |times| {
            let line = format!("n1|main*|(null)|8|1000|(null)|idle|up|{times}");
            super::parse_node(&line).unwrap().time_to_ask
        };
        assert_eq!(asked("30:00|7-00:00:00"), Some(86400));
        assert_eq!(asked("1:00:00|infinite"), Some(86400));
        assert_eq!(asked("15:00|4:00:00"), Some(14400));
        assert_eq!(asked("2-00:00:00|infinite"), None);
        assert_eq!(asked("n/a|4:00:00"), None);
    }
}
