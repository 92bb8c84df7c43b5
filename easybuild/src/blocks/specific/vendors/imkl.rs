//! Intel's MKL, with its backends for FlexiBLAS.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, ModuleEdit};

use super::imkl_fftw;
use super::oneapi::{self, as_oneapi_product};
use crate::blocks::{
    block, command, each, files, joined, script, searched, searched_instead, then, when,
};

const LIBRARIES: &str = "mkl/latest/lib/intel64";
const BACKENDS: [(&str, &str); 3] = [
    ("sequential", "threading=sequential"),
    ("gnu_thread", "parallel=gnu"),
    ("intel_thread", "parallel=intel"),
];

/// Linker scripts for the names that older build systems use.
const OLD_NAMES: [(&str, &str); 6] = [
    (
        "libmkl.so",
        "-lmkl_intel_lp64 -lmkl_intel_thread -lmkl_core",
    ),
    (
        "libmkl_em64t.a",
        "libmkl_intel_lp64.a libmkl_intel_thread.a libmkl_core.a",
    ),
    (
        "libmkl_lapack.a",
        "libmkl_intel_lp64.a libmkl_intel_thread.a libmkl_core.a",
    ),
    ("libmkl_solver.a", "libmkl_solver_lp64.a"),
    ("libmkl_scalapack.a", "libmkl_scalapack_lp64.a"),
    ("libmkl_cdft.a", "libmkl_cdft_core.a"),
];

block!(Mkl {
    flexiblas: bool = true,
    interfaces: bool = true
});

/// Where a release keeps its examples, its tools, and the compilers' run-time libraries.
fn layout(cx: &Context) -> [&'static str; 3] {
    match cx.release() < (2024, 0) {
        true => [
            "mkl/latest/examples",
            "mkl/latest/tools",
            "compiler/latest/linux/compiler/lib/intel64_lin",
        ],
        false => [
            "mkl/latest/share/doc/mkl/examples",
            "mkl/latest/share/mkl/tools",
            "compiler/latest/lib",
        ],
    }
}

fn backends(cx: &Context) -> Vec<Action> {
    let Context {
        prefix, build_dir, ..
    } = cx;
    let [_, tools, runtime] = layout(cx);
    let into = format!("{prefix}/{LIBRARIES}/flexiblas");
    let list = format!("{build_dir}/exported");
    let mut actions = vec![
        Action::Enter(format!("{prefix}/{tools}/builder")),
        script(format!(
            "mkdir -p {into}; cat {{blas,cblas,lapack}}_example_list > {list}"
        )),
    ];
    actions.extend(BACKENDS.map(|(name, setting)| {
        let system = format!("SYSTEM_LIBS='-lm -ldl -L{prefix}/{runtime}'");
        let make = format!(
            "make libintel64 IFACE_COMP_PART=gf export={list} name={into}/libflexiblas_imkl_{name}"
        );
        command(&[&make, setting, when(name == "intel_thread", &system)]).into()
    }));
    actions
}

impl Easyblock for Mkl {
    as_oneapi_product!();

    fn install(&self, cx: &Context) -> Actions {
        let prefix = &cx.prefix;
        let [examples, ..] = layout(cx);
        let mut actions = oneapi::install(&self.given, cx)?;
        actions.push(script(format!(
            r#"shopt -s nullglob; for file in {prefix}/{examples}/examples_*.tgz; do tar -xzf "$file" -C "${{file%/*}}"; done"#
        )));
        for (name, members) in OLD_NAMES {
            let path = format!("{prefix}/{LIBRARIES}/{name}");
            actions.push(
                command(&[&format!("printf %s 'GROUP ({members})' > {path}")])
                    .unless_exists(path)
                    .into(),
            );
        }
        if self.interfaces {
            actions.extend(imkl_fftw::build(
                cx,
                &format!("{prefix}/mkl/latest"),
                &format!("{prefix}/{LIBRARIES}"),
            ));
        }
        then(
            Ok(actions),
            backends(cx).into_iter().filter(|_| self.flexiblas),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let of_mkl = each(
            "libmkl_",
            "core gnu_thread intel_thread sequential scalapack_lp64",
            ".so",
        );
        let backends = each(
            "flexiblas/libflexiblas_imkl_",
            &BACKENDS.map(|(name, _)| name).join(" "),
            ".so",
        );
        let all = joined(&[
            &of_mkl,
            when(self.flexiblas, &backends),
            when(self.interfaces, &imkl_fftw::libraries(cx)),
        ]);
        files(&format!(
            "mkl/latest/include/mkl.h {}",
            each(&format!("{LIBRARIES}/"), &all, "")
        ))
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let [examples, _, runtime] = layout(cx);
        [
            searched_instead("PATH", ""),
            searched_instead(
                "LD_LIBRARY_PATH LIBRARY_PATH",
                &format!("{runtime} {LIBRARIES}"),
            ),
            searched_instead("CMAKE_PREFIX_PATH", "mkl/latest"),
            searched_instead(
                "PKG_CONFIG_PATH",
                "mkl/latest/tools/pkgconfig mkl/latest/lib/pkgconfig",
            ),
            searched_instead("CPATH", "mkl/latest/include mkl/latest/include/fftw"),
            searched("FLEXIBLAS_LIBRARY_PATH", &format!("{LIBRARIES}/flexiblas")),
            vec![
                ModuleEdit::locate("MKLROOT", "mkl/latest"),
                ModuleEdit::locate("MKL_EXAMPLES", examples),
            ],
        ]
        .concat()
    }
}
