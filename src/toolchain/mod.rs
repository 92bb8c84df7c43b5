//! What EasyBuild's toolchains are made of, and the variables that they give a build.

mod flags;
mod libraries;
mod targets;

pub use flags::Optarch;

use crate::environment::{Edit, Environment};
use crate::host::Compiler;
use crate::spec::conventions::Variables;
use crate::spec::{Name, Spec, Toolchain};
use {Compiler::*, Maths::*, Mpi::*};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "they are the products' names")]
pub enum Mpi {
    OpenMpi,
    Mpich,
    IntelMpi,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Maths {
    /// FlexiBLAS or OpenBLAS, with FFTW, and on an MPI with ScaLAPACK.
    Open,
    /// A vendor's own, for which rbuild sets no variables.
    Vendor,
}

/// A toolchain's name, the toolchains right below it, and its parts.
#[derive(Debug)]
pub struct Kind(&'static str, &'static [&'static str], Compiler, Option<Mpi>, Option<Maths>);

pub const CORE: &str = "GCCcore";

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    Kind(CORE, &[], Gcc, None, None),
    Kind("GCC", &[CORE], Gcc, None, None),
    Kind("gompi", &["GCC"], Gcc, Some(OpenMpi), None),
    Kind("gmpich", &["GCC"], Gcc, Some(Mpich), None),
    Kind("gpsmpi", &["GCC"], Gcc, Some(Mpich), None),
    Kind("gmvapich2", &["GCC"], Gcc, Some(Mpich), None),
    Kind("gimpi", &["GCC"], Gcc, Some(IntelMpi), None),
    Kind("gfbf", &["GCC"], Gcc, None, Some(Open)),
    Kind("golf", &["GCC"], Gcc, None, Some(Open)),
    Kind("gmkl", &["GCC"], Gcc, None, Some(Vendor)),
    Kind("foss", &["gompi", "golf", "gfbf"], Gcc, Some(OpenMpi), Some(Open)),
    Kind("gofbf", &["gompi"], Gcc, Some(OpenMpi), Some(Open)),
    Kind("gmpflf", &["gmpich", "gfbf"], Gcc, Some(Mpich), Some(Open)),
    Kind("gmpolf", &["gmpich", "golf"], Gcc, Some(Mpich), Some(Open)),
    Kind("gomkl", &["gompi", "gmkl"], Gcc, Some(OpenMpi), Some(Vendor)),
    Kind("gimkl", &["gimpi", "gmkl"], Gcc, Some(IntelMpi), Some(Vendor)),
    Kind("llvm-compilers", &[CORE], Llvm, None, None),
    Kind("lompi", &["llvm-compilers"], Llvm, Some(OpenMpi), None),
    Kind("lmpich", &["llvm-compilers"], Llvm, Some(Mpich), None),
    Kind("lpsmpi", &["llvm-compilers"], Llvm, Some(Mpich), None),
    Kind("lfbf", &["llvm-compilers"], Llvm, None, Some(Open)),
    Kind("lfoss", &["lompi", "lfbf"], Llvm, Some(OpenMpi), Some(Open)),
    Kind("lmpflf", &["lmpich", "lfbf"], Llvm, Some(Mpich), Some(Open)),
    Kind("lpsflf", &["lpsmpi", "lfbf"], Llvm, Some(Mpich), Some(Open)),
    Kind("rocm-compilers", &[CORE], Rocm, None, None),
    Kind("rompi", &["rocm-compilers"], Rocm, Some(OpenMpi), None),
    Kind("rfbf", &["rocm-compilers"], Rocm, None, Some(Open)),
    Kind("rfoss", &["rompi", "rfbf"], Rocm, Some(OpenMpi), Some(Open)),
    Kind("intel-compilers", &[CORE], Intel, None, None),
    Kind("iccifort", &[CORE], Intel, None, None),
    Kind("iimpi", &["intel-compilers", "iccifort"], Intel, Some(IntelMpi), None),
    Kind("iompi", &["intel-compilers", "iccifort"], Intel, Some(OpenMpi), None),
    Kind("iimkl", &["intel-compilers", "iccifort"], Intel, None, Some(Vendor)),
    Kind("ifbf", &["intel-compilers"], Intel, None, Some(Open)),
    Kind("intel", &["iimpi", "iimkl"], Intel, Some(IntelMpi), Some(Vendor)),
    Kind("iomkl", &["iompi", "iimkl"], Intel, Some(OpenMpi), Some(Vendor)),
    Kind("iofbf", &["iompi", "ifbf"], Intel, Some(OpenMpi), Some(Open)),
    Kind("nvidia-compilers", &[CORE], Nvidia, None, None),
    Kind("NVHPC", &["nvidia-compilers"], Nvidia, Some(OpenMpi), Some(Vendor)),
    Kind("nvompi", &["NVHPC", "nvidia-compilers"], Nvidia, Some(OpenMpi), None),
    Kind("nvpsmpi", &["nvidia-compilers"], Nvidia, Some(Mpich), None),
    Kind("nvofbf", &["nvompi"], Nvidia, Some(OpenMpi), Some(Open)),
];
/// Before release 25, the name stood for the compilers alone.
const OLD_NVHPC: Kind = Kind("NVHPC", &[CORE], Nvidia, None, None);

pub const MPI_PACKAGES: [&str; 7] =
    ["OpenMPI", "MPICH", "impi", "psmpi", "MVAPICH2", "MVAPICH", "NVHPC"];

/// One toolchain, as its recipe or its module shows it to be.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Anatomy {
    /// Itself, then those below it in the order in which dependencies are sought.
    pub chain: Vec<Toolchain>,
    /// What its module loads, each with its version and suffix.
    pub parts: Vec<Toolchain>,
    pub compiler: Option<Toolchain>,
    pub mpi: Option<Toolchain>,
}

/// The major and minor number at the start of a version.
fn release(version: &str) -> (u32, u32) {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit());
    let mut next = || numbers.next().and_then(|number| number.parse().ok()).unwrap_or(0);
    (next(), next())
}

impl Kind {
    pub fn of(toolchain: &Toolchain) -> Option<&'static Self> {
        let is_old = &*toolchain.name == "NVHPC" && release(&toolchain.version).0 < 25;
        if is_old { Some(&OLD_NVHPC) } else { Self::named(&toolchain.name) }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.0 == name)
    }

    pub fn below(&self) -> impl Iterator<Item = Name> {
        self.1.iter().map(|name| Name::builtin(name))
    }

    pub fn is_compiler(&self) -> bool {
        self.3.is_none() && self.4.is_none()
    }

    pub fn has_mpi(&self) -> bool {
        self.3.is_some()
    }

    /// Whether what builds on `other` has all that it needs on this one.
    pub fn covers(&self, other: &Self) -> bool {
        (self.has_mpi() || !other.has_mpi())
            && (self.4.is_some() || other.4.is_none())
            && (self.0 != CORE || other.0 == CORE)
    }
}

/// The compilers, flags and libraries for a build whose modules have given `loaded`.
pub fn variables(spec: &Spec, optarch: &Optarch, loaded: &Environment) -> Vec<Edit> {
    let Some(kind) = spec.toolchain.as_ref().and_then(Kind::of) else {
        return vec![Edit::set("CC", "gcc"), Edit::set("CXX", "g++")];
    };
    let build = flags::Build::new(kind, spec, loaded);
    let all = [build.commands(), build.flags(optarch), libraries::variables(kind, &build)].concat();
    // Makefiles that set CFLAGS themselves can still reach the toolchain's by this name.
    let twice = |(name, value): (String, String)| {
        [Edit::set(format!("EBVAR{name}"), &value), Edit::set(name, value)]
    };
    all.into_iter().flat_map(twice).collect()
}

/// The flag for the CPU that a build gets, if any. `native` is the compiler of a native recipe.
pub fn cpu_flag(spec: &Spec, native: Compiler, optarch: &Optarch) -> Option<String> {
    let kind = spec.toolchain.as_ref().and_then(Kind::of);
    if spec.conventions().variables == Variables::Defaults {
        return optarch.flag(native);
    }
    flags::Build::new(kind?, spec, &Environment(Default::default())).cpu_flag(optarch)
}

/// What the recipe asks of its toolchain that rbuild cannot give.
pub fn gaps(spec: &Spec) -> Vec<String> {
    // EasyBuild passes over the options too where there is no toolchain.
    let Some(toolchain) = &spec.toolchain else { return Vec::new() };
    let Some(kind) = Kind::of(toolchain) else {
        return vec![format!("the toolchain {}", toolchain.name)];
    };
    let unknown =
        spec.build.toolchain_options.keys().filter(|option| !flags::knows(kind.2, option));
    let mut gaps: Vec<String> =
        unknown.map(|option| format!("the toolchain option `{option}`")).collect();
    let text = || {
        serde_json::json!([spec.options, spec.build, spec.components, spec.extensions]).to_string()
    };
    if kind.4 == Some(Vendor) && libraries::is_mentioned(&text()) {
        gaps.push(format!("the BLAS, LAPACK and FFT variables of {}", toolchain.name));
    }
    gaps
}
