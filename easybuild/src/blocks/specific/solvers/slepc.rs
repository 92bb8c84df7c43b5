//! SLEPc, which takes its compilers and flags from PETSc.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs, ModuleEdit};

use super::petsc::external_packages;
use crate::blocks::{block, command, forward, make, only, variables};

block!(Slepc {
    /// Only an install of the source tree has one.
    #[allow(dead_code, reason = "easyconfigs set it, to no effect")]
    petsc_arch: String = String::new(),
});

impl Easyblock for Slepc {
    forward!(install = make::install);

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        variables([("SLEPC_DIR", &cx.source_dir)])
    }

    fn configure(&self, cx: &Context) -> Actions {
        make::configure_with(&self.given, cx, &external_packages(cx, "PETSc Python"))
    }

    fn build(&self, cx: &Context) -> Actions {
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        only(command(&[before, "make", opts, "MAKE_NP=${RBUILD_JOBS#-j}"]).jobs(Jobs::Variable))
    }

    fn test(&self, cx: &Context) -> Actions {
        make::test_by_default(&self.given, cx, "test")
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        vec![
            Check::file("lib/libslepc.so"),
            Check::folder("lib/slepc/conf"),
        ]
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::set("SLEPC_DIR", &cx.prefix)]
    }
}
