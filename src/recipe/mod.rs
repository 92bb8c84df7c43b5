//! Recipes: finding them, and loading each into specs.
//!
//! A format is a module with two functions, `header` and `load`. TOML is in [`native`].

mod catalog;
mod native;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use include_dir::{Dir, include_dir};

pub use catalog::Catalog;
pub use native::schema;

use crate::document::Document;
use crate::error::Result;
use crate::files;
use crate::spec::{Name, Spec, Version};

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/easyconfigs");

/// Where a recipe is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    File(PathBuf),
    BuiltIn(String),
}

/// One recipe file: its plain spec, and one more for each variant.
#[derive(Debug)]
pub struct Recipe {
    pub origin: Origin,
    pub document: Document,
    pub plain: Arc<Spec>,
    pub variants: Vec<Arc<Spec>>,
}

/// What decides whether a recipe is worth loading.
#[derive(Debug)]
struct Header {
    /// Its own name, then the names that it provides.
    names: Vec<Name>,
    /// `None` when only loading can tell.
    version: Option<Version>,
}

impl Origin {
    pub fn file_name(&self) -> String {
        match self {
            Self::File(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Self::BuiltIn(name) => name.clone(),
        }
    }

    pub fn folder(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) => Some(files::parent(path).into()),
            Self::BuiltIn(_) => None,
        }
    }

    /// The bytes of a file beside the recipe.
    pub fn sibling(&self, name: &str) -> Option<Vec<u8>> {
        match self.folder() {
            Some(folder) => fs::read(folder.join(name)).ok(),
            None => BUILT_IN.get_file(name).map(|file| file.contents().to_vec()),
        }
    }

    fn read(&self) -> Result<Document> {
        match self {
            Self::File(path) => Document::read(path),
            Self::BuiltIn(name) => {
                let text = BUILT_IN.get_file(name).and_then(|file| file.contents_utf8());
                Ok(Document::new(self.to_string(), text.unwrap_or_default()))
            }
        }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => write!(f, "{}", path.display()),
            Self::BuiltIn(name) => write!(f, "{name} (built in)"),
        }
    }
}

impl Recipe {
    pub fn specs(&self) -> impl Iterator<Item = &Arc<Spec>> {
        [&self.plain].into_iter().chain(&self.variants)
    }

    pub fn variant(&self, name: &str) -> Option<&Arc<Spec>> {
        let is_named = |own: &str| own.eq_ignore_ascii_case(name);
        self.variants.iter().find(|spec| spec.variant.as_deref().is_some_and(is_named))
    }

    pub fn variant_names(&self) -> impl Iterator<Item = &str> {
        self.variants.iter().filter_map(|spec| spec.variant.as_deref())
    }
}

pub fn has_recipe_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("toml"))
}

#[cfg(test)]
pub fn load_document(
    document: Document,
    easyblocks: &rbuild_easyblocks::Registry,
) -> Result<Recipe> {
    native::load(Origin::BuiltIn(document.name.clone()), document, None, easyblocks)
}
