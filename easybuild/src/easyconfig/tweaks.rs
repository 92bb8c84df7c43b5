//! The `--try` flags: the values that they put in, and an easyconfig's text with them.

use rbuild_model::document::Document;
use rbuild_model::error::Result;
use rbuild_plan::recipe::{Recipe, Tweak};

use super::{constants, updates};
use crate::python::{self, Data};

/// The parameters that have these values, whatever the file assigns.
pub fn pinned(tweak: &Tweak) -> Vec<(&str, Data)> {
    let version = tweak
        .version
        .iter()
        .map(|version| ("version", Data::from(&**version)));
    let toolchain = tweak.toolchain.iter().map(|toolchain| match toolchain {
        Some(named) => (
            "toolchain",
            constants::toolchain(&named.name, &named.version),
        ),
        None => ("toolchain", constants::toolchain("system", "system")),
    });
    let whole = tweak
        .amendments
        .iter()
        .filter(|(_, text)| addition(text).is_none());
    version
        .chain(toolchain)
        .chain(whole.map(|(name, text)| (&**name, value(text))))
        .collect()
}

/// Commas make a list.
fn value(text: &str) -> Data {
    match text {
        "True" | "False" => Data::Bool(text == "True"),
        "None" => Data::None,
        _ if text.contains(',') => Data::List(text.split(',').map(Data::from).collect()),
        _ => text.into(),
    }
}

/// A comma at either end stands for the list that is there. Returns what goes before and after that.
pub fn addition(text: &str) -> Option<(Vec<Data>, Vec<Data>)> {
    let items = text
        .split(',')
        .filter(|item| !item.is_empty())
        .map(Data::from)
        .collect();
    match (text.starts_with(','), text.ends_with(',')) {
        (true, _) => Some((Vec::new(), items)),
        (_, true) => Some((items, Vec::new())),
        _ => None,
    }
}

/// For EasyBuild, which would otherwise check the new version's files against the old sums.
pub fn text(recipe: &Recipe) -> Result<String> {
    Ok(assigned(recipe)?
        + if recipe.tweak.version.is_some() {
            "\nchecksums = []\n"
        } else {
            ""
        })
}

pub fn with_patch(recipe: &Recipe, file: &str) -> Result<String> {
    let mut text = recipe.document.text.clone();
    let entry = format!("({}, 1)", Data::from(file).repr());
    let assigned = python::assignments(&recipe.document)?;
    let last = |wanted: &str| {
        assigned
            .iter()
            .rfind(|(name, _)| name == wanted)
            .map(|(_, span)| span.clone())
    };
    let is_set_once = text
        .lines()
        .filter(|line| line.trim_start().starts_with("patches"))
        .count()
        == 1;
    match last("patches") {
        Some(span) if is_set_once => text.insert_str(span.end, &format!(" + [{entry}]")),
        None if recipe.plain.patches.iter().all(|patch| patch.after_install) => {
            let end =
                last("sources").and_then(|span| Some(span.end + text[span.end..].find('\n')?));
            text.insert_str(end.unwrap_or(text.len()), &format!("\npatches = [{entry}]"));
        }
        _ => text += &format!("\npatches += [{entry}]\n"),
    }
    Ok(text)
}

pub fn assigned(recipe: &Recipe) -> Result<String> {
    let tweak = &recipe.tweak;
    let mut text = recipe.document.text.clone();
    if *tweak == Tweak::default() {
        return Ok(text);
    }
    let pinned = pinned(tweak);
    let assigned = python::assignments(&recipe.document)?;
    for (name, span) in assigned.iter().rev() {
        if let Some((_, value)) = pinned.iter().find(|(pinned_name, _)| pinned_name == name) {
            text.replace_range(span.clone(), &value.repr());
        }
    }
    let is_assigned = |name: &str| {
        assigned
            .iter()
            .any(|(assigned_name, _)| assigned_name == name)
    };
    for (name, value) in pinned.iter().filter(|(name, _)| !is_assigned(name)) {
        text += &format!("\n{name} = {}\n", value.repr());
    }
    for (name, written) in &tweak.amendments {
        let Some((before, after)) = addition(written) else {
            continue;
        };
        let old = if is_assigned(name) { name } else { "[]" };
        text += &format!(
            "\n{name} = {} + list({old}) + {}\n",
            Data::List(before),
            Data::List(after)
        );
    }
    with_releases(recipe, text)
}

fn with_releases(recipe: &Recipe, text: String) -> Result<String> {
    if recipe.tweak.dependencies.is_empty() {
        return Ok(text);
    }
    let as_document = |text: &str| Document::new(recipe.document.name.clone(), text);
    let mut document = as_document(&text);
    let before = python::evaluate(&document, &constants::lookup, &[], |_| true)?;
    let value = |name: &str| before.get(name).map(|variable| &variable.value);
    for (name, new) in updates::changed(value, &recipe.tweak.dependencies) {
        document = as_document(&updates::assigned(
            &document,
            name,
            &before[name].value,
            &new,
        )?);
    }
    Ok(document.text)
}
