//! The linear algebra beside and over OpenBLAS.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, ModuleEdit, word};

use crate::blocks::{block, cmake, command, files, joined, make, only, script, steps, then, when};

/// A BLAS that FlexiBLAS can switch to, and its `name` there.
struct Backend {
    package: &'static str,
    name: &'static str,
    libraries: &'static str,
}

const BACKENDS: [Backend; 6] = [
    Backend {
        package: "AOCL-BLAS",
        name: "AOCL_mt",
        libraries: "blis-mt",
    },
    Backend {
        package: "BLIS",
        name: "BLIS",
        libraries: "blis",
    },
    Backend {
        package: "NETLIB",
        name: "NETLIB",
        libraries: "netlib",
    },
    Backend {
        package: "NVPL",
        name: "NVPL",
        libraries: "nvpl_blas_lp64_gomp;nvpl_blas_core",
    },
    Backend {
        package: "OpenBLAS",
        name: "OpenBLAS",
        libraries: "openblas",
    },
    Backend {
        package: "imkl",
        name: "imkl",
        libraries: "mkl_gf_lp64;mkl_gnu_thread;mkl_core;gomp;pthread;m;dl",
    },
];

/// Where it does not know the CPU, it would build slow kernels and say so only in passing.
const KNOWS_THE_CPU: &str = r#"! grep -sE '^CONFIG_NAME\s*:?= *generic$' config.mk || { echo "error: this BLIS does not know the host's CPU; name a configuration in cpu_architecture, such as zen3 or generic"; exit 1; }"#;

/// Its kernels for Fujitsu's CPU otherwise write to a register that Linux does not let them have.
const ON_A64FX: &str = r#"! grep -q '^CPU implementer.*0x46' /proc/cpuinfo || export CFLAGS="$CFLAGS -DCACHE_SECTOR_SIZE_READONLY";"#;

block!(Blis {
    cpu_architecture: String = "auto".into(),
    enable_cblas: bool = true,
    enable_shared: bool = true,
    threading_implementation: String = "openmp".into(),
});
block!(FlexiBlas {
    backends: Vec<String> = Vec::new(),
    blas_auto_detect: bool = false,
    enable_lapack: bool = true,
    flexiblas_default: Option<String> = None,
});
block!(ScaLapack);

impl Easyblock for Blis {
    steps!(make::{build, test, install});

    fn configure(&self, cx: &Context) -> Actions {
        let flags = joined(&[
            when(self.enable_cblas, "--enable-cblas"),
            when(self.enable_shared, "--enable-shared"),
            &format!(
                r#"--enable-threading={} CC="${{CC:-gcc}}""#,
                self.threading_implementation
            ),
            &self.cpu_architecture,
        ]);
        let configure = make::configure_with(&self.given, cx, &flags);
        let configure = after(when(cfg!(target_arch = "aarch64"), ON_A64FX), configure);
        then(
            configure,
            (self.cpu_architecture == "auto").then(|| script(KNOWS_THE_CPU)),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let name = if cx.name == "AOCL-BLAS" {
            "libblis-mt"
        } else {
            "libblis"
        };
        files(&format!(
            "include/blis/blis.h include/blis/cblas.h lib/{name}.a lib/{name}.so"
        ))
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::search("CPATH", "include/blis")]
    }
}

fn backend_of(package: &str) -> Option<&'static Backend> {
    BACKENDS.iter().find(|known| known.package == package)
}

impl FlexiBlas {
    /// MKL's is built only beside an MKL.
    fn built_backends(&self, cx: &Context) -> Vec<&'static Backend> {
        if self.backends.is_empty() {
            let is_direct =
                |backend: &&Backend| cx.dependency(backend.package).is_some_and(|it| it.direct);
            return BACKENDS.iter().filter(is_direct).collect();
        }
        let is_built = |name: &&String| {
            !cx.is_filtered(name) && (*name != "imkl" || cx.root_of("IMKL").is_some())
        };
        self.backends
            .iter()
            .filter(is_built)
            .filter_map(|name| backend_of(name))
            .collect()
    }
}

impl Easyblock for FlexiBlas {
    steps!(build = make::build);

    fn configure(&self, cx: &Context) -> Actions {
        if let Some(unknown) = self.backends.iter().find(|name| backend_of(name).is_none()) {
            return Err(format!("{unknown} as a backend of FlexiBLAS"));
        }
        let built = self.built_backends(cx);
        let names: Vec<&str> = built.iter().map(|backend| backend.name).collect();
        let default = self
            .flexiblas_default
            .as_deref()
            .or(names.first().copied())
            .unwrap_or("NETLIB");
        let switch = |is_on| if is_on { "ON" } else { "OFF" }.to_owned();
        let usual = [
            ("BLAS_AUTO_DETECT".into(), switch(self.blas_auto_detect)),
            ("LAPACK".into(), switch(self.enable_lapack)),
            (
                "FLEXIBLAS_DEFAULT".into(),
                default.replace("AOCL-BLAS", "AOCL_mt"),
            ),
            ("EXTRA".into(), names.join(";")),
        ];
        let libraries = built.iter().map(|backend| {
            (
                format!("{}_LIBRARY", backend.name),
                backend.libraries.into(),
            )
        });
        let all = usual.into_iter().chain(libraries);
        let lacking = all.filter(|(name, _): &(String, _)| {
            !self
                .given
                .configopts
                .now(cx)
                .contains(&format!("-D{name}="))
        });
        let flags: Vec<String> = lacking
            .map(|(name, value)| format!("-D{name}={}", word(&value)))
            .collect();
        let compilers = [("C", "CC"), ("CXX", "CXX"), ("Fortran", "FC")].map(|(language, name)| {
            format!(r#"-DCMAKE_{language}_COMPILER="$(command -v "${name}")""#)
        });
        let compilers = compilers
            .into_iter()
            .filter(|_| cx.has_toolchain && !self.given.abs_path_compilers);
        cmake::configure_with(
            &self.given,
            cx,
            "",
            &Vec::from_iter(flags.into_iter().chain(compilers)).join(" "),
        )
    }

    fn test(&self, _: &Context) -> Actions {
        let own_first = "export LD_LIBRARY_PATH=$PWD/lib:$PWD/lib64:$LD_LIBRARY_PATH;";
        let run = command(&[
            own_first,
            &self.given.pretestopts,
            "make test",
            &self.given.testopts,
        ]);
        only(run.env("CTEST_OUTPUT_ON_FAILURE", "True"))
    }

    /// MKL's own module brings the plug-ins that this file names.
    fn install(&self, cx: &Context) -> Actions {
        let for_mkl = Action::Write {
            path: format!("{}/etc/flexiblasrc.d/imkl.conf", cx.prefix),
            text: "[IMKL]\nlibrary = libflexiblas_imkl_gnu_thread.so\n[IMKL_SEQ]\nlibrary = libflexiblas_imkl_sequential.so\n".into(),
        };
        let awaits_mkl =
            self.backends.iter().any(|name| name == "imkl") && cx.root_of("IMKL").is_none();
        then(
            make::install(&self.given, cx),
            awaits_mkl.then_some(for_mkl),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let listed = self
            .built_backends(cx)
            .into_iter()
            .map(|Backend { name, .. }| {
                let check = format!("command.backend {name}");
                Check::prints(&check, "flexiblas list", &name.to_uppercase())
            });
        files("bin/flexiblas etc/flexiblasrc include/flexiblas/cblas.h lib/libflexiblas.so")
            .into_iter()
            .chain(listed)
            .collect()
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![
            ModuleEdit::omit("CPATH"),
            ModuleEdit::search("CPATH", "include/flexiblas"),
        ]
    }
}

impl Easyblock for ScaLapack {
    steps!(make::{build, install}, test = cmake::test);

    fn configure(&self, cx: &Context) -> Actions {
        if cx.release() < (2, 1) {
            return Err("ScaLAPACK before 2.1, which is not built with CMake".into());
        }
        cmake::configure_with(&self.given, cx, "", "")
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("lib/libscalapack.a")
    }
}
