//! The work of a code's developer: `develop`, `env`, the vendor's MPI, and portable lock files.

use crate::site::{Ran, Site};

const CMAKE: &str = "cmake_minimum_required(VERSION 3.10)\nproject(x C)\nfile(GLOB parts part*.c)\n\
    add_library(parts SHARED ${parts})\nadd_executable(app main.c)\ntarget_link_libraries(app parts)\ninstall(TARGETS app parts)\n";

fn site_with_checkout() -> Site {
    let site = Site::new();
    site.write("code/CMakeLists.txt", CMAKE);
    site.write(
        "code/main.c",
        "#include <stdio.h>\nchar *word(void);\nint main(void) { puts(word()); }\n",
    );
    site.write("code/part1.c", "char *word(void) { return \"one\"; }\n");
    site.write("code/part2.c", "int unused;\n");
    site.write("code/.gitignore", "*.out\nscratch/\n");
    site.shell("git init -q code").ok();
    site.recipe("app/dev", "CMakeMake", "sources = [{ folder = 'code' }]");
    site
}

fn compiled(site: &Site) -> String {
    site.shell(r"grep -ho 'Building C object .*' prefix/software/app/*/.rbuild/build.log | sed 's,.*/,,' | sort | xargs").ok().stdout.trim().into()
}

#[test]
fn a_second_develop_compiles_only_what_has_changed() {
    for lacks in ["", "exchange flock namespaces"] {
        let site = site_with_checkout();
        let develop = || Ran::of(&mut site.rbuild_on(lacks, "develop app"));
        let says = || {
            site.lmod("module load app/dev && env -u LD_LIBRARY_PATH app 2>&1")
                .stdout
        };
        develop().ok();
        assert_eq!(
            (&*compiled(&site), &*says()),
            ("main.c.o part1.c.o part2.c.o", "one\n")
        );

        site.edit("code/part1.c", "\"one\"", "two");
        site.rbuild("app -D").ok().says("rbuild develop");
        develop().exits(1).says("undeclared");
        assert_eq!(says(), "one\n");
        site.edit("code/part1.c", "two", "\"two\"");
        develop().ok().says("1 changed file");
        assert_eq!((&*compiled(&site), &*says()), ("part1.c.o", "two\n"));
        site.rbuild("verify app").ok();
        site.rbuild("app").ok().never_says("stale");

        site.write("code/part3.c", "int more;\n");
        develop().ok();
        assert_eq!(compiled(&site), "part3.c.o");
        site.shell("rm code/part2.c").ok();
        develop().ok().says("part2.c is gone");
        assert_eq!(compiled(&site), "main.c.o part1.c.o part3.c.o");
        assert_eq!(
            site.shell("find prefix/sources -name 'folder-*.tar' | wc -l")
                .stdout,
            // Those of the live install and of the one before it.
            "2\n"
        );

        site.write(
            "code/CMakeLists.txt",
            format!("{CMAKE}install(CODE \"message(FATAL_ERROR no)\")"),
        );
        develop().exits(1).says("install failed");
        assert_eq!(says(), "two\n");
    }
}

#[test]
fn an_incremental_build_enters_no_cache_and_a_rebuild_starts_clean() {
    let site = site_with_checkout();
    site.rbuild("app").ok();
    site.rbuild("develop app").ok();
    site.rbuild("develop app").ok().says("0 changed files");
    site.rbuild("cache keygen key").ok();
    site.rbuild("cache push app --to cache --signing-key key")
        .says("rbuild develop");
    assert!(!site.has("cache") || site.shell("ls cache | grep -c json").stdout == "0\n");
    site.rbuild("app --rebuild").ok();
    assert_eq!(compiled(&site), "main.c.o part1.c.o part2.c.o");
    site.rbuild("uninstall app").ok();
    assert_eq!(site.shell("find prefix/software -type f").stdout, "");
}

#[test]
fn a_checkout_can_take_the_place_of_a_release_in_either_kind_of_recipe() {
    let site = site_with_checkout();
    site.recipe(
        "app/1",
        "CMakeMake",
        "sources = [{ file = 'absent.tar.gz' }]",
    );
    site.write("app-2.eb", "easyblock = 'CMakeMake'\nname = 'app'\nversion = '2'\nhomepage = description = 'none'\ntoolchain = SYSTEM\n\
        sources = ['absent.tar.gz']\nsanity_check_paths = {'files': ['bin/app'], 'dirs': []}\nallow_system_deps = [('CMake', '3.25.1')]\n");
    site.rbuild("develop app@1").exits(2).says("--source DIR");
    for (version, from, to) in [("1", "one", "two"), ("2", "two", "three")] {
        site.rbuild(&format!("develop app@{version} --source code"))
            .ok();
        site.edit("code/part1.c", from, to);
        site.rbuild(&format!("develop app@{version} --source code"))
            .ok()
            .says("1 changed file");
        site.lmod(&format!("module load app/{version}-dev && app"))
            .ok()
            .says(to);
    }
}

#[test]
fn files_that_git_ignores_are_no_input() {
    let site = site_with_checkout();
    site.write("code/inner/.gitignore", "*.tmp\n");
    site.shell("git init -q code/inner").ok();
    site.rbuild("app").ok();
    ["run.out", "scratch/big", "inner/own.tmp"]
        .iter()
        .for_each(|file| site.write(&format!("code/{file}"), "x"));
    site.rbuild("app").ok().never_says("stale");
    site.write("code/untracked.h", "x");
    site.rbuild("app").ok().says("stale");

    site.write(".gitignore", "*\n");
    site.shell("rm -rf code/.git; git init -q .").ok();
    site.rbuild("app --rebuild").ok();
}

/// Debian's MPICH in a prefix of its own. Its `mpi.h` has these lines too.
fn vendor_mpi(site: &Site, folder: &str, lines: &str) {
    site.write(
        &format!("{folder}/include/mpi.h"),
        format!("#define MPICH_VERSION \"3.4a2\"\n{lines}\n"),
    );
    site.shell(&format!(
        "mkdir -p {folder}/bin; ln -sf /usr/bin/mpicc.mpich {folder}/bin/mpicc"
    ))
    .ok();
}

#[test]
fn the_vendors_mpi_and_its_version_are_found() {
    let site = Site::new();
    site.bundle("code/1", "dependencies.MPI = '*'");
    let first = |name: &str, value: &str| {
        Ran::of(site.rbuild_command("code -D --json").env(name, value))
            .ok()
            .column("module")
            .remove(0)
    };
    vendor_mpi(&site, "cray", "#define CRAY_MPICH_VERSION 8.1.28");
    vendor_mpi(&site, "intel", "#  define I_MPI_VERSION \"2021.11.0\"");
    assert_eq!(
        first("CRAY_MPICH_DIR", &site.text("cray")),
        "cray-mpich/8.1.28"
    );
    assert_eq!(
        first("PATH", &format!("{}:/usr/bin", site.text("intel/bin"))),
        "impi/2021.11.0"
    );
    assert!(site.plan("code").len() > 2);

    site.configure("[externals.MPI]");
    assert_eq!(site.plan("code"), ["MPI/4.1.4", "code/1"]);
    site.configure(&format!(
        "[externals.vendor]\nprovides = ['MPI']\nprefix = '{}'",
        site.text("cray")
    ));
    assert_eq!(site.plan("code")[0], "vendor/8.1.28");
    site.write(
        "modules/vendor.lua",
        format!("prepend_path('PATH', '{}')", site.text("intel/bin")),
    );
    site.configure("[externals.MPI]\nmodule = 'vendor'");
    let ran = Ran::of(
        site.rbuild_command("code -D --json")
            .env("MODULEPATH", site.text("modules")),
    );
    assert_eq!(ran.ok().column("version")[0], "2021.11.0");
}

#[test]
fn the_build_environment_has_the_externals_and_the_dependencies() {
    let site = Site::new();
    vendor_mpi(&site, "mpi", "");
    site.configure(&format!(
        "[externals.MPI]\nprefix = '{}'\nenv.VENDOR = 'yes'",
        site.text("mpi")
    ));
    site.library("base/1", "base", "lib", "");
    site.bundle(
        "code/1",
        "dependencies = { MPI = '*', base = '1' }\nbuild.env.OWN = 'a $b'",
    );
    site.write(
        "main.c",
        "int puts(); char *base(); int main() { puts(base()); }",
    );
    site.write("steps", "set -e; $MPICC main.c $LDFLAGS -lbase -o main; echo \"$(env -i ./main) $VENDOR $OWN $(command -v mpicc)\"");
    let expected = format!("base/1 yes a $b {}\n", site.text("mpi/bin/mpicc"));
    site.rbuild("env code -D").ok().says("base/1");
    assert!(!site.has_module("base/1"));
    assert_eq!(site.rbuild("env code -- bash steps").ok().stdout, expected);
    assert_eq!(
        site.shell(&format!(
            "{} env code < steps",
            env!("CARGO_BIN_EXE_rbuild")
        ))
        .ok()
        .stdout,
        expected
    );
    assert!(!site.has_module("code/1"));
    site.rbuild("env code -- echo --debug --hooks x.py")
        .ok()
        .says("--debug --hooks x.py");
    site.rbuild("env code -- false").exits(1);
    site.rbuild("code --dump-env-script").ok();
    assert_eq!(
        site.lmod("source code-1.env; bash steps").ok().stdout,
        expected
    );
}

#[test]
fn a_lock_file_can_leave_the_externals_to_each_machine() {
    let site = Site::new();
    site.bundle("lib/1", "");
    site.bundle("code/1", "dependencies = { MPI = '*', lib = '*' }");
    site.write(
        "stack.toml",
        "recipes = ['code']\nmatrix.toolchain = ['GCC']",
    );
    let machine = |mpi: &str, gcc: &str| {
        site.configure(&format!("[externals.MPI]\nprefix = '/usr'\nversion = '{mpi}'\n[externals.GCC]\nprefix = '/usr'\nversion = '{gcc}'"));
        site.rbuild(&format!(
            "--stack stack.toml --locked --prefix tree-{mpi} --json"
        ))
    };
    machine("8.1.28", "12.2").exits(2);
    site.rbuild("lock stack.toml").ok();
    machine("8.1.29", "12.2").exits(2).says("MPI/8.1.29");
    site.rbuild("lock stack.toml --without-externals").ok();
    site.bundle("lib/2", "");
    for _ in 0..2 {
        assert!(
            machine("9.0", "13.1")
                .ok()
                .column("module")
                .contains(&"lib/1-GCC-13.1".into())
        );
    }
    site.bundle("lib/1", "# edited");
    machine("9.0", "13.1").exits(2).says("recipe is");
}

#[test]
fn any_two_stored_results_can_be_compared() {
    let site = Site::new();
    let figure = "figures.rate = { pattern = '(\\d+)', unit = 'MB/s', better = 'higher' }";
    site.bundle(
        "code/dev",
        &format!(
            "[benchmarks.speed]\ncommand = 'cat {}'\n{figure}",
            site.text("rate")
        ),
    );
    let ids = ["100", "50", "200"].map(|rate| {
        site.write("rate", rate);
        site.rbuild("bench code --repeats 3 --json").ok().json()["results"][0]["id"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let today = site.shell("date -u +%F").stdout;
    site.rbuild("bench list")
        .ok()
        .says(&format!("{}  {}", ids[1], &today[..5]));
    site.rbuild(&format!("bench compare {} {}", ids[0], ids[1]))
        .exits(1)
        .says("-50.0%");
    site.rbuild(&format!("bench compare {} {}", ids[1], ids[2]))
        .ok()
        .says("+300.0%");
    site.rbuild(&format!("bench compare {} dev", ids[0]))
        .exits(2)
        .says("not two ids");
}
