//! Cray MPICH's GTL library. Debian's MPICH, marked as Cray's and laid out like it, stands in.

use crate::mpi_site::{site_with_probes, verify};
use crate::site::{CHECKOUT, Ran, Site};

const PREFIX: &str = "cray/mpich/8.1.28/ofi/gnu/9.1";

fn site_with_cray_mpich() -> Site {
    let site = site_with_probes();
    site.shell(&format!(
        "mkdir -p {PREFIX}/lib cray/mpich/8.1.28/gtl/lib && cd {PREFIX}/lib && cp /usr/lib/*/libmpich.so.12 . &&
         echo 'CRAY MPICH version 8.1.28' >> libmpich.so.12 && ln -s libmpich.so.12 libmpich.so"
    ))
    .ok();
    site.configure("launcher = 'mpiexec.mpich'");
    site
}

/// It leaves the file `loaded` behind.
fn add_gtl(site: &Site) {
    let source =
        "#include <stdio.h>\n__attribute__((constructor)) void note() { fopen(LOADED, \"w\"); }";
    site.write(
        "gtl.c",
        source.replace("LOADED", &format!("{:?}", site.text("loaded"))),
    );
    site.shell("gcc -shared -fPIC gtl.c -Wl,--no-as-needed -lhsa-runtime64 -o cray/mpich/8.1.28/gtl/lib/libmpi_gtl_hsa.so").ok();
}

#[test]
fn the_gtl_library_is_found_and_used_or_said_to_be_missing() {
    let site = site_with_cray_mpich();
    let args = format!("--mpi {PREFIX} --check *.bcast");
    assert!(
        verify(&site, &args, &[])
            .ok()
            .detail("gpu.device")
            .contains("no GTL library")
    );
    let missing = verify(&site, &args, &[("CRAY_ACCEL_TARGET", "amd_gfx90a")]).exits(1);
    assert_eq!(
        missing.says("needs libmpi_gtl_hsa.so").mpi_checks("fail"),
        ["link.rocm.mpi"]
    );

    site.write("abort", "#!/bin/sh\necho 'MPIDI_CRAY_init: GPU_SUPPORT_ENABLED is requested, but GTL library is not linked'; exit 1");
    site.shell("chmod +x abort").ok();
    verify(&site, &format!("{args} --launcher ./abort"), &[])
        .exits(1)
        .says("load a craype-accel module");

    add_gtl(&site);
    let found = verify(&site, &args, &[]).ok();
    assert_eq!(found.mpi()["ladder"]["gpu"], "rocm");
    assert!(
        found
            .detail("link.rocm.mpi")
            .contains("gtl/lib/libmpi_gtl_hsa.so")
            && site.has("loaded")
    );
}

/// The modules are stand-ins that need each other as Cray's do.
#[test]
fn the_example_profile_loads_the_wrappers_and_the_accelerators_module() {
    let site = site_with_cray_mpich();
    add_gtl(&site);
    for (module, text) in [
        ("craype-x86-trento", String::new()),
        ("libfabric/1", String::new()),
        ("craype-network-ofi", "prereq('libfabric')".into()),
        ("PrgEnv-gnu/8", String::new()),
        ("craype/2", "setenv('CRAYPE_VERSION', '2')".into()),
        (
            "craype-accel-amd-gfx90a",
            "prereq('craype')\nsetenv('CRAY_ACCEL_TARGET', 'amd_gfx90a')".into(),
        ),
        ("rocm/6.2.4", String::new()),
        (
            "cray-mpich/8.1.28",
            format!(
                "prereq('craype-network-ofi')\nsetenv('CRAY_MPICH_DIR', '{}')",
                site.text(PREFIX)
            ),
        ),
    ] {
        site.write(&format!("site/{module}.lua"), text);
    }
    let run = |args: &str| {
        let profile =
            format!("--profile {CHECKOUT}/examples/profiles/amd-cray.toml --host-group mi250x");
        let mut command = site.rbuild_command(&format!("{args} {profile}"));
        Ran::of(
            command
                .env("MODULEPATH", site.path("site"))
                .env("RBUILD_LAUNCHER", "mpiexec.mpich"),
        )
    };
    site.scripted(
        "app/1",
        "env > {{ stagedir }}/env",
        "dependencies.MPI = { features = ['rocm'] }",
    );
    run("app-1.toml").ok();
    let seen = site.read("prefix/mi250x/software/app/1/env");
    for line in [
        "CRAYPE_VERSION=2",
        "CRAY_ACCEL_TARGET=amd_gfx90a",
        "MPICH_GPU_SUPPORT_ENABLED=1",
        "MPICC=cc",
    ] {
        assert!(seen.lines().any(|other| other == line), "{line}");
    }
    run("verify cray-mpich/8.1.28 --check *.bcast -v")
        .ok()
        .says("pass     link.rocm.mpi");
}
