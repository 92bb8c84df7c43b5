//! Blocks for single packages: each is `ConfigureMake` plus its differences.

mod gpu;
mod openmpi;
mod ucc;
mod ucx;

pub(crate) use openmpi::OpenMpi;
pub(crate) use ucc::Ucc;
pub(crate) use ucx::Ucx;

use crate::{Action, Context, Requirement};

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
