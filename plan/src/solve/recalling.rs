//! An install is judged and rebuilt under the flags that it was built with, unless they are given anew.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rbuild_model::error::Result;
use rbuild_model::receipt::{Flags, Receipt, Request};
use rbuild_model::spec::{Dialect, ModuleName, Range, Source, Spec};

use super::candidates::Solver;
use super::inferring::Inference;
use crate::recipe::{Origin, Recipe, Tweak};
use crate::settings::Settings;

/// What a package takes over from the request that made its install.
#[derive(Clone, Default)]
pub struct Recalled {
    pub request: Request,
    /// `None` where they are those of the run.
    pub settings: Option<Arc<Settings>>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub by_module: HashMap<ModuleName, Recalled>,
    /// Most installs of a tree have had the same flags.
    by_flags: HashMap<Flags, Option<Arc<Settings>>>,
    inference: Inference,
    /// The modules that a lock file pins.
    locked: HashSet<String>,
}

/// The settings whose effects a lock file pins.
const LOCKED_FLAGS: [&str; 4] = ["filter-deps", "hooks", "keep-env", "easybuild-options"];

/// `--try-software-version` drops the checksums, which each download of a recipe's own version has.
fn was_tried_at_version(built: &Spec) -> bool {
    matches!(built.sources.first(), Some(Source::Archive(archive)) if !archive.urls.is_empty() && archive.accepted().is_empty())
}

impl Solver<'_> {
    /// Has the package take only this run's flags.
    pub fn forget_flags_of(&mut self, module: ModuleName) {
        self.memory.by_module.insert(module, Recalled::default());
    }

    /// Has these modules forget all of their requests that could go against a lock file.
    pub fn hold_to_lock(&mut self, modules: HashSet<String>) {
        self.memory.locked = modules;
    }

    /// The package's own settings, if it has any.
    pub(super) fn settings_of(&self, spec: &Spec) -> Option<Arc<Settings>> {
        let known = &self.memory.by_module;
        (!known.is_empty()).then(|| known.get(&spec.module_name())?.settings.clone())?
    }

    pub(super) fn recall(&mut self, installed: &Receipt) -> Result<()> {
        let module = installed.spec.module_name();
        if self.policy.ignores_installs || self.memory.by_module.contains_key(&module) {
            return Ok(());
        }
        let mut request = self.tree.request_of(installed)?;
        for (name, value) in self
            .memory
            .inference
            .flags_of(installed, &self.tree, self.settings)
        {
            request.flags.entry(name).or_insert(value);
        }
        if self.memory.locked.contains(&module.to_string()) {
            request
                .flags
                .retain(|name, _| !LOCKED_FLAGS.contains(&name.as_str()));
            request.amendments.clear();
            request.dependencies.clear();
        }
        self.remember(module, request)
    }

    fn remember(&mut self, module: ModuleName, request: Request) -> Result<()> {
        let settings = match self.memory.by_flags.get(&request.flags) {
            Some(known) => known.clone(),
            None => {
                let recalled = self.settings.recalling(&request.flags).map_err(|error| {
                    let help = format!(
                        "it was built with {}; --forget-flags does without them",
                        request.words().join(" ")
                    );
                    error.about(&module).help(help)
                })?;
                recalled.map(Arc::new)
            }
        };
        self.memory
            .by_flags
            .insert(request.flags.clone(), settings.clone());
        self.memory
            .by_module
            .insert(module, Recalled { request, settings });
        Ok(())
    }

    /// Today's spec of an install that no recipe on the search path gives as it stands. It may have
    /// several variants, another toolchain or version, or a recipe that was named by its path.
    pub fn recipe_of_install(
        &mut self,
        installed: &Receipt,
    ) -> Result<Option<(Arc<Spec>, Arc<Recipe>)>> {
        let built = &installed.spec;
        if let Some(found) = self.vary_like(built)? {
            return Ok(Some(found));
        }
        let request = installed.request.clone().unwrap_or_default();
        let named = request
            .recipe
            .filter(|file| file.is_file())
            .map(Origin::File);
        // Easyconfigs of one version differ from toolchain to toolchain, so none can stand for another.
        let of_version = self
            .catalog
            .providers(&built.name, &Range::exactly(built.version.clone()));
        let for_any_toolchain = of_version.into_iter().flatten().filter(|recipe| {
            [built, &recipe.plain]
                .iter()
                .all(|spec| spec.dialect == Dialect::Native)
        });
        let origins = named
            .into_iter()
            .chain(for_any_toolchain.map(|recipe| recipe.origin.clone()));
        let variants = built.variants.iter().cloned().collect();
        for origin in Vec::from_iter(origins.filter(|origin| !origin.is_kept_copy())) {
            // A fault in it must not stop a run that only uses the install.
            let Ok(as_written) = self.catalog.load(&origin, &Tweak::default()) else {
                continue;
            };
            let plain = &as_written.plain;
            let tweak = Tweak {
                version: (plain.version != built.version).then(|| built.version.clone()),
                toolchain: (plain.toolchain != built.toolchain).then(|| built.toolchain.clone()),
                amendments: self
                    .tree
                    .request_of(installed)
                    .map(|exact| exact.amendments)
                    .unwrap_or_default(),
                dependencies: request.dependencies.clone(),
            };
            // The file may have gone on to another release since.
            if tweak.version.is_some() && !was_tried_at_version(built) {
                continue;
            }
            let Ok(recipe) = self.catalog.load(&origin, &tweak) else {
                continue;
            };
            let spec = self.vary(&recipe, &built.carried, &variants)?;
            if spec.module_name() == built.module_name() {
                return Ok(Some((spec, recipe)));
            }
        }
        Ok(None)
    }

    /// The recipe with its install's `--try-amend` flags, and with what `--try-update-deps` chose for that.
    /// A kept copy has them in its text.
    pub(super) fn amended(
        &self,
        spec: &Arc<Spec>,
        recipe: &Arc<Recipe>,
    ) -> Result<(Arc<Spec>, Arc<Recipe>)> {
        let format = self.catalog.site.abilities.format_of(&recipe.origin);
        let takes_tweaks = format.builder().is_some() && !recipe.origin.is_kept_copy();
        let mut tweak = recipe.tweak.clone();
        let recalled = self.memory.by_module.get(&spec.module_name());
        if let Some(Recalled { request, .. }) = recalled.filter(|_| takes_tweaks) {
            if tweak.amendments.is_empty() {
                tweak.amendments.clone_from(&request.amendments);
            }
            if tweak.dependencies.is_empty() && tweak.toolchain.is_some() {
                tweak.dependencies.clone_from(&request.dependencies);
            }
        }
        if tweak != recipe.tweak {
            let amended = self.catalog.load(&recipe.origin, &tweak)?;
            // `develop --source` and `bench` change a spec after it is loaded, and give it another name.
            if amended.plain.module_name() == spec.module_name() {
                return Ok((amended.plain.clone(), amended));
            }
        }
        Ok((spec.clone(), recipe.clone()))
    }
}
