//! A site's changes to recipes, made to their trees before templates are rendered.

use serde_json::{Value, json};

use super::Site;
use crate::settings::Override;

pub(super) const DEPENDENCY_TABLES: [&str; 2] = ["dependencies", "build-dependencies"];

/// What becomes of a value that both trees have. Tables are always merged key by key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Merge {
    Replace,
    AppendLists,
    AppendListsAndText,
}

/// The overrides that select the recipe, in the order in which they apply.
pub fn matching<'a>(site: &Site<'a>, tree: &Value) -> Vec<&'a Override> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let toolchain = match &tree["toolchain"] {
        Value::Null => site
            .settings
            .toolchain
            .as_ref()
            .map_or("system".into(), ToString::to_string),
        Value::Object(_) => {
            format!(
                "{}/{}",
                text(&tree["toolchain"]["name"]),
                text(&tree["toolchain"]["version"])
            )
        }
        written => text(written),
    };
    let name = text(&tree["name"]);
    let version = text(&tree["version"]);
    let all = site.settings.overrides.iter();
    all.filter(|rule| rule.selects(&name, &version, &toolchain))
        .collect()
}

/// Returns those that were applied, and a warning for each `remove` that has found nothing.
pub fn apply<'a>(site: &Site<'a>, tree: &mut Value) -> (Vec<&'a Override>, Vec<String>) {
    let selected = matching(site, tree);
    let mut warnings = Vec::new();
    for rule in &selected {
        for path in &rule.remove {
            // One for many packages is not meant to find something in each.
            if !remove(tree, path) && rule.names_one_package() {
                warnings.push(format!(
                    "the override for {} finds no `{path}` to remove",
                    rule.subject()
                ));
            }
        }
        for (table, how) in [
            (&rule.set, Merge::Replace),
            (&rule.append, Merge::AppendListsAndText),
        ] {
            let mut layer = json!(table);
            [&mut *tree, &mut layer]
                .into_iter()
                .for_each(spell_out_dependencies);
            merge(tree, layer, how);
        }
    }
    (selected, warnings)
}

/// Takes out a key, or a list's entries that are, or whose `file` is, the rest of the path.
/// Returns whether there was any.
pub fn remove(tree: &mut Value, path: &str) -> bool {
    match tree {
        Value::Array(items) => {
            items
                .extract_if(.., |item| *item == *path || item["file"] == *path)
                .count()
                > 0
        }
        Value::Object(table) => {
            table.shift_remove(path).is_some()
                || path.split_once('.').is_some_and(|(key, rest)| {
                    table.get_mut(key).is_some_and(|inner| remove(inner, rest))
                })
        }
        _ => false,
    }
}

/// Turns `UCX = "1.13.1"` into a table, so that a variant can add features and keep the version.
pub(super) fn spell_out_dependencies(layer: &mut Value) {
    for key in DEPENDENCY_TABLES {
        let Some(Value::Object(table)) = layer.get_mut(key) else {
            continue;
        };
        for entry in table.values_mut().filter(|entry| entry.is_string()) {
            *entry = json!({ "version": entry.take() });
        }
    }
}

pub(super) fn merge(base: &mut Value, layer: Value, how: Merge) {
    let appends_text = how == Merge::AppendListsAndText;
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value, how);
            }
        }
        (Value::Array(base), Value::Array(more)) if how != Merge::Replace => base.extend(more),
        // An easyconfig's options may be given once for each round of its build.
        (Value::Array(rounds), more @ Value::String(_)) if appends_text => {
            rounds
                .iter_mut()
                .for_each(|round| merge(round, more.clone(), how));
        }
        (Value::String(base), Value::String(more)) if appends_text => {
            *base = format!("{base} {more}")
        }
        (base, layer) => *base = layer,
    }
}
