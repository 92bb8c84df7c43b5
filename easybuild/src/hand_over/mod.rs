//! Handing a package to the site's own `eb`.
//!
//! `site_code` tells, without Python, which packages the site's hooks, blocks and options concern. For
//! such a package, and for one with a gap, the `reader` asks `eb` for the `description` that the plan uses.
//! `command` then has `eb` build it. Where the site's code only changes parameters or the module, rbuild
//! builds the package itself, and `eb` at most writes the module. Each time `bridge.py` runs inside `eb`.

mod command;
mod description;
mod pull_requests;
mod reader;
mod site_code;

pub use pull_requests::fetch_proposed;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rbuild_easyblocks::Run;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::{ModulePlace, Spec};
use rbuild_plan::recipe::{
    Builder, Described, Gap, Origin, Recipe, SITE_CODE, Site, SiteCode, ToolCall, Tweak,
};
use rbuild_plan::settings::Settings;

use crate::options;

pub struct EasyBuild {
    /// Gives a recipe's text with its `--try` flags applied.
    pub tweaked_text: fn(&Recipe) -> Result<String>,
    /// Reads an easyconfig without Python.
    pub read: fn(Origin, Document, &Site, &Tweak) -> Result<Recipe>,
}

impl Builder for EasyBuild {
    fn site_code(&self, settings: &Settings) -> SiteCode {
        site_code::whole(settings)
    }

    fn site_gaps(&self, spec: &Spec, site: &Site) -> Vec<Gap> {
        let mut gaps = site_code::concerning(spec, site);
        gaps.extend(site_code::scheme(
            site.settings,
            self.is_available(site.settings),
        ));
        gaps
    }

    fn is_available(&self, settings: &Settings) -> bool {
        settings.hand_over && command::program().is_some()
    }

    fn lacks_easyblock(&self, name: &str, settings: &Settings) -> bool {
        reader::lacks_easyblock(name, settings)
    }

    fn describe(
        &self,
        recipe: &Recipe,
        reasons: Vec<String>,
        search_path: &[PathBuf],
        settings: &Settings,
    ) -> Result<Described> {
        if let Some(why) = options::refusal(settings) {
            return Err(Error::request(why));
        }
        let folder = files::scratch()?;
        let search_path = [Vec::from_iter(recipe.origin.folder()), search_path.into()].concat();
        let search_path = Vec::from_iter(
            search_path
                .iter()
                .flat_map(|folder| std::path::absolute(Path::new(".").join(folder))),
        );
        let read = reader::describe(
            &self.recipe_file(recipe, folder.path())?,
            &search_path,
            settings,
        )?;
        let inputs = self.inputs(recipe, &read.patches, settings);
        let consultation =
            read.consultation(self.inputs(recipe, &[], settings), &search_path, settings)?;
        Ok(Described {
            consultation,
            ..read.into_spec(reasons, inputs, search_path)?
        })
    }

    fn amended(&self, recipe: &Recipe, amendments: &str, site: &Site) -> Result<Spec> {
        let text = (self.tweaked_text)(recipe)? + "\n" + amendments;
        let document = Document::new(recipe.document.name.clone(), &text);
        let amended = (self.read)(recipe.origin.clone(), document, site, &Tweak::default())?;
        Ok(Arc::unwrap_or_clone(amended.plain))
    }

    fn place(
        &self,
        spec: &Spec,
        search_path: &[PathBuf],
        settings: &Settings,
    ) -> Result<ModulePlace> {
        let folder = files::scratch()?;
        let module = spec.module_name();
        let file = folder
            .path()
            .join(format!("{}-{}.eb", module.name, module.version));
        files::write_unsynced(&file, description::stand_in(spec))?;
        Ok(reader::describe(&file, search_path, settings)?.place)
    }

    fn inputs(
        &self,
        recipe: &Recipe,
        patches: &[String],
        settings: &Settings,
    ) -> BTreeMap<String, String> {
        let text = (self.tweaked_text)(recipe).unwrap_or_default();
        let patches = patches
            .iter()
            .filter_map(|name| recipe.origin.sibling(name))
            .map(files::sha256);
        BTreeMap::from([
            (
                "easyconfig".into(),
                files::sha256(patches.fold(text, |all, sum| all + &sum)),
            ),
            (SITE_CODE.into(), self.site_code(settings).digest),
        ])
    }

    fn recipe_file(&self, recipe: &Recipe, folder: &Path) -> Result<PathBuf> {
        let text = (self.tweaked_text)(recipe)?;
        match &recipe.origin {
            // A site's hooks may look at the path.
            Origin::File(original)
                if fs::read(original).is_ok_and(|bytes| bytes == text.as_bytes()) =>
            {
                std::path::absolute(original).on("find", original)
            }
            origin => {
                let copy = folder.join(origin.file_name());
                files::write_unsynced(&copy, text).map(|()| copy)
            }
        }
    }

    fn command(&self, call: &ToolCall, settings: &Settings) -> Result<Run> {
        command::for_call(call, settings)
    }
}
