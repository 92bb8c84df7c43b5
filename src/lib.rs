//! rbuild builds HPC software stacks from recipes, installs them as Lmod modules and checks them.
//!
//! This library exists so that a site can compile the program with easyblocks of its own: see
//! `examples/custom-easyblock`. It carries out what `rbuild_plan` has planned. Each module uses only
//! those on later lines:
//!
//! 1. `cli` reads the arguments, and `ops` has a function for each command.
//! 2. `report`, `jobs`, `bench`, `lifecycle`, `stack`, `draft` and `container` do the larger of
//!    those, and `output` prints.
//! 3. `build` runs a plan, `verify` checks each install, and `cache` restores one instead.
//! 4. `fetch` gets sources, `publish` changes the tree, and `schedule` orders the work.
//! 5. `process` runs commands, and `elf` reads and changes programs and libraries.

mod bench;
mod build;
mod cache;
mod cli;
mod container;
mod draft;
mod elf;
mod fetch;
#[cfg(test)]
mod fuzz;
mod jobs;
mod lifecycle;
mod ops;
mod output;
mod process;
mod publish;
mod report;
mod schedule;
mod secrets;
mod stack;
mod verify;

use include_dir::{Dir, include_dir};
use rbuild_plan::recipe::{Abilities, Format};

pub use rbuild_easyblocks as easyblocks;

/// The recipe formats beside TOML.
const FORMATS: &[&dyn Format] = &[&rbuild_easybuild::Easyconfigs];

static RECIPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/easyconfigs");

/// Runs the rbuild command line on this process's arguments, with these easyblocks.
pub fn run(easyblocks: easyblocks::Registry) -> std::process::ExitCode {
    process::allow_huge_pages();
    cli::main(abilities(easyblocks))
}

fn abilities(of_site: easyblocks::Registry) -> &'static Abilities {
    Box::leak(Box::new(Abilities {
        easyblocks: FORMATS
            .iter()
            .fold(of_site, |all, format| all.over(format.easyblocks())),
        formats: FORMATS,
        built_in_recipes: &RECIPES,
    }))
}
