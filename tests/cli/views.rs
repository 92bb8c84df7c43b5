//! `module.view = true`: one module, and one merged folder, for a whole graph.

use std::collections::BTreeSet;

use crate::site::{Ran, Site};

const LMOD: &str = "source /usr/share/lmod/lmod/init/bash";
const VIEW: &str = "prefix/software/.views/all/1";

/// `low` has a library, a header, a program and a Python module. `mid` has a program and another. `all` is their view.
fn site() -> Site {
    let site = Site::new();
    for version in ["1", "2"] {
        let script = r#"cd {{ installdir }}; mkdir -p bin include lib/pkgconfig python share/info; echo low > README; echo low > share/info/dir
echo 'int low(void);' > include/low.h; echo 'int low(void) { return 7; }' | $CC -xc - -shared -fPIC $LDFLAGS -o lib/liblow.so
printf 'Name: low\nDescription: none\nVersion: 1\nLibs: -llow\n' > lib/pkgconfig/low.pc
printf '#!/bin/sh\necho low\n' > bin/low; chmod +x bin/*; echo 'WORD = "first"' > python/low.py; : > python/same.py"#;
        let module = "module.paths.PYTHONPATH = ['python']\nmodule.env.LOW_WORD = 'first'\nprovides = ['Base']";
        site.scripted(&format!("low/{version}"), script, module);
    }
    let script = r#"cd {{ installdir }}; mkdir -p bin lib64 python share/info; echo mid > README; echo mid > share/info/dir; : > lib64/libmid.a
printf '#!/bin/sh\nlow; echo mid\n' > bin/mid; chmod +x bin/*; echo 'from low import WORD' > python/mid.py; : > python/same.py"#;
    let rest = "dependencies.low = '1'\nmodule.paths.PYTHONPATH = ['python']\nmodule.aliases.here = 'cd {{ installdir }}'";
    site.scripted("mid/1", script, rest);
    site.bundle("all/1", "dependencies.mid = '1'\nmodule.view = true");
    site
}

const USE: &str = "mid; python3 -Bc 'import mid; print(mid.WORD)'; echo $LOW_WORD";

fn used(site: &Site) -> String {
    let ran = site.lmod(&format!("module load all/1 && {USE}")).ok();
    ran.stdout.replace('\n', " ")
}

#[test]
fn one_module_gives_the_whole_graph_and_takes_it_away_again() {
    for syntax in ["lua", "tcl"] {
        let site = site();
        site.rbuild(&format!("all-1.toml --module-syntax {syntax}"))
            .ok();
        assert_eq!(used(&site), "low mid first first ");
        let ran = site.lmod(
            r#"plain() { env | grep -v -e '^_' -e '^LMOD' -e '^LOADEDMODULES' -e '^MANPATH' | sort; }; plain > before
            module load all/1; echo $LOADEDMODULES $LD_LIBRARY_PATH $PATH $EBROOTLOW $EBVERSIONMID; alias here
            printf '#include <low.h>\nint main() { return low(); }' | gcc -xc - $(pkg-config --libs low) -o mine; ./mine; echo $?
            module unload all/1; plain | diff before -"#,
        );
        let [view, software] = [VIEW, "prefix/software"].map(|inner| site.text(inner));
        let expected = format!(
            "all/1 {view}/lib {view}/bin:/usr/bin:/bin {software}/low/1 1\nalias here='cd {software}/mid/1'\n7\n"
        );
        assert_eq!(ran.ok().stdout, expected);
        site.rbuild("verify all").ok();
    }
}

#[test]
fn cmake_and_r_find_their_packages_in_a_view() {
    let site = site();
    for (name, code, needs) in [
        ("one", "f <- function() 20", ""),
        ("two", "g <- function() one::f() + 1", "one"),
    ] {
        site.write(
            &format!("{name}/DESCRIPTION"),
            format!("Package: {name}\nVersion: 1.0\nImports: {needs}\n"),
        );
        site.write(&format!("{name}/NAMESPACE"), "exportPattern('.')\n");
        site.write(&format!("{name}/R/code.R"), format!("{code}\n"));
        let script = format!(
            "cd {{{{ installdir }}}}; mkdir -p {name}/R; R CMD INSTALL -l {name}/R {}",
            site.text(name)
        );
        let needs = if needs.is_empty() { "mid" } else { needs };
        let rest = format!("dependencies.{needs} = '1'\nmodule.paths.R_LIBS_SITE = ['{name}/R']");
        site.scripted(&format!("{name}/1"), &script, &rest);
    }
    site.edit("all-1.toml", "mid", "two");
    site.rbuild("all-1.toml").ok();
    site.write(
        "main.c",
        "#include <low.h>\nint main() { return low() - 7; }",
    );
    site.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nfind_library(LOW low REQUIRED)\nadd_executable(p main.c)\ntarget_link_libraries(p ${LOW})",
    );
    let ran = site.lmod(
        "module load all/1; (cmake -B b . && make -C b) >&2 && b/p && Rscript -e 'cat(two::g())'",
    );
    assert_eq!(ran.ok().stdout, "21");

    // A job keeps its packages, which R reads piece by piece.
    site.write(
        "one/R/code.R",
        "e <- function() 0\nf <- function() 10 + 20\n",
    );
    let rebuild = format!("{} one-1.toml --rebuild >&2", env!("CARGO_BIN_EXE_rbuild"));
    let job = format!("library(one); stopifnot(system(\"{rebuild}\") == 0); cat(f(), \"\")");
    let ran = site.lmod(&format!(
        "module load all/1; Rscript -e '{job}'; module load all/1; Rscript -e 'cat(one::f())'"
    ));
    assert_eq!(ran.ok().stdout, "20 30");
}

#[test]
fn it_conflicts_with_other_versions_and_lives_with_its_own() {
    for syntax in ["lua", "tcl"] {
        let site = site();
        site.bundle("rival/1", "provides = ['Base']");
        site.bundle("twin/1", "dependencies.low = '1'\nmodule.view = true");
        site.bundle("later/1", "dependencies.low = '2'\nmodule.view = true");
        let all = "all-1.toml rival-1.toml twin-1.toml later-1.toml";
        site.rbuild(&format!("{all} --module-syntax {syntax}")).ok();
        for other in ["low/2", "rival/1", "later/1"] {
            for [first, second] in [["all/1", other], [other, "all/1"]] {
                let ran = site.lmod(&format!(
                    "module load {first} && ! module load {second} && echo $LOADEDMODULES"
                ));
                assert_eq!(ran.ok().says("Unload").stdout, format!("{first}\n"));
            }
        }
        for other in ["low/1", "mid/1", "twin/1"] {
            for [going, staying] in [["all/1", other], [other, "all/1"]] {
                let script = format!(
                    "for order in '{going} {staying}' '{staying} {going}'; do
                     module load $order; module unload {going}; echo $LOW_WORD $(low); module unload {staying}; echo $LOW_WORD.; done"
                );
                assert_eq!(
                    site.lmod(&script).ok().stdout,
                    "first low\n.\n".repeat(2),
                    "{going} {syntax}"
                );
            }
        }
    }
}

#[test]
fn a_clash_names_both_packages_and_changes_nothing() {
    let site = site();
    let clashes = |from: &str, to: &str| site.edit("mid-1.toml", from, to);
    clashes("chmod +x", "echo other > bin/low; chmod +x");
    (site.rbuild("all-1.toml").exits(1)).says("low/1 and mid/1 both have bin/low");
    assert!(!site.has_module("all/1") && !site.has(VIEW));

    clashes("> bin/low;", "> bin/other;");
    site.rbuild("mid-1.toml --rebuild").ok();
    site.rbuild("all-1.toml").ok();
    (site.rbuild("rollback mid -D").exits(1)).says("both have bin/low");
    site.edit("low-1.toml", "chmod +x", "echo mine > bin/other; chmod +x");
    for flag in ["", "--dependents"] {
        let ran = site
            .rbuild(&format!("low-1.toml --rebuild {flag}"))
            .exits(1);
        ran.says("the view of all/1").says("both have bin/other");
        assert!(!site.has("prefix/software/low/1/bin/other"));
        assert_eq!(used(&site), "low mid first first ");
    }
}

#[test]
fn each_change_of_a_member_reaches_the_view_and_a_running_job_keeps_its_packages() {
    for lacks in ["", "exchange flock namespaces"] {
        let site = site();
        let rbuild = |words: &str| Ran::of(&mut site.rbuild_on(lacks, words)).ok();
        rbuild("all-1.toml");
        let job = site.lmod("module load all/1; export -p").ok().stdout;
        let in_job = |script: &str| {
            site.shell(&format!("{job}\n{script}"))
                .ok()
                .stdout
                .replace('\n', " ")
        };
        let built = site.read("prefix/software/all/1/.rbuild/receipt.json");

        site.edit("low-1.toml", "first", "second");
        site.edit("low-1.toml", "chmod +x", "cp bin/low bin/new; chmod +x");
        rbuild("low-1.toml --rebuild");
        assert_eq!(used(&site), "low mid second second ");
        assert_eq!(in_job(&format!("new; {USE}")), "low low mid first first ");
        let unloading =
            "source /usr/share/lmod/lmod/init/bash; module unload all/1; echo $PYTHONPATH.";
        assert_eq!(in_job(unloading), ". ");

        rbuild("rollback low");
        assert_eq!(used(&site), "low mid first first ");
        assert!(!site.path(&format!("{VIEW}/bin/new")).is_symlink());
        site.edit("low-1.toml", "'second'", "'third'");
        rbuild("low-1.toml --module-only");
        assert_eq!(used(&site), "low mid first third ");
        assert_eq!(
            site.read("prefix/software/all/1/.rbuild/receipt.json"),
            built
        );

        rbuild("low-1.toml --rebuild --dependents");
        rbuild("clean --generations");
        assert_eq!(used(&site), "low mid second third ");
        assert_eq!(in_job(USE), "low mid second first ");
        let states =
            site.shell("find prefix/software/.views/all -mindepth 1 -maxdepth 1 -type d | wc -l");
        assert_eq!(states.stdout, "1\n");
        rbuild("verify all");

        rbuild("uninstall low --dependents");
        assert_eq!(
            site.shell("find prefix/software/.views -type f -o -type l")
                .stdout,
            ""
        );
    }
}

#[test]
fn module_only_turns_a_view_on_and_off_and_mends_it() {
    let site = site();
    site.edit("all-1.toml", "true", "false");
    site.rbuild("all-1.toml").ok();
    let loaded = || {
        site.lmod("module load all/1; echo $LOADEDMODULES")
            .ok()
            .stdout
    };
    site.edit("all-1.toml", "false", "true");
    site.rbuild("all-1.toml --module-only").ok();
    assert_eq!(loaded(), "all/1\n");

    site.shell(&format!("rm {VIEW}/bin/low; echo mine > {VIEW}/bin/notes"))
        .ok();
    (site.rbuild("verify all").exits(1))
        .says("files.view")
        .says("missing: bin/low");
    site.rbuild("all-1.toml --module-only").ok().says(".kept-");
    assert_eq!(
        site.shell("cat prefix/software/.views/all/.1.kept-*/bin/notes")
            .stdout,
        "mine\n"
    );
    assert_eq!(used(&site), "low mid first first ");

    site.rbuild("low-2.toml").ok();
    let shell = site.lmod("module load all/1; export -p").ok().stdout;
    site.edit("all-1.toml", "true", "false");
    site.rbuild("all-1.toml --module-only").ok();
    assert_eq!(loaded(), "low/1:mid/1:all/1\n");
    // Users' programs and virtual environments may name it.
    site.rbuild("clean --generations").ok();
    assert!(site.has(&format!("{VIEW}/bin/low")));
    site.shell(&format!("{shell}\n{LMOD}; module purge; module load low/2"))
        .ok();
}

#[test]
fn a_view_takes_in_other_tools_modules_and_another_tree_can_build_on_it() {
    let site = site();
    site.shell("mkdir -p theirs/old/1/bin vendor/bin; cp /bin/true theirs/old/1/bin/old; cp /bin/true vendor/bin/vendor").ok();
    let root = site.text("theirs/old/1");
    site.write(
        "prefix/modules/all/old/1.lua",
        format!("local root = \"{root}\"\nsetenv(\"EBROOTOLD\", root)\nprepend_path(\"PATH\", pathJoin(root, \"bin\"))\n"),
    );
    site.configure(&format!(
        "[externals.vendor]\nversion = '1'\nprefix = '{}'",
        site.text("vendor")
    ));
    site.edit(
        "all-1.toml",
        "module.view",
        "dependencies.old = '1'\ndependencies.vendor = '1'\nmodule.view",
    );
    site.rbuild("all-1.toml").ok();
    let ran = site.lmod("module load all/1; echo $LOADEDMODULES $EBROOTOLD; which old vendor");
    let expected = format!(
        "all/1 {root}\n{}/bin/old\n{}\n",
        site.text(VIEW),
        site.text("vendor/bin/vendor")
    );
    assert_eq!(ran.ok().stdout, expected);

    let script = "echo 'int low(); int main() { return low() - 7; }' | $CC -xc - $LDFLAGS -llow -o {{ installdir }}/mine";
    site.scripted("mine/1", script, "dependencies.all = '1'");
    site.shell("mkdir personal; mv mine-1.toml personal").ok();
    let rbuild = env!("CARGO_BIN_EXE_rbuild");
    let ran = site.lmod(&format!(
        "cd personal; {rbuild} mine-1.toml --prefix $PWD && ls software"
    ));
    assert_eq!(ran.ok().stdout.lines().last(), Some("mine"));
    site.shell("test ! -e personal/software/all && personal/software/mine/1/mine")
        .ok();
}

#[test]
fn a_licensed_member_closes_the_view() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let site = site();
    site.shell("chmod 755 .").ok();
    site.rbuild("all-1.toml").ok();
    site.rbuild("low-1.toml --rebuild --licence-group 2").ok();
    site.write(
        "load",
        format!(
            "source /usr/share/lmod/lmod/init/bash; module use {}; module load all/1 && mid",
            site.text("prefix/modules/all")
        ),
    );
    let as_user = |groups: &str| {
        site.shell(&format!(
            "setpriv --reuid 2001 --regid 2001 --groups {groups} bash load"
        ))
    };
    assert_eq!(as_user("2").ok().stdout, "low\nmid\n");
    as_user("1").exits(1).says("You cannot read");
    site.rbuild("low-1.toml --rebuild --licence-group 1").ok();
    as_user("1").ok();
    as_user("2").exits(1);
}

#[test]
fn a_kill_or_a_full_disk_leaves_the_view_with_its_members() {
    let stride = if crate::faults::runs_all() { 1 } else { 11 };
    for (lacks, fault) in [
        ("", "kill"),
        ("exchange flock namespaces", "kill"),
        ("", "full"),
    ] {
        let site = Site::new();
        let script = "cd {{ installdir }}; mkdir bin; echo old > word; cp /bin/true bin/old";
        site.scripted("low/1", script, "module.env.WORD = 'old'");
        site.scripted(
            "all/1",
            "cd {{ installdir }}; mkdir bin; : > bin/all",
            "dependencies.low = '1'\nmodule.view = true",
        );
        Ran::of(&mut site.rbuild_on(lacks, "all-1.toml")).ok();
        site.edit("low-1.toml", "old", "new");
        site.shell("cp -a prefix before").ok();
        let seen = || {
            let script =
                format!("module load all/1; echo $WORD $(cat $EBROOTLOW/word) $(ls -L {VIEW}/bin)");
            site.lmod(&script).ok().stdout
        };
        let mut outcomes = BTreeSet::new();
        Ran::of(
            site.rbuild_on(lacks, "low-1.toml --rebuild")
                .env("FAULT_LOG", site.path("calls")),
        )
        .ok();
        for call in (1..=site.read("calls").lines().count()).step_by(stride) {
            site.shell("rm -rf prefix; cp -a before prefix").ok();
            let mut rebuild = site.rbuild_on(lacks, "low-1.toml --rebuild");
            Ran::of(
                rebuild
                    .env("FAULT", fault)
                    .env("FAULT_AT", call.to_string()),
            );
            let after = seen();
            assert!(
                ["old old all old\n", "new new all new\n"].contains(&&*after),
                "{fault} at {call}: {after}"
            );
            Ran::of(&mut site.rbuild_on(lacks, "clean")).ok();
            assert_eq!(seen(), after, "{fault} at {call}");
            site.rbuild("verify all").ok();
            outcomes.insert(after);
        }
        assert_eq!(outcomes.len(), 2);
    }
}

#[test]
fn a_search_through_the_view_finds_what_the_modules_find() {
    let site = Site::new();
    let package = |module: &str, files: &str, rest: &str| {
        let script = format!(
            "cd {{{{ installdir }}}}; for file in {files}; do install -D /dev/null $file; echo 'print(\"{module}\")' > $file; done"
        );
        site.scripted(module, &script, rest);
    };
    package(
        "base/1",
        "python/six.py scripts/sort",
        "module.paths.PYTHONPATH = ['python']",
    );
    package(
        "mid/1",
        "site/six.py scripts/tool",
        "dependencies.base = '1'\nmodule.paths = { PYTHONPATH = ['site'], PATH = ['scripts'] }",
    );
    package(
        "all/1",
        "python/other.py",
        "dependencies.mid = '1'\nmodule.paths.PYTHONPATH = ['python']\nmodule.view = true",
    );
    (site.rbuild("all-1.toml").exits(1)).says("base/1 and mid/1 both have six.py on PYTHONPATH");

    site.edit("all-1.toml", "python", "site");
    site.rbuild("all-1.toml").ok();
    let ran = site.lmod(
        "module load all/1; python3 -Bc 'import six, other'; which sort; basename $(which tool)",
    );
    assert_eq!(ran.ok().stdout, "mid/1\nall/1\n/usr/bin/sort\ntool\n");
}

#[test]
fn easybuilds_modules_keep_their_meaning_and_code_stays_with_its_own_module() {
    for syntax in ["Lua", "Tcl"] {
        let site = Site::new();
        let easyconfig = |name: &str, rest: &str| {
            let head = format!(
                "easyblock = 'Bundle'\nname = '{name}'\nversion = '1'\nhomepage = description = 'two\\nlines'\ntoolchain = SYSTEM"
            );
            let files = format!(
                "postinstallcmds = ['cd %(installdir)s; install -D /bin/true bin/{name}; install -D /bin/true late/file']"
            );
            site.write(
                &format!("{name}-1.eb"),
                format!("{head}\n{files}\n{rest}\n"),
            );
        };
        easyconfig(
            "coded",
            "modaliases = {'hello': 'echo hello'}\nmodextrapaths = {'PATH': 'bin'}",
        );
        easyconfig(
            "plain",
            "dependencies = [('coded', '1')]\nmodextravars = {'WORD': 'a b'}
modextrapaths = {'PATH': 'bin', 'LATE': {'paths': 'late', 'prepend': False}, 'ODD': {'paths': 'late', 'delimiter': ';'}}",
        );
        let eb = format!(
            "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES=1 PATH={}/easybuild/bin:$PATH eb plain-1.eb --robot . --prefix prefix --module-syntax {syntax}",
            env!("CARGO_TARGET_TMPDIR")
        );
        site.lmod(&eb).ok();
        site.bundle("kin/1", "module.lua-footer = 'family(\"kind\")'");
        site.bundle(
            "all/1",
            "dependencies = { plain = '1', kin = '1' }\nmodule.view = true",
        );
        site.rbuild("all-1.toml").ok();
        let show = "echo $WORD $LATE $EBROOTPLAIN $LMOD_FAMILY_KIND; realpath $(which plain coded) ${ODD%;*}/file; echo ${ODD#*;}; alias hello";
        let [by_view, by_modules] = ["all/1", "plain/1 kin/1"].map(|modules| {
            site.lmod(&format!(
                "export LATE=mine ODD=mine; module load {modules}; {show}"
            ))
            .ok()
            .stdout
        });
        assert_eq!(by_view, by_modules);
        let ran = site.lmod("module load all/1; echo $LOADEDMODULES | tr : '\\n' | sort");
        assert_eq!(ran.stdout, "all/1\ncoded/1\nkin/1\n");
    }
}
