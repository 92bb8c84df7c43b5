//! GROMACS, with a round for each precision, without and with MPI.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, word};

use crate::blocks::flags::Flags;
use crate::blocks::parameters::{Parameters, Switch};
use crate::blocks::toolchain::{
    OVERSUBSCRIBE, blas, by_cpu, is_for_this_cpu, library_files, needed_cuda_targets,
};
use crate::blocks::{
    block, cmake, command, files, forward, joined, make, only, script, since, then, when,
};

block!(Gromacs {
    double_precision: Option<bool> = None,
    ignore_plumed_version_check: bool = false,
    mpi_numprocs: u32 = 0,
    mpiexec: String = "mpirun".into(),
    mpiexec_numproc_flag: String = "-np".into(),
    plumed: Option<Switch> = None,
    python_pkg: Option<bool> = None,
    single_precision: bool = true,
});

#[derive(Clone, Copy)]
struct Variant {
    is_double: bool,
    has_mpi: bool,
}

impl Variant {
    /// The end of its programs' and libraries' names.
    fn ending(self) -> String {
        format!(
            "{}{}",
            when(self.has_mpi, "_mpi"),
            when(self.is_double, "_d")
        )
    }
}

#[derive(PartialEq, Eq)]
enum Plumed {
    Absent,
    Native,
    Patched,
}

impl Gromacs {
    /// Its GPU code has only single precision.
    fn variants(&self, cx: &Context) -> Vec<Variant> {
        let has_double = self.double_precision.unwrap_or(!cx.loads("CUDA"));
        let precisions = [(self.single_precision, false), (has_double, true)];
        let ranks = &[false, true][..1 + usize::from(cx.has_toolchain_option("usempi"))];
        let wanted = precisions.into_iter().filter(|(is_wanted, _)| *is_wanted);
        wanted
            .flat_map(|(_, is_double)| {
                ranks
                    .iter()
                    .map(move |&has_mpi| Variant { is_double, has_mpi })
            })
            .collect()
    }

    fn plumed(&self, cx: &Context) -> Plumed {
        match &self.plumed {
            _ if !cx.loads("PLUMED") => Plumed::Absent,
            Some(Switch::Flag(false)) => Plumed::Absent,
            Some(Switch::Text(kind)) if kind == "native" => Plumed::Native,
            None if cx.release() >= (2026, 0) => Plumed::Native,
            _ => Plumed::Patched,
        }
    }

    fn patch_for_plumed(&self, cx: &Context) -> Action {
        let engine = format!("gromacs-{}", cx.version);
        let known = format!(
            "plumed-patch -l | grep -F {engine} || {{ echo 'error: this PLUMED has no patch for {engine}'; exit 1; }};"
        );
        script(joined(&[
            when(!self.ignore_plumed_version_check, &known),
            &format!("plumed-patch -p -e {engine} -m shared"),
        ]))
    }
}

fn for_gpus<'a>(flags: Flags<'a>, cx: &Context) -> Result<Flags<'a>, String> {
    if !cx.loads("CUDA") {
        return Ok(flags.switch("GMX_GPU", false));
    }
    Ok(flags
        .define("GMX_GPU", "CUDA")
        .with_root("CUDA", "-DCUDA_TOOLKIT_ROOT_DIR={}")
        .define(
            "GMX_CUDA_TARGET_SM",
            word(&needed_cuda_targets(cx)?.join(";")),
        )
        .with_root("HEFFTE", "-DGMX_USE_HEFFTE=ON -DHeffte_ROOT={}")
        .with_root("CUFFTMP", "-DGMX_USE_CUFFTMP=ON -DcuFFTMp_ROOT={}"))
}

fn for_maths<'a>(flags: Flags<'a>, cx: &Context) -> Flags<'a> {
    let flags = flags.switches("GMX_EXTERNAL_BLAS GMX_EXTERNAL_LAPACK", true);
    if blas(cx) == Some("mkl") {
        return flags.define("GMX_FFT_LIBRARY", "mkl");
    }
    let libraries =
        ["BLAS", "LAPACK"].map(|name| (name, library_files(cx, name, "SHARED").join(";")));
    libraries.into_iter().fold(flags, |flags, (name, files)| {
        flags.define(&format!("GMX_{name}_USER"), word(&files))
    })
}

impl Easyblock for Gromacs {
    forward!(make::{build, install});

    fn rounds_for(&self, cx: &Context) -> usize {
        self.variants(cx).len()
    }

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (2021, 0))?;
        let Variant { is_double, has_mpi } = *self
            .variants(cx)
            .get(cx.round)
            .ok_or("GROMACS with no precision at all")?;
        let plumed = self.plumed(cx);
        let fork = if plumed == Plumed::Patched {
            "rbuild-PLUMED-$EBVERSIONPLUMED"
        } else {
            "rbuild"
        };
        let mut flags = Flags::new(&self.given, cx)
            .switch("GMX_DOUBLE", is_double)
            .switch("GMX_MPI", has_mpi)
            .switch("GMX_THREAD_MPI", !has_mpi)
            .switch("GMX_OPENMP", cx.has_toolchain_option("openmp"))
            .switches("GMXAPI BUILD_SHARED_LIBS", true)
            .switch("GMX_PREFER_STATIC_LIBS", false)
            .define("GMX_VERSION_STRING_OF_FORK", fork)
            .enable("GMX_USE_PLUMED", plumed == Plumed::Native)
            .with_root("HWLOC", "-DGMX_HWLOC=ON -DHWLOC_DIR={}");
        if cx.loads("PYTHON") {
            flags = flags
                .switch("GMX_PYTHON_PACKAGE", self.python_pkg != Some(false))
                .define("Python3_FIND_VIRTUALENV", "STANDARD");
        }
        if has_mpi {
            flags = flags
                .define(
                    "MPIEXEC_EXECUTABLE",
                    format!(r#""$(command -v {})""#, word(&self.mpiexec)),
                )
                .define("MPIEXEC_NUMPROC_FLAG", word(&self.mpiexec_numproc_flag))
                .define(
                    "NUMPROC",
                    if self.mpi_numprocs == 0 {
                        2
                    } else {
                        self.mpi_numprocs
                    },
                );
        }
        // Left alone, it takes the instructions of the host that builds it.
        if cx.has_toolchain && !is_for_this_cpu(cx) {
            let sets = [
                ("__AVX512F__", "AVX_512"),
                ("__AVX2__", "AVX2_256"),
                ("__AVX__", "AVX_256"),
                ("__SSE4_1__", "SSE4.1"),
                ("__SSE2__", "SSE2"),
                ("__ARM_NEON", "ARM_NEON_ASIMD"),
            ];
            flags = flags.define("GMX_SIMD", by_cpu(&sets, "None"));
        }
        if let Some(tests) = cx
            .unpacked
            .iter()
            .find(|name| name.starts_with("regressiontests"))
        {
            flags = flags.define(
                "REGRESSIONTEST_PATH",
                word(&format!("{}/{}", cx.build_dir, tests.trim_end_matches('/'))),
            );
        }
        let mut actions =
            Vec::from_iter((plumed == Plumed::Patched).then(|| self.patch_for_plumed(cx)));
        // cuFFTMp has a header of the name that CUDA's cuFFT has.
        actions.extend(
            cx.root_of("CUFFTMP")
                .map(|root| script(format!("ln -sf {root}/include/cufft.h src/include"))),
        );
        then(
            Ok(actions),
            cmake::configure_with(&self.given, cx, "", &for_maths(for_gpus(flags, cx)?, cx))?,
        )
    }

    /// The tests' run paths start with the prefix, where an earlier round has left its libraries.
    fn test(&self, cx: &Context) -> Actions {
        let Parameters {
            pretestopts,
            testopts,
            runtest,
            ..
        } = &self.given;
        let target = runtest.as_ref().and_then(Switch::text).unwrap_or("check");
        let aside = format!(
            "lib={}/lib; [ ! -d $lib ] || {{ mv $lib $lib.aside && trap 'mv $lib.aside $lib' EXIT; }};",
            cx.prefix
        );
        let run = command(&[
            &aside,
            OVERSUBSCRIBE,
            pretestopts,
            "make $RBUILD_JOBS",
            target,
            testopts,
        ]);
        let run = run.env("OMP_NUM_THREADS", "1").jobs(Jobs::MakeVariable);
        if self.given.declines_tests() {
            Ok(Vec::new())
        } else {
            only(run)
        }
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let of = |variant: Variant| {
            let ending = variant.ending();
            let mut checks = files(&format!("bin/gmx{ending} lib/libgromacs{ending}.so"));
            checks.extend(
                (!variant.has_mpi).then(|| Check::command(&format!("gmx{ending} --version"))),
            );
            checks
        };
        self.variants(cx)
            .into_iter()
            .flat_map(of)
            .chain([Check::folder("include/gromacs")])
            .collect()
    }
}
