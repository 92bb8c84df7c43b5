//! The compiler families. All that rbuild knows about one is its entry here.

/// Toolchain options, each with its flags.
pub(super) type Options = &'static [(&'static str, &'static str)];

/// The commands for C, C++ and Fortran.
pub type Commands = [&'static str; 3];

#[derive(Debug, Clone, Copy)]
pub struct Family {
    /// What `--optarch` calls it, besides its `packages`.
    pub label: &'static str,
    pub packages: &'static [&'static str],
    pub commands: Commands,
    /// The family's options, beside or in place of `COMMON_OPTIONS`.
    pub(super) options: Options,
    /// The flag for the CPU of the host that builds, and that for any CPU.
    pub(super) host_cpu: &'static str,
    pub(super) any_cpu: &'static str,
    pub(super) targets: TargetFlags,
    /// What each program links, and the run-time library of Fortran.
    pub(super) libraries: Option<&'static str>,
    pub(super) fortran_library: Option<&'static str>,
    pub(super) intel_mpi_wrappers: Commands,
    pub(super) classic: Option<Classic>,
}

/// How a family is told a CPU target.
#[derive(Debug, Clone, Copy)]
pub(super) enum TargetFlags {
    AsGcc,
    AsClang,
    /// Only the level of x86-64, after this text.
    Level(&'static str),
}

/// The compilers that a family had before its present ones. The `oneapi` options choose.
#[derive(Debug, Clone, Copy)]
pub(super) struct Classic {
    pub commands: Commands,
    pub options: Options,
    pub version_variable: &'static str,
    /// The releases from which the present ones are the default.
    pub c_until: (u32, u32),
    pub fortran_until: (u32, u32),
}

pub const FAMILIES: &[Family] = &[GCC, LLVM, ROCM, INTEL, NVIDIA];

#[rustfmt::skip]
pub(super) const COMMON_OPTIONS: Options = &[
    ("noopt", "-O0"), ("lowopt", "-O1"),
    ("opt", "-O3"), ("debug", "-g"),
    ("pic", "-fPIC"), ("shared", "-shared"),
    ("static", "-static"), ("verbose", "-v"),
    ("defaultopt", "-O2"), ("defaultprec", ""),
];

const EXACT_ON_ARM: &str =
    "-mno-low-precision-recip-sqrt -mno-low-precision-sqrt -mno-low-precision-div";

const fn on_arm(arm: &'static str, elsewhere: &'static str) -> &'static str {
    if cfg!(target_arch = "aarch64") {
        arm
    } else {
        elsewhere
    }
}

const fn on_x86(x86: &'static str, elsewhere: &'static str) -> &'static str {
    if cfg!(target_arch = "x86_64") {
        x86
    } else {
        elsewhere
    }
}

#[rustfmt::skip]
pub const GCC: Family = Family {
    label: "GCC",
    packages: &["GCC", "GCCcore"],
    commands: ["gcc", "g++", "gfortran"],
    options: &[
        ("defaultopt", "-O2 -ftree-vectorize"), ("openmp", "-fopenmp"),
        ("vectorize", "-ftree-vectorize"), ("strict", on_arm(EXACT_ON_ARM, "-mieee-fp -mno-recip")),
        ("precise", on_arm(EXACT_ON_ARM, "-mno-recip")), ("defaultprec", "-fno-math-errno"),
        ("loose", "-fno-math-errno -mrecip -mno-ieee-fp"), ("veryloose", "-fno-math-errno -mrecip=all -mno-ieee-fp"),
        ("ieee", "-mieee-fp -fno-trapping-math"), ("unroll", "-funroll-loops"),
        ("i8", "-fdefault-integer-8"), ("r8", "-fdefault-real-8 -fdefault-double-8"),
        ("f2c", "-ff2c"), ("novectorize", "-fno-tree-vectorize"),
    ],
    host_cpu: on_x86("-march=native", "-mcpu=native"),
    any_cpu: on_x86("-march=x86-64 -mtune=generic", on_arm("-mcpu=generic", "")),
    targets: TargetFlags::AsGcc,
    libraries: Some("-lm -lpthread"),
    fortran_library: Some("gfortran"),
    intel_mpi_wrappers: ["mpicc", "mpicxx", "mpif90"],
    classic: None,
};

#[rustfmt::skip]
pub(super) const LLVM: Family = Family {
    label: "LLVM",
    packages: &["LLVM", "Clang", "llvm-compilers"],
    commands: ["clang", "clang++", "flang"],
    options: &[
        ("openmp", "-fopenmp"), ("vectorize", "-fvectorize"),
        ("strict", "-fno-fast-math"), ("precise", "-fno-unsafe-math-optimizations"),
        ("loose", "-ffast-math -fno-unsafe-math-optimizations"), ("veryloose", "-ffast-math"),
        ("unroll", "-funroll-loops"), ("lld_undefined_version", "-Wl,--undefined-version"),
        ("no_unused_args", "-Wno-unused-command-line-argument"), ("no_int_conversion_error", "-Wno-error=int-conversion"),
        ("novectorize", "-fno-vectorize"),
    ],
    targets: TargetFlags::AsClang,
    fortran_library: None,
    ..GCC
};

pub(super) const ROCM: Family = Family {
    label: "ROCm",
    packages: &["ROCm-LLVM", "rocm-compilers"],
    commands: ["amdclang", "amdclang++", "amdflang"],
    targets: TargetFlags::Level("-march="),
    ..LLVM
};

#[rustfmt::skip]
pub(super) const INTEL: Family = Family {
    label: "Intel",
    packages: &["oneAPI", "intel-compilers"],
    commands: ["icx", "icpx", "ifx"],
    options: &[
        ("openmp", "-qopenmp"), ("vectorize", "-vec"),
        ("strict", "-fp-speculation=strict -fp-model strict"), ("precise", "-fp-model precise"),
        ("defaultprec", "-ftz -fp-speculation=safe -fp-model precise"), ("loose", "-fp-model fast"),
        ("veryloose", "-fp-model fast"), ("ieee", "-fltconsistency"),
        ("unroll", "-unroll"), ("i8", "-i8"),
        ("r8", "-r8"), ("novectorize", "-no-vec"),
    ],
    host_cpu: "-xHost",
    libraries: Some("-liomp5 -lpthread"),
    intel_mpi_wrappers: ["mpiicc", "mpiicpc", "mpiifort"],
    classic: Some(Classic {
        commands: ["icc", "icpc", "ifort"],
        options: &[
            ("openmp", "-fopenmp"), ("defaultprec", "-ftz -fp-speculation=safe -fp-model source"),
            ("loose", "-fp-model fast=1"), ("veryloose", "-fp-model fast=2"),
        ],
        version_variable: "EBVERSIONINTELMINCOMPILERS",
        c_until: (2022, 2),
        fortran_until: (2024, 0),
    }),
    ..ROCM
};

#[rustfmt::skip]
pub(super) const NVIDIA: Family = Family {
    label: "NVHPC",
    packages: &["NVHPC", "nvidia-compilers"],
    commands: ["nvc", "nvc++", "nvfortran"],
    options: &[
        ("openmp", "-mp"), ("vectorize", "-Mvect"),
        ("strict", "-Mnoflushz -Kieee"), ("precise", "-Mnoflushz"),
        ("defaultprec", "-Mflushz"), ("loose", "-Mfprelaxed"),
        ("ieee", "-Kieee"), ("unroll", "-unroll"),
        ("i8", "-i8"), ("r8", "-r8"),
        ("novectorize", "-Mnovect"),
    ],
    host_cpu: "-tp=host",
    any_cpu: "-tp=px",
    targets: TargetFlags::Level("-tp="),
    libraries: None,
    ..LLVM
};

impl Family {
    pub fn named(package: &str) -> Option<&'static Self> {
        FAMILIES
            .iter()
            .find(|family| family.packages.contains(&package))
    }

    pub fn answers_to(&self, word: &str) -> bool {
        self.packages
            .iter()
            .chain([&self.label])
            .any(|known| known.eq_ignore_ascii_case(word))
    }
}
