//! What is published starts, and its module gives users what the build had.

use crate::site::Site;

const RUN: &str = "prefix/software/app/1/bin/app";

#[test]
fn a_link_is_bound_through_a_response_file_and_to_a_private_folder() {
    for (libdir, flags) in [
        (
            "lib",
            "$$(echo -Wl,-rpath,/nowhere > link.rsp; echo @link.rsp)",
        ),
        ("lib/private", "$(LDFLAGS) -L$(EBROOTDEP)/lib/private"),
        ("lib/private", "-L$(EBROOTDEP)/lib/../lib/private"),
        (
            "lib/private",
            "$$(echo -L $(EBROOTDEP)/lib/private > link.rsp; echo @link.rsp)",
        ),
    ] {
        let site = Site::new();
        site.library("dep/1", "dep", libdir, "");
        site.program("app/1", "dep", flags, "dependencies.dep = '1'");
        site.rbuild("app-1.toml").ok();
        assert_eq!(site.shell(RUN).ok().stdout, "dep/1\n", "{flags}");
    }
}

fn build_plain_program(site: &Site, flags: &str) -> crate::site::Ran {
    let script = format!(
        "cd {{{{ installdir }}}}; mkdir bin; echo 'int main() {{ return 0; }}' | $CC -x c - {flags} -o bin/app"
    );
    site.scripted("app/1", &script, "");
    site.rbuild("app-1.toml --rebuild")
}

#[test]
fn a_static_program_gets_no_run_path() {
    let site = Site::new();
    site.write("link.rsp", "-static-pie");
    for flags in [
        "-static",
        "-static-pie",
        "-static-pie $LDFLAGS",
        &format!("$LDFLAGS @{}", site.text("link.rsp")),
    ] {
        build_plain_program(&site, flags).ok();
        site.shell(RUN).ok();
    }
}

#[test]
fn a_relative_run_path_is_refused() {
    let site = Site::new();
    build_plain_program(&site, "-Wl,-rpath,../lib")
        .exits(1)
        .says("is relative");
    build_plain_program(&site, "-Wl,-rpath,:/usr/lib")
        .exits(1)
        .says("is relative");
    build_plain_program(&site, "'-Wl,-rpath,$ORIGIN/../lib'").ok();
}

#[test]
fn a_bare_star_names_what_it_lets_through() {
    let site = Site::new();
    let script =
        "cd {{ installdir }}; echo 'int main() {}' | $CC -x c - -Wl,--no-as-needed -lssl -o app";
    site.scripted("app/1", script, "sanity.system-libraries = ['*']");
    site.rbuild("app-1.toml")
        .ok()
        .says("libssl.so")
        .never_says("libc.so");
    site.scripted("app/1", script, "sanity.system-libraries = ['libssl.so*']");
    site.rbuild("app-1.toml --rebuild")
        .ok()
        .never_says("libssl.so");
}

#[test]
fn a_script_names_the_python_that_the_host_has() {
    let site = Site::new();
    site.shell("mkdir host; ln -s /usr/bin/{python3,bash,sh,mkdir,chmod,env} host")
        .ok();
    let script = "cd {{ installdir }}; mkdir bin; echo 'print(1)' > bin/app; chmod +x bin/app";
    site.scripted("app/1", script, "build.fix-shebangs.python = ['bin/*']");
    site.rbuild("app-1.toml --system-path host").ok();
    assert_eq!(site.shell(&format!("PATH=host {RUN}")).ok().stdout, "1\n");
}

#[test]
fn a_module_hides_none_of_the_systems_manuals() {
    for syntax in ["lua", "tcl"] {
        let site = Site::new();
        site.scripted(
            "app/1",
            "install -D /dev/null {{ installdir }}/share/man/man1/app.1",
            "",
        );
        site.rbuild(&format!("app-1.toml --module-syntax {syntax}"))
            .ok();
        site.lmod("unset MANPATH; module load app; manpath -q")
            .ok()
            .says("app/1/share/man")
            .says("/usr/share/man");
    }
}

#[test]
fn a_value_that_a_module_cannot_hold_is_refused() {
    let site = Site::new();
    site.bundle("app/1", r#"module.env.COLUMNS_OF = "a\tb""#);
    site.rbuild("app-1.toml --module-syntax tcl")
        .exits(1)
        .says("`COLUMNS_OF`");
    site.rbuild("app-1.toml --module-syntax lua").ok();
    assert_eq!(
        site.lmod(r#"module load app; echo "$COLUMNS_OF""#)
            .ok()
            .stdout,
        "a\tb\n"
    );
}

#[test]
fn the_printed_lines_open_the_level_of_a_compiler_without_a_module() {
    let site = Site::new();
    let version = site.shell("gcc -dumpfullversion").ok().stdout;
    site.bundle("app/1", "module.env.SAYS = 'works'");
    let built = site
        .rbuild(&format!(
            "app --toolchain GCC/{version} --module-naming-scheme hierarchical"
        ))
        .ok();
    let lines = Vec::from_iter(
        built
            .stdout
            .lines()
            .filter(|line| line.starts_with("module ")),
    );
    site.lmod(&format!("{} && echo $SAYS", lines.join(" && ")))
        .ok()
        .says("works");
}

#[test]
fn a_copy_of_an_install_is_not_called_uninstalled() {
    let site = Site::new();
    site.bundle("app/1", "");
    site.rbuild("app-1.toml").ok();
    site.shell("cp -a prefix/software/app/1 prefix/software/app/1.bak")
        .ok();
    site.rbuild("uninstall app/1.bak")
        .exits(2)
        .says("is a copy of app/1");
    assert!(site.has_module("app/1"));
}

#[test]
fn the_list_for_users_leaves_out_what_the_site_hides() {
    let site = Site::new();
    site.bundle("app/1", "");
    site.bundle("app/2", "");
    site.rbuild("app-1.toml app-2.toml").ok();
    for (file, line) in [
        ("app/.modulerc.lua", "hide_version('app/1')"),
        (".modulerc", "module-hide --hard app/1"),
    ] {
        site.write(&format!("prefix/modules/all/{file}"), line);
        site.rbuild("list --format csv")
            .ok()
            .says("app,2")
            .never_says("app,1");
        site.write(&format!("prefix/modules/all/{file}"), "");
    }
}

#[test]
fn a_script_whose_interpreter_is_elsewhere_gets_the_one_on_the_path() {
    let site = Site::new();
    let script = r#"cd {{ installdir }}; mkdir bin
printf '#!/opt/nowhere/perl -w\nprint "perl $^W\\n"' > bin/app
printf '#!/usr/bin/env rbuild-has-no-such\n' > bin/lost; printf '#!/bin/sh -e\n' > bin/fine; chmod +x bin/*"#;
    site.scripted("app/1", script, "");
    site.rbuild("app-1.toml")
        .ok()
        .says("bin/lost (rbuild-has-no-such)")
        .never_says("bin/app");
    assert_eq!(site.shell(RUN).ok().stdout, "perl 1\n");
    assert_eq!(
        site.read("prefix/software/app/1/bin/fine"),
        "#!/bin/sh -e\n"
    );
}
