//! MUMPS, which takes all its settings as arguments of make.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Run};

use crate::blocks::toolchain::Compilers;
use crate::blocks::{block, copies, each, files, joined, make, only, since, steps, when};

block!(Mumps);

fn is_parallel(cx: &Context) -> bool {
    cx.has_toolchain_option("usempi")
}

/// Each value is text for double quotes.
fn settings(cx: &Context) -> Vec<(&'static str, String)> {
    let (metis, libraries, ordering) = match cx.loads("PARMETIS") {
        true => ("$EBROOTPARMETIS", "-lparmetis -lmetis", "-Dparmetis"),
        false => ("$EBROOTMETIS", "-lmetis", "-Dmetis"),
    };
    let compilers = Compilers::of(cx);
    let is_intel = compilers == Compilers::Intel;
    let threads = when(cx.has_toolchain_option("openmp"), compilers.openmp_flag());
    let own_mpi = format!(
        "-L$LAPACK_LIB_DIR $LIBLAPACK -L{}/libseq -lmpiseq",
        cx.source_dir
    );
    let either = |parallel: &str, serial: &str| {
        String::from(if is_parallel(cx) { parallel } else { serial })
    };
    let distributed = either("-L$SCALAPACK_LIB_DIR $LIBSCALAPACK", "");
    let scotch = either("-lptesmumps -lptscotch -lptscotcherr ", "");
    vec![
        ("SCOTCHDIR", "$EBROOTSCOTCH".into()),
        ("ISCOTCH", "-I$EBROOTSCOTCH/include".into()),
        (
            "LSCOTCH",
            format!("-L$EBROOTSCOTCH/lib {scotch}-lesmumps -lscotch -lscotcherr"),
        ),
        ("LMETISDIR", metis.into()),
        ("IMETIS", format!("-I{metis}/include")),
        ("LMETIS", format!("-L{metis}/lib {libraries}")),
        (
            "ORDERINGSF",
            format!("-Dpord {} {ordering}", either("-Dptscotch", "-Dscotch")),
        ),
        ("CC", either("$MPICC", "$CC")),
        ("FC", either("$MPIF77", "$F77")),
        ("FL", either("$MPIF77", "$F77")),
        ("SCALAP", distributed.clone()),
        ("LIBPAR", distributed),
        ("INCPAR", String::new()),
        ("INCSEQ", either("", &format!("-I{}/libseq", cx.source_dir))),
        ("LIBSEQ", either("", &own_mpi)),
        ("LIBBLAS", "-L$BLAS_LIB_DIR $LIBBLAS".into()),
        ("LIBOTHERS", "$LIBS".into()),
        ("OPTC", "$CFLAGS".into()),
        (
            "OPTF",
            joined(&[
                "$FFLAGS -DALLOW_NON_INIT",
                when(is_intel, "-Dintel_ -nofor-main"),
            ]),
        ),
        (
            "OPTL",
            joined(&[
                "$LDFLAGS",
                threads,
                when(is_intel, "-nofor-main"),
                &either("", &own_mpi),
            ]),
        ),
    ]
}

impl Easyblock for Mumps {
    steps!(test = make::test);

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (5, 0))?;
        let system = if Compilers::of(cx) == Compilers::Intel {
            "INTEL"
        } else {
            "debian"
        };
        let kind = if is_parallel(cx) { "PAR" } else { "SEQ" };
        only(Run::new("cp").args([
            &format!("Make.inc/Makefile.{system}.{kind}"),
            "Makefile.inc",
        ]))
    }

    fn build(&self, cx: &Context) -> Actions {
        let all = settings(cx)
            .into_iter()
            .map(|(name, value)| format!(r#"{name}="{value}""#));
        make::build_with(&self.given, cx, &Vec::from_iter(all).join(" "))
    }

    fn install(&self, cx: &Context) -> Actions {
        Ok([
            copies(cx, "include lib doc", ""),
            copies(cx, when(!is_parallel(cx), "libseq/libmpiseq.a"), "lib"),
        ]
        .concat())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let headers = each("include/", "c d s z", "mumps_c.h");
        let libraries = each("lib/lib", "c d s z", "mumps.a");
        files(&format!(
            "{headers} {libraries} lib/libmumps_common.a lib/libpord.a"
        ))
    }
}
