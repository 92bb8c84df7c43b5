//! Making an install work in another tree than the one that it was built for.
//!
//! Text and links simply get the new path. In a binary file nothing can move: a shorter path is
//! padded with slashes, and a longer one fits only into run paths and the paths of libraries.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use walkdir::WalkDir;

use crate::elf::{self, Layout, Text};
use crate::process;

/// ELF files and static libraries. Any other binary file may have checksums of its own.
const PADDABLE: [&[u8]; 2] = [b"\x7fELF", b"!<arch>\n"];
const SHOWN_FILES: usize = 6;

pub struct Move<'a> {
    /// The old `software` folder or prefix, by each of its names.
    pub from: &'a [PathBuf],
    pub to: &'a Path,
    /// Where the install will be.
    pub prefix: &'a Path,
    pub harmless: &'a [String],
}

/// The folder as it is named, and where that leads.
pub fn names_of(folder: &Path) -> Vec<PathBuf> {
    [folder.into()]
        .into_iter()
        .chain(folder.canonicalize().ok().filter(|real| real != folder))
        .collect()
}

fn as_bytes(path: &Path) -> Vec<u8> {
    path.components()
        .collect::<PathBuf>()
        .into_os_string()
        .into_vec()
}

/// Whether the text that follows a path makes it that of a sibling with a longer name.
fn goes_on(rest: &[u8]) -> bool {
    rest.first().is_some_and(|next| {
        next.is_ascii_alphanumeric() || !next.is_ascii() || b"._+-~@".contains(next)
    })
}

impl Move<'_> {
    /// Returns whether any binary file keeps the old path, as the recipe allows.
    pub fn apply(&self, files_at: &Path) -> Result<bool> {
        if self.from.iter().any(|old| old == self.to) {
            return Ok(false);
        }
        let mut unchanged = Vec::new();
        let mut seen = HashSet::new();
        for entry in WalkDir::new(files_at)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != RECORDS)
        {
            process::check_signal()?;
            let entry = entry.on("read", files_at)?;
            let path = entry.path();
            let inner = entry
                .path()
                .strip_prefix(files_at)
                .on("read", entry.path())?;
            if entry.file_type().is_symlink() {
                let target = self.replaced(
                    fs::read_link(path).on("read", path)?.as_os_str().as_bytes(),
                    false,
                );
                files::link(path, Path::new(std::ffi::OsStr::from_bytes(&target)))?;
            } else if entry.file_type().is_file() {
                // Each hard link to a file has the same bytes.
                let is_first_name = seen.insert(path.symlink_metadata().on("read", path)?.ino());
                if is_first_name && !self.move_file(path, inner)? {
                    unchanged.push(inner.to_owned());
                }
            }
        }
        // Python corrects the path in its byte code when it loads that.
        unchanged.retain(|inner| inner.extension().is_none_or(|extension| extension != "pyc"));
        let is_harmless = |inner: &PathBuf| {
            self.harmless.iter().any(|pattern| {
                glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_path(inner))
            })
        };
        let stuck: Vec<_> = unchanged
            .iter()
            .filter(|inner| !is_harmless(inner))
            .take(SHOWN_FILES)
            .map(|inner| inner.display().to_string())
            .collect();
        if stuck.is_empty() {
            return Ok(!unchanged.is_empty());
        }
        let old = self
            .from
            .first()
            .map(|old| old.display().to_string())
            .unwrap_or_default();
        Err(Error::failure(format!("it cannot move from {old} to {}, which cannot be written into these binary files", self.to.display()))
            .details(stuck)
            .help("programs need a cache that was filled from a tree with a long path; or list these files under [relocation] if they work so"))
    }

    /// The places of the old paths that `bytes` holds, in order, each with its length.
    fn mentions(&self, bytes: &[u8]) -> Vec<(usize, usize)> {
        let places = |old: Vec<u8>| {
            let whole =
                memmem::find_iter(bytes, &old).filter(|at| !goes_on(&bytes[at + old.len()..]));
            whole.map(|at| (at, old.len())).collect::<Vec<_>>()
        };
        let mut all: Vec<_> = self
            .from
            .iter()
            .flat_map(|old| places(as_bytes(old)))
            .collect();
        all.sort_unstable();
        // One name may be the end of another.
        all.dedup_by(|later, earlier| later.0 < earlier.0 + earlier.1);
        all
    }

    fn replaced(&self, bytes: &[u8], keeps_length: bool) -> Vec<u8> {
        let new = as_bytes(self.to);
        let mut changed = Vec::with_capacity(bytes.len());
        let mut done = 0;
        for (at, length) in self
            .mentions(bytes)
            .into_iter()
            .filter(|(_, length)| !keeps_length || new.len() <= *length)
        {
            changed.extend_from_slice(&bytes[done..at]);
            changed.extend_from_slice(&new);
            done = at + length;
            if keeps_length {
                changed.resize(done, b'/');
            }
        }
        changed.extend_from_slice(&bytes[done..]);
        changed
    }

    /// Returns whether it could. Otherwise a run path has to fit where it is, by way of `$ORIGIN` if need be.
    fn move_library_paths(&self, file: &Path) -> Result<bool> {
        let moved = |old: &str| {
            let new = String::from_utf8(self.replaced(old.as_bytes(), false)).ok()?;
            (new != old).then_some(new)
        };
        let dynamic = elf::read(file).ok().flatten().unwrap_or_default();
        let mut folders = dynamic.rpath.iter().chain(&dynamic.runpath);
        Ok(folders.any(|folder| moved(folder).is_some())
            && elf::rewrite(file, |(Text::Library(old) | Text::RunPath(old))| moved(old))?)
    }

    /// Returns whether nothing in it still leads to the old tree.
    fn move_file(&self, path: &Path, inner: &Path) -> Result<bool> {
        let mut bytes = fs::read(path).on("read", path)?;
        if self.mentions(&bytes).is_empty() {
            return Ok(true);
        }
        if !bytes.contains(&0) {
            return files::rewrite(path, &self.replaced(&bytes, false)).map(|()| true);
        }
        if !PADDABLE.iter().any(|start| bytes.starts_with(start)) {
            return Ok(false);
        }
        if self.move_library_paths(path)? {
            bytes = fs::read(path).on("read", path)?;
        }
        let layout = Layout::of(&bytes);
        for run_path in layout.iter().flat_map(|layout| &layout.run_paths) {
            let moved = self.replaced(&bytes[run_path.text.clone()], false);
            if moved != bytes[run_path.text.clone()] {
                let origin = files::parent(&self.prefix.join(inner)).to_owned();
                run_path
                    .write(
                        &mut bytes,
                        &String::from_utf8_lossy(&moved),
                        &origin,
                        self.to,
                    )
                    .ok_or_else(|| {
                        Error::failure(format!(
                            "the run path of {} has no room for {}",
                            inner.display(),
                            self.to.display()
                        ))
                        .help("fill the cache from a tree with a longer path")
                    })?;
            }
        }
        let is_used = |at: usize| {
            layout
                .as_ref()
                .is_none_or(|layout| layout.is_loaded_data(at))
        };
        let is_whole = self
            .mentions(&bytes)
            .into_iter()
            .all(|(at, length)| as_bytes(self.to).len() <= length || !is_used(at));
        files::rewrite(path, &self.replaced(&bytes, true)).map(|()| is_whole)
    }
}
