//! Blocks for single packages: each is `ConfigureMake` plus its differences.
//!
//! They derive configure's flags from the graph, fail the build where configure drops a feature, and
//! name the checks that show the install to have it.

mod gpu;
mod libfabric;
mod openmpi;
mod ucc;
mod ucx;

pub use gpu::Gpu;
pub(crate) use libfabric::Libfabric;
pub use openmpi::OpenMpi;
pub(crate) use ucc::Ucc;
pub(crate) use ucx::Ucx;

use crate::{Action, Check, Context, Requirement};

/// The user-space half of the host's InfiniBand drivers.
const FABRIC_LIBRARIES: &[&str] = &[
    "libibverbs.so*",
    "librdmacm.so*",
    "libibmad.so*",
    "libibumad.so*",
    "libmlx5.so*",
    "libefa.so*",
    "libnl-*",
];

/// The checks of UCX and UCC, for the easyconfigs that build them with a generic block. Those with
/// a vendor in their name are plug-ins over a plain install. `other` are its remaining checks.
pub fn checks_by_name(cx: &Context, other: &[Check]) -> Vec<Check> {
    let (package, vendor) = cx.name.split_once('-').unwrap_or((&cx.name, ""));
    let named = Gpu::ALL.into_iter().find(|gpu| gpu.package() == vendor);
    match (package, named) {
        ("UCX", Some(gpu)) => ucx::gpu_checks(gpu, other),
        ("UCC", Some(gpu)) => vec![ucc::component_check(gpu, "mc")],
        ("UCX", None) if vendor.is_empty() => ucx::checks(cx),
        ("UCC", None) if vendor.is_empty() => ucc::checks(cx),
        _ => Vec::new(),
    }
}

/// How to build for a host whose fabric is not the one of the nodes.
const WITHOUT_FABRIC: &str = "or pass `--fabric ethernet` if the nodes are to use only TCP";

/// Forwards the named steps to `ConfigureMake`.
macro_rules! make_steps {
    ($($step:ident),*) => {
        $(fn $step(&self, cx: &Context) -> Actions {
            self.0.$step(cx)
        })*
    };
}
use make_steps;

/// `--with-FLAG=ROOT` for a package in the graph, and `--without-FLAG` for one that is not.
fn with(cx: &Context, flag: &str, package: &str) -> String {
    match cx.dependency(package) {
        Some(dependency) => format!("--with-{flag}={}", dependency.root),
        None if cx.is_filtered(package) => format!("--with-{flag}"),
        None => format!("--without-{flag}"),
    }
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.into()).collect()
}

/// Fails the build unless configure defined `symbol`. `words` mark the cause in `config.log`.
fn require_define(header: &str, symbol: &str, problem: &str, words: &[&str]) -> Action {
    let requirement = Requirement::new(header, &format!("#define {symbol} 1"), problem);
    Action::Require(requirement.cause_in("config.log", words))
}
