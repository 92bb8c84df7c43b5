//! SuiteSparse. From release 6 on, its Makefile drives CMake.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::blas_vendor;
use crate::blocks::{block, command, each, files, joined, make, only, since, steps, when};

block!(SuiteSparse {
    cmake_options: String = String::new()
});

fn uses_cmake(cx: &Context) -> bool {
    cx.release() >= (6, 0)
}

impl SuiteSparse {
    fn settings(&self, cx: &Context) -> String {
        let metis = if cx.loads("PARMETIS") {
            "PARMETIS"
        } else {
            "METIS"
        };
        let flags = Flags::new(&self.given, cx)
            .and(r#"BLAS="$LIBBLAS_MT" LAPACK="$LIBLAPACK_MT""#)
            .with_root(
                metis,
                "MY_METIS_LIB={}/lib/libmetis.a MY_METIS_INC={}/include",
            );
        when(!uses_cmake(cx), &flags).into()
    }
}

impl Easyblock for SuiteSparse {
    steps!(test = make::test);

    fn build(&self, cx: &Context) -> Actions {
        since(cx, (5, 2))?;
        let vendor = format!("-DBLA_VENDOR={}", blas_vendor(cx));
        let vendor = when(!self.cmake_options.contains("-DBLA_VENDOR="), &vendor);
        let options = joined(&[
            &format!("-DCMAKE_INSTALL_PREFIX={}", cx.prefix),
            vendor,
            &self.cmake_options,
        ]);
        let setup = match uses_cmake(cx) {
            true => format!(r#"export CMAKE_OPTIONS="{options}" JOBS=${{RBUILD_JOBS#-j}};"#),
            false => "export AUTOCC=no JOBS=${RBUILD_JOBS#-j};".into(),
        };
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        only(
            command(&[
                &setup,
                before,
                "make $RBUILD_JOBS",
                opts,
                &self.settings(cx),
            ])
            .jobs(Jobs::Variable),
        )
    }

    fn install(&self, cx: &Context) -> Actions {
        let place = format!(
            "INSTALL={0} CMAKE_OPTIONS=-DCMAKE_INSTALL_PREFIX={0}",
            cx.prefix
        );
        make::install_with(
            &self.given,
            cx,
            &joined(&[when(!uses_cmake(cx), &place), &self.settings(cx)]),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let no_metis = format!(
            "# it brings no METIS of its own\ntest ! -e {}/lib/libmetis.so",
            cx.prefix
        );
        let libraries = each(
            "lib/lib",
            "amd btf camd ccolamd cholmod colamd cxsparse klu ldl rbio spqr umfpack",
            ".so",
        );
        [files(&libraries), vec![Check::command(&no_metis)]].concat()
    }
}
