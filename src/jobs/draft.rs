//! A first profile, from what this host and its scheduler tell.

use std::collections::{BTreeMap, HashSet};

use rbuild_model::error::Result;
use rbuild_model::receipt::External;
use rbuild_model::spec::{AmdTarget, Name};
use rbuild_plan::host::{self, this_machine};
use rbuild_plan::settings::{SchedulerKind, Settings};
use rbuild_plan::toolchain::Cpu;
use toml::Value;

use super::scheduler::{self, Node};

/// Words in the names of GPUs, each with its architecture. A word comes before any that it holds.
const MODELS: [(&str, &str); 14] = [
    ("mi100", "gfx908"),
    ("mi210", "gfx90a"),
    ("mi250", "gfx90a"),
    ("mi300", "gfx942"),
    ("mi325", "gfx942"),
    ("v100", "7.0"),
    ("t4", "7.5"),
    ("a100", "8.0"),
    ("a30", "8.0"),
    ("a40", "8.6"),
    ("l4", "8.9"),
    ("h100", "9.0"),
    ("h200", "9.0"),
    ("b200", "10.0"),
];

fn gpu_line(words: &[String]) -> Option<String> {
    let of_model = |word: &str| {
        let (_, arch) = MODELS
            .iter()
            .find(|(model, _)| word.to_lowercase().contains(model))?;
        Some(arch.to_string())
    };
    let arch = words.iter().find_map(|word| {
        word.parse::<AmdTarget>()
            .map(|arch| arch.to_string())
            .ok()
            .or_else(|| of_model(word))
    })?;
    let vendor = if arch.starts_with("gfx") {
        "amd"
    } else {
        "nvidia"
    };
    Some(format!(
        "gpu = {{ vendor = \"{vendor}\", arch = \"{arch}\" }}"
    ))
}

/// From Slurm's resources, such as `gpu:a100:4(S:0-1)`. A check takes two where a node has them.
fn gpu_count(resources: &str) -> usize {
    let entries = resources
        .split(',')
        .filter(|entry| entry.starts_with("gpu"));
    entries
        .filter_map(|entry| {
            entry
                .split('(')
                .next()?
                .rsplit(':')
                .next()?
                .parse::<usize>()
                .ok()
        })
        .sum()
}

fn externals(settings: &Settings) -> Vec<String> {
    let found = ["GCC", "LLVM", "ROCm", "CUDA"]
        .into_iter()
        .filter_map(|name| host::detect(settings, &Name::builtin(name)));
    let table = |External {
                     name,
                     version,
                     prefix,
                     ..
                 }| {
        let prefix = Value::from(prefix?.to_str()?);
        Some(format!(
            "\n[externals.{name}]\nprefix = {prefix}\nversion = \"{version}\""
        ))
    };
    found.filter_map(table).collect()
}

/// After a node's features, or else its partition, with a number where that name is taken.
fn group_name(node: &Node, taken: &mut HashSet<String>) -> String {
    let stem = if node.features.is_empty() {
        &node.partition
    } else {
        &node.features.join("-")
    };
    let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let stem: String = stem.trim_matches('-').chars().take(40).collect();
    let dash = if stem.is_empty() { "" } else { "-" };
    let numbered = (2..).map(|number| format!("{stem}{dash}{number}"));
    let mut names = [stem.clone()].into_iter().chain(numbered);
    names
        .find(|name| !name.is_empty() && taken.insert(name.clone()))
        .unwrap_or_default()
}

/// The keys of a host group. `nodes` are alike, and `others` are the rest of their partition.
fn group(nodes: &[&Node], others: &[&Node], kind: SchedulerKind) -> Vec<String> {
    let Node {
        features,
        resources,
        partition,
        cores,
        mebibytes,
        ..
    } = nodes[0];
    let host_cpu = (nodes.iter().any(|node| node.name == this_machine().host)).then(Cpu::of_host);
    let cpu = match features
        .iter()
        .find_map(|feature| feature.parse::<Cpu>().ok())
        .or(host_cpu)
    {
        Some(cpu) => format!("cpu = \"{cpu}\""),
        None => format!(
            "cpu = \"{}\" # correct this: zen3, icelake, neoverse_v2, ...",
            Cpu::of_host().family()
        ),
    };
    let gpu = gpu_line(&[features, std::slice::from_ref(resources)].concat());
    let has_gpus = resources.contains("gpu");
    let memory = nodes
        .iter()
        .map(|node| node.mebibytes)
        .min()
        .unwrap_or_default();
    let hosts: Vec<&str> = nodes.iter().map(|node| &*node.name).collect();
    let has_features = |other: &&Node| {
        features
            .iter()
            .all(|feature| other.features.contains(feature))
    };
    let lines = [
        Some(cpu),
        gpu.clone()
            .or(has_gpus.then(|| "# gpu = { vendor = \"nvidia\", arch = \"9.0\" }".into())),
        Some(format!("cores = {cores}")),
        (*mebibytes >= 1024).then(|| format!("memory = \"{memory}M\"")),
        Some(format!("partition = {}", Value::from(&**partition))),
        (!features.is_empty()).then(|| format!("constraint = {}", Value::from(features.join("&")))),
        others
            .iter()
            .any(has_features)
            .then(|| format!("hosts = {}", Value::from(hosts))),
        (has_gpus && kind == SchedulerKind::Slurm).then(|| {
            format!(
                "options = [\"--gres=gpu:{}\"]",
                gpu_count(resources).clamp(1, 2)
            )
        }),
        (has_gpus || gpu.is_some()).then(|| "# build-on = \"a group without GPUs\"".into()),
        (nodes.len() > 1).then(|| "max-nodes = 2".into()),
    ];
    lines.into_iter().flatten().collect()
}

pub fn draft_profile(settings: &Settings) -> Result<String> {
    let mounts: Vec<String> = host::network_mounts()
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    let mut lines = vec![
        "# Drafted by `rbuild config --draft-profile`. Check each value, then pass it with --profile.".into(),
        format!("prefix = {}", Value::from(&*settings.prefix.to_string_lossy())),
        format!("shared-paths = {} # the folders that every node sees", Value::from(mounts)),
    ];
    let scheduler_settings = settings.scheduler.clone();
    let Some(kind) = scheduler_settings.kind.or_else(scheduler::detect) else {
        lines.extend(externals(settings));
        let cpu = Cpu::of_host();
        lines.push(format!(
            "\n# No scheduler was found.\n[host-groups.local]\ncpu = \"{cpu}\""
        ));
        lines.extend(gpu_line(&this_machine().gpus));
        return Ok(lines.join("\n"));
    };
    lines.push(match kind {
        SchedulerKind::Slurm => "# launcher = \"srun --mpi=pmix -n {ranks}\"\n\n[scheduler]\nkind = \"slurm\"".into(),
        SchedulerKind::GridEngine => "\n[scheduler]\nkind = \"grid-engine\"\nparallel-environment = \"smp\" # see `qconf -spl`".into(),
    });
    lines.push("# time-limit = \"4h\"".into());
    lines.extend(externals(settings));

    let nodes = scheduler::of_kind(kind, &scheduler_settings).all_nodes()?;
    let mut kinds: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    for node in &nodes {
        let key = (
            &node.partition,
            &node.features,
            node.cores,
            node.resources.split('(').next(),
        );
        kinds.entry(key).or_default().push(node);
    }
    let mut taken = rbuild_plan::settings::TAKEN_NAMES.map(String::from).into();
    for alike in kinds.values() {
        let first = alike[0];
        let is_other =
            |node: &&Node| node.partition == first.partition && !std::ptr::eq(*node, first);
        let others: Vec<&Node> = kinds
            .values()
            .map(|nodes| nodes[0])
            .filter(is_other)
            .collect();
        lines.push(format!("\n[host-groups.{}]", group_name(first, &mut taken)));
        lines.extend(group(alike, &others, kind));
    }
    Ok(lines.join("\n"))
}
