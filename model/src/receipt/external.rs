//! Dependencies that rbuild did not build.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Address;
use crate::spec::{ModuleName, Name, Toolchain, VariableName, Version};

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
    pub foreign: ForeignModule,
}

/// A module that rbuild did not write.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignModule {
    pub address: Address,
    /// The folder that the address starts at.
    pub top: PathBuf,
    pub file: PathBuf,
    pub is_alias: bool,
    pub is_in_tree: bool,
}

impl External {
    /// A module of the site that a recipe names. Its version is the last part of that name.
    pub fn of_module(name: Name, module: &str) -> Self {
        let version = module
            .rsplit_once('/')
            .and_then(|(_, version)| version.parse().ok());
        let unplaced = Self::at(name, version.unwrap_or(Version::unknown()), PathBuf::new());
        Self {
            prefix: None,
            module: Some(module.into()),
            libraries: vec!["*".into()],
            ..unplaced
        }
    }

    pub fn adopted(adopted: Adopted, version: Version) -> Self {
        let loaded = Self::of_module(adopted.module.name.clone(), &adopted.foreign.address.name);
        Self {
            version,
            adopted: Some(adopted.into()),
            ..loaded
        }
    }

    /// What its module's name has after the version and the toolchain.
    pub fn suffix(&self) -> &str {
        let suffix = self.adopted.as_deref().and_then(
            |Adopted {
                 module, toolchain, ..
             }| {
                module.version.strip_prefix(
                    &*ModuleName::new(&self.name, &self.version, toolchain.as_ref(), "").version,
                )
            },
        );
        suffix.unwrap_or_default()
    }

    pub fn at(name: Name, version: Version, prefix: PathBuf) -> Self {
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
        [&self.name]
            .into_iter()
            .chain(self.provides.iter().filter(|name| **name != self.name))
    }

    /// The site's module, or a name in the same form.
    pub fn label(&self) -> String {
        let adopted = self
            .adopted
            .as_ref()
            .map(|adopted| adopted.module.to_string());
        adopted
            .or(self.module.clone())
            .unwrap_or_else(|| format!("{}/{}", self.name, self.version))
    }
}
