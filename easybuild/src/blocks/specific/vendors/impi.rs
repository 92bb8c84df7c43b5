//! Intel MPI.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit, Run};

use super::oneapi::{self, as_oneapi_product};
use crate::blocks::{block, each, files, searched, searched_instead, then, when};

/// Fortran modules fit only the compiler that made them, so Intel ships their sources.
const F08_BINDINGS: &str = r#"export -n MPI; mkdir bindings && cd bindings
tar -xzf "$MPI/opt/mpi/binding/intel-mpi-binding-kit.tar.gz"
compiler=${F90:-gfortran}
cd f08 && make MPI_INST="$MPI" F90="$compiler" NAME="$compiler"
mkdir -p "$MPI/include/mpi/originals" && cp "$MPI"/include/mpi/*.mod "$MPI/include/mpi/originals"
cp "include/$compiler"/*.mod "$MPI/include/mpi""#;

block!(IntelMpi {
    ofi_internal: bool = true,
    rebuild_f08_bindings: bool = false,
    set_mpi_wrappers_compiler: bool = false,
});

fn inside(folders: &str) -> String {
    each("mpi/latest/", folders, "")
}

fn libraries(cx: &Context) -> &'static str {
    if cx.release() < (2021, 11) {
        "lib lib/release"
    } else {
        "lib"
    }
}

impl Easyblock for IntelMpi {
    as_oneapi_product!();

    fn install(&self, cx: &Context) -> Actions {
        let bindings = Run::shell(F08_BINDINGS).env("MPI", format!("{}/mpi/latest", cx.prefix));
        then(
            oneapi::install(&self.given, cx),
            self.rebuild_f08_bindings.then(|| bindings.into()),
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let folder = libraries(cx).rsplit(' ').next().unwrap_or_default();
        let of_intel_mpi =
            format!("bin/mpiicc bin/mpiifort include/mpi.h include/mpif.h {folder}/libmpi.so");
        [files(&inside(&of_intel_mpi)), vec![Check::mpi()]].concat()
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let manuals = if cx.release() < (2021, 11) {
            "man"
        } else {
            "share/man"
        };
        let mut edits = [
            searched_instead("PATH", &inside("bin libfabric/bin")),
            searched_instead(
                "LD_LIBRARY_PATH LIBRARY_PATH",
                &inside(&format!("{} libfabric/lib", libraries(cx))),
            ),
            searched_instead("CPATH", &inside("include")),
            searched_instead("MANPATH", &inside(manuals)),
            searched(
                "FI_PROVIDER_PATH",
                &inside(when(self.ofi_internal, "libfabric/lib/prov")),
            ),
            vec![ModuleEdit::locate("I_MPI_ROOT", "mpi/latest")],
        ]
        .concat();
        // Its provider for UCX would otherwise ask for transports that only some networks have.
        edits.extend(cx.loads("UCX").then(|| ModuleEdit::set("UCX_TLS", "all")));
        let compilers = ["CC", "CXX", "F77", "F90", "FC"]
            .into_iter()
            .filter(|_| self.set_mpi_wrappers_compiler);
        edits.extend(
            compilers.map(|name| ModuleEdit::set(&format!("I_MPI_{name}"), cx.variable(name))),
        );
        edits
    }
}
