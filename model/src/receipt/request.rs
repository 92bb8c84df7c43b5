//! What was asked for when a package was built, so that a rebuild can ask for the same.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Result;
use crate::layout::Record;
use crate::spec::PackageRelease;
use crate::stored;

/// Settings that came from flags or variables, by their names in a settings file.
pub type Flags = BTreeMap<String, Value>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The recipe's file. `None` for one that is built in.
    pub recipe: Option<PathBuf>,
    /// Only those that shape an install.
    pub flags: Flags,
    /// Each `PARAMETER=VALUE` of `--try-amend`.
    pub amendments: Vec<(String, String)>,
    /// What `--try-update-deps` chose.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<PackageRelease>,
}

/// What has stars in the receipt and in the kept recipe, as it really was. Only the tree's
/// administrators can read it, and an install has it only if something had to be hidden.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExactRequest {
    pub request: Request,
    pub recipe_text: String,
}

impl Request {
    /// Its flags and amendments, as on a command line.
    pub fn words(&self) -> Vec<String> {
        fn text(value: &Value) -> String {
            match value {
                Value::String(text) => text.clone(),
                Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(","),
                other => other.to_string(),
            }
        }
        let flags = self
            .flags
            .iter()
            .map(|(name, value)| format!("--{name}={}", text(value)));
        let amendments = self
            .amendments
            .iter()
            .map(|(name, value)| format!("--try-amend={name}={value}"));
        flags.chain(amendments).collect()
    }
}

impl ExactRequest {
    pub fn read(install: &Path) -> Result<Option<Self>> {
        stored::read(&Record::ExactRequest.of(install))
    }
}
