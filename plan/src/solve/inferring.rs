//! What an install must keep although its receipt has no flag for it.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;

use rbuild_model::receipt::{Flags, Receipt};
use rbuild_model::spec::AmdTarget;
use serde_json::{Value, json};

use crate::settings::{Settings, group_name};
use crate::toolchain::Optarch;
use crate::tree::Tree;

#[derive(Default)]
pub(super) struct Inference {
    group_names: HashMap<u32, Option<String>>,
}

impl Inference {
    /// A setting that is given today goes before each of these.
    pub fn flags_of(&mut self, installed: &Receipt, tree: &Tree, settings: &Settings) -> Flags {
        let mut flags = Flags::new();
        if settings.layer.licence_group.is_none() {
            flags.extend(
                self.licence_group(installed, tree)
                    .map(|name| ("licence-group".into(), name.into())),
            );
        }
        // The receipts of commit 4f1a0b1 have no flags at all, but their inputs have the targets.
        if installed.request.is_none() && settings.host_group.is_none() {
            flags.extend(cpu_flags(installed).filter(|_| !settings.optarch.is_set()));
            let has_gpu_targets = !settings.amdgcn_capabilities.is_empty()
                || !settings.cuda_compute_capabilities.is_empty();
            flags.extend(
                gpu_flags(installed)
                    .into_iter()
                    .filter(|_| !has_gpu_targets),
            );
        }
        flags
    }

    /// It may have come from a settings file that this run lacks, and licensed software must never be opened by chance.
    fn licence_group(&mut self, installed: &Receipt, tree: &Tree) -> Option<String> {
        let module = installed.spec.module_name();
        let had_group = |receipt: &Receipt| {
            receipt
                .circumstances
                .as_ref()
                .is_some_and(|all| all.0.contains_key("licence group"))
        };
        let folder = || tree.prefix(&module).metadata().ok();
        // A licensed rebuild closes the install before it, which a rollback may have brought back.
        let was_closed = || {
            installed.spec.build.group.is_none()
                && folder().is_some_and(|found| found.mode() & 0o007 == 0)
                && tree
                    .previous_receipt(&module)
                    .is_ok_and(|found| found.as_ref().is_some_and(had_group))
        };
        let group = (had_group(installed) || was_closed()).then(folder)??.gid();
        self.group_names
            .entry(group)
            .or_insert_with(|| group_name(&group.to_string()))
            .clone()
    }
}

fn cpu_flags(installed: &Receipt) -> Option<(String, Value)> {
    let (_, flags) = installed.inputs.0.get("CPU target")?.split_once(' ')?;
    let follows_host = ["native", "host"]
        .iter()
        .any(|word| flags.to_lowercase().contains(word));
    (flags.starts_with('-') && !follows_host)
        .then(|| ("optarch".into(), json!(Optarch::of_flags(flags))))
}

/// Only where they are not those of the recipe.
fn gpu_flags(installed: &Receipt) -> Flags {
    let targets = installed
        .inputs
        .0
        .get("GPU targets")
        .map_or("", String::as_str);
    let (amd, nvidia): (Vec<_>, Vec<_>) = targets
        .split_terminator(',')
        .partition(|target| target.parse::<AmdTarget>().is_ok());
    let spec = &installed.spec;
    let all = [
        (
            "amdgcn-capabilities",
            json!(amd),
            json!(spec.amdgcn_capabilities),
        ),
        (
            "cuda-compute-capabilities",
            json!(nvidia),
            json!(spec.cuda_compute_capabilities),
        ),
    ];
    let given = all.into_iter().filter(|(_, built, of_recipe)| {
        built != of_recipe && ![built, of_recipe].contains(&&json!([]))
    });
    given.map(|(name, built, _)| (name.into(), built)).collect()
}
