//! `sync` beside other stacks, other host groups, and what was done to the tree by hand.

use crate::site::Site;
use crate::syncing::{SYNC, diff, site_with_stack, toy};

#[test]
fn only_its_name_makes_another_checkout_the_same_stack() {
    let site = site_with_stack("");
    site.rbuild(SYNC).ok();
    site.shell("mkdir clone; cp *.toml clone; echo \"recipes = ['app']\" > clone/site.toml")
        .ok();
    site.rbuild("sync clone/site.toml --prune")
        .ok()
        .says("if it is the same stack");
    assert!(site.has_module("apart/1"));

    site.shell("echo \"name = 'ours'\" >> site.toml; mv clone/site.toml other.toml; echo \"name = 'ours'\" >> other.toml").ok();
    site.rbuild(SYNC).ok();
    site.rbuild("sync other.toml --prune")
        .ok()
        .says("- apart/1");
    assert!(!site.has_module("apart/1"));
}

#[test]
fn a_moved_stack_finds_its_installs_by_the_printed_name() {
    let site = site_with_stack("");
    site.rbuild(SYNC).ok();
    site.shell("rm site.toml").ok();
    site.write("new.toml", "recipes = ['app']");
    let warned = site.rbuild("sync new.toml -D").ok().stderr;
    let line = warned
        .split('`')
        .find(|part| part.starts_with("name ="))
        .unwrap();
    site.write("new.toml", format!("recipes = ['app']\n{line}"));
    site.rbuild("sync new.toml --prune").ok().says("- apart/1");
}

#[test]
fn two_stacks_hear_of_each_other_where_they_disagree() {
    let site = site_with_stack("defaults = ['low/1.0']");
    site.rbuild(SYNC).ok();
    toy(&site, "low/2", "new", "");
    site.write("two.toml", "recipes = ['mid', 'low@2']");
    site.rbuild("sync two.toml -D")
        .ok()
        .says("site.toml has it too");
    site.write("two.toml", "recipes = ['low@2']\ndefaults = ['low']");
    site.rbuild("sync two.toml")
        .exits(2)
        .says("site.toml makes it low/1.0");
}

#[test]
fn a_build_dependency_reaches_its_users_also_after_it_was_cleaned_away() {
    let site = site_with_stack("");
    toy(&site, "apart/1", "", "build-dependencies.header = '*'");
    toy(&site, "header/1", "old", "");
    let after_locking = || {
        site.rbuild("lock site.toml --update").ok();
        let shown = diff(&site, "");
        site.rbuild(SYNC).ok();
        site.rbuild(&format!("{SYNC} --check")).ok();
        shown
    };
    after_locking();
    site.rbuild("clean --unused").ok();
    assert_eq!(diff(&site, ""), "");
    toy(&site, "header/1", "mended", "");
    assert_eq!(
        after_locking(),
        "+ header/1\n! apart/1 changed: build dependency header"
    );
    toy(&site, "header/2", "new", "");
    assert!(
        after_locking().contains("! apart/1 is to be built with header/2 in place of header/1")
    );
}

#[test]
fn a_host_group_never_stands_on_anothers_modules() {
    let site = site_with_stack("");
    site.configure("[host-groups.a]\n[host-groups.b]");
    site.rbuild("app --host-group a").ok();
    let mut command = site.rbuild_command("app --host-group b");
    crate::site::Ran::of(command.env("MODULEPATH", site.path("prefix/a/modules/all"))).ok();
    assert!(site.has("prefix/b/software/low/1.0"));
}

#[test]
fn flags_that_go_against_the_lock_do_not_outlive_a_sync() {
    let site = site_with_stack("");
    site.write(
        "app-1.eb",
        "easyblock = 'Bundle'\nname = 'app'\nversion = '1'\nhomepage = description = 'none'\ntoolchain = SYSTEM\n\
         dependencies = [('low', '1.0')]\nconfigopts = 'own'\npostinstallcmds = ['touch %(installdir)s/own']\n",
    );
    site.shell("rm app-1.toml; echo \"recipes = ['app-1.eb']\" > site.toml")
        .ok();
    site.rbuild("lock site.toml").ok();
    site.rbuild(SYNC).ok();
    for flag in ["--try-amend postinstallcmds=true,true", "--filter-deps low"] {
        site.rbuild(&format!("app-1.eb --rebuild {flag}")).ok();
        site.rbuild("--stack site.toml --locked").exits(2);
        site.rbuild(SYNC).ok().says("! app/1");
        site.rbuild(&format!("{SYNC} --check")).ok();
        site.lmod("module load app; low; ls $EBROOTAPP/own").ok();
    }
}

#[test]
fn cells_of_one_tree_have_to_agree() {
    let site = site_with_stack("matrix.variant = ['plain']");
    toy(&site, "low/2", "new", "");
    let needs = "dependencies = { mid = '*', low = '*' }\nvariants.old.dependencies.low = '1.0'";
    toy(&site, "app/1", "", needs);
    site.write(
        "site.toml",
        "recipes = ['app']\nmatrix.variant = ['plain', 'old']",
    );
    site.rbuild("lock site.toml --update")
        .exits(2)
        .says("two cells need")
        .says("on low/2");
    site.rbuild("lock site.toml --try-toolchain GCC,1")
        .exits(2)
        .says("--try flags");
}

#[test]
fn what_is_to_be_pruned_does_not_block_an_upgrade() {
    let site = site_with_stack("");
    toy(
        &site,
        "app/1",
        "old",
        "dependencies = { mid = '*', low = '1.0' }",
    );
    site.rbuild("lock site.toml").ok();
    site.rbuild(SYNC).ok();
    toy(&site, "low/2", "new", "");
    toy(
        &site,
        "app/2",
        "new",
        "dependencies = { mid = '*', low = '2' }",
    );
    site.rbuild("lock site.toml --update").ok();
    site.rbuild(SYNC)
        .exits(2)
        .says("app/1 has left the stack")
        .says("--prune");
    site.rbuild(&format!("{SYNC} --prune")).ok();
    assert_eq!(
        site.lmod("module load app; app; low").ok().stdout,
        "app/2 new\nlow/2 new\n"
    );
    assert!(!site.has_module("app/1"));
}

#[test]
fn a_failed_sync_publishes_no_new_release() {
    let site = site_with_stack("");
    site.rbuild(SYNC).ok();
    toy(&site, "apart/2", "new", "");
    toy(
        &site,
        "bad/1",
        "",
        "dependencies.apart = '2'\nsanity.commands = ['false']",
    );
    site.edit("site.toml", "'apart'", "'apart@1', 'bad'");
    site.rbuild("lock site.toml").ok();
    for _ in 0..2 {
        site.rbuild(SYNC).exits(1);
        assert_eq!(
            site.lmod("module load apart; apart").ok().stdout,
            "apart/1 old\n"
        );
    }
}

#[test]
fn a_dependency_that_the_stack_comes_to_name_is_not_unused_and_gets_its_licence() {
    let site = site_with_stack("");
    site.rbuild(SYNC).ok();
    toy(&site, "low/1.0", "old", "licence = 'Zlib'");
    site.write("site.toml", "recipes = ['low']");
    site.rbuild("lock site.toml").ok();
    site.rbuild(&format!("{SYNC} --prune")).ok();
    site.rbuild("clean --unused").ok();
    site.rbuild(&format!("{SYNC} --check")).ok();
    site.rbuild("report --format sbom").ok().says("Zlib");
}

#[test]
fn hiding_leaves_the_default_alone_in_every_view() {
    for syntax in ["lua", "tcl"] {
        let site = Site::new();
        site.configure(&format!("module-syntax = '{syntax}'"));
        for version in 1..=3 {
            toy(&site, &format!("app/{version}"), "", "");
        }
        site.write(
            "site.toml",
            "recipes = ['app@1', 'app@2', 'app@3']\ndefaults = ['app/1']\nhidden = ['app/2']",
        );
        site.rbuild(SYNC).ok();
        for view in ["all", "base"] {
            let ran = site.lmod(&format!(
                "MODULEPATH=$PWD/prefix/modules/{view}; module -t avail; module load app; app"
            ));
            assert_eq!(ran.ok().says("app/3").never_says("app/2").stdout, "app/1\n");
        }
    }
}

#[test]
fn hiding_in_a_hierarchy_keeps_to_one_level() {
    let site = site_with_stack("");
    site.configure("module-naming-scheme = 'hierarchical'");
    site.bundle(
        "GCC/1",
        "moduleclass = 'compiler'\nmodule.env.CC = '/usr/bin/gcc'",
    );
    site.write(
        "site.toml",
        "recipes = ['apart']\nhidden = ['apart/1']\nmatrix.toolchain = ['system', 'GCC/1']",
    );
    site.rbuild("lock site.toml").ok();
    site.rbuild(SYNC).ok();
    let core = "MODULEPATH=$PWD/prefix/modules/all/Core";
    site.lmod(&format!("{core}; module -t avail"))
        .ok()
        .never_says("apart");
    site.lmod(&format!("{core}; module load GCC apart; echo $EBROOTAPART"))
        .ok()
        .says("apart/1-GCC-1");
}
