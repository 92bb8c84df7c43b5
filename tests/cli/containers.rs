//! `rbuild container`. A mount namespace with an empty `/opt` stands in for the image.

use crate::site::{Ran, Site};

/// Runs the definition's own lines, but for the one that installs the distribution's packages.
fn in_image(site: &Site, steps: &[String], command: &str) -> Ran {
    let steps = Vec::from_iter(
        steps
            .iter()
            .filter(|step| !step.contains("setup.sh"))
            .cloned(),
    )
    .join("\n");
    let script = format!("mount -t tmpfs none /opt; cd image\n{steps}\n{command}");
    let mut unshare = site.command("unshare");
    Ran::of(
        unshare
            .args(["-rmn", "sh", "-ec", &script])
            .env_remove("RBUILD_PREFIX")
            .env("HOME", "/opt/home"),
    )
}

#[test]
fn each_definition_builds_the_stack_that_is_installed_here() {
    let site = Site::new();
    site.library(
        "base/1",
        "base",
        "lib",
        "patches = ['fix.patch']\nos-dependencies = [['absent-name', 'make']]",
    );
    site.write(
        "fix.patch",
        "--- /dev/null\n+++ b/NOTE\n@@ -0,0 +1 @@\n+patched\n",
    );
    site.program(
        "app/1",
        "base",
        "$(LDFLAGS)",
        "dependencies.base = '*'\nvariants.fast = {}",
    );
    site.configure("keep-env = ['TOKEN']\nmirrors = ['https://me:secret@example.org/']\n[[overrides]]\nname = 'app'\nset.module.env.SITE = 'ours'");
    site.rbuild("app --variant fast").ok();
    site.library("base/2", "base", "lib", "");
    site.rbuild("container app --variant fast -o image")
        .ok()
        .says("apptainer build");
    site.rbuild("container app --variant fast -o image --format docker")
        .exits(2)
        .says("--force");
    site.rbuild("container app --variant fast -o image --format docker --force")
        .ok();
    assert!(!site.read("image/context/config.toml").contains("secret"));
    site.shell("rm -r prefix src home *.toml *.gz *.patch").ok();

    let docker = site.read("image/Dockerfile");
    assert!(docker.contains("setup.sh 'absent-name|make'\n"), "{docker}");
    let step = |line: &str| {
        line.strip_prefix("RUN ").map(String::from).or(line
            .strip_prefix("COPY context ")
            .map(|to| format!("cp -r context {to}")))
    };
    let steps = Vec::from_iter(docker.lines().filter_map(step));
    let ran = in_image(
        &site,
        &steps,
        "rm -r /opt/rbuild-context; /opt/rbuild/enter sh -c 'echo $(app) $SITE $LOADEDMODULES'",
    );
    ran.ok().says("\nbase/1 ours base/1:app/1-fast\n");

    let definition = site.read("image/stack.def");
    let section = |name: &str| {
        definition
            .split('%')
            .find_map(|section| section.strip_prefix(name))
            .unwrap()
            .trim()
            .to_owned()
    };
    let steps = [
        format!("cp -r {}", section("files")),
        section("post"),
        section("environment"),
    ]
    .join("\n");
    in_image(
        &site,
        &Vec::from_iter(steps.lines().map(String::from)),
        "app",
    )
    .ok()
    .says("\nbase/1\n");
}

#[test]
fn a_stack_with_externals_needs_an_image_that_has_them() {
    let site = Site::new();
    site.bundle("app/1", "dependencies.vendor = '*'");
    site.configure("[externals.vendor]\nversion = '3'\nprefix = '/usr'");
    site.rbuild("container app")
        .exits(2)
        .says("takes vendor/3 from the host");
    site.rbuild("container app --base vendor.sif").ok();
    assert!(
        site.read("container/stack.def")
            .contains("Bootstrap: localimage\nFrom: vendor.sif\n")
    );
    assert!(
        site.read("container/context/config.toml")
            .contains("[externals.vendor]")
    );
}
