//! Whether the installs under a new package have code for the GPUs that it is built for.

use std::path::Path;

use rbuild_model::receipt::CheckStatus;
use rbuild_model::spec::conventions::DeviceCode;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::Plan;
use rbuild_probe::protocol::Vendor;
use walkdir::WalkDir;

use super::{Target, containers, list, of_vendor, serves};

/// An install whose kernels cannot run where a package over it is meant to.
pub struct Unfit {
    /// Its position in the plan.
    pub id: ItemId,
    pub fault: String,
}

/// Only targets from the settings count, because those are for the whole stack. An easyconfig's
/// device code is never more than a warning.
pub fn unfit_installs(plan: &Plan) -> Vec<Unfit> {
    let settings = plan.settings;
    let mut unfit: Vec<Unfit> = Vec::new();
    for (vendor, is_set) in [
        (Vendor::Rocm, !settings.amdgcn_capabilities.is_empty()),
        (Vendor::Cuda, !settings.cuda_compute_capabilities.is_empty()),
    ] {
        let check = format!("device.{}.targets", vendor.feature());
        if !is_set || settings.skips_check(&check) {
            continue;
        }
        let targets = |id| of_vendor(vendor, plan.gpu_targets(id).split(','));
        for (id, item) in plan.items.iter_enumerated() {
            let is_strict = item.spec().is_some_and(|spec| {
                spec.conventions().checks.device_code != DeviceCode::AsConfigured
            });
            if !item.task.installs() || !is_strict || targets(id).is_empty() {
                continue;
            }
            for at in plan.run_closure(id) {
                let below = &plan.items[at];
                let Some(receipt) = below.package.receipt() else {
                    continue;
                };
                let mut passed = receipt
                    .checks
                    .iter()
                    .filter(|result| result.status == CheckStatus::Pass);
                if !passed.any(|result| result.name == check)
                    || unfit.iter().any(|known| known.id == at)
                {
                    continue;
                }
                // It may have portable code, which serves more than it was built for.
                let prefix = plan.tree.prefix(&receipt.spec.module_name());
                let ignored = &receipt.spec.sanity.ignore_device_code;
                let mut missing = &targets(id) - &targets(at);
                missing.retain(|target| !runs_on(&prefix, ignored, target));
                if !missing.is_empty() {
                    let fault = format!(
                        "{} would be built for {} on {}, which has code only for {}",
                        item.package.label(),
                        list(&missing),
                        below.package.label(),
                        list(&targets(at))
                    );
                    unfit.push(Unfit { id: at, fault });
                }
            }
        }
    }
    unfit
}

/// Whether each file with code of the device's vendor has some for it.
fn runs_on(prefix: &Path, ignored: &[String], device: &Target) -> bool {
    let ignored: Vec<glob::Pattern> = ignored.iter().flat_map(|pattern| pattern.parse()).collect();
    let is_ignored = |path: &Path| {
        let inner = path.strip_prefix(prefix).unwrap_or(path);
        ignored.iter().any(|pattern| pattern.matches_path(inner))
    };
    let entries = WalkDir::new(prefix).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file() && !is_ignored(entry.path()));
    files
        .flat_map(|file| containers::targets_in(file.path()))
        .all(|code| {
            serves(&code, device) || code.iter().all(|code| code.vendor() != device.vendor())
        })
}
