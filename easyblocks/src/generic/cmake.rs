use schemars::JsonSchema;
use serde::Deserialize;

use super::{make, make_tests};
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
        let cmake = Run::new("cmake")
            .args(["-S", &cx.source_dir, "-B", &cx.build_dir, "-G", "Unix Makefiles"])
            .arg(format!("-DCMAKE_INSTALL_PREFIX={}", cx.prefix))
            .arg(format!("-DCMAKE_BUILD_TYPE={}", self.build_type.as_deref().unwrap_or("Release")));
        // Projects such as HDF5 look in the build folder for what their test programs wrote.
        let (there, back) =
            (Action::Enter(cx.build_dir.clone()), Action::Enter(cx.source_dir.clone()));
        Ok(vec![there, cmake.args(&self.configure).into(), back])
    }

    fn build(&self, cx: &Context) -> Actions {
        Ok(vec![make().args(["-C", &cx.build_dir]).args(&self.build).into()])
    }

    fn test(&self, cx: &Context) -> Actions {
        let make = make().args(["-C", &cx.build_dir]).env("CTEST_OUTPUT_ON_FAILURE", "1");
        Ok(make_tests(make, &self.test))
    }

    fn install(&self, cx: &Context) -> Actions {
        let install = Run::new("cmake").args(["--install", &cx.build_dir]).args(&self.install);
        Ok(vec![install.env("DESTDIR", &cx.destdir).into()])
    }
}
