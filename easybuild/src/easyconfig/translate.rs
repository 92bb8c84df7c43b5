//! From parameters to the tree of a recipe.

use std::cell::RefCell;

use rbuild_easyblocks::Registry;
use rbuild_model::error::{Result, nearest};
use rbuild_model::spec::{EASYBUILD, specific_block};
use rbuild_plan::recipe::Extensions;
use serde_json::{Map, Value};

use super::dependencies;
use super::parameters::{self, Parameters};
use super::templates::{Output, Scope, Templates};
use crate::python::Data;

/// The keys of a table with their values, which it moves.
macro_rules! entries {
    ({ $($key:literal: $value:expr),* $(,)? }) => {
        [$(($key, serde_json::Value::from($value))),*]
    };
}
pub(super) use entries;

/// As `json!` for an object, but it moves its values and leaves out the keys that say nothing.
macro_rules! tidy_table {
    ($entries:tt) => {
        $crate::easyconfig::translate::table_of(&mut $crate::easyconfig::translate::entries!(
            $entries
        ))
    };
}
pub(super) use tidy_table;

pub type Entry = (&'static str, Value);

/// One package, component or extension under translation.
pub struct Translator<'a> {
    pub given: &'a Parameters<'a>,
    pub templates: Templates<'a>,
    pub easyblocks: &'a Registry,
    unsupported: RefCell<Vec<String>>,
}

pub fn recipe(given: &Parameters, easyblocks: &Registry, output: Output) -> Result<Value> {
    let (mut tree, extensions) = package(given, easyblocks, output, Extensions::All, &|tree| tree)?;
    if !extensions.is_empty() {
        tree["extensions"] = extensions.into();
    }
    Ok(tree)
}

/// The tree without the extensions, and what `keep` makes of the tree of each of those. The trees of
/// a whole bundle would take several times the memory of its specs.
pub fn package<T: Send>(
    given: &Parameters,
    easyblocks: &Registry,
    output: Output,
    wanted: Extensions,
    keep: &(impl Fn(Value) -> T + Sync),
) -> Result<(Value, Vec<T>)> {
    let name = given.required("name")?;
    let version = given.required("version")?;
    let listed = dependencies::Listed::read(given)?;
    let mut versions = listed.versions();
    let external = given.of_external_modules.iter();
    versions
        .all
        .splice(0..0, external.map(|(name, version)| (&**name, &**version)));
    let scope = Scope::new(versions, output);
    let mut translator = Translator::new(given, &scope, easyblocks);
    let text = |name: &str| Ok(given.text(name)?.unwrap_or_default());
    let suffix = text("versionsuffix")?;
    let rendered_suffix = translator.templates.early(suffix);
    let plain_suffix = translator.templates.plain(suffix);
    translator
        .templates
        .built_in
        .insert("versionsuffix".into(), plain_suffix);

    let toolchain = given
        .get("toolchain")
        .ok_or_else(|| given.missing("toolchain"))?;
    let easyblock = block(given, given.text("easyblock")?)?;
    let groups = given
        .list("osdependencies")?
        .iter()
        .map(|group| given.as_texts("osdependencies", group));
    let mut notes = [
        given.texts("postinstallmsgs")?,
        given.texts("build_info_msg")?,
    ]
    .concat();
    let deprecation = given
        .text("deprecated")?
        .map(|why| format!("this easyconfig is deprecated: {why}"));
    notes.extend(deprecation.as_deref());
    let (listed_extensions, extensions) = translator.extensions(wanted, keep)?;
    let mut options = translator.options(&easyblock, name);
    let has_extensions = !extensions.is_empty() || given.bare_extensions().next().is_some();
    options.retain(|key, _| !has_extensions || !key.starts_with("exts_") || key == "exts_filter");
    let mut entries = entries!({
        "name": name,
        "version": translator.templates.plain(version),
        "versionprefix": translator.templates.plain(text("versionprefix")?),
        "versionsuffix": rendered_suffix,
        "toolchain": translator.toolchain("toolchain", toolchain)?,
        "easyblock": &*easyblock,
        "description": translator.templates.prose(text("description")?),
        "homepage": translator.templates.prose(&given.texts("homepage")?.join(" ")),
        "moduleclass": given.text("moduleclass")?,
        "amdgcn-capabilities": given.texts("amdgcn_capabilities")?,
        "cuda-compute-capabilities": given.texts("cuda_compute_capabilities")?,
        "os-dependencies": groups.collect::<Result<Vec<_>>>()?,
        "notes": notes.iter().map(|note| translator.templates.late(note)).collect::<Vec<_>>(),
        "unsupported": (),
        "variables": (),
        "sources": translator.sources(None)?,
        "patches": translator.patches(None)?,
        "dependencies": translator.dependencies("dependencies", &listed.run)?,
        "build-dependencies": translator.dependencies("builddependencies", &listed.build)?,
        "options": options,
        "build": translator.build(&listed)?,
        "sanity": translator.sanity()?,
        "module": translator.module(listed_extensions)?,
        "components": translator.components()?,
    });
    Ok((translator.finish(&mut entries)?, extensions))
}

pub fn block(given: &Parameters, name: Option<&str>) -> Result<String> {
    let Some(name) = name else {
        return Ok(EASYBUILD.into());
    };
    let name: rbuild_model::spec::Name = name
        .parse()
        .map_err(|problem| given.fault("easyblock", problem))?;
    Ok(format!("{EASYBUILD}.{name}"))
}

fn is_slip(written: &str, meant: &str) -> bool {
    const MOST_EDITS: usize = 2;
    let foreign_letters = written.chars().filter(|&letter| !meant.contains(letter));
    // The first two tests only spare most of the names the third.
    written.len().abs_diff(meant.len()) <= MOST_EDITS
        && foreign_letters.count() <= MOST_EDITS
        && strsim::damerau_levenshtein(written, meant) <= MOST_EDITS
}

fn says_nothing(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        _ => false,
    }
}

/// Takes the values, but for those that say nothing. An empty value that the easyconfig gave stays.
pub fn table_of(entries: &mut [Entry]) -> Value {
    let telling = entries.iter().filter(|(_, value)| !says_nothing(value));
    let mut table = Map::with_capacity(telling.count());
    for (key, value) in entries.iter_mut().filter(|(_, value)| !says_nothing(value)) {
        table.insert((*key).into(), value.take());
    }
    table.into()
}

impl<'a> Translator<'a> {
    pub fn new(given: &'a Parameters<'a>, scope: &'a Scope<'a>, easyblocks: &'a Registry) -> Self {
        let templates = Templates::new(given, scope);
        Self {
            given,
            templates,
            easyblocks,
            unsupported: RefCell::default(),
        }
    }

    pub fn lacks(&self, what: impl Into<String>) {
        self.unsupported.borrow_mut().push(what.into());
    }

    /// Fills in `unsupported` and `variables`, which are known only when all else is.
    pub fn finish(self, entries: &mut [Entry]) -> Result<Value> {
        if self.templates.scope.is_past_limit() {
            let problem = "the templates expand to more than the limit of 8 MiB";
            return Err(self.given.fault("", problem));
        }
        for (key, value) in &mut *entries {
            match *key {
                "unsupported" => *value = self.take_unsupported(),
                "variables" => *value = self.templates.variables.take().into_iter().collect(),
                _ => {}
            }
        }
        Ok(table_of(entries))
    }

    fn take_unsupported(&self) -> Value {
        let unknown = self.templates.unknown.take().into_iter();
        let unknown = unknown.map(|name| format!("the template %({name})s"));
        let lacking = self.unsupported.take().into_iter().chain(unknown);
        lacking.map(|what| self.templates.literal(&what)).collect()
    }

    /// The parameters that are left for the block, whether or not rbuild has it.
    pub fn options(&self, easyblock: &str, name: &str) -> Map<String, Value> {
        let named = if easyblock == EASYBUILD {
            format!("{EASYBUILD}.{}", specific_block(name))
        } else {
            easyblock.into()
        };
        let is_known = |key: &str| self.easyblocks.may_take(&named, key);
        // EasyBuild's blocks convert what they get, as with `int('3')` or the truth of 'True'.
        let converted = |key: &str, value: &Data| {
            let takes = |value: &Value| {
                let block = self
                    .easyblocks
                    .create(&named, &serde_json::json!({ key: value }));
                block.is_some_and(|block| block.is_ok())
            };
            let others: Vec<Value> = match value {
                Data::Int(number) => vec![value.is_true().into(), number.to_string().into()],
                Data::Text(text) if ["True", "False"].contains(&&**text) => vec![true.into()],
                Data::Text(text) => Vec::from_iter(text.parse::<u32>().map(Value::from)),
                _ => Vec::new(),
            };
            let is_needed = !others.is_empty() && !takes(&self.data(value, &str::to_owned));
            others.into_iter().find(|other| is_needed && takes(other))
        };
        let mut options = Map::new();
        for (key, value) in self.given.options(is_known) {
            if !is_known(key)
                && !parameters::names().any(|known| known == key)
                && let Some(meant) =
                    nearest(key, parameters::names().filter(|known| is_slip(key, known)))
            {
                self.lacks(format!("the parameter `{key}`; did you mean `{meant}`?"));
                continue;
            }
            let value = match (key, value) {
                ("install_libdir", Data::None) => false.into(),
                (_, Data::None) => continue,
                _ if let Some(other) = converted(key, value) => other,
                // An extension's templates are about the extension.
                _ if key.starts_with("exts_") => {
                    self.data(value, &|text| self.templates.literal(text))
                }
                _ => self.data(value, &|text| self.templates.late(text)),
            };
            options.insert(key.into(), value);
        }
        options
    }

    /// TOML has no `None`: a dict loses that key, and a list gets `false`.
    pub fn data(&self, data: &Data, text: &dyn Fn(&str) -> String) -> Value {
        match data {
            Data::None => false.into(),
            Data::Bool(truth) => (*truth).into(),
            Data::Int(number) => (*number).into(),
            Data::Float(number) => number.clone().into(),
            Data::Text(written) => text(written).into(),
            Data::List(items) | Data::Tuple(items) => {
                items.iter().map(|item| self.data(item, text)).collect()
            }
            Data::Dict(entries) => {
                let given = entries.iter().filter(|(_, value)| *value != Data::None);
                given
                    .map(|(key, value)| (key.to_string(), self.data(value, text)))
                    .collect()
            }
        }
    }
}
