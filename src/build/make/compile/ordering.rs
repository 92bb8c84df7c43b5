//! Which extensions may be installed now.
//!
//! One waits for each earlier one that its sources name, or whose sources name it. That is a guess, so an extension that
//! fails beside others, or before its turn, is tried again alone, and all that follow go in turn.

use std::collections::{BTreeSet, HashSet};

/// What an extension's sources and recipe say, as far as its order goes.
pub struct Mentions {
    /// That of the package, and that under which it is imported.
    names: Vec<String>,
    /// `None` for one that may need all before it, and that all after it may need.
    words: Option<HashSet<String>>,
}

/// `Text::CSV`, `text_csv` and `Text-CSV` are one name.
fn pieces(name: &str) -> impl Iterator<Item = String> {
    name.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|piece| !piece.is_empty())
        .map(str::to_lowercase)
}

impl Mentions {
    pub fn new(name: &str, text: Option<&str>) -> Self {
        // `flit_core.buildapi` names `flit_core` too.
        let starts = |word| {
            pieces(word).take(8).scan(String::new(), |start, piece| {
                *start += &piece;
                Some(start.clone())
            })
        };
        let is_gap = |c: char| !c.is_ascii_alphanumeric() && !"-_.:".contains(c);
        let words = text.map(|text| text.split(is_gap).chain([name]).flat_map(starts).collect());
        Self {
            names: vec![pieces(name).collect()],
            words,
        }
    }

    pub fn imported_as(mut self, name: Option<&str>) -> Self {
        self.names.extend(name.map(|name| pieces(name).collect()));
        self
    }

    fn may_look_for(&self, other: &Self) -> bool {
        let words = self.words.as_ref();
        words.is_none_or(|words| other.names.iter().any(|name| words.contains(name)))
    }

    /// An earlier one must not find a later one either, as it would not in a build in turn.
    fn waits_for(&self, earlier: &Self) -> bool {
        self.may_look_for(earlier) || earlier.may_look_for(self)
    }
}

pub struct ExtensionQueue {
    /// For each extension, the unfinished ones that it waits for.
    awaited: Vec<Vec<usize>>,
    waiting: BTreeSet<usize>,
    running: BTreeSet<usize>,
    /// The extension that started in its turn, for as long as no other has joined it.
    alone: Option<usize>,
    goes_in_turn: bool,
}

impl ExtensionQueue {
    pub fn new(all: &[Mentions]) -> Self {
        let awaited = |at: usize| {
            (0..at)
                .filter(|&earlier| all[at].waits_for(&all[earlier]))
                .collect()
        };
        Self {
            awaited: (0..all.len()).map(awaited).collect(),
            waiting: (0..all.len()).collect(),
            running: BTreeSet::new(),
            alone: None,
            goes_in_turn: false,
        }
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn next(&self) -> Option<usize> {
        let may_start = self.running.is_empty() || !self.goes_in_turn;
        self.waiting
            .iter()
            .copied()
            .find(|&at| may_start && self.awaited[at].is_empty())
    }

    pub fn start(&mut self, at: usize) {
        self.alone = (self.running.is_empty() && self.waiting.first() == Some(&at)).then_some(at);
        self.waiting.remove(&at);
        self.running.insert(at);
    }

    pub fn finish(&mut self, at: usize) {
        self.running.remove(&at);
        self.awaited
            .iter_mut()
            .for_each(|awaited| awaited.retain(|&other| other != at));
    }

    /// Whether it gets another try.
    pub fn fail(&mut self, at: usize) -> bool {
        self.running.remove(&at);
        self.waiting.insert(at);
        self.goes_in_turn = true;
        self.alone != Some(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(all: &[(&str, Option<&str>)]) -> ExtensionQueue {
        ExtensionQueue::new(
            &all.iter()
                .map(|(name, text)| Mentions::new(name, *text))
                .collect::<Vec<_>>(),
        )
    }

    fn start_all(queue: &mut ExtensionQueue) -> Vec<usize> {
        std::iter::from_fn(|| queue.next().inspect(|&at| queue.start(at))).collect()
    }

    #[test]
    fn one_waits_for_those_that_it_names_in_any_spelling() {
        let mut queue = queue(&[
            ("flit_core", Some("")),
            ("Text::CSV", Some("")),
            ("a", Some("build-backend = 'Flit-Core.buildapi'")),
            ("b", Some("requires text-csv>=1")),
            ("c", Some("text flit")),
        ]);
        assert_eq!(start_all(&mut queue), [0, 1, 4]);
        queue.finish(1);
        assert_eq!(start_all(&mut queue), [3]);
    }

    #[test]
    fn one_without_metadata_parts_the_list() {
        let mut queue = queue(&[
            ("a", Some("")),
            ("pip", None),
            ("b", Some("")),
            ("c", Some("")),
        ]);
        for expected in [&[0][..], &[1], &[2, 3]] {
            assert_eq!(start_all(&mut queue), expected);
            queue.finish(expected[0]);
        }
    }

    #[test]
    fn a_failure_counts_only_alone_and_in_turn() {
        let mut queue = queue(&[("a", Some("")), ("b", Some("")), ("c", Some("a"))]);
        assert_eq!(start_all(&mut queue), [0, 1]);
        assert!(queue.fail(1) && queue.next().is_none());
        queue.finish(0);
        assert_eq!(start_all(&mut queue), [1]);
        assert!(!queue.fail(1));
    }
}
