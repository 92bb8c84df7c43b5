//! Licence agreements, and files that need what only some hosts have.

use super::CORE;
use crate::site::Site;

#[test]
fn a_vendors_installer_runs_only_once_its_agreement_is_accepted() {
    let site = Site::new();
    site.write(
        "cuda.run",
        format!("#!/bin/sh\ntouch {}\nexit 1\n", site.text("ran")),
    );
    site.easyconfig("CUDA-12.8.0", "EB_CUDA", "sources = ['cuda.run']");
    site.rbuild("CUDA-12.8.0.eb")
        .exits(2)
        .says("--accept-eula-for=CUDA");
    site.rbuild("CUDA-12.8.0.eb --accept-eula-for=CUD,NVHPC")
        .exits(2)
        .says("licence agreement");
    assert!(!site.has("ran"));
    site.rbuild("CUDA-12.8.0.eb --accept-eula-for=NVHPC,cuda")
        .exits(1);
    assert!(site.has("ran"));
}

#[test]
fn only_the_usual_folders_have_to_find_their_libraries_and_a_driver_may_be_absent() {
    let site = Site::with_toys();
    let cases = [
        ("stub", "cuda", "lib", 0),
        ("optional", "vendor", "share/plugins", 0),
        ("broken", "vendor", "lib", 1),
    ];
    for (name, needed, folder, status) in cases {
        let link = format!(
            "echo > l.c; gcc -shared l.c -o lib{needed}.so; gcc -shared l.c -Wl,--no-as-needed -L. -l{needed} -o own.so; install -D -t %(installdir)s/{folder} own.so"
        );
        let rest = format!("{CORE}\nsources = ['toy-1.0.tar.gz']\npostinstallcmds = ['{link}']");
        site.easyconfig(&format!("{name}-1"), "ConfigureMake", &rest);
        let ran = site.rbuild(&format!("{name}-1.eb")).exits(status);
        assert_eq!(
            ran.stderr.contains("needs libvendor.so") || ran.stdout.contains("needs libvendor.so"),
            status == 1
        );
    }
}
