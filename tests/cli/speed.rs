//! What saves time, and what tells where it went. The times themselves are for `scripts/measure/benchmark`.

use crate::site::Site;

#[test]
fn recorded_times_order_the_builds_and_give_the_time_left() {
    let site = Site::new();
    let order = site.text("order");
    for version in ["1", "2"] {
        site.scripted(
            &format!("quick/{version}"),
            &format!("echo quick >> {order}"),
            "",
        );
        site.scripted(
            &format!("slow/{version}"),
            &format!("echo slow >> {order}; sleep 3"),
            "",
        );
        // Both wait for it, so that neither is ready before the other.
        site.scripted(&format!("base/{version}"), "sleep 0.3", "");
        for name in ["quick", "slow"] {
            let file = format!("{name}-{version}.toml");
            site.write(
                &file,
                format!("{}dependencies.base = '{version}'", site.read(&file)),
            );
        }
    }
    site.rbuild("quick-1.toml slow-1.toml --parallel 1")
        .ok()
        .never_says(" left");
    site.rbuild("quick-2.toml slow-2.toml --parallel 1")
        .ok()
        .says("s left, by earlier builds");
    assert_eq!(site.read("order"), "quick\nslow\nslow\nquick\n");

    site.bundle("new/1", "");
    site.rbuild("new-1.toml slow-2.toml --rebuild")
        .ok()
        .says("s left; some packages are new here");
}

#[test]
fn the_report_shows_the_critical_path_and_the_idle_cores_of_the_latest_run() {
    let site = Site::new();
    site.bundle("earlier/1", "");
    site.rbuild("earlier-1.toml").ok();
    site.scripted("first/1", &format!("touch {}", site.text("done")), "");
    let spin = "python3 -c 'import time\nwhile time.process_time() < 0.5: pass'";
    let wait = format!(
        "until test -e {}; do sleep 0.1; done",
        site.text("prefix/modules/all/first/1.lua")
    );
    site.scripted("last/1", &format!("{wait}; {spin}; sleep 1"), "");
    site.bundle(
        "app/1",
        "dependencies = { last = '1', first = '1', earlier = '1' }",
    );
    site.rbuild("app-1.toml").ok();

    let time = site.rbuild("report --json").ok().json()["time"].clone();
    let path = time["critical_path"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(path.iter().map(|one| &one["module"])),
        ["last/1", "app/1"]
    );
    assert_eq!((&time["packages"], &time["cores"]), (&3.into(), &2.into()));
    let number = |key: &str| time[key].as_f64().unwrap();
    assert!(
        number("cpu_seconds") - number("own_cpu_seconds") >= 0.5,
        "{time}"
    );
    assert!(
        number("own_cpu_seconds") > 0.0 && number("idle_core_seconds") >= 1.0,
        "{time}"
    );
    site.rbuild("report").ok().says("1. `last/1`: ");
    site.rbuild("report --format html")
        .ok()
        .says("<ol id=\"critical-path\">");
}

#[test]
fn a_variant_is_compiled_from_the_cache_and_names_the_real_compiler() {
    let site = Site::new();
    let files = [("toy.c", "int main(void) { return 0; }")];
    let build = "$(CC) -g -c $(CURDIR)/toy.c && $(CC) toy.o -o toy && command -v $(CC) > compiler";
    site.made(
        "toy/1",
        &files,
        build,
        "install -D -t $(D)/bin toy compiler",
        "[variants.other]",
    );
    site.rbuild("toy-1.toml --compiler-cache absent")
        .exits(1)
        .says("there is no `absent`");
    site.configure("compiler-cache = 'ccache'");
    site.rbuild("toy-1.toml").ok();
    site.rbuild("toy-1.toml --variant other").ok();
    site.shell("ccache -d prefix/compiler-cache --print-stats")
        .ok()
        .says("direct_cache_hit\t1\n");
    assert_eq!(
        site.read("prefix/software/toy/1-other/bin/compiler"),
        "/usr/bin/gcc\n"
    );
}

#[test]
fn a_host_group_copies_what_another_has_built_from_the_same_inputs() {
    let site = Site::new();
    let groups = "host-groups = { first = {}, same = {}, altered = {}, newer.cpu = 'x86-64-v2', other-env.env.A = 'b' }";
    site.configure(groups);
    site.library(
        "lib/1",
        "one",
        "lib",
        &format!("build.post-install = ['echo >> {}']", site.text("builds")),
    );
    site.program(
        "app/1",
        "one",
        "$(LDFLAGS)",
        "dependencies.lib = '1'\nsanity.commands = ['app']",
    );
    let builds = || site.read("builds").len();
    site.rbuild("app-1.toml --host-group first").ok();
    site.rbuild("app-1.toml --host-group same")
        .ok()
        .says("app/1: copying the same build from the host group first");
    assert_eq!(builds(), 1);
    site.rbuild("report --host-group same")
        .ok()
        .says("copied from the host group first");

    site.rbuild("lib-1.toml --host-group newer,other-env")
        .ok()
        .never_says("copying");
    site.write("prefix/first/software/lib/1/lib/stray", "");
    site.rbuild("lib-1.toml --host-group altered")
        .ok()
        .says("building it after all, because its files have changed");
    site.rbuild("lib-1.toml --host-group altered --rebuild")
        .ok()
        .never_says("copying");
    assert_eq!(builds(), 5);

    site.shell("rm -r prefix/first && prefix/same/software/app/1/bin/app")
        .ok()
        .says("lib/1");
}

#[test]
fn man_shows_the_pages() {
    let site = Site::new();
    site.rbuild("manual man1").ok();
    site.shell("MANWIDTH=200 man -l man1/rbuild.1")
        .ok()
        .says("--robot-paths")
        .says("rbuild-verify(1)");
    site.shell("man -l man1/rbuild-verify.1").ok().says("--mpi");
}
