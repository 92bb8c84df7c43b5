//! Qt 5, under its open-source licence. Qt 6 is an ordinary CMake package.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs};

use crate::blocks::toolchain::Compilers;
use crate::blocks::{block, command, files, make, only, since, steps, when};

block!(Qt {
    check_qtwebengine: bool = false,
    disable_advanced_kernel_features: bool = false,
    platform: Option<String> = None,
});

impl Easyblock for Qt {
    steps!(make::{test, install});

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (5, 10))?;
        let platform = self.platform.as_deref().unwrap_or(match Compilers::of(cx) {
            Compilers::Intel => "linux-icc-64",
            _ if cfg!(any(target_arch = "aarch64", target_arch = "riscv64")) => "linux-g++",
            _ => "linux-g++-64",
        });
        only(command(&[
            self.given.preconfigopts.now(cx),
            &format!("./configure -prefix {}", cx.prefix),
            self.given.configopts.now(cx),
            &format!("-opensource -confirm-license -release -platform {platform}"),
            r#"QMAKE_CC="$CC" QMAKE_CXX="$CXX" QMAKE_CFLAGS+="$CFLAGS" QMAKE_CXXFLAGS+="$CXXFLAGS" QMAKE_LFLAGS+="$LDFLAGS""#,
            when(
                self.disable_advanced_kernel_features,
                "-no-feature-renameat2 -no-feature-getentropy",
            ),
        ]))
    }

    /// It runs tools that it has just built, and its web engine starts a ninja of its own.
    fn build(&self, cx: &Context) -> Actions {
        let top = &cx.source_dir;
        let setup = format!(
            "export LD_LIBRARY_PATH={top}/qtbase/lib:{top}/qtdeclarative/lib:$LD_LIBRARY_PATH NINJAFLAGS=$RBUILD_JOBS;"
        );
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        only(command(&[&setup, before, "make $RBUILD_JOBS", opts]).jobs(Jobs::Variable))
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let has_engine = self.check_qtwebengine && !cfg!(target_arch = "powerpc64");
        let engine = when(
            has_engine,
            "lib/libQt5WebEngine.so lib/libQt5WebEngineCore.so",
        );
        files(&format!("bin/moc bin/qmake lib/libQt5Core.so {engine}"))
    }
}
