//! MPICH.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::flags::Flags;
use crate::blocks::{block, files, make, since, when};

/// Its compiler wrappers would pass these on to every program. Under `MPICHLIB_` they are its own.
const OWN_FLAGS: &str = r#"for name in CFLAGS CPPFLAGS CXXFLAGS FCFLAGS FFLAGS LDFLAGS LIBS; do export "MPICHLIB_$name=${!name}"; unset "$name"; done; unset F90 F90FLAGS;"#;

block!(Mpich {
    debug: bool = false,
    device: String = "ch4".into(),
    mpi_abi: bool = false
});

impl Easyblock for Mpich {
    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (4, 0))?;
        let checking = match self.debug {
            true => "--enable-error-checking=all --enable-timing=runtime --enable-debuginfo",
            false => "--enable-error-checking=no --enable-timing=none",
        };
        let flags = Flags::new(&self.given, cx)
            .and(checking)
            .with_root("UCX", "--with-ucx={}")
            .with_root_or("HWLOC", "--with-hwloc={}", "--without-hwloc")
            .with_root("CUDA", "--with-cuda={}")
            .when(self.mpi_abi, "--enable-mpi-abi")
            .and("--enable-shared --enable-static --enable-fortran=all --enable-cxx")
            .and(format!(
                "--with-device={}{}",
                self.device,
                when(cx.loads("UCX") && !self.device.contains(':'), ":ucx")
            ));
        after(OWN_FLAGS, make::configure_with(&self.given, cx, &flags))
    }

    fn build(&self, cx: &Context) -> Actions {
        after(OWN_FLAGS, make::build(&self.given, cx))
    }

    fn test(&self, cx: &Context) -> Actions {
        after(OWN_FLAGS, make::test(&self.given, cx))
    }

    fn install(&self, cx: &Context) -> Actions {
        after(OWN_FLAGS, make::install(&self.given, cx))
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let of_mpich = "bin/mpicc bin/mpicxx bin/mpif90 bin/mpiexec include/mpi.h lib/libmpi.so lib/libmpifort.so";
        [
            files(of_mpich),
            files(when(self.mpi_abi, "lib/libmpi_abi.so")),
            vec![Check::mpi()],
        ]
        .concat()
    }
}
