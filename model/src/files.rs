//! File operations that several stages share.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};
use walkdir::WalkDir;

use crate::error::{OnPath, Result};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut hashing = Hashing::default();
    io::copy(
        &mut io::BufReader::with_capacity(1 << 16, File::open(path).on("open", path)?),
        &mut hashing,
    )
    .on("read", path)?;
    Ok(hashing.sha256())
}

/// Takes bytes only for their SHA-256 sum.
#[derive(Default)]
pub struct Hashing(Sha256);

impl Hashing {
    pub fn sha256(self) -> String {
        hex::encode(self.0.finalize())
    }
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether anything is at `path`, be it a dangling link.
pub fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether `path` is a folder, and not a link to one.
pub fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

pub fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}

/// For a decision that must not take a passing fault for absence.
pub fn must_exist(path: &Path) -> Result<bool> {
    match path.try_exists() {
        Err(cause) if cause.kind() == ErrorKind::NotADirectory => Ok(false),
        found => found.on("read", path),
    }
}

/// What is in a folder, in order; nothing if it is not there.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// Seconds and nanoseconds.
pub type FileTime = (i64, i64);

/// Unlike the time of modification, no program can set it back.
pub fn change_time(found: &fs::Metadata) -> FileTime {
    (found.ctime(), found.ctime_nsec())
}

pub fn size(path: &Path) -> u64 {
    let found = WalkDir::new(path)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok());
    found
        .filter(|found| !found.is_dir())
        .map(|found| found.len())
        .sum()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).on("create", path)
}

fn drafts() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(".rbuild-")
        .suffix(".part")
        .permissions(Permissions::from_mode(0o666));
    builder
}

/// A hidden file beside `path`, for [`commit`]. It is removed when dropped.
pub fn draft(path: &Path) -> Result<NamedTempFile> {
    create_folder(parent(path))?;
    drafts()
        .tempfile_in(parent(path))
        .on("write in", parent(path))
}

/// A [`draft`] that only its owner can read, until the caller says who else may.
pub fn private_draft(path: &Path) -> Result<NamedTempFile> {
    create_folder(parent(path))?;
    drafts()
        .permissions(Permissions::from_mode(0o600))
        .tempfile_in(parent(path))
        .on("write in", parent(path))
}

/// A temporary folder that only its owner can read. It is removed when the value is dropped.
pub fn scratch() -> Result<TempDir> {
    scratch_in(&std::env::temp_dir(), "rbuild-")
}

/// A [`scratch`] folder in `folder`, whose name begins with `start`.
pub fn scratch_in(folder: &Path, start: &str) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(start)
        .permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(folder).on("write in", folder)
}

/// Gives a draft its name, so that readers see all of it or nothing.
pub fn commit(draft: NamedTempFile, path: &Path) -> Result<()> {
    draft.as_file().sync_all().on("write", path)?;
    name(draft, path).and_then(|()| sync(parent(path)))
}

fn name<F>(draft: NamedTempFile<F>, path: &Path) -> Result<()> {
    let draft = draft.into_temp_path();
    fs::rename(&draft, path).on("write", path)?;
    let _ = draft.keep();
    Ok(())
}

pub fn is_draft(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.starts_with(".rbuild-") && name.ends_with(".part"))
}

/// Makes the renames in a folder outlast a power cut.
pub fn sync(folder: &Path) -> Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some network file systems have no need of it, and say so.
        Err(cause) if cause.kind() == ErrorKind::InvalidInput => Ok(()),
        synced => synced.on("sync", folder),
    }
}

/// Writes out all files under `folder`. One call for the file system costs less than one for each.
pub fn sync_file_system(folder: &Path) -> Result<()> {
    File::open(folder)
        .and_then(|folder| Ok(rustix::fs::syncfs(folder)?))
        .on("sync", folder)
}

pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut file = draft(path)?;
    file.write_all(bytes.as_ref()).on("write", path)?;
    commit(file, path)
}

/// Writes a file that need not outlast a power cut, or whose file system is synced later.
pub fn write_unsynced(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut file = draft(path)?;
    file.write_all(bytes.as_ref()).on("write", path)?;
    name(file, path)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).on("move", from)
}

/// Swaps two folders in one step, which NFS and Lustre cannot.
pub fn exchange(one: &Path, other: &Path) -> Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)
        .map_err(io::Error::from)
        .on("move", one)
}

/// Lets the owner change `path`, which archives and installers may have made read-only. Another
/// administrator's file stays as it is, because its group may well be allowed to change it.
pub fn grant_owner(path: &Path, bits: u32) -> Result<()> {
    let mode = path.metadata().on("read", path)?.permissions().mode();
    if mode & bits == bits {
        return Ok(());
    }
    match fs::set_permissions(path, Permissions::from_mode(mode | bits)) {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Ok(()),
        changed => changed.on("change", path),
    }
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Ok(found) if found.is_dir() => {}
        _ => return fs::remove_file(path).on("remove", path),
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    for entry in WalkDir::new(path).into_iter().flatten() {
        if entry.file_type().is_dir() {
            grant_owner(entry.path(), 0o700)?;
        }
    }
    fs::remove_dir_all(path).on("remove", path)
}

/// Makes `path` a symbolic link to `target`, in place of any file or link.
pub fn link(path: &Path, target: &Path) -> Result<()> {
    if fs::read_link(path).is_ok_and(|current| current == target) {
        return Ok(());
    }
    create_folder(parent(path))?;
    if is_present(path) {
        fs::remove_file(path).on("replace", path)?;
    }
    symlink(target, path).on("create", path)
}

/// Makes a link so that readers find the old file or the new link at every moment.
pub fn link_atomically(path: &Path, target: &Path) -> Result<()> {
    create_folder(parent(path))?;
    let draft = drafts().make_in(parent(path), |draft| symlink(target, draft));
    name(draft.on("write in", parent(path))?, path).and_then(|()| sync(parent(path)))
}

/// Copies a file or folder to `to`. Links stay links, and files keep their times.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    copy_walk(WalkDir::new(from).follow_root_links(false), from, to)
}

/// Copies what `from` points to, and if `follows_links` what the links under it point to.
pub fn copy_content(from: &Path, to: &Path, follows_links: bool) -> Result<()> {
    match from.canonicalize() {
        Ok(real) if to.canonicalize().is_ok_and(|to| to == real) => Ok(()),
        Ok(real) => copy_walk(WalkDir::new(&real).follow_links(follows_links), &real, to),
        Err(_) => copy(from, to),
    }
}

fn copy_walk(walk: WalkDir, from: &Path, to: &Path) -> Result<()> {
    // Listed first, because `to` may lie within `from`.
    for entry in walk.into_iter().collect::<Vec<_>>() {
        let entry = entry.on("read", from)?;
        let source = entry.path();
        let target = match entry.depth() {
            0 => to.to_path_buf(),
            _ => to.join(source.strip_prefix(from).on("copy", source)?),
        };
        if entry.file_type().is_dir() {
            create_folder(&target)?;
        } else if entry.file_type().is_symlink() {
            link(&target, &fs::read_link(source).on("read", source)?)?;
        } else {
            // An earlier copy may be read-only, or a link.
            let _ = fs::remove_file(&target);
            fs::copy(source, &target).on("copy", source)?;
            // Python's byte code is valid only for the time of its source.
            let time = fs::metadata(source).and_then(|found| found.modified());
            time.and_then(|time| File::open(&target)?.set_modified(time))
                .on("write", &target)?;
        }
    }
    Ok(())
}

/// What a shell's pattern matches in `folder`. A name that exists as it stands needs no escaping.
pub fn matches(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    if is_present(&folder.join(pattern)) {
        return Ok(vec![folder.join(pattern)]);
    }
    walk_pattern(folder, pattern, true)
}

/// The paths that match `pattern`, where `*` also stands for a name that starts with a dot.
pub fn matches_with_hidden(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    walk_pattern(folder, pattern, false)
}

/// The glob crate's own walk passes over a name that is not UTF-8, or panics at it.
fn walk_pattern(
    folder: &Path,
    pattern: &str,
    require_literal_leading_dot: bool,
) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions {
        require_literal_leading_dot,
        ..glob::MatchOptions::new()
    };
    let mut found = vec![folder.to_path_buf()];
    for part in Path::new(pattern).iter().map(OsStr::to_string_lossy) {
        let next = found.iter();
        found = if part == "**" {
            let is_open = |entry: &walkdir::DirEntry| {
                let is_hidden =
                    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
                entry.path().is_dir() && !(is_hidden && require_literal_leading_dot)
            };
            let below = |top| {
                WalkDir::new(top)
                    .sort_by_file_name()
                    .into_iter()
                    .filter_entry(is_open)
            };
            next.flat_map(below)
                .flatten()
                .map(walkdir::DirEntry::into_path)
                .collect()
        } else if part.contains(['*', '?', '[']) {
            let wanted = glob::Pattern::new(&part).on("match", Path::new(pattern))?;
            let fits = |path: &PathBuf| {
                wanted.matches_with(
                    &path.file_name().unwrap_or_default().to_string_lossy(),
                    options,
                )
            };
            next.flat_map(|top| entries(top)).filter(fits).collect()
        } else {
            next.map(|top| top.join(&*part))
                .filter(|path| is_present(path))
                .collect()
        };
    }
    found.retain(|path| !pattern.ends_with('/') || path.is_dir());
    Ok(found)
}

/// The time in UTC, as stored files give it.
pub fn timestamp() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string()
}

/// Keeps the file's permissions, even where they forbid writing.
pub fn rewrite(path: &Path, content: &[u8]) -> Result<()> {
    let permissions = path.metadata().on("read", path)?.permissions();
    grant_owner(path, 0o200)?;
    fs::write(path, content).on("write", path)?;
    fs::set_permissions(path, permissions).on("change", path)
}
