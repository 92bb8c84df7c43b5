//! Compiler commands, and the flags that toolchain options stand for.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Kind, Mpi, release};
use crate::environment::Environment;
use crate::host::Compiler::{self, *};
use crate::host::Family;
use crate::spec::Spec;

/// Each option's flags for GCC, LLVM and ROCm, Intel's classic compilers, oneAPI, and NVIDIA's.
/// `-` is an option that the compiler does not have.
#[rustfmt::skip]
const FLAGS: &[(&str, [&str; 5])] = &[
    ("noopt", ["-O0"; 5]),
    ("lowopt", ["-O1"; 5]),
    ("defaultopt", ["-O2 -ftree-vectorize", "-O2", "-O2", "-O2", "-O2"]),
    ("opt", ["-O3"; 5]),
    ("openmp", ["-fopenmp", "-fopenmp", "-fopenmp", "-qopenmp", "-mp"]),
    ("vectorize", ["-ftree-vectorize", "-fvectorize", "-vec", "-vec", "-Mvect"]),
    ("strict", ["-mieee-fp -mno-recip", "-fno-fast-math", "-fp-speculation=strict -fp-model strict", "-fp-speculation=strict -fp-model strict", "-Mnoflushz -Kieee"]),
    ("precise", ["-mno-recip", "-fno-unsafe-math-optimizations", "-fp-model precise", "-fp-model precise", "-Mnoflushz"]),
    ("defaultprec", ["-fno-math-errno", "", "-ftz -fp-speculation=safe -fp-model source", "-ftz -fp-speculation=safe -fp-model precise", "-Mflushz"]),
    ("loose", ["-fno-math-errno -mrecip -mno-ieee-fp", "-ffast-math -fno-unsafe-math-optimizations", "-fp-model fast=1", "-fp-model fast", "-Mfprelaxed"]),
    ("veryloose", ["-fno-math-errno -mrecip=all -mno-ieee-fp", "-ffast-math", "-fp-model fast=2", "-fp-model fast", "-"]),
    ("debug", ["-g"; 5]),
    ("ieee", ["-mieee-fp -fno-trapping-math", "-", "-fltconsistency", "-fltconsistency", "-Kieee"]),
    ("pic", ["-fPIC"; 5]),
    ("shared", ["-shared"; 5]),
    ("static", ["-static"; 5]),
    ("unroll", ["-funroll-loops", "-funroll-loops", "-unroll", "-unroll", "-unroll"]),
    ("verbose", ["-v"; 5]),
    ("lld_undefined_version", ["-", "-Wl,--undefined-version", "-", "-", "-"]),
    ("no_unused_args", ["-", "-Wno-unused-command-line-argument", "-", "-", "-"]),
    ("no_int_conversion_error", ["-", "-Wno-error=int-conversion", "-", "-", "-"]),
    ("i8", ["-fdefault-integer-8", "-", "-i8", "-i8", "-i8"]),
    ("r8", ["-fdefault-real-8 -fdefault-double-8", "-", "-r8", "-r8", "-r8"]),
    ("f2c", ["-ff2c", "-", "-", "-", "-"]),
];
const NO_VECTORS: [&str; 5] =
    ["-fno-tree-vectorize", "-fno-vectorize", "-no-vec", "-no-vec", "-Mnovect"];
/// What GCC on Arm takes in place of `-mno-recip`.
const EXACT_ON_ARM: &str =
    "-mno-low-precision-recip-sqrt -mno-low-precision-sqrt -mno-low-precision-div";

const LEVELS: [&str; 4] = ["noopt", "lowopt", "defaultopt", "opt"];
const PRECISIONS: [&str; 5] = ["strict", "precise", "defaultprec", "loose", "veryloose"];
const FOR_ALL: [&str; 8] =
    ["debug", "ieee", "pic", "shared", "static", "unroll", "verbose", "lld_undefined_version"];
/// These are on unless the recipe turns them off.
const FOR_C: [&str; 2] = ["no_int_conversion_error", "no_unused_args"];
const FOR_FORTRAN: [&str; 3] = ["i8", "r8", "f2c"];
const FLAG_VARIABLES: [&str; 5] = ["CFLAGS", "CXXFLAGS", "FCFLAGS", "FFLAGS", "F90FLAGS"];
const OTHER_OPTIONS: [&str; 8] =
    ["cciscxx", "cstd", "optarch", "rpath", "usempi", "oneapi", "oneapi_c_cxx", "oneapi_fortran"];

/// `--optarch`: `GENERIC`, flags, or `FAMILY:FLAGS` for each of several, parted by `;`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Optarch(pub(super) Option<String>);

impl FromStr for Optarch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(';') && !text.split(';').all(|part| part.contains(':')) {
            return Err(format!(
                "`{text}` is no optarch; write GENERIC, -march=znver3, or GCC:FLAGS;Intel:FLAGS"
            ));
        }
        Ok(Self(Some(text.trim().into())))
    }
}

impl TryFrom<String> for Optarch {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Optarch {
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn is_generic(&self) -> bool {
        self.0.as_deref() == Some("GENERIC")
    }

    /// `None` when the setting says nothing about this compiler.
    pub(super) fn flag(&self, compiler: Compiler) -> Option<String> {
        let text = self.0.as_deref()?;
        let mut by_family = text.split(';').filter_map(|part| part.split_once(':'));
        let own = by_family.find(|(name, _)| compiler.family().answers_to(name.trim()));
        let flags = if text.contains(':') { own?.1.trim() } else { text };
        Some(spelled_out(flags, compiler))
    }
}

fn spelled_out(flags: &str, compiler: Compiler) -> String {
    match (std::env::consts::ARCH, compiler) {
        _ if flags.is_empty() || flags.starts_with('-') => flags.into(),
        _ if !flags.eq_ignore_ascii_case("generic") => format!("-{flags}"),
        (_, Nvidia) => "-tp=px".into(),
        ("x86_64", _) => "-march=x86-64 -mtune=generic".into(),
        ("aarch64", _) => "-mcpu=generic".into(),
        _ => String::new(),
    }
}

fn column(compiler: Compiler, is_oneapi: bool) -> usize {
    match compiler {
        Gcc => 0,
        Llvm | Rocm => 1,
        Intel => 2 + usize::from(is_oneapi),
        Nvidia => 4,
    }
}

pub fn knows(compiler: Compiler, option: &str) -> bool {
    let is_extra = |name: &&str| option.strip_prefix("extra_") == Some(&name.to_lowercase());
    OTHER_OPTIONS.contains(&option)
        || FLAG_VARIABLES.iter().any(is_extra)
        || FLAGS.iter().any(|(name, flags)| *name == option && flags[column(compiler, true)] != "-")
}

/// One package on one kind of toolchain.
pub struct Build<'a> {
    kind: &'a Kind,
    spec: &'a Spec,
    pub loaded: &'a Environment,
    /// Whether Intel's C and C++ compilers, and its Fortran compiler, are the LLVM-based ones.
    oneapi: (bool, bool),
}

impl<'a> Build<'a> {
    pub fn new(kind: &'a Kind, spec: &'a Spec, loaded: &'a Environment) -> Self {
        let intel =
            loaded.0.get("EBVERSIONINTELMINCOMPILERS").map_or((0, 0), |version| release(version));
        let chosen =
            |option: &str| spec.build.toolchain_options.get(option).and_then(Value::as_bool);
        let is_new = |option, since| chosen("oneapi").or(chosen(option)).unwrap_or(intel >= since);
        Self {
            kind,
            spec,
            loaded,
            oneapi: (is_new("oneapi_c_cxx", (2022, 2)), is_new("oneapi_fortran", (2024, 0))),
        }
    }

    fn option(&self, name: &str) -> Option<&Value> {
        self.spec.build.toolchain_options.get(name)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.option(name)
            .map_or(FOR_C.contains(&name), |value| *value != false && *value != "" && *value != 0)
    }

    fn column(&self) -> usize {
        column(self.kind.2, self.oneapi.0 || self.oneapi.1)
    }

    fn flags_of(&self, option: &str) -> &'static str {
        if self.kind.2 == Gcc
            && std::env::consts::ARCH == "aarch64"
            && ["strict", "precise"].contains(&option)
        {
            return EXACT_ON_ARM;
        }
        let row = FLAGS.iter().find(|(name, _)| *name == option);
        row.map(|(_, flags)| flags[self.column()]).filter(|flags| *flags != "-").unwrap_or_default()
    }

    pub fn cpu_flag(&self, setting: &Optarch) -> Option<String> {
        let native = match (self.kind.2, std::env::consts::ARCH) {
            (Intel, _) => "-xHost",
            (Nvidia, _) => "-tp=host",
            (_, "x86_64") => "-march=native",
            _ => "-mcpu=native",
        };
        match self.option("optarch") {
            Some(Value::String(own)) => Some(spelled_out(own, self.kind.2)),
            Some(_) if !self.is_on("optarch") && !setting.is_generic() => None,
            _ => setting.flag(self.kind.2).or(Some(native.into())),
        }
    }

    pub fn commands(&self) -> Vec<(String, String)> {
        let Family { mut c, mut cxx, mut fortran, .. } = *self.kind.2.family();
        if self.kind.2 == Intel && !self.oneapi.0 {
            (c, cxx) = ("icc", "icpc");
        }
        if self.kind.2 == Intel && !self.oneapi.1 {
            fortran = "ifort";
        }
        let (wrappers, choosers): ([&str; 3], &[&str]) = match (self.kind.3, self.kind.2) {
            (None, _) => ([""; 3], &[]),
            (Some(Mpi::OpenMpi), _) => (["mpicc", "mpicxx", "mpifort"], &["OMPI"]),
            (Some(Mpi::Mpich), _) => (["mpicc", "mpicxx", "mpifort"], &["MPICH"]),
            (Some(Mpi::IntelMpi), Intel) => {
                (["mpiicc", "mpiicpc", "mpiifort"], &["MPICH", "I_MPI"])
            }
            (Some(Mpi::IntelMpi), _) => (["mpicc", "mpicxx", "mpif90"], &["MPICH", "I_MPI"]),
        };
        let cxx = if self.is_on("cciscxx") { c } else { cxx };
        let mut all = Vec::new();
        for (name, plain, at) in [
            ("CC", c, 0),
            ("CXX", cxx, 1),
            ("F77", fortran, 2),
            ("F90", fortran, 2),
            ("FC", fortran, 2),
        ] {
            let uses_wrapper = self.kind.has_mpi() && self.is_on("usempi");
            all.push((name.into(), if uses_wrapper { wrappers[at] } else { plain }));
            all.extend(uses_wrapper.then(|| (format!("{name}_SEQ"), plain)));
            all.extend(self.kind.has_mpi().then(|| (format!("MPI{name}"), wrappers[at])));
            all.extend(choosers.iter().map(|start| (format!("{start}_{name}"), plain)));
        }
        match self.kind.2 {
            Intel => all.push(("LIBS".into(), "-liomp5 -lpthread")),
            Nvidia => {}
            _ => all.push(("LIBS".into(), "-lm -lpthread")),
        }
        all.extend((self.kind.2 == Gcc).then(|| ("FLIBS".into(), "-lgfortran")));
        all.into_iter().map(|(name, value)| (name, value.into())).collect()
    }

    pub fn flags(&self, optarch: &Optarch) -> Vec<(String, String)> {
        let joined = |parts: &[&str]| {
            parts.iter().filter(|part| !part.is_empty()).copied().collect::<Vec<_>>().join(" ")
        };
        let chosen = |options: &[&str]| {
            joined(
                &options
                    .iter()
                    .filter(|name| self.is_on(name))
                    .map(|name| self.flags_of(name))
                    .collect::<Vec<_>>(),
            )
        };
        let first = |options: &[&str], default| {
            self.flags_of(options.iter().find(|name| self.is_on(name)).unwrap_or(&default))
        };
        let (mut level, mut vectors) = (first(&LEVELS, "defaultopt"), "");
        if self.option("vectorize").is_some() {
            level = level.split(' ').next().unwrap_or(level);
            vectors = if self.is_on("vectorize") {
                self.flags_of("vectorize")
            } else {
                NO_VECTORS[self.column()]
            };
        }
        let speed = joined(&[
            level,
            &chosen(&["openmp"]),
            vectors,
            &self.cpu_flag(optarch).unwrap_or_default(),
        ]);
        let precision = first(&PRECISIONS, "defaultprec");
        let text = |option: &str| self.option(option).and_then(Value::as_str).unwrap_or_default();
        let standard =
            if self.is_on("cstd") { format!("-std={}", text("cstd")) } else { String::new() };
        let for_c = joined(&[&standard, &chosen(&FOR_C)]);
        let each = FLAG_VARIABLES.map(|name| {
            let own = if name.starts_with('C') { for_c.clone() } else { chosen(&FOR_FORTRAN) };
            (
                name,
                joined(&[
                    &speed,
                    precision,
                    &chosen(&FOR_ALL),
                    &own,
                    text(&format!("extra_{}", name.to_lowercase())),
                ]),
            )
        });
        let parts = [("OPTFLAGS", speed.clone()), ("PRECFLAGS", precision.into())];
        each.into_iter().chain(parts).map(|(name, value)| (name.into(), value)).collect()
    }
}
