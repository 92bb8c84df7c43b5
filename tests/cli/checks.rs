use crate::site::{Ran, Site};

#[test]
fn the_run_path_beats_a_library_at_the_front_of_ld_library_path() {
    let site = Site::new();
    site.library("net/1", "net", "lib", "");
    site.library(
        "net-ROCm/1",
        "net",
        "lib",
        "provides = ['net']\nfeatures = ['rocm']",
    );
    // A Makefile that obeys LDFLAGS, one that ignores them, and one that undoes them.
    let flags = ["$(LDFLAGS)", "", "$(LDFLAGS) -Wl,--enable-new-dtags"];
    site.rbuild("net-1.toml").ok();
    for (version, flags) in flags.iter().enumerate() {
        site.program(
            &format!("app/{version}"),
            "net",
            flags,
            "dependencies.net = { features = ['rocm'] }",
        );
        site.rbuild(&format!("app-{version}.toml")).ok();
        let ran = site.shell(&format!(
            "LD_LIBRARY_PATH=$PWD/prefix/software/net/1/lib prefix/software/app/{version}/bin/app"
        ));
        assert_eq!(ran.ok().stdout, "net-ROCm/1\n");
    }
}

fn audit_of(site: &Site, flags: &str, rest: &str) -> Ran {
    site.program("app/1", "net", flags, rest);
    site.rbuild("app-1.toml --rebuild --json")
}

#[test]
fn the_audit_refuses_broken_undeclared_and_shadowed_libraries() {
    let site = Site::new();
    site.library("net/1", "net", "lib", "");
    site.shell(
        "mkdir host; echo 'char *net() { return 0; }' | gcc -shared -fPIC -xc - -o host/libnet.so",
    )
    .ok();
    let from_host = format!("-L{0} -Wl,-rpath,{0} $(LDFLAGS)", site.text("host"));

    let broken = audit_of(&site, "", "build-dependencies.net = '1'").exits(1);
    assert_eq!(broken.checks("app/1", "fail"), ["link.needed"]);
    broken.says("bin/app needs libnet.so, which is not found");
    audit_of(&site, &from_host, "")
        .exits(1)
        .says("which no dependency provides");
    let allowed = "sanity.system-libraries = ['libnet.*']";
    audit_of(
        &site,
        &from_host,
        &format!("{allowed}\ndependencies.net = '1'"),
    )
    .exits(1)
    .says("in place of the one in net/1");
    assert!(!site.has_module("app/1"));
    audit_of(&site, &from_host, allowed).ok();
}

#[test]
fn the_audit_refuses_run_paths_into_the_build_folder_or_stubs() {
    let site = Site::new();
    site.library("net/1", "net", "lib", "");
    for (folder, fault) in [
        ("$(CURDIR)/.libs", "which is in the build folder"),
        ("/opt/cuda/lib64/stubs/", "which holds stubs"),
    ] {
        let ran = audit_of(
            &site,
            &format!("$(LDFLAGS) -Wl,-rpath,{folder}"),
            "dependencies.net = '1'",
        )
        .exits(1);
        assert_eq!(ran.says(fault).checks("app/1", "fail"), ["link.runpath"]);
    }
}

#[test]
fn an_absolute_link_counts_in_a_tree_that_is_reached_by_a_link() {
    let site = Site::new();
    site.shell("mkdir real && ln -s real prefix").ok();
    let script = "cd {{ stagedir }}; touch real; ln -s {{ installdir }}/real alias";
    site.scripted("toy/1", script, "sanity.files = ['alias']");
    assert_eq!(
        site.rbuild("toy-1.toml --json")
            .ok()
            .checks("toy/1", "pass"),
        ["files.alias"]
    );
}

#[test]
fn an_install_step_that_installs_nothing_fails() {
    let site = Site::new();
    site.made("toy/1", &[], "true", "mkdir -p $(D)/bin", "");
    site.rbuild("toy-1.toml")
        .exits(1)
        .says("nothing was installed");
}

#[test]
fn sanity_check_only_needs_no_sources_and_notices_damage() {
    let site = Site::new();
    site.library(
        "net/1",
        "net",
        "lib",
        "sanity.files = ['lib64/libnet.so']\nsanity.dirs = ['lib']",
    );
    site.program(
        "app/1",
        "net",
        "$(LDFLAGS)",
        "dependencies.net = '1'\nsanity.commands = ['app']",
    );
    let check = || site.rbuild("app-1.toml --sanity-check-only --json");
    check().exits(1).says("it is not installed");
    assert!(!site.has("prefix"));

    site.rbuild("app-1.toml").ok();
    site.shell("rm -r *.tar.gz prefix/build").ok();
    assert_eq!(check().ok().column("action"), ["check", "check"]);
    assert!(!site.has("prefix/build"));

    site.shell("rm prefix/software/net/1/lib/libnet.so; echo >> prefix/modules/all/app/1.lua")
        .ok();
    let damaged = check().exits(1);
    assert_eq!(
        damaged.checks("app/1", "fail"),
        ["files.module", "link.needed", "command.app"]
    );
    assert_eq!(
        damaged.checks("net/1", "fail"),
        [
            "files.manifest",
            "files.installed",
            "files.lib64/libnet.so",
            "files.lib"
        ]
    );
}

#[test]
fn another_release_of_a_dependencys_library_cannot_come_from_the_host() {
    let site = Site::new();
    let build = "$(CC) -shared -fPIC z.c -Wl,-soname,libz.so.9 -o libz.so.9";
    let install = "install -D -t $(D)/lib libz.so.9; ln -s libz.so.9 $(D)/lib/libz.so";
    site.made("zlib/9", &[("z.c", "int zlibVersion;")], build, install, "");
    let needs = "dependencies = { zlib = '9', other = '1' }";
    site.program("app/1", "zlibVersion", "-l:libz.so.1 -o app #", needs);
    site.rbuild("app-1.toml --filter-deps other")
        .exits(1)
        .says("bin/app needs libz.so.1")
        .says("in place of the one in zlib/9");
}

#[test]
fn a_symbol_version_that_the_library_lacks_fails_the_audit() {
    let site = Site::new();
    let files = [
        ("m.c", "int later(void) { return 0; }"),
        ("m.map", "GLIBC_2.99 { later; };"),
        ("app.c", "int later(void); int main() { return later(); }"),
    ];
    let build = "$(CC) -shared -fPIC m.c -Wl,-soname,libm.so.6,--version-script=m.map -o later.so \
                 && $(CC) app.c later.so -o app";
    site.made("app/1", &files, build, "install -D -t $(D)/bin app", "");
    site.rbuild("app-1.toml")
        .exits(1)
        .says("bin/app needs libm.so.6")
        .says("lacks GLIBC_2.99");
}

#[test]
fn a_link_or_an_interpreter_in_the_build_folder_is_refused() {
    for install in [
        "ln -s $(CURDIR)/configure $(D)/run",
        "echo '#!$(CURDIR)/configure' > $(D)/run",
    ] {
        let site = Site::new();
        site.made(
            "toy/1",
            &[],
            "true",
            &format!("cp Makefile $(D); {install}"),
            "",
        );
        let ran = site.rbuild("toy-1.toml --json").exits(1);
        assert_eq!(
            ran.says("run needs").checks("toy/1", "fail"),
            ["files.links"]
        );
    }
}
