//! Several rbuilds on one tree. Another host is a process with its own host name and PID namespace.

use std::process::{Child, Stdio};

use crate::mpi_site::RBUILD;
use crate::site::{Ran, Site};

/// Its progress goes to the file `name`.
fn start(site: &Site, name: &str, wrapper: &str, args: &str) -> Child {
    let script = format!("exec {wrapper} {RBUILD} {args} --lock-timeout 5 2> {name}");
    site.command("sh")
        .args(["-c", &script])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

const ELSEWHERE: &str =
    "unshare -rupf --kill-child --mount-proc sh -c 'hostname elsewhere; \"$@\"' -";

fn finish(run: Child) -> Ran {
    run.wait_with_output().unwrap().into()
}

fn wait_until_says(site: &Site, file: &str, text: &str) {
    site.shell(&format!(
        "timeout 120 sh -c 'until grep -qs \"{text}\" {file}; do sleep 0.02; done'"
    ))
    .ok();
}

/// Counts its builds, and stays in its install step until the file `go` exists.
fn gated(site: &Site, module: &str, rest: &str) {
    let script = format!(
        "echo built >> {}; {}; true",
        site.text("builds"),
        site.gate("go")
    );
    site.scripted(module, &script, rest);
}

#[test]
fn sixteen_racers_on_one_graph_build_each_package_once() {
    let site = Site::new();
    for (name, needs) in [
        ("a", ""),
        ("b", "a = '1'"),
        ("c", "a = '1'"),
        ("d", ""),
        ("top", "b = '1', c = '1', d = '1'"),
    ] {
        let script = format!("echo {name} >> {}; sleep 0.2", site.text("builds"));
        site.scripted(
            &format!("{name}/1"),
            &script,
            &format!("dependencies = {{ {needs} }}"),
        );
    }
    let racers: Vec<Child> = (0..16)
        .map(|n| {
            start(
                &site,
                &format!("log{n}"),
                if n % 2 == 0 { "" } else { ELSEWHERE },
                "top-1.toml",
            )
        })
        .collect();
    for (n, racer) in racers.into_iter().enumerate() {
        assert_eq!(finish(racer).code, 0, "{}", site.read(&format!("log{n}")));
    }
    assert_eq!(site.shell("sort builds | xargs").stdout, "a b c d top\n");
    site.rbuild("verify top").ok();
}

#[test]
fn a_live_holder_elsewhere_is_waited_for_past_the_timeout_whatever_its_clock_says() {
    let site = Site::new();
    gated(&site, "toy/1", "");
    let holder = start(&site, "holder", ELSEWHERE, "toy-1.toml");
    site.wait_for("builds");
    let waiter = start(&site, "waiter", "", "toy-1.toml --json");
    wait_until_says(&site, "waiter", "waiting for process .* on elsewhere");
    site.shell("for _ in $(seq 70); do touch -c -d 2001-01-01 prefix/software/toy/.1.lock{,/*}; sleep 0.1; done; touch go").ok();
    finish(holder).ok();
    assert_eq!(finish(waiter).ok().column("action"), ["keep"]);
    assert_eq!(site.read("builds"), "built\n");
}

#[test]
fn a_dead_holder_elsewhere_is_taken_over() {
    let site = Site::new();
    gated(&site, "toy/1", "");
    let mut holder = start(&site, "holder", ELSEWHERE, "toy-1.toml");
    site.wait_for("builds");
    holder.kill().unwrap();
    finish(holder);
    site.shell("touch -c -d 2099-01-01 prefix/software/toy/.1.lock/*; touch go")
        .ok();
    site.rbuild("toy-1.toml --lock-timeout 5")
        .ok()
        .says("waiting for process");
    assert!(site.has_module("toy/1"));
}

#[test]
fn a_holder_that_was_suspended_and_taken_for_dead_publishes_nothing() {
    let site = Site::new();
    gated(&site, "toy/1", "");
    let holder = start(&site, "holder", "", "toy-1.toml");
    site.wait_for("builds");
    site.shell(&format!("kill -STOP {}; touch go", holder.id()))
        .ok();
    finish(start(
        &site,
        "other",
        ELSEWHERE,
        "toy-1.toml --buildpath scratch",
    ))
    .ok();
    site.shell(&format!("kill -CONT {}", holder.id())).ok();
    finish(holder).exits(1);
    assert!(
        site.read("holder").contains("took the lock over"),
        "{}",
        site.read("holder")
    );
    site.rbuild("verify toy").ok();
}

#[test]
fn a_dependency_is_neither_replaced_nor_removed_under_a_build() {
    for (command, code) in [("lib-1.toml --rebuild", 0), ("uninstall lib", 2)] {
        let site = Site::new();
        site.scripted("lib/1", "echo $$ > {{ stagedir }}/stamp", "");
        site.rbuild("lib-1.toml").ok();
        let stamp = site.read("prefix/software/lib/1/stamp");
        gated(
            &site,
            "app/1",
            &format!(
                "dependencies.lib = '1'\nsanity.commands = ['test -e {} || test $(cat $EBROOTLIB/stamp) = {}']",
                // The rebuild runs this check too, once the package is installed.
                site.text("prefix/modules/all/app/1.lua"),
                stamp.trim()
            ),
        );
        let build = start(&site, "build", "", "app-1.toml");
        site.wait_for("builds");
        let change = start(&site, "change", "", command);
        wait_until_says(&site, "change", "which builds with it");
        site.write("go", "");
        finish(build).ok();
        finish(change).exits(code);
        assert_eq!(site.read("prefix/software/lib/1/stamp") == stamp, code == 2);
    }
}

#[test]
fn survivors_of_a_killed_run_are_stopped_before_the_next_one_builds() {
    let site = Site::new();
    let vandal = format!(
        "setsid sh -c 'trap \"\" TERM; touch {}; while :; do touch {{{{ stagedir }}}}/junk; sleep 0.01; done' &",
        site.text("started")
    );
    let script = format!(
        "test -e {} || {{ {vandal} sleep 100; }}; sleep 0.3",
        site.text("started")
    );
    site.scripted("toy/1", &script, "");
    let mut killed = start(&site, "killed", "", "toy-1.toml");
    site.wait_for("started");
    killed.kill().unwrap();
    killed.wait().unwrap();
    site.rbuild("toy-1.toml").ok();
    assert!(!site.has("prefix/software/toy/1/junk"));
}

#[test]
fn a_process_has_one_heartbeat_however_much_it_holds() {
    let site = Site::new();
    ["a/1", "b/1", "c/1"]
        .iter()
        .for_each(|module| site.bundle(module, ""));
    gated(
        &site,
        "toy/1",
        "dependencies = { a = '1', b = '1', c = '1' }",
    );
    let run = start(&site, "log", "", "toy-1.toml");
    site.wait_for("builds");
    site.wait_for("prefix/software/.heartbeats");
    let written = "timeout 60 sh -c 'until test -s prefix/software/.heartbeats/*; do sleep 0.05; done'; \
        find prefix/software -name '*@*' -type f -printf '%s\\n' | sort -n | xargs; touch go";
    assert_eq!(site.shell(written).stdout, "0 0 0 0 20\n");
    finish(run).ok();
    assert!(!site.has("prefix/software/.heartbeats"));
}
