//! The ladder on Debian's MPIs: that it passes, and that it can fail.

use std::process::Stdio;

use crate::cluster::Cluster;
use crate::mpi_site::{
    MPICH, OPEN_MPI, OVER_UCX, RBUILD, faulty_bcast, linked_open_mpi, site_with_probes, verify,
};
use crate::site::{CHECKOUT, Ran, Site, rust_bin};

#[test]
fn both_of_debians_mpis_reach_runs() {
    let site = site_with_probes();
    let no_spawn = ["MPI_Comm_spawn, at least on this host"];
    let no_idup =
        ["a sound MPI_Comm_idup: wait for it before another collective on its communicator"];
    for (mpi, version, lacks) in [(OPEN_MPI, "4.1.4", no_idup), (MPICH, "4.0.2", no_spawn)] {
        let ran = verify(&site, &format!("--mpi {mpi}"), &[]).ok();
        assert_eq!(
            (ran.rung(), ran.mpi()["version"].clone()),
            ("runs".into(), version.into())
        );
        assert_eq!(ran.mpi()["ladder"]["lacks"], serde_json::json!(lacks));
        let mut not_run = ran.mpi_checks("not-run");
        not_run.retain(|name| name != "mpi.spawn" && name != "mpi.idup");
        assert_eq!(not_run, ["mpi.hosts", "gpu.device"]);
        assert_eq!(ran.mpi_checks("pass").len(), 45 - lacks.len());
        assert_eq!(
            ran.mpi()["ladder"]["hardware"]["hosts"][0],
            site.shell("hostname").stdout.trim()
        );
    }
}

#[test]
fn an_odd_number_of_ranks_and_more_than_the_cores_work() {
    let ran = verify(
        &site_with_probes(),
        &format!("--mpi {OPEN_MPI} --ranks 5 --check mpi.[adfgmrstu]*,mpi.in*,kernel.halo"),
        &[],
    )
    .ok();
    assert!(ran.detail("mpi.launch").starts_with("5 ranks"));
    // A part of the checks proves no whole rung.
    assert_eq!(ran.rung(), "loaded");
}

fn with_faulty_bcast(site: &Site, fault: &str, args: &str) -> Ran {
    let variables = [
        ("LD_PRELOAD", &*faulty_bcast(site)),
        ("RBUILD_PROBE_BCAST_FAULT", fault),
    ];
    let ran = verify(
        site,
        &format!("--mpi {OPEN_MPI} --check mpi.isend,mpi.bcast,kernel.gs {args}"),
        &variables,
    )
    .exits(1);
    assert_eq!(ran.mpi_checks("fail"), ["mpi.bcast"]);
    assert!(
        ran.mpi_checks("pass")
            .ends_with(&["mpi.isend".into(), "kernel.gs".into()])
    );
    ran
}

#[test]
fn one_wrong_byte_at_one_size_is_named_with_a_command_that_repeats_it() {
    let site = site_with_probes();
    let ran = with_faulty_bcast(&site, "flip", "")
        .says("rank 1 on ")
        .says("65537 B, host to host: byte 40000 is");
    let repeat = ran
        .detail("mpi.bcast")
        .split("repeat: rbuild")
        .nth(1)
        .unwrap()
        .to_owned();
    assert!(repeat.ends_with("--check mpi.bcast"));
    let faulty = format!(
        "LD_PRELOAD={} RBUILD_PROBE_BCAST_FAULT=flip",
        site.text("faulty.so")
    );
    site.shell(&format!("{faulty} {RBUILD}{repeat}"))
        .exits(1)
        .says("byte 40000");
    with_faulty_bcast(&site, "overrun", "").says("byte 65537 (outside the message) is 0x00");
}

#[test]
fn a_rank_that_dies_or_hangs_fails_one_check_and_leaves_no_process() {
    let site = site_with_probes();
    with_faulty_bcast(&site, "die", "")
        .says("rank 1")
        .says("a rank crashed or was killed");
    with_faulty_bcast(&site, "hang", "--check-timeout 12")
        .says("was silent for 12 s")
        .says("a rank hangs");
    site.shell(&format!("pgrep -f '{}.*rbuild-[p]robe'", site.text("home")))
        .exits(1);
}

#[test]
fn a_signal_stops_the_ranks() {
    let site = site_with_probes();
    let mut command = site.rbuild_command(&format!("verify --mpi {OPEN_MPI} --check mpi.bcast"));
    command
        .env("LD_PRELOAD", faulty_bcast(&site))
        .env("RBUILD_PROBE_BCAST_FAULT", "hang");
    let mut run = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let ranks = format!("pgrep -f '^{}.*rbuild-[p]robe'", site.text("home"));
    site.shell(&format!(
        "for _ in $(seq 600); do {ranks} && break; sleep 0.1; done; kill -INT {}",
        run.id()
    ))
    .ok();
    assert_eq!(run.wait().unwrap().code(), Some(130));
    site.shell(&ranks).exits(1);
}

#[test]
fn two_ranks_in_two_worlds_are_blamed_on_the_launcher() {
    let site = site_with_probes();
    let ran = verify(
        &site,
        &format!("--mpi {MPICH}"),
        &[("RBUILD_LAUNCHER", "mpiexec.openmpi --oversubscribe")],
    )
    .exits(1);
    assert_eq!(
        (ran.mpi_checks("fail"), ran.rung()),
        (vec!["mpi.launch".to_owned()], "linked".into())
    );
    ran.says("2 ranks were asked for, and a rank finds 1")
        .says("the launcher belongs to another MPI");
    verify(&site, &format!("--mpi {MPICH} --launcher absent"), &[])
        .exits(1)
        .says("the launcher is missing");
}

#[test]
fn a_transport_that_cannot_start_is_not_replaced_in_silence() {
    let variables = [&OVER_UCX[..], &[("UCX_TLS", "absent")]].concat();
    let ran = verify(
        &site_with_probes(),
        &format!("--mpi {OPEN_MPI}"),
        &variables,
    )
    .exits(1);
    assert_eq!(ran.mpi_checks("fail"), ["mpi.launch"]);
}

#[test]
fn another_libmpi_in_front_is_noticed() {
    let site = site_with_probes();
    site.shell("mkdir other && cp /usr/lib/*/libmpi.so.40 other")
        .ok();
    let ran = verify(
        &site,
        &format!("--mpi {OPEN_MPI} --check mpi.bcast"),
        &[("LD_LIBRARY_PATH", &site.text("other"))],
    );
    assert_eq!(
        ran.exits(1)
            .says("another MPI comes first")
            .mpi_checks("fail"),
        ["mpi.library"]
    );
}

#[test]
fn a_plain_build_that_claims_rocm_reaches_no_rung() {
    let ran = verify(
        &site_with_probes(),
        &format!("--mpi {OPEN_MPI} --gpu rocm --check *.bcast"),
        &[],
    )
    .exits(1);
    assert_eq!(ran.mpi_checks("fail"), ["link.rocm.uct", "mpi.pml"]);
    assert!(ran.says("built without ROCm support").rung().is_null());
}

#[test]
fn a_failed_check_keeps_a_new_install_unpublished_and_a_pass_goes_in_the_receipt() {
    let site = site_with_probes();
    let only_bcast = "--skip-checks mpi.[!b]*,kernel.*";
    linked_open_mpi(
        &site,
        &format!(
            "module.env = {{ LD_PRELOAD = '{}', RBUILD_PROBE_BCAST_FAULT = 'flip' }}",
            faulty_bcast(&site)
        ),
    );
    site.rbuild(&format!("mpi-1.toml {only_bcast}"))
        .exits(1)
        .says("byte 40000")
        .says("repeat: rbuild mpi-1.toml");
    linked_open_mpi(&site, "");
    site.rbuild(&format!("mpi-1.toml {only_bcast} --require-gpu"))
        .exits(1)
        .says("this MPI claims no GPU support");
    assert!(!site.has_module("mpi/1"));

    site.rbuild("mpi-1.toml")
        .ok()
        .says("reached the rung \"runs\" with Open MPI v4.1.4");
    assert!(
        site.read("prefix/software/mpi/1/.rbuild/receipt.json")
            .contains("\"rung\": \"runs\"")
    );
    assert_eq!(site.rbuild("mpi-1.toml --json").ok().rung(), "runs");
    site.rbuild(&format!("mpi-1.toml {only_bcast} --require-gpu"))
        .exits(1);
    assert!(site.has_module("mpi/1"));

    // Another user, with no network, no cargo, no cache of their own, and a tree that nobody can write.
    site.shell(&format!("rm -r home; cp {RBUILD} rbuild; chmod a+rx ."))
        .ok();
    let become_other =
        "$([ $(id -u) = 0 ] && echo setpriv --reuid 65534 --regid 65534 --clear-groups)";
    let isolated = "unshare $([ $(id -u) = 0 ] || echo -r) -nm sh -c";
    let script = format!(
        "ip link set lo up; mount --bind -o ro prefix prefix; {become_other} ./rbuild mpi-1.toml --sanity-check-only --json"
    );
    assert_eq!(
        site.shell(&format!("{isolated} \"{script}\"")).ok().rung(),
        "runs"
    );
}

#[test]
fn a_build_that_could_not_compile_its_probe_stops_before_it_starts() {
    let site = Site::new();
    site.scripted("below/1", "touch {{ stagedir }}/file", "");
    linked_open_mpi(&site, "dependencies.below = '1'");
    let without_rust = |args: &str| Ran::of(site.rbuild_command(args).env("PATH", "/absent"));
    without_rust("mpi-1.toml")
        .exits(1)
        .says("it needs cargo 1.88")
        .says("the package gcc");
    let mut without_libclang = site.rbuild_command("mpi-1.toml");
    without_libclang.env("LIBCLANG_PATH", site.path(""));
    Ran::of(&mut without_libclang)
        .exits(1)
        .says("libclang-dev")
        .never_says("the package gcc");
    let mut without_crates = site.rbuild_command("mpi-1.toml --offline");
    without_crates.env("PATH", format!("{}:/usr/bin", rust_bin()));
    Ran::of(&mut without_crates)
        .exits(1)
        .says("the probe's crates")
        .never_says("needs cargo");
    assert!(!site.has("prefix/software/below"));

    assert_eq!(
        without_rust("mpi-1.toml --json --skip-checks mpi.launch")
            .ok()
            .rung(),
        "linked"
    );
    without_rust("verify mpi")
        .exits(1)
        .says("it needs cargo, libclang");
    without_rust("mpi-1.toml --sanity-check-only").exits(1);
}

#[test]
fn an_easyconfigs_open_mpi_has_to_climb_the_ladder_too() {
    let site = Site::new();
    site.write(
        "OpenMPI-5.0.7.eb",
        "name = 'OpenMPI'\nversion = '5.0.7'\nhomepage = 'h'\ndescription = 'd'\ntoolchain = SYSTEM\n",
    );
    Ran::of(
        site.rbuild_command("OpenMPI-5.0.7.eb")
            .env("PATH", "/absent"),
    )
    .exits(1)
    .says("it needs cargo");
}

#[test]
fn a_sites_module_is_verified_and_wrong_requests_are_explained() {
    let site = site_with_probes();
    site.shell("mkdir -p opt/bin; for name in mpicc mpiexec; do printf '#!/bin/sh\\nexec %s.mpich \"$@\"' $name > opt/bin/$name; done; chmod +x opt/bin/*").ok();
    site.write(
        "site/vendor/1.lua",
        format!("prepend_path('PATH', '{}')", site.text("opt/bin")),
    );
    site.write("site/empty/1.lua", "setenv('A', 'b')");
    let modules = [("MODULEPATH", &*site.text("site"))];
    verify(&site, "vendor/1 --check mpi.bcast", &modules)
        .ok()
        .says("MPICH");
    for (args, message) in [
        ("empty/1", "puts no mpicc on PATH"),
        ("absent/1", "Lmod cannot load it"),
        ("--mpi site", "no shared MPI library"),
        ("vendor/1 --check mpi.bcats", "did you mean `mpi.bcast`?"),
        ("vendor/1 --pattern UNIFORM:8", "UNIFORM:LENGTH:STRIDE"),
        ("vendor/1 --ranks 1", "at least 2"),
    ] {
        verify(&site, args, &modules).exits(2).says(message);
    }
}

#[test]
fn either_launcher_works_in_jobs() {
    let cluster = Cluster::start(site_with_probes(), "slurm");
    let verify = format!("{RBUILD} verify -v --check mpi.bcast --mpi");
    cluster.write("job", format!("#!/bin/sh -e\n{verify} {OPEN_MPI}\n{verify} {MPICH} --launcher 'srun --mpi=pmi2 --overcommit'\necho both ended"));
    let ran = cluster.login("sbatch --ntasks 1 --output job.out job; while squeue --noheader | grep -q .; do sleep 0.2; done; cat job.out");
    ran.ok()
        .says("2 ranks of Open MPI")
        .says("2 ranks of MPICH")
        .says("both ended");
}

#[test]
fn the_benchmark_is_one_report_as_text_json_and_csv() {
    let site = site_with_probes();
    let suite = r#"[{"name": "=1+1,\"x\"", "kernel": "MultiScatter", "pattern": [0, 4, 8], "pattern-scatter": "2,0", "count": 500}]"#;
    site.write("suite.json", format!("\u{feff}{suite}\r\n"));
    let args = format!(
        "verify --mpi {OPEN_MPI} --ranks 3 --check kernel.gs --suite suite.json --pattern UNIFORM:8:2 --kernel gather,scatter"
    );

    let rows = site.rbuild(&format!("{args} --json")).ok().mpi()["benchmarks"]
        .as_array()
        .unwrap()
        .clone();
    let summary: Vec<_> = rows
        .iter()
        .map(|row| {
            (
                row["kernel"].as_str().unwrap(),
                row["bytes"].as_u64().unwrap(),
            )
        })
        .collect();
    assert_eq!(
        summary,
        [
            ("gather", 65536),
            ("scatter", 65536),
            ("multiscatter", 8000)
        ]
    );
    for row in &rows {
        let [min, median, max, total] =
            ["min", "median", "max", "total"].map(|key| row[key].as_f64().unwrap());
        assert!(
            0.0 < min
                && min <= median
                && median <= max
                && (min + median + max - total).abs() < 1e-3,
            "{row}"
        );
    }
    let csv = site.rbuild(&format!("{args} --format csv")).ok().stdout;
    assert!(
        csv.starts_with("name,kernel,place,ranks,bytes,min,q1,median,q3,max,harmonic_mean,"),
        "{csv}"
    );
    assert!(
        csv.lines()
            .nth(3)
            .unwrap()
            .starts_with(r#""'=1+1,""x""",multiscatter,host,3,8000,"#),
        "{csv}"
    );
    site.rbuild(&format!("{args} --threads 200"))
        .ok()
        .says("for each of 3 ranks")
        .says("harmonic mean")
        .says("totals are too high");
}

/// Each fault is one that only the named check can see.
#[test]
fn each_variation_of_a_call_can_fail_alone() {
    let site = site_with_probes();
    site.shell(&format!(
        "{OPEN_MPI} -shared -fPIC {CHECKOUT}/tests/fixtures/faulty_calls.c -o calls.so"
    ))
    .ok();
    let faulty = "inflight inplace float double minloc userop reducescatter reducescatterblock scan \
                  gatherv scatterv allgatherv alltoallv";
    let faulty: Vec<String> = faulty
        .split(' ')
        .map(|call| format!("mpi.{call}"))
        .collect();
    let args = format!(
        "--mpi {OPEN_MPI} --ranks 3 --check mpi.isend,mpi.allreduce,{}",
        faulty.join(",")
    );
    let ran = verify(&site, &args, &[("LD_PRELOAD", &site.text("calls.so"))]).exits(1);
    assert_eq!(ran.mpi_checks("fail"), faulty);
    assert!(
        faulty
            .iter()
            .all(|check| ran.detail(check).contains(", not 0x"))
    );
}

#[test]
fn matched_receives_differing_types_padded_pairs_and_merged_jobs_can_each_fail_alone() {
    let site = site_with_probes();
    let with_faults = |flags: &str, checks: &str| {
        let source = format!("{CHECKOUT}/tests/fixtures/faulty_layers.c");
        site.shell(&format!(
            "{OPEN_MPI} -shared -fPIC {flags} {source} -o layers.so"
        ))
        .ok();
        let args = format!("--mpi {OPEN_MPI} --check {checks}");
        verify(&site, &args, &[("LD_PRELOAD", &site.text("layers.so"))])
    };
    let ran = with_faults(
        "",
        "mpi.matched,mpi.inflight,mpi.bcast,mpi.datatypes,mpi.accumulate*,mpi.spawn",
    )
    .exits(1);
    assert_eq!(
        ran.mpi_checks("fail"),
        [
            "mpi.matched",
            "mpi.accumulatepairs",
            "mpi.datatypes",
            "mpi.spawn"
        ]
    );
    assert!(
        ran.detail("mpi.datatypes")
            .contains("Bcast of 8 B, host to host: byte 0 is")
    );
    assert!(
        ran.detail("mpi.spawn")
            .starts_with("at reducing over both jobs")
    );

    let unable = with_faults("-DWITHOUT_SPAWN", "mpi.spawn").ok();
    assert_eq!(
        unable.mpi()["ladder"]["lacks"][0],
        "MPI_Comm_spawn, at least on this host"
    );
}

/// Debian's Open MPI and UCX have neither of the patches that rbuild's recipes apply.
#[test]
fn another_tools_open_mpi_is_told_that_it_mishandles_pairs_over_ucx() {
    let args = format!("--mpi {OPEN_MPI} --check mpi.accumulate*");
    let ran = verify(&site_with_probes(), &args, &OVER_UCX)
        .exits(1)
        .says("OMPI_MCA_osc=^ucx");
    assert_eq!(ran.mpi_checks("fail"), ["mpi.accumulatepairs"]);
}

#[test]
fn a_duplication_that_spoils_a_reduction_is_listed_for_open_mpi_as_it_ships() {
    let site = site_with_probes();
    let ran = verify(
        &site,
        &format!("--mpi {OPEN_MPI} --check mpi.idup --ranks 3"),
        &[],
    )
    .ok();
    assert!(
        ran.detail("mpi.idup").contains("as the highest of zeros"),
        "{}",
        ran.detail("mpi.idup")
    );
    assert!(ran.mpi_checks("not-run").contains(&"mpi.idup".into()));
}

#[test]
fn a_report_says_what_an_mpi_lacks() {
    let site = site_with_probes();
    site.shell(&format!(
        "{OPEN_MPI} -shared -fPIC -DWITHOUT_SPAWN {CHECKOUT}/tests/fixtures/faulty_layers.c -o layers.so"
    ))
    .ok();
    linked_open_mpi(
        &site,
        &format!("module.env.LD_PRELOAD = '{}'", site.text("layers.so")),
    );
    let only_spawn = "--skip-checks mpi.[!s]*,mpi.s[!p]*,kernel.*";
    site.rbuild(&format!("mpi-1.toml {only_spawn}"))
        .ok()
        .says("it lacks MPI_Comm_spawn");
    site.rbuild("report").ok().says("it lacks MPI_Comm_spawn");
}

#[test]
fn a_long_computation_is_not_taken_for_a_hang() {
    let site = site_with_probes();
    // Each rank is silent for 8e9 assignments.
    site.write(
        "suite.json",
        r#"[{"kernel": "scatter", "pattern": "UNIFORM:256:3:0", "count": 32000000, "nruns": 1}]"#,
    );
    let args = format!(
        "--mpi {OPEN_MPI} --check kernel.gs --suite suite.json --check-timeout 3 --threads 1"
    );
    assert_eq!(
        verify(&site, &args, &[]).ok().mpi()["benchmarks"][0]["bytes"],
        65_536_000_000_u64
    );
}
