//! Recipes: finding them, and loading each into specs for the solver.
//!
//! The [`Catalog`] lists the search path and indexes it. A [`Format`] loads a file when the solver
//! asks for it. [`native`] is the TOML format, and other crates bring the others.

mod builder;
mod by_name;
mod catalog;
mod compilers;
mod format;
mod gaps;
mod index;
mod listing;
pub mod native;
pub mod overrides;
mod search_folder;

pub use builder::{Builder, Described, SITE_CODE, SiteCode, ToolCall, ToolReport, ToolTask};
pub use catalog::{Catalog, Loaded};
pub use format::{Abilities, FilePlace, FileSum, Format, Gap};
pub use gaps::gaps;
pub use search_folder::letter_of;

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use include_dir::Dir;
use rbuild_model::document::Document;
use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::spec::{Name, PackageRelease, Spec, Toolchain, Version};

use crate::settings::Settings;

/// Where a recipe is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    File(PathBuf),
    BuiltIn(Embedded),
}

/// A file in a folder that is part of the program.
#[derive(Debug, Clone)]
pub struct Embedded {
    folder: &'static Dir<'static>,
    name: String,
}

impl PartialEq for Embedded {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Embedded {}

impl std::hash::Hash for Embedded {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// One recipe file: its plain spec, and one more for each variant.
#[derive(Debug)]
pub struct Recipe {
    pub origin: Origin,
    pub document: Document,
    /// The recipes that it extends, the nearest first.
    pub bases: Vec<Origin>,
    pub plain: Arc<Spec>,
    pub variants: Vec<Arc<Spec>>,
    pub tweak: Tweak,
    pub warnings: Vec<String>,
    /// Only where it has several variants.
    combinations: Option<native::Combinations>,
    gaps_of_plain_parts: OnceLock<Vec<Gap>>,
}

/// What the `--try` flags put in place of a recipe's own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Tweak {
    pub version: Option<Version>,
    /// The inner `None` is the system toolchain.
    pub toolchain: Option<Option<Toolchain>>,
    /// Each `PARAMETER=VALUE` of `--try-amend`.
    pub amendments: Vec<(String, String)>,
    /// What `--try-update-deps` puts in place of the dependencies of these names.
    pub dependencies: Vec<PackageRelease>,
}

/// What a recipe is read against.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub settings: &'a Settings,
    pub abilities: &'static Abilities,
    /// False while the checksums are what is being found out.
    pub needs_checksums: bool,
    pub extensions: Extensions,
    /// For a toolchain whose name does not tell its compilers.
    pub catalog: Option<&'a Catalog<'a>>,
}

impl<'a> Site<'a> {
    pub fn new(settings: &'a Settings, abilities: &'static Abilities) -> Self {
        Self {
            settings,
            abilities,
            needs_checksums: true,
            extensions: Extensions::All,
            catalog: None,
        }
    }
}

/// Which extensions the spec of a package gets that is not installed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Extensions {
    #[default]
    All,
    /// One stands for all that differ from it only in their names, versions and checksums. That tells
    /// what the package needs and who builds it, but not what its inputs are.
    OneOfEachKind,
}

/// What decides whether a recipe is worth loading.
#[derive(Debug)]
pub struct Header {
    /// Its own name, then those that it provides. A version is `None` when only loading can tell.
    pub names: Vec<(Name, Option<Version>)>,
}

impl Origin {
    pub fn file_name(&self) -> String {
        match self {
            Self::File(path) => path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            Self::BuiltIn(file) => file.name.clone(),
        }
    }

    fn has_file_name(&self, name: &str) -> bool {
        match self {
            // The first test is the faster, and most paths fail it.
            Self::File(path) => {
                path.as_os_str()
                    .as_encoded_bytes()
                    .ends_with(name.as_bytes())
                    && path.file_name() == Some(name.as_ref())
            }
            Self::BuiltIn(file) => file.name == name,
        }
    }

    pub fn folder(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) => Some(files::parent(path).into()),
            Self::BuiltIn(_) => None,
        }
    }

    /// The file's path without links. `None` for a recipe that is built in.
    pub fn real_path(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) => path.canonicalize().ok(),
            Self::BuiltIn(_) => None,
        }
    }

    /// Whether it is the copy that an install has kept, or a copy of that.
    pub fn is_kept_copy(&self) -> bool {
        self.folder()
            .is_some_and(|folder| folder.ends_with(RECORDS))
    }

    /// The bytes of a file beside the recipe.
    pub fn sibling(&self, name: &str) -> Option<Vec<u8>> {
        match self {
            Self::File(path) => fs::read(files::parent(path).join(name)).ok(),
            Self::BuiltIn(built_in) => built_in
                .folder
                .get_file(name)
                .map(|file| file.contents().to_vec()),
        }
    }

    fn load(&self, site: &Site, tweak: &Tweak) -> Result<Recipe> {
        site.abilities
            .format_of(self)
            .load(self.clone(), self.read()?, site, tweak)
    }

    fn read(&self) -> Result<Document> {
        match self {
            Self::File(path) => Document::read(path),
            Self::BuiltIn(Embedded { folder, name }) => {
                let text = folder.get_file(name).and_then(|file| file.contents_utf8());
                Ok(Document::new(self.to_string(), text.unwrap_or_default()))
            }
        }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => write!(f, "{}", path.display()),
            Self::BuiltIn(file) => write!(f, "{} (built in)", file.name),
        }
    }
}

impl Recipe {
    /// One without variants.
    pub fn new(origin: Origin, document: Document, spec: Spec, tweak: Tweak) -> Self {
        Self {
            origin,
            document,
            bases: Vec::new(),
            plain: spec.into(),
            variants: Vec::new(),
            tweak,
            warnings: Vec::new(),
            combinations: None,
            gaps_of_plain_parts: OnceLock::new(),
        }
    }

    /// Where it is, and then where the recipes are that it extends. Its files may lie beside any of them.
    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        [&self.origin].into_iter().chain(&self.bases)
    }

    /// The bytes of a file beside it, or beside a recipe that it extends.
    pub fn sibling(&self, name: &str) -> Option<Vec<u8>> {
        self.origins().find_map(|origin| origin.sibling(name))
    }

    /// Without its tweak.
    pub fn as_written(&self, site: &Site) -> Result<Self> {
        self.origin.load(site, &Tweak::default())
    }

    /// The same recipe, with a text that needs no other file.
    pub fn standing_alone(&self) -> Self {
        let document = Document::new(self.document.name.clone(), &self.document.whole_text());
        Self {
            origin: self.origin.clone(),
            document,
            bases: self.bases.clone(),
            plain: self.plain.clone(),
            variants: self.variants.clone(),
            tweak: self.tweak.clone(),
            warnings: Vec::new(),
            combinations: None,
            gaps_of_plain_parts: OnceLock::new(),
        }
    }

    pub fn specs(&self) -> impl Iterator<Item = &Arc<Spec>> {
        [&self.plain].into_iter().chain(&self.variants)
    }

    pub fn variant_names(&self) -> impl Iterator<Item = &Name> {
        self.variants.iter().flat_map(|spec| &spec.variants)
    }
}

/// Loads text as the file at `origin` would be.
pub fn load_text(origin: Origin, text: &str, site: &Site) -> Result<Recipe> {
    let document = Document::new(origin.to_string(), text);
    site.abilities
        .format_of(&origin)
        .load(origin, document, site, &Tweak::default())
}
