//! EasyBuild's easystack files: a list of recipes, each perhaps with options of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::recipe::Abilities;
use yaml_serde::Value;

/// A run of entries that have the same options.
pub struct Group {
    pub flags: Vec<OsString>,
    pub recipes: Vec<PathBuf>,
}

pub fn read(path: &Path, abilities: &Abilities) -> Result<Vec<Group>> {
    let document = Document::read(path)?;
    let fault = |problem: String| Error::request(problem).about(path.display());
    let tree: Value = yaml_serde::from_str(&document.text).map_err(|cause| {
        let at = cause
            .location()
            .map_or(0, |location| document.text.floor_char_boundary(location.index()));
        document.located(
            Error { help: document.pasting_hint(at), ..Error::request(cause.to_string()) },
            at..at,
        )
    })?;
    let is_only_key = tree.as_mapping().is_some_and(|table| table.len() == 1);
    let entries =
        tree["easyconfigs"].as_sequence().filter(|entries| is_only_key && !entries.is_empty());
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
            None => groups.push(Group { flags: options, recipes: vec![recipe] }),
        }
    }
    Ok(groups)
}

fn read_entry(entry: &Value) -> std::result::Result<(&str, Vec<OsString>), String> {
    let only =
        entry.as_mapping().filter(|table| table.len() == 1).and_then(|table| table.iter().next());
    let (name, details) = only.unwrap_or((entry, &Value::Null));
    let name = name.as_str().ok_or("give a recipe's name; `options` goes under it, indented")?;
    let options = match details
        .as_mapping()
        .filter(|table| table.len() == 1)
        .and_then(|table| table.get("options")?.as_mapping())
    {
        None if details.is_null() => return Ok((name, Vec::new())),
        options => options.ok_or(format!("only `options`, with a table, can follow {name}"))?,
    };
    let mut flags = Vec::new();
    for (key, value) in options {
        let key = scalar(key)?.trim_start_matches('-').replace('_', "-");
        let dashes = if key.len() == 1 { "-" } else { "--" };
        flags.extend(match value {
            Value::Bool(false) => None,
            Value::Bool(true) | Value::Null => Some(format!("{dashes}{key}")),
            Value::Sequence(items) => Some(format!(
                "--{key}={}",
                items.iter().map(scalar).collect::<std::result::Result<Vec<_>, _>>()?.join(",")
            )),
            one => Some(format!("--{key}={}", scalar(one)?)),
        });
    }
    Ok((name, flags.into_iter().map(Into::into).collect()))
}

fn scalar(value: &Value) -> std::result::Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        Value::Number(number) => {
            Err(format!("put {number} in quotes, because YAML reads 1.10 as 1.1"))
        }
        _ => Err("an option takes a word, a number or a list".into()),
    }
}
