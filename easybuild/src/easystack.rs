//! EasyBuild's easystack files: a list of recipes, each perhaps with options of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::recipe::Abilities;
use serde_json::Value;

const MAX_DEPTH: usize = 16;
/// An alias counts as all that it stands for.
const MAX_VALUES: usize = 200_000;
const MAX_MIB: usize = 16;

/// A run of entries that have the same options.
pub struct Group {
    pub flags: Vec<OsString>,
    pub recipes: Vec<PathBuf>,
}

pub fn read(path: &Path, abilities: &Abilities) -> Result<Vec<Group>> {
    let document = Document::read(path)?;
    let fault = |problem: String| Error::request(problem).about(path.display());
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_MIB << 20,
            enforce_alias_anchor_ratio: false,
        },
    };
    let tree: Value =
        serde_saphyr::from_str_with_options(&document.text, options).map_err(|cause| {
            let place = cause.location().map_or(0, |location| location.span().offset() as usize);
 let at = document.text.char_indices().nth(place).map_or(document.text.len(), |(at, _)| at);
            let error = match is_past_limit(&cause) {
 true => Error::request(format!(
                    "an easystack can have {MAX_DEPTH} levels, {MAX_VALUES} values and {MAX_MIB} MiB, with its aliases written out"
                )),
                false => Error { help: document.pasting_hint(at), ..Error::request(cause.to_string()) },
            };
            document.located(error, at..at)
        })?;
    let is_only_key = tree.as_object().is_some_and(|table| table.len() == 1);
    let entries = tree["easyconfigs"]
        .as_array()
        .filter(|entries| is_only_key && !entries.is_empty());
    let entries = entries
        .ok_or_else(|| fault("an easystack has the one key `easyconfigs`, with a list".into()))?;

    let mut groups: Vec<Group> = Vec::new();
    for (number, entry) in (1..).zip(entries) {
        let (name, options) =
            read_entry(entry).map_err(|problem| fault(format!("entry {number}: {problem}")))?;
        let name = PathBuf::from(if abilities.has_recipe_extension(name) {
            name.into()
        } else {
            format!("{name}.eb")
        });
        let recipe = Some(files::parent(path).join(&name))
            .filter(|beside| !name.exists() && beside.is_file())
            .unwrap_or(name);
        match groups.last_mut().filter(|group| group.flags == options) {
            Some(group) => group.recipes.push(recipe),
            None => groups.push(Group {
                flags: options,
                recipes: vec![recipe],
            }),
        }
    }
    Ok(groups)
}

fn is_past_limit(error: &serde_saphyr::Error) -> bool {
    match error {
        serde_saphyr::Error::AliasError { error, .. } => is_past_limit(error),
        other => matches!(other, serde_saphyr::Error::Budget { .. }),
    }
}

fn read_entry(entry: &Value) -> std::result::Result<(&str, Vec<OsString>), String> {
    let only = entry
        .as_object()
        .filter(|table| table.len() == 1)
        .and_then(|table| table.iter().next());
    let (name, details) = only.map_or((entry.as_str(), &Value::Null), |(name, details)| {
        (Some(name), details)
    });
    let name = name.ok_or("give a recipe's name; `options` goes under it, indented")?;
    let options = match details
        .as_object()
        .filter(|table| table.len() == 1)
        .and_then(|table| table.get("options")?.as_object())
    {
        None if details.is_null() => return Ok((name, Vec::new())),
        options => options.ok_or(format!("only `options`, with a table, can follow {name}"))?,
    };
    let mut flags = Vec::new();
    for (key, value) in options {
        let key = key.trim_start_matches('-').replace('_', "-");
        let value = match value {
            Value::Bool(is_on) => is_on.to_string(),
            Value::Null => "true".into(),
            Value::Array(items) => {
                let items = items
                    .iter()
                    .map(scalar)
                    .collect::<std::result::Result<Vec<_>, _>>()?;
                if key == "try-amend" {
                    flags.extend(items.iter().map(|item| format!("--try-amend={item}")));
                    continue;
                }
                items.join(if ["robot", "robot-paths", "sourcepath"].contains(&&*key) {
                    ":"
                } else {
                    ","
                })
            }
            one => scalar(one)?,
        };
        flags.extend(crate::flags::of_easystack(&key, &value));
    }
    Ok((name, flags.into_iter().map(Into::into).collect()))
}

fn scalar(value: &Value) -> std::result::Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        Value::Number(_) => Err("put the number in quotes, because YAML reads 1.10 as 1.1".into()),
        _ => Err("an option takes a word, a number or a list".into()),
    }
}
