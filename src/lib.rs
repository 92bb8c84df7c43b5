//! rbuild builds HPC software stacks from recipes, installs them as Lmod modules and checks them.
//!
//! This library exists so that a site can compile the program with easyblocks of its own: see
//! `examples/custom-easyblock`. `docs/architecture.md` maps the modules below.

mod bench;
mod build;
mod cache;
mod cli;
mod document;
mod dossier;
mod environment;
mod error;
mod fetch;
mod files;
#[cfg(test)]
mod fuzz;
mod host;
mod jobs;
mod lifecycle;
mod parallel;
mod plan;
mod process;
mod recipe;
mod report;
mod schedule;
mod secrets;
mod settings;
mod solve;
mod spec;
mod stack;
mod toolchain;
mod tree;
mod verify;

pub use rbuild_easyblocks as easyblocks;

/// Runs the rbuild command line on this process's arguments, with these easyblocks.
pub fn run(easyblocks: easyblocks::Registry) -> std::process::ExitCode {
    cli::main(&easyblocks)
}
