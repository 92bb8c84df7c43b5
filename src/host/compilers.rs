//! Compiler families, and the compilers that the host has.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::External;
use crate::files;
use crate::settings::Settings;
use crate::spec::Name;

pub struct Family {
    /// The packages that are this compiler.
    names: &'static [&'static str],
    pub c: &'static str,
    pub cxx: &'static str,
    pub fortran: &'static str,
}

impl Family {
    pub const GCC: Self =
        Self { names: &["GCC", "GCCcore"], c: "gcc", cxx: "g++", fortran: "gfortran" };
    const LLVM: Self =
        Self { names: &["LLVM", "Clang"], c: "clang", cxx: "clang++", fortran: "flang" };

    pub fn named(name: &str) -> Option<&'static Self> {
        [&Self::GCC, &Self::LLVM].into_iter().find(|family| family.names.contains(&name))
    }

    pub(super) fn detect(&self, name: &Name, path: &[PathBuf]) -> Option<External> {
        path.iter().find_map(|folder| self.at(name, folder))
    }

    /// The compiler in the folder `bin`.
    pub(super) fn at(&self, name: &Name, bin: &Path) -> Option<External> {
        // gcc answers the first flag and clang the second.
        let mut compiler = Command::new(bin.join(self.c));
        let output =
            compiler.args(["-dumpfullversion", "-dumpversion"]).env_clear().output().ok()?;
        let version = String::from_utf8_lossy(&output.stdout).trim().parse().ok()?;
        Some(External::at(name.clone(), version, files::parent(bin).into()))
    }
}

/// The compiler that builds packages without a toolchain, in words.
pub fn system_compiler(settings: &Settings) -> String {
    let found = Family::GCC.detect(&Name::builtin("GCC"), &settings.system_path);
    found.map_or("none".into(), |gcc| format!("gcc {}", gcc.version))
}
