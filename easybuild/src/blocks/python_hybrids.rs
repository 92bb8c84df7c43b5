//! Python packages that CMake or make builds and installs.

use rbuild_easyblocks::{Actions, Context, Easyblock};

use super::{block, cmake, command, forward, make, only, python, steps};

block!(CMakePythonPackage);
block!(ConfigureMakePythonPackage);

impl Easyblock for CMakePythonPackage {
    steps!(make::{build, install}, configure = cmake::configure, test = cmake::test);
    forward!(python::{environment, module}, sanity = python::package_checks);
}

impl Easyblock for ConfigureMakePythonPackage {
    steps!(make::{build, install});
    forward!(python::{environment, test, module}, sanity = python::package_checks);

    /// `configopts` names the script.
    fn configure(&self, cx: &Context) -> Actions {
        let before = self.given.preconfigopts.now(cx);
        let opts = self.given.configopts.now(cx);
        only(command(&[
            before,
            python::interpreter(&self.given, cx),
            opts,
        ]))
    }
}
