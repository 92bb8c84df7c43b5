//! `--inject-checksums`: fetches a recipe's files, and writes their SHA-256 sums into it.

use std::fs;
use std::path::Path;

use serde_json::json;
use toml_edit::{DocumentMut, Item, TableLike, value};

use super::Session;
use crate::error::{Error, OnPath, Result};
use crate::fetch::{self, Locator};
use crate::files;
use crate::recipe::{Catalog, Origin, Recipe, Tweak, easyconfig, load_text};
use crate::report::{self, print, print_aside};
use crate::spec::{Archive, Source};

/// A file's name and its sum.
type Sum = (String, String);

impl Session<'_> {
    pub(super) fn inject_checksums(&self) -> Result<()> {
        if self.args.tweak()? != Tweak::default() {
            return Err(Error::request("checksums go into a file, and --try-* makes none")
                .help("change the version in a copy of the recipe"));
        }
        let (mut catalog, mut done) = (Catalog::new(self.settings, self.easyblocks)?, Vec::new());
        catalog.site.needs_checksums = false;
        for recipe in catalog.open(&self.args.recipes, &Tweak::default())? {
            let Origin::File(path) = &recipe.origin else {
                return Err(Error::request(format!("{} cannot be changed", recipe.origin)));
            };
            let sums = self.sums(&recipe)?;
            let text = if recipe.origin.is_easyconfig() {
                with_list(&recipe, &sums)?
            } else {
                with_keys(&recipe, &sums)?
            };
            load_text(recipe.origin.clone(), &text, &catalog.site)?;
            if !self.args.dry_run && !sums.is_empty() {
                replace(path, &text)?;
            }
            if !self.args.wants_json() {
                sums.iter().for_each(|(file, sum)| print(format!("{sum}  {file}")));
            }
            done.push(json!({ "file": path.display().to_string(), "checksums": sums.into_iter().collect::<indexmap::IndexMap<_, _>>() }));
        }
        if self.args.wants_json() {
            print(json!({ "format": report::json::FORMAT, "recipes": done }));
        }
        Ok(())
    }

    /// Of the sources, then of the patches.
    fn sums(&self, recipe: &Recipe) -> Result<Vec<Sum>> {
        let (spec, locator) =
            (&recipe.plain, Locator::new(self.settings, &recipe.plain, &recipe.origin));
        let sources = spec.sources.iter().filter_map(|source| {
            if let Source::Archive(file) = source { Some(file.clone()) } else { None }
        });
        let all: Vec<Archive> = sources
            .chain(spec.patches.iter().map(|patch| locator.patch_as_download(patch)))
            .collect();
        if spec.parts().count() > 1
            || spec.sources.iter().any(Source::is_vendored_crate)
            || !spec.options["exts_list"].is_null()
            || !spec.overrides.is_empty()
        {
            return Err(Error::request(format!(
                "{}: rbuild cannot inject checksums where there are components, extensions, crates or overrides",
                recipe.origin
            )));
        }
        let mut sums = Vec::new();
        for archive in all {
            // Without --force, a checksum that is there has to hold, and stays true.
            let archive = if self.args.force {
                Archive { sha256: None, checksums: Vec::new(), ..archive }
            } else {
                archive
            };
            let fetched = fetch::fetch_file(
                &locator,
                &Archive { alternatives: Vec::new(), ..archive.clone() },
                &|file| print_aside(format!("download {file}")),
            );
            let advice = |error: Error| {
                if archive.accepted().is_empty() {
                    error
                } else {
                    error.help("if the file is right, --force replaces its checksum")
                }
            };
            sums.push((archive.local_name().into(), fetched.map_err(advice)?.sha256));
        }
        Ok(sums)
    }
}

fn with_list(recipe: &Recipe, sums: &[Sum]) -> Result<String> {
    let quoted = |name: &str| format!("'{}'", name.replace('\\', "\\\\").replace('\'', "\\'"));
    let statement = match sums {
        [(_, only)] => format!("checksums = ['{only}']"),
        _ => {
            sums.iter().fold("checksums = [\n".into(), |text: String, (file, sum)| {
                text + &format!("    {{{}: '{sum}'}},\n", quoted(file))
            }) + "]"
        }
    };
    let (mut text, place) = (recipe.document.text.clone(), easyconfig::place_of_checksums(recipe)?);
    if text[place.clone()].split('=').next().is_some_and(|target| target.ends_with('+')) {
        return Err(recipe.document.located(
            Error::request("the checksums are set in several statements").help("remove them first"),
            place,
        ));
    }
    text.replace_range(
        place.clone(),
        &format!("{}{statement}", if place.is_empty() { "\n" } else { "" }),
    );
    Ok(text)
}

fn with_keys(recipe: &Recipe, sums: &[Sum]) -> Result<String> {
    let mut document: DocumentMut =
        recipe.document.text.parse().on("read", Path::new(&recipe.document.name))?;
    let mut sums = sums.iter();
    let mut fill = |table: &mut dyn TableLike| {
        if let Some((_, sum)) = (!table.contains_key("git")).then(|| sums.next()).flatten() {
            table.insert("sha256", value(sum));
            table.remove("checksums");
        }
    };
    for key in ["sources", "patches"] {
        match document.get_mut(key) {
            Some(Item::ArrayOfTables(tables)) => tables.iter_mut().for_each(|table| fill(table)),
            Some(Item::Value(toml_edit::Value::Array(entries))) => {
                for entry in entries.iter_mut() {
                    if let Some(file) = entry.as_str() {
                        *entry = toml_edit::InlineTable::from_iter([("file", file)]).into();
                    }
                    entry.as_inline_table_mut().into_iter().for_each(|table| fill(table));
                }
            }
            _ => {}
        }
    }
    Ok(document.to_string())
}

/// Keeps the file's line ends and permissions, and its old text beside it.
fn replace(path: &Path, text: &str) -> Result<()> {
    let (path, old) = (path.canonicalize().on("find", path)?, fs::read(path).on("read", path)?);
    let text = if old.windows(2).any(|pair| pair == b"\r\n") {
        text.replace('\n', "\r\n")
    } else {
        text.into()
    };
    if old == text.as_bytes() {
        return Ok(());
    }
    let (backup, permissions) = (
        path.with_added_extension(format!("bak_{}", &files::sha256(&old)[..8])),
        path.metadata().on("read", &path)?.permissions(),
    );
    files::write_atomically(&backup, old)?;
    files::write_atomically(&path, text)?;
    print_aside(format!("wrote {}; the old text is in {}", path.display(), backup.display()));
    fs::set_permissions(&path, permissions).on("change", &path)
}
