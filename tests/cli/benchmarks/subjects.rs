//! What can be measured besides a release: a checkout, a code that installs nothing, and the site's MPI.

use serde_json::json;

use super::{TIME, commit_all, listed};
use crate::cluster::{Cluster, profile};
use crate::mpi_site::{OPEN_MPI, site_with_probes};
use crate::site::Site;

const TWO_TESTS: &str = "project(app NONE)\nenable_testing()\ninstall(FILES CMakeLists.txt DESTINATION .)\n\
    add_test(NAME quick COMMAND true)\nadd_test(NAME slow COMMAND sleep 0.2)\nadd_test(NAME other COMMAND false)\n\
    set_tests_properties(quick slow PROPERTIES LABELS speed)";

#[test]
fn a_checkout_is_measured_under_its_commit() {
    let site = Site::new();
    let keys =
        format!("[benchmarks.b]\ncommand = 'cat {{{{ installdir }}}}/t'\nrepeats = 3\n{TIME}");
    site.package("app/1", "Tarball", &[("t", "t=10")], &keys);
    site.rbuild("bench app-1.toml").ok();
    let commits = [10, 20].map(|time| {
        site.write("work/t", format!("t={time}"));
        let commit = commit_all(&site, "work", &format!("t{time}"));
        site.rbuild("develop app-1.toml --source work").ok();
        let answer = site
            .rbuild("bench app-1.toml --source work --json")
            .ok()
            .json();
        assert_eq!(answer["results"][0]["module"], "app/1-dev");
        assert_eq!(
            answer["results"][0]["checkout"],
            json!({ "commit": commit, "is_modified": false })
        );
        commit
    });
    site.write("work/t", "t=5");
    site.rbuild("bench app-1.toml --source work")
        .ok()
        .says(&format!("1-dev {:.10}+", commits[1]));
    site.rbuild(&format!(
        "bench compare {:.7} {:.7}",
        commits[0], commits[1]
    ))
    .exits(1)
    .says("+100.0%");
    site.rbuild("bench compare 1 1-dev").ok().says("-50.0%");
}

#[test]
fn ctest_gives_each_tests_time_also_with_no_install_step() {
    let site = Site::new();
    site.write("work/CMakeLists.txt", TWO_TESTS);
    let benchmarks = "benchmarks.tests.ctest-label = 'speed'\nbenchmarks.built.command = 'test -e $BENCH_BUILD/build/CMakeCache.txt'";
    for (version, skip, flags) in [
        (1, "'test', 'install'", ""),
        (1, "'test', 'install'", "--source work"),
        (2, "'test'", "--source work"),
        (2, "'test'", "--source work"),
    ] {
        let keys = format!("build.skip = [{skip}]\n{benchmarks}");
        site.package(
            &format!("app/{version}"),
            "CMakeMake",
            &[("CMakeLists.txt", TWO_TESTS)],
            &keys,
        );
        let answer = site
            .rbuild(&format!(
                "bench app-{version}.toml --repeats 1 --json {flags}"
            ))
            .ok()
            .never_says("by hand")
            .never_says("kept-")
            .json();
        let of_ctest = &answer["results"][1];
        assert_eq!(
            listed(of_ctest, "figures", &["/name"]),
            ["time", "time of quick", "time of slow"]
        );
        assert!(of_ctest["figures"][2]["samples"][0].as_f64().unwrap() >= 0.2);
    }
}

#[test]
fn a_build_for_ctest_that_should_install_something_has_to() {
    let site = Site::new();
    let lists = TWO_TESTS.replace("FILES CMakeLists.txt", "FILES absent OPTIONAL");
    let keys = "build.skip = ['test']\nbenchmarks.tests.ctest-label = 'speed'";
    site.package("app/1", "CMakeMake", &[("CMakeLists.txt", &lists)], keys);
    site.rbuild("bench app-1.toml")
        .exits(1)
        .says("nothing was installed");
}

#[test]
fn a_build_for_ctest_goes_with_a_lock_and_is_no_part_of_the_stack() {
    let site = Site::new();
    let keys = "build.skip = ['test']\nbenchmarks.tests.ctest-label = 'speed'";
    site.package("app/1", "CMakeMake", &[("CMakeLists.txt", TWO_TESTS)], keys);
    site.write("s.toml", "recipes = ['app-1.toml']");
    for words in [
        "lock s.toml",
        "sync s.toml",
        "bench --stack s.toml --locked --repeats 1",
        "sync s.toml --check --prune",
    ] {
        site.rbuild(words).ok();
    }
}

#[test]
fn the_sites_mpi_is_measured_on_one_rank() {
    let site = site_with_probes();
    site.configure("[externals.MPI]");
    let answer = site
        .rbuild("bench MPI --ranks 1 --repeats 1 --json")
        .ok()
        .json();
    assert_eq!(
        listed(
            &answer,
            "results",
            &["/benchmark", "/ranks", "/figures/0/name"]
        ),
        ["gather-scatter 1 host gather UNIFORM:8:1:NR"]
    );
    site.rbuild("report --format html")
        .ok()
        .says("gather-scatter in MB/s");

    let verify = format!("verify --mpi {OPEN_MPI} --ranks 1 --pattern 0,4 --pattern 0,4");
    let ran = site.rbuild(&format!("{verify} --json")).ok();
    assert_eq!(
        (ran.detail("mpi.bcast"), ran.rung()),
        ("it needs two ranks".into(), json!("loaded"))
    );
    assert_eq!(
        listed(&ran.mpi(), "benchmarks", &["/name"]),
        ["0,4", "0,4 (entry 2)"]
    );
    assert_eq!(ran.mpi()["benchmark_summaries"][0]["patterns"], 2);
    site.rbuild(&format!("{verify} --check kernel.benchmark"))
        .ok()
        .says("seconds")
        .says("Over the 2 patterns on the host");
}

#[test]
fn a_checkout_and_the_sites_mpi_are_measured_in_jobs() {
    let cluster = Cluster::start(site_with_probes(), "slurm");
    cluster.configure(&(profile(&cluster, "slurm", "") + "[externals.MPI]"));
    let keys = format!("[benchmarks.b]\ncommand = 'cat {{{{ installdir }}}}/t'\n{TIME}");
    cluster.package("app/1", "Tarball", &[("t", "t=10")], &keys);
    cluster.write("login/work/t", "t=20");
    let commit = commit_all(&cluster, "login/work", "v2");
    let flags = "--job --host-group cpu --repeats 1";
    let script = format!(
        "rbuild bench app-1.toml --source login/work {flags}; rbuild bench MPI --ranks 1 {flags}; rbuild job wait"
    );
    cluster.login(&script).ok();
    let stored = cluster.rbuild("bench list --json").ok().json();
    assert_eq!(
        listed(&stored, "results", &["/benchmark", "/hosts"]),
        ["b [c1]", "gather-scatter [c1]"]
    );
    assert_eq!(stored["results"][0]["checkout"]["commit"], commit);
    assert_eq!(stored["failures"], json!([]));
}

#[test]
fn a_large_suite_is_expanded_one_entry_at_a_time() {
    let site = Site::new();
    // Together they would need 640 MB.
    let entries = vec![json!({ "pattern": "UNIFORM:1000000:1", "count": 1 }); 80];
    site.write("suite.json", json!(entries).to_string());
    let rbuild = env!("CARGO_BIN_EXE_rbuild");
    site.shell(&format!(
        "ulimit -d 400000; {rbuild} verify absent --suite suite.json"
    ))
    .exits(2)
    .says("absent is not in");
}
