//! Packages that another tool has to build. Their part of the graph is as that tool reads it.

use std::sync::Arc;

use rbuild_model::receipt::Receipt;
use rbuild_model::spec::{ModulePlace, Spec};

use super::candidates::Solver;
use crate::naming::Scheme;
use crate::recipe::{Recipe, Site, gaps};

/// A module's place, and the folders in which what it loads may be.
pub struct KnownPlace {
    pub place: ModulePlace,
    pub in_sight: Vec<String>,
}

fn with_gap(spec: &Spec, gap: String) -> Arc<Spec> {
    Spec {
        refusal: Some(gap),
        hand_over: None,
        ..spec.clone()
    }
    .into()
}

impl Solver<'_> {
    /// The spec to build: the same one, unless the tool is needed. What the tool refuses becomes a
    /// gap, which counts only if the package is chosen.
    pub fn to_build(&mut self, spec: &Arc<Spec>, recipe: &Recipe) -> Arc<Spec> {
        let recalled = self.settings_of(spec);
        let settings = recalled.as_deref().unwrap_or(self.settings);
        let site = Site {
            settings,
            ..self.catalog.site
        };
        let Some(tool) = site
            .abilities
            .builder()
            .filter(|tool| tool.is_available(settings))
        else {
            return spec.clone();
        };
        let is_its_own =
            site.abilities.format_of(&recipe.origin).builder().is_some() && !spec.is_alias();
        let mut reasons = match &spec.hand_over {
            Some(earlier) => earlier.reasons.clone(),
            None if is_its_own => gaps(spec, &site).iter().map(ToString::to_string).collect(),
            None => Vec::new(),
        };
        if reasons.is_empty() && settings.module_naming_scheme != Scheme::OfSite {
            return spec.clone();
        }
        let search_path = self.catalog.search_path();
        let needs_only_name = reasons.is_empty();
        if needs_only_name && is_its_own {
            reasons.push(format!(
                "the levels of the naming scheme {}",
                settings.scheme_name()
            ));
        } else if needs_only_name {
            return match tool.place(spec, &search_path, settings) {
                Ok(place) => {
                    self.note_places(vec![(spec.module_name(), place)]);
                    spec.clone()
                }
                Err(error) => with_gap(
                    spec,
                    format!("a name for its module, because {}", error.message),
                ),
            };
        }
        match tool.describe(recipe, reasons, &search_path, settings) {
            Ok(mut described) => {
                let of_package = described
                    .spec
                    .hand_over
                    .iter()
                    .map(|hand_over| hand_over.place.clone());
                described
                    .places
                    .extend(of_package.map(|place| (described.spec.module_name(), place)));
                self.note_places(described.places);
                match needs_only_name && described.has_plain_place {
                    true => spec.clone(),
                    false => described.spec.into(),
                }
            }
            Err(error) => with_gap(
                spec,
                format!("a way to hand it over, because {}", error.message),
            ),
        }
    }

    /// They are those of one package and its dependencies.
    fn note_places(&mut self, places: Vec<(rbuild_model::spec::ModuleName, ModulePlace)>) {
        let folders = places
            .iter()
            .flat_map(|(_, place)| [&place.folder].into_iter().chain(&place.start));
        let in_sight = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(folders.cloned()));
        for (module, place) in places {
            self.places.entry(module).or_insert(KnownPlace {
                place,
                in_sight: in_sight.clone(),
            });
        }
    }

    /// What to compare an install with. The tool is asked again only for another naming scheme.
    pub(super) fn current(
        &mut self,
        spec: &Arc<Spec>,
        recipe: &Recipe,
        built: &Receipt,
    ) -> Arc<Spec> {
        let mut again = match (&built.spec.hand_over, self.catalog.site.abilities.builder()) {
            (Some(then), Some(tool)) => {
                let mut again = built.spec.clone();
                let recalled = self.settings_of(spec);
                let settings = recalled.as_deref().unwrap_or(self.settings);
                let inputs = tool.inputs(recipe, &then.patches, settings);
                again
                    .hand_over
                    .iter_mut()
                    .for_each(|now| now.inputs.clone_from(&inputs));
                again
            }
            _ => return spec.clone(),
        };
        if again
            .hand_over
            .as_ref()
            .is_some_and(|hand_over| hand_over.place.scheme != self.settings.scheme_name())
        {
            let described = self.to_build(&again.clone().into(), recipe);
            again.hand_over = described.hand_over.clone().or(again.hand_over);
        }
        again.into()
    }
}
