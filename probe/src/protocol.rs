//! What rbuild asks of the probe, and what it hears back.
//!
//! The request is the program's one argument. Events are marked lines on standard output, which
//! every launcher carries back from other hosts.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::hardware::Network;
use crate::measurement::{Link, Measurement};
use crate::workload::{Kernel, Selection};

const MARK: &str = "@rbuild-probe ";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    Rocm,
    Cuda,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub ranks: usize,
    /// With a vendor, the work is on its devices, and otherwise on the host.
    pub device: Option<Vendor>,
    /// Where the MPI's own run paths find the vendor's runtime.
    pub runtime_folders: Vec<PathBuf>,
    /// The `NAME=VALUE` words that the ranks were started with, for a process that they spawn.
    pub variables: Vec<String>,
    pub work: Vec<Work>,
    pub selection: Selection,
    /// A rank that makes no progress for longer than this ends itself.
    pub limit_seconds: u64,
}

/// One check, or the benchmark.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Message(Message),
    /// A message and two collectives, on buffers that are out of the ordinary.
    Buffers(Unusual),
    /// Collectives whose ranks describe the same bytes with different datatypes.
    Datatypes,
    /// Reductions that have to go through UCC.
    Ucc,
    /// Whether the MPI tells programs that it takes device buffers.
    Query,
    /// The transport, latency and bandwidth between two ranks of one host, and of two hosts.
    Transport,
    Kernel(Kernel),
    /// A gather kernel, a message and a scatter kernel, chained.
    Halo,
    /// Reductions over the ranks and a process that they start.
    Spawn,
    /// A second job and one message to it. It tells whether a failed `Spawn` could have worked here.
    BareSpawn,
    Sessions,
    Revoke,
    /// `MPI_Comm_idup` beside another non-blocking collective.
    Idup,
    Benchmark,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Message {
    SendRecv,
    Isend,
    /// Many messages are probed for, and then received by their handles.
    Matched,
    /// Many messages are under way at once.
    InFlight,
    Bcast,
    Reduce,
    Allreduce,
    Iallreduce,
    /// These five are other forms of `Allreduce`.
    InPlace,
    Float,
    Double,
    Minloc,
    UserOp,
    ReduceScatter,
    ReduceScatterBlock,
    Scan,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Strided,
    /// In these five, neighbours take turns.
    Put,
    Get,
    Accumulate,
    /// `MPI_MINLOC` on a vector of pairs that have padding.
    AccumulatePairs,
    /// `MPI_Compare_and_swap` and `MPI_Fetch_and_op`.
    Atomics,
    /// All ranks read at once.
    CrossGet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unusual {
    /// Allocated anew for each call.
    Fresh,
    /// Managed memory on one side, and device memory on the other.
    Mixed,
    Pinned,
    /// From the stream-ordered allocator.
    Async,
    /// In one collective, some buffers are on a device and others on the host.
    Uneven,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    WrongWorld {
        size: usize,
    },
    /// One for each rank, before any work.
    Rank(Rank),
    Started(Work),
    /// Where the work has got to, should it end there.
    At(String),
    /// A rank is in a long computation of its own, and does not hang.
    Busy,
    /// The components of Open MPI that completed the calls of a check.
    Components(Work, Vec<String>),
    Linked(Link),
    Measured(Measurement),
    Finished(Verdict),
    /// A rank cannot go on, and takes the others along.
    Aborted {
        rank: usize,
        cause: String,
    },
    /// MPI has shut down.
    Ended,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass(String),
    Fail(Fault),
    NotRun(String),
    /// There is nothing of the kind to check, so no rung waits for it.
    Inapplicable(String),
}

/// Why a check has failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub symptom: Option<Symptom>,
    pub text: String,
}

/// The kinds of fault from which rbuild can tell a likely cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Symptom {
    WrongData,
    /// A receive buffer still has what it held before the call.
    UnwrittenData,
    FellBackFromUcc,
    /// The ranks are not all in one `MPI_COMM_WORLD`.
    WrongWorld,
    /// The MPI has not selected the layer that its stored settings name.
    IgnoredSettings,
    /// A rank has loaded another copy of a library than the intended one.
    WrongLibrary,
    NoLauncher,
    Crash,
    Hang,
}

impl Symptom {
    pub fn fault(self, text: String) -> Fault {
        Fault {
            symptom: Some(self),
            text,
        }
    }
}

impl Fault {
    /// Puts `place` in front of the text.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self {
            text: format!("{place}: {}", self.text),
            ..self
        }
    }

    pub fn first_line(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }
}

impl From<String> for Fault {
    fn from(text: String) -> Self {
        Self {
            symptom: None,
            text,
        }
    }
}

/// What one rank finds around it once MPI is up.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rank {
    pub number: usize,
    pub host: String,
    pub cpu: String,
    /// The first line of the library's own version text.
    pub mpi_version: String,
    /// The file that `PMPI_Init` came from.
    pub libmpi: String,
    /// The mapped libraries of UCX, UCC and the GPU vendors.
    pub libraries: Vec<String>,
    /// The point-to-point layer that Open MPI has selected.
    pub pml: Option<String>,
    pub ucx_release: Option<(u32, u32)>,
    /// The libfabric provider that MPI has opened.
    pub provider: Option<String>,
    /// The network of its host, if that is faster than TCP.
    pub fabric: Option<Network>,
    pub device: Option<DeviceState>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceState {
    Ready(DeviceFacts),
    Absent(String),
    /// The host has a device, and it cannot be used.
    Unusable(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceFacts {
    pub name: String,
    /// Its PCI address. A batch system may give each rank another device under the index 0.
    pub address: String,
    /// How many the host has, whether or not this rank can see them.
    pub on_host: usize,
    /// The addresses of the visible devices to which this one has no peer access.
    pub out_of_reach: Vec<String>,
    /// The release of HIP, or the newest CUDA that the driver supports.
    pub runtime: (u32, u32),
    /// The runtime says that it is a test's stand-in. Nothing from it is a GPU result.
    pub stand_in: bool,
}

impl Vendor {
    pub const ALL: [Self; 2] = [Self::Rocm, Self::Cuda];

    /// As in features and components.
    pub fn feature(self) -> &'static str {
        match self {
            Self::Rocm => "rocm",
            Self::Cuda => "cuda",
        }
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rocm => "ROCm",
            Self::Cuda => "CUDA",
        })
    }
}

impl Work {
    /// Every check, in the order of running.
    pub fn checks() -> impl Iterator<Item = Self> {
        use Message::*;
        use Unusual::*;
        let messages = [
            SendRecv,
            Isend,
            Matched,
            InFlight,
            Bcast,
            Reduce,
            Allreduce,
            Iallreduce,
            InPlace,
            Float,
            Double,
            Minloc,
            UserOp,
            ReduceScatter,
            ReduceScatterBlock,
            Scan,
            Gather,
            Gatherv,
            Scatter,
            Scatterv,
            Allgather,
            Allgatherv,
            Alltoall,
            Alltoallv,
            Strided,
            Put,
            Get,
            Accumulate,
            AccumulatePairs,
            Atomics,
            CrossGet,
        ];
        let buffers = [Fresh, Mixed, Pinned, Async, Uneven];
        (messages.map(Self::Message).into_iter())
            .chain(buffers.map(Self::Buffers))
            .chain([Self::Datatypes, Self::Ucc, Self::Query, Self::Transport])
            .chain(Kernel::ALL.map(Self::Kernel))
            .chain([
                Self::Halo,
                Self::Spawn,
                Self::Sessions,
                Self::Revoke,
                Self::Idup,
            ])
    }

    /// Whether it has a form for device buffers, or else for the host's.
    pub fn exists(self, on_device: bool) -> bool {
        match self {
            Self::Buffers(Unusual::Fresh) => true,
            Self::Query | Self::Buffers(_) | Self::Message(Message::Atomics) => on_device,
            _ => !(on_device && self.needs_own_launch()),
        }
    }

    /// These change how MPI starts and ends, or can derail it, which must not decide another check.
    pub fn needs_own_launch(self) -> bool {
        matches!(
            self,
            Self::Spawn | Self::BareSpawn | Self::Sessions | Self::Revoke | Self::Idup
        )
    }

    /// `mpi.bcast` and `kernel.gs` on the host; `gpu.bcast` and `gpu.kernel.gs` on a device.
    pub fn name(self, on_device: bool) -> String {
        let (messages, kernels) = if on_device {
            ("gpu", "gpu.kernel")
        } else {
            ("mpi", "kernel")
        };
        match self {
            Self::Message(message) => format!("{messages}.{message:?}").to_lowercase(),
            Self::Buffers(unusual) => format!("{messages}.{unusual:?}").to_lowercase(),
            Self::Kernel(kernel) => format!("{kernels}.{kernel}"),
            Self::Halo => format!("{kernels}.halo"),
            Self::Benchmark => format!("{kernels}.benchmark"),
            _ => format!("{messages}.{self:?}").to_lowercase(),
        }
    }
}

impl Event {
    pub fn to_line(&self) -> String {
        format!("{MARK}{}\n", serde_json::json!(self))
    }

    /// A launcher may put the rank's number in front of the line.
    pub fn from_line(line: &str) -> Option<Self> {
        serde_json::from_str(line.split_once(MARK)?.1).ok()
    }
}

impl DeviceFacts {
    /// Whether they are two devices, and neither runtime denies peer access.
    pub fn is_peer_of(&self, other: &Self) -> bool {
        self.address != other.address
            && !self.out_of_reach.contains(&other.address)
            && !other.out_of_reach.contains(&self.address)
    }
}

impl Rank {
    pub fn ready_device(&self) -> Option<&DeviceFacts> {
        match &self.device {
            Some(DeviceState::Ready(facts)) => Some(facts),
            _ => None,
        }
    }

    /// The mapped library whose file name starts with `name`.
    pub fn library(&self, name: &str) -> Option<&str> {
        let is_named = |path: &&str| {
            path.rsplit('/')
                .next()
                .is_some_and(|file| file.starts_with(name))
        };
        self.libraries.iter().map(String::as_str).find(is_named)
    }
}
