//! Blocks for single packages: each is a generic one plus its differences.
//!
//! An easyconfig that names no block gets the one here that EasyBuild names after its package.

mod applications;
mod binutils;
mod blas;
mod boost;
mod fftw;
mod gcc;
mod graphics;
mod languages;
mod libraries;
mod llvm;
mod mpich;
mod netcdf;
mod openblas;
mod openssl;
mod score_p;
mod solvers;
mod tools;
mod vendors;

use rbuild_easyblocks::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    let groups = [
        applications::register,
        graphics::register,
        languages::register,
        solvers::register,
        vendors::register,
    ];
    groups
        .into_iter()
        .fold(registry, |registry, register| register(registry))
        .with::<boost::Boost>("eb.EB_Boost")
        .with::<llvm::Llvm>("eb.EB_LLVM")
        .with::<llvm::Llvm>("eb.EB_ROCm_minus_LLVM")
        .with::<mpich::Mpich>("eb.EB_MPICH")
        .with::<netcdf::NetCdf>("eb.EB_netCDF")
        .with::<netcdf::NetCdfFortran>("eb.EB_netCDF_minus_Fortran")
        .with::<score_p::ScoreP>("eb.EB_Score_minus_P")
        .with::<binutils::Binutils>("eb.EB_binutils")
        .with::<blas::Blis>("eb.EB_BLIS")
        .with::<blas::FlexiBlas>("eb.EB_FlexiBLAS")
        .with::<openblas::OpenBlas>("eb.EB_OpenBLAS")
        .with::<blas::ScaLapack>("eb.EB_ScaLAPACK")
        .with::<fftw::Fftw>("eb.EB_FFTW")
        .with::<fftw::FftwMpi>("eb.EB_FFTW_period_MPI")
        .with::<gcc::Gcc>("eb.EB_GCC")
        .with::<libraries::Bzip2>("eb.EB_bzip2")
        .with::<libraries::Db>("eb.EB_DB")
        .with::<libraries::Eigen>("eb.EB_Eigen")
        .with::<libraries::Freetype>("eb.EB_freetype")
        .with::<libraries::Hdf5>("eb.EB_HDF5")
        .with::<libraries::Libxml2>("eb.EB_libxml2")
        .with::<rbuild_easyblocks::OpenMpi<super::make::ConfigureMake>>("eb.EB_OpenMPI")
        .with::<openssl::Cryptography>("eb.EB_cryptography")
        .with::<openssl::OpenSsl>("eb.EB_OpenSSL")
        .with::<openssl::Wrapper>("eb.EB_OpenSSL_wrapper")
        .with::<tools::CMake>("eb.EB_CMake")
        .with::<tools::Flex>("eb.EB_flex")
        .with::<tools::Rust>("eb.EB_Rust")
}
