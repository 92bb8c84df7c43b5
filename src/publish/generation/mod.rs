//! A path to interpreted code that stays with one build.
//!
//! A Python, Perl or R job reads its packages file by file for as long as it runs. So a module names
//! them by a generation's link, which follows the build when that becomes the previous install.
//! Libraries and programs keep the install's path, so that a fix reaches them.

mod module;

pub(super) use module::without_unloading;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Edit;
use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::layout::{RECORDS, Sibling};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::Tree;

use super::links::{is_link_to, text_of_link};

const R_VARIABLES: [&str; 2] = ["R_LIBS", "R_LIBS_SITE"];
const OTHER_VARIABLES: [&str; 4] = ["PYTHONPATH", "EBPYTHONPREFIXES", "PERL5LIB", "PERLLIB"];

/// Whether an interpreter finds its packages by this variable.
pub(super) fn is_for_interpreter(variable: &str) -> bool {
    R_VARIABLES.contains(&variable) || OTHER_VARIABLES.contains(&variable)
}

/// Makes the modules of a receipt that names the install's path lead to the install's generation.
/// One that has none yet gets the next number, if it has interpreted code.
pub fn assign(tree: &Tree, receipt: &mut Receipt) {
    let module = receipt.spec.module_name();
    let prefix = tree.prefix(&module);
    let variables = [&R_VARIABLES[..], &OTHER_VARIABLES].concat();
    if folders_on(&variables, receipt, &prefix).is_empty() {
        return;
    }
    let next = || {
        let numbers = links(tree, &module).into_iter().filter_map(|link| {
            match Sibling::at(&link, &module.version)? {
                Sibling::Generation(number) => Some(number),
                _ => None,
            }
        });
        numbers.max().unwrap_or(0).saturating_add(1)
    };
    let number = *receipt.generation.get_or_insert_with(next);
    for file in receipt.modules.iter_mut().filter(|file| !file.is_alias) {
        file.text = module::for_generation(file, &prefix, number);
    }
}

/// The folders of the install that its module puts on one of these search paths, by their inner paths.
fn folders_on(variables: &[&str], receipt: &Receipt, prefix: &Path) -> BTreeSet<PathBuf> {
    let inner = |edit: &Edit| match edit {
        Edit::Prepend { name, value } | Edit::Extend { name, value, .. }
            if variables.contains(&name.as_str()) =>
        {
            Some(Path::new(value).strip_prefix(prefix).ok()?.into())
        }
        _ => None,
    };
    receipt.environment.iter().filter_map(inner).collect()
}

fn links(tree: &Tree, module: &ModuleName) -> Vec<PathBuf> {
    tree.siblings(module, |sibling| matches!(sibling, Sibling::Generation(_)))
}

/// Makes the paths that the receipt's modules name. The install's files are in `files_at` for now.
pub(super) fn open(tree: &Tree, receipt: &Receipt, files_at: &Path) -> Result<()> {
    let Some(number) = receipt.generation else {
        return Ok(());
    };
    let module = receipt.spec.module_name();
    let prefix = tree.prefix(&module);
    let link = tree.beside(&module, &Sibling::Generation(number));
    if !is_link_to(&link, &prefix) {
        files::link_atomically(&link, text_of_link(&link, &prefix))?;
    }

    let sharing = tree.sharing;
    let libraries = tree.beside(&module, &Sibling::RLibraries(number));
    let folders = folders_on(&R_VARIABLES, receipt, &prefix);
    folders
        .iter()
        .try_for_each(|inner| sharing.create_folder(&libraries.join(inner)))?;
    for inner in &folders {
        for package in files::entries(&files_at.join(inner)) {
            let name = package.file_name().unwrap_or_default();
            let path = libraries.join(inner).join(name);
            if name != RECORDS && !files::is_present(&path) {
                files::link(&path, &link.join(inner).join(name))?;
            }
        }
    }
    Ok(())
}

/// Has each generation that leads to `from` lead to `to`.
pub(super) fn redirect(tree: &Tree, module: &ModuleName, from: &Path, to: &Path) -> Result<()> {
    let mut leading_there = links(tree, module)
        .into_iter()
        .filter(|link| is_link_to(link, from));
    leading_there.try_for_each(|link| files::link_atomically(&link, text_of_link(&link, to)))
}
