//! Linear algebra.

use crate::action::word;
use crate::easybuild::parameters::{Parameters, Switch};
use crate::easybuild::{block, cmake, command, files, make, only, steps, then, when};
use crate::{Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run};

/// Reads the output of `make lapack-test`, which succeeds whatever its tests find.
const JUDGE_LAPACK: &str = r#"awk -v numerical="$NUMERICAL" -v other="$OTHER" '/^--> ALL PRECISIONS/ { gsub(/\([^)]*\)/, ""); ok = $5 <= numerical && $6 <= other } END { if (!ok) print "error: more LAPACK tests failed than the easyconfig allows, or none ran"; exit !ok }' lapack-test.log"#;

/// What FlexiBLAS can switch between: the package, its name there, and its libraries.
const BACKENDS: [(&str, &str, &str); 6] = [
    ("AOCL-BLAS", "AOCL_mt", "blis-mt"),
    ("BLIS", "BLIS", "blis"),
    ("NETLIB", "NETLIB", "netlib"),
    ("NVPL", "NVPL", "nvpl_blas_lp64_gomp;nvpl_blas_core"),
    ("OpenBLAS", "OpenBLAS", "openblas"),
    ("imkl", "imkl", "mkl_gf_lp64;mkl_gnu_thread;mkl_core;gomp;pthread;m;dl"),
];

block!(OpenBlas {
    enable_ilp64: bool = true,
    ilp64_lib_suffix: String = "64".into(),
    ilp64_symbol_suffix: String = "64_".into(),
    run_lapack_tests: bool = false,
    max_failing_lapack_tests_num_errors: u32 = 0,
    max_failing_lapack_tests_other_errors: u32 = 0,
});
block!(Blis {
    cpu_architecture: String = "auto".into(),
    enable_cblas: bool = true,
    enable_shared: bool = true,
    threading_implementation: String = "openmp".into(),
});
block!(FlexiBlas {
    backends: Vec<String> = Vec::new(),
    blas_auto_detect: bool = false,
    enable_lapack: bool = true,
    flexiblas_default: Option<String> = None,
});
block!(ScaLapack);

impl OpenBlas {
    /// For each further round, with 64-bit integers: the end of the library's name, and what makes it so.
    fn wide_builds(&self) -> Vec<(&str, String)> {
        let all = [
            (&self.ilp64_lib_suffix, "LIBPREFIX=libopenblas"),
            (&self.ilp64_symbol_suffix, "SYMBOLSUFFIX="),
        ];
        let wanted = all.into_iter().filter(|(suffix, _)| {
            self.enable_ilp64 && self.given.rounds() == 1 && !suffix.is_empty()
        });
        wanted
            .map(|(suffix, setting)| (&**suffix, format!("INTERFACE64=1 {setting}{suffix}")))
            .collect()
    }

    /// Every make has to get the same ones, but for those that `own` sets.
    fn settings(&self, cx: &Context, own: &str) -> String {
        let wide = self.wide_builds();
        let wide = cx
            .round
            .checked_sub(1)
            .and_then(|at| wide.get(at))
            .map_or("", |(_, settings)| settings);
        // Left alone, it takes the kernels for the CPU that builds it.
        let is_for_others = cx.has_toolchain && !cx.variable("CFLAGS").contains("=native");
        let usual = r#"BINARY=64 CC="${CC:-gcc}" FC="${FC:-gfortran}" MAKE_NB_JOBS=-1 USE_OPENMP=1 USE_THREAD=1"#;
        let target =
            self.given.buildopts.now(cx).split(' ').filter(|word| word.starts_with("TARGET="));
        let all = [usual, wide, when(is_for_others, "DYNAMIC_ARCH=1")]
            .into_iter()
            .flat_map(str::split_whitespace)
            .chain(target);
        let lacking = all.filter(|setting| {
            setting.split_inclusive('=').next().is_some_and(|name| !own.contains(name))
        });
        lacking.collect::<Vec<_>>().join(" ")
    }
}

impl Easyblock for OpenBlas {
    fn rounds(&self) -> usize {
        self.given.rounds() + self.wide_builds().len()
    }

    fn build(&self, cx: &Context) -> Actions {
        let own = self.given.buildopts.now(cx);
        let run = command(&[
            r#"flags=$CFLAGS; unset CFLAGS;"#,
            self.given.prebuildopts.now(cx),
            "make $RBUILD_JOBS",
            when(cx.patch_release() < (0, 3, 23), "libs netlib"),
            "shared",
            own,
            &self.settings(cx, own),
            r#"${flags:+CFLAGS="$flags"}"#,
        ]);
        only(run.jobs(Jobs::MakeVariable))
    }

    fn test(&self, cx: &Context) -> Actions {
        let Parameters { pretestopts, testopts, runtest, .. } = &self.given;
        let make = |target: &str, judge: &str| {
            let log = format!("2>&1 | tee {}.log && {judge}", word(target));
            let threads = "set -o pipefail; unset CFLAGS; export OMP_NUM_THREADS=${RBUILD_JOBS#-j} OPENBLAS_NUM_THREADS=${RBUILD_JOBS#-j};";
            command(&[
                threads,
                pretestopts,
                "make",
                target,
                testopts,
                &self.settings(cx, testopts),
                &log,
            ])
            .jobs(Jobs::Variable)
        };
        let plain = |target: &str| {
            make(target, &format!("! grep -v printf {}.log | grep 'FATAL ERROR'", word(target)))
        };
        let lapack = make("lapack-test", JUDGE_LAPACK)
            .env("NUMERICAL", self.max_failing_lapack_tests_num_errors.to_string())
            .env("OTHER", self.max_failing_lapack_tests_other_errors.to_string());
        let all = [
            Some(plain("tests")),
            self.run_lapack_tests.then_some(lapack),
            runtest.as_ref().and_then(Switch::text).map(plain),
        ];
        Ok(all.into_iter().flatten().map(Action::Run).collect())
    }

    fn install(&self, cx: &Context) -> Actions {
        let settings = self.settings(cx, self.given.installopts.now(cx));
        let installed =
            make::install_with(&self.given, cx, &format!("{settings} PREFIX={}", cx.prefix));
        let (file, suffix) =
            (format!("{}/lib/pkgconfig/openblas64.pc", cx.prefix), &self.ilp64_lib_suffix);
        let rename = format!(
            "[ ! -e {file} ] || sed -i 's/^libsuffix=.*/libsuffix={suffix}/; s/^Name: openblas$/&64/' {file}"
        );
        then(installed, (cx.round > 0 && !suffix.is_empty()).then(|| Run::script(rename).into()))
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let suffixes = self.wide_builds().into_iter().map(|(suffix, _)| suffix).chain([""]);
        let libraries = suffixes.flat_map(|suffix| {
            files(&format!("lib/libopenblas{suffix}.a lib/libopenblas{suffix}.so"))
        });
        libraries
            .chain(files(
                "include/cblas.h include/f77blas.h include/lapacke.h include/openblas_config.h",
            ))
            .collect()
    }
}

impl Easyblock for Blis {
    steps!(build = make::build, test = make::test, install = make::install);

    fn configure(&self, cx: &Context) -> Actions {
        let flags = command(&[
            when(self.enable_cblas, "--enable-cblas"),
            when(self.enable_shared, "--enable-shared"),
            &format!(r#"--enable-threading={} CC="${{CC:-gcc}}""#, self.threading_implementation),
            &self.cpu_architecture,
        ]);
        make::configure_with(&self.given, cx, &flags.to_string())
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let name = if cx.name == "AOCL-BLAS" { "libblis-mt" } else { "libblis" };
        files(&format!("include/blis/blis.h include/blis/cblas.h lib/{name}.a lib/{name}.so"))
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::search("CPATH", "include/blis")]
    }
}

impl FlexiBlas {
    /// The name and libraries of each that is built. MKL's is built only beside an MKL.
    fn built_backends(&self, cx: &Context) -> Vec<(&'static str, &'static str)> {
        let is_built = |package: &str| match self.backends.is_empty() {
            true => cx.dependency(package).is_some_and(|found| found.direct),
            false => {
                !cx.is_filtered(package) && (package != "imkl" || cx.root_of("IMKL").is_some())
            }
        };
        let known = |package: &String| BACKENDS.into_iter().find(|(known, ..)| known == package);
        let listed: Vec<_> = if self.backends.is_empty() {
            BACKENDS.into()
        } else {
            self.backends.iter().filter_map(known).collect()
        };
        listed
            .into_iter()
            .filter(|(package, ..)| is_built(package))
            .map(|(_, name, libraries)| (name, libraries))
            .collect()
    }
}

impl Easyblock for FlexiBlas {
    steps!(build = make::build);

    fn configure(&self, cx: &Context) -> Actions {
        if let Some(unknown) =
            self.backends.iter().find(|own| BACKENDS.iter().all(|(known, ..)| known != own))
        {
            return Err(format!("{unknown} as a backend of FlexiBLAS"));
        }
        let built = self.built_backends(cx);
        let names: Vec<&str> = built.iter().map(|(name, _)| *name).collect();
        let default =
            self.flexiblas_default.as_deref().or(names.first().copied()).unwrap_or("NETLIB");
        let switch = |is_on| if is_on { "ON" } else { "OFF" }.to_owned();
        let usual = [
            ("BLAS_AUTO_DETECT".into(), switch(self.blas_auto_detect)),
            ("LAPACK".into(), switch(self.enable_lapack)),
            ("FLEXIBLAS_DEFAULT".into(), default.replace("AOCL-BLAS", "AOCL_mt")),
            ("EXTRA".into(), names.join(";")),
        ];
        let all = usual.into_iter().chain(
            built
                .iter()
                .map(|(name, libraries)| (format!("{name}_LIBRARY"), libraries.to_string())),
        );
        let lacking = all.filter(|(name, _): &(String, _)| {
            !self.given.configopts.now(cx).contains(&format!("-D{name}="))
        });
        let flags: Vec<String> =
            lacking.map(|(name, value)| format!("-D{name}={}", word(&value))).collect();
        cmake::configure_with(&self.given, cx, "", &flags.join(" "))
    }

    fn test(&self, _: &Context) -> Actions {
        let own_first = "export LD_LIBRARY_PATH=$PWD/lib:$PWD/lib64:$LD_LIBRARY_PATH;";
        let run = command(&[own_first, &self.given.pretestopts, "make test", &self.given.testopts]);
        only(run.env("CTEST_OUTPUT_ON_FAILURE", "True"))
    }

    /// MKL's own module brings the plug-ins that this file names.
    fn install(&self, cx: &Context) -> Actions {
        let for_mkl = Action::Write {
            path: format!("{}/etc/flexiblasrc.d/imkl.conf", cx.staged_prefix()),
            text: "[IMKL]\nlibrary = libflexiblas_imkl_gnu_thread.so\n[IMKL_SEQ]\nlibrary = libflexiblas_imkl_sequential.so\n".into(),
        };
        let awaits_mkl =
            self.backends.iter().any(|name| name == "imkl") && cx.root_of("IMKL").is_none();
        then(make::install(&self.given, cx), awaits_mkl.then_some(for_mkl))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let listed = self.built_backends(cx).into_iter().map(|(name, _)| {
            Check::prints(
                &format!("command.backend {name}"),
                "flexiblas list",
                &name.to_uppercase(),
            )
        });
        files("bin/flexiblas etc/flexiblasrc include/flexiblas/cblas.h lib/libflexiblas.so")
            .into_iter()
            .chain(listed)
            .collect()
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::omit("CPATH"), ModuleEdit::search("CPATH", "include/flexiblas")]
    }
}

impl Easyblock for ScaLapack {
    steps!(
        configure = configure_scalapack,
        build = make::build,
        test = cmake::test,
        install = make::install
    );

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("lib/libscalapack.a")
    }
}

fn configure_scalapack(given: &Parameters, cx: &Context) -> Actions {
    if cx.release() < (2, 1) {
        return Err("ScaLAPACK before 2.1, which is not built with CMake".into());
    }
    cmake::configure_with(given, cx, "", "")
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    #[test]
    fn lapacks_summary_is_held_against_both_limits() {
        let passes = |summary: &str| {
            let script = format!(
                "echo '{summary}' | {}",
                super::JUDGE_LAPACK.replace(" lapack-test.log", "")
            );
            let mut judge = Command::new("bash");
            judge.args(["-c", &script]).env("NUMERICAL", "150").env("OTHER", "0");
            judge.stdout(Stdio::null()).status().unwrap().success()
        };
        assert!(passes("--> ALL PRECISIONS\t4176885\t\t99\t(0.002%)\t0\t(0.000%)"));
        assert!(!passes("--> ALL PRECISIONS\t4176885\t\t1000\t(0.024%)\t0\t(0.000%)"));
        assert!(!passes("--> ALL PRECISIONS\t4176885\t\t0\t(0.000%)\t1\t(0.000%)"));
        assert!(!passes("make: nothing to be done"));
    }
}
