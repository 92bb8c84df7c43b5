//! A running job keeps the whole of its Python, Perl or R package across a rebuild.

use std::process::Stdio;

use crate::site::Site;

/// Shell text that installs the package `pk` of one language with the number `$N`, the module's
/// search path for it, and a job that reads the package before and after a pause.
const LANGUAGES: [(&str, &str, &str); 3] = [
    (
        "mkdir -p code/pk; echo V = $N | tee code/pk/__init__.py > code/pk/late.py",
        "PYTHONPATH",
        r#"python3 -Bc 'import os, pk; os.system("sh pause"); import pk.late; print(pk.V, pk.late.V)'"#,
    ),
    (
        r#"mkdir code; for m in Early Late; do echo "\$$m::V = $N;" > code/$m.pm; done"#,
        "PERL5LIB",
        r#"perl -e 'require Early; system "sh pause"; require Late; print "$Early::V $Late::V\n"'"#,
    ),
    (
        r#"mkdir -p code {{ builddir }}/pk/R; echo "early <- $N; late <- $N" > {{ builddir }}/pk/R/a.R
           printf 'Package: pk\nVersion: 1.0\n' > {{ builddir }}/pk/DESCRIPTION; echo 'export(early, late)' > {{ builddir }}/pk/NAMESPACE
           R CMD INSTALL --no-docs --no-test-load --no-byte-compile -l code {{ builddir }}/pk"#,
        "R_LIBS_SITE",
        r#"Rscript -e 'library(pk); first <- early; system("sh pause"); cat(first, late); cat("\n")'"#,
    ),
];

#[test]
fn a_running_job_keeps_its_package_and_a_new_one_gets_the_rebuild() {
    for (number, (install, variable, job)) in LANGUAGES.into_iter().enumerate() {
        let site = Site::new();
        let lacks = if number == 1 { "exchange" } else { "" };
        let change = |words: &str| crate::site::Ran::of(&mut site.rbuild_on(lacks, words)).ok();
        let build = |release: u32| {
            let script = format!("cd {{{{ installdir }}}}; N={release}; {install}");
            site.scripted(
                "pk/1",
                &script,
                &format!("module.paths.{variable} = ['code']"),
            );
            change("pk --rebuild");
        };
        let script = format!(
            "source /usr/share/lmod/lmod/init/bash; module use prefix/modules/all; module load pk/1; {job}"
        );
        let job_across = |change: &dyn Fn()| {
            site.shell("rm -f paused go").ok();
            site.write("pause", format!("touch paused; {}", site.gate("go")));
            let running = site
                .command("bash")
                .args(["-c", &script])
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            site.wait_for("paused");
            change();
            site.write("go", "");
            String::from_utf8(running.wait_with_output().unwrap().stdout).unwrap()
        };
        build(1);
        assert_eq!(job_across(&|| build(2)), "1 1\n", "{variable}");
        assert_eq!(
            job_across(&|| drop(change("rollback pk"))),
            "2 2\n",
            "{variable}"
        );
        assert_eq!(site.shell(&script).stdout, "1 1\n", "{variable}");
    }
}

#[test]
fn a_module_unloads_the_generation_that_was_loaded() {
    for syntax in ["lua", "tcl"] {
        let site = Site::new();
        site.configure(&format!("module-syntax = '{syntax}'"));
        site.scripted(
            "pk/1",
            "mkdir -p {{ installdir }}/code/a",
            "module.paths = { PYTHONPATH = ['code'], R_LIBS = ['code'] }",
        );
        site.rbuild("pk").ok();
        let rbuild = crate::mpi_site::RBUILD;
        let script = format!(
            "module load pk/1; echo $PYTHONPATH; {rbuild} pk --rebuild -q >&2; module unload pk; echo \"[$PYTHONPATH$R_LIBS]\""
        );
        let said = site.lmod(&script).ok().stdout;
        assert_eq!(
            said,
            format!("{}\n[]\n", site.text("prefix/software/pk/.1.gen-1/code")),
            "{syntax}"
        );
        // A shell that keeps it for longer than rbuild keeps the build gets the live one.
        site.rbuild("clean --generations").ok();
        site.shell("cd prefix/software/pk; test .1.gen-1 -ef 1")
            .ok();
    }
}
