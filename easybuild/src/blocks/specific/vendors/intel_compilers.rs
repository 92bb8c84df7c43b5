//! Intel's compilers, with the TBB that they bring.

use rbuild_easyblocks::{Check, Context, Easyblock, ModuleEdit};

use super::oneapi::{self, as_oneapi_product};
use crate::blocks::{block, each, files, forward, searched, searched_instead};

block!(IntelCompilers);

fn top(cx: &Context) -> &'static str {
    if cx.release() < (2024, 0) {
        "compiler/latest/linux"
    } else {
        "compiler/latest"
    }
}

impl Easyblock for IntelCompilers {
    forward!(install = oneapi::install);
    as_oneapi_product!();

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let classic = match cx.release().0 {
            ..2024 => "icc icpc ifort",
            2024 => "ifort",
            _ => "",
        };
        let programs = ["icx", "icpx", "ifx"]
            .into_iter()
            .chain(classic.split_whitespace());
        let runs = programs.map(|program| Check::command(&format!("{program} --version")));
        files(&each(&format!("{}/bin/", top(cx)), "icx icpx ifx", ""))
            .into_iter()
            .chain(runs)
            .collect()
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let inside = |folders| each(&format!("{}/", top(cx)), folders, "");
        let libraries =
            inside("lib lib/x64 compiler/lib/intel64_lin") + " tbb/latest/lib/intel64/gcc4.8";
        [
            searched_instead("PATH", &inside("bin bin/intel64")),
            searched_instead("LD_LIBRARY_PATH LIBRARY_PATH", &libraries),
            searched_instead(
                "MANPATH",
                &("compiler/latest/documentation/en/man/common ".to_owned() + &inside("share/man")),
            ),
            searched(
                "OCL_ICD_FILENAMES",
                &inside("lib/x64/libintelocl.so lib/libintelocl.so"),
            ),
            searched("TBBROOT", "tbb/latest"),
            searched_instead("CPATH", "tbb/latest/include"),
            // They do not know where Debian keeps the C library's headers.
            vec![ModuleEdit::append(
                "CPATH",
                &format!("/usr/include/{}-linux-gnu", std::env::consts::ARCH),
            )],
        ]
        .concat()
    }
}
