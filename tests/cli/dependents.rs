//! Nothing is changed or removed from under a dependent, and a site's own files are never lost.

use crate::site::Site;

#[test]
fn a_rebuild_or_rollback_that_takes_a_library_from_a_dependent_is_refused() {
    let site = Site::new();
    site.library("lib/1", "old", "lib", "");
    site.rbuild("lib-1.toml").ok();
    site.library("lib/1", "low", "lib", "");
    site.rbuild("lib-1.toml --rebuild").ok();
    site.program("app/1", "low", "$(LDFLAGS)", "dependencies.lib = '1'");
    site.rbuild("app-1.toml").ok();
    site.rbuild("rollback lib")
        .exits(1)
        .says("app/1: bin/app needs liblow.so");
    site.library("lib/1", "other", "lib", "");
    site.rbuild("lib-1.toml --rebuild")
        .exits(1)
        .says("app/1: bin/app needs liblow.so")
        .says("uninstall lib/1 --dependents");
    site.lmod("module load app/1; app").ok().says("lib/1");
}

#[test]
fn a_build_dependency_that_a_script_names_stays() {
    let site = Site::new();
    site.scripted("tool/1", "install -D /bin/sh {{ stagedir }}/bin/toolsh", "");
    site.bundle("idle/1", "");
    let script = "echo '#!{{ root.tool }}/bin/toolsh' > {{ stagedir }}/run";
    site.scripted(
        "app/1",
        script,
        "build-dependencies = { tool = '1', idle = '1' }",
    );
    site.rbuild("app-1.toml").ok();
    site.rbuild("uninstall tool")
        .exits(2)
        .says("needed by app/1 (run needs");
    site.rbuild("clean --unused")
        .ok()
        .says("idle/1")
        .never_says("tool/1");
    site.rbuild("uninstall tool app").ok();
}

#[test]
fn what_another_tools_module_loads_stays() {
    for (file, text) in [
        ("1.lua", "depends_on(\"mid/1\")"),
        ("1", "#%Module\nmodule load mid/1"),
    ] {
        let site = Site::new();
        site.bundle("low/1", "");
        site.bundle("mid/1", "dependencies.low = '1'");
        site.bundle("top/1", "dependencies.mid = '1'");
        site.rbuild("top-1.toml").ok();
        site.write(&format!("prefix/modules/all/theirs/{file}"), text);
        site.rbuild("uninstall top").ok();
        site.rbuild("clean --unused").ok().says("nothing to clean");
        site.rbuild("uninstall low --dependents")
            .exits(2)
            .says("theirs/1, which needs what is to go");
        site.lmod("module load theirs/1").ok();
    }
}

#[test]
fn a_clash_of_dependencies_is_refused_and_one_that_is_there_does_not_stop_list() {
    let site = Site::new();
    ["z/1", "z/2", "other/1"]
        .iter()
        .for_each(|module| site.bundle(module, ""));
    site.bundle("lib/1", "dependencies.z = '1'");
    site.bundle("app/1", "dependencies = { lib = '1', z = '1' }");
    site.rbuild("app-1.toml other-1.toml").ok();
    site.bundle("lib/1", "dependencies.z = '2'");
    site.rbuild("lib-1.toml --rebuild")
        .exits(1)
        .says("app/1: it would load both z/1 and z/2");
    site.shell("mv prefix/software/app hidden").ok();
    site.rbuild("lib-1.toml --rebuild").ok();
    site.shell("mv hidden prefix/software/app").ok();
    let listed = site.rbuild("list --json").ok().json();
    let states = listed["installs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|install| install["state"].as_str().unwrap());
    assert_eq!(Vec::from_iter(states), ["broken", "ok", "ok", "ok", "ok"]);
}

#[test]
fn edited_files_and_an_edited_module_are_named_and_outlive_the_install() {
    let site = Site::new();
    site.scripted(
        "toy/1",
        "cd {{ stagedir }}; echo usual | tee conf db > same",
        "sanity.volatile = ['db']",
    );
    site.rbuild("toy-1.toml").ok();
    site.shell("cd prefix/software/toy/1; for f in conf db licence; do echo MY-$f > $f; done")
        .ok();
    site.shell("echo '-- MY-module' >> prefix/modules/all/toy/1.lua")
        .ok();
    site.rbuild("toy-1.toml --rebuild -q")
        .ok()
        .says("changed: conf")
        .says("changed: db")
        .says("added: licence")
        .says("is kept as");
    site.rbuild("toy-1.toml --rebuild")
        .ok()
        .never_says("warning");
    site.rbuild("uninstall toy").ok().says(".1.kept-");
    let left =
        site.shell("find prefix/software -type f | xargs grep -ho 'MY-.*\\|usual' | sort | xargs");
    assert_eq!(left.stdout, "MY-conf MY-db MY-licence MY-module\n");
}

#[test]
fn a_rollback_brings_back_the_files_that_the_site_added_or_edited() {
    let site = Site::new();
    site.scripted("toy/1", "touch {{ stagedir }}/file", "");
    site.rbuild("toy-1.toml").ok();
    site.write("prefix/software/toy/1/licence", "ours");
    site.write("prefix/software/toy/1/file", "edited");
    site.rbuild("toy-1.toml --rebuild").ok();
    site.rbuild("rollback toy").ok();
    assert_eq!(site.read("prefix/software/toy/1/licence"), "ours");
    assert_eq!(site.read("prefix/software/toy/1/file"), "edited");
}

#[test]
fn a_rebuild_cannot_drop_a_dependency_that_is_linked_from_above() {
    let site = Site::new();
    site.library("low/1", "low", "lib", "");
    site.bundle("mid/1", "dependencies.low = '1'");
    site.program("app/1", "low", "$(LDFLAGS)", "dependencies.mid = '1'");
    site.rbuild("app-1.toml").ok();
    site.bundle("mid/1", "");
    site.rbuild("mid-1.toml --rebuild")
        .exits(1)
        .says("app/1: bin/app needs liblow.so from low/1");
}

#[test]
fn a_dependent_that_names_the_path_of_a_rebuild_is_protected_too() {
    let site = Site::new();
    let tool = |name: &str| {
        let script =
            format!("cd {{{{ installdir }}}}; cp /bin/sh {name}; echo \"#!$PWD/{name}\" > header");
        site.scripted("tool/1", &script, "");
        site.rbuild("tool-1.toml --rebuild")
    };
    tool("sh").ok();
    tool("sh").ok();
    site.scripted(
        "app/1",
        "cp $EBROOTTOOL/header {{ installdir }}/run",
        "build-dependencies.tool = '1'",
    );
    site.rbuild("app-1.toml").ok();
    tool("other")
        .exits(1)
        .says("app/1: run needs")
        .says("/.1.rb-");
    site.rbuild("uninstall tool")
        .exits(2)
        .says("needed by app/1");
}

#[test]
fn a_refused_change_leaves_an_edited_module_alone() {
    let site = Site::new();
    site.library("lib/1", "low", "lib", "");
    site.program("app/1", "low", "$(LDFLAGS)", "dependencies.lib = '1'");
    site.rbuild("app-1.toml").ok();
    site.shell("echo '-- ours' >> prefix/modules/all/lib/1.lua")
        .ok();
    site.library("lib/1", "other", "lib", "");
    site.rbuild("lib-1.toml --rebuild").exits(1);
    assert!(
        site.read("prefix/modules/all/lib/1.lua")
            .ends_with("-- ours\n")
    );
}

#[test]
fn a_lost_function_or_variable_is_refused_in_a_rebuild_and_in_either_rollback() {
    let site = Site::new();
    let library = |source: &str| {
        let build = "$(CC) -shared -fPIC lib.c -o liblow.so";
        site.made(
            "low/1",
            &[("lib.c", source)],
            build,
            "install -D -t $(D)/lib liblow.so",
            "",
        );
    };
    let program = |source: &str| {
        let build = "$(CC) app.c $(LDFLAGS) -llow -o app";
        site.made(
            "app/1",
            &[("app.c", source)],
            build,
            "install -D -t $(D)/bin app",
            "dependencies.low = '1'",
        );
    };
    library("int unused;");
    site.rbuild("low").ok();
    library("int unused, variable; int function(void) { return 0; }");
    site.rbuild("low --rebuild").ok();
    program(
        "extern int variable; int function(void); int main() { return function() + variable; }",
    );
    site.rbuild("app").ok();
    site.rbuild("rollback low")
        .exits(1)
        .says("app/1: bin/app needs the symbol");
    for (source, lost) in [
        ("int variable;", "function"),
        ("int function(void) { return 0; }", "variable"),
    ] {
        library(source);
        site.rbuild("low --rebuild")
            .exits(1)
            .says(&format!("needs the symbol {lost}"));
    }
    program("int function(void); int main() { return function(); }");
    site.rbuild("app --rebuild").ok();
    program("int main() { return 0; }");
    site.rbuild("app --rebuild").ok();
    library("int other;");
    site.rbuild("low --rebuild").ok();
    site.rbuild("rollback app")
        .exits(1)
        .says("needs the symbol function");
}

#[test]
fn what_a_dependent_links_names_or_calls_is_not_taken_from_it() {
    let uses = [
        ("ln -s $EBROOTLOW/bin/tool uses", "", "uses needs"),
        (
            "printf '#!/bin/sh\\nexec %s/bin/tool\\n' $EBROOTLOW > uses",
            "",
            "uses needs",
        ),
        ("true", "sanity.commands = ['tool']", "would fail"),
        (
            "echo $EBROOTLOW/bin > folder",
            "sanity.commands = ['$(cat $EBROOTAPP/folder)/tool']",
            "would fail",
        ),
    ];
    for (script, rest, fault) in uses {
        let site = Site::new();
        site.scripted(
            "low/1",
            "install -D /bin/true {{ installdir }}/bin/tool",
            "",
        );
        site.scripted(
            "app/1",
            &format!("cd {{{{ installdir }}}}; {script}"),
            &format!("dependencies.low = '1'\n{rest}"),
        );
        site.rbuild("app").ok();
        site.rbuild("low --rebuild").ok();
        site.edit("low-1.toml", "bin/tool", "bin/renamed");
        site.rbuild("low --rebuild")
            .exits(1)
            .says("app/1: ")
            .says(fault);
    }
}

#[test]
fn a_chmod_in_a_build_leaves_its_dependency_working_on_any_host() {
    for lacks in ["", "namespaces", "namespaces landlock"] {
        let site = Site::lasting();
        site.scripted(
            "low/1",
            "install -D /bin/true {{ installdir }}/bin/tool",
            "",
        );
        site.scripted(
            "app/1",
            "chmod 600 $EBROOTLOW/bin/tool; chmod 700 $EBROOTLOW/bin",
            "dependencies.low = '1'",
        );
        crate::site::Ran::of(&mut site.rbuild_on(lacks, "app")).exits(1);
        assert_eq!(
            site.shell("cd prefix/software/low/1; stat -c %a bin bin/tool")
                .stdout,
            "755\n755\n",
            "{lacks}"
        );
    }
}
