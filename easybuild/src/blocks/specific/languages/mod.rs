//! Languages, the tools that bind them, and Python packages that need help.

mod interpreters;
mod lua;
mod netcdf4_python;
mod numerics;
mod pytorch;
mod r;
mod r_extensions;
mod swig;
mod sympy;
mod tkinter;
mod torchvision;

use r_extensions::{Hinted, Reticulate, Rmpi, Rserve, Xml};
use rbuild_easyblocks::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    registry
        .with::<lua::Lua>("eb.EB_Lua")
        .with::<netcdf4_python::NetCdf4Python>("eb.EB_netcdf4_minus_python")
        .with::<pytorch::PyTorch>("eb.EB_PyTorch")
        .with::<r::R>("eb.EB_R")
        .with::<Hinted<Reticulate>>("eb.EB_reticulate")
        .with::<Hinted<Rmpi>>("eb.EB_Rmpi")
        .with::<Hinted<Rserve>>("eb.EB_Rserve")
        .with::<Hinted<Xml>>("eb.EB_XML")
        .with::<swig::Swig>("eb.EB_SWIG")
        .with::<sympy::Sympy>("eb.EB_sympy")
        .with::<tkinter::Tkinter>("eb.EB_Tkinter")
        .with::<torchvision::TorchVision>("eb.EB_torchvision")
        .with::<interpreters::Perl>("eb.EB_Perl")
        .with::<interpreters::Python>("eb.EB_Python")
        .with::<interpreters::ReadLine>("eb.EB_Term_colon__colon_ReadLine_colon__colon_Gnu")
        .with::<numerics::Numexpr>("eb.EB_numexpr")
        .with::<numerics::Numpy>("eb.EB_numpy")
        .with::<numerics::Pybind11>("eb.EB_pybind11")
        .with::<numerics::Scipy>("eb.EB_scipy")
}
