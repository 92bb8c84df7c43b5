//! `components` and `exts_list`: packages within a package.

use std::collections::HashSet;
use std::sync::LazyLock;

use rbuild_model::error::Result;
use rbuild_model::spec::{EASYBUILD, Name, Version, specific_block};
use rbuild_plan::parallel;
use rbuild_plan::recipe::Extensions;
use serde_json::{Value, json};

use super::defaults::dict;
use super::parameters::{Parameters, lists};
use super::translate::{Entry, Translator, block, entries, tidy_table};
use crate::python::Data;

const SPECIFIC_BLOCKS: &str = include_str!("specific-blocks.txt");
const MAX_PARTS: usize = 5000;

/// What no part takes over from its package.
const NOT_INHERITED: &str = "builddependencies checksums components crates dependencies description \
    easyblock exts_classmap exts_default_options exts_list homepage moduleclass modextrapaths \
    modextravars patches postinstallpatches sanity_check_commands sanity_check_paths source_urls \
    sources toolchainopts";
const NOT_FOR_EXTENSIONS: &str = "options postinstallcmds skipsteps start_dir";

pub type NameAndVersion = (String, String);

enum Extension<T> {
    /// With what is kept of its tree.
    Translated(NameAndVersion, T),
    /// Its name and version, which no package could have.
    Misnamed(String),
}

/// A block for this very package goes before a default one.
fn has_specific_block(name: &str) -> bool {
    static ALL: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        SPECIFIC_BLOCKS
            .lines()
            .skip(1)
            .flat_map(|line| line.split(' '))
            .collect()
    });
    ALL.contains(&specific_block(name)[3..])
}

/// Whether an extension says no more than its name, its version and the SHA-256 sum of its file.
fn is_ordinary((identity, stated): &(Data, &Data)) -> bool {
    let text = |key: &str| identity.get(key).and_then(Data::text).unwrap_or_default();
    let is_sum = |sum: &Data| {
        (sum.text()).is_some_and(|sum| {
            sum.len() == 64 && sum.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    };
    let has_only_sum = matches!(stated.entries(), Some([(key, sums)])
        if key.text() == Some("checksums") && matches!(sums.items(), Some([sum]) if is_sum(sum)));
    has_only_sum
        && text("name").replace(':', "_").parse::<Name>().is_ok()
        && text("version").parse::<Version>().is_ok()
        && !has_specific_block(text("name"))
}

impl<'a> Translator<'a> {
    /// Each entry's name and version as a dict, and its own dict.
    fn entries(&self, list: &str, listed: &[&'a Data]) -> Result<Vec<(Data, &'a Data)>> {
        if listed.len() > MAX_PARTS {
            let problem = format!("the limit for `{list}` is {MAX_PARTS} entries");
            return Err(self.given.fault(list, problem));
        }
        let plain = |written: &str| Data::Text(self.templates.plain(written));
        let split = |entry: &'a Data| match entry.items() {
            Some([Data::Text(name), Data::Text(version), stated_options @ ..])
                if stated_options.len() < 2 =>
            {
                Ok((
                    dict([("name", plain(name)), ("version", plain(version))]),
                    stated_options.first().unwrap_or(&Data::None),
                ))
            }
            _ => Err(self
                .given
                .expected(list, "a name, a version and a dict", entry)),
        };
        listed.iter().copied().map(split).collect()
    }

    fn into_part<const N: usize>(
        self,
        own_keys: impl Fn(&Self) -> Result<[Entry; N]>,
    ) -> Result<Value> {
        let given = self.given;
        let name = given.required("name")?;
        let version = given.required("version")?;
        let tidy_name = name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c),
            "_",
        );
        if tidy_name != name {
            let values = [
                ("name".into(), name.into()),
                ("namelower".into(), name.to_lowercase()),
            ];
            self.templates.variables.borrow_mut().extend(values);
        }
        let easyblock = block(given, given.text("easyblock")?)?;
        let usual = entries!({
            "name": &*tidy_name,
            "known-as": (tidy_name != name).then(|| self.templates.literal(name)),
            "version": version,
            "easyblock": &*easyblock,
            "unsupported": (),
            "variables": (),
            "options": self.options(&easyblock, name),
        });
        let mut all = Vec::from_iter(usual.into_iter().chain(own_keys(&self)?));
        self.finish(&mut all)
    }

    pub fn components(&self) -> Result<Vec<Value>> {
        let bundle = self.given;
        let listed = self.entries(
            "components",
            &Vec::from_iter(bundle.usual_list("components")?),
        )?;
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let has_unnamed_sum = bundle
            .list("checksums")?
            .iter()
            .any(|sum| sum.entries().is_none());
        if has_unnamed_sum && bundle.list("crates")?.is_empty() {
            self.lacks("`checksums` without file names beside `components`");
        }
        let inherits = |name: &str| !lists(NOT_INHERITED, name) && name != "runtest";
        let heritage = bundle.heritage(inherits);
        let span = bundle.span("components").unwrap_or_default();
        let defaults = bundle.get("default_component_specs").unwrap_or(&Data::None);
        let component = |(identity, stated): &(Data, &Data)| {
            let mut given = heritage.with_layers(&span, &[identity, defaults, stated]);
            let name = given.required("name")?.to_owned();
            if let Some(default) = bundle
                .get("default_easyblock")
                .filter(|_| !has_specific_block(&name))
            {
                given.set_default("easyblock", default.clone());
            }
            let is_checked = bundle.is_on("sanity_check_all_components")
                || bundle.texts("sanity_check_components")?.contains(&&*name);
            let given = given.with_defaults_of_block();
            Translator::new(&given, self.templates.scope, self.easyblocks).into_part(|part| {
                Ok(entries!({
                    "sources": part.sources(Some(self))?,
                    "patches": part.patches(Some(self))?,
                    "build": part.part_build(is_checked, false)?,
                    "sanity": if is_checked { part.sanity()? } else { json!({}) },
                    "module": tidy_table!({ "search-paths": part.search_paths()? }),
                }))
            })
        };
        listed.iter().map(component).collect()
    }

    /// The name and version of each, and what `keep` makes of the tree of each. Both are empty where
    /// rbuild lacks their block. `exts_list` then stays among the options.
    pub fn extensions<T: Send>(
        &self,
        wanted: Extensions,
        keep: &(impl Fn(Value) -> T + Sync),
    ) -> Result<(Vec<NameAndVersion>, Vec<T>)> {
        let package = self.given;
        let usual = self.given.for_extensions();
        let mut listed = Vec::from_iter(package.list("exts_list")?);
        if package.bare_extensions().next().is_some() {
            listed.retain(|entry| entry.text().is_none());
        }
        if listed.is_empty() {
            return Ok(Default::default());
        }
        let is_known = |block: &String| self.easyblocks.has(&format!("{EASYBUILD}.{block}"));
        let names_block = |entry: &Data| {
            entry
                .items()
                .and_then(|parts| parts.get(2)?.get("easyblock"))
                .is_some()
        };
        let defaults = package.get("exts_default_options").unwrap_or(&Data::None);
        let has_blocks = || listed.iter().copied().all(names_block);
        if !usual.easyblock.as_ref().map_or_else(has_blocks, is_known)
            || listed
                .iter()
                .any(|entry| entry.items().is_none_or(|parts| parts.len() < 2))
        {
            return Ok(Default::default());
        }
        let inherits = |name: &str| {
            ![NOT_INHERITED, NOT_FOR_EXTENSIONS, usual.not_inherited]
                .iter()
                .any(|list| lists(list, name))
        };
        let span = package.span("exts_list").unwrap_or_default();
        let shared = package
            .heritage(inherits)
            .with_layers(&span, &[&usual.parameters, defaults]);
        let scope = self.templates.scope;
        let easyblocks = self.easyblocks;
        let extension = |(identity, stated): &(Data, &Data)| {
            let mut given = shared.with_layers(&span, &[stated, identity]);
            let name = given.required("name")?.to_owned();
            let version = given.required("version")?;
            if version.parse::<Version>().is_err()
                || name.replace(':', "_").parse::<Name>().is_err()
            {
                return Ok(Extension::Misnamed(format!("{name} {version}")));
            }
            let mapped = package
                .get("exts_classmap")
                .and_then(|map| map.get(&name))
                .cloned();
            let default = mapped.or(usual.easyblock.as_deref().map(Data::from));
            if let Some(default) = default.filter(|_| !has_specific_block(&name)) {
                given.set_default("easyblock", default);
            }
            name_source(&mut given);
            let own_keys = |part: &Translator| {
                Ok(entries!({
                    "sources": part.sources(None)?,
                    "patches": part.patches(None)?,
                    "build": part.part_build(true, true)?,
                    "sanity": part.sanity()?,
                }))
            };
            let given = given.with_defaults_of_block();
            let tree = Translator::new(&given, scope, easyblocks).into_part(own_keys)?;
            let text = |key: &str| tree[key].as_str();
            let name = text("known-as").or(text("name")).unwrap_or_default();
            let listed = (name.into(), text("version").unwrap_or_default().into());
            Ok(Extension::Translated(listed, keep(tree)))
        };
        let mut entries = self.entries("exts_list", &listed)?;
        if wanted == Extensions::OneOfEachKind && package.get("exts_classmap").is_none() {
            let mut is_first = true;
            entries.retain(|entry| !is_ordinary(entry) || std::mem::take(&mut is_first));
        }
        // A bundle of R packages has over a thousand, which would keep one core busy while others wait.
        let all = parallel::map(&entries, extension).into_iter();
        let mut listed = Vec::with_capacity(entries.len());
        let translated = |extension| match extension {
            Err(error) => Some(Err(error)),
            Ok(Extension::Translated(name_and_version, kept)) => {
                listed.push(name_and_version);
                Some(Ok(kept))
            }
            Ok(Extension::Misnamed(written)) => {
                self.lacks(format!("an extension with the name and version {written}"));
                None
            }
        };
        let kept = all.filter_map(translated).collect::<Result<_>>()?;
        Ok((listed, kept))
    }
}

/// Turns an extension's ways of naming its one source into `sources`.
fn name_source(given: &mut Parameters) {
    let listed = given.take("sources").filter(Data::is_true);
    let template = given.take("source_tmpl");
    // EasyBuild reads this only within `sources`.
    given.take("extract_cmd");
    if given.take("nosource").is_some_and(|is_on| is_on.is_true()) || given.is_on("dummy_package") {
        return;
    }
    let source = listed
        .or(template)
        .unwrap_or("%(name)s-%(version)s.tar.gz".into());
    let sources = if source.items().is_some() {
        source
    } else {
        Data::List(vec![source])
    };
    given.set_default("sources", sources);
}
