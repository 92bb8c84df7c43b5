//! R packages whose own configure needs a hint.

use std::marker::PhantomData;

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blocks::r_package::RPackage;

pub(super) trait Hint: Send + Sync {
    /// For `R CMD INSTALL`.
    const FLAGS: &str = "";

    fn variable(_: &Context) -> Option<(String, String)> {
        None
    }

    fn module_edit(_: &Context) -> Option<ModuleEdit> {
        None
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent, bound = "")]
#[schemars(inline, bound = "", rename = "Hinted")]
pub(super) struct Hinted<H> {
    package: RPackage,
    #[serde(skip)]
    hint: PhantomData<H>,
}

impl<H: Hint> Easyblock for Hinted<H> {
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        self.package
            .environment(cx)
            .into_iter()
            .chain(H::variable(cx))
            .collect()
    }

    fn metadata_files(&self, cx: &Context) -> &[&str] {
        self.package.metadata_files(cx)
    }

    fn install(&self, cx: &Context) -> Actions {
        self.package.install_with(cx, H::FLAGS)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        self.package.sanity(cx)
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        self.package
            .module(cx)
            .into_iter()
            .chain(H::module_edit(cx))
            .collect()
    }
}

pub(super) struct Xml;

impl Hint for Xml {
    /// Its configure looks for zlib with `LIBS` alone.
    fn variable(cx: &Context) -> Option<(String, String)> {
        Some((
            "LIBS".into(),
            format!("{} -L{}/lib", cx.variable("LIBS"), cx.root_of("ZLIB")?),
        ))
    }
}

pub(super) struct Rserve;

impl Hint for Rserve {
    const FLAGS: &str = r#"--configure-vars='LIBS="$LIBS -lpthread"'"#;
}

pub(super) struct Reticulate;

impl Hint for Reticulate {
    /// Otherwise it offers to download a Python of its own.
    fn module_edit(cx: &Context) -> Option<ModuleEdit> {
        let value = format!("{}/bin/python", cx.root_of("PYTHON")?);
        Some(ModuleEdit::Set {
            variable: "RETICULATE_PYTHON".into(),
            value,
        })
    }
}

pub(super) struct Rmpi;

impl Hint for Rmpi {
    /// A plan does not know what a site's toolchain module loads, so the shell decides.
    const FLAGS: &str = concat!(
        r#"--configure-args="--with-Rmpi-include=$MPI_INC_DIR --with-Rmpi-libpath=$MPI_LIB_DIR "#,
        "--with-mpi=${EBROOTOPENMPI:-${EBROOTIMPI:-${EBROOTMPICH:-$EBROOTMVAPICH2}}} --with-Rmpi-type=",
        r#"$(if [ "$EBROOTOPENMPI" ]; then echo OPENMPI; elif [ "$EBROOTIMPI" ]; then echo INTELMPI; else echo MPICH; fi)""#,
    );
}
