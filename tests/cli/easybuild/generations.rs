//! `--try-update-deps`.

use super::{CORE, corpus};
use crate::site::Site;

const NEXT: &str = "toolchain = {'name': 'GCCcore', 'version': '13.2.0'}";
const MOVE: &str = "--try-toolchain GCCcore,13.2.0 --try-update-deps";

/// Each file's name, and its list of dependencies.
fn site_with(easyconfigs: &[(&str, &str)]) -> Site {
    let site = Site::new();
    site.stand_in("prefix", "GCCcore/12.3.0", "");
    site.stand_in("prefix", "GCCcore/13.2.0", "");
    for (file, dependencies) in easyconfigs {
        let (toolchain, suffix) = match (file.split_once("-12.3.0"), file.split_once("-13.2.0")) {
            (Some((_, suffix)), _) => (CORE, suffix),
            (_, Some((_, suffix))) => (NEXT, suffix),
            _ => ("", ""),
        };
        let rest =
            format!("{toolchain}\nversionsuffix = '{suffix}'\ndependencies = [{dependencies}]");
        site.shell_easyconfig(file, "touch $D/file", &rest);
    }
    site
}

#[test]
fn a_moved_graph_takes_the_generations_releases_and_keeps_them_in_a_rebuild() {
    let site = site_with(&[
        ("xz-1-GCCcore-12.3.0", ""),
        ("xz-2-GCCcore-13.2.0", ""),
        ("rare-1-GCCcore-12.3.0", "('xz', '1')"),
        (
            "app-1-GCCcore-12.3.0",
            "\n    ('rare', '1'),\n    ('xz', '1'),  # for archives\n",
        ),
    ]);
    site.rbuild(&format!("app-1-GCCcore-12.3.0.eb {MOVE}"))
        .ok()
        .says("rare/1-GCCcore-13.2.0 comes from rare-1-GCCcore-12.3.0.eb\n  xz/1 -> xz/2")
        .says("rare/1-GCCcore-13.2.0/.rbuild/rare-1-GCCcore-13.2.0.eb");
    let saved = "prefix/software/app/1-GCCcore-13.2.0/.rbuild/app-1-GCCcore-13.2.0.eb";
    assert!(
        site.read(saved)
            .contains("    ('xz', '2'),  # for archives\n")
    );
    site.rbuild("list").ok().never_says("stale");
    site.rbuild("xz-2-GCCcore-13.2.0.eb --rebuild --dependents")
        .ok();
    let loaded = site.lmod("module load app/1-GCCcore-13.2.0 && echo $EBVERSIONXZ");
    assert_eq!(loaded.ok().stdout, "2\n");
    assert!(!site.has("prefix/software/xz/1-GCCcore-13.2.0"));

    site.rbuild("app-1-GCCcore-12.3.0.eb --try-toolchain GCCcore,13.2.0 --rebuild")
        .ok();

    site.shell("cp prefix/software/{app,rare}/*/.rbuild/*.eb .")
        .ok();
    site.rbuild("app-1-GCCcore-13.2.0.eb")
        .ok()
        .never_says("stale");
}

#[test]
fn what_the_graph_loads_goes_before_the_most_used_release() {
    let site = site_with(&[
        ("xz-2-GCCcore-13.2.0", ""),
        ("xz-3-GCCcore-13.2.0", ""),
        ("xz-4-GCCcore-13.2.0", ""),
        ("one-1-GCCcore-13.2.0", "('xz', '3')"),
        ("two-1-GCCcore-13.2.0", "('xz', '3')"),
        ("odd-2-GCCcore-13.2.0", "('xz', '2')"),
        ("app-1-GCCcore-12.3.0", "('xz', '1'), ('odd', '1')"),
        ("free-1-GCCcore-12.3.0", "('xz', '1')"),
    ]);
    for (name, release) in [("app", "xz/2"), ("free", "xz/3")] {
        let plan = site.plan(&format!("{name}-1-GCCcore-12.3.0.eb {MOVE}"));
        assert_eq!(plan[1], format!("{release}-GCCcore-13.2.0"));
    }
}

#[test]
fn a_toolkit_of_the_system_follows_the_generation_and_so_do_the_names() {
    let site = site_with(&[
        ("Kit-1.0", ""),
        ("Kit-2.0", ""),
        ("Kit-3.0", ""),
        ("net-5-GCCcore-13.2.0", ""),
        ("net-4-GCCcore-13.2.0-Kit-2.0", "('Kit', '2.0', '', SYSTEM)"),
        (
            "rare-1-GCCcore-12.3.0-Kit-1.0",
            "('Kit', '1.0', '', SYSTEM)",
        ),
        (
            "app-1-GCCcore-12.3.0-Kit-1.0",
            "('Kit', '1.0', '', SYSTEM), ('net', '3', versionsuffix), ('rare', '1', versionsuffix)",
        ),
    ]);
    assert_eq!(
        site.plan(&format!("app-1-GCCcore-12.3.0-Kit-1.0.eb {MOVE}"))[1..],
        [
            "Kit/2.0",
            "net/4-GCCcore-13.2.0-Kit-2.0",
            "rare/1-GCCcore-13.2.0-Kit-2.0",
            "app/1-GCCcore-13.2.0-Kit-2.0"
        ]
    );
}

#[test]
fn a_real_easyconfig_gets_what_its_generation_has() {
    let site = Site::new();
    let asked = format!(
        "zstd-1.5.6-GCCcore-13.3.0.eb --try-toolchain GCCcore,14.3.0 --robot-paths {}",
        corpus()
    );
    let xz = |flags: &str| {
        let mut plan = site.plan(&format!("{asked} {flags}"));
        plan.retain(|module| module.starts_with("XZ/"));
        plan
    };
    assert_eq!(xz(""), ["XZ/5.4.5-GCCcore-14.3.0"]);
    assert_eq!(xz("--try-update-deps"), ["XZ/5.8.1-GCCcore-14.3.0"]);
    site.rbuild("zstd --try-update-deps")
        .exits(2)
        .says("--try-toolchain");
}

#[test]
fn bump_writes_the_moved_files_without_a_new_version() {
    let site = site_with(&[
        ("xz-2-GCCcore-13.2.0", ""),
        ("rare-1-GCCcore-12.3.0", "('xz', '1')"),
        ("app-1-GCCcore-12.3.0", "('rare', '1'), ('xz', '1')"),
    ]);
    let noted = site
        .rbuild(&format!("bump app-1-GCCcore-12.3.0.eb 1 {MOVE}"))
        .ok()
        .stderr;
    let remedy = noted
        .split('`')
        .find_map(|part| part.strip_prefix("rbuild "))
        .unwrap();
    site.rbuild(&format!("{remedy} {MOVE}")).ok();
    assert_eq!(
        site.plan("app-1-GCCcore-13.2.0.eb")[1..3],
        ["xz/2-GCCcore-13.2.0", "rare/1-GCCcore-13.2.0"]
    );
}
