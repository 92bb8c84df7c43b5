//! Keeping a tree: who uses what, rebuilding all above a package, retiring, and the list for users.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::cluster::Cluster;
use serde_json::json;

use crate::site::{Ran, Site};

/// `base/1` with the soname `libbase.so.N`. Its function returns that number.
fn write_base(site: &Site, soname: u8) {
    let source = format!("const char *base(void) {{ return \"{soname}\"; }}");
    let build =
        format!("$(CC) -shared -fPIC -Wl,-soname,libbase.so.{soname} lib.c -o libbase.so.{soname}");
    let install = format!(
        "install -D -t $(D)/lib libbase.so.{soname}; ln -s libbase.so.{soname} $(D)/lib/libbase.so"
    );
    site.made("base/1", &[("lib.c", &source)], &build, &install, "");
}

/// `app` links `middle`, which links `base`. `other` stands apart.
fn site_with_chain(lacks: &str) -> Site {
    let site = Site::new();
    write_base(&site, 1);
    let source = "const char *base(void);\nconst char *middle(void) { return base(); }";
    let build = "$(CC) -shared -fPIC $(LDFLAGS) lib.c -lbase -o libmiddle.so";
    site.made(
        "middle/1",
        &[("lib.c", source)],
        build,
        "install -D -t $(D)/lib libmiddle.so",
        "dependencies.base = '1'",
    );
    let check = format!("sanity.commands = ['test ! -e {}']", site.text("refuse"));
    site.program(
        "app/1",
        "middle",
        "$(LDFLAGS)",
        &format!("dependencies.middle = '1'\n{check}"),
    );
    site.bundle("other/1", "");
    Ran::of(&mut site.rbuild_on(lacks, "app other")).ok();
    site
}

fn app(site: &Site) -> String {
    site.lmod("module load app/1 && app 2>&1")
        .stdout
        .trim()
        .into()
}

#[test]
fn dependents_are_found_by_module_and_by_library() {
    let site = site_with_chain("");
    site.bundle("tool-user/1", "build-dependencies.base = '1'");
    site.rbuild("tool-user").ok();
    let lines = |subject: &str| {
        site.rbuild(&format!("dependents {subject}"))
            .ok()
            .stdout
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        lines("base"),
        "middle/1 loads it app/1 loads it through middle/1 tool-user/1 was built with it"
    );
    assert_eq!(
        lines("libbase.so.1"),
        "base/1 holds lib/libbase.so.1 middle/1 links it in lib/libmiddle.so"
    );
    assert!(lines("libc.so.6").contains("app/1 links it in bin/app"));
    site.rbuild("dependents other")
        .ok()
        .says("nothing in this tree uses other/1");
    site.rbuild("dependents bsae")
        .exits(2)
        .says("did you mean `base`");
}

#[test]
fn users_see_no_broken_state_while_a_soname_changes() {
    for lacks in ["", "exchange flock namespaces"] {
        let site = site_with_chain(lacks);
        write_base(&site, 2);
        site.rbuild("base --rebuild").exits(1).says("--dependents");
        assert_eq!(
            site.plan("base --rebuild --dependents"),
            ["base/1", "middle/1", "app/1"]
        );

        site.write("refuse", "");
        Ran::of(&mut site.rbuild_on(lacks, "base --rebuild --dependents"))
            .exits(1)
            .says("its group is not published");
        assert_eq!(app(&site), "1");
        site.shell("rm refuse").ok();

        let is_over = AtomicBool::new(false);
        let seen = std::thread::scope(|scope| {
            let user = scope.spawn(|| {
                let run = || site.shell("prefix/software/app/1/bin/app 2>&1").stdout;
                Vec::from_iter(std::iter::from_fn(|| {
                    (!is_over.load(Ordering::Relaxed)).then(run)
                }))
            });
            let ran = Ran::of(&mut site.rbuild_on(lacks, "base --rebuild --dependents"));
            is_over.store(true, Ordering::Relaxed);
            ran.ok()
                .says("taking the build that an earlier run has left");
            user.join().unwrap()
        });
        assert!(
            !seen.is_empty() && seen.iter().all(|answer| answer == "1\n" || answer == "2\n"),
            "{seen:?}"
        );
        assert_eq!(app(&site), "2");
        site.rbuild("list")
            .ok()
            .never_says("stale")
            .never_says("broken");
        site.rbuild("app --sanity-check-only").ok();
        site.rbuild("clean --unused -D").ok().never_says("app/1");
    }
}

#[test]
fn a_kill_while_a_group_is_published_leaves_its_programs_working() {
    let site = site_with_chain("");
    write_base(&site, 2);
    site.shell("cp -a prefix start").ok();
    let command = || site.rbuild_on("", "base --rebuild --dependents");
    Ran::of(command().env("FAULT_LOG", "calls")).ok();
    let calls = site.read("calls");
    let calls = Vec::from_iter(calls.lines());
    let first = calls
        .iter()
        .position(|call| call.ends_with(".publishing"))
        .unwrap();
    let step = if std::env::var("FAULTS").is_ok() {
        1
    } else {
        (calls.len() - first) / 8
    };
    println!("{} calls", calls.len() - first);
    for at in (first..calls.len()).step_by(step) {
        site.shell("rm -rf prefix; cp -a start prefix").ok();
        Ran::of(
            command()
                .env("FAULT", "kill")
                .env("FAULT_AT", (at + 1).to_string()),
        );
        assert!(
            ["1", "2"].contains(&&*app(&site)),
            "{}: {}",
            calls[at],
            app(&site)
        );
        site.rbuild("--rebuild --stale").ok();
        assert_eq!(app(&site), "2", "{}", calls[at]);
        site.rbuild("app --sanity-check-only")
            .ok()
            .never_says("stale");
    }
}

#[test]
fn what_is_stale_is_rebuilt_from_kept_recipes_where_need_be() {
    let site = site_with_chain("");
    site.rbuild("--rebuild --stale")
        .ok()
        .says("nothing is stale");
    write_base(&site, 2);
    site.shell("rm middle-1.toml app-1.toml").ok();
    assert_eq!(
        site.rbuild("--rebuild --stale --json")
            .ok()
            .column("module"),
        ["base/1", "middle/1", "app/1"]
    );
    assert_eq!(app(&site), "2");
    site.rbuild("--rebuild --stale")
        .ok()
        .says("nothing is stale");
}

#[test]
fn a_pattern_retires_a_generation() {
    let site = Site::new();
    for generation in ["2023", "2024"] {
        site.bundle(&format!("tc/{generation}"), "module.env.CC = 'cc'");
        site.bundle(
            &format!("lib/{generation}"),
            &format!("toolchain = 'tc/{generation}'"),
        );
        site.rbuild(&format!("lib@{generation}")).ok();
    }
    site.rbuild("uninstall tc/*3")
        .exits(2)
        .says("lib/2023-tc-2023");
    site.rbuild("uninstall *2025*").exits(2).says("no install");
    site.rbuild("uninstall *2023* -D")
        .ok()
        .says("lib/2023-tc-2023")
        .never_says("2024");
    site.rbuild("uninstall *2023*").ok();
    site.rbuild("list")
        .ok()
        .says("lib/2024-tc-2024")
        .never_says("2023");
}

#[test]
fn the_list_for_users_has_load_lines_that_work_and_can_be_searched() {
    let site = Site::new();
    site.bundle(
        "fftw/3",
        "description = 'Fast Fourier transforms'\nhomepage = 'https://example.org'",
    );
    site.bundle(
        "odd/1",
        "description = '=1+1, \"a|b\" <img src=x> <b>'\nhomepage = 'javascript:alert(1)'",
    );
    site.bundle("secret/1", "module.hidden = true");
    site.rbuild("fftw odd secret").ok();
    let markdown = site
        .rbuild("list --format md")
        .ok()
        .never_says("secret")
        .never_says("<img")
        .never_says("javascript");
    markdown.says(
        "| [fftw](https://example.org) | 3 | Fast Fourier transforms | `module load fftw/3` |",
    );
    let table = site.rbuild("list --format CSV").ok().stdout;
    let rows = Vec::from_iter(
        csv::Reader::from_reader(table.as_bytes())
            .into_records()
            .map(Result::unwrap),
    );
    assert_eq!(&rows[1][2], "'=1+1, \"a|b\" <img src=x> <b>");
    site.lmod(&format!("{} && test $EBVERSIONFFTW = 3", &rows[0][4]))
        .ok();

    site.write("page.html", site.rbuild("list --format html").ok().stdout);
    let fftw = "module load fftw/3";
    let odd = "module load odd/1";
    let expected =
        json!({ "foreign": 0, "": [fftw, odd], "FOURIER fast": [fftw], "load": [], "img": [odd] });
    assert_eq!(site.seen_in_browser("search-page.html"), expected);
}

#[test]
fn dependents_are_rebuilt_in_jobs() {
    let cluster = Cluster::start(Site::new(), "slurm");
    write_base(&cluster, 1);
    cluster.program("app/1", "base", "$(LDFLAGS)", "dependencies.base = '1'");
    let submit = |words: &str| {
        cluster.login(&format!(
            "rbuild {words} --job --host-group cpu && rbuild job wait"
        ))
    };
    submit("app").ok();
    cluster.edit("base-1.toml", "easyblock", "build.env.NEW = '1'\neasyblock");
    cluster.shell("rm app-1.toml").ok();
    submit("base --rebuild --dependents")
        .ok()
        .says("build app/1");
    cluster
        .rbuild("list --host-group cpu")
        .ok()
        .says("app/1")
        .never_says("changed:");
    let app_says = || {
        cluster
            .shell("prefix/cpu/software/app/1/bin/app")
            .ok()
            .stdout
    };
    write_base(&cluster, 2);
    let check = format!(
        "sanity.commands = ['''touch {}; {}; test ! -e {}''']",
        cluster.text("checking"),
        cluster.gate("go"),
        cluster.text("refuse")
    );
    cluster.program(
        "app/1",
        "base",
        "$(LDFLAGS)",
        &format!("dependencies.base = '1'\n{check}"),
    );
    cluster.write("refuse", "");
    cluster
        .login("rbuild base --rebuild --dependents --job --host-group cpu")
        .ok()
        .says("publish base/1");
    cluster.run_until("checking");
    cluster
        .login("rbuild clean --generations --host-group cpu")
        .ok()
        .says("base/1 stays");
    cluster
        .login("rbuild base --rebuild --host-group cpu")
        .exits(2)
        .says("waits for job");
    cluster.write("go", "");
    cluster.login("rbuild job wait").exits(1);
    assert_eq!(app_says(), "1\n");
    cluster.shell("rm refuse").ok();
    submit("base --rebuild --dependents").ok();
    assert_eq!(app_says(), "2\n");
    cluster.rbuild("rollback app --host-group cpu").ok();
    assert_eq!(app_says(), "1\n");
}
