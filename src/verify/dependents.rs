//! Whether other installs would lose a library or an interpreter when one is replaced or removed.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result, count};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::spec::ModuleName;
use rbuild_plan::tree::{Inventory, Tree};
use walkdir::WalkDir;

use super::elf;

/// The loss of an install, or of those of its files that `replacement` lacks.
struct Loss<'a> {
    prefix: PathBuf,
    /// All that lead to it.
    paths: Vec<PathBuf>,
    replacement: Option<&'a Path>,
}

/// The program that a script's `#!` line names.
pub(super) fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    String::from_utf8_lossy(start.strip_prefix(b"#!")?)
        .split_whitespace()
        .next()
        .map(Into::into)
}

impl<'a> Loss<'a> {
    fn new(tree: &Tree, module: &ModuleName, replacement: Option<&'a Path>) -> Self {
        let prefix = tree.prefix(module);
        let mut paths = tree.paths(module);
        paths.extend(prefix.canonicalize());
        Self {
            prefix,
            paths,
            replacement,
        }
    }

    fn takes(&self, path: &Path) -> bool {
        let within = |path: &Path| {
            self.paths
                .iter()
                .find_map(|install| Some(path.strip_prefix(install).ok()?.to_owned()))
        };
        // A run path from `$ORIGIN` goes by way of `..`.
        let direct = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let Some(inner) = within(path).or_else(|| within(&direct()?)) else {
            return false;
        };
        !self
            .replacement
            .is_some_and(|new| files::is_present(&new.join(inner)))
            && path.exists()
    }

    /// The first file of the install at `top` that needs something lost. With `is_loaded`, the
    /// module puts the libraries on that one's search path too.
    fn first_casualty(&self, top: &Path, is_loaded: bool) -> Option<String> {
        let usual = ["lib", "lib64"].map(|folder| self.prefix.join(folder));
        let lost_library = |path: &Path| {
            let dynamic = elf::read(path).ok()??;
            let mut folders = elf::expand(&[dynamic.rpath, dynamic.runpath].concat(), path);
            folders.extend(usual.iter().filter(|_| is_loaded).cloned());
            dynamic.needed.into_iter().find(|name| {
                let mut places = folders
                    .iter()
                    .map(|folder| folder.join(name))
                    .filter(|path| path.exists())
                    .peekable();
                places.peek().is_some() && places.all(|place| self.takes(&place))
            })
        };
        let lost_interpreter = |path: &Path| {
            Some(
                interpreter(path)
                    .filter(|program| self.takes(program))?
                    .display()
                    .to_string(),
            )
        };
        let entries = WalkDir::new(top).sort_by_file_name().into_iter().flatten();
        entries
            .filter(|entry| entry.file_type().is_file())
            .find_map(|entry| {
                let lost = lost_library(entry.path()).or_else(|| lost_interpreter(entry.path()))?;
                Some(format!(
                    "{} needs {lost}",
                    entry.path().strip_prefix(top).ok()?.display()
                ))
            })
    }
}

/// Each install that was only built with `tool` and still needs its files, with the reason.
pub fn bound_to_tool(
    tree: &Tree,
    inventory: &Inventory,
    tool: &ModuleName,
    is_going: impl Fn(&ModuleName) -> bool,
) -> Vec<(ModuleName, String)> {
    let loss = Loss::new(tree, tool, None);
    let staying = inventory
        .built_with(tool)
        .iter()
        .filter(|user| !is_going(user));
    let reason = |user: &ModuleName| {
        Some((
            user.clone(),
            loss.first_casualty(&tree.prefix(user), false)?,
        ))
    };
    staying.filter_map(reason).collect()
}

/// A library that the files in `previous` need, and that now has another version in its name.
pub fn renamed_library(tree: &Tree, module: &ModuleName, previous: &Path) -> Option<String> {
    let stem = |name: &str| name.split_once(".so").map(|(stem, _)| stem.to_owned());
    let of_previous = WalkDir::new(previous)
        .into_iter()
        .flatten()
        .map(|entry| entry.file_name().to_owned());
    let of_previous = BTreeSet::from_iter(of_previous);
    let live = tree.prefix(module);
    elf::files_under(previous).find_map(|(path, dynamic)| {
        let dynamic = dynamic.ok()?;
        let inner = path.strip_prefix(previous).ok()?;
        let mut folders = elf::expand(&[dynamic.rpath, dynamic.runpath].concat(), &path);
        folders.retain(|folder| folder.starts_with(&tree.software));
        let is_renamed = |name: &&String| {
            let mut there = folders.iter().flat_map(|folder| files::entries(folder));
            !of_previous.contains(std::ffi::OsStr::new(name))
                && folders.iter().all(|folder| !folder.join(name).exists())
                && !elf::needed(&live.join(inner)).contains(name)
                && there.any(|other| {
                    stem(&other.file_name().unwrap_or_default().to_string_lossy()) == stem(name)
                })
        };
        let name = dynamic.needed.iter().find(is_renamed)?;
        Some(format!(
            "{} needs {name}, which its dependency no longer has",
            inner.display()
        ))
    })
}

/// All that loading `top` loads, with other dependencies for the package in `change`.
fn loaded_by<'a>(
    inventory: &'a Inventory,
    top: &'a ModuleName,
    change: Option<Change<'a>>,
) -> BTreeSet<&'a ModuleName> {
    let mut open = vec![top];
    let mut all = BTreeSet::new();
    while let Some(module) = open.pop() {
        let needed: Vec<_> = match change.filter(|(changed, _)| *changed == module) {
            Some((_, loads)) => loads.iter().collect(),
            None => inventory.loads(module),
        };
        open.extend(
            needed
                .into_iter()
                .filter(|needed_module| all.insert(*needed_module)),
        );
    }
    all
}

/// A package, and what it is to load.
type Change<'a> = (&'a ModuleName, &'a BTreeSet<ModuleName>);

/// Why `user` could not do with the change: two versions of a package, or one less that it links.
fn upset_by_loads(
    tree: &Tree,
    inventory: &Inventory,
    user: &ModuleName,
    change: Change,
) -> Option<String> {
    let before = loaded_by(inventory, user, None);
    let after = loaded_by(inventory, user, Some(change));
    let clash = after.difference(&before).find_map(|new| {
        let other = after
            .iter()
            .find(|other| other.name == new.name && *other != new)?;
        Some(format!("it would load both {other} and {new}"))
    });
    clash.or_else(|| {
        before.difference(&after).find_map(|dropped| {
            let need = Loss::new(tree, dropped, None).first_casualty(&tree.prefix(user), true)?;
            Some(format!(
                "{need} from {dropped}, which it would no longer load"
            ))
        })
    })
}

/// Refuses to put the files in `new` in the place of an install, if its dependents would break.
/// `loads` is what the new one's module loads, and `joint` has the new files of those that change with it.
pub fn check_replacement(
    tree: &Tree,
    module: &ModuleName,
    new: &Path,
    loads: &BTreeSet<ModuleName>,
    joint: &BTreeMap<ModuleName, PathBuf>,
) -> Result<()> {
    let loss = Loss::new(tree, module, Some(new));
    let old = WalkDir::new(&loss.prefix)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != RECORDS);
    let loses_files = old.flatten().any(|entry| loss.takes(entry.path()));
    let old_loads = tree
        .receipt(module)
        .ok()
        .flatten()
        .map(|receipt| BTreeSet::from_iter(receipt.run_modules().cloned()));
    let loads_others = old_loads.is_some_and(|old| old != *loads);
    if !loses_files && !loads_others {
        return Ok(());
    }
    let inventory = Inventory::read_leniently(tree);
    let loading = inventory.dependents(module);
    let tool_users = inventory
        .built_with(module)
        .iter()
        .filter(|user| !loading.contains(user));
    let users = loading
        .iter()
        .map(|user| (user, true))
        .chain(tool_users.map(|user| (user, false)));
    let broken: Vec<String> = users
        .filter_map(|(user, is_loaded)| {
            let files_at = joint
                .get(user)
                .cloned()
                .unwrap_or_else(|| tree.prefix(user));
            let lost = loses_files
                .then(|| loss.first_casualty(&files_at, is_loaded))
                .flatten();
            let other = || {
                (is_loaded && loads_others && !joint.contains_key(user))
                    .then(|| upset_by_loads(tree, &inventory, user, (module, loads)))?
            };
            Some(format!("{user}: {}", lost.or_else(other)?))
        })
        .collect();
    if broken.is_empty() {
        return Ok(());
    }
    let error = Error::failure(format!(
        "it would break {}, so the install stays as it is",
        count(broken.len(), "other install")
    ));
    Err(error.details(broken).help(format!(
        "build them again with it, by --rebuild --dependents; or give it another `versionsuffix`; or run `rbuild uninstall {module} --dependents`"
    )))
}
