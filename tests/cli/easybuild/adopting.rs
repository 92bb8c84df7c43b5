//! Trees and modules that someone else has made.

use crate::site::{Ran, Site};

const SNAPSHOT: &str =
    "find prefix/software/made prefix/modules/*/made -printf '%p %s %T@\\n' | sort";

#[test]
fn each_tool_builds_on_the_others_modules() {
    let site = Site::with_toys();
    site.eb(&format!(
        "made-1.0.eb made-1.eb --sourcepath {}",
        site.text("")
    ))
    .ok();
    let before = site.shell(SNAPSHOT).ok().stdout;
    assert_eq!(
        site.rbuild("made-1.0.eb --json").ok().column("action"),
        ["keep"]
    );
    site.rbuild("made-1.0.eb --module-only")
        .exits(1)
        .says("only --rebuild");

    site.shell("mkdir away && mv made-*.eb away").ok();
    site.rbuild("configured-1.0-GCCcore-12.3.0.eb chained-1.0.eb")
        .ok();
    site.scripted(
        "native/1",
        "toy > {{ stagedir }}/said; echo {{ root.made }} >> {{ stagedir }}/said",
        "dependencies.made = '>=1.0, <2'",
    );
    site.rbuild("native-1.toml").ok();
    assert_eq!(
        site.read("prefix/software/native/1/said"),
        format!(
            "toy says plain\n{}\n",
            site.text("prefix/software/made/1.0")
        )
    );
    assert_eq!(site.shell(SNAPSHOT).ok().stdout, before);

    let needs = format!(
        "{}\ndependencies = [('configured', '1.0'), ('native', '1', '', SYSTEM)]",
        super::CORE
    );
    site.shell_easyconfig(
        "above-1-GCCcore-12.3.0",
        "first > $D/said && test -e $EBROOTNATIVE/said",
        &needs,
    );
    site.eb("above-1-GCCcore-12.3.0.eb").ok();
    site.lmod("module load above && cat $EBROOTABOVE/said && second && toy")
        .ok()
        .says("says one")
        .says("says two");
}

#[test]
fn an_install_of_easybuilds_is_checked_and_replaced_only_on_request() {
    let site = Site::with_toys();
    let file = "configured-1.0-GCCcore-12.3.0.eb";
    let module = "configured/1.0-GCCcore-12.3.0";
    let prefix = "prefix/software/configured/1.0-GCCcore-12.3.0";
    site.eb(&format!(
        "made-1.0.eb {file} --sourcepath {}",
        site.text("")
    ))
    .ok();
    let checked = site
        .rbuild(&format!("{file} --sanity-check-only --json"))
        .ok();
    assert!(
        ["files.bin/first", "command.toy", "link.needed"]
            .iter()
            .all(|name| checked.checks(module, "pass").contains(&name.to_string()))
    );
    assert_eq!(checked.checks(module, "not-run"), ["files.manifest"]);

    site.shell(&format!("rm {prefix}/bin/second")).ok();
    assert_eq!(
        site.rbuild(&format!("{file} --sanity-check-only --json"))
            .exits(1)
            .checks(module, "fail")
            .len(),
        2
    );
    site.edit(file, "runtest = 'check'", "runtest = 'absent'");
    site.rbuild(&format!("{file} --force")).exits(1);
    site.lmod("module load configured && first").ok();
    site.edit(file, "runtest = 'absent'", "runtest = 'check'");
    site.rbuild(&format!("{file} --force")).ok();
    site.lmod("module load configured && second").ok();
    assert!(site.has(&format!("{prefix}/.rbuild/receipt.json")));
}

#[test]
fn a_block_that_rbuild_lacks_leaves_its_checks_not_run() {
    let site = Site::new();
    site.easyconfig(
        "wheel-1",
        "RubyGem",
        "sanity_check_commands = ['test $EBVERSIONWHEEL = 1']",
    );
    site.write("prefix/software/wheel/1/file", "");
    site.stand_in("prefix", "wheel/1", "");
    let checked = site.rbuild("wheel-1.eb --sanity-check-only --json").ok();
    assert_eq!(
        checked.checks("wheel/1", "not-run"),
        ["files.manifest", "files.easyblock"]
    );
    assert_eq!(checked.checks("wheel/1", "pass").len(), 1);
}

#[test]
fn a_module_on_modulepath_serves_through_the_real_module_tool() {
    let site = Site::new();
    site.write(
        "site/lib/.2",
        "#%Module\nsetenv COMPUTED [expr 6 * 7]\nsetenv EBROOTLIB /usr\n",
    );
    site.write("site/vendor/blas/9", "#%Module\nsetenv VENDOR yes\n");
    site.shell_easyconfig("lib-2", "false", "");
    site.shell_easyconfig(
        "app-1",
        "echo $COMPUTED $VENDOR > $D/seen",
        "dependencies = [('lib', '2'), ('vendor/blas/9', EXTERNAL_MODULE)]",
    );
    let built = Ran::of(
        site.rbuild_command("app-1.eb --json")
            .env("MODULEPATH", site.path("site")),
    )
    .ok();
    assert_eq!(built.column("action"), ["external", "external", "build"]);
    assert_eq!(site.read("prefix/software/app/1/seen"), "42 yes\n");
    site.lmod("module use site && module load app && echo =$COMPUTED=")
        .ok()
        .says("=42=");

    assert_eq!(
        site.rbuild("app-1.eb --json").ok().column("action"),
        ["external", "external", "keep"]
    );
    site.shell("rm -r site/lib").ok();
    site.rbuild("list").says("its dependency lib/2 is gone");
    assert_eq!(
        site.rbuild("app-1.eb -D --json").ok().package("lib/2")["action"],
        "build"
    );
}
