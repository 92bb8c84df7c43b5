//! The device rung with no GPU: both back ends on a stand-in, and hosts whose device is unusable.

use crate::mpi_site::{
    OPEN_MPI, OVER_UCX, RBUILD, gpu_stand_in, site_with_probes, verify, with_devices,
};
use crate::site::{Ran, Site};

/// Debian's Open MPI has no GPU support, so its `link.` checks fail whatever else happens.
fn on_stand_in(site: &Site, vendor: &str, fault: &str, args: &str) -> Ran {
    let variables = [
        ("RBUILD_PROBE_GPU_LIBRARY", &*gpu_stand_in(site)),
        ("STAND_IN_FAULT", fault),
    ];
    verify(
        site,
        &format!("--mpi {OPEN_MPI} --gpu {vendor} {args}"),
        &[&OVER_UCX[..], &variables].concat(),
    )
    .exits(1)
}

fn gpu_checks(ran: &Ran, status: &str) -> Vec<String> {
    ran.mpi_checks(status)
        .into_iter()
        .filter(|name| name.starts_with("gpu."))
        .collect()
}

#[test]
fn both_back_ends_give_the_right_bytes_on_a_stand_in_that_never_counts_as_a_gpu() {
    let site = site_with_probes();
    for (vendor, checks, expected) in [
        ("rocm", "gpu.[!acqt]*,gpu.al*,gpu.async,gpu.accumulate", 42),
        ("cuda", "gpu.sendrecv,gpu.pinned,gpu.async,gpu.kernel.*", 11),
    ] {
        let ran = on_stand_in(
            &site,
            vendor,
            "",
            &format!("--check {checks} --pattern UNIFORM:8:1:NR"),
        );
        assert_eq!(
            (gpu_checks(&ran, "pass"), gpu_checks(&ran, "fail")),
            (vec![], vec![])
        );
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
        assert_eq!(
            ran.mpi()["ladder"]["hardware"]["devices"],
            serde_json::json!([])
        );
        let rows = ran.mpi()["benchmarks"].as_array().unwrap().clone();
        let rows: Vec<String> = rows
            .iter()
            .map(|row| format!("{} {}", row["place"], row["kernel"]).replace('"', ""))
            .collect();
        assert_eq!(rows, ["host gather", "stand-in copy", "stand-in gather"]);
    }
}

#[test]
fn a_crash_on_device_memory_fails_unless_the_manual_excludes_the_call_for_that_vendor() {
    let site = site_with_probes();
    let checks =
        "--check gpu.sendrecv,gpu.allreduce,gpu.iallreduce,gpu.put,gpu.pinned,gpu.kernel.gs";
    let rocm = on_stand_in(&site, "rocm", "opaque", checks);
    let all = [
        "gpu.sendrecv",
        "gpu.allreduce",
        "gpu.iallreduce",
        "gpu.put",
        "gpu.pinned",
    ];
    assert_eq!(gpu_checks(&rocm, "fail"), all);
    assert!(rocm.detail("gpu.sendrecv").contains("1 B, host to device"));
    assert!(
        rocm.detail("gpu.sendrecv")
            .contains("built without ROCm support")
    );
    assert!(
        rocm.detail("gpu.kernel.gs")
            .starts_with("right only on a stand-in")
    );
    assert_eq!(rocm.mpi()["ladder"]["avoid"], serde_json::json!([]));

    let mut cuda = site.rbuild_command(&format!("verify --mpi {OPEN_MPI} --gpu cuda {checks}"));
    cuda.envs(OVER_UCX)
        .env("RBUILD_PROBE_GPU_LIBRARY", site.path("gpu.so"))
        .env("STAND_IN_FAULT", "opaque");
    Ran::of(&mut cuda)
        .exits(1)
        .says("fail     gpu.allreduce")
        .says("not-run  gpu.put: this MPI does not claim to support MPI_Put")
        .says("users must avoid on device buffers: MPI_Iallreduce, MPI_Put");
}

#[test]
fn a_memory_pool_that_the_mpi_does_not_claim_is_listed_and_fails_nothing() {
    let site = site_with_probes();
    for vendor in ["rocm", "cuda"] {
        let ran = on_stand_in(&site, vendor, "opaque", "--check gpu.async,gpu.uneven");
        assert_eq!(gpu_checks(&ran, "fail"), ["gpu.uneven"]);
        assert_eq!(
            ran.mpi()["ladder"]["avoid"],
            serde_json::json!(["memory pools (MallocAsync)"])
        );
    }
}

#[test]
fn two_devices_of_a_host_need_a_gpu_transport() {
    let site = site_with_probes();
    let check = |fault| on_stand_in(&site, "rocm", fault, "--check gpu.transport");
    // Devices are told apart by their address, also where each has the index 0.
    for fault in ["", "hidden"] {
        let ran = check(fault);
        assert!(ran.detail("gpu.device").ends_with("2 ranks on 2 devices"));
        assert_eq!(
            gpu_checks(&ran.says("and over no GPU transport"), "fail"),
            ["gpu.ipc"]
        );
    }
    let apart = check("no-peer");
    assert!(apart.detail("gpu.ipc").contains("have no peer access"));
    assert_eq!(gpu_checks(&apart, "fail"), [""; 0]);
    let alone = check("one").never_says("gpu.ipc");
    assert_eq!(alone.mpi()["ladder"]["links"][0]["place"], "stand-in");

    // The kernel lists two devices, of which the job has one.
    ["1", "2"]
        .iter()
        .for_each(|node| site.write(&format!("class/kfd/kfd/topology/nodes/{node}/gpu_id"), node));
    let verify =
        format!("{RBUILD} verify --json --mpi {OPEN_MPI} --gpu rocm --check gpu.transport");
    let stand_in = "RBUILD_PROBE_GPU_LIBRARY=$PWD/gpu.so";
    let ran = with_devices(&site, &format!("{stand_in} STAND_IN_FAULT=one {verify}"));
    assert!(
        ran.detail("gpu.ipc")
            .contains("give each host two ranks and two GPUs")
    );

    // Without UCX, only the mapping of a peer's memory tells. A stand-in for HSA does that.
    assert!(
        with_devices(&site, &format!("{stand_in} {verify}"))
            .detail("gpu.ipc")
            .contains("no sign of GPU IPC")
    );
    site.write(
        "hsa.c",
        "int hsa_amd_ipc_memory_attach() { return 0; }\n\
        __attribute__((constructor)) void map() { hsa_amd_ipc_memory_attach(); }",
    );
    site.shell("gcc -shared -fPIC hsa.c -Wl,-soname,libhsa-runtime64.so.1 -o hsa.so")
        .ok();
    let ran = with_devices(
        &site,
        &format!("{stand_in} LD_PRELOAD=$PWD/hsa.so {verify}"),
    );
    assert!(
        ran.detail("gpu.ipc").ends_with("data goes over hsa_ipc"),
        "{}",
        ran.detail("gpu.ipc")
    );
}

#[test]
fn an_mpi_that_denies_gpu_support_fails_and_a_missing_allocator_does_not() {
    let ran = on_stand_in(
        &site_with_probes(),
        "cuda",
        "no-pool",
        "--check gpu.query,gpu.async --require-gpu",
    );
    assert!(
        ran.detail("gpu.query")
            .contains("MPIX_Query_cuda_support() returns 0")
    );
    assert_eq!(gpu_checks(&ran, "not-run"), ["gpu.async"]);
}

#[test]
fn ranks_that_share_a_device_are_marked_as_oversubscribed() {
    let site = site_with_probes();
    let has_two_cpus = site
        .shell("test $(grep -c ^processor /proc/cpuinfo) -gt 1")
        .code
        == 0;
    for (fault, is_marked) in [("one", true), ("hidden", !has_two_cpus)] {
        let ran = on_stand_in(
            &site,
            "rocm",
            fault,
            "--check gpu.kernel.gs --pattern UNIFORM:8:1:NR",
        );
        let rows = ran.mpi()["benchmarks"].as_array().unwrap().clone();
        let on_device = rows.iter().filter(|row| row["place"] == "stand-in");
        let marks = Vec::from_iter(on_device.map(|row| row["oversubscribed"] == true));
        assert_eq!(marks, [is_marked; 2], "{fault}");
    }
}

/// The stand-in's clock counts a microsecond for a launch, and one for each element that it stores.
#[test]
fn a_devices_runs_are_timed_by_its_events_and_its_gathers_store_nothing() {
    let site = site_with_probes();
    site.write(
        "suite.json",
        r#"[
        {"kernel": "gather", "pattern": "UNIFORM:8:1:NR", "count": 1000},
        {"kernel": "scatter", "pattern": "UNIFORM:8:1:NR", "count": 1000}]"#,
    );
    for vendor in ["rocm", "cuda"] {
        let rows = on_stand_in(
            &site,
            vendor,
            "",
            "--check gpu.kernel.gs --suite suite.json",
        )
        .mpi()["benchmarks"]
            .clone();
        let microseconds = |row: usize| (64_000.0 / rows[row]["median"].as_f64().unwrap()).round();
        assert_eq!([2, 3, 4].map(microseconds), [1.0, 1.0, 65.0]);
    }
}

/// The MPI is Debian's MPICH, with a run path to a stand-in that is on no search path.
#[test]
fn a_rocm_that_only_a_run_path_leads_to_is_found() {
    let site = site_with_probes();
    site.shell(&format!(
        "mkdir -p rocm mpi/lib; mv {} rocm/libamdhip64.so.6; cd mpi/lib; cp /usr/lib/*/libmpich.so.12 .
         ln -s libmpich.so.12 libmpich.so; patchelf --add-needed libamdhip64.so.6 libmpich.so.12
         patchelf --set-rpath '$ORIGIN/../../rocm' libmpich.so.12",
        gpu_stand_in(&site)
    ))
    .ok();
    let ran = verify(
        &site,
        "--mpi mpi --launcher mpiexec.mpich --check gpu.bcast",
        &[],
    );
    assert!(
        ran.detail("gpu.device").ends_with("2 ranks on 2 devices"),
        "{}",
        ran.detail("gpu.device")
    );
}

#[test]
fn a_kernel_that_skips_a_block_and_a_device_that_cannot_be_opened_fail() {
    let site = site_with_probes();
    assert_eq!(
        gpu_checks(
            &on_stand_in(&site, "rocm", "kernel", "--check gpu.kernel.*"),
            "fail"
        )
        .len(),
        6
    );
    for vendor in ["rocm", "cuda"] {
        assert_eq!(
            gpu_checks(
                &on_stand_in(&site, vendor, "context", "--check gpu.bcast"),
                "fail"
            ),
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
    denied
        .says("cannot open /dev/kfd: Permission denied")
        .says("add them to its group");
    assert_eq!(
        gpu_checks(&with_device_files(&site, "666", ""), "fail"),
        ["gpu.device"]
    );
    assert_eq!(
        gpu_checks(
            &with_device_files(&site, "666", "ROCR_VISIBLE_DEVICES="),
            "not-run"
        ),
        ["gpu.device", "gpu.bcast"]
    );
}
