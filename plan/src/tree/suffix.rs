//! A tree keeps its `suffix-modules-path`, because receipts name their modules relative to that folder.

use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::layout::{Folder, MODULE_SUFFIX};

use super::{Inventory, Tree};

impl Tree {
    /// The folder for `module use`, relative to that of all modules.
    pub fn module_suffix(&self) -> &Path {
        self.all_modules
            .strip_prefix(&self.modules)
            .unwrap_or(&self.all_modules)
    }

    fn has_usual_suffix(&self) -> bool {
        self.module_suffix() == Path::new(Folder::AllModules.name())
    }

    /// Fails if the tree has installs, and those have their modules under another suffix.
    pub fn check_module_suffix(&self) -> Result<()> {
        let noted = std::fs::read_to_string(self.modules.join(MODULE_SUFFIX));
        let of_tree = PathBuf::from(
            noted
                .as_deref()
                .map_or(Folder::AllModules.name(), str::trim_end),
        );
        if of_tree == self.module_suffix() || Inventory::read(self)?.modules().next().is_none() {
            return Ok(());
        }
        Err(Error::request(format!(
            "this tree has its modules in {}, and these settings would look in {}",
            self.modules.join(&of_tree).display(),
            self.all_modules.display()
        ))
        .help(format!(
            "add --suffix-modules-path={}, or use another tree",
            of_tree.display()
        )))
    }

    /// Comes before the first install.
    pub fn note_module_suffix(&self) -> Result<()> {
        let note = self.modules.join(MODULE_SUFFIX);
        if self.has_usual_suffix() {
            return if note.exists() {
                files::remove(&note)
            } else {
                Ok(())
            };
        }
        let text = format!("{}\n", self.module_suffix().display());
        if std::fs::read_to_string(&note).is_ok_and(|noted| noted == text) {
            return Ok(());
        }
        self.sharing.create_folder(&self.modules)?;
        files::write_atomically(&note, text)
    }
}
