use schemars::JsonSchema;
use serde::Deserialize;

use super::gpu::Gpu;
use super::{make_steps, strings, with};
use crate::{Action, Actions, Check, ConfigureMake, Context, Easyblock, Evidence, Run};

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

/// The components that show that Open MPI uses a package.
const COMPONENTS: &[(&str, &str)] =
    &[("UCX", "pml:ucx"), ("UCC", "coll:ucc"), ("libfabric", "mtl:ofi")];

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
        let Some(toolkit) = cx.dependency(gpu.package()) else { continue };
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

/// The probe may be cached or absent, so this shows that the wrapper compiles a program that runs.
/// Without a fabric, Open MPI takes UCX only when it may use any transport.
fn ranks_check(cx: &Context) -> Check {
    let transport = match cx.dependency("UCX") {
        Some(_) => "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
        None => "",
    };
    let shell = format!(
        "mpicc -x c -o ranks - <<'END'\n{}END\n\
         OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
         mpirun -n 2 --oversubscribe --bind-to none {transport} ./ranks",
        include_str!("ranks.c")
    );
    Check::prints("command.mpicc", &shell, "2 ranks sum to 3")
}

impl Easyblock for OpenMpi {
    make_steps!(test, install);

    fn configure(&self, cx: &Context) -> Actions {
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

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let files = ["bin/mpicc", "bin/mpirun", "bin/ompi_info", "include/mpi.h", "lib/libmpi.so"];
        let mut checks = Vec::from(files.map(Check::file));
        checks.push(Check::bound());
        for (package, name) in COMPONENTS {
            if cx.dependency(package).is_some() {
                checks.push(component(&format!("command.{}", name.replace(':', ".")), name));
            }
        }
        checks.extend(Gpu::of(cx).map(gpu_macro));
        checks.extend([ranks_check(cx), Check::mpi()]);
        checks
    }

    fn system_libraries(&self) -> Vec<String> {
        strings(super::FABRIC_LIBRARIES)
    }
}
