//! A library of ROCm: CMake, with the platform and the GPU targets for HIP.

use rbuild_easyblocks::{Actions, Context, Easyblock, word};

use crate::blocks::flags::Flags;
use crate::blocks::{bin_and_lib, block, cmake, make, steps};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum HipCompilers {
    #[default]
    Default,
    RocmLlvm,
    Llvm,
    Hipcc,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum HipPlatform {
    #[default]
    Amd,
    Nvidia,
}

block!(RocmComponent {
    compiler_toolchain: HipCompilers = HipCompilers::Default,
    hip_platform: HipPlatform = HipPlatform::Amd,
    ignore_system_rocm: bool = true,
});

impl Easyblock for RocmComponent {
    steps!(make::{build, install}, test = cmake::test, sanity = bin_and_lib);

    fn takes_gpu_targets(&self) -> bool {
        true
    }

    fn configure(&self, cx: &Context) -> Actions {
        let mut flags = Flags::new(&self.given, cx);
        let compilers = match self.compiler_toolchain {
            HipCompilers::Default => &[][..],
            HipCompilers::RocmLlvm => &["amdclang", "amdclang++", "amdclang++", "amdflang"],
            HipCompilers::Llvm => &["clang", "clang++", "clang++", "flang"],
            HipCompilers::Hipcc => &["hipcc", "hipcc", "hipcc", "amdflang"],
        };
        for (language, program) in ["C", "CXX", "HIP", "Fortran"].into_iter().zip(compilers) {
            flags = flags.define(
                &format!("CMAKE_{language}_COMPILER"),
                format!(r#""$(command -v {program})""#),
            );
        }
        let is_amd = self.hip_platform == HipPlatform::Amd;
        let targets = word(&cx.amdgcn_capabilities.join(";"));
        flags = flags.define("HIP_PLATFORM", if is_amd { "amd" } else { "nvidia" });
        if is_amd && !cx.amdgcn_capabilities.is_empty() {
            flags = flags
                .define("AMDGPU_TARGETS", &targets)
                .define("GPU_TARGETS", &targets);
        }
        let flags = flags.when(
            self.ignore_system_rocm,
            "-DCMAKE_IGNORE_PREFIX_PATH=/opt/rocm",
        );
        cmake::configure_with(&self.given, cx, "", &flags)
    }
}
