//! The real UCX, UCC and Open MPI over a stand-in for the GPU driver, whose device memory the CPU
//! cannot touch. `scripts/test --full` runs these. None of them is a GPU result.

use serde_json::json;

use crate::mpi_site::{RBUILD, gpu_stand_in_variables, site_with_probes, verify};
use crate::real_stack::{build, site_on_kept_stack, site_on_kept_tree};
use crate::site::{CHECKOUT, Ran, Site};

const KEPT: &str = env!("CARGO_TARGET_TMPDIR");
const RIGHT: &str = "right only on a stand-in";
/// conda-forge's Open MPI leaves CUDA, UCX and UCC off.
const CONDA_SETTINGS: [(&str, &str); 7] = [
    ("OMPI_MCA_opal_cuda_support", "1"),
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_osc", "ucx,sm"),
    ("OMPI_MCA_opal_common_ucx_tls", "any"),
    ("OMPI_MCA_opal_common_ucx_devices", "any"),
    ("OMPI_MCA_coll_ucc_enable", "1"),
    ("OMPI_MCA_coll_ucc_priority", "100"),
];

fn on_stand_in(site: &Site, vendor: &str, args: &str, more: &[(&str, &str)]) -> Ran {
    let variables = [&gpu_stand_in_variables(vendor), more].concat();
    let kept: String = variables
        .iter()
        .map(|(name, _)| format!(" --keep-env {name}"))
        .collect();
    verify(site, &format!("{args}{kept}"), &variables)
}

/// Each of these checks found the right bytes, and no device check counts as passed.
#[track_caller]
fn assert_right(ran: &Ran, checks: &str) {
    for name in checks.split(' ') {
        assert!(
            ran.detail(name).starts_with(RIGHT),
            "{name}: {}",
            ran.detail(name)
        );
    }
    assert!(
        ran.mpi_checks("pass")
            .iter()
            .all(|name| !name.starts_with("gpu."))
    );
    assert_eq!(ran.mpi()["ladder"]["hardware"]["devices"], json!([]));
}

fn site_with_variant(vendor: &str) -> Site {
    let site = site_on_kept_stack();
    build(&site, &format!("OpenMPI-5.0.7.toml --variant {vendor}")).ok();
    site
}

#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn the_rocm_stack_moves_and_reduces_device_buffers_on_a_stand_in() {
    let site = site_with_variant("rocm");
    let ran = on_stand_in(&site, "rocm", "OpenMPI/5.0.7-ROCm --check gpu.*", &[]).ok();
    assert_right(
        &ran,
        "gpu.sendrecv gpu.allreduce gpu.put gpu.get gpu.crossget gpu.atomics gpu.ipc",
    );
    assert_eq!(ran.mpi()["ladder"]["avoid"], json!([]));
    assert!(
        ran.detail("gpu.ipc").contains("rocm_ipc"),
        "{}",
        ran.detail("gpu.ipc")
    );
}

#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn the_cuda_stack_moves_and_reduces_device_buffers_on_a_stand_in() {
    let site = site_with_variant("cuda");
    let ran = on_stand_in(&site, "cuda", "OpenMPI/5.0.7-CUDA --check gpu.*", &[]).ok();
    assert_right(&ran, "gpu.sendrecv gpu.allreduce gpu.put gpu.ipc");
    assert_eq!(ran.mpi()["ladder"]["avoid"], json!([]));
    assert!(
        ran.detail("gpu.ipc").contains("cuda_ipc"),
        "{}",
        ran.detail("gpu.ipc")
    );
}

/// Only UCX's ROCm module is compiled again, with the configuration that the install prints.
#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn a_fence_returns_before_a_stand_ins_copy_unless_ucx_has_the_rocm_flush_patch() {
    let site = site_with_variant("rocm");
    let ucx = site.text("prefix/software/UCX-ROCm/1.18.1");
    site.shell(&format!(
        "tar -xf {KEPT}/sources/ucx_1.18.1+ds.orig.tar.xz --strip-components=1 &&
         {ucx}/bin/ucx_info -b >config.h"
    ))
    .ok();
    let check_source = || {
        let script = format!(
            "gcc -shared -fPIC -O1 -w -DHAVE_CONFIG_H -D_GNU_SOURCE -I. -Isrc -I{ucx}/include -I/usr/include/hsa \
               src/uct/rocm/{{base,copy,ipc}}/*.c -L{ucx}/lib -luct -lucs -lhsa-runtime64 -o module.so &&
             mount --bind module.so {ucx}/lib/ucx/libuct_rocm.so.0 &&
             {RBUILD} verify --json --mpi prefix/software/OpenMPI/5.0.7-ROCm --gpu rocm --check gpu.get"
        );
        let mut command = site.command("unshare");
        Ran::of(
            command
                .args(["-rm", "bash", "-c", &script])
                .envs(gpu_stand_in_variables("rocm")),
        )
    };

    let unpatched = check_source().exits(1);
    assert_eq!(unpatched.mpi_checks("fail"), ["gpu.get"]);
    unpatched
        .says("device to device: byte 0")
        .says("This ran on a stand-in");

    site.shell(&format!(
        "patch -p1 <{CHECKOUT}/easyconfigs/UCX-1.20-rocm-flush.patch"
    ))
    .ok();
    assert_right(&check_source().ok(), "gpu.get");
}

/// Open MPI 5.0.7 for CUDA, with conda-forge's UCX and UCC as externals.
pub fn site_on_ucc_stack() -> Site {
    let site = site_on_kept_tree("stack-ucc");
    let external = |name, version| {
        format!(
            "externals.{name} = {{ prefix = '{KEPT}/conda-ucc', version = '{version}', features = ['cuda'] }}"
        )
    };
    let settings = site.read("home/.config/rbuild/config.toml");
    site.configure(
        &[
            settings,
            external("UCX", "1.22.0"),
            external("UCC", "1.8.0"),
        ]
        .join("\n"),
    );
    let recipes = format!("{CHECKOUT}/easyconfigs");
    site.shell(&format!(
        "cp {recipes}/OpenMPI-5.0.7.toml mpi.toml && cp {recipes}/OpenMPI-*.patch ."
    ))
    .ok();
    site.edit("mpi.toml", "\"1.18.1\"", "\"1.22.0\"");
    site.edit(
        "mpi.toml",
        "\nzlib = \">=1.2.11\"",
        "\nzlib = \">=1.2.11\"\nUCC = \"1.8.0\"\nlibfabric = \"2.1.0\"",
    );
    build(&site, "mpi.toml --variant cuda --skip-test-step").ok();
    site
}

#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn ucc_reduces_device_buffers_on_a_stand_in() {
    let site = site_on_ucc_stack();
    let ran = on_stand_in(&site, "cuda", "OpenMPI/5.0.7-CUDA --check gpu.*", &[]).ok();
    assert_right(
        &ran,
        "gpu.sendrecv gpu.bcast gpu.allreduce gpu.iallreduce gpu.uneven gpu.ucc gpu.ipc",
    );
    assert!(
        ran.detail("gpu.allreduce").ends_with("by cuda and ucc"),
        "{}",
        ran.detail("gpu.allreduce")
    );
}

fn on_conda_forges_stack(checks: &str, more: &[(&str, &str)]) -> Ran {
    let variables = [&gpu_stand_in_variables("cuda"), &CONDA_SETTINGS[..], more].concat();
    verify(
        &site_with_probes(),
        &format!("--mpi {KEPT}/conda-mpi --check {checks}"),
        &variables,
    )
}

#[test]
#[ignore = "needs conda-forge's Open MPI: scripts/test --full"]
fn conda_forges_stack_takes_cuda_ipc_on_a_stand_in_unless_the_devices_have_no_peer_access() {
    let checks = "gpu.inflight,gpu.inplace,gpu.async,gpu.transport";
    let peers = on_conda_forges_stack(checks, &[]).ok();
    assert_right(&peers, "gpu.inflight gpu.inplace gpu.async gpu.ipc");
    assert!(
        peers.detail("gpu.inplace").ends_with("by ucc"),
        "{}",
        peers.detail("gpu.inplace")
    );
    assert!(peers.detail("gpu.transport").contains("cuda_ipc"));

    let apart = on_conda_forges_stack(checks, &[("STAND_IN_FAULT", "no-peer")]).ok();
    assert_right(&apart, "gpu.inflight gpu.inplace gpu.async gpu.transport");
    assert!(!apart.detail("gpu.transport").contains("cuda_ipc"));
}

#[test]
#[ignore = "needs conda-forge's Open MPI: scripts/test --full"]
fn a_ucx_without_its_cuda_transports_crashes_on_a_stand_ins_device_memory() {
    let ran = on_conda_forges_stack("gpu.inflight", &[("UCX_TLS", "self,sm")]).exits(1);
    assert_eq!(
        ran.says("This ran on a stand-in").mpi_checks("fail"),
        ["gpu.inflight"]
    );
}
