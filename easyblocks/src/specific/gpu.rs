//! What the GPU-aware blocks share.

use super::require_define;
use crate::{Action, Context, Dependency};

/// A vendor's GPU platform.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gpu {
    Rocm,
    Cuda,
}

impl Gpu {
    pub(super) const ALL: [Self; 2] = [Self::Rocm, Self::Cuda];

    /// The vendors that a package claims as a feature or depends on itself.
    pub fn of(cx: &Context) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|gpu| gpu.is_wanted(cx))
    }

    pub(super) fn is_wanted(self, cx: &Context) -> bool {
        let is_direct = |name: &&str| cx.dependency(name).is_some_and(|toolkit| toolkit.direct);
        cx.has_feature(self.feature()) || self.toolkit_names().iter().any(is_direct)
    }

    /// The packages that bring its headers and runtime. Easyconfigs get ROCm by way of HIP.
    pub fn toolkit_names(self) -> &'static [&'static str] {
        match self {
            Self::Rocm => &["ROCm", "HIP"],
            Self::Cuda => &["CUDA"],
        }
    }

    /// The one of those that is in the run-time graph.
    pub fn toolkit(self, cx: &Context) -> Option<&Dependency> {
        self.toolkit_names()
            .iter()
            .find_map(|name| cx.dependency(name))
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
        self.flag_named(cx, self.feature())
    }

    pub(super) fn flag_named(self, cx: &Context, flag: &str) -> Result<String, String> {
        let feature = self.feature();
        let package = self.package();
        match self.toolkit(cx) {
            _ if !self.is_wanted(cx) => Ok(format!("--without-{flag}")),
            Some(toolkit) => Ok(format!("--with-{flag}={}", toolkit.root)),
            None if cx.is_filtered(package) => Ok(format!("--with-{flag}")),
            None => Err(format!(
                "the feature `{feature}` needs {package} under [dependencies]"
            )),
        }
    }

    /// The guards for UCX and UCC, whose configure only warns when it cannot use ROCm.
    pub(super) fn require_in_config_header(self) -> impl Iterator<Item = Action> {
        let symbols: &[&str] = match self {
            Self::Rocm => &["HAVE_ROCM", "HAVE_HIP"],
            Self::Cuda => &["HAVE_CUDA"],
        };
        symbols
            .iter()
            .map(move |symbol| self.require("config.h", symbol))
    }

    /// Fails the build if configure left `symbol` out of `header`.
    pub(super) fn require(self, header: &str, symbol: &str) -> Action {
        let (needs, words): (_, &[_]) = match self {
            Self::Rocm => ("HIP, HSA and hsakmt", &["hsa", "hip", "rocm"]),
            Self::Cuda => (
                "cudart, the driver API and NVML",
                &["cuda", "nvml", "nvidia", "nvcc"],
            ),
        };
        let package = self.package();
        let problem = format!(
            "configure dropped {package} support; it needs the headers and libraries of {needs}"
        );
        require_define(header, symbol, &problem, words)
    }
}
