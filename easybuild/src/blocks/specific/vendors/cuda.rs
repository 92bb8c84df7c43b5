//! NVIDIA's CUDA toolkit, from its self-extracting installer.

use rbuild_easyblocks::{
    Action, Actions, Agreement, Check, Context, Easyblock, ModuleEdit, Nature, Run, word,
};

use crate::blocks::{block, command, each, files, script, searched, searched_instead, since};

/// The installer crashes where it cannot write over the log of an earlier run.
const FRESH_LOG: &str = "rm -f /tmp/cuda-installer.log;";

/// Builds link against the stubs of the driver's libraries, and of no others. The copy under `stubs`
/// has a `lib` and a `lib64`, in which GCC seeks before it seeks in the host's folders.
const FINISH: &str = r#"shopt -s nullglob
for stub in lib64/stubs/*.*; do [ ! -e "lib64/${stub##*/}" ] || rm "$stub"; done
PATH=$PATH:/sbin:/usr/sbin ldconfig -n lib64/stubs
mkdir -p stubs && cp -aT lib64/stubs stubs/lib64 && ln -sfn lib64 stubs/lib
for file in pkgconfig/*-[0-9]*.pc; do ln -sf "${file##*/}" "${file%-*}.pc"; done
for folder in include lib64; do
  for file in extras/CUPTI/"$folder"/*; do ln -rsfn "$file" "$folder/${file##*/}"; done
done"#;

block!(Cuda { host_compilers: Vec<String> = Vec::new() });

impl Easyblock for Cuda {
    fn agreement(&self) -> Option<Agreement> {
        self.given
            .agreement("CUDA", "https://docs.nvidia.com/cuda/eula/index.html")
    }

    fn unpack_command(&self) -> Option<&'static str> {
        Some(r#"sh %s --noexec --nox11 --target "$PWD""#)
    }

    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }

    fn install(&self, cx: &Context) -> Actions {
        since(cx, (10, 2))?;
        if cx.sources.len() > 1 {
            return Err("updates to CUDA in further sources".into());
        }
        let Context {
            prefix, build_dir, ..
        } = cx;
        let installer = command(&[
            FRESH_LOG,
            "export LANG=C;",
            self.given.preinstallopts.now(cx),
            "./cuda-installer",
            self.given.installopts.now(cx),
            &format!(
                "--silent --samples --samplespath={build_dir} --toolkit --toolkitpath={prefix} --defaultroot={prefix} --override"
            ),
        ]);
        let mut actions = vec![
            installer.into(),
            script(FRESH_LOG),
            script(format!("cd {prefix}\n{FINISH}")),
        ];
        for compiler in &self.host_compilers {
            let path = format!("{prefix}/bin/nvcc_{compiler}");
            let text = format!("#!/bin/sh\nexec nvcc -ccbin={} \"$@\"\n", word(compiler));
            actions.extend([
                Action::Write {
                    path: path.clone(),
                    text,
                },
                Run::new("chmod").args(["+x", &path]).into(),
            ]);
        }
        Ok(actions)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let programs = each("bin/", "fatbinary nvcc nvlink ptxas", "");
        let libraries = each("lib64/lib", "cublas cudart cufft curand cusparse", ".so");
        let mut checks = files(&format!(
            "{programs} {libraries} extras/CUPTI/lib64/libcupti.so"
        ));
        checks.push(Check::command("nvcc --version"));
        checks
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let homes =
            ["CUDA_HOME", "CUDA_ROOT", "CUDA_PATH"].map(|name| ModuleEdit::set(name, &cx.prefix));
        [
            searched_instead("PATH", "bin nvvm/bin"),
            searched_instead("CPATH", "include extras/CUPTI/include nvvm/include"),
            searched_instead(
                "LD_LIBRARY_PATH LIBRARY_PATH",
                "lib64 extras/CUPTI/lib64 nvvm/lib64",
            ),
            searched("LIBRARY_PATH", "stubs/lib64"),
            searched_instead("PKG_CONFIG_PATH", "pkgconfig"),
            homes.into(),
        ]
        .concat()
    }
}
