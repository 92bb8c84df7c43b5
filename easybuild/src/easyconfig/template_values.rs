//! What each `%(name)s` stands for in one package. A bundle has this table for each of its extensions.

use std::borrow::Cow;

use rbuild_model::spec::version_templates::{self, numbers};

use super::constants;
use super::parameters::Parameters;
use crate::python::Data;

/// As written, so a value may hold templates. Of two for one name, the later counts.
pub struct Values<'a>(Vec<(&'static str, Cow<'a, str>)>);

impl Values<'_> {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(name, _)| *name)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|(known, _)| *known == name)
            .map(|(_, value)| &**value)
    }
}

/// The template for this host's architecture in the names of a vendor's files, and its value.
fn vendor_architecture(name: &str, version: &str) -> Option<(&'static str, &'static str)> {
    let (key, [x86, arm, power]) = match name {
        "Java" => ("jdkarch", ["x64", "aarch64", "ppc64le"]),
        "CUDA" | "CUDAcore" => ("cudaarch", ["", "_sbsa", "_ppc64le"]),
        "cuDNN" if rbuild_easyblocks::numbers(version) < (8, 3, 3) => {
            ("cudnnarch", ["x64", "aarch64sbsa", "ppc64le"])
        }
        "cuDNN" => ("cudnnarch", ["x86_64", "sbsa", "ppc64le"]),
        _ => return None,
    };
    match constants::architecture() {
        "x86_64" => Some((key, x86)),
        "aarch64" => Some((key, arm)),
        "ppc64le" => Some((key, power)),
        other => Some((key, other)),
    }
}

/// PyTorch's suites to leave out, which are listed for any architecture and for single ones.
fn exclusions(listed: &Data) -> String {
    let architecture = if cfg!(target_arch = "powerpc64") {
        "POWER"
    } else {
        constants::architecture()
    };
    let applies = |key: &str| key.is_empty() || key.eq_ignore_ascii_case(architecture);
    let lists = listed
        .entries()
        .into_iter()
        .flatten()
        .filter(|(key, _)| key.text().is_some_and(applies));
    let suites = Vec::from_iter(
        lists
            .flat_map(|(_, list)| list.items().unwrap_or_default())
            .filter_map(Data::text),
    );
    if suites.is_empty() {
        String::new()
    } else {
        format!("-x {}", suites.join(" "))
    }
}

/// `dependencies` holds names and versions as written.
pub fn of<'a>(given: &'a Parameters, dependencies: &[(&'a str, &'a str)]) -> Values<'a> {
    let text = |name: &str| given.get(name).and_then(|value| value.text());
    let name = text("name").unwrap_or_default();
    let version = text("version").unwrap_or_default();
    let letter = &name[..name.chars().next().map_or(0, char::len_utf8)];
    let mut values = Vec::with_capacity(32);
    values.extend([
        ("namelower", name.to_lowercase().into()),
        ("nameletterlower", letter.to_lowercase().into()),
    ]);
    values.extend(
        given
            .get("excluded_tests")
            .map(|all| ("excluded_tests", exclusions(all).into())),
    );
    let mut set = |key, value: &'a str| values.push((key, Cow::from(value)));
    set("name", name);
    set("nameletter", letter);
    set("version", version);
    set("arch", constants::architecture());
    vendor_architecture(name, version)
        .into_iter()
        .for_each(|(key, value)| set(key, value));
    set("rpath_enabled", "true");
    for key in [
        "versionprefix",
        "versionsuffix",
        "sysroot",
        "software_commit",
    ] {
        set(key, text(key).unwrap_or_default());
    }
    for key in ["github_account", "bitbucket_account"] {
        set(key, text(key).unwrap_or("%(namelower)s"));
    }
    let part = |key| {
        given
            .get("toolchain")
            .and_then(|all| all.get(key)?.text())
            .unwrap_or("system")
    };
    set("toolchain_name", part("name"));
    set("toolchain_version", part("version"));
    let module_name = match part("name") {
        "system" => "%(name)s/%(versionprefix)s%(version)s%(versionsuffix)s",
        _ => {
            "%(name)s/%(versionprefix)s%(version)s-%(toolchain_name)s-%(toolchain_version)s%(versionsuffix)s"
        }
    };
    set("module_name", module_name);

    let spans = [
        ("version_major", 0..1),
        ("version_minor", 1..2),
        ("version_patch", 2..3),
        ("version_major_minor", 0..2),
        ("version_minor_patch", 1..3),
        ("version_major_minor_patch", 0..3),
    ];
    for (key, span) in spans {
        numbers(version, span)
            .into_iter()
            .for_each(|value| set(key, value));
    }
    // A toolchain that brings CUDA says so in its version.
    let of_toolchain = part("version")
        .split_once("-CUDA-")
        .map(|(_, version)| ("CUDA", version));
    for &(dependency, version) in of_toolchain.iter().chain(dependencies) {
        version_templates::of(dependency, version).for_each(|(key, value)| set(key, value));
    }
    Values(values)
}
