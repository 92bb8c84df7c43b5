//! What CMake is told for each stage.

use rbuild_easyblocks::{Context, word};

use super::{GCC_FOLDER, Llvm, is_rocm, stage_folder};
use crate::blocks::flags::Flags;
use crate::blocks::toolchain::cuda_targets;
use crate::blocks::{each, joined, when};

const RUNTIMES: &str = "compiler-rt libunwind libcxx libcxxabi";
const WARNING_SWITCHES: &str = "BENCHMARK COMPILER_RT FLANG LIBCXX LIBUNWIND LLVM OPENMP";

/// A CMake list, from names that spaces part.
fn list(names: &str) -> String {
    word(&Vec::from_iter(names.split_whitespace()).join(";"))
}

impl Llvm {
    fn targets(&self, cx: &Context) -> String {
        let host = match std::env::consts::ARCH {
            "aarch64" => "AArch64",
            "powerpc64" => "PowerPC",
            "riscv64" => "RISCV",
            _ => "X86",
        };
        let has_nvidia = cx.loads("CUDA") || !cx.cuda_compute_capabilities.is_empty();
        let has_amd =
            is_rocm(cx) || cx.loads("ROCRMINRUNTIME") || !cx.amdgcn_capabilities.is_empty();
        match &self.build_targets[..] {
            [] => joined(&[host, when(has_nvidia, "NVPTX"), when(has_amd, "AMDGPU")]),
            listed => listed.join(" "),
        }
    }

    fn has_target(&self, cx: &Context, name: &str) -> bool {
        self.targets(cx)
            .split(' ')
            .any(|target| target == name || target == "all")
    }

    pub(super) fn projects(&self) -> String {
        joined(&[
            "llvm",
            when(!self.minimal, "mlir clang flang"),
            when(self.use_polly, "polly"),
            when(self.build_clang_extras, "clang-tools-extra"),
            when(self.build_lld, "lld"),
            when(self.build_lldb, "lldb"),
            when(self.build_bolt, "bolt"),
        ])
    }

    pub(super) fn offloads(&self) -> bool {
        self.build_openmp && self.build_openmp_offload
    }

    fn for_openmp<'a>(&self, flags: Flags<'a>, cx: &Context) -> Flags<'a> {
        let nvidia = self.has_target(cx, "NVPTX");
        let amd = self.has_target(cx, "AMDGPU");
        let release = cx.release().0;
        let mut flags = flags
            .switch("OPENMP_ENABLE_LIBOMPTARGET", true)
            .switch("LIBOMP_INSTALL_ALIASES", self.build_openmp_library_aliases)
            .switches(
                "LIBOMP_OMPT_SUPPORT OPENMP_ENABLE_OMPT_TOOLS",
                self.build_openmp_tools,
            );
        if release >= 22 {
            let devices = joined(&[
                when(amd, "amdgcn-amd-amdhsa"),
                when(nvidia, "nvptx64-nvidia-cuda"),
            ]);
            for device in devices.split_whitespace() {
                flags = flags.and(format!("-DRUNTIMES_{device}_LLVM_ENABLE_RUNTIMES=openmp -DRUNTIMES_{device}_CMAKE_CXX_FLAGS="));
            }
            flags = flags.define("LLVM_RUNTIME_TARGETS", list(&format!("{devices} default")));
        }
        if !self.offloads() {
            return flags;
        }
        let plugins = joined(&[when(nvidia, "cuda"), when(amd, "amdgpu")]);
        let devices = joined(&[
            &each("sm_", &cuda_targets(cx).join(" "), ""),
            &cx.amdgcn_capabilities.join(" "),
        ]);
        flags
            .switch("LIBOMPTARGET_OMPT_SUPPORT", self.build_openmp_tools)
            .when(
                release >= 19,
                format!(
                    "-DLIBOMPTARGET_PLUGINS_TO_BUILD={}",
                    list(&format!("host {plugins}"))
                ),
            )
            // The drivers are loaded at run time, so that it also runs without them.
            .when(
                release >= 19 && !plugins.is_empty(),
                format!("-DLIBOMPTARGET_DLOPEN_PLUGINS={}", list(&plugins)),
            )
            .enable("LIBOMPTARGET_FORCE_DLOPEN_LIBCUDA", release < 19 && nvidia)
            .enable("LIBOMPTARGET_FORCE_DLOPEN_LIBHSA", release < 19 && amd)
            .when(
                release < 20 && !devices.is_empty(),
                format!("-DLIBOMPTARGET_DEVICE_ARCHITECTURES={}", list(&devices)),
            )
    }

    fn for_last_stage<'a>(&self, flags: Flags<'a>, cx: &Context) -> Flags<'a> {
        let offload = when(self.offloads() && cx.release().0 >= 19, "offload");
        let runtimes = joined(&[
            when(self.build_runtimes, RUNTIMES),
            when(self.build_openmp, "openmp"),
            offload,
        ]);
        let timeout = self
            .test_suite_timeout_single
            .map(|seconds| format!(" --timeout {seconds}"))
            .unwrap_or_default();
        let mut flags = flags
            .define("LLVM_ENABLE_PROJECTS", list(&self.projects()))
            .define("LLVM_ENABLE_RUNTIMES", list(&runtimes))
            .switches("LLVM_INCLUDE_BENCHMARKS LIBCXX_INCLUDE_BENCHMARKS", false)
            .define("LLVM_LIT_ARGS", word(&format!("-v{timeout}")))
            .enable("LLVM_POLLY_LINK_INTO_TOOLS", self.use_polly)
            .enable("LLVM_INCLUDE_TESTS LLVM_BUILD_TESTS", !self.skip_all_tests);
        if let Some(hwloc) = cx.dependency("hwloc").filter(|hwloc| hwloc.direct) {
            flags = flags
                .switch("LIBOMP_USE_HWLOC", true)
                .define("LIBOMP_HWLOC_INSTALL_DIR", &hwloc.root);
        }
        if let Some(is_wanted) = self.install_libcxx_modules {
            flags = flags.switch("LIBCXX_INSTALL_MODULES", is_wanted);
        }
        if self.build_openmp {
            self.for_openmp(flags, cx)
        } else {
            flags
        }
    }

    /// It would link whatever the host or a build tool has.
    fn for_dependencies<'a>(&self, mut flags: Flags<'a>, cx: &Context) -> Flags<'a> {
        let listed = |name| cx.dependency(name).filter(|dependency| dependency.direct);
        let optional = [
            ("libxml2", "LLVM_ENABLE_LIBXML2"),
            ("libffi", "LLVM_ENABLE_FFI"),
            ("zlib", "LLVM_ENABLE_ZLIB"),
            ("zstd", "LLVM_ENABLE_ZSTD"),
            ("Z3", "LLVM_ENABLE_Z3_SOLVER"),
            ("SWIG", "LLDB_ENABLE_SWIG"),
            ("GDB", "LIBOMP_OMPD_GDB_SUPPORT"),
        ];
        for (package, switch) in optional {
            flags = flags.switch(switch, listed(package).is_some() || cx.is_filtered(package));
        }
        flags
            .with_root(
                "LIBFFI",
                when(
                    listed("libffi").is_some(),
                    "-DFFI_INCLUDE_DIR={}/include -DFFI_LIBRARY_DIR={}/lib64",
                ),
            )
            .with_root(
                "Z3",
                when(listed("Z3").is_some(), "-DLLVM_Z3_INSTALL_DIR={}"),
            )
    }

    fn for_rocm<'a>(&self, flags: Flags<'a>, cx: &Context) -> Result<Flags<'a>, String> {
        if cx.amdgcn_capabilities.is_empty() && !cx.prefix.is_empty() {
            return Err("it needs GPU targets; pass --amdgcn-capabilities".into());
        }
        Ok(flags
            .define("LLVM_EXTERNAL_PROJECTS", "device-libs")
            .define(
                "LLVM_EXTERNAL_DEVICE_LIBS_SOURCE_DIR",
                format!("{}/amd/device-libs", cx.source_dir),
            )
            .switches(
                "LLVM_ENABLE_PER_TARGET_RUNTIME_DIR CLANG_ENABLE_AMDCLANG LIBOMP_OMPD_SUPPORT",
                true,
            )
            .switches(
                "LIBOMP_COPY_EXPORTS LIBOMPTARGET_FORCE_DLOPEN_LIBHSA",
                false,
            )
            .and("-DCLANG_DEFAULT_RTLIB=compiler-rt -DCLANG_DEFAULT_UNWINDLIB=libgcc")
            .define("DEFAULT_ROCM_PATH", &cx.prefix)
            .define(
                "LIBOMPTARGET_AMDGCN_GFXLIST",
                list(&cx.amdgcn_capabilities.join(" ")),
            ))
    }

    pub(super) fn definitions<'a>(
        &'a self,
        cx: &'a Context,
        stage: usize,
    ) -> Result<Flags<'a>, String> {
        let is_shared = self.build_shared_libs;
        let mut flags = Flags::new(&self.given, cx)
            .define("LLVM_TARGETS_TO_BUILD", list(&self.targets(cx)))
            .switch("LLVM_INSTALL_UTILS", true)
            .define("Python3_FIND_VIRTUALENV", "STANDARD")
            .switch("LLVM_ENABLE_ASSERTIONS", self.assertions)
            .switches("LLVM_BUILD_LLVM_DYLIB LLVM_LINK_LLVM_DYLIB", is_shared)
            .switches(
                &each("LIB", "CXX CXXABI UNWIND", "_ENABLE_SHARED"),
                is_shared,
            )
            .enable("LIBCXX_ENABLE_STATIC_ABI_LIBRARY", !is_shared)
            .when(!is_shared, "-DLIBCXX_ENABLE_ABI_LINKER_SCRIPT=OFF")
            .enable("LLVM_ENABLE_RTTI LLVM_REQUIRES_RTTI", self.enable_rtti)
            .enable("CMAKE_POSITION_INDEPENDENT_CODE", self.use_pic)
            .switches(
                when(
                    self.disable_werror,
                    &each("", WARNING_SWITCHES, "_ENABLE_WERROR"),
                ),
                false,
            )
            .when(
                self.build_lld,
                "-DCLANG_DEFAULT_LINKER=lld -DFLANG_DEFAULT_LINKER=lld",
            )
            .when(cx.release().0 < 16, "-DLLVM_INCLUDE_GO_TESTS=OFF")
            .when(
                self.skip_sanitizer_tests && cx.release().0 >= 20,
                "-DOPENMP_TEST_ENABLE_TSAN=OFF",
            )
            .with_root(
                "GCCCORE",
                when(cx.release().0 < 19, "-DGCC_INSTALL_PREFIX={}"),
            );
        let mut for_runtimes = Vec::from_iter(
            cx.python_root()
                .map(|root| format!("-DPython3_EXECUTABLE={root}/bin/python")),
        );
        if cx.release().0 >= 19 {
            for_runtimes.extend(["C", "CXX"].map(|language| {
                format!("-DCMAKE_{language}_FLAGS=--gcc-install-dir={GCC_FOLDER}")
            }));
        }
        if is_rocm(cx) {
            let earlier = stage_folder(cx, self.stages().min(2));
            for_runtimes.push(format!(
                "-DAMDDeviceLibs_DIR={earlier}/tools/device-libs/lib64/cmake/AMDDeviceLibs"
            ));
            flags = self.for_rocm(flags, cx)?;
        }
        flags = self.for_dependencies(flags, cx).define(
            "RUNTIMES_CMAKE_ARGS",
            format!(r#""{}""#, for_runtimes.join(";")),
        );
        if stage > 1 {
            let clang = format!("{}/bin/clang", stage_folder(cx, stage - 1));
            flags = flags.and(format!("-DCMAKE_C_COMPILER={clang} -DCMAKE_CXX_COMPILER={clang}++ -DCMAKE_ASM_COMPILER={clang} -DCMAKE_ASM_COMPILER_ID=Clang"));
        }
        if stage == self.stages() {
            return Ok(self.for_last_stage(flags, cx));
        }
        let projects = joined(&["llvm clang", when(self.build_lld, "lld")]);
        Ok(flags
            .define("LLVM_ENABLE_PROJECTS", list(&projects))
            .define("LLVM_ENABLE_RUNTIMES", list(RUNTIMES)))
    }
}
