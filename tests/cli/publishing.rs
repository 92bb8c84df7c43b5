use std::process::{Child, Stdio};

use crate::mpi_site::RBUILD;
use crate::site::{CHECKOUT, Ran, Site};

/// A package whose module gives the command `word`, which prints `word`.
fn toy(site: &Site, word: &str, install_to: &str, rest: &str) {
    let script = format!("#!/bin/sh\necho {word}");
    site.made(
        "toy/1",
        &[("word", &script)],
        "true",
        &format!("install -D -t {install_to}/bin word"),
        rest,
    );
}

fn word(site: &Site) -> String {
    site.lmod("module load toy/1 && word")
        .ok()
        .stdout
        .trim()
        .into()
}

fn start(site: &Site, args: &str) -> Child {
    site.rbuild_command(args)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn a_failed_rebuild_leaves_the_old_install_with_or_without_destdir() {
    for install_to in ["$(D)", "$(PREFIX)"] {
        let site = Site::new();
        toy(&site, "old", install_to, "");
        site.rbuild("toy-1.toml").ok();
        for fault in [
            "build.pre-build = ['false']",
            "build.post-install = ['false']",
            "sanity.files = ['absent']",
            "sanity.commands = ['test $(word) = old']",
        ] {
            toy(&site, "new", install_to, fault);
            site.rbuild("toy-1.toml --rebuild").exits(1);
            assert_eq!(word(&site), "old", "{install_to} {fault}");
        }
        toy(&site, "new", install_to, "");
        site.rbuild("toy-1.toml")
            .ok()
            .says("toy/1 is stale; changed since it was installed: sources");
        assert_eq!(word(&site), "old");
        site.rbuild("toy-1.toml --rebuild").ok();
        assert_eq!(word(&site), "new");
        assert_eq!(
            site.shell("ls -A prefix/software/toy prefix/build | sed s/rb-.*/rb-/")
                .stdout,
            "prefix/build:\n\nprefix/software/toy:\n.1.previous\n.1.rb-\n1\n"
        );
    }
}

#[test]
fn a_signal_during_the_checks_of_a_rebuild_loses_nothing() {
    for (signal, code) in [("INT", 130), ("TERM", 143), ("KILL", -1)] {
        let site = Site::new();
        toy(&site, "old", "$(D)", "");
        site.rbuild("toy-1.toml").ok();
        let hang = format!(
            "echo $$ > {0}.new; mv {0}.new {0}; exec sleep 100",
            site.text("pid")
        );
        toy(
            &site,
            "new",
            "$(D)",
            &format!("sanity.commands = ['{hang}']"),
        );
        let run = start(&site, "toy-1.toml --rebuild --json");
        site.wait_for("pid");
        site.shell(&format!("kill -{signal} {}", run.id())).ok();
        let ran = Ran::from(run.wait_with_output().unwrap()).exits(code);
        site.shell("timeout 60 sh -c \"while grep -qs 'State:.[^Z]' /proc/$(cat pid)/status; do sleep 0.05; done\"").ok();
        assert_eq!(word(&site), "old");
        if signal == "KILL" {
            site.rbuild("clean").ok();
        } else {
            assert_eq!(ran.column("status"), ["failed"]);
        }
        assert_eq!(site.shell("ls -A prefix/software/toy").stdout, "1\n");
    }
}

#[test]
fn another_tools_files_are_replaced_only_on_request() {
    for (foreign, code, message) in [
        ("prefix/software/toy/1/theirs", 2, "rbuild did not install"),
        ("prefix/modules/all/toy/1.lua", 0, "already installed"),
    ] {
        let site = Site::new();
        toy(&site, "ours", "$(D)", "");
        site.write(foreign, "theirs");
        site.rbuild("toy-1.toml").exits(code).says(message);
        assert_eq!(site.read(foreign), "theirs");
        site.rbuild("toy-1.toml --rebuild").ok();
        assert_eq!(word(&site), "ours");
    }
}

#[test]
fn a_rebuilt_dependency_makes_its_dependents_stale_only_if_it_changed() {
    let site = Site::new();
    site.bundle("lib/1", "");
    site.bundle("app/1", "dependencies.lib = '1'");
    site.rbuild("app-1.toml").ok();
    site.rbuild("lib-1.toml --rebuild --parallel 1 --buildpath elsewhere")
        .ok();
    site.rbuild("app-1.toml").ok().never_says("stale");
    site.bundle("lib/1", "build.env.CFLAGS = '-O3'");
    site.rbuild("lib-1.toml --rebuild").ok();
    assert_eq!(
        site.rbuild("app-1.toml --json").ok().package("app/1")["stale"],
        serde_json::json!(["dependency lib"])
    );
}

#[test]
fn a_tree_of_format_1_opens_and_a_newer_one_is_left_alone() {
    let site = Site::new();
    site.shell(&format!(
        "cp -a {CHECKOUT}/tests/fixtures/tree-format-1 prefix"
    ))
    .ok();
    let recipe = "prefix/software/app/2.0-gpu/.rbuild/app-2.0.toml --variant gpu";
    let kept = site.rbuild(&format!("{recipe} --json")).ok();
    assert_eq!(kept.column("action"), ["keep", "external", "keep", "keep"]);
    // The fixture's compiler and CPU need not be this host's; nothing else may count as changed.
    let stale = kept.package("app/2.0-gpu")["stale"].clone();
    assert!(
        stale
            .as_array()
            .unwrap()
            .iter()
            .all(|input| input == "compiler" || input == "CPU target"),
        "{stale}"
    );

    let receipt = "prefix/software/app/2.0-gpu/.rbuild/receipt.json";
    site.edit(receipt, "\"format\": 1", "\"format\": 2");
    let before = site.read(receipt);
    site.rbuild(&format!("{recipe} --rebuild"))
        .exits(2)
        .says("has format 2");
    assert_eq!(site.read(receipt), before);
    site.write(receipt, "{");
    site.rbuild(recipe).exits(1).says("is damaged");
}

#[test]
fn the_other_files_of_format_1_open_and_newer_ones_are_left_alone() {
    let site = Site::new();
    let tree = format!("{CHECKOUT}/tests/fixtures/tree-format-1");
    let others = format!("{CHECKOUT}/tests/fixtures/work-format-1");
    site.shell(&format!(
        "cp -a {tree} prefix; cp -a {others}/sources prefix"
    ))
    .ok();
    let listed = site.rbuild("list --json").ok().json()["installs"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(
        listed
            .iter()
            .map(|row| row["requested"] == true)
            .collect::<Vec<_>>(),
        [true, false, false]
    );
    assert!(
        site.rbuild("verify app --json")
            .mpi_checks("pass")
            .contains(&"files.manifest".into())
    );
    site.rbuild("clean --downloads")
        .ok()
        .says("removed download");

    // A rebuild that was killed between its two renames.
    let work = "prefix/software/lib/.1.0.work";
    site.shell(&format!(
        "mkdir {work}; mv prefix/software/lib/1.0 {work}/old; cp {others}/journal.json {work}"
    ))
    .ok();
    let journal = format!("{work}/journal.json");
    site.edit(&journal, "1", "2");
    site.rbuild("clean").exits(2).says("has format 2");
    site.edit(&journal, "2", "1");
    site.rbuild("clean").ok();
    assert!(site.has("prefix/software/lib/1.0/.rbuild/receipt.json"));

    site.scripted("toy/1", "false", "");
    site.rbuild("toy-1.toml").exits(1);
    site.shell(&format!(
        "cp {others}/rbuild-state.json prefix/build/toy/*/"
    ))
    .ok();
    site.rbuild("shell toy")
        .ok()
        .says("the build step of toy/1, in /");
    site.shell("sed -i 's/\"format\": 1/\"format\": 2/' prefix/build/toy/*/rbuild-state.json")
        .ok();
    site.rbuild("clean").exits(2).says("has format 2");
    site.rbuild("toy-1.toml").says("has format 2");
    site.shell("grep '\"format\": 2' prefix/build/toy/*/rbuild-state.json")
        .ok();
}

#[test]
fn a_rebuild_never_sees_the_old_install() {
    let site = Site::new();
    let build = |word: &str| {
        let source = format!("const char *word(void) {{ return \"{word}\"; }}");
        let main = "#include <stdio.h>\nconst char *word(void);\nint main() { puts(word()); }";
        let make = format!(
            "$(CC) -shared -fPIC lib.c -o libword.so; $(CC) main.c $(LDFLAGS) -L. -lword -o word\n\
             check:\n\ttest $$(LD_LIBRARY_PATH=. ./word) = {word}"
        );
        let install = "test -z \"$$(ls $(PREFIX))\"; install -D -t $(D)/bin word; install -D -t $(D)/lib libword.so";
        let rest = format!("options.test = ['check']\nsanity.commands = ['test $(word) = {word}']");
        site.made(
            "toy/1",
            &[("lib.c", &source), ("main.c", main)],
            &make,
            install,
            &rest,
        );
        site.rbuild("toy-1.toml --rebuild").ok().says("toy/1: test");
    };
    ["old", "new"].into_iter().for_each(build);
    assert_eq!(word(&site), "new");
    assert!(!site.read("prefix/modules/all/toy/1.lua").contains(".rb-"));
}

#[test]
fn every_path_that_a_build_had_leads_to_the_live_one_even_after_an_uninstall() {
    for lacks in ["", "exchange"] {
        let site = Site::new();
        let mut paths = Vec::new();
        let run = |args: &str| Ran::of(&mut site.rbuild_on(lacks, args)).ok();
        let all_say = |paths: &[String], word: &str| {
            paths
                .iter()
                .for_each(|path| assert_eq!(site.read(&format!("{path}/word")), word, "{path}"));
        };
        for word in ["a", "b", "c"] {
            let script =
                format!("cd {{{{ installdir }}}}; printf {word} > word; printf $PWD > path");
            site.scripted("toy/1", &script, "");
            run("toy-1.toml --rebuild");
            paths.push(site.read("prefix/software/toy/1/path"));
            paths.push(
                site.path("prefix/software/toy/1")
                    .canonicalize()
                    .unwrap()
                    .display()
                    .to_string(),
            );
            all_say(&paths, word);
        }
        run("rollback toy");
        run("clean --generations");
        all_say(&paths, "b");
        run("uninstall toy");
        assert_eq!(
            site.shell("find prefix/software/toy/ -mindepth 1 ! -type l")
                .stdout,
            ""
        );
        run("toy-1.toml");
        all_say(&paths, "c");
    }
}

#[test]
fn a_failed_rebuild_is_resumed_for_the_same_prefix() {
    let site = Site::new();
    toy(&site, "old", "$(D)", "");
    site.rbuild("toy-1.toml").ok();
    toy(
        &site,
        "new",
        "$(D)",
        &format!("sanity.commands = ['test -e {}']", site.text("fixed")),
    );
    site.rbuild("toy-1.toml --rebuild").exits(1);
    site.write("fixed", "");
    site.rbuild("toy-1.toml --rebuild").ok().says("resuming");
    assert_eq!(word(&site), "new");
}

#[test]
fn a_read_only_install_of_another_tool_comes_back_with_its_module() {
    for (lacks, file) in [("", "1.lua"), ("exchange", "1.lua"), ("", "1")] {
        let site = Site::new();
        let module = format!("prefix/modules/all/toy/{file}");
        let bin = site.text("prefix/software/toy/1/bin");
        let text = match file {
            "1" => format!("#%Module\nprepend-path PATH {bin}\n"),
            _ => format!("prepend_path('PATH', '{bin}')\n"),
        };
        site.write(&module, &text);
        site.write("prefix/software/toy/1/bin/word", "#!/bin/sh\necho theirs");
        site.shell("chmod -R a=rx prefix/software/toy/1").ok();
        let listing = || {
            site.shell("find prefix/software/toy/1/ -printf '%P %m\\n'")
                .stdout
        };
        let before = listing();
        toy(&site, "ours", "$(D)", "");
        // Without its capabilities, root has to respect permissions too.
        let run = |args: &str| {
            let wrapped = site.rbuild_on(lacks, args);
            let mut plain = site.command("unshare");
            plain
                .args(["-r", "setpriv", "--bounding-set=-all", "--inh-caps=-all"])
                .arg(wrapped.get_program());
            Ran::of(
                plain.args(wrapped.get_args()).envs(
                    wrapped
                        .get_envs()
                        .filter_map(|(name, value)| Some((name, value?))),
                ),
            )
            .ok()
        };
        run("toy-1.toml --rebuild");
        assert_eq!(word(&site), "ours");
        site.bundle("app/1", "dependencies.toy = '1'");
        run("app-1.toml");
        run("rollback toy").says("to the install of another tool");
        run("verify app");
        run("uninstall app");
        assert_eq!(
            (word(&site), site.read(&module), listing()),
            ("theirs".into(), text, before)
        );
        run("rollback toy");
        assert_eq!(word(&site), "ours");
        run("uninstall toy").says(".1.kept-");
        site.shell("grep -q theirs prefix/software/toy/.1.kept-*/bin/word && chmod -R u+w prefix")
            .ok();
    }
}

#[test]
fn a_rebuild_and_a_rollback_work_on_a_real_fuse_mount() {
    let site = Site::new();
    let mut script =
        "set -e; mkdir disk prefix; bindfs disk prefix; trap 'umount prefix' EXIT\n".to_owned();
    for word in ["old", "new"] {
        site.scripted(
            &format!("{word}/1"),
            &format!("echo {word} > {{{{ installdir }}}}/word"),
            "",
        );
        site.edit(&format!("{word}-1.toml"), &format!("'{word}'"), "'toy'");
        script += &format!("{RBUILD} {word}-1.toml --rebuild -q; cat prefix/software/toy/1/word\n");
    }
    script += &format!(
        "{RBUILD} rollback toy -q; cat prefix/software/toy/1/word; test -h prefix/software/toy/1"
    );
    let ran = Ran::of(site.command("unshare").args(["-m", "bash", "-c", &script]));
    assert_eq!(ran.ok().stdout, "old\nnew\nold\n");
}
