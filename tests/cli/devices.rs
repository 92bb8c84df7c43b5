//! The device rung with no GPU: both back ends on a stand-in, and hosts whose device is unusable.

use crate::mpi_site::{OPEN_MPI, RBUILD, gpu_stand_in, site_with_probes, verify};
use crate::site::{Ran, Site};

/// Debian's Open MPI has no GPU support, so its `link.` checks fail whatever else happens.
fn on_stand_in(site: &Site, vendor: &str, fault: &str, args: &str) -> Ran {
    let variables = [("RBUILD_PROBE_GPU_LIBRARY", &*gpu_stand_in(site)), ("STAND_IN_FAULT", fault)];
    verify(site, &format!("--mpi {OPEN_MPI} --gpu {vendor} {args}"), &variables).exits(1)
}

fn gpu_checks(ran: &Ran, status: &str) -> Vec<String> {
    ran.mpi_checks(status).into_iter().filter(|name| name.starts_with("gpu.")).collect()
}

#[test]
fn both_back_ends_give_the_right_bytes_on_a_stand_in_that_never_counts_as_a_gpu() {
    let site = site_with_probes();
    for (vendor, checks, expected) in
        [("rocm", "gpu.[!c]*", 21), ("cuda", "gpu.sendrecv,gpu.kernel.*", 9)]
    {
        let ran =
            on_stand_in(&site, vendor, "", &format!("--check {checks} --pattern UNIFORM:8:1:NR"));
        assert_eq!((gpu_checks(&ran, "pass"), gpu_checks(&ran, "fail")), (vec![], vec![]));
        let unproved = gpu_checks(&ran, "not-run");
        assert_eq!(unproved.len(), expected);
        for name in unproved {
            assert!(
                ran.detail(&name).starts_with("right only on a stand-in"),
                "{name}: {}",
                ran.detail(&name)
            );
        }
        assert!(ran.detail("gpu.device").ends_with("2 ranks on 2 devices"));
        assert!(
            ran.detail("gpu.sendrecv")
                .ends_with("host to device, device to host, device to device, managed to managed")
        );
        assert_eq!(ran.mpi()["ladder"]["hardware"]["devices"], serde_json::json!([]));
        let rows = ran.mpi()["benchmarks"].as_array().unwrap().clone();
        let rows: Vec<String> = rows
            .iter()
            .map(|row| format!("{} {}", row["place"], row["kernel"]).replace('"', ""))
            .collect();
        assert_eq!(rows, ["host gather", "stand-in copy", "stand-in gather"]);
    }
}

#[test]
fn device_memory_that_mpi_cannot_read_fails_the_messages_and_not_the_kernels() {
    let ran = on_stand_in(
        &site_with_probes(),
        "cuda",
        "opaque",
        "--check gpu.sendrecv,gpu.put,gpu.kernel.gs",
    );
    assert_eq!(gpu_checks(&ran, "fail"), ["gpu.sendrecv"]);
    assert!(
        ran.detail("gpu.sendrecv").contains("1 B, host to device"),
        "{}",
        ran.detail("gpu.sendrecv")
    );
    assert!(ran.detail("gpu.sendrecv").contains("built without CUDA support"));
    assert!(ran.detail("gpu.put").starts_with("by Open MPI's manual"));
    assert!(ran.detail("gpu.kernel.gs").starts_with("right only on a stand-in"));
}

#[test]
fn a_kernel_that_skips_a_block_and_a_device_that_cannot_be_opened_fail() {
    let site = site_with_probes();
    assert_eq!(
        gpu_checks(&on_stand_in(&site, "rocm", "kernel", "--check gpu.kernel.*"), "fail").len(),
        6
    );
    for vendor in ["rocm", "cuda"] {
        assert_eq!(
            gpu_checks(&on_stand_in(&site, vendor, "context", "--check gpu.bcast"), "fail"),
            ["gpu.device"]
        );
    }
}

/// The real HIP runtime, on a host whose `/dev` has plain files in place of an AMD device.
fn with_device_files(site: &Site, mode: &str, variables: &str) -> Ran {
    let script = format!(
        "mkdir -p old; mount --rbind /dev old; mount -t tmpfs none /dev; ln -s $PWD/old/* /dev; rm -rf /dev/kfd /dev/dri
         mkdir /dev/dri; touch /dev/kfd /dev/dri/renderD128; chmod {mode} /dev/kfd
         {variables} setpriv --bounding-set=-all --inh-caps=-all {RBUILD} verify --json --mpi {OPEN_MPI} --gpu rocm --check gpu.bcast"
    );
    Ran::of(site.command("unshare").args(["-rm", "sh", "-c", &script])).exits(1)
}

#[test]
fn a_device_that_is_present_but_unusable_is_a_failure_and_an_absent_one_is_not() {
    let site = site_with_probes();
    let denied = with_device_files(&site, "000", "");
    assert_eq!(gpu_checks(&denied, "fail"), ["gpu.device"]);
    denied.says("cannot open /dev/kfd: Permission denied").says("add them to its group");
    assert_eq!(gpu_checks(&with_device_files(&site, "666", ""), "fail"), ["gpu.device"]);
    assert_eq!(
        gpu_checks(&with_device_files(&site, "666", "ROCR_VISIBLE_DEVICES="), "not-run"),
        ["gpu.device", "gpu.bcast"]
    );
}
