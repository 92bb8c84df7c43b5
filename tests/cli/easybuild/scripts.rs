//! What a site's scripts and its configuration rely on, held against the real `eb`.

use super::{CORE, PEERS};
use crate::site::{Ran, Site};

/// rbuild, with the EasyBuild of that folder on `PATH`.
fn beside(site: &Site, easybuild: &str, args: &str) -> Ran {
    let mut command = site.peer(env!("CARGO_BIN_EXE_rbuild"));
    command.env("PATH", format!("{PEERS}/{easybuild}/bin:/usr/bin:/bin"));
    Ran::of(command.args(args.split(' ')))
}

fn with_chain() -> Site {
    let site = Site::new();
    site.easyconfig("low-1", "Bundle", "");
    site.easyconfig("top-1", "Bundle", "dependencies = [('low', '1')]");
    site
}

/// Without EasyBuild's lines about its log.
fn answer(ran: Ran) -> Vec<String> {
    let lines = ran.ok().stdout;
    let lines = lines
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("=="));
    lines.map(String::from).collect()
}

#[test]
fn missing_and_check_conflicts_answer_as_easybuild_does() {
    let site = with_chain();
    let agree = |args: &str| assert_eq!(answer(site.rbuild(args)), answer(site.eb(args)), "{args}");
    agree("top-1.eb --missing");
    agree("top-1.eb --missing --module-naming-scheme=HierarchicalMNS");
    agree("top-1.eb --check-conflicts");
    site.rbuild("top-1.eb").ok();
    agree("top-1.eb --missing");

    site.easyconfig("low-2", "Bundle", "");
    site.easyconfig("side-1", "Bundle", "dependencies = [('low', '2')]");
    site.easyconfig(
        "both-1",
        "Bundle",
        "dependencies = [('top', '1'), ('side', '1')]",
    );
    for args in [
        "top-1.eb side-1.eb --check-conflicts",
        "both-1.eb --check-conflicts",
    ] {
        site.eb(args).exits(1);
        site.rbuild(args).exits(1).says("low");
    }
}

#[test]
fn each_supported_release_of_easybuild_takes_a_hand_over() {
    for release in ["4.9.4", "5.1.2", "5.2.1"] {
        let site = with_chain();
        site.write(
            "hooks.py",
            "def parse_hook(ec, *_, **__):\n    ec['modextravars'] = {'HOOKED': ec.name}\n\
             def pre_configure_hook(*_, **__):\n    pass\n",
        );
        site.easyconfig("top-1", "Bundle", "builddependencies = [('low', '1')]");
        let args = format!(
            "top-1.eb --hooks={} --amdgcn-capabilities=gfx90a",
            site.text("hooks.py")
        );
        beside(&site, &format!("easybuild-{release}"), &args)
            .ok()
            .says(&format!("EasyBuild {release}"));
        beside(
            &site,
            &format!("easybuild-{release}"),
            &format!("{args} --rebuild --sandbox"),
        )
        .ok();
        assert_eq!(
            site.lmod("module load top; echo $HOOKED").ok().stdout,
            "top\n"
        );
    }
}

#[test]
fn an_older_easybuild_is_refused() {
    let site = Site::new();
    site.easyconfig("toy-1", "JAR", "");
    beside(&site, "easybuild-4.8.2", "toy-1.eb")
        .exits(2)
        .says("EasyBuild 4.9.4 or later");
}

#[test]
fn both_tools_keep_to_the_sites_folders() {
    for suffix in ["", "every/module"] {
        let site = with_chain();
        site.write("toy.jar", "");
        site.easyconfig("top-1", "JAR", "dependencies = [('low', '1')]\nsources = ['toy.jar']\nsanity_check_paths = {'files': ['toy.jar'], 'dirs': []}");
        let options = format!(
            "['suffix-modules-path={suffix}', 'repositorypath={}']",
            site.text("kept")
        );
        site.configure(&format!("easybuild-options = {options}"));
        beside(&site, "easybuild", "top-1.eb").ok();
        let load =
            format!("MODULEPATH=$PWD/prefix/modules/{suffix}; module load top; echo $EBVERSIONLOW");
        assert_eq!(site.lmod(&load).ok().stdout, "1\n");
        assert_eq!(site.read("kept/low/low-1.eb"), site.read("low-1.eb"));
        assert_eq!(site.read("kept/top/top-1.eb"), site.read("top-1.eb"));
        assert!(
            !site.has("prefix/modules/all")
                && site.has("prefix/modules/base/low/1.lua") != suffix.is_empty()
        );
        site.rbuild("low-1.eb --rebuild --force").ok();
        site.rbuild("uninstall top/1 --suffix-modules-path=all")
            .exits(2)
            .says(&format!("--suffix-modules-path={suffix},"));
        site.rbuild("uninstall low/1 --dependents").ok();
        assert_eq!(site.shell("find prefix/modules -name '*.lua'").stdout, "");
    }
}

#[test]
fn a_sites_spellings_are_read() {
    let site = with_chain();
    site.easyconfig(
        "top-1",
        "Bundle",
        "print('installing', name)\ndependencies = [('low', '.1')]",
    );
    site.rbuild("top-1.eb").ok();
    assert!(site.has_module("low/.1"));
}

#[test]
fn a_command_that_unloads_a_module_is_left_to_easybuild() {
    let site = with_chain();
    site.shell_easyconfig(
        "top-1",
        "cd $D && module unload low",
        "dependencies = [('low', '1')]",
    );
    site.rbuild("top-1.eb")
        .exits(2)
        .says("can unload a dependency");
    site.shell_easyconfig("top-1", "echo the module unload is in prose", "");
    site.rbuild("top-1.eb").ok();
}

#[test]
fn a_dependency_that_a_higher_level_would_shadow_is_refused() {
    let site = Site::new();
    site.easyconfig("GCCcore-12.3.0", "Bundle", "moduleclass = 'compiler'");
    site.easyconfig("low-1", "Bundle", "");
    site.easyconfig("low-1-GCCcore-12.3.0", "Bundle", CORE);
    site.easyconfig(
        "top-1-GCCcore-12.3.0",
        "Bundle",
        &format!("{CORE}\ndependencies = [('low', '1', '', SYSTEM)]"),
    );
    site.configure("module-naming-scheme = 'hierarchical'");
    site.rbuild("top-1-GCCcore-12.3.0.eb low-1-GCCcore-12.3.0.eb")
        .exits(2)
        .says("Core/low/1");
    site.rbuild("low-1-GCCcore-12.3.0.eb").ok();
    site.rbuild("top-1-GCCcore-12.3.0.eb")
        .exits(2)
        .says("Compiler/GCCcore/12.3.0");
}

#[test]
fn coverage_and_convert_claim_nothing_that_cannot_be_built() {
    let site = Site::new();
    site.easyconfig("all/odd-1", "NoSuchBlock", "");
    site.easyconfig("all/toy-1", "JAR", "");
    let counts = beside(&site, "easybuild", "coverage all --json")
        .ok()
        .json();
    assert_eq!(
        [&counts["need_hand_over"], &counts["beyond_easybuild"]],
        [1, 1]
    );
    site.rbuild("convert all/toy-1.eb")
        .ok()
        .says("rbuild lacks the easyblock JAR");
}

#[test]
fn a_conversion_keeps_comments_and_follows_its_extensions() {
    let site = with_chain();
    let body = "local_unused = 1  # local\ndependencies = [\n  ('low', '1'),  # why low\n]\nexts_defaultclass = 'ConfigureMake'\nexts_filter = ('true', '')\n\
        exts_list = [\n  # why one\n  ('one', '3.1', {'nosource': True, 'skipsteps': ['configure', 'build'], 'install_cmd': 'true', 'sanity_check_paths': {'files': [], 'dirs': ['.']}}),\n]\n# the end";
    site.easyconfig("set-1", "Bundle", body);
    let converted = site
        .rbuild("convert set-1.eb")
        .ok()
        .says("# why low\nlow = ")
        .says("# why one\n[[extensions]]");
    let converted = converted
        .says("# local (local_unused)")
        .says("# the end")
        .stdout;
    site.write(
        "set-1.toml",
        converted.replace("version = \"3.1\"", "version = \"3.2\""),
    );
    site.rbuild("set-1.toml").ok();
    assert_eq!(
        site.lmod("module load set; echo $EBEXTSLISTSET")
            .ok()
            .stdout,
        "one-3.2\n"
    );
}

#[test]
fn a_scheme_without_levels_leaves_the_builds_to_rbuild() {
    let site = with_chain();
    site.write("scheme.py", "from easybuild.tools.module_naming_scheme.easybuild_mns import EasyBuildMNS\n\
        class SiteMNS(EasyBuildMNS):\n    def det_full_module_name(self, ec):\n        return super().det_full_module_name(ec) + '-site'\n");
    let options = format!(
        "--module-naming-scheme=SiteMNS --include-module-naming-schemes={}",
        site.text("scheme.py")
    );
    site.eb(&format!("low-1.eb {options}")).ok();
    for flags in ["", " --rebuild"] {
        let built = beside(
            &site,
            "easybuild",
            &format!("top-1.eb --json {options}{flags}"),
        )
        .ok();
        assert_eq!(built.package("top/1")["built_by"], "rbuild");
        site.lmod("module load top/1-site && echo $LOADEDMODULES")
            .ok()
            .says("low/1-site:top/1-site");
    }
}
