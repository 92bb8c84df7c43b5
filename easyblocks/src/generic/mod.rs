//! The blocks of TOML recipes for each build system.
//!
//! Each hands a recipe's `[options]` to the commands in [`crate::steps`]. The registry names them.

mod cmake;
mod commands;
mod configure_make;
mod copying;
mod meson;

pub(crate) use cmake::CMakeMake;
pub use commands::Commands;
pub use configure_make::ConfigureMake;
pub(crate) use copying::{Bundle, MakeCp, Tarball};
pub(crate) use meson::MesonNinja;
