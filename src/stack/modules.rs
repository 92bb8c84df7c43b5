//! What a stack declares of its modules: which are defaults, which are hidden, and which are deprecated.

use rbuild_model::spec::ModuleName;
use rbuild_plan::settings::Glob;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

#[derive(Default)]
pub struct Declarations {
    pub defaults: Vec<Glob>,
    pub hidden: Vec<Glob>,
    pub deprecated: Vec<Deprecation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deprecation {
    pub module: Glob,
    #[serde(default)]
    message: String,
    /// The last day on which users can count on it.
    #[serde(default, deserialize_with = "day")]
    until: Option<toml::value::Date>,
}

/// People write it with and without quotes.
fn day<'de, D: Deserializer<'de>>(from: D) -> Result<Option<toml::value::Date>, D::Error> {
    let written = match toml::Value::deserialize(from)? {
        toml::Value::String(text) => text.trim().parse().ok(),
        toml::Value::Datetime(moment) => Some(moment),
        _ => None,
    };
    let day = written.and_then(|moment: toml::value::Datetime| moment.date);
    day.map(Some)
        .ok_or_else(|| D::Error::custom("write the day like 2027-06-30"))
}

/// A pattern is for `NAME/VERSION`, or for `NAME` alone.
pub fn selects(pattern: &Glob, module: &ModuleName) -> bool {
    pattern.selects(&module.to_string()) || pattern.selects(&module.name)
}

impl Declarations {
    /// What the module is to say when it is loaded.
    pub fn notice_of(&self, module: &ModuleName) -> Option<String> {
        let entry = self
            .deprecated
            .iter()
            .find(|entry| selects(&entry.module, module))?;
        let end = entry
            .until
            .map(|day| format!(", and may be removed after {day}"));
        let notice = format!(
            "{module} is deprecated{}. {}",
            end.unwrap_or_default(),
            entry.message
        );
        Some(notice.trim_end().into())
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Glob> {
        let deprecated = self.deprecated.iter().map(|entry| &entry.module);
        self.defaults.iter().chain(&self.hidden).chain(deprecated)
    }
}
