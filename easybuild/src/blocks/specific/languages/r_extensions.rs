//! R packages whose own configure needs a hint.

use std::marker::PhantomData;

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit, word};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blocks::r_package::RPackage;

pub(super) trait Hint: Send + Sync {
    /// For `R CMD INSTALL`.
    fn flags(_: &Context) -> Result<String, String> {
        Ok(String::new())
    }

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
        self.package.environment(cx).into_iter().chain(H::variable(cx)).collect()
    }

    fn metadata_files(&self, cx: &Context) -> &[&str] {
        self.package.metadata_files(cx)
    }

    fn install(&self, cx: &Context) -> Actions {
        self.package.install_with(cx, &H::flags(cx)?)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        self.package.sanity(cx)
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        self.package.module(cx).into_iter().chain(H::module_edit(cx)).collect()
    }
}

pub(super) struct Xml;

impl Hint for Xml {
    /// Its configure looks for zlib with `LIBS` alone.
    fn variable(cx: &Context) -> Option<(String, String)> {
        Some(("LIBS".into(), format!("{} -L{}/lib", cx.variable("LIBS"), cx.root_of("zlib")?)))
    }
}

pub(super) struct Rserve;

impl Hint for Rserve {
    fn flags(_: &Context) -> Result<String, String> {
        Ok(r#"--configure-vars='LIBS="$LIBS -lpthread"'"#.into())
    }
}

pub(super) struct Reticulate;

impl Hint for Reticulate {
    /// Otherwise it offers to download a Python of its own.
    fn module_edit(cx: &Context) -> Option<ModuleEdit> {
        let value = format!("{}/bin/python", cx.root_of("Python")?);
        Some(ModuleEdit::Set { variable: "RETICULATE_PYTHON".into(), value })
    }
}

pub(super) struct Rmpi;

impl Hint for Rmpi {
    fn flags(cx: &Context) -> Result<String, String> {
        let kinds = [
            ("OpenMPI", "OPENMPI"),
            ("impi", "INTELMPI"),
            ("MPICH", "MPICH"),
            ("MVAPICH2", "MPICH"),
        ];
        let found = kinds.into_iter().find_map(|(name, kind)| Some((cx.root_of(name)?, kind)));
        let (root, kind) =
            found.ok_or("Rmpi needs a toolchain with Open MPI, Intel MPI or MPICH")?;
        let (headers, libraries) = (cx.variable("MPI_INC_DIR"), cx.variable("MPI_LIB_DIR"));
        let places = format!(
            "--with-Rmpi-include={headers} --with-Rmpi-libpath={libraries} --with-mpi={root}"
        );
        Ok(word(&format!("--configure-args={places} --with-Rmpi-type={kind}")))
    }
}
