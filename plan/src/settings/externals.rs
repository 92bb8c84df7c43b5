//! The `externals` table of a settings file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use rbuild_model::spec::{Name, VariableName, Version};
use serde::{Deserialize, Serialize};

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
        name == "MPI" || self.provides.iter().any(|provided| **provided == *"MPI")
    }
}
