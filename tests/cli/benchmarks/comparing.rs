//! The verdicts of `bench compare`, and references.

use super::{TIME, commit_all, listed};
use crate::cluster::Cluster;
use crate::site::{CHECKOUT, Ran, Site};

/// Runs the benchmark `b` of a version, which prints what the site's file `t` holds.
fn measure(site: &Site, version: &str, time: u32, keys: &str, flags: &str) -> Ran {
    site.write("t", format!("t={time}"));
    let command = format!("command = 'cat {} #{{{{ version }}}}'", site.text("t"));
    let command = if keys.contains("command") {
        ""
    } else {
        &command
    };
    site.bundle(
        &format!("app/{version}"),
        &format!("[benchmarks.b]\nrepeats = 3\n{TIME}\n{command}\n{keys}"),
    );
    site.rbuild(&format!("bench app-{version}.toml {flags}"))
}

fn verdicts(site: &Site, words: &str, status: i32) -> Vec<String> {
    let compared = site
        .rbuild(&format!("bench compare {words} --json"))
        .exits(status);
    listed(&compared.json(), "changes", &["/point", "/verdict"])
}

#[test]
fn only_like_is_paired_and_what_differs_is_named() {
    let site = Site::new();
    measure(&site, "1.0", 10, "", "").ok();
    for (version, keys, flags, difference) in [
        ("2.1", "ranks = 4", "", "`ranks=1` -> `ranks=4`"),
        ("2.2", "threads = 7", "", "threads=7"),
        ("2.3", "command = 'echo t=10'", "", "the command"),
        ("2.4", "env.MODE = 'fast'", "", "none -> `MODE=fast`"),
        ("2.5", "warm-up = 1", "", "the warm-up"),
        ("2.6", "", "--hosts elsewhere", "-> `elsewhere`"),
        ("2.7", "", "--optarch=-O0", "the flags"),
        ("2.8", "", "--launcher srun", "the launcher"),
    ] {
        measure(&site, version, 10, keys, flags).ok();
        site.rbuild(&format!("bench compare 1.0 {version}"))
            .exits(1)
            .says("1 lost, 1 new")
            .says(difference);
    }
    measure(&site, "3.0", 10, "", "").ok();
    assert_eq!(verdicts(&site, "1.0 3.0", 0), ["ranks=1 same"]);
}

#[test]
fn only_like_is_pooled_and_what_a_recipe_has_dropped_is_forgotten() {
    let site = Site::new();
    for version in ["1.0", "1.1"] {
        measure(
            &site,
            version,
            0,
            "command = 'echo t=${EBVERSIONAPP#1.}'\nranks = 2",
            "",
        )
        .ok();
        // Alone, none of these has runs enough for a verdict.
        for _ in 0..3 {
            measure(&site, version, 10, "", "--repeats 1").ok();
        }
    }
    assert_eq!(verdicts(&site, "1.0 1.1", 0), ["ranks=1 same"]);
}

#[test]
fn what_has_failed_or_is_lost_fails_until_it_is_back() {
    let site = Site::new();
    let crashes = "command = 'test ! -e {{ installdir }}/../crash -o $BENCH_RANKS = 1 && echo t=1'";
    let study = format!("{crashes}\nranks = [1, 2]");
    measure(&site, "1.0", 1, &study, "").ok();
    measure(&site, "1.1", 1, &study, "").ok();
    site.write("prefix/software/app/crash", "");
    measure(&site, "1.1", 1, &study, "").exits(1);
    assert_eq!(
        verdicts(&site, "1.0 1.1", 1),
        ["ranks=1 same", "ranks=2 failed"]
    );
    site.rbuild("bench list")
        .ok()
        .says("FAILED: app 1.1")
        .says("b (ranks=2): run 1");
    site.rbuild("report --format html")
        .ok()
        .says("Benchmarks that have failed");
    site.shell("rm prefix/software/app/crash").ok();
    measure(&site, "1.1", 1, &study, "").ok();
    assert_eq!(
        verdicts(&site, "1.0 1.1", 0),
        ["ranks=1 same", "ranks=2 same"]
    );

    measure(&site, "1.2", 1, crashes, "").ok();
    assert_eq!(
        verdicts(&site, "1.0 1.2", 1),
        ["ranks=1 same", "ranks=2 lost"]
    );
    assert_eq!(
        verdicts(&site, "1.2 1.0", 0),
        ["ranks=1 same", "ranks=2 new"]
    );
    // Another package's version is nothing that was lost.
    site.bundle("other/1.0", "benchmarks.b.command = 'true'");
    site.rbuild("bench other-1.0.toml --repeats 1").ok();
    verdicts(&site, "1.0 1.1", 0);
}

#[test]
fn only_the_latest_installs_count() {
    let site = Site::new();
    site.bundle("lib/1", "");
    let keys = "[dependencies]\nlib = '1'";
    measure(&site, "1.0", 10, keys, "").ok();
    measure(&site, "1.1", 10, keys, "").ok();
    measure(&site, "1.1", 20, keys, "--rebuild").ok();
    assert_eq!(verdicts(&site, "1.0 1.1", 1), ["ranks=1 worse"]);
    site.rbuild("lib-1.toml --rebuild").ok();
    measure(&site, "1.1", 5, keys, "").ok();
    assert_eq!(verdicts(&site, "1.0 1.1", 0), ["ranks=1 better"]);
    measure(
        &site,
        "1.1",
        5,
        &format!("command = 'echo t=5'\n{keys}"),
        "--rebuild",
    )
    .ok();
    assert_eq!(
        verdicts(&site, "1.0 1.1", 1),
        ["ranks=1 lost", "ranks=1 new"]
    );
}

#[test]
fn a_suffix_is_a_revision_of_its_own_and_a_version_names_its_commit() {
    let site = Site::new();
    measure(&site, "1.0", 10, "", "").ok();
    measure(&site, "1.1", 20, "", "").ok();
    site.write("t", "t=10");
    site.write("opt.toml", "extends = 'app-1.1.toml'\nversionsuffix = '-opt'\nbenchmarks.b.figures.t.pattern = '=(.*)'");
    site.rbuild("bench opt.toml").ok();
    assert_eq!(verdicts(&site, "1.0 1.1", 1), ["ranks=1 worse"]);
    site.rbuild("bench compare 1.1 1.1-opt")
        .ok()
        .says("1 better")
        .says("the pattern of `t`");

    site.write("repo/file", "");
    let commit = commit_all(&site, "repo", "v2");
    let source = format!(
        "sources = [{{ git = 'file://{}', commit = '{commit}' }}]",
        site.text("repo")
    );
    site.write(
        "git.toml",
        format!("extends = 'app-1.1.toml'\nversion = '2.0'\n{source}"),
    );
    site.rbuild("bench git.toml").ok();
    assert_eq!(verdicts(&site, "1.0 2.0", 0), ["ranks=1 same"]);
    site.rbuild("bench git.toml --commit v2,HEAD").ok();
    assert_eq!(verdicts(&site, "v2 HEAD", 0), ["ranks=1 same"]);
}

#[test]
fn a_package_that_was_measured_with_the_others_can_be_lost() {
    let site = Site::new();
    site.configure("[host-groups.old]\n[host-groups.new]");
    for name in ["app", "beside", "apart"] {
        site.bundle(
            &format!("{name}/1"),
            &format!("[benchmarks.b]\ncommand = 'echo t=1'\n{TIME}"),
        );
    }
    for words in [
        "app beside --host-group old",
        "apart --host-group old",
        "app --host-group new",
    ] {
        site.rbuild(&format!("bench {words}")).ok();
    }
    let compared = site.rbuild("bench compare old new --json").exits(1).json();
    assert_eq!(
        listed(&compared, "changes", &["/package", "/verdict"]),
        ["app same", "beside lost"]
    );
}

#[test]
fn a_commit_that_does_not_build_fails_its_comparison_in_jobs() {
    let cluster = Cluster::start(Site::new(), "slurm");
    let keys = format!(
        "options.install = ['sh install {{{{ stagedir }}}}']\n[benchmarks.b]\ncommand = 'echo t=1'\n{TIME}"
    );
    cluster.recipe("app/1", "Commands", &keys);
    for (tag, script, status) in [("v1", "touch $1/a", 0), ("v2", "exit 1", 1)] {
        cluster.write("repo/install", script);
        commit_all(&cluster, "repo", tag);
        let flags = "--repository repo --commit v1,HEAD --job --host-group cpu";
        cluster
            .login(&format!("rbuild bench app-1.toml {flags}; rbuild job wait"))
            .exits(status);
        let compared = cluster
            .rbuild("bench compare v1 HEAD --json")
            .exits(status)
            .json();
        assert_eq!(
            compared["changes"][0]["verdict"],
            ["same", "failed"][status as usize]
        );
    }
}

#[test]
fn a_commit_that_does_not_build_stops_no_other_and_fails_its_comparison() {
    let site = Site::new();
    for (tag, script) in [("broken", "exit 1"), ("mended", "touch $1/file")] {
        site.write("repo/install", script);
        commit_all(&site, "repo", tag);
    }
    let keys = format!(
        "options.install = ['sh install {{{{ stagedir }}}}']\n[benchmarks.b]\ncommand = 'echo t=1'\n{TIME}"
    );
    site.recipe("app/1", "Commands", &keys);
    let ran = site.rbuild("bench app-1.toml --repository repo --commit broken,mended --json");
    assert_eq!(
        listed(&ran.exits(1).json(), "results", &["/reference"]),
        ["mended"]
    );
    site.rbuild("bench compare mended broken")
        .exits(1)
        .says("with broken, it did not build");
}

#[test]
fn host_groups_have_references_of_their_own_and_can_be_compared() {
    let site = Site::new();
    site.configure("[host-groups.old]\noptarch = '-O1'\n[host-groups.new]\nenv.FAST = '1'");
    let keys = "ranks = [1, 2]\nreferences = [\n\
        { value = 10, above = 20 },\n\
        { host-group = 'new', at = { ranks = 2 }, value = 5, below = 10, above = 10 }]";
    measure(&site, "1.0", 12, keys, "--host-group old")
        .ok()
        .says("at most 12.00");
    measure(&site, "1.0", 4, keys, "--host-group new")
        .exits(1)
        .says("b (ranks=2): `t` is 4.000, and should be 4.500 to 5.500")
        .never_says("b (ranks=1): `t`");
    assert_eq!(
        verdicts(&site, "old new", 0),
        ["ranks=1 better", "ranks=2 better"]
    );
    site.rbuild("bench compare new old")
        .exits(1)
        .says("+200.0%")
        .says("`FAST=1` -> none");
    let typo = "references = [{ host-group = 'nwe', value = 1, above = 1 }]";
    measure(&site, "1.0", 1, typo, "")
        .ok()
        .says("`nwe`, which is none of the host groups");
    for (reference, message) in [
        ("value = 1", "needs `below`"),
        ("value = 1, above = 1, figure = 'u'", "one of: t"),
        ("value = 1, above = 1, at = { ranks = 3 }", "fits no point"),
    ] {
        measure(
            &site,
            "2.0",
            1,
            &format!("references = [{{ {reference} }}]"),
            "",
        )
        .exits(2)
        .says(message);
    }
}

#[test]
fn a_result_of_format_1_pairs_unless_it_is_of_the_probes_first_kernels() {
    let site = Site::new();
    let old = "tests/fixtures/cluster-format-1/apps/benchmarks/toy/1/rate/any/GCC-12/20261225T214653Z-85e168";
    let text = std::fs::read_to_string(format!("{CHECKOUT}/{old}/result.json")).unwrap();
    let conditions = r#""conditions": { "command": "c", "variables": {}, "group_variables": {}, "threads": 1, "warm_up": 0 }, "revision": "2""#;
    for benchmark in ["rate", "gather-scatter"] {
        let old = text.replace(
            r#""benchmark": "rate""#,
            &format!(r#""benchmark": "{benchmark}""#),
        );
        let new = old.replace(r#""revision": "1""#, conditions);
        for (revision, text) in [(1, old), (2, new)] {
            let folder = format!(
                "prefix/benchmarks/toy/{revision}/{benchmark}/any/GCC-12/T-{:.4}{revision}",
                benchmark
            );
            site.write(&format!("{folder}/result.json"), text);
        }
    }
    site.rbuild("bench compare 1 2 --only rate")
        .ok()
        .says("an earlier rbuild");
    site.rbuild("bench compare 1 2")
        .exits(1)
        .says("the probe's first kernels");
    site.rbuild("bench compare gath1 gath2")
        .exits(2)
        .says("timed less work");
}

#[test]
fn a_flag_that_would_have_no_effect_is_refused() {
    let site = Site::new();
    measure(&site, "1.0", 1, "", "").ok();
    for (words, flag) in [
        ("bench app-1.0.toml --ranks 4", "--ranks"),
        ("bench app-1.0.toml --require-gpu", "--require-gpu"),
        ("bench app-1.0.toml --job --hosts a", "--hosts"),
        ("bench app-1.0.toml --only b,nope", "nope"),
        ("bench app-1.0.toml other --source .", "--source"),
        ("bench app-1.0.toml --locked", "--locked"),
        ("--fetch bench app-1.0.toml", "--fetch"),
        ("bench list --job", "--job"),
        ("bench --repeats 2 list", "--repeats"),
        ("bench compare 1.0 1.1 --launcher srun", "--launcher"),
        ("verify app/1.0 -D", "--dry-run"),
        ("verify app/1.0 --variant rocm", "--variant"),
        ("verify app/1.0 --benchmark", "--benchmark"),
        ("verify app/1.0 --hosts a,b", "--hosts"),
        (
            "verify app/1.0 --pattern 0,1 --pattern-gather 0",
            "--pattern-gather",
        ),
    ] {
        site.rbuild(words).exits(2).says(flag);
    }
    site.rbuild("bench list --variant rocm")
        .ok()
        .says("no such result");
}
