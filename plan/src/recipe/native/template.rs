//! Tera templates in a recipe's strings.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::LazyLock;

use rbuild_model::document::{Document, KeyPath};
use rbuild_model::error::{Error, Result};
use rbuild_model::recipe_file::{TextOr, ToolchainTable};
use rbuild_model::spec::Dialect;
use rbuild_model::spec::late;
use serde_json::Value;
use tera::{Context, Delimiters, ErrorKind, Kwargs, State, Tera, TeraResult};

use crate::recipe::Site;
use crate::recipe::overrides::DEPENDENCY_TABLES;

/// The lists whose entries are recipes of their own.
const PARTS: [&str; 2] = ["components", "extensions"];

/// For all the templates of one recipe together.
const MAX_EXPANSION: usize = 1 << 20;
const MAX_RANGE: usize = 1000;

static TERA: LazyLock<Tera> = LazyLock::new(|| {
    let mut tera = Tera::default();
    // Without comments, `${#x}` is plain shell. No recipe text holds a NUL.
    let never = Delimiters {
        comment_start: "\0#".into(),
        comment_end: "#\0".into(),
        ..Delimiters::default()
    };
    // Both delimiters have the two bytes that Tera asks for, so this cannot fail.
    let _ = tera.set_delimiters(never);
    // Tera's own would let a short template take any amount of time or memory.
    tera.register_function("range", |args: Kwargs, _: &State| -> TeraResult<Vec<i64>> {
        let start = args.get::<i64>("start")?.unwrap_or(0);
        let end = args.must_get::<i64>("end")?;
        let numbers = (start..end).step_by(args.get::<usize>("step_by")?.unwrap_or(1).max(1));
        let is_short = numbers
            .size_hint()
            .1
            .is_some_and(|length| length <= MAX_RANGE);
        if is_short {
            Ok(numbers.collect())
        } else {
            Err(tera::Error::message(
                "the limit for a range is 1000 numbers",
            ))
        }
    });
    tera.register_filter(
        "replace",
        |text: &str, args: Kwargs, _: &State| -> TeraResult<String> {
            let from = args.must_get::<&str>("from")?;
            let to = args.must_get::<&str>("to")?;
            let is_short = text.matches(from).count().saturating_mul(to.len()) <= MAX_EXPANSION;
            if is_short {
                Ok(text.replace(from, to))
            } else {
                Err(tera::Error::message(
                    "the text would pass the limit of 1 MiB",
                ))
            }
        },
    );
    tera
});

/// With one loop and no variables of its own, a template's work is bounded by its length.
fn check_simple(template: &str) -> Result<()> {
    let tags = template
        .split('{')
        .filter(|tag| tag.starts_with('%'))
        .map(|tag| tag.trim_start_matches(['%', '-', ' ', '\t', '\n']));
    let sets_variable = tags
        .into_iter()
        .any(|tag| tag.starts_with("set") || tag.starts_with("component"));
    let inside_tags = template
        .split("{{")
        .flat_map(|part| part.split("{%"))
        .skip(1)
        .map(|part| {
            part.split("%}")
                .next()
                .unwrap_or(part)
                .split("}}")
                .next()
                .unwrap_or(part)
        });
    let loops = inside_tags
        .flat_map(|tag| tag.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|&word| word == "for")
        .count();
    if sets_variable || loops > 1 {
        return Err(Error::request(
            "the limit for a template is one `for`, and no `set` or `component`",
        ));
    }
    Ok(())
}

/// Takes no more than `most` bytes, and no memory ahead of them.
struct Limited {
    text: Vec<u8>,
    most: usize,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.text
            .write(&bytes[..bytes.len().min(self.most - self.text.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The variables for one recipe under one variant.
pub struct Renderer<'a> {
    pub document: &'a Document,
    pub fixed: BTreeMap<String, String>,
    dependencies: Vec<String>,
    site: &'a Site<'a>,
    /// Whether every key may name the folders, as in an easyconfig.
    pub is_late_everywhere: bool,
    budget: usize,
}

/// The variables that every recipe has.
pub fn built_in_variables(name: &str, version: &str) -> BTreeMap<String, String> {
    let parts: Vec<&str> = version.split('.').collect();
    let part = |index: usize| parts.get(index).copied().unwrap_or("0").to_owned();
    let variables = [
        ("name", name.into()),
        ("namelower", name.to_lowercase()),
        ("version", version.into()),
        ("version_major", part(0)),
        ("version_minor", part(1)),
        ("version_patch", part(2)),
        ("version_major_minor", format!("{}.{}", part(0), part(1))),
        ("arch", std::env::consts::ARCH.into()),
    ];
    variables
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

impl<'a> Renderer<'a> {
    /// For a recipe or one of its components.
    pub fn new(document: &'a Document, tree: &Value, variant: &str, site: &'a Site<'a>) -> Self {
        let text = |key: &str| tree[key].as_str().unwrap_or_default();
        let mut fixed = built_in_variables(text("name"), text("version"));
        fixed.insert("variant".into(), variant.into());
        let named = serde_json::from_value(tree["toolchain"].clone()).ok();
        let toolchain = named.map_or(
            site.settings.toolchain.clone(),
            |TextOr(ToolchainTable(named))| named,
        );
        let (name, version) = toolchain
            .map(|one| (one.name.to_string(), one.version.to_string()))
            .unzip();
        fixed.insert("toolchain_name".into(), name.unwrap_or("system".into()));
        fixed.insert("toolchain_version".into(), version.unwrap_or_default());
        let of_recipe = tree["variables"].as_object().into_iter().flatten();
        fixed.extend(
            of_recipe.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))),
        );
        let is_late_everywhere = Dialect::declared_by(text("easyblock")) == Dialect::EasyBuild;
        Self {
            document,
            fixed,
            dependencies: Vec::new(),
            site,
            is_late_everywhere,
            budget: MAX_EXPANSION,
        }
    }

    /// Lets templates name what these tables of a recipe depend on.
    pub fn add_dependencies_of<'v>(&mut self, layers: impl Iterator<Item = &'v Value>) {
        let tables = layers.flat_map(|layer| DEPENDENCY_TABLES.map(|key| layer[key].as_object()));
        self.dependencies
            .extend(tables.flatten().flat_map(|table| table.keys()).cloned());
    }

    /// Renders every string in `value`, which sits under `path`.
    pub fn render(&mut self, value: &mut Value, path: &mut KeyPath) -> Result<()> {
        let children: Vec<(String, &mut Value)> = match value {
            // A program's source is no template.
            Value::String(_) if matches!(&path[..], [.., list, _, key] if list == "programs" && key == "text") =>
            {
                return Ok(());
            }
            Value::String(text) => {
                return self
                    .render_text(text, path)
                    .map_err(|error| self.document.at(path, error));
            }
            Value::Array(items) => items
                .iter_mut()
                .enumerate()
                .map(|(i, v)| (i.to_string(), v))
                .collect(),
            // The values of variables are used as they stand.
            Value::Object(_)
                if matches!(&path[..], [last] | [_, _, last] if last == "variables")
                    && (path.len() == 1 || PARTS.contains(&&*path[0])) =>
            {
                return Ok(());
            }
            Value::Object(map) => map
                .iter_mut()
                .map(|(key, item)| (key.clone(), item))
                .collect(),
            _ => return Ok(()),
        };
        let holds_parts = PARTS.iter().any(|key| *path == [*key]);
        for (key, child) in children {
            path.push(key);
            if holds_parts {
                let mut of_part = Self {
                    budget: self.budget,
                    ..Self::new(self.document, child, "", self.site)
                };
                of_part.render(child, path)?;
                self.budget = of_part.budget;
            } else {
                self.render(child, path)?;
            }
            path.pop();
        }
        Ok(())
    }

    fn render_text(&mut self, text: &mut String, path: &[String]) -> Result<()> {
        if text.contains('\0') {
            return Err(Error::request(
                "a NUL character cannot be passed to any command or module",
            ));
        }
        if !text.contains("{{") && !text.contains("{%") {
            return Ok(());
        }
        check_simple(text)?;
        let (context, names) = self.context(path);
        let mut output = Limited {
            text: Vec::new(),
            most: self.budget,
        };
        if let Err(cause) = TERA.render_str_to(text, &context, false, &mut output) {
            return Err(explain(&cause, text, &names));
        }
        self.budget -= output.text.len();
        *text = String::from_utf8_lossy(&output.text).into();
        Ok(())
    }

    /// Folders are offered only to the keys that are used while they exist.
    fn context(&self, path: &[String]) -> (Context, Vec<&str>) {
        static OF_SETS: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
            rbuild_model::spec::version_templates::late_names().collect()
        });
        let in_variant = path
            .first()
            .is_some_and(|key| key == "variants" || key == "when");
        let late_names: Vec<&str> =
            match path.get(if in_variant { 2 } else { 0 }).map(String::as_str) {
                _ if self.is_late_everywhere => late::names()
                    .chain(OF_SETS.iter().map(String::as_str))
                    .collect(),
                Some("options" | "build") => late::names().collect(),
                Some("sanity" | "module" | "benchmarks") => vec![late::INSTALL_DIR],
                _ => Vec::new(),
            };
        let mut context = Context::new();
        let mut names: Vec<&str> = self
            .fixed
            .keys()
            .map(String::as_str)
            .chain(late_names.clone())
            .collect();
        self.fixed
            .iter()
            .for_each(|(name, value)| context.insert(name.clone(), value));
        late_names
            .iter()
            .for_each(|name| context.insert(*name, &late::marker(name)));
        if !late_names.is_empty() {
            let of_each = |late_name: fn(&str) -> String| {
                let entry = |name: &'_ String| (name.clone(), late::marker(&late_name(name)));
                BTreeMap::from_iter(self.dependencies.iter().map(entry))
            };
            context.insert("root", &of_each(late::root_of));
            context.insert("version_of", &of_each(late::version_of));
            names.extend(["root", "version_of"]);
        }
        (context, names)
    }
}

fn explain(cause: &tera::Error, template: &str, names: &[&str]) -> Error {
    let literal_help = "for literal braces, wrap the text in {% raw %} and {% endraw %}";
    match cause.kind() {
        ErrorKind::SyntaxError(report) => {
            Error::request(format!("bad template: {}", report.message())).help(literal_help)
        }
        ErrorKind::RenderingError(report) => {
            let culprit = template
                .get(report.span().range.clone())
                .unwrap_or_default();
            if !report.message().starts_with("Variable") {
                return Error::request(format!("bad template: {}", report.message()));
            }
            Error::request(format!("unknown template variable `{culprit}`"))
                .help(format!(
                    "the variables here are: {}; {literal_help}",
                    names.join(", ")
                ))
                .suggest(
                    culprit,
                    names.iter().copied().filter(|name| *name != culprit),
                )
        }
        ErrorKind::Io(_) => {
            Error::request("the recipe's templates expand to more than the limit of 1 MiB")
        }
        _ => Error::request(format!("bad template: {cause}")),
    }
}
