//! The compilers that the host has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use rbuild_model::files;
use rbuild_model::receipt::External;
use rbuild_model::spec::{Name, Version};

use crate::settings::Settings;
use crate::toolchain::{Family, GCC};

pub(super) fn detect(family: &Family, name: &Name, path: &[PathBuf]) -> Option<External> {
    path.iter().find_map(|folder| at(family, name, folder))
}

/// The compiler in the folder `bin`.
pub(super) fn at(family: &Family, name: &Name, bin: &Path) -> Option<External> {
    // gcc answers the first flag and clang the second.
    let mut compiler =
        Command::new(Some(bin.join(family.commands[0])).filter(|path| path.exists())?);
    let output = compiler
        .args(["-dumpfullversion", "-dumpversion"])
        .env_clear()
        .output()
        .ok()?;
    let version = String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .ok()?;
    Some(External::at(
        name.clone(),
        version,
        files::parent(bin).into(),
    ))
}

/// The version of the gcc that builds packages without a toolchain. It is asked only once.
pub fn system_gcc(settings: &Settings) -> Option<Version> {
    static ASKED: Mutex<BTreeMap<Vec<PathBuf>, Option<Version>>> = Mutex::new(BTreeMap::new());
    let mut asked = ASKED.lock().unwrap_or_else(PoisonError::into_inner);
    let path = &settings.system_path;
    let ask = || detect(&GCC, &Name::builtin("GCC"), path).map(|gcc| gcc.version);
    asked.entry(path.clone()).or_insert_with(ask).clone()
}
