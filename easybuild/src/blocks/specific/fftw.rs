//! FFTW, built once for each precision.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Run};
use serde::Deserialize;

use crate::blocks::toolchain::OVERSUBSCRIBE;
use crate::blocks::{block, files, forward, joined, make, then, when};

block!(Fftw {
    auto_detect_cpu_features: bool = true,
    use_avx: Option<bool> = None,
    use_avx2: Option<bool> = None,
    use_avx512: Option<bool> = None,
    use_fma4: Option<bool> = None,
    use_sse2: Option<bool> = None,
    use_vsx: Option<bool> = None,
    use_asimd: Option<bool> = None,
    use_sve: Option<bool> = None,
    with_mpi: bool = true,
    with_openmp: Option<bool> = None,
    with_threads: Option<bool> = None,
    with_shared: bool = true,
    with_single_prec: bool = true,
    with_double_prec: bool = true,
    with_long_double_prec: bool = true,
    with_quad_prec: Option<bool> = None,
});

/// The MPI libraries, over an FFTW that has the rest.
#[derive(Debug, Deserialize, schemars::JsonSchema)]
#[serde(from = "Fftw")]
#[schemars(inline)]
pub(crate) struct FftwMpi(Fftw);

impl From<Fftw> for FftwMpi {
    fn from(mut fftw: Fftw) -> Self {
        for switch in [
            &mut fftw.with_openmp,
            &mut fftw.with_threads,
            &mut fftw.with_quad_prec,
        ] {
            switch.get_or_insert(false);
        }
        Self(fftw)
    }
}

#[derive(Clone, Copy)]
struct Precision {
    flag: &'static str,
    /// In the names of its libraries.
    letter: &'static str,
}

impl Fftw {
    fn precisions(&self) -> Vec<Precision> {
        let all = [
            (self.with_single_prec, "--enable-single", "f"),
            (self.with_double_prec, "", ""),
            (self.with_long_double_prec, "--enable-long-double", "l"),
            (
                self.with_quad_prec != Some(false) && cfg!(target_arch = "x86_64"),
                "--enable-quad-precision",
                "q",
            ),
        ];
        all.into_iter()
            .filter(|(is_on, ..)| *is_on)
            .map(|(_, flag, letter)| Precision { flag, letter })
            .collect()
    }

    /// For each library beside the plain one: its configure option, and the end of its name.
    fn extras(&self, cx: &Context, precision: Precision) -> impl Iterator<Item = (&str, &str)> {
        let has_mpi = self.with_mpi && precision.letter != "q" && !cx.variable("MPICC").is_empty();
        let all = [
            (has_mpi, "mpi", "mpi"),
            (self.with_openmp != Some(false), "openmp", "omp"),
            (self.with_threads != Some(false), "threads", "threads"),
        ];
        all.into_iter()
            .filter(|(is_on, ..)| *is_on)
            .map(|(_, option, ending)| (option, ending))
    }

    /// The compiler knows the instructions of the target, which need not be those of this host.
    fn vector_flags(&self) -> String {
        let all = [
            (self.use_sse2, "sse2", "__SSE2__"),
            (self.use_avx, "avx", "__AVX__"),
            (self.use_avx2, "avx2", "__AVX2__"),
            (self.use_avx512.or(Some(false)), "avx512", ""),
            (self.use_fma4, "avx-128-fma", "__FMA4__"),
            (self.use_vsx, "vsx", "__VSX__"),
            (self.use_asimd, "neon", "__ARM_NEON"),
            // It has no code for SVE, but those CPUs have a cycle counter for its planner.
            (
                self.use_sve,
                "fma --enable-armv8-cntvct-el0",
                "__ARM_FEATURE_SVE",
            ),
        ];
        let mut flags = String::new();
        let mut rules = String::new();
        for (choice, option, symbol) in all {
            match choice {
                Some(true) => flags += &format!("--enable-{option} "),
                None if self.auto_detect_cpu_features => {
                    rules += &format!("s/^#define {symbol} .*/--enable-{option}/p;")
                }
                _ => {}
            }
        }
        flags
            + when(
                !rules.is_empty(),
                &format!("$(${{CC:-gcc}} $CFLAGS -dM -E - < /dev/null | sed -n '{rules}')"),
            )
    }

    fn libraries(&self, name: &str) -> Vec<Check> {
        files(&format!(
            "lib/{name}.a {}",
            when(self.with_shared, &format!("lib/{name}.so"))
        ))
    }

    fn extra_libraries(&self, cx: &Context) -> Vec<Check> {
        let names = self.precisions().into_iter().flat_map(|precision| {
            self.extras(cx, precision)
                .map(move |(_, ending)| format!("libfftw3{}_{ending}", precision.letter))
        });
        names.flat_map(|name| self.libraries(&name)).collect()
    }
}

impl Easyblock for Fftw {
    forward!(make::{build, install});

    fn rounds(&self) -> usize {
        self.precisions().len().max(1)
    }

    fn configure(&self, cx: &Context) -> Actions {
        let precision = *self
            .precisions()
            .get(cx.round)
            .ok_or("FFTW with no precision at all")?;
        let extras: Vec<String> = self
            .extras(cx, precision)
            .map(|(option, _)| format!("--enable-{option}"))
            .collect();
        let flags = joined(&[
            precision.flag,
            &extras.join(" "),
            when(cx.has_toolchain_option("pic"), "--with-pic"),
            when(self.with_shared, "--enable-shared"),
            when(["f", ""].contains(&precision.letter), &self.vector_flags()),
        ]);
        make::configure_with(&self.given, cx, &flags)
    }

    fn test(&self, cx: &Context) -> Actions {
        after(
            when(!cx.variable("MPICC").is_empty(), OVERSUBSCRIBE),
            make::test(&self.given, cx),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mut checks = [
            files("include/fftw3.h include/fftw3.f03"),
            self.extra_libraries(cx),
        ]
        .concat();
        for Precision { letter, .. } in self.precisions() {
            checks.extend(self.libraries(&format!("libfftw3{letter}")));
            checks.push(Check::command(&format!(
                "fftw{letter}-wisdom --estimate cof8"
            )));
        }
        checks
    }
}

impl Easyblock for FftwMpi {
    fn rounds(&self) -> usize {
        self.0.rounds()
    }

    fn configure(&self, cx: &Context) -> Actions {
        self.0.configure(cx)
    }

    fn build(&self, cx: &Context) -> Actions {
        self.0.build(cx)
    }

    fn test(&self, cx: &Context) -> Actions {
        self.0.test(cx)
    }

    fn install(&self, cx: &Context) -> Actions {
        let prune = Run::script(format!(
            "cd {} && rm -rf bin share lib*/pkgconfig lib*/cmake",
            cx.prefix
        ));
        then(self.0.install(cx), [prune.into()])
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        [
            files("include/fftw3-mpi.h include/fftw3-mpi.f03"),
            self.0.extra_libraries(cx),
        ]
        .concat()
    }
}
