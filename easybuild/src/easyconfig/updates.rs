//! `--try-update-deps`: an easyconfig's parameters and its text with other releases of its dependencies.

use rbuild_model::document::Document;
use rbuild_model::error::Result;
use rbuild_model::spec::PackageRelease;

use super::dependencies::for_architecture;
use crate::python::{self, Data};

const LISTS: [&str; 3] = ["dependencies", "builddependencies", "hiddendependencies"];

/// The parameters that change, with their new values. `old` gives a parameter's value.
pub fn changed<'a>(
    old: impl Fn(&str) -> Option<&'a Data>,
    releases: &[PackageRelease],
) -> Vec<(&'static str, Data)> {
    let entries = |list: &str| old(list).and_then(Data::items).unwrap_or_default();
    let all = LISTS.into_iter().flat_map(entries);
    let replaced = Vec::from_iter(all.filter_map(|entry| replacement(entry, releases)));
    let updated = |entry: &Data| match (replacement(entry, releases), entry.items()) {
        (Some((_, release)), Some(fields)) => with_release(fields, release),
        (None, Some([name, version, Data::Text(suffix), rest @ ..]))
            if renamed(suffix, &replaced) != *suffix =>
        {
            let suffix = Data::Text(renamed(suffix, &replaced));
            Data::Tuple([&[name.clone(), version.clone(), suffix], rest].concat())
        }
        _ => entry.clone(),
    };
    let mut changed = Vec::new();
    for list in LISTS {
        let new = Vec::from_iter(entries(list).iter().map(updated));
        if new != entries(list) {
            changed.push((list, Data::List(new)));
        }
    }
    if let Some(suffix) = old("versionsuffix").and_then(Data::text)
        && renamed(suffix, &replaced) != suffix
    {
        changed.push(("versionsuffix", Data::Text(renamed(suffix, &replaced))));
    }
    changed
}

/// The entry's own version, and the release that takes its place.
fn replacement<'a>(
    entry: &'a Data,
    releases: &'a [PackageRelease],
) -> Option<(&'a str, &'a PackageRelease)> {
    let [name, version, ..] = entry.items()? else {
        return None;
    };
    let release = releases
        .iter()
        .find(|new| Some(&*new.name) == name.text())?;
    Some((for_architecture(version)?.text()?, release))
}

/// Some suffixes spell `-CUDA-12.1.1` out, where a template would follow the dependency by itself.
fn renamed(suffix: &str, replaced: &[(&str, &PackageRelease)]) -> String {
    let mut whole = format!("{suffix}-");
    for (old, PackageRelease { name, version, .. }) in replaced {
        whole = whole.replace(&format!("-{name}-{old}-"), &format!("-{name}-{version}-"));
    }
    whole.pop();
    whole
}

/// A toolchain other than the system's is dropped, because the new generation has its own.
fn with_release(old: &[Data], release: &PackageRelease) -> Data {
    let is_system = |toolchain: &&Data| {
        let name = toolchain
            .get("name")
            .or(toolchain.items().and_then(<[_]>::first));
        **toolchain == Data::Bool(true)
            || matches!(name.and_then(Data::text), Some("system" | "dummy"))
    };
    let mut fields = vec![Data::from(&*release.name), Data::from(&*release.version)];
    let system = old.get(3).filter(is_system);
    if system.is_some() || !release.suffix.is_empty() {
        fields.push(Data::from(&*release.suffix));
    }
    fields.extend(system.cloned());
    Data::Tuple(fields)
}

/// The text with the new value of a parameter. Where the file spells the old one out, only what
/// differs is replaced, so that the comments stay.
pub fn assigned(document: &Document, name: &str, old: &Data, new: &Data) -> Result<String> {
    let mut text = document.text.clone();
    let mentions = text
        .lines()
        .filter(|line| line.trim_start().starts_with(name));
    let places = python::elements_assigned(document, name)?.filter(|_| mentions.count() == 1);
    let elements = |value: &Data| value.items().map_or(vec![value.clone()], <[_]>::to_vec);
    let pairs = Vec::from_iter(elements(old).into_iter().zip(elements(new)));
    match places.filter(|places| places.len() == pairs.len()) {
        Some(places) => {
            for (place, (old, new)) in places.into_iter().zip(pairs).rev() {
                if old != new {
                    text.replace_range(place, &as_source(&new));
                }
            }
        }
        None => text += &format!("\n{name} = {}\n", as_source(new)),
    }
    Ok(text)
}

fn as_source(value: &Data) -> String {
    let system = super::constants::toolchain("system", "system").repr();
    value.repr().replace(&system, "SYSTEM")
}
