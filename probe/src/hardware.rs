//! The networks and GPUs of this host, as the kernel lists them. No driver is started.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::protocol::Vendor;

/// The network between a cluster's nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Network {
    /// Omni-Path too, which has the same interface.
    InfiniBand,
    Roce,
    Slingshot,
    /// Nothing faster than TCP.
    Ethernet,
}

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

impl Network {
    /// Many Ethernet cards offer RoCE on networks that are not set up for it, so that is never
    /// assumed.
    pub fn of_host() -> Self {
        let says = |port: &Path, file: &str, word: &str| {
            fs::read_to_string(port.join(file)).is_ok_and(|text| text.contains(word))
        };
        let mut ports =
            entries("/sys/class/infiniband").flat_map(|card| entries(card.join("ports")));
        if entries("/sys/class/cxi").next().is_some() {
            Self::Slingshot
        } else if ports
            .any(|port| says(&port, "state", "ACTIVE") && says(&port, "link_layer", "InfiniBand"))
        {
            Self::InfiniBand
        } else {
            Self::Ethernet
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::InfiniBand => "InfiniBand",
            Self::Roce => "RoCE",
            Self::Slingshot => "Slingshot",
            Self::Ethernet => "Ethernet",
        }
    }
}

impl std::str::FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> crate::Result<Self> {
        [
            Self::InfiniBand,
            Self::Roce,
            Self::Slingshot,
            Self::Ethernet,
        ]
        .into_iter()
        .find(|network| network.name().eq_ignore_ascii_case(text.trim()))
        .ok_or(format!(
            "`{text}` is no fabric; write infiniband, roce, slingshot or ethernet"
        ))
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> crate::Result<Self> {
        text.parse()
    }
}

impl From<Network> for String {
    fn from(network: Network) -> Self {
        network.name().to_lowercase()
    }
}

/// The host's GPUs, with those that a batch job was not given.
pub fn gpu_count(vendor: Vendor) -> usize {
    match vendor {
        Vendor::Cuda => entries("/proc/driver/nvidia/gpus").count(),
        // A CPU's node has the number 0, and the node of another job's GPU cannot be read.
        Vendor::Rocm => entries("/sys/class/kfd/kfd/topology/nodes")
            .filter(|node| {
                !fs::read_to_string(node.join("gpu_id")).is_ok_and(|id| id.trim() == "0")
            })
            .count(),
    }
}
