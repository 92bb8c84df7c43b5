//! Making the module files of a package match its receipt. The caller holds the package's lock.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::{Address, ModuleFile, Receipt, Syntax, is_rbuilds};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::{ModuleName, Name};
use rbuild_plan::tree::{Tree, defines_alias};
use tempfile::NamedTempFile;

use super::lock::{Lock, OnWait};
use super::markers::{set_hidden, unset_default};
use super::modulefile::GROUP_CHECK;
use super::scheme_path;

fn guards_itself(text: &[u8]) -> bool {
    memchr::memmem::find(text, GROUP_CHECK.as_bytes()).is_some()
}

pub(super) fn draft_module(
    tree: &Tree,
    path: &Path,
    text: impl AsRef<[u8]>,
) -> Result<NamedTempFile> {
    // Such a module turns outsiders away itself, which it can do only if they may read it. A tree
    // whose `all` is closed to them stays so.
    let is_guarded = tree.sharing.is_for_group_only()
        && guards_itself(text.as_ref())
        && path.starts_with(tree.modules());
    if is_guarded {
        tree.sharing.create_folder(&tree.modules())?;
    }
    let sharing = Sharing {
        umask: tree.sharing.umask & if is_guarded { !0o005 } else { 0o777 },
        ..tree.sharing
    };
    sharing.create_folder(files::parent(path))?;
    let mut draft = files::draft(path)?;
    draft.write_all(text.as_ref()).on("write", path)?;
    sharing.apply(draft.path()).map(|()| draft)
}

/// Gives the package the modules in `receipt`, each listed under its class only.
pub(super) fn publish(tree: &Tree, receipt: &Receipt, on_wait: OnWait) -> Result<()> {
    for module in &receipt.modules {
        let path = tree.module_path(module);
        if !fs::read(&path).is_ok_and(|content| module.is_in(&content)) {
            if module.is_alias {
                edit_aliases(tree, &receipt.spec.name, module, true, on_wait)?;
            } else {
                files::commit(draft_module(tree, &path, &module.text)?, &path)?;
            }
        }
        list_under(tree, module, Some(&receipt.spec.moduleclass))?;
        scheme_path::add(tree, &receipt.spec.module_name(), module)?;
    }
    Ok(())
}

/// Writes an install's module without the package's lock, and so never over another's module.
pub fn publish_unrecorded(tree: &Tree, receipt: &Receipt) -> Result<()> {
    for path in receipt
        .modules
        .iter()
        .filter(|module| !module.is_alias)
        .map(|module| tree.module_path(module))
    {
        if fs::read(&path).is_ok_and(|text| !is_rbuilds(&text)) {
            return Err(
                Error::failure(format!("rbuild did not write {}", path.display()))
                    .help("move it away"),
            );
        }
    }
    publish(tree, receipt, &|_| Ok(()))
}

/// Removes those of `modules` that are still rbuild's, and the plain one that it may have lost track of.
pub(super) fn withdraw(
    tree: &Tree,
    name: &ModuleName,
    modules: &[ModuleFile],
    on_wait: OnWait,
) -> Result<()> {
    let plain = ModuleFile {
        address: Address::flat(name),
        syntax: Syntax::Lua,
        text: String::new(),
        is_alias: false,
    };
    withdraw_each(tree, name, &[modules, &[plain]].concat(), on_wait)
}

pub(super) fn withdraw_each(
    tree: &Tree,
    name: &ModuleName,
    modules: &[ModuleFile],
    on_wait: OnWait,
) -> Result<()> {
    for module in modules {
        let path = tree.module_path(module);
        match fs::read(&path) {
            Ok(content) if module.is_alias && module.is_in(&content) => {
                edit_aliases(tree, &name.name, module, false, on_wait)?
            }
            Ok(content) if !module.is_alias && is_rbuilds(&content) => {
                unset_default(tree, module)?;
                set_hidden(tree, module, false)?;
                files::remove(&path)?;
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            // Someone else's module stays, with its links.
            _ => continue,
        }
        unlist(tree, &tree.prefix(name), module)?;
    }
    Ok(())
}

/// Removes the links that go with a module.
pub(super) fn unlist(tree: &Tree, prefix: &Path, module: &ModuleFile) -> Result<()> {
    list_under(tree, module, None)?;
    scheme_path::remove(tree, prefix, module)
}

/// Several packages share the file, so it has a lock of its own.
fn edit_aliases(
    tree: &Tree,
    name: &Name,
    module: &ModuleFile,
    adds: bool,
    on_wait: OnWait,
) -> Result<()> {
    let _lock = Lock::acquire(tree, &ModuleName::new(name, "modulerc", None, ""), on_wait)?;
    let is_old = |line: &str| defines_alias(line, &module.address);
    let path = tree.module_path(module);
    edit_modulerc(
        tree,
        &path,
        module.syntax,
        &is_old,
        adds.then_some(&module.text),
    )
}

/// The caller holds a lock for the file.
pub(super) fn edit_modulerc(
    tree: &Tree,
    path: &Path,
    syntax: Syntax,
    is_old: &dyn Fn(&str) -> bool,
    new_line: Option<&str>,
) -> Result<()> {
    let old = match fs::read_to_string(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && syntax == Syntax::Tcl => {
            "#%Module".into()
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
        read => read.on("read", path)?,
    };
    let kept = old.lines().filter(|line| !is_old(line));
    let text: String = kept
        .chain(new_line)
        .map(|line| format!("{line}\n"))
        .collect();
    if ["", "#%Module\n"].contains(&&*text) {
        files::remove(path)
    } else {
        files::commit(draft_module(tree, path, &text)?, path)
    }
}

/// Only the flat scheme has folders for classes.
fn list_under(tree: &Tree, module: &ModuleFile, class: Option<&Name>) -> Result<()> {
    if module.is_alias || !module.address.folder.is_empty() {
        return Ok(());
    }
    let Some(classes) = tree.class_folders() else {
        return Ok(());
    };
    let suffix = tree.module_suffix();
    let target = Path::new("../..").join(suffix).join(module.path());
    let wanted = class
        .filter(|class| !suffix.starts_with(class))
        .map(|class| tree.modules.join(class).join(module.path()));
    for link in classes.iter().map(|class| class.join(module.path())) {
        if Some(&link) != wanted.as_ref() && fs::read_link(&link).is_ok_and(|found| found == target)
        {
            files::remove(&link)?;
        }
    }
    let Some(link) = wanted else { return Ok(()) };
    tree.sharing.create_folder(files::parent(&link))?;
    files::link(&link, &target)
}
