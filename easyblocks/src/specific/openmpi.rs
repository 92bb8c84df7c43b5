use schemars::JsonSchema;
use serde::Deserialize;

use super::gpu::Gpu;
use super::{WITHOUT_FABRIC, strings, with};
use crate::steps::make::Autotools;
use crate::steps::{Given, after};
use crate::{Action, Actions, Check, Context, Easyblock, Evidence, Fabric, Numbers, Run};

/// Open MPI, on exactly the packages in its graph. An easyconfig's is configured as EasyBuild does.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct OpenMpi<Options>(Options);

/// A package that Open MPI can be built on.
struct Package {
    name: &'static str,
    flag: &'static str,
    /// Whether Open MPI carries a copy of it.
    is_bundled: bool,
    /// The first release in which EasyBuild passes the flag.
    for_easybuild: Option<Numbers>,
    /// The component that shows that Open MPI has it.
    component: Option<&'static str>,
}

const fn optional(name: &'static str, flag: &'static str) -> Package {
    Package {
        name,
        flag,
        is_bundled: false,
        for_easybuild: None,
        component: None,
    }
}

const fn bundled(name: &'static str, flag: &'static str, since: Numbers) -> Package {
    Package {
        is_bundled: true,
        for_easybuild: Some(since),
        ..optional(name, flag)
    }
}

const fn transport(
    name: &'static str,
    flag: &'static str,
    since: Numbers,
    component: &'static str,
) -> Package {
    Package {
        for_easybuild: Some(since),
        component: Some(component),
        ..optional(name, flag)
    }
}

const ALWAYS: Numbers = (0, 0, 0);

/// Configure would otherwise look for each of these on the host.
const PACKAGES: &[Package] = &[
    bundled("hwloc", "hwloc", ALWAYS),
    bundled("libevent", "libevent", ALWAYS),
    transport("libfabric", "ofi", (3, 1, 0), "mtl:ofi"),
    bundled("PMIx", "pmix", ALWAYS),
    transport("UCX", "ucx", ALWAYS, "pml:ucx"),
    transport("UCC", "ucc", (4, 1, 4), "coll:ucc"),
    bundled("PRRTE", "prrte", (5, 0, 0)),
    optional("zlib", "zlib"),
    optional("hcoll", "hcoll"),
    optional("knem", "knem"),
    optional("xpmem", "xpmem"),
    optional("PSM2", "psm2"),
    optional("Portals4", "portals4"),
    optional("Lustre", "lustre"),
    optional("GPFS", "gpfs"),
    optional("IME", "ime"),
    optional("OrangeFS", "pvfs2"),
    optional("MUNGE", "munge"),
    optional("PBS", "tm"),
    optional("LSF", "lsf"),
];

/// The parameters that a GPU build stores, each under the package that it is for.
///
/// Left alone, Open MPI ranks UCX above its own layers only on Mellanox hardware, and elsewhere
/// gives it priority 19 at best. Storing `pml = ucx` would also keep those layers from starting,
/// and with them the usual one-sided component and `--with-ft ulfm`.
const FOR_GPUS: &[(&str, &str, &str)] = &[
    ("UCX", "opal_common_ucx_tls", "any"),
    ("UCX", "pml_ob1_priority", "10"),
    ("libfabric", "mtl_ofi_priority", "15"),
    ("PSM2", "mtl_psm2_priority", "16"),
    // UCC is off until asked for, and would then rank below the components that reduce on the CPU.
    ("UCC", "coll_ucc_enable", "1"),
    ("UCC", "coll_ucc_priority", "100"),
    // Only in these do the ranks agree on whether UCC takes the call; see OpenMPI-5.0-ucc.patch.
    (
        "UCC",
        "coll_ucc_cts",
        "allreduce,reduce,reduce_scatter_block",
    ),
];

fn is_5(cx: &Context) -> bool {
    cx.release() >= (5, 0)
}

impl Package {
    fn flag(&self, cx: &Context) -> String {
        match cx.dependency(self.name) {
            None if self.is_bundled && cx.is_filtered(self.name) => {
                format!("--with-{}=external", self.flag)
            }
            None if self.is_bundled => format!("--with-{}=internal", self.flag),
            _ => with(cx, self.flag, self.name),
        }
    }

    fn is_passed_by_easybuild(&self, cx: &Context) -> bool {
        self.for_easybuild
            .is_some_and(|since| cx.patch_release() >= since)
    }
}

fn flags(cx: &Context) -> Result<Vec<String>, String> {
    if cx.fabric == Some(Fabric::Cxi) && !cx.can_use("libfabric") {
        return Err(format!(
            "only libfabric reaches this cluster's Slingshot; add `--variant cxi`, {WITHOUT_FABRIC}"
        ));
    }
    let mut flags = strings(&["--disable-static", "--disable-dependency-tracking"]);
    let known = PACKAGES
        .iter()
        .filter(|package| is_5(cx) || package.name != "PRRTE");
    flags.extend(
        known
            .map(|package| package.flag(cx))
            .chain([Gpu::Cuda.flag(cx)?]),
    );
    if !is_5(cx) {
        if Gpu::Rocm.is_wanted(cx) || cx.dependency("PRRTE").is_some() {
            return Err("ROCm and PRRTE need Open MPI 5.0 or later".into());
        }
        flags.extend(strings(&["--enable-orterun-prefix-by-default"]));
        flags.extend(strings(&["--without-verbs", "--without-psm"]));
        return Ok(flags);
    }

    flags.push(Gpu::Rocm.flag(cx)?);
    flags.extend(strings(&["--disable-sphinx", "--without-zlibng"]));
    // A program that links libucp itself would take a plain one from LD_LIBRARY_PATH, for MPI too.
    let ucx = cx.dependency("UCX").filter(|ucx| ucx.root != "/usr");
    if let Some(ucx) = ucx.filter(|_| Gpu::of(cx).next().is_some()) {
        let binding = format!("-Wl,--disable-new-dtags -Wl,-rpath,{0} -L{0}", ucx.libdir);
        flags.extend([
            "--disable-wrapper-runpath".into(),
            format!("--with-wrapper-ldflags={binding}"),
        ]);
    }
    for gpu in Gpu::of(cx) {
        let Some(toolkit) = gpu.toolkit(cx) else {
            continue;
        };
        flags.push(match gpu {
            // Configure calls this flag unrecognized, and still needs it for a multiarch libdir.
            Gpu::Rocm => format!("--with-rocm-libdir={}", toolkit.libdir),
            // A build host has only the stub of the driver's libcuda.
            Gpu::Cuda => format!("--with-cuda-libdir={}/stubs", toolkit.libdir),
        });
    }
    Ok(flags)
}

fn easybuild_flags(cx: &Context, given: Given) -> Result<Vec<String>, String> {
    if cx.root_of("PMIX").is_some() != cx.root_of("LIBEVENT").is_some() {
        return Err("Open MPI takes both PMIx and libevent as dependencies, or neither".into());
    }
    let is_open = |verbs: [&str; 2], option: &str| {
        !verbs
            .iter()
            .any(|verb| given.mentions(&format!("--{verb}-{option}")))
    };
    let mut switches = vec!["mpirun-prefix-by-default", "shared"];
    switches.retain(|option| is_open(["enable", "disable"], option));
    let mut flags: Vec<String> = switches
        .iter()
        .map(|switch| format!("--enable-{switch}"))
        .collect();
    let cuda = Package {
        for_easybuild: Some(ALWAYS),
        ..optional("CUDA", "cuda")
    };
    let rocm = cx.root_of("ROCMMINLLVM").map(|_| (5, 0, 0));
    let rocm = Package {
        for_easybuild: rocm,
        ..optional("HIP", "rocm")
    };
    for package @ Package { name, flag, .. } in [&cuda].into_iter().chain(PACKAGES).chain([&rocm]) {
        let names =
            [flag, &*name.to_lowercase()].map(|spelling| is_open(["with", "without"], spelling));
        if package.is_passed_by_easybuild(cx) && names == [true; 2] {
            let absent = if package.is_bundled { "internal" } else { "no" };
            let root = cx.root_of(&name.to_uppercase()).unwrap_or(absent);
            flags.push(format!("--with-{flag}={root}"));
        }
    }
    // With UCX, the older way to InfiniBand only gets in its way. Without, configure finds it.
    if !is_5(cx) && cx.root_of("UCX").is_some() && is_open(["with", "without"], "verbs") {
        flags.push("--without-verbs".into());
    }
    Ok(flags)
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
         mpirun -n 2 --oversubscribe --bind-to none ./ranks",
        include_str!("ranks.c")
    );
    Check::prints("command.mpicc", &shell, "2 ranks sum to 3")
}

fn fortran_checks() -> Vec<Check> {
    let files = [
        "bin/mpicxx",
        "bin/mpifort",
        "include/mpif.h",
        "lib/libmpi_mpifh.so",
    ];
    let links =
        "# mpifort links a program\necho 'use mpi; call mpi_init(i); end' > a.f90 && mpifort a.f90";
    files
        .map(Check::file)
        .into_iter()
        .chain([Check::command(links)])
        .collect()
}

impl<Options: Autotools> Easyblock for OpenMpi<Options> {
    fn rounds(&self) -> usize {
        self.0.rounds()
    }

    fn configure(&self, cx: &Context) -> Actions {
        let generate = Run::new("./autogen.pl");
        if Options::FOLLOWS_EASYBUILD {
            let flags = easybuild_flags(cx, self.0.given_to_configure(cx))?;
            return after(
                "unset ${!PMIX_*};",
                self.0.configure_using(cx, generate, flags),
            );
        }
        let mut actions = self.0.configure_using(cx, generate, flags(cx)?)?;
        actions.extend(Gpu::of(cx).map(|gpu| {
            let symbol = format!("OPAL_{}_SUPPORT", gpu.feature().to_uppercase());
            gpu.require("opal/include/opal_config.h", &symbol)
        }));
        Ok(actions)
    }

    fn build(&self, cx: &Context) -> Actions {
        // The ROCm component would get `-L` for the system's library folder, and when libtool
        // relinks it for the install, that folder's libopen-pal would win over the new one.
        let has_system_rocm = cx
            .dependency("ROCm")
            .is_some_and(|rocm| rocm.root == "/usr");
        let without_system_folder = |action| match action {
            Action::Run(make) if has_system_rocm && make.program == "make" => {
                make.arg("opal_rocm_LDFLAGS=").into()
            }
            other => other,
        };
        Ok(self
            .0
            .build(cx)?
            .into_iter()
            .map(without_system_folder)
            .collect())
    }

    fn test(&self, cx: &Context) -> Actions {
        self.0.test_using(cx, "check")
    }

    /// Open MPI reads this file under any launcher and without a module. Variables, `--mca` and a
    /// user's own file all outrank it.
    fn install(&self, cx: &Context) -> Actions {
        let mut actions = self.0.install(cx)?;
        let defaults = self.run_time_defaults(cx);
        if !defaults.is_empty() {
            let lines = defaults
                .iter()
                .map(|(name, value)| format!("{name} = {value}\n"));
            actions.push(Action::Write {
                path: format!("{}/etc/openmpi-mca-params.conf", cx.prefix),
                text: format!(
                    "# What GPU buffers need, from rbuild.\n{}",
                    String::from_iter(lines)
                ),
            });
        }
        Ok(actions)
    }

    fn run_time_defaults(&self, cx: &Context) -> Vec<(String, String)> {
        let is_for_gpus = Gpu::of(cx).next().is_some()
            && cx.can_use("UCX")
            && !cx.has_feature("cxi")
            && !Options::FOLLOWS_EASYBUILD;
        let stored = FOR_GPUS
            .iter()
            .filter(|(package, ..)| is_for_gpus && cx.can_use(package));
        stored
            .map(|&(_, name, value)| (name.into(), value.into()))
            .collect()
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let files = [
            "bin/mpicc",
            "bin/mpirun",
            "bin/ompi_info",
            "include/mpi.h",
            "lib/libmpi.so",
        ];
        let mut checks = Vec::from(files.map(Check::file));
        checks.push(Check::bound());
        let given = self.0.given_to_configure(cx);
        for package @ Package { flag, .. } in PACKAGES {
            let refusals = [format!("--without-{flag}"), format!("--with-{flag}=no")];
            if let Some(component) = package.component
                && cx.dependency(package.name).is_some()
                && package.is_passed_by_easybuild(cx)
                && !refusals.iter().any(|refusal| given.mentions(refusal))
            {
                let name = format!("command.{}", component.replace(':', "."));
                let line = format!("mca:{component}:");
                checks.push(Check::prints(&name, "ompi_info --parsable", &line));
            }
        }
        // Older releases have no such header.
        checks.extend(
            Gpu::of(cx)
                .filter(|_| cx.release() >= (4, 0))
                .map(gpu_macro),
        );
        checks.extend([ranks_check(), Check::mpi()]);
        // A TOML recipe's toolchain may have no Fortran.
        let fortran = if Options::FOLLOWS_EASYBUILD {
            fortran_checks()
        } else {
            Vec::new()
        };
        fortran
            .into_iter()
            .chain(checks.into_iter().map(Check::essential))
            .collect()
    }

    fn system_libraries(&self) -> Vec<String> {
        strings(super::FABRIC_LIBRARIES)
    }
}
