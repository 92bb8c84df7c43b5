use schemars::JsonSchema;
use serde::Deserialize;

use super::gpu::Gpu;
use super::{WITHOUT_FABRIC, make_steps, strings, with};
use crate::{Action, Actions, Check, ConfigureMake, Context, Easyblock, Evidence, Fabric, Run};

/// Open MPI 4.1 or 5.0, on exactly the packages in its graph.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct OpenMpi(ConfigureMake);

/// Configure flags and the packages that they are about. Configure would otherwise look for each
/// of these on the host.
const OPTIONAL: &[(&str, &str)] = &[
    ("zlib", "zlib"),
    ("ofi", "libfabric"),
    ("ucx", "UCX"),
    ("hcoll", "hcoll"),
    ("knem", "knem"),
    ("xpmem", "xpmem"),
    ("psm2", "PSM2"),
    ("portals4", "Portals4"),
    ("lustre", "Lustre"),
    ("gpfs", "GPFS"),
    ("ime", "IME"),
    ("pvfs2", "OrangeFS"),
    ("munge", "MUNGE"),
    ("tm", "PBS"),
    ("lsf", "LSF"),
];

/// Each package with its configure flag, and the component that shows that Open MPI has it.
const COMPONENTS: [(&str, &str, &str); 3] =
    [("UCX", "ucx", "pml:ucx"), ("UCC", "ucc", "coll:ucc"), ("libfabric", "ofi", "mtl:ofi")];

/// Left alone, Open MPI takes UCX only on Mellanox hardware. `sm` serves only shared windows.
const UCX_FOR_GPUS: [(&str, &str); 4] = [
    ("pml", "ucx"),
    ("osc", "ucx,sm"),
    ("opal_common_ucx_tls", "any"),
    ("opal_common_ucx_devices", "any"),
];
/// UCC is off until asked for, and would then rank below the components that reduce on the CPU.
const UCC_FOR_GPUS: [(&str, &str); 2] = [("coll_ucc_enable", "1"), ("coll_ucc_priority", "100")];

fn is_5(cx: &Context) -> bool {
    cx.release() >= (5, 0)
}

/// The flag for a package that Open MPI carries a copy of.
fn with_bundled(cx: &Context, flag: &str, package: &str) -> String {
    let source = match cx.dependency(package) {
        Some(dependency) => &dependency.root,
        None if cx.is_filtered(package) => "external",
        None => "internal",
    };
    format!("--with-{flag}={source}")
}

fn flags(cx: &Context) -> Result<Vec<String>, String> {
    let mut flags = strings(&["--disable-static", "--disable-dependency-tracking"]);
    let bundled = [("hwloc", "hwloc"), ("libevent", "libevent"), ("pmix", "PMIx")];
    flags.extend(bundled.map(|(flag, package)| with_bundled(cx, flag, package)));
    flags.extend(OPTIONAL.iter().map(|(flag, package)| with(cx, flag, package)));
    flags.extend([with(cx, "ucc", "UCC"), Gpu::Cuda.flag(cx)?]);

    if !is_5(cx) {
        if Gpu::Rocm.is_wanted(cx) || cx.dependency("PRRTE").is_some() {
            return Err("ROCm and PRRTE need Open MPI 5.0 or later".into());
        }
        flags.extend(strings(&["--enable-orterun-prefix-by-default"]));
        flags.extend(strings(&["--without-verbs", "--without-psm"]));
        return Ok(flags);
    }

    flags.extend([with_bundled(cx, "prrte", "PRRTE"), Gpu::Rocm.flag(cx)?]);
    flags.extend(strings(&["--disable-sphinx", "--without-zlibng"]));
    for gpu in Gpu::of(cx) {
        let Some(toolkit) = gpu.toolkit(cx) else { continue };
        flags.push(match gpu {
            // Configure calls this flag unrecognized, and still needs it for a multiarch libdir.
            Gpu::Rocm => format!("--with-rocm-libdir={}", toolkit.libdir),
            // A build host has only the stub of the driver's libcuda.
            Gpu::Cuda => format!("--with-cuda-libdir={}/stubs", toolkit.libdir),
        });
    }
    Ok(flags)
}

fn component(name: &str, component: &str) -> Check {
    Check::prints(name, "ompi_info --parsable", &format!("mca:{component}:"))
}

/// The word `rocm` is in every build's `ompi_info`; this macro is 1 only in a real one.
fn gpu_macro(gpu: Gpu) -> Check {
    let feature = gpu.feature();
    let aware = Evidence::Text {
        file: format!("include/openmpi/mpiext/mpiext_{feature}_c.h"),
        text: format!("#define MPIX_{}_AWARE_SUPPORT 1", feature.to_uppercase()),
    };
    Check::new(format!("files.{feature}.macro"), aware)
}

/// The probe may be cached, so this shows that the wrapper compiles a program that runs.
fn ranks_check() -> Check {
    let shell = format!(
        "mpicc -x c -o ranks - <<'END'\n{}END\n\
         OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
         mpirun -n 2 --oversubscribe --bind-to none ./ranks",
        include_str!("ranks.c")
    );
    Check::prints("command.mpicc", &shell, "2 ranks sum to 3")
}

/// For a recipe's Open MPI and an easyconfig's alike. `is_configured` tells whether configure got
/// a flag such as `ucx` for a package that is in the graph.
pub(crate) fn checks(cx: &Context, is_configured: impl Fn(&str) -> bool) -> Vec<Check> {
    let files = ["bin/mpicc", "bin/mpirun", "bin/ompi_info", "include/mpi.h", "lib/libmpi.so"];
    let mut checks = Vec::from(files.map(Check::file));
    checks.push(Check::bound());
    for (package, flag, name) in COMPONENTS {
        if cx.dependency(package).is_some() && is_configured(flag) {
            checks.push(component(&format!("command.{}", name.replace(':', ".")), name));
        }
    }
    // Older releases have no such header.
    checks.extend(Gpu::of(cx).filter(|_| cx.release() >= (4, 0)).map(gpu_macro));
    checks.extend([ranks_check(), Check::mpi()]);
    checks
}

impl Easyblock for OpenMpi {
    make_steps!(test);

    fn configure(&self, cx: &Context) -> Actions {
        if cx.fabric == Some(Fabric::Cxi) && !cx.can_use("libfabric") {
            return Err(format!(
                "only libfabric reaches this cluster's Slingshot; add `--variant cxi`, {WITHOUT_FABRIC}"
            ));
        }
        let mut actions = self.0.configure_with(cx, Run::new("./autogen.pl"), flags(cx)?);
        actions.extend(Gpu::of(cx).map(|gpu| {
            let symbol = format!("OPAL_{}_SUPPORT", gpu.feature().to_uppercase());
            gpu.require("opal/include/opal_config.h", &symbol)
        }));
        Ok(actions)
    }

    fn build(&self, cx: &Context) -> Actions {
        // The ROCm component would get `-L` for the system's library folder, and when libtool
        // relinks it for the install, that folder's libopen-pal would win over the new one.
        let has_system_rocm = cx.dependency("ROCm").is_some_and(|rocm| rocm.root == "/usr");
        let without_system_folder = |action| match action {
            Action::Run(make) if has_system_rocm => make.arg("opal_rocm_LDFLAGS=").into(),
            other => other,
        };
        Ok(self.0.build(cx)?.into_iter().map(without_system_folder).collect())
    }

    /// Open MPI reads this file under any launcher and without a module. Variables, `--mca` and a
    /// user's own file all outrank it.
    fn install(&self, cx: &Context) -> Actions {
        let (mut actions, defaults) = (self.0.install(cx)?, self.run_time_defaults(cx));
        if !defaults.is_empty() {
            let lines = defaults.iter().map(|(name, value)| format!("{name} = {value}\n"));
            actions.push(Action::Write {
                path: format!("{}/etc/openmpi-mca-params.conf", cx.staged_prefix()),
                text: format!(
                    "# What GPU buffers need, from rbuild.\n{}",
                    String::from_iter(lines)
                ),
            });
        }
        Ok(actions)
    }

    fn run_time_defaults(&self, cx: &Context) -> Vec<(String, String)> {
        let is_for_gpus = Gpu::of(cx).next().is_some() && !cx.has_feature("cxi");
        let ucx = UCX_FOR_GPUS.iter().filter(|_| is_for_gpus && cx.can_use("UCX"));
        let ucc = UCC_FOR_GPUS.iter().filter(|_| is_for_gpus && cx.can_use("UCC"));
        ucx.chain(ucc).map(|&(name, value)| (name.into(), value.into())).collect()
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        checks(cx, |_| true)
    }

    fn system_libraries(&self) -> Vec<String> {
        strings(super::FABRIC_LIBRARIES)
    }
}
