//! The Python packages under most scientific ones.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run};

use crate::blocks::parameters::{Parameters, Switch};
use crate::blocks::python::{self, SITE_PACKAGES, as_python_package};
use crate::blocks::toolchain::blas;
use crate::blocks::{block, cmake, command, forward, make, only, steps, then, variables, when};

block!(Numpy {
    ignore_test_result: bool = false
});
block!(Scipy { enable_slow_tests: bool = false, ignore_test_result: Option<bool> = None });
block!(Numexpr);
block!(Pybind11);

/// The lines of a section of `site.cfg` that say where to search.
fn folders(cx: &Context) -> String {
    format!(
        "library_dirs = {}\ninclude_dirs = {}\n",
        cx.variable("LIBRARY_PATH"),
        cx.variable("CPATH")
    )
}

/// numpy.distutils lets `LDFLAGS` replace its own flags for a Fortran link, unless it is told to add them.
fn with_fortran(given: &Parameters, cx: &Context) -> Vec<(String, String)> {
    [
        python::environment(given, cx),
        variables([("NPY_DISTUTILS_APPEND_FLAGS", "1")]),
    ]
    .concat()
}

fn build_with_distutils(given: &Parameters, cx: &Context) -> Actions {
    let is_intel = ["icc", "icx"].contains(&cx.variable("CC"));
    let compilers = if is_intel {
        "--compiler=intel --fcompiler=intelem"
    } else {
        "--fcompiler=gnu95"
    };
    let before = given.prebuildopts.now(cx);
    let opts = given.buildopts.now(cx);
    only(
        command(&[
            before,
            cx.python(),
            "setup.py build $RBUILD_JOBS",
            opts,
            compilers,
        ])
        .jobs(Jobs::Variable),
    )
}

/// The package's own suite, from outside its sources. An easyconfig's `runtest` goes first.
fn suite(given: &Parameters, cx: &Context, call: &str, is_judged: bool) -> String {
    let verdict = if is_judged {
        format!("sys.exit(not {call})")
    } else {
        call.into()
    };
    let usual = format!(
        "unset LDFLAGS && cd .. && {} -c 'import sys, {}; {verdict}'",
        cx.python(),
        cx.name
    );
    given
        .runtest
        .as_ref()
        .and_then(Switch::text)
        .map_or(usual, String::from)
}

fn meson_settings(cx: &Context) -> String {
    let Some(name) = blas(cx).filter(|_| cx.release() >= (1, 26)) else {
        return String::new();
    };
    let order = when(cx.release() >= (2, 0), "-order");
    let settings = [
        format!("blas{order}={name}"),
        format!("lapack{order}={name}"),
        "allow-noblas=false".into(),
    ];
    settings
        .map(|setting| format!("-Csetup-args=-D{setting}"))
        .join(" ")
}

impl Easyblock for Numpy {
    forward!(environment = with_fortran);
    as_python_package!();

    fn configure(&self, cx: &Context) -> Actions {
        let section = match blas(cx).filter(|_| cx.release() < (2, 0)) {
            None => return Ok(Vec::new()),
            Some("mkl") => "[mkl]\nlibraries = mkl_rt".into(),
            Some("blis") => "[blis]\nlibraries = blis".into(),
            Some(name) => format!("[openblas]\nlibraries = {name}"),
        };
        Ok(vec![python::site_configuration(&format!(
            "{section}\n{}",
            folders(cx)
        ))])
    }

    fn build(&self, cx: &Context) -> Actions {
        if cx.release() < (1, 26) {
            build_with_distutils(&self.given, cx)
        } else {
            Ok(Vec::new())
        }
    }

    fn test(&self, cx: &Context) -> Actions {
        if self.given.declines_tests() {
            return Ok(Vec::new());
        }
        let tests = suite(
            &self.given,
            cx,
            "numpy.test(verbose=2)",
            !self.ignore_test_result,
        );
        python::test_installed(&self.given, cx, &tests, &meson_settings(cx))
    }

    fn install(&self, cx: &Context) -> Actions {
        python::install_in(&self.given, cx, &cx.prefix, &meson_settings(cx))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let found = match cx.release() >= (1, 26) {
            true => r#"numpy.show_config(mode="dicts")["Build Dependencies"]["blas"]["found"]"#,
            false => r#""HAVE_CBLAS" in dict(numpy.__config__.blas_opt_info["define_macros"])"#,
        };
        let uses_blas = Check::prints(
            "command.numpy has a BLAS",
            &format!("{} -c 'import numpy; assert {found}'", cx.python()),
            "",
        );
        [python::package_checks(&self.given, cx), vec![uses_blas]].concat()
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let places = [
            ("CPATH", "include"),
            ("LD_LIBRARY_PATH", "lib"),
            ("LIBRARY_PATH", "lib"),
        ];
        let search_edits = places.map(|(variable, folder)| {
            ModuleEdit::search(variable, &format!("{SITE_PACKAGES}/numpy/core/{folder}"))
        });
        [python::module(&self.given, cx), search_edits.into()].concat()
    }
}

impl Scipy {
    /// Meson alone, so that the build needs no meson-python.
    fn install_by_meson(&self, cx: &Context, destdir: &str) -> Run {
        let before = self.given.preinstallopts.now(cx);
        let opts = self.given.installopts.now(cx);
        let using = python::using(&self.given, cx, &format!("{destdir}{}", cx.prefix));
        let describe = format!(
            r#"&& cp PKG-INFO "$packages/scipy-{}.egg-info""#,
            cx.version
        );
        let ninja = format!("DESTDIR={destdir} ninja -C objects");
        command(&[&using, before, &ninja, opts, "install", &describe])
    }
}

fn uses_meson(cx: &Context) -> bool {
    cx.release() >= (1, 9)
}

impl Easyblock for Scipy {
    forward!(module = python::module, environment = with_fortran);
    as_python_package!();

    fn configure(&self, cx: &Context) -> Actions {
        if !uses_meson(cx) {
            return Ok(Vec::new());
        }
        let levels = [("noopt", 0), ("lowopt", 1)];
        let level = levels
            .into_iter()
            .find(|(option, _)| cx.has_toolchain_option(option));
        let library = blas(cx).map(|name| name.replace("mkl", "mkl-dynamic-lp64-seq"));
        only(command(&[
            self.given.preconfigopts.now(cx),
            &format!(
                "meson setup objects --prefix {} -Dlibdir=lib -Db_ndebug=true",
                cx.prefix
            ),
            &format!("--optimization={}", level.map_or(2, |(_, level)| level)),
            self.given.configopts.now(cx),
            &library
                .map(|name| format!("-Dblas={name} -Dlapack={name}"))
                .unwrap_or_default(),
        ]))
    }

    fn build(&self, cx: &Context) -> Actions {
        if !uses_meson(cx) {
            return build_with_distutils(&self.given, cx);
        }
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        only(command(&[before, "ninja -C objects -v", opts]).jobs(Jobs::OnDemand))
    }

    fn test(&self, cx: &Context) -> Actions {
        if self.given.declines_tests() {
            return Ok(Vec::new());
        }
        let call = format!(
            r#"scipy.test("{}", verbose=2)"#,
            if self.enable_slow_tests {
                "full"
            } else {
                "fast"
            }
        );
        let tests = suite(
            &self.given,
            cx,
            &call,
            !self.ignore_test_result.unwrap_or(!uses_meson(cx)),
        );
        if !uses_meson(cx) {
            return python::test_installed(&self.given, cx, &tests, "");
        }
        let aside = python::test_prefix(cx);
        let using = python::using(&self.given, cx, &format!("{aside}{}", cx.prefix));
        let run = command(&[
            python::USUAL_STACK,
            &using,
            &self.given.pretestopts,
            &tests,
            &self.given.testopts,
        ]);
        Ok(vec![self.install_by_meson(cx, &aside).into(), run.into()])
    }

    fn install(&self, cx: &Context) -> Actions {
        if uses_meson(cx) {
            only(self.install_by_meson(cx, ""))
        } else {
            python::install(&self.given, cx)
        }
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let solves = format!(
            "{} -c 'from scipy import linalg; assert linalg.solve([[2, 0], [0, 4]], [2, 8])[1] == 2'",
            cx.python()
        );
        let solves = Check::prints("command.scipy solves", &solves, "");
        [python::package_checks(&self.given, cx), vec![solves]].concat()
    }
}

impl Easyblock for Numexpr {
    steps!(python::{build, test, install, environment, module});
    as_python_package!();

    fn configure(&self, cx: &Context) -> Actions {
        let key = if cx.release() >= (2, 8) {
            "libraries"
        } else {
            "mkl_libs"
        };
        let for_mkl =
            python::site_configuration(&format!("[mkl]\n{key} = mkl_rt\n{}", folders(cx)));
        Ok(Vec::from_iter(cx.root_of("IMKL").map(|_| for_mkl)))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let uses_mkl = Check::command("python -c 'import numexpr; assert numexpr.use_vml'");
        python::package_checks(&self.given, cx)
            .into_iter()
            .chain(cx.root_of("IMKL").map(|_| uses_mkl))
            .collect()
    }
}

impl Easyblock for Pybind11 {
    steps!(python::{environment, module}, build = make::build, configure = cmake::configure);

    fn test(&self, cx: &Context) -> Actions {
        make::test_by_default(&self.given, cx, "check")
    }

    /// Python finds it through pip's install, and CMake through its own.
    fn install(&self, cx: &Context) -> Actions {
        let for_python = after(
            &format!("cd {};", cx.source_dir),
            python::install(&self.given, cx),
        );
        then(for_python, [Action::Run(Run::script("make install"))])
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let headers = [
            "include/pybind11/pybind11.h",
            "share/cmake/pybind11/pybind11Config.cmake",
        ]
        .map(Check::file);
        [python::package_checks(&self.given, cx), headers.into()].concat()
    }
}
