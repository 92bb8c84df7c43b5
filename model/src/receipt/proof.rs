//! What has been shown about an install. Receipts store these, and the JSON output prints them.

use std::collections::BTreeMap;
use std::fmt;

use rbuild_probe::measurement::Link;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub status: CheckStatus,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStatus {
    Pass,
    Fail,
    NotRun,
}

/// A check of an install on the hosts that it was built for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Verification {
    pub host_group: Option<String>,
    pub at: String,
    pub machine: Machine,
    /// Why it failed, if it did.
    pub failure: Option<String>,
    pub checks: Vec<CheckResult>,
    pub ladder: Option<Ladder>,
}

/// How far an MPI got, and on what.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ladder {
    /// The highest rung that passed together with all below it.
    pub rung: Option<Rung>,
    /// `rocm` or `cuda`, for an MPI that claims GPU support.
    pub gpu: Option<String>,
    /// The library's own name and version.
    pub mpi: String,
    pub hardware: Hardware,
    pub rungs: Vec<RungResult>,
    #[serde(default)]
    pub selected: Selected,
    #[serde(default)]
    pub links: Vec<Link>,
    /// What does not work with device buffers, and what the MPI does not claim to support.
    #[serde(default)]
    pub avoid: Vec<String>,
    /// The parts of MPI that programs cannot use, each with the variable that brings it, if any.
    #[serde(default)]
    pub lacks: Vec<String>,
}

/// What the MPI chose by itself.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selected {
    /// Open MPI's point-to-point layer.
    pub pml: Option<String>,
    /// libfabric's.
    pub provider: Option<String>,
    /// For each check, the components of Open MPI that completed its calls.
    pub components: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rung {
    Linked,
    Loaded,
    Runs,
    OnDevice,
    AcrossNodes,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RungResult {
    pub rung: Rung,
    pub status: CheckStatus,
    pub detail: String,
}

/// What the ranks ran on, each name once.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Hardware {
    pub hosts: Vec<String>,
    pub cpus: Vec<String>,
    pub devices: Vec<String>,
}

impl Rung {
    pub const ALL: [Self; 5] = [
        Self::Linked,
        Self::Loaded,
        Self::Runs,
        Self::OnDevice,
        Self::AcrossNodes,
    ];

    /// The rung of messages and kernels on a device, or on the host.
    pub fn of_place(on_device: bool) -> Self {
        if on_device {
            Self::OnDevice
        } else {
            Self::Runs
        }
    }
}

impl fmt::Display for Rung {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Linked => "linked",
            Self::Loaded => "loaded",
            Self::Runs => "runs",
            Self::OnDevice => "on device",
            Self::AcrossNodes => "across nodes",
        })
    }
}

impl fmt::Display for CheckStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::NotRun => "not-run",
        })
    }
}

/// A host in words.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub host: String,
    pub os: String,
    pub cpu: String,
    pub cpu_target: String,
    pub gpus: Vec<String>,
    pub gpu_driver: Option<String>,
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpus = if self.gpus.is_empty() {
            "no GPU".into()
        } else {
            self.gpus.join(", ")
        };
        write!(
            f,
            "{}: {} ({}); {gpus}; {}",
            self.host, self.cpu, self.cpu_target, self.os
        )
    }
}
