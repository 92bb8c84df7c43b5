//! Settings, which every later stage reads.
//!
//! Each source gives a [`Layer`]. Strongest first, they are the flags, the `RBUILD_*` variables, a
//! profile, the user's file and the site's. [`Settings`] is their sum, with the defaults filled in.

mod external_modules;
mod filter;
mod layer;
mod overrides;
mod policy;
mod profile;
mod stacking;

pub use external_modules::{ExternalModules, ModuleMetadata};
pub use filter::DependencyFilter;
pub use layer::{DeclaredExternal, Layer};
pub use overrides::{Glob, Override};
pub use policy::{Policy, group_name, group_number};
pub use profile::{HostGroup, Memory, SchedulerKind, SchedulerSettings, TAKEN_NAMES};
pub use stacking::layers;

use std::collections::BTreeMap;
use std::env;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use rbuild_model::cache_entry::PublicKey;
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Syntax;
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::{AmdTarget, CudaTarget, Name, Requirement, Toolchain, Url, VariableName};
use rbuild_probe::hardware::Network;
use regex::Regex;

use crate::naming::Scheme;
use crate::toolchain::Optarch;

/// This leaves room within PATH_MAX for the paths of a build below it.
const MAX_PLACE: usize = 1000;
pub const HOOKS_ADVICE: &str = "rbuild's hooks are programs that read JSON; EasyBuild's go in `easybuild-options`, as hooks=FILE.py";
const CERTIFICATES: &str = "ssl_cert_file ssl_cert_dir curl_ca_bundle requests_ca_bundle pip_cert \
    git_ssl_cainfo git_ssl_capath node_extra_ca_certs cargo_http_cainfo";
pub const SCHEME_OPTION: &str = "module-naming-scheme";
/// EasyBuild's options that name files of Python code, parted by commas.
pub const CODE_OPTIONS: [&str; 4] =
    ["hooks", "include-easyblocks", "include-module-naming-schemes", "include-toolchains"];
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/// Every path is absolute.
#[derive(Debug, Clone)]
pub struct Settings {
    /// All layers as one. With the host group, it gives these settings again.
    pub layer: Layer,
    /// The install path without the host group. Jobs and benchmark results are kept here.
    pub base: PathBuf,
    pub host_group: Option<Name>,
    /// Variables of the host group on which commands run.
    pub env: BTreeMap<VariableName, String>,
    /// URLs.
    pub binary_caches: Vec<String>,
    pub trusted_keys: Vec<PublicKey>,
    pub installpath: PathBuf,
    pub software: PathBuf,
    pub modules: PathBuf,
    pub module_syntax: Syntax,
    pub module_scheme: Scheme,
    pub hide_deps: Vec<Name>,
    /// `--hidden`.
    pub hides_requests: bool,
    pub makes_spider_cache: bool,
    pub optarch: Optarch,
    pub hooks: Vec<PathBuf>,
    /// Those that only watch, and are no input of a build.
    pub log_hooks: Vec<PathBuf>,
    pub ignore_osdeps: bool,
    pub overrides: Vec<Override>,
    pub buildpath: PathBuf,
    /// The first folder of the source path, where downloads go.
    pub source_cache: PathBuf,
    pub sourcepath: Vec<PathBuf>,
    pub robot_paths: Vec<PathBuf>,
    pub parallel: usize,
    pub compiler_cache: Option<CompilerCache>,
    pub offline: bool,
    pub filter_deps: Vec<DependencyFilter>,
    /// Regular expressions for the names of licence agreements.
    pub accept_eula_for: Vec<Regex>,
    pub toolchain: Option<Toolchain>,
    pub amdgcn_capabilities: Vec<AmdTarget>,
    pub cuda_compute_capabilities: Vec<CudaTarget>,
    pub mirrors: Vec<Url>,
    pub download_timeout: Duration,
    pub download_retries: u8,
    pub system_path: Vec<PathBuf>,
    pub system_libraries: Vec<String>,
    pub keep_env: Vec<VariableName>,
    pub sharing: Sharing,
    pub policy: Policy,
    pub external_modules: ExternalModules,
    pub may_hand_over: bool,
    pub writable_paths: Vec<PathBuf>,
    pub sandbox: bool,
    pub step_timeout: Option<Duration>,
    pub log_limit: u64,
    pub lock_timeout: Duration,
    pub ranks: usize,
    pub hosts: Vec<String>,
    /// A program and its arguments.
    pub launcher: Option<Vec<String>>,
    pub check_timeout: Duration,
    pub skip_checks: Vec<glob::Pattern>,
    /// The user's own folder of compiled probes.
    pub probe_cache: Option<PathBuf>,
    pub externals: BTreeMap<Name, DeclaredExternal>,
}

#[derive(Debug, Clone)]
pub struct CompilerCache {
    pub program: String,
    pub folder: PathBuf,
}

fn last_option<'a>(layer: &'a Layer, name: &str) -> Option<&'a str> {
    let mut all = layer.easybuild_options.iter().flatten().rev();
    all.find_map(|own| own.strip_prefix(name)?.strip_prefix('='))
}

fn whole_name(pattern: &str) -> Result<Regex> {
    Regex::new(&format!("(?i)^(?:{})$", pattern.trim())).map_err(|_| {
        Error::request(format!("`{pattern}` in accept-eula-for is no regular expression"))
            .help("write a name such as CUDA, or `.*` for all")
    })
}

impl Settings {
    /// `given` holds the flags and variables.
    pub fn load(given: Layer, group: Option<&Name>) -> Result<Self> {
        let mut layers = layers(given)?.into_iter().map(|(_, layer)| layer);
        let (given, mut files) =
            (layers.next().unwrap_or_default(), layers.reduce(Layer::over).unwrap_or_default());
        if let Some(group) = group.and_then(|name| files.host_groups.get(name)).cloned() {
            files = Layer { optarch: group.optarch.clone(), ..group.layer().over(files) };
        }
        Ok(Self::from_layer(given.over(files))?.in_group(group))
    }

    /// With the tree and the variables of a host group.
    pub fn in_group(mut self, name: Option<&Name>) -> Self {
        let Some(name) = name else { return self };
        let place = |own: &Option<PathBuf>, usual: &str| {
            own.as_ref().map_or(self.base.join(name).join(usual), |own| own.join(name))
        };
        self.software = place(&self.layer.installpath_software, "software");
        self.modules = place(&self.layer.installpath_modules, "modules");
        (self.installpath, self.host_group) = (self.base.join(name), Some(name.clone()));
        self.env = self.group().map(|group| group.env.clone()).unwrap_or_default();
        self
    }

    /// For a host group, these settings with the tree and the variables of each other one.
    pub fn other_groups(&self) -> impl Iterator<Item = Self> {
        let is_other = |name: &&Name| self.host_group.as_ref().is_some_and(|own| own != *name);
        self.layer.host_groups.keys().filter(is_other).map(|name| self.clone().in_group(Some(name)))
    }

    pub fn group(&self) -> Option<&HostGroup> {
        self.layer.host_groups.get(self.host_group.as_ref()?)
    }

    /// The declared one, or else this host's.
    pub fn fabric(&self) -> Network {
        static OF_HOST: LazyLock<Network> = LazyLock::new(Network::of_host);
        self.layer.fabric.unwrap_or_else(|| *OF_HOST)
    }

    /// Nothing of the caller's but the user's name and what `keep-env` lists, with the host group's variables.
    pub fn clean_environment(&self) -> Environment {
        let kept = ["USER", "LOGNAME"].into_iter().chain(self.keep_env.iter().map(|name| &**name));
        let path: Vec<_> = self.system_path.iter().map(|dir| dir.to_string_lossy()).collect();
        let fixed = [("PATH".into(), path.join(":")), ("LC_ALL".into(), "C".into())];
        let kept = kept.filter_map(|name| Some((name.to_owned(), env::var(name).ok()?)));
        let of_group = self.env.iter().map(|(name, value)| (name.to_string(), value.clone()));
        Environment(fixed.into_iter().chain(kept).chain(of_group).collect())
    }

    /// For storing: what `keep-env` takes from the caller may be secret.
    pub fn without_kept(&self, environment: &Environment) -> BTreeMap<String, String> {
        let mut variables = environment.0.clone();
        variables.retain(|name, _| self.keep_env.iter().all(|kept| **kept != **name));
        variables
    }

    /// As EasyBuild calls it.
    pub fn scheme_name(&self) -> &str {
        match self.module_scheme {
            Scheme::Flat => "EasyBuildMNS",
            Scheme::Hierarchical => "HierarchicalMNS",
            Scheme::OfSite => last_option(&self.layer, SCHEME_OPTION).unwrap_or_default(),
        }
    }

    /// Whether the dependency is left to the host.
    pub fn filters(&self, wanted: &Requirement) -> bool {
        self.filter_deps.iter().any(|filter| filter.takes(wanted))
    }

    /// The caller's ways to the network, for builds that download. No file or log may hold them.
    pub fn network_variables(&self) -> Vec<(String, String)> {
        let is_wanted = |name: &str| {
            let name = name.to_lowercase();
            name.ends_with("_proxy") || CERTIFICATES.split(' ').any(|own| own == name)
        };
        let all = Environment::of_caller().0.into_iter();
        all.filter(|(name, _)| !self.offline && is_wanted(name)).collect()
    }

    pub fn skips_check(&self, name: &str) -> bool {
        self.skip_checks.iter().any(|pattern| pattern.matches(name))
    }

    /// The site's launcher with its blanks filled, if it has one.
    pub fn launcher_for(&self, ranks: impl std::fmt::Display) -> Option<Vec<String>> {
        let (words, ranks, hosts) =
            (self.launcher.as_ref()?, ranks.to_string(), self.hosts.join(","));
        let count = (!words.iter().any(|word| word.contains("{ranks}")))
            .then(|| ["-n".into(), ranks.clone()]);
        let filled =
            words.iter().map(|word| word.replace("{ranks}", &ranks).replace("{hosts}", &hosts));
        Some(filled.chain(count.into_iter().flatten()).collect())
    }

    pub fn from_layer(layer: Layer) -> Result<Self> {
        let whole = layer.clone();
        let prefix =
            layer.prefix.or_else(|| Some(xdg("XDG_DATA_HOME", ".local/share")?.join("rbuild")));
        let prefix =
            prefix.ok_or_else(|| Error::request("HOME is not set").help("pass --prefix"))?;
        let sourcepath = layer.sourcepath.unwrap_or_default();
        let source_cache = sourcepath.first().cloned().unwrap_or_else(|| prefix.join("sources"));
        let toolchain = Toolchain::parse(layer.toolchain.as_deref().unwrap_or("system"));
        let hosts = layer.hosts.unwrap_or_default();
        let ranks = layer.ranks.map_or(hosts.len().max(2), |ranks| ranks as usize);
        if ranks < 2 {
            return Err(Error::request(
                "`ranks` has to be at least 2, or no message goes anywhere",
            ));
        }
        let launcher = layer.launcher.map(|text| {
            let words = shlex::split(&text).filter(|words| !words.is_empty());
            words.ok_or_else(|| {
                Error::request(format!("the launcher `{text}` is empty, or has an open quote"))
            })
        });
        let skip_checks = layer.skip_checks.iter().flatten().map(|text| {
            text.parse()
                .map_err(|cause| Error::request(format!("`{text}` in `skip-checks`: {cause}")))
        });
        let is_of_site = last_option(&whole, SCHEME_OPTION).is_some();
        let module_scheme =
            layer.module_naming_scheme.or(is_of_site.then_some(Scheme::OfSite)).unwrap_or_default();
        let installpath = layer.installpath.unwrap_or(prefix.clone());
        let seconds = |count: NonZeroU32| Duration::from_secs(count.get().into());
        let compiler_cache = |program| {
            let own = path_variable("CCACHE_DIR").filter(|own| own.is_absolute());
            CompilerCache { program, folder: own.unwrap_or(prefix.join("compiler-cache")) }
        };
        Ok(Self {
            sharing: policy::sharing(&whole)?,
            policy: Policy::of(&whole)?,
            external_modules: ExternalModules::read(
                &layer.external_modules_metadata.unwrap_or_default(),
            )?,
            may_hand_over: layer.hand_over.unwrap_or(true),
            layer: Layer { prefix: Some(prefix.clone()), ..whole },
            base: installpath.clone(),
            host_group: None,
            env: BTreeMap::new(),
            binary_caches: layer.binary_caches.unwrap_or_default(),
            trusted_keys: layer.trusted_keys.unwrap_or_default(),
            software: layer.installpath_software.unwrap_or(installpath.join("software")),
            modules: layer.installpath_modules.unwrap_or(installpath.join("modules")),
            module_syntax: layer.module_syntax.unwrap_or_default(),
            module_scheme,
            hide_deps: [layer.hide_deps, layer.hide_toolchains]
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
            hides_requests: false,
            makes_spider_cache: layer.update_modules_tool_cache.unwrap_or(false),
            optarch: layer.optarch.unwrap_or_default(),
            hooks: layer.hooks.unwrap_or_default(),
            log_hooks: layer.log_hooks.unwrap_or_default(),
            writable_paths: layer.writable_paths.unwrap_or_default(),
            ignore_osdeps: layer.ignore_osdeps.unwrap_or(false),
            overrides: layer.overrides,
            sandbox: layer.sandbox.unwrap_or(false),
            step_timeout: layer.step_timeout.map(seconds),
            log_limit: layer.log_limit.map_or(4096, |size| u64::from(size.get())) << 20,
            lock_timeout: Duration::from_secs(layer.lock_timeout.unwrap_or(120).max(5).into()),
            ranks,
            hosts,
            launcher: launcher.transpose()?,
            check_timeout: layer.check_timeout.map_or(Duration::from_secs(60), seconds),
            skip_checks: skip_checks.collect::<Result<_>>()?,
            probe_cache: xdg("XDG_CACHE_HOME", ".cache").map(|folder| folder.join("rbuild/probes")),
            buildpath: layer.buildpath.unwrap_or_else(|| prefix.join("build")),
            installpath,
            sourcepath: if sourcepath.is_empty() { vec![source_cache.clone()] } else { sourcepath },
            source_cache,
            robot_paths: layer.robot_paths.unwrap_or_default(),
            parallel: layer.parallel.map_or_else(crate::resources::usable_jobs, NonZeroUsize::get),
            compiler_cache: layer
                .compiler_cache
                .filter(|program| !program.is_empty())
                .map(compiler_cache),
            offline: layer.offline.unwrap_or(false),
            accept_eula_for: (layer.accept_eula_for.iter().flatten())
                .map(|pattern| whole_name(pattern))
                .collect::<Result<_>>()?,
            filter_deps: layer.filter_deps.unwrap_or_default(),
            toolchain: toolchain.map_err(Error::request)?,
            amdgcn_capabilities: layer.amdgcn_capabilities.unwrap_or_default(),
            cuda_compute_capabilities: layer.cuda_compute_capabilities.unwrap_or_default(),
            mirrors: layer.mirrors.unwrap_or_default(),
            download_timeout: layer.download_timeout.map_or(Duration::from_secs(30), seconds),
            download_retries: layer.download_retries.unwrap_or(3),
            system_path: layer
                .system_path
                .unwrap_or_else(|| env::split_paths(SYSTEM_PATH).collect()),
            system_libraries: layer.system_libraries.unwrap_or_default(),
            keep_env: layer.keep_env.unwrap_or_default(),
            externals: layer.externals,
        })
    }

    /// Builds inherit it, so the caller's own never decides who can read an install.
    pub fn apply_umask(&self) {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(self.sharing.umask));
    }

    pub fn all_hooks(&self) -> impl Iterator<Item = &PathBuf> {
        self.hooks.iter().chain(&self.log_hooks)
    }

    pub fn check_hooks(&self) -> Result<()> {
        let is_program = |hook: &Path| {
            hook.is_file() && rustix::fs::access(hook, rustix::fs::Access::EXEC_OK).is_ok()
        };
        self.all_hooks().find(|hook| !is_program(hook)).map_or(Ok(()), |hook| {
            let error =
                Error::request(format!("the hook {} is no executable file", hook.display()));
            Err(error.help(HOOKS_ADVICE))
        })
    }

    /// Refuses places that configure scripts, make and search paths would take apart.
    pub fn check_places(&self) -> Result<()> {
        for path in [&self.installpath, &self.software, &self.modules] {
            check_plain("the install path", path)?;
        }
        check_plain("the build path", &self.buildpath)
    }
}

pub fn check_plain(what: &str, path: &Path) -> Result<()> {
    if path.as_os_str().len() > MAX_PLACE || path.iter().any(|part| part.len() > 255) {
        let error = Error::request(format!(
            "{what} is longer than the limit of {MAX_PLACE} bytes, or 255 for one name"
        ));
        return Err(error.help("choose a shorter one; a symbolic link will do"));
    }
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
    match path.to_string_lossy().chars().find(|&c| !is_plain(c)) {
        None => Ok(()),
        Some(c) => Err(Error::request(format!(
            "{what} {} holds {c:?}, which build scripts cannot handle",
            path.display()
        ))
        .help("choose a path of letters, digits and `/._-+@`; a symbolic link will do")),
    }
}

pub fn user_file() -> Option<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("rbuild/config.toml"))
}

pub fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn xdg(variable: &str, under_home: &str) -> Option<PathBuf> {
    let named = path_variable(variable).filter(|path| path.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(under_home)))
}
