//! The entries of `filter-deps`: a name, perhaps with a version or with a range in EasyBuild's form.

use std::fmt;
use std::str::FromStr;

use rbuild_model::spec::{Name, Range, Requirement};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DependencyFilter {
    written: String,
    name: Name,
    versions: Range,
}

impl DependencyFilter {
    /// A range applies only to a dependency that names its version.
    pub fn takes(&self, wanted: &Requirement) -> bool {
        let is_within = || {
            wanted
                .version
                .exact()
                .is_some_and(|exact| self.versions.contains(exact))
        };
        self.name == wanted.name && (self.versions.is_any() || is_within())
    }
}

/// A bracket that faces outwards leaves its end out, and an end may be missing.
fn range(text: &str) -> Option<Range> {
    let Some((low, high)) = text.split_once(':') else {
        return format!("=={text}").parse().ok();
    };
    let ends = [
        (
            if low.starts_with(']') { ">" } else { ">=" },
            low.trim_start_matches(['[', ']']),
        ),
        (
            if high.ends_with('[') { "<" } else { "<=" },
            high.trim_end_matches(['[', ']']),
        ),
    ];
    let given = ends.iter().filter(|(_, version)| !version.is_empty());
    let bounds = Vec::from_iter(given.map(|(operator, version)| format!("{operator}{version}")));
    if bounds.is_empty() {
        Some(Range::default())
    } else {
        bounds.join(",").parse().ok()
    }
}

impl FromStr for DependencyFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let written = text.trim();
        let (name, versions) = written.split_once('=').unwrap_or((written, ":"));
        let versions = range(versions.trim()).ok_or(format!(
            "`{versions}` is no version or range; write it like {name}=1.2 or {name}=[1.2:2.0["
        ))?;
        Ok(Self {
            written: written.into(),
            name: name.trim().parse()?,
            versions,
        })
    }
}

impl fmt::Display for DependencyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

rbuild_model::text_form!(DependencyFilter);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_decide_whether_an_end_counts() {
        let taken = |filter: &str| {
            let filter: DependencyFilter = filter.parse().unwrap();
            let wanted =
                |version: &str| Requirement::new(Name::builtin("a"), version.parse().unwrap());
            let all = ["1.0", "1.5", "2.0"].into_iter();
            Vec::from_iter(all.filter(|version| filter.takes(&wanted(version)))).join(" ")
        };
        for (filter, expected) in [
            ("a", "1.0 1.5 2.0"),
            ("b", ""),
            ("a=1.5", "1.5"),
            ("a=:2.0[", "1.0 1.5"),
            ("a=]1.0:", "1.5 2.0"),
            ("a=[1.0:2.0]", "1.0 1.5 2.0"),
            ("a=]1.0:2.0[", "1.5"),
        ] {
            assert_eq!(taken(filter), expected, "{filter}");
        }
        assert!("a=1:2:3".parse::<DependencyFilter>().is_err());
    }
}
