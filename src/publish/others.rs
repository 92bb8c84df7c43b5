//! Taking an install that EasyBuild made by itself out of use. rbuild cannot tell which of its files
//! are the site's, so it deletes none of them.

use std::fs;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_plan::tree::{Linked, ModuleText, Tree};

use super::{Transaction, disposal};

/// Only where the module, and the records in the folder that it names, are both EasyBuild's.
pub fn can_remove(tree: &Tree, text: &ModuleText) -> bool {
    let install = tree.prefix(&text.module);
    let is_its_root = text
        .root
        .as_ref()
        .is_some_and(|root| root.canonicalize().ok() == install.canonicalize().ok());
    text.writer == "EasyBuild" && is_its_root && install.join("easybuild").is_dir()
}

impl Transaction<'_> {
    /// The modules go first, so that none ever leads to nothing.
    pub fn set_easybuilds_aside(self, modules: &[Linked]) -> Result<Vec<std::path::PathBuf>> {
        let tree = self.tree;
        for Linked { text, .. } in modules {
            let inner = text
                .file
                .strip_prefix(tree.modules())
                .on("read", &text.file)?;
            self.keep_module(inner, &fs::read(&text.file).on("read", &text.file)?)?;
            let in_classes = tree
                .class_folders()
                .into_iter()
                .flatten()
                .map(|class| class.join(inner));
            let real = text.file.canonicalize().ok();
            for link in in_classes.chain([text.file.with_file_name("default")]) {
                if link.is_symlink() && link.canonicalize().ok() == real {
                    files::remove(&link)?;
                }
            }
            files::remove(&text.file)?;
            let _ = fs::remove_dir(files::parent(&text.file));
        }
        disposal::discard(tree, self.module, &tree.folder(self.module)?)?;
        if self.prefix.is_symlink() {
            files::remove(&self.prefix)?;
        }
        self.discard_previous()?;
        Ok(disposal::leftovers(tree, self.module))
    }
}
