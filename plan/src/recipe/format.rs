//! What a recipe format has to provide, and all that the program brings to the planner.

use std::path::Path;

use include_dir::Dir;
use rbuild_easyblocks::Registry;
use rbuild_model::document::Document;
use rbuild_model::error::Result;
use rbuild_model::spec::Name;
use rbuild_model::spec::PartId;
use rbuild_model::spec::Spec;

use super::native::Toml;
use super::{Builder, Header, Origin, Recipe, Site, Tweak};

pub trait Format: Sync {
    /// The ending of its files' names, without the dot.
    fn extension(&self) -> &'static str;

    /// `NAME-VERSION` of the module, where a file's path tells it. Such a file is read only when
    /// that module is wanted.
    fn module_by_path(&self, _: &Path) -> Option<String> {
        None
    }

    /// What any other file gives. `None` for one that is no recipe.
    fn header(&self, _: &Origin, _: &Document, _: &Abilities) -> Option<Header> {
        None
    }

    fn load(
        &self,
        origin: Origin,
        document: Document,
        site: &Site,
        tweak: &Tweak,
    ) -> Result<Recipe>;

    /// The recipe's text with these sums, which are those of its sources and then of its patches.
    fn with_checksums(&self, recipe: &Recipe, sums: &[FileSum]) -> Result<String>;

    /// The recipe's text with the values of its tweak written in. Its checksums stay as they are.
    fn tweaked(&self, recipe: &Recipe) -> Result<String>;

    /// The recipe's text with one more patch at the end, whose paths have one folder too many.
    fn with_patch(&self, recipe: &Recipe, file: &str) -> Result<String>;

    /// The blocks that only its recipes name.
    fn easyblocks(&self) -> Registry {
        Registry::default()
    }

    fn builder(&self) -> Option<&'static dyn Builder> {
        None
    }

    /// What one of those blocks lacks for some parts of `spec` that have the same options. Empty for
    /// parts with any other block.
    fn gaps(&self, _spec: &Spec, _alike: &[PartId], _: &Registry) -> Vec<Gap> {
        Vec::new()
    }
}

pub struct FileSum {
    pub place: FilePlace,
    pub file: String,
    pub sha256: String,
}

/// Where a recipe lists a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FilePlace {
    /// The one that adds it.
    pub variant: Option<Name>,
    /// The position among [`Spec::parts`] of the one that has the file.
    pub part: usize,
    pub is_patch: bool,
    /// How many entries follow it in its list. A variant's come last.
    pub from_end: usize,
}

/// Something that a recipe asks for and this rbuild does not have.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gap {
    Easyblock(String),
    Parameter(String),
    /// Code or an option of the site's. The format's tool can tell whether it leaves the build to rbuild.
    ToAskAbout(String),
    /// Why the format's tool cannot step in either, as a sentence.
    Refusal(String),
    Other(String),
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Easyblock(name) => write!(f, "the easyblock {name}"),
            Self::Parameter(name) => write!(f, "the parameter `{name}`"),
            Self::Refusal(why) => write!(f, "a way to build it, because {why}"),
            Self::ToAskAbout(what) | Self::Other(what) => f.write_str(what),
        }
    }
}

/// What this rbuild can read, build and do.
pub struct Abilities {
    pub easyblocks: Registry,
    /// The recipe formats beside TOML.
    pub formats: &'static [&'static dyn Format],
    pub built_in_recipes: &'static Dir<'static>,
}

impl Abilities {
    fn format_by_name(&self, file: &[u8]) -> Option<&'static dyn Format> {
        let extension = &file[file.iter().rposition(|&byte| byte == b'.')? + 1..];
        let mut all = self.formats.iter().copied().chain([&Toml as &dyn Format]);
        all.find(|format| extension.eq_ignore_ascii_case(format.extension().as_bytes()))
    }

    /// A file with an unknown ending is read as TOML.
    pub fn format_of(&self, origin: &Origin) -> &'static dyn Format {
        let name = match origin {
            Origin::File(path) => path.as_os_str().as_encoded_bytes(),
            Origin::BuiltIn(file) => file.name.as_bytes(),
        };
        self.format_by_name(name).unwrap_or(&Toml)
    }

    pub fn builder(&self) -> Option<&'static dyn Builder> {
        self.formats.iter().find_map(|format| format.builder())
    }

    pub fn has_recipe_extension(&self, file: &str) -> bool {
        self.format_by_name(file.as_bytes()).is_some()
    }
}
