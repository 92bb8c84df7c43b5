//! The group and permissions of what rbuild puts in the tree.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use walkdir::WalkDir;

use crate::error::{OnPath, Result};
use crate::layout::RECORDS;

#[derive(Debug, Clone, Copy)]
pub struct Sharing {
    pub group: Option<u32>,
    pub umask: u32,
    /// The set-group-ID and sticky bits that folders get.
    pub folder_bits: u32,
}

impl Sharing {
    /// Everyone gets what the owner has, less the umask.
    pub fn apply(&self, path: &Path) -> Result<()> {
        let found = path.symlink_metadata().on("read", path)?;
        // Another group or more permissions would let more users act as its owner.
        if found.is_file() && found.mode() & 0o6000 != 0 {
            let narrowed = Permissions::from_mode(found.mode() & !self.umask);
            return fs::set_permissions(path, narrowed).on("set the permissions of", path);
        }
        if self.group.is_some_and(|group| group != found.gid()) {
            lchown(path, None, self.group).on("set the group of", path)?;
        }
        let mode = found.mode() & 0o7777;
        let is_folder = found.is_dir();
        let owner = mode >> 6 & 7 | if is_folder { 7 } else { 4 };
        let special = mode & 0o7000 | if is_folder { self.folder_bits } else { 0 };
        let wanted = special | (owner * 0o111) & !self.umask;
        if found.is_symlink() || (wanted == mode && special == 0) {
            return Ok(());
        }
        fs::set_permissions(path, Permissions::from_mode(wanted)).on("set the permissions of", path)
    }

    pub fn is_for_group_only(self) -> bool {
        self.group.is_some() && self.umask & 0o044 == 0o004
    }

    /// These permissions for `group`, and none for anybody outside it.
    pub fn only_for(self, group: u32) -> Self {
        Self {
            group: Some(group),
            umask: self.umask | 0o007,
            ..self
        }
    }

    pub fn apply_under(&self, top: &Path) -> Result<()> {
        WalkDir::new(top)
            .into_iter()
            .try_for_each(|entry| self.apply(entry.on("read", top)?.path()))
    }

    /// Folders that exist already are someone's choice, and stay as they are.
    pub fn create_folder(&self, path: &Path) -> Result<()> {
        let missing: Vec<&Path> = path
            .ancestors()
            .take_while(|folder| !folder.is_dir())
            .collect();
        missing
            .into_iter()
            .rev()
            .try_for_each(|folder| match fs::create_dir(folder) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
                // Another rbuild may remove an empty folder at once.
                created => created.on("create", folder).and_then(|()| {
                    self.apply(folder)
                        .or_else(|error| if folder.exists() { Err(error) } else { Ok(()) })
                }),
            })
    }
}

/// Takes all write permissions from an install, but for those of rbuild's own records.
pub fn make_read_only(install: &Path) -> Result<()> {
    let is_record = |entry: &walkdir::DirEntry| entry.depth() == 1 && entry.file_name() == RECORDS;
    for entry in WalkDir::new(install)
        .into_iter()
        .filter_entry(|entry| !is_record(entry))
    {
        let entry = entry.on("read", install)?;
        let path = entry.path();
        let mode = entry
            .path()
            .symlink_metadata()
            .on("read", entry.path())?
            .mode();
        if !entry.path_is_symlink() {
            let narrowed = Permissions::from_mode(mode & 0o7555);
            fs::set_permissions(path, narrowed).on("set the permissions of", path)?;
        }
    }
    Ok(())
}

/// Lets the owner change a copy of a read-only install.
pub fn make_writable(copy: &Path) -> Result<()> {
    let entries = WalkDir::new(copy).into_iter().flatten();
    entries
        .filter(|entry| !entry.path_is_symlink())
        .try_for_each(|entry| crate::files::grant_owner(entry.path(), 0o200))
}
