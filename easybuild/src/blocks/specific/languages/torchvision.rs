//! torchvision, for the PyTorch and the GPUs of the build.

use rbuild_easyblocks::{Check, Context, Easyblock};

use crate::blocks::python::as_python_package;
use crate::blocks::{block, forward, python, variables, when};

block!(TorchVision);

impl Easyblock for TorchVision {
    forward!(python::{configure, build, test, install, module});
    as_python_package!();

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let images = ["LIBJPEGMINTURBO", "LIBWEBP"]
            .into_iter()
            .filter_map(|name| cx.root_of(name));
        let of_torchvision = variables([
            ("BUILD_VERSION", &cx.version),
            ("PYTORCH_VERSION", cx.variable("EBVERSIONPYTORCH")),
            // Otherwise a host without a GPU builds no kernels.
            ("FORCE_CUDA", when(cx.loads("CUDA"), "1")),
            (
                "TORCH_CUDA_ARCH_LIST",
                when(cx.loads("CUDA"), &cx.cuda_compute_capabilities.join(";")),
            ),
            (
                "TORCHVISION_INCLUDE",
                &Vec::from_iter(images.map(|root| format!("{root}/include"))).join(":"),
            ),
            // Its tests then leave out what needs a GPU.
            ("CIRCLECI", "true"),
        ]);
        [python::environment(&self.given, cx), of_torchvision].concat()
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let run = |name, code| {
            Check::prints(
                name,
                &format!("python -c 'import torch, torchvision; {code}'"),
                "",
            )
        };
        let jpeg = run(
            "command.it writes JPEG",
            "torchvision.io.encode_jpeg(torch.zeros(1, 8, 8, dtype=torch.uint8))",
        );
        let kernel = run(
            "command.a kernel runs",
            "torchvision.ops.nms(torch.ones(1, 4).cuda(), torch.ones(1).cuda(), 0.5)",
        );
        let mut checks = python::package_checks(&self.given, cx);
        checks.extend(cx.loads("LIBJPEGMINTURBO").then_some(jpeg));
        checks.extend(
            cx.loads("CUDA")
                .then(|| kernel.with_driver(Some("libcuda.so.1"))),
        );
        checks
    }
}
