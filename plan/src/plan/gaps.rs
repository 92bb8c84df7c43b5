//! What keeps a package from being built. It is all found, and told, before the first build.

use super::instructions::block;
use rbuild_easyblocks::Agreement;
use rbuild_model::error::{Error, Result, count};
use rbuild_model::spec::Spec;
use rbuild_model::spec::conventions::Variables;
use rbuild_model::spec::late::Bindings;
use rbuild_probe::protocol::Vendor;

use super::gpu_targets::{GpuTargets, gpu_targets, mentions_targets};
use super::{Plan, Task};
use crate::recipe::{Abilities, Gap};
use crate::{host, toolchain};

/// The gaps that no setting and no host could close.
pub fn gaps(spec: &Spec, abilities: &Abilities) -> Vec<Gap> {
    let (mut gaps, easyblocks) = (indexmap::IndexSet::new(), &abilities.easyblocks);
    for part in spec.parts() {
        if !easyblocks.has(&part.block()) {
            // Its templates and parameters are its own affair.
            gaps.insert(Gap::Easyblock(part.block_label()));
            continue;
        }
        gaps.extend(part.unsupported.iter().cloned().map(Gap::Other));
        gaps.extend(
            abilities.formats.iter().flat_map(|format| format.gaps(spec, part, easyblocks)),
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
    gaps.into_iter().collect()
}

impl Plan<'_> {
    /// Empty for a package that is not to be built.
    pub fn gaps(&self, index: usize) -> &[Gap] {
        let item = &self.items[index];
        let spec = item.spec().filter(|_| item.task == Task::Build);
        spec.map_or(&[], |spec| item.gaps.get_or_init(|| gaps(spec, self.abilities)))
    }

    /// What this host and these settings lack for it.
    fn needs(&self, index: usize, spec: &Spec) -> Vec<String> {
        let mut needs = Vec::new();
        let environment = self.settings.clean_environment();
        for names in spec.os_dependencies.iter().filter(|_| !self.settings.ignore_osdeps) {
            if !names.iter().any(|name| host::has_os_package(name, &environment)) {
                needs.push(format!(
                    "it needs the host's package {}; install it, or pass --ignore-osdeps",
                    names.join(" or ")
                ));
            }
        }
        let blocks = spec.parts().filter_map(|part| block(self, part, &Bindings::default()).ok());
        for Agreement { name, url } in blocks.filter_map(|block| block.agreement()) {
            if !self.settings.accept_eula_for.iter().any(|accepted| accepted.is_match(name)) {
                needs.push(format!(
                    "it has a licence agreement; read {url}, and pass --accept-eula-for={name} if you agree"
                ));
            }
        }
        let GpuTargets { amd, nvidia } = gpu_targets(self, index, spec);
        for (targets, vendor, flag) in [
            (amd, Vendor::Rocm, "--amdgcn-capabilities"),
            (nvidia, Vendor::Cuda, "--cuda-compute-capabilities"),
        ] {
            if targets.is_empty() && mentions_targets(spec, vendor) {
                needs.push(format!("it needs GPU targets; pass {flag}"));
            }
        }
        if needs.is_empty() && self.gaps(index).is_empty() && spec.conventions().may_have_gaps {
            needs.extend(self.check_steps(index).err().map(|error| error.message));
        }
        needs
    }

    pub fn check_buildable(&self) -> Result<()> {
        let (mut lines, mut has_gaps) = (Vec::new(), false);
        for (index, item) in
            self.items.iter().enumerate().filter(|(_, item)| item.task == Task::Build)
        {
            let Some((spec, recipe)) = item.package.recipe() else { continue };
            let gaps = self.gaps(index);
            has_gaps |= !gaps.is_empty();
            let reasons: Vec<String> = gaps
                .iter()
                .map(|gap| format!("rbuild lacks {gap}"))
                .chain(self.needs(index, spec))
                .collect();
            if !reasons.is_empty() {
                lines.push(format!(
                    "{} ({})\n  {}",
                    item.package.label(),
                    recipe.origin.file_name(),
                    reasons.join("\n  ")
                ));
            }
        }
        if lines.is_empty() {
            return Ok(());
        }
        let error = Error::request(format!(
            "{} cannot be built, so nothing was",
            count(lines.len(), "package")
        ))
        .details(lines);
        let help = "install those with EasyBuild, and rbuild builds on their modules; or leave them to the host with --filter-deps";
        Err(if has_gaps { error.help(help) } else { error })
    }
}
