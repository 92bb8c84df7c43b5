//! The weather model WRF, which is built in its prefix.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, Jobs, ModuleEdit, Run};

use crate::blocks::toolchain::{Compilers, OVERSUBSCRIBE};
use crate::blocks::{
    block, command, each, files, forward, joined, nothing, only, script, searched, since, then,
    variables,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// Its configure asks for the number of an entry in its menu, and for the nesting, where the default serves.
const CHOOSE: &str = r#"export -n CONFIGURE COMPILERS KIND
number=$(echo -1 | bash -c "$CONFIGURE" | grep -F "$COMPILERS" | grep -oE "[0-9]+\. +\(${KIND/+/[+]}\)" | sed -n '1s/\..*//p')
[ -n "$number" ] || { echo "error: the menu of configure has no $KIND for $COMPILERS"; exit 1; }
printf '%s\n\n' "$number" | bash -c "$CONFIGURE"
sed -i -E "s#^((SCC|CCOMP)\s*=).*#\1 $CC#; s|^(SFC\s*=).*|\1 $F90|; s|^(DM_FC\s*=).*|\1 $MPIF90|; s|^(DM_CC\s*=).*|\1 $MPICC -DMPI2_SUPPORT|; s|/lib/cpp|cpp|" configure.wrf"#;

const USE_TOOLCHAIN_FLAGS: &str = r#"sed -i -E "/^FCOPTIM/s|\s-O3(\s.*)?$| $FFLAGS\1|; /^CFLAGS_LOCAL/s|\s-O3(\s.*)?$| $CFLAGS\1|" configure.wrf"#;

/// The idealized cases that need no input from elsewhere.
const RUN_CASES: &str = r#"export -n SIMULATE SKIPPED; ulimit -s unlimited
for case in test/em_*; do
  case ${case#*/} in *_real | em_esmf_exp | em_scm_xy | em_fire | $SKIPPED) continue ;; esac
  tcsh ./compile -j "${RBUILD_JOBS#-j}" "${case#*/}"
  (cd run && bash -c "$SIMULATE" && grep 'SUCCESS COMPLETE WRF' rsl.error.0000)
  rm -f run/{wrfinput_,wrfout_,namelist.output,rsl.}*
done"#;

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Parallelism {
    Serial,
    Smpar,
    Dmpar,
    #[serde(rename = "dm+sm")]
    Both,
}

block!(Wrf { buildtype: Option<Parallelism> = None, rewriteopts: bool = true });

fn top(cx: &Context) -> String {
    format!(
        "WRF{}{}",
        if cx.patch_release() >= (4, 5, 1) {
            "V"
        } else {
            "-"
        },
        cx.version
    )
}

fn netcdf(cx: &Context) -> Vec<(String, String)> {
    let [c, fortran] =
        ["NETCDF", "NETCDFMINFORTRAN"].map(|name| cx.root_of(name).unwrap_or_default());
    match cx.patch_release() >= (4, 5, 2) {
        true => variables([("NETCDF", fortran), ("NETCDF_C", c), ("NETCDFF", fortran)]),
        false => variables([("NETCDF", c), ("NETCDFF", fortran)]),
    }
}

/// Its script `compile` is for csh, which hosts seldom have.
fn shell(cx: &Context) -> &'static str {
    if cx.loads("TCSH") { "tcsh " } else { "" }
}

impl Easyblock for Wrf {
    forward!(install = nothing);

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let inside = |name, folder| {
            cx.root_of(name)
                .map(|root| format!("{root}{folder}"))
                .unwrap_or_default()
        };
        let of_libraries = variables([
            ("HDF5", &inside("HDF5", "")),
            ("PNETCDF", &inside("PNETCDF", "")),
            ("JASPERINC", &inside("JASPER", "/include")),
            ("JASPERLIB", &inside("JASPER", "/lib")),
            ("WRFIO_NCD_LARGE_FILE_SUPPORT", "1"),
        ]);
        [netcdf(cx), of_libraries].concat()
    }

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (4, 0))?;
        let kind = match self.buildtype.ok_or("WRF without a `buildtype`")? {
            Parallelism::Serial => "serial",
            Parallelism::Smpar => "smpar",
            Parallelism::Dmpar => "dmpar",
            Parallelism::Both => "dm+sm",
        };
        let compilers = match (Compilers::of(cx), cx.variable("F90")) {
            (Compilers::Gcc, _) => "GNU (gfortran/gcc)",
            (Compilers::Intel, "ifx") => "INTEL (ifx/icx)",
            (Compilers::Intel, _) => "INTEL (ifort/icc)",
            _ => return Err("WRF with other compilers than GCC's or Intel's".into()),
        };
        let configure = joined(&[
            r#"[ ! -e "$HDF5/bin/h5pcc" ] || export PHDF5=$HDF5;"#,
            self.given.preconfigopts.now(cx),
            "./configure",
            self.given.configopts.now(cx),
        ]);
        let choose = Run::shell(CHOOSE)
            .env("CONFIGURE", configure)
            .env("COMPILERS", compilers)
            .env("KIND", kind);
        then(
            only(choose),
            self.rewriteopts.then(|| script(USE_TOOLCHAIN_FLAGS)),
        )
    }

    fn build(&self, cx: &Context) -> Actions {
        let compile = |target| {
            command(&[
                &format!("{}./compile -j ${{RBUILD_JOBS#-j}}", shell(cx)),
                target,
            ])
            .jobs(Jobs::Variable)
        };
        Ok(["wrf", "em_real", "em_b_wave"]
            .map(compile)
            .map(Action::Run)
            .into())
    }

    fn test(&self, cx: &Context) -> Actions {
        let before = &self.given.pretestopts;
        let (simulate, skipped) = match self.buildtype {
            Some(Parallelism::Dmpar | Parallelism::Both) => (
                format!(
                    "{OVERSUBSCRIBE} {before} {} ./ideal.exe && {before} {} ./wrf.exe",
                    cx.launch(1),
                    cx.launch(2)
                ),
                "*2d_*",
            ),
            _ => (
                format!("{before} ./ideal.exe && {before} ./wrf.exe > rsl.error.0000 2>&1"),
                "",
            ),
        };
        let run = Run::shell(RUN_CASES.replace("tcsh ", shell(cx)))
            .env("SIMULATE", simulate)
            .env("SKIPPED", skipped);
        if self.given.declines_tests() {
            Ok(Vec::new())
        } else {
            only(run.jobs(Jobs::Variable))
        }
    }

    /// `compile` ends with status 0 whatever has failed.
    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let built = each(
            &format!("{}/main/", top(cx)),
            "libwrflib.a wrf.exe ideal.exe real.exe ndown.exe tc.exe",
            "",
        );
        files(&built).into_iter().map(Check::essential).collect()
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let of_netcdf = netcdf(cx)
            .into_iter()
            .map(|(name, value)| ModuleEdit::set(&name, &value));
        searched("PATH LD_LIBRARY_PATH", &format!("{}/main", top(cx)))
            .into_iter()
            .chain(of_netcdf)
            .collect()
    }
}
