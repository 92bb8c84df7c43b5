//! OpenBLAS, with further rounds for 64-bit integers.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, Run, word};

use crate::blocks::parameters::{Parameters, Switch};
use crate::blocks::{block, command, files, make, only, then, when};

/// Reads the output of `make lapack-test`, which succeeds whatever its tests find.
const JUDGE_LAPACK: &str = r#"awk -v numerical="$NUMERICAL" -v other="$OTHER" '/^--> ALL PRECISIONS/ { gsub(/\([^)]*\)/, ""); ok = $5 <= numerical && $6 <= other } END { if (!ok) print "error: more LAPACK tests failed than the easyconfig allows, or none ran"; exit !ok }' lapack-test.log"#;

block!(OpenBlas {
    enable_ilp64: bool = true,
    ilp64_lib_suffix: String = "64".into(),
    ilp64_symbol_suffix: String = "64_".into(),
    run_lapack_tests: bool = false,
    max_failing_lapack_tests_num_errors: u32 = 0,
    max_failing_lapack_tests_other_errors: u32 = 0,
});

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
    fn settings(&self, cx: &Context, stated: &str) -> String {
        let wide = self.wide_builds();
        let wide = cx
            .round
            .checked_sub(1)
            .and_then(|at| wide.get(at))
            .map_or("", |(_, settings)| settings);
        // Left alone, it takes the kernels for the CPU that builds it.
        let is_for_others = cx.has_toolchain && !cx.variable("CFLAGS").contains("=native");
        let usual = r#"BINARY=64 CC="${CC:-gcc}" FC="${FC:-gfortran}" MAKE_NB_JOBS=-1 USE_OPENMP=1 USE_THREAD=1"#;
        let target = self
            .given
            .buildopts
            .now(cx)
            .split(' ')
            .filter(|word| word.starts_with("TARGET="));
        // On Arm, the code around the kernels would still be for this host.
        let is_targeted = self.given.buildopts.now(cx).contains("TARGET=");
        let baseline = when(
            is_for_others && !is_targeted && cfg!(target_arch = "aarch64"),
            "TARGET=ARMV8",
        );
        let all = [usual, wide, when(is_for_others, "DYNAMIC_ARCH=1"), baseline]
            .into_iter()
            .flat_map(str::split_whitespace)
            .chain(target);
        let lacking = all.filter(|setting| {
            setting
                .split_inclusive('=')
                .next()
                .is_some_and(|name| !stated.contains(name))
        });
        lacking.collect::<Vec<_>>().join(" ")
    }
}

impl Easyblock for OpenBlas {
    fn rounds(&self) -> usize {
        self.given.rounds() + self.wide_builds().len()
    }

    fn build(&self, cx: &Context) -> Actions {
        let stated = self.given.buildopts.now(cx);
        let run = command(&[
            r#"flags=${CFLAGS/-mcpu=generic/-mtune=generic}; unset CFLAGS;"#,
            self.given.prebuildopts.now(cx),
            "make $RBUILD_JOBS",
            when(cx.patch_release() < (0, 3, 23), "libs netlib"),
            "shared",
            stated,
            &self.settings(cx, stated),
            r#"${flags:+CFLAGS="$flags"}"#,
        ]);
        only(run.jobs(Jobs::MakeVariable))
    }

    fn test(&self, cx: &Context) -> Actions {
        let Parameters {
            pretestopts,
            testopts,
            runtest,
            ..
        } = &self.given;
        let make = |target: &str, judge: &str| {
            let log = format!("2>&1 | tee {}.log && {judge}", word(target));
            let threads = "set -o pipefail; export -n NUMERICAL OTHER; unset CFLAGS; export OMP_NUM_THREADS=${RBUILD_JOBS#-j} OPENBLAS_NUM_THREADS=${RBUILD_JOBS#-j};";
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
            make(
                target,
                &format!("! grep -v printf {}.log | grep 'FATAL ERROR'", word(target)),
            )
        };
        let lapack = make("lapack-test", JUDGE_LAPACK)
            .env(
                "NUMERICAL",
                self.max_failing_lapack_tests_num_errors.to_string(),
            )
            .env(
                "OTHER",
                self.max_failing_lapack_tests_other_errors.to_string(),
            );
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
        let file = format!("{}/lib/pkgconfig/openblas64.pc", cx.prefix);
        let suffix = &self.ilp64_lib_suffix;
        let rename = format!(
            "[ ! -e {file} ] || sed -i 's/^libsuffix=.*/libsuffix={suffix}/; s/^Name: openblas$/&64/' {file}"
        );
        then(
            after("unset CFLAGS;", installed),
            (cx.round > 0 && !suffix.is_empty()).then(|| Run::script(rename).into()),
        )
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let suffixes = self
            .wide_builds()
            .into_iter()
            .map(|(suffix, _)| suffix)
            .chain([""]);
        let libraries = suffixes.flat_map(|suffix| {
            files(&format!(
                "lib/libopenblas{suffix}.a lib/libopenblas{suffix}.so"
            ))
        });
        libraries
            .chain(files(
                "include/cblas.h include/f77blas.h include/lapacke.h include/openblas_config.h",
            ))
            .collect()
    }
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
            judge
                .args(["-c", &script])
                .env("NUMERICAL", "150")
                .env("OTHER", "0");
            judge.stdout(Stdio::null()).status().unwrap().success()
        };
        assert!(passes(
            "--> ALL PRECISIONS\t4176885\t\t99\t(0.002%)\t0\t(0.000%)"
        ));
        assert!(!passes(
            "--> ALL PRECISIONS\t4176885\t\t1000\t(0.024%)\t0\t(0.000%)"
        ));
        assert!(!passes(
            "--> ALL PRECISIONS\t4176885\t\t0\t(0.000%)\t1\t(0.000%)"
        ));
        assert!(!passes("make: nothing to be done"));
    }
}
