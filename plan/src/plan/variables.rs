//! The environment of a build.

use std::collections::BTreeMap;
use std::path::Path;

use rbuild_model::environment::{Edit, Environment};
use rbuild_model::spec::conventions::Variables;

use super::instructions::text;
use super::{Instructions, Provided};
use crate::toolchain::Compilers;

/// A recipe adds to these, and replaces any other variable.
const COMPILER_FLAGS: [&str; 6] = [
    "CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS", "F90FLAGS", "CPPFLAGS",
];
/// How the flags start that choose the optimization and the CPU.
const CHOICES: [&[&str]; 2] = [
    &["-O"],
    &["-march=", "-mcpu=", "-xHost", "-xCORE", "-xAVX", "-tp="],
];

/// The `usual` flags and then the `stated` ones, without what those choose otherwise. Empty text stays empty.
fn added_to(usual: &str, stated: &str) -> String {
    let choice = |flag: &str| {
        CHOICES
            .iter()
            .position(|starts| starts.iter().any(|start| flag.starts_with(start)))
    };
    let is_replaced = |flag: &str| {
        stated.is_empty()
            || (choice(flag).is_some()
                && stated.split(' ').any(|other| choice(other) == choice(flag)))
    };
    let kept = usual.split_whitespace().filter(|flag| !is_replaced(flag));
    Vec::from_iter(kept.chain([stated])).join(" ")
}

impl Instructions<'_> {
    /// The packages whose modules a build loads, in that order.
    pub fn loaded(&self) -> impl DoubleEndedIterator<Item = &Provided> {
        self.tools
            .indirect
            .iter()
            .chain(&self.dependencies)
            .chain(&self.tools.direct)
    }

    /// Whether its files get run paths.
    pub fn binds(&self) -> bool {
        self.spec
            .build
            .toolchain_options
            .get("rpath")
            .is_none_or(|wanted| *wanted != false)
    }

    /// The folders that the install's programs and libraries are bound to.
    pub fn run_paths(&self) -> Vec<String> {
        let of_package = ["lib", "lib64"].map(|folder| text(&self.prefix.join(folder)));
        of_package
            .into_iter()
            .chain(self.dependency_libdirs())
            .collect()
    }

    /// EasyBuild binds to the libraries of build tools too, and easyconfigs rely on it.
    fn bound_packages(&self) -> impl Iterator<Item = &Provided> {
        let tools = self.tools.direct.iter().chain(&self.tools.indirect);
        let binds_tools = self.spec.conventions().variables == Variables::OfToolchain;
        self.dependencies
            .iter()
            .rev()
            .chain(tools.filter(move |_| binds_tools))
    }

    pub fn dependency_libdirs(&self) -> Vec<String> {
        let folders = self.bound_packages().flat_map(Provided::run_paths);
        folders
            .map(|folder| text(folder))
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect()
    }

    /// Turns `environment` into the build's. Returns what rbuild itself has set, apart from the modules.
    pub fn prepare(&self, environment: &mut Environment) -> BTreeMap<String, String> {
        let mut prepared = Environment::default();
        // A native toolchain's module may name its own compilers.
        if self.spec.conventions().variables == Variables::Defaults {
            prepared.apply(&self.of_compilers(environment, Compilers::variables));
            environment.0.extend(prepared.0.clone());
        }
        environment.apply(self.loaded().flat_map(|provided| &provided.environment));
        prepared
            .0
            .retain(|name, value| environment.0.get(name) == Some(value));
        if self.spec.conventions().variables == Variables::OfToolchain {
            prepared.apply(&self.of_compilers(environment, Compilers::variables));
            prepared.0.extend(
                self.spec
                    .toolchain
                    .as_ref()
                    .map(|_| ("CPPFLAGS".into(), self.include_flags(environment))),
            );
        }
        let of_toolchain = |name: &str| prepared.0.get(name).or(environment.0.get(name));
        let mut stated = BTreeMap::new();
        for (name, value) in &self.spec.build.env {
            let value = self.bindings.text(value);
            let value = match of_toolchain(name).filter(|_| COMPILER_FLAGS.contains(&&**name)) {
                Some(usual) => added_to(usual, &value),
                None => value,
            };
            stated.insert(name.to_string(), value);
        }
        let choosers = self.compilers_behind_mpi(environment, &stated);
        prepared.0.extend(choosers.into_iter().chain(stated));

        // DT_RPATH outranks LD_LIBRARY_PATH; the linker's default, DT_RUNPATH, does not.
        let binds = self.binds();
        let run_paths = if binds { self.run_paths() } else { Vec::new() };
        let link_flags = (binds.then(|| "-Wl,--disable-new-dtags".into()).into_iter())
            .chain(
                run_paths
                    .iter()
                    .map(|folder| format!("-Wl,-rpath,{folder}")),
            )
            .chain(
                self.dependency_libdirs()
                    .iter()
                    .map(|folder| format!("-L{folder}"))
                    .collect::<Vec<_>>(),
            )
            .chain(prepared.0.remove("LDFLAGS"));
        prepared.set("LDFLAGS", link_flags.collect::<Vec<_>>().join(" "));
        // For Makefiles that ignore LDFLAGS.
        if binds {
            // `$ORIGIN` would not survive make and the shell in LDFLAGS.
            let beside = match self.spec.conventions().variables {
                Variables::OfToolchain => ":$ORIGIN:$ORIGIN/../lib:$ORIGIN/../lib64",
                Variables::Defaults => "",
            };
            prepared
                .0
                .entry("LD_RUN_PATH".into())
                .or_insert(run_paths.join(":") + beside);
        }
        environment.0.extend(prepared.0.clone());
        for name in &self.spec.build.unset {
            environment.0.remove(&**name);
            prepared.0.remove(&**name);
        }
        prepared.0
    }

    /// An MPI that was built with other compilers would run those, and not the toolchain's.
    pub fn compilers_behind_mpi(
        &self,
        loaded: &Environment,
        stated: &BTreeMap<String, String>,
    ) -> Vec<(String, String)> {
        if self.spec.conventions().variables != Variables::Defaults
            || self.spec.toolchain.is_none()
            || self.context.dependency("MPI").is_none()
        {
            return Vec::new();
        }
        let is_compiler = |command: &&String| {
            let name = command.rsplit('/').next().unwrap_or_default();
            !name.starts_with("mpi") && loaded.which(command).is_some()
        };
        let mut choosers = Vec::new();
        for language in ["CC", "CXX", "FC"] {
            let named = [stated.get(language), loaded.0.get(language)];
            let Some(compiler) = named.into_iter().flatten().find(is_compiler) else {
                continue;
            };
            let names = ["OMPI", "MPICH", "I_MPI"].map(|mpi| format!("{mpi}_{language}"));
            let unset = names
                .into_iter()
                .filter(|name| !loaded.0.contains_key(name));
            choosers.extend(unset.map(|name| (name, compiler.clone())));
        }
        choosers
    }

    /// The installs whose inner folders a link may be bound to.
    pub fn bound_roots(&self) -> Vec<String> {
        let stacked = self
            .bound_packages()
            .filter(|provided| !provided.is_in_system_prefix());
        let roots = stacked.filter_map(|provided| provided.root.as_deref());
        roots.chain([&*self.prefix]).map(text).collect()
    }

    /// The compilers, and an MPI's wrappers for them. A module may name others.
    pub fn compiler_commands(&self) -> Vec<Edit> {
        self.of_compilers(&Environment::default(), Compilers::commands)
    }

    fn of_compilers<'e>(
        &'e self,
        loaded: &'e Environment,
        pick: fn(&Compilers<'e>, bool) -> Vec<Edit>,
    ) -> Vec<Edit> {
        let compilers = self.plan.compilers(self.id, self.spec, loaded);
        pick(&compilers, self.context.dependency("MPI").is_some())
    }

    /// For the tools that read `CPPFLAGS` and not `CPATH`.
    fn include_flags(&self, loaded: &Environment) -> String {
        let folders = loaded
            .entries("CPATH")
            .filter(|folder| Path::new(folder) != Path::new("/usr/include"));
        folders
            .map(|folder| format!("-I{folder}"))
            .collect::<Vec<_>>()
            .join(" ")
    }
}
