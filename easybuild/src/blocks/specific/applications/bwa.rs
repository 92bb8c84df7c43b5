//! BWA, whose Makefile has no target that installs.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::{block, copies, files, make, since, steps};

block!(Bwa);

impl Easyblock for Bwa {
    steps!(test = make::test);

    fn build(&self, cx: &Context) -> Actions {
        since(cx, (0, 7))?;
        make::build_with(
            &self.given,
            cx,
            &make::from_environment(&self.given, cx, "CC CFLAGS"),
        )
    }

    fn install(&self, cx: &Context) -> Actions {
        let places = [
            ("bwa qualfa2fq.pl xa2multi.pl", "bin"),
            ("*.h", "include/bwa"),
            ("libbwa.a", "lib"),
            ("bwa.1", "man/man1"),
        ];
        Ok(places
            .map(|(patterns, folder)| copies(cx, patterns, folder))
            .concat())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let runs = Check::prints("command.bwa", "bwa || true", "index sequences");
        [files("bin/bwa bin/xa2multi.pl lib/libbwa.a"), vec![runs]].concat()
    }
}
