//! The host in words, for receipts, reports and benchmark results.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rbuild_model::environment::Environment;
use rbuild_model::files;
use rbuild_model::receipt::Machine;
use rbuild_probe::protocol::Vendor;

use crate::toolchain::Cpu;

const NETWORK_FILE_SYSTEMS: [&str; 12] = [
    "nfs",
    "nfs4",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "panfs",
    "wekafs",
    "dvs",
    "fuse.glusterfs",
    "fuse.daos",
    "fuse.quobyte",
];

/// What follows `key` on a line of a file.
fn value_in(file: impl AsRef<Path>, key: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(rest.trim_matches([' ', '\t', ':', '=', '"']).into())
}

/// The kernel gives gfx90a as 90010, and a CPU as 0.
fn amd_target(version: u32) -> Option<String> {
    (version > 0).then(|| {
        format!(
            "gfx{}{:x}{:x}",
            version / 10000,
            version / 100 % 100,
            version % 100
        )
    })
}

pub fn this_machine() -> &'static Machine {
    static THIS: LazyLock<Machine> = LazyLock::new(|| {
        let under = |folder: &str| files::entries(Path::new(folder)).into_iter();
        let nvidia = under("/proc/driver/nvidia/gpus")
            .filter_map(|gpu| value_in(gpu.join("information"), "Model"));
        let amd = under("/sys/class/kfd/kfd/topology/nodes").filter_map(|node| {
            amd_target(
                value_in(node.join("properties"), "gfx_target_version")?
                    .parse()
                    .ok()?,
            )
        });
        let kernel = rustix::system::uname()
            .release()
            .to_string_lossy()
            .into_owned();
        let driver = |name: &&str| Path::new("/sys/module").join(name).exists();
        // The kernel's own amdgpu has no version but the kernel's.
        let version = |name: &str| {
            value_in(format!("/sys/module/{name}/version"), "").unwrap_or(kernel.clone())
        };
        Machine {
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            os: format!(
                "{}, kernel {kernel}",
                value_in("/etc/os-release", "PRETTY_NAME").unwrap_or("Linux".into())
            ),
            cpu: value_in("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
            cpu_target: Cpu::of_host().to_string(),
            gpus: nvidia.chain(amd).collect(),
            gpu_driver: ["nvidia", "amdgpu"]
                .into_iter()
                .find(driver)
                .map(|name| format!("{name} {}", version(name))),
        }
    });
    &THIS
}

/// The architectures of this host's devices, such as `gfx90a` or `9.0`. NVIDIA's kernel module
/// does not tell, and the program that comes with it does.
pub fn gpu_targets(vendor: Vendor, environment: &Environment) -> Vec<String> {
    match vendor {
        Vendor::Rocm => this_machine()
            .gpus
            .iter()
            .filter(|gpu| gpu.starts_with("gfx"))
            .cloned()
            .collect(),
        Vendor::Cuda => {
            let mut ask = environment.command("timeout");
            ask.args([
                "60",
                "nvidia-smi",
                "--query-gpu=compute_cap",
                "--format=csv,noheader",
            ]);
            let answer = ask.output().map(|output| output.stdout).unwrap_or_default();
            String::from_utf8_lossy(&answer)
                .lines()
                .map(|line| line.trim().into())
                .collect()
        }
    }
}

/// Where file systems that other hosts can share are mounted.
pub fn network_mounts() -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let shared = table
        .lines()
        .filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, place, kind, ..] if NETWORK_FILE_SYSTEMS.contains(&kind) => Some(place.into()),
            _ => None,
        });
    shared.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_numbers_name_amd_targets() {
        let named = [0, 90010, 90402, 110000].map(super::amd_target);
        assert_eq!(
            named,
            [
                None,
                Some("gfx90a".into()),
                Some("gfx942".into()),
                Some("gfx1100".into())
            ]
        );
    }
}
