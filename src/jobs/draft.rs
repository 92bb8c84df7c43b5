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
    let of_model = |word: &String| {
        MODELS
            .iter()
            .find(|(model, _)| word.to_lowercase().contains(model))
            .map(|(_, arch)| arch.to_string())
    };
    let arch = words.iter().find_map(|word| {
        word.parse::<AmdTarget>().map(|arch| arch.to_string()).ok().or_else(|| of_model(word))
    })?;
    Some(format!(
        "gpu = {{ vendor = \"{}\", arch = \"{arch}\" }}",
        if arch.starts_with("gfx") { "amd" } else { "nvidia" }
    ))
}

/// From Slurm's resources, such as `gpu:a100:4(S:0-1)`. A check takes two where a node has them.
fn gpu_count(resources: &str) -> usize {
    let entries = resources.split(',').filter(|entry| entry.starts_with("gpu"));
    entries
        .filter_map(|entry| entry.split('(').next()?.rsplit(':').next()?.parse::<usize>().ok())
        .sum()
}

fn externals(settings: &Settings) -> Vec<String> {
    let found = ["GCC", "LLVM", "ROCm", "CUDA"]
        .into_iter()
        .filter_map(|name| host::detect(settings, &Name::builtin(name)));
    let table = |found: External| {
        let prefix = Value::from(found.prefix?.to_str()?);
        Some(format!(
            "\n[externals.{}]\nprefix = {prefix}\nversion = \"{}\"",
            found.name, found.version
        ))
    };
    found.filter_map(table).collect()
}

/// `nodes` are alike, and `others` are the rest of their partition.
fn group(
    nodes: &[&Node],
    others: &[&Node],
    kind: SchedulerKind,
    taken: &mut HashSet<String>,
) -> Vec<String> {
    let first = nodes[0];
    let words = [&first.features[..], std::slice::from_ref(&first.resources)].concat();
    let own = (nodes.iter().any(|node| node.name == this_machine().host)).then(Cpu::of_host);
    let cpu = first.features.iter().find_map(|feature| feature.parse::<Cpu>().ok()).or(own);
    let stem =
        if first.features.is_empty() { first.partition.clone() } else { first.features.join("-") };
    let stem: String = stem
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        .trim_matches('-')
        .chars()
        .take(40)
        .collect();
    let names = (1..).map(|number| {
        if number == 1 {
            stem.clone()
        } else {
            format!("{stem}{}{number}", if stem.is_empty() { "" } else { "-" })
        }
    });
    let name = names
        .into_iter()
        .find(|name| !name.is_empty() && taken.insert(name.clone()))
        .unwrap_or_default();

    let has_gpus = first.resources.contains("gpu");
    let is_told_apart = others
        .iter()
        .all(|other| !first.features.iter().all(|feature| other.features.contains(feature)));
    let lines = [
        Some(format!("\n[host-groups.{name}]")),
        Some(cpu.map_or(
            format!(
                "cpu = \"{}\" # correct this: zen3, icelake, neoverse_v2, ...",
                Cpu::of_host().family()
            ),
            |cpu| format!("cpu = \"{cpu}\""),
        )),
        gpu_line(&words)
            .or(has_gpus.then(|| "# gpu = { vendor = \"nvidia\", arch = \"9.0\" }".into())),
        Some(format!("cores = {}", first.cores)),
        (first.mebibytes >= 1024).then(|| {
            format!(
                "memory = \"{}M\"",
                nodes.iter().map(|node| node.mebibytes).min().unwrap_or_default()
            )
        }),
        Some(format!("partition = {}", Value::from(&*first.partition))),
        (!first.features.is_empty())
            .then(|| format!("constraint = {}", Value::from(first.features.join("&")))),
        (!is_told_apart).then(|| {
            format!(
                "hosts = {}",
                Value::from(nodes.iter().map(|node| &*node.name).collect::<Vec<_>>())
            )
        }),
        (has_gpus && kind == SchedulerKind::Slurm).then(|| {
            format!("options = [\"--gres=gpu:{}\"]", gpu_count(&first.resources).clamp(1, 2))
        }),
        (has_gpus || gpu_line(&words).is_some())
            .then(|| "# build-on = \"a group without GPUs\"".into()),
        (nodes.len() > 1).then(|| "max-nodes = 2".into()),
    ];
    lines.into_iter().flatten().collect()
}

pub fn draft_profile(settings: &Settings) -> Result<String> {
    let mounts: Vec<String> =
        host::network_mounts().iter().map(|path| path.display().to_string()).collect();
    let mut lines = vec![
        "# Drafted by `rbuild config --draft-profile`. Check each value, then pass it with --profile.".into(),
        format!("prefix = {}", Value::from(&*settings.layer.prefix.clone().unwrap_or_default().to_string_lossy())),
        format!("shared-paths = {} # the folders that every node sees", Value::from(mounts)),
    ];
    let own = settings.layer.scheduler.clone().unwrap_or_default();
    let Some(kind) = own.kind.or_else(scheduler::detect) else {
        lines.extend(externals(settings));
        lines.push(format!(
            "\n# No scheduler was found.\n[host-groups.local]\ncpu = \"{}\"",
            Cpu::of_host()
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

    let nodes = scheduler::of_kind(kind, &own).all_nodes()?;
    let mut kinds: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    for node in &nodes {
        kinds
            .entry((&node.partition, &node.features, node.cores, node.resources.split('(').next()))
            .or_default()
            .push(node);
    }
    let mut taken = rbuild_plan::settings::TAKEN_NAMES.map(String::from).into();
    for (key, alike) in &kinds {
        let others: Vec<&Node> = kinds
            .iter()
            .filter(|(other, _)| other.0 == key.0 && *other != key)
            .map(|(_, nodes)| nodes[0])
            .collect();
        lines.extend(group(alike, &others, kind, &mut taken));
    }
    Ok(lines.join("\n"))
}
