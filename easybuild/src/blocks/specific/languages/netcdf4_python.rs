//! netCDF's binding for Python.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::parameters::Switch;
use crate::blocks::python::as_python_package;
use crate::blocks::{block, files, forward, joined, python, variables};

const LIBRARIES: [(&str, &str); 5] = [
    ("HDF5_DIR", "HDF5"),
    ("SZIP_DIR", "SZIP"),
    ("NETCDF4_DIR", "NETCDF"),
    ("JPEG_DIR", "LIBJPEGMINTURBO"),
    ("CURL_DIR", "CURL"),
];

block!(NetCdf4Python);

/// With a parallel netCDF, importing it starts MPI.
fn launcher(cx: &Context) -> String {
    if cx.has_toolchain_option("usempi") {
        cx.launch(1)
    } else {
        String::new()
    }
}

impl Easyblock for NetCdf4Python {
    forward!(python::{configure, build, install, module});
    as_python_package!();

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let folders = variables(
            LIBRARIES.map(|(variable, name)| (variable, cx.root_of(name).unwrap_or_default())),
        );
        [python::environment(&self.given, cx), folders].concat()
    }

    fn test(&self, cx: &Context) -> Actions {
        if self.given.declines_tests() {
            return Ok(Vec::new());
        }
        let usual = joined(&["cd test &&", &launcher(cx), "python run_all.py"]);
        let suite = self
            .given
            .runtest
            .as_ref()
            .and_then(Switch::text)
            .unwrap_or(&usual);
        after(
            "export NO_NET=1;",
            python::test_installed(&self.given, cx, suite, ""),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mut checks = [
            python::checks_importing(&self.given, cx, "netCDF4"),
            files("bin/ncinfo bin/nc3tonc4"),
        ]
        .concat();
        checks.push(Check::command(&joined(&[&launcher(cx), "ncinfo --help"])));
        checks
    }
}
