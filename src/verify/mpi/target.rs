//! An MPI under test: what it is supposed to be, and what its files say that it can use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Environment;
use rbuild_model::error::Result;
use rbuild_probe::protocol::{Message, Rank, Unusual, Vendor, Work};

use super::installation::{Flavour, Installation};
use super::{Options, detect_gpu};

/// The priority of `han`, the highest of the components that Open MPI selects by itself.
const USUAL_PRIORITY: u32 = 35;
const FIRST_UCX_WITH_CUDA_POOLS: (u32, u32) = (1, 14);

pub struct Target {
    pub installation: Installation,
    pub environment: Environment,
    pub gpu: Option<Vendor>,
    /// The release of ROCm or CUDA that it was built with.
    pub toolkit: Option<(u32, u32)>,
    /// The library folders of the UCX and UCC in its graph.
    pub ucx: Option<PathBuf>,
    pub ucc: Option<PathBuf>,
    /// The parameters that rbuild stores in such an install.
    pub defaults: BTreeMap<String, String>,
    pub repeat: Repeat,
}

/// How a user can run a failed check again.
pub enum Repeat {
    /// With `rbuild verify` and these arguments.
    Verify(Vec<String>),
    /// The install is rolled back, so only with the command that is running.
    Build,
}

/// One of Open MPI's lists, which names what is allowed, or after `^` what is not.
fn allows(list: &str, name: &str) -> bool {
    let is_named = list
        .trim_start_matches('^')
        .split(',')
        .any(|entry| entry.eq_ignore_ascii_case(name));
    list.is_empty() || is_named != list.starts_with('^')
}

impl Target {
    /// One that rbuild did not install. `subject` is how `rbuild verify` names it.
    pub fn foreign(
        place: &Path,
        environment: Environment,
        subject: Vec<String>,
        options: &Options,
    ) -> Result<Self> {
        let mut target = Self {
            installation: Installation::find(place, &environment)?,
            environment,
            gpu: None,
            toolkit: None,
            ucx: None,
            ucc: None,
            defaults: Default::default(),
            repeat: Repeat::Verify(subject),
        };
        target.gpu = options.gpu.unwrap_or_else(|| detect_gpu(&target));
        Ok(target)
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment.0.get(name).map(String::as_str)
    }

    /// A default of the install that no variable overrides, as a site's module may.
    fn promise(&self, parameter: &str) -> Option<&str> {
        let is_overridden = self.variable(&format!("OMPI_MCA_{parameter}")).is_some();
        self.defaults
            .get(parameter)
            .filter(|_| !is_overridden)
            .map(String::as_str)
    }

    /// Whether its stored settings put UCX ahead of Open MPI's own layer.
    pub(super) fn promises_ucx(&self) -> bool {
        self.variable("OMPI_MCA_pml").is_none()
            && ["opal_common_ucx_tls", "pml_ob1_priority"]
                .iter()
                .all(|name| self.promise(name).is_some())
    }

    /// Whether it is an Open MPI that rbuild's settings do not steer away from its own defaults.
    pub(super) fn is_open_mpi_as_it_ships(&self) -> bool {
        self.installation.flavour == Flavour::OpenMpi && !self.promises_ucx()
    }

    /// Whether UCX carries its messages. Without ranks to tell: whether it may on some host.
    pub(super) fn uses_ucx(&self, ranks: &[Rank]) -> bool {
        match ranks.first().and_then(|rank| rank.pml.as_deref()) {
            Some(pml) => pml == "ucx",
            None => {
                self.installation.is_built_with("pml:ucx", "libucp.")
                    && self
                        .installation
                        .parameter("pml:base", "pml")
                        .is_none_or(|choice| allows(choice, "ucx"))
            }
        }
    }

    /// Whether GPU buffers depend on UCX's plug-in. MPICH copies them itself where that is missing.
    /// A UCX in the graph counts although this host passes it over, because one with a fabric will not.
    pub(super) fn needs_ucx_plug_in(&self, ranks: &[Rank]) -> bool {
        self.ucx.is_some()
            || (self.installation.flavour == Flavour::OpenMpi && self.uses_ucx(ranks))
    }

    /// Whether its settings give UCC a call, which they name as in `allreduce`.
    pub(super) fn gives_ucc(&self, call: &str) -> bool {
        let calls = self.installation.parameter("coll:ucc", "coll_ucc_cts");
        self.prefers_ucc() && calls.is_none_or(|calls| allows(calls, call))
    }

    /// Whether its settings put UCC ahead of its other collectives.
    pub(super) fn prefers_ucc(&self) -> bool {
        let value = |name| self.installation.parameter("coll:ucc", name);
        let is_on = value("coll_ucc_enable").is_some_and(|value| !["0", "false"].contains(&value));
        let priority = value("coll_ucc_priority").and_then(|value| value.parse().ok());
        ["coll_ucc_enable", "coll_ucc_priority"]
            .iter()
            .all(|name| self.promise(name).is_some())
            || (is_on && priority > Some(USUAL_PRIORITY))
    }

    /// The folder of the UCX that the ranks have to use, if anything says which.
    pub(super) fn intended_ucx(&self) -> Option<PathBuf> {
        self.ucx
            .clone()
            .or_else(|| self.installation.bound_folder("libucp.so"))
    }

    pub(super) fn preloads(&self) -> impl Iterator<Item = &str> {
        self.variable("LD_PRELOAD")
            .into_iter()
            .flat_map(|list| list.split([':', ' ']))
    }

    pub(super) fn has_other_ucx(&self) -> bool {
        let preloaded = self
            .preloads()
            .find(|path| path.contains("libucp."))
            .map(PathBuf::from);
        let folders = self.environment.entries("LD_LIBRARY_PATH").map(Path::new);
        let on_path = || {
            folders
                .map(|folder| folder.join("libucp.so.0"))
                .find(|path| path.exists())
        };
        let offered = preloaded.or_else(on_path);
        let intended = self.intended_ucx();
        offered.zip(intended).is_some_and(|(offered, folder)| {
            offered.canonicalize().ok() != folder.join("libucp.so.0").canonicalize().ok()
        })
    }

    /// Whether the host lacks the driver without which the vendor's components cannot load.
    pub(super) fn lacks_driver(&self) -> Option<&'static str> {
        Some("libcuda.so.1").filter(|driver| {
            self.gpu == Some(Vendor::Cuda) && self.environment.find_library(driver).is_none()
        })
    }

    /// What a check uses on device buffers, if the MPI does not claim to support it.
    pub(super) fn unclaimed(&self, work: Work, ranks: &[Rank]) -> Option<&'static str> {
        let is_open_mpi_for_cuda =
            self.installation.flavour == Flavour::OpenMpi && self.gpu == Some(Vendor::Cuda);
        let uses_ucx = self.uses_ucx(ranks);
        let has_pools = |rank: &Rank| rank.ucx_release >= Some(FIRST_UCX_WITH_CUDA_POOLS);
        match work {
            Work::Buffers(Unusual::Async) => {
                let is_claimed = is_open_mpi_for_cuda && uses_ucx && ranks.iter().all(has_pools);
                (!is_claimed).then_some("memory pools (MallocAsync)")
            }
            // It takes rbuild's patch, which only an install with stored settings is sure to have.
            Work::Message(Message::Atomics) => {
                (!self.promises_ucx()).then_some("MPI_Compare_and_swap and MPI_Fetch_and_op")
            }
            // Open MPI's manual for CUDA excludes these calls. The one for ROCm excludes nothing.
            Work::Message(message) if is_open_mpi_for_cuda => match message {
                Message::Iallreduce if !self.gives_ucc("iallreduce") => Some("MPI_Iallreduce"),
                Message::Put if uses_ucx => Some("MPI_Put"),
                Message::Get | Message::CrossGet if uses_ucx => Some("MPI_Get"),
                Message::Accumulate | Message::AccumulatePairs if uses_ucx => {
                    Some("MPI_Accumulate")
                }
                _ => None,
            },
            _ => None,
        }
    }
}
