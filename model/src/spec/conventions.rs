//! What a recipe's format leaves unsaid. The stages after the loader read these, and never ask for
//! the format, so a further one is a further entry here.

use serde::{Deserialize, Serialize};

/// In front of the name of a block that follows EasyBuild. Alone, it is the block that EasyBuild
/// names after the package.
pub const EASYBUILD: &str = "eb";

/// Whose conventions a spec follows. The loader of its recipe sets this.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[default]
    Native,
    EasyBuild,
}

impl Dialect {
    /// What a TOML recipe declares by its choice of `easyblock`, as the manual has it.
    pub fn declared_by(easyblock: &str) -> Self {
        match easyblock.split('.').next() {
            Some(EASYBUILD) => Self::EasyBuild,
            _ => Self::Native,
        }
    }

    pub fn conventions(self) -> &'static Conventions {
        match self {
            Self::Native => &OF_RBUILD,
            Self::EasyBuild => &OF_EASYBUILD,
        }
    }
}

#[derive(Debug)]
pub struct Conventions {
    pub dependencies: Dependencies,
    pub files: Files,
    pub unpacking: Unpacking,
    pub variables: Variables,
    /// Whether `lib` and `lib64` lead to each other already when the post-install commands run.
    pub links_lib_early: bool,
    pub checks: Checks,
    pub module: Module,
    pub gpu_targets: GpuTargets,
    /// Whether it is planned although rbuild lacks its block, an option or a step. A corpus holds
    /// many such recipes, whose installs may exist. Otherwise each is a fault of the recipe.
    pub may_have_gaps: bool,
    /// Whether a shell command of the recipe stops at its first part that fails.
    pub shell_stops_at_failure: bool,
    /// For messages.
    pub start_dir_key: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dependencies {
    /// Ranges and features, met by any package whose toolchain fits. Variants reach through them.
    Solved,
    /// Each names one module, and no recipe is taken but by such a name.
    Named,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Files {
    /// Patches and sources without a URL lie beside the recipe, and a plan reads them.
    BesideRecipe,
    /// Patches are fetched like sources, also from the robot path, and only a build needs either.
    Fetched,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unpacking {
    /// An archive's top folder becomes the source folder.
    WithoutTopFolder,
    /// Archives go into the build folder as they are, perhaps by a command of the recipe's.
    AsArchived,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    /// The compilers and `-O2`, below what the modules set.
    Defaults,
    /// What the toolchain and its options give, above what the modules set. The libraries of build
    /// tools are linked too.
    OfToolchain,
}

#[derive(Debug)]
pub struct Checks {
    /// Whether the recipe's paths and commands take the place of its block's, or add to them.
    pub replace_the_blocks: bool,
    /// Whether a package such as UCX gets its checks by its name, because its block is a generic one.
    pub go_by_name: bool,
    /// Whether commands get the compilers, and a launcher for ranks.
    pub get_build_tools: bool,
    /// A format that cannot list the host's libraries may take any.
    pub allow_host_libraries: bool,
    /// Whether only the files right in `bin`, `lib` and `lib64` have to find their libraries, and a run
    /// path into the build folder is a fault only if one needs it. The audit still reports the rest.
    pub audit_is_lenient: bool,
    /// Whether files that its commands leave in the install belong to that.
    pub may_write: bool,
    pub device_code: DeviceCode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeviceCode {
    /// Each target needs some code that runs on it.
    Runnable,
    /// The settings `cuda-sanity-check-*` say what is a fault, and whether it fails the install.
    AsConfigured,
}

#[derive(Debug)]
pub struct Module {
    pub search_paths: SearchPaths,
    /// Whether it notes itself as the provider of its own name, and not only of others.
    pub notes_own_name: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SearchPaths {
    /// The usual folders that the install has.
    Usual,
    /// Rules that blocks and recipes can extend and drop.
    Ruled,
}

#[derive(Debug)]
pub struct GpuTargets {
    /// Whether those of the recipe give way to a toolkit that is too old for them.
    pub are_defaults: bool,
    /// Whether a CUDA suffix stands for a dependency on CUDA, which may be an indirect one.
    pub follow_suffix: bool,
}

const OF_RBUILD: Conventions = Conventions {
    dependencies: Dependencies::Solved,
    files: Files::BesideRecipe,
    unpacking: Unpacking::WithoutTopFolder,
    variables: Variables::Defaults,
    links_lib_early: false,
    checks: Checks {
        replace_the_blocks: false,
        go_by_name: false,
        get_build_tools: true,
        allow_host_libraries: false,
        audit_is_lenient: false,
        may_write: false,
        device_code: DeviceCode::Runnable,
    },
    module: Module {
        search_paths: SearchPaths::Usual,
        notes_own_name: true,
    },
    gpu_targets: GpuTargets {
        are_defaults: true,
        follow_suffix: false,
    },
    may_have_gaps: false,
    shell_stops_at_failure: true,
    start_dir_key: "start-dir",
};

const OF_EASYBUILD: Conventions = Conventions {
    dependencies: Dependencies::Named,
    files: Files::Fetched,
    unpacking: Unpacking::AsArchived,
    variables: Variables::OfToolchain,
    links_lib_early: true,
    checks: Checks {
        replace_the_blocks: true,
        go_by_name: true,
        get_build_tools: false,
        allow_host_libraries: true,
        audit_is_lenient: true,
        may_write: true,
        device_code: DeviceCode::AsConfigured,
    },
    module: Module {
        search_paths: SearchPaths::Ruled,
        notes_own_name: false,
    },
    gpu_targets: GpuTargets {
        are_defaults: false,
        follow_suffix: true,
    },
    may_have_gaps: true,
    shell_stops_at_failure: false,
    start_dir_key: "start_dir",
};
