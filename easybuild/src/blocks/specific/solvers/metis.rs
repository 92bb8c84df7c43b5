//! METIS, whose Makefile drives CMake.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Evidence};

use crate::blocks::{block, command, edit, files, make, since, steps};

block!(Metis);

impl Easyblock for Metis {
    steps!(make::{build, test, install});

    /// CMake would drop the run paths of `LDFLAGS` at the install.
    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (5, 0))?;
        let before = self.given.preconfigopts.now(cx);
        let opts = self.given.configopts.now(cx);
        Ok(vec![
            edit("Makefile", r"s/^CONFIG_FLAGS\s*=/& -DCMAKE_SKIP_RPATH=ON/"),
            command(&[
                before,
                "make",
                opts,
                &format!("config prefix={}", cx.prefix),
            ])
            .into(),
        ])
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let library = Check::any_of(
            Evidence::File,
            &["lib/libmetis.a".into(), "lib/libmetis.so".into()],
        );
        [
            files("bin/gpmetis bin/mpmetis bin/ndmetis include/metis.h"),
            vec![library],
        ]
        .concat()
    }
}
