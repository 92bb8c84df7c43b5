//! Libint. Its sources are a compiler, which writes the sources of the library.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run};

use crate::blocks::flags::Flags;
use crate::blocks::{
    block, cmake, command, files, joined, make, searched, since, steps, then, when,
};

block!(Libint {
    libint_compiler_configopts: String = String::new(),
    with_fortran: bool = false
});

impl Easyblock for Libint {
    steps!(make::{build, install});

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (2, 7))?;
        let before = self.given.preconfigopts.now(cx);
        let opts = self.given.configopts.now(cx);
        let library = format!("libint-{}", cx.version);
        let generate = vec![
            Run::new("./autogen.sh").into(),
            command(&[
                before,
                "./configure",
                opts,
                &self.libint_compiler_configopts,
            ])
            .into(),
            command(&["make $RBUILD_JOBS export"])
                .jobs(Jobs::MakeVariable)
                .into(),
            Run::new("tar")
                .args(["-xzf", &format!("{library}.tgz")])
                .into(),
        ];
        let flags = Flags::new(&self.given, cx)
            .enable("ENABLE_FORTRAN", self.with_fortran)
            .switch("LIBINT2_BUILD_SHARED_AND_STATIC_LIBS", true);
        then(
            Ok(generate),
            cmake::configure_from(&self.given, cx, &library, &flags)?,
        )
    }

    fn test(&self, cx: &Context) -> Actions {
        make::test_by_default(&self.given, cx, "check")
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files(&joined(&[
            "include/libint2.h lib/libint2.a lib/libint2.so",
            when(self.with_fortran, "include/libint_f.mod"),
        ]))
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        searched("CPATH", "include/libint2")
    }
}
