//! A group of rebuilds is one transaction. `model` tries groups with all else at random.

use std::process::Stdio;

use crate::site::{Ran, Site};

/// `app` calls a program of `low` whose name has the release in it.
fn write_pair(site: &Site, release: u32) {
    let program = |name: &str, line: &str| {
        format!(
            "cd {{{{ installdir }}}}; mkdir bin; printf '#!/bin/sh\\n{line}\\n' > bin/{name}; chmod +x bin/*"
        )
    };
    site.scripted(
        "low/1",
        &program(&format!("low{release}"), &format!("echo {release}")),
        "",
    );
    let gate = format!(
        "if test -e {}; then touch {}; {}; fi",
        site.text("pause"),
        site.text("paused"),
        site.gate("go")
    );
    site.scripted(
        "app/1",
        &format!("{gate}; {}", program("app", &format!("low{release}"))),
        "dependencies.low = '1'",
    );
}

fn site_with_pair(lacks: &str) -> Site {
    let site = Site::new();
    write_pair(&site, 1);
    Ran::of(&mut site.rbuild_on(lacks, "app")).ok();
    write_pair(&site, 2);
    site
}

fn app_says(site: &Site) -> String {
    site.lmod("module load app/1; app")
        .ok()
        .stdout
        .trim()
        .into()
}

#[test]
fn a_kill_at_each_rename_of_a_group_leaves_all_old_or_all_new() {
    for lacks in ["", "exchange"] {
        let site = site_with_pair(lacks);
        let command = || site.rbuild_on(lacks, "low --rebuild --dependents");
        site.shell("cp -a prefix start").ok();
        Ran::of(command().env("FAULT_LOG", "calls")).ok();
        let calls = site.read("calls");
        let calls = calls
            .lines()
            .enumerate()
            .skip_while(|(_, call)| !call.contains(".publishing"));
        let is_visible = |call: &str| {
            (call.starts_with("rename") || call.starts_with("unlink"))
                && ["/1", "/1.lua", "/live", ".previous", ".candidate"]
                    .iter()
                    .any(|end| call.ends_with(end))
        };
        let mut seen = std::collections::BTreeSet::new();
        for (at, call) in calls.filter(|(_, call)| is_visible(call)) {
            site.shell("rm -r prefix; cp -a start prefix").ok();
            Ran::of(
                command()
                    .env("FAULT", "kill")
                    .env("FAULT_AT", (at + 1).to_string()),
            )
            .exits(-1);
            let said = app_says(&site);
            Ran::of(&mut site.rbuild_on(lacks, "clean")).ok();
            assert_eq!(app_says(&site), said, "{call}");
            assert_eq!(
                site.path("prefix/software/low/1").is_symlink(),
                lacks == "exchange",
                "{call}"
            );
            seen.insert(said);
        }
        assert_eq!(Vec::from_iter(seen), ["1", "2"]);
    }
}

#[test]
fn one_rollback_takes_a_whole_group_back_and_forth_with_what_it_brought() {
    let site = site_with_pair("");
    site.bundle("glue/1", "dependencies.low = '1'");
    site.edit(
        "app-1.toml",
        "dependencies.low",
        "dependencies.glue = '1'\ndependencies.low",
    );
    site.rbuild("low --rebuild --dependents").ok();
    site.rbuild("rollback app -D")
        .ok()
        .says("would rollback low/1");
    site.rbuild("rollback app")
        .ok()
        .says("rolled back low/1")
        .says("uninstalled glue/1");
    assert_eq!((&*app_says(&site), site.has_module("glue/1")), ("1", false));
    site.rbuild("rollback low").ok();
    assert_eq!((&*app_says(&site), site.has_module("glue/1")), ("2", true));
    site.rbuild("verify app").ok();
    site.rbuild("clean --generations").ok();
    site.rbuild("rollback low")
        .exits(2)
        .says("no previous install");
}

#[test]
fn a_mirror_follows_a_group_and_its_rollback() {
    let site = site_with_pair("");
    for command in [
        "app",
        "low --rebuild --dependents",
        "rollback low",
        "low app --rebuild",
    ] {
        site.rbuild(command).ok();
        site.shell("rsync -a prefix/ mirror/ && cmp {prefix,mirror}/software/app/1/bin/app")
            .ok();
    }
}

#[test]
fn nothing_cleans_away_or_replaces_the_held_builds_of_a_running_group() {
    let site = site_with_pair("");
    site.write("pause", "");
    let start = |words: &str, log: &str| {
        let log = std::fs::File::create(site.path(log)).unwrap();
        site.rbuild_command(words)
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
            .unwrap()
    };
    let mut group = start("low --rebuild --dependents", "group");
    site.wait_for("paused");
    site.rbuild("clean --all").ok().never_says("candidate");
    let mut rival = start("low --rebuild --dependents", "rival");
    site.shell("timeout 100 sh -c 'until grep -q waiting rival; do sleep 0.02; done'")
        .ok();
    assert_eq!(app_says(&site), "1");
    site.write("go", "");
    assert!(
        group.wait().unwrap().success() && rival.wait().unwrap().success(),
        "{}",
        site.read("rival")
    );
    assert_eq!(app_says(&site), "2");
}

#[test]
fn what_has_a_library_built_in_is_rebuilt_and_the_user_of_a_tool_is_named() {
    let site = Site::new();
    site.scripted("headers/1", "install -D /dev/null {{ installdir }}/include/a.h; install -D /bin/true {{ installdir }}/bin/a", "");
    site.scripted(
        "tool/1",
        "install -D /bin/true {{ installdir }}/bin/tool",
        "",
    );
    site.bundle(
        "app/1",
        "build-dependencies = { headers = '1', tool = '1' }",
    );
    site.rbuild("app").ok();
    let planned = |package: &str| {
        site.rbuild(&format!("{package} --rebuild --dependents -D --json"))
            .ok()
    };
    assert_eq!(planned("headers").package("app/1")["action"], "build");
    assert_eq!(
        planned("tool")
            .says("only used tool/1 as a tool")
            .says("app/1")
            .column("module"),
        ["tool/1"]
    );
}

/// That release published the members one after the other, and left this record meanwhile.
#[test]
fn a_group_that_commit_4f1a0b1_had_begun_to_publish_is_finished() {
    let site = site_with_pair("");
    site.write("prefix/software/.publishing", "a file in the way");
    site.rbuild("low --rebuild --dependents")
        .exits(1)
        .says("is not published");
    site.shell("rm prefix/software/.publishing").ok();
    let order = r#"[{ "name": "app", "version": "1" }, { "name": "low", "version": "1" }]"#;
    site.write(
        "prefix/software/.publishing/0a1b2c3d.json",
        format!(r#"{{ "format": 1, "order": {order} }}"#),
    );
    site.rbuild("clean --generations -D").ok();
    assert_eq!(app_says(&site), "1");
    site.rbuild("clean").ok().says("published low/1");
    assert_eq!(app_says(&site), "2");
}
