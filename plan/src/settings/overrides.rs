//! `[[overrides]]`: which recipes each selects, and what it changes in them.

use glob::Pattern;
use rbuild_model::spec::Range;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub name: Glob,
    #[serde(default)]
    pub version: Range,
    /// For `NAME/VERSION`, or for `NAME` alone.
    pub toolchain: Option<Glob>,
    /// Dotted paths to keys or list entries.
    #[serde(default)]
    pub remove: Vec<String>,
    #[serde(default)]
    pub set: Map<String, Value>,
    #[serde(default)]
    pub append: Map<String, Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob(Pattern);

impl TryFrom<String> for Glob {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl Glob {
    /// Letter case makes no difference.
    pub fn selects(&self, name: &str) -> bool {
        self.0.matches_with(
            name,
            glob::MatchOptions {
                case_sensitive: false,
                ..glob::MatchOptions::new()
            },
        )
    }
}

impl std::str::FromStr for Glob {
    type Err = glob::PatternError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map(Self)
    }
}

impl std::fmt::Display for Glob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.0.to_string()
    }
}

impl Override {
    /// These decide which module a recipe gives, and so how it is found.
    pub const FIXED_KEYS: [&str; 5] = [
        "name",
        "version",
        "versionprefix",
        "versionsuffix",
        "toolchain",
    ];

    pub fn selects(&self, name: &str, version: &str, toolchain: &str) -> bool {
        let fits = |Glob(pattern): &Glob| {
            pattern.matches(toolchain)
                || toolchain
                    .split('/')
                    .next()
                    .is_some_and(|name| pattern.matches(name))
        };
        self.name.0.matches(name)
            && version
                .parse()
                .is_ok_and(|version| self.version.contains(&version))
            && self.toolchain.as_ref().is_none_or(fits)
    }

    pub fn names_one_package(&self) -> bool {
        !self.name.0.as_str().contains(['*', '?', '['])
    }

    pub fn subject(&self) -> String {
        format!("`{}` in the settings", self.name.0)
    }

    /// Of what it changes. Whom else it selects is no input of a build.
    pub fn hash(&self) -> String {
        let mut changes = json!([self.remove, self.set, self.append]);
        changes.sort_all_objects();
        rbuild_model::files::sha256(changes.to_string())
    }
}
