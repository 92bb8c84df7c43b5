//! Removing an install that EasyBuild made by itself. It has no manifest, so its whole folder goes.

use std::fs;

use rbuild_model::error::Result;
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
    pub fn remove_easybuilds(self, modules: &[Linked]) -> Result<()> {
        for Linked { text, .. } in modules {
            let inner = text
                .file
                .strip_prefix(self.tree.modules())
                .unwrap_or(&text.file);
            let in_classes = files::entries(&self.tree.modules)
                .into_iter()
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
        disposal::throw_away(self.tree, self.module, &self.tree.folder(self.module)?)?;
        files::remove(&self.prefix)?;
        self.discard_previous()
    }
}
