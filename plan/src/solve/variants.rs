//! How a variant reaches down a graph.
//!
//! A package passes each of its variants to the dependencies that can have it. One that has no such
//! variant of its own, but passes it further, *carries* it: it is built again, under another suffix.

use std::collections::BTreeSet;
use std::sync::Arc;

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::conventions::Dependencies;
use rbuild_model::spec::{Name, Provider, Range, Requirement, Spec};

use super::Package;
use super::candidates::Solver;
use crate::recipe::Recipe;

/// The suffixes that are not spelt as their variant is.
const SUFFIXES: [&str; 4] = ["ROCm", "CUDA", "MPICH", "OpenMPI"];

pub fn is_among<'a>(name: &Name, others: impl IntoIterator<Item = &'a Name>) -> bool {
    others
        .into_iter()
        .any(|other| other.eq_ignore_ascii_case(name))
}

/// UCX recognises a device buffer, but libfabric has to be told. An MPI gains nothing from
/// libfabric's GPU support without its own, and must not get a name that says otherwise.
fn needs_own_support(variant: &Name, wanted: &Requirement) -> bool {
    wanted.name.eq_ignore_ascii_case("libfabric")
        && ["rocm", "cuda"]
            .iter()
            .any(|gpu| variant.eq_ignore_ascii_case(gpu))
}

impl Solver<'_> {
    /// The recipe's spec with each of `variants` that it has or can carry, and with the variants
    /// of its own that `features` name.
    pub fn vary(
        &mut self,
        recipe: &Recipe,
        variants: &BTreeSet<Name>,
        features: &BTreeSet<Name>,
    ) -> Result<Arc<Spec>> {
        let mut spec = self.catalog.with_variants(recipe, |variant| {
            features.contains(variant) || is_among(variant, variants)
        })?;
        for variant in variants {
            if !is_among(variant, &spec.features) && self.can_carry(&spec, variant)? {
                let spelt = SUFFIXES
                    .into_iter()
                    .find(|known| known.eq_ignore_ascii_case(variant));
                let suffix = format!("{}-{}", spec.versionsuffix, spelt.unwrap_or(variant));
                let carrier = Arc::make_mut(&mut spec);
                carrier.versionsuffix = suffix.parse().map_err(Error::request)?;
                carrier.carried.insert(variant.clone());
            }
        }
        Ok(spec)
    }

    /// The recipe that has `variant` built in, as UCC-ROCm has for UCC.
    pub fn specialist(&self, spec: &Spec, variant: &Name) -> Result<Option<Arc<Recipe>>> {
        let mut others = self
            .catalog
            .providers(&spec.name, &Range::exactly(spec.version.clone()))?
            .into_iter();
        Ok(others.find(|other| is_among(variant, &other.plain.features)))
    }

    /// UCC on UCX-ROCm is not UCC-ROCm, and must not get a name that says so.
    fn can_carry(&mut self, spec: &Spec, variant: &Name) -> Result<bool> {
        if spec.conventions().dependencies != Dependencies::Solved {
            return Ok(false);
        }
        for wanted in &spec.dependencies {
            if !needs_own_support(variant, wanted) && self.reaches(variant, wanted)? {
                return Ok(self.specialist(spec, variant)?.is_none());
            }
        }
        Ok(false)
    }

    /// `wanted`, with those of the asker's variants that reach it.
    pub fn passed_down(&mut self, asker: &Spec, mut wanted: Requirement) -> Result<Requirement> {
        let written = wanted.clone();
        for variant in asker
            .all_variants()
            .filter(|variant| !is_among(variant, &written.features))
        {
            if self.reaches(variant, &written)? {
                wanted
                    .variants
                    .insert(variant.to_lowercase().parse().map_err(Error::request)?);
            }
        }
        Ok(wanted)
    }

    /// Whether something that meets `wanted` can have the variant.
    fn reaches(&mut self, variant: &Name, wanted: &Requirement) -> Result<bool> {
        let is_open = matches!(
            wanted.provider,
            Provider::Compatible | Provider::Toolchain(_)
        ) && wanted.versionsuffix.is_none()
            && !self.settings.filters(wanted);
        if !is_open {
            return Ok(false);
        }
        let asked = Requirement {
            variants: [variant.clone()].into(),
            ..wanted.clone()
        };
        let key = (wanted.to_string(), variant.clone());
        if let Some(&known) = self.reached.get(&key) {
            return Ok(known);
        }
        // This also ends a cycle, which the search then reports.
        self.reached.insert(key.clone(), false);
        let declared = self
            .declared(&wanted.name)?
            .into_iter()
            .map(|id| self.packages[id].clone());
        let mut offers: Vec<Package> = declared
            .filter(|external| external.satisfies(wanted))
            .collect();
        // A variant is no reason to build something in place of the site's own.
        if offers.is_empty() {
            for recipe in self.catalog.providers(&wanted.name, &wanted.version)? {
                offers.push(Package::New {
                    spec: self.vary(&recipe, &asked.variants, &asked.features)?,
                    recipe,
                });
            }
            for module in self.tree.traces(&wanted.name) {
                if !self.policy.overlooks(&module)
                    && let Ok(Some(receipt)) = self.tree.receipt(&module)
                {
                    offers.push(Package::Installed {
                        receipt: receipt.into(),
                        current: None,
                    });
                }
            }
        }
        let is_reached = offers
            .iter()
            .any(|offer| offer.names().contains(&&wanted.name) && offer.satisfies(&asked));
        self.reached.insert(key, is_reached);
        Ok(is_reached)
    }

    /// Today's spec of an install that no recipe lists, because it combines or carries variants.
    pub(super) fn vary_like(
        &mut self,
        installed: &Spec,
    ) -> Result<Option<(Arc<Spec>, Arc<Recipe>)>> {
        if installed.carried.is_empty() && installed.variants.len() < 2 {
            return Ok(None);
        }
        let of_install = installed.variants.iter().cloned().collect();
        for recipe in self
            .catalog
            .providers(&installed.name, &Range::exactly(installed.version.clone()))?
        {
            let spec = self.vary(&recipe, &installed.carried, &of_install)?;
            if spec.module_name() == installed.module_name() {
                return Ok(Some((spec, recipe)));
            }
        }
        Ok(None)
    }
}
