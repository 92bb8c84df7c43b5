//! What a recipe asks for, and rbuild does not have.

use rbuild_model::spec::Spec;
use rbuild_model::spec::conventions::Variables;

use super::{Abilities, Gap, Recipe, Site};
use crate::toolchain;

/// Empty for a package that another tool builds.
pub fn gaps(spec: &Spec, site: &Site) -> Vec<Gap> {
    with_those_of_package(&of_parts(spec, site.abilities), spec, site)
}

impl Recipe {
    /// As [`gaps`], for a spec that comes from this recipe.
    pub fn gaps(&self, spec: &Spec, site: &Site) -> Vec<Gap> {
        if std::ptr::eq(spec, &*self.plain) {
            with_those_of_package(self.gaps_of_plain_parts(site.abilities), spec, site)
        } else {
            gaps(spec, site)
        }
    }

    /// These are most of the work, and depend on no setting.
    pub(crate) fn gaps_of_plain_parts(&self, abilities: &Abilities) -> &[Gap] {
        self.gaps_of_plain_parts
            .get_or_init(|| of_parts(&self.plain, abilities))
    }
}

fn of_parts(spec: &Spec, abilities: &Abilities) -> Vec<Gap> {
    let easyblocks = &abilities.easyblocks;
    // Most extensions of a bundle differ only in their names, versions and files.
    let are_alike = |&one: &_, &other: &_| {
        let (one, other) = (spec.part(one), spec.part(other));
        one.dialect == other.dialect && one.block() == other.block() && one.options == other.options
    };
    let mut gaps = Vec::new();
    for alike in Vec::from_iter(spec.part_ids()).chunk_by(are_alike) {
        let first = spec.part(alike[0]);
        if !easyblocks.has(&first.block()) {
            // Its templates and parameters are its own affair.
            gaps.push(Gap::Easyblock(first.block_label()));
            continue;
        }
        let unsupported = alike.iter().flat_map(|&id| &spec.part(id).unsupported);
        gaps.extend(unsupported.cloned().map(Gap::Other));
        let formats = abilities.formats.iter();
        gaps.extend(formats.flat_map(|format| format.gaps(spec, alike, easyblocks)));
    }
    gaps
}

fn with_those_of_package(of_parts: &[Gap], spec: &Spec, site: &Site) -> Vec<Gap> {
    if spec.hand_over.is_some() {
        return Vec::new();
    }
    let abilities = site.abilities;
    let mut gaps = indexmap::IndexSet::<_>::from_iter(of_parts.iter().cloned());
    if spec.is_alias() && !matches!(&spec.dependencies[..], [only] if only.name == spec.name) {
        gaps.insert(Gap::Other(format!(
            "ModuleRC with anything but one dependency called {}",
            spec.name
        )));
    }
    if spec.conventions().variables == Variables::OfToolchain {
        gaps.extend(toolchain::gaps(spec).into_iter().map(Gap::Other));
    }
    gaps.extend(
        abilities
            .builder()
            .into_iter()
            .flat_map(|tool| tool.site_gaps(spec, site)),
    );
    gaps.extend(spec.refusal.clone().map(Gap::Refusal));
    gaps.into_iter().collect()
}
