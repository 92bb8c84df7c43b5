//! EasyBuild's format. A file is evaluated to its parameters, which are translated into the tree
//! that a TOML recipe would give. `rbuild convert` prints that tree with its templates kept.

mod build;
mod checksums;
mod comments;
mod constants;
mod convert;
mod defaults;
mod dependencies;
mod files;
mod gaps;
mod module;
mod parameters;
mod parts;
mod template_values;
mod templates;
mod translate;
mod tweaks;
mod updates;

pub use convert::convert;

use std::path::Path;

use rbuild_easyblocks::Registry;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::files::parent;
use rbuild_model::recipe_file::into_spec;
use rbuild_model::spec::Dialect;
use rbuild_model::spec::PartId;
use rbuild_model::spec::{EASYBUILD, Spec};
use rbuild_plan::recipe::{
    Builder, Extensions, FileSum, Format, Gap, Origin, Recipe, Site, Tweak, native, overrides,
};
use serde_json::json;

use crate::hand_over::EasyBuild;
use parameters::Parameters;
use templates::Output;

static TOOL: EasyBuild = EasyBuild {
    tweaked_text: tweaks::text,
    read,
};

pub struct Easyconfigs;

impl Format for Easyconfigs {
    fn extension(&self) -> &'static str {
        "eb"
    }

    /// `NAME-VERSION`, also for `NAME/VERSION.eb`.
    fn module_by_path(&self, path: &Path) -> Option<String> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let folder = parent(path)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let is_version = stem.split('-').next().is_some_and(|first| {
            first.starts_with(|c: char| c.is_ascii_digit()) && first.contains('.')
        });
        Some(if is_version && !stem.starts_with(&*folder) {
            format!("{folder}-{stem}")
        } else {
            stem.into()
        })
    }

    fn load(
        &self,
        origin: Origin,
        document: Document,
        site: &Site,
        tweak: &Tweak,
    ) -> Result<Recipe> {
        let error = match read(origin.clone(), document.clone(), site, tweak) {
            Err(error) if TOOL.is_available(site.settings) => error,
            read => return read,
        };
        // Only its text counts, until EasyBuild has read it.
        let unread = json!({ "name": "unread", "version": "0", "easyblock": EASYBUILD });
        let unread = serde_json::from_value(unread).map_err(|_| error.clone())?;
        let mut recipe = Recipe::new(
            origin,
            document,
            into_spec(unread, Dialect::EasyBuild, Vec::new(), None),
            tweak.clone(),
        );
        let reasons = vec![format!("a way to read it ({})", error.message)];
        let described = TOOL.describe(&recipe, reasons, &site.settings.robot_paths, site.settings);
        recipe.plain = described.map_err(|_| error)?.spec.into();
        Ok(recipe)
    }

    fn builder(&self) -> Option<&'static dyn Builder> {
        Some(&TOOL)
    }

    fn with_checksums(&self, recipe: &Recipe, sums: &[FileSum]) -> Result<String> {
        checksums::with_list(recipe, sums)
    }

    fn tweaked(&self, recipe: &Recipe) -> Result<String> {
        tweaks::assigned(recipe)
    }

    fn with_patch(&self, recipe: &Recipe, file: &str) -> Result<String> {
        tweaks::with_patch(recipe, file)
    }

    fn easyblocks(&self) -> Registry {
        crate::blocks::register(Registry::default())
    }

    fn gaps(&self, spec: &Spec, alike: &[PartId], easyblocks: &Registry) -> Vec<Gap> {
        gaps::of_parts(spec, alike, easyblocks)
    }
}

/// Without Python.
fn read(origin: Origin, document: Document, site: &Site, tweak: &Tweak) -> Result<Recipe> {
    let parameters =
        Parameters::read(&origin, &document, tweak)?.with_external_modules(site.settings);
    let easyblocks = &site.abilities.easyblocks;
    let translated = |output| translate::recipe(&parameters, easyblocks, output);
    let spec_of = |file| into_spec(file, Dialect::EasyBuild, Vec::new(), None);
    // Moving the values is much faster, but loses the path to a bad one.
    let if_sound = |tree| serde_json::from_value(tree).ok().map(spec_of);
    let is_new = |name: &str| !site.settings.software.join(name).exists();
    let wanted = match site.extensions {
        Extensions::OneOfEachKind if is_new(parameters.required("name")?) => site.extensions,
        _ => Extensions::All,
    };
    let (tree, extensions) =
        translate::package(&parameters, easyblocks, Output::Values, wanted, &if_sound)?;
    if !overrides::matching(site, &tree).is_empty() {
        let tree = translated(Output::Tera)?;
        let loaded = native::load_tree(origin.clone(), document.clone(), tree, site, tweak);
        // The place would be one in TOML.
        return loaded.map_err(|error| Error {
            location: None,
            ..error.about(origin)
        });
    }
    let spec = match if_sound(tree) {
        Some(spec) if extensions.iter().all(Option::is_some) => Spec {
            extensions: extensions.into_iter().map_while(|spec| spec).collect(),
            ..spec
        },
        _ => serde_path_to_error::deserialize(&translated(Output::Values)?)
            .map(spec_of)
            .map_err(|cause| parameters.type_error(&cause))?,
    };
    Ok(Recipe::new(origin, document, spec, tweak.clone()))
}
