//! Under `--verbose`, each check's result is printed as it comes.

use std::fs::File;
use std::process::{Command, Stdio};

use crate::mpi_site::{
    OPEN_MPI, OVER_UCX, faulty_bcast, gpu_stand_in, linked_open_mpi, site_with_probes, verify,
};
use crate::site::{Ran, Site};

/// What the command has printed when it is killed, which it is as soon as it has printed `last`.
fn printed_until_killed(site: &Site, command: &mut Command, last: &str) -> String {
    let log = File::create(site.path("log")).unwrap();
    let mut run = command.stdout(Stdio::null()).stderr(log).spawn().unwrap();
    let wait = site.shell(&format!(
        "timeout 100 sh -c 'until grep -q \"{last}\" log; do sleep 0.1; done'"
    ));
    let was_running = run.try_wait().unwrap().is_none();
    run.kill().unwrap();
    run.wait().unwrap();
    assert!(wait.code == 0 && was_running, "{}", site.read("log"));
    site.read("log")
}

/// The lines for the checks are those of the result, each of them once.
#[track_caller]
fn assert_each_told_once(ran: &Ran) {
    let mpi = ran.mpi();
    let start = format!("{}: ", mpi["module"].as_str().unwrap());
    let lines = ran
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix(&start));
    let is_of_check = |line: &&str| {
        ["pass ", "fail ", "not-run "]
            .iter()
            .any(|word| line.starts_with(word))
    };
    let mut told = Vec::from_iter(lines.filter(is_of_check));
    let line = |check: &serde_json::Value| {
        let [status, name, detail] =
            ["status", "name", "detail"].map(|key| check[key].as_str().unwrap());
        format!(
            "{status:<7}  {name}: {}",
            detail.lines().next().unwrap_or_default()
        )
    };
    let mut expected = Vec::from_iter(mpi["checks"].as_array().unwrap().iter().map(line));
    told.sort_unstable();
    expected.sort_unstable();
    assert_eq!(told, expected);
}

#[test]
fn a_run_that_is_killed_while_a_rank_hangs_has_shown_all_before_that() {
    let site = site_with_probes();
    let args =
        format!("verify --mpi {OPEN_MPI} --check mpi.isend,mpi.bcast --check-timeout 200 -v");
    let mut command = site.rbuild_command(&args);
    command
        .env("LD_PRELOAD", faulty_bcast(&site))
        .env("RBUILD_PROBE_BCAST_FAULT", "hang");
    let log = printed_until_killed(&site, &mut command, "pass     mpi.isend");
    assert!(
        log.contains("pass     link.mpi") && log.contains("pass     mpi.launch"),
        "{log}"
    );
    assert!(!log.contains("mpi.bcast"), "{log}");
}

#[test]
fn a_modules_files_and_commands_are_shown_before_a_command_that_hangs() {
    let site = Site::new();
    let hangs = format!("test ! -e {} || sleep 200", site.text("slow"));
    site.scripted(
        "toy/1",
        "touch {{ stagedir }}/toy",
        &format!("sanity.commands = ['true', '{hangs}']"),
    );
    site.rbuild("toy-1.toml").ok().never_says("pass     ");
    site.write("slow", "");
    let mut command = site.rbuild_command("verify toy/1 -v");
    let log = printed_until_killed(&site, &mut command, "exited with status 0");
    assert!(log.contains("toy/1: pass     files.manifest"), "{log}");
}

#[test]
fn each_check_is_told_once_beside_the_json_also_after_a_crash_and_on_a_stand_in() {
    let site = site_with_probes();
    let args = format!("--mpi {OPEN_MPI} --check mpi.isend,mpi.bcast,kernel.gs");
    let crash = [
        ("LD_PRELOAD", &*faulty_bcast(&site)),
        ("RBUILD_PROBE_BCAST_FAULT", "die"),
    ];
    assert_each_told_once(&verify(&site, &format!("{args} -v"), &crash).exits(1));
    verify(&site, &args, &[]).ok().never_says("pass     ");

    linked_open_mpi(&site, "");
    site.rbuild("mpi-1.toml --skip-checks [mk]*").ok();
    assert_each_told_once(&verify(&site, "mpi/1 --check mpi.bcast -v", &[]).ok());

    let stand_in = [("RBUILD_PROBE_GPU_LIBRARY", &*gpu_stand_in(&site))];
    let args = format!("--mpi {OPEN_MPI} --gpu rocm --check gpu.pinned,gpu.kernel.gs -v");
    let ran = verify(&site, &args, &[&OVER_UCX[..], &stand_in].concat()).exits(1);
    assert_each_told_once(&ran);
    ran.says("not-run  gpu.kernel.gs: right only on a stand-in")
        .never_says("pass     gpu.");
}
