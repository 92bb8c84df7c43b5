//! Whether the GPU code in an install is for the targets that were asked for, and for this host's
//! devices. A build system that drops its target flags gives no other sign of it.

mod beneath;
mod containers;
mod target;

pub use beneath::unfit_installs;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rbuild_model::error::count;
use rbuild_model::receipt::CheckResult;
use rbuild_model::spec::conventions::DeviceCode;
use rbuild_plan::host;
use rbuild_plan::settings::Settings;
use rbuild_probe::protocol::Vendor;
use walkdir::WalkDir;

use super::{Finding, Subject, list_faults, not_run, result};
use target::Target;

/// Each file that has code for one vendor, by its path in the install.
type Files = BTreeMap<String, BTreeSet<Target>>;

fn list<'a>(targets: impl IntoIterator<Item = &'a Target>) -> String {
    targets
        .into_iter()
        .map(Target::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

fn of_vendor<'a>(vendor: Vendor, names: impl Iterator<Item = &'a str>) -> BTreeSet<Target> {
    names
        .filter_map(Target::parse)
        .filter(|target| target.vendor() == vendor)
        .collect()
}

fn serves(code: &BTreeSet<Target>, device: &Target) -> bool {
    code.iter().any(|code| code.runs_on(device))
}

/// For a file that has to hold kernels.
pub fn held_by(file: &Path, name: &str) -> Finding {
    match containers::targets_in(file) {
        Ok(code) if code.is_empty() => Err(format!("{name} holds no device code")),
        Ok(code) => Ok(format!("{name} holds {}", list(&code))),
        Err(cause) => Err(format!("{name}: {cause}")),
    }
}

impl Subject<'_> {
    /// An install without device code gets none of these checks.
    pub(super) fn audit_device_code(&self) -> Vec<CheckResult> {
        let patterns = self
            .instructions
            .spec
            .parts()
            .flat_map(|part| &part.sanity.ignore_device_code);
        let ignored: Vec<glob::Pattern> = patterns.flat_map(|pattern| pattern.parse()).collect();
        let mut all = Files::new();
        let mut unreadable = Vec::new();
        let entries = WalkDir::new(self.prefix()).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let name = entry
                .path()
                .strip_prefix(self.prefix())
                .unwrap_or(entry.path());
            if ignored.iter().any(|pattern| pattern.matches_path(name)) {
                continue;
            }
            match containers::targets_in(entry.path()) {
                Ok(code) if code.is_empty() => {}
                Ok(code) => drop(all.insert(name.display().to_string(), code)),
                // The audit of the links reports such a file.
                Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {}
                Err(cause) => unreadable.push(format!("{}: {cause}", name.display())),
            }
        }

        let mut results = Vec::new();
        if !unreadable.is_empty() {
            results.push(self.weigh("device.readable", Err(list_faults(&unreadable))));
        }
        for vendor in Vendor::ALL {
            let mut files = all.clone();
            files
                .values_mut()
                .for_each(|code| code.retain(|code| code.vendor() == vendor));
            files.retain(|_, code| !code.is_empty());
            if !files.is_empty() {
                results.push(self.check_targets(vendor, &files));
                results.extend(self.check_host(vendor, &files));
            }
        }
        results
    }

    fn check_targets(&self, vendor: Vendor, files: &Files) -> CheckResult {
        let name = format!("device.{}.targets", vendor.feature());
        let wanted = of_vendor(vendor, self.plan.gpu_targets(self.id).split(','));
        let held = list(files.values().flatten().collect::<BTreeSet<_>>());
        let summary = format!("{} with code for {held}", count(files.len(), "file"));
        if wanted.is_empty() {
            let detail = format!("no GPU target was asked for; the install has {summary}");
            return not_run(&name, detail);
        }
        let is_configured = self.instructions.spec.conventions().checks.device_code
            == DeviceCode::AsConfigured
            && vendor == Vendor::Cuda;
        let fault = |(file, code): (&String, &BTreeSet<Target>)| {
            let lack = if is_configured {
                fault_by_easybuilds_rules(code, &wanted, self.plan.settings)
            } else {
                lack(wanted.iter().filter(|wanted| !serves(code, wanted)))
            };
            lack.map(|lack| format!("{file} {lack}; it holds {}", list(code)))
        };
        let faults: Vec<String> = files.iter().filter_map(fault).collect();
        let help = "pass the targets on to the compiler, or list the file under [sanity] ignore-device-code";
        let failure = || format!("{}\n{help}", list_faults(&faults));
        self.weigh(
            &name,
            faults.is_empty().then_some(summary).ok_or_else(failure),
        )
    }

    /// One device has to run all of it. The host may have others, such as one for its screen.
    fn check_host(&self, vendor: Vendor, files: &Files) -> Option<CheckResult> {
        let settings = self.plan.settings;
        let item = &self.plan.items[self.id];
        // A host group's tree may be built on the hosts of another.
        let is_for_other_hosts = settings
            .group()
            .is_some_and(|group| group.build_on.is_some());
        if is_for_other_hosts && item.task.installs() {
            return None;
        }
        let present = host::gpu_targets(vendor, &self.environment());
        let devices = of_vendor(vendor, present.iter().map(String::as_str));
        let faults = |device: &Target| -> Vec<String> {
            let unfit = files.iter().filter(|(_, code)| !serves(code, device));
            let faults = unfit.map(|(file, code)| {
                format!(
                    "{file} cannot run on this host's {device}; it holds {}",
                    list(code)
                )
            });
            faults.collect()
        };
        let (device, faults) = devices
            .iter()
            .map(|device| (device, faults(device)))
            .min_by_key(|(_, faults)| faults.len())?;
        let setting = match vendor {
            Vendor::Rocm => "--amdgcn-capabilities",
            Vendor::Cuda => "--cuda-compute-capabilities",
        };
        let name = format!("device.{}.host", vendor.feature());
        let finding = match &faults[..] {
            [] => Ok(format!("this host's {device} runs all of it")),
            _ => Err(format!(
                "{}\nname this GPU with {setting}; to build for other hosts, pass --skip-checks {name}",
                list_faults(&faults)
            )),
        };
        Some(self.weigh(&name, finding))
    }

    /// A fault fails the install, unless it is not the recipe's to mend or the user has said otherwise.
    fn weigh(&self, name: &str, finding: Finding) -> CheckResult {
        let settings = self.plan.settings;
        let instructions = self.instructions;
        let is_fatal = settings.cuda_sanity_check_error_on_failed_checks;
        let Err(fault) = &finding else {
            return result(name, finding);
        };
        let excuse = match instructions.spec.conventions().checks.device_code {
            _ if settings.skips_check(name) => "skip-checks leaves it out",
            DeviceCode::AsConfigured if !is_fatal => "only a warning for an easyconfig",
            DeviceCode::Runnable if instructions.has_prebuilt_part() => {
                "not judged for prebuilt files"
            }
            _ => return result(name, finding),
        };
        not_run(name, format!("{excuse}: {fault}"))
    }
}

fn lack<'a>(missing: impl Iterator<Item = &'a Target>) -> Option<String> {
    let missing = list(missing);
    (!missing.is_empty()).then(|| format!("has no code for {missing}"))
}

/// EasyBuild asks for the very targets, and for the newest one's PTX, until its options relax that.
fn fault_by_easybuilds_rules(
    code: &BTreeSet<Target>,
    wanted: &BTreeSet<Target>,
    settings: &Settings,
) -> Option<String> {
    let is_ptx = |code: &&Target| matches!(code, Target::Ptx(_));
    let ptx_serves = |wanted: &Target| {
        settings.cuda_sanity_check_accept_ptx_as_devcode
            && code.iter().filter(is_ptx).any(|ptx| ptx.runs_on(wanted))
    };
    let unasked = || {
        let others = list(code.difference(wanted).filter(|code| !is_ptx(code)));
        (settings.cuda_sanity_check_strict && !others.is_empty())
            .then(|| format!("has code for {others}, which was not asked for"))
    };
    let without_ptx = || match wanted.last()? {
        Target::Cubin(newest) if !settings.cuda_sanity_check_accept_missing_ptx => lack(
            [Target::Ptx(*newest)]
                .iter()
                .filter(|ptx| !code.contains(ptx)),
        ),
        _ => None,
    };
    lack(wanted.difference(code).filter(|wanted| !ptx_serves(wanted)))
        .or_else(unasked)
        .or_else(without_ptx)
}
