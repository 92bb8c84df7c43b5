//! A rebuild is the same request again.

use crate::site::Site;

/// `app` on `low`, with a file that has the flags and the URL of its build.
fn site_with_app() -> Site {
    let site = Site::new();
    site.bundle("low/1", "");
    let rest =
        "dependencies.low = '1'\nbuild.env.DATA = 'https://me:hunter2@example.org/get?set=genes'";
    site.scripted(
        "app/1",
        "echo $CFLAGS $(echo $DATA | rev) > {{ installdir }}/seen",
        rest,
    );
    site
}

fn seen(site: &Site) -> String {
    site.read("prefix/software/app/1/seen")
}

#[test]
fn flags_stay_until_they_are_given_anew_or_forgotten_and_the_plan_says_so() {
    let site = site_with_app();
    site.rbuild("app --optarch=-DONE").ok();
    site.rbuild("list").ok().never_says("stale");
    for rebuild in ["app --rebuild", "low --rebuild --dependents"] {
        site.rbuild(rebuild)
            .ok()
            .says("app/1 keeps --optarch=-DONE")
            .never_says("differs");
        assert!(seen(&site).contains("-DONE"), "{rebuild}");
    }
    site.rbuild("app --rebuild --optarch=-DTWO -D")
        .ok()
        .says("no longer has --optarch=-DONE")
        .says("differs from its install in: CPU target");
    site.rbuild("app --rebuild --forget-flags")
        .ok()
        .says("no longer has");
    assert!(!seen(&site).contains("-D"));
}

#[test]
fn a_dependent_is_built_from_its_exact_recipe_and_not_from_a_namesake() {
    let site = site_with_app();
    site.shell("mkdir far; mv app-1.toml far").ok();
    site.rbuild("far/app-1.toml").ok();
    let before = seen(&site);
    site.bundle("app/1", "dependencies.low = '1'");
    site.rbuild("low --rebuild --dependents")
        .ok()
        .says("keeps its own recipe");
    assert_eq!(seen(&site), before);
    site.shell("rm -r far app-1.toml prefix/software/app/1/.rbuild/exact-request.json")
        .ok();
    site.rbuild("low --rebuild --dependents")
        .exits(2)
        .says("has stars");
}

#[test]
fn an_amendment_is_applied_once_in_each_rebuild() {
    let site = Site::new();
    site.bundle("low/1", "");
    site.write(
        "app-1.eb",
        "easyblock = 'Bundle'\nname = 'app'\nversion = '1'\nhomepage = description = 'none'\ntoolchain = SYSTEM\n\
         dependencies = [('low', '1')]\npostinstallcmds = ['echo own > %(installdir)s/seen']\n",
    );
    let mut amended = site.rbuild_command("app-1.eb");
    crate::site::Ran::of(
        amended.arg("--try-amend=postinstallcmds=,echo more >> %(installdir)s/seen"),
    )
    .ok();
    for prepare in ["true", "mv app-1.eb away", "mv away app-1.eb"] {
        site.shell(prepare).ok();
        site.rbuild("low --rebuild --dependents").ok();
        assert_eq!(seen(&site), "own\nmore\n", "{prepare}");
        site.rbuild("list").ok().never_says("changed:");
    }
}

#[test]
fn a_checkout_that_was_developed_is_rebuilt_from_the_copy_that_it_was_built_from() {
    let site = Site::new();
    site.bundle("low/1", "");
    site.package(
        "app/1",
        "Tarball",
        &[("seen", "release")],
        "dependencies.low = '1'",
    );
    site.write("checkout/seen", "developed");
    site.rbuild("develop app --source checkout").ok();
    site.write("checkout/seen", "half done");
    site.rbuild("clean --downloads").ok().says("stays, because");
    site.rbuild("low --rebuild --dependents")
        .ok()
        .says("app/1-dev");
    assert_eq!(site.read("prefix/software/app/1-dev/seen"), "developed");
}

#[test]
fn a_licence_group_outlasts_its_settings_file_and_closes_the_install_before_it() {
    let site = site_with_app();
    let group = site.shell("id -gn").stdout;
    let is_open = |install: &str| {
        site.shell(&format!("stat -c %a prefix/software/app/{install}"))
            .stdout
            == "755\n"
    };
    site.rbuild("app").ok();
    site.write(
        "licensed.toml",
        format!("licence-group = '{}'", group.trim()),
    );
    site.rbuild("app --module-only --profile licensed.toml")
        .exits(1)
        .says("only --rebuild");
    site.rbuild("app --rebuild --profile licensed.toml").ok();
    assert!(!is_open("1") && !is_open(".1.previous"));
    for command in [
        "rollback app",
        "low --rebuild --dependents",
        "app --rebuild",
    ] {
        site.rbuild(command).ok();
        assert!(!is_open("1"), "{command}");
    }
    site.rbuild("app --rebuild --forget-flags").ok();
    assert!(is_open("1"));
}

#[test]
fn an_install_without_recorded_flags_keeps_its_cpu_target() {
    let site = site_with_app();
    site.rbuild("app --optarch=-DONE").ok();
    let path = "prefix/software/app/1/.rbuild/receipt.json";
    let mut receipt: serde_json::Value = serde_json::from_str(&site.read(path)).unwrap();
    receipt.as_object_mut().unwrap().remove("request").unwrap();
    site.write(path, receipt.to_string());
    site.rbuild("app --rebuild")
        .ok()
        .says("keeps --optarch=-DONE");
    assert!(seen(&site).contains("-DONE"));
}

#[test]
fn a_footer_of_module_only_is_remembered() {
    let site = site_with_app();
    site.write("footer", "-- our footer");
    for command in [
        "app",
        "app --module-only --modules-footer footer",
        "app --rebuild",
    ] {
        site.rbuild(command).ok();
    }
    assert!(
        site.read("prefix/modules/all/app/1.lua")
            .contains("our footer")
    );
}

#[test]
fn the_remedy_for_a_stale_install_works_when_it_is_pasted() {
    for flags in [
        "--optarch=-march=x86-64 --prefix other",
        "--toolchain tools/1 --module-syntax tcl",
        "--try-toolchain tools,1 --try-software-version 2",
        "--module-naming-scheme hierarchical --system-path /usr/bin:/bin --keep-env A,B --read-only-installdir",
    ] {
        let site = Site::new();
        site.bundle("tools/1", "module.env.CC = '/usr/bin/gcc'");
        site.scripted("toy/1", "echo old > {{ installdir }}/file", "");
        site.rbuild(&format!("toy-1.toml {flags}")).ok();
        site.edit("toy-1.toml", "old", "new");
        let warned = site.rbuild(&format!("toy-1.toml {flags}")).ok().stderr;
        let remedy = warned
            .lines()
            .find_map(|line| line.strip_prefix("help: rbuild "))
            .unwrap();
        site.shell(&format!("{} {remedy}", env!("CARGO_BIN_EXE_rbuild")))
            .ok();
        site.rbuild(&format!("toy-1.toml {flags}"))
            .ok()
            .never_says("stale");
        assert_eq!(
            site.shell("cat */software/toy/*/file").stdout,
            "new\n",
            "{remedy}"
        );
    }
}
