//! Writes checksums into a TOML recipe, and keeps its comments and layout.

use std::path::Path;

use rbuild_model::error::{Error, OnPath, Result};
use toml_edit::{DocumentMut, Item, TableLike, value};

use crate::recipe::{FileSum, Recipe};

pub fn with_keys(recipe: &Recipe, sums: &[FileSum]) -> Result<String> {
    if sums.iter().any(|sum| sum.part > 0) {
        let problem =
            "rbuild cannot inject checksums for the components or extensions of a TOML recipe";
        return Err(Error::request(problem)
            .about(&recipe.origin)
            .help("inject them into the easyconfig, and convert that again"));
    }
    let mut document: DocumentMut =
        recipe.document.text.parse().on("read", Path::new(&recipe.document.name))?;
    let mut sums = sums.iter();
    let mut fill = |table: &mut dyn TableLike| {
        if let Some(sum) = (!table.contains_key("git")).then(|| sums.next()).flatten() {
            table.insert("sha256", value(&sum.sha256));
            table.remove("checksums");
        }
    };
    for key in ["sources", "patches"] {
        match document.get_mut(key) {
            Some(Item::ArrayOfTables(tables)) => tables.iter_mut().for_each(|table| fill(table)),
            Some(Item::Value(toml_edit::Value::Array(entries))) => {
                for entry in entries.iter_mut() {
                    if let Some(file) = entry.as_str() {
                        *entry = toml_edit::InlineTable::from_iter([("file", file)]).into();
                    }
                    entry.as_inline_table_mut().into_iter().for_each(|table| fill(table));
                }
            }
            _ => {}
        }
    }
    Ok(document.to_string())
}
