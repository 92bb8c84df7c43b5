//! One folder of the search path, and the recipe files in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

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

fn is_searched(name: &OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".") && name != "__archive__"
}

pub fn list_folder(folder: &Path, depth: usize) -> Vec<Origin> {
    // Within one folder, whole paths sort as their names do, and need not be taken apart.
    let walk = WalkDir::new(folder).max_depth(depth).follow_links(true);
    let walk = walk.sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
    let found =
        walk.into_iter().filter_entry(|entry| entry.depth() == 0 || is_searched(entry.file_name()));
    let recipes = found.flatten().filter(|entry| {
        entry.file_type().is_file() && has_recipe_extension(&entry.path().to_string_lossy())
    });
    let is_here = folder.starts_with(".");
    recipes
        .map(|entry| match is_here {
            true => Origin::File(entry.path().strip_prefix(".").unwrap_or(entry.path()).into()),
            false => Origin::File(entry.into_path()),
        })
        .collect()
}

impl Shelf {
    pub fn flat(folder: &Path) -> Self {
        Self { origins: list_folder(folder, 1), letters: Vec::new() }
    }

    pub fn deep(folder: &Path) -> Self {
        let is_letter = |path: &PathBuf| path.file_name().is_some_and(|name| name.len() == 1);
        let mut entries = files::entries(folder);
        entries.retain(|path| path.file_name().is_some_and(is_searched));
        let (letters, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_letter);
        if letters.len() < MIN_LETTERS {
            return Self { origins: list_folder(folder, usize::MAX), letters: Vec::new() };
        }
        Self {
            origins: others.iter().flat_map(|path| list_folder(path, usize::MAX)).collect(),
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
        folder.map(|folder| list_folder(&folder.join(name), usize::MAX)).unwrap_or_default()
    }

    pub fn all(&self) -> Vec<Origin> {
        let filed = parallel::map(&self.letters, |folder| list_folder(folder, usize::MAX));
        self.origins.iter().cloned().chain(filed.into_iter().flatten()).collect()
    }
}
