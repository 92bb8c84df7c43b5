//! `rbuild bench`.

mod comparing;
mod studies;
mod subjects;

use serde_json::Value;

use crate::cluster::Cluster;
use crate::mpi_site::{linked_open_mpi, site_with_probes};
use crate::site::{CHECKOUT, Site};

/// A figure for a command that prints `t=NUMBER`.
const TIME: &str = "figures.t = { pattern = 't=(\\S+)', unit = 's', better = 'lower' }";

fn commit_all(site: &Site, folder: &str, tag: &str) -> String {
    let script = format!(
        "cd {folder} && git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm t && git tag {tag} && git rev-parse HEAD"
    );
    site.shell(&script).ok().stdout.trim().into()
}

fn listed(value: &Value, key: &str, fields: &[&str]) -> Vec<String> {
    let line = |entry: &Value| {
        fields
            .iter()
            .map(|field| entry.pointer(field).unwrap().to_string().replace('"', ""))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut lines: Vec<String> = value[key].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn the_example_runs_with_gcc_and_clang_on_two_groups_in_jobs() {
    let cluster = Cluster::start(Site::new(), "slurm");
    cluster.login(&format!("rbuild bench --stack {CHECKOUT}/examples/stencil/stack.toml --job --repeats 3; rbuild job wait")).ok();
    let stored = cluster
        .rbuild("bench list --json --only in-memory")
        .ok()
        .json();
    let fields = [
        "/host_group",
        "/compile_variables/CC",
        "/compile_variables/CFLAGS",
        "/whole_nodes",
        "/profiles/2",
    ];
    let expected = [
        "cpu clang -O2 -march=x86-64-v2",
        "cpu gcc -O2 -march=x86-64-v2",
        "gpu clang -O2 -march=x86-64",
        "gpu gcc -O2 -march=x86-64",
    ];
    assert_eq!(
        listed(&stored, "results", &fields),
        expected.map(|start| format!("{start} true run-3/phases.csv"))
    );
    let first = &stored["results"][0];
    assert!(
        cluster
            .read(&format!(
                "{}/run-1/phases.csv",
                first["folder"].as_str().unwrap()
            ))
            .contains("sweep,")
    );
    assert!(
        first["figures"][0]["samples"][2].as_f64().unwrap() > 0.0
            && first["machine"]["host"] != "node0"
    );

    let compared = cluster.rbuild("bench compare gcc clang --json").json();
    assert_eq!(
        listed(
            &compared,
            "changes",
            &["/benchmark", "/host_group", "/figure"]
        ),
        [
            "in-cache cpu bandwidth",
            "in-cache cpu time of in_cache",
            "in-cache gpu bandwidth",
            "in-cache gpu time of in_cache",
            "in-memory cpu bandwidth",
            "in-memory gpu bandwidth"
        ]
    );
    cluster
        .rbuild("uninstall stencil/1.0-LLVM-1 --host-group cpu")
        .exits(2)
        .says("-bench");
}

#[test]
fn commits_are_built_apart_and_only_a_change_beyond_the_noise_is_flagged() {
    let site = Site::new();
    // Each run prints the next of its commit's figures, so that nothing is timed.
    let commit = |tag: &str, figures: &str| {
        site.write("repo/figures", figures.replace(' ', "\n"));
        commit_all(&site, "repo", tag);
    };
    commit("base", "100 104 96 102 98");
    commit("noisy", "90 130 60 120 70");
    commit("slow", "70 74 66 72 68");
    let benchmark = "[benchmarks.rate]\ncommand = 'echo rate unknown; echo rate $(sed -n ${BENCH_FOLDER##*-}p {{ installdir }}/figures)'\n\
        figures.rate = { pattern = 'rate (.*)$', better = 'higher' }";
    site.recipe("app/1", "Tarball", benchmark);
    let ran = site
        .rbuild("bench app-1.toml --repository repo --commit base,noisy --commit HEAD --json")
        .ok();
    assert_eq!(
        ran.json()["results"][0]["figures"][0]["samples"],
        serde_json::json!([100.0, 104.0, 96.0, 102.0, 98.0])
    );
    site.lmod("module -t avail").never_says("app/1");

    let slow = site.shell("git -C repo rev-parse --short slow").ok().stdout;
    site.rbuild(&format!("bench compare base {slow}"))
        .exits(1)
        .says("-30.0%")
        .says("WORSE");
    site.rbuild("bench compare HEAD base").ok().says("1 better");
    site.rbuild("bench compare base noisy")
        .ok()
        .says("1 inconclusive");
    site.rbuild("bench compare base HEAD --threshold 40")
        .ok()
        .says("1 the same");
    site.rbuild("bench compare base system")
        .exits(2)
        .says("two commits, two compilers");

    site.rbuild("bench app-1.toml --repository repo --commit absent")
        .exits(2)
        .says("has no commit `absent`");
    site.rbuild("bench app-1.toml --repository repo --commit base --repeats 6")
        .exits(1)
        .says(r#"is "unknown", which is no number"#)
        .never_says("min");
    assert_eq!(
        site.rbuild("bench list --json").ok().json()["results"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn a_stale_build_or_a_wrong_benchmark_is_refused() {
    let site = Site::new();
    site.bundle("app/1", "benchmarks.idle.command = 'true'");
    site.rbuild("bench app-1.toml --repeats 1")
        .ok()
        .says("other work may have shared the host");
    site.edit("app-1.toml", "benchmarks", "build.env.A = 'b'\nbenchmarks");
    site.rbuild("bench app-1.toml").exits(2).says("--rebuild");
    site.rbuild("bench app-1.toml --rebuild --repeats 1").ok();
    for (text, message) in [
        ("nodes = 2", "either a `command`"),
        (
            "command = 'true'\nfigures.a = { pattern = 'a', better = 'lower' }",
            "in a group",
        ),
    ] {
        site.bundle("bad/1", &format!("[benchmarks.b]\n{text}"));
        site.rbuild("bench bad-1.toml")
            .exits(2)
            .says(message)
            .says("bad-1.toml:");
    }
}

#[test]
fn every_mpi_has_the_gather_scatter_suite_and_launches_its_users_benchmarks() {
    let site = site_with_probes();
    linked_open_mpi(&site, "");
    let ranks = "command = 'echo $($BENCH_LAUNCHER echo | wc -l) ranks'\nranks = 2\nfigures.ranks = { pattern = '(\\d) ranks', better = 'higher' }";
    site.bundle("app/1", &format!("dependencies.mpi = '1'\nmodule.env.OMPI_MCA_rmaps_base_oversubscribe = '1'\n[benchmarks.count]\n{ranks}"));
    let results = site
        .rbuild("bench mpi-1.toml app-1.toml --repeats 1 --json --skip-checks mpi.*a*")
        .ok()
        .json()["results"]
        .clone();
    assert_eq!(
        (&results[0]["benchmark"], &results[0]["figures"][0]["unit"]),
        (&"gather-scatter".into(), &"MB/s".into())
    );
    assert!(
        results[0]["figures"]
            .as_array()
            .unwrap()
            .iter()
            .any(|figure| figure["name"].as_str().unwrap().starts_with("host scatter"))
    );
    assert_eq!(
        (
            &results[1]["figures"][0]["samples"][0],
            &results[1]["dependencies"][0]
        ),
        (&2.0.into(), &"mpi/1".into())
    );
}

#[test]
fn each_build_for_ctest_has_a_folder_of_its_own_for_as_long_as_it_is_kept() {
    let site = Site::new();
    let run = |rate: &str, args: &str| {
        let lists = format!(
            "project(app NONE)\nenable_testing()\ninstall(FILES CMakeLists.txt DESTINATION .)\n\
             add_test(NAME one COMMAND echo rate {rate})\nset_tests_properties(one PROPERTIES LABELS speed)"
        );
        let rest = "[benchmarks.one]\nctest-label = 'speed'\nfigures.rate = { pattern = 'rate (\\d+)$', better = 'higher' }";
        site.package("app/1", "CMakeMake", &[("CMakeLists.txt", &lists)], rest);
        site.rbuild(&format!("bench app-1.toml --repeats 1 {args}"))
    };
    let kept = || {
        site.shell("cat prefix/software/app/.1-bench.build*/source/CMakeLists.txt | grep -o 'rate [0-9]*' | sort | xargs").stdout
    };
    run("111", "").ok().says("111");
    run("222", "--rebuild").ok().says("222");
    run("333", "--rebuild").ok().says("333");
    run(")", "--rebuild").exits(1);
    assert_eq!(kept(), "rate rate 222 rate 333\n");
    site.rbuild("clean --generations").ok();
    assert_eq!(kept(), "rate 333\n");
}
