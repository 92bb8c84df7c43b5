use crate::site::{Ran, Site};

const HELLO: (&str, &str) = (
    "hello.c",
    "#include <stdio.h>\nint main() { puts(\"hello\"); }\n",
);

#[test]
fn each_generic_easyblock_gives_a_working_module() {
    let site = Site::new();
    site.library("net/1", "net", "lib64", "");
    let main = (
        "main.c",
        "#include <stdio.h>\nconst char *net(void);\nint main() { puts(net()); }\n",
    );
    let cmake = "cmake_minimum_required(VERSION 3.13)\nproject(t C)\nadd_executable(by-cmake main.c)
        target_link_libraries(by-cmake net)\ninstall(TARGETS by-cmake)\nenable_testing()\nadd_test(runs by-cmake)";
    let meson = "project('t', 'c')\nnet = meson.get_compiler('c').find_library('net')
        test('runs', executable('by-meson', 'main.c', dependencies: net, install: true))";
    let tested = "dependencies.net = '1'\noptions.test = ['test']";
    site.package(
        "a/1",
        "CMakeMake",
        &[main, ("CMakeLists.txt", cmake)],
        tested,
    );
    site.package("b/1", "MesonNinja", &[main, ("meson.build", meson)], tested);
    site.package(
        "c/1",
        "MakeCp",
        &[HELLO],
        "[options]\nbuild = ['hello']\ncopy = { bin = ['hell?'] }",
    );
    site.package(
        "d/1",
        "Tarball",
        &[("bin/as-is", "#!/bin/sh\necho tarball"), (".hidden", "")],
        "",
    );
    site.bundle(
        "all/1",
        "dependencies = { a = '1', b = '1', c = '1', d = '1' }",
    );

    assert_eq!(
        site.rbuild("all-1.toml --json").ok().column("status"),
        ["done"; 6]
    );
    let ran = site
        .lmod("module load all && unset LD_LIBRARY_PATH && by-cmake && by-meson && hello && as-is");
    assert_eq!(ran.ok().stdout, "net/1\nnet/1\nhello\ntarball\n");
    assert!(
        site.has("prefix/software/d/1/.hidden") && site.has("prefix/software/net/1/lib/libnet.so")
    );
    assert!(
        site.read("prefix/software/a/1/.rbuild/build.log")
            .contains("100% tests passed")
    );

    let again = site.rbuild("all-1.toml --json").ok();
    assert_eq!(
        (again.column("action"), &*again.stderr),
        (vec!["keep".to_owned(); 6], "")
    );
}

#[test]
fn patches_apply_in_order_and_are_kept_with_the_install() {
    let site = Site::new();
    let patch = |from: &str, to: &str, top: &str| {
        format!("--- {top}word\n+++ {top}word\n@@ -1 +1 @@\n-{from}\n+{to}\n")
    };
    site.write("one.patch", patch("a", "b", "x/"));
    site.package(
        "toy/1",
        "Tarball",
        &[("word", "a\n")],
        "patches = ['one.patch', { file = 'two.patch', strip = 0 }]",
    );
    site.rbuild("toy-1.toml")
        .exits(2)
        .says("two.patch is not beside the recipe");
    site.write("two.patch", patch("x", "c", ""));
    site.rbuild("toy-1.toml")
        .exits(1)
        .says("patch failed")
        .says("Hunk #1 FAILED");
    site.write("two.patch", patch("b", "c", ""));
    site.rbuild("toy-1.toml").ok();
    assert_eq!(site.read("prefix/software/toy/1/word"), "c\n");

    site.shell("mv *.patch toy-1.toml src; mv toy-1.tar.gz prefix")
        .ok();
    site.rbuild("prefix/software/toy/1/.rbuild/toy-1.toml --rebuild --sourcepath prefix")
        .ok();
}

#[test]
fn nothing_of_the_callers_reaches_a_build_or_a_check() {
    let site = Site::new();
    let no_leak = "if env | grep leaked; then exit 1; fi; test $LICENCE = kept";
    site.scripted(
        "toy/1",
        no_leak,
        &format!("sanity.commands = ['{no_leak}']"),
    );
    let mut command = site.rbuild_command("toy-1.toml --keep-env LICENCE");
    for name in [
        "CPATH",
        "CFLAGS",
        "LD_LIBRARY_PATH",
        "PMIX_RANK",
        "SLURM_JOB_ID",
        "MAKEFLAGS",
        "BASH_ENV",
        "CC",
    ] {
        command.env(name, "/leaked");
    }
    Ran::of(
        command
            .env("PATH", "/leaked:/usr/bin")
            .env("LICENCE", "kept"),
    )
    .ok();
    assert!(
        !site
            .read("prefix/software/toy/1/.rbuild/build.log")
            .contains("LICENCE=kept")
    );
}

#[test]
fn independent_packages_build_at_the_same_time() {
    let site = Site::new();
    for (first, other) in [("a", "b"), ("b", "a")] {
        site.scripted(
            &format!("{first}/1"),
            &format!("touch {}; {}; true", site.text(first), site.gate(other)),
            "",
        );
    }
    site.rbuild("a-1.toml b-1.toml").ok();
}

#[test]
fn all_makes_together_keep_to_the_job_count() {
    let site = Site::new();
    let busy = site.text("busy");
    let counts = site.text("counts");
    site.write("busy/.keep", "");
    // Each job notes how many are running. The first ones wait until all three slots have been in use.
    let job = format!(
        "f=$$(mktemp -p {busy}); n=$$(ls {busy} | wc -l); echo $$n >> {counts}; [ $$n -lt 3 ] || touch {}; {}; sleep 0.05; rm $$f",
        site.text("full"),
        site.gate("full")
    );
    let makefile = format!("all: 1 2 3 4 5 6\n1 2 3 4 5 6:\n\t{job}\n");
    for module in ["a/1", "b/1"] {
        site.package(
            module,
            "MakeCp",
            &[("Makefile", &makefile)],
            "options.copy.doc = ['Makefile']",
        );
    }
    site.rbuild("a-1.toml b-1.toml --parallel 3").ok();
    let counts: Vec<usize> = site
        .read("counts")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert_eq!((counts.len(), counts.iter().max()), (12, Some(&3)));
}

#[test]
fn a_failure_shows_the_command_the_error_and_the_log() {
    let site = Site::new();
    let build = "seq 500; $(CC) bad.c || { seq 1000 1500; exit 1; }";
    site.made(
        "toy/1",
        &[("bad.c", "int main() { return undeclared; }")],
        build,
        "true",
        "",
    );
    let ran = site
        .rbuild("toy-1.toml")
        .exits(1)
        .says("toy/1: build failed: `make` exited with status 2");
    let ran = ran
        .says("$ make")
        .says("error: ‘undeclared’ undeclared")
        .never_says("| 1200")
        .never_says("\x1b");
    let log = ran
        .stderr
        .lines()
        .find_map(|line| line.trim().strip_prefix("log: "))
        .unwrap();
    assert!(std::fs::read_to_string(log).unwrap().contains("\n1200\n"));
    assert!(!site.has_module("toy/1") && !site.has("prefix/software/toy/1"));
}

#[test]
fn keep_going_skips_only_dependents() {
    let site = Site::new();
    site.scripted("bad/1", "false", "");
    site.bundle("above/1", "dependencies.bad = '1'");
    site.bundle("free/1", "");
    let args = "above-1.toml free-1.toml --json --parallel 1";
    assert_eq!(
        site.rbuild(&format!("{args} --keep-going"))
            .exits(1)
            .column("status"),
        ["failed", "skipped", "done"]
    );
}

#[test]
fn flaky_tests_are_reported_and_other_failures_still_fail() {
    let site = Site::new();
    let automake = |other_status: i32, flaky: &str| {
        let other = format!("#!/bin/sh\nexit {other_status}");
        let files = [
            (
                "configure.ac",
                "AC_INIT([t], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
            ),
            (
                "Makefile.am",
                "TESTS = path_nfs other\nbin_SCRIPTS = other\n",
            ),
            ("path_nfs", "#!/bin/sh\nexit 1"),
            ("other", &other),
        ];
        site.package(
            "toy/1",
            "ConfigureMake",
            &files,
            &format!("options.test = ['check']\nbuild.flaky-tests = [{flaky}]"),
        );
    };
    automake(1, "'path_nfs'");
    site.rbuild("toy-1.toml")
        .exits(1)
        .says("test failed")
        .says("FAIL: other");
    site.rbuild("toy-1.toml --skip-test-step").ok();
    automake(0, "'path_nfs'");
    let ran = site.rbuild("toy-1.toml --rebuild --json").ok();
    assert_eq!(
        ran.package("toy/1")["flaky_tests"],
        serde_json::json!(["path_nfs"])
    );
}

#[test]
fn a_terminal_gets_live_progress() {
    let site = Site::new();
    site.scripted("toy/1", "sleep 0.5", "");
    let ran = site.shell(&format!(
        "TERM=xterm script -qec '{} toy-1.toml' /dev/null",
        env!("CARGO_BIN_EXE_rbuild")
    ));
    ran.ok()
        .says("\x1b[2K")
        .says("toy/1: install")
        .says("module load toy/1");
}
