//! The probe exports the functions that it watches, whichever linker the host has.

use crate::mpi_site::{MPICH, RBUILD, site_with_probes};
use crate::site::{Ran, Site};

const OLD_BINUTILS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/binutils-2.31");

/// Returns how many probes the site has.
fn assert_watched_functions_are_exported(site: &Site) -> usize {
    let (_, rest) = include_str!("../../probe/build.rs")
        .split_once("= [")
        .unwrap();
    let watched = Vec::from_iter(
        rest.split_once("];")
            .unwrap()
            .0
            .split('"')
            .skip(1)
            .step_by(2),
    );
    assert!(watched.contains(&"uct_iface_open"));
    let probes = site
        .shell("ls home/.cache/rbuild/probes/*/rbuild-probe")
        .ok()
        .stdout;
    for probe in probes.lines() {
        let exported = site
            .shell(&format!("nm -D --defined-only {probe}"))
            .ok()
            .stdout;
        for name in &watched {
            assert!(
                exported.contains(&format!(" T {name}\n")),
                "{probe} lacks {name}"
            );
        }
    }
    probes.lines().count()
}

#[test]
fn the_watched_functions_outlive_the_linkers_garbage_collection() {
    assert!(assert_watched_functions_are_exported(&site_with_probes()) >= 2);
}

/// RHEL 8 has 2.30, and 2.31 is the nearest that conda-forge has.
#[test]
#[ignore = "needs conda-forge's old binutils: scripts/test --full"]
fn the_probe_links_with_a_gnu_ld_before_2_35() {
    let site = Site::new();
    // rustc may ask for its own lld, and the last such flag counts. The old ld cannot read this
    // host's glibc, so it gets that of RHEL 8.
    site.shell(&format!(
        r##"set -e; mkdir old; sysroot=$(echo {OLD_BINUTILS}/*-conda-linux-gnu/sysroot)
        printf '#!/bin/sh\necho "$@" >> %s/linked; exec %s "$@"' "$PWD" $(ls {OLD_BINUTILS}/bin/*-ld | head -n 1) > old/ld.bfd
        echo "#!/bin/sh
          exec gcc -B$PWD/old --sysroot=$sysroot -B$sysroot/usr/lib64 -L$sysroot/usr/lib64 -L$sysroot/lib64 \\
            -fno-use-linker-plugin -Wl,--allow-shlib-undefined \"\$@\" -fuse-ld=bfd" > old/cc
        chmod +x old/*; old/ld.bfd --version"##
    ))
    .ok()
    .says(" 2.31");
    let host = Ran::of(std::process::Command::new("rustc").args(["--print", "host-tuple"])).stdout;
    let linker = format!(
        "CARGO_TARGET_{}_LINKER",
        host.trim().to_uppercase().replace('-', "_")
    );
    let mut command = std::process::Command::new(RBUILD);
    command
        .args(["verify", "--mpi", MPICH, "--check", "mpi.bcast"])
        .env(linker, site.path("old/cc"));
    command
        .env("XDG_CACHE_HOME", site.path("home/.cache"))
        .env_remove("LD_LIBRARY_PATH");
    Ran::of(command.env("RBUILD_PREFIX", site.path("prefix"))).ok();
    assert!(site.read("linked").contains("rbuild_probe"));
    assert_eq!(assert_watched_functions_are_exported(&site), 1);
}
