//! The variables that name a build's compilers and their flags: one table of rules.

use rbuild_model::environment::{Edit, Environment};
use rbuild_model::spec::Spec;
use rbuild_model::spec::conventions::Variables;
use serde_json::Value;

use super::families::{COMMON_OPTIONS, Classic, Commands, Options};
use super::optarch::spelled_out;
use super::{Family, Kind, Mpi, Optarch, cray, libraries, release};

/// Positions in [`Commands`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    C,
    Cxx,
    Fortran,
}
use Language::{C, Cxx, Fortran};

#[derive(Clone, Copy)]
enum Gives {
    Compiler(Language),
    /// An MPI's wrapper for the compiler.
    Wrapper(Language),
    Flags(Language),
    /// The flags for speed and the CPU. The next are those for the precision of arithmetic.
    SpeedFlags,
    PrecisionFlags,
    Libraries,
    FortranLibraries,
}
use Gives::{Compiler, Flags, Wrapper};

struct Rule {
    name: &'static str,
    gives: Gives,
    /// Whether only [`Variables::OfToolchain`] has it.
    needs_toolchain: bool,
}

const fn always(name: &'static str, gives: Gives) -> Rule {
    Rule {
        name,
        gives,
        needs_toolchain: false,
    }
}

const fn of_toolchain(name: &'static str, gives: Gives) -> Rule {
    Rule {
        name,
        gives,
        needs_toolchain: true,
    }
}

const RULES: &[Rule] = &[
    always("CC", Compiler(C)),
    always("CXX", Compiler(Cxx)),
    always("FC", Compiler(Fortran)),
    always("F77", Compiler(Fortran)),
    of_toolchain("F90", Compiler(Fortran)),
    always("MPICC", Wrapper(C)),
    always("MPICXX", Wrapper(Cxx)),
    always("MPIFC", Wrapper(Fortran)),
    of_toolchain("MPIF77", Wrapper(Fortran)),
    of_toolchain("MPIF90", Wrapper(Fortran)),
    always("CFLAGS", Flags(C)),
    always("CXXFLAGS", Flags(Cxx)),
    always("FCFLAGS", Flags(Fortran)),
    always("FFLAGS", Flags(Fortran)),
    of_toolchain("F90FLAGS", Flags(Fortran)),
    of_toolchain("OPTFLAGS", Gives::SpeedFlags),
    of_toolchain("PRECFLAGS", Gives::PrecisionFlags),
    of_toolchain("LIBS", Gives::Libraries),
    of_toolchain("FLIBS", Gives::FortranLibraries),
];

const LEVELS: [&str; 4] = ["noopt", "lowopt", "defaultopt", "opt"];
const PRECISIONS: [&str; 5] = ["strict", "precise", "defaultprec", "loose", "veryloose"];
const FOR_ALL: [&str; 9] = [
    "debug",
    "ieee",
    "pic",
    "shared",
    "static",
    "unroll",
    "verbose",
    "lld_undefined_version",
    "mpich-mt",
];
/// These are on unless the recipe turns them off.
const FOR_C: [&str; 2] = ["no_int_conversion_error", "no_unused_args"];
const FOR_FORTRAN: [&str; 3] = ["i8", "r8", "f2c"];
const OTHER_OPTIONS: [&str; 8] = [
    "cciscxx",
    "cstd",
    "optarch",
    "rpath",
    "usempi",
    "oneapi",
    "oneapi_c_cxx",
    "oneapi_fortran",
];
/// Stands in a family's table for `vectorize` turned off, and is no option of its own.
const NO_VECTORS: &str = "novectorize";

fn of_drivers(kind: Option<&Kind>) -> Options {
    if kind.is_some_and(Kind::is_cray) {
        cray::OPTIONS
    } else {
        &[]
    }
}

pub(super) fn knows(kind: &Kind, option: &str) -> bool {
    let is_extra = |rule: &Rule| {
        matches!(rule.gives, Flags(_))
            && option.strip_prefix("extra_") == Some(&rule.name.to_lowercase())
    };
    let mut with_flags = of_drivers(Some(kind))
        .iter()
        .chain(kind.family.options)
        .chain(COMMON_OPTIONS);
    OTHER_OPTIONS.contains(&option)
        || RULES.iter().any(is_extra)
        || with_flags.any(|(name, _)| *name == option && option != NO_VECTORS)
}

fn joined<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// One package's compilers.
pub struct Compilers<'a> {
    spec: &'a Spec,
    /// `None` under [`Variables::Defaults`], and for the system's toolchain.
    kind: Option<&'static Kind>,
    family: &'static Family,
    optarch: Optarch,
    /// What the build's modules have set.
    pub(super) loaded: &'a Environment,
}

impl<'a> Compilers<'a> {
    /// `in_graph` is the family of the topmost compiler among its dependencies.
    pub fn new(
        spec: &'a Spec,
        in_graph: &'static Family,
        optarch: Optarch,
        loaded: &'a Environment,
    ) -> Self {
        let is_of_toolchain = spec.conventions().variables == Variables::OfToolchain;
        let kind = spec
            .toolchain
            .as_ref()
            .filter(|_| is_of_toolchain)
            .and_then(Kind::of);
        Self {
            spec,
            kind,
            family: kind.map_or(in_graph, |kind| kind.family),
            optarch,
            loaded,
        }
    }

    /// EasyBuild gives the system's toolchain no more than the names of two compilers.
    fn is_bare(&self) -> bool {
        self.kind.is_none() && self.spec.conventions().variables == Variables::OfToolchain
    }

    fn is_cray(&self) -> bool {
        self.kind.is_some_and(Kind::is_cray)
    }

    /// `has_mpi` is whether an MPI is among the dependencies.
    pub fn variables(&self, has_mpi: bool) -> Vec<Edit> {
        if self.is_bare() {
            return vec![Edit::set("CC", "gcc"), Edit::set("CXX", "g++")];
        }
        let Some(kind) = self.kind else {
            return self.by_rules(has_mpi, |rule| !rule.needs_toolchain);
        };
        let mut edits = self.by_rules(kind.has_mpi(), |_| true);
        for &Rule { name, gives, .. } in RULES {
            let (Compiler(language), Some(mpi)) = (gives, kind.mpi) else {
                continue;
            };
            let choosers = mpi.choosers().iter().map(|start| format!("{start}_{name}"));
            let names = choosers.chain(self.is_on("usempi").then(|| format!("{name}_SEQ")));
            edits.extend(names.map(|name| Edit::set(name, self.compiler(language))));
        }
        edits.extend(if kind.is_cray() {
            cray::variables(self)
        } else {
            libraries::variables(kind, self)
        });
        // Makefiles that set CFLAGS themselves can still reach the toolchain's by this name.
        let copy = |edit: &Edit| match edit {
            Edit::Set { name, value } => Some(Edit::set(format!("EBVAR{name}"), value)),
            _ => None,
        };
        [edits.iter().filter_map(copy).collect(), edits].concat()
    }

    /// Only the compilers and their wrappers, for checks.
    pub fn commands(&self, has_mpi: bool) -> Vec<Edit> {
        self.by_rules(has_mpi, |rule| {
            !rule.needs_toolchain && !matches!(rule.gives, Flags(_))
        })
    }

    fn by_rules(&self, has_mpi: bool, applies: impl Fn(&Rule) -> bool) -> Vec<Edit> {
        let wrappers = match self.kind.and_then(|kind| kind.mpi) {
            None => ["mpicc", "mpicxx", "mpif90"],
            Some(Mpi::Cray) => cray::DRIVERS,
            Some(Mpi::IntelMpi) => self.family.intel_mpi_wrappers,
            Some(_) => ["mpicc", "mpicxx", "mpifort"],
        };
        let value = |rule: &Rule| {
            Some(match rule.gives {
                Compiler(of) if has_mpi && self.is_on("usempi") => wrappers[of as usize].into(),
                Compiler(language) => self.compiler(language).into(),
                Wrapper(language) => has_mpi.then(|| wrappers[language as usize].into())?,
                Flags(language) => self.flags(language, rule.name),
                Gives::SpeedFlags => self.speed_flags(),
                Gives::PrecisionFlags => self.first_on(&PRECISIONS, "defaultprec").into(),
                Gives::Libraries => self.family.libraries?.into(),
                Gives::FortranLibraries => format!("-l{}", self.family.fortran_library?),
            })
        };
        let applying = RULES.iter().filter(|rule| applies(rule));
        applying
            .filter_map(|rule| Some(Edit::set(rule.name, value(rule)?)))
            .collect()
    }

    fn option(&self, name: &str) -> Option<&Value> {
        self.spec.build.toolchain_options.get(name)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        let is_usual =
            FOR_C.contains(&name) || (self.is_cray() && cray::ON_BY_DEFAULT.contains(&name));
        self.option(name).map_or(is_usual, |value| {
            *value != false && *value != "" && *value != 0
        })
    }

    /// The family's earlier compilers, if this language gets them.
    fn classic(&self, language: Language) -> Option<&'static Classic> {
        let classic = self
            .family
            .classic
            .as_ref()
            .filter(|_| self.kind.is_some())?;
        let (option, until) = match language {
            Fortran => ("oneapi_fortran", classic.fortran_until),
            C | Cxx => ("oneapi_c_cxx", classic.c_until),
        };
        let version = self
            .loaded
            .0
            .get(classic.version_variable)
            .map_or((0, 0), |version| release(version));
        let chosen = |option: &str| self.option(option).and_then(Value::as_bool);
        (!chosen("oneapi")
            .or(chosen(option))
            .unwrap_or(version >= until))
        .then_some(classic)
    }

    fn compiler(&self, language: Language) -> &'static str {
        let language = if language == Cxx && self.is_on("cciscxx") {
            C
        } else {
            language
        };
        let commands: Commands = self
            .classic(language)
            .map_or(self.family.commands, |classic_family| {
                classic_family.commands
            });
        commands[language as usize]
    }

    fn flags_of(&self, option: &str) -> &'static str {
        let classic = self
            .classic(C)
            .and(self.classic(Fortran))
            .map_or(&[][..], |classic_family| classic_family.options);
        let mut all = classic
            .iter()
            .chain(of_drivers(self.kind))
            .chain(self.family.options)
            .chain(COMMON_OPTIONS);
        all.find(|(name, _)| *name == option)
            .map_or("", |(_, flags)| flags)
    }

    fn all_on(&self, options: &[&str]) -> String {
        joined(
            options
                .iter()
                .filter(|name| self.is_on(name))
                .map(|name| self.flags_of(name)),
        )
    }

    fn first_on(&self, options: &[&str], default: &str) -> &'static str {
        self.flags_of(
            options
                .iter()
                .find(|name| self.is_on(name))
                .unwrap_or(&default),
        )
    }

    pub fn cpu_flag(&self) -> Option<String> {
        match self.option("optarch") {
            _ if self.is_bare() => None,
            _ if self.is_cray() => cray::target_module(&self.optarch),
            _ if self.kind.is_none() => self.optarch.flag(self.family),
            Some(Value::String(stated)) => Some(spelled_out(stated, self.family)),
            Some(_) if !self.is_on("optarch") && !self.optarch.is_generic() => None,
            _ => self
                .optarch
                .flag(self.family)
                .or(Some(self.family.host_cpu.into())),
        }
    }

    fn speed_flags(&self) -> String {
        let mut level = self.first_on(&LEVELS, "defaultopt");
        let mut vectors = "";
        if self.kind.is_none() || self.option("vectorize").is_some() {
            level = level.split(' ').next().unwrap_or(level);
        }
        if self.option("vectorize").is_some() {
            vectors = self.flags_of(if self.is_on("vectorize") {
                "vectorize"
            } else {
                NO_VECTORS
            });
        }
        joined([
            level,
            &self.all_on(&["openmp"]),
            vectors,
            &self
                .cpu_flag()
                .filter(|_| !self.is_cray())
                .unwrap_or_default(),
        ])
    }

    fn flags(&self, language: Language, variable: &str) -> String {
        if self.kind.is_none() {
            return self.speed_flags();
        }
        let text = |option: &str| {
            self.option(option)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let of_language = match language {
            Fortran => self.all_on(&FOR_FORTRAN),
            _ if self.is_on("cstd") => {
                joined([&*format!("-std={}", text("cstd")), &self.all_on(&FOR_C)])
            }
            _ => self.all_on(&FOR_C),
        };
        let extra = text(&format!("extra_{}", variable.to_lowercase()));
        let precision = self.first_on(&PRECISIONS, "defaultprec");
        joined([
            &self.speed_flags(),
            precision,
            &self.all_on(&FOR_ALL),
            &of_language,
            extra,
        ])
    }
}
