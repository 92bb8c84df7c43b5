//! How each compiler is told a CPU target.

use super::families::{FAMILIES, TargetFlags};
use super::{Cpu, Family, Optarch, release};

struct Target {
    name: &'static str,
    flag: &'static str,
    /// The first releases that know it.
    in_gcc: (u32, u32),
    in_clang: (u32, u32),
}

const fn target(
    name: &'static str,
    flag: &'static str,
    in_gcc: (u32, u32),
    in_clang: (u32, u32),
) -> Target {
    Target {
        name,
        flag,
        in_gcc,
        in_clang,
    }
}

/// Each comes before those whose code it can run.
#[rustfmt::skip]
const TARGETS: &[Target] = &[
    target("zen5", "-march=znver5", (14, 1), (19, 1)),
    target("zen4", "-march=znver4", (12, 3), (16, 0)),
    target("zen3", "-march=znver3", (10, 3), (12, 0)),
    target("zen2", "-march=znver2", (9, 0), (9, 0)),
    target("zen", "-march=znver1", (6, 0), (4, 0)),
    target("sapphirerapids", "-march=sapphirerapids", (11, 0), (12, 0)),
    target("icelake", "-march=icelake-client", (8, 0), (7, 0)),
    target("cascadelake", "-march=cascadelake", (9, 0), (8, 0)),
    target("skylake_avx512", "-march=skylake-avx512", (6, 0), (4, 0)),
    target("skylake", "-march=skylake", (6, 0), (4, 0)),
    target("broadwell", "-march=broadwell", (4, 9), (4, 0)),
    target("haswell", "-march=haswell", (4, 9), (4, 0)),
    target("ivybridge", "-march=ivybridge", (4, 9), (4, 0)),
    target("sandybridge", "-march=sandybridge", (4, 9), (4, 0)),
    target("x86_64_v4", "-march=x86-64-v4", (11, 1), (12, 0)),
    target("x86_64_v3", "-march=x86-64-v3", (11, 1), (12, 0)),
    target("x86_64_v2", "-march=x86-64-v2", (11, 1), (12, 0)),
    target("x86_64", "-march=x86-64", (0, 0), (0, 0)),
    target("neoverse_v2", "-mcpu=neoverse-v2", (12, 3), (16, 0)),
    target("neoverse_n2", "-mcpu=neoverse-n2", (11, 0), (16, 0)),
    target("neoverse_v1", "-mcpu=neoverse-v1", (10, 3), (12, 0)),
    target("neoverse_n1", "-mcpu=neoverse-n1", (9, 0), (10, 0)),
    target("a64fx", "-mcpu=a64fx", (10, 3), (11, 0)),
    target("thunderx2", "-mcpu=thunderx2t99", (7, 0), (5, 0)),
    target("aarch64", "-march=armv8-a", (0, 0), (0, 0)),
    target("power10le", "-mcpu=power10", (11, 1), (11, 0)),
    target("power9le", "-mcpu=power9", (6, 0), (4, 0)),
    target("ppc64le", "-mcpu=power8", (0, 0), (0, 0)),
];

impl Optarch {
    /// The best target that `cpu` runs and that this release of GCC or clang knows. Vendors'
    /// compilers get the x86-64 level.
    pub fn for_cpu(cpu: &Cpu, version: Option<&str>) -> Self {
        let best = |is_known: &dyn Fn(&Target) -> bool| {
            TARGETS
                .iter()
                .find(|target| cpu.runs(target.name) && is_known(target))
                .map_or("", |target| target.flag)
        };
        let has = |first| version.is_none_or(|version| release(version) >= first);
        let level = best(&|target| target.name.starts_with("x86_64")).strip_prefix("-march=");
        let flag = |family: &Family| match (family.targets, level) {
            (TargetFlags::AsGcc, _) => best(&|target| has(target.in_gcc)).into(),
            (TargetFlags::AsClang, _) => best(&|target| has(target.in_clang)).into(),
            (TargetFlags::Level(start), Some(level))
                if level.contains("-v") || start == "-march=" =>
            {
                format!("{start}{level}")
            }
            (TargetFlags::Level("-march="), _) => String::new(),
            (TargetFlags::Level(_), _) => family.any_cpu.into(),
        };
        let each = FAMILIES
            .iter()
            .map(|family| format!("{}:{}", family.label, flag(family)));
        Self(Some(each.collect::<Vec<_>>().join(";")))
    }
}

#[cfg(test)]
mod tests {
    use super::super::families::{GCC, NVIDIA};
    use super::*;

    #[test]
    fn an_older_compiler_gets_the_newest_target_that_it_knows() {
        let flag = |version, compiler| {
            Optarch::for_cpu(&"Zen4".parse().unwrap(), Some(version))
                .flag(compiler)
                .unwrap()
        };
        assert_eq!(flag("13.2.0", &GCC), "-march=znver4");
        assert_eq!(flag("12.2.0", &GCC), "-march=znver3");
        assert_eq!(flag("12.2.0", &NVIDIA), "-tp=x86-64-v4");
        assert!(
            TARGETS
                .iter()
                .all(|target| target.name.parse::<Cpu>().is_ok())
        );
    }
}
