//! `multi_deps`, and rounds with build dependencies of their own.

use super::PEERS;
use crate::site::Site;

const BOTH: &str = "multi_deps = {'Perl': ['5.36.0', '5.38.2']}";

/// `toy` leaves a file named after the Perl of each build. Each Perl has a program that prints its version.
fn site_with_toy(rest: &str) -> Site {
    let site = Site::new();
    for version in ["5.36.0", "5.38.2"] {
        let program = format!(
            "mkdir $D/bin; echo echo {version} > $D/bin/own-perl; chmod +x $D/bin/own-perl"
        );
        site.shell_easyconfig(&format!("Perl-{version}"), &program, "");
    }
    let install = "install_cmd = 'mkdir -p %(installdir)s/lib && own-perl > %(installdir)s/lib/%(perlshortver)s'";
    let paths = "sanity_check_paths = {'files': ['lib/%(perlshortver)s'], 'dirs': []}";
    site.write("empty", "");
    site.easyconfig(
        "toy-1",
        "Binary",
        &format!("sources = ['empty']\n{install}\n{paths}\n{rest}"),
    );
    site
}

#[test]
fn each_set_is_built_and_checked_and_the_module_loads_the_first_unless_another_is_loaded() {
    for syntax in ["lua", "tcl"] {
        let check =
            "sanity_check_commands = ['grep -x $(own-perl) $EBROOTTOY/lib/%(perlshortver)s']";
        let site = site_with_toy(&format!("{BOTH}\n{check}"));
        site.rbuild("toy-1.eb -x")
            .ok()
            .says("load Perl/5.36.0")
            .says("lib/5.38");
        let built = site
            .rbuild(&format!("toy-1.eb --json --module-syntax {syntax}"))
            .ok();
        assert!(
            built
                .checks("toy/1", "pass")
                .iter()
                .any(|name| name.ends_with(" with Perl/5.38.2"))
        );
        assert_eq!(site.read("prefix/software/toy/1/lib/5.36"), "5.36.0\n");
        assert_eq!(site.read("prefix/software/toy/1/lib/5.38"), "5.38.2\n");

        site.lmod("module load toy && own-perl").says("5.36.0");
        site.lmod("module load toy && module unload toy && ! command -v own-perl")
            .ok();
        site.lmod("module load Perl/5.38.2 toy && module unload toy && own-perl")
            .says("5.38.2");

        site.rbuild("uninstall Perl/5.38.2").exits(2).says("toy/1");

        let check = format!("toy-1.eb --sanity-check-only --module-syntax {syntax}");
        site.rbuild(&check).ok().never_says("stale");
        site.write("prefix/software/toy/1/lib/5.38", "other\n");
        site.rbuild(&check).exits(1).says("with Perl/5.38.2");
    }
}

#[test]
fn a_fault_with_a_later_set_installs_nothing_and_the_next_run_builds_all_sets() {
    let site = site_with_toy(BOTH);
    let gate = format!(
        "'test $(own-perl) = 5.36.0 -o -e {} && mkdir",
        site.text("go")
    );
    site.edit("toy-1.eb", "'mkdir", &gate);
    site.rbuild("toy-1.eb")
        .exits(1)
        .says("install with Perl/5.38.2 failed");
    assert!(!site.has_module("toy/1"));
    site.write("go", "");
    site.rbuild("toy-1.eb").ok();
    assert!(
        site.has("prefix/software/toy/1/lib/5.36") && site.has("prefix/software/toy/1/lib/5.38")
    );
}

#[test]
fn a_dependent_gets_the_first_set_unless_it_has_another() {
    let site = site_with_toy(BOTH);
    for (name, more, seen) in [
        ("plain", "", "5.36.0\n"),
        ("newer", "('Perl', '5.38.2')", "5.38.2\n"),
    ] {
        let rest = format!("dependencies = [{more}][:1] + [('toy', '1')]");
        site.shell_easyconfig(&format!("{name}-1"), "own-perl > $D/seen", &rest);
        site.rbuild(&format!("{name}-1.eb")).ok();
        assert_eq!(site.read(&format!("prefix/software/{name}/1/seen")), seen);
    }
}

#[test]
fn the_module_loads_no_set_if_told_so_and_a_conversion_keeps_the_sets() {
    let site = site_with_toy(&format!("{BOTH}\nmulti_deps_load_default = False"));
    site.write("toy-1.toml", site.rbuild("convert toy-1.eb").ok().stdout);
    site.rbuild("toy-1.toml").ok();
    assert!(site.has("prefix/software/toy/1/lib/5.38"));
    site.lmod("module load toy && ! command -v own-perl").ok();
}

#[test]
fn lists_of_build_dependencies_go_in_pairs_with_lists_of_options() {
    let site = site_with_toy("builddependencies = [[('Perl', '5.36.0')], [('Perl', '5.38.2')]]");
    site.edit(
        "toy-1.eb",
        "sources =",
        "installopts = ['-a', '-b']\nsources =",
    );
    site.edit(
        "toy-1.eb",
        "own-perl > %(installdir)s/lib/%(perlshortver)s",
        "echo >> %(installdir)s/lib/%(perlshortver)s $(own-perl)",
    );
    site.rbuild("toy-1.eb").ok();
    assert_eq!(
        site.shell("cat prefix/software/toy/1/lib/*").stdout,
        "5.36.0 -a\n5.38.2 -b\n"
    );
    site.lmod("module load toy && ! command -v own-perl").ok();
}

#[test]
fn lists_of_unequal_length_are_refused() {
    let site = site_with_toy("multi_deps = {'Perl': ['5.36.0', '5.38.2'], 'R': ['4']}");
    site.rbuild("toy-1.eb")
        .exits(2)
        .says("the same number of versions");
}

#[test]
fn a_python_package_for_two_pythons_gets_the_module_that_easybuild_writes() {
    let site = Site::with_language_toys();
    // One interpreter stands in for both, and learns of the variable as EasyBuild's Pythons do.
    let customize = "import os, site\nfor p in os.environ.get('EBPYTHONPREFIXES', '').split(':'):\n site.addsitedir(p + '/lib/python3.11/site-packages')\n";
    site.write("customize/sitecustomize.py", customize);
    for (tree, version) in ["prefix", "peer"]
        .into_iter()
        .flat_map(|tree| [(tree, "3.11.2"), (tree, "3.11.3")])
    {
        let root = format!("{PEERS}/easybuild");
        let path = site.text("customize");
        let module = format!(
            "setenv('EBROOTPYTHON', '{root}')\nsetenv('EBVERSIONPYTHON', '{version}')\nprepend_path('PATH', '{root}/bin')\nprepend_path('PYTHONPATH', '{path}')\n"
        );
        site.write(&format!("{tree}/modules/all/Python/{version}.lua"), module);
    }
    let rest = "multi_deps = {'Python': ['3.11.3', '3.11.2']}\nsanity_pip_check = False\nsources = ['eel-1.tar.gz']";
    site.easyconfig("eel-1", "PythonPackage", rest);
    site.rbuild("eel-1.eb").ok();
    site.eb(&format!("eel-1.eb --prefix {}", site.text("peer")))
        .ok();
    site.assert_same_install("eel/1");
    site.lmod("module load eel && eel && echo $EBVERSIONPYTHON")
        .says("I am eel")
        .says("3.11.3");
}
