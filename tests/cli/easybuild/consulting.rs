//! A site's code and options for EasyBuild that leave the builds to rbuild.

use super::assert_same;
use super::switching::builders;
use crate::site::Site;

const TOOL: &str = "tool-1.0-GCCcore-12.eb";
const CONFIG: &str = "home/.config/easybuild/config.cfg";
const ON_PARSING: &str = r#"
def parse_hook(ec):
    if ec.name == "middle":
        ec["dependencies"] = ec["dependencies"] + [("extra", "1.0")]
        ec.update("configopts", "--says=hardened%(version)s")
"#;
const ON_MODULES: &str = r#"
def module_write_hook(self, path, text):
    return text + f'setenv("HOOKED_{self.name.upper()}", "yes")\n'
"#;

fn with_hooks(code: &str) -> Site {
    let site = Site::with_own_python("hooks = %(HOME)s/../hooks.py");
    site.write("hooks.py", code);
    site
}

fn build_with_both(site: &Site) {
    site.as_user("peer", &format!("eb --robot {TOOL}")).ok();
    let built = site.as_user("prefix", &format!("rbuild {TOOL} --json"));
    assert_eq!(builders(&built.ok()), "");
    assert_eq!(site.installed("prefix"), site.installed("peer"));
}

fn run_tool(site: &Site) -> String {
    let load = "module use $PWD/prefix/modules/all/Core; module load GCCcore/12 tool/1.0";
    let script = format!("{load}; tool; echo $HOOKED_MIDDLE ${{EBROOTMIDDLE##*/}}");
    site.as_user("prefix", &script).ok().stdout
}

#[test]
fn hooks_on_parsing_and_on_modules_act_on_builds_of_rbuilds_own() {
    let site = with_hooks(&format!("{ON_PARSING}{ON_MODULES}"));
    site.as_user("prefix", &format!("rbuild {TOOL} -x"))
        .ok()
        .says("# a hook sets configopts = ")
        .says("EasyBuild 5.4.1 writes the module");
    build_with_both(&site);
    let [mut ours, mut theirs] =
        ["prefix", "peer"].map(|tree| site.loaded(tree, "GCCcore/12 tool/1.0"));
    // EasyBuild takes rbuild's records for files of the compiler's, whose stand-in is empty.
    for loaded in [&mut ours, &mut theirs] {
        loaded.remove("CMAKE_PREFIX_PATH");
    }
    assert_same(&ours, &theirs, "tool");
    assert_eq!(
        run_tool(&site),
        "tool:plain middle:hardened1.0 base:plain yes 1.0-GCCcore-12\n"
    );
    // Judging the installs needs no `eb`.
    site.as_user("prefix", &format!("rbuild {TOOL} --hand-over=false"))
        .ok()
        .never_says("stale");

    site.edit("hooks.py", "hardened", "mended");
    site.edit("hooks.py", "\"yes\"", "\"again\"");
    site.as_user("prefix", &format!("rbuild {TOOL}"))
        .ok()
        .says("stale");
    site.as_user("prefix", "rbuild --rebuild --stale").ok();
    assert_eq!(
        run_tool(&site),
        "tool:plain middle:mended1.0 base:plain again 1.0-GCCcore-12\n"
    );
    site.edit("hooks.py", "\"again\"", "\"anew\"");
    site.as_user("prefix", "rbuild middle --module-only").ok();
    assert!(run_tool(&site).contains(" anew "));
}

#[test]
fn an_override_goes_together_with_a_hook_on_parsing() {
    let site = with_hooks(ON_PARSING);
    let rule = "[[overrides]]\nname = 'middle'\nappend.options.configopts = '--says=ours'";
    site.write("site.toml", rule);
    site.as_user("prefix", &format!("rbuild {TOOL} --profile site.toml"))
        .ok()
        .says("extra/1.0");
    assert!(run_tool(&site).starts_with("tool:plain middle:ours"));
}

#[test]
fn a_hook_on_parsing_that_does_more_than_set_parameters_gets_its_build_from_easybuild() {
    for effect in [
        "os.environ['TUNING'] = '1'",
        "ec.toolchain.options['pic'] = True",
        "update_build_option('optarch', 'GENERIC')",
        "ec['keeppreviousinstall'] = True",
    ] {
        let site = with_hooks(&format!(
            "import os\nfrom easybuild.tools.config import update_build_option\n\
             def parse_hook(ec):\n    if ec.name == 'middle':\n        {effect}\n"
        ));
        let plan = site.as_user("prefix", &format!("rbuild {TOOL} -D --json"));
        assert_eq!(builders(&plan.ok()), "middle", "{effect}");
    }
}

#[test]
fn an_option_about_modules_changes_only_who_writes_them() {
    let site = Site::with_own_python("module-depends-on = False\nuse-existing-modules = True");
    build_with_both(&site);
    let module = site.read("prefix/modules/all/Compiler/GCCcore/12/tool/1.0.lua");
    assert!(module.contains("load(\"middle/1.0\")") && !module.contains("depends_on"));
    assert!(run_tool(&site).starts_with("tool:plain middle:plain"));
}

#[test]
fn an_install_is_at_the_path_of_its_module_where_the_site_has_it_there() {
    let site = Site::with_own_python("fixed-installdir-naming-scheme = False");
    site.as_user("prefix", "eb --robot base-1.0-GCCcore-12.eb")
        .ok();
    site.as_user("prefix", &format!("rbuild {TOOL}")).ok();
    let program = "prefix/software/Compiler/GCCcore/12/tool/1.0/bin/tool";
    for command in ["list", "clean --all", "middle --rebuild --dependents"] {
        site.as_user("prefix", &format!("rbuild {command}"))
            .ok()
            .never_says("warning");
        let ran = site.as_user("prefix", program).ok();
        assert_eq!(ran.stdout, "tool:plain middle:plain base:plain ");
    }
    site.as_user("prefix", "rbuild uninstall tool").ok();
    assert!(
        !site
            .path(program)
            .parent()
            .unwrap()
            .parent()
            .unwrap()
            .is_symlink()
    );
}

#[test]
fn minimal_toolchains_may_take_one_release_from_two_levels() {
    let site = Site::with_own_python("");
    site.edit(
        CONFIG,
        "[override]",
        "[override]\nminimal-toolchains = True",
    );
    site.as_user(
        "prefix",
        "rm home/.config/rbuild/config.toml; rbuild config --import-easybuild --write",
    )
    .ok();
    let higher = site
        .read("recipes/middle-1.0-GCCcore-12.eb")
        .replace("'GCCcore'", "'GCC'");
    site.write("recipes/middle-1.0-GCC-12.eb", higher);
    site.write(
        "recipes/top-1-GCC-12.eb",
        "easyblock = 'Bundle'\nname = 'top'\nversion = '1'\nhomepage = description = 'none'\n\
         toolchain = {'name': 'GCC', 'version': '12'}\n\
         dependencies = [('middle', '1.0', '', ('GCC', '12')), ('tool', '1.0')]",
    );
    site.as_user("peer", "eb --robot top-1-GCC-12.eb").ok();
    let built = site.as_user("prefix", "rbuild top-1-GCC-12.eb").ok();
    assert_eq!(site.installed("prefix"), site.installed("peer"));
    assert!(
        site.follow("", &built, "tool")
            .starts_with("tool:plain middle:plain")
    );
}

#[test]
fn a_checkout_is_built_with_the_sites_hooks_and_never_in_the_releases_place() {
    let site = with_hooks(&format!("{ON_PARSING}{ON_MODULES}"));
    site.as_user("prefix", &format!("rbuild {TOOL}")).ok();
    let receipt = "prefix/software/middle/1.0-GCCcore-12/.rbuild/receipt.json";
    let released = site.read(receipt);
    site.shell("tar xf sources/middle-1.0.tar.gz; sed -i s/middle:/edited:/ middle-1.0/library.c")
        .ok();
    let develop = "rbuild develop middle-1.0-GCCcore-12.eb --source middle-1.0";
    site.as_user("prefix", develop).ok();
    let load = "module use $PWD/prefix/modules/all/Core; module load GCCcore/12 middle/1.0-dev";
    site.as_user("prefix", &format!("{load}; middle"))
        .ok()
        .says("edited:hardened1.0");

    site.write("hooks.py", "def pre_build_hook(self):\n    pass\n");
    site.as_user("prefix", develop)
        .exits(2)
        .says("builds no checkout");
    assert_eq!(site.read(receipt), released);
}

#[test]
fn a_lock_file_pins_the_sites_hooks() {
    let site = with_hooks(ON_PARSING);
    site.write("stack.toml", format!("recipes = ['{TOOL}']"));
    let locked = "rbuild --stack stack.toml --locked -D";
    site.as_user("prefix", &format!("rbuild lock stack.toml; {locked}"))
        .ok();
    site.edit("hooks.py", "hardened", "mended");
    site.as_user("prefix", locked)
        .exits(2)
        .says("EasyBuild's options and code");
}
