use schemars::JsonSchema;
use serde::Deserialize;

use crate::steps::Given::Words;
use crate::steps::meson;
use crate::{Actions, Context, Easyblock, Run};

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

impl Easyblock for MesonNinja {
    fn configure(&self, cx: &Context) -> Actions {
        let kind = format!(
            "--buildtype={}",
            self.build_type.as_deref().unwrap_or("release")
        );
        // Meson would otherwise download subprojects unchecked.
        let flags = [
            &cx.build_dir,
            &cx.source_dir,
            &kind,
            "--wrap-mode=nodownload",
        ];
        Ok(vec![
            meson::setup(Words(&self.configure), cx, &flags)
                .run()
                .into(),
        ])
    }

    fn build(&self, cx: &Context) -> Actions {
        Ok(vec![
            meson::ninja(Words(&self.build), &["-C", &cx.build_dir])
                .run()
                .into(),
        ])
    }

    fn test(&self, cx: &Context) -> Actions {
        let tests = meson::ninja(Words(&self.test), &["-C", &cx.build_dir])
            .run()
            .env("MESON_TESTTHREADS", "1");
        Ok(if self.test.is_empty() {
            Vec::new()
        } else {
            vec![tests.into()]
        })
    }

    fn install(&self, cx: &Context) -> Actions {
        let install = Run::new("meson").args(["install", "--no-rebuild", "-C", &cx.build_dir]);
        Ok(vec![install.args(&self.install).into()])
    }
}
