//! SWIG. It writes bindings for every language, and seeks their interpreters only for its tests.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::flags::Flags;
use crate::blocks::{block, each, files, make, steps};

const LANGUAGES: &str =
    "r lua csharp go ocaml php ruby mzscheme guile java octave perl5 python3 tcl";

block!(Swig);

impl Easyblock for Swig {
    steps!(make::{build, test, install});

    fn configure(&self, cx: &Context) -> Actions {
        let flags = Flags::new(&self.given, cx)
            .and(each("--without-", LANGUAGES, ""))
            .with_root_or("PYTHON", "--with-python={}/bin/python", "--without-python");
        make::configure_with(&self.given, cx, &flags)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let wraps = "# swig wraps a function\nprintf '%%module m\\nint f(int);\\n' > m.i; swig -python m.i; grep -q 'def f' m.py";
        [
            files("bin/swig bin/ccache-swig"),
            vec![Check::command(wraps)],
        ]
        .concat()
    }
}
