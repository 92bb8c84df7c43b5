//! Libraries that partition graphs and solve systems of equations.

mod armadillo;
mod elpa;
mod hypre;
mod metis;
mod mumps;
mod parmetis;
mod petsc;
mod scotch;
mod slepc;
mod suitesparse;
mod superlu;

use rbuild_easyblocks::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    registry
        .with::<armadillo::Armadillo>("eb.EB_Armadillo")
        .with::<elpa::Elpa>("eb.EB_ELPA")
        .with::<hypre::Hypre>("eb.EB_Hypre")
        .with::<metis::Metis>("eb.EB_METIS")
        .with::<mumps::Mumps>("eb.EB_MUMPS")
        .with::<parmetis::ParMetis>("eb.EB_ParMETIS")
        .with::<petsc::Petsc>("eb.EB_PETSc")
        .with::<scotch::Scotch>("eb.EB_SCOTCH")
        .with::<slepc::Slepc>("eb.EB_SLEPc")
        .with::<suitesparse::SuiteSparse>("eb.EB_SuiteSparse")
        .with::<superlu::SuperLu>("eb.EB_SuperLU")
}
