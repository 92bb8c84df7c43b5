//! ELPA. With the toolchain option `openmp`, a second round builds the library for threads.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::{Compilers, by_cpu, needed_cuda_targets};
use crate::blocks::{block, each, files, forward, make, script, then, variables, when};

block!(Elpa {
    auto_detect_cpu_features: bool = true,
    use_avx: Option<bool> = None,
    use_avx2: Option<bool> = None,
    use_avx512f: Option<bool> = None,
    use_sse4_2: Option<bool> = None,
    use_vsx: Option<bool> = None,
    with_generic_kernel: bool = true,
    with_shared: bool = true,
    with_single: bool = true,
});

impl Elpa {
    /// Its configure fails on a kernel that the compiler's flags do not allow.
    fn kernels(&self) -> String {
        let all = [
            (self.use_avx, "avx", "__AVX__"),
            (self.use_avx2, "avx2", "__AVX2__"),
            (self.use_avx512f, "avx512", "__AVX512F__"),
            (self.use_vsx, "vsx", "__VSX__"),
            (self.use_sse4_2, "sse sse-assembly", "__SSE4_2__"),
        ];
        let flags = all.map(|(choice, names, symbol)| {
            let on = each("--enable-", names, "");
            let off = each("--disable-", names, "");
            match choice {
                None if self.auto_detect_cpu_features => by_cpu(&[(symbol, &on)], &off),
                Some(true) => on,
                _ => off,
            }
        });
        flags.join(" ")
    }
}

fn for_gpus(cx: &Context) -> Result<String, String> {
    match &needed_cuda_targets(cx)?[..] {
        [] => Ok(String::new()),
        [target] => Ok(format!(
            "--enable-nvidia-gpu --with-NVIDIA-GPU-compute-capability=sm_{target} {}",
            when(target == "80", "--enable-nvidia-sm80-gpu")
        )),
        _ => {
            Err("ELPA is built for one GPU target; pass one to --cuda-compute-capabilities".into())
        }
    }
}

impl Easyblock for Elpa {
    forward!(make::{test, install});

    fn rounds_for(&self, cx: &Context) -> usize {
        1 + usize::from(cx.has_toolchain_option("openmp"))
    }

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let preprocessor = match Compilers::of(cx) {
            Compilers::Gcc | Compilers::Intel => "cpp",
            Compilers::Llvm | Compilers::Rocm => "clang -E",
            Compilers::Nvidia => "nvc -E",
        };
        variables([("CPP", preprocessor)])
    }

    fn configure(&self, cx: &Context) -> Actions {
        let ranks = match cx.has_toolchain_option("usempi") {
            true => r#"--with-mpi=yes LIBS="$LIBSCALAPACK""#,
            false => r#"--with-mpi=no LIBS="$LIBLAPACK""#,
        };
        let flags = Flags::new(&self.given, cx)
            .and(if cx.round == 0 {
                "--disable-openmp"
            } else {
                "--enable-openmp"
            })
            .when(cx.has_toolchain_option("pic"), "--with-pic")
            .when(self.with_shared, "--enable-shared")
            .when(self.with_generic_kernel, "--enable-generic")
            .when(self.with_single, "--enable-single-precision")
            .and(self.kernels())
            .and(ranks)
            .with_root("CUDA", "--with-cuda-path={} --with-cuda-sdk-path={}")
            .and(for_gpus(cx)?);
        let any_python = script(
            "[ ! -e manual_cpp ] || sed -i '1s|^#!/usr/bin/python$|#!/usr/bin/env python|' manual_cpp",
        );
        then(
            Ok(vec![any_python]),
            make::configure_with(&self.given, cx, &flags)?,
        )
    }

    fn build(&self, cx: &Context) -> Actions {
        make::build_with(&self.given, cx, "V=1")
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let stem = if cx.has_toolchain_option("usempi") {
            "elpa"
        } else {
            "elpa_onenode"
        };
        let of = |ending: &&str| {
            let shared = format!("lib/lib{stem}{ending}.so");
            let headers = each(
                &format!("include/{stem}{ending}-{}/", cx.version),
                "elpa/elpa.h modules/elpa.mod",
                "",
            );
            files(&format!(
                "lib/lib{stem}{ending}.a {} {headers}",
                when(self.with_shared, &shared)
            ))
        };
        ["", "_openmp"][..self.rounds_for(cx)]
            .iter()
            .flat_map(of)
            .collect()
    }
}
