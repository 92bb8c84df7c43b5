//! File operations that several stages share.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use crate::error::{OnPath, Result};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut file = File::open(path).on("open", path)?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).on("read", path)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// Whether anything is at `path`, be it a dangling link.
pub fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).on("create", path)
}

/// A hidden file beside `path`, for [`commit`]. It is removed when dropped.
pub fn draft(path: &Path) -> Result<NamedTempFile> {
    create_folder(parent(path))?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".rbuild-").suffix(".part").permissions(Permissions::from_mode(0o666));
    builder.tempfile_in(parent(path)).on("write in", parent(path))
}

/// Gives a draft its name, so that readers see all of it or nothing.
pub fn commit(draft: NamedTempFile, path: &Path) -> Result<()> {
    draft.as_file().sync_all().on("write", path)?;
    draft.persist(path).map(drop).on("write", path)
}

pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut file = draft(path)?;
    file.write_all(bytes.as_ref()).on("write", path)?;
    commit(file, path)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).on("move", from)
}

/// Lets the owner change `path`, which archives and installers may have made read-only.
pub fn grant_owner(path: &Path, bits: u32) -> Result<()> {
    let mode = path.metadata().on("read", path)?.permissions().mode();
    if mode & bits == bits {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode | bits)).on("change", path)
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

/// Copies a file or folder to `to`. Links stay links.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from).follow_root_links(false) {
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
            fs::copy(source, &target).on("copy", source)?;
        }
    }
    Ok(())
}
