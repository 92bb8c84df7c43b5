//! How each compiler is told a CPU target.

use super::{Optarch, release};
use crate::host::{Compiler, Cpu};

/// A target, its flag, and the first releases of GCC and of clang that know it.
type Target = (&'static str, &'static str, (u32, u32), (u32, u32));

/// Each comes before those whose code it can run.
#[rustfmt::skip]
const TARGETS: &[Target] = &[
    ("zen5", "-march=znver5", (14, 1), (19, 1)),
    ("zen4", "-march=znver4", (12, 3), (16, 0)),
    ("zen3", "-march=znver3", (10, 3), (12, 0)),
    ("zen2", "-march=znver2", (9, 0), (9, 0)),
    ("zen", "-march=znver1", (6, 0), (4, 0)),
    ("sapphirerapids", "-march=sapphirerapids", (11, 0), (12, 0)),
    ("icelake", "-march=icelake-client", (8, 0), (7, 0)),
    ("cascadelake", "-march=cascadelake", (9, 0), (8, 0)),
    ("skylake_avx512", "-march=skylake-avx512", (6, 0), (4, 0)),
    ("skylake", "-march=skylake", (6, 0), (4, 0)),
    ("broadwell", "-march=broadwell", (4, 9), (4, 0)),
    ("haswell", "-march=haswell", (4, 9), (4, 0)),
    ("ivybridge", "-march=ivybridge", (4, 9), (4, 0)),
    ("sandybridge", "-march=sandybridge", (4, 9), (4, 0)),
    ("x86_64_v4", "-march=x86-64-v4", (11, 1), (12, 0)),
    ("x86_64_v3", "-march=x86-64-v3", (11, 1), (12, 0)),
    ("x86_64_v2", "-march=x86-64-v2", (11, 1), (12, 0)),
    ("x86_64", "-march=x86-64", (0, 0), (0, 0)),
    ("neoverse_v2", "-mcpu=neoverse-v2", (12, 3), (16, 0)),
    ("neoverse_n2", "-mcpu=neoverse-n2", (11, 0), (16, 0)),
    ("neoverse_v1", "-mcpu=neoverse-v1", (10, 3), (12, 0)),
    ("neoverse_n1", "-mcpu=neoverse-n1", (9, 0), (10, 0)),
    ("a64fx", "-mcpu=a64fx", (10, 3), (11, 0)),
    ("thunderx2", "-mcpu=thunderx2t99", (7, 0), (5, 0)),
    ("aarch64", "-march=armv8-a", (0, 0), (0, 0)),
    ("power10le", "-mcpu=power10", (11, 1), (11, 0)),
    ("power9le", "-mcpu=power9", (6, 0), (4, 0)),
    ("ppc64le", "-mcpu=power8", (0, 0), (0, 0)),
];

impl Optarch {
    /// The best target that `cpu` runs and that this release of GCC or clang knows. Vendors'
    /// compilers get the x86-64 level.
    pub fn for_cpu(cpu: &Cpu, compiler: Compiler, version: Option<&str>) -> Self {
        let best = |is_known: &dyn Fn(&Target) -> bool| {
            TARGETS
                .iter()
                .find(|target| cpu.runs(target.0) && is_known(target))
                .map_or("", |target| target.1)
        };
        let first_release =
            |target: &Target| if compiler == Compiler::Gcc { target.2 } else { target.3 };
        let own =
            best(&|target| version.is_none_or(|version| release(version) >= first_release(target)));
        let level = best(&|target| target.0.starts_with("x86_64"));
        let nvidia =
            level.strip_prefix("-march=").filter(|name| name.contains("-v")).unwrap_or("px");
        Self(Some(format!("GCC:{own};LLVM:{own};ROCm:{level};Intel:{level};NVHPC:-tp={nvidia}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_compiler_gets_the_newest_target_that_it_knows() {
        let flag = |version, compiler| {
            Optarch::for_cpu(&"Zen4".parse().unwrap(), Compiler::Gcc, Some(version))
                .flag(compiler)
                .unwrap()
        };
        assert_eq!(flag("13.2.0", Compiler::Gcc), "-march=znver4");
        assert_eq!(flag("12.2.0", Compiler::Gcc), "-march=znver3");
        assert_eq!(flag("12.2.0", Compiler::Nvidia), "-tp=x86-64-v4");
        assert!(TARGETS.iter().all(|target| target.0.parse::<Cpu>().is_ok()));
    }
}
