//! The install tree as a plan sees it: where things are, and what is installed.
//!
//! The names are those of [`rbuild_model::layout`]. This only reads. The `publish` module of the `rbuild` crate makes every change.

mod at_rest;
mod builds;
mod foreign;
mod inventory;
mod journal;
mod module_text;
mod others;
mod records;
mod search_paths;
mod stacks;
mod suffix;

pub use builds::Candidate;
pub use foreign::{defines_alias, is_hidden_by_site};
pub use inventory::Inventory;
pub use journal::{Incoming, Journal, Swap, SwapMethod, Switched};
pub use module_text::ModuleText;
pub use others::Linked;
pub use search_paths::{Install, Rules};
pub use stacks::{StackIdentity, StackRecord};

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use rbuild_model::error::Result;
use rbuild_model::layout::{Folder, RECORDS, Sibling, WorkEntry};
use rbuild_model::receipt::{ModuleFile, Receipt, Target};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::{ModuleName, Name};
use rbuild_model::{files, stored};

use crate::settings::Settings;

#[derive(Debug, Clone)]
pub struct Tree {
    pub software: PathBuf,
    pub modules: PathBuf,
    all_modules: PathBuf,
    /// The folders on `MODULEPATH` that are not this tree's.
    other_modules: OnceLock<Vec<PathBuf>>,
    of_other_groups: Vec<PathBuf>,
    builds: PathBuf,
    pub failures: PathBuf,
    pub easybuild_locks: PathBuf,
    /// Whether each install can also be reached at the path of its module, below `software`.
    pub has_paths_of_modules: bool,
    pub sharing: Sharing,
    pub lock_timeout: Duration,
    /// See [`Self::at_rest`].
    known_receipts: Option<at_rest::KnownReceipts>,
}

impl Tree {
    pub fn new(settings: &Settings) -> Self {
        Self {
            software: settings.software.clone(),
            modules: settings.modules.clone(),
            all_modules: settings
                .modules
                .join(settings.modules_suffix())
                .components()
                .collect(),
            other_modules: OnceLock::new(),
            of_other_groups: settings.modules_of_other_groups(),
            builds: settings.buildpath.clone(),
            failures: Folder::Failures.under(&settings.installpath),
            easybuild_locks: settings.easybuild_locks(),
            has_paths_of_modules: settings.names_folders_by_scheme(),
            sharing: settings.sharing,
            lock_timeout: settings.lock_timeout,
            known_receipts: None,
        }
    }

    /// This tree, blind to the other modules on `MODULEPATH`.
    pub fn alone(self) -> Self {
        Self {
            other_modules: Vec::new().into(),
            ..self
        }
    }

    fn software(&self, name: &Name) -> PathBuf {
        self.software.join(name)
    }

    pub fn prefix(&self, module: &ModuleName) -> PathBuf {
        self.software(&module.name).join(&module.version)
    }

    /// The folders that list modules by their class. Where users see the top itself, there are none.
    pub fn class_folders(&self) -> Option<Vec<PathBuf>> {
        (self.all_modules != self.modules).then(|| files::entries(&self.modules))
    }

    /// The folder for `module use`.
    pub fn modules(&self) -> PathBuf {
        self.all_modules.clone()
    }

    pub fn beside(&self, module: &ModuleName, sibling: &Sibling) -> PathBuf {
        self.software(&module.name)
            .join(sibling.file_name(&module.version))
    }

    pub fn work(&self, module: &ModuleName) -> PathBuf {
        self.beside(module, &Sibling::Work)
    }

    pub fn in_work(&self, module: &ModuleName, entry: WorkEntry) -> PathBuf {
        self.work(module).join(entry.name())
    }

    pub fn journal(&self, module: &ModuleName) -> PathBuf {
        self.in_work(module, WorkEntry::Journal)
    }

    pub fn set_aside(&self, module: &ModuleName) -> PathBuf {
        self.in_work(module, WorkEntry::OldInstall)
    }

    pub fn journal_entry(&self, module: &ModuleName) -> Result<Option<Journal>> {
        stored::read(&self.journal(module))
    }

    /// The paths of those of the package's siblings that exist and that `is_wanted` picks.
    pub fn siblings(&self, module: &ModuleName, is_wanted: fn(Sibling) -> bool) -> Vec<PathBuf> {
        let mut paths = files::entries(&self.software(&module.name));
        paths.retain(|path| Sibling::at(path, &module.version).is_some_and(is_wanted));
        paths
    }

    /// Where the install before the last rebuild is kept.
    pub fn previous(&self, module: &ModuleName) -> PathBuf {
        self.beside(module, &Sibling::Previous)
    }

    pub fn previous_receipt(&self, module: &ModuleName) -> Result<Option<Receipt>> {
        Receipt::read(&self.previous(module))
    }

    /// A file that is there while nobody has asked for the package itself.
    pub fn dependency_mark(&self, module: &ModuleName) -> PathBuf {
        self.beside(module, &Sibling::Dependency)
    }

    /// The hash lets two trees share a build path.
    pub fn build_folder(&self, module: &ModuleName) -> PathBuf {
        let unique = files::sha256(self.prefix(module).as_os_str().as_encoded_bytes());
        self.builds
            .join(&module.name)
            .join(format!("{}-{}", module.version, &unique[..8]))
    }

    /// The versions of `name` that have a build folder for this tree.
    pub fn unfinished_builds(&self, name: &Name) -> Vec<ModuleName> {
        let module_of = |folder: PathBuf| {
            let version = folder
                .file_name()?
                .to_str()?
                .rsplit_once('-')?
                .0
                .parse()
                .ok()?;
            Some(ModuleName {
                name: name.clone(),
                version,
            })
            .filter(|module| self.build_folder(module) == folder)
        };
        files::entries(&self.builds.join(name))
            .into_iter()
            .filter_map(module_of)
            .collect()
    }

    /// Whether a run has left its work folder or its lock. It may also still be running.
    pub fn is_interrupted(&self, module: &ModuleName) -> bool {
        self.work(module).exists() || self.beside(module, &Sibling::Lock).exists()
    }

    /// The receipt of the install, also while a transaction has it set aside.
    pub fn receipt(&self, module: &ModuleName) -> Result<Option<Receipt>> {
        if self.journal_entry(module)? == Some(Journal::Removal) {
            return Ok(None);
        }
        match Receipt::read(&self.prefix(module))? {
            None => Receipt::read(&self.set_aside(module)),
            found => Ok(found),
        }
    }

    /// Whether an install has all its modules, and no transaction on it is open.
    pub fn is_published(&self, receipt: &Receipt) -> bool {
        receipt
            .modules
            .iter()
            .all(|module| self.module_path(module).exists())
            && !self.has_journal(&receipt.spec.module_name())
    }

    /// False where the installs are another user's, or on a read-only mount.
    pub fn is_writable(&self, module: &ModuleName) -> bool {
        rustix::fs::access(self.software(&module.name), rustix::fs::Access::WRITE_OK).is_ok()
    }

    pub fn has_journal(&self, module: &ModuleName) -> bool {
        self.journal(module).exists()
    }

    /// Whether an install's dependency is still there, be it a package of the tree or an adopted module.
    pub fn has(&self, target: &Target) -> bool {
        let has_receipt = |module| matches!(self.shared_receipt(module), Ok(Some(_)));
        match target {
            // Another tool may have rebuilt it, or its install may have been rolled back to.
            Target::Module(module) => {
                has_receipt(module)
                    || self
                        .foreign_files(module)
                        .is_some_and(|found| !found.join(RECORDS).exists())
            }
            Target::External(external) => external.adopted.as_ref().is_none_or(|adopted| {
                adopted.foreign.file.exists() || has_receipt(&adopted.module)
            }),
        }
    }

    /// The packages that an install's module loads, and that are no longer there.
    pub fn lost_dependencies<'a>(
        &'a self,
        of: &'a Receipt,
    ) -> impl Iterator<Item = &'a ModuleName> {
        let lost = of
            .dependencies
            .iter()
            .filter(|link| !self.has(&link.target));
        lost.filter_map(|link| link.target.module())
    }

    /// This tree with its installs in `folder`, for locks on other things than packages.
    pub fn with_software(&self, folder: &Path) -> Self {
        Self {
            software: folder.into(),
            known_receipts: None,
            ..self.clone()
        }
    }

    /// Views lie, and are locked, like the installs of this tree.
    pub fn views(&self) -> Self {
        self.with_software(&Folder::Views.under(&self.software))
    }

    pub fn module_path(&self, module: &ModuleFile) -> PathBuf {
        self.modules().join(module.path())
    }

    /// Files in the prefix of a package that are not rbuild's own.
    pub fn foreign_files(&self, module: &ModuleName) -> Option<PathBuf> {
        let prefix = self.prefix(module);
        let is_ours = || {
            Receipt::path(&prefix).exists()
                || self
                    .journal_entry(module)
                    .is_ok_and(|entry| entry.is_some_and(|journal| journal.owns_prefix()))
                || self.set_aside(module).exists()
                || self.candidate(module).is_ok_and(|found| {
                    found.is_some_and(|candidate| {
                        candidate.prefix == prefix && candidate.has_its_files()
                    })
                })
        };
        (files::has_entries(&prefix) && !is_ours()).then_some(prefix)
    }

    /// Each version of `name` that has a prefix or a hidden sibling. Those with a receipt are installs.
    pub fn traces(&self, name: &Name) -> BTreeSet<ModuleName> {
        let module_of = |path: PathBuf| {
            let file = path.file_name()?.to_str()?;
            let version = if file.starts_with('.') {
                Sibling::split(file)?.0
            } else {
                file
            };
            Some(ModuleName {
                name: name.clone(),
                version: version.parse().ok()?,
            })
        };
        files::entries(&self.software(name))
            .into_iter()
            .filter_map(module_of)
            .collect()
    }

    pub fn all_traces(&self) -> Vec<ModuleName> {
        let names = files::entries(&self.software)
            .into_iter()
            .filter_map(|path| path.file_name()?.to_str()?.parse().ok());
        names.flat_map(|name| self.traces(&name)).collect()
    }
}

/// The folders of an install that hold libraries. One that links to the other does not count.
pub fn library_folders(files_at: &Path) -> impl Iterator<Item = &'static str> {
    let is_real = |name: &&str| {
        files_at
            .join(name)
            .symlink_metadata()
            .is_ok_and(|found| found.is_dir())
    };
    ["lib", "lib64"].into_iter().filter(is_real)
}
