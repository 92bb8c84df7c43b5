//! What the host brings: compilers, GPU toolkits and a site's modules.

mod compilers;
mod cpu;
mod loader;
mod machine;
mod os_packages;
mod resources;
mod site_module;
mod toolkits;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use compilers::{Compiler, Family, system_compiler};
pub use cpu::Cpu;
pub use loader::{is_system_prefix, system_library_folders};
pub use machine::{Machine, gpu_targets, network_mounts};
pub use os_packages::has_os_package;
pub use resources::{out_of_memory_kills, usable_jobs};
pub use site_module::{lmod, load_site_module, load_site_modules};

use crate::error::{Error, Result};
use crate::settings::{DeclaredExternal, Settings, check_plain};
use crate::spec::{ModuleName, Name, Toolchain, VariableName, Version};
use crate::tree::Foreign;
use toolkits::Toolkit;

/// Software that satisfies a dependency and that rbuild does not build.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct External {
    pub name: Name,
    pub version: Version,
    pub prefix: Option<PathBuf>,
    pub module: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub load_first: Vec<String>,
    pub provides: BTreeSet<Name>,
    pub features: BTreeSet<Name>,
    /// Patterns for its libraries, in a prefix such as `/usr` that also holds others.
    pub libraries: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<VariableName, String>,
    pub adopted: Option<Box<Adopted>>,
}

/// A module that stands for a package by its name alone, whoever has built it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adopted {
    pub module: ModuleName,
    pub toolchain: Option<Toolchain>,
    /// What `MODULEPATH` has to start with for it to load.
    pub module_path: Vec<PathBuf>,
    pub foreign: Foreign,
}

impl External {
    /// A module of the site that a recipe names. Its version is the last part of that name.
    pub fn of_module(name: Name, module: &str) -> Self {
        let version = module.rsplit_once('/').and_then(|(_, version)| version.parse().ok());
        let unplaced = Self::at(name, version.unwrap_or(Version::unknown()), PathBuf::new());
        Self { prefix: None, module: Some(module.into()), libraries: vec!["*".into()], ..unplaced }
    }

    pub fn adopted(adopted: Adopted, version: Version) -> Self {
        let loaded = Self::of_module(adopted.module.name.clone(), &adopted.foreign.address.name);
        Self { version, adopted: Some(adopted.into()), ..loaded }
    }

    /// What its module's name has after the version and the toolchain.
    pub fn suffix(&self) -> &str {
        let suffix = self.adopted.as_deref().and_then(|Adopted { module, toolchain, .. }| {
            module.version.strip_prefix(
                &*ModuleName::new(&self.name, &self.version, toolchain.as_ref(), "").version,
            )
        });
        suffix.unwrap_or_default()
    }

    fn at(name: Name, version: Version, prefix: PathBuf) -> Self {
        let (provides, features, libraries, env) = Default::default();
        Self {
            name,
            version,
            prefix: Some(prefix),
            module: None,
            load_first: Vec::new(),
            provides,
            features,
            libraries,
            env,
            adopted: None,
        }
    }

    /// Its own name, then the names that it provides.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.name].into_iter().chain(self.provides.iter().filter(|name| **name != self.name))
    }

    /// The site's module, or a name in the same form.
    pub fn label(&self) -> String {
        let adopted = self.adopted.as_ref().map(|adopted| adopted.module.to_string());
        adopted.or(self.module.clone()).unwrap_or_else(|| format!("{}/{}", self.name, self.version))
    }

    /// The folder under `root` that holds its libraries.
    pub fn libdir(&self, root: &Path) -> PathBuf {
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let marker = Toolkit::named(&self.name).map_or("", |toolkit| toolkit.runtime);
        let folders = [&multiarch, "lib64", "lib"].map(|folder| root.join(folder));
        folders.into_iter().find(|folder| folder.join(marker).exists()).unwrap_or(root.join("lib"))
    }
}

/// The externals in the settings that have or provide `name`.
pub fn declared(settings: &Settings, name: &Name) -> Result<Vec<External>> {
    let mut found = Vec::new();
    for (key, external) in &settings.externals {
        let own = external.name.as_ref().unwrap_or(key);
        if own == name || external.provides.contains(name) {
            let may_be_elsewhere = settings.host_group.is_some() && external.version.is_some();
            found.push(
                complete(own, external, may_be_elsewhere)
                    .map_err(|e| e.about(format!("[externals.{key}]")))?,
            );
        }
    }
    Ok(found)
}

/// Fills in what the files under a declared prefix can tell. A login node may lack what a host group has.
fn complete(name: &Name, declared: &DeclaredExternal, may_be_elsewhere: bool) -> Result<External> {
    let mut found = None;
    if let Some(prefix) = &declared.prefix {
        check_plain("the prefix", prefix)?;
        if !prefix.is_dir() && declared.module.is_none() && !may_be_elsewhere {
            return Err(Error::request(format!("the prefix {} is not a folder", prefix.display())));
        }
        found = match Toolkit::named(name) {
            Some(toolkit) => toolkit.at(prefix),
            None => Family::named(name).and_then(|family| family.at(name, &prefix.join("bin"))),
        };
    }
    let of_module =
        declared.module.as_ref().and_then(|module| module.rsplit_once('/')?.1.parse().ok());
    let version =
        declared.version.clone().or(found.as_ref().map(|f| f.version.clone())).or(of_module);
    // A compiler's libraries are allowed everywhere. With no pattern at all, any may be its own.
    let known =
        Toolkit::named(name).map(Toolkit::libraries).or(Family::named(name).map(|_| Vec::new()));
    let default_libraries =
        known.or(declared.libraries.is_empty().then(|| vec!["*".into()])).unwrap_or_default();
    Ok(External {
        name: name.clone(),
        version: version
            .ok_or_else(|| Error::request("its version is unknown").help("add `version`"))?,
        prefix: found.and_then(|found| found.prefix).or(declared.prefix.clone()),
        module: declared.module.clone(),
        load_first: declared.load_first.clone(),
        provides: declared.provides.clone(),
        features: declared.features.clone(),
        libraries: [default_libraries, declared.libraries.clone()].concat(),
        env: declared.env.clone(),
        adopted: None,
    })
}

/// Looks for `name` in its usual places, unless the settings declare it.
pub fn detect(settings: &Settings, name: &Name) -> Option<External> {
    if settings
        .externals
        .iter()
        .any(|(key, external)| external.name.as_ref().unwrap_or(key) == name)
    {
        return None;
    }
    match Toolkit::named(name) {
        Some(toolkit) => toolkit.detect(),
        None => Family::named(name)?.detect(name, &settings.system_path),
    }
}

/// How to get `name`, if it is one of the things that hosts bring.
pub fn advice(name: &Name) -> Option<String> {
    let declare = format!("give its prefix under [externals.{name}] in the settings");
    match Toolkit::named(name) {
        Some(toolkit) => Some(format!("install it and set {}, or {declare}", toolkit.variables[0])),
        None => Family::named(name).map(|_| declare),
    }
}
