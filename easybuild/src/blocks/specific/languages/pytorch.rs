//! PyTorch, which takes its settings from the environment.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit, word};

use crate::blocks::flags::Flags;
use crate::blocks::parameters::{Parameters, Switch};
use crate::blocks::python::{SITE_PACKAGES, as_python_package};
use crate::blocks::tolerance::Tolerance;
use crate::blocks::toolchain::{blas, needed_cuda_targets};
use crate::blocks::{block, forward, joined, python, searched, searched_instead, since, then};
use std::ops::Range;

type Releases = Range<(u32, u32)>;

/// Each setting that a dependency turns on, the dependency, and the releases that have the setting.
const FOR_DEPENDENCIES: [(&str, &str, Releases); 9] = [
    ("USE_FFMPEG", "FFMPEG", (1, 0)..(2, 4)),
    ("USE_GFLAGS", "GFLAGS", (1, 0)..LATEST),
    ("USE_GLOG", "GLOG", (1, 0)..LATEST),
    ("USE_CUDSS", "CUDSS", (1, 0)..LATEST),
    ("USE_CUSPARSELT", "CUSPARSELT", (2, 7)..LATEST),
    ("USE_UCC", "UCCMINCUDA", (1, 13)..LATEST),
    ("USE_SYSTEM_UCC", "UCCMINCUDA", (1, 13)..LATEST),
    ("USE_SYSTEM_EIGEN_INSTALL", "EIGEN", (1, 0)..LATEST),
    ("USE_SYSTEM_PYBIND11", "PYBIND11", (1, 10)..LATEST),
];
const LATEST: (u32, u32) = (u32::MAX, 0);

block!(PyTorch {
    custom_opts: Vec<String> = Vec::new(),
    /// It reaches `runtest` as the template `%(excluded_tests)s`.
    #[allow(dead_code, reason = "the template has it")]
    excluded_tests: serde_json::Value = serde_json::Value::Null,
    max_failed_tests: u32 = 10,
});

impl PyTorch {
    /// Shell text. Those of `custom_opts` come last, and so count.
    fn settings(&self, cx: &Context) -> Result<String, String> {
        let maths = match blas(cx) {
            Some("mkl") => "BLAS=MKL INTEL_MKL_DIR=$MKLROOT",
            Some("blis") => "BLAS=BLIS BLIS_HOME=$EBROOTBLIS USE_MKLDNN=ON USE_MKLDNN_CBLAS=ON",
            Some("openblas") => "BLAS=OpenBLAS",
            _ => "BLAS=FlexiBLAS WITH_BLAS=flexi",
        };
        needed_cuda_targets(cx)?;
        let kind =
            self.given
                .build_type
                .as_deref()
                .unwrap_or(if cx.has_toolchain_option("debug") {
                    "Debug"
                } else {
                    "Release"
                });
        let mut flags = Flags::new(&self.given, cx)
            .and(format!("export PYTORCH_BUILD_VERSION={} PYTORCH_BUILD_NUMBER=1 CMAKE_BUILD_TYPE={kind} {maths}", cx.version))
            .and(format!("USE_IBVERBS=1 USE_CUDA={} USE_ROCM={}", u8::from(cx.loads("CUDA")), u8::from(cx.loads("ROCM"))))
            .when(cx.loads("CUDA"), format!("TORCH_CUDA_ARCH_LIST={}", word(&cx.cuda_compute_capabilities.join(";"))))
            .with_root("CUDNN", "CUDNN_LIB_DIR={}/lib64 CUDNN_INCLUDE_DIR={}/include")
            .with_root("NCCL", "USE_SYSTEM_NCCL=1 NCCL_INCLUDE_DIR={}/include")
            .with_root("PROTOBUF", "BUILD_CUSTOM_PROTOBUF=0")
            .with_root("ARMCOMPUTELIBRARY", "USE_MKLDNN=ON USE_MKLDNN_ACL=ON ACL_ROOT_DIR={}")
            .when(cx.release() < (2, 4), "USE_METAL=0");
        for (setting, package, _) in FOR_DEPENDENCIES
            .iter()
            .filter(|(.., releases)| releases.contains(&cx.release()))
        {
            flags = flags.and(format!("{setting}={}", u8::from(cx.loads(package))));
        }
        // Without ninja, its make has no other way to learn the number of jobs.
        let flags = flags.when(!cx.loads("NINJA"), "MAX_JOBS=${RBUILD_JOBS#-j}");
        Ok(format!("{};", &*flags.and(self.custom_opts.join(" "))))
    }

    fn with_settings(&self, cx: &Context, actions: Actions) -> Actions {
        let mut actions = after(&self.settings(cx)?, actions)?;
        for action in actions.iter_mut().filter(|_| !cx.loads("NINJA")) {
            if let Action::Run(run) = action {
                run.jobs = Jobs::Variable;
            }
        }
        Ok(actions)
    }
}

impl Easyblock for PyTorch {
    forward!(python::{configure, environment});
    as_python_package!();

    fn build(&self, cx: &Context) -> Actions {
        since(cx, (1, 12))?;
        self.with_settings(cx, python::build(&self.given, cx))
    }

    fn test(&self, cx: &Context) -> Actions {
        let Parameters {
            pretestopts,
            testopts,
            runtest,
            ..
        } = &self.given;
        let Some(tests) = runtest.as_ref().and_then(Switch::text) else {
            return Ok(Vec::new());
        };
        let aside = python::test_prefix(cx);
        let suite = joined(&[
            python::USUAL_STACK,
            &python::using(&self.given, cx, &aside),
            // Its tests then leave out what only works on its makers' machines.
            "export SANDCASTLE=1 SKIP_TEST_BOTTLENECK=1 MAX_JOBS=${RBUILD_JOBS#-j} OMP_NUM_THREADS=4;",
            pretestopts,
            tests,
            testopts,
        ]);
        // Later releases run a failed test again, and say which kept failing.
        let failure = if cx.release() >= (2, 3) {
            "^FAILED CONSISTENTLY: "
        } else {
            "^(FAILED |ERROR |FAIL: |ERROR: ).*test"
        };
        let tolerance = Tolerance {
            finished: " failed!",
            failure,
            crash: Some(" failed! Received signal"),
            excused: Vec::new(),
            most: self.max_failed_tests,
        };
        let install = self.with_settings(cx, python::install_in(&self.given, cx, &aside, ""));
        then(install, [tolerance.run(&suite).jobs(Jobs::Variable).into()])
    }

    fn install(&self, cx: &Context) -> Actions {
        self.with_settings(cx, python::install(&self.given, cx))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        python::checks_importing(&self.given, cx, "torch")
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        [
            python::module(&self.given, cx),
            searched_instead("CMAKE_PREFIX_PATH", &format!("{SITE_PACKAGES}/torch")),
            searched(
                "LD_LIBRARY_PATH LIBRARY_PATH",
                &format!("{SITE_PACKAGES}/torch/lib"),
            ),
        ]
        .concat()
    }
}
