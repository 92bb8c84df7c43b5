//! What a recipe gives, as far as that shows without loading it.

use rbuild_model::document::Document;
use rbuild_model::recipe_file::Provision;
use rbuild_model::spec::{Name, Version};
use toml::de::{DeTable, DeValue};

use super::extending::{MAX_BASES, base_of};
use crate::recipe::{Abilities, Header, Origin};

/// What the files of a recipe have said so far, from the nearest on.
#[derive(Default)]
struct Said {
    name: Option<Name>,
    version: Option<Version>,
    has_build: bool,
    /// Whatever any variant or condition may add.
    provides: Vec<Provision>,
}

impl Said {
    /// Returns the name of the file that this one extends, if any. `None` for a file that is no TOML.
    fn add(&mut self, document: &Document) -> Option<Option<String>> {
        // Every file on the robot path comes here, so little is copied out of the text.
        let tree = DeValue::Table(DeTable::parse(&document.text).ok()?.into_inner());
        let get = |key: &str| Some(tree.get(key)?.get_ref());
        let text = |key: &str| get(key)?.as_str();
        self.has_build |= get("easyblock").or(get("sources")).is_some();
        self.name = self.name.take().or_else(|| text("name")?.parse().ok());
        self.version = self
            .version
            .take()
            .or_else(|| text("version")?.parse().ok());

        let variants = get("variants")
            .and_then(DeValue::as_table)
            .into_iter()
            .flatten();
        let conditional = get("when")
            .and_then(DeValue::as_array)
            .into_iter()
            .flatten();
        let layers = variants.map(|(_, layer)| layer).chain(conditional);
        let layers = [&tree]
            .into_iter()
            .chain(layers.map(|layer| layer.get_ref()));
        let listed = layers.filter_map(|layer| layer.get("provides")?.get_ref().as_array());
        self.provides.extend(
            listed
                .flatten()
                .filter_map(|name| name.get_ref().as_str()?.parse().ok()),
        );
        Some(text("extends").map(String::from))
    }
}

pub fn header(origin: &Origin, document: &Document, abilities: &Abilities) -> Option<Header> {
    let mut said = Said::default();
    let mut extends = said.add(document)?;
    let is_extending = extends.is_some();
    let mut origin = origin.clone();
    for _ in 0..MAX_BASES {
        let Some(file) = extends.take() else { break };
        let base = base_of(&origin, &file, abilities);
        let read = base.and_then(|base| Some((said.add(&base.read().ok()?)?, base)));
        match read {
            Some(next) => (extends, origin) = next,
            None => break,
        }
    }
    let Some(name) = said.name.filter(|_| said.has_build || is_extending) else {
        // It is a recipe, though a broken one.
        return is_extending.then(|| Header { names: Vec::new() });
    };
    let provided = said.provides.into_iter();
    let provided = provided.map(|one| (one.name, one.version.or(said.version.clone())));
    let names = indexmap::IndexSet::<_>::from_iter(
        [(name, said.version.clone())].into_iter().chain(provided),
    );
    Some(Header {
        names: names.into_iter().collect(),
    })
}
