//! What blocks ask about the compilers, the MPI, the maths libraries and the GPUs of a build.

use rbuild_easyblocks::Context;

/// For tests that start more ranks than a small host has cores.
pub(super) const OVERSUBSCRIBE: &str = "export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe \
    OMPI_MCA_rmaps_base_oversubscribe=true OMPI_MCA_hwloc_base_binding_policy=none;";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compilers {
    Gcc,
    Intel,
    Llvm,
    Rocm,
    Nvidia,
}

impl Compilers {
    pub fn of(cx: &Context) -> Self {
        let plain = cx
            .variables
            .get("CC_SEQ")
            .map_or(cx.variable("CC"), String::as_str);
        match plain {
            "icc" | "icx" => Self::Intel,
            "clang" => Self::Llvm,
            "amdclang" => Self::Rocm,
            "nvc" => Self::Nvidia,
            _ => Self::Gcc,
        }
    }

    pub fn openmp_flag(self) -> &'static str {
        match self {
            Self::Intel => "-qopenmp",
            Self::Nvidia => "-mp",
            _ => "-fopenmp",
        }
    }
}

/// The BLAS that the build loads, as pkg-config and the linker name it.
pub(super) fn blas(cx: &Context) -> Option<&'static str> {
    let known = [
        ("FLEXIBLAS", "flexiblas"),
        ("IMKL", "mkl"),
        ("OPENBLAS", "openblas"),
        ("BLIS", "blis"),
    ];
    known
        .into_iter()
        .find(|(name, _)| cx.loads(name))
        .map(|(_, library)| library)
}

/// The BLAS that the build loads, as CMake's `BLA_VENDOR` names it.
pub(super) fn blas_vendor(cx: &Context) -> &'static str {
    match blas(cx) {
        Some("flexiblas") => "FlexiBLAS",
        Some("mkl") => "Intel10_64lp",
        Some("openblas") => "OpenBLAS",
        Some(_) => "FLAME",
        None if cx.loads("NVHPC") => "NVHPC",
        None => "All",
    }
}

/// Whether the toolchain's flags ask for the CPU of the host that builds.
pub(super) fn is_for_this_cpu(cx: &Context) -> bool {
    ["=native", "-xHost", "-tp=host"]
        .iter()
        .any(|flag| cx.variable("CFLAGS").contains(flag))
}

/// A shell word for the first choice whose macro the toolchain's flags define. The compiler knows
/// the instructions of the target, which need not be those of this host.
pub(super) fn by_cpu(choices: &[(&str, &str)], otherwise: &str) -> String {
    let cases = choices
        .iter()
        .map(|(symbol, text)| format!("*' {symbol} '*) echo '{text}';; "));
    format!(
        "$(case $(${{CC:-gcc}} $CFLAGS -dM -E -xc /dev/null) in {}*) echo '{otherwise}';; esac)",
        cases.collect::<String>()
    )
}

/// NVIDIA's targets as whole numbers, such as `90`.
pub(super) fn cuda_targets(cx: &Context) -> Vec<String> {
    cx.cuda_compute_capabilities
        .iter()
        .map(|target| target.replace('.', ""))
        .collect()
}

/// NVIDIA's targets for a build that cannot do without them. It is empty without CUDA.
pub(super) fn needed_cuda_targets(cx: &Context) -> Result<Vec<String>, String> {
    match (cx.loads("CUDA"), cuda_targets(cx)) {
        (false, _) => Ok(Vec::new()),
        (true, none) if none.is_empty() => {
            Err("it needs GPU targets; pass --cuda-compute-capabilities".into())
        }
        (true, targets) => Ok(targets),
    }
}

/// The static or shared libraries in a variable such as `BLAS_STATIC_LIBS`, with their folder.
pub(super) fn library_files(cx: &Context, start: &str, form: &str) -> Vec<String> {
    let folder = cx.variable(&format!("{start}_LIB_DIR"));
    let names = cx.variable(&format!("{start}_{form}_LIBS")).split(',');
    let of_toolchain = names.filter(|name| !name.is_empty() && !name.starts_with("libgfortran"));
    of_toolchain
        .map(|name| format!("{folder}/{name}"))
        .collect()
}
