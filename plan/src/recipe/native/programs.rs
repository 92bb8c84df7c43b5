//! The files of a recipe's `sanity.programs`, which become a part of its text.

use rbuild_model::document::{Document, KeyPath};
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::InnerPath;
use serde_json::Value;

use crate::recipe::Origin;

/// A program reaches its check as one argument of a command, of which Linux allows 128 KiB.
const MAX_BYTES: usize = 24 << 10;

/// The paths to the recipe and to each table that can be laid over it.
fn layers(tree: &Value) -> Vec<KeyPath> {
    let variants = tree["variants"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys());
    let conditional = 0..tree["when"].as_array().map_or(0, Vec::len);
    let variants = variants.map(|name| vec!["variants".into(), name.clone()]);
    let conditional = conditional.map(|at| vec!["when".into(), at.to_string()]);
    [KeyPath::new()]
        .into_iter()
        .chain(variants)
        .chain(conditional)
        .collect()
}

fn read(file: &str, origins: &[Origin]) -> std::result::Result<String, String> {
    let file: InnerPath = file.parse()?;
    let bytes = origins.iter().find_map(|origin| origin.sibling(&file));
    let bytes = bytes.ok_or(format!("there is no file {file} beside the recipe"))?;
    if bytes.len() > MAX_BYTES {
        return Err(format!(
            "{file} is larger than the limit of 24 KiB; have a command run it"
        ));
    }
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') => Ok(Document::new(String::new(), text).text),
        _ => Err(format!("{file} is not UTF-8 text; save it as that")),
    }
}

/// Gives each program its `text`, and returns whether any lacked it. `document_of` is for errors.
pub fn fill_in(
    tree: &mut Value,
    origins: &[Origin],
    document_of: &dyn Fn(&Value) -> Document,
) -> Result<bool> {
    let mut texts = Vec::new();
    for mut path in layers(tree) {
        path.extend(["sanity", "programs"].map(String::from));
        let pointer = format!("/{}", path.join("/"));
        let listed = tree.pointer(&pointer).and_then(Value::as_array);
        for (at, program) in listed.into_iter().flatten().enumerate() {
            let (Some(file), None) = (program["file"].as_str(), program.get("text")) else {
                continue;
            };
            let text = read(file, origins).map_err(|problem| {
                let path = [&path[..], &[at.to_string(), "file".into()]].concat();
                document_of(tree).at(&path, Error::request(problem))
            })?;
            texts.push((format!("{pointer}/{at}"), text));
        }
    }
    for (pointer, text) in &texts {
        if let Some(program) = tree.pointer_mut(pointer) {
            program["text"] = text.as_str().into();
        }
    }
    Ok(!texts.is_empty())
}
