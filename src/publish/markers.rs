//! What makes a module its package's default, or hides it. Both lie beside the modules and not in them.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::{ModuleFile, Syntax};
use rbuild_plan::tree::Tree;

use super::modulefile::hiding_line;
use super::modules::{draft_module, edit_modulerc};
use super::stacks;

/// The folders through which users find the module: that of all modules, and that of its class.
fn views(tree: &Tree, module: &ModuleFile) -> Vec<PathBuf> {
    let classes = tree.class_folders().into_iter().flatten();
    let listing = classes.filter(|class| class.join(module.path()).is_symlink());
    [tree.modules()].into_iter().chain(listing).collect()
}

/// In each view, the link or file that makes the module the default, and what that holds.
fn default_markers(tree: &Tree, module: &ModuleFile) -> Vec<(PathBuf, String)> {
    let in_view = |view: &PathBuf| {
        let path = view.join(module.path());
        let file = path.file_name()?.to_str().filter(|_| !module.is_alias)?;
        Some(match module.syntax {
            Syntax::Lua => (path.with_file_name("default"), file.into()),
            Syntax::Tcl => (
                path.with_file_name(".version"),
                format!("#%Module\nset ModulesVersion {file}\n"),
            ),
        })
    };
    views(tree, module).iter().filter_map(in_view).collect()
}

fn holds((marker, content): &(PathBuf, String)) -> bool {
    match fs::read_link(marker) {
        Ok(target) => target == Path::new(content),
        Err(_) => fs::read_to_string(marker).is_ok_and(|text| text == *content),
    }
}

pub fn is_default(tree: &Tree, module: &ModuleFile) -> bool {
    !module.is_alias && default_markers(tree, module).iter().all(holds)
}

/// Another module's marker stays.
pub fn unset_default(tree: &Tree, module: &ModuleFile) -> Result<()> {
    let mut own = default_markers(tree, module).into_iter().filter(holds);
    own.try_for_each(|(marker, _)| files::remove(&marker))
}

/// Makes `module load NAME` give this module.
pub fn set_default(tree: &Tree, module: &ModuleFile) -> Result<()> {
    if module.is_alias {
        return Err(
            Error::request(format!("{} is an alias", module.address.name))
                .help("make the module that it stands for the default"),
        );
    }
    for (marker, content) in default_markers(tree, module) {
        match module.syntax {
            Syntax::Tcl => files::commit(draft_module(tree, &marker, &content)?, &marker)?,
            Syntax::Lua => files::link_atomically(&marker, Path::new(&content))?,
        }
    }
    Ok(())
}

/// In each view, the file at the top of the module's level. Lmod takes a package's default from
/// only one file in the package's own folder, so a new one there could undo that.
fn hiding_files(tree: &Tree, module: &ModuleFile) -> Vec<PathBuf> {
    let name = format!(".modulerc{}", module.syntax.extension());
    let in_view = |view: &PathBuf| view.join(&module.address.folder).join(&name);
    views(tree, module).iter().map(in_view).collect()
}

fn has_line(file: &Path, wanted: &str) -> bool {
    fs::read_to_string(file).is_ok_and(|text| text.lines().any(|line| line == wanted))
}

/// Whether [`set_hidden`] has hidden it.
pub fn is_hidden(tree: &Tree, module: &ModuleFile) -> bool {
    let hiding = hiding_line(tree, module);
    hiding_files(tree, module)
        .iter()
        .all(|file| has_line(file, &hiding))
}

/// A module that is hidden so keeps its name, and all that loads it by its version goes on working.
pub fn set_hidden(tree: &Tree, module: &ModuleFile, hides: bool) -> Result<()> {
    let hiding = hiding_line(tree, module);
    for file in hiding_files(tree, module) {
        if has_line(&file, &hiding) != hides {
            let _lock = stacks::lock(tree)?;
            let new_line = hides.then_some(&*hiding);
            edit_modulerc(tree, &file, module.syntax, &|line| line == hiding, new_line)?;
        }
    }
    Ok(())
}
