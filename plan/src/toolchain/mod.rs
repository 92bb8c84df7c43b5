//! What toolchains are made of, and the variables that they give a build.
//!
//! The solver follows a toolchain's [`Kind`] down to those below it. A plan then asks
//! [`Compilers`] for the commands and flags, which come from the entry of a [`Family`].

mod cpu;
pub mod cray;
mod families;
mod libraries;
mod mkl;
mod optarch;
mod targets;
mod variables;

use rbuild_model::spec::{Name, Spec, Toolchain};

use families::{INTEL, LLVM, NVIDIA, ROCM};
use {Maths::*, Mpi::*};

pub use cpu::Cpu;
pub use families::{FAMILIES, Family, GCC};
pub use optarch::Optarch;
pub use variables::Compilers;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "they are the products' names")]
pub enum Mpi {
    OpenMpi,
    Mpich,
    IntelMpi,
    Cray,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Maths {
    /// FlexiBLAS or OpenBLAS, with FFTW, and on an MPI with ScaLAPACK.
    Open,
    Mkl,
    /// The BLAS, LAPACK and ScaLAPACK that come with NVIDIA's compilers.
    Nvidia,
}

#[derive(Debug)]
pub struct Kind {
    name: &'static str,
    /// The toolchains right below it.
    below: &'static [&'static str],
    family: &'static Family,
    mpi: Option<Mpi>,
    maths: Option<Maths>,
}

const fn kind(name: &'static str, below: &'static [&'static str], family: &'static Family) -> Kind {
    Kind {
        name,
        below,
        family,
        mpi: None,
        maths: None,
    }
}

pub const CORE: &str = "GCCcore";

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    kind(CORE, &[], &GCC),
    kind("GCC", &[CORE], &GCC),
    kind("gompi", &["GCC"], &GCC).mpi(OpenMpi),
    kind("gmpich", &["GCC"], &GCC).mpi(Mpich),
    kind("gpsmpi", &["GCC"], &GCC).mpi(Mpich),
    kind("gmvapich2", &["GCC"], &GCC).mpi(Mpich),
    kind("gimpi", &["GCC"], &GCC).mpi(IntelMpi),
    kind("gfbf", &["GCC"], &GCC).maths(Open),
    kind("golf", &["GCC"], &GCC).maths(Open),
    kind("gmkl", &["GCC"], &GCC).maths(Mkl),
    kind("foss", &["gompi", "golf", "gfbf"], &GCC).mpi(OpenMpi).maths(Open),
    kind("gofbf", &["gompi"], &GCC).mpi(OpenMpi).maths(Open),
    kind("gmpflf", &["gmpich", "gfbf"], &GCC).mpi(Mpich).maths(Open),
    kind("gmpolf", &["gmpich", "golf"], &GCC).mpi(Mpich).maths(Open),
    kind("gomkl", &["gompi", "gmkl"], &GCC).mpi(OpenMpi).maths(Mkl),
    kind("gimkl", &["gimpi", "gmkl"], &GCC).mpi(IntelMpi).maths(Mkl),
    kind("llvm-compilers", &[CORE], &LLVM),
    kind("lompi", &["llvm-compilers"], &LLVM).mpi(OpenMpi),
    kind("lmpich", &["llvm-compilers"], &LLVM).mpi(Mpich),
    kind("lpsmpi", &["llvm-compilers"], &LLVM).mpi(Mpich),
    kind("lfbf", &["llvm-compilers"], &LLVM).maths(Open),
    kind("lfoss", &["lompi", "lfbf"], &LLVM).mpi(OpenMpi).maths(Open),
    kind("lmpflf", &["lmpich", "lfbf"], &LLVM).mpi(Mpich).maths(Open),
    kind("lpsflf", &["lpsmpi", "lfbf"], &LLVM).mpi(Mpich).maths(Open),
    kind("rocm-compilers", &[CORE], &ROCM),
    kind("rompi", &["rocm-compilers"], &ROCM).mpi(OpenMpi),
    kind("rfbf", &["rocm-compilers"], &ROCM).maths(Open),
    kind("rfoss", &["rompi", "rfbf"], &ROCM).mpi(OpenMpi).maths(Open),
    kind("intel-compilers", &[CORE], &INTEL),
    kind("iccifort", &[CORE], &INTEL),
    kind("iimpi", &["intel-compilers", "iccifort"], &INTEL).mpi(IntelMpi),
    kind("iompi", &["intel-compilers", "iccifort"], &INTEL).mpi(OpenMpi),
    kind("iimkl", &["intel-compilers", "iccifort"], &INTEL).maths(Mkl),
    kind("ifbf", &["intel-compilers"], &INTEL).maths(Open),
    kind("intel", &["iimpi", "iimkl"], &INTEL).mpi(IntelMpi).maths(Mkl),
    kind("iomkl", &["iompi", "iimkl"], &INTEL).mpi(OpenMpi).maths(Mkl),
    kind("iofbf", &["iompi", "ifbf"], &INTEL).mpi(OpenMpi).maths(Open),
    kind("nvidia-compilers", &[CORE], &NVIDIA),
    kind("NVHPC", &["nvidia-compilers"], &NVIDIA).mpi(OpenMpi).maths(Nvidia),
    kind("nvompi", &["NVHPC", "nvidia-compilers"], &NVIDIA).mpi(OpenMpi),
    kind("nvpsmpi", &["nvidia-compilers"], &NVIDIA).mpi(Mpich),
    kind("nvofbf", &["nvompi"], &NVIDIA).mpi(OpenMpi).maths(Open),
    kind("CrayGNU", &[], &cray::GNU).mpi(Cray),
    kind("CrayCCE", &[], &cray::CCE).mpi(Cray),
    kind("CrayIntel", &[], &cray::INTEL).mpi(Cray),
    kind("cpeGNU", &[], &cray::GNU).mpi(Cray),
    kind("cpeIntel", &[], &cray::INTEL).mpi(Cray),
    kind("cpeCray", &[], &cray::CLANG).mpi(Cray),
    kind("cpeAMD", &[], &cray::CLANG).mpi(Cray),
    kind("cpeAOCC", &[], &cray::CLANG).mpi(Cray),
];
/// Before release 25, the name stood for the compilers alone.
const OLD_NVHPC: Kind = kind("NVHPC", &[CORE], &NVIDIA);

pub const MPI_PACKAGES: [&str; 7] = [
    "OpenMPI", "MPICH", "impi", "psmpi", "MVAPICH2", "MVAPICH", "NVHPC",
];

/// One toolchain, as its recipe or its module shows it to be.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Composition {
    /// Itself, then those below it in the order in which dependencies are sought.
    pub chain: Vec<Toolchain>,
    /// What its module loads, each with its version and suffix.
    pub parts: Vec<Toolchain>,
    pub compiler: Option<Toolchain>,
    pub mpi: Option<Toolchain>,
}

/// The major and minor number at the start of a version.
fn release(version: &str) -> (u32, u32) {
    let (major, minor, _) = rbuild_easyblocks::numbers(version);
    (major, minor)
}

impl Mpi {
    /// The starts of the variables that tell its wrappers which compilers to call.
    fn choosers(self) -> &'static [&'static str] {
        match self {
            OpenMpi => &["OMPI"],
            Mpich => &["MPICH"],
            IntelMpi => &["MPICH", "I_MPI"],
            Cray => &[],
        }
    }
}

impl Kind {
    const fn mpi(self, mpi: Mpi) -> Self {
        Self {
            mpi: Some(mpi),
            ..self
        }
    }

    const fn maths(self, maths: Maths) -> Self {
        Self {
            maths: Some(maths),
            ..self
        }
    }

    pub fn of(toolchain: &Toolchain) -> Option<&'static Self> {
        let is_old = &*toolchain.name == "NVHPC" && release(&toolchain.version) < (25, 0);
        if is_old {
            Some(&OLD_NVHPC)
        } else {
            Self::named(&toolchain.name)
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    pub fn family(&self) -> &'static Family {
        self.family
    }

    pub fn below(&self) -> impl Iterator<Item = Name> {
        self.below.iter().map(|name| Name::builtin(name))
    }

    pub fn is_compiler(&self) -> bool {
        self.mpi.is_none() && self.maths.is_none()
    }

    fn is_cray(&self) -> bool {
        self.mpi == Some(Cray)
    }

    pub fn has_mpi(&self) -> bool {
        self.mpi.is_some()
    }

    /// Whether what builds on `other` has all that it needs on this one.
    pub fn covers(&self, other: &Self) -> bool {
        (self.has_mpi() || !other.has_mpi())
            && (self.maths.is_some() || other.maths.is_none())
            && (self.name != CORE || other.name == CORE)
    }
}

/// What the recipe asks of its toolchain that rbuild cannot give.
pub fn gaps(spec: &Spec) -> Vec<String> {
    // EasyBuild passes over the options too where there is no toolchain.
    let Some(toolchain) = &spec.toolchain else {
        return Vec::new();
    };
    let Some(kind) = Kind::of(toolchain) else {
        return vec![format!("the toolchain {}", toolchain.name)];
    };
    let unknown = spec
        .build
        .toolchain_options
        .keys()
        .filter(|option| !variables::knows(kind, option));
    unknown
        .map(|option| format!("the toolchain option `{option}`"))
        .collect()
}

/// Takes `1.3-GCCcore-14.2.0-x` apart into `1.3-x` and the toolchain, if it names a known one.
pub fn split_version(text: &str) -> (String, Option<Toolchain>) {
    let dashes: Vec<usize> = text
        .match_indices('-')
        .map(|(at, _)| at)
        .chain([text.len()])
        .collect();
    let named_between = |first: usize, last: usize| {
        let name = &text[dashes[first] + 1..*dashes.get(last)?];
        let end = *dashes
            .get(last + 1)
            .filter(|_| Kind::named(name).is_some())?;
        let toolchain = Toolchain {
            name: name.parse().ok()?,
            version: text[dashes[last] + 1..end].parse().ok()?,
        };
        Some((
            format!("{}{}", &text[..dashes[first]], &text[end..]),
            Some(toolchain),
        ))
    };
    let mut found = (0..dashes.len() - 1).filter_map(|first| {
        named_between(first, first + 2).or_else(|| named_between(first, first + 1))
    });
    found.next().unwrap_or((text.into(), None))
}
