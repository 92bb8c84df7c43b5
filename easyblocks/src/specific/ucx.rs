use schemars::JsonSchema;
use serde::Deserialize;

use super::gpu::Gpu;
use super::{WITHOUT_FABRIC, make_steps, require_define, strings, with};
use crate::{Actions, Check, ConfigureMake, Context, Easyblock, Evidence, Fabric, Run};

/// A complete UCX, with ROCm or CUDA built in where the recipe has that feature.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Ucx(ConfigureMake);

/// What UCX's `contrib/configure-release` passes, then threads, and no language bindings.
const RELEASE: &[&str] = &[
    "--disable-logging",
    "--disable-debug",
    "--disable-assertions",
    "--disable-params-check",
    "--enable-mt",
    "--disable-static",
    "--disable-dependency-tracking",
    "--disable-doxygen-doc",
    "--without-java",
    "--without-go",
    "--without-fuse3",
    "--without-bfd",
];

impl Easyblock for Ucx {
    make_steps!(build, test, install);

    /// UCX 1.13 defines only the older name of this macro, which HIP 6 no longer accepts.
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let flags = format!("{} -D__HIP_PLATFORM_AMD__", cx.variable("CPPFLAGS"));
        Vec::from_iter(
            Gpu::Rocm
                .is_wanted(cx)
                .then(|| ("CPPFLAGS".into(), flags.trim().into())),
        )
    }

    fn configure(&self, cx: &Context) -> Actions {
        let mut flags = strings(RELEASE);
        flags.extend([Gpu::Rocm.flag(cx)?, Gpu::Cuda.flag(cx)?]);
        let optional = [("gdrcopy", "GDRCopy"), ("knem", "knem"), ("xpmem", "xpmem")];
        flags.extend(optional.map(|(flag, package)| with(cx, flag, package)));
        // Without this package, verbs come from the host, whose kernel they must match.
        if cx.dependency("rdma-core").is_some() {
            flags.extend(["verbs", "rdmacm"].map(|flag| with(cx, flag, "rdma-core")));
        }
        if cx.release() >= (1, 17) {
            flags.push("--without-ze".into());
        }
        // Later releases have no use for libnuma.
        let can_use_numa = cx.release() < (1, 15);
        let has_numa = cx.can_use("numactl");
        if can_use_numa && !has_numa {
            flags.push("--disable-numa".into());
        }

        let mut actions = self.0.configure_with(cx, Run::new("./autogen.sh"), flags);
        if can_use_numa && has_numa {
            let problem = "configure dropped NUMA support; it needs numa.h and libnuma";
            actions.push(require_define("config.h", "HAVE_NUMA", problem, &["numa"]));
        }
        if cx.fabric == Some(Fabric::Verbs) {
            let problem = format!(
                "configure dropped InfiniBand support, which this cluster's fabric needs; install \
                 libibverbs-dev or rdma-core-devel, {WITHOUT_FABRIC}"
            );
            actions.push(require_define("config.h", "HAVE_IB", &problem, &["verbs"]));
        }
        actions.extend(Gpu::of(cx).flat_map(Gpu::require_in_config_header));
        Ok(actions)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        checks(cx)
    }

    fn system_libraries(&self) -> Vec<String> {
        strings(super::FABRIC_LIBRARIES)
    }
}

pub(super) fn checks(cx: &Context) -> Vec<Check> {
    let files = [
        "bin/ucx_info",
        "include/ucp/api/ucp.h",
        "lib/libucp.so",
        "lib/libuct.so",
    ];
    let mut checks = Vec::from(files.map(Check::file));
    checks.push(Check::bound());
    checks.push(Check::prints(
        "command.ucx_info",
        "ucx_info -d",
        "Transport: self",
    ));
    // Before 1.6 the transports are parts of libuct.
    if cx.fabric == Some(Fabric::Verbs) && cx.release() >= (1, 6) {
        checks.push(Check::needs(
            "link.fabric",
            "lib/ucx/libuct_ib.so",
            "libibverbs.so",
        ));
    }
    checks.extend(Gpu::of(cx).flat_map(|gpu| gpu_checks(gpu, &[])));
    checks
}

/// The transport is in `lib/ucx`, unless one of the `other` checks looks for it elsewhere.
pub(super) fn gpu_checks(gpu: Gpu, other: &[Check]) -> Vec<Check> {
    let feature = gpu.feature();
    let name = format!("/libuct_{feature}.so");
    let named = other.iter().find_map(|check| match &check.evidence {
        Evidence::File(path) if path.ends_with(&name) => Some(path.clone()),
        _ => None,
    });
    let module = named.unwrap_or(format!("lib/ucx{name}"));
    // A module's settings are listed only once the module has been loaded.
    let settings = format!("\nUCX_{}_", feature.to_uppercase());
    let loads = Check::prints(
        &format!("command.{feature}.loads"),
        "ucx_info -c",
        &settings,
    );
    vec![
        Check::needs(&format!("link.{feature}.uct"), &module, gpu.low_level_api()),
        loads.with_driver(gpu.driver()),
    ]
}
