//! What a recipe asks for, and rbuild does not have.

use rbuild_model::spec::Spec;
use rbuild_model::spec::conventions::Variables;

use super::{Gap, Site};
use crate::toolchain;

/// Empty for a package that another tool builds.
pub fn gaps(spec: &Spec, site: &Site) -> Vec<Gap> {
    if spec.hand_over.is_some() {
        return Vec::new();
    }
    let abilities = site.abilities;
    let easyblocks = &abilities.easyblocks;
    let mut gaps = indexmap::IndexSet::new();
    for id in spec.part_ids() {
        let part = spec.part(id);
        if !easyblocks.has(&part.block()) {
            // Its templates and parameters are its own affair.
            gaps.insert(Gap::Easyblock(part.block_label()));
            continue;
        }
        gaps.extend(part.unsupported.iter().cloned().map(Gap::Other));
        gaps.extend(
            abilities
                .formats
                .iter()
                .flat_map(|format| format.gaps(spec, id, easyblocks)),
        );
    }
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
