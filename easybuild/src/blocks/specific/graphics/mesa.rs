//! Mesa, with its software renderer unless the easyconfig chooses drivers.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit, Run};

use crate::blocks::flags::Flags;
use crate::blocks::{block, files, meson, since, steps, then, when};

block!(Mesa);

impl Easyblock for Mesa {
    steps!(meson::{build, test});

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (22, 0))?;
        let renderer = if cx.release() >= (25, 0) {
            "llvmpipe"
        } else {
            "swrast"
        };
        meson::configure_with(
            &self.given,
            cx,
            &Flags::new(&self.given, cx).define("gallium-drivers", renderer),
        )
    }

    /// X servers build against a header that not every configuration installs.
    fn install(&self, cx: &Context) -> Actions {
        let from = format!("{}/include/GL/internal", cx.source_dir);
        let into = format!("{}/include/GL", cx.prefix);
        let headers = Run::shell(format!("mkdir -p {into}; cp -R {from} {into}"))
            .unless_exists(format!("{into}/internal"));
        then(meson::install(&self.given, cx), [headers.into()])
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let off_screen = when(
            cx.release() < (25, 1),
            "include/GL/osmesa.h lib/libOSMesa.so",
        );
        files(&format!(
            "include/EGL/eglmesaext.h include/GL/internal/dri_interface.h {off_screen}"
        ))
    }

    /// A GPU's own driver comes first.
    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::append(
            "__EGL_VENDOR_LIBRARY_DIRS",
            "share/glvnd/egl_vendor.d",
        )]
    }
}
