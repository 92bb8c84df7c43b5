//! What one source of settings says. The same fields are flags, variables and keys of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use rbuild_probe::hardware::Network;
use serde::{Deserialize, Serialize};

use super::{HostGroup, Override, SchedulerSettings};
use crate::cache::PublicKey;
use crate::spec::{AmdTarget, CudaTarget, Name, Url, VariableName, Version};
use crate::toolchain::Optarch;
use crate::tree::{Scheme, Syntax};

/// Lets `A:` and `:A` through, as in a list that was joined from unset variables.
fn path_entry() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

#[derive(Debug, Default, Clone, clap::Args, Serialize, Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Settings")]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Layer {
    /// The folder for software, modules, sources and builds [default: ~/.local/share/rbuild]
    #[arg(long, global = true, env = "RBUILD_PREFIX", value_name = "DIR")]
    pub prefix: Option<PathBuf>,

    /// The folder for software/ and modules/ [default: the prefix]
    #[arg(long, global = true, env = "RBUILD_INSTALLPATH", value_name = "DIR")]
    pub installpath: Option<PathBuf>,

    /// The folder for installs [default: INSTALLPATH/software]
    #[arg(long, global = true, env = "RBUILD_INSTALLPATH_SOFTWARE", value_name = "DIR")]
    pub installpath_software: Option<PathBuf>,

    /// The folder for all/ and the classes of modules [default: INSTALLPATH/modules]
    #[arg(long, global = true, env = "RBUILD_INSTALLPATH_MODULES", value_name = "DIR")]
    pub installpath_modules: Option<PathBuf>,

    /// The folder to build in [default: PREFIX/build]
    #[arg(long, global = true, env = "RBUILD_BUILDPATH", value_name = "DIR")]
    pub buildpath: Option<PathBuf>,

    /// Where to look for sources; downloads go to the first [default: PREFIX/sources]
    #[arg(long, global = true, env = "RBUILD_SOURCEPATH", value_name = "A:B")]
    #[arg(value_delimiter = ':', value_parser = path_entry())]
    pub sourcepath: Option<Vec<PathBuf>>,

    /// Folders to search for recipes, before the built-in ones
    #[arg(long, global = true, env = "RBUILD_ROBOT_PATHS", value_name = "A:B")]
    #[arg(value_delimiter = ':', value_parser = path_entry())]
    pub robot_paths: Option<Vec<PathBuf>>,

    /// A settings file that describes a cluster; it goes over the user's and the site's
    #[arg(
        long,
        global = true,
        env = "RBUILD_PROFILE",
        value_name = "FILE",
        help_heading = "Cluster"
    )]
    pub profile: Option<PathBuf>,

    /// The folders that all nodes share [default: those on network file systems]
    #[arg(
        long,
        global = true,
        env = "RBUILD_SHARED_PATHS",
        value_name = "A:B",
        help_heading = "Cluster"
    )]
    #[arg(value_delimiter = ':', value_parser = path_entry())]
    pub shared_paths: Option<Vec<PathBuf>>,

    /// Folders or URLs to restore installs from, in place of building them
    #[arg(
        long,
        global = true,
        env = "RBUILD_BINARY_CACHES",
        value_name = "A,B",
        help_heading = "Binary cache"
    )]
    #[arg(value_delimiter = ',', hide_env_values = true)]
    pub binary_caches: Option<Vec<String>>,

    /// The public keys whose entries may be restored
    #[arg(
        long,
        global = true,
        env = "RBUILD_TRUSTED_KEYS",
        value_name = "KEY,...",
        help_heading = "Binary cache"
    )]
    #[arg(value_delimiter = ',')]
    pub trusted_keys: Option<Vec<PublicKey>>,

    /// The private key that signs what is pushed
    #[arg(
        long,
        global = true,
        env = "RBUILD_SIGNING_KEY",
        value_name = "FILE",
        help_heading = "Binary cache"
    )]
    pub signing_key: Option<PathBuf>,

    /// The number of jobs, over all packages together [default: what cores and memory allow]
    #[arg(long, global = true, env = "RBUILD_PARALLEL", value_name = "N")]
    pub parallel: Option<NonZeroUsize>,

    /// Run C and C++ compilers through this program, as in `--compiler-cache ccache`
    #[arg(long, global = true, env = "RBUILD_COMPILER_CACHE", value_name = "PROGRAM")]
    pub compiler_cache: Option<String>,

    /// Download nothing
    #[arg(long, global = true, env = "RBUILD_OFFLINE", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub offline: Option<bool>,

    /// Dependencies to take from the host instead of building them
    #[arg(
        long,
        global = true,
        env = "RBUILD_FILTER_DEPS",
        value_name = "A,B",
        value_delimiter = ','
    )]
    pub filter_deps: Option<Vec<Name>>,

    /// The toolchain of recipes that name none [default: system]
    #[arg(long, global = true, env = "RBUILD_TOOLCHAIN", value_name = "NAME/VERSION")]
    pub toolchain: Option<String>,

    /// The CPU to compile for: GENERIC, flags, or GCC:FLAGS;Intel:FLAGS [default: for an easyconfig, this host's]
    #[arg(
        long,
        global = true,
        env = "RBUILD_OPTARCH",
        value_name = "FLAGS",
        allow_hyphen_values = true
    )]
    pub optarch: Option<Optarch>,

    /// Programs to run before and after each step, with JSON on standard input
    #[arg(long, global = true, env = "RBUILD_HOOKS", value_name = "A:B")]
    #[arg(value_delimiter = ':', value_parser = path_entry())]
    pub hooks: Option<Vec<PathBuf>>,

    /// Build without looking for the host's packages that a recipe lists
    #[arg(long, global = true, env = "RBUILD_IGNORE_OSDEPS", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub ignore_osdeps: Option<bool>,

    /// The language of modules [default: lua]
    #[arg(
        long,
        global = true,
        env = "RBUILD_MODULE_SYNTAX",
        value_name = "NAME",
        ignore_case = true,
        help_heading = "Modules"
    )]
    pub module_syntax: Option<Syntax>,

    /// One list of modules, or the levels Core, Compiler and MPI [default: flat]
    #[arg(
        long,
        global = true,
        env = "RBUILD_MODULE_NAMING_SCHEME",
        value_name = "NAME",
        ignore_case = true,
        help_heading = "Modules"
    )]
    pub module_naming_scheme: Option<Scheme>,

    /// Dependencies to install as hidden modules
    #[arg(
        long,
        global = true,
        env = "RBUILD_HIDE_DEPS",
        value_name = "A,B",
        value_delimiter = ',',
        help_heading = "Modules"
    )]
    pub hide_deps: Option<Vec<Name>>,

    /// Make Lmod's spider cache for the tree; from then on every change refreshes it
    #[arg(
        long,
        global = true,
        env = "RBUILD_UPDATE_MODULES_TOOL_CACHE",
        value_name = "BOOL",
        help_heading = "Modules"
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub update_modules_tool_cache: Option<bool>,

    /// AMD GPU targets, in place of the recipes' own
    #[arg(long, global = true, env = "RBUILD_AMDGCN_CAPABILITIES", value_name = "gfx90a,...")]
    #[arg(value_delimiter = ',')]
    pub amdgcn_capabilities: Option<Vec<AmdTarget>>,

    /// NVIDIA GPU targets, in place of the recipes' own
    #[arg(long, global = true, env = "RBUILD_CUDA_COMPUTE_CAPABILITIES", value_name = "9.0,...")]
    #[arg(value_delimiter = ',')]
    pub cuda_compute_capabilities: Option<Vec<CudaTarget>>,

    /// The network between the nodes: infiniband, roce, slingshot or ethernet [default: this host's]
    #[arg(
        long,
        global = true,
        env = "RBUILD_FABRIC",
        value_name = "NAME",
        help_heading = "Cluster"
    )]
    pub fabric: Option<Network>,

    /// Fail on faulty device code, where the default is to warn
    #[arg(
        long,
        global = true,
        env = "RBUILD_CUDA_SANITY_CHECK_ERROR_ON_FAILED_CHECKS",
        value_name = "BOOL",
        help_heading = "Device code of easyconfigs"
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub cuda_sanity_check_error_on_failed_checks: Option<bool>,

    /// Accept PTX in place of machine code for a target
    #[arg(
        long,
        global = true,
        env = "RBUILD_CUDA_SANITY_CHECK_ACCEPT_PTX_AS_DEVCODE",
        value_name = "BOOL",
        help_heading = "Device code of easyconfigs"
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub cuda_sanity_check_accept_ptx_as_devcode: Option<bool>,

    /// Ask for no PTX for the newest target
    #[arg(
        long,
        global = true,
        env = "RBUILD_CUDA_SANITY_CHECK_ACCEPT_MISSING_PTX",
        value_name = "BOOL",
        help_heading = "Device code of easyconfigs"
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub cuda_sanity_check_accept_missing_ptx: Option<bool>,

    /// Refuse code for targets that were not asked for
    #[arg(
        long,
        global = true,
        env = "RBUILD_CUDA_SANITY_CHECK_STRICT",
        value_name = "BOOL",
        help_heading = "Device code of easyconfigs"
    )]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub cuda_sanity_check_strict: Option<bool>,

    /// Folders of source files to try before each recipe's own URLs
    #[arg(
        long,
        global = true,
        env = "RBUILD_MIRRORS",
        value_name = "URL,...",
        value_delimiter = ','
    )]
    #[arg(hide_env_values = true)]
    pub mirrors: Option<Vec<Url>>,

    /// How long a server may stay silent [default: 30]
    #[arg(long, global = true, env = "RBUILD_DOWNLOAD_TIMEOUT", value_name = "SECONDS")]
    pub download_timeout: Option<NonZeroU32>,

    /// How often to try a URL again after a passing fault [default: 3]
    #[arg(long, global = true, env = "RBUILD_DOWNLOAD_RETRIES", value_name = "N")]
    pub download_retries: Option<u8>,

    /// The PATH that builds and checks start from [default: the system's bin and sbin folders]
    #[arg(long, global = true, env = "RBUILD_SYSTEM_PATH", value_name = "A:B")]
    #[arg(value_delimiter = ':', value_parser = path_entry())]
    pub system_path: Option<Vec<PathBuf>>,

    /// Patterns for libraries that any install may take from the host
    #[arg(long, global = true, env = "RBUILD_SYSTEM_LIBRARIES", value_name = "A,B")]
    #[arg(value_delimiter = ',')]
    pub system_libraries: Option<Vec<String>>,

    /// Variables to pass on to builds and checks, such as a licence server's
    #[arg(long, global = true, env = "RBUILD_KEEP_ENV", value_name = "A,B", value_delimiter = ',')]
    pub keep_env: Option<Vec<VariableName>>,

    /// The group that gets what rbuild installs [default: yours]
    #[arg(long, global = true, env = "RBUILD_GROUP", value_name = "NAME")]
    pub group: Option<String>,

    /// The permissions that installs do not get, in octal [default: 022]
    #[arg(long, global = true, env = "RBUILD_UMASK", value_name = "MASK")]
    pub umask: Option<String>,

    /// Build with no network, and with nothing writable but the build's own folders
    #[arg(long, global = true, env = "RBUILD_SANDBOX", value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub sandbox: Option<bool>,

    /// How long each step of a build may take [default: no limit]
    #[arg(long, global = true, env = "RBUILD_STEP_TIMEOUT", value_name = "SECONDS")]
    pub step_timeout: Option<NonZeroU32>,

    /// How large a build's log may grow [default: 4096]
    #[arg(long, global = true, env = "RBUILD_LOG_LIMIT", value_name = "MIB")]
    pub log_limit: Option<NonZeroU32>,

    /// How long another host's rbuild may give no sign of life, at least 5 [default: 120]
    #[arg(long, global = true, env = "RBUILD_LOCK_TIMEOUT", value_name = "SECONDS")]
    pub lock_timeout: Option<u32>,

    /// The number of ranks for an MPI's checks [default: 2, or one for each host, or two for a GPU MPI]
    #[arg(
        long,
        global = true,
        env = "RBUILD_RANKS",
        value_name = "N",
        help_heading = "MPI checks"
    )]
    pub ranks: Option<u32>,

    /// The hosts to run the ranks on [default: this one, or those of the batch job]
    #[arg(
        long,
        global = true,
        env = "RBUILD_HOSTS",
        value_name = "A,B",
        value_delimiter = ',',
        help_heading = "MPI checks"
    )]
    pub hosts: Option<Vec<String>>,

    /// The site's launcher, such as 'srun --mpi=pmix -n {ranks}' [default: the MPI's own]
    #[arg(
        long,
        global = true,
        env = "RBUILD_LAUNCHER",
        value_name = "COMMAND",
        help_heading = "MPI checks"
    )]
    pub launcher: Option<String>,

    /// How long the ranks may go without progress [default: 60]
    #[arg(
        long,
        global = true,
        env = "RBUILD_CHECK_TIMEOUT",
        value_name = "SECONDS",
        help_heading = "MPI checks"
    )]
    pub check_timeout: Option<NonZeroU32>,

    /// Checks of an MPI or of device code to leave out, and report as not run
    #[arg(
        long,
        global = true,
        env = "RBUILD_SKIP_CHECKS",
        value_name = "PATTERN,...",
        value_delimiter = ',',
        help_heading = "MPI checks"
    )]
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
