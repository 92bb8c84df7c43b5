//! A site with a hierarchy and Python of its own, built by each tool as a user without privileges.

use std::collections::BTreeMap;

use super::{PEERS, assert_same};
use crate::cluster::Cluster;
use crate::site::{CHECKOUT, Ran, Site};

const APP: &str = "app-1.0-sitecc-1.eb";

impl Site {
    /// `more` goes into its config.cfg, and rbuild then imports that.
    pub(super) fn with_own_python(more: &str) -> Self {
        let site = Self::new();
        site.shell(&format!(
            "cp -a {CHECKOUT}/tests/fixtures/easyconfigs/site/. . && sh make.sh"
        ))
        .ok();
        let config = site
            .read("config.cfg")
            .replace("[config]\n", &format!("[config]\n{more}\n"));
        site.write("home/.config/easybuild/config.cfg", config);
        site.as_user("prefix", "rbuild config --import-easybuild --write")
            .ok();
        site
    }

    /// In a user namespace, where it owns its files and has no right beyond that, and with no network.
    pub(super) fn as_user(&self, tree: &str, script: &str) -> Ran {
        let programs = std::path::Path::new(env!("CARGO_BIN_EXE_rbuild"))
            .parent()
            .unwrap();
        let script = format!(
            "source /usr/share/lmod/lmod/init/bash; module use {}; set -e; {script}",
            self.text("vendor")
        );
        let mut command = self.command("unshare");
        command.args([
            "--net",
            "--map-user=1000",
            "--map-group=1000",
            "bash",
            "-c",
            &script,
        ]);
        command.env(
            "PATH",
            format!("{}:{PEERS}/easybuild/bin:/usr/bin:/bin", programs.display()),
        );
        command
            .env("EASYBUILD_PREFIX", self.path(tree))
            .env("RBUILD_PREFIX", self.path(tree));
        Ran::of(
            command
                .env("TMPDIR", self.path(""))
                .env("TAR_OPTIONS", "--no-same-owner")
                .env("USER", "user"),
        )
    }

    /// Each installed file with its permissions, but for each tool's records.
    pub(super) fn installed(&self, tree: &str) -> String {
        let list = "find software -name easybuild -prune -o -name '.*' -prune -o -printf '%p %y %m %l\\n'; \
            find modules -name '*.lua' -printf '%p\\n'";
        self.shell(&format!("cd {tree}; {{ {list}; }} | sort"))
            .ok()
            .stdout
    }

    pub(super) fn loaded(&self, tree: &str, modules: &str) -> BTreeMap<String, String> {
        let script =
            format!("module use $PWD/{tree}/modules/all/Core; module load {modules}; env -0");
        let text = self
            .as_user(tree, &script)
            .ok()
            .stdout
            .replace(&self.text(tree), "TREE");
        let is_kept = |name: &str| !name.starts_with('_') && !name.starts_with("EBDEVEL");
        let all = text.split('\0').filter_map(|entry| entry.split_once('='));
        all.filter(|(name, _)| is_kept(name))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// Runs the `module` lines that a build has printed, and then `command`.
    pub(super) fn follow(&self, before: &str, built: &Ran, command: &str) -> String {
        let lines = Vec::from_iter(
            built
                .stdout
                .lines()
                .filter(|line| line.starts_with("module ")),
        );
        self.as_user(
            "prefix",
            &format!("{before}\n{}\n{command}", lines.join("\n")),
        )
        .ok()
        .stdout
    }
}

pub(super) fn builders(ran: &Ran) -> String {
    let all = ran
        .column("name")
        .into_iter()
        .zip(ran.json()["packages"].as_array().unwrap().clone());
    let handed = all.filter(|(_, package)| package["handed_over_for"] != serde_json::json!([]));
    Vec::from_iter(handed.map(|(name, _)| name)).join(" ")
}

#[test]
fn a_site_with_hooks_gets_the_same_tree_from_both_tools_and_each_adds_to_the_others() {
    let site = Site::with_own_python("hooks = %(HOME)s/../hooks.py");
    site.as_user(
        "peer",
        "PYTHONPATH=/usr/lib/python3/dist-packages eb --robot --easystack stack.yml",
    )
    .ok();
    let plan = site.as_user("prefix", &format!("rbuild {APP} -D")).ok();
    plan.says("extra/1.0-GCCcore-12")
        .says("by EasyBuild 5.4.1, because rbuild lacks the site's Python hooks");
    assert!(!site.has("prefix"));
    let built = site.as_user("prefix", "rbuild --easystack stack.yml").ok();

    assert_eq!(site.installed("prefix"), site.installed("peer"));
    for modules in ["GCC/12 app/1.0", "GCCcore/12 tool/1.0"] {
        assert_same(
            &site.loaded("prefix", modules),
            &site.loaded("peer", modules),
            modules,
        );
    }
    let said = site.follow(
        "",
        &built,
        "app; echo $HOOKED_EXTRA $SITE $(cat $SOLVER_HOME/share/fftw)",
    );
    assert_eq!(
        said,
        "sitecc:app:hardened solver:hardened middle:hardened base:hardened yes testing 3.3.9\n"
    );
    assert!(
        site.read("prefix/software/app/1.0-sitecc-1/.rbuild/receipt.json")
            .contains("Python hooks")
    );
    site.as_user("prefix", &format!("rbuild {APP}"))
        .ok()
        .never_says("stale")
        .never_says("installed in");

    site.as_user("prefix", "eb later-1.0-GCC-12.eb").ok();
    let added = site.as_user("peer", "rbuild later-1.0-GCC-12.eb").ok();
    assert_eq!(site.installed("prefix"), site.installed("peer"));
    assert!(
        site.follow("", &added, "later")
            .starts_with("later:hardened solver:hardened")
    );
}

#[test]
fn without_hooks_only_what_needs_the_sites_python_is_handed_over() {
    let site = Site::with_own_python("");
    site.as_user("peer", &format!("eb --robot {APP}")).ok();
    let refused = site
        .as_user("prefix", &format!("rbuild {APP} --hand-over=false"))
        .exits(2);
    refused
        .says("the easyblock EB_solver")
        .says("the toolchain sitecc");
    let partly = site
        .as_user(
            "prefix",
            &format!("rbuild {APP} --hand-over=false --keep-going --json"),
        )
        .exits(1);
    let status = |module: &str| partly.package(module)["status"].clone();
    assert_eq!(
        ["middle/1.0-GCCcore-12", "solver/1.0-GCC-12"].map(status),
        ["done", "failed"]
    );

    let built = site.as_user("prefix", &format!("rbuild {APP} --json")).ok();
    assert_eq!(builders(&built), "solver app");
    assert_eq!(
        built.package("solver/1.0-GCC-12")["built_by"],
        "EasyBuild 5.4.1"
    );
    assert!(["easybuild.sanity", "link.needed"].iter().all(|name| {
        built
            .checks("app/1.0-sitecc-1", "pass")
            .contains(&name.to_string())
    }));
    assert_eq!(site.installed("prefix"), site.installed("peer"));
    assert_same(
        &site.loaded("prefix", "GCC/12 app/1.0"),
        &site.loaded("peer", "GCC/12 app/1.0"),
        "app",
    );

    // Read-only installs of either tool can be replaced, and the library reaches its dependents.
    site.edit(
        "recipes/middle-1.0-GCCcore-12.eb",
        "sources =",
        "configopts = '--says=mended'\nsources =",
    );
    for tree in ["prefix", "peer"] {
        site.as_user(tree, "rbuild middle-1.0-GCCcore-12.eb --rebuild")
            .ok();
        let ran = site
            .as_user(tree, &format!("{tree}/software/app/1.0-sitecc-1/bin/app"))
            .ok();
        assert_eq!(
            ran.stdout,
            "sitecc:app:plain solver:plain middle:mended base:plain "
        );
    }
}

#[test]
fn a_package_that_is_handed_over_keeps_every_promise_of_a_rebuild() {
    let site = Site::with_own_python("");
    let solver = "solver-1.0-GCC-12.eb";
    let built = site
        .as_user("prefix", &format!("rbuild {solver}"))
        .ok()
        .says("the easyblock EB_solver");
    let says = || site.follow("", &built, "solver; echo ${SOLVER_HOME##*/}");
    let before = says();
    site.edit(
        &format!("recipes/{solver}"),
        "sources =",
        "configopts = '--says=new'\ninstallopts = '&& false'\nsources =",
    );
    site.as_user("prefix", &format!("rbuild {solver}"))
        .ok()
        .says("changed since it was installed: easyconfig");
    site.as_user("prefix", &format!("rbuild {solver} --rebuild"))
        .exits(1)
        .says("EasyBuild 5.4.1 failed");
    assert_eq!(says(), before);

    site.edit(
        &format!("recipes/{solver}"),
        "&& false",
        "&& test %(parallel)s = 2",
    );
    site.as_user("prefix", &format!("rbuild {solver} --rebuild"))
        .ok();
    assert_eq!(says(), "solver:new middle:plain base:plain 1.0-GCC-12\n");
    site.edit(
        &format!("recipes/{solver}"),
        "sources =",
        "modextravars = {'LATE': 'yes'}\nsources =",
    );
    site.as_user(
        "prefix",
        &format!("rbuild {solver} --module-only --rebuild"),
    )
    .ok();
    assert_eq!(site.follow("", &built, "echo $LATE"), "yes\n");
    site.as_user("prefix", "rbuild verify solver")
        .ok()
        .says("pass     easybuild.sanity");
    site.edit(&format!("recipes/{solver}"), "['solver']", "['false']");
    site.as_user("prefix", &format!("rbuild {solver} --sanity-check-only"))
        .exits(1)
        .says("easybuild.sanity");

    site.as_user("prefix", "rbuild rollback solver").ok();
    assert_eq!(says(), before);
    site.as_user("prefix", "rbuild uninstall solver")
        .ok()
        .never_says("warning");
    assert!(!site.installed("prefix").contains("solver/1.0"));
}

#[test]
fn a_sites_own_naming_scheme_names_the_modules_of_both_kinds_of_recipe() {
    let site = Site::with_own_python("");
    site.edit(
        "home/.config/easybuild/config.cfg",
        "= HierarchicalMNS",
        "= LowerMNS\ninclude-module-naming-schemes = %(HOME)s/../scheme.py",
    );
    site.as_user(
        "prefix",
        "rm home/.config/rbuild/config.toml; rbuild config --import-easybuild --write",
    )
    .ok();
    site.as_user("prefix", "eb --robot base-1.0-GCCcore-12.eb")
        .ok();
    let built = site
        .as_user("prefix", "rbuild tool-1.0-GCCcore-12.eb")
        .ok()
        .says("module load gcccore/12 tool/1.0")
        .never_says("by EasyBuild");
    assert_eq!(
        site.follow("", &built, "tool"),
        "tool:plain middle:plain base:plain "
    );

    site.bundle(
        "Native/1",
        "toolchain = 'GCCcore/12'\ndependencies.tool = '1.0'",
    );
    let built = site
        .as_user("prefix", "rbuild Native-1.toml")
        .ok()
        .says("native/1");
    assert!(site.follow("", &built, "tool").starts_with("tool:"));
    site.as_user("prefix", "rbuild extra-1.0-GCCcore-12.eb --hand-over=false")
        .exits(2)
        .says("the naming scheme LowerMNS");
}

#[test]
fn the_printed_lines_load_what_was_built_in_a_tree_on_top_of_another() {
    let site = Site::with_own_python("");
    site.as_user("peer", "eb --robot later-1.0-GCC-12.eb").ok();
    site.edit(
        "recipes/later-1.0-GCC-12.eb",
        "sources =",
        "configopts = '--says=mine'\nsources =",
    );
    site.edit(
        "recipes/later-1.0-GCC-12.eb",
        "('solver', '1.0')",
        "('solver', '1.0'), ('extra', '1.0')",
    );
    site.write("groups.toml", "[host-groups.old]\ncpu = 'x86_64'");
    let of_site = "module use $PWD/peer/modules/all/Core";
    for (flags, tree) in [
        ("", "prefix"),
        ("--profile groups.toml --host-group old", "prefix/old"),
    ] {
        let built = site
            .as_user(
                "prefix",
                &format!("{of_site}; rbuild later-1.0-GCC-12.eb app-1.0-sitecc-1.eb {flags}"),
            )
            .ok();
        let said = site.follow(of_site, &built, "later; app; command -v extra");
        assert!(
            said.starts_with("later:mine solver:plain middle:plain base:plain sitecc:app"),
            "{said}"
        );
        assert!(
            said.contains(&site.text(&format!("{tree}/software/extra"))),
            "{said}"
        );
    }
}

#[test]
fn every_command_knows_the_modules_that_easybuild_has_installed() {
    let site = Site::with_own_python("");
    site.as_user("prefix", "eb --robot solver-1.0-GCC-12.eb")
        .ok();
    let built = site.as_user("prefix", "rbuild later-1.0-GCC-12.eb -v").ok();
    built.says("from dependencies: solver/1.0-GCC-12");
    let listed = site.as_user("prefix", "rbuild list --json").ok().json();
    let rows = listed["installs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|install| format!("{} {}", install["module"], install["built_by"]));
    assert_eq!(
        Vec::from_iter(rows).join(", ").replace('"', ""),
        "base/1.0-GCCcore-12 EasyBuild, GCC/12 EasyBuild, GCCcore/12 EasyBuild, later/1.0-GCC-12 rbuild, \
         middle/1.0-GCCcore-12 EasyBuild, solver/1.0-GCC-12 EasyBuild"
    );
    let way =
        "later/1.0-GCC-12 -> solver/1.0-GCC-12 -> middle/1.0-GCCcore-12 needs base/1.0-GCCcore-12";
    site.as_user("prefix", "rbuild why base later-1.0-GCC-12.eb")
        .ok()
        .says(way);
    site.as_user("prefix", "rbuild graph later-1.0-GCC-12.eb")
        .ok()
        .says("└── base/1.0-GCCcore-12");
    let sbom = site
        .as_user("prefix", "rbuild report --format sbom later-1.0-GCC-12.eb")
        .ok()
        .json();
    let edge =
        serde_json::json!({ "ref": "middle/1.0-GCCcore-12", "dependsOn": ["base/1.0-GCCcore-12"] });
    assert!(
        sbom["dependencies"].as_array().unwrap().contains(&edge),
        "{sbom}"
    );

    // The audit names the module that a library comes from, however deep that is.
    site.shell_easyconfig(
        "deep-1",
        "mkdir $D/bin; echo 'int main(){base();}' | gcc -w -xc - -o $D/bin/deep $LDFLAGS -lbase",
        "dependencies = [('middle', '1.0', '', ('GCCcore', '12'))]",
    );
    site.as_user("prefix", "rbuild deep-1.eb -v")
        .ok()
        .says("from dependencies: base/1.0-GCCcore-12");

    site.as_user("prefix", "rbuild uninstall base")
        .exits(2)
        .says("solver/1.0-GCC-12");
    site.write("prefix/modules/all/Core/mine/1.lua", "load('GCC/12')");
    site.as_user("prefix", "rbuild uninstall GCCcore/12 --dependents")
        .exits(2)
        .says("mine/1.lua");
    site.as_user(
        "prefix",
        "rm prefix/modules/all/Core/mine/1.lua; rbuild uninstall GCCcore/12 --dependents",
    )
    .ok()
    .says("software/GCC/.12.kept-");
    assert_eq!(
        site.shell(
            "find prefix/software prefix/modules -name '.*.kept-*' -prune -o -type f -print"
        )
        .ok()
        .stdout,
        ""
    );
}

#[test]
fn a_package_is_handed_over_after_a_fetch_and_with_tcl_modules() {
    let site = Site::with_own_python("module-syntax = Tcl");
    site.write("footer.lua", "setenv SITE testing");
    site.as_user("prefix", &format!("rbuild {APP} --fetch"))
        .ok();
    assert!(!site.has("prefix/software/solver"));
    let built = site
        .as_user("prefix", &format!("rbuild {APP} --offline"))
        .ok()
        .says("the easyblock EB_solver");
    assert_eq!(
        site.shell("find prefix/modules -name '*.lua'").ok().stdout,
        ""
    );
    assert!(
        site.follow("", &built, "app")
            .starts_with("sitecc:app:plain solver:plain")
    );
    site.as_user("prefix", "rbuild solver-1.0-GCC-12.eb --skip")
        .ok();
    assert!(
        site.follow("", &built, "app")
            .starts_with("sitecc:app:plain solver:plain")
    );
}

#[test]
fn a_package_is_handed_over_in_jobs() {
    let site = Site::with_own_python("");
    let settings = "home/.config/rbuild/config.toml";
    let imported = site.read(settings);
    let cluster = Cluster::start(site, "slurm");
    cluster.configure(&format!("{imported}\n{}", cluster.read(settings)));
    // A job has copies of the recipes and the sources, and of nothing else.
    let share = |path: &str| {
        let shared = format!("shared-paths = ['{}', ", cluster.text(path));
        cluster.edit(settings, "shared-paths = [", &shared);
    };
    share("vendor");
    let setup = format!(
        "source /usr/share/lmod/lmod/init/bash; module use $PWD/vendor; export PATH={PEERS}/easybuild/bin:$PATH"
    );
    let submit = "rbuild solver-1.0-GCC-12.eb --job --host-group cpu --easybuild-options allow-use-as-root-and-accept-consequences";
    cluster
        .login(&format!("{setup}; {submit}"))
        .exits(2)
        .says("code for EasyBuild");
    share("blocks");
    share("toolchains");
    cluster
        .login(&format!(
            "{setup}; {submit}; rbuild job wait || {{ rbuild job log solver; false; }}"
        ))
        .ok();
    cluster
        .rbuild("list --host-group cpu")
        .ok()
        .says("built by EasyBuild");
    cluster
        .lmod("module use vendor prefix/cpu/modules/all/Core; module load GCC/12 solver && solver")
        .ok()
        .says("solver:plain middle:plain");
}

#[test]
fn the_guide_for_coming_from_easybuild_can_be_followed() {
    let site = Site::with_own_python("");
    let guide = crate::guides::Guide::read("from-easybuild");
    site.as_user(
        "prefix",
        "rm home/.config/rbuild/config.toml; eb --robot base-1.0-GCCcore-12.eb",
    )
    .ok();
    guide.check(
        &site,
        &site.as_user("prefix", &format!("set +e\n{}", guide.script)),
        "/site",
    );
}

#[test]
fn a_rebuild_takes_along_what_easybuild_has_installed_and_what_it_has_to_build() {
    let site = Site::with_own_python("");
    site.as_user("prefix", "eb --robot later-1.0-GCC-12.eb")
        .ok();
    let built = site.as_user("prefix", &format!("rbuild {APP}")).ok();
    site.edit(
        "recipes/base-1.0-GCCcore-12.eb",
        "sources =",
        "configopts = '--says=new'\nsources =",
    );
    site.edit(
        "recipes/later-1.0-GCC-12.eb",
        "sources =",
        "buildopts = '&& false'\nsources =",
    );
    site.as_user("prefix", "rbuild base --rebuild --dependents --keep-going")
        .exits(1);
    assert!(site.follow("", &built, "app").ends_with("base:plain "));
    site.as_user("prefix", "rbuild list --format md")
        .ok()
        .says("middle/1.0");

    site.edit("recipes/later-1.0-GCC-12.eb", "&& false", "");
    site.as_user("prefix", "rbuild base --rebuild --dependents")
        .ok();
    let said = site.follow(
        "",
        &built,
        "app; module load later; later; echo ${SOLVER_HOME##*/}; echo $MODULEPATH",
    );
    assert_eq!(said.matches("base:new").count(), 2, "{said}");
    assert!(
        said.contains(" 1.0-GCC-12\n") && !said.contains("rbuild-"),
        "{said}"
    );
    site.as_user("prefix", &format!("rbuild {APP} --sanity-check-only"))
        .ok()
        .never_says("stale");
}
