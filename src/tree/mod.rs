//! The install tree: where things are, what is installed, and how it changes safely.

mod lock;
mod modulefile;
mod proof;
mod receipt;
mod transaction;

use std::fs;
use std::path::{Path, PathBuf};

pub use modulefile::{module_edits, render_module, search_paths};
pub use proof::{CheckResult, CheckStatus, Hardware, Ladder, Rung, RungResult};
pub use receipt::{Inputs, Link, Receipt, Target, UsedSource};
pub use transaction::Transaction;

use crate::error::Result;
use crate::files;
use crate::settings::Settings;
use crate::spec::{ModuleName, Name};

/// The folder of an install that holds its receipt, recipe and log.
pub const RECORDS: &str = ".rbuild";

#[derive(Debug, Clone)]
pub struct Tree {
    root: PathBuf,
}

impl Tree {
    pub fn new(settings: &Settings) -> Self {
        Self { root: settings.installpath.clone() }
    }

    fn software(&self, name: &Name) -> PathBuf {
        self.root.join("software").join(name)
    }

    pub fn prefix(&self, module: &ModuleName) -> PathBuf {
        self.software(&module.name).join(&module.version)
    }

    /// The folder for `module use`.
    pub fn modules(&self) -> PathBuf {
        self.root.join("modules/all")
    }

    pub fn module_file(&self, module: &ModuleName) -> PathBuf {
        self.modules().join(format!("{module}.lua"))
    }

    fn class_link(&self, module: &ModuleName, class: &Name) -> Option<PathBuf> {
        (&**class != "all")
            .then(|| self.root.join("modules").join(class).join(format!("{module}.lua")))
    }

    /// A hidden sibling of the prefix: on the same file system, so that renames work.
    fn beside(&self, module: &ModuleName, purpose: &str) -> PathBuf {
        self.software(&module.name).join(format!(".{}.{purpose}", module.version))
    }

    fn work(&self, module: &ModuleName) -> PathBuf {
        self.beside(module, "work")
    }

    fn journal(&self, module: &ModuleName) -> PathBuf {
        self.work(module).join("journal")
    }

    fn set_aside(&self, module: &ModuleName) -> PathBuf {
        self.work(module).join("old")
    }

    /// The `DESTDIR` of an install.
    pub fn destdir(&self, module: &ModuleName) -> PathBuf {
        self.work(module).join("stage")
    }

    /// The receipt of the install, also while a transaction has it set aside.
    pub fn receipt(&self, module: &ModuleName) -> Result<Option<Receipt>> {
        match Receipt::read(&self.prefix(module))? {
            None => Receipt::read(&self.set_aside(module)),
            found => Ok(found),
        }
    }

    /// Whether an install has its module, and no transaction on it is open.
    pub fn is_published(&self, module: &ModuleName) -> bool {
        self.module_file(module).exists() && !self.journal(module).exists()
    }

    /// What lies in the place of a package without being rbuild's own.
    pub fn foreign_files(&self, module: &ModuleName) -> Option<PathBuf> {
        let prefix = self.prefix(module);
        let is_ours = || self.journal(module).exists() || Receipt::path(&prefix).exists();
        if files::has_entries(&prefix) {
            return (!is_ours()).then_some(prefix);
        }
        let file = self.module_file(module);
        let text = fs::read(&file).ok()?;
        (!text.starts_with(modulefile::FIRST_WORDS.as_bytes())).then_some(file)
    }

    /// Each folder under `software/NAME`. Those with a receipt are installs.
    pub fn versions(&self, name: &Name) -> Vec<ModuleName> {
        let entries = fs::read_dir(self.software(name)).into_iter().flatten().flatten();
        let folders = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let versions =
            folders.filter(|folder| !folder.starts_with('.')).filter_map(|f| f.parse().ok());
        let mut modules: Vec<_> =
            versions.map(|version| ModuleName { name: name.clone(), version }).collect();
        modules.sort();
        modules
    }
}

/// The folders of an install that hold libraries. One that links to the other does not count.
pub fn library_folders(files_at: &Path) -> impl Iterator<Item = &'static str> {
    let is_real =
        |name: &&str| files_at.join(name).symlink_metadata().is_ok_and(|found| found.is_dir());
    ["lib", "lib64"].into_iter().filter(is_real)
}
