//! The GPUs that a package is compiled for.

use super::ItemId;
use rbuild_easyblocks::Gpu;
use rbuild_model::spec::{Spec, Version, late};
use rbuild_probe::protocol::Vendor;

use super::Plan;
use super::instructions::block;

/// Targets that came late, each with the first release of its toolkit that compiles for it.
const KNOWN_SINCE: [(&str, &str); 12] = [
    ("gfx942", "5.7"),
    ("gfx950", "7"),
    ("gfx1100", "5.5"),
    ("gfx1200", "6.3"),
    ("gfx1201", "6.3"),
    ("8.9", "11.8"),
    ("9.0", "11.8"),
    ("10.0", "12.8"),
    ("10.3", "12.9"),
    ("11.0", "13"),
    ("12.0", "12.8"),
    ("12.1", "12.9"),
];

#[derive(Debug, Default)]
pub struct GpuTargets {
    pub amd: Vec<String>,
    pub nvidia: Vec<String>,
}

impl GpuTargets {
    pub fn joined(&self) -> String {
        [&self.amd[..], &self.nvidia].concat().join(",")
    }
}

fn texts(targets: &[impl ToString]) -> Vec<String> {
    targets.iter().map(ToString::to_string).collect()
}

/// The settings' targets apply to packages that depend on that toolkit, that use the targets in
/// a template, or whose block asks for them.
pub fn gpu_targets(plan: &Plan, id: ItemId, spec: &Spec) -> GpuTargets {
    let is_toolkit = |gpu: Gpu, name: &str| gpu.toolkit_names().contains(&name);
    // An easyconfig gets CUDA through its dependencies too, and its block then sets the targets.
    let has_cuda_below = || {
        spec.conventions().gpu_targets.follow_suffix
            && (spec.versionsuffix.contains("CUDA")
                || spec
                    .toolchain
                    .iter()
                    .any(|toolchain| toolchain.version.contains("-CUDA-")))
    };
    let is_taken_by = |part| {
        block(plan, part, &late::Bindings::default()).is_ok_and(|block| block.takes_gpu_targets())
    };
    let uses = |gpu| {
        let mut needed = spec.dependencies.iter().chain(&spec.build_dependencies);
        needed.any(|requirement| is_toolkit(gpu, &requirement.name))
            || mentions_targets(spec, vendor_of(gpu))
            || (gpu == Gpu::Cuda && has_cuda_below())
            || spec.base_parts().any(is_taken_by)
    };
    let choose = |gpu, of_settings: Vec<String>, of_recipe: Vec<String>| {
        if !of_settings.is_empty() && uses(gpu) {
            return of_settings;
        }
        let mut chosen = plan.items[id].dependencies.iter();
        match chosen.find(|(edge, _)| is_toolkit(gpu, &edge.requirement.name)) {
            Some(&(_, at)) if spec.conventions().gpu_targets.are_defaults => {
                known_to(plan.items[at].package.version(), of_recipe)
            }
            _ => of_recipe,
        }
    };
    let settings = plan.settings_of(id);
    GpuTargets {
        amd: choose(
            Gpu::Rocm,
            texts(&settings.amdgcn_capabilities),
            texts(&spec.amdgcn_capabilities),
        ),
        nvidia: choose(
            Gpu::Cuda,
            texts(&settings.cuda_compute_capabilities),
            texts(&spec.cuda_compute_capabilities),
        ),
    }
}

/// A recipe's targets are defaults, so an older toolkit goes without the newer ones. Where that
/// leaves none, its compiler is left to object.
fn known_to(toolkit: &Version, targets: Vec<String>) -> Vec<String> {
    let is_too_new = |target: &str| {
        let since = KNOWN_SINCE
            .iter()
            .find(|(known, _)| target.starts_with(known));
        let since = since.and_then(|(_, release)| release.parse::<Version>().ok());
        *toolkit != Version::unknown() && since.is_some_and(|since| *toolkit < since)
    };
    let known: Vec<String> = targets
        .iter()
        .filter(|target| !is_too_new(target))
        .cloned()
        .collect();
    if known.is_empty() { targets } else { known }
}

pub fn mentions_targets(spec: &Spec, vendor: Vendor) -> bool {
    spec.parts().any(|part| {
        late::mentions_gpu_list(&part.options, vendor)
            || late::mentions_gpu_list(
                &serde_json::json!([part.build, part.sanity, part.module]),
                vendor,
            )
    })
}

/// The easyblocks and the probe depend on nothing, so each has a type of its own.
pub fn vendor_of(gpu: Gpu) -> Vendor {
    match gpu {
        Gpu::Rocm => Vendor::Rocm,
        Gpu::Cuda => Vendor::Cuda,
    }
}
