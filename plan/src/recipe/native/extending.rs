//! `extends`: a recipe as its differences from another.

use rbuild_model::document::{Document, Merged};
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::programs;
use crate::recipe::overrides::{self, Merge, spell_out_dependencies};
use crate::recipe::{Abilities, Embedded, Origin};

pub const MAX_BASES: usize = 16;
/// The keys of a source that belong to the files of one release.
const OF_RELEASE: [&str; 3] = ["sha256", "checksums", "alternatives"];
/// A source that has one of these says anew where it comes from.
const PLACES: [&str; 3] = ["url", "git", "folder"];

/// A recipe's files, and what they say together.
pub struct Whole {
    pub document: Document,
    pub bases: Vec<Origin>,
    pub tree: Value,
}

#[derive(Deserialize)]
struct Keys {
    extends: Option<String>,
    #[serde(default)]
    remove: Vec<String>,
}

/// The file beside the recipe, or else the built-in one. So a site's file can extend its built-in namesake.
pub fn base_of(origin: &Origin, file: &str, abilities: &Abilities) -> Option<Origin> {
    let beside = origin.folder().map(|folder| folder.join(file));
    let is_other = |path: &std::path::PathBuf| {
        path.is_file() && path.canonicalize().ok() != origin.real_path()
    };
    let folder = abilities.built_in_recipes;
    beside.filter(is_other).map(Origin::File).or_else(|| {
        let name = folder.get_file(file).map(|_| file.to_owned())?;
        Some(Origin::BuiltIn(Embedded { folder, name }))
    })
}

struct Layer {
    origin: Origin,
    document: Document,
    tree: Value,
    keys: Keys,
}

impl Layer {
    fn read(origin: Origin, document: Document) -> Result<Self> {
        let mut tree = document.parse()?;
        let keys = document.typed(&tree)?;
        for key in ["extends", "remove"] {
            overrides::remove(&mut tree, key);
        }
        Ok(Self {
            origin,
            document,
            tree,
            keys,
        })
    }

    fn is(&self, other: &Origin) -> bool {
        self.origin == *other
            || other
                .real_path()
                .is_some_and(|path| Some(path) == self.origin.real_path())
    }
}

/// The recipe, and then each that it extends.
fn layers(origin: &Origin, document: &Document, abilities: &Abilities) -> Result<Vec<Layer>> {
    let mut all = vec![Layer::read(origin.clone(), document.clone())?];
    while let Some(last) = all.last()
        && let Some(file) = &last.keys.extends
    {
        let refuse = |error: Error| Err(last.document.at(&["extends"], error));
        let Some(base) = base_of(&last.origin, file, abilities) else {
            let error = Error::request(format!("there is no recipe `{file}` to extend"));
            return refuse(error.help("name another file from this recipe's folder, or a built-in recipe that `rbuild -S .` lists"));
        };
        if all.iter().any(|layer| layer.is(&base)) {
            let names = Vec::from_iter(all.iter().map(|layer| layer.origin.file_name()));
            let circle = format!(
                "these recipes extend each other in a circle: {} -> {file}",
                names.join(" -> ")
            );
            return refuse(Error::request(circle).help("take `extends` out of one of them"));
        } else if all.len() > MAX_BASES {
            let error = Error::request(format!("a recipe can stand on up to {MAX_BASES} others"));
            return refuse(error.help("extend one that is nearer to the first"));
        } else if !file.to_lowercase().ends_with(".toml") {
            let error = Error::request("only a TOML recipe can be extended");
            return refuse(error.help("`rbuild convert` makes one of an easyconfig"));
        }
        let document = base.read()?;
        all.push(Layer::read(base, document)?);
    }
    Ok(all)
}

pub fn read(origin: &Origin, document: Document, abilities: &Abilities) -> Result<Whole> {
    let mut layers = layers(origin, &document, abilities)?;
    let origins = Vec::from_iter(layers.iter().map(|layer| layer.origin.clone()));
    let mut tree = Value::Object(Map::new());
    for layer in layers.iter_mut().rev() {
        anchor_folders(&mut layer.tree, &layer.origin, origin);
        lay_over(&mut tree, layer)?;
    }
    let bases = Vec::from_iter(layers.into_iter().skip(1).map(|layer| layer.document));
    let with = |tree: &Value| Document {
        merged: Some(
            Merged {
                bases: bases.clone(),
                tree: tree.clone(),
            }
            .into(),
        ),
        ..document.clone()
    };
    let has_programs = programs::fill_in(&mut tree, &origins, &with)?;
    Ok(Whole {
        document: if has_programs || !bases.is_empty() {
            with(&tree)
        } else {
            document
        },
        bases: origins[1..].into(),
        tree,
    })
}

/// A `folder` is named from the folder of the file that names it.
fn anchor_folders(tree: &mut Value, named_in: &Origin, recipe: &Origin) {
    let Some(file) = named_in
        .real_path()
        .filter(|_| named_in.folder() != recipe.folder())
    else {
        return;
    };
    for source in sources(tree) {
        if let Some(Value::String(folder)) = source.get_mut("folder") {
            *folder = files::parent(&file).join(&*folder).to_string_lossy().into();
        }
    }
}

fn sources(tree: &mut Value) -> impl Iterator<Item = &mut Map<String, Value>> {
    let listed = tree.get_mut("sources").and_then(Value::as_array_mut);
    listed
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
}

fn forget_release(source: &mut Map<String, Value>) {
    source.retain(|key, _| !OF_RELEASE.contains(&key.as_str()));
}

/// For a recipe that is tried at another version than it was written for.
pub fn forget_checksums(tree: &mut Value) {
    sources(tree).for_each(forget_release);
}

fn lay_over(tree: &mut Value, layer: &mut Layer) -> Result<()> {
    for (at, path) in layer.keys.remove.iter().enumerate() {
        let conditional = tree
            .get_mut("when")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        let under_conditions = conditional
            .map(|part| overrides::remove(part, path))
            .filter(|&found| found)
            .count();
        if !overrides::remove(tree, path) && under_conditions == 0 {
            let error = Error::request(format!(
                "the recipe that this extends has no `{path}` to remove"
            ));
            return Err(layer.document.at(&["remove", &at.to_string()], error));
        }
    }
    let mut own = layer.tree.take();
    if layer.keys.extends.is_none() {
        *tree = own;
        return Ok(());
    }
    if own
        .get("version")
        .is_some_and(|version| *version != tree["version"])
    {
        overrides::remove(tree, "deprecated");
        for source in sources(tree) {
            let address = format!("{:?}{:?}", source.get("url"), source.get("file"));
            if address.contains("{{") && address.contains("version") {
                forget_release(source);
            }
        }
        // The commit of the old release must not be built under the new one's name.
        sources(tree)
            .take(1)
            .for_each(|source| drop(source.shift_remove("commit")));
    }
    if let (Some(Value::Array(old)), Some(Value::Array(new))) =
        (tree.get_mut("sources"), own.get_mut("sources"))
    {
        merge_sources(old, std::mem::take(new));
    }
    [&mut *tree, &mut own]
        .into_iter()
        .for_each(spell_out_everywhere);
    overrides::merge(tree, own, Merge::AppendLists);
    Ok(())
}

fn spell_out_everywhere(tree: &mut Value) {
    spell_out_dependencies(tree);
    let variants = tree.get_mut("variants").and_then(Value::as_object_mut);
    variants
        .into_iter()
        .flat_map(Map::values_mut)
        .for_each(spell_out_dependencies);
}

/// Each entry changes the one at its position, and further ones are added.
fn merge_sources(old: &mut Vec<Value>, new: Vec<Value>) {
    for (at, entry) in new.into_iter().enumerate() {
        match old.get_mut(at) {
            Some(Value::Object(source)) if PLACES.iter().all(|key| entry.get(key).is_none()) => {
                if entry
                    .get("sha256")
                    .is_some_and(|sum| Some(sum) != source.get("sha256"))
                {
                    forget_release(source);
                }
                overrides::merge(&mut old[at], entry, Merge::AppendLists);
            }
            Some(source) => *source = entry,
            None => old.push(entry),
        }
    }
}
