//! What lies under and over an MPI, built for real. Each recipe's own checks compile and run a program.

use crate::real_stack::site_on_kept_stack;
use crate::site::{CHECKOUT, Ran, Site, rust_bin};

/// With all the host's cores, its way to PyPI, and its Rust: MPICH needs another probe than Debian's does.
fn build(site: &Site, args: &str) -> Ran {
    let settings = "home/.config/rbuild/config.toml";
    site.write(settings, site.read(settings).replace("offline = true", ""));
    let of_host = std::env::vars().filter(|(name, _)| {
        ["PIP_", "SSL_", "HTTPS_PROXY", "CARGO_HOME"]
            .iter()
            .any(|start| name.to_uppercase().starts_with(start))
    });
    let mut command = site.rbuild_command(args);
    command.env("PATH", format!("{}:/usr/bin:/bin", rust_bin()));
    Ran::of(command.env_remove("RBUILD_PARALLEL").envs(of_host)).ok()
}

fn build_and_check(site: &Site, args: &str) -> Ran {
    build(site, args);
    build(site, &format!("{args} --sanity-check-only --json"))
}

#[test]
#[ignore = "builds two MPIs: scripts/test --full"]
fn open_mpi_4_and_mpich_climb_the_ladder() {
    let site = site_on_kept_stack();
    for recipe in ["OpenMPI-4.1.4.toml", "MPICH-4.0.2.toml"] {
        assert_eq!(build_and_check(&site, recipe).rung(), "runs");
    }
    let on_mpich = build_and_check(&site, "FFTW-3.3.10.toml --variant mpi,mpich");
    assert!(
        on_mpich
            .checks("FFTW/3.3.10-mpi-MPICH", "pass")
            .contains(&"command.fftw-mpi.c".into())
    );
}

#[test]
#[ignore = "builds GCC: scripts/test --full"]
fn programs_find_the_libraries_of_their_own_gcc_with_no_module() {
    let site = site_on_kept_stack();
    build(&site, "GCC-12.2.0.toml");
    let install = "P={{ stagedir }}; mkdir $P/bin\n\
        printf '#include <iostream>\\nint main() { std::cout << 1; }' | $CXX $LDFLAGS -xc++ - -o $P/bin/cxx\n\
        echo 'print *, 2; end' > a.f90 && $FC $LDFLAGS a.f90 -o $P/bin/fortran";
    site.scripted("languages/1", install, "");
    build(
        &site,
        "zlib-1.3.1.toml UCX-ROCm-1.13.1.toml languages-1.toml --toolchain GCC/12.2.0",
    );
    site.shell(
        "cd prefix/software/languages/1-GCC-12.2.0/bin && ./cxx && ./fortran && ldd cxx fortran",
    )
    .ok()
    .says("software/GCC/12.2.0/lib64/libstdc++.so.6")
    .says("software/GCC/12.2.0/lib64/libgfortran.so.5");
    site.shell("cd prefix/software/UCX-ROCm/1.13.1-GCC-12.2.0 && bin/ucx_info -v && readelf -d bin/ucx_info")
        .ok()
        .says("software/GCC/12.2.0/lib64");
    let checked = build_and_check(&site, "OpenBLAS-0.3.21.toml --toolchain GCC/12.2.0");
    assert!(
        checked
            .checks("OpenBLAS/0.3.21-GCC-12.2.0", "pass")
            .contains(&"command.blas.c".into())
    );
}

#[test]
#[ignore = "builds HDF5 and ADIOS2: scripts/test --full"]
fn hdf5_and_adios2_write_and_read_back_on_the_rocm_stack() {
    let site = site_on_kept_stack();
    let checked = build_and_check(
        &site,
        "OpenMPI-5.0.7.toml HDF5-1.10.8.toml ADIOS2-2.10.2.toml --variant rocm",
    );
    for (module, check) in [
        ("HDF5/1.10.8-ROCm", "command.hdf5.c"),
        ("ADIOS2/2.10.2-ROCm", "command.adios2.cpp"),
    ] {
        assert!(checked.checks(module, "pass").contains(&check.into()));
    }
}

#[test]
#[ignore = "needs PyPI and the ROCm stack: scripts/test --full"]
fn python_reduces_over_the_rocm_stack() {
    let site = site_on_kept_stack();
    build(&site, "OpenMPI-5.0.7.toml mpi4py-4.1.2.toml --variant rocm");
    let script = "from mpi4py import MPI; print('sum', MPI.COMM_WORLD.allreduce(21), open('/proc/self/maps').read())";
    let ran = site.lmod(&format!(
        "module load mpi4py/4.1.2-ROCm && mpirun --allow-run-as-root -n 2 python3 -c \"{script}\""
    ));
    ran.ok()
        .says("sum 42")
        .says("/OpenMPI/5.0.7-ROCm/lib/libmpi.so");
    build(
        &site,
        &format!(
            "bench {CHECKOUT}/examples/allreduce/allreduce-1.0.toml --variant rocm --only host"
        ),
    )
    .says("MB/s");
}
