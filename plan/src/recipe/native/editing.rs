//! Changes to a TOML recipe that keep its comments and layout.

use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use toml_edit::{
    Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value, value,
};

use crate::recipe::{FilePlace, FileSum, Recipe};

fn parsed(recipe: &Recipe) -> Result<DocumentMut> {
    recipe
        .document
        .text
        .parse()
        .on("read", Path::new(&recipe.document.name))
}

fn set(table: &mut dyn TableLike, key: &str, text: &str) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => replace(old, text.into()),
        None => drop(table.insert(key, value(text))),
    }
}

fn replace(old: &mut Value, mut new: Value) {
    *new.decor_mut() = old.decor().clone();
    *old = new;
}

/// An entry of a list, however that is written. A file's name becomes a table.
fn entry(list: &mut Item, position: impl Fn(usize) -> Option<usize>) -> Option<&mut dyn TableLike> {
    match list {
        Item::ArrayOfTables(tables) => Some(tables.get_mut(position(tables.len())?)?),
        Item::Value(Value::Array(entries)) => {
            let entry = entries.get_mut(position(entries.len())?)?;
            if let Some(file) = entry.as_str() {
                let table = InlineTable::from_iter([("file", file)]);
                replace(entry, table.into());
            }
            Some(entry.as_inline_table_mut()?)
        }
        _ => None,
    }
}

fn table_at<'a>(
    document: &'a mut DocumentMut,
    recipe: &Recipe,
    place: &FilePlace,
) -> Option<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    if let Some(variant) = &place.variant {
        table = table
            .get_mut("variants")?
            .as_table_like_mut()?
            .get_mut(variant)?
            .as_table_like_mut()?;
    }
    if let Some(at) = place.part.checked_sub(1) {
        let extension = at.checked_sub(recipe.plain.components.len());
        let key = if extension.is_some() {
            "extensions"
        } else {
            "components"
        };
        table = entry(table.get_mut(key)?, |_| extension.or(Some(at)))?;
    }
    let key = if place.is_patch { "patches" } else { "sources" };
    entry(table.get_mut(key)?, |length| {
        length.checked_sub(place.from_end + 1)
    })
}

/// Gives a recipe that extends another an entry at the position of each source.
fn list_each_source(document: &mut DocumentMut, recipe: &Recipe) {
    let merged = recipe.document.merged.as_ref();
    let count = merged
        .and_then(|merged| merged.tree["sources"].as_array())
        .map_or(0, Vec::len);
    match document
        .entry("sources")
        .or_insert(ArrayOfTables::new().into())
    {
        Item::ArrayOfTables(tables) => {
            tables.extend(vec![Table::new(); count.saturating_sub(tables.len())])
        }
        Item::Value(Value::Array(entries)) => {
            entries.extend(vec![
                InlineTable::new();
                count.saturating_sub(entries.len())
            ])
        }
        _ => {}
    }
}

/// `new` as a recipe that extends `old`, which it calls `base`. Both texts stand alone. `None` if
/// they differ in more than a release does.
pub fn as_differences(new: &str, old: &str, base: &str) -> Option<String> {
    let [mut new, mut old] = [new.parse::<toml::Table>().ok()?, old.parse().ok()?];
    let mut short = toml::Table::from_iter([("extends".into(), base.into())]);
    for key in ["version", "toolchain"] {
        let (now, then) = (new.remove(key), old.remove(key));
        short.extend(
            now.filter(|now| Some(now) != then.as_ref())
                .map(|now| (key.into(), now)),
        );
    }
    let [now, then] = [&mut new, &mut old].map(|recipe| {
        recipe.remove("deprecated");
        recipe
            .remove("sources")
            .and_then(|all| all.try_into::<Vec<toml::Table>>().ok())
            .unwrap_or_default()
    });
    let mut sources = Vec::from_iter(now.into_iter().zip(&then).map(|(mut now, then)| {
        let is_of_release = |key: &str| ["sha256", "commit"].contains(&key);
        if now
            .iter()
            .all(|(key, value)| is_of_release(key) || then.get(key) == Some(value))
        {
            now.retain(|key, _| is_of_release(key));
        }
        now
    }));
    while sources.pop_if(|last| last.is_empty()).is_some() {}
    short.extend((!sources.is_empty()).then(|| ("sources".into(), sources.into())));
    (new == old).then(|| short.to_string())
}

pub fn with_checksums(recipe: &Recipe, sums: &[FileSum]) -> Result<String> {
    let mut document = parsed(recipe)?;
    if !recipe.bases.is_empty() && sums.iter().any(|sum| !sum.place.is_patch) {
        list_each_source(&mut document, recipe);
    }
    for sum in sums {
        let Some(table) = table_at(&mut document, recipe, &sum.place) else {
            continue;
        };
        // They are repacks of the file that had the old sum.
        if table
            .get("sha256")
            .and_then(Item::as_str)
            .is_some_and(|old| !old.eq_ignore_ascii_case(&sum.sha256))
        {
            table.remove("alternatives");
        }
        table.remove("checksums");
        let is_new = !table.contains_key("sha256");
        set(table, "sha256", &sum.sha256);
        for (_, value) in table.iter_mut().filter(|_| is_new) {
            // The space before an inline table's brace belongs to its last value.
            let decor = value.as_value_mut().map(Value::decor_mut);
            decor
                .filter(|decor| decor.suffix().and_then(|text| text.as_str()) == Some(" "))
                .into_iter()
                .for_each(|decor| decor.set_suffix(""));
        }
    }
    Ok(document.to_string())
}

pub fn tweaked(recipe: &Recipe) -> Result<String> {
    let mut document = parsed(recipe)?;
    if let Some(version) = &recipe.tweak.version {
        set(document.as_table_mut(), "version", version);
    }
    if let Some(toolchain) = &recipe.tweak.toolchain {
        set(
            document.as_table_mut(),
            "toolchain",
            &toolchain
                .as_ref()
                .map_or("system".into(), ToString::to_string),
        );
    }
    Ok(document.to_string())
}

/// The patches that the recipe names under its conditions, whether those hold or not.
pub fn conditional_patches(recipe: &Recipe) -> Vec<String> {
    let whole = recipe
        .document
        .whole_text()
        .parse::<toml::Table>()
        .unwrap_or_default();
    let conditional = whole
        .get("when")
        .and_then(toml::Value::as_array)
        .into_iter()
        .flatten();
    let patches = conditional
        .filter_map(|part| part.get("patches")?.as_array())
        .flatten();
    patches
        .filter_map(|patch| Some(patch.get("file").unwrap_or(patch).as_str()?.into()))
        .collect()
}

pub fn with_patch(recipe: &Recipe, file: &str) -> Result<String> {
    let mut document = parsed(recipe)?;
    // It was made on top of all the others, and those of a `[[when]]` come after the plain ones.
    if !conditional_patches(recipe).is_empty() {
        let always = Table::from_iter([("patches", Array::from_iter([file]))]);
        match document
            .entry("when")
            .or_insert(ArrayOfTables::new().into())
        {
            Item::ArrayOfTables(tables) => tables.push(always),
            other => other
                .as_array_mut()
                .into_iter()
                .for_each(|entries| entries.push(always.clone().into_inline_table())),
        }
        return Ok(document.to_string());
    }
    match document.entry("patches").or_insert(value(Array::new())) {
        Item::ArrayOfTables(tables) => tables.push(Table::from_iter([("file", file)])),
        other => other
            .as_array_mut()
            .into_iter()
            .for_each(|entries| entries.push(file)),
    }
    Ok(document.to_string())
}
