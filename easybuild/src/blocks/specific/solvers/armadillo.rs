//! Armadillo, on the toolchain's BLAS and LAPACK.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::flags::Flags;
use crate::blocks::{block, cmake, files, make, steps};

block!(Armadillo);

impl Easyblock for Armadillo {
    steps!(make::{build, install}, test = cmake::test);

    fn configure(&self, cx: &Context) -> Actions {
        let flags = Flags::new(&self.given, cx)
            .with_root("BOOST", "-DBoost_DIR={} -DBOOST_INCLUDEDIR={}/include")
            .and(r#"-DBLAS_LIBRARY:PATH="$LIBBLAS" -DLAPACK_LIBRARY:PATH="$LIBLAPACK""#);
        cmake::configure_with(&self.given, cx, "", &flags)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("include/armadillo lib/libarmadillo.so")
    }
}
