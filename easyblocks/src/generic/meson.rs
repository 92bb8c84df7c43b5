use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Actions, Context, Easyblock, Jobs, Run};

/// Meson with Ninja, out of tree.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct MesonNinja {
    /// Arguments for `meson setup`.
    configure: Vec<String>,
    /// Meson's `--buildtype`, if it is not `release`.
    build_type: Option<String>,
    /// Arguments for `ninja`.
    build: Vec<String>,
    /// Arguments for the `ninja` that runs the tests, such as `test`. None: no tests.
    test: Vec<String>,
    /// Arguments for `meson install`.
    install: Vec<String>,
}

fn ninja(cx: &Context) -> Run {
    Run::new("ninja").args(["-C", &cx.build_dir]).jobs(Jobs::Flag)
}

impl Easyblock for MesonNinja {
    fn configure(&self, cx: &Context) -> Actions {
        // Meson would otherwise choose a multiarch libdir, and download subprojects unchecked.
        let setup = Run::new("meson")
            .args(["setup", &cx.build_dir, &cx.source_dir])
            .arg(format!("--prefix={}", cx.prefix))
            .arg(format!("--buildtype={}", self.build_type.as_deref().unwrap_or("release")))
            .args(["--libdir=lib", "--wrap-mode=nodownload"]);
        Ok(vec![setup.args(&self.configure).into()])
    }

    fn build(&self, cx: &Context) -> Actions {
        Ok(vec![ninja(cx).args(&self.build).into()])
    }

    fn test(&self, cx: &Context) -> Actions {
        let tests = ninja(cx).args(&self.test).env("MESON_TESTTHREADS", "1");
        Ok(if self.test.is_empty() { Vec::new() } else { vec![tests.into()] })
    }

    fn install(&self, cx: &Context) -> Actions {
        let install = Run::new("meson").args(["install", "--no-rebuild", "-C", &cx.build_dir]);
        Ok(vec![install.args(&self.install).env("DESTDIR", &cx.destdir).into()])
    }
}
