//! Scotch and PT-Scotch, with their interfaces for MUMPS.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock};

use crate::blocks::toolchain::Compilers;
use crate::blocks::{block, command, copies, each, edit, files, joined, script, since, then, when};

block!(Scotch {
    threadedmpi: bool = false
});

impl Easyblock for Scotch {
    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (6, 0))?;
        let ending = when(Compilers::of(cx) == Compilers::Intel, ".icc");
        Ok(vec![
            Action::Enter("src".into()),
            script(format!(
                "cp Make.inc/Makefile.inc.x86-64_pc_linux2{ending} Makefile.inc"
            )),
            edit(
                "Makefile.inc",
                r"s|^LDFLAGS\s*=(.*)|LDFLAGS = -L$(EBROOTZLIB)/lib \1 -lpthread|",
            ),
        ])
    }

    fn build(&self, cx: &Context) -> Actions {
        let flags = joined(&[
            "-fPIC -O3 -DCOMMON_FILE_COMPRESS_GZ -DCOMMON_PTHREAD -DCOMMON_RANDOM_FIXED_SEED -DSCOTCH_RENAME",
            if Compilers::of(cx) == Compilers::Intel {
                "-restrict -DIDXSIZE64"
            } else {
                "-Drestrict=__restrict"
            },
            when(cx.has_toolchain_option("i8"), "-DINTSIZE64"),
            when(self.threadedmpi, "-DSCOTCH_PTHREAD"),
        ]);
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        let make = format!(r#"make CCS="$CC" CCP="$MPICC" CCD="$MPICC" CFLAGS='{flags}'"#);
        Ok(["scotch", "ptscotch", "esmumps", "ptesmumps"]
            .map(|target| command(&[before, &make, target, opts]).into())
            .into())
    }

    /// Its headers under METIS's names would hide the real ones.
    fn install(&self, cx: &Context) -> Actions {
        let finish = format!(
            r#"cd {}; rm -f include/metis.h include/parmetis.h; members=$(cd lib && echo *); printf %s "GROUP ($members)" > lib/libscotch_group.a"#,
            cx.prefix
        );
        then(
            Ok(copies(cx, "../bin ../include ../lib ../man", "")),
            [script(finish)],
        )
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let libraries = each(
            "lib/lib",
            "esmumps ptesmumps ptscotch ptscotcherr scotch scotcherr",
            ".a",
        );
        let of_scotch = files(&format!(
            "bin/gpart bin/dgpart include/scotch.h include/ptscotch.h {libraries}"
        ));
        [of_scotch, vec![Check::command("acpl -V")]].concat()
    }
}
