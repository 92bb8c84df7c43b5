//! The recipe files under a folder. A robot path has thousands of folders, and a shared file system
//! charges for each call, so an entry is looked at only where the listing does not give its type.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, RawDir};

use super::Origin;

/// Picks files by their names.
pub type Filter<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// What one call may return of a folder.
const BUFFER: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Flat,
    Deep,
}

struct Walk<'a> {
    depth: Depth,
    filter: Filter<'a>,
    buffer: &'a mut [MaybeUninit<u8>],
    found: Vec<Origin>,
}

pub fn is_searched(name: &OsStr) -> bool {
    !name.as_bytes().starts_with(b".") && name != "__archive__"
}

/// In the order of their names. `top` may itself be a recipe. What cannot be read is left out.
pub fn list(top: &Path, depth: Depth, filter: Filter) -> Vec<Origin> {
    let buffer = &mut [MaybeUninit::uninit(); BUFFER];
    let mut walk = Walk {
        depth,
        filter,
        buffer,
        found: Vec::new(),
    };
    if walk.enter(top) == Err(rustix::io::Errno::NOTDIR) && top.is_file() {
        walk.add_if_wanted(top);
    }
    walk.found
}

fn is_wanted(name: &OsStr, filter: Filter) -> bool {
    filter(&name.to_string_lossy())
}

fn leads_back(link: &Path) -> bool {
    let target = link.canonicalize().ok();
    link.ancestors()
        .skip(1)
        .any(|folder| folder.canonicalize().ok() == target)
}

impl Walk<'_> {
    fn enter(&mut self, folder: &Path) -> rustix::io::Result<()> {
        let open = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let mut listing = RawDir::new(open, self.buffer);
        let mut entries = Vec::new();
        while let Some(Ok(entry)) = listing.next() {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = entry.file_type();
            let may_be_entered = self.depth == Depth::Deep && kind != FileType::RegularFile;
            if is_searched(name) && (may_be_entered || is_wanted(name, self.filter)) {
                entries.push((folder.join(name), kind));
            }
        }
        drop(listing);
        // Within one folder, whole paths sort as their names do, and need not be taken apart.
        entries.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        for (path, kind) in entries {
            match kind {
                FileType::RegularFile => self.add(&path),
                FileType::Directory if self.depth == Depth::Deep => drop(self.enter(&path)),
                FileType::Symlink | FileType::Unknown => self.follow(&path),
                _ => {}
            }
        }
        Ok(())
    }

    fn follow(&mut self, path: &Path) {
        let Ok(target) = path.metadata() else { return };
        if target.is_file() {
            self.add_if_wanted(path);
        } else if self.depth == Depth::Deep && !(path.is_symlink() && leads_back(path)) {
            let _ = self.enter(path);
        }
    }

    fn add_if_wanted(&mut self, file: &Path) {
        if file
            .file_name()
            .is_some_and(|name| is_wanted(name, self.filter))
        {
            self.add(file);
        }
    }

    fn add(&mut self, file: &Path) {
        self.found
            .push(Origin::File(file.strip_prefix(".").unwrap_or(file).into()));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_but_never_in_a_circle() {
        let top = tempfile::tempdir().unwrap();
        let at = |path: &str| top.path().join(path);
        for file in [
            "robot/b/B.EB",
            "robot/a.toml",
            "robot/.git/c.eb",
            "robot/d.txt",
            "far/e.eb",
        ] {
            rbuild_model::files::write_unsynced(&at(file), "").unwrap();
        }
        let links = [
            ("robot/b/up", ".."),
            ("robot/far", "../far"),
            ("far/back", "../robot"),
            ("robot/f.eb", "a.toml"),
            ("robot/dangling.eb", "absent"),
        ];
        links
            .iter()
            .for_each(|(link, target)| symlink(target, at(link)).unwrap());
        let names = |path, depth, filter| {
            Vec::from_iter(list(&at(path), depth, filter).iter().map(Origin::file_name))
        };
        let all: Filter = &|name| name != "d.txt";
        assert_eq!(
            names("robot", Depth::Deep, all),
            ["a.toml", "B.EB", "f.eb", "e.eb"]
        );
        assert_eq!(names("robot", Depth::Flat, all), ["a.toml", "f.eb"]);
        assert_eq!(
            names("robot", Depth::Deep, &|name| name.starts_with('e')),
            ["e.eb"]
        );
        assert_eq!(names("robot/a.toml", Depth::Deep, all), ["a.toml"]);
    }
}
