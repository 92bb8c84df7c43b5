//! FFTW's interfaces over MKL, which MKL ships as sources.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock};

use crate::blocks::toolchain::Compilers;
use crate::blocks::{block, each, files, joined, script, steps, when};

block!(MklFftw);

/// As MKL's makefiles name them.
fn compilers(cx: &Context) -> &'static str {
    if Compilers::of(cx) == Compilers::Intel {
        "intel"
    } else {
        "gnu"
    }
}

fn has_mpi(cx: &Context) -> bool {
    !cx.variable("MPICC").is_empty()
}

/// `mkl` is its `MKLROOT`. The makefiles write beside themselves, so they run in a copy.
pub(super) fn build(cx: &Context, mkl: &str, into: &str) -> Vec<Action> {
    let mpi = match () {
        _ if cx.loads("IMPI") => "",
        _ if cx.loads("OPENMPI") => "mpi=openmpi",
        _ => "mpi=mpich2",
    };
    let distributed = when(has_mpi(cx), "fftw2x_cdft fftw3x_cdft").split_whitespace();
    let mut runs = Vec::new();
    for name in ["fftw2xc", "fftw2xf", "fftw3xc", "fftw3xf"]
        .into_iter()
        .chain(distributed)
    {
        let is_distributed = name.ends_with("cdft");
        let widths: &[&str] = if is_distributed {
            &["interface=lp64", "interface=ilp64"]
        } else {
            &[""]
        };
        let precisions: &[&str] = if name.starts_with("fftw2") {
            &["PRECISION=MKL_DOUBLE", "PRECISION=MKL_SINGLE"]
        } else {
            &[""]
        };
        let kinds = Vec::from_iter(
            widths
                .iter()
                .flat_map(|width| precisions.iter().map(move |precision| (width, precision))),
        );
        for (flags, (width, precision)) in ["''", "-fPIC"]
            .iter()
            .flat_map(|flags| kinds.iter().map(move |kind| (flags, kind)))
        {
            let place = when(
                name.starts_with("fftw3") && !is_distributed,
                "install_to=$INSTALL_DIR",
            );
            let settings = joined(&[place, when(is_distributed, mpi), width, precision]);
            runs.push(format!(
                "build {name} {flags} compiler={} {settings}",
                compilers(cx)
            ));
        }
    }
    let version = if cx.name == "imkl" {
        cx.release().0
    } else {
        cx.version_of("IMKL").0
    };
    let inner = when(version >= 2024, "/share/mkl");
    let steps = format!(
        r#"export MKLROOT={mkl} INSTALL_DIR=$PWD/made
mkdir -p {into} mirror{inner}; cp -RL "$MKLROOT{inner}/interfaces" mirror{inner}; chmod -R u+w mirror
ln -sfn "$MKLROOT/include" "$MKLROOT/lib" mirror
build() {{
  mkdir made
  (cd "mirror{inner}/interfaces/$1" && SPEC_OPT=$2 COPTS=$2 CFLAGS=$2 make -f makefile libintel64 "${{@:3}}")
  for file in made/*.a; do mv "$file" "{into}/$(basename "$file" .a)${{2:+_pic}}.a"; done
  rm -r made
}}
{}"#,
        runs.join("\n")
    );
    vec![Action::Enter(cx.build_dir.clone()), script(steps)]
}

pub(super) fn libraries(cx: &Context) -> String {
    let plain = each(
        "libfftw",
        "2xc_double 2xf_single 3xc 3xf",
        &format!("_{}", compilers(cx)),
    );
    let all = joined(&[
        &plain,
        when(has_mpi(cx), "libfftw3x_cdft_lp64 libfftw3x_cdft_ilp64"),
    ]);
    joined(&[&each("", &all, ".a"), &each("", &all, "_pic.a")])
}

impl Easyblock for MklFftw {
    steps!();

    fn install(&self, cx: &Context) -> Actions {
        Ok(build(
            cx,
            r#""${MKLROOT:?the build loads no MKL}""#,
            &format!("{}/lib", cx.prefix),
        ))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        files(&each("lib/", &libraries(cx), ""))
    }
}
