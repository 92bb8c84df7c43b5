//! What a build gets around it: its locale, flags, tools and network.

use crate::server::{Reply, Server};
use crate::site::{Ran, Site};

#[test]
fn names_beyond_ascii_can_be_unpacked() {
    let site = Site::new();
    let script = "echo one > Ångström; tar --format=pax -cf data.tar Ångström; rm Ångström
        cmake -E tar xf data.tar; test -f Ångström";
    site.scripted("toy/1", script, "");
    site.rbuild("toy-1.toml").ok();
}

#[test]
fn a_recipe_and_an_override_add_to_the_flags() {
    let site = Site::new();
    let flags = |stated: &str| {
        site.scripted("toy/1", "echo -n $CFLAGS > {{ installdir }}/flags", stated);
        site.rbuild("toy-1.toml --rebuild --optarch=march=x86-64")
            .ok();
        site.read("prefix/software/toy/1/flags")
    };
    assert_eq!(
        flags("build.env.CFLAGS = '-fPIC'"),
        "-O2 -march=x86-64 -fPIC"
    );
    assert_eq!(flags("build.env.CFLAGS = '-O3'"), "-march=x86-64 -O3");
    assert_eq!(
        flags("build.env.CFLAGS = '-march=core2'"),
        "-O2 -march=core2"
    );
    assert_eq!(flags("build.env.CFLAGS = ''"), "");
    site.configure(
        "[[overrides]]\nname = '*'\nappend.build.env.CFLAGS = '-fstack-protector-strong'",
    );
    assert_eq!(flags(""), "-O2 -march=x86-64 -fstack-protector-strong");
    assert!(
        site.read("prefix/software/toy/1/.rbuild/receipt.json")
            .contains("-O2 -march=x86-64 -fstack-protector-strong")
    );
}

#[test]
fn an_mpis_wrapper_runs_the_toolchains_compiler() {
    let site = Site::new();
    site.shell("mkdir -p llvm/bin; ln -s /usr/bin/clang /usr/bin/clang++ llvm/bin")
        .ok();
    site.configure(&format!(
        "[externals.MPI]\nprefix = '/usr'\n[externals.LLVM]\nprefix = '{}'\nversion = '14'",
        site.text("llvm")
    ));
    site.scripted(
        "toy/1",
        "$MPICC -dM -E -x c /dev/null | grep __clang__",
        "dependencies.MPI = '*'\nsanity.commands = ['$MPICC --version | grep clang']",
    );
    site.rbuild("toy-1.toml --toolchain LLVM/14").ok();
}

#[test]
fn fortran_finds_a_dependency_through_pkg_config() {
    let site = Site::new();
    let install = r#"cd {{ installdir }}; mkdir -p include lib/pkgconfig
        echo "module m; end" | $FC -x f95 -ffree-form -fsyntax-only -J include -
        printf "Name: dep\nDescription: d\nVersion: 1\nCflags: -I$PWD/include\n" > lib/pkgconfig/dep.pc"#;
    site.scripted("dep/1", install, "");
    site.scripted(
        "toy/1",
        "echo 'use m; end' > a.f90; $FC $(pkg-config --cflags dep) a.f90",
        "dependencies.dep = '1'",
    );
    site.rbuild("toy-1.toml").ok();
}

#[test]
fn the_compilers_stay_side_by_side_behind_a_cache() {
    let site = Site::new();
    site.scripted(
        "toy/1",
        "$(dirname $(command -v gcc))/gfortran --version",
        "",
    );
    site.rbuild("toy-1.toml --compiler-cache ccache").ok();
}

#[test]
fn a_command_can_load_a_module_of_the_site() {
    let site = Site::new();
    site.write("vendor/extra/1.lua", "setenv('EXTRA', 'loaded')");
    let build = |script: &str| {
        site.scripted("toy/1", script, "");
        Ran::of(
            site.rbuild_command("toy-1.toml --rebuild")
                .env("MODULEPATH", site.path("vendor")),
        )
    };
    build("module load extra/1; test $EXTRA = loaded").ok();
    build("module load absent").exits(1);
}

#[test]
fn an_offline_build_reaches_only_the_licence_servers() {
    let site = Site::new();
    let [licences, downloads] = [(); 2].map(|()| Server::start(|_, _| Reply::Body(b"text".into())));
    let by_name = licences.url.replace("http://127.0.0.1", "localhost");
    let build = |url: &str, flags: &str| {
        site.scripted("toy/1", &format!("curl -sS {url}; curl -sS {url}"), "");
        site.rbuild(&format!(
            "toy-1.toml --rebuild --licence-servers {by_name} {flags}"
        ))
    };
    build(&downloads.url, "--offline")
        .exits(1)
        .says("`licence-servers`");
    assert!(downloads.requests().is_empty());
    build(&by_name, "--offline").ok();
    build(&by_name, "--sandbox").ok();
    assert_eq!(licences.requests().len(), 4);
    build(&downloads.url, "").ok();
    site.rbuild("toy-1.toml --rebuild --offline --licence-servers 27000@localhost")
        .exits(2)
        .says("HOST:PORT");
}

#[test]
fn ranks_run_in_an_offline_build() {
    let site = Site::new();
    site.write("ranks.c", "#include <mpi.h>\nint main() { MPI_Init(0, 0); MPI_Barrier(MPI_COMM_WORLD); return MPI_Finalize(); }");
    for (mpi, flags) in [("openmpi", "--oversubscribe"), ("mpich", "")] {
        let script = format!(
            "mpicc.{mpi} {} -o ranks; timeout 60 mpirun.{mpi} {flags} -n 2 ./ranks",
            site.text("ranks.c")
        );
        site.scripted("toy/1", &script, "");
        site.rbuild("toy-1.toml --rebuild --offline").ok();
    }
}

#[test]
fn a_build_is_as_nice_as_rbuild() {
    if !std::path::Path::new("/proc/self/autogroup").exists() {
        return eprintln!("Not run: this kernel has no autogroups");
    }
    let site = Site::new();
    let wait =
        "until grep 'nice 19' /proc/self/autogroup > {{ installdir }}/nice; do sleep 0.1; done";
    let rbuild = env!("CARGO_BIN_EXE_rbuild");
    // In init's own session the file is empty. No process can go back there, so a mount stands in.
    let in_inits_session =
        r#"unshare -rm sh -c 'mount --bind /dev/null /proc/$$/autogroup && exec "$@"' -"#;
    for (name, wrapper) in [("plain", ""), ("first", in_inits_session)] {
        site.scripted(&format!("{name}/1"), wait, "");
        site.shell(&format!(
            "{wrapper} nice -n 39 {rbuild} {name}-1.toml --step-timeout 60"
        ))
        .ok();
    }
}

#[test]
fn a_robot_path_that_is_not_there_yet_is_named_only_where_a_recipe_is_missing() {
    let site = Site::new();
    site.bundle("app/1", "");
    site.rbuild("app-1.toml --robot-paths later").ok();
    site.bundle("needy/1", "dependencies.absent = '1'");
    for recipe in ["needy-1.toml", "absent-1.toml"] {
        site.rbuild(&format!("{recipe} --robot-paths later"))
            .exits(2)
            .says("later does not exist");
    }
}

#[test]
fn a_build_gets_huge_pages_as_its_caller_does() {
    let site = Site::new();
    let show = "grep THP_enabled /proc/self/status || true";
    site.scripted(
        "pages/1",
        &format!("({show}) > {{{{ installdir }}}}/seen"),
        "",
    );
    site.rbuild("pages-1.toml").ok();
    assert_eq!(
        site.read("prefix/software/pages/1/seen"),
        site.shell(show).stdout
    );
}
