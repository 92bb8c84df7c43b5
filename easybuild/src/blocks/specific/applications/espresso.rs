//! Quantum ESPRESSO.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs, Run, word};

use crate::blocks::flags::Flags;
use crate::blocks::tolerance::Tolerance;
use crate::blocks::toolchain::{blas, blas_vendor};
use crate::blocks::{block, cmake, each, files, joined, make, only, steps, then, when};

/// Further sources stand for git submodules, which CMake would download unless it sees a `.git`.
const PLACE_SUBMODULES: &str = r#"for name in lapack mbd devxlib fox d3q qe-gipaw pw2qmcpack wannier90; do
  [ ! -d "$UNPACKED/$name" ] || { rm -rf "external/$name"; mv "$UNPACKED/$name" external; [ -e "external/$name/.git" ] || mkdir "external/$name/.git"; }
done"#;

/// The easyconfig may excuse any failure, and still ask that this share of all tests passes.
const ENOUGH_PASSED: &str = r#"awk -v least="$LEAST" '/% tests passed/ { passed = $1 / 100 } END { if (passed < least) { print "error: too few of the tests passed"; exit 1 } }' ctest.log"#;

block!(Espresso {
    test_mpi_socket_binding: bool = true,
    test_suite_allow_failures: Vec<String> = Vec::new(),
    test_suite_max_failed: u32 = 0,
    test_suite_nprocs: u32 = 1,
    test_suite_threshold: serde_json::Value = "0.97".into(),
    with_cuda: bool = false,
    with_d3q: bool = false,
    with_fox: bool = false,
    with_gipaw: bool = true,
    with_qmcpack: bool = false,
    with_scalapack: bool = true,
});

impl Espresso {
    /// Each adds a program of its name.
    fn plugins(&self) -> impl Iterator<Item = &'static str> {
        let all = [
            (self.with_gipaw, "gipaw"),
            (self.with_d3q, "d3q"),
            (self.with_qmcpack, "pw2qmcpack"),
        ];
        all.into_iter()
            .filter_map(|(is_on, name)| is_on.then_some(name))
    }
}

impl Easyblock for Espresso {
    steps!(make::{build, install});

    fn configure(&self, cx: &Context) -> Actions {
        if cx.patch_release() < (7, 3, 1) {
            return Err("QuantumESPRESSO before 7.3.1, which is not built with CMake".into());
        }
        let plugins = Vec::from_iter(self.plugins()).join(";");
        let flags = Flags::new(&self.given, cx)
            .when(
                blas(cx) != Some("mkl"),
                format!("-DBLA_VENDOR={}", blas_vendor(cx)),
            )
            .switch("QE_ENABLE_MPI", cx.has_toolchain_option("usempi"))
            .switch("QE_ENABLE_OPENMP", cx.has_toolchain_option("openmp"))
            .switches("QE_ENABLE_CUDA QE_ENABLE_OPENACC", self.with_cuda)
            .switch("QE_ENABLE_SCALAPACK", self.with_scalapack)
            .switch("QE_ENABLE_FOX", self.with_fox)
            .when(
                !plugins.is_empty(),
                format!("-DQE_ENABLE_PLUGINS={}", word(&plugins)),
            )
            .switches("QE_ENABLE_TEST QE_CLOCK_SECONDS", true)
            .define("TESTCODE_NPROCS", self.test_suite_nprocs);
        let flags = ["HDF5", "LIBXC", "ELPA"].iter().fold(flags, |flags, name| {
            flags.switch(&format!("QE_ENABLE_{name}"), cx.loads(name))
        });
        let is_underlinked = cx.release() < (7, 4) && self.given.build_shared_libs == Some(true);
        let linking = when(
            is_underlinked,
            r#"export LDFLAGS="$LDFLAGS -Wl,--copy-dt-needed-entries";"#,
        );
        let submodules = Run::shell(PLACE_SUBMODULES).env("UNPACKED", &cx.build_dir);
        then(
            only(submodules),
            after(linking, cmake::configure_with(&self.given, cx, "", &flags))?,
        )
    }

    fn test(&self, cx: &Context) -> Actions {
        let by_socket = "export PRTE_MCA_rmaps_default_mapping_policy=package OMPI_MCA_hwloc_base_bind_to_socket=1;";
        // Each test takes up to four threads for each of its ranks.
        let at_once = format!(
            "$((n = ${{RBUILD_JOBS#-j}} / {}, n > 0 ? n : 1))",
            4 * self.test_suite_nprocs.max(1)
        );
        let suite = joined(&[
            when(
                self.test_mpi_socket_binding && cx.loads("OPENMPI"),
                by_socket,
            ),
            "set -o pipefail;",
            &self.given.pretestopts,
            &format!(
                "ctest -j{} --output-on-failure | tee ctest.log",
                if self.with_cuda { "1" } else { &at_once }
            ),
        ]);
        let tolerance = Tolerance {
            finished: "tests failed out of",
            failure: r"\*\*\*(Failed|Exception|Timeout)",
            crash: None,
            excused: self
                .test_suite_allow_failures
                .iter()
                .map(String::as_str)
                .collect(),
            most: self.test_suite_max_failed,
        };
        let least = self.test_suite_threshold.to_string().replace('"', "");
        Ok(vec![
            tolerance.run(&suite).jobs(Jobs::Variable).into(),
            Run::script(ENOUGH_PASSED).env("LEAST", least).into(),
        ])
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let is_whole = self.given.buildopts.now(cx).trim().is_empty();
        let plugins = Vec::from_iter(self.plugins()).join(" ");
        let programs = joined(&[
            when(is_whole, "pw cp ph pp neb epw hp ld1 xspectra"),
            &plugins,
        ]);
        [
            files(&each("bin/", &programs, ".x")),
            vec![Check::folder("bin")],
        ]
        .concat()
    }
}
