//! R, on the toolchain's BLAS and LAPACK.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::blas;
use crate::blocks::{block, files, make, searched, steps, variables};

block!(R);

impl Easyblock for R {
    steps!(make::{build, test, install});

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        variables([("BLAS_LIBS", cx.variable("LIBBLAS"))])
    }

    fn configure(&self, cx: &Context) -> Actions {
        let x = if cx.loads("X11") {
            "--with-x=yes"
        } else {
            "--with-x=no"
        };
        let flags = Flags::new(&self.given, cx)
            .and("--with-blas --with-lapack")
            .with_root("TCL", "--with-tcl-config={}/lib/tclConfig.sh")
            .with_root("TK", "--with-tk-config={}/lib/tkConfig.sh")
            .when(!self.given.configopts.now(cx).contains("--with-x="), x)
            .with_root("CAIRO", "--with-cairo")
            .with_root("LIBJPEGMINTURBO", "--with-jpeglib")
            .with_root("LIBPNG", "--with-libpng")
            .with_root("LIBTIFF", "--with-libtiff");
        make::configure_with(&self.given, cx, &flags)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mut checks =
            files("bin/R bin/Rscript lib/R/include/R.h lib/R/lib/libR.so lib/R/modules/lapack.so");
        checks.push(Check::prints(
            "command.R solves",
            "Rscript -e 'cat(solve(diag(2) / 21, c(1, 2)))'",
            "21 42",
        ));
        // It falls back on a slow BLAS of its own, and says so only in passing.
        let own_blas = format!(
            "# R uses the BLAS of the toolchain\ntest ! -e {}/lib/R/lib/libRblas.so",
            cx.prefix
        );
        checks.extend(blas(cx).map(|_| Check::command(&own_blas).essential()));
        checks
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        searched("LD_LIBRARY_PATH LIBRARY_PATH", "lib/R/lib lib64/R/lib")
    }
}
