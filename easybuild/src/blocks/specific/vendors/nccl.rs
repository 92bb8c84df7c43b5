//! NVIDIA's collectives for GPUs.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit, word};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::cuda_targets;
use crate::blocks::{block, copies, files, make, steps, then};

block!(Nccl);

impl Easyblock for Nccl {
    steps!(test = make::test);

    /// Without targets, it builds for all that its CUDA knows.
    fn build(&self, cx: &Context) -> Actions {
        let targets = cuda_targets(cx).into_iter();
        let code = Vec::from_iter(
            targets.map(|target| format!("-gencode=arch=compute_{target},code=sm_{target}")),
        );
        let settings = Flags::new(&self.given, cx)
            .when(
                !code.is_empty(),
                format!("NVCC_GENCODE={}", word(&code.join(" "))),
            )
            .and(format!("PREFIX={}", cx.prefix));
        make::build_with(&self.given, cx, &settings)
    }

    fn install(&self, cx: &Context) -> Actions {
        let install = make::install_with(&self.given, cx, &format!("PREFIX={}", cx.prefix));
        then(install, copies(cx, "LICENSE.txt", ""))
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("include/nccl.h lib/libnccl.so lib/libnccl_static.a lib/pkgconfig/nccl.pc")
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::search("NCCL_HOME", "")]
    }
}
