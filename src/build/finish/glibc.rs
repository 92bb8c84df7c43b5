//! A folder of links to the host's C library, which comes first in each run path.
//!
//! Nearly every file needs `libc` or `libm`, and the loader would look for them in all other folders
//! first. Their whole paths would be as quick, but then an install could not start in a container or
//! on a node that has them elsewhere. There, the links lead nowhere, and the loader searches on.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::environment::{Environment, system_library_folders};
use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::layout::Folder;
use rbuild_plan::tree::Tree;

use crate::elf::{self, Dynamic};

const LIBC: &str = "libc.so.6";
/// These have to be of one build with the loader, so no module can bring others.
const LIBRARIES: [&str; 9] = [
    LIBC,
    "libm.so.6",
    "libmvec.so.1",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
    "libresolv.so.2",
    "libanl.so.1",
];
/// The loader starts with the highest of these that the CPU has.
const PLACES: [&str; 4] = [
    "",
    "glibc-hwcaps/x86-64-v2",
    "glibc-hwcaps/x86-64-v3",
    "glibc-hwcaps/x86-64-v4",
];

pub struct Glibc<'a> {
    tree: &'a Tree,
    /// The host's folder with the library and its loader.
    folder: &'static Path,
}

impl<'a> Glibc<'a> {
    pub fn has(library: &str) -> bool {
        LIBRARIES.contains(&library)
    }

    /// `None` if the compiler that is `loaded` stands on a C library of its own, as EESSI's does.
    pub fn for_build(tree: &'a Tree, loaded: &Environment) -> Option<Self> {
        let read = |file: PathBuf| elf::read(&file).ok()?;
        let mut folders = system_library_folders().iter();
        let folder = folders.find(|folder| read(folder.join(LIBC)).is_some())?;
        let compiler = loaded.which("gcc").and_then(read).unwrap_or_default();
        Some(Self { tree, folder }).filter(|glibc| glibc.suits(&compiler))
    }

    /// False for a program that names another loader.
    pub fn suits(&self, file: &Dynamic) -> bool {
        file.loader.as_ref().is_none_or(|loader| {
            let of_host = self.folder.join(loader.file_name().unwrap_or_default());
            loader.canonicalize().ok() == of_host.canonicalize().ok()
        })
    }

    /// The folder, which is made if the tree has none yet.
    pub fn links(&self) -> Result<PathBuf> {
        let Tree {
            software, sharing, ..
        } = self.tree;
        let links = Folder::Glibc.under(software);
        if links.exists() {
            return Ok(links);
        }
        // Where the host has builds for several CPUs, its loader has to choose.
        let below = [self.folder.to_owned(), self.folder.join("glibc-hwcaps")];
        let entries = below.iter().flat_map(fs::read_dir).flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let folders = Vec::from_iter(folders.map(|entry| entry.path()));
        let has_variants = |name: &str| folders.iter().any(|folder| folder.join(name).exists());
        let draft = files::scratch_in(software, ".rbuild-")?;
        for name in LIBRARIES.into_iter().filter(|name| !has_variants(name)) {
            for place in PLACES {
                files::link(
                    &draft.path().join(place).join(name),
                    &self.folder.join(name),
                )?;
            }
        }
        sharing.apply_under(draft.path())?;
        // Another build may have been quicker, and no install depends on it.
        let _ = fs::rename(draft.path(), &links);
        Ok(links)
    }
}
