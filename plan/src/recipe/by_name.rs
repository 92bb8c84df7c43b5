//! The recipe that `zlib`, `zlib@1.3.1`, `zlib/1.3.1` or `zlib-1.3.1` stands for.

use std::sync::Arc;

use rbuild_model::error::{Error, Result, first_few};
use rbuild_model::spec::{Name, Range, Toolchain};

use super::{Catalog, Origin, Recipe};
use crate::toolchain::split_version;

const SHOWN_CHOICES: usize = 12;

/// Each way to read the text as a name and perhaps a version.
fn readings(text: &str) -> Vec<(&str, Option<&str>)> {
    if let Some((name, version)) = text.split_once(['@', '/']) {
        return vec![(name, Some(version))];
    }
    let dashes = text
        .match_indices('-')
        .map(|(at, _)| (&text[..at], Some(&text[at + 1..])));
    [(text, None)].into_iter().chain(dashes).collect()
}

/// Keeps those that `fits` picks, unless there are none.
fn prefer(all: &mut Vec<Arc<Recipe>>, fits: impl Fn(&Recipe) -> bool) {
    if all.iter().any(|candidate| fits(candidate)) {
        all.retain(|candidate| fits(candidate));
    }
}

impl Catalog<'_> {
    /// A version may go on with the toolchain and the suffix, as a module's does.
    fn named(&self, name: &str, version: Option<&str>) -> Result<Vec<Arc<Recipe>>> {
        let (Ok(name), mut all) = (name.parse::<Name>(), Vec::new()) else {
            return Ok(Vec::new());
        };
        let starts = version.iter().flat_map(|version| {
            version
                .match_indices('-')
                .map(|(at, _)| &version[..at])
                .chain([*version])
        });
        let ranges = starts.flat_map(|start| start.parse().map(Range::exactly));
        for range in ranges.chain(version.is_none().then(Range::default)) {
            all.extend(self.providers(&name, &range)?);
        }
        let fits = |candidate: &Recipe, wanted: &str| {
            *candidate.plain.version == *wanted || *candidate.plain.module_name().version == *wanted
        };
        all.retain(|candidate| {
            candidate.plain.name == name && version.is_none_or(|wanted| fits(candidate, wanted))
        });
        Ok(all)
    }

    /// One in the current folder goes first, then one for the default toolchain, and then the newest that is not deprecated.
    pub(super) fn by_name(&self, text: &str) -> Result<Option<Origin>> {
        let mut all = Vec::new();
        for (name, version) in readings(text) {
            all.extend(self.named(name, version)?);
        }
        if all.is_empty() {
            for known in std::collections::BTreeSet::from_iter(self.names()) {
                for (_, version) in readings(text)
                    .into_iter()
                    .filter(|(name, _)| name.eq_ignore_ascii_case(&known))
                {
                    all.extend(self.named(&known, version)?);
                }
            }
        }
        prefer(&mut all, |candidate| {
            self.is_in_first_folder(&candidate.origin)
        });
        prefer(&mut all, |candidate| {
            candidate.plain.toolchain == self.site.settings.toolchain
        });
        prefer(&mut all, |candidate| {
            candidate.specs().any(|spec| spec.conflict.is_none())
        });
        prefer(&mut all, |candidate| candidate.plain.deprecated.is_none());
        let newest = all
            .iter()
            .map(|candidate| candidate.plain.version.clone())
            .max();
        all.retain(|candidate| Some(&candidate.plain.version) == newest.as_ref());
        prefer(&mut all, |candidate| {
            candidate.plain.versionsuffix.is_empty()
        });
        let mut modules = std::collections::HashSet::new();
        all.retain(|candidate| modules.insert(candidate.plain.module_name()));
        if all.len() > 1 {
            let files = Vec::from_iter(all.iter().map(|candidate| candidate.origin.file_name()));
            let error = Error::request(format!("`{text}` could be {} recipes", all.len()));
            return Err(error
                .details(first_few(&files, SHOWN_CHOICES))
                .help("name one of them, or set a default --toolchain"));
        }
        Ok(all.pop().map(|candidate| candidate.origin.clone()))
    }

    /// For a package that is there, at a version that is not.
    pub(super) fn other_versions(&self, text: &str) -> Option<String> {
        readings(text).into_iter().find_map(|(name, version)| {
            let all = self.named(name, None).ok()?;
            let versions = std::collections::BTreeSet::from_iter(
                all.iter().map(|candidate| &candidate.plain.version),
            );
            let newest = Vec::from_iter(
                versions
                    .iter()
                    .rev()
                    .take(SHOWN_CHOICES)
                    .map(|version| &***version),
            );
            let bump = match split_version(version?) {
                (_, Some(Toolchain { name, version })) => {
                    format!("name one with `--try-toolchain {name},{version}`")
                }
                (version, None) => format!("`rbuild bump {name} {version}` writes one for yours"),
            };
            (!newest.is_empty())
                .then(|| format!("there are recipes for {}; {bump}", newest.join(", ")))
        })
    }
}
