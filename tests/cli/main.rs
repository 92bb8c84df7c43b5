//! rbuild as users run it, with real compilers, make and Lmod. `scripts/test` installs those.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod applications;
mod benchmarks;
mod building;
mod cache;
mod checks;
mod cluster;
mod compilers;
mod confinement;
mod cray;
mod dependents;
mod device_code;
mod devices;
mod downloads;
mod easybuild;
mod faults;
mod gpu_stacks;
mod hardships;
mod identity;
mod jobs;
mod ladder;
mod layers;
mod lifecycle;
mod modules;
mod mpi_site;
mod pip;
mod planning;
mod profiles;
mod publishing;
mod real_stack;
mod recipes;
mod reports;
mod resuming;
mod secrets;
mod selection;
mod server;
mod settings;
mod site;
mod snapshots;
mod solver;
mod speed;
mod stacks;
mod unpacking;
mod variants;
mod writers;
