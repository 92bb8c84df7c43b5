//! Archives into the build folder, and nowhere else.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path};

use crate::error::{Error, OnPath, Result};
use crate::{files, process};

/// What one archive may unpack to. The limits grow with its own size, so that a small bomb is
/// refused quickly: real sources expand up to thirtyfold, and take hundreds of bytes for a file.
#[derive(Clone, Copy)]
struct Limits {
    entries: u64,
    bytes: u64,
}

impl Limits {
    fn for_size(size: u64) -> Self {
        Self {
            entries: (size / 16).clamp(50_000, 5_000_000),
            bytes: size.saturating_mul(200).clamp(1 << 30, 256 << 30),
        }
    }

    fn check(self, entries: usize, bytes: u128) -> io::Result<()> {
        if entries as u64 <= self.entries && bytes <= self.bytes.into() {
            return Ok(());
        }
        let Self { entries, bytes } = self;
        Err(io::Error::other(format!(
            "it is past the limit for an archive of its size: {entries} entries and {} GiB",
            bytes >> 30
        )))
    }
}

type Decoder = fn(BufReader<File>) -> io::Result<Box<dyn Read>>;

const TAR_FORMATS: [(&[&str], Decoder); 5] = [
    (&[".tar"], |file| Ok(Box::new(file))),
    (&[".tar.gz", ".tgz"], |file| Ok(Box::new(flate2::bufread::MultiGzDecoder::new(file)))),
    (&[".tar.bz2", ".tbz2", ".tbz"], |file| {
        Ok(Box::new(bzip2::bufread::MultiBzDecoder::new(file)))
    }),
    (&[".tar.xz", ".txz"], |file| Ok(Box::new(lzma_rust2::XzReader::new(file, true)))),
    (&[".tar.zst", ".tzst"], |file| Ok(Box::new(zstd::Decoder::with_buffer(file)?))),
];

/// Unpacks `source` into `top`, or into its folder `inner`. An archive's single top folder is
/// dropped, and a file that is no archive is copied.
pub fn unpack(source: &Path, top: &Path, inner: Option<&Path>) -> Result<()> {
    let scratch = top.with_extension("unpacking");
    files::remove(&scratch)?;
    files::create_folder(&scratch)?;
    let file_name = source.file_name().unwrap_or_default();
    let name = file_name.to_string_lossy().to_lowercase();
    let limits = Limits::for_size(source.metadata().on("read", source)?.len());
    let file = BufReader::new(File::open(source).on("open", source)?);
    match TAR_FORMATS
        .iter()
        .find(|(endings, _)| endings.iter().any(|ending| name.ends_with(ending)))
    {
        Some((_, decode)) => decode(file).and_then(|tar| untar(tar, &scratch, limits)),
        None if name.ends_with(".zip") => unzip(file, &scratch, limits),
        None => fs::copy(source, scratch.join(file_name)).map(drop),
    }
    .on("unpack", source)?;

    let mut entries = fs::read_dir(&scratch).on("read", &scratch)?.flatten();
    let content = match (entries.next(), entries.next()) {
        (Some(only), None) if only.file_type().is_ok_and(|kind| kind.is_dir()) => only.path(),
        _ => scratch.clone(),
    };
    let mut target = top.to_path_buf();
    for part in inner.into_iter().flat_map(Path::components) {
        files::create_folder(&target)?;
        target.push(part);
        if target.is_symlink() {
            return Err(Error::failure(format!(
                "cannot unpack through the link {}",
                target.display()
            )));
        }
    }
    merge(&content, &target)?;
    files::remove(&scratch)
}

/// Moves `from` to `to`. Folders merge; anything else is replaced, so no link is followed.
pub fn merge(from: &Path, to: &Path) -> Result<()> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    if !is_folder(from) || !is_folder(to) {
        files::remove(to)?;
        return files::rename(from, to);
    }
    let entries =
        fs::read_dir(from).and_then(Iterator::collect::<io::Result<Vec<_>>>).on("read", from)?;
    entries.iter().try_for_each(|entry| merge(&entry.path(), &to.join(entry.file_name())))
}

fn check_member(path: &Path) -> io::Result<()> {
    process::check_signal().map_err(|error| io::Error::other(error.message))?;
    if path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "its member {} would land outside the build folder",
        path.display()
    )))
}

fn untar(stream: Box<dyn Read>, into: &Path, limits: Limits) -> io::Result<()> {
    let mut archive = tar::Archive::new(stream.take(limits.bytes + 2048 * limits.entries));
    let mut bytes = 0;
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        bytes += u128::from(entry.size());
        check_member(&path)?;
        limits.check(count, bytes)?;
        // This also refuses a member whose way leads out through a link.
        entry.unpack_in(into).map_err(|cause| match std::error::Error::source(&cause) {
            Some(inner) => io::Error::other(format!("{}: {inner}", path.display())),
            None => cause,
        })?;
        if entry.header().entry_type().is_dir() && !into.join(&path).is_symlink() {
            files::grant_owner(&into.join(path), 0o700)
                .map_err(|error| io::Error::other(error.message))?;
        }
    }
    Ok(())
}

fn unzip(file: BufReader<File>, into: &Path, limits: Limits) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(file)?;
    limits.check(archive.len(), archive.decompressed_size().unwrap_or(0))?;
    archive.file_names().try_for_each(|name| check_member(Path::new(&*name?)))?;
    archive.extract(into)?;
    // With the archive's times, make does not try to regenerate configure.
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let time =
            entry.last_modified().and_then(|time| time::PrimitiveDateTime::try_from(time).ok());
        if let Some((path, time)) = entry.enclosed_name().zip(time).filter(|_| entry.is_file()) {
            File::open(into.join(path))?.set_modified(time.assume_utc().into())?;
        }
    }
    Ok(())
}
