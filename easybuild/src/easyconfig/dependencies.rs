//! The lists of dependencies, and toolchains.

use rbuild_model::error::Result;
use rbuild_model::spec::{Name, Version};
use serde_json::{Map, Value, json};

use super::constants::{self, EXTERNAL_MODULE};
use super::parameters::Parameters;
use super::translate::{Translator, tidy};
use crate::python::Data;

/// One entry, as written.
pub struct Dependency<'a> {
    name: &'a str,
    /// `None` for a module of the site, which `name` then names.
    version: Option<&'a str>,
    suffix: &'a str,
    toolchain: Option<&'a Data>,
    hidden: bool,
}

pub struct Listed<'a> {
    pub run: Vec<Dependency<'a>>,
    pub build: Vec<Dependency<'a>>,
    /// Whether each round of the build has tools of its own.
    pub is_iterated: bool,
}

/// The value for this host, where a dict gives one for each architecture.
pub fn for_architecture(value: &Data) -> Option<&Data> {
    match value {
        Data::Dict(_) => {
            value.get(&format!("arch={}", constants::architecture())).or(value.get("arch=*"))
        }
        _ => Some(value),
    }
}

impl<'a> Listed<'a> {
    pub fn read(given: &'a Parameters) -> Result<Self> {
        let is_round = |entry: &Data| {
            entry.items().and_then(<[_]>::first).is_some_and(|first| first.items().is_some())
        };
        let all = |name: &str| -> Result<Vec<Dependency<'a>>> {
            let spread = |entry: &'a Data| {
                entry.items().filter(|_| is_round(entry)).unwrap_or(std::slice::from_ref(entry))
            };
            let entries = given.list(name)?.iter().flat_map(spread);
            entries.filter_map(|entry| read(given, name, entry).transpose()).collect()
        };
        let (mut run, mut build) = (all("dependencies")?, all("builddependencies")?);
        for hidden in all("hiddendependencies")? {
            if !run.iter().chain(&build).any(|listed| listed.name == hidden.name) {
                let problem = format!("{} is hidden, but is no dependency", hidden.name);
                return Err(given.fault("hiddendependencies", problem));
            }
            for listed in run.iter_mut().chain(&mut build) {
                listed.hidden |= listed.name == hidden.name;
            }
        }
        Ok(Self { run, build, is_iterated: given.list("builddependencies")?.iter().any(is_round) })
    }

    pub fn versions(&self) -> Vec<(&'a str, &'a str)> {
        let all = self.run.iter().chain(&self.build);
        all.filter_map(|entry| Some((entry.name, entry.version?))).collect()
    }
}

/// `None` for one that this architecture does without.
fn read<'a>(given: &Parameters, list: &str, entry: &'a Data) -> Result<Option<Dependency<'a>>> {
    let field = |at: usize, key: &str| {
        entry
            .items()
            .map_or(entry.get(key), |items| items.get(at))
            .filter(|value| **value != Data::None)
    };
    let malformed =
        || given.expected(list, "a name, a version, and perhaps a suffix and a toolchain", entry);
    let name = field(0, "name")
        .and_then(Data::text)
        .filter(|_| entry.items().is_none_or(|items| items.len() <= 4));
    let (name, version) = name.zip(field(1, "version")).ok_or_else(malformed)?;
    let version = match for_architecture(version) {
        Some(Data::Bool(false)) => return Ok(None),
        Some(Data::Text(version)) => Some(&**version).filter(|version| *version != EXTERNAL_MODULE),
        Some(_) => return Err(malformed()),
        None => {
            return Err(given
                .fault(list, format!("{name} has no version for {}", constants::architecture())));
        }
    };
    let suffix = field(2, "versionsuffix").map_or(Some(""), Data::text).ok_or_else(malformed)?;
    let hidden = entry.get("hidden").is_some_and(Data::is_true);
    Ok(Some(Dependency { name, version, suffix, toolchain: field(3, "toolchain"), hidden }))
}

impl Translator<'_> {
    /// `NAME/VERSION` or `system`.
    pub fn toolchain(&self, parameter: &str, written: &Data) -> Result<String> {
        let parts = match written {
            Data::Bool(true) => return Ok("system".into()),
            Data::Dict(_) => written.get("name").zip(written.get("version")),
            _ => {
                written.items().filter(|items| items.len() == 2).map(|items| (&items[0], &items[1]))
            }
        };
        match parts.and_then(|(name, version)| name.text().zip(version.text())) {
            Some(("system" | "dummy", _)) => Ok("system".into()),
            // An override matches a recipe's toolchain before any template is rendered.
            Some((name, version)) if parameter == "toolchain" => {
                Ok(self.templates.plain(&format!("{name}/{version}")))
            }
            Some((name, version)) => Ok(self.templates.early(&format!("{name}/{version}"))),
            None => {
                let what = "SYSTEM, or a toolchain's name and version";
                Err(self.given.expected(parameter, what, written))
            }
        }
    }

    pub fn dependencies(
        &self,
        parameter: &str,
        listed: &[Dependency],
    ) -> Result<Map<String, Value>> {
        let mut tables: indexmap::IndexMap<String, Vec<Value>> = Default::default();
        for Dependency { name, version, suffix, toolchain, hidden } in listed {
            let name = self.templates.plain(name);
            let Some(version) = version else {
                let word = name.split('/').next().unwrap_or_default();
                let key = word.parse::<Name>().map_or("module".into(), |name| name.to_string());
                let table = json!({ "module": self.templates.literal(&name) });
                tables.entry(key).or_default().push(table);
                continue;
            };
            // Otherwise it might be taken for a range.
            self.templates
                .plain(version)
                .parse::<Version>()
                .map_err(|problem| self.given.fault(parameter, problem))?;
            tables.entry(name).or_default().push(tidy(json!({
                "version": self.templates.early(version),
                "versionsuffix": self.templates.early(suffix),
                "toolchain": toolchain.map(|written| self.toolchain(parameter, written)).transpose()?,
                "hidden": hidden,
            })));
        }
        let shortest = |mut all: Vec<Value>| match &mut all[..] {
            [Value::Object(only)] if only.len() == 1 && only.contains_key("version") => {
                only["version"].take()
            }
            [only] => only.take(),
            _ => all.into(),
        };
        Ok(tables.into_iter().map(|(name, all)| (name, shortest(all))).collect())
    }
}
