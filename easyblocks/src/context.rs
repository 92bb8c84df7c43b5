//! What a block knows about the package at hand. All paths are absolute.

use std::collections::BTreeMap;

/// One package with its place in the graph and on disk.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Context {
    pub name: String,
    pub version: String,
    pub features: Vec<String>,
    /// The path to compile in and to install to. A rebuild has one of its own.
    pub prefix: String,
    /// The `DESTDIR` to install under, which is always empty.
    pub destdir: String,
    /// Where commands start.
    pub source_dir: String,
    /// A folder for out-of-tree builds.
    pub build_dir: String,
    /// Where the files of the block's [`crate::Resolver`] are.
    pub resolved_dir: String,
    /// Everything in the package's run-time graph.
    pub dependencies: Vec<Dependency>,
    /// The names of the packages that only its build needs.
    pub build_dependencies: Vec<String>,
    /// Dependencies that the user left to the host with `--filter-deps`.
    pub filtered: Vec<String>,
    /// AMD targets such as `gfx90a`.
    pub amdgcn_capabilities: Vec<String>,
    /// NVIDIA targets such as `9.0`.
    pub cuda_compute_capabilities: Vec<String>,
    /// The fast network that the build host has, or that the settings declare.
    pub fabric: Option<Fabric>,
    /// The build's environment. A plan has only what is known without loading a module.
    pub variables: BTreeMap<String, String>,
    /// False where the host's compilers build it.
    pub has_toolchain: bool,
    /// Whether it goes into the install of another package, after that is built.
    pub is_extension: bool,
    /// The toolchain options that are on, such as `pic`.
    pub toolchain_options: Vec<String>,
    /// The source files, as fetched.
    pub sources: Vec<String>,
    /// The folder that the first source unpacked to.
    pub source_top: String,
    /// For EasyBuild's blocks, the names in [`Self::build_dir`]; a folder's ends in `/`.
    pub unpacked: Vec<String>,
    /// Which of [`crate::Easyblock::rounds`] this is, from zero.
    pub round: usize,
    /// The site's command for starting `{ranks}` ranks, as shell text. See [`Self::launch`].
    pub launcher: Option<String>,
}

/// A network that is faster than TCP, by the interface that programs reach it through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fabric {
    /// InfiniBand, Omni-Path and RoCE.
    Verbs,
    /// HPE Slingshot.
    Cxi,
}

/// A package or external in the run-time graph.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Dependency {
    /// Its own name, then the names that it provides.
    pub names: Vec<String>,
    pub version: String,
    pub root: String,
    /// The folder that holds its libraries.
    pub libdir: String,
    /// Whether the recipe names it, rather than one of its dependencies.
    pub direct: bool,
    /// Whether it is the recipe's toolchain.
    pub is_toolchain: bool,
}

impl Context {
    /// The provider of `name` in the run-time graph.
    pub fn dependency(&self, name: &str) -> Option<&Dependency> {
        self.dependencies
            .iter()
            .find(|dependency| dependency.names.iter().any(|n| n == name))
    }

    /// Where the install step writes, which is [`Self::prefix`].
    pub fn staged_prefix(&self) -> String {
        self.prefix.clone()
    }

    /// The prefix of a package whose module the build loads, by its name in `EBROOT` variables.
    pub fn root_of(&self, variable_name: &str) -> Option<&str> {
        self.variables
            .get(&format!("EBROOT{variable_name}"))
            .map(String::as_str)
    }

    /// The command for the Python of the build: a module's, or else the host's.
    pub fn python(&self) -> &'static str {
        if self.python_root().is_some() {
            "python"
        } else {
            "python3"
        }
    }

    /// `allow_system_deps` gives a root that is no path.
    pub fn python_root(&self) -> Option<&str> {
        self.root_of("PYTHON")
            .filter(|root| root.starts_with('/') && *root != "/usr")
    }

    /// Whether the build loads that package's module.
    pub fn loads(&self, variable_name: &str) -> bool {
        self.root_of(variable_name).is_some()
    }

    /// The version of such a package, or zeros.
    pub fn version_of(&self, variable_name: &str) -> Numbers {
        numbers(self.variable(&format!("EBVERSION{variable_name}")))
    }

    /// Shell text that starts the program after it on this many ranks.
    pub fn launch(&self, ranks: usize) -> String {
        let launcher = self.launcher.as_deref().unwrap_or("mpirun -n {ranks}");
        launcher.replace("{ranks}", &ranks.to_string())
    }

    /// Empty for one that is not set.
    pub fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    /// Whether it is in the run-time graph, or left to the host by `filter-deps`.
    pub fn can_use(&self, package: &str) -> bool {
        self.dependency(package).is_some() || self.is_filtered(package)
    }

    pub fn has_feature(&self, name: &str) -> bool {
        self.features.iter().any(|feature| feature == name)
    }

    pub fn has_build_dependency(&self, name: &str) -> bool {
        self.build_dependencies.iter().any(|tool| tool == name)
    }

    pub fn has_toolchain_option(&self, name: &str) -> bool {
        self.toolchain_options.iter().any(|option| option == name)
    }

    pub fn is_filtered(&self, name: &str) -> bool {
        self.filtered.iter().any(|filtered| filtered == name)
    }

    /// The first two numbers of the version.
    pub fn release(&self) -> (u32, u32) {
        let (major, minor, _) = numbers(&self.version);
        (major, minor)
    }

    pub fn patch_release(&self) -> Numbers {
        numbers(&self.version)
    }
}

/// The first three numbers of a version.
pub type Numbers = (u32, u32, u32);

pub fn numbers(version: &str) -> Numbers {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit());
    let mut next = || {
        numbers
            .next()
            .and_then(|number| number.parse().ok())
            .unwrap_or(0)
    };
    (next(), next(), next())
}
