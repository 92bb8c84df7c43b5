//! The compilers that the host has.

use std::path::{Path, PathBuf};
use std::process::Command;

use rbuild_model::files;
use rbuild_model::receipt::External;
use rbuild_model::spec::{Name, Version};

use crate::settings::Settings;
use crate::toolchain::{Family, GCC};

pub(super) fn detect(family: &Family, name: &Name, path: &[PathBuf]) -> Option<External> {
    path.iter().find_map(|folder| at(family, name, folder))
}

/// The compiler in the folder `bin`.
pub(super) fn at(family: &Family, name: &Name, bin: &Path) -> Option<External> {
    // gcc answers the first flag and clang the second.
    let mut compiler = Command::new(bin.join(family.commands[0]));
    let output = compiler.args(["-dumpfullversion", "-dumpversion"]).env_clear().output().ok()?;
    let version = String::from_utf8_lossy(&output.stdout).trim().parse().ok()?;
    Some(External::at(name.clone(), version, files::parent(bin).into()))
}

/// The version of the gcc that builds packages without a toolchain.
pub fn system_gcc(settings: &Settings) -> Option<Version> {
    detect(&GCC, &Name::builtin("GCC"), &settings.system_path).map(|gcc| gcc.version)
}
