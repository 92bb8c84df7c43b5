//! A site's changes to recipes, made to their trees before templates are rendered.

use serde_json::{Value, json};

use super::Site;
use super::native::spell_out_dependencies;
use crate::settings::Override;

/// The overrides that select the recipe, in the order in which they apply.
pub fn matching<'a>(site: &Site<'a>, tree: &Value) -> Vec<&'a Override> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let toolchain = match &tree["toolchain"] {
        Value::Null => {
            site.settings.toolchain.as_ref().map_or("system".into(), ToString::to_string)
        }
        Value::Object(_) => {
            format!("{}/{}", text(&tree["toolchain"]["name"]), text(&tree["toolchain"]["version"]))
        }
        written => text(written),
    };
    let (name, version) = (text(&tree["name"]), text(&tree["version"]));
    site.settings
        .overrides
        .iter()
        .filter(|rule| rule.selects(&name, &version, &toolchain))
        .collect()
}

/// Returns those that were applied.
pub fn apply<'a>(site: &Site<'a>, tree: &mut Value) -> Vec<&'a Override> {
    let selected = matching(site, tree);
    for rule in &selected {
        for path in &rule.remove {
            remove(tree, path);
        }
        for (table, appends) in [(&rule.set, false), (&rule.append, true)] {
            let mut layer = json!(table);
            [&mut *tree, &mut layer].into_iter().for_each(spell_out_dependencies);
            merge(tree, layer, appends);
        }
    }
    selected
}

/// Takes out a key, or a list's entries that are, or whose `file` is, the rest of the path.
/// Returns whether there was any.
pub fn remove(tree: &mut Value, path: &str) -> bool {
    match tree {
        Value::Array(items) => {
            items.extract_if(.., |item| *item == *path || item["file"] == *path).count() > 0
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

fn merge(base: &mut Value, layer: Value, appends: bool) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value, appends);
            }
        }
        (Value::Array(base), Value::Array(more)) if appends => base.extend(more),
        // An easyconfig's options may be given once for each round of its build.
        (Value::Array(rounds), more @ Value::String(_)) if appends => {
            rounds.iter_mut().for_each(|round| merge(round, more.clone(), true));
        }
        (Value::String(base), Value::String(more)) if appends => *base = format!("{base} {more}"),
        (base, layer) => *base = layer,
    }
}
