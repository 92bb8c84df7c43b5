//! The table `[benchmarks.NAME]`. The doc comments become the JSON Schema's.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Benchmark {
    /// A shell command, run with the module loaded.
    pub command: Option<String>,
    /// The label of the CTest tests to run, in place of a command.
    pub ctest_label: Option<String>,
    /// Whole nodes. Absent: 1.
    pub nodes: Option<NonZeroU16>,
    /// The ranks that `$BENCH_LAUNCHER` starts. Absent: one for each node.
    pub ranks: Option<NonZeroU16>,
    /// Absent: 5.
    pub repeats: Option<NonZeroU16>,
    /// The seconds that one run may take.
    pub time_limit: Option<NonZeroU32>,
    /// What to read from the output. With none, the run's own time is the figure.
    pub figures: BTreeMap<Name, Figure>,
    /// A pattern for the files that a run writes in `$BENCH_FOLDER`, to keep with its result.
    pub profile: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    /// A regular expression whose one group is the number. The last match counts.
    pub pattern: String,
    #[serde(default)]
    pub unit: String,
    pub better: Better,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Figure {
    pub fn regex(&self) -> Result<Regex, String> {
        let regex = RegexBuilder::new(&self.pattern)
            .multi_line(true)
            .crlf(true)
            .build();
        let regex = regex.map_err(|cause| {
            let cause = cause.to_string();
            format!(
                "this is no regular expression: {}",
                cause.lines().last().unwrap_or_default()
            )
        })?;
        if regex.captures_len() == 2 {
            Ok(regex)
        } else {
            Err("put the number, and nothing else, in a group: `([0-9.]+)`".into())
        }
    }
}

impl Benchmark {
    /// The keys that lead to what is wrong with it, and what that is.
    pub fn fault(&self) -> Option<(Vec<&str>, String)> {
        if self.command.is_some() == self.ctest_label.is_some() {
            let problem = "a benchmark has either a `command` or a `ctest-label`";
            return Some((Vec::new(), problem.into()));
        }
        if self.ranks.is_some() && self.ranks < self.nodes {
            return Some((vec!["ranks"], "each node needs a rank".into()));
        }
        if let Some(Err(cause)) = self.profile.as_deref().map(glob::Pattern::new) {
            return Some((vec!["profile"], cause.to_string()));
        }
        self.figures.iter().find_map(|(name, figure)| {
            Some((vec!["figures", &**name, "pattern"], figure.regex().err()?))
        })
    }
}
