//! Where a build can write, on hosts that have Landlock, namespaces, or neither.

use crate::site::{Ran, Site};

/// `dep/1` and `toy/1`, each with a file that says `whole`.
fn with_installs(site: Site) -> Site {
    for module in ["dep/1", "toy/1"] {
        site.scripted(module, "echo whole > {{ installdir }}/file", "");
    }
    site.rbuild("dep-1.toml toy-1.toml").ok();
    site
}

fn rebuild(site: &Site, lacks: &str, script: &str, rest: &str) -> Ran {
    site.scripted("toy/1", script, &format!("dependencies.dep = '1'\n{rest}"));
    Ran::of(&mut site.rbuild_on(lacks, "toy-1.toml --rebuild"))
}

#[test]
fn a_build_or_its_check_cannot_write_to_another_install_or_a_module() {
    for lacks in ["", "namespaces", "landlock"] {
        for site in [Site::new(), Site::lasting()].map(with_installs) {
            for file in [
                "software/dep/1/file",
                "software/toy/1/file",
                "modules/all/dep/1.lua",
            ]
            .map(|file| format!("prefix/{file}"))
            {
                let before = site.read(&file);
                let path = site.text(&file);
                for vandal in [format!("echo broken > {path}"), format!("rm {path}")] {
                    rebuild(&site, lacks, &vandal, "")
                        .exits(1)
                        .says("`writable-paths`");
                    rebuild(
                        &site,
                        lacks,
                        "true",
                        &format!("sanity.commands = ['{vandal}']"),
                    )
                    .exits(1);
                    assert_eq!(site.read(&file), before, "without {lacks}");
                }
            }
            rebuild(
                &site,
                lacks,
                "mktemp | xargs rm; touch ~/x {{ installdir }}/x; echo > /dev/stderr",
                "",
            )
            .ok();
        }
    }
}

#[test]
fn a_site_can_open_a_folder_to_builds() {
    let site = with_installs(Site::lasting());
    site.write("shared/file", "");
    let script = format!("echo x > {}", site.text("shared/file"));
    rebuild(&site, "", &script, "").exits(1);
    Ran::of(
        site.rbuild_command("toy-1.toml --rebuild --keep-env CACHE")
            .env("CACHE", site.path("shared")),
    )
    .ok();
    site.configure(&format!("writable-paths = ['{}']", site.text("shared")));
    rebuild(&site, "", &script, "").ok();
}

#[test]
fn an_installer_may_remove_its_prefix_and_make_it_again() {
    for lacks in ["", "namespaces", "exchange landlock"] {
        for site in [Site::new(), Site::lasting()] {
            site.bundle("dep/1", "");
            // A first install, a rebuild, and a script that goes on after a failure.
            for shell in ["", "", "set +e"] {
                let replace = "mkdir -p new; echo new > new/file; rm -rf {{ installdir }} && cp -r new {{ installdir }}";
                rebuild(&site, lacks, &format!("{shell}\n{replace}\n{shell}"), "").ok();
                assert_eq!(
                    site.read("prefix/software/toy/1/file"),
                    "new\n",
                    "without {lacks}"
                );
            }
        }
    }
}

#[test]
fn damage_that_the_kernel_cannot_prevent_is_named_and_fails_the_build() {
    let site = with_installs(Site::new());
    let run = |script| rebuild(&site, "landlock namespaces", script, "");
    site.write("prefix/software/dep/1/licence", "the site's own");
    run("touch $EBROOTDEP/file; mkdir $EBROOTDEP/__pycache__").ok();
    run("echo broken > $EBROOTDEP/file")
        .exits(1)
        .says("dep/1: changed: file")
        .never_says("licence");
    run("rm $EBROOTDEP/file; false")
        .exits(1)
        .says("dep/1: missing: file")
        .says("install failed");
}
