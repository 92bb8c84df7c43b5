//! Blocks for single packages: each is a generic one plus its differences.

use super::parameters::Parameters;
use super::{block, cmake, command, make, steps};
use crate::{Action, Actions, Check, Context, Easyblock, Run};

block!(Bzip2);
block!(Eigen);

impl Easyblock for Bzip2 {
    steps!(build = build_bzip2, test = make::test, install = install_bzip2);

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let programs = ["bzip2", "bunzip2", "bzcat", "bzdiff", "bzgrep", "bzmore", "bzip2recover"];
        let mut files = Vec::from(programs.map(|name| format!("bin/{name}")));
        files.extend(["include/bzlib.h".into(), "lib/libbz2.a".into()]);
        if self.0.with_shared_libs != Some(false) {
            files.extend(["lib/libbz2.so".into(), format!("lib/libbz2.so.{}", cx.version)]);
        }
        files.iter().map(|file| Check::file(file)).collect()
    }
}

/// Its Makefiles set these, and so ignore the environment.
fn compiler_settings(given: &Parameters, cx: &Context) -> String {
    let settings =
        [("CC=", r#""$CC""#), ("CFLAGS=", r#""-Wall -Winline $CFLAGS -g "'$(BIGFILES)'"#)];
    let lacking = settings.iter().filter(|(name, _)| !given.buildopts.now(cx).contains(name));
    lacking.map(|(name, value)| format!("{name}{value}")).collect::<Vec<_>>().join(" ")
}

fn build_bzip2(given: &Parameters, cx: &Context) -> Actions {
    make::build_with(given, cx, &compiler_settings(given, cx))
}

fn install_bzip2(given: &Parameters, cx: &Context) -> Actions {
    let (before, after) = (given.preinstallopts.now(cx), given.installopts.now(cx));
    let mut actions =
        vec![command(&[before, "make install", after, &format!("PREFIX={}", cx.prefix)]).into()];
    if given.with_shared_libs != Some(false) {
        let (before, after) = (given.prebuildopts.now(cx), given.buildopts.now(cx));
        let shared =
            command(&[before, "make -f Makefile-libbz2_so", after, &compiler_settings(given, cx)]);
        let lib = format!("{}/lib", cx.staged_prefix());
        actions.extend([
            shared.into(),
            Action::Copy { pattern: "libbz2.so.*".into(), into: lib.clone() },
        ]);
        for name in ["libbz2.so".into(), format!("libbz2.so.{}", cx.release().0)] {
            actions.push(Action::Link {
                path: format!("{lib}/{name}"),
                target: format!("libbz2.so.{}", cx.version),
            });
        }
    }
    Ok(actions)
}

impl Easyblock for Eigen {
    steps!(
        configure = configure_eigen,
        build = make::build,
        test = cmake::test,
        install = make::install
    );

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let headers =
            ["Core", "Dense", "Eigen", "Sparse"].map(|name| format!("include/Eigen/{name}"));
        let others = [
            "include/signature_of_eigen3_matrix_library",
            "share/pkgconfig/eigen3.pc",
            "share/eigen3/cmake/Eigen3Config.cmake",
        ];
        headers.iter().map(String::as_str).chain(others).map(Check::file).collect()
    }
}

fn configure_eigen(given: &Parameters, cx: &Context) -> Actions {
    if cx.release() < (3, 3) {
        return Err("Eigen before 3.3, which is not installed with CMake".into());
    }
    // As a PATH, CMake would anchor the relative include folder in the build folder.
    let retype = Run::new("sed")
        .args(["-i", r#"s/CACHE PATH \("The directory relative to CMAKE\)/CACHE STRING \1/"#]);
    let configure = cmake::configure_with(given, cx, "", "-DINCLUDE_INSTALL_DIR=include")?;
    Ok([vec![retype.arg("CMakeLists.txt").into()], configure].concat())
}
