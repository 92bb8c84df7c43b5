use schemars::JsonSchema;
use serde::Deserialize;

use super::gpu::Gpu;
use super::{FABRIC_LIBRARIES, WITHOUT_FABRIC, make_steps, require_define, strings};
use crate::{Actions, Check, ConfigureMake, Context, Easyblock, Fabric, Run};

/// libfabric over TCP, UDP and shared memory, with the cluster's fabric and the recipe's GPUs.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Libfabric(ConfigureMake);

/// Other providers would come and go with what the build host has.
const FLAGS: &str = "--disable-static --disable-dependency-tracking --enable-only --enable-tcp \
    --enable-udp --enable-sockets --enable-shm --enable-rxm --enable-coll --without-ze \
    --without-neuron --without-synapseai --without-uring --without-lttng";

/// libfabric's way to a fast network.
struct Provider {
    name: &'static str,
    library: &'static str,
    packages: &'static str,
}

const VERBS: Provider = Provider {
    name: "verbs",
    library: "libibverbs.so",
    packages: "libibverbs-dev and librdmacm-dev, or rdma-core-devel",
};
const CXI: Provider = Provider {
    name: "cxi",
    library: "libcxi.so",
    packages: "the development files of libcxi, the Cassini driver, libcurl and json-c",
};

fn fast_providers(cx: &Context) -> impl Iterator<Item = Provider> {
    let verbs = (cx.fabric == Some(Fabric::Verbs)).then_some(VERBS);
    verbs
        .into_iter()
        .chain(cx.has_feature("cxi").then_some(CXI))
}

/// libfabric's name for a vendor's runtime.
fn runtime(gpu: Gpu) -> &'static str {
    match gpu {
        Gpu::Rocm => "rocr",
        Gpu::Cuda => "cuda",
    }
}

impl Easyblock for Libfabric {
    make_steps!(build, test, install);

    fn configure(&self, cx: &Context) -> Actions {
        if cx.fabric == Some(Fabric::Cxi) && !cx.has_feature("cxi") {
            return Err(format!(
                "this cluster's Slingshot needs `--variant cxi`, {WITHOUT_FABRIC}"
            ));
        }
        let mut flags: Vec<String> = FLAGS.split_whitespace().map(String::from).collect();
        // Configure's own refusal does not say what is missing.
        flags.extend(fast_providers(cx).map(|provider| format!("--enable-{}=auto", provider.name)));
        for gpu in Gpu::ALL {
            flags.push(gpu.flag_named(cx, runtime(gpu))?);
        }
        // Or no program would start on a host without NVIDIA's driver.
        flags.extend(
            Gpu::Cuda
                .is_wanted(cx)
                .then(|| "--enable-cuda-dlopen".into()),
        );

        let mut actions = self.0.configure_with(cx, Run::new("./autogen.sh"), flags);
        actions.extend(fast_providers(cx).map(|Provider { name, packages, .. }| {
            let problem = format!("configure dropped the {name} provider; install {packages}");
            let symbol = format!("HAVE_{}", name.to_uppercase());
            require_define("config.h", &symbol, &problem, &[name, "rdma"])
        }));
        actions.extend(Gpu::of(cx).map(|gpu| {
            let symbol = format!("HAVE_{}", runtime(gpu).to_uppercase());
            let problem = format!("configure dropped {} support", gpu.package());
            require_define("config.h", &symbol, &problem, &[runtime(gpu), "hsa"])
        }));
        Ok(actions)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let library = "lib/libfabric.so";
        let mut checks = Vec::from(["include/rdma/fabric.h", library].map(Check::file));
        checks.push(Check::command("fi_info --provider tcp"));
        checks.extend(fast_providers(cx).map(|provider| {
            Check::needs(
                &format!("link.{}", provider.name),
                library,
                provider.library,
            )
        }));
        if Gpu::Rocm.is_wanted(cx) {
            checks.push(Check::needs(
                "link.rocm.hmem",
                library,
                Gpu::Rocm.low_level_api(),
            ));
        }
        checks
    }

    fn system_libraries(&self) -> Vec<String> {
        strings(
            &[
                FABRIC_LIBRARIES,
                &["libcxi.so*", "libcurl.so*", "libjson-c.so*"],
            ]
            .concat(),
        )
    }
}
