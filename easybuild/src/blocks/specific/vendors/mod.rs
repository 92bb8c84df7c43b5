//! Software that comes ready-built from its vendor, and what is built for one vendor's GPUs.

mod cuda;
mod cudnn;
mod imkl;
mod imkl_fftw;
mod impi;
mod intel_compilers;
mod java;
mod matlab;
mod nccl;
mod nvhpc;
mod oneapi;
mod rocm_component;
mod ucx_plugins;

use rbuild_easyblocks::Registry;

pub(super) fn register(registry: Registry) -> Registry {
    registry
        .with::<cuda::Cuda>("eb.EB_CUDA")
        .with::<cudnn::CuDnn>("eb.EB_cuDNN")
        .with::<imkl::Mkl>("eb.EB_imkl")
        .with::<imkl_fftw::MklFftw>("eb.EB_imkl_minus_FFTW")
        .with::<impi::IntelMpi>("eb.EB_impi")
        .with::<intel_compilers::IntelCompilers>("eb.EB_intel_minus_compilers")
        .with::<java::Java>("eb.EB_Java")
        .with::<matlab::Matlab>("eb.EB_MATLAB")
        .with::<nccl::Nccl>("eb.EB_NCCL")
        .with::<nvhpc::Nvhpc>("eb.EB_NVHPC")
        .with::<nvhpc::Nvhpc>("eb.EB_nvidia_minus_compilers")
        .with::<rocm_component::RocmComponent>("eb.ROCmComponent")
        .with::<ucx_plugins::UcxPlugins>("eb.EB_UCX_Plugins")
}
