//! `--inject-checksums`: fetches a recipe's files, and writes their SHA-256 sums into it.

use std::fs;
use std::path::Path;

use indexmap::IndexMap;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::Archive;
use rbuild_plan::recipe::{FileSum, Origin, Recipe, Tweak, load_text};
use rbuild_plan::sources::{ListedFile, Locator, listed_files};
use serde::Serialize;

use super::Workspace;
use crate::fetch;
use crate::output::{Answer, Verbosity, print, print_aside};

#[derive(Serialize)]
pub struct Injected {
    recipes: Vec<RecipeSums>,
}

#[derive(Serialize)]
struct RecipeSums {
    file: String,
    checksums: IndexMap<String, String>,
}

impl Answer for Injected {}

impl Answer for RecipeSums {
    fn print_text(&self, _: Verbosity) {
        self.checksums
            .iter()
            .for_each(|(file, sum)| print(format!("{sum}  {file}")));
    }
}

pub fn inject_checksums(ws: Workspace) -> Result<Injected> {
    let ws = &super::editing::for_editing(ws);
    if ws.asked.tweak != Tweak::default() {
        return Err(
            Error::request("checksums go into a file, and --try-* makes none")
                .help("`rbuild bump RECIPE VERSION` writes a recipe for another version"),
        );
    }
    let mut catalog = ws.catalog()?;
    let mut recipes = Vec::new();
    catalog.site.needs_checksums = false;
    for recipe in catalog.open(&ws.asked.recipes, &Tweak::default())? {
        let Origin::File(path) = &recipe.origin else {
            return Err(Error::request(format!(
                "{} cannot be changed",
                recipe.origin
            )));
        };
        let sums = sums(ws, &recipe)?;
        let text = ws
            .asked
            .abilities
            .format_of(&recipe.origin)
            .with_checksums(&recipe, &sums)?;
        load_text(recipe.origin.clone(), &text, &catalog.site)?;
        if !ws.asked.dry_run && !sums.is_empty() {
            replace(path, &text)?;
        }
        let checksums = sums.into_iter().map(|sum| (sum.file, sum.sha256)).collect();
        let done = RecipeSums {
            file: path.display().to_string(),
            checksums,
        };
        ws.asked.printer.show(&done);
        recipes.push(done);
    }
    Ok(Injected { recipes })
}

/// For each part, those of the sources and then of the patches.
fn sums(ws: &Workspace, recipe: &Recipe) -> Result<Vec<FileSum>> {
    let spec = &recipe.plain;
    if !spec.options["exts_list"].is_null() {
        let error = Error::request(format!(
            "{}: rbuild lacks the easyblock of its extensions",
            recipe.origin
        ));
        return Err(error.help("use `eb --inject-checksums`"));
    }
    let mut sums = Vec::new();
    for file in listed_files(recipe, &ws.settings) {
        // Without --force, a checksum that is there has to hold, and stays true.
        let checked = &file.archive;
        let unchecked = without_sums(&file.archive);
        let archive = if ws.asked.force { &unchecked } else { checked };
        let advice = |error: Error| match archive.accepted().is_empty() {
            true => error,
            false => error.help("if the file is right, --force replaces its checksum"),
        };
        sums.push(file.with_sum(sum_of(&file.locator, archive).map_err(advice)?));
    }
    Ok(sums)
}

pub(super) fn without_sums(archive: &Archive) -> Archive {
    Archive {
        sha256: None,
        checksums: Vec::new(),
        ..archive.clone()
    }
}

/// The checksum of the file itself, and never that of a repack.
pub(super) fn sum_of(locator: &Locator, archive: &Archive) -> Result<String> {
    let itself = Archive {
        alternatives: Vec::new(),
        ..archive.clone()
    };
    Ok(fetch::fetch_file(locator, &itself, &|file| {
        print_aside(format!("download {file}"))
    })?
    .sha256)
}

/// The sum that the recipe states, or else that of the file.
pub(super) fn known_sum(
    ListedFile {
        locator, archive, ..
    }: &ListedFile,
) -> Result<String> {
    archive
        .sha256
        .as_ref()
        .map_or_else(|| sum_of(locator, archive), |sum| Ok(sum.to_string()))
}

/// Keeps the file's line ends and permissions, and its old text beside it.
pub(super) fn replace(path: &Path, text: &str) -> Result<()> {
    let (path, old) = (
        path.canonicalize().on("find", path)?,
        fs::read(path).on("read", path)?,
    );
    let text = if old.windows(2).any(|pair| pair == b"\r\n") {
        text.replace('\n', "\r\n")
    } else {
        text.into()
    };
    if old == text.as_bytes() {
        return Ok(());
    }
    let backup = path.with_added_extension(format!("bak_{}", &files::sha256(&old)[..8]));
    let permissions = path.metadata().on("read", &path)?.permissions();
    files::write_atomically(&backup, old)?;
    files::write_atomically(&path, text)?;
    print_aside(format!(
        "wrote {}; the old text is in {}",
        path.display(),
        backup.display()
    ));
    fs::set_permissions(&path, permissions).on("change", &path)
}
