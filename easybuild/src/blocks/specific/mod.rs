//! Blocks for single packages: each is a generic one plus its differences.
//!
//! An easyconfig that names no block gets the one here that EasyBuild names after its package.

mod binutils;
mod blas;
mod fftw;
mod gcc;
mod interpreters;
mod libraries;
mod numerics;
mod openblas;
mod openssl;
mod tools;

use rbuild_easyblocks::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    registry
        .with::<binutils::Binutils>("eb.EB_binutils")
        .with::<blas::Blis>("eb.EB_BLIS")
        .with::<blas::FlexiBlas>("eb.EB_FlexiBLAS")
        .with::<openblas::OpenBlas>("eb.EB_OpenBLAS")
        .with::<blas::ScaLapack>("eb.EB_ScaLAPACK")
        .with::<fftw::Fftw>("eb.EB_FFTW")
        .with::<fftw::FftwMpi>("eb.EB_FFTW_period_MPI")
        .with::<gcc::Gcc>("eb.EB_GCC")
        .with::<interpreters::Perl>("eb.EB_Perl")
        .with::<interpreters::Python>("eb.EB_Python")
        .with::<interpreters::ReadLine>("eb.EB_Term_colon__colon_ReadLine_colon__colon_Gnu")
        .with::<libraries::Bzip2>("eb.EB_bzip2")
        .with::<libraries::Db>("eb.EB_DB")
        .with::<libraries::Eigen>("eb.EB_Eigen")
        .with::<libraries::Freetype>("eb.EB_freetype")
        .with::<libraries::Hdf5>("eb.EB_HDF5")
        .with::<libraries::Libxml2>("eb.EB_libxml2")
        .with::<numerics::Numexpr>("eb.EB_numexpr")
        .with::<numerics::Numpy>("eb.EB_numpy")
        .with::<numerics::Pybind11>("eb.EB_pybind11")
        .with::<numerics::Scipy>("eb.EB_scipy")
        .with::<rbuild_easyblocks::OpenMpi<super::make::ConfigureMake>>("eb.EB_OpenMPI")
        .with::<openssl::Cryptography>("eb.EB_cryptography")
        .with::<openssl::OpenSsl>("eb.EB_OpenSSL")
        .with::<openssl::Wrapper>("eb.EB_OpenSSL_wrapper")
        .with::<tools::CMake>("eb.EB_CMake")
        .with::<tools::Flex>("eb.EB_flex")
        .with::<tools::Rust>("eb.EB_Rust")
}
