//! `exts_list`: in parallel, in order, and only once.

use super::PYTHON;
use crate::site::Site;

/// Each entry is a name, and shell text to run before its install. `runs` counts those.
fn bundle(site: &Site, extensions: &[(&str, &str)]) {
    let entry = |(name, before): &(&str, &str)| {
        let runs = site.text("runs");
        format!("('{name}', '1', {{'preinstallopts': \"echo {name} >> {runs}; {before} \"}}),")
    };
    let listed: String = extensions.iter().map(entry).collect();
    let rest = format!("{PYTHON}\nsanity_pip_check = False\nexts_list = [{listed}]");
    site.easyconfig("zoo-1", "PythonBundle", &rest);
}

fn take_runs(site: &Site) -> Vec<String> {
    let runs = site.shell("touch runs && sort runs && rm runs").ok().stdout;
    runs.lines().map(String::from).collect()
}

#[test]
fn independent_extensions_run_at_once_and_a_dependent_one_waits() {
    let site = Site::with_language_toys();
    let meet = |mine, other| format!("touch {} && {} &&", site.text(mine), site.gate(other));
    let first = meet("one", "two");
    let second = meet("two", "one");
    bundle(
        &site,
        &[("eel", &first), ("Cat_Fish", ""), ("bee", &second)],
    );
    let built = site
        .rbuild("zoo-1.eb --json")
        .ok()
        .never_says("tried again");
    assert!(
        built
            .checks("zoo/1", "pass")
            .contains(&"command.import cat_fish".into())
    );
    site.lmod("module load zoo && cat_fish && echo $EBEXTSLISTZOO")
        .says("I am cat_fish")
        .says("eel-1,cat-fish-1,bee-1");
    site.lmod("module spider bee/1").says("zoo/1");
}

#[test]
fn one_that_starts_too_early_is_tried_again_in_its_turn() {
    let site = Site::with_language_toys();
    let waits = format!("{} &&", site.gate("tried"));
    // The name is split, so that nothing tells of the need.
    let needs = format!(
        "python -c 'import e'el || {{ touch {}; exit 1; }};",
        site.text("tried")
    );
    bundle(&site, &[("eel", &waits), ("bee", &needs)]);
    site.rbuild("zoo-1.eb")
        .ok()
        .says("bee 1 failed beside other extensions");
    assert_eq!(take_runs(&site), ["bee", "bee", "eel"]);
}

#[test]
fn a_rerun_adds_only_the_missing_extensions() {
    let site = Site::with_language_toys();
    bundle(&site, &[("eel", ""), ("Cat_Fish", "false &&")]);
    site.rbuild("zoo-1.eb")
        .exits(1)
        .says("install of Cat_Fish 1 failed");
    assert!(!site.has_module("zoo/1") && !site.has("prefix/software/zoo/1"));
    assert_eq!(take_runs(&site), ["Cat_Fish", "eel"]);

    bundle(&site, &[("eel", ""), ("Cat_Fish", "")]);
    site.rbuild("zoo-1.eb")
        .ok()
        .says("1 of its 2 extensions are kept");
    assert_eq!(take_runs(&site), ["Cat_Fish"]);

    bundle(&site, &[("eel", ""), ("bee", "false &&"), ("Cat_Fish", "")]);
    site.rbuild("zoo-1.eb")
        .ok()
        .says("extension bee 1")
        .says("zoo-1.eb --skip");
    site.rbuild("zoo-1.eb --skip").exits(1);
    site.rbuild("zoo-1.eb --sanity-check-only --json")
        .says("command.import bee");
    site.lmod("module load zoo && cat_fish && ! command -v bee")
        .ok();

    bundle(&site, &[("eel", ""), ("bee", ""), ("Cat_Fish", "")]);
    site.rbuild("zoo-1.eb --skip").ok();
    assert_eq!(take_runs(&site), ["bee", "bee"]);
    site.lmod("module load zoo && eel && bee && cat_fish").ok();
    site.rbuild("zoo-1.eb --sanity-check-only")
        .ok()
        .never_says("stale");

    bundle(&site, &[("bee", "")]);
    site.rbuild("zoo-1.eb")
        .ok()
        .says("extension eel 1")
        .says("zoo-1.eb --rebuild");
    site.rbuild("zoo-1.eb --skip")
        .ok()
        .says("--skip builds all of it");
    site.lmod("module load zoo && bee && ! command -v eel").ok();
}

#[test]
fn a_failed_check_keeps_the_package_and_its_extensions_for_the_next_run() {
    let site = Site::with_language_toys();
    let write = |extensions: &str| {
        let of_site = format!(
            "install_cmd = 'echo own >> {} && touch %(installdir)s/own'",
            site.text("runs")
        );
        let checks = "sanity_check_paths = {'files': ['own', 'bin/bee'], 'dirs': []}";
        let rest = format!(
            "{PYTHON}\n{of_site}\n{checks}\nexts_defaultclass = 'PythonPackage'\nexts_list = [{extensions}]"
        );
        site.easyconfig("host-1", "Binary", &rest);
    };
    write("('eel', '1')");
    site.rbuild("host-1.eb").exits(1).says("bin/bee");
    write("('eel', '1'), ('bee', '1')");
    site.rbuild("host-1.eb")
        .ok()
        .says("1 of its 2 extensions are kept");
    assert_eq!(take_runs(&site), ["own"]);
    site.lmod("module load host && eel && bee").ok();
}

#[test]
fn an_extension_that_cannot_be_loaded_keeps_the_module_away() {
    let site = Site::with_language_toys();
    let listed = "exts_list = [('eel', '1', {'modulename': ['eel', 'heel']})]";
    site.easyconfig(
        "zoo-1",
        "PythonBundle",
        &format!("{PYTHON}\n{listed}\nsanity_check_commands = ['true']"),
    );
    site.rbuild("zoo-1.eb").exits(1).says("command.import heel");
    assert!(!site.has_module("zoo/1"));
}

/// Writes a bundle of R packages. Each entry may name `local_long`, which expands to some 50 KiB.
fn r_bundle(site: &Site, entries: impl Iterator<Item = String>) {
    let long = "local_long = {'installopts': '%(name)s' * 1000}";
    let listed = String::from_iter(entries);
    let rest = format!("{long}\nexts_defaultclass = 'RPackage'\nexts_list = [{listed}]");
    site.easyconfig("zoo-1", "Bundle", &rest);
}

#[test]
fn hundreds_of_extensions_keep_their_order_and_the_first_fault_is_named() {
    let site = Site::new();
    let entry = |n: usize| format!("('e{n}', '1'),");
    r_bundle(&site, (0..500).map(entry));
    let converted = site.rbuild("convert zoo-1.eb").ok().stdout;
    let place = |n: usize| converted.find(&format!("name = \"e{n}\"")).unwrap();
    assert!((0..500).map(place).is_sorted());

    let faulty = |n: usize| match n {
        200 | 480 => format!("('e{n}', '1', {{'patches': {n}}}),"),
        _ => entry(n),
    };
    r_bundle(&site, (0..500).map(faulty));
    site.rbuild("show zoo-1.eb")
        .exits(2)
        .says("`patches` has 200 where a list belongs");
}

#[test]
fn the_limit_on_templates_holds_for_all_extensions_together() {
    let site = Site::new();
    let entry = |n: usize| format!("('e{n:032}', '1', local_long),");
    r_bundle(&site, (0..100).map(entry));
    site.rbuild("show zoo-1.eb").ok();
    r_bundle(&site, (0..200).map(entry));
    site.rbuild("show zoo-1.eb")
        .exits(2)
        .says("more than the limit of 8 MiB");
}

#[test]
fn a_dry_run_sees_the_one_extension_that_differs() {
    let site = Site::new();
    let ordinary = |number| {
        format!(
            "('e{number}', '1', {{'checksums': ['{}']}}),",
            "a".repeat(64)
        )
    };
    let bundle = |more: &str| {
        format!(
            "easyblock = 'Bundle'\nname = 'many'\nversion = '1'\nhomepage = description = 'none'\ntoolchain = SYSTEM
exts_defaultclass = 'RPackage'\nexts_list = [{}{more}]\n",
            String::from_iter((0..5).map(ordinary))
        )
    };
    site.write(
        "many-1.eb",
        bundle("('odd', '1', {'easyblock': 'NoSuchBlock'})"),
    );
    site.rbuild("many-1.eb -D --json").says("NoSuchBlock");
    site.write("many-1.eb", bundle(""));
    site.rbuild("many-1.eb -D --json")
        .ok()
        .never_says("NoSuchBlock");
    site.rbuild("many-1.eb -x").ok().says("e4");
}
