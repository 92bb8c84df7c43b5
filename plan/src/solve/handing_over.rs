//! Packages that another tool has to build, or has a say in. Their part of the graph is as that tool reads it.

use std::sync::Arc;

use rbuild_model::receipt::Receipt;
use rbuild_model::spec::{Consultation, ModulePlace, Spec};

use super::candidates::Solver;
use crate::naming::Scheme;
use crate::recipe::{Builder, Gap, Recipe, Site, gaps};

/// A module's place, and the folders in which what it loads may be.
pub struct KnownPlace {
    pub place: ModulePlace,
    pub in_sight: Vec<String>,
}

fn refused(spec: &Spec, why: String) -> Arc<Spec> {
    Spec {
        refusal: Some(why),
        hand_over: None,
        ..spec.clone()
    }
    .into()
}

fn only_needs_asking(gaps: &[Gap]) -> bool {
    gaps.iter().all(|gap| matches!(gap, Gap::ToAskAbout(_)))
}

/// `develop` and `bench` build other sources than the recipe's, under a name of their own. The tool
/// reads the recipe's text, and so would build the release in their place.
fn is_of_checkout(spec: &Spec, recipe: &Recipe) -> bool {
    spec.hand_over.is_none() && spec.module_name() != recipe.plain.module_name()
}

/// The spec as the site's code wants it, if rbuild can build that.
fn as_consulted(
    spec: &Spec,
    recipe: &Recipe,
    mut consultation: Consultation,
    tool: &dyn Builder,
    site: &Site,
) -> Option<Arc<Spec>> {
    let mut consulted = match consultation.amendments.is_empty() {
        false => tool.amended(recipe, &consultation.amendments, site).ok()?,
        true => spec.clone(),
    };
    if is_of_checkout(spec, recipe) {
        consulted.sources.clone_from(&spec.sources);
        consulted.versionsuffix = spec.versionsuffix.clone();
        consulted.keeps_build = spec.keeps_build;
        consulted.module.hidden |= spec.module.hidden;
        consultation.writes_module = false;
        consultation.place = tool
            .place(&consulted, &consultation.search_path, site.settings)
            .ok()?;
    }
    // The tool knows nothing of overrides, so its module would lack what they add.
    if consultation.writes_module && !spec.overrides.is_empty() {
        return None;
    }
    consulted.consultation = Some(consultation.into());
    Some(consulted.into())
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
        let lacking = if is_its_own {
            recipe.gaps(spec, &site)
        } else {
            Vec::new()
        };
        let mut reasons = match &spec.hand_over {
            Some(earlier) => earlier.reasons.clone(),
            None => lacking.iter().map(ToString::to_string).collect(),
        };
        if reasons.is_empty() && settings.module_naming_scheme != Scheme::OfSite {
            return spec.clone();
        }
        let search_path = self.catalog.search_path();
        if reasons.is_empty() && is_its_own {
            reasons.push(format!("the naming scheme {}", settings.scheme_name()));
        } else if reasons.is_empty() {
            return match tool.place(spec, &search_path, settings) {
                Ok(place) => {
                    self.note_places(vec![(spec.module_name(), place)]);
                    spec.clone()
                }
                Err(error) => refused(
                    spec,
                    format!("EasyBuild cannot name its module: {}", error.message),
                ),
            };
        }
        let needed_for = reasons.join(" and ");
        let mut described = match tool.describe(recipe, reasons, &search_path, settings) {
            Ok(described) => described,
            Err(error) => {
                return refused(spec, format!("EasyBuild cannot take it: {}", error.message));
            }
        };
        let place = described.spec.place_by_tool().cloned();
        described
            .places
            .extend(place.map(|place| (described.spec.module_name(), place)));
        self.note_places(described.places);

        let consulted = described
            .consultation
            .filter(|_| spec.hand_over.is_none() && only_needs_asking(&lacking))
            .and_then(|consultation| as_consulted(spec, recipe, consultation, tool, &site));
        // What the site's code sets may be more than rbuild can do.
        match consulted.filter(|consulted| gaps(consulted, &site).is_empty()) {
            Some(consulted) => {
                let place = consulted.place_by_tool().cloned();
                self.note_places(Vec::from_iter(
                    place.map(|place| (consulted.module_name(), place)),
                ));
                consulted
            }
            None if is_of_checkout(spec, recipe) => refused(
                spec,
                format!(
                    "it needs EasyBuild for {needed_for}, and that builds no checkout; make an archive of the checkout, and name that in a copy of the easyconfig"
                ),
            ),
            None if spec.overrides.is_empty() => described.spec.into(),
            None => refused(
                spec,
                format!(
                    "it needs EasyBuild for {needed_for}, and that cannot follow [[overrides]]; make those changes in a copy of the easyconfig"
                ),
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

    /// For an install that rbuild has built. The tool is asked again only if its answer may have changed.
    fn consulted_again(
        &mut self,
        spec: &Arc<Spec>,
        recipe: &Recipe,
        then: &Consultation,
    ) -> Arc<Spec> {
        let recalled = self.settings_of(spec);
        let site = Site {
            settings: recalled.as_deref().unwrap_or(self.settings),
            ..self.catalog.site
        };
        let still_holds = |tool: &&dyn Builder| {
            then.place.scheme == self.settings.scheme_name()
                && then.inputs == tool.inputs(recipe, &[], site.settings)
        };
        let as_then = site.abilities.builder().filter(still_holds);
        as_then
            .and_then(|tool| as_consulted(spec, recipe, then.clone(), tool, &site))
            .unwrap_or_else(|| self.to_build(spec, recipe))
    }

    /// What to compare an install with. For one that it has built, the tool is asked again only under another naming scheme.
    pub(super) fn current(
        &mut self,
        spec: &Arc<Spec>,
        recipe: &Recipe,
        built: &Receipt,
    ) -> Arc<Spec> {
        if let Some(then) = &built.spec.consultation {
            return self.consulted_again(spec, recipe, then);
        }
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
