//! What keeps a package from being built. It is all found, and told, before the first build.

use super::ItemId;
use super::instructions::block;
use rbuild_easyblocks::Agreement;
use rbuild_model::error::{Error, Result, count};
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{Patch, Source, Spec};
use rbuild_probe::protocol::Vendor;

use super::gpu_targets::{GpuTargets, gpu_targets, mentions_targets};
use super::{Method, Plan, Task};
use crate::host;
use crate::recipe::{Gap, Site};
use crate::toolchain::cray;

/// What lies beside a TOML recipe is a part of that.
fn unchecked_files(spec: &Spec) -> Vec<String> {
    let is_fetched = spec.conventions().files == Files::Fetched;
    let sources = spec
        .parts()
        .flat_map(|part| &part.sources)
        .filter_map(|source| match source {
            Source::Archive(archive) if is_fetched || !archive.urls.is_empty() => {
                Some(archive.clone())
            }
            _ => None,
        });
    let patches = spec
        .parts()
        .flat_map(|part| &part.patches)
        .filter(|_| is_fetched);
    let all = sources.chain(patches.map(Patch::as_archive));
    all.filter(|archive| archive.accepted().is_empty())
        .map(|archive| archive.local_name().into())
        .collect()
}

impl Plan<'_> {
    /// Empty for a package that is not to be built.
    pub fn gaps(&self, id: ItemId) -> &[Gap] {
        let item = &self.items[id];
        let to_build = item.package.recipe().filter(|_| item.task.builds());
        let site = Site::new(self.settings_of(id), self.abilities);
        to_build.map_or(&[], |(spec, recipe)| {
            item.gaps.get_or_init(|| recipe.gaps(spec, &site))
        })
    }

    /// What this host and these settings lack for it.
    fn needs(&self, id: ItemId, spec: &Spec) -> Vec<String> {
        let mut needs = Vec::from_iter(
            self.settings_of(id)
                .sharing_of(spec)
                .err()
                .map(|error| error.message),
        );
        if matches!(self.items[id].task, Task::Install(Method::Delegate)) {
            return needs;
        }
        if spec.toolchain.as_ref().is_some_and(cray::is_cray)
            && cray::target_module(&self.settings_of(id).optarch).is_none()
        {
            needs.push(
                "Cray's compilers need a target; pass one such as --optarch=x86-milan".into(),
            );
        }
        let environment = self.settings_of(id).clean_environment();
        for names in spec
            .os_dependencies
            .iter()
            .filter(|_| !self.settings_of(id).ignore_osdeps)
        {
            if !names
                .iter()
                .any(|name| host::has_os_package(name, &environment))
            {
                needs.push(format!(
                    "it needs the host's package {}; install it, or pass --ignore-osdeps",
                    names.join(" or ")
                ));
            }
        }
        if self.settings_of(id).enforce_checksums {
            let names = unchecked_files(spec);
            needs.extend((!names.is_empty()).then(|| {
                format!(
                    "`enforce-checksums` is on, and there is none for {}; --inject-checksums adds them",
                    names.join(", ")
                )
            }));
        }
        let blocks = spec
            .parts()
            .filter_map(|part| block(self, part, &Bindings::default()).ok());
        for Agreement { name, url } in blocks.filter_map(|block| block.agreement()) {
            if !self
                .settings_of(id)
                .accept_eula_for
                .iter()
                .any(|accepted| accepted.is_match(name))
            {
                needs.push(format!(
                    "it has a licence agreement; read {url}, and pass --accept-eula-for={name} if you agree"
                ));
            }
        }
        let GpuTargets { amd, nvidia } = gpu_targets(self, id, spec);
        for (targets, vendor, flag) in [
            (amd, Vendor::Rocm, "--amdgcn-capabilities"),
            (nvidia, Vendor::Cuda, "--cuda-compute-capabilities"),
        ] {
            if targets.is_empty() && mentions_targets(spec, vendor) {
                needs.push(format!("it needs GPU targets; pass {flag}"));
            }
        }
        if needs.is_empty() && self.gaps(id).is_empty() && spec.conventions().may_have_gaps {
            needs.extend(self.check_steps(id).err().map(|error| error.message));
        }
        needs
    }

    /// Why the item cannot be built. Empty for one that can, or that is not to be.
    fn obstacles(&self, id: ItemId) -> Vec<String> {
        let item = &self.items[id];
        let Some(spec) = item.spec().filter(|_| item.task.builds()) else {
            return Vec::new();
        };
        // The other gaps are only why the tool was asked.
        if let Some(why) = &spec.refusal {
            return vec![why.clone()];
        }
        let gaps = self
            .gaps(id)
            .iter()
            .map(|gap| format!("rbuild lacks {gap}"));
        gaps.chain(self.needs(id, spec)).collect()
    }

    fn advice(&self, mut items: impl Iterator<Item = ItemId>) -> Option<String> {
        let is_there = self
            .abilities
            .builder()
            .is_some_and(|tool| tool.is_available(self.settings));
        let advice = match self.settings.hand_over {
            true => "with EasyBuild's `eb` on PATH, rbuild hands such easyconfigs to it",
            false => {
                "leave out `hand-over = false`, and rbuild hands such easyconfigs to EasyBuild"
            }
        };
        (!is_there && items.any(|id| !self.gaps(id).is_empty())).then(|| advice.into())
    }

    /// For a run that builds the others all the same.
    pub fn check_one_buildable(&self, id: ItemId) -> Result<()> {
        match self.obstacles(id) {
            none if none.is_empty() => Ok(()),
            all => Err(Error {
                help: self.advice([id].into_iter()),
                ..Error::failure(all.join("; "))
            }),
        }
    }

    pub fn check_buildable(&self) -> Result<()> {
        let line = |id: ItemId| {
            let package = &self.items[id].package;
            let reasons = self.obstacles(id);
            let file = package
                .recipe()
                .filter(|_| !reasons.is_empty())?
                .1
                .origin
                .file_name();
            Some(format!(
                "{} ({file})\n  {}",
                package.label(),
                reasons.join("\n  ")
            ))
        };
        let lines = Vec::from_iter(self.ids().filter_map(line));
        if lines.is_empty() {
            return Ok(());
        }
        let error = Error::request(format!(
            "{} cannot be built, so nothing was",
            count(lines.len(), "package")
        ));
        let help = self
            .advice(self.ids())
            .map(|advice| advice + "; --keep-going builds the rest");
        Err(Error {
            help,
            ..error.details(lines)
        })
    }
}
