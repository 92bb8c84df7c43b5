//! An MPI under test: what it is supposed to be, and what its files say that it can use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Environment;
use rbuild_probe::protocol::{Message, Rank, Vendor, Work};

use super::installation::{Flavour, Installation};

/// That of `han`, the highest of the components that Open MPI selects by itself.
const USUAL_PRIORITY: u32 = 35;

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

impl Target {
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.environment.0.get(name).map(String::as_str)
    }

    /// A default of the install that no variable overrides, as a site's module may.
    pub(super) fn promise(&self, parameter: &str) -> Option<&str> {
        let is_overridden = self.variable(&format!("OMPI_MCA_{parameter}")).is_some();
        self.defaults.get(parameter).filter(|_| !is_overridden).map(String::as_str)
    }

    /// Whether UCX carries its messages. Without ranks to tell: whether it may on some host.
    pub(super) fn uses_ucx(&self, ranks: &[Rank]) -> bool {
        let is_allowed = |choice: &str| {
            let is_named = choice.trim_start_matches('^').split(',').any(|name| name == "ucx");
            choice.is_empty() || is_named != choice.starts_with('^')
        };
        match ranks.first().and_then(|rank| rank.pml.as_deref()) {
            Some(pml) => pml == "ucx",
            None => {
                self.installation.is_built_with("pml:ucx", "libucp.")
                    && self.installation.parameter("pml:base", "pml").is_none_or(is_allowed)
            }
        }
    }

    /// Whether GPU buffers depend on UCX's plug-in. MPICH copies them itself where that is missing.
    /// A UCX in the graph counts although this host passes it over, because one with a fabric will not.
    pub(super) fn needs_ucx_plug_in(&self, ranks: &[Rank]) -> bool {
        self.ucx.is_some()
            || (self.installation.flavour == Flavour::OpenMpi && self.uses_ucx(ranks))
    }

    /// Whether its settings put UCC ahead of its other collectives.
    pub(super) fn prefers_ucc(&self) -> bool {
        let value = |name| self.installation.parameter("coll:ucc", name);
        let is_on = value("coll_ucc_enable").is_some_and(|value| !["0", "false"].contains(&value));
        let priority = value("coll_ucc_priority").and_then(|value| value.parse().ok());
        ["coll_ucc_enable", "coll_ucc_priority"].iter().all(|name| self.promise(name).is_some())
            || (is_on && priority > Some(USUAL_PRIORITY))
    }

    /// The folder of the UCX that the ranks have to use, if anything says which.
    pub(super) fn intended_ucx(&self) -> Option<PathBuf> {
        self.ucx.clone().or_else(|| self.installation.bound_folder("libucp.so"))
    }

    pub(super) fn preloads(&self) -> impl Iterator<Item = &str> {
        self.variable("LD_PRELOAD").into_iter().flat_map(|list| list.split([':', ' ']))
    }

    pub(super) fn has_other_ucx(&self) -> bool {
        let preloaded = self.preloads().find(|path| path.contains("libucp.")).map(PathBuf::from);
        let folders = self.environment.entries("LD_LIBRARY_PATH").map(Path::new);
        let on_path =
            || folders.map(|folder| folder.join("libucp.so.0")).find(|path| path.exists());
        let (offered, intended) = (preloaded.or_else(on_path), self.intended_ucx());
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

    /// The call behind a check, if the MPI's own manual excludes it for this vendor's buffers.
    /// Open MPI's manual for CUDA does; the one for ROCm excludes nothing.
    pub(super) fn excluded_call(&self, work: Work, ranks: &[Rank]) -> Option<&'static str> {
        let call = match work {
            Work::Message(Message::Iallreduce) if !self.prefers_ucc() => "MPI_Iallreduce",
            Work::Message(Message::Put) if self.uses_ucx(ranks) => "MPI_Put",
            Work::Message(Message::Get | Message::CrossGet) if self.uses_ucx(ranks) => "MPI_Get",
            _ => return None,
        };
        (self.installation.flavour == Flavour::OpenMpi && self.gpu == Some(Vendor::Cuda))
            .then_some(call)
    }
}
