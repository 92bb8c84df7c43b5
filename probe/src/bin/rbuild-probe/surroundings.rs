//! What a rank can see of its host and of the libraries in its own process.

use std::collections::BTreeSet;
use std::fs;

use libloading::os::unix::Library;
use rbuild_probe::hardware::Network;
use rbuild_probe::protocol::{DeviceState, Rank, Vendor};

use crate::watch::{components, lanes};

/// How Open MPI, MPICH, MVAPICH, Cray's launchers and Slurm number the ranks of a host.
const LOCAL_RANK_VARIABLES: [&str; 6] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PMI_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
];
const LIBRARIES_OF_NOTE: [&str; 9] = [
    "libucp.",
    "libucs.",
    "libuct_rocm.",
    "libuct_cuda.",
    "libucc.",
    "libmpi_gtl_",
    "libamdhip64.",
    "libcuda.",
    "libcudart.",
];

pub fn local_rank_from_launcher() -> Option<usize> {
    LOCAL_RANK_VARIABLES
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// Of the whole host, because a launcher may have bound each rank to its own.
pub fn cpu_count() -> usize {
    fs::read_to_string("/proc/cpuinfo")
        .unwrap_or_default()
        .lines()
        .filter(|line| line.starts_with("processor"))
        .count()
}

/// Of a symbol in any library of the process.
pub fn address_of(name: &str) -> Option<usize> {
    // SAFETY: only the symbol's address is used.
    unsafe { Library::this().get::<*const u8>(name) }
        .ok()
        .map(|symbol| *symbol as usize)
}

/// The MPI's function that says whether it takes the vendor's buffers, with its answer.
pub fn gpu_query(vendor: Vendor) -> Option<(&'static str, bool)> {
    let names: &[&str] = match vendor {
        Vendor::Rocm => &["MPIX_Query_rocm_support", "MPIX_Query_hip_support"],
        Vendor::Cuda => &["MPIX_Query_cuda_support"],
    };
    // SAFETY: in both ABIs these take nothing and return an int.
    names.iter().find_map(|&name| unsafe {
        let query = *Library::this()
            .get::<unsafe extern "C" fn() -> i32>(name)
            .ok()?;
        Some((name, query() != 0))
    })
}

fn ucx_release() -> Option<(u32, u32)> {
    let [mut major, mut minor, mut patch] = [0; 3];
    type GetVersion = unsafe extern "C" fn(*mut u32, *mut u32, *mut u32);
    // SAFETY: no library is loaded by this, and the function writes three numbers.
    unsafe {
        let ucp = Library::open(Some("libucp.so.0"), libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
        ucp.get::<GetVersion>("ucp_get_version").ok()?(&mut major, &mut minor, &mut patch);
    }
    Some((major, minor))
}

pub fn describe(number: usize, device: Option<DeviceState>) -> Rank {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mapped = || {
        maps.lines()
            .filter_map(|line| Some((line, &line[line.find('/')?..])))
    };
    let is_of_note = |path: &&str| {
        LIBRARIES_OF_NOTE.iter().any(|name| {
            path.rsplit('/')
                .next()
                .is_some_and(|file| file.starts_with(name))
        })
    };
    let libraries: BTreeSet<&str> = mapped().map(|(_, path)| path).filter(is_of_note).collect();

    // A profiling layer may replace MPI_Init, but not PMPI_Init.
    let init = address_of("PMPI_Init").unwrap_or(0);
    let holds_init = |line: &str| {
        let mut bounds = line
            .split([' ', '-'])
            .map(|bound| usize::from_str_radix(bound, 16).ok());
        Some((bounds.next()??..bounds.next()??).contains(&init))
    };
    let libmpi = mapped()
        .find(|(line, _)| holds_init(line) == Some(true))
        .map(|(_, path)| path);

    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let cpu = cpuinfo
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let version = mpi::environment::library_version().unwrap_or_default();
    let version = version.split(['\n', ',', '\0']).next().unwrap_or_default();
    let pml = components::pml();
    Rank {
        number,
        host: fs::read_to_string("/proc/sys/kernel/hostname")
            .unwrap_or_default()
            .trim()
            .into(),
        cpu: cpu
            .map_or(std::env::consts::ARCH, |(_, model)| model.trim())
            .into(),
        mpi_version: version.split_whitespace().collect::<Vec<_>>().join(" "),
        libmpi: libmpi.unwrap_or_default().into(),
        libraries: libraries.into_iter().map(String::from).collect(),
        provider: lanes::libfabric_provider()
            .filter(|_| pml.as_ref().is_none_or(|pml| pml == "cm")),
        pml,
        ucx_release: ucx_release(),
        fabric: Some(Network::of_host()).filter(|&network| network != Network::Ethernet),
        device,
    }
}
