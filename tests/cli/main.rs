//! rbuild as users run it, with real compilers, make and Lmod. `scripts/test` installs those.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod building;
mod checks;
mod devices;
mod downloads;
mod easybuild;
mod faults;
mod hardships;
mod ladder;
mod lifecycle;
mod modules;
mod mpi_site;
mod planning;
mod publishing;
mod real_stack;
mod recipes;
mod resuming;
mod server;
mod settings;
mod site;
mod solver;
mod unpacking;
mod writers;
