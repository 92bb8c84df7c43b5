//! The blocks of TOML recipes for each build system.

mod cmake;
mod commands;
mod configure_make;
mod copying;
mod meson;

pub use commands::Commands;
pub use configure_make::ConfigureMake;

use crate::Registry;

pub(crate) fn register(registry: Registry) -> Registry {
    registry
        .with::<copying::Bundle>("Bundle")
        .with::<cmake::CMakeMake>("CMakeMake")
        .with::<Commands>("Commands")
        .with::<ConfigureMake>("ConfigureMake")
        .with::<copying::MakeCp>("MakeCp")
        .with::<meson::MesonNinja>("MesonNinja")
        .with::<crate::pip::Pip>("Pip")
        .with::<copying::Tarball>("Tarball")
}
