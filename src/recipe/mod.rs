//! Recipes: finding them, and loading each into specs.
//!
//! Both formats end in a tree with TOML's keys, which [`file`] types and [`concrete`] turns into a
//! spec. [`native`] is TOML with its templates; [`easyconfig`] is EasyBuild's, read by [`python`].

mod catalog;
mod concrete;
pub mod easyconfig;
mod file;
mod index;
mod listing;
mod native;
mod overrides;
mod python;
mod shelf;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use rbuild_easyblocks::Registry;

pub use catalog::Catalog;
pub use native::schema;
pub use shelf::letter_of;

use crate::document::Document;
use crate::error::Result;
use crate::files;
use crate::settings::Settings;
use crate::spec::{Name, Spec, Toolchain, Version};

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
    pub tweak: Tweak,
}

/// What `--try-software-version` and `--try-toolchain` put in place of a recipe's own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Tweak {
    pub version: Option<Version>,
    /// The inner `None` is the system toolchain.
    pub toolchain: Option<Option<Toolchain>>,
    /// Variants to lay over the recipe together. The result is its last spec.
    pub variants: Vec<Name>,
}

/// What a recipe is read against.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub settings: &'a Settings,
    pub easyblocks: &'a Registry,
    /// False while the checksums are what is being found out.
    pub needs_checksums: bool,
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

    pub fn is_easyconfig(&self) -> bool {
        matches!(self, Self::File(path) if path.extension().is_some_and(|own| own.eq_ignore_ascii_case("eb")))
    }

    fn load(&self, site: &Site, tweak: &Tweak) -> Result<Recipe> {
        let load = if self.is_easyconfig() { easyconfig::load } else { native::load };
        load(self.clone(), self.read()?, site, tweak)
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

    pub fn variant_names(&self) -> impl Iterator<Item = &Name> {
        self.variants.iter().flat_map(|spec| &spec.variants)
    }
}

pub fn has_recipe_extension(name: &str) -> bool {
    let is_known =
        |extension: &str| ["toml", "eb"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    name.rsplit_once('.').is_some_and(|(_, extension)| is_known(extension))
}

/// Loads text as the file at `origin` would be.
pub fn load_text(origin: Origin, text: &str, site: &Site) -> Result<Recipe> {
    let load = if origin.is_easyconfig() { easyconfig::load } else { native::load };
    load(origin.clone(), Document::new(origin.to_string(), text), site, &Tweak::default())
}
