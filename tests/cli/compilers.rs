//! Compiler families, and the compilers that sanity commands get.

use crate::mpi_site::linked_open_mpi;
use crate::site::Site;

#[test]
fn each_family_has_its_commands_and_its_cpu_flag() {
    let site = Site::new();
    site.scripted("app/1", "true", "");
    let optarch = "GCC:-gnu;LLVM:-llvm;ROCm:-amd;Intel:-xCORE-AVX2;NVHPC:-tp=zen3";
    for (name, c, fortran, flag) in [
        ("GCC", "gcc", "gfortran", "-gnu"),
        ("LLVM", "clang", "flang", "-llvm"),
        ("ROCm-LLVM", "amdclang", "amdflang", "-amd"),
        ("oneAPI", "icx", "ifx", "-xCORE-AVX2"),
        ("NVHPC", "nvc", "nvfortran", "-tp=zen3"),
    ] {
        site.configure(&format!(
            "toolchain = '{name}/1'\nexternals.{name} = {{ version = '1', prefix = '/usr' }}"
        ));
        let shown = site
            .rbuild(&format!("app-1.toml -x --optarch {optarch}"))
            .ok();
        shown
            .says(&format!("CC={c}\n"))
            .says(&format!("FC={fortran}\n"))
            .says(&format!("CFLAGS=-O2 {flag}"));
    }
}

#[test]
fn the_hosts_gcc_is_not_built_again_unasked() {
    let site = Site::new();
    site.bundle("app/1", "dependencies.GCC = '*'");
    assert_eq!(
        site.rbuild("app-1.toml -D --json").ok().column("action"),
        ["external", "build"]
    );
    assert_eq!(
        site.plan("GCC-12.2.0.toml app-1.toml"),
        ["binutils/2.40", "GCC/12.2.0", "app/1"]
    );
}

#[test]
fn a_sanity_command_compiles_with_the_mpi_and_starts_two_ranks() {
    let site = Site::new();
    linked_open_mpi(&site, "provides = ['MPI']");
    site.edit("mpi-1.toml", "sanity.mpi = true", "");
    let command = format!(
        "$MPICC {}/examples/sum.c -o sum && $MPIRUN ./sum | grep \"rank 1 of 2\"",
        crate::site::CHECKOUT
    );
    site.scripted(
        "app/1",
        "true",
        &format!("dependencies.MPI = '*'\nsanity.commands = ['{command}']"),
    );
    site.rbuild("mpi-1.toml app-1.toml").ok();
    site.rbuild("app-1.toml --sanity-check-only --launcher false")
        .exits(1);
}
