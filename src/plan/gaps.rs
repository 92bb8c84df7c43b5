//! What keeps a package from being built. It is all found, and told, before the first build.

use rbuild_easyblocks::{Context, Registry};
use serde_json::json;

use super::gpu_targets::{GpuTargets, gpu_targets, mentions_targets};
use super::{Plan, Task};
use crate::environment::Environment;
use crate::error::{Error, Result, count};
use crate::spec::Spec;
use crate::spec::conventions::Variables;
use crate::spec::late::Bindings;
use crate::{host, toolchain};

/// Something that a recipe asks for and this rbuild does not have.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gap {
    Easyblock(String),
    Parameter(String),
    Other(String),
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Easyblock(name) => write!(f, "the easyblock {name}"),
            Self::Parameter(name) => write!(f, "the parameter `{name}`"),
            Self::Other(what) => f.write_str(what),
        }
    }
}

/// The gaps that no setting and no host could close.
pub fn gaps(spec: &Spec, easyblocks: &Registry) -> Vec<Gap> {
    let mut gaps = indexmap::IndexSet::new();
    for part in spec.parts() {
        let name = part.block();
        if easyblocks.create(&name, &json!({})).is_none() {
            // Its templates and parameters are its own affair.
            gaps.insert(Gap::Easyblock(name.trim_start_matches("eb.").into()));
            continue;
        }
        gaps.extend(part.unsupported.iter().cloned().map(Gap::Other));
        if !part.conventions().may_have_gaps {
            continue;
        }
        let options = Bindings::default().value(&part.options);
        let block = easyblocks.create(&name, &options).and_then(std::result::Result::ok);
        // `exts_list` speaks for the other parameters about extensions.
        for (key, value) in options
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !key.starts_with("exts_") || *key == "exts_list")
        {
            if let ("exts_list", Some(block)) = (&**key, options["exts_defaultclass"].as_str())
                && easyblocks.create(&format!("eb.{block}"), &json!({})).is_none()
            {
                gaps.insert(Gap::Easyblock(block.into()));
                continue;
            }
            if block.is_none()
                && let Some(Err(cause)) = easyblocks.create(&name, &json!({ key: value }))
            {
                let is_unknown = cause.inner().to_string().starts_with("unknown field");
                gaps.insert(if is_unknown {
                    Gap::Parameter(key.clone())
                } else {
                    Gap::Other(format!("the value of `{key}`: {}", cause.inner()))
                });
            }
        }
        if let Some(block) = block {
            let mut cx = Context::default();
            (cx.name, cx.version) = (part.true_name().into(), part.version.to_string());
            let steps =
                [block.configure(&cx), block.build(&cx), block.test(&cx), block.install(&cx)];
            gaps.extend(steps.into_iter().filter_map(std::result::Result::err).map(Gap::Other));
            if block.rounds() > 1 && (!spec.components.is_empty() || !std::ptr::eq(part, spec)) {
                gaps.insert(Gap::Other(
                    "a list of options for each round, together with `components` or in an extension".into(),
                ));
            }
        }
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
    pub fn gaps(&self, index: usize) -> Vec<Gap> {
        let item = &self.items[index];
        item.spec()
            .filter(|_| item.task == Task::Build)
            .map(|spec| gaps(spec, self.easyblocks))
            .unwrap_or_default()
    }

    /// What this host and these settings lack for it.
    fn needs(&self, index: usize, spec: &Spec) -> Vec<String> {
        let mut needs = Vec::new();
        let environment = Environment::clean(self.settings);
        for names in spec.os_dependencies.iter().filter(|_| !self.settings.ignore_osdeps) {
            if !names.iter().any(|name| host::has_os_package(name, &environment)) {
                needs.push(format!(
                    "it needs the host's package {}; install it, or pass --ignore-osdeps",
                    names.join(" or ")
                ));
            }
        }
        let GpuTargets { amd, nvidia } = gpu_targets(self, index, spec);
        for (targets, of_nvidia, flag) in
            [(amd, false, "--amdgcn-capabilities"), (nvidia, true, "--cuda-compute-capabilities")]
        {
            if targets.is_empty() && mentions_targets(spec, of_nvidia) {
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
