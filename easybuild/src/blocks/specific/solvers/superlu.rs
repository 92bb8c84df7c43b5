//! SuperLU and SuperLU_DIST, on the toolchain's BLAS.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::{OVERSUBSCRIBE, blas_vendor};
use crate::blocks::{block, cmake, files, make, script, since, steps, then, when};

block!(SuperLu);

impl SuperLu {
    fn extension(&self) -> &'static str {
        if self.given.build_shared_libs == Some(true) {
            "so"
        } else {
            "a"
        }
    }
}

impl Easyblock for SuperLu {
    steps!(build = make::build);

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (5, 3))?;
        let flags = Flags::new(&self.given, cx)
            .switch("enable_internal_blaslib", false)
            .define("BLA_VENDOR", blas_vendor(cx))
            .when(
                self.given.build_shared_libs.is_none(),
                "-DBUILD_SHARED_LIBS=OFF",
            )
            .switch("TPL_ENABLE_PARMETISLIB", cx.loads("PARMETIS"))
            .with_root("PARMETIS", "-DTPL_PARMETIS_INCLUDE_DIRS={}/include")
            .with_root(
                "PARMETIS",
                "-DTPL_PARMETIS_LIBRARIES='{}/lib/libparmetis.a;{}/lib/libmetis.a'",
            );
        cmake::configure_with(&self.given, cx, "", &flags)
    }

    fn test(&self, cx: &Context) -> Actions {
        after(
            when(cx.loads("OPENMPI"), OVERSUBSCRIBE),
            make::test_by_default(&self.given, cx, "test"),
        )
    }

    /// Its users link either library by the same name.
    fn install(&self, cx: &Context) -> Actions {
        let extension = self.extension();
        let link = format!(
            "cd {}/lib; [ -e libsuperlu.{extension} ] || [ -h libsuperlu.{extension} ] || ln -s \"$(ls libsuperlu_*.{extension} | grep -v fortran | head -n 1)\" libsuperlu.{extension}",
            cx.prefix
        );
        then(make::install(&self.given, cx), [script(link)])
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files(&format!(
            "include/supermatrix.h lib/libsuperlu.{}",
            self.extension()
        ))
    }
}
