use schemars::JsonSchema;
use serde::Deserialize;

use super::gpu::Gpu;
use super::{make_steps, require_define, strings, with};
use crate::action::word;
use crate::context::numbers;
use crate::{Actions, Check, ConfigureMake, Context, Easyblock, Evidence, Run};

/// A complete UCC on the graph's UCX, with ROCm or CUDA kernels for the given GPU targets.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Ucc(ConfigureMake);

/// UCC's own default includes `native`, which fails on a build host without a GPU.
fn target_flag(cx: &Context, gpu: Gpu) -> Result<String, String> {
    let (option, setting, targets) = match gpu {
        Gpu::Rocm => ("rocm-arch", "amdgcn-capabilities", &cx.amdgcn_capabilities),
        Gpu::Cuda => (
            "nvcc-gencode",
            "cuda-compute-capabilities",
            &cx.cuda_compute_capabilities,
        ),
    };
    if targets.is_empty() {
        return Err(format!(
            "no GPU target; pass --{setting}, or set `{setting}` in the recipe"
        ));
    }
    let flags = match gpu {
        Gpu::Rocm => targets
            .iter()
            .map(|target| format!("--offload-arch={target}"))
            .collect(),
        Gpu::Cuda => nvcc_flags(targets),
    };
    Ok(format!("--with-{option}={}", flags.join(" ")))
}

/// Machine code for each target, and the newest one's PTX, which a later card compiles for itself.
fn nvcc_flags(targets: &[String]) -> Vec<String> {
    let gencode = |kind: &str, target: &str| {
        format!(
            "-gencode=arch=compute_{0},code={kind}_{0}",
            target.replace('.', "")
        )
    };
    let newest = targets.iter().max_by_key(|target| numbers(target));
    let portable = newest.map(|target| gencode("compute", target.trim_end_matches(['a', 'f'])));
    targets
        .iter()
        .map(|target| gencode("sm", target))
        .chain(portable)
        .collect()
}

impl Easyblock for Ucc {
    make_steps!(build, test);

    /// Before ROCm 6, UCC discards `--with-rocm-arch`, and hipcc would compile for gfx803.
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let targets = ("HCC_AMDGPU_TARGET".into(), cx.amdgcn_capabilities.join(","));
        Vec::from_iter(Gpu::Rocm.is_wanted(cx).then_some(targets))
    }

    fn configure(&self, cx: &Context) -> Actions {
        if !cx.can_use("UCX") {
            return Err("UCC needs UCX under [dependencies]".into());
        }
        let mut flags = strings(&["--disable-static", "--disable-dependency-tracking"]);
        let packages = [
            ("ucx", "UCX"),
            ("rccl", "RCCL"),
            ("nccl", "NCCL"),
            ("sharp", "SHARP"),
        ];
        flags.extend(packages.map(|(flag, package)| with(cx, flag, package)));
        flags.extend([Gpu::Rocm.flag(cx)?, Gpu::Cuda.flag(cx)?]);
        for gpu in Gpu::of(cx) {
            flags.push(target_flag(cx, gpu)?);
        }

        let mut actions = self.0.configure_with(cx, Run::new("./autogen.sh"), flags);
        actions.push(require_define(
            "config.h",
            "HAVE_UCX",
            "configure dropped UCX",
            &["ucp"],
        ));
        actions.extend(Gpu::of(cx).flat_map(Gpu::require_in_config_header));
        Ok(actions)
    }

    fn install(&self, cx: &Context) -> Actions {
        let mut actions = self.0.install(cx)?;
        let folder = word(&format!("{}/share", cx.prefix));
        // At the top, because the rest of UCC's own file is in sections for certain hardware.
        actions.extend(self.run_time_defaults(cx).into_iter().map(|(name, value)| {
            let line = word(&format!("{name}={value}"));
            Run::shell(format!(
                "mkdir -p {folder}; cd {folder}; touch ucc.conf; \
                 echo {line} | cat - ucc.conf > ucc.new; mv ucc.new ucc.conf"
            ))
            .into()
        }));
        Ok(actions)
    }

    /// The CUDA transport's Alltoall races when successive calls use different buffers.
    fn run_time_defaults(&self, cx: &Context) -> Vec<(String, String)> {
        let has_race = Gpu::Cuda.is_wanted(cx) && cx.release() <= (1, 7);
        Vec::from_iter(has_race.then(|| ("UCC_TLS".into(), "^cuda".into())))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mut checks = checks(cx);
        // ucc_info shows such a setting only in the layers that inherit it.
        checks.extend(self.run_time_defaults(cx).into_iter().map(|(name, value)| {
            let inherited = name.replacen("UCC_", "UCC_CL_BASIC_", 1);
            Check::prints(
                &format!("command.{name}"),
                "ucc_info -c",
                &format!("{inherited}={value}"),
            )
        }));
        checks
    }

    fn system_libraries(&self) -> Vec<String> {
        strings(super::FABRIC_LIBRARIES)
    }

    fn revision(&self) -> u32 {
        2
    }
}

pub(super) fn checks(cx: &Context) -> Vec<Check> {
    let files = ["bin/ucc_info", "include/ucc/api/ucc.h", "lib/libucc.so"];
    let mut checks = Vec::from(files.map(Check::file));
    checks.push(Check::bound());
    checks.push(Check::needs(
        "link.ucx",
        "lib/ucc/libucc_tl_ucp.so",
        "libucp.so",
    ));
    // ucc_info exits with 0 when it fails, so only its output counts.
    checks.push(Check::prints(
        "command.ucc_info",
        "ucc_info -c",
        "UCC_TL_UCP_",
    ));
    for gpu in Gpu::of(cx) {
        checks.extend(["mc", "ec"].map(|part| component_check(gpu, part)));
        let kernels = Evidence::DeviceCode(component_file(gpu, "ec"));
        checks.push(Check::new(
            format!("files.{}.kernels", gpu.feature()),
            kernels,
        ));
    }
    checks
}

fn component_file(gpu: Gpu, part: &str) -> String {
    format!("lib/ucc/libucc_{part}_{}.so", gpu.feature())
}

pub(super) fn component_check(gpu: Gpu, part: &str) -> Check {
    let name = format!("link.{}.{part}", gpu.feature());
    Check::needs(&name, &component_file(gpu, part), gpu.kernel_api())
}
