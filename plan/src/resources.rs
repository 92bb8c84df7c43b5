//! How much of the host this process may use.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// What a compiler needs for a large C++ file.
const MEMORY_PER_JOB: u64 = 1 << 30;
/// How Slurm, Grid Engine, PBS and LSF give the cores of a job, where no cgroup enforces them.
const CORE_VARIABLES: [&str; 5] = [
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "NCPUS",
    "PBS_NUM_PPN",
    "LSB_DJOB_NUMPROC",
];

fn variable(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()?
        .trim()
        .parse()
        .ok()
        .filter(|&number| number > 0)
}

/// The number after `key` on one of a file's lines.
fn field(file: &Path, key: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.lines().find_map(|line| {
        line.strip_prefix(key)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

/// This process's memory cgroup and those above it, in either version of cgroups.
fn memory_cgroups() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for line in fs::read_to_string("/proc/self/cgroup")
        .unwrap_or_default()
        .lines()
    {
        let (mount, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => ("/sys/fs/cgroup", path),
            [_, "memory", path] => ("/sys/fs/cgroup/memory", path),
            _ => continue,
        };
        folders.extend(
            Path::new(path)
                .ancestors()
                .map(|above| PathBuf::from(format!("{mount}{}", above.display()))),
        );
    }
    folders
}

/// The least that CPU affinity, cgroups, the batch job and memory allow.
pub fn usable_jobs() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get) as u64;
    let cores = CORE_VARIABLES
        .into_iter()
        .filter_map(variable)
        .fold(cores, u64::min);
    let of_cgroups = memory_cgroups().into_iter().flat_map(|folder| {
        ["memory.max", "memory.limit_in_bytes"].map(|file| field(&folder.join(file), ""))
    });
    let megabytes = variable("SLURM_MEM_PER_NODE")
        .or_else(|| Some(variable("SLURM_MEM_PER_CPU")?.saturating_mul(cores)));
    let others = [
        field(Path::new("/proc/meminfo"), "MemAvailable:").map(|kib| kib << 10),
        megabytes.map(|mib| mib.saturating_mul(1 << 20)),
    ];
    of_cgroups
        .chain(others)
        .flatten()
        .map(|bytes| bytes / MEMORY_PER_JOB)
        .fold(cores, u64::min)
        .max(1) as usize
}

/// How many processes the kernel has killed for lack of memory, in this cgroup if it tells.
pub fn out_of_memory_kills() -> u64 {
    let files = memory_cgroups()
        .into_iter()
        .flat_map(|folder| ["memory.events", "memory.oom_control"].map(|file| folder.join(file)));
    files
        .chain(["/proc/vmstat".into()])
        .find_map(|file| field(&file, "oom_kill "))
        .unwrap_or(0)
}
