//! One folder of the search path, and the recipe files in it.

use std::path::{Path, PathBuf};

use super::listing::{ALL, Depth, Filter, is_searched, list};
use super::{BUILT_IN, Origin, has_recipe_extension};
use crate::{files, parallel};

/// With this many folders of one letter, a folder is taken to be laid out as EasyBuild's.
const MIN_LETTERS: usize = 20;

pub struct Shelf {
    /// Without those under [`Self::letters`].
    pub origins: Vec<Origin>,
    /// Each holds a folder for each name, which is listed only when that name is sought.
    letters: Vec<PathBuf>,
}

/// The folder that EasyBuild files a name under.
pub fn letter_of(name: &str) -> String {
    name.get(..1).unwrap_or_default().to_lowercase().replace(|c: char| c.is_ascii_digit(), "0")
}

impl Shelf {
    pub fn flat(folder: &Path) -> Self {
        Self { origins: list(folder, Depth::Flat, ALL), letters: Vec::new() }
    }

    pub fn deep(folder: &Path) -> Self {
        let is_letter = |path: &PathBuf| path.file_name().is_some_and(|name| name.len() == 1);
        let mut entries = files::entries(folder);
        entries.retain(|path| path.file_name().is_some_and(is_searched));
        let (letters, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_letter);
        if letters.len() < MIN_LETTERS {
            return Self { origins: list(folder, Depth::Deep, ALL), letters: Vec::new() };
        }
        Self {
            origins: others.iter().flat_map(|path| list(path, Depth::Deep, ALL)).collect(),
            letters,
        }
    }

    pub fn built_in() -> Self {
        let names = BUILT_IN.files().map(|file| file.path().to_string_lossy().into_owned());
        let origins =
            names.filter(|name| has_recipe_extension(name)).map(Origin::BuiltIn).collect();
        Self { origins, letters: Vec::new() }
    }

    /// Those in the folder for this name.
    pub fn filed_under(&self, name: &str) -> Vec<Origin> {
        let letter = letter_of(name);
        let folder = self.letters.iter().find(|folder| folder.ends_with(&letter));
        folder.map(|folder| list(&folder.join(name), Depth::Deep, ALL)).unwrap_or_default()
    }

    pub fn matching(&self, filter: Filter) -> Vec<Origin> {
        let filed = parallel::map(&self.letters, |folder| list(folder, Depth::Deep, filter));
        let loose = self.origins.iter().filter(|origin| filter(&origin.file_name()));
        loose.cloned().chain(filed.into_iter().flatten()).collect()
    }
}
