//! EasyBuild's format. A file is evaluated to its parameters, which are translated into the tree
//! that a TOML recipe would give. `rbuild convert` prints that tree with its templates kept.

mod build;
mod constants;
mod convert;
mod defaults;
mod dependencies;
mod files;
mod module;
mod parameters;
mod parts;
mod template_values;
mod templates;
mod translate;

use std::ops::Range;
use std::sync::Arc;

pub use convert::convert;

use super::{Origin, Recipe, Site, Tweak, concrete, native, overrides};
use crate::document::Document;
use crate::error::{Error, Result};
use parameters::Parameters;
use templates::Output;

pub fn load(origin: Origin, document: Document, site: &Site, tweak: &Tweak) -> Result<Recipe> {
    let parameters = Parameters::read(&origin, &document, tweak)?;
    let tree = translate::recipe(&parameters, site.easyblocks, Output::Values)?;
    if !overrides::matching(site, &tree).is_empty() {
        let tree = translate::recipe(&parameters, site.easyblocks, Output::Tera)?;
        let loaded = native::load_tree(origin.clone(), document.clone(), tree, site, tweak);
        // The place would be one in TOML.
        return loaded.map_err(|error| Error { location: None, ..error.about(origin) });
    }
    // Moving the values is much faster, but loses the path to a bad one.
    let file = serde_json::from_value(tree).or_else(|_| {
        let tree = translate::recipe(&parameters, site.easyblocks, Output::Values)?;
        serde_path_to_error::deserialize(&tree).map_err(|cause| parameters.type_error(&cause))
    })?;
    let plain = Arc::new(concrete::spec(file, Vec::new(), None));
    Ok(Recipe { origin, document, plain, variants: Vec::new(), tweak: tweak.clone() })
}

/// The statement that sets `checksums`, or else the empty place where one belongs.
pub fn place_of_checksums(recipe: &Recipe) -> Result<Range<usize>> {
    let parameters = Parameters::read(&recipe.origin, &recipe.document, &Tweak::default())?;
    let text = &recipe.document.text;
    let ends =
        ["sources", "patches", "postinstallpatches"].map(|name| Some(parameters.span(name)?.end));
    let last = ends.into_iter().flatten().max().unwrap_or(text.len());
    let line_end = text[last..].find('\n').map_or(text.len(), |at| last + at);
    Ok(parameters.span("checksums").unwrap_or(line_end..line_end))
}
