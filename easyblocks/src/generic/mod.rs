//! One block per build system.

mod cmake;
mod commands;
mod configure_make;
mod copying;
mod meson;

pub(crate) use cmake::CMakeMake;
pub(crate) use commands::Commands;
pub use configure_make::ConfigureMake;
pub(crate) use copying::{Bundle, MakeCp, Tarball};
pub(crate) use meson::MesonNinja;

use crate::{Action, Jobs, Run};

fn make() -> Run {
    Run::new("make").jobs(Jobs::Jobserver)
}

/// `make -k`, so that a flaky test does not hide the tests after it.
fn make_tests(make: Run, args: &[String]) -> Vec<Action> {
    if args.is_empty() { Vec::new() } else { vec![make.arg("-k").args(args).into()] }
}
