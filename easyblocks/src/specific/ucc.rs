use schemars::JsonSchema;
use serde::Deserialize;

use super::gpu::Gpu;
use super::{make_steps, require_define, strings, with};
use crate::{Actions, Check, ConfigureMake, Context, Easyblock, Run};

/// A complete UCC on the graph's UCX, with ROCm or CUDA kernels for the given GPU targets.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Ucc(ConfigureMake);

/// UCC's own default includes `native`, which fails on a build host without a GPU.
fn target_flag(cx: &Context, gpu: Gpu) -> Result<String, String> {
    let (option, setting, targets) = match gpu {
        Gpu::Rocm => ("rocm-arch", "amdgcn-capabilities", &cx.amdgcn_capabilities),
        Gpu::Cuda => ("nvcc-gencode", "cuda-compute-capabilities", &cx.cuda_compute_capabilities),
    };
    if targets.is_empty() {
        return Err(format!("no GPU target; pass --{setting}, or set `{setting}` in the recipe"));
    }
    let compiler_flag = |target: &String| match gpu {
        Gpu::Rocm => format!("--offload-arch={target}"),
        Gpu::Cuda => format!("-gencode=arch=compute_{0},code=sm_{0}", target.replace('.', "")),
    };
    let flags: Vec<String> = targets.iter().map(compiler_flag).collect();
    Ok(format!("--with-{option}={}", flags.join(" ")))
}

impl Easyblock for Ucc {
    make_steps!(build, test, install);

    fn configure(&self, cx: &Context) -> Actions {
        if cx.dependency("UCX").is_none() && !cx.is_filtered("UCX") {
            return Err("UCC needs UCX under [dependencies]".into());
        }
        let mut flags = strings(&["--disable-static", "--disable-dependency-tracking"]);
        let packages = [("ucx", "UCX"), ("rccl", "RCCL"), ("nccl", "NCCL"), ("sharp", "SHARP")];
        flags.extend(packages.map(|(flag, package)| with(cx, flag, package)));
        flags.extend([Gpu::Rocm.flag(cx)?, Gpu::Cuda.flag(cx)?]);
        for gpu in Gpu::of(cx) {
            flags.push(target_flag(cx, gpu)?);
        }

        let mut actions = self.0.configure_with(cx, Run::new("./autogen.sh"), flags);
        actions.push(require_define("config.h", "HAVE_UCX", "configure dropped UCX", &["ucp"]));
        actions.extend(Gpu::of(cx).flat_map(Gpu::require_in_config_header));
        Ok(actions)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let files = ["bin/ucc_info", "include/ucc/api/ucc.h", "lib/libucc.so"];
        let mut checks = Vec::from(files.map(Check::file));
        checks.push(Check::bound());
        checks.push(Check::needs("link.ucx", "lib/ucc/libucc_tl_ucp.so", "libucp.so"));
        // ucc_info exits with 0 when it fails, so only its output counts.
        checks.push(Check::prints("command.ucc_info", "ucc_info -c", "UCC_TL_UCP_"));
        for gpu in Gpu::of(cx) {
            let feature = gpu.feature();
            checks.extend(["mc", "ec"].map(|part| {
                let component = format!("lib/ucc/libucc_{part}_{feature}.so");
                Check::needs(&format!("link.{feature}.{part}"), &component, gpu.kernel_api())
            }));
        }
        checks
    }

    fn system_libraries(&self) -> Vec<String> {
        strings(super::FABRIC_LIBRARIES)
    }
}
