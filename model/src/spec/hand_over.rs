//! The records of a package that another tool builds for rbuild, or has a say in.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Requirement;

/// The rest of such a spec holds only what that tool has said: the names, the files and the graph.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HandOver {
    /// With its version.
    pub tool: String,
    pub easyblock: String,
    /// What rbuild lacks for the package.
    pub reasons: Vec<String>,
    /// Digests of the recipe, and of what else the tool is given.
    pub inputs: BTreeMap<String, String>,
    pub patches: Vec<String>,
    /// Where the tool looks for other recipes.
    pub search_path: Vec<PathBuf>,
    pub place: ModulePlace,
}

/// What the tool has said of a package that rbuild builds, after the site's code has had it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Consultation {
    /// With its version.
    pub tool: String,
    /// Digests of the recipe and of the site's code. The answer holds for as long as they do.
    pub inputs: BTreeMap<String, String>,
    /// Lines for the end of the recipe, which set what the site's code sets.
    pub amendments: String,
    /// Whether the site has a say in the module's text, so that the tool has to write that.
    pub writes_module: bool,
    pub search_path: Vec<PathBuf>,
    pub place: ModulePlace,
    /// The dependencies as the tool has resolved them. An install has its own record of those.
    #[serde(skip)]
    pub resolved: Vec<Requirement>,
}

/// Where the tool's naming scheme puts a module.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModulePlace {
    pub scheme: String,
    /// Below the folder of all modules.
    pub folder: String,
    /// What `module load` takes.
    pub name: String,
    /// The folders that users start from.
    pub start: Vec<String>,
}

impl HandOver {
    /// `EasyBuild 5.4.1, because rbuild lacks ...`.
    pub fn who_and_why(&self) -> String {
        format!(
            "{}, because rbuild lacks {}",
            self.tool,
            self.reasons.join(" and ")
        )
    }
}
