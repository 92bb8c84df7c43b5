//! Stack files and lock files.

use crate::site::Site;

fn site_with_stack() -> Site {
    let site = Site::new();
    site.configure("[host-groups.cpu1]\n[host-groups.gpu1]\n[host-groups.later]\nhosts = []");
    site.write("data.txt", "one");
    site.recipe("lib/1", "Tarball", "sources = [{ file = 'data.txt' }]");
    site.bundle("tool/1", "");
    site.bundle(
        "app/1",
        "dependencies.lib = '*'\nbuild-dependencies.tool = '*'\n[variants.rocm]",
    );
    site.write("stack.toml", "recipes = ['app-1.toml']\n[matrix]\nvariant = ['plain', 'rocm']\n[[exclude]]\nvariant = 'rocm'\nhost-group = 'cpu*'\n");
    site
}

fn requested(site: &Site, args: &str) -> Vec<String> {
    let ran = site
        .rbuild(&format!("--stack stack.toml --json {args}"))
        .ok();
    let all = ran
        .column("host_group")
        .into_iter()
        .zip(ran.column("module"));
    all.filter(|(_, module)| module.starts_with("app"))
        .map(|(group, module)| format!("{group} {module}"))
        .collect()
}

#[test]
fn a_matrix_builds_each_cell_that_is_not_excluded() {
    let site = site_with_stack();
    assert_eq!(
        requested(&site, "-D --host-group g*"),
        ["gpu1 app/1", "gpu1 app/1-rocm"]
    );
    assert_eq!(
        requested(&site, ""),
        ["cpu1 app/1", "gpu1 app/1", "gpu1 app/1-rocm"]
    );
    assert!(site.has("prefix/gpu1/modules/all/app/1-rocm.lua") && !site.has("prefix/later"));
    assert_eq!(
        site.rbuild("--stack stack.toml --json").ok().json()["skipped_host_groups"]["later"],
        "it has no hosts"
    );

    site.edit("stack.toml", "'cpu*'", "'cpv*'");
    site.rbuild("--stack stack.toml -D")
        .ok()
        .says("exclusion 1 of stack.toml matches nothing");
    site.rbuild("--stack stack.toml --host-group arm")
        .exits(2)
        .says("cpu1, gpu1, later");
    site.rbuild("stack.toml")
        .exits(2)
        .says("--stack stack.toml");
}

#[test]
fn an_earlier_cell_does_not_change_what_a_later_one_gets() {
    let site = site_with_stack();
    site.configure("externals.GCC = { prefix = '/usr', version = '9' }");
    site.write(
        "stack.toml",
        "recipes = ['app-1.toml']\nmatrix.toolchain = ['system', 'GCC']",
    );
    let planned = site.plan("--stack stack.toml");
    assert!(planned.contains(&"lib/1-GCC-9".into()));
    assert_eq!(
        site.rbuild("--stack stack.toml --json")
            .ok()
            .column("module"),
        planned
    );
}

#[test]
fn a_locked_run_reproduces_the_plan_or_fails() {
    let site = site_with_stack();
    let locked = "--stack stack.toml --locked";
    site.rbuild(locked).exits(2).says("rbuild lock");
    site.rbuild("--stack stack.toml").ok();
    site.rbuild("uninstall tool --host-group cpu1").ok();
    site.rbuild("lock stack.toml")
        .ok()
        .says("4 packages in 3 cells");
    assert!(site.read("stack.lock").contains(&site.sha256("data.txt")));

    site.bundle("lib/2", "");
    site.bundle("tool/2", "");
    let fresh = "--stack stack.toml --prefix fresh --host-group cpu1";
    assert_eq!(site.plan(fresh), ["lib/2", "tool/2", "app/1"]);
    assert_eq!(
        site.plan(&format!("{fresh} --locked")),
        ["lib/1", "tool/1", "app/1"]
    );
    site.rbuild(fresh).ok();
    site.rbuild(&format!("{fresh} --locked"))
        .exits(2)
        .says("app/1 is installed with other inputs (dependencies, build dependencies)");
    site.rbuild(&format!("{fresh} --locked --rebuild")).ok();

    for (file, from, to, message) in [
        ("data.txt", "one", "two", "lib/1: files is"),
        (
            "tool-1.toml",
            "\n\n",
            "\nbuild.env.A = 'b'\n",
            "tool/1: recipe is",
        ),
        (
            "tool-1.toml",
            "'1'",
            "'1.1'",
            "tool/1 is locked, and is not in the plan",
        ),
        (
            "stack.toml",
            "'cpu*'",
            "'none'",
            "`cpu1, rocm` is not locked",
        ),
        ("stack.lock", "format = 1", "format = 2", "newer rbuild"),
    ] {
        let before = site.read(file);
        site.edit(file, from, to);
        site.rbuild(&format!("{locked} --prefix other"))
            .exits(2)
            .says(message);
        site.write(file, before);
    }
    for file in ["tool-1.toml", "stack.toml", "stack.lock"] {
        site.write(
            file,
            format!("\u{feff}{}", site.read(file).replace('\n', "\r\n")),
        );
    }
    site.rbuild(&format!("{locked} --prefix other -D")).ok();
    assert!(!site.has("other"));
}

/// The fixture was written by jobs, in `/srv/site/apps`.
#[test]
fn a_lock_file_a_cache_and_records_of_format_1_open() {
    let site = Site::new();
    site.shell(&format!(
        "cp -a {}/tests/fixtures/cluster-format-1/. .",
        crate::site::CHECKOUT
    ))
    .ok();
    let rbuild = |args: &str| {
        site.rbuild(&format!("{args} --profile site.toml --prefix apps --json"))
            .ok()
    };
    assert_eq!(
        rbuild("job status").jobs(),
        [
            "build toy/1-GCC-12 done",
            "build broken/1 failed",
            "bench rate toy/1-GCC-12 done"
        ]
    );
    assert_eq!(
        rbuild("bench list").json()["results"][0]["figures"][0]["samples"][0],
        42.0
    );
    assert_eq!(
        rbuild("report").package("broken/1")["details"][0],
        "$ bash -e -c false"
    );
    if cfg!(target_arch = "x86_64") {
        assert_eq!(
            rbuild("--stack stack.toml --locked").package("toy/1-GCC-12")["action"],
            "restore"
        );
        assert_eq!(
            site.read("apps/any/software/toy/1-GCC-12/home"),
            site.text("apps/any/software/toy/1-GCC-12\n")
        );
    }
}

#[test]
fn a_lock_file_may_lie_in_the_folder_that_it_pins() {
    let site = Site::new();
    site.write("project/Cargo.lock", "one");
    site.write(
        "project/toy-1.toml",
        "name = 'toy'\nversion = '1'\neasyblock = 'Tarball'\nsources = [{ folder = '.' }]",
    );
    site.write("project/env.toml", "recipes = ['toy-1.toml']");
    site.rbuild("lock project/env.toml").ok();
    site.rbuild("--stack project/env.toml --locked -D").ok();
    site.write("project/Cargo.lock", "two");
    site.rbuild("--stack project/env.toml --locked -D").exits(2);
}

#[test]
fn a_lock_file_pins_externals_variables_and_hooks_unless_it_is_older() {
    let site = Site::new();
    site.shell("mkdir one two; echo '#!/bin/sh' > hook; chmod +x hook")
        .ok();
    site.bundle("app/1", "dependencies.X = '1'");
    site.write("stack.toml", "recipes = ['app-1.toml']");
    let run = |place: &str, flags: &str, args: &str| {
        let external = format!(
            "externals.X = {{ prefix = '{}', version = '1' }}",
            site.text(place)
        );
        site.configure(&format!("keep-env = ['CPPFLAGS']\n{external}"));
        crate::site::Ran::of(site.rbuild_command(args).env("CPPFLAGS", flags))
    };
    let locked = "--stack stack.toml --locked -D";
    run("one", "-DA", "lock stack.toml").ok();
    run("one", "-DA", locked).ok();
    run("two", "-DA", locked)
        .exits(2)
        .says("external X: this is not as it was locked");
    run("one", "-DB", locked).exits(2).says("variable CPPFLAGS");
    run("one", "-DA", &format!("{locked} --hooks hook"))
        .exits(2)
        .says("hooks: this");
    site.shell("sed -i '/circumstances/,/^$/d' stack.lock").ok();
    run("two", "-DB", locked).ok();
}
