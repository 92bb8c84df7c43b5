//! The members of a tar stream.

use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rbuild_model::files;
use tar::EntryType;

use super::{Limits, check_member, set_time, tar_stream};

/// Python's archives have a member's time only in its extended header, and 1970 in the plain one.
fn extended_time(entry: &mut tar::Entry<impl Read>) -> Option<SystemTime> {
    let record = entry
        .pax_extensions()
        .ok()??
        .flatten()
        .find(|record| record.key() == Ok("mtime"))?;
    // Whole seconds, as the members without such a header have.
    let seconds = record.value().ok()?.split('.').next()?.parse().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

fn relative(path: &Path) -> PathBuf {
    path.components()
        .filter(|part| !matches!(part, Component::RootDir | Component::CurDir))
        .collect()
}

/// A file that was given to tar twice is a link to itself, and a later member replaces an earlier one.
fn hard_link(top: &Path, target: &Path, path: &Path) -> io::Result<()> {
    let mut way = [target, path]
        .into_iter()
        .flat_map(|end| end.ancestors().skip(1));
    if way.any(|folder| !folder.as_os_str().is_empty() && top.join(folder).is_symlink()) {
        let problem = format!(
            "its member {} would land outside the build folder",
            path.display()
        );
        return Err(io::Error::other(problem));
    }
    if target == path {
        return Ok(());
    }
    let _ = fs::remove_file(top.join(path));
    fs::create_dir_all(files::parent(&top.join(path)))?;
    fs::hard_link(top.join(target), top.join(path))
}

/// The tar crate would make a plain file of a pipe or a folder's listing, and of
/// the map that a pax archive has for a file with holes.
fn needs_tar_program(entry: &mut tar::Entry<impl Read>) -> io::Result<bool> {
    use EntryType::{Continuous, Directory, GNUSparse, Link, Regular, Symlink, XGlobalHeader};
    let is_known = matches!(
        entry.header().entry_type(),
        Regular | Continuous | Directory | Link | Symlink | GNUSparse | XGlobalHeader
    );
    let mut records = entry.pax_extensions()?.into_iter().flatten().flatten();
    Ok(!is_known || records.any(|record| record.key_bytes().starts_with(b"GNU.sparse.")))
}

pub fn unpack(source: &Path, into: &Path, limits: Limits) -> io::Result<()> {
    let stream = || {
        let most = limits.bytes + 2048 * limits.entries;
        tar_stream(source).map(|stream| stream.take(most))
    };
    let mut archive = tar::Archive::new(stream()?);
    let mut writer = Some(Writer::new(into));
    let mut bytes = 0;
    // Every member is checked, whoever goes on to write it.
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        // tar drops a leading `/`, and so does `unpack_in`.
        let path = relative(&entry.path()?);
        bytes += u128::from(entry.size());
        check_member(&path)?;
        limits.check(count, bytes)?;
        if matches!(
            entry.header().entry_type(),
            EntryType::Char | EntryType::Block
        ) {
            let problem = format!("its member {} is a device", path.display());
            return Err(io::Error::other(problem));
        }
        if needs_tar_program(&mut entry)? {
            writer = None;
        }
        if let Some(writer) = &mut writer {
            writer.write(&mut entry, path)?;
        }
    }
    match writer {
        Some(writer) => writer.finish(),
        None => by_tar_program(stream()?, into),
    }
}

fn by_tar_program(mut stream: impl Read, into: &Path) -> io::Result<()> {
    let plain = |error: rbuild_model::error::Error| io::Error::other(error.message);
    files::remove(into).map_err(plain)?;
    fs::create_dir(into)?;
    let mut complaints = tempfile::tempfile()?;
    let mut tar = Command::new("tar")
        .args(["-xf", "-", "--no-same-owner", "--no-same-permissions", "-C"])
        .arg(into)
        .env_remove("TAR_OPTIONS")
        .stdin(Stdio::piped())
        .stderr(complaints.try_clone()?)
        .spawn()
        .map_err(|cause| io::Error::other(format!("it needs the program `tar`: {cause}")))?;
    // tar may stop reading at the end mark, and its status tells whether it has had enough.
    let _ = tar
        .stdin
        .take()
        .map(|mut input| io::copy(&mut stream, &mut input));
    if !tar.wait()?.success() {
        io::Seek::rewind(&mut complaints)?;
        return Err(io::Error::other(io::read_to_string(complaints)?));
    }
    let all = walkdir::WalkDir::new(into).into_iter().flatten();
    all.filter(|entry| entry.file_type().is_dir())
        .try_for_each(|folder| files::grant_owner(folder.path(), 0o700).map_err(plain))
}

struct Writer<'a> {
    into: &'a Path,
    /// The member just before, if that was a plain file.
    last_file: Option<PathBuf>,
    /// These are set last, because each new member changes its folder's.
    folder_times: Vec<(PathBuf, SystemTime)>,
}

impl<'a> Writer<'a> {
    fn new(into: &'a Path) -> Self {
        Self {
            into,
            last_file: None,
            folder_times: Vec::new(),
        }
    }

    fn write(&mut self, entry: &mut tar::Entry<impl Read>, path: PathBuf) -> io::Result<()> {
        let kind = entry.header().entry_type();
        let last_file = self.last_file.take();
        if kind.is_hard_link() {
            let target = relative(&entry.link_name()?.unwrap_or_default());
            check_member(&target)?;
            return hard_link(self.into, &target, &path);
        }
        let place = self.into.join(&path);
        let extended = extended_time(entry).filter(|_| kind.is_file() || kind.is_dir());
        // `unpack_in` refuses a way that leads out through a link, by looking at each folder on it.
        // The way to the file just before needs no second look.
        let unpacked = match last_file {
            Some(last) if kind.is_file() && last.parent() == path.parent() => {
                entry.unpack(&place).map(drop)
            }
            _ => entry.unpack_in(self.into).map(drop),
        };
        unpacked.map_err(|cause| match std::error::Error::source(&cause) {
            Some(inner) => io::Error::other(format!("{}: {inner}", path.display())),
            None => cause,
        })?;
        if kind.is_dir() && !place.is_symlink() {
            files::grant_owner(&place, 0o700).map_err(|error| io::Error::other(error.message))?;
            let plain = Duration::from_secs(entry.header().mtime().unwrap_or_default());
            if let Some(time) = extended.or(SystemTime::UNIX_EPOCH.checked_add(plain)) {
                // A later member may change a link on the way to it.
                self.folder_times.push((place.canonicalize()?, time));
            }
        } else if let Some(time) = extended.filter(|_| kind.is_file()) {
            set_time(&place, time)?;
        }
        self.last_file = (kind.is_file() && path.file_name().is_some()).then_some(path);
        Ok(())
    }

    fn finish(self) -> io::Result<()> {
        self.folder_times
            .iter()
            .try_for_each(|(folder, time)| set_time(folder, *time))
    }
}
