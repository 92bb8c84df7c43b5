//! LLVM with Clang and Flang, and AMD's fork of it. With `bootstrap`, each of three stages builds the next.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit};

use crate::blocks::tolerance::Tolerance;
use crate::blocks::{
    block, cmake, copies, edit, joined, make, only, script, searched, since, then, variables, when,
};

mod checks;
mod definitions;

/// Tests that depend on the host, or that need a GPU.
const UNRELIABLE_TESTS: [&str; 5] = [
    "std/time/time.zone/",
    "Flang :: Driver/missing-input.f90",
    "failed_to_discover_tests_from_gtest",
    "nvptx64-nvidia-cuda",
    "amdgcn-amd-amdhsa",
];

/// Shell text for the folder by which Clang knows the GCC whose C++ library it is to use.
const GCC_FOLDER: &str = r#"$(dirname "$(realpath "$(gcc -print-libgcc-file-name)")")"#;

block!(Llvm {
    assertions: bool = false,
    bootstrap: bool = true,
    build_bolt: bool = false,
    build_clang_extras: bool = false,
    build_lld: bool = false,
    build_lldb: bool = false,
    build_openmp: bool = true,
    build_openmp_library_aliases: bool = false,
    build_openmp_offload: bool = true,
    build_openmp_tools: bool = true,
    build_runtimes: bool = false,
    build_shared_libs: bool = false,
    build_targets: Vec<String> = Vec::new(),
    disable_werror: bool = false,
    enable_rtti: bool = true,
    full_llvm: bool = false,
    install_libcxx_modules: Option<bool> = None,
    minimal: bool = false,
    python_bindings: bool = false,
    skip_all_tests: bool = false,
    skip_sanitizer_tests: bool = true,
    test_suite_ignore_patterns: Vec<String> = Vec::new(),
    test_suite_max_failed: u32 = 0,
    test_suite_timeout_single: Option<u32> = None,
    use_pic: bool = true,
    use_polly: bool = false,
});

/// The name of the folders for this host's run-time libraries.
fn triple() -> String {
    format!(
        "{}-unknown-linux-gnu",
        std::env::consts::ARCH.replace("powerpc64", "powerpc64le")
    )
}

fn stage_folder(cx: &Context, stage: usize) -> String {
    format!("{}/llvm.obj.{stage}", cx.build_dir)
}

/// AMD's has its own folder in the sources, and a version that names its ROCm.
fn is_rocm(cx: &Context) -> bool {
    cx.version.contains("-rocm-")
}

/// From release 19 on, the compilers learn of GCC from a file beside them.
fn name_gcc(cx: &Context, top: &str) -> Option<Action> {
    let write = format!(
        r#"mkdir -p {top}/bin; for name in clang clang++ flang; do echo "--gcc-install-dir={GCC_FOLDER} -L$(dirname "$(realpath "$(gcc -print-file-name=libstdc++.so)")")" > {top}/bin/$name.cfg; done"#
    );
    (cx.release().0 >= 19).then(|| script(write))
}

impl Llvm {
    fn stages(&self) -> usize {
        if self.bootstrap { 3 } else { 1 }
    }

    /// Each stage runs with its own libraries, or with those of the stage before.
    fn setup(&self, cx: &Context, stage: usize) -> String {
        let libraries_of_stage = |stage| format!("{}/lib/{}", stage_folder(cx, stage), triple());
        let earlier = format!(
            "export PATH={}/bin:$PATH LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH;",
            stage_folder(cx, stage - 1),
            libraries_of_stage(stage - 1)
        );
        joined(&[
            when(stage > 1, &earlier),
            &format!(
                "export LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH;",
                libraries_of_stage(stage)
            ),
        ])
    }

    fn configure_stage(&self, cx: &Context, stage: usize) -> Actions {
        let folder = stage_folder(cx, stage);
        let flags = self.definitions(cx, stage)?;
        let configure = cmake::configure_in(
            &self.given,
            cx,
            (Some("llvm"), Some(folder.clone())),
            "",
            &flags,
        );
        then(
            after(&self.setup(cx, stage), configure),
            name_gcc(cx, &folder).filter(|_| !self.minimal),
        )
    }

    fn adapt_sources(&self, cx: &Context) -> Vec<Action> {
        let mut edits = vec![
            (
                "clang/CMakeLists.txt",
                r"/add_subdirectory\(bindings\/python\/tests\)/d",
            ),
            // Its tests have to read the file that names GCC.
            (
                "compiler-rt/test/lit.common.cfg.py",
                r#"s/(environment\["CLANG_NO_DEFAULT_CONFIG"\] = )"1"/\1""/"#,
            ),
        ];
        edits.extend(self.skip_sanitizer_tests.then_some((
            "compiler-rt/test/CMakeLists.txt",
            "s/compiler_rt_test_runtime.*san.*//",
        )));
        // Under the old policy, a parallel make builds the run-time libraries twice at once.
        let has_old_policy = (16..20).contains(&cx.release().0);
        edits.extend(has_old_policy.then_some((
            "cmake/Modules/CMakePolicy.cmake",
            "s/CMP0114 OLD/CMP0114 NEW/",
        )));
        edits
            .into_iter()
            .filter(|_| !self.minimal)
            .map(|(file, commands)| edit(file, commands))
            .collect()
    }
}

impl Easyblock for Llvm {
    fn takes_gpu_targets(&self) -> bool {
        true
    }

    /// CMake would otherwise build on a CUDA of the host.
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let binds = cx.variable("LDFLAGS").contains("-rpath") && !self.minimal;
        let linking = format!(
            "{} -Wl,-rpath,{}/lib/{}",
            cx.variable("LDFLAGS"),
            cx.prefix,
            triple()
        );
        // Flang 21 and 22 refuse these.
        let for_flang = |name| {
            cx.variable(name)
                .replace("-fno-math-errno", "")
                .replace("-fno-unsafe-math-optimizations", "")
        };
        let has_flang_flags = (21..23).contains(&cx.release().0);
        variables([
            ("CUDA_NVCC_EXECUTABLE", when(!cx.loads("CUDA"), "IGNORE")),
            ("LDFLAGS", when(binds, &linking)),
            ("FFLAGS", when(has_flang_flags, &for_flang("FFLAGS"))),
            ("F90FLAGS", when(has_flang_flags, &for_flang("F90FLAGS"))),
        ])
    }

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (if self.minimal { 14 } else { 18 }, 0))?;
        if self.full_llvm {
            return Err("`full_llvm`, an LLVM that needs nothing of GCC".into());
        }
        // A bundle may build it twice.
        let mut actions = vec![script(format!("rm -rf {}/llvm.obj.[123]", cx.build_dir))];
        actions.extend(self.adapt_sources(cx));
        then(Ok(actions), self.configure_stage(cx, 1)?)
    }

    fn build(&self, cx: &Context) -> Actions {
        let mut actions = Vec::new();
        for stage in 1..=self.stages() {
            if stage > 1 {
                actions.extend(self.configure_stage(cx, stage)?);
            }
            actions.extend(after(&self.setup(cx, stage), make::build(&self.given, cx))?);
        }
        Ok(actions)
    }

    fn test(&self, cx: &Context) -> Actions {
        let last = stage_folder(cx, self.stages());
        let suite = format!(
            r#"export PATH={last}/bin:$PATH LD_LIBRARY_PATH={last}/lib/{}:{last}/runtimes/runtimes-bins/openmp/runtime/src:$LD_LIBRARY_PATH LIT_OPTS=$RBUILD_JOBS; make $RBUILD_JOBS check-all"#,
            triple()
        );
        let tolerance = Tolerance {
            finished: "^ +Passed +:",
            failure: "^(FAIL|TIMEOUT): ",
            crash: None,
            excused: self
                .test_suite_ignore_patterns
                .iter()
                .map(String::as_str)
                .chain(UNRELIABLE_TESTS)
                .collect(),
            most: self.test_suite_max_failed,
        };
        if self.skip_all_tests {
            Ok(Vec::new())
        } else {
            only(tolerance.run(&suite).jobs(Jobs::Variable))
        }
    }

    fn install(&self, cx: &Context) -> Actions {
        let top = &cx.source_dir;
        let triple = triple();
        let mut more = copies(
            cx,
            when(
                self.python_bindings,
                &format!("{top}/clang/bindings/python/* {top}/mlir/python/*"),
            ),
            "lib/python",
        );
        more.extend(name_gcc(cx, &cx.prefix).filter(|_| !self.minimal));
        // Build systems name the same target in other ways.
        more.push(script(format!(
            r#"cd {}; for folder in include lib lib/clang/*/lib; do for name in x86_64-pc-linux x86_64-pc-linux-gnu; do [ ! -d "$folder/x86_64-unknown-linux-gnu" ] || ln -sfn {triple} "$folder/$name"; done; done"#,
            cx.prefix
        )));
        then(
            after(
                &self.setup(cx, self.stages()),
                make::install(&self.given, cx),
            ),
            more,
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        self.checks(cx)
    }

    /// Its headers would hide those of other compilers.
    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let symbolizer = ModuleEdit::set(
            "ASAN_SYMBOLIZER_PATH",
            &format!("{}/bin/llvm-symbolizer", cx.prefix),
        );
        [
            vec![ModuleEdit::omit("CPATH"), symbolizer],
            searched(
                "LD_LIBRARY_PATH LIBRARY_PATH",
                when(self.build_runtimes, &format!("lib/{}", triple())),
            ),
            searched("PYTHONPATH", when(self.python_bindings, "lib/python")),
        ]
        .concat()
    }
}
