//! Compiler families, and the compilers that the host has.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::External;
use crate::files;
use crate::settings::Settings;
use crate::spec::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Llvm,
    Rocm,
    Intel,
    Nvidia,
}

pub struct Family {
    pub compiler: Compiler,
    /// The packages that are this compiler.
    names: &'static [&'static str],
    /// What `--optarch` calls it, besides those.
    label: &'static str,
    pub c: &'static str,
    pub cxx: &'static str,
    pub fortran: &'static str,
}

/// In the order of [`Compiler`]. `toolchain` has their flags and CPU targets.
#[rustfmt::skip]
static FAMILIES: [Family; 5] = [
    Family { compiler: Compiler::Gcc, label: "GCC", names: &["GCC", "GCCcore"], c: "gcc", cxx: "g++", fortran: "gfortran" },
    Family { compiler: Compiler::Llvm, label: "LLVM", names: &["LLVM", "Clang", "llvm-compilers"], c: "clang", cxx: "clang++", fortran: "flang" },
    Family { compiler: Compiler::Rocm, label: "ROCm", names: &["ROCm-LLVM", "rocm-compilers"], c: "amdclang", cxx: "amdclang++", fortran: "amdflang" },
    Family { compiler: Compiler::Intel, label: "Intel", names: &["oneAPI", "intel-compilers"], c: "icx", cxx: "icpx", fortran: "ifx" },
    Family { compiler: Compiler::Nvidia, label: "NVHPC", names: &["NVHPC", "nvidia-compilers"], c: "nvc", cxx: "nvc++", fortran: "nvfortran" },
];

impl Compiler {
    pub fn family(self) -> &'static Family {
        &FAMILIES[self as usize]
    }
}

impl Family {
    pub fn named(name: &str) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.names.contains(&name))
    }

    pub fn answers_to(&self, word: &str) -> bool {
        self.names.iter().chain([&self.label]).any(|own| own.eq_ignore_ascii_case(word))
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
    let found = Compiler::Gcc.family().detect(&Name::builtin("GCC"), &settings.system_path);
    found.map_or("none".into(), |gcc| format!("gcc {}", gcc.version))
}
