//! The files that an install needs from others: libraries, interpreters, and what its links and scripts name.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use walkdir::{DirEntry, WalkDir};

use super::Change;
use crate::elf;

/// A longer script has an archive appended to it.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

/// The program that a script's `#!` line names.
pub fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    String::from_utf8_lossy(start.strip_prefix(b"#!")?)
        .split_whitespace()
        .next()
        .map(Into::into)
}

/// All of an install but rbuild's records.
pub(super) fn entries_of(install: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let all = WalkDir::new(install).sort_by_file_name().into_iter();
    all.filter_entry(|entry| entry.file_name() != RECORDS)
        .flatten()
}

fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o100 != 0)
}

impl Change<'_> {
    /// The first file of the install at `top` that needs something that goes. `loaded` are the
    /// folders that modules put on its library path.
    pub(super) fn first_lost_file(&self, top: &Path, loaded: &[PathBuf]) -> Option<String> {
        entries_of(top).skip(1).find_map(|entry| {
            let path = entry.path();
            let lost = match entry.file_type() {
                kind if kind.is_symlink() => self.lost_target(path),
                kind if kind.is_file() => self
                    .lost_library(path, loaded)
                    .or_else(|| self.lost_by_script(path)),
                _ => None,
            }?;
            Some(format!(
                "{} needs {lost}",
                path.strip_prefix(top).ok()?.display()
            ))
        })
    }

    /// Whether `path` goes, or is a program now and will be none.
    pub(super) fn breaks(&self, path: &Path) -> bool {
        let stops_running = || {
            self.after(path)
                .is_some_and(|new| !is_program(&new) && elf::needed(&new).is_empty())
        };
        self.takes(path) || (is_program(path) && stops_running())
    }

    fn lost_target(&self, link: &Path) -> Option<String> {
        let target = files::parent(link).join(fs::read_link(link).ok()?);
        self.breaks(&target).then(|| target.display().to_string())
    }

    fn lost_library(&self, file: &Path, loaded: &[PathBuf]) -> Option<String> {
        let dynamic = elf::read(file).ok()??;
        let mut folders = dynamic.folders(file);
        folders.extend_from_slice(loaded);
        let is_lost = |name: &&String| {
            let places = dynamic.places(name, &folders);
            places.iter().any(|place| place.exists())
                && places.iter().all(|place| self.after(place).is_none())
        };
        dynamic.needed.iter().find(is_lost).cloned()
    }

    /// Its interpreter, or any other file that it names by its whole path.
    fn lost_by_script(&self, script: &Path) -> Option<String> {
        let interpreter = interpreter(script)?;
        let mut text = Vec::new();
        File::open(script)
            .ok()?
            .take(MAX_SCRIPT_BYTES)
            .read_to_end(&mut text)
            .ok()?;
        let path_at = |start: usize| {
            let is_in_path = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/._+-@".contains(byte);
            let length = text[start..].iter().take_while(is_in_path).count();
            Path::new(OsStr::from_bytes(&text[start..start + length]))
        };
        let starts = self
            .paths()
            .flat_map(|install| memmem::find_iter(&text, install.as_os_str().as_bytes()));
        let named = starts.map(path_at).filter(|path| path.is_file());
        let lost = [&*interpreter]
            .into_iter()
            .chain(named)
            .find(|path| self.breaks(path))?;
        Some(lost.display().to_string())
    }

    /// A library that the files in `previous` need, and that has since got another version in its name.
    pub(super) fn renamed_library(&self, previous: &Path, live: &Path) -> Option<String> {
        let stem = |name: &str| name.split_once(".so").map(|(stem, _)| stem.to_owned());
        let of_previous =
            Vec::from_iter(entries_of(previous).map(|entry| entry.file_name().to_owned()));
        elf::files_under(previous).find_map(|(path, dynamic)| {
            let dynamic = dynamic.ok()?;
            let inner = path.strip_prefix(previous).ok()?;
            let mut folders = dynamic.folders(&path);
            folders.retain(|folder| folder.starts_with(&self.tree.software));
            let folders = Vec::from_iter(folders.iter().filter_map(|folder| self.after(folder)));
            let is_renamed = |name: &&String| {
                let mut there = folders.iter().flat_map(|folder| files::entries(folder));
                folders.iter().all(|folder| !folder.join(name).exists())
                    && !of_previous.iter().any(|file| file == name.as_str())
                    && !elf::needed(&live.join(inner)).contains(name)
                    && there.any(|other| {
                        stem(&other.file_name().unwrap_or_default().to_string_lossy()) == stem(name)
                    })
            };
            let name = dynamic.needed.iter().find(is_renamed)?;
            Some(format!(
                "{} needs {name}, which its dependency no longer has",
                inner.display()
            ))
        })
    }
}
