//! The Linpack benchmark.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::toolchain::{Compilers, OVERSUBSCRIBE};
use crate::blocks::{block, command, copies, files, only, script, when};

const SETTINGS: &str = r#"CC="$MPICC" MPICC="$MPICC" LINKER="$MPICC" LAlib="$LIBLAPACK_MT" HPL_OPTS="$CPPFLAGS" LINKFLAGS="$CFLAGS $LDFLAGS $LIBS" CCFLAGS='$(HPL_DEFS) '"$CFLAGS""#;

block!(Hpl);

impl Easyblock for Hpl {
    fn configure(&self, _: &Context) -> Actions {
        Ok(vec![script(
            "(cd setup && bash make_generic); ln -sf setup/Make.UNKNOWN .",
        )])
    }

    /// Its rules make the folders that the next ones need, in no stated order.
    fn build(&self, cx: &Context) -> Actions {
        only(command(&[
            self.given.prebuildopts.now(cx),
            "make",
            self.given.buildopts.now(cx),
            &format!("TOPdir={} {SETTINGS}", cx.source_dir),
            // Optimized, its probe of the arithmetic never ends.
            when(
                Compilers::of(cx) == Compilers::Intel,
                "CCNOOPT='$(HPL_DEFS) -O0'",
            ),
        ]))
    }

    /// Its sample input needs four ranks.
    fn test(&self, cx: &Context) -> Actions {
        Ok(vec![script(format!(
            "{OVERSUBSCRIBE} cd bin/UNKNOWN; {} ./xhpl | tee results; grep -q ' [1-9][0-9]* tests completed and passed' results; grep -q ' 0 tests completed and failed' results",
            cx.launch(4)
        ))])
    }

    fn install(&self, cx: &Context) -> Actions {
        Ok(copies(cx, "bin/UNKNOWN/xhpl bin/UNKNOWN/HPL.dat", "bin"))
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("bin/xhpl")
    }
}
