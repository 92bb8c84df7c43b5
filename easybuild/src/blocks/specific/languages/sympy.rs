//! SymPy, whose suite runs on an install aside.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::python::as_python_package;
use crate::blocks::{block, forward, python};

block!(Sympy);

impl Easyblock for Sympy {
    forward!(python::{configure, build, install, environment, module});
    as_python_package!();

    fn test(&self, cx: &Context) -> Actions {
        let suite = match cx.release() >= (1, 13) {
            true => "python -s -m pytest -ra --tb=short sympy",
            false => {
                "python -s -c 'import sys, sympy.testing.runtests as own; sys.exit(not own.test())'"
            }
        };
        if self.given.declines_tests() {
            return Ok(Vec::new());
        }
        python::test_installed(&self.given, cx, suite, "")
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        [
            python::package_checks(&self.given, cx),
            vec![Check::file("bin/isympy"), Check::command("isympy --help")],
        ]
        .concat()
    }
}
