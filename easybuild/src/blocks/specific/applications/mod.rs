//! Simulation codes, benchmarks and tools for sequences.

mod bowtie2;
mod bwa;
mod cp2k;
mod espresso;
mod gromacs;
mod hpl;
mod lammps;
mod libint;
mod openfoam;
mod samtools;
mod wrf;

use rbuild_easyblocks::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    registry
        .with::<bowtie2::Bowtie2>("eb.EB_Bowtie2")
        .with::<bwa::Bwa>("eb.EB_BWA")
        .with::<cp2k::Cp2k>("eb.EB_CP2K")
        .with::<espresso::Espresso>("eb.EB_QuantumESPRESSO")
        .with::<gromacs::Gromacs>("eb.EB_GROMACS")
        .with::<hpl::Hpl>("eb.EB_HPL")
        .with::<lammps::Lammps>("eb.EB_LAMMPS")
        .with::<libint::Libint>("eb.EB_Libint")
        .with::<openfoam::OpenFoam>("eb.EB_OpenFOAM")
        .with::<samtools::SamTools>("eb.EB_SAMtools")
        .with::<wrf::Wrf>("eb.EB_WRF")
}
