//! A ready-built JDK.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit, Nature, Run};

use crate::blocks::{block, copying, files, only, then};

block!(Java);

impl Easyblock for Java {
    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }

    /// Its licence files come read-only.
    fn install(&self, cx: &Context) -> Actions {
        let writable = Run::new("chmod").args(["-R", "u+w", &cx.build_dir]);
        then(
            only(writable),
            copying::install_each_folder(&self.given, cx)?,
        )
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        [
            files("bin/java bin/javac"),
            ["java -help", "javac -help"].map(Check::command).into(),
        ]
        .concat()
    }

    /// The JVM uses signals that UCX would take for crashes.
    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        vec![
            ModuleEdit::search("PATH", ""),
            ModuleEdit::set("JAVA_HOME", &cx.prefix),
            ModuleEdit::set("UCX_ERROR_SIGNALS", ""),
        ]
    }
}
