//! `convert` and `coverage`: the commands for a site's easyconfigs.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Session;
use crate::error::{Error, Result};
use crate::files;
use crate::plan::coverage;
use crate::recipe::{Catalog, easyconfig};
use crate::report::{self, Verbosity, print, print_aside};
use crate::settings::Settings;

impl Session<'_> {
    pub(super) fn convert(
        &self,
        recipes: &[PathBuf],
        output: Option<&Path>,
        force: bool,
    ) -> Result<()> {
        if recipes.len() > 1 && output.is_none() && !self.args.wants_json() {
            return Err(Error::request("several recipes cannot share standard output")
                .help("name a folder with --output"));
        }
        // The site's overrides go on applying to the converted recipe.
        let settings = Settings { overrides: Vec::new(), ..self.settings.clone() };
        let (mut catalog, mut converted) = (Catalog::new(&settings, self.easyblocks)?, Vec::new());
        for recipe in self.open(&mut catalog, recipes)? {
            let text = easyconfig::convert(&recipe, &catalog.site)?;
            let module = recipe.plain.module_name();
            let path = output
                .map(|folder| folder.join(format!("{}-{}.toml", module.name, module.version)));
            if let Some(path) = path.as_ref().filter(|path| files::is_present(path) && !force) {
                return Err(Error::request(format!("{} exists", path.display()))
                    .help("--force replaces it"));
            }
            converted.push((recipe, text, path));
        }
        for (recipe, text, path) in &converted {
            match path {
                Some(path) if !self.args.dry_run => {
                    files::write_atomically(path, text)?;
                    for patch in recipe.plain.parts().flat_map(|part| &part.patches) {
                        let copy = path.with_file_name(&*patch.file);
                        let bytes = recipe
                            .origin
                            .sibling(&patch.file)
                            .filter(|_| !files::is_present(&copy));
                        bytes.map_or(Ok(()), |bytes| files::write_atomically(&copy, bytes))?;
                    }
                    if self.args.verbosity() > Verbosity::Quiet {
                        print_aside(format!("wrote {}", path.display()));
                    }
                }
                _ if self.args.wants_json() => {}
                _ => print(text.trim_end()),
            }
        }
        if self.args.wants_json() {
            let entries = converted.iter().map(|(recipe, text, path)| {
                json!({ "file": recipe.origin.file_name(), "toml": text, "path": path.as_ref().map(|path| path.display().to_string()) })
            });
            print(
                json!({ "format": report::json::FORMAT, "recipes": entries.collect::<Vec<_>>() }),
            );
        }
        Ok(())
    }

    pub(super) fn coverage(&self, folders: &[PathBuf]) -> Result<()> {
        let mut settings = self.settings.clone();
        settings.robot_paths.splice(0..0, folders.iter().filter(|path| path.is_dir()).cloned());
        let folders = if folders.is_empty() { &settings.robot_paths } else { folders };
        let origins: Vec<_> = folders.iter().flat_map(|folder| Catalog::list(folder)).collect();
        if let Some(absent) = folders.iter().find(|folder| !folder.exists()) {
            return Err(Error::request(format!("there is no folder {}", absent.display())));
        } else if origins.is_empty() {
            return Err(Error::request("there is no recipe to look at")
                .help("name a folder of easyconfigs"));
        }
        let measured =
            coverage::measure(&origins, &Catalog::new(&settings, self.easyblocks)?, self.tree);
        if self.args.wants_json() {
            print(report::coverage::json(&measured));
        } else {
            report::coverage::text(&measured, self.args.verbosity() == Verbosity::Verbose);
        }
        Ok(())
    }
}
