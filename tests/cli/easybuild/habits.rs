//! EasyBuild's flags, files and configuration.

use super::{CORE, PEERS, corpus};
use crate::site::{Ran, Site};

#[test]
fn try_flags_move_a_recipe_and_its_dependencies() {
    let site = Site::with_toys();
    site.stand_in("prefix", "GCCcore/13.2.0", "");
    site.stand_in("prefix", "GCC/13.2.0", "load(\"GCCcore/13.2.0\")");
    site.stand_in("prefix", "there/1-GCCcore-13.2.0", "");
    site.shell_easyconfig(
        "low-1-GCCcore-12.3.0",
        "echo %(toolchain_version)s > $D/on",
        CORE,
    );
    let rest = format!(
        "{CORE}\nsources = ['toy-%s.tar.gz' % version]\nchecksums = ['{}']\ndependencies = [('low', '1'), ('there', '1')]",
        "0".repeat(64)
    );
    site.easyconfig("app-0.9-GCCcore-12.3.0", "ConfigureMake", &rest);
    let built = site
        .rbuild("app-0.9-GCCcore-12.3.0.eb --try-toolchain GCC,13.2.0 --try-software-version=1.0")
        .ok();
    built
        .says("the sources are not checked")
        .says("module load app/1.0-GCCcore-13.2.0");
    assert_eq!(
        site.read("prefix/software/low/1-GCCcore-13.2.0/on"),
        "13.2.0\n"
    );

    site.bundle("native/1", "");
    assert_eq!(
        site.plan("native-1.toml --try-software-version 2 --try-toolchain GCC,13.2.0"),
        ["GCC/13.2.0", "native/2-GCC-13.2.0"]
    );
}

#[test]
fn try_toolchain_plans_what_easybuild_plans() {
    let site = Site::new();
    for asked in [
        "libpng-1.6.39-GCCcore-12.3.0.eb --try-toolchain GCCcore,13.3.0",
        "GSL-2.7-GCC-12.3.0.eb --try-toolchain foss,2024a",
        "BWA-0.7.17-GCCcore-12.3.0.eb --try-toolchain GCC,13.2.0",
    ] {
        site.assert_same_plan(asked);
    }
}

#[test]
fn tests_can_be_skipped_or_their_failure_recorded() {
    let site = Site::with_toys();
    site.easyconfig(
        "shaky-1",
        "ConfigureMake",
        "sources = ['toy-1.0.tar.gz']\nruntest = 'absent'",
    );
    site.rbuild("shaky-1.eb").exits(1).says("test failed");
    let ignored = site
        .rbuild("shaky-1.eb --ignore-test-failure --json")
        .ok()
        .says("its own tests FAILED");
    assert_eq!(ignored.package("shaky/1")["tests_failed"], true);
    site.rbuild("shaky-1.eb -f --skip-test-step")
        .ok()
        .never_says("FAILED");
}

#[test]
fn cpu_and_gpu_targets_reach_the_build_and_its_identity() {
    let site = Site::with_toys();
    site.shell_easyconfig(
        "tuned-1-GCCcore-12.3.0",
        "echo \"$OPTFLAGS %(cuda_sm_space_sep)s %(amdgcn_cc_semicolon_sep)s\" > $D/for",
        CORE,
    );
    let asked = "tuned-1-GCCcore-12.3.0.eb --cuda-compute-capabilities 8.0,9.0a --amdgcn-capabilities gfx90a,gfx942";
    site.rbuild(&format!("{asked} --optarch Intel:-xAVX;GCC:mtune=generic"))
        .ok();
    assert_eq!(
        site.read("prefix/software/tuned/1-GCCcore-12.3.0/for"),
        "-O2 -ftree-vectorize -mtune=generic sm_80 sm_90a gfx90a;gfx942\n"
    );
    site.rbuild(&format!("{asked} --optarch GENERIC"))
        .ok()
        .says("changed since it was installed: CPU target");
    site.bundle("native/1", "");
    site.rbuild("native-1.toml -x --optarch -mavx2")
        .ok()
        .says("CFLAGS=-O2 -mavx2");
}

#[test]
fn checksums_are_injected_and_replaced_only_by_force() {
    let site = Site::with_toys();
    site.easyconfig(
        "plain-1",
        "ConfigureMake",
        "sources = ['toy-1.0.tar.gz']  # stays\npatches = ['says.patch']\n\nmoduleclass = 'tools'",
    );
    site.write("plain-1.eb", site.read("plain-1.eb").replace('\n', "\r\n"));
    site.recipe(
        "native/1",
        "ConfigureMake",
        &format!(
            "patches = ['says.patch'] # stays\n[[sources]]\nurl = 'file://{}'",
            site.text("toy-1.0.tar.gz")
        ),
    );
    site.rbuild("--inject-checksums plain-1.eb native-1.toml")
        .ok();
    for file in ["plain-1.eb", "native-1.toml"] {
        assert!(
            [
                &site.sha256("toy-1.0.tar.gz"),
                &site.sha256("says.patch"),
                "# stays"
            ]
            .iter()
            .all(|part| site.read(file).contains(part)),
            "{}",
            site.read(file)
        );
    }
    assert!(
        site.read("plain-1.eb")
            .contains("},\r\n]\r\n\r\nmoduleclass")
    );
    site.rbuild("plain-1.eb native-1.toml").ok();

    site.write(
        "says.patch",
        format!("Edited.\n{}", site.read("says.patch")),
    );
    site.rbuild("plain-1.eb --inject-checksums")
        .exits(1)
        .says("--force replaces its checksum");
    site.rbuild("plain-1.eb --inject-checksums --force").ok();
    site.rbuild("plain-1.eb")
        .ok()
        .says("changed since it was installed: patches");
}

#[test]
fn an_easystack_gives_each_entry_its_options() {
    let site = Site::new();
    ["a-1", "b-1", "stack/c-1"]
        .iter()
        .for_each(|file| site.shell_easyconfig(file, "true", ""));
    let entries = "easyconfigs:\n  - a-1\n  - b-1.eb:\n      options:\n        try-software-version: '1.10'\n        hidden: True\n        hide-deps: [x, y]\n  - c-1.eb\n";
    site.write(
        "stack/all.yaml",
        format!("{entries}  - absent-1.eb:\n      options: {{force: true}}\n"),
    );
    site.rbuild("--easystack stack/all.yaml")
        .exits(2)
        .says("no recipe `absent-1.eb`");
    site.write(
        "stack/all.yaml",
        format!("{entries}  - a-1.eb:\n      options: {{from-pr: 123}}\n"),
    );
    site.rbuild("--easystack stack/all.yaml")
        .exits(1)
        .says("--from-pr=123: there is no `eb`");
    assert!(!site.has("prefix/software"));

    site.write("stack/all.yaml", entries);
    assert_eq!(
        site.rbuild("--easystack stack/all.yaml --json")
            .ok()
            .column("module"),
        ["a/1", "b/1.10", "c/1"]
    );
    assert!(site.has_module("b/.1.10") && site.has_module("c/1"));
}

#[test]
fn an_easystack_may_share_options_but_not_grow_without_end() {
    let site = Site::new();
    site.shell_easyconfig("a-1", "true", "");
    let shared = "- a-1.eb: {options: *same}\n".repeat(200);
    site.write(
        "s.yaml",
        format!("easyconfigs:\n- a-1.eb: {{options: &same {{hidden: True}}}}\n{shared}"),
    );
    site.rbuild("--easystack s.yaml -D").ok().says("a/");
    site.write("s.yaml", "# é\neasyconfigs:\n  - a\n b: c\n");
    site.rbuild("--easystack s.yaml -D")
        .exits(2)
        .says("s.yaml:4:2");
    let aliases = "- *a\n".repeat(20_000);
    let deep = format!(" {}{}", "[".repeat(100), "]".repeat(100));
    let wide = format!("\n- &a [{}]\n{aliases}", "x,".repeat(100_000));
    let long = format!("\n- &a {}\n{aliases}", "x".repeat(500_000));
    for entries in [deep, wide, long] {
        site.write("s.yaml", format!("easyconfigs:{entries}"));
        site.rbuild("--easystack s.yaml -D")
            .exits(2)
            .says("with its aliases written out");
    }
}

#[test]
fn each_flag_of_eb_is_taken_or_answered() {
    let site = Site::new();
    let help = site.eb("--help").ok().stdout;
    let flags = help
        .lines()
        .filter(|line| line.starts_with("    -"))
        .filter_map(|line| line.split([' ', '=']).find(|word| word.starts_with("--")));
    let flags: Vec<&str> = flags.collect();
    let unanswered: Vec<_> = flags
        .iter()
        .filter(|flag| {
            site.rbuild(&format!("{flag} --help"))
                .stderr
                .contains("unexpected argument")
        })
        .collect();
    assert!(flags.len() > 250 && unanswered.is_empty(), "{unanswered:?}");
    site.rbuild("a.eb --dep-graph=a.dot")
        .exits(2)
        .says("rbuild graph --dot");
}

#[test]
fn config_shows_each_origin_and_imports_easybuilds() {
    let site = Site::new();
    let config = "# ours\n[basic]\nrobot-paths = /opt:%(DEFAULT_ROBOT_PATHS)s\n[config]\nprefix: /apps  # shared\nmodule-naming-scheme=HierarchicalMNS\nsubdir-modules = mods\n\
        [override]\noptarch = Intel:-xAVX;GCC:-mavx\nfilter-deps = binutils,\n  CMake\nuse-ccache = True\n";
    site.write("home/.config/easybuild/config.cfg", config);
    let mut import = site.rbuild_command("config --import-easybuild --write");
    import
        .env("PATH", format!("{PEERS}/easybuild/bin"))
        .env("EASYBUILD_PARALLEL", "7")
        .env("EASYBUILD_MODULE_SYNTAX", "Tcl");
    Ran::of(&mut import).ok().says("# use-ccache = True");
    Ran::of(&mut import).exits(2).says("exists");

    let shown = Ran::of(
        site.rbuild_command("config --json --offline")
            .env_remove("RBUILD_PREFIX"),
    )
    .ok()
    .json();
    let setting = |name: &str| {
        let found = shown["settings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|setting| setting["name"] == name)
            .unwrap();
        format!(
            "{} {}",
            found["value"],
            found["origin"]
                .as_str()
                .unwrap()
                .replace(&site.text("home"), "~")
        )
    };
    let saved = "~/.config/rbuild/config.toml";
    assert_eq!(
        setting("robot-paths"),
        format!(
            r#"["/opt","{}"] {saved}"#,
            std::fs::canonicalize(corpus()).unwrap().display()
        )
    );
    assert_eq!(
        setting("optarch"),
        format!(r#""Intel:-xAVX;GCC:-mavx" {saved}"#)
    );
    assert_eq!(
        setting("filter-deps"),
        format!(r#"["binutils","CMake"] {saved}"#)
    );
    assert_eq!(setting("module-syntax"), format!(r#""tcl" {saved}"#));
    assert_eq!(
        setting("installpath-modules"),
        format!(r#""/apps/mods" {saved}"#)
    );
    assert_eq!(setting("buildpath"), r#""/apps/build" default"#);
    assert_eq!(setting("parallel"), "2 RBUILD_PARALLEL");
    assert_eq!(setting("offline"), "true --offline");
}
