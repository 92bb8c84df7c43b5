//! The lists of dependencies, and toolchains.

use rbuild_model::error::Result;
use rbuild_model::spec::{Name, Version, version_templates};
use serde_json::{Map, Value, json};

use super::constants::{self, EXTERNAL_MODULE};
use super::parameters::Parameters;
use super::templates::Versions;
use super::translate::{Translator, tidy_table};
use crate::python::Data;

const MAX_SETS: usize = 64;

/// One entry, as written.
#[derive(Clone, PartialEq)]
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
    /// The build dependencies of all the sets.
    pub build: Vec<Dependency<'a>>,
    /// What is particular to each of several builds: from `multi_deps`, or a list of lists of tools.
    pub sets: Vec<Vec<Dependency<'a>>>,
}

/// The value for this host, where a dict gives one for each architecture.
pub fn for_architecture(value: &Data) -> Option<&Data> {
    match value {
        Data::Dict(_) => value
            .get(&format!("arch={}", constants::architecture()))
            .or(value.get("arch=*")),
        _ => Some(value),
    }
}

impl<'a> Listed<'a> {
    pub fn read(given: &'a Parameters) -> Result<Self> {
        let all = |name: &str| read_all(given, name, given.list(name)?);
        let mut run = all("dependencies")?;
        let (mut build, sets) = tools_and_sets(given)?;
        for hidden in all("hiddendependencies")? {
            if !run
                .iter()
                .chain(&build)
                .any(|listed| listed.name == hidden.name)
            {
                let problem = format!("{} is hidden, but is no dependency", hidden.name);
                return Err(given.fault("hiddendependencies", problem));
            }
            for listed in run.iter_mut().chain(&mut build) {
                listed.hidden |= listed.name == hidden.name;
            }
        }
        Ok(Self { run, build, sets })
    }

    pub fn versions(&self) -> Versions<'a> {
        let of = |entry: &Dependency<'a>| Some((entry.name, entry.version?));
        // The last value holds, and before a build that is the first set's.
        let all = self
            .run
            .iter()
            .chain(&self.build)
            .chain(self.sets.first().into_iter().flatten());
        let varying = self.sets.iter().flatten().filter_map(of);
        let templates = varying.flat_map(|(name, version)| version_templates::of(name, version));
        Versions {
            all: all.filter_map(of).collect(),
            varying: templates.map(|(key, _)| key).collect(),
        }
    }
}

fn read_all<'a>(
    given: &Parameters,
    list: &str,
    entries: &'a [Data],
) -> Result<Vec<Dependency<'a>>> {
    entries
        .iter()
        .filter_map(|entry| read(given, list, entry).transpose())
        .collect()
}

/// All the build dependencies, and for each set those that not every set has.
fn tools_and_sets<'a>(
    given: &'a Parameters,
) -> Result<(Vec<Dependency<'a>>, Vec<Vec<Dependency<'a>>>)> {
    const TOOLS: &str = "builddependencies";
    let entries = given.list(TOOLS)?;
    let as_round = |entry: &'a Data| {
        entry
            .items()
            .filter(|items| items.first().is_none_or(|first| first.items().is_some()))
    };
    let rounds: Option<Vec<_>> = entries.iter().map(as_round).collect();
    let mut sets = versions_side_by_side(given)?;
    let mut tools = match rounds.filter(|rounds| !rounds.is_empty()) {
        None => read_all(given, TOOLS, entries)?,
        Some(_) if !sets.is_empty() => {
            return Err(given.fault(
                "multi_deps",
                "it cannot go with a list of lists in `builddependencies`",
            ));
        }
        Some(rounds) => {
            sets = rounds
                .iter()
                .map(|round| read_all(given, TOOLS, round))
                .collect::<Result<_>>()?;
            let mut shared = sets[0].clone();
            shared.retain(|tool| sets.iter().all(|set| set.contains(tool)));
            sets.iter_mut()
                .for_each(|set| set.retain(|tool| !shared.contains(tool)));
            shared
        }
    };
    if sets.len() > MAX_SETS {
        return Err(given.fault(
            "",
            format!("it has more than the limit of {MAX_SETS} sets of dependencies"),
        ));
    }
    for member in sets.iter().flatten() {
        if !tools.contains(member) {
            tools.push(member.clone());
        }
    }
    Ok((tools, sets))
}

/// `multi_deps`: the first version of each name makes the first set, and so on.
fn versions_side_by_side<'a>(given: &'a Parameters) -> Result<Vec<Vec<Dependency<'a>>>> {
    let mut sets: Vec<Vec<Dependency>> = Vec::new();
    for (name, versions) in given.dict("multi_deps")? {
        let name = name
            .text()
            .ok_or_else(|| given.expected("multi_deps", "a name", name))?;
        let versions = given.as_texts("multi_deps", versions)?;
        if versions.is_empty() || ![0, versions.len()].contains(&sets.len()) {
            return Err(given.fault(
                "multi_deps",
                "each name needs the same number of versions, and at least one",
            ));
        }
        sets.resize(versions.len(), Vec::new());
        for (set, version) in sets.iter_mut().zip(versions) {
            set.push(Dependency {
                name,
                version: Some(version),
                suffix: "",
                toolchain: None,
                hidden: false,
            });
        }
    }
    Ok(sets)
}

/// `None` for one that this architecture does without.
fn read<'a>(given: &Parameters, list: &str, entry: &'a Data) -> Result<Option<Dependency<'a>>> {
    let field = |at: usize, key: &str| {
        entry
            .items()
            .map_or(entry.get(key), |items| items.get(at))
            .filter(|value| **value != Data::None)
    };
    let malformed = || {
        given.expected(
            list,
            "a name, a version, and perhaps a suffix and a toolchain",
            entry,
        )
    };
    let name = field(0, "name")
        .and_then(Data::text)
        .filter(|_| entry.items().is_none_or(|items| items.len() <= 4));
    let (name, version) = name.zip(field(1, "version")).ok_or_else(malformed)?;
    let version = match for_architecture(version) {
        Some(Data::Bool(false)) => return Ok(None),
        Some(Data::Text(version)) => Some(&**version).filter(|version| *version != EXTERNAL_MODULE),
        Some(_) => return Err(malformed()),
        None => {
            return Err(given.fault(
                list,
                format!("{name} has no version for {}", constants::architecture()),
            ));
        }
    };
    let suffix = field(2, "versionsuffix")
        .map_or(Some(""), Data::text)
        .ok_or_else(malformed)?;
    // Some sites write the version as it is in a hidden module's name.
    let undotted = version.and_then(|version| version.strip_prefix('.'));
    let hidden = undotted.is_some() || entry.get("hidden").is_some_and(Data::is_true);
    Ok(Some(Dependency {
        name,
        version: undotted.or(version),
        suffix,
        toolchain: field(3, "toolchain"),
        hidden,
    }))
}

impl Translator<'_> {
    /// `NAME/VERSION` or `system`.
    pub fn toolchain(&self, parameter: &str, written: &Data) -> Result<String> {
        let parts = match written {
            Data::Bool(true) => return Ok("system".into()),
            Data::Dict(_) => written.get("name").zip(written.get("version")),
            _ => written
                .items()
                .filter(|items| items.len() == 2)
                .map(|items| (&items[0], &items[1])),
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

    pub fn dependency_sets(&self, listed: &Listed) -> Vec<Map<String, Value>> {
        let members = || listed.sets.iter().flatten();
        let is_ambiguous = |dependency: &Dependency| {
            let is_twin = |other: &Dependency| {
                (other.name, other.version) == (dependency.name, dependency.version)
                    && other != dependency
            };
            dependency.version.is_none() || members().any(is_twin)
        };
        if members().any(is_ambiguous) {
            self.lacks("rounds whose `builddependencies` differ in more than names and versions");
        }
        let entry = |dependency: &Dependency| {
            Some((
                self.templates.plain(dependency.name),
                self.templates.early(dependency.version?).into(),
            ))
        };
        listed
            .sets
            .iter()
            .map(|set| set.iter().filter_map(entry).collect())
            .collect()
    }

    pub fn dependencies(
        &self,
        parameter: &str,
        listed: &[Dependency],
    ) -> Result<Map<String, Value>> {
        let mut tables: indexmap::IndexMap<String, Vec<Value>> = Default::default();
        for Dependency {
            name,
            version,
            suffix,
            toolchain,
            hidden,
        } in listed
        {
            let name = self.templates.plain(name);
            let Some(version) = version else {
                let word = name.split('/').next().unwrap_or_default();
                let key = word
                    .parse::<Name>()
                    .map_or("module".into(), |name| name.to_string());
                let table = json!({ "module": self.templates.literal(&name) });
                tables.entry(key).or_default().push(table);
                continue;
            };
            // Otherwise it might be taken for a range.
            self.templates
                .plain(version)
                .parse::<Version>()
                .map_err(|problem| self.given.fault(parameter, problem))?;
            tables.entry(name).or_default().push(tidy_table!({
                "version": self.templates.early(version),
                "versionsuffix": self.templates.early(suffix),
                "toolchain": toolchain.map(|written| self.toolchain(parameter, written)).transpose()?,
                "hidden": *hidden,
            }));
        }
        let shortest = |mut all: Vec<Value>| match &mut all[..] {
            [Value::Object(only)] if only.len() == 1 && only.contains_key("version") => {
                only["version"].take()
            }
            [only] => only.take(),
            _ => all.into(),
        };
        Ok(tables
            .into_iter()
            .map(|(name, all)| (name, shortest(all)))
            .collect())
    }
}
