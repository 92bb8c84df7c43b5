//! The tables that describe a cluster: its scheduler, and its groups of hosts.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use indexmap::IndexMap;
use rbuild_model::layout::Folder;
use rbuild_model::spec::{AmdTarget, CudaTarget, Name, VariableName};
use rbuild_probe::hardware::Network;
use rbuild_probe::protocol::Vendor;
use serde::{Deserialize, Serialize};

use super::{DeclaredExternal, Layer};
use crate::toolchain::{Cpu, Optarch};

/// A group's tree lies beside these.
pub const TAKEN_NAMES: [&str; 9] = [
    Folder::Software.name(),
    Folder::Modules.name(),
    "sources",
    "build",
    Folder::Probes.name(),
    Folder::Failures.name(),
    Folder::Jobs.name(),
    Folder::Benchmarks.name(),
    "compiler-cache",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum SchedulerKind {
    Slurm,
    GridEngine,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SchedulerSettings {
    /// Absent: the one whose commands are on `PATH`.
    pub kind: Option<SchedulerKind>,
    /// A folder of each node's own. Absent: the job's `TMPDIR`.
    pub scratch: Option<PathBuf>,
    pub time_limit: Option<TimeLimit>,
    /// More arguments for sbatch or qsub.
    pub options: Vec<String>,
    /// Grid Engine's, for slots on one host.
    pub parallel_environment: Option<String>,
    /// Grid Engine's, for several whole hosts.
    pub mpi_environment: Option<String>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HostGroup {
    cpu: Option<Cpu>,
    /// Flags in place of those that `cpu` gives.
    pub optarch: Option<Optarch>,
    pub gpu: Option<Gpu>,
    pub fabric: Option<Network>,
    /// The cores of one node.
    pub cores: Option<NonZeroUsize>,
    pub memory: Option<Memory>,
    pub env: BTreeMap<VariableName, String>,
    /// Slurm's partition, or Grid Engine's queue.
    pub partition: Option<String>,
    /// Slurm's features, or Grid Engine's resources.
    pub constraint: Option<String>,
    pub hosts: Option<Vec<String>>,
    pub options: Vec<String>,
    pub time_limit: Option<TimeLimit>,
    /// The most nodes that one job may take.
    pub max_nodes: Option<NonZeroUsize>,
    /// The group whose hosts build this one's tree.
    pub build_on: Option<Name>,
    pub launcher: Option<String>,
    pub externals: BTreeMap<Name, DeclaredExternal>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "vendor", deny_unknown_fields, rename_all = "lowercase")]
pub enum Gpu {
    #[serde(alias = "AMD")]
    Amd { arch: AmdTarget },
    #[serde(alias = "NVIDIA")]
    Nvidia { arch: CudaTarget },
}

/// In seconds.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeLimit(pub NonZeroU32);

/// In MiB.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Memory(pub NonZeroU32);

impl TryFrom<String> for SchedulerKind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match &*text.to_lowercase().replace([' ', '-', '_'], "") {
            "slurm" => Ok(Self::Slurm),
            "gridengine" | "sge" => Ok(Self::GridEngine),
            _ => Err(format!(
                "`{text}` is no scheduler that rbuild knows; write slurm or grid-engine"
            )),
        }
    }
}

impl TryFrom<String> for TimeLimit {
    type Error = String;

    /// `4:00` would be minutes to Slurm and hours to Grid Engine, so only the full form is taken.
    fn try_from(text: String) -> Result<Self, String> {
        let spelled = match text.trim().split(':').collect::<Vec<_>>()[..] {
            [hours, minutes, seconds] => {
                format!("{}h {minutes}m {seconds}s", hours.replace('-', "d "))
            }
            _ => text.to_lowercase(),
        };
        let seconds = humantime::parse_duration(&spelled)
            .ok()
            .and_then(|time| NonZeroU32::new(time.as_secs().try_into().ok()?));
        seconds.map(Self).ok_or(format!(
            "`{text}` is no time limit; write it like 4h, 90min or 04:00:00"
        ))
    }
}

impl From<TimeLimit> for String {
    fn from(TimeLimit(seconds): TimeLimit) -> Self {
        format!("{seconds}s")
    }
}

impl TryFrom<String> for Memory {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let upper = text.to_uppercase();
        let size = upper.trim().trim_end_matches('B').trim_end_matches('I');
        let in_unit = |(unit, factor): (char, f64)| {
            Some(size.strip_suffix(unit)?.trim().parse::<f64>().ok()? * factor)
        };
        let mebibytes = [('M', 1.0), ('G', 1024.0), ('T', 1048576.0)]
            .into_iter()
            .find_map(in_unit);
        mebibytes
            .and_then(|size| NonZeroU32::new(size as u32))
            .map(Self)
            .ok_or(format!(
                "`{text}` is no size of memory; write it like 256G or 500000M"
            ))
    }
}

impl From<Memory> for String {
    fn from(Memory(size): Memory) -> Self {
        format!("{size}M")
    }
}

impl HostGroup {
    /// Never this host's own, which may be a login node's.
    pub fn cpu(&self) -> Cpu {
        self.cpu.clone().unwrap_or_else(|| Cpu::of_host().family())
    }

    pub fn gpu_vendor(&self) -> Option<Vendor> {
        self.gpu.as_ref().map(|gpu| {
            if matches!(gpu, Gpu::Amd { .. }) {
                Vendor::Rocm
            } else {
                Vendor::Cuda
            }
        })
    }

    /// The settings that it lays over those of the files.
    pub(super) fn layer(&self) -> Layer {
        let mut layer = Layer {
            launcher: self.launcher.clone(),
            fabric: self.fabric,
            externals: self.externals.clone(),
            ..Layer::default()
        };
        match &self.gpu {
            Some(Gpu::Amd { arch }) => layer.amdgcn_capabilities = Some(vec![arch.clone()]),
            Some(Gpu::Nvidia { arch }) => {
                layer.cuda_compute_capabilities = Some(vec![arch.clone()])
            }
            None => {}
        }
        layer
    }

    /// The key that is wrong, and why. `all` are the groups of its file.
    pub(super) fn fault(
        &self,
        name: &Name,
        all: &IndexMap<Name, Self>,
    ) -> Option<(&'static str, String)> {
        if TAKEN_NAMES.contains(&&**name) {
            return Some((
                "",
                format!(
                    "a host group cannot be called `{name}`, which is a folder of the install path"
                ),
            ));
        }
        if self.env.values().any(|value| value.contains('\0')) {
            return Some((
                "env",
                "a NUL character cannot be passed to any command".into(),
            ));
        }
        let builder = self.build_on.as_ref()?;
        let problem = match all.get(builder).map(Self::cpu) {
            None => format!("this file has no host group `{builder}`"),
            Some(cpu) if cpu.runs(&self.cpu().to_string()) => return None,
            Some(cpu) => format!(
                "the {cpu} hosts of {builder} cannot run what is compiled for {}, as configure and the checks must; lower `cpu`, or build elsewhere",
                self.cpu()
            ),
        };
        Some(("build-on", problem))
    }
}
