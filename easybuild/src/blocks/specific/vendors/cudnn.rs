//! NVIDIA's cuDNN, which comes as an archive to unpack.

use rbuild_easyblocks::{Agreement, Context, Easyblock, ModuleEdit, Nature};

use crate::blocks::{bin_and_lib, block, copying, steps};

block!(CuDnn);

impl Easyblock for CuDnn {
    steps!(install = copying::install_tarball, sanity = bin_and_lib);

    fn agreement(&self) -> Option<Agreement> {
        self.given.agreement(
            "cuDNN",
            "https://docs.nvidia.com/deeplearning/cudnn/latest/reference/eula.html",
        )
    }

    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        ["CUDNN_HOME", "CUDNN_PATH"]
            .map(|name| ModuleEdit::set(name, &cx.prefix))
            .into()
    }
}
