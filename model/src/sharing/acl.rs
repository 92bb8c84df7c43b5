//! POSIX access control lists, in the form of Linux's extended attributes.

use std::path::Path;

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::error::{OnPath, Result};

const ACCESS: &str = "system.posix_acl_access";
const DEFAULT: &str = "system.posix_acl_default";
const VERSION: [u8; 4] = 2_u32.to_le_bytes();
/// The kernel's limit for one attribute.
const MAX_BYTES: usize = 1 << 16;

pub const OWNER: u16 = 0x01;
pub const OWNING_GROUP: u16 = 0x04;
const MASK: u16 = 0x10;
pub const OTHERS: u16 = 0x20;

#[derive(Clone)]
pub struct Acl(Vec<Entry>);

#[derive(Clone, Copy)]
struct Entry {
    /// One of the constants, or the tag of a named user or group.
    tag: u16,
    /// As one digit of a mode.
    permissions: u32,
    id: [u8; 4],
}

impl Acl {
    /// The list that new files in `folder` inherit, if it has one.
    pub fn default_of(folder: &Path) -> Option<Self> {
        let mut bytes = Vec::with_capacity(MAX_BYTES);
        getxattr(folder, DEFAULT, spare_capacity(&mut bytes)).ok()?;
        let entry = |&[tag, _, permissions, _, id @ ..]: &[u8; 8]| Entry {
            tag: tag.into(),
            permissions: permissions.into(),
            id,
        };
        let (entries, _) = bytes.strip_prefix(&VERSION)?.as_chunks();
        Some(Self(entries.iter().map(entry).collect()))
    }

    /// The list with other permissions. `change` gets each tag with what the entry really grants.
    pub fn map(&self, change: impl Fn(u16, u32) -> u32) -> Self {
        let mask = self.permissions(MASK).unwrap_or(7);
        let is_masked = |tag| ![OWNER, MASK, OTHERS].contains(&tag);
        let mut entries = self.0.clone();
        let mut new_mask = 0;
        for entry in &mut entries {
            let limit = if is_masked(entry.tag) { mask } else { 7 };
            entry.permissions = match entry.tag {
                // The entries are in the order of their tags, so all that it masks have come by now.
                MASK => new_mask,
                tag => change(tag, entry.permissions & limit),
            };
            if is_masked(entry.tag) {
                new_mask |= entry.permissions;
            }
        }
        Self(entries)
    }

    fn permissions(&self, tag: u16) -> Option<u32> {
        let entry = self.0.iter().find(|entry| entry.tag == tag);
        entry.map(|entry| entry.permissions)
    }

    /// The mode that a file with this list has.
    pub fn mode(&self) -> u32 {
        let group = self.permissions(MASK).or(self.permissions(OWNING_GROUP));
        let digits = [self.permissions(OWNER), group, self.permissions(OTHERS)];
        digits
            .into_iter()
            .fold(0, |mode, digit| mode << 3 | digit.unwrap_or(0))
    }

    pub fn set_on(&self, path: &Path) -> Result<()> {
        self.write(path, ACCESS)
    }

    pub fn set_as_default_of(&self, folder: &Path) -> Result<()> {
        self.write(folder, DEFAULT)
    }

    fn write(&self, path: &Path, attribute: &str) -> Result<()> {
        let mut bytes = VERSION.to_vec();
        for entry in &self.0 {
            bytes.extend(entry.tag.to_le_bytes());
            bytes.extend((entry.permissions as u16).to_le_bytes());
            bytes.extend(entry.id);
        }
        setxattr(path, attribute, &bytes, XattrFlags::empty())
            .map_err(std::io::Error::from)
            .on("set the permissions of", path)
    }
}
