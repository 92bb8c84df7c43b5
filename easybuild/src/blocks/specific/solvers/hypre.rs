//! hypre, on the toolchain's MPI, BLAS and LAPACK.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, word};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::needed_cuda_targets;
use crate::blocks::{block, files, make, steps};

block!(Hypre);

impl Hypre {
    fn is_shared(&self, cx: &Context) -> bool {
        self.given.configopts.now(cx).contains("--enable-shared")
    }
}

impl Easyblock for Hypre {
    steps!(make::{build, test, install});

    fn configure(&self, cx: &Context) -> Actions {
        let mut flags = Flags::new(&self.given, cx);
        for (option, start) in [("blas", "BLAS"), ("lapack", "LAPACK")] {
            // It puts `-l` in front of each name.
            let files = cx.variable(&format!("{start}_STATIC_LIBS")).split(',');
            let names = Vec::from_iter(
                files.filter_map(|file| file.strip_prefix("lib")?.strip_suffix(".a")),
            );
            flags = flags.and(format!(
                r#"--with-{option}-libs={} --with-{option}-lib-dirs="${start}_LIB_DIR""#,
                word(&names.join(" "))
            ));
        }
        let targets = word(&needed_cuda_targets(cx)?.join(" "));
        let flags = flags.and(r#"--with-MPI-include="$MPI_INC_DIR""#).when(
            cx.loads("CUDA"),
            format!("--with-cuda --with-gpu-arch={targets}"),
        );
        make::configure_with(&self.given, cx, &flags)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        files(if self.is_shared(cx) {
            "lib/libHYPRE.so"
        } else {
            "lib/libHYPRE.a"
        })
    }
}
