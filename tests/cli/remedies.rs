//! What an error or a warning tells the user to run is run here as it was printed.

use crate::site::{Ran, Site};

/// Runs the printed command that starts with `start`, up to the end of its line or of its backquotes.
fn paste(site: &Site, printed: &Ran, start: &str) -> Ran {
    let all = format!("{}{}", printed.stdout, printed.stderr);
    let at = all
        .find(start)
        .unwrap_or_else(|| panic!("no `{start}` in {all}"));
    let command = all[at..].split(['`', '\n']).next().unwrap();
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_rbuild")).parent();
    site.shell(&format!(
        "PATH={}:$PATH; {command}",
        programs.unwrap().display()
    ))
}

/// The flags that lead to another tree than the usual one, and to another module in that.
const FLAGS: &str = "--prefix other --profile groups.toml --host-group old --variant fast";
const INSTALL: &str = "other/old/software/app/1-fast";

fn site_with(script: &str) -> Site {
    let site = Site::new();
    site.write("groups.toml", "[host-groups.old]\ncpu = 'x86_64'");
    site.scripted("app/1", script, "[variants.fast]");
    site
}

#[test]
fn the_remedy_for_files_in_the_way_replaces_them() {
    let site = site_with("touch {{ installdir }}/ours");
    site.write(&format!("{INSTALL}/theirs"), "");
    let refused = site.rbuild(&format!("app-1.toml {FLAGS}")).exits(2);
    refused.says("add --rebuild");
    site.rbuild(&format!("app-1.toml {FLAGS} --rebuild")).ok();
    assert!(site.has(&format!("{INSTALL}/ours")));
}

#[test]
fn the_remedies_for_a_failed_build_reach_that_build() {
    let site = site_with("touch evidence; false");
    let failed = site.rbuild(&format!("app-1.toml {FLAGS}")).exits(1);
    paste(&site, &failed, "rbuild shell").ok();
}

#[test]
fn the_remedy_for_a_stale_install_rebuilds_that_install() {
    let site = site_with("touch {{ installdir }}/first");
    site.rbuild(&format!("app-1.toml {FLAGS}")).ok();
    site.edit("app-1.toml", "first", "second");
    let stale = site.rbuild(&format!("app-1.toml {FLAGS}")).ok();
    paste(&site, &stale, "rbuild app").ok();
    assert!(site.has(&format!("{INSTALL}/second")));
}

#[test]
fn the_remedy_for_a_name_that_is_not_installed_lists_the_same_tree() {
    let site = site_with("touch {{ installdir }}/ours");
    site.rbuild("app-1.toml --prefix other").ok();
    let refused = site.rbuild("uninstall absent --prefix other").exits(2);
    paste(&site, &refused, "rbuild list").ok().says("app/1");
}

#[test]
fn the_remedy_for_a_missing_lock_writes_it() {
    let site = site_with("touch {{ installdir }}/ours");
    site.write("stack.toml", "recipes = ['app-1.toml']");
    let command = "--stack stack.toml --locked --profile groups.toml";
    let refused = site.rbuild(command).exits(2);
    paste(&site, &refused, "rbuild lock").ok();
    site.rbuild(command).ok();
}
