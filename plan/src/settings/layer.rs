//! What one source of settings says. The same fields are flags, variables and keys of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use rbuild_model::cache_entry::PublicKey;
use rbuild_model::receipt::Syntax;
use rbuild_model::spec::{AmdTarget, CudaTarget, Name, Url, VariableName, Version};
use rbuild_probe::hardware::Network;
use serde::{Deserialize, Serialize};

use super::{DependencyFilter, HostGroup, Override, SchedulerSettings};
use crate::naming::Scheme;
use crate::toolchain::Optarch;

const EASYBUILD: &str = "EasyBuild";
const DEVICE_CODE: &str = "Device code of easyconfigs";

/// The kinds of flags that are settings too. Each also has a variable, such as `RBUILD_PREFIX`.
trait Setting: Sized {
    fn setting(self, value_name: &'static str) -> Self;
    fn list(self, value_name: &'static str) -> Self;
    fn paths(self) -> Self;
    fn switch(self) -> Self;
}

impl Setting for clap::Arg {
    fn setting(self, value_name: &'static str) -> Self {
        let variable = format!("RBUILD_{}", self.get_id().as_str().to_uppercase());
        self.global(true).env(variable).value_name(value_name)
    }

    fn list(self, value_name: &'static str) -> Self {
        self.setting(value_name).value_delimiter(',')
    }

    /// Lets `A:` and `:A` through, as in a list that was joined from unset variables.
    fn paths(self) -> Self {
        let entry = OsStringValueParser::new().map(PathBuf::from);
        self.setting("A:B").value_delimiter(':').value_parser(entry)
    }

    fn switch(self) -> Self {
        let flag = self.setting("BOOL").num_args(0..=1).require_equals(true);
        flag.default_missing_value("true")
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
    }
}

#[derive(Debug, Default, Clone, clap::Args, Serialize, Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Settings")]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Layer {
    /// The folder for software, modules, sources and builds [default: ~/.local/share/rbuild]
    #[arg(long, setting = "DIR")]
    pub prefix: Option<PathBuf>,

    /// The folder for software/ and modules/ [default: the prefix]
    #[arg(long, setting = "DIR")]
    pub installpath: Option<PathBuf>,

    /// The folder for installs [default: INSTALLPATH/software]
    #[arg(long, setting = "DIR")]
    pub installpath_software: Option<PathBuf>,

    /// The folder for all/ and the classes of modules [default: INSTALLPATH/modules]
    #[arg(long, setting = "DIR")]
    pub installpath_modules: Option<PathBuf>,

    /// The folder to build in [default: PREFIX/build]
    #[arg(long, setting = "DIR")]
    pub buildpath: Option<PathBuf>,

    /// Where to look for sources; downloads go to the first [default: PREFIX/sources]
    #[arg(long, paths())]
    pub sourcepath: Option<Vec<PathBuf>>,

    /// Folders to search for recipes, before the built-in ones
    #[arg(long, paths())]
    pub robot_paths: Option<Vec<PathBuf>>,

    /// A settings file that describes a cluster; it goes over the user's and the site's
    #[arg(long, setting = "FILE", help_heading = "Cluster")]
    pub profile: Option<PathBuf>,

    /// The folders that all nodes share [default: those on network file systems]
    #[arg(long, paths(), help_heading = "Cluster")]
    pub shared_paths: Option<Vec<PathBuf>>,

    /// Folders or URLs to restore installs from, in place of building them
    #[arg(long, list = "A,B", help_heading = "Binary cache", hide_env_values = true)]
    pub binary_caches: Option<Vec<String>>,

    /// The public keys whose entries may be restored
    #[arg(long, list = "KEY,...", help_heading = "Binary cache")]
    pub trusted_keys: Option<Vec<PublicKey>>,

    /// The private key that signs what is pushed
    #[arg(long, setting = "FILE", help_heading = "Binary cache")]
    pub signing_key: Option<PathBuf>,

    /// The number of jobs, over all packages together [default: what cores and memory allow]
    #[arg(long, setting = "N")]
    pub parallel: Option<NonZeroUsize>,

    /// Run C and C++ compilers through this program, as in `--compiler-cache ccache`
    #[arg(long, setting = "PROGRAM")]
    pub compiler_cache: Option<String>,

    /// Download nothing
    #[arg(long, switch())]
    pub offline: Option<bool>,

    /// Dependencies to take from the host instead of building them, as NAME or NAME=[LOW:HIGH[
    #[arg(long, list = "A,B")]
    pub filter_deps: Option<Vec<DependencyFilter>>,
    /// Refuse a source or a patch that has no checksum
    #[arg(long, switch())]
    pub enforce_checksums: Option<bool>,
    /// Seek an easyconfig's dependencies from the lowest toolchain up
    #[arg(long, switch(), help_heading = EASYBUILD)]
    pub minimal_toolchains: Option<bool>,
    /// Seek them on the system toolchain too
    #[arg(long, switch(), help_heading = EASYBUILD)]
    pub add_system_to_minimal_toolchains: Option<bool>,
    /// Files that say which software the site's external modules hold
    #[arg(long, list = "FILE,...", help_heading = EASYBUILD)]
    pub external_modules_metadata: Option<Vec<PathBuf>>,
    /// Let the `eb` on PATH build the easyconfigs that rbuild cannot [default: true]
    #[arg(long, switch(), help_heading = EASYBUILD)]
    pub hand_over: Option<bool>,
    /// An option that only EasyBuild has, such as hooks=/site/hooks.py; may be repeated
    #[arg(long, setting = "NAME=VALUE", help_heading = EASYBUILD)]
    pub easybuild_options: Option<Vec<String>>,

    /// Accept the licence agreements with these names, such as CUDA or Intel-oneAPI
    #[arg(long, list = "A,B")]
    pub accept_eula_for: Option<Vec<String>>,

    /// The toolchain of recipes that name none [default: system]
    #[arg(long, setting = "NAME/VERSION")]
    pub toolchain: Option<String>,

    /// The CPU to compile for: GENERIC, flags, or GCC:FLAGS;Intel:FLAGS [default: for an easyconfig, this host's]
    #[arg(long, setting = "FLAGS", allow_hyphen_values = true)]
    pub optarch: Option<Optarch>,

    /// Programs to run before and after each step, with JSON on standard input
    #[arg(long, paths())]
    pub hooks: Option<Vec<PathBuf>>,

    /// Hooks that only watch a build, and so make no install stale
    #[arg(long, paths())]
    pub log_hooks: Option<Vec<PathBuf>>,

    /// Build without looking for the host's packages that a recipe lists
    #[arg(long, switch())]
    pub ignore_osdeps: Option<bool>,

    /// The language of modules [default: lua]
    #[arg(long, setting = "NAME", ignore_case = true, help_heading = "Modules")]
    pub module_syntax: Option<Syntax>,

    /// One list of modules, or the levels Core, Compiler and MPI [default: flat]
    #[arg(long, setting = "NAME", ignore_case = true, help_heading = "Modules")]
    pub module_naming_scheme: Option<Scheme>,

    /// Dependencies to install as hidden modules
    #[arg(long, list = "A,B", help_heading = "Modules")]
    pub hide_deps: Option<Vec<Name>>,

    /// Toolchains to install as hidden modules
    #[arg(long, list = "A,B", help_heading = "Modules")]
    pub hide_toolchains: Option<Vec<Name>>,
    /// Search paths that modules leave alone, such as LD_LIBRARY_PATH
    #[arg(long, list = "A,B", help_heading = "Modules")]
    pub filter_env_vars: Option<Vec<VariableName>>,
    /// A file with code for the start of every module
    #[arg(long, setting = "FILE", help_heading = "Modules")]
    pub modules_header: Option<PathBuf>,
    /// A file with code for the end of every module
    #[arg(long, setting = "FILE", help_heading = "Modules")]
    pub modules_footer: Option<PathBuf>,
    /// Make Lmod's spider cache for the tree; from then on every change refreshes it
    #[arg(long, switch(), help_heading = "Modules")]
    pub update_modules_tool_cache: Option<bool>,

    /// AMD GPU targets, in place of the recipes' own
    #[arg(long, list = "gfx90a,...")]
    pub amdgcn_capabilities: Option<Vec<AmdTarget>>,

    /// NVIDIA GPU targets, in place of the recipes' own
    #[arg(long, list = "9.0,...")]
    pub cuda_compute_capabilities: Option<Vec<CudaTarget>>,

    /// The network between the nodes: infiniband, roce, slingshot or ethernet [default: this host's]
    #[arg(long, setting = "NAME", help_heading = "Cluster")]
    pub fabric: Option<Network>,

    /// Fail on faulty device code, where the default is to warn
    #[arg(long, switch(), help_heading = DEVICE_CODE)]
    pub cuda_sanity_check_error_on_failed_checks: Option<bool>,

    /// Accept PTX in place of machine code for a target
    #[arg(long, switch(), help_heading = DEVICE_CODE)]
    pub cuda_sanity_check_accept_ptx_as_devcode: Option<bool>,

    /// Ask for no PTX for the newest target
    #[arg(long, switch(), help_heading = DEVICE_CODE)]
    pub cuda_sanity_check_accept_missing_ptx: Option<bool>,

    /// Refuse code for targets that were not asked for
    #[arg(long, switch(), help_heading = DEVICE_CODE)]
    pub cuda_sanity_check_strict: Option<bool>,

    /// Folders of source files to try before each recipe's own URLs
    #[arg(long, list = "URL,...", hide_env_values = true)]
    pub mirrors: Option<Vec<Url>>,

    /// How long a server may stay silent [default: 30]
    #[arg(long, setting = "SECONDS")]
    pub download_timeout: Option<NonZeroU32>,

    /// How often to try a URL again after a passing fault [default: 3]
    #[arg(long, setting = "N")]
    pub download_retries: Option<u8>,

    /// The PATH that builds and checks start from [default: the system's bin and sbin folders]
    #[arg(long, paths())]
    pub system_path: Option<Vec<PathBuf>>,

    /// Patterns for libraries that any install may take from the host
    #[arg(long, list = "A,B")]
    pub system_libraries: Option<Vec<String>>,

    /// Variables to pass on to builds and checks, such as a licence server's
    #[arg(long, list = "A,B")]
    pub keep_env: Option<Vec<VariableName>>,

    /// The group that gets what rbuild installs [default: yours]
    #[arg(long, setting = "NAME")]
    pub group: Option<String>,

    /// The only group that may use what is built
    #[arg(long, setting = "NAME")]
    pub licence_group: Option<String>,
    /// Take all write permissions from each finished install
    #[arg(long, switch())]
    pub read_only_installdir: Option<bool>,
    /// Set the set-group-ID bit on new folders [default: with --group]
    #[arg(long, switch())]
    pub set_gid_bit: Option<bool>,
    /// Set the sticky bit on new folders
    #[arg(long, switch())]
    pub sticky_bit: Option<bool>,
    /// The permissions that installs do not get, in octal [default: 022]
    #[arg(long, setting = "MASK")]
    pub umask: Option<String>,

    /// Folders that builds may write to, besides their own and the temporary ones
    #[arg(long, paths())]
    pub writable_paths: Option<Vec<PathBuf>>,

    /// Build with no network, and with nothing writable but the build's own folders
    #[arg(long, switch())]
    pub sandbox: Option<bool>,

    /// How long each step of a build may take [default: no limit]
    #[arg(long, setting = "SECONDS")]
    pub step_timeout: Option<NonZeroU32>,

    /// How large a build's log may grow [default: 4096]
    #[arg(long, setting = "MIB")]
    pub log_limit: Option<NonZeroU32>,

    /// How long another host's rbuild may give no sign of life, at least 5 [default: 120]
    #[arg(long, setting = "SECONDS")]
    pub lock_timeout: Option<u32>,

    /// The number of ranks for an MPI's checks [default: 2, or one for each host, or two for a GPU MPI]
    #[arg(long, setting = "N", help_heading = "MPI checks")]
    pub ranks: Option<u32>,

    /// The hosts to run the ranks on [default: this one, or those of the batch job]
    #[arg(long, list = "A,B", help_heading = "MPI checks")]
    pub hosts: Option<Vec<String>>,

    /// The site's launcher, such as 'srun --mpi=pmix -n {ranks}' [default: the MPI's own]
    #[arg(long, setting = "COMMAND", help_heading = "MPI checks")]
    pub launcher: Option<String>,

    /// How long the ranks may go without progress [default: 60]
    #[arg(long, setting = "SECONDS", help_heading = "MPI checks")]
    pub check_timeout: Option<NonZeroU32>,

    /// Checks of an MPI or of device code to leave out, and report as not run
    #[arg(long, list = "PATTERN,...", help_heading = "MPI checks")]
    pub skip_checks: Option<Vec<String>>,

    #[arg(skip)]
    pub externals: BTreeMap<Name, DeclaredExternal>,

    #[arg(skip)]
    pub overrides: Vec<Override>,

    #[arg(skip)]
    pub scheduler: Option<SchedulerSettings>,

    #[arg(skip)]
    pub host_groups: indexmap::IndexMap<Name, HostGroup>,
}

/// Software that the site has and rbuild does not build.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeclaredExternal {
    /// Its name, if that is not its key. So a site can have several versions.
    pub name: Option<Name>,
    pub version: Option<Version>,
    pub prefix: Option<PathBuf>,
    pub module: Option<String>,
    /// Modules that builds and checks load before that one, such as a vendor's compiler wrappers.
    #[serde(rename = "load-first", skip_serializing_if = "Vec::is_empty")]
    pub load_first: Vec<String>,
    pub provides: BTreeSet<Name>,
    pub features: BTreeSet<Name>,
    pub libraries: Vec<String>,
    /// Variables for the builds and checks of what depends on it.
    pub env: BTreeMap<VariableName, String>,
}

impl DeclaredExternal {
    /// `name` is its key in the settings.
    pub fn is_mpi(&self, name: &str) -> bool {
        name == "MPI" || self.provides.iter().any(|own| **own == *"MPI")
    }
}
