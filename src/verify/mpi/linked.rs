//! The first rung: the GPU components exist, and need the right vendor's runtime.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_probe::protocol::{Vendor, Verdict};

use super::Target;
use super::installation::Flavour;
use super::rungs::Findings;
use crate::files;
use crate::tree::Rung;
use crate::verify::{Finding, elf};

fn runtimes(vendor: Vendor) -> [&'static str; 2] {
    match vendor {
        Vendor::Rocm => ["libamdhip64.so", "libhsa-runtime64.so"],
        Vendor::Cuda => ["libcuda.so", "libcudart.so"],
    }
}

fn needs_runtime(file: &Path, vendor: Vendor) -> Finding {
    let name = file.display();
    let dynamic = elf::read(file).ok().flatten().ok_or_else(|| format!("there is no {name}"))?;
    let runtime = dynamic
        .needed
        .iter()
        .find(|needed| runtimes(vendor).iter().any(|runtime| needed.starts_with(runtime)));
    runtime
        .map(|runtime| format!("{name} needs {runtime}"))
        .ok_or_else(|| format!("{name} needs no {vendor} library"))
}

/// A plug-in of UCX or UCC, which distributions ship only with a version in its name.
fn plug_in(folder: &Path, name: &str) -> PathBuf {
    let versioned = folder.join(format!("{name}.so.0"));
    if versioned.exists() { versioned } else { folder.join(format!("{name}.so")) }
}

/// Each check's name and what it found, for one vendor.
fn evidence(target: &Target, vendor: Vendor) -> Vec<(String, Finding)> {
    let (installation, feature) = (&target.installation, vendor.feature());
    let mut found = Vec::new();
    let mut add = |part: &str, finding| found.push((format!("link.{feature}.{part}"), finding));
    let loaders_choice = |library: &str| {
        target.environment.find_library(library).map(|path| files::parent(&path).to_owned())
    };

    match installation.flavour {
        Flavour::OpenMpi if installation.has_accelerators => {
            let component = needs_runtime(
                &installation.component_file(&format!("accelerator_{feature}")),
                vendor,
            );
            // A site may have built its components into the library.
            let built_in = || needs_runtime(&installation.libdir().join("libopen-pal.so"), vendor);
            add("accelerator", component.or_else(|absent| built_in().map_err(|_| absent)));
        }
        // Open MPI 4 opens libcuda at run time, and reaches ROCm only through UCX.
        Flavour::OpenMpi if target.uses_ucx() => {}
        Flavour::OpenMpi if vendor == Vendor::Cuda => {
            add("component", mentions_libcuda(installation.libdir()))
        }
        Flavour::OpenMpi => {
            add("uct", Err("Open MPI 4 needs UCX for ROCm, and this one does not use UCX".into()))
        }
        Flavour::Mpich => {
            // Cray MPICH keeps its GPU code in a library that programs add.
            let preloads = target
                .environment
                .0
                .get("LD_PRELOAD")
                .into_iter()
                .flat_map(|list| list.split([':', ' ']));
            let transport = preloads.into_iter().find(|path| path.contains("libmpi_gtl_"));
            add("mpi", needs_runtime(transport.map_or(&installation.libmpi, Path::new), vendor));
        }
    }
    if target.uses_ucx() {
        let module = format!("libuct_{feature}");
        let own = target
            .intended_ucx()
            .or_else(|| loaders_choice("libucp.so.0"))
            .unwrap_or_default()
            .join("ucx");
        // Another tool may have laid the GPU modules over a plain UCX.
        let laid_over = target
            .environment
            .entries("UCX_MODULE_DIR")
            .map(|folder| plug_in(Path::new(folder), &module));
        let file = laid_over
            .into_iter()
            .find(|file| file.exists())
            .unwrap_or_else(|| plug_in(&own, &module));
        add("uct", needs_runtime(&file, vendor));
    }
    if target.uses_ucc() {
        let bound = target.ucc.clone().or_else(|| installation.bound_folder("libucc.so"));
        let folder =
            bound.or_else(|| loaders_choice("libucc.so.1")).unwrap_or_default().join("ucc");
        for part in ["mc", "ec"] {
            add(
                part,
                needs_runtime(&plug_in(&folder, &format!("libucc_{part}_{feature}")), vendor),
            );
        }
    }
    found
}

fn mentions_libcuda(libdir: &Path) -> Finding {
    let file = libdir.join("libmca_common_cuda.so");
    let bytes = fs::read(&file).map_err(|_| format!("there is no {}", file.display()))?;
    let opens_driver = bytes.windows(12).any(|window| window == b"libcuda.so.1");
    opens_driver
        .then(|| format!("{} opens libcuda.so.1", file.display()))
        .ok_or(format!("{} names no libcuda", file.display()))
}

/// The vendor that an MPI has any component for.
pub fn detect_gpu(target: &Target) -> Option<Vendor> {
    Vendor::ALL
        .into_iter()
        .find(|&vendor| evidence(target, vendor).iter().any(|(_, finding)| finding.is_ok()))
}

pub(super) fn check(target: &Target, findings: &mut Findings) {
    let installation = &target.installation;
    let library = format!("{} is {}", installation.libmpi.display(), installation.soname);
    findings.add(Rung::Linked, "link.mpi", Verdict::Pass(library));
    for (name, finding) in target.gpu.into_iter().flat_map(|vendor| evidence(target, vendor)) {
        findings.conclude(Rung::Linked, &name, finding, &[]);
    }
}
