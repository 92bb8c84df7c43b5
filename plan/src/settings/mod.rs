//! Settings, which every later stage reads.
//!
//! Each source gives a [`Layer`]. Strongest first, they are the flags, the `RBUILD_*` variables, a
//! profile, the user's file and the site's. [`Settings`] is their sum, with the defaults filled in.
//! Both types come from the one list in `declared.rs`.

mod access;
mod declared;
mod declaring;
mod external_modules;
mod externals;
mod filter;
mod groups;
mod overrides;
mod profile;
mod recalling;
mod stacking;
mod values;

pub use declared::{Layer, Settings};
pub use external_modules::{ExternalModules, ModuleMetadata};
pub use externals::DeclaredExternal;
pub use filter::DependencyFilter;
pub use groups::{group_name, group_number};
pub use overrides::{Glob, Override};
pub use profile::{HostGroup, Memory, SchedulerKind, SchedulerSettings, TAKEN_NAMES};
pub use stacking::layers;
pub use values::CompilerCache;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_model::layout::Folder;
use rbuild_model::spec::{Name, Requirement};
use rbuild_probe::hardware::Network;

use crate::naming::Scheme;

/// This leaves room within PATH_MAX for the paths of a build below it.
const MAX_PLACE: usize = 1000;
pub const HOOKS_ADVICE: &str = "rbuild's hooks are programs that read JSON; EasyBuild's go in `easybuild-options`, as hooks=FILE.py";
const CERTIFICATES: &str = "ssl_cert_file ssl_cert_dir curl_ca_bundle requests_ca_bundle pip_cert \
    git_ssl_cainfo git_ssl_capath node_extra_ca_certs cargo_http_cainfo";
pub const SCHEME_OPTION: &str = "module-naming-scheme";
pub const FIXED_FOLDERS_OPTION: &str = "fixed-installdir-naming-scheme";
/// EasyBuild's options that name files of Python code, parted by commas.
pub const CODE_OPTIONS: [&str; 4] = [
    "hooks",
    "include-easyblocks",
    "include-module-naming-schemes",
    "include-toolchains",
];

impl Settings {
    /// `given` holds the flags and variables.
    pub fn load(given: Layer, group: Option<&Name>) -> Result<Self> {
        let mut layers = layers(given)?.into_iter().map(|(_, layer)| layer);
        let given = layers.next().unwrap_or_default();
        let mut files = layers.reduce(Layer::over).unwrap_or_default();
        if let Some(group) = group.and_then(|name| files.host_groups.get(name)).cloned() {
            files = Layer {
                optarch: group.optarch.clone(),
                ..group.layer().over(files)
            };
        }
        let flags = given.shaping_flags();
        let settings = Self::from_layer(given.over(files))?;
        Ok(Self { flags, ..settings }.in_group(group))
    }

    fn place_of_group(&self, name: &Name, given: &Option<PathBuf>, usual: Folder) -> PathBuf {
        given
            .as_ref()
            .map_or(usual.under(&self.base.join(name)), |given| given.join(name))
    }

    /// The folders of modules of the other host groups, whose users' paths this one's never have.
    pub fn modules_of_other_groups(&self) -> Vec<PathBuf> {
        let is_other = |name: &&Name| {
            self.host_group
                .as_ref()
                .is_some_and(|chosen| chosen != *name)
        };
        let others = self.host_groups.keys().filter(is_other);
        others
            .map(|name| self.place_of_group(name, &self.installpath_modules, Folder::Modules))
            .collect()
    }

    /// With the tree and the variables of a host group.
    pub fn in_group(mut self, name: Option<&Name>) -> Self {
        let Some(name) = name else { return self };
        self.software = self.place_of_group(name, &self.installpath_software, Folder::Software);
        self.modules = self.place_of_group(name, &self.installpath_modules, Folder::Modules);
        self.installpath = self.base.join(name);
        self.host_group = Some(name.clone());
        self.env = self
            .group()
            .map(|group| group.env.clone())
            .unwrap_or_default();
        self
    }

    /// For a host group, these settings with the tree and the variables of each other one.
    pub fn other_groups(&self) -> impl Iterator<Item = Self> {
        let is_other = |name: &&Name| {
            self.host_group
                .as_ref()
                .is_some_and(|current| current != *name)
        };
        self.host_groups
            .keys()
            .filter(is_other)
            .map(|name| self.clone().in_group(Some(name)))
    }

    pub fn group(&self) -> Option<&HostGroup> {
        self.host_groups.get(self.host_group.as_ref()?)
    }

    /// The declared fabric, or else this host's.
    pub fn fabric(&self) -> Network {
        static OF_HOST: LazyLock<Network> = LazyLock::new(Network::of_host);
        self.fabric.unwrap_or_else(|| *OF_HOST)
    }

    /// Nothing of the caller's but the user's name and what `keep-env` lists, with the host group's variables.
    pub fn clean_environment(&self) -> Environment {
        let kept = ["USER", "LOGNAME"]
            .into_iter()
            .chain(self.keep_env.iter().map(|name| &**name));
        let path: Vec<_> = self
            .system_path
            .iter()
            .map(|dir| dir.to_string_lossy())
            .collect();
        let fixed = [
            ("PATH".into(), path.join(":")),
            ("LC_ALL".into(), "C.UTF-8".into()),
            // pkg-config would leave out what is on CPATH, which Fortran compilers do not read.
            ("PKG_CONFIG_ALLOW_SYSTEM_CFLAGS".into(), "1".into()),
        ];
        let kept = kept.filter_map(|name| Some((name.to_owned(), env::var(name).ok()?)));
        let of_group = self
            .env
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone()));
        Environment(fixed.into_iter().chain(kept).chain(of_group).collect())
    }

    /// For storing: what `keep-env` takes from the caller may be secret.
    pub fn without_kept(&self, environment: &Environment) -> BTreeMap<String, String> {
        let mut variables = environment.0.clone();
        variables.retain(|name, _| self.keep_env.iter().all(|kept| **kept != **name));
        variables
    }

    /// What EasyBuild calls the naming scheme.
    pub fn scheme_name(&self) -> &str {
        match self.module_naming_scheme {
            Scheme::Flat => "EasyBuildMNS",
            Scheme::Hierarchical => "HierarchicalMNS",
            Scheme::OfSite => {
                values::last_option(&self.easybuild_options, SCHEME_OPTION).unwrap_or_default()
            }
        }
    }

    /// Whether the site expects each install at the path that the naming scheme gives its module.
    pub fn names_folders_by_scheme(&self) -> bool {
        let mut given = self.easybuild_options.iter().rev();
        given
            .find_map(|option| option.strip_suffix(FIXED_FOLDERS_OPTION))
            .is_some_and(|start| start == "disable-")
    }

    /// The folder for `module use`, relative to that of all modules. It may be empty.
    pub fn modules_suffix(&self) -> PathBuf {
        let given = values::last_option(&self.easybuild_options, "suffix-modules-path");
        given
            .unwrap_or(Folder::AllModules.name())
            .trim_matches('/')
            .into()
    }

    /// Where the site keeps a copy of each easyconfig that is installed. EasyBuild writes it as `DIR` or `DIR,INNER`.
    pub fn easyconfig_repository(&self) -> Option<PathBuf> {
        let given = values::last_option(&self.easybuild_options, "repositorypath")?;
        let mut parts = given.split(',').map(str::trim);
        let top = parts.next()?;
        let top = match top.strip_prefix("~/") {
            Some(inner) => env::home_dir()?.join(inner),
            None => top.into(),
        };
        // The address of a git repository is no folder.
        top.is_absolute()
            .then(|| parts.fold(top.clone(), |folder, inner| folder.join(inner)))
    }

    /// Where `eb` keeps its locks for this tree.
    pub fn easybuild_locks(&self) -> PathBuf {
        let of_options =
            values::last_option(&self.easybuild_options, "locks-dir").map(PathBuf::from);
        let given = of_options.or_else(|| path_variable("EASYBUILD_LOCKS_DIR"));
        given.unwrap_or_else(|| Folder::EasyBuildLocks.under(&self.software))
    }

    /// Whether the dependency is left to the host.
    pub fn filters(&self, wanted: &Requirement) -> bool {
        self.filter_deps.iter().any(|filter| filter.takes(wanted))
    }

    /// The caller's ways to the network, for builds that download. No file or log may hold them.
    pub fn network_variables(&self) -> Vec<(String, String)> {
        let is_wanted = |name: &str| {
            let name = name.to_lowercase();
            name.ends_with("_proxy") || CERTIFICATES.split(' ').any(|known| known == name)
        };
        let all = Environment::of_caller().0.into_iter();
        all.filter(|(name, _)| !self.offline && is_wanted(name))
            .collect()
    }

    pub fn skips_check(&self, name: &str) -> bool {
        self.skip_checks.iter().any(|pattern| pattern.matches(name))
    }

    /// The site's launcher with its blanks filled, if it has one.
    pub fn launcher_for(&self, ranks: impl std::fmt::Display) -> Option<Vec<String>> {
        self.launcher_on(&self.hosts, ranks)
    }

    /// The same for some of the hosts.
    pub fn launcher_on(
        &self,
        hosts: &[String],
        ranks: impl std::fmt::Display,
    ) -> Option<Vec<String>> {
        let words = self.launcher.as_ref()?;
        let ranks = ranks.to_string();
        let hosts = hosts.join(",");
        let count = (!words.iter().any(|word| word.contains("{ranks}")))
            .then(|| ["-n".into(), ranks.clone()]);
        let filled = words
            .iter()
            .map(|word| word.replace("{ranks}", &ranks).replace("{hosts}", &hosts));
        Some(filled.chain(count.into_iter().flatten()).collect())
    }

    /// The number of ranks for an MPI's checks, unless a GPU calls for more.
    pub fn rank_count(&self) -> usize {
        self.ranks.unwrap_or(self.hosts.len()).max(2)
    }

    /// The dependencies and the toolchains that get hidden modules.
    pub fn hidden_names(&self) -> impl Iterator<Item = &Name> {
        self.hide_deps.iter().chain(&self.hide_toolchains)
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
        self.all_hooks()
            .find(|hook| !is_program(hook))
            .map_or(Ok(()), |hook| {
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
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub fn xdg(variable: &str, under_home: &str) -> Option<PathBuf> {
    let named = path_variable(variable).filter(|path| path.is_absolute());
    named.or_else(|| Some(env::home_dir()?.join(under_home)))
}
