//! The paths that the builds of one package were made for, and where their files are.
//!
//! A first install is made for `VERSION`, and each rebuild for a `.VERSION.rb-TAG` of its own. Once
//! that is published, its path is a link to `VERSION` for good.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::layout::{Record, Sibling, Tag};
use rbuild_model::receipt::Inputs;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_model::stored;
use serde::{Deserialize, Serialize};

use super::Tree;

/// A finished build that is not yet published. It waits for a job to check it on its own hosts,
/// or for the rest of its group.
#[derive(Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub prefix: PathBuf,
    pub receipt: Receipt,
    /// In a group, the receipt that it has once it is published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub published: Option<Box<Receipt>>,
}

impl Candidate {
    /// False once something else has taken the place of its folder.
    pub fn has_its_files(&self) -> bool {
        Record::Manifest.of(&self.prefix).exists()
    }

    pub fn is_build_of(&self, inputs: &Inputs, is_in_group: bool) -> bool {
        self.published.is_some() == is_in_group
            && self.receipt.inputs == *inputs
            && self.has_its_files()
    }
}

impl Tree {
    /// Links, and the folders of builds that are running, waiting or live.
    pub fn build_paths(&self, module: &ModuleName) -> Vec<PathBuf> {
        self.siblings(module, |sibling| matches!(sibling, Sibling::Build(_)))
    }

    /// Each path that leads to the install.
    pub fn paths(&self, module: &ModuleName) -> Vec<PathBuf> {
        let prefix = self.prefix(module);
        let mut all = self.siblings(module, |sibling| {
            matches!(sibling, Sibling::Build(_) | Sibling::Generation(_))
        });
        let real = prefix.canonicalize().ok();
        all.retain(|path| path.canonicalize().ok() == real);
        [vec![prefix], all].concat()
    }

    /// What a build that starts now is made for. It stays the same until one is published, so that
    /// a failed one can be resumed.
    pub fn fresh_prefix(&self, module: &ModuleName) -> PathBuf {
        let prefix = self.prefix(module);
        if !Receipt::path(&prefix).exists() && self.foreign_files(module).is_none() {
            return prefix;
        }
        let since = self
            .receipt(module)
            .ok()
            .flatten()
            .map(|receipt| receipt.installed_at);
        let mut seed = format!("{since:?} {:?}", self.paths(module));
        // A link of that name is the path of an earlier build, which programs may still use.
        loop {
            let path = self.beside(module, &Sibling::Build(Tag::of(&seed)));
            if !path.is_symlink() && !self.folder(module).is_ok_and(|live| live == path) {
                return path;
            }
            seed += "+";
        }
    }

    /// What `rbuild develop` builds for. It never changes, so that a build folder can be used again.
    pub fn develop_prefix(&self, module: &ModuleName) -> PathBuf {
        self.beside(module, &Sibling::Build(Tag::of("develop in private")))
    }

    /// What the files of such a build name once they are published, so that the next can have its prefix to itself.
    pub fn developed_tag() -> Tag {
        Tag::of("develop")
    }

    /// The build that holds the install, if `VERSION` is rbuild's link to one.
    pub fn linked_build(&self, module: &ModuleName) -> Result<Option<Sibling>> {
        let prefix = self.prefix(module);
        match fs::read_link(&prefix) {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
                Ok(None)
            }
            target => Ok(Self::build_tag(module, &target.on("read", &prefix)?).map(Sibling::Build)),
        }
    }

    /// The tag of `path`, if that is the prefix of one of the package's rebuilds.
    pub fn build_tag(module: &ModuleName, path: &Path) -> Option<Tag> {
        match Sibling::at(path, &module.version)? {
            Sibling::Build(tag) => Some(tag),
            _ => None,
        }
    }

    /// The folder that holds the install's files.
    pub fn folder(&self, module: &ModuleName) -> Result<PathBuf> {
        let linked = self.linked_build(module)?;
        Ok(linked.map_or_else(|| self.prefix(module), |build| self.beside(module, &build)))
    }

    /// The build folder of an install that was made in `prefix` for CTest's benchmarks.
    pub fn kept_build(&self, module: &ModuleName, prefix: &Path) -> PathBuf {
        self.beside(
            module,
            &Sibling::KeptBuildFolder(Self::build_tag(module, prefix)),
        )
    }

    pub fn kept_builds(&self, module: &ModuleName) -> Vec<PathBuf> {
        self.siblings(module, |sibling| {
            matches!(sibling, Sibling::KeptBuildFolder(_))
        })
    }

    /// The kept build folder that the install `built` came from.
    pub fn kept_build_of(&self, built: &Receipt) -> PathBuf {
        let name = built.build_folder.file_name().unwrap_or_default();
        self.prefix(&built.spec.module_name()).with_file_name(name)
    }

    pub fn candidate_record(&self, module: &ModuleName) -> PathBuf {
        self.beside(module, &Sibling::Candidate)
    }

    pub fn candidate(&self, module: &ModuleName) -> Result<Option<Candidate>> {
        let found: Option<Candidate> = stored::read(&self.candidate_record(module))?;
        // Another host may know the tree by another path.
        let here = |path: &Path| {
            self.prefix(module)
                .with_file_name(path.file_name().unwrap_or_default())
        };
        Ok(found.map(|candidate| Candidate {
            prefix: here(&candidate.prefix),
            ..candidate
        }))
    }
}
