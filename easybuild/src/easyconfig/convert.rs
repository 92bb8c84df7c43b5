//! An easyconfig as a TOML recipe.

use rbuild_model::error::{Error, Result};
use rbuild_plan::recipe::{Format, Origin, Recipe, Site, load_text};
use serde_json::{Map, Value, json};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table};

use super::comments::with_comments;
use super::parameters::Parameters;
use super::templates::Output;
use super::{Easyconfigs, translate};

/// A list that is longer than this gets a line for each entry.
const WIDTH: usize = 80;

/// The text has been read back, and gives the spec that the easyconfig gives.
pub fn convert(recipe: &Recipe, site: &Site) -> Result<String> {
    if site.abilities.format_of(&recipe.origin).extension() != Easyconfigs.extension() {
        return Err(
            Error::request(format!("{} is no easyconfig", recipe.origin))
                .help("name a file that ends in .eb"),
        );
    }
    let parameters = Parameters::read(&recipe.origin, &recipe.document, &recipe.tweak)?
        .with_external_modules(site.settings);
    let tree = translate::recipe(&parameters, &site.abilities.easyblocks, Output::Tera)?;
    let shorter =
        without_list_of_extensions(&tree).and_then(|tree| written(&tree, recipe, site).ok());
    shorter.map_or_else(|| written(&tree, recipe, site), Ok)
}

/// A TOML recipe gets that list from its extensions, so that it follows their versions.
fn without_list_of_extensions(tree: &Value) -> Option<Value> {
    let mut tree = tree.clone();
    let module = tree.get_mut("module")?.as_object_mut()?;
    let variables = module.get_mut("env")?.as_object_mut()?;
    let name = variables
        .keys()
        .find(|name| name.starts_with("EBEXTSLIST"))?
        .clone();
    variables.shift_remove(&name);
    module.get_mut("whatis")?.as_array_mut()?.pop();
    module.retain(|_, entry| *entry != json!({}) && *entry != json!([]));
    Some(tree)
}

fn written(tree: &Value, recipe: &Recipe, site: &Site) -> Result<String> {
    let body = DocumentMut::from(table(tree.as_object().unwrap_or(&Map::new()), true));
    let text = with_comments(&recipe.document.text, body);
    let again = load_text(
        Origin::File((recipe.origin.file_name() + ".toml").into()),
        &text,
        site,
    );
    let differs = || {
        Error::failure(format!(
            "{} has no TOML form that gives the same spec",
            recipe.origin
        ))
    };
    let again = again.map_err(|cause| differs().details([cause.to_string()]))?;
    if json!(*again.plain) == json!(*recipe.plain) {
        Ok(text)
    } else {
        Err(differs())
    }
}

/// A recipe's own tables get headers, and so do those in `[build]` and `[module]`.
fn table(entries: &Map<String, Value>, has_sections: bool) -> Table {
    let mut made = Table::new();
    made.set_implicit(true);
    for (key, entry) in entries {
        let nests = ["build", "module", "components", "extensions"].contains(&&**key);
        made[key] = match entry {
            Value::Object(inner) if has_sections && key != "toolchain-options" => {
                Item::Table(table(inner, nests))
            }
            Value::Array(items)
                if has_sections
                    && ["sources", "patches", "components", "extensions"].contains(&&**key) =>
            {
                let tables = items.iter().filter_map(Value::as_object);
                Item::ArrayOfTables(tables.map(|inner| table(inner, nests)).collect())
            }
            _ => Item::Value(value(entry, true)),
        };
    }
    made
}

fn value(entry: &Value, may_break: bool) -> toml_edit::Value {
    match entry {
        Value::String(text) => text.into(),
        Value::Number(number) => number.as_i64().unwrap_or_default().into(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, entry)| (key, value(entry, false)))
            .collect::<InlineTable>()
            .into(),
        Value::Array(items) => {
            let mut list: Array = items.iter().map(|item| value(item, false)).collect();
            if may_break && list.to_string().len() > WIDTH {
                list.iter_mut()
                    .for_each(|item| item.decor_mut().set_prefix("\n  "));
                list.set_trailing_comma(true);
                list.set_trailing("\n");
            }
            list.into()
        }
        other => other.as_bool().unwrap_or_default().into(),
    }
}
