//! How each block was proved.

use std::collections::BTreeMap;

use rbuild_easyblocks::Registry;
use serde::Serialize;

/// A test holds this list against the cases in `scripts/evidence` and the table in the docs.
const BUILT: &str = include_str!("built-for-real.txt");

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    /// It has built a real package, and was compared too.
    Built,
    /// Its commands and its module were compared with EasyBuild's on a skeleton source.
    Compared,
}

/// For each of EasyBuild's blocks that comes with rbuild.
pub fn proofs() -> BTreeMap<String, Proof> {
    let registry = super::register(Registry::default());
    // EasyBuild has no block of that name.
    let names = registry
        .names()
        .filter_map(|name| name.strip_prefix("eb."))
        .filter(|name| *name != "Commands");
    let proof = |name| {
        if BUILT.lines().any(|built| built == name) {
            Proof::Built
        } else {
            Proof::Compared
        }
    };
    names.map(|name| (name.into(), proof(name))).collect()
}
