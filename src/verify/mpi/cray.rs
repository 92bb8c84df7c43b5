//! Cray MPICH keeps its GPU code in a library of its own, the GTL. Cray's compiler wrappers link
//! it into each program, and the probe gets it preloaded instead.

use std::path::{Path, PathBuf};

use rbuild_probe::hardware::gpu_count;
use rbuild_probe::protocol::Vendor;

use super::Target;
use crate::elf;

fn library_name(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Rocm => "libmpi_gtl_hsa.so",
        Vendor::Cuda => "libmpi_gtl_cuda.so",
    }
}

/// The vendor's GTL, or a sentence on its absence.
pub(super) fn gtl(target: &Target, vendor: Vendor) -> Result<PathBuf, String> {
    let name = library_name(vendor);
    let environment = &target.environment;
    let preloaded = target
        .preloads()
        .filter(|path| path.contains(name))
        .map(PathBuf::from);
    let of_module = environment
        .0
        .iter()
        .filter(|(variable, _)| variable.starts_with("PE_MPICH_GTL_DIR_"));
    let of_module = of_module.map(|(_, flag)| PathBuf::from(flag.trim_start_matches("-L")));
    let roots = environment.entries("CRAY_MPICH_ROOTDIR").map(Path::new);
    let beside = roots
        .chain(target.installation.libdir().ancestors())
        .map(|root| root.join("gtl/lib"));
    let mut files = preloaded
        .chain(of_module.chain(beside).map(|folder| folder.join(name)))
        .chain(environment.find_library(&format!("{name}.0")));
    files.find(|file| file.is_file()).ok_or(format!(
        "Cray MPICH needs {name} for {vendor} buffers, and it is missing: it is in no gtl/lib above {}, \
         and no PE_MPICH_GTL_DIR_ variable leads to it",
        target.installation.libdir().display()
    ))
}

/// A Cray system has the GTLs of both vendors, whichever GPUs it has. So the loaded target module
/// tells first, then the host's devices, and then which GTL finds its runtime.
pub(super) fn vendor(target: &Target) -> Option<Vendor> {
    let accelerator = target.variable("CRAY_ACCEL_TARGET").unwrap_or_default();
    let is_named = |&vendor: &Vendor| {
        accelerator.starts_with(if vendor == Vendor::Rocm {
            "amd"
        } else {
            "nvidia"
        }) || target
            .preloads()
            .any(|path| path.contains(library_name(vendor)))
    };
    let can_load = |&vendor: &Vendor| {
        let Ok(file) = gtl(target, vendor) else {
            return false;
        };
        elf::needed(&file).iter().all(|library| {
            target.environment.find_library(library).is_some()
                || elf::bound_folder(&file, library).is_some()
        })
    };
    let all = || Vendor::ALL.into_iter();
    all()
        .find(is_named)
        .or_else(|| all().find(|&vendor| gpu_count(vendor) > 0))
        .or_else(|| all().find(can_load))
}
