//! Cray's programming environment. Its drivers call the compiler of the loaded `PrgEnv`, take the
//! CPU target from a module, and add MPI and the maths libraries by themselves.

use rbuild_model::environment::Edit;
use rbuild_model::spec::Toolchain;

use super::families::{Commands, Family, GCC, Options};
use super::{Compilers, Kind, Optarch};

pub(super) const DRIVERS: Commands = ["cc", "CC", "ftn"];
/// The toolchain options that only the drivers have, or that mean something else to them.
pub(super) const OPTIONS: Options = &[
    ("verbose", "-craype-verbose"),
    ("mpich-mt", "-craympich-mt"),
    ("shared", ""),
    ("dynamic", ""),
];
pub(super) const ON_BY_DEFAULT: [&str; 2] = ["verbose", "dynamic"];

const fn behind_drivers(label: &'static str, options: Options) -> Family {
    Family {
        label,
        packages: &[],
        commands: DRIVERS,
        options,
        libraries: None,
        fortran_library: None,
        ..GCC
    }
}

#[rustfmt::skip]
pub(super) const GNU: Family = behind_drivers("GCC", &[
    ("openmp", "-fopenmp"), ("unroll", "-funroll-loops"),
    ("strict", "-mieee-fp -mno-recip"), ("precise", "-mno-recip"), ("defaultprec", "-fno-math-errno"),
    ("loose", "-fno-math-errno -mrecip -mno-ieee-fp"), ("veryloose", "-fno-math-errno -mrecip=all -mno-ieee-fp"),
]);

#[rustfmt::skip]
pub(super) const INTEL: Family = behind_drivers("Intel", &[
    ("openmp", "-fopenmp"), ("unroll", "-unroll"),
    ("strict", "-fp-speculation=strict -fp-model strict"), ("precise", "-fp-model precise"),
    ("defaultprec", "-ftz -fp-speculation=safe -fp-model source"),
    ("loose", "-fp-model fast=1"), ("veryloose", "-fp-model fast=2"),
]);

#[rustfmt::skip]
pub(super) const CCE: Family = behind_drivers("Cray", &[
    ("openmp", "-homp"), ("strict", ""), ("precise", ""), ("loose", ""), ("veryloose", ""),
]);

/// Cray's compilers that are built on LLVM.
pub(super) const CLANG: Family = behind_drivers("LLVM", &[("openmp", "-fopenmp")]);

pub fn is_cray(toolchain: &Toolchain) -> bool {
    Kind::of(toolchain).is_some_and(Kind::is_cray)
}

/// The module for the target that `optarch` names, such as `x86-milan`.
pub fn target_module(optarch: &Optarch) -> Option<String> {
    let is_name =
        |text: &&str| text.starts_with(char::is_lowercase) && !text.contains([':', '=', ' ']);
    optarch
        .text()
        .filter(is_name)
        .map(|name| format!("craype-{name}"))
}

/// Easyconfigs pass these on to configure scripts, and there is nothing to add.
pub(super) fn variables(build: &Compilers) -> Vec<Edit> {
    let empty =
        ["LIBBLAS", "LIBBLAS_MT", "LIBLAPACK", "LIBLAPACK_MT"].map(|name| Edit::set(name, ""));
    let is_dynamic = build.is_on("dynamic") || build.is_on("shared");
    empty
        .into_iter()
        .chain(is_dynamic.then(|| Edit::set("CRAYPE_LINK_TYPE", "dynamic")))
        .collect()
}
