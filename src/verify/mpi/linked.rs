//! The first rung: the GPU components exist, and need the right vendor's runtime.

use std::path::{Path, PathBuf};

use rbuild_model::environment::system_library_folders;
use rbuild_model::files;
use rbuild_model::receipt::Rung;
use rbuild_probe::hardware::gpu_count;
use rbuild_probe::protocol::{Rank, Vendor};

use super::installation::Flavour;
use super::rungs::Findings;
use super::{Target, cray};
use crate::elf;
use crate::verify::Finding;

fn runtimes(vendor: Vendor) -> [&'static str; 2] {
    match vendor {
        Vendor::Rocm => ["libamdhip64.so", "libhsa-runtime64.so"],
        Vendor::Cuda => ["libcuda.so", "libcudart.so"],
    }
}

fn needs_runtime(file: &Path, vendor: Vendor) -> Finding {
    let name = file.display();
    let dynamic = elf::read(file)
        .ok()
        .flatten()
        .ok_or_else(|| format!("there is no {name}"))?;
    let is_runtime = |needed: &&String| {
        runtimes(vendor)
            .iter()
            .any(|runtime| needed.starts_with(runtime))
    };
    match dynamic.needed.iter().find(is_runtime) {
        Some(runtime) => Ok(format!("{name} needs {runtime}")),
        None => Err(format!("{name} needs no {vendor} library")),
    }
}

/// A plug-in of UCX or UCC. Another tool may have laid it over a plain install, in a folder that
/// `variable` names. Distributions ship it only with a version in its name.
fn plug_in(target: &Target, own_folder: PathBuf, variable: &str, name: &str) -> PathBuf {
    let folders = target
        .environment
        .entries(variable)
        .map(PathBuf::from)
        .chain([own_folder.clone()]);
    let mut files =
        folders.flat_map(|folder| [".so.0", ".so"].map(|end| folder.join(format!("{name}{end}"))));
    files
        .find(|file| file.exists())
        .unwrap_or_else(|| own_folder.join(format!("{name}.so")))
}

fn loaders_folder(target: &Target, library: &str) -> PathBuf {
    let found = target.environment.find_library(library);
    found
        .map(|path| files::parent(&path).to_owned())
        .unwrap_or_default()
}

fn ucx_module(target: &Target, vendor: Vendor) -> PathBuf {
    let folder = target
        .intended_ucx()
        .unwrap_or_else(|| loaders_folder(target, "libucp.so.0"));
    plug_in(
        target,
        folder.join("ucx"),
        "UCX_MODULE_DIR",
        &format!("libuct_{}", vendor.feature()),
    )
}

fn ucc_component(target: &Target, vendor: Vendor, part: &str) -> PathBuf {
    let bound = target
        .ucc
        .clone()
        .or_else(|| target.installation.bound_folder("libucc.so"));
    let folder = bound
        .unwrap_or_else(|| loaders_folder(target, "libucc.so.1"))
        .join("ucc");
    let name = format!("libucc_{part}_{}", vendor.feature());
    plug_in(target, folder, "EB_UCC_EXTRA_COMPONENT_PATH", &name)
}

/// The MPI's own file for the vendor's GPUs, with the last part of its check's name. Open MPI 4
/// has none that needs a runtime.
fn own_file(target: &Target, vendor: Vendor) -> Option<(&'static str, Result<PathBuf, String>)> {
    let installation = &target.installation;
    match installation.flavour {
        Flavour::OpenMpi if installation.has_accelerators => {
            // A site may have built its components into the library.
            let built_in = Some(installation.libdir().join("libopen-pal.so"));
            let built_in = built_in.filter(|library| needs_runtime(library, vendor).is_ok());
            let component =
                installation.component_file(&format!("accelerator_{}", vendor.feature()));
            Some(("accelerator", Ok(built_in.unwrap_or(component))))
        }
        Flavour::OpenMpi => None,
        Flavour::Mpich if installation.is_cray => Some(("mpi", cray::gtl(target, vendor))),
        Flavour::Mpich => Some(("mpi", Ok(installation.libmpi.clone()))),
    }
}

/// What the MPI itself has for the vendor. Open MPI 4 opens libcuda at run time.
fn own_support(target: &Target, vendor: Vendor) -> Option<(&'static str, Finding)> {
    if let Some((part, file)) = own_file(target, vendor) {
        return Some((part, file.and_then(|file| needs_runtime(&file, vendor))));
    }
    let finding = match target
        .installation
        .parameter("opal:base", "opal_built_with_cuda_support")
    {
        Some("true") => Ok("ompi_info says that it was built with CUDA".into()),
        _ => Err("ompi_info says that it was built without CUDA".into()),
    };
    (vendor == Vendor::Cuda).then_some(("component", finding))
}

/// The vendor that someone else's MPI is meant for.
pub fn detect_gpu(target: &Target) -> Option<Vendor> {
    if target.installation.is_cray {
        return cray::vendor(target);
    }
    let uses_ucx = target.needs_ucx_plug_in(&[]);
    // The system's UCX has its plug-ins for whichever program wants them.
    let has_own_ucx = target
        .intended_ucx()
        .is_some_and(|folder| !system_library_folders().contains(&folder));
    Vendor::ALL.into_iter().find(|&vendor| {
        let ucx_has_it = needs_runtime(&ucx_module(target, vendor), vendor).is_ok();
        match own_support(target, vendor) {
            // Sites build one MPI for all nodes, and add UCX's plug-ins only where there are GPUs.
            Some((_, of_mpi)) => {
                of_mpi.is_ok() && (!uses_ucx || ucx_has_it || gpu_count(vendor) > 0)
            }
            None => uses_ucx && has_own_ucx && ucx_has_it,
        }
    })
}

/// Where the MPI's run paths find HIP, or the ROCm that HIP lies beside.
pub(super) fn runtime_folders(target: &Target) -> Vec<PathBuf> {
    let Some(vendor @ Vendor::Rocm) = target.gpu else {
        return Vec::new();
    };
    let own_library = own_file(target, vendor).and_then(|(_, file)| file.ok());
    let files = own_library.into_iter().chain([ucx_module(target, vendor)]);
    files
        .flat_map(|file| runtimes(vendor).map(|runtime| elf::bound_folder(&file, runtime)))
        .flatten()
        .collect()
}

pub(super) fn check(target: &Target, ranks: &[Rank], findings: &mut Findings) {
    let installation = &target.installation;
    let library = format!(
        "{} is {}",
        installation.libmpi.display(),
        installation.soname
    );
    findings.pass(Rung::Linked, "link.mpi", library);
    let Some(vendor) = target.gpu else { return };

    let mut evidence = Vec::from_iter(own_support(target, vendor));
    if target.needs_ucx_plug_in(ranks) || evidence.is_empty() {
        evidence.push(("uct", needs_runtime(&ucx_module(target, vendor), vendor)));
    }
    if target.prefers_ucc() {
        for part in ["mc", "ec"] {
            evidence.push((
                part,
                needs_runtime(&ucc_component(target, vendor, part), vendor),
            ));
        }
    }
    for (part, finding) in evidence {
        findings.conclude(
            Rung::Linked,
            &format!("link.{}.{part}", vendor.feature()),
            finding,
            &[],
        );
    }
}
