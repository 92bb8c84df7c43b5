//! Whole GPU stacks in the configuration that their users get. `scripts/test --full` runs these.

use serde_json::json;

use crate::cluster::Cluster;
use crate::mpi_site::{RBUILD, site_with_probes, verify};
use crate::real_stack::{build, site_on_kept_tree};
use crate::site::{CHECKOUT, Ran, Site};
use crate::stand_ins::site_on_ucc_stack;

const KEPT: &str = env!("CARGO_TARGET_TMPDIR");

/// Compiles the example and runs it on four ranks, with no module and with Open MPI saying what it selects.
fn run_sum(site: &Site, module: &str, flags: &str) -> Ran {
    let bin = site.text(&format!("prefix/software/{module}/bin"));
    site.shell(&format!(
        "{bin}/mpicc {CHECKOUT}/examples/sum.c -o sum && export OMPI_MCA_pml_base_verbose=10 &&
         {bin}/mpirun --allow-run-as-root -n 4 --oversubscribe {flags} ./sum"
    ))
    .ok()
    .says("rank 3 of 4: the sum is 6")
}

fn site_on_rocm_6() -> Site {
    let site = site_on_kept_tree("stack-rocm-6");
    let settings = site.read("home/.config/rbuild/config.toml");
    site.configure(&format!(
        "{settings}\nexternals.ROCm.prefix = '{KEPT}/rocm-6'"
    ));
    build(
        &site,
        "OpenMPI-5.0.7.toml libfabric-2.1.0.toml --variant rocm --skip-test-step",
    )
    .ok();
    site
}

#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn srun_gets_ucx_without_the_module_in_jobs() {
    let cluster = Cluster::start(site_on_rocm_6(), "slurm");
    let mpicc = cluster.text("prefix/software/OpenMPI/5.0.7-ROCm/bin/mpicc");
    let run = "OMPI_MCA_pml_base_verbose=10 srun --mpi=pmix --nodes 1 --ntasks 2 ./sum";
    let ran = cluster
        .login(&format!("{mpicc} {CHECKOUT}/examples/sum.c -o sum; {run}"))
        .ok();
    ran.says("select: component ucx selected")
        .says("rank 1 of 2: the sum is 1");
}

#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn the_rocm_stack_builds_on_rocm_6() {
    let site = site_on_rocm_6();
    let checked = build(
        &site,
        "OpenMPI-5.0.7.toml --variant rocm --sanity-check-only",
    )
    .ok();
    assert_eq!(checked.rung(), "runs");
    assert!(
        checked
            .detail("link.rocm.accelerator")
            .ends_with("needs libamdhip64.so.6")
    );
    run_sum(&site, "OpenMPI/5.0.7-ROCm", "").says("select: component ucx selected");
    run_sum(&site, "OpenMPI/5.0.7-ROCm", "--mca pml ob1").says("select: component ob1 selected");
}

/// UCC's source is in no registry, so conda-forge's builds of it and of its UCX are externals.
#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn an_open_mpi_with_ucc_uses_it_unasked_and_each_way_of_losing_it_is_caught() {
    const MODULE: &str = "OpenMPI/5.0.7-CUDA";
    let site = site_on_ucc_stack();
    run_sum(&site, MODULE, "").says("select: component ucx selected");
    let check = |variables: &[(&str, &str)]| {
        let kept = variables
            .iter()
            .map(|(name, _)| format!(" --keep-env {name}"))
            .collect::<String>();
        verify(
            &site,
            &format!("{MODULE} --check mpi.ucc,mpi.scan,mpi.bcast,mpi.reduce{kept}"),
            variables,
        )
    };
    let components = check(&[]).ok().mpi()["ladder"]["selected"]["components"].clone();
    assert_eq!(
        components,
        json!({ "mpi.bcast": ["tuned"], "mpi.reduce": ["cuda", "ucc"], "mpi.scan": ["cuda"] })
    );

    let faulty = |flags: &str| {
        let source = format!("{CHECKOUT}/tests/fixtures/faulty_ucc.c");
        site.shell(&format!(
            "gcc -shared -fPIC {flags} -I{KEPT}/conda-ucc/include {source} -o ucc.so"
        ))
        .ok();
        site.text("ucc.so")
    };
    let refused = check(&[("LD_PRELOAD", &faulty("-DREFUSE"))]).exits(1);
    assert_eq!(
        refused
            .says("Allreduce fell back from UCC to cuda")
            .mpi_checks("fail"),
        ["mpi.ucc"]
    );

    // A site may give UCC more calls than the install does.
    let widened = |calls: &str, checks: &str, preload: &str| {
        let args = format!("{MODULE} --check {checks} --keep-env OMPI_MCA_coll_ucc_cts,LD_PRELOAD");
        verify(
            &site,
            &args,
            &[("OMPI_MCA_coll_ucc_cts", calls), ("LD_PRELOAD", preload)],
        )
        .exits(1)
    };
    widened("iallreduce", "mpi.iallreduce", &faulty("")).says("Open MPI reported success");
    assert_eq!(
        widened("bcast", "mpi.bcast,mpi.datatypes", "").mpi_checks("fail"),
        ["mpi.datatypes"]
    );

    let whole = verify(&site, MODULE, &[]).ok();
    assert_eq!(
        whole.mpi()["ladder"]["lacks"],
        json!(["MPI sessions, unless a program is run with OMPI_MCA_pml=ob1"])
    );
    run_sum(&site, MODULE, "--with-ft ulfm").says("select: component ob1 selected");

    // The file of settings is hidden, and stays as it is.
    let file = format!("prefix/software/{MODULE}/etc/openmpi-mca-params.conf");
    let script =
        format!("mount --bind empty {file} && {RBUILD} verify {MODULE} --json --check mpi.ucc");
    site.write("empty", "");
    let bare = Ran::of(site.command("unshare").args(["-rm", "sh", "-c", &script])).exits(1);
    assert_eq!(
        bare.mpi_checks("fail"),
        ["files.manifest", "mpi.pml", "mpi.ucc"]
    );
}

#[test]
#[ignore = "needs conda-forge's Open MPI: scripts/test --full"]
fn conda_forges_open_mpi_is_reported_as_it_is_set_up() {
    let site = site_with_probes();
    let mpi = format!("--mpi {KEPT}/conda-mpi");
    let ran = verify(&site, &mpi, &[]).ok();
    let entry = ran.mpi();
    let passed = ran.mpi_checks("pass");
    assert_eq!(
        (&entry["version"], &entry["ladder"]["gpu"]),
        (&json!("5.0.10"), &json!("cuda"))
    );
    assert_eq!(entry["ladder"]["selected"]["pml"], "ob1");
    assert!(
        passed.contains(&"link.cuda.accelerator".into()) && !passed.contains(&"mpi.ucc".into())
    );

    site.write(
        "home/.openmpi/mca-params.conf",
        "coll_ucc_enable = 1\ncoll_ucc_priority = 100\n",
    );
    let args = format!("{mpi} --check mpi.ucc,mpi.allreduce");
    assert!(
        verify(&site, &args, &[])
            .ok()
            .mpi_checks("pass")
            .contains(&"mpi.ucc".into())
    );
    let without_ucc = verify(&site, &args, &[("UCC_CLS", "absent")]).exits(1);
    assert_eq!(
        without_ucc.says("fell back from UCC").mpi_checks("fail"),
        ["mpi.ucc"]
    );
}

/// Open MPI without rbuild's patches, under the settings that earlier releases of rbuild stored.
#[test]
#[ignore = "needs conda-forge's Open MPI: scripts/test --full"]
fn an_open_mpi_that_gives_everything_to_ucx_and_ucc_fails_the_checks_of_legal_programs() {
    let site = site_with_probes();
    site.write(
        "home/.openmpi/mca-params.conf",
        "pml = ucx\nosc = ucx,sm\nopal_common_ucx_tls = any\nopal_common_ucx_devices = any\n\
         coll_ucc_enable = 1\ncoll_ucc_priority = 100\nbtl_tcp_if_include = lo\n",
    );
    let checks = [
        "mpi.accumulatepairs",
        "mpi.datatypes",
        "mpi.spawn",
        "mpi.sessions",
    ];
    // It takes stray bytes for a peer's address, so it gets no network.
    let script = format!(
        "ip link set lo up && {RBUILD} verify --json --mpi {KEPT}/conda-mpi --check-timeout 15 --check {}",
        checks.join(",")
    );
    let ran = Ran::of(site.command("unshare").args(["-rn", "sh", "-c", &script])).exits(1);
    assert_eq!(ran.mpi_checks("fail"), checks);
}
