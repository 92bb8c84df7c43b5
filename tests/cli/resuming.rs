use std::process::Stdio;

use crate::mpi_site::RBUILD;
use crate::site::{Ran, Site};

/// Notes each hook that runs. Its build fails until the file `fixed` exists.
fn toy(site: &Site, more: &str) {
    let note = |word: &str| format!("['echo {word} >> {}']", site.text("ran"));
    let rest = format!(
        "build = {{ pre-configure = {}, pre-build = {}, env.FLAVOUR = 'x{more}' }}",
        note("configure"),
        note("hook")
    );
    site.made(
        "toy/1",
        &[],
        &format!("echo building; test -e {}", site.text("fixed")),
        "install -D -t $(D) Makefile",
        &rest,
    );
}

#[test]
fn a_failed_build_resumes_unless_its_inputs_changed() {
    let site = Site::new();
    let ran = || site.shell("xargs < ran; rm ran").stdout;
    toy(&site, "");
    site.rbuild("toy-1.toml")
        .exits(1)
        .says("rbuild shell toy/1");
    assert_eq!(ran(), "configure hook\n");
    site.rbuild("toy-1.toml --fresh")
        .exits(1)
        .never_says("resuming");
    assert_eq!(ran(), "configure hook\n");
    toy(&site, "y");
    site.rbuild("toy-1.toml").exits(1).never_says("resuming");
    assert_eq!(ran(), "configure hook\n");
    site.write("fixed", "");
    site.rbuild("toy-1.toml --parallel 1")
        .ok()
        .says("resuming an earlier build at its build step");
    assert!(!site.has("ran") && site.has_module("toy/1"));
}

#[test]
fn shell_and_log_open_the_failed_step() {
    let site = Site::new();
    toy(&site, "");
    site.rbuild("shell toy").exits(2).says("has no build");
    site.rbuild("toy-1.toml").exits(1);
    let inside = site.shell(&format!(
        "echo 'echo $FLAVOUR $CC $LEAK; ls config.mk' | LEAK=leaked {RBUILD} shell toy-1.toml"
    ));
    assert_eq!(
        inside.ok().says("the build step of toy/1").stdout,
        "x gcc\nconfig.mk\n"
    );
    site.rbuild("log toy")
        .ok()
        .says("building\n")
        .says("build failed");
    site.write("fixed", "");
    site.rbuild("toy-1.toml").ok();
    site.rbuild("log toy/1").ok().says("== install");
    site.rbuild("shell toy/1")
        .exits(2)
        .says("no unfinished build");
}

#[test]
fn an_interrupted_build_resumes_unless_it_was_killed_and_its_log_can_be_followed() {
    for signal in ["INT", "KILL"] {
        let site = Site::new();
        let build = format!(
            "echo x >> {}; {}; echo the end",
            site.text("starts"),
            site.gate("go")
        );
        site.made("toy/1", &[], &build, "install -D -t $(D) Makefile", "");
        let start = |args| {
            site.rbuild_command(args)
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let first = start("toy-1.toml");
        site.wait_for("starts");
        site.shell(&format!("rm starts; kill -{signal} {}", first.id()))
            .ok();
        first.wait_with_output().unwrap();

        let second = start("toy-1.toml");
        site.wait_for("starts");
        let follow =
            format!("{RBUILD} log -f toy | while read -r line; do echo \"$line\"; touch go; done");
        site.shell(&follow).ok().says("\nthe end\n");
        let second = Ran::from(second.wait_with_output().unwrap()).ok();
        match signal {
            "INT" => second.says("resuming").never_says(": configure"),
            _ => second.says("starts over").says(": configure"),
        };
    }
}

#[test]
fn a_resume_makes_again_what_a_failed_rule_had_begun() {
    for (complaint, second_run) in [
        ("it broke", "resuming"),
        ("No space left on device", "starts over"),
    ] {
        let site = Site::new();
        let rule = format!(
            "(echo first; test -e {} || {{ echo {complaint} >&2; exit 1; }}; echo last) > table",
            site.text("fixed")
        );
        let inner = format!("table:\n\t{rule}\n");
        site.made(
            "toy/1",
            &[("inner.mk", &inner)],
            "$(MAKE) -f inner.mk",
            "install -D -t $(D) table",
            "",
        );
        site.rbuild("toy-1.toml").exits(1);
        site.write("fixed", "");
        site.rbuild("toy-1.toml").ok().says(second_run);
        assert_eq!(site.read("prefix/software/toy/1/table"), "first\nlast\n");
    }
}

#[test]
fn sources_that_were_edited_by_hand_are_built_and_named_and_stay_out_of_the_cache() {
    let site = Site::new();
    let files = [("word", "broken"), ("doc/spare", "")];
    site.made(
        "toy/1",
        &files,
        "cp word made",
        "grep -q mended made && install -D -t $(D) made",
        "",
    );
    site.rbuild("toy-1.toml").exits(1);
    site.rbuild("toy-1.toml")
        .exits(1)
        .says("resuming")
        .never_says("by hand");
    site.shell(&format!(
        "echo 'sed -i s/broken/mended/ word; rm doc/spare; touch ~/history' | {RBUILD} shell toy"
    ))
    .ok();
    site.rbuild("toy-1.toml -q")
        .ok()
        .says("edited by hand")
        .says("source/word")
        .never_says("history");
    let receipt: serde_json::Value =
        serde_json::from_str(&site.read("prefix/software/toy/1/.rbuild/receipt.json")).unwrap();
    assert_eq!(
        receipt["edited_sources"],
        serde_json::json!(["source/doc", "source/word"])
    );
    site.rbuild("cache keygen key").ok();
    site.rbuild("cache push toy --to cache --signing-key key")
        .exits(1)
        .says("edited by hand");
}

#[test]
fn a_step_that_wrote_to_the_prefix_runs_again() {
    let site = Site::new();
    let install = format!("test -e {}", site.text("fixed"));
    site.made("toy/1", &[], "echo early > $(PREFIX)/file", &install, "");
    site.rbuild("toy-1.toml").exits(1);
    site.write("fixed", "");
    site.rbuild("toy-1.toml").ok();
    assert_eq!(site.read("prefix/software/toy/1/file"), "early\n");
}
