//! From the two words of a comparison to the results that each stands for.

use std::collections::BTreeSet;

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::Spec;

use crate::bench::Measured;
use crate::bench::likeness::Aspect;

const SHORTEST_COMMIT: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Axis {
    Revision,
    Compiler,
    HostGroup,
    /// One stored result, which may differ from the other in anything.
    Result,
}

/// One of the two things that are compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Side<'a> {
    pub axis: Axis,
    value: &'a str,
}

impl Axis {
    /// Whether two results may differ in this, because it comes with what is compared.
    pub fn allows(self, aspect: Aspect) -> bool {
        use Aspect::{Checkout, Flags, GroupVariables, Hosts, Launcher, Threads};
        match self {
            Self::Revision => aspect == Checkout,
            Self::Compiler => aspect == Flags,
            Self::HostGroup => {
                matches!(aspect, Flags | Threads | Hosts | GroupVariables | Launcher)
            }
            Self::Result => true,
        }
    }
}

impl<'a> Side<'a> {
    /// The sides that a result is on.
    fn of(result: &'a Measured) -> impl Iterator<Item = Self> {
        let values = [
            (Axis::Result, Some(&*result.id)),
            (Axis::Revision, Some(&*result.revision)),
            (Axis::Revision, result.commit()),
            (Axis::Compiler, Some(&*result.compiler)),
            (Axis::HostGroup, result.host_group.as_deref()),
        ];
        values.into_iter().filter_map(|(axis, value)| {
            Some(Self {
                axis,
                value: value?,
            })
        })
    }

    pub fn holds(self, result: &Measured) -> bool {
        Side::of(result).any(|side| side == self)
    }

    /// A commit goes by its start, a recipe's own revision by its version, and a compiler by its toolchain's name or its command.
    fn goes_by(self, word: &str, result: &Measured) -> bool {
        let is_word = |name: &str| name.eq_ignore_ascii_case(word);
        match self.axis {
            Axis::Revision => {
                let is_commit = result.commit() == Some(self.value);
                let is_start =
                    word.len() >= SHORTEST_COMMIT && self.value.starts_with(&word.to_lowercase());
                let is_release =
                    result.reference.is_none() && !result.revision.ends_with(Spec::DEVELOP_SUFFIX);
                (is_commit && is_start)
                    || (is_release && result.version == word && result.revision == self.value)
            }
            Axis::Compiler => {
                let command = result.compile_variables.get("CC");
                self.value.split('/').next().is_some_and(is_word)
                    || command.is_some_and(|name| is_word(name))
            }
            Axis::HostGroup | Axis::Result => false,
        }
    }

    /// All that a word can stand for. A branch is its commit in the latest result.
    fn meanings(word: &str, results: &'a [Measured]) -> BTreeSet<Self> {
        let has_reference = |result: &&Measured| result.reference.as_deref() == Some(word);
        let of_branch = results.iter().rfind(has_reference).map(|latest| Self {
            axis: Axis::Revision,
            value: &latest.revision,
        });
        let mut meanings = BTreeSet::from_iter(of_branch);
        let all = || {
            results
                .iter()
                .flat_map(|result| Self::of(result).map(move |side| (side, result)))
        };
        let exact = all().filter(|(side, _)| side.value.eq_ignore_ascii_case(word));
        let loose = all().filter(|(side, result)| side.goes_by(word, result));
        // Within an axis, the nearest meaning hides the others.
        for found in [Vec::from_iter(exact), Vec::from_iter(loose)] {
            let taken = Vec::from_iter(meanings.iter().map(|side| side.axis));
            let sides = found.into_iter().map(|(side, _)| side);
            meanings.extend(sides.filter(|side| !taken.contains(&side.axis)));
        }
        meanings
    }

    /// The two have to be of one kind, which also settles a word that has several meanings.
    pub fn pair(words: [&str; 2], results: &'a [Measured]) -> Result<[Self; 2]> {
        let meanings = words.map(|word| Self::meanings(word, results));
        if let Some((word, _)) = words
            .iter()
            .zip(&meanings)
            .find(|(_, found)| found.is_empty())
        {
            let problem =
                format!("no result has the id, commit, version, compiler or host group `{word}`");
            return Err(Error::request(problem).help("`rbuild bench list` shows them; --only, --variant and --host-group narrow both commands"));
        }
        let [firsts, seconds] = &meanings;
        // Right after a release, its tag and its branch are one commit.
        let pairs = firsts
            .iter()
            .flat_map(|&first| seconds.iter().map(move |&second| [first, second]));
        let pairs = Vec::from_iter(pairs.filter(|[first, second]| {
            first.axis == second.axis
                && (first != second || (first.axis == Axis::Revision && words[0] != words[1]))
        }));
        let [base, new] = words;
        match pairs[..] {
            [only] => Ok(only),
            [] => Err(Error::request(format!(
                "`{base}` and `{new}` are not two ids, two commits, two compilers or two host groups"
            ))),
            _ => {
                let (word, sides) = if firsts.len() > 1 {
                    (base, firsts)
                } else {
                    (new, seconds)
                };
                let names = Vec::from_iter(sides.iter().map(|side| side.value));
                Err(
                    Error::request(format!("`{word}` could be {}", names.join(" or ")))
                        .help("name one of them"),
                )
            }
        }
    }
}
