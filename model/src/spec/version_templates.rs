//! EasyBuild's templates for the versions of some dependencies, such as `pyshortver`.

use std::ops::Range;

/// For all of a version, its major and minor numbers, and those two.
const VERSIONED: [(&[&str], [&str; 4]); 5] = [
    (
        &["cuda", "cudacore"],
        ["cudaver", "cudamajver", "cudaminver", "cudashortver"],
    ),
    (
        &["java"],
        ["javaver", "javamajver", "javaminver", "javashortver"],
    ),
    (
        &["perl"],
        ["perlver", "perlmajver", "perlminver", "perlshortver"],
    ),
    (&["python"], ["pyver", "pymajver", "pyminver", "pyshortver"]),
    (&["r"], ["rver", "rmajver", "rminver", "rshortver"]),
];

/// Some of a version's numbers, if it has them all.
pub fn numbers(version: &str, wanted: Range<usize>) -> Option<&str> {
    let end_of = |count: usize| {
        let dots = (0..version.len()).filter(|&at| version.as_bytes()[at] == b'.');
        dots.chain([version.len()]).nth(count - 1)
    };
    let start = if wanted.start == 0 {
        0
    } else {
        end_of(wanted.start)? + 1
    };
    version.get(start..end_of(wanted.end)?)
}

/// Each template that the dependency fills, with its value.
pub fn of<'a>(
    dependency: &str,
    version: &'a str,
) -> impl Iterator<Item = (&'static str, &'a str)> + use<'a> {
    let is_it = |names: &[&str]| {
        names
            .iter()
            .any(|name| name.eq_ignore_ascii_case(dependency))
    };
    let or_all = move |span| numbers(version, span).or(Some(version));
    let values = move || {
        [
            Some(version),
            or_all(0..1),
            numbers(version, 1..2),
            or_all(0..2),
        ]
    };
    let known = VERSIONED.iter().find(|(names, _)| is_it(names));
    let pairs = known
        .into_iter()
        .flat_map(move |(_, keys)| keys.iter().copied().zip(values()));
    pairs.filter_map(|(key, value)| Some((key, value?)))
}

/// The name of the late value that a template becomes where it differs between dependency sets.
pub fn of_set(template: &str) -> String {
    format!("set_{template}")
}

pub fn late_names() -> impl Iterator<Item = String> {
    VERSIONED.iter().flat_map(|(_, keys)| keys.map(of_set))
}
