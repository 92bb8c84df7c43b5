//! The linear algebra beside and over OpenBLAS.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, ModuleEdit, word};

use crate::blocks::parameters::Parameters;
use crate::blocks::{block, cmake, command, files, make, only, steps, then, when};

/// What FlexiBLAS can switch between: the package, its name there, and its libraries.
const BACKENDS: [(&str, &str, &str); 6] = [
    ("AOCL-BLAS", "AOCL_mt", "blis-mt"),
    ("BLIS", "BLIS", "blis"),
    ("NETLIB", "NETLIB", "netlib"),
    ("NVPL", "NVPL", "nvpl_blas_lp64_gomp;nvpl_blas_core"),
    ("OpenBLAS", "OpenBLAS", "openblas"),
    ("imkl", "imkl", "mkl_gf_lp64;mkl_gnu_thread;mkl_core;gomp;pthread;m;dl"),
];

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
    steps!(build = make::build, test = make::test, install = make::install);

    fn configure(&self, cx: &Context) -> Actions {
        let flags = command(&[
            when(self.enable_cblas, "--enable-cblas"),
            when(self.enable_shared, "--enable-shared"),
            &format!(r#"--enable-threading={} CC="${{CC:-gcc}}""#, self.threading_implementation),
            &self.cpu_architecture,
        ]);
        make::configure_with(&self.given, cx, &flags.to_string())
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let name = if cx.name == "AOCL-BLAS" { "libblis-mt" } else { "libblis" };
        files(&format!("include/blis/blis.h include/blis/cblas.h lib/{name}.a lib/{name}.so"))
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::search("CPATH", "include/blis")]
    }
}

impl FlexiBlas {
    /// The name and libraries of each that is built. MKL's is built only beside an MKL.
    fn built_backends(&self, cx: &Context) -> Vec<(&'static str, &'static str)> {
        let is_built = |package: &str| match self.backends.is_empty() {
            true => cx.dependency(package).is_some_and(|found| found.direct),
            false => {
                !cx.is_filtered(package) && (package != "imkl" || cx.root_of("IMKL").is_some())
            }
        };
        let known = |package: &String| BACKENDS.into_iter().find(|(known, ..)| known == package);
        let listed: Vec<_> = if self.backends.is_empty() {
            BACKENDS.into()
        } else {
            self.backends.iter().filter_map(known).collect()
        };
        listed
            .into_iter()
            .filter(|(package, ..)| is_built(package))
            .map(|(_, name, libraries)| (name, libraries))
            .collect()
    }
}

impl Easyblock for FlexiBlas {
    steps!(build = make::build);

    fn configure(&self, cx: &Context) -> Actions {
        if let Some(unknown) =
            self.backends.iter().find(|own| BACKENDS.iter().all(|(known, ..)| known != own))
        {
            return Err(format!("{unknown} as a backend of FlexiBLAS"));
        }
        let built = self.built_backends(cx);
        let names: Vec<&str> = built.iter().map(|(name, _)| *name).collect();
        let default =
            self.flexiblas_default.as_deref().or(names.first().copied()).unwrap_or("NETLIB");
        let switch = |is_on| if is_on { "ON" } else { "OFF" }.to_owned();
        let usual = [
            ("BLAS_AUTO_DETECT".into(), switch(self.blas_auto_detect)),
            ("LAPACK".into(), switch(self.enable_lapack)),
            ("FLEXIBLAS_DEFAULT".into(), default.replace("AOCL-BLAS", "AOCL_mt")),
            ("EXTRA".into(), names.join(";")),
        ];
        let all = usual.into_iter().chain(
            built
                .iter()
                .map(|(name, libraries)| (format!("{name}_LIBRARY"), libraries.to_string())),
        );
        let lacking = all.filter(|(name, _): &(String, _)| {
            !self.given.configopts.now(cx).contains(&format!("-D{name}="))
        });
        let flags: Vec<String> =
            lacking.map(|(name, value)| format!("-D{name}={}", word(&value))).collect();
        cmake::configure_with(&self.given, cx, "", &flags.join(" "))
    }

    fn test(&self, _: &Context) -> Actions {
        let own_first = "export LD_LIBRARY_PATH=$PWD/lib:$PWD/lib64:$LD_LIBRARY_PATH;";
        let run = command(&[own_first, &self.given.pretestopts, "make test", &self.given.testopts]);
        only(run.env("CTEST_OUTPUT_ON_FAILURE", "True"))
    }

    /// MKL's own module brings the plug-ins that this file names.
    fn install(&self, cx: &Context) -> Actions {
        let for_mkl = Action::Write {
            path: format!("{}/etc/flexiblasrc.d/imkl.conf", cx.staged_prefix()),
            text: "[IMKL]\nlibrary = libflexiblas_imkl_gnu_thread.so\n[IMKL_SEQ]\nlibrary = libflexiblas_imkl_sequential.so\n".into(),
        };
        let awaits_mkl =
            self.backends.iter().any(|name| name == "imkl") && cx.root_of("IMKL").is_none();
        then(make::install(&self.given, cx), awaits_mkl.then_some(for_mkl))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let listed = self.built_backends(cx).into_iter().map(|(name, _)| {
            Check::prints(
                &format!("command.backend {name}"),
                "flexiblas list",
                &name.to_uppercase(),
            )
        });
        files("bin/flexiblas etc/flexiblasrc include/flexiblas/cblas.h lib/libflexiblas.so")
            .into_iter()
            .chain(listed)
            .collect()
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::omit("CPATH"), ModuleEdit::search("CPATH", "include/flexiblas")]
    }
}

impl Easyblock for ScaLapack {
    steps!(
        configure = configure_scalapack,
        build = make::build,
        test = cmake::test,
        install = make::install
    );

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("lib/libscalapack.a")
    }
}

fn configure_scalapack(given: &Parameters, cx: &Context) -> Actions {
    if cx.release() < (2, 1) {
        return Err("ScaLAPACK before 2.1, which is not built with CMake".into());
    }
    cmake::configure_with(given, cx, "", "")
}
