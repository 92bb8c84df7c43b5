//! `-x` shows the commands that the build runs, and in their order.

use crate::site::Site;

const SETS: &str = "multi_deps = {'Perl': ['5.36.0', '5.38.2']}";
const SOURCE: &str = "'sources': ['toy-1.0.tar.gz']";

/// The rest of each easyconfig has extensions that name their set, and a post-install command.
fn site_with(easyblock: &str, lines: &str) -> Site {
    let site = Site::new();
    for version in ["5.36.0", "5.38.2"] {
        site.shell_easyconfig(&format!("Perl-{version}"), "touch $D/perl", "");
    }
    site.write("toy-1.0/configure", "#!/bin/sh\n");
    site.write("toy-1.0/Makefile", "all check install:\n\ttrue\n");
    site.shell("chmod +x toy-1.0/configure && tar czf toy-1.0.tar.gz toy-1.0")
        .ok();
    let extension = |name| {
        format!(
            "('{name}', '1.0', {{{SOURCE}, 'easyblock': 'ConfigureMake', 'configopts': '', 'modulename': False, \
             'buildopts': '{name}=%(perlshortver)s', 'postinstallcmds': ['echo after {name}']}})"
        )
    };
    let rest = format!(
        "{SETS}\n{lines}\nexts_list = [{}, {}]\n\
         postinstallcmds = ['cd %(installdir)s; mkdir bin lib; touch bin/a lib/a post-%(perlshortver)s']\n\
         sanity_check_paths = {{'files': ['post-5.38'], 'dirs': []}}",
        extension("first"),
        extension("second"),
    );
    site.easyconfig("toy-1.0", easyblock, &rest);
    site
}

/// Returns the commands, once it has found that the two lists agree.
#[track_caller]
fn shown_and_run(site: &Site, flags: &str) -> String {
    let plan = site
        .rbuild(&format!("toy-1.0.eb -x --json {flags}"))
        .ok()
        .json();
    let package = plan["packages"].as_array().unwrap().last().unwrap();
    let shown: Vec<&str> = (package["steps"].as_array().unwrap().iter())
        .filter(|section| {
            ["configure", "build", "test", "install"].contains(&section["step"].as_str().unwrap())
        })
        .flat_map(|section| section["commands"].as_array().unwrap())
        .map(|command| command.as_str().unwrap())
        .collect();

    site.rbuild(&format!("toy-1.0.eb {flags}")).ok();
    let log = site.read("prefix/software/toy/1.0/.rbuild/build.log");
    let run: Vec<&str> = (log.lines().filter_map(|line| line.strip_prefix("$ ")))
        .filter(|command| !command.starts_with("unpack "))
        .collect();
    assert_eq!(shown, run);
    run.join("\n")
}

// EasyBuild's format cannot have rounds and components in one easyconfig, so each has a test.
#[test]
fn with_sets_rounds_and_extensions() {
    let rounds = "sources = ['toy-1.0.tar.gz']\nconfigopts = ['--one', '--two', '--three']\nruntest = 'check'";
    let commands = shown_and_run(&site_with("ConfigureMake", rounds), "");
    for (text, times) in [
        ("--three", 2),
        ("second=5.36", 1),
        ("second=5.38", 1),
        ("post-5.36", 0),
        ("post-5.38", 1),
    ] {
        assert_eq!(
            commands.matches(text).count(),
            times,
            "{text} in\n{commands}"
        );
    }
    assert!(commands.contains("check"));

    let without_tests = shown_and_run(&site_with("ConfigureMake", rounds), "--skip-test-step");
    assert!(!without_tests.contains("check"));
}

#[test]
fn with_sets_components_and_extensions() {
    let component = |name| {
        format!("('{name}', '1.0', {{{SOURCE}, 'start_dir': 'toy-1.0', 'configopts': '--{name}'}})")
    };
    let lines = format!(
        "default_easyblock = 'ConfigureMake'\ncomponents = [{}, {}]",
        component("lower"),
        component("upper")
    );
    let commands = shown_and_run(&site_with("Bundle", &lines), "");
    for (text, times) in [
        ("--lower", 2),
        ("--upper", 2),
        ("after first", 2),
        ("post-5.38", 1),
    ] {
        assert_eq!(
            commands.matches(text).count(),
            times,
            "{text} in\n{commands}"
        );
    }
}

/// A package with one round and one set, which `--skip` and a resume can go on from.
fn site_with_extensions(names: &[&str]) -> Site {
    let site = Site::new();
    site.write(
        "toy-1.0/configure",
        "#!/bin/sh\necho \"P = ${1#--prefix=}\" > config.mk\n",
    );
    site.write(
        "toy-1.0/Makefile",
        format!(
            "include config.mk\nall:\n\ttest ! -e {}/stop-$(NAME)\ncheck:\n\ttrue\n\
             install:\n\tmkdir -p $(P)/bin $(P)/lib; touch $(P)/bin/a $(P)/lib/a\n",
            site.text("")
        ),
    );
    site.shell("chmod +x toy-1.0/configure && tar czf toy-1.0.tar.gz toy-1.0")
        .ok();
    list_extensions(&site, names);
    site
}

fn list_extensions(site: &Site, names: &[&str]) {
    let entry = |name| {
        format!(
            "('{name}', '1.0', {{{SOURCE}, 'easyblock': 'ConfigureMake', 'modulename': False, 'buildopts': 'NAME={name}'}}),"
        )
    };
    let list = String::from_iter(names.iter().map(entry));
    site.easyconfig(
        "toy-1.0",
        "ConfigureMake",
        &format!("sources = ['toy-1.0.tar.gz']\nruntest = 'check'\nexts_list = [{list}]"),
    );
}

fn has_skipped_tests(site: &Site) -> bool {
    let receipt = site.read("prefix/software/toy/1.0/.rbuild/receipt.json");
    serde_json::from_str::<serde_json::Value>(&receipt).unwrap()["tests_skipped"] == true
}

#[test]
fn skip_shows_only_the_new_extension_and_remembers_skipped_tests() {
    let site = site_with_extensions(&["first"]);
    site.rbuild("toy-1.0.eb --skip-test-step").ok();
    list_extensions(&site, &["first", "second"]);
    let commands = shown_and_run(&site, "--skip");
    assert!(
        commands.contains("NAME=second") && !commands.contains("NAME=first"),
        "{commands}"
    );
    assert!(has_skipped_tests(&site));
}

#[test]
fn a_resume_remembers_that_what_it_keeps_was_never_tested() {
    let site = site_with_extensions(&["first", "second"]);
    site.write("stop-second", "");
    site.rbuild("toy-1.0.eb --skip-test-step").exits(1);
    site.shell("rm stop-second").ok();
    site.rbuild("toy-1.0.eb")
        .ok()
        .says("1 of its 2 extensions are kept");
    assert!(has_skipped_tests(&site));

    site.rbuild("toy-1.0.eb --rebuild").ok();
    assert!(!has_skipped_tests(&site));
}
