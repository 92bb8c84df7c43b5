//! One folder of the search path, and the recipe files in it.

use std::path::{Path, PathBuf};

use rbuild_model::files;

use super::listing::{Depth, Filter, is_searched, list};
use super::{Abilities, Embedded, Origin};
use crate::parallel;

/// With this many folders of one letter, a folder is taken to be laid out as EasyBuild's.
const MIN_LETTERS: usize = 20;

pub struct SearchFolder {
    abilities: &'static Abilities,
    /// Without those under [`Self::letters`].
    pub origins: Vec<Origin>,
    /// Each holds a folder for each name, which is listed only when that name is sought.
    letters: Vec<PathBuf>,
}

/// The folder that EasyBuild files a name under.
pub fn letter_of(name: &str) -> String {
    name.get(..1)
        .unwrap_or_default()
        .to_lowercase()
        .replace(|c: char| c.is_ascii_digit(), "0")
}

impl SearchFolder {
    fn new(abilities: &'static Abilities) -> Self {
        Self {
            abilities,
            origins: Vec::new(),
            letters: Vec::new(),
        }
    }

    fn list(&self, folder: &Path, depth: Depth) -> Vec<Origin> {
        list(folder, depth, &|name| {
            self.abilities.has_recipe_extension(name)
        })
    }

    pub fn flat(folder: &Path, abilities: &'static Abilities) -> Self {
        let empty = Self::new(abilities);
        Self {
            origins: empty.list(folder, Depth::Flat),
            ..empty
        }
    }

    pub fn deep(folder: &Path, abilities: &'static Abilities) -> Self {
        let is_letter = |path: &PathBuf| path.file_name().is_some_and(|name| name.len() == 1);
        let mut entries = files::entries(folder);
        let empty = Self::new(abilities);
        entries.retain(|path| path.file_name().is_some_and(is_searched));
        let (letters, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_letter);
        if letters.len() < MIN_LETTERS {
            return Self {
                origins: empty.list(folder, Depth::Deep),
                ..empty
            };
        }
        let origins = others
            .iter()
            .flat_map(|path| empty.list(path, Depth::Deep))
            .collect();
        Self {
            origins,
            letters,
            ..empty
        }
    }

    pub fn built_in(abilities: &'static Abilities) -> Self {
        let folder = abilities.built_in_recipes;
        let names = folder
            .files()
            .map(|file| file.path().to_string_lossy().into_owned());
        let recipes = names.filter(|name| abilities.has_recipe_extension(name));
        let origins = recipes
            .map(|name| Origin::BuiltIn(Embedded { folder, name }))
            .collect();
        Self {
            origins,
            ..Self::new(abilities)
        }
    }

    pub fn on_disk(&self) -> Vec<Origin> {
        self.origins
            .iter()
            .filter(|origin| matches!(origin, Origin::File(_)))
            .cloned()
            .collect()
    }

    /// The recipes in the folder for this name.
    pub fn filed_under(&self, name: &str) -> Vec<Origin> {
        if self.letters.is_empty() {
            return Vec::new();
        }
        let letter = letter_of(name);
        let folder = self
            .letters
            .iter()
            .find(|folder| folder.file_name() == Some(letter.as_ref()));
        folder
            .map(|folder| self.list(&folder.join(name), Depth::Deep))
            .unwrap_or_default()
    }

    pub fn matching(&self, filter: Filter) -> Vec<Origin> {
        let is_wanted = |name: &str| self.abilities.has_recipe_extension(name) && filter(name);
        let filed = parallel::map(&self.letters, |folder| {
            list(folder, Depth::Deep, &is_wanted)
        });
        let loose = self
            .origins
            .iter()
            .filter(|origin| filter(&origin.file_name()));
        loose.cloned().chain(filed.into_iter().flatten()).collect()
    }
}
