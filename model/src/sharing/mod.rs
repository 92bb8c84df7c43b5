//! The group and permissions of what rbuild puts in the tree.

mod acl;

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use walkdir::WalkDir;

use crate::error::{OnPath, Result};
use crate::files;
use crate::layout::RECORDS;
use acl::Acl;

const WRITE: u32 = 2;

#[derive(Debug, Clone, Copy)]
pub struct Sharing {
    pub group: Option<u32>,
    pub umask: u32,
    /// The set-group-ID and sticky bits that folders get.
    pub folder_bits: u32,
    pub readers: Readers,
}

/// Whom a file is for. Those who may write to the tree are its administrators.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    UsersOfTree,
    /// The members of one group, and the administrators that an access control list names.
    Licensees,
    Administrators,
}

impl Sharing {
    /// Everyone gets what the owner has, less the umask. The folder's default access control list
    /// goes before that.
    pub fn apply(&self, path: &Path) -> Result<()> {
        self.apply_with(path, Acl::default_of(files::parent(path)).as_ref())
    }

    fn apply_with(&self, path: &Path, inherited: Option<&Acl>) -> Result<()> {
        let found = path.symlink_metadata().on("read", path)?;
        let set_mode = |mode| {
            fs::set_permissions(path, Permissions::from_mode(mode))
                .on("set the permissions of", path)
        };
        // Another group or more permissions would let more users act as its owner.
        if found.is_file() && found.mode() & 0o6000 != 0 {
            return set_mode(found.mode() & !self.umask);
        }
        if self.group.is_some_and(|group| group != found.gid()) {
            lchown(path, None, self.group).on("set the group of", path)?;
        }
        if found.is_symlink() {
            return Ok(());
        }

        let mode = found.mode() & 0o7777;
        let is_folder = found.is_dir();
        let owner = mode >> 6 & 7 | if is_folder { 7 } else { 4 };
        let special = mode & 0o7000 | if is_folder { self.folder_bits } else { 0 };
        let plain = (owner * 0o111) & !self.umask;
        let Some(inherited) = inherited else {
            return if plain == mode && special == 0 {
                Ok(())
            } else {
                set_mode(special | plain)
            };
        };
        let list = inherited.map(|tag, granted| self.entry(tag, granted, plain) & owner);
        set_mode(special | list.mode())?;
        list.set_on(path)?;
        if is_folder {
            inherited.set_as_default_of(path)
        } else {
            Ok(())
        }
    }

    /// What an entry of an inherited list becomes, for a file that would otherwise get the mode `plain`.
    fn entry(&self, tag: u16, granted: u32, plain: u32) -> u32 {
        let of_group = plain >> 3 & 7;
        let still_granted = match self.readers {
            Readers::UsersOfTree => granted,
            _ if granted & WRITE == 0 => 0,
            _ => granted,
        };
        match tag {
            acl::OWNER => 7,
            acl::OWNING_GROUP if self.readers == Readers::Licensees => of_group,
            acl::OWNING_GROUP => of_group | still_granted,
            acl::OTHERS => plain & granted & 7,
            _ => still_granted,
        }
    }

    /// For what may hold a secret, or licensed files of any kind.
    pub fn for_administrators(self) -> Self {
        let group_writes = self.umask & WRITE << 3 == 0;
        Self {
            umask: if group_writes { 0o007 } else { 0o077 },
            readers: Readers::Administrators,
            ..self
        }
    }

    /// Whether someone else may have to go on with what is made in `folder`.
    pub fn has_other_administrators(self, folder: &Path) -> bool {
        self.umask & WRITE << 3 == 0 || Acl::default_of(folder).is_some()
    }

    pub fn is_for_group_only(self) -> bool {
        self.group.is_some() && self.umask & 0o044 == 0o004
    }

    /// These permissions for `group`, and none for anybody outside it.
    pub fn only_for(self, group: u32) -> Self {
        Self {
            group: Some(group),
            umask: self.umask | 0o007,
            readers: Readers::Licensees,
            ..self
        }
    }

    pub fn apply_under(&self, top: &Path) -> Result<()> {
        let inherited = Acl::default_of(files::parent(top));
        let mut entries = WalkDir::new(top).into_iter();
        entries.try_for_each(|entry| {
            self.apply_with(entry.on("read", top)?.path(), inherited.as_ref())
        })
    }

    /// The same for each file that the caller may change.
    pub fn apply_where_possible(&self, top: &Path) {
        let inherited = Acl::default_of(files::parent(top));
        for entry in WalkDir::new(top).into_iter().flatten() {
            let _ = self.apply_with(entry.path(), inherited.as_ref());
        }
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
        .try_for_each(|entry| files::grant_owner(entry.path(), 0o200))
}
