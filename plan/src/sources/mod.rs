//! Where a package's files lie, and whether they are the right ones.
//!
//! A plan hashes the patches and local sources that it finds here, and the `fetch` module of the
//! `rbuild` crate downloads what is absent. The source path has EasyBuild's layout, so both can share it.

mod checksum;
mod folder;
mod listed;
mod resolved;

use std::fs;
use std::path::PathBuf;

use rbuild_model::error::{Error, Kind, OnPath, Result};
use rbuild_model::files;
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::{Archive, Patch, Source, Spec};

use crate::recipe::{Origin, Recipe, letter_of};
use crate::settings::Settings;

pub use checksum::mismatch;
pub use folder::{LOCK_HEADER, pack};
pub use listed::{ListedFile, listed_files};
pub use resolved::{RESOLVED, resolution_in};

pub struct Locator<'a> {
    pub settings: &'a Settings,
    spec: &'a Spec,
    recipe: &'a Recipe,
}

fn by_letter(name: &str) -> PathBuf {
    [letter_of(name), name.to_string()].iter().collect()
}

impl<'a> Locator<'a> {
    pub fn new(settings: &'a Settings, spec: &'a Spec, recipe: &'a Recipe) -> Self {
        Self {
            settings,
            spec,
            recipe,
        }
    }

    /// Who may read what is downloaded for the package.
    pub fn sharing(&self) -> Result<Sharing> {
        self.settings.sharing_of(self.spec)
    }

    /// Each copy of the file: beside the recipe, for an easyconfig on the robot path, then on the source path.
    pub fn copies(&self, archive: &Archive) -> impl Iterator<Item = PathBuf> + use<> {
        let robot = self
            .settings
            .robot_paths
            .iter()
            .filter(|_| self.spec.conventions().files == Files::Fetched);
        let names = || {
            archive
                .filed_under
                .as_deref()
                .into_iter()
                .chain(self.spec.names().map(|name| &**name))
        };
        let for_extensions = (!self.spec.extensions.is_empty())
            .then(|| by_letter(&self.spec.name).join("extensions"));
        let under = |top: &PathBuf| {
            names()
                .flat_map(|name| [top.join(by_letter(name)), top.join(name)])
                .chain(for_extensions.iter().map(|folder| top.join(folder)))
                .chain([top.clone()])
                .collect::<Vec<_>>()
        };
        let folders = self
            .recipe
            .origins()
            .filter_map(Origin::folder)
            .chain(robot.chain(&self.settings.sourcepath).flat_map(under));
        // A job has its copy right beside the recipe.
        let beside = self
            .recipe
            .origin
            .folder()
            .filter(|_| archive.found_in.is_some());
        let folders =
            folders.map(|folder| folder.join(archive.found_in.as_deref().unwrap_or_default()));
        let paths = Vec::from_iter(
            folders
                .chain(beside)
                .map(|folder| folder.join(archive.local_name())),
        );
        paths
            .into_iter()
            .filter(|path| path.is_file())
            .filter_map(|path| std::path::absolute(path).ok())
    }

    /// Where a download goes. UCX-ROCm shares the folder of the UCX whose name it extends.
    pub fn cached(&self, file: &str) -> PathBuf {
        let base = self
            .spec
            .provides
            .iter()
            .find(|name| self.spec.name.starts_with(&***name));
        self.settings
            .source_cache
            .join(by_letter(base.unwrap_or(&self.spec.name)))
            .join(file)
    }

    /// Where a download goes. A file of another package goes to that one's folder, where all can find it.
    pub fn place_for(&self, archive: &Archive) -> PathBuf {
        let name = archive.local_name();
        let top = &self.settings.source_cache;
        archive.filed_under.as_ref().map_or_else(
            || self.cached(name),
            |other| top.join(by_letter(other)).join(name),
        )
    }

    pub fn absent(&self, archive: &Archive) -> Error {
        let folders: Vec<_> = self
            .settings
            .sourcepath
            .iter()
            .map(|top| top.to_string_lossy())
            .collect();
        Error::failure(format!(
            "{} is not beside the recipe or in {}",
            archive.local_name(),
            folders.join(" or ")
        ))
        .details(archive.instructions.clone())
        .help("put it in one of those places, or pass --sourcepath")
    }

    pub fn unchecked_file(&self, archive: &Archive) -> Result<PathBuf> {
        self.copies(archive)
            .next()
            .ok_or_else(|| self.absent(archive))
    }

    /// An easyconfig's patch may also lie where its first source does.
    pub fn patch_as_download(&self, patch: &Patch) -> Archive {
        let first = self
            .spec
            .sources
            .first()
            .filter(|_| self.spec.conventions().files == Files::Fetched);
        let urls = if let Some(Source::Archive(first)) = first {
            &first.urls[..]
        } else {
            &[]
        };
        let beside = urls.iter().filter_map(|url| {
            format!("{}/{}", url.rsplit_once('/')?.0, patch.file)
                .parse()
                .ok()
        });
        Archive {
            urls: patch
                .file
                .parse()
                .map_or_else(|_| beside.collect(), |named| vec![named]),
            ..patch.as_archive()
        }
    }

    pub fn patch(&self, patch: &Patch) -> Result<Vec<u8>> {
        let wrong = |error: Error| Error {
            kind: Kind::Request,
            ..error.about(&self.recipe.origin)
        };
        let mut beside = self
            .recipe
            .origins()
            .filter_map(|origin| Some((origin, origin.sibling(&patch.file)?)));
        if self
            .recipe
            .origins()
            .any(|origin| origin.folder().is_none())
            && let Some((Origin::BuiltIn(_), bytes)) = beside.next()
        {
            return Ok(bytes);
        }
        let archive = patch.as_archive();
        let path = self.unchecked_file(&archive).map_err(wrong)?;
        let bytes = fs::read(&path).on("read", &path)?;
        match mismatch(&path, &files::sha256(&bytes), &archive.accepted())? {
            Some(lines) => Err(wrong(wrong_checksum(&patch.file, lines))),
            None => Ok(bytes),
        }
    }
}

pub fn wrong_checksum(what: &str, lines: Vec<String>) -> Error {
    Error::failure(format!("{what} has the wrong checksum")).details(lines)
}
