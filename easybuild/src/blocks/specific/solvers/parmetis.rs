//! ParMETIS, with the METIS that it brings.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Evidence};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::Compilers;
use crate::blocks::{alias, block, command, copies, files, make, since, steps, then};

block!(ParMetis);

impl Easyblock for ParMetis {
    steps!(build = make::build);

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (4, 0))?;
        let flags = Flags::new(&self.given, cx)
            .and("-DMETIS_PATH=../metis -DGKLIB_PATH=../metis/GKlib")
            .define("OPENMP", Compilers::of(cx).openmp_flag())
            .when(
                cx.has_toolchain_option("usempi"),
                r#"-DCMAKE_C_COMPILER="$MPICC""#,
            )
            .when(cx.has_toolchain_option("pic"), "-DCMAKE_C_FLAGS=-fPIC")
            .define("CMAKE_INSTALL_PREFIX", &cx.prefix);
        let before = self.given.preconfigopts.now(cx);
        let opts = self.given.configopts.now(cx);
        Ok(vec![
            Action::Enter("build".into()),
            command(&[before, "cmake ..", opts, &flags]).into(),
        ])
    }

    /// Its users seek the libraries and the headers in `Lib`, as in its source tree.
    fn install(&self, cx: &Context) -> Actions {
        let mut more = [
            copies(cx, "libmetis/libmetis.a", "lib"),
            copies(cx, "metis/include/metis.h", "include"),
        ]
        .concat();
        more.push(alias(cx, "", "Lib", "lib"));
        more.extend(
            ["metis.h", "parmetis.h"]
                .map(|name| alias(cx, "lib", name, &format!("../include/{name}"))),
        );
        then(make::install(&self.given, cx), more)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let library = Check::any_of(
            Evidence::File,
            &["lib/libparmetis.a".into(), "lib/libparmetis.so".into()],
        );
        [
            files("include/metis.h include/parmetis.h lib/libmetis.a"),
            vec![library],
        ]
        .concat()
    }
}
