//! The packages that could meet a requirement, best first.

use std::cmp::Reverse;
use std::collections::HashSet;

use rbuild_model::error::Result;
use rbuild_model::receipt::External;
use rbuild_model::spec::Version;
use rbuild_model::spec::conventions::Dependencies;
use rbuild_model::spec::{Name, Provider, Range, Requirement, Spec, Toolchain};

use super::Package;
use super::candidates::{Id, Solver};
use super::variants::is_among;
use crate::recipe::Recipe;
use crate::toolchain::Kind;

/// An error lists the newest ones.
const SHOWN_OFFERS: usize = 12;

/// The lowest is the best, and earlier fields count more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    is_stand_in: bool,
    /// Asking for plain UCX gives plain UCX, whatever else happens to be installed.
    extras: (usize, bool),
    is_deprecated: bool,
    is_new: bool,
    /// The versions of two providers say nothing about each other, and the site's own goes first.
    is_fallback: bool,
    distance: usize,
    newest: Reverse<Version>,
    has_suffix: bool,
}

impl Rank {
    pub(super) fn of(package: &Package, requirement: &Requirement, distance: usize) -> Self {
        let is_variant = package
            .facts()
            .is_ok_and(|spec| spec.all_variants().next().is_some());
        let is_stand_in = *package.name() != requirement.name;
        let is_asked = |name: &&Name| {
            is_among(
                name,
                requirement.features.iter().chain(&requirement.variants),
            )
        };
        let extras = package
            .features()
            .iter()
            .chain(package.carried())
            .filter(|name| !is_asked(name))
            .count();
        Self {
            is_stand_in,
            extras: (
                if is_variant || is_stand_in { extras } else { 0 },
                is_variant,
            ),
            is_deprecated: package.is_deprecated(),
            is_new: matches!(package, Package::New { .. }),
            is_fallback: is_stand_in && package.is_unbuilt_built_in(),
            distance,
            newest: Reverse(package.version().clone()),
            has_suffix: !package.suffix().is_empty(),
        }
    }

    /// What puts this one behind `other`, if it is behind.
    pub(super) fn handicap(&self, other: &Self) -> Option<&'static str> {
        let reasons = [
            (
                self.is_stand_in != other.is_stand_in,
                "it only provides that name",
            ),
            (
                self.extras != other.extras,
                "it has features or variants that nobody asked for",
            ),
            (
                self.is_deprecated != other.is_deprecated,
                "it is deprecated",
            ),
            (
                self.is_new != other.is_new,
                "it would have to be built, and the chosen one is there",
            ),
            (
                self.is_fallback != other.is_fallback,
                "the site's own recipes go before the built-in ones",
            ),
            (
                self.distance != other.distance,
                "its toolchain is further from the one that asks",
            ),
            (self.newest != other.newest, "its version is lower"),
            (
                self.has_suffix != other.has_suffix,
                "it has a suffix that nobody asked for",
            ),
            (true, "its recipe comes later on the search path"),
        ];
        reasons
            .into_iter()
            .find_map(|(differs, reason)| differs.then_some(reason))
            .filter(|_| self >= other)
    }
}

impl Solver<'_> {
    pub fn options(
        &mut self,
        wanted: &Requirement,
        asker: &Spec,
        recipe: &Recipe,
    ) -> Result<Vec<Id>> {
        let names_module = wanted.version.exact().is_some()
            && wanted.versionsuffix.is_some()
            && wanted.features.is_empty();
        match &wanted.provider {
            Provider::Module(module) => {
                let mut declared = self.settings.externals.iter();
                if let Some((key, external)) =
                    declared.find(|(_, external)| external.module.as_ref() == Some(module))
                {
                    let mut found = self.declared(external.name.as_ref().unwrap_or(key))?;
                    found.retain(|&id| self.packages[id].label() == *module);
                    return Ok(found);
                }
                Ok(vec![self.add_external(External::of_module(
                    wanted.name.clone(),
                    module,
                ))])
            }
            Provider::Nearest | Provider::Toolchain(_) if names_module => {
                let fits = |this: &Self, id: &Id| this.packages[*id].satisfies(wanted);
                let mut found = self
                    .declared(&wanted.name)?
                    .into_iter()
                    .find(|id| fits(self, id));
                if found.is_none() {
                    found = self.by_module(wanted, asker, recipe)?;
                }
                let detected = || self.detected(&wanted.name).filter(|id| fits(self, id));
                Ok(Vec::from_iter(found.or_else(detected)))
            }
            Provider::Toolchain(toolchain) => self.ranked(wanted, toolchain.as_ref()),
            _ => self.ranked(wanted, asker.toolchain.as_ref()),
        }
    }

    fn ranked(
        &mut self,
        requirement: &Requirement,
        toolchain: Option<&Toolchain>,
    ) -> Result<Vec<Id>> {
        let declared = self.declared(&requirement.name)?;
        let detected = self.detected(&requirement.name);
        let mut known = self.providers(requirement)?;
        let has_recipe = !known.is_empty();
        for id in self.adoptable(&requirement.name, &requirement.version, toolchain)? {
            let external = self.packages[id].facts().err();
            let is_overlooked =
                has_recipe && external.is_some_and(|found| self.policy.overlooks_external(found));
            known.extend((!known.contains(&id) && !is_overlooked).then_some(id));
        }
        let mut ranked = Vec::new();
        for id in known {
            let Some(distance) = self.toolchain_distance(id, toolchain)? else {
                continue;
            };
            ranked.push((Rank::of(&self.packages[id], requirement, distance), id));
        }
        ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut ranked: Vec<Id> = ranked.into_iter().map(|(_, id)| id).collect();
        // Nobody wants to wait for a compiler that the host has, unless they bring its recipe.
        let at = ranked
            .iter()
            .position(|&id| self.packages[id].is_unbuilt_built_in());
        let at = at.unwrap_or(ranked.len());
        ranked.splice(at..at, detected);
        let all = declared.into_iter().chain(ranked);
        Ok(all
            .filter(|&id| self.packages[id].satisfies(requirement))
            .filter(|&id| self.packages[id].conflict().is_none())
            .collect())
    }

    /// How far below the asker's toolchain a candidate's is, or `None` if they do not mix.
    pub(super) fn toolchain_distance(
        &mut self,
        id: Id,
        asker: Option<&Toolchain>,
    ) -> Result<Option<usize>> {
        let toolchain = self.packages[id].toolchain().cloned();
        let (toolchain, asker) = match (toolchain, asker) {
            (None, None) => return Ok(Some(0)),
            // The host's compilers go with any other.
            (None, Some(_)) => return Ok(Some(usize::MAX)),
            // A robot path holds each easyconfig for many toolchains, and none is to be built by chance.
            (Some(_), None) => {
                let is_solved =
                    |spec: &Spec| spec.conventions().dependencies == Dependencies::Solved;
                return Ok(self.packages[id]
                    .facts()
                    .is_ok_and(is_solved)
                    .then_some(usize::MAX));
            }
            (Some(toolchain), Some(asker)) => (toolchain, asker.clone()),
        };
        if Kind::of(&asker).is_some()
            && let Some(distance) = self
                .composition(Some(&asker))?
                .chain
                .iter()
                .position(|level| *level == toolchain)
        {
            return Ok(Some(distance));
        }
        let mut level = vec![Requirement::new(asker.name, Range::exactly(asker.version))];
        let mut seen = HashSet::new();
        for distance in 0.. {
            if level.is_empty() {
                break;
            }
            if level.iter().any(|part| {
                part.name == toolchain.name && part.version.contains(&toolchain.version)
            }) {
                return Ok(Some(distance));
            }
            for part in std::mem::take(&mut level) {
                let parts = self.providers(&part)?;
                let unseen = parts.into_iter().filter(|&id| seen.insert(id));
                let specs = unseen.filter_map(|id| self.packages[id].facts().ok());
                let parts = specs.flat_map(|spec| &spec.dependencies);
                let is_followed = |part: &&Requirement| {
                    part.provider == Provider::Compatible || Kind::named(&part.name).is_some()
                };
                level.extend(parts.filter(is_followed).cloned());
            }
        }
        Ok(None)
    }

    /// For each recipe of a fitting version, the features that it cannot have or the conflict that it has.
    pub fn lacks(&self, wanted: &Requirement) -> Vec<String> {
        let recipes = self
            .catalog
            .providers(&wanted.name, &wanted.version)
            .unwrap_or_default();
        let lack = |recipe: &Recipe| {
            let lacking = wanted
                .features
                .iter()
                .filter(|feature| recipe.specs().all(|spec| !spec.features.contains(*feature)));
            let list = lacking
                .map(|feature| format!("`{feature}`"))
                .reduce(|list, next| format!("{list} or {next}"))?;
            Some(format!(
                "{} has no variant or feature {list}",
                recipe.origin
            ))
        };
        let fitting = self
            .packages
            .iter()
            .filter(|package| package.names().contains(&&wanted.name) && package.satisfies(wanted));
        let conflicts = fitting.filter_map(|package| {
            Some(format!(
                "{} cannot be built: {}",
                package.label(),
                package.conflict()?
            ))
        });
        recipes
            .iter()
            .filter_map(|recipe| lack(recipe))
            .chain(conflicts)
            .take(SHOWN_OFFERS)
            .collect()
    }

    /// All that goes by `name`, for an error message.
    pub fn offers(&self, name: &Name) -> Vec<String> {
        let recipes = self
            .catalog
            .providers(name, &Range::default())
            .unwrap_or_default();
        let specs = recipes.iter().flat_map(|recipe| {
            recipe.specs().map(|spec| Package::New {
                spec: spec.clone(),
                recipe: recipe.clone(),
            })
        });
        let known = self.packages.iter().cloned();
        let mut offers: Vec<Package> = specs
            .chain(known)
            .filter(|p| p.names().contains(&name))
            .collect();
        offers.sort_by_cached_key(|package| (package.version().clone(), package.label()));
        offers.dedup_by_key(|package| package.label());
        let describe = |package: &Package| {
            package
                .features()
                .iter()
                .fold(package.label(), |text, feature| {
                    format!("{text} +{feature}")
                })
        };
        offers[offers.len().saturating_sub(SHOWN_OFFERS)..]
            .iter()
            .map(describe)
            .collect()
    }
}
