//! A site that is kept in git: `lock`, `sync` and `outdated`.

use crate::cluster::Cluster;
use crate::site::Site;

pub const SYNC: &str = "sync site.toml";

/// Its program prints its module's name and `says`.
pub fn toy(site: &Site, module: &str, says: &str, rest: &str) {
    let name = module.split('/').next().unwrap();
    let install = format!(
        "mkdir {{{{ installdir }}}}/bin; cd {{{{ installdir }}}}/bin; printf '#!/bin/sh\\necho {module} {says}' > {name}; chmod +x {name}"
    );
    site.recipe(
        module,
        "Commands",
        &format!("options.install = ['''{install}''']\n{rest}"),
    );
}

pub fn site_with_stack(more: &str) -> Site {
    let site = Site::new();
    toy(&site, "low/1.0", "old", "");
    toy(&site, "mid/1", "old", "dependencies.low = '>=1.0'");
    toy(&site, "app/1", "old", "dependencies.mid = '*'");
    toy(&site, "apart/1", "old", "");
    site.write("site.toml", format!("recipes = ['app', 'apart']\n{more}"));
    site.rbuild("lock site.toml").ok();
    site
}

pub fn diff(site: &Site, flags: &str) -> String {
    let shown = site.rbuild(&format!("{SYNC} -D {flags}")).ok().stdout;
    let lines = shown
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    Vec::from_iter(lines).join("\n")
}

#[test]
fn a_lock_file_may_be_larger_than_any_recipe() {
    let site = site_with_stack("");
    let padding = "# as with thousands of packages\n".repeat(50_000);
    site.write("site.lock", site.read("site.lock") + &padding);
    assert!(diff(&site, "").contains("+ app/1"));
}

#[test]
fn outdated_reads_no_recipe_that_is_older_than_the_install() {
    let site = Site::new();
    site.bundle("lib/2.0-rc1", "deprecated = 'a trial'");
    site.rbuild("lib-2.0-rc1.toml").ok();
    site.bundle("lib/1", "no-such-key = 1");
    site.bundle("lib/2.0-rc2", "");
    site.rbuild("outdated")
        .ok()
        .says("2.0-rc2 is in")
        .says("deprecated: a trial")
        .never_says("cannot be judged");
}

#[test]
fn a_moved_pin_reaches_the_tree_and_a_second_run_does_nothing() {
    let site = site_with_stack("");
    site.rbuild(&format!("{SYNC} --check")).exits(1);
    assert!(!site.has("prefix/software"));
    site.rbuild(SYNC).ok();
    toy(&site, "low/1.1", "fixed", "");
    toy(&site, "app/2", "new", "");
    site.rbuild("outdated")
        .ok()
        .says("low/1.0  1.1 is in")
        .says("loaded by app/1, mid/1");

    let locked = site.read("site.lock");
    site.rbuild("lock site.toml").ok();
    assert_eq!(site.read("site.lock"), locked);
    site.rbuild(&format!("{SYNC} --check")).ok();
    site.rbuild("lock site.toml --update lo")
        .exits(2)
        .says("`low`");
    site.rbuild("lock site.toml --update LOW")
        .ok()
        .says("~ low/1.0 -> low/1.1");
    assert_eq!(
        diff(&site, ""),
        "+ low/1.1\n! mid/1 loads low/1.1 in place of low/1.0\n! app/1 stands on mid/1\n\
         ? low/1.0 has left the stack; --prune removes it"
    );
    site.rbuild(SYNC).ok();
    assert_eq!(
        site.lmod("module load app; low").ok().stdout,
        "low/1.1 fixed\n"
    );
    site.rbuild(&format!("{SYNC} --check")).ok();
    assert_eq!(
        site.rbuild(&format!("{SYNC} --json")).ok().json()["runs"].to_string(),
        "[]"
    );

    site.rbuild(&format!("{SYNC} --check --prune")).exits(1);
    site.rbuild(&format!("{SYNC} --prune")).ok();
    assert!(!site.has_module("low/1.0"));
    assert_eq!(diff(&site, "--prune"), "");
}

#[test]
fn a_lock_is_the_same_beside_any_tree() {
    let site = site_with_stack("");
    site.rbuild("low-1.0.toml").ok();
    site.shell("mkdir far; sed s/1.0/1.9/ low-1.0.toml > far/low-1.9.toml")
        .ok();
    site.rbuild("far/low-1.9.toml").ok();
    toy(&site, "low/1.1", "fixed", "");
    site.rbuild("lock site.toml --update")
        .ok()
        .says("low/1.0 -> low/1.1");
    let beside = site.read("site.lock");
    site.rbuild("lock site.toml --update --prefix empty").ok();
    assert_eq!(site.read("site.lock"), beside);
}

#[test]
fn a_release_that_the_stack_names_moves_the_pins_of_its_dependents() {
    let site = site_with_stack("");
    toy(&site, "low/1.1", "fixed", "");
    site.edit("site.toml", "'apart'", "'apart', 'low@1.1'");
    site.rbuild("lock site.toml").ok();
    assert!(!site.read("site.lock").contains("low/1.0"));
}

#[test]
fn a_failure_leaves_the_old_tree_also_where_packages_do_not_stand_on_each_other() {
    let site = site_with_stack("defaults = ['low/1.0']");
    site.rbuild(SYNC).ok();
    toy(&site, "low/1.1", "fixed", "");
    toy(&site, "apart/1", "new", "");
    toy(
        &site,
        "app/1",
        "new",
        "dependencies.mid = '*'\nsanity.commands = ['test -e $EBROOTAPP/absent']",
    );
    site.edit("site.toml", "low/1.0", "low/1.1");
    site.rbuild(SYNC).exits(2).says("rbuild lock site.toml");
    site.rbuild("lock site.toml --update").ok();
    site.rbuild(&format!("{SYNC} --prune")).exits(1);
    let says = || {
        site.lmod("module load low app apart; low; app; apart")
            .ok()
            .stdout
    };
    assert_eq!(says(), "low/1.0 old\napp/1 old\napart/1 old\n");
    assert!(!site.has_module("low/1.1"));

    toy(&site, "app/1", "new", "dependencies.mid = '*'");
    site.rbuild("lock site.toml").ok().says("~ app/1: recipe");
    site.rbuild(&format!("{SYNC} --prune")).ok();
    assert_eq!(says(), "low/1.1 fixed\napp/1 new\napart/1 new\n");
}

#[test]
fn pruning_takes_only_what_this_stack_installed_and_nobody_needs() {
    let site = site_with_stack("");
    for name in ["earlier", "asked", "shared", "needed", "gone"] {
        toy(&site, &format!("{name}/1"), "", "");
    }
    toy(&site, "user/1", "", "dependencies.needed = '1'");
    site.rbuild("earlier").ok();
    site.write(
        "site.toml",
        "recipes = ['earlier', 'asked', 'shared', 'needed', 'gone', 'app']",
    );
    site.rbuild("lock site.toml").ok();
    site.rbuild(SYNC).ok();
    site.rbuild("asked user").ok();
    site.write("other/site.toml", "recipes = ['../shared-1.toml']");
    site.rbuild("sync other/site.toml --prune").ok();

    site.write("site.toml", "recipes = ['app']");
    site.rbuild("lock site.toml").ok();
    site.rbuild(&format!("{SYNC} --prune"))
        .ok()
        .says("user/1 loads it")
        .says("other/site.toml has it too");
    for name in ["earlier", "asked", "shared", "needed", "user", "app"] {
        assert!(site.has_module(&format!("{name}/1")), "{name}");
    }
    assert!(!site.has_module("gone/1"));
}

#[test]
fn defaults_hidden_and_deprecated_modules_come_and_go_with_the_stack() {
    for syntax in ["lua", "tcl"] {
        let declared = "defaults = ['app/1']\nhidden = ['low']\n\
            [[deprecated]]\nmodule = 'mid/1'\nuntil = 2031-06-30\nmessage = 'Use \"$new\" [now].'";
        let site = site_with_stack(declared);
        site.configure(&format!("module-syntax = '{syntax}'"));
        toy(&site, "app/2", "new", "");
        site.edit("site.toml", "'app',", "'app@1', 'app@2',");
        site.rbuild("lock site.toml").ok();
        site.rbuild(SYNC).ok();
        let notice =
            "mid/1 is deprecated, and may be removed after 2031-06-30. Use \"$new\" [now].";
        site.lmod("module load app; app; low")
            .ok()
            .says("app/1 old\nlow/1.0 old")
            .says(notice);
        site.lmod("module -t avail")
            .ok()
            .says("mid/1")
            .never_says("low/1.0");
        site.rbuild("mid --rebuild").ok();
        site.lmod("module load mid").ok().says(notice);
        site.rbuild("outdated").ok().says("2031-06-30");
        assert_eq!(diff(&site, ""), "");

        site.edit("site.toml", declared, "");
        assert_eq!(
            diff(&site, ""),
            "~ mid/1 is no longer deprecated\n~ app/1 is no longer the default\n~ low/1.0 is no longer hidden"
        );
        site.rbuild(SYNC).ok();
        site.lmod("module load mid app; app; module -t avail")
            .ok()
            .says("app/2 new")
            .says("low/1.0")
            .never_says("deprecated");
        assert_eq!(diff(&site, ""), "");
    }
}

#[test]
fn a_wrong_declaration_is_named() {
    let site = site_with_stack("hidden = ['lwo']");
    site.rbuild(&format!("{SYNC} -D"))
        .ok()
        .says("`lwo` matches no module");
    toy(&site, "app/2", "new", "");
    site.write(
        "two.toml",
        "recipes = ['app@1', 'app@2']\ndefaults = ['app']",
    );
    site.rbuild("sync two.toml")
        .exits(2)
        .says("both app/1 and app/2");
    site.write(
        "two.toml",
        "recipes = ['app']\n[[deprecated]]\nmodule = 'app'\nuntil = 'June'",
    );
    site.rbuild("sync two.toml")
        .exits(2)
        .says("two.toml:4")
        .says("2027-06-30");
    assert!(!site.has("prefix/software"));
}

#[test]
fn each_cell_is_judged_by_the_request_that_made_it() {
    let site = site_with_stack("");
    site.configure("[host-groups.a]\n[host-groups.b]");
    site.write(
        "site.toml",
        "recipes = ['app']\n[matrix]\ntoolchain = ['GCC', 'system']",
    );
    site.rbuild("lock site.toml").ok();
    site.rbuild(SYNC).ok();
    let states = || {
        let listed = site.rbuild("list low --host-group * --json").ok().json();
        let groups = listed["host_groups"].as_array().unwrap().iter();
        let installs = groups.flat_map(|group| group["installs"].as_array().unwrap());
        Vec::from_iter(installs.map(|install| install["state"].as_str().unwrap())).join(" ")
    };
    assert_eq!(states(), "ok ok ok ok");
    toy(&site, "low/1.0", "mended", "");
    assert_eq!(states(), "stale stale stale stale");
    site.rbuild("--rebuild --stale --host-group a").ok();
    assert_eq!(states(), "ok ok stale stale");
    site.rbuild("lock site.toml").ok();
    site.rbuild(SYNC).ok();
    assert_eq!(states(), "ok ok ok ok");
    site.shell("rm low-1.0.toml").ok();
    assert_eq!(states(), "unknown unknown unknown unknown");
    site.rbuild("--rebuild --stale --host-group a")
        .ok()
        .says("cannot be judged");
    site.rbuild("uninstall low/1.0 --dependents --host-group *")
        .ok()
        .says("== b");
    assert_eq!(states(), "unknown unknown");
}

#[test]
fn a_fetch_gets_all_that_an_empty_tree_needs_as_a_mirror() {
    let site = Site::new();
    for (name, rest) in [("low", ""), ("app", "dependencies.low = '1'")] {
        site.shell(&format!(
            "mkdir -p www {name}-1; touch {name}-1/{name}; tar cf www/{name}-1.tar {name}-1"
        ))
        .ok();
        let file = format!("www/{name}-1.tar");
        let source = format!(
            "sources = [{{ url = 'file://{}', sha256 = '{}' }}]",
            site.text(&file),
            site.sha256(&file)
        );
        site.recipe(
            &format!("{name}/1"),
            "Tarball",
            &format!("{source}\n{rest}"),
        );
    }
    site.rbuild("low").ok();
    site.rbuild("app --fetch --sourcepath mirror").ok();
    site.shell("rm -r www").ok();
    site.rbuild(&format!(
        "app --prefix other --mirrors file://{}",
        site.text("mirror")
    ))
    .ok();
    assert!(site.has("other/software/low/1/low"));
}

#[test]
fn a_stack_is_synced_in_jobs() {
    let cluster = Cluster::start(site_with_stack("defaults = ['app/1']"), "slurm");
    cluster.edit(
        "site.toml",
        "defaults",
        "matrix.host-group = ['cpu']\ndefaults",
    );
    let sync = || {
        cluster.login("rbuild lock site.toml --update; rbuild sync site.toml --job --prune && rbuild job wait").ok()
    };
    sync().says("run this again");
    toy(&cluster, "low/1.1", "fixed", "");
    toy(&cluster, "apart/1", "new", "");
    sync();
    sync();
    cluster.login("rbuild sync site.toml --check --prune").ok();
    let says = cluster.lmod("module use prefix/cpu/modules/all; module load app apart; low; apart");
    assert_eq!(says.ok().stdout, "low/1.1 fixed\napart/1 new\n");
    assert!(!cluster.has("prefix/cpu/software/low/1.0"));
}
