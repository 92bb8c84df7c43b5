//! CPU targets, by the names that archspec, Spack and EESSI use.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use archspec::cpu::Microarchitecture;
use rbuild_model::error::nearest;
use serde::{Deserialize, Serialize};

const IN_EVERY_X86_64: [&str; 4] = ["mmx", "sse", "sse2", "sse3"];
/// Extensions that the lists for AMD's CPUs leave out, each with one that no CPU has without it.
const IMPLIED: [(&str, &str); 2] = [("rdrand", "avx2"), ("adx", "rdseed")];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cpu(Arc<Microarchitecture>);

impl Cpu {
    pub fn of_host() -> Self {
        static HOST: LazyLock<Cpu> = LazyLock::new(|| {
            let unknown = |_| Microarchitecture::generic(std::env::consts::ARCH).into();
            Cpu(archspec::cpu::host().unwrap_or_else(unknown))
        });
        HOST.clone()
    }

    /// What every CPU with this one's instruction set can run.
    pub fn family(&self) -> Self {
        self.0
            .family()
            .name()
            .parse()
            .unwrap_or_else(|_| self.clone())
    }

    /// Whether it can run code that was compiled for the target of that name.
    pub fn runs(&self, target: &str) -> bool {
        let has_all_features = |other: Self| {
            let available = self.0.all_features();
            let needed = other.0.all_features();
            // The lists name only some of the oldest extensions, and each vendor's others.
            let is_met = |feature: &String| {
                let is_implied = IMPLIED
                    .iter()
                    .any(|(unlisted, by)| feature == unlisted && available.contains(*by));
                available.contains(feature) || is_implied || IN_EVERY_X86_64.contains(&&**feature)
            };
            other.family() == self.family() && !needed.is_empty() && needed.iter().all(is_met)
        };
        self.0.name() == target
            || self
                .0
                .ancestors()
                .iter()
                .any(|older| older.name() == target)
            || target.parse().is_ok_and(has_all_features)
    }
}

rbuild_model::text_form!(Cpu);

impl FromStr for Cpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Microarchitecture::known_targets();
        let name = text
            .trim()
            .to_lowercase()
            .replace('-', "_")
            .replace("znver1", "zen")
            .replace("znver", "zen");
        known.get(&name).cloned().map(Self).ok_or_else(|| match nearest(&name, known.keys().map(String::as_str)) {
            Some(near) => format!("`{text}` is no CPU target; did you mean `{near}`?"),
            None => format!("`{text}` is no CPU target; name one such as x86_64_v3, zen3, icelake or neoverse_v2"),
        })
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

#[cfg(test)]
mod tests {
    use super::Cpu;

    #[test]
    fn one_vendors_cpu_runs_code_for_anothers_if_it_has_the_instructions() {
        let zen3: Cpu = "zen3".parse().unwrap();
        assert!(
            ["nehalem", "haswell", "zen2", "x86_64_v3"]
                .iter()
                .all(|target| zen3.runs(target))
        );
        assert!(
            !["skylake_avx512", "zen4", "neoverse_v1", "bulldozer"]
                .iter()
                .any(|target| zen3.runs(target))
        );
    }
}
