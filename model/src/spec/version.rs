//! Versions in a total order, and ranges over them.
//!
//! A version is a row of numbers and words. Numbers compare as numbers. A pre-release word sorts
//! before the end of a version and any other word after it: `1.0rc1 < 1.0 < 1.0a < 1.0.1`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text::{WORD_RULE, accept, checked_text, is_word};

checked_text!(Version, |text| accept(
    text,
    is_word(text),
    "a version",
    WORD_RULE
));

const PRE_RELEASES: [&str; 5] = ["dev", "alpha", "beta", "pre", "rc"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Part<'a> {
    PreRelease(usize),
    End,
    Word(&'a str),
    /// The count of digits comes first, so numbers of any length compare by value.
    Number(usize, &'a str),
}

impl Version {
    pub fn unknown() -> Self {
        Self("unknown".into())
    }

    /// Each number and word, and then the end.
    fn tokens(&self) -> impl Iterator<Item = Part<'_>> + Clone {
        let mut left = Some(self.0.as_str());
        std::iter::from_fn(move || {
            let rest = left?.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
            let numeric = rest.starts_with(|c: char| c.is_ascii_digit());
            let end =
                rest.find(|c: char| !c.is_ascii_alphanumeric() || c.is_ascii_digit() != numeric);
            let (token, after) = rest.split_at(end.unwrap_or(rest.len()));
            left = (!token.is_empty()).then_some(after);
            let digits = token.trim_start_matches('0');
            Some(if numeric {
                Part::Number(digits.len(), digits)
            } else {
                word_part(token, after)
            })
        })
    }

    /// Zeros before the end or a word say nothing: 1.2.0 is 1.2, and 1.0rc1 is 1rc1.
    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let is_zero = |part: &Part| matches!(part, Part::Number(0, _));
        let mut tokens = self.tokens();
        std::iter::from_fn(move || {
            let part = tokens.next()?;
            let goes_on = || {
                matches!(
                    tokens.clone().find(|next| !is_zero(next)),
                    Some(Part::Number(..))
                )
            };
            if is_zero(&part) && !goes_on() {
                tokens.find(|next| !is_zero(next))
            } else {
                Some(part)
            }
        })
    }

    fn compare_value(&self, other: &Self) -> Ordering {
        self.parts().cmp(other.parts())
    }
}

fn word_part<'a>(word: &'a str, after: &str) -> Part<'a> {
    // `3.13a2` is an alpha, while `1.1.1a` and `2024a` are releases.
    let spelled_out = match (word, after.starts_with(|c: char| c.is_ascii_digit())) {
        ("", _) => return Part::End,
        ("a", true) => "alpha",
        ("b", true) => "beta",
        _ => word,
    };
    let rank = PRE_RELEASES
        .iter()
        .position(|pre| pre.eq_ignore_ascii_case(spelled_out));
    rank.map_or(Part::Word(word), Part::PreRelease)
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare_value(other).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Each operator with the orderings that it accepts. Longer ones come first, for parsing.
const OPERATORS: [(&str, &[Ordering]); 7] = {
    use Ordering::{Equal, Greater, Less};
    [
        (">=", &[Greater, Equal]),
        ("<=", &[Less, Equal]),
        ("!=", &[Less, Greater]),
        ("==", &[Equal]),
        ("=", &[Equal]),
        (">", &[Greater]),
        ("<", &[Less]),
    ]
};

/// The versions that a dependency accepts: `2.9.0`, `>=2.1, <3` or `*`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Range(Vec<Bound>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Bound {
    operator: &'static str,
    accepts: &'static [Ordering],
    version: Version,
}

impl Range {
    pub fn exactly(version: Version) -> Self {
        Self(vec![Bound {
            operator: "",
            accepts: &[Ordering::Equal],
            version,
        }])
    }

    /// The version, if it is written as just that.
    pub fn exact(&self) -> Option<&Version> {
        match &self.0[..] {
            [
                Bound {
                    operator: "",
                    version,
                    ..
                },
            ] => Some(version),
            _ => None,
        }
    }

    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().all(|bound| match bound.operator {
            // A bare version is a module's version, letter for letter.
            "" => *version == bound.version,
            _ => bound
                .accepts
                .contains(&version.compare_value(&bound.version)),
        })
    }
}

crate::text_form!(Range);

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text == "*" {
            return Ok(Self::default());
        }
        if let Ok(version) = text.parse() {
            return Ok(Self::exactly(version));
        }
        let bound = |part: &str| {
            OPERATORS.into_iter().find_map(|(operator, accepts)| {
                let version = part.trim().strip_prefix(operator)?.trim().parse().ok()?;
                Some(Bound {
                    operator,
                    accepts,
                    version,
                })
            })
        };
        text.split(',')
            .map(bound)
            .collect::<Option<_>>()
            .map(Self)
            .ok_or_else(|| {
                format!(r#"{text:?} is no version or range; write "2.9.0", ">=2.1, <3" or "*""#)
            })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bounds: Vec<String> = self
            .0
            .iter()
            .map(|b| format!("{}{}", b.operator, b.version))
            .collect();
        f.write_str(&if bounds.is_empty() {
            "*".into()
        } else {
            bounds.join(", ")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_people_expect() {
        let ascending = [
            "0.9",
            "1.0dev1",
            "1.0a1",
            "1.0-beta2",
            "1.0rc1",
            "1.0.0rc2",
            "1.0rc10",
            "1.0",
            "1.0a",
            "1.0b",
            "1.0.1",
            "1.2",
            "1.10",
            "2024a",
            "2024b",
            "2024.1",
            "99999999999999999999999",
        ];
        let versions: Vec<Version> = ascending.iter().map(|text| text.parse().unwrap()).collect();
        for (index, low) in versions.iter().enumerate() {
            for high in &versions[index + 1..] {
                assert!(low < high, "{low} should be below {high}");
            }
        }
    }

    #[test]
    fn ranges_hold_the_right_versions() {
        for (range, version, expected) in [
            ("2.9.0", "2.9.0", true),
            ("2.9", "2.9.0", false),
            ("==2.9", "2.9.0", true),
            (">=2.1.12, <3", "2.1.12", true),
            (">=2.1.12, <3", "2.1.9", false),
            (">=2.1.12, <3", "3.0.0", false),
            ("> 1 , != 1.5", "1.5", false),
            ("<=1.2", "1.2.0", true),
            ("*", "0", true),
        ] {
            let holds = range
                .parse::<Range>()
                .unwrap()
                .contains(&version.parse().unwrap());
            assert_eq!(holds, expected, "{version} in {range}");
        }
    }

    #[test]
    fn malformed_ranges_are_refused() {
        for text in ["", ">=", "^1.2", "1.*", ">=1 <2", "1, 2", "=>1"] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }
}
