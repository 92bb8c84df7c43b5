//! Where a package's files may lie. The source path has EasyBuild's layout, so both can share it.

use std::fs;
use std::path::PathBuf;

use crate::error::{Error, Kind, OnPath, Result};
use crate::files;
use crate::recipe::Origin;
use crate::settings::Settings;
use crate::spec::{Archive, Name, Patch, Spec};

pub struct Locator<'a> {
    pub settings: &'a Settings,
    spec: &'a Spec,
    origin: &'a Origin,
}

fn by_letter(name: &Name) -> PathBuf {
    [name[..1].to_lowercase(), name.to_string()].iter().collect()
}

impl<'a> Locator<'a> {
    pub fn new(settings: &'a Settings, spec: &'a Spec, origin: &'a Origin) -> Self {
        Self { settings, spec, origin }
    }

    /// Each file of this name: beside the recipe, then on the source path.
    pub fn copies(&self, file: &str) -> impl Iterator<Item = PathBuf> {
        let on_source_path = self.settings.sourcepath.iter().flat_map(|top| {
            let by_name =
                self.spec.names().flat_map(|name| [top.join(by_letter(name)), top.join(name)]);
            by_name.chain([top.clone()])
        });
        let folders = self.origin.folder().into_iter().chain(on_source_path);
        folders.map(move |folder| folder.join(file)).filter(|path| path.is_file())
    }

    /// Where a download goes. UCX-ROCm shares the folder of the UCX whose name it extends.
    pub fn cached(&self, file: &str) -> PathBuf {
        let base = self.spec.provides.iter().find(|name| self.spec.name.starts_with(&***name));
        self.settings.source_cache.join(by_letter(base.unwrap_or(&self.spec.name))).join(file)
    }

    pub fn absent(&self, file: &str) -> Error {
        let folders: Vec<_> =
            self.settings.sourcepath.iter().map(|top| top.to_string_lossy()).collect();
        Error::failure(format!("{file} is not beside the recipe or in {}", folders.join(" or ")))
            .help("put it in one of those places, or pass --sourcepath")
    }

    pub fn unchecked_file(&self, archive: &Archive) -> Result<PathBuf> {
        self.copies(&archive.file).next().ok_or_else(|| self.absent(&archive.file))
    }

    pub fn patch(&self, patch: &Patch) -> Result<Vec<u8>> {
        let wrong = |error: Error| Error { kind: Kind::Request, ..error.about(self.origin) };
        let bytes = match (self.origin.sibling(&patch.file), self.copies(&patch.file).next()) {
            (Some(bytes), _) => bytes,
            (None, Some(path)) => fs::read(&path).on("read", &path)?,
            (None, None) => return Err(wrong(self.absent(&patch.file))),
        };
        let actual = files::sha256(&bytes);
        match patch.sha256.as_deref().filter(|expected| *expected != actual) {
            Some(expected) => Err(wrong(super::mismatch(&patch.file, expected, &actual))),
            None => Ok(bytes),
        }
    }
}
