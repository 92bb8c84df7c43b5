//! Which software an external module holds: by the site's metadata, or by the variables that it sets.

use rbuild_model::environment::Environment;

use super::load_site_module;
use crate::settings::Settings;

pub struct Software {
    pub name: String,
    pub version: Option<String>,
    pub root: Option<String>,
}

/// The name of the software in a module that the metadata do not name.
fn plain_name(module: &str) -> &str {
    module
        .split('/')
        .next()
        .unwrap_or(module)
        .trim_start_matches("cray-")
}

/// The prefix and the version, where the module sets both in one of the ways that vendors have.
fn probe(names: [&str; 2], loaded: &Environment) -> Option<(String, String)> {
    let stems = names.map(|name| name.to_uppercase().replace('-', "_"));
    let mut stems = stems
        .iter()
        .flat_map(|stem| [format!("CRAY_{stem}"), stem.clone()]);
    stems.find_map(|stem| {
        let value = |ending: &str| loaded.0.get(&format!("{stem}_{ending}")).cloned();
        ["PREFIX", "PREFIX_DIR", "DIR", "ROOT", "HOME"]
            .into_iter()
            .find_map(value)
            .zip(value("VERSION"))
    })
}

/// `loaded` is what loading the module sets.
pub fn software_in(module: &str, loaded: &Environment, settings: &Settings) -> Vec<Software> {
    let known = settings.external_modules_metadata.about(module);
    let first = known
        .names
        .first()
        .map_or(plain_name(module), String::as_str);
    let probed = probe([first, module.split('/').next().unwrap_or(module)], loaded);
    let names = if known.names.is_empty() && probed.is_some() {
        vec![first.into()]
    } else {
        known.names.clone()
    };
    let (probed_root, probed_version) = probed.unzip();
    let stated_root = known.prefix.as_ref().and_then(|prefix| {
        let (first, rest) = prefix.split_at(prefix.find('/').unwrap_or(prefix.len()));
        if first.is_empty() {
            Some(prefix.clone())
        } else {
            Some(loaded.0.get(first)?.clone() + rest)
        }
    });
    let root = stated_root.or(probed_root);
    let software = |(at, name): (usize, String)| {
        let stated = known.versions.get(at).map(|version_or_variable| {
            loaded
                .0
                .get(version_or_variable)
                .unwrap_or(version_or_variable)
                .clone()
        });
        Software {
            name,
            version: stated.or(probed_version.clone()),
            root: root.clone(),
        }
    };
    names.into_iter().enumerate().map(software).collect()
}

/// The names and versions that `matters` picks. The module is loaded only if nothing else tells.
pub fn versions_in(
    module: &str,
    settings: &Settings,
    matters: impl Fn(&str) -> bool,
) -> Vec<(String, String)> {
    let known = settings.external_modules_metadata.about(module);
    if !known.names.iter().any(|name| matters(name)) && !matters(plain_name(module)) {
        return Vec::new();
    }
    let is_number = |text: &String| text.starts_with(|c: char| c.is_ascii_digit());
    let mut loaded = Environment::default();
    if known.versions.is_empty() || !known.versions.iter().all(is_number) {
        loaded.apply(&load_site_module(module, &[], settings).unwrap_or_default());
    }
    let all = software_in(module, &loaded, settings).into_iter();
    all.filter_map(|software| Some((software.name, software.version.filter(is_number)?)))
        .collect()
}
