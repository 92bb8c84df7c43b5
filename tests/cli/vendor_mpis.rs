//! MPIs that lie deep in their install, as Intel's and NVIDIA's do.

use crate::mpi_site::{MPICH, OPEN_MPI, site_with_probes, verify};
use crate::site::{Ran, Site, rust_bin};

const INTEL_FILES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/intel-mpi");

/// A shell script that lays out Debian's MPICH in the current folder. As Intel's does, the wrapper
/// knows its place only from a variable, and names the bindings of other languages first.
const MPICH_AS_INTEL_MPI: &str = r#"mkdir bin lib include
touch bin/mpiicc bin/mpiifort; echo > include/mpi.h; echo > include/mpif.h
ln -s /usr/lib/*/libmpich.so lib/libmpi.so
ln -s /usr/lib/*/libmpichfort.so lib/libmpifort.so
ln -s /usr/lib/*/libmpichcxx.so lib/libmpicxx.so
cat > bin/mpicc <<'END'
#!/bin/sh
echo "gcc -L\"${I_MPI_ROOT:-unknown}/lib\" -lmpicxx -lmpifort -lmpi"
END
# As some launchers do, it carries no variable to the ranks.
cat > bin/mpiexec <<'END'
#!/bin/sh
test -d "$I_MPI_ROOT/bin" && exec mpiexec.mpich -genvnone "$@"
END
chmod +x bin/*"#;

/// A script that copies the files of Intel's wheels to the places that Intel's installer gives them.
fn intels_own_files(version: &str) -> String {
    format!(
        r#"cp -a {INTEL_FILES}/{version}/. .; rm -rf etc/conda
if [ -d opt ]; then
  mkdir -p opt/mpi/libfabric/lib/prov; ln -s opt/mpi/libfabric libfabric
  mv lib/*-fi.so libfabric/lib/prov; mv lib/libfabric.so* libfabric/lib
else
  mkdir libfabric lib/release; mv lib/libfabric libfabric/lib; mv lib/libmpi.so* lib/release
  # The older wheels have no Fortran header.
  cp {INTEL_FILES}/2021.15.0/include/mpif.h include
fi
mv bin/libfabric libfabric/bin"#
    )
}

/// Writes an easyconfig whose source is a stand-in for Intel's installer, which runs `lay_out`.
fn install_impi(site: &Site, version: &str, lay_out: &str, rest: &str) -> Ran {
    let release = version.trim_end_matches(".0");
    site.write(
        &format!("installer-{version}.sh"),
        format!(
            "#!/bin/bash\nset -e\nmkdir -p \"${{@: -1}}/mpi/{release}\"; cd \"${{@: -1}}/mpi\"
             ln -s {release} latest; cd {release}\n{lay_out}\n"
        ),
    );
    site.shell("chmod +x installer-*").ok();
    site.write(
        &format!("impi-{version}.eb"),
        format!(
            "name = 'impi'\nversion = '{version}'\nhomepage = 'none'\ndescription = 'none'\n\
             toolchain = SYSTEM\nsources = ['installer-{version}.sh']\nmoduleclass = 'mpi'\n{rest}\n"
        ),
    );
    let args = format!("impi-{version}.eb --accept-eula-for=Intel-oneAPI --json");
    let mut command = site.rbuild_command(&args);
    // Intel MPI has an ABI for which no probe is cached yet.
    let home = std::env::var("HOME").unwrap_or_default();
    command.env(
        "CARGO_HOME",
        std::env::var("CARGO_HOME").unwrap_or(format!("{home}/.cargo")),
    );
    Ran::of(command.env("PATH", format!("{}:/usr/bin:/bin", rust_bin())))
}

/// Each way to name the installed Intel MPI has to lead to `library`, and to no claim of a GPU.
fn assert_found_by_any_name(site: &Site, version: &str, library: &str) {
    let root = site.text(&format!("prefix/software/impi/{version}"));
    let places = ["", "/mpi", "/mpi/latest", "/mpi/latest/bin/mpicc"];
    let names = places.map(|place| format!("--mpi {root}{place}"));
    for name in names.into_iter().chain([format!("impi/{version}")]) {
        let variables = [("I_MPI_ROOT", "/usr"), ("I_MPI_CC", "absent")];
        let ran = verify(site, &format!("{name} --check mpi.bcast"), &variables).ok();
        assert!(
            ran.detail("mpi.library").contains(library),
            "{name}: {ran:?}"
        );
        assert!(
            ran.mpi_checks("pass").contains(&"mpi.bcast".into()),
            "{name}"
        );
        assert_eq!(ran.detail("gpu.device"), "this MPI claims no GPU support");
    }
}

#[test]
fn an_mpi_in_intels_layout_installs_and_is_found_by_any_name() {
    let site = site_with_probes();
    site.write(
        "prefix/modules/all/CUDA/12.6.lua",
        "setenv('EBROOTCUDA', '/usr')",
    );
    let rest = "dependencies = [('CUDA', '12.6')]";
    let ran = install_impi(&site, "2021.15.0", MPICH_AS_INTEL_MPI, rest).ok();
    assert_eq!(
        (ran.rung(), ran.mpi()["ladder"]["gpu"].is_null()),
        ("runs".into(), true)
    );
    assert_found_by_any_name(&site, "2021.15.0", "/libmpich.so.12");
}

#[test]
fn the_newest_release_is_taken_and_intels_variables_reach_its_ranks() {
    let site = site_with_probes();
    site.shell(&format!(
        "set -e; mkdir -p oneapi/mpi/2021.{{9/bin,15}}; touch oneapi/mpi/2021.9/bin/mpicc
         cd oneapi/mpi/2021.15\n{MPICH_AS_INTEL_MPI}"
    ))
    .ok();
    // The launcher's last words start the probe, and this starts `env` in its place.
    site.write(
        "launcher",
        "#!/bin/bash\nshift 2; env -i \"${@:1:$#-2}\" /usr/bin/env > seen",
    );
    let args = format!("--mpi oneapi --launcher {}", site.text("launcher"));
    site.shell("chmod +x launcher").ok();
    verify(
        &site,
        &args,
        &[("I_MPI_FABRICS", "shm"), ("FI_PROVIDER", "tcp")],
    )
    .exits(1);
    let root = format!("I_MPI_ROOT={}", site.text("oneapi/mpi/2021.15"));
    for variable in ["I_MPI_FABRICS=shm", "FI_PROVIDER=tcp", &root] {
        assert!(
            site.read("seen").lines().any(|line| line == variable),
            "{variable}"
        );
    }
}

#[test]
fn a_recipes_mpi_is_the_one_that_its_module_puts_on_path() {
    let site = site_with_probes();
    let script = format!(
        "mkdir -p {{{{ stagedir }}}}/deep/down/bin; cd {{{{ stagedir }}}}/deep/down/bin
         ln -s {MPICH} mpicc; ln -s /usr/bin/mpiexec.mpich mpiexec; ln -s /usr/bin/hydra_pmi_proxy ."
    );
    // The host's own mpicc is on PATH too, and is not this install's.
    site.scripted("mpi/1", &script, "sanity.mpi = true");
    site.rbuild("mpi-1.toml")
        .exits(1)
        .says("there is no shared MPI library");
    site.scripted(
        "mpi/1",
        &script,
        "sanity.mpi = true\nmodule.paths.PATH = ['deep/down/bin']",
    );
    let ran = site.rbuild("mpi-1.toml --json").ok();
    assert_eq!(ran.rung(), "runs");
    assert!(ran.detail("mpi.library").contains("/libmpich.so.12"));
}

/// Debian's Open MPI stands in for HPC-X, behind scripts as in NVIDIA's SDK.
#[test]
fn an_mpi_in_nvidias_layout_is_found_with_its_ompi_info() {
    let site = site_with_probes();
    let ompi = site.text("sdk/Linux_x86_64/25.9/comm_libs/12.9/hpcx/latest/ompi");
    site.shell(&format!(
        r#"set -e; mkdir -p {ompi}/{{bin,lib}}; cp /usr/lib/*/libmpi.so.40 {ompi}/lib
        ln -s libmpi.so.40 {ompi}/lib/libmpi.so; ln -s /usr/bin/ompi_info {ompi}/bin
        cd sdk/Linux_x86_64/25.9/comm_libs; mkdir -p hpcx/bin; ln -s hpcx mpi
        printf '#!/bin/sh\necho -L{ompi}/lib $({OPEN_MPI} "$@")' > mpi/bin/mpicc
        printf '#!/bin/sh\nexec mpiexec.openmpi "$@"' > mpi/bin/mpiexec; chmod +x mpi/bin/*"#
    ))
    .ok();
    for place in ["sdk", "sdk/Linux_x86_64/25.9"] {
        let ran = verify(&site, &format!("--mpi {place} --check mpi.bcast"), &[]).ok();
        assert_eq!(
            ran.detail("mpi.library"),
            format!("every rank uses {ompi}/lib/libmpi.so.40")
        );
        // Only ompi_info can tell that.
        assert!(ran.detail("mpi.pml").contains("it has UCX too"));
    }
}

/// Only the installer is a stand-in.
#[test]
#[ignore = "needs Intel's wheels: scripts/test --full"]
fn intel_mpi_installs_and_runs() {
    let site = Site::new();
    for (version, library) in [
        ("2021.15.0", "/2021.15/lib/libmpi.so"),
        ("2021.10.0", "/2021.10/lib/release/libmpi.so"),
    ] {
        // The module then names Intel's compiler, which the probe has to do without.
        let rest = "modextravars = {'I_MPI_CC': 'icx'}";
        let ran = install_impi(&site, version, &intels_own_files(version), rest).ok();
        assert_eq!(ran.rung(), "runs");
        assert!(ran.detail("mpi.launch").contains("Intel(R) MPI Library"));
        assert_found_by_any_name(&site, version, library);
        let as_pip_lays_it_out = format!("--mpi {INTEL_FILES}/{version} --check mpi.bcast");
        assert_eq!(
            verify(&site, &as_pip_lays_it_out, &[]).ok().rung(),
            "loaded"
        );
    }
}
