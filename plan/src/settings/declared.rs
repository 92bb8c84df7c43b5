//! Every setting, declared once. Its comment is its text in `--help`.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use rbuild_model::cache_entry::PublicKey;
use rbuild_model::error::Result;
use rbuild_model::layout::Folder;
use rbuild_model::receipt::{Flags, Syntax};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::{AmdTarget, CudaTarget, Name, Toolchain, Url, VariableName};
use rbuild_probe::hardware::Network;
use regex::Regex;

use super::declaring::{Setting, declare_settings};
use super::values::{self, CompilerCache, seconds};
use super::{
    DeclaredExternal, DependencyFilter, ExternalModules, HostGroup, Override, SchedulerSettings,
    xdg,
};
use crate::naming::Scheme;
use crate::resources::usable_jobs;
use crate::toolchain::Optarch;

const EASYBUILD: &str = "EasyBuild";
const DEVICE_CODE: &str = "Device code of easyconfigs";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

declare_settings! {
    whole given;

    settings {
        /// The folder for software, modules, sources and builds [default: ~/.local/share/rbuild]
        #[arg(long, setting = "DIR")]
        prefix: PathBuf => PathBuf = values::prefix(prefix)?;

        /// The folder for software/ and modules/ [default: the prefix]
        #[arg(long, setting = "DIR")]
        installpath: PathBuf => PathBuf = installpath.unwrap_or(prefix.clone());

        /// The folder for installs [default: INSTALLPATH/software]
        #[arg(long, setting = "DIR")]
        installpath_software: PathBuf => Option<PathBuf> = installpath_software;

        /// The folder for all/ and the classes of modules [default: INSTALLPATH/modules]
        #[arg(long, setting = "DIR")]
        installpath_modules: PathBuf => Option<PathBuf> = installpath_modules;

        /// The folder to build in [default: PREFIX/build]
        #[arg(long, setting = "DIR")]
        buildpath: PathBuf => PathBuf = buildpath.unwrap_or(prefix.join("build"));

        /// Where to look for sources; downloads go to the first [default: PREFIX/sources]
        #[arg(long, paths())]
        sourcepath: Vec<PathBuf> => Vec<PathBuf> =
            sourcepath.filter(|folders| !folders.is_empty()).unwrap_or(vec![prefix.join("sources")]);

        /// Folders to search for recipes, before the built-in ones
        #[arg(long, paths())]
        robot_paths: Vec<PathBuf>;

        /// A settings file that describes a cluster; it goes over the user's and the site's
        #[arg(long, setting = "FILE", help_heading = "Cluster")]
        profile: PathBuf => Option<PathBuf> = profile;

        /// The folders that all nodes share [default: those on network file systems]
        #[arg(long, paths(), help_heading = "Cluster")]
        shared_paths: Vec<PathBuf> => Option<Vec<PathBuf>> = shared_paths;

        /// Folders or URLs to restore installs from, in place of building them
        #[arg(long, list = "A,B", help_heading = "Binary cache", hide_env_values = true)]
        binary_caches: Vec<String>;

        /// The public keys whose entries may be restored
        #[arg(long, list = "KEY,...", help_heading = "Binary cache")]
        trusted_keys: Vec<PublicKey>;

        /// The private key that signs what is pushed
        #[arg(long, setting = "FILE", help_heading = "Binary cache")]
        signing_key: PathBuf => Option<PathBuf> = signing_key;

        /// The number of jobs, over all packages together [default: what cores and memory allow]
        #[arg(long, setting = "N")]
        parallel: NonZeroUsize => usize = parallel.map_or_else(usable_jobs, NonZeroUsize::get);

        /// Run C and C++ compilers through this program, as in `--compiler-cache ccache`
        #[arg(long, setting = "PROGRAM")]
        compiler_cache: String => Option<CompilerCache> = CompilerCache::new(compiler_cache, &prefix);

        /// Download nothing, and give builds no network
        #[arg(long, switch())]
        offline: bool;

        /// The servers that a build without a network may still reach
        #[arg(long, list = "HOST:PORT,...")]
        licence_servers: Vec<String> => Vec<String> = values::servers(licence_servers)?;

        /// Dependencies to take from the host instead of building them, as NAME or NAME=[LOW:HIGH[
        #[arg(long, list = "A,B")]
        filter_deps: Vec<DependencyFilter>;

        /// Refuse a source or a patch that has no checksum
        #[arg(long, switch())]
        enforce_checksums: bool;

        /// Seek an easyconfig's dependencies from the lowest toolchain up
        #[arg(long, switch(), help_heading = EASYBUILD)]
        minimal_toolchains: bool;

        /// Seek them on the system toolchain too
        #[arg(long, switch(), help_heading = EASYBUILD)]
        add_system_to_minimal_toolchains: bool;

        /// Files that say which software the site's external modules hold
        #[arg(long, list = "FILE,...", help_heading = EASYBUILD)]
        external_modules_metadata: Vec<PathBuf> => ExternalModules =
            ExternalModules::read(&external_modules_metadata.unwrap_or_default())?;

        /// Let the `eb` on PATH build the easyconfigs that rbuild cannot [default: true]
        #[arg(long, switch(), help_heading = EASYBUILD)]
        hand_over: bool => bool = hand_over.unwrap_or(true);

        /// An option that only EasyBuild has, such as hooks=/site/hooks.py; may be repeated
        #[arg(long, setting = "NAME=VALUE", help_heading = EASYBUILD)]
        easybuild_options: Vec<String>, merged by values::append;

        /// Accept the licence agreements with these names, such as CUDA or Intel-oneAPI
        #[arg(long, list = "A,B")]
        accept_eula_for: Vec<String> => Vec<Regex> = values::licence_patterns(accept_eula_for)?;

        /// The toolchain of recipes that name none [default: system]
        #[arg(long, setting = "NAME/VERSION")]
        toolchain: String => Option<Toolchain> = values::toolchain(toolchain)?;

        /// The CPU to compile for: GENERIC, flags, or GCC:FLAGS;Intel:FLAGS [default: for an easyconfig, this host's]
        #[arg(long, setting = "FLAGS", allow_hyphen_values = true)]
        optarch: Optarch;

        /// Programs to run before and after each step, with JSON on standard input
        #[arg(long, paths())]
        hooks: Vec<PathBuf>;

        /// Hooks that only watch a build, and so make no install stale
        #[arg(long, paths())]
        log_hooks: Vec<PathBuf>;

        /// Build without looking for the host's packages that a recipe lists
        #[arg(long, switch())]
        ignore_osdeps: bool;

        /// The language of modules [default: lua]
        #[arg(long, setting = "NAME", ignore_case = true, help_heading = "Modules")]
        module_syntax: Syntax;

        /// One list of modules, or the levels Core, Compiler and MPI [default: flat]
        #[arg(long, setting = "NAME", ignore_case = true, help_heading = "Modules")]
        module_naming_scheme: Scheme => Scheme = values::scheme(module_naming_scheme, &easybuild_options);

        /// Dependencies to install as hidden modules
        #[arg(long, list = "A,B", help_heading = "Modules")]
        hide_deps: Vec<Name>;

        /// Toolchains to install as hidden modules
        #[arg(long, list = "A,B", help_heading = "Modules")]
        hide_toolchains: Vec<Name>;

        /// Search paths that modules leave alone, such as LD_LIBRARY_PATH
        #[arg(long, list = "A,B", help_heading = "Modules")]
        filter_env_vars: Vec<VariableName>;

        /// A file with code for the start of every module
        #[arg(long, setting = "FILE", help_heading = "Modules")]
        modules_header: PathBuf => String = values::text_of(modules_header)?;

        /// A file with code for the end of every module
        #[arg(long, setting = "FILE", help_heading = "Modules")]
        modules_footer: PathBuf => String = values::text_of(modules_footer)?;

        /// Make Lmod's spider cache for the tree; from then on every change refreshes it
        #[arg(long, switch(), help_heading = "Modules")]
        update_modules_tool_cache: bool;

        /// AMD GPU targets, in place of the recipes' own
        #[arg(long, list = "gfx90a,...")]
        amdgcn_capabilities: Vec<AmdTarget>;

        /// NVIDIA GPU targets, in place of the recipes' own
        #[arg(long, list = "9.0,...")]
        cuda_compute_capabilities: Vec<CudaTarget>;

        /// The network between the nodes: infiniband, roce, slingshot or ethernet [default: this host's]
        #[arg(long, setting = "NAME", help_heading = "Cluster")]
        fabric: Network => Option<Network> = fabric;

        /// Fail on faulty device code, where the default is to warn
        #[arg(long, switch(), help_heading = DEVICE_CODE)]
        cuda_sanity_check_error_on_failed_checks: bool;

        /// Accept PTX in place of machine code for a target
        #[arg(long, switch(), help_heading = DEVICE_CODE)]
        cuda_sanity_check_accept_ptx_as_devcode: bool;

        /// Ask for no PTX for the newest target
        #[arg(long, switch(), help_heading = DEVICE_CODE)]
        cuda_sanity_check_accept_missing_ptx: bool;

        /// Refuse code for targets that were not asked for
        #[arg(long, switch(), help_heading = DEVICE_CODE)]
        cuda_sanity_check_strict: bool;

        /// Folders of source files to try before each recipe's own URLs
        #[arg(long, list = "URL,...", hide_env_values = true)]
        mirrors: Vec<Url>;

        /// How long a server may stay silent [default: 30]
        #[arg(long, setting = "SECONDS")]
        download_timeout: NonZeroU32 => Duration = download_timeout.map_or(Duration::from_secs(30), seconds);

        /// How often to try a URL again after a passing fault [default: 3]
        #[arg(long, setting = "N")]
        download_retries: u8 => u8 = download_retries.unwrap_or(3);

        /// The PATH that builds and checks start from [default: the system's bin and sbin folders]
        #[arg(long, paths())]
        system_path: Vec<PathBuf> => Vec<PathBuf> =
            system_path.unwrap_or_else(|| std::env::split_paths(SYSTEM_PATH).collect());

        /// Patterns for libraries that any install may take from the host
        #[arg(long, list = "A,B")]
        system_libraries: Vec<String>;

        /// Variables to pass on to builds and checks, such as a licence server's
        #[arg(long, list = "A,B")]
        keep_env: Vec<VariableName>;

        /// The group that gets what rbuild installs [default: yours]
        #[arg(long, setting = "NAME")]
        group: String => Option<String> = group;

        /// The only group that may use what is built
        #[arg(long, setting = "NAME")]
        licence_group: String => Option<String> = licence_group.filter(|name| !name.is_empty());

        /// Take all write permissions from each finished install
        #[arg(long, switch())]
        read_only_installdir: bool;

        /// Set the set-group-ID bit on new folders [default: with --group]
        #[arg(long, switch())]
        set_gid_bit: bool => bool = set_gid_bit.unwrap_or(group.is_some());

        /// Set the sticky bit on new folders
        #[arg(long, switch())]
        sticky_bit: bool;

        /// The permissions that installs do not get, in octal [default: 022]
        #[arg(long, setting = "MASK")]
        umask: String => u32 = values::umask(umask.as_deref().unwrap_or("022"))?;

        /// Folders that builds may write to, besides their own and the temporary ones
        #[arg(long, paths())]
        writable_paths: Vec<PathBuf>;

        /// Build with no network, and with nothing writable but the build's own folders
        #[arg(long, switch())]
        sandbox: bool;

        /// How long each step of a build may take [default: no limit]
        #[arg(long, setting = "SECONDS")]
        step_timeout: NonZeroU32 => Option<Duration> = step_timeout.map(seconds);

        /// How large a build's log may grow [default: 4096]
        #[arg(long, setting = "MIB")]
        log_limit: NonZeroU32 => u64 = u64::from(log_limit.map_or(4096, NonZeroU32::get)) << 20;

        /// How long another host's rbuild may give no sign of life, at least 5 [default: 120]
        #[arg(long, setting = "SECONDS")]
        lock_timeout: u32 => Duration = Duration::from_secs(lock_timeout.unwrap_or(120).max(5).into());

        /// The number of ranks for an MPI's checks and its benchmark, which alone can have 1 [default: 2, or one for each host, or two for a GPU MPI]
        #[arg(long, setting = "N", help_heading = "MPI checks")]
        ranks: NonZeroU32 => Option<usize> = ranks.map(|ranks| ranks.get() as usize);

        /// The hosts to run the ranks on [default: this one, or those of the batch job]
        #[arg(long, list = "A,B", help_heading = "MPI checks")]
        hosts: Vec<String>;

        /// The site's launcher, such as 'srun --mpi=pmix -n {ranks}' [default: the MPI's own]
        #[arg(long, setting = "COMMAND", help_heading = "MPI checks")]
        launcher: String => Option<Vec<String>> = launcher.map(values::launcher_words).transpose()?;

        /// How long the ranks may go without progress [default: 60]
        #[arg(long, setting = "SECONDS", help_heading = "MPI checks")]
        check_timeout: NonZeroU32 => Duration = check_timeout.map_or(Duration::from_secs(60), seconds);

        /// Checks of an MPI or of device code to leave out, and report as not run
        #[arg(long, list = "PATTERN,...", help_heading = "MPI checks")]
        skip_checks: Vec<String> => Vec<glob::Pattern> = values::check_patterns(skip_checks)?;

        #[arg(skip)]
        scheduler: SchedulerSettings;
    }

    tables {
        externals: BTreeMap<Name, DeclaredExternal>;
        overrides: Vec<Override>;
        host_groups: IndexMap<Name, HostGroup>;
    }

    derived {
        /// The settings as they were given, for a batch job, an image or `eb` to read again.
        layer: Layer = Layer { prefix: Some(prefix.clone()), ..given };
        /// The install path without the host group. Jobs and benchmark results are kept here.
        base: PathBuf = installpath.clone();
        host_group: Option<Name> = None;
        /// Variables of the host group on which commands run.
        env: BTreeMap<VariableName, String> = BTreeMap::new();
        /// The folder for the installs of this host group.
        software: PathBuf =
            installpath_software.clone().unwrap_or(Folder::Software.under(&installpath));
        /// The folder for the modules of this host group.
        modules: PathBuf =
            installpath_modules.clone().unwrap_or(Folder::Modules.under(&installpath));
        /// The first folder of the source path, where downloads go.
        source_cache: PathBuf = sourcepath[0].clone();
        /// The user's own folder of compiled probes.
        probe_cache: Option<PathBuf> =
            xdg("XDG_CACHE_HOME", ".cache").map(|folder| folder.join("rbuild/probes"));
        sharing: Sharing = values::sharing(group.as_deref(), umask, set_gid_bit, sticky_bit)?;
        /// Whether `parallel` is the user's choice, and not this host's size.
        is_parallel_given: bool = layer.parallel.is_some();
        /// The flags and variables that shape an install.
        flags: Flags = Flags::new();
        /// Whether `--hidden` was given.
        hides_requests: bool = false;
    }
}
