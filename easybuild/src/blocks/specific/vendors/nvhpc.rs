//! NVIDIA's HPC SDK. `nvidia-compilers` is its compilers alone, and an NVHPC over those is the rest.

use rbuild_easyblocks::{
    Action, Actions, Agreement, Check, Context, Easyblock, ModuleEdit, Nature, Run,
};

use crate::blocks::toolchain::cuda_targets;
use crate::blocks::{
    block, each, edit, files, joined, script, searched, searched_instead, since, then, when,
};

/// The folders of HPC-X, NVIDIA's Open MPI, each with the variables that name it.
const HPCX: [(&str, &str); 11] = [
    ("", "HPCX_DIR HPCX_HOME"),
    ("ucx", "HPCX_UCX_DIR"),
    ("ucc", "HPCX_UCC_DIR"),
    ("sharp", "HPCX_SHARP_DIR"),
    ("hcoll", "HPCX_HCOLL_DIR"),
    ("nccl_rdma_sharp_plugin", "HPCX_NCCL_RDMA_SHARP_PLUGIN_DIR"),
    ("clusterkit", "HPCX_CLUSTERKIT_DIR"),
    (
        "ompi",
        "HPCX_MPI_DIR HPCX_OSHMEM_DIR OPAL_PREFIX OMPI_HOME MPI_HOME OSHMEM_HOME SHMEM_HOME",
    ),
    ("ompi/tests", "HPCX_MPI_TESTS_DIR"),
    ("ompi/tests/osu-micro-benchmarks", "HPCX_OSU_DIR"),
    ("ompi/tests/osu-micro-benchmarks-cuda", "HPCX_OSU_CUDA_DIR"),
];
const FOR_LINKING: &str = "LD_LIBRARY_PATH LIBRARY_PATH";

block!(Nvhpc {
    default_cuda_version: String = String::new(),
    module_add_cuda: bool = false,
    module_add_math_libs: bool = false,
    module_add_nccl: bool = false,
    module_add_nvshmem: bool = false,
    module_add_profilers: bool = false,
    module_byo_compilers: bool = false,
    module_nvhpc_own_mpi: bool = false,
});

/// A part of the SDK that the install may leave out. Its folders are patterns.
struct Part {
    is_kept: bool,
    folders: &'static str,
    /// The one with its `include`, and the name of its folder of libraries.
    searched: Option<(&'static str, &'static str)>,
}

fn top(cx: &Context) -> String {
    format!("Linux_{}/{}", std::env::consts::ARCH, cx.version)
}

fn has_compilers_below(cx: &Context) -> bool {
    cx.dependency("nvidia-compilers").is_some()
}

impl Nvhpc {
    /// The major and minor number of the CUDA that the compilers use unasked.
    fn cuda(&self, cx: &Context) -> String {
        let known = [
            cx.variable("EBNVHPCCUDAVER"),
            cx.variable("EBVERSIONCUDA"),
            &self.default_cuda_version,
        ];
        let version = known
            .into_iter()
            .find(|version| !version.is_empty())
            .unwrap_or_default();
        Vec::from_iter(version.split('.').take(2)).join(".")
    }

    fn has_mpi(&self, cx: &Context) -> bool {
        self.module_nvhpc_own_mpi || has_compilers_below(cx)
    }

    fn has_cuda(&self, cx: &Context) -> bool {
        self.module_add_cuda || !(cx.loads("CUDA") || has_compilers_below(cx))
    }

    fn parts(&self, cx: &Context) -> [Part; 6] {
        let part = |is_kept, folders, searched| Part {
            is_kept,
            folders,
            searched,
        };
        let is_whole = has_compilers_below(cx);
        [
            part(
                self.has_mpi(cx),
                "comm_libs/{,[0-9]*/}{openmpi,hpcx}* comm_libs/mpi",
                None,
            ),
            part(
                self.module_add_math_libs || is_whole,
                "math_libs",
                Some(("math_libs", "lib64")),
            ),
            part(self.module_add_profilers, "profilers", None),
            part(
                self.module_add_nccl || is_whole,
                "comm_libs/{,[0-9]*/}nccl",
                Some(("comm_libs/nccl", "lib")),
            ),
            part(
                self.module_add_nvshmem || is_whole,
                "comm_libs/{,[0-9]*/}nvshmem",
                Some(("comm_libs/nvshmem", "lib")),
            ),
            part(
                self.has_cuda(cx),
                "cuda/[0-9]*/* cuda/[a-z]*",
                Some(("cuda", "lib64")),
            ),
        ]
    }

    fn mpi_module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let hpcx = format!("{}/comm_libs/{}/hpcx/latest", top(cx), self.cuda(cx));
        let inside = |folders, end| each(&format!("{hpcx}/"), folders, end);
        let mut edits = [
            searched("PATH", &format!("{}/comm_libs/mpi/bin", top(cx))),
            searched(
                "PATH",
                &inside(
                    "ucx/bin ucc/bin hcoll/bin sharp/bin ompi/tests/imb clusterkit/bin",
                    "",
                ),
            ),
            searched(
                FOR_LINKING,
                &inside("ompi/lib ucx/lib ucx/lib/ucx ucc/lib ucc/lib/ucc", ""),
            ),
            searched(
                FOR_LINKING,
                &inside("hcoll sharp nccl_rdma_sharp_plugin", "/lib"),
            ),
            searched("CPATH", &inside("ompi hcoll sharp ucx ucc", "/include")),
            searched(
                "PKG_CONFIG_PATH",
                &inside("hcoll sharp ucx ompi", "/lib/pkgconfig"),
            ),
        ]
        .concat();
        for (folder, names) in HPCX {
            let path = format!("{}/{hpcx}/{folder}", cx.prefix);
            edits.extend(
                names
                    .split(' ')
                    .map(|name| ModuleEdit::set(name, path.trim_end_matches('/'))),
            );
        }
        edits
    }
}

impl Easyblock for Nvhpc {
    fn agreement(&self) -> Option<Agreement> {
        self.given
            .agreement("NVHPC", "https://docs.nvidia.com/hpc-sdk/eula/index.html")
    }

    fn takes_gpu_targets(&self) -> bool {
        true
    }

    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }

    fn install(&self, cx: &Context) -> Actions {
        since(cx, (22, 0))?;
        let top = format!("{}/{}", cx.prefix, top(cx));
        let cuda = self.cuda(cx);
        if cuda.is_empty() && !cx.prefix.is_empty() && !has_compilers_below(cx) {
            return Err(
                "it needs a CUDA version; set default_cuda_version, or depend on CUDA".into(),
            );
        }
        let mut installer = Run::new("./install")
            .env("NVHPC_INSTALL_DIR", &cx.prefix)
            .env("NVHPC_SILENT", "true")
            .env("NVHPC_DEFAULT_CUDA", &cuda);
        if let [target] = &cuda_targets(cx)[..] {
            installer = installer.env("NVHPC_STDPAR_CUDACC", target);
        }
        let place = if cx.release() >= (22, 9) {
            "/bin"
        } else {
            " -g77 /"
        };
        let unwanted = self.parts(cx).into_iter().filter(|part| !part.is_kept);
        let mut actions = vec![
            // It would take the CUDA of this host's driver.
            edit(
                "install_components/install",
                &format!(r"s/DESIREDCUDA=\$.*/DESIREDCUDA={cuda}/"),
            ),
            installer.into(),
            Action::Enter(top.clone()),
            script(format!("chmod -R u+w {}", cx.prefix)),
            // The compilers are to use the module's GCC, and not the host's.
            edit("compilers/bin/makelocalrc", "s|^PATH=/|#&|"),
            script(format!(
                "{top}/compilers/bin/makelocalrc -x {top}/compilers{place}"
            )),
            script(format!(
                "rm -rf {}",
                Vec::from_iter(unwanted.map(|part| part.folders)).join(" ")
            )),
        ];
        actions.extend(
            cx.loads("NUMACTL").then(|| {
                script("find compilers/lib -maxdepth 1 -name 'libnuma.so*' -type l -delete")
            }),
        );
        let shared = |root| {
            script(format!(
                "rm -r compilers; ln -s {root}/{}/compilers .",
                self::top(cx)
            ))
        };
        then(
            Ok(actions),
            cx.dependency("nvidia-compilers")
                .map(|below| shared(&below.root)),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mpi = when(
            self.has_mpi(cx),
            "comm_libs/mpi/bin/mpicc comm_libs/mpi/bin/mpirun",
        );
        let of_nvhpc = joined(&[&each("compilers/bin/", "nvc nvc++ nvfortran", ""), mpi]);
        let mut checks = files(&each(&format!("{}/", top(cx)), &of_nvhpc, ""));
        let compiles = "# nvc++ finds the C++20 library\nprintf '#include <ranges>\\nint main() {}\\n' > a.cpp; nvc++ -std=c++20 a.cpp";
        let commands = ["nvc --version", "nvfortran --version", compiles];
        checks.extend(
            commands
                .into_iter()
                .filter(|_| !self.module_byo_compilers)
                .map(Check::command),
        );
        checks.extend(self.has_mpi(cx).then(Check::mpi));
        checks
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let inside = |folders: &str| each(&format!("{}/", top(cx)), folders, "");
        let cuda = self.cuda(cx);
        let absolute = |folder: &str| format!("{}/{}", cx.prefix, inside(folder));
        let mut edits = vec![
            ModuleEdit::set("NVHPC", &cx.prefix),
            ModuleEdit::set("EBNVHPCCUDAVER", &cuda),
        ];
        edits.extend(searched("CMAKE_MODULE_PATH", &inside("cmake")));
        if !cx.cuda_compute_capabilities.is_empty() {
            edits.push(ModuleEdit::set(
                "EBNVHPCCUDACC",
                &cx.cuda_compute_capabilities.join(","),
            ));
        }
        if !self.module_byo_compilers && !has_compilers_below(cx) {
            let places = [
                ("PATH", "/bin"),
                (FOR_LINKING, "/lib"),
                ("CMAKE_PREFIX_PATH", ""),
                ("MANPATH", "/man"),
                ("XDG_DATA_DIRS", "/share"),
            ];
            edits.extend(places.iter().flat_map(|(names, folder)| {
                searched_instead(names, &inside(&format!("compilers{folder}")))
            }));
        }
        edits.extend(self.mpi_module(cx).into_iter().filter(|_| self.has_mpi(cx)));
        let mut searched_parts = Vec::from_iter(
            self.parts(cx)
                .into_iter()
                .filter(|part| part.is_kept)
                .filter_map(|part| part.searched),
        );
        let profiling = format!("cuda/{cuda}/extras/CUPTI");
        searched_parts.extend(self.has_cuda(cx).then_some((&*profiling, "lib64")));
        for (folder, libraries) in searched_parts {
            edits.extend(searched(
                FOR_LINKING,
                &inside(&format!("{folder}/{libraries}")),
            ));
            edits.extend(searched("CPATH", &inside(&format!("{folder}/include"))));
        }
        edits.extend(searched(
            "PATH",
            &inside("profilers/Nsight_Compute profilers/Nsight_Systems/bin cuda/bin"),
        ));
        if self.has_cuda(cx) {
            edits.extend(
                ["CUDA_HOME", "CUDA_ROOT", "CUDA_PATH"]
                    .map(|name| ModuleEdit::set(name, &absolute("cuda"))),
            );
        } else if let Some(root) = cx.root_of("CUDA") {
            edits.push(ModuleEdit::set("NVHPC_CUDA_HOME", root));
            let communication_folder = absolute(&format!("comm_libs/{cuda}"));
            edits.extend(
                self.has_mpi(cx)
                    .then(|| ModuleEdit::set("NVCOMPILER_COMM_LIBS_HOME", &communication_folder)),
            );
        }
        edits
    }
}
