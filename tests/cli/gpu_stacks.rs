//! Whole GPU stacks in the configuration that their users get. `scripts/test --full` runs these.

use serde_json::json;

use crate::cluster::Cluster;
use crate::mpi_site::{RBUILD, site_with_probes, verify};
use crate::real_stack::{build, site_on_kept_tree};
use crate::site::{CHECKOUT, Ran, Site};

const KEPT: &str = env!("CARGO_TARGET_TMPDIR");

/// Compiles the example and runs it on four ranks, with no module and with Open MPI saying what it selects.
fn run_sum(site: &Site, module: &str, flags: &str) -> Ran {
    let bin = site.text(&format!("prefix/software/{module}/bin"));
    site.shell(&format!(
        "{bin}/mpicc {CHECKOUT}/examples/sum.c -o sum && export OMPI_MCA_pml_base_verbose=10 OMPI_MCA_coll_ucc_verbose=3 &&
         {bin}/mpirun --allow-run-as-root -n 4 --oversubscribe {flags} ./sum"
    ))
    .ok()
    .says("rank 3 of 4: the sum is 6")
}

fn site_on_rocm_6() -> Site {
    let site = site_on_kept_tree("stack-rocm-6");
    let settings = site.read("home/.config/rbuild/config.toml");
    site.configure(&format!("{settings}\nexternals.ROCm.prefix = '{KEPT}/rocm-6'"));
    build(&site, "OpenMPI-5.0.7.toml libfabric-2.1.0.toml --variant rocm --skip-test-step").ok();
    site
}

#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn srun_gets_ucx_without_the_module_in_jobs() {
    let cluster = Cluster::start(site_on_rocm_6(), "slurm");
    let mpicc = cluster.text("prefix/software/OpenMPI/5.0.7-ROCm/bin/mpicc");
    let run = "OMPI_MCA_pml_base_verbose=10 srun --mpi=pmix --nodes 1 --ntasks 2 ./sum";
    let ran = cluster.login(&format!("{mpicc} {CHECKOUT}/examples/sum.c -o sum; {run}")).ok();
    ran.says("select: component ucx selected").says("rank 1 of 2: the sum is 1");
}

#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn the_rocm_stack_builds_on_rocm_6() {
    let site = site_on_rocm_6();
    let checked = build(&site, "OpenMPI-5.0.7.toml --variant rocm --sanity-check-only").ok();
    assert_eq!(checked.rung(), "runs");
    assert!(checked.detail("link.rocm.accelerator").ends_with("needs libamdhip64.so.6"));
    run_sum(&site, "OpenMPI/5.0.7-ROCm", "").says("select: component ucx selected");
    run_sum(&site, "OpenMPI/5.0.7-ROCm", "--mca pml ob1").says("select: component ob1 selected");
}

/// UCC's source is in no registry, so conda-forge's builds of it and of its UCX are externals.
#[test]
#[ignore = "builds Open MPI: scripts/test --full"]
fn an_open_mpi_with_ucc_uses_it_unasked_and_each_way_of_losing_it_is_caught() {
    const MODULE: &str = "OpenMPI/5.0.7-CUDA";
    let site = site_on_kept_tree("stack-ucc");
    let external = |name, version| {
        format!(
            "externals.{name} = {{ prefix = '{KEPT}/conda-ucc', version = '{version}', features = ['cuda'] }}"
        )
    };
    let settings = site.read("home/.config/rbuild/config.toml");
    site.configure(&[settings, external("UCX", "1.22.0"), external("UCC", "1.8.0")].join("\n"));
    site.shell(&format!("cp {CHECKOUT}/easyconfigs/OpenMPI-5.0.7.toml mpi.toml")).ok();
    site.edit("mpi.toml", "\"1.13.1\"", "\"1.22.0\"");
    site.edit(
        "mpi.toml",
        "\nzlib = \">=1.2.11\"",
        "\nzlib = \">=1.2.11\"\nUCC = \"1.8.0\"\nlibfabric = \"2.1.0\"",
    );
    build(&site, "mpi.toml --variant cuda --skip-test-step").ok();

    run_sum(&site, MODULE, "").says("select: component ucx selected").says("running ucc allreduce");
    run_sum(&site, MODULE, "--mca coll_ucc_enable 0").never_says("running ucc");
    let check = |variables: &[(&str, &str)]| {
        let kept =
            variables.iter().map(|(name, _)| format!(" --keep-env {name}")).collect::<String>();
        verify(
            &site,
            &format!("{MODULE} --check mpi.ucc,mpi.scan,mpi.iallreduce,mpi.put{kept}"),
            variables,
        )
    };
    let components = check(&[]).ok().mpi()["ladder"]["selected"]["components"].clone();
    assert_eq!(
        components,
        json!({ "mpi.iallreduce": ["ucc"], "mpi.scan": ["cuda"], "mpi.put": ["ucx"] })
    );

    let faulty = |flags: &str| {
        let source = format!("{CHECKOUT}/tests/fixtures/faulty_ucc.c");
        site.shell(&format!(
            "gcc -shared -fPIC {flags} -I{KEPT}/conda-ucc/include {source} -o ucc.so"
        ))
        .ok();
        check(&[("LD_PRELOAD", &site.text("ucc.so"))]).exits(1)
    };
    assert_eq!(
        faulty("-DREFUSE").says("Allreduce fell back from UCC to cuda").mpi_checks("fail"),
        ["mpi.ucc"]
    );
    assert_eq!(
        faulty("").says("Open MPI reported success").mpi_checks("fail"),
        ["mpi.iallreduce", "mpi.ucc"]
    );

    // The file of settings is hidden, and stays as it is.
    let file = format!("prefix/software/{MODULE}/etc/openmpi-mca-params.conf");
    let script = format!(
        "mount --bind empty {file} && {RBUILD} verify {MODULE} --json --check mpi.ucc,mpi.put"
    );
    site.write("empty", "");
    let bare = Ran::of(site.command("unshare").args(["-rm", "sh", "-c", &script])).exits(1);
    assert_eq!(bare.mpi_checks("fail"), ["files.manifest", "mpi.pml", "mpi.ucc", "mpi.osc"]);
}

#[test]
#[ignore = "needs conda-forge's Open MPI: scripts/test --full"]
fn conda_forges_open_mpi_is_reported_as_it_is_set_up() {
    let site = site_with_probes();
    let mpi = format!("--mpi {KEPT}/conda-mpi");
    let ran = verify(&site, &mpi, &[]).ok();
    let (entry, passed) = (ran.mpi(), ran.mpi_checks("pass"));
    assert_eq!((&entry["version"], &entry["ladder"]["gpu"]), (&json!("5.0.10"), &json!("cuda")));
    assert_eq!(entry["ladder"]["selected"]["pml"], "ob1");
    assert!(
        passed.contains(&"link.cuda.accelerator".into()) && !passed.contains(&"mpi.ucc".into())
    );

    site.write("home/.openmpi/mca-params.conf", "coll_ucc_enable = 1\ncoll_ucc_priority = 100\n");
    let args = format!("{mpi} --check mpi.ucc,mpi.allreduce");
    assert!(verify(&site, &args, &[]).ok().mpi_checks("pass").contains(&"mpi.ucc".into()));
    let without_ucc = verify(&site, &args, &[("UCC_CLS", "absent")]).exits(1);
    assert_eq!(without_ucc.says("fell back from UCC").mpi_checks("fail"), ["mpi.ucc"]);
}
