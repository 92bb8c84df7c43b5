//! What the GPU-aware blocks share.

use super::{require_define, with};
use crate::{Action, Context};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Gpu {
    Rocm,
    Cuda,
}

impl Gpu {
    const ALL: [Self; 2] = [Self::Rocm, Self::Cuda];

    /// The vendors that a package claims as a feature or depends on itself.
    pub(super) fn of(cx: &Context) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|gpu| gpu.is_wanted(cx))
    }

    pub(super) fn is_wanted(self, cx: &Context) -> bool {
        cx.features.iter().any(|feature| feature == self.feature())
            || cx.dependency(self.package()).is_some_and(|toolkit| toolkit.direct)
    }

    /// The name in features, configure flags and components.
    pub(super) fn feature(self) -> &'static str {
        match self {
            Self::Rocm => "rocm",
            Self::Cuda => "cuda",
        }
    }

    pub(super) fn package(self) -> &'static str {
        match self {
            Self::Rocm => "ROCm",
            Self::Cuda => "CUDA",
        }
    }

    /// The library that only a host with the vendor's driver has.
    pub(super) fn driver(self) -> Option<&'static str> {
        (self == Self::Cuda).then_some("libcuda.so.1")
    }

    /// The library that transports call.
    pub(super) fn low_level_api(self) -> &'static str {
        match self {
            Self::Rocm => "libhsa-runtime64.so",
            Self::Cuda => "libcuda.so",
        }
    }

    /// The library that copies memory and launches kernels.
    pub(super) fn kernel_api(self) -> &'static str {
        match self {
            Self::Rocm => "libamdhip64.so",
            Self::Cuda => "libcuda.so",
        }
    }

    /// `--with-` or `--without-` for this vendor, so that configure never guesses.
    pub(super) fn flag(self, cx: &Context) -> Result<String, String> {
        let (feature, package) = (self.feature(), self.package());
        if !self.is_wanted(cx) {
            Ok(format!("--without-{feature}"))
        } else if cx.dependency(package).is_some() || cx.is_filtered(package) {
            Ok(with(cx, feature, package))
        } else {
            Err(format!("the feature `{feature}` needs {package} under [dependencies]"))
        }
    }

    /// The guards for UCX and UCC, whose configure only warns when it cannot use ROCm.
    pub(super) fn require_in_config_header(self) -> impl Iterator<Item = Action> {
        let symbols: &[&str] = match self {
            Self::Rocm => &["HAVE_ROCM", "HAVE_HIP"],
            Self::Cuda => &["HAVE_CUDA"],
        };
        symbols.iter().map(move |symbol| self.require("config.h", symbol))
    }

    /// Fails the build if configure left `symbol` out of `header`.
    pub(super) fn require(self, header: &str, symbol: &str) -> Action {
        let (needs, words): (_, &[_]) = match self {
            Self::Rocm => ("HIP, HSA and hsakmt", &["hsa", "hip", "rocm"]),
            Self::Cuda => ("cudart, the driver API and NVML", &["cuda", "nvml", "nvidia", "nvcc"]),
        };
        let package = self.package();
        let problem = format!(
            "configure dropped {package} support; it needs the headers and libraries of {needs}"
        );
        require_define(header, symbol, &problem, words)
    }
}
