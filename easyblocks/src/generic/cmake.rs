use schemars::JsonSchema;
use serde::Deserialize;

use crate::steps::Given::Words;
use crate::steps::{cmake, make};
use crate::{Action, Actions, Context, Easyblock, Run};

/// CMake with Makefiles, out of tree.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct CMakeMake {
    /// Arguments for `cmake`.
    configure: Vec<String>,
    /// `CMAKE_BUILD_TYPE`, if it is not `Release`.
    build_type: Option<String>,
    /// Arguments for `make`.
    build: Vec<String>,
    /// Arguments for the `make` that runs the tests, such as `test`. None: no tests.
    test: Vec<String>,
    /// Arguments for `cmake --install`.
    install: Vec<String>,
}

impl Easyblock for CMakeMake {
    fn configure(&self, cx: &Context) -> Actions {
        let definitions = [
            ("CMAKE_INSTALL_PREFIX", cx.prefix.clone()),
            (
                "CMAKE_BUILD_TYPE",
                self.build_type.clone().unwrap_or("Release".into()),
            ),
        ];
        let places = ["-S", &cx.source_dir, "-B", &cx.build_dir];
        let call = cmake::configure(
            Words(&self.configure),
            &places,
            "Unix Makefiles",
            &definitions,
        );
        // Projects such as HDF5 look in the build folder for what their test programs wrote.
        let there = Action::Enter(cx.build_dir.clone());
        let back = Action::Enter(cx.source_dir.clone());
        Ok(vec![there, call.run().into(), back])
    }

    fn build(&self, cx: &Context) -> Actions {
        Ok(vec![
            make::build(Words(&self.build), &["-C", &cx.build_dir])
                .run()
                .into(),
        ])
    }

    fn test(&self, cx: &Context) -> Actions {
        let tests = make::test(Words(&self.test), &["-C", &cx.build_dir]);
        Ok(Vec::from_iter(
            tests.map(|run| run.env("CTEST_OUTPUT_ON_FAILURE", "1").into()),
        ))
    }

    fn install(&self, cx: &Context) -> Actions {
        let install = Run::new("cmake")
            .args(["--install", &cx.build_dir])
            .args(&self.install);
        Ok(vec![install.into()])
    }
}
