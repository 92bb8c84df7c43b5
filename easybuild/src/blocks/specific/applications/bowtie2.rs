//! Bowtie 2, whose Makefile has no target that installs all of it.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::{block, copies, each, files, make, since, steps};

block!(Bowtie2);

fn programs() -> String {
    let variants = each(
        "bowtie2-",
        "align-l align-s build build-l build-s inspect inspect-l inspect-s",
        "",
    );
    format!("bowtie2 {variants}")
}

impl Easyblock for Bowtie2 {
    steps!(test = make::test);

    fn build(&self, cx: &Context) -> Actions {
        since(cx, (2, 2))?;
        make::build_with(
            &self.given,
            cx,
            r#"CC="$CC" CPP="$CXX" CXX="$CXX" RELEASE_FLAGS="$CXXFLAGS""#,
        )
    }

    fn install(&self, cx: &Context) -> Actions {
        let beside = copies(
            cx,
            &format!("{} LICENSE MANUAL MANUAL.markdown NEWS", programs()),
            "bin",
        );
        Ok([beside, copies(cx, "doc example scripts", "")].concat())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files(&each("bin/", &programs(), ""))
    }
}
