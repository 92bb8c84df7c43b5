//! All that can change a build makes its install stale, and keeps a cache entry from being used.

use crate::site::{Ran, Site};

fn stale(ran: Ran) -> Vec<String> {
    let plan = ran.ok().json();
    let names = plan["packages"].as_array().unwrap().last().unwrap()["stale"]
        .as_array()
        .unwrap();
    names
        .iter()
        .map(|name| name.as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_external_that_moves_or_sets_other_variables_makes_an_install_stale() {
    let site = Site::new();
    site.shell("mkdir one two").ok();
    let declare = |folder: &str, compiler: &str| {
        let keys = format!(
            "prefix = '{}', env = {{ MPICC = '{compiler}' }}",
            site.text(folder)
        );
        site.configure(&format!(
            "externals.X = {{ version = '1', {keys} }}\nexternals.tool = {{ version = '1', prefix = '/usr' }}"
        ));
    };
    declare("one", "cc");
    site.bundle(
        "app/1",
        "dependencies.X = '1'\nbuild-dependencies.tool = '1'",
    );
    site.rbuild("app-1.toml").ok();
    assert!(stale(site.rbuild("app-1.toml -D --json")).is_empty());
    for (folder, compiler) in [("two", "cc"), ("one", "other")] {
        declare(folder, compiler);
        assert_eq!(stale(site.rbuild("app-1.toml -D --json")), ["external X"]);
    }
}

#[test]
fn a_kept_variable_counts_for_installs_and_caches_unless_it_is_incidental() {
    let site = Site::new();
    let key = site.rbuild("cache keygen key").ok().stdout;
    site.configure(&format!(
        "keep-env = ['CPPFLAGS', 'https_proxy', 'API_TOKEN']\nsigning-key = '{}'\ntrusted-keys = ['{}']",
        site.text("key"),
        key.trim()
    ));
    site.scripted("app/1", "echo $CPPFLAGS > {{ stagedir }}/flags", "");
    let run = |args: &str, flags: &str, rest: &str| {
        let variables = [
            ("CPPFLAGS", flags),
            ("https_proxy", rest),
            ("API_TOKEN", rest),
        ];
        Ran::of(site.rbuild_command(args).envs(variables))
    };
    run("app-1.toml", "-DA", "first").ok();
    run("cache push --to cache", "-DA", "first").ok();
    assert!(stale(run("app-1.toml -D --json", "-DA", "second")).is_empty());
    assert_eq!(
        stale(run("app-1.toml -D --json", "-DB", "first")),
        ["variable CPPFLAGS"]
    );
    assert_eq!(
        stale(site.rbuild("app-1.toml -D --json")),
        ["variable CPPFLAGS"]
    );

    let elsewhere = format!(
        "app-1.toml --prefix other --binary-caches {}",
        site.text("cache")
    );
    run(&format!("{elsewhere} -D"), "-DA", "second")
        .ok()
        .says("restore");
    run(&elsewhere, "-DB", "first").ok();
    assert_eq!(site.read("other/software/app/1/flags"), "-DB\n");
}

#[test]
fn the_prepare_commands_of_the_repack_that_was_used_count() {
    let site = Site::new();
    site.shell("echo x > file; tar cf repack.tar file").ok();
    let write = |used: &str, unused: &str| {
        let sum = site.sha256("repack.tar");
        let none = "0".repeat(64);
        let alternatives = format!(
            "{{ file = 'repack.tar', sha256 = '{sum}', prepare = ['{used}'] }}, \
             {{ file = 'absent.tar', sha256 = '{none}', prepare = ['{unused}'] }}"
        );
        let source = format!("file = 'no.tar', sha256 = '{none}', alternatives = [{alternatives}]");
        site.recipe("app/1", "Tarball", &format!("sources = [{{ {source} }}]"));
    };
    write("touch a", "touch a");
    site.rbuild("app-1.toml").ok();
    write("touch a", "touch b");
    assert!(stale(site.rbuild("app-1.toml -D --json")).is_empty());
    write("touch b", "touch a");
    assert_eq!(
        stale(site.rbuild("app-1.toml -D --json")),
        ["prepare commands"]
    );
}

#[test]
fn a_patch_that_is_missing_hides_no_change_of_the_recipe() {
    let site = Site::new();
    let write = |rest: &str| site.package("app/1", "Tarball", &[("file", "x\n")], rest);
    site.write("fix.patch", "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-x\n+y\n");
    write("patches = ['fix.patch']");
    site.rbuild("app-1.toml").ok();
    site.shell("rm fix.patch").ok();
    assert!(stale(site.rbuild("app-1.toml -D --json")).is_empty());
    write("patches = ['fix.patch', 'new.patch']\nbuild.post-install = ['true']");
    assert_eq!(
        stale(site.rbuild("app-1.toml -D --json")),
        ["build settings", "patches"]
    );
}

#[test]
fn what_changes_only_the_module_or_a_log_makes_nothing_stale() {
    let site = Site::new();
    site.bundle("lib/1", "");
    site.bundle("app/1", "dependencies.lib = '1'");
    site.rbuild("app-1.toml").ok();
    site.write(
        "hook",
        format!("#!/bin/sh\necho $@ >> {}", site.text("log")),
    );
    site.shell("chmod +x hook").ok();
    let footer = "[[overrides]]\nname = '*'\nset.module.env.SITE = 'ours'";
    site.configure(&format!("log-hooks = ['{}']\n{footer}", site.text("hook")));
    site.rbuild("app-1.toml").ok().never_says("stale");
    site.rbuild("lib-1.toml --rebuild").ok();
    site.rbuild("list").ok().never_says("stale");
    assert!(site.read("log").contains("after check"));
    site.lmod("module load lib; echo $SITE").ok().says("ours");
    site.configure("[[overrides]]\nname = 'app'\nset.build.env.CFLAGS = '-O1'");
    site.rbuild("app-1.toml").ok().says("app/1 is stale");
}
