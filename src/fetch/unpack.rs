//! Archives into the build folder, and nowhere else.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;

use crate::process;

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

/// For each compression: the ending of a single file, the endings of a tar file, and the decoder.
const FORMATS: [(&str, &[&str], Decoder); 5] = [
    (".tar", &[".tar"], |file| Ok(Box::new(file))),
    (".gz", &[".tar.gz", ".tgz", ".gtgz"], |file| {
        Ok(Box::new(flate2::bufread::MultiGzDecoder::new(file)))
    }),
    (".bz2", &[".tar.bz2", ".tbz2", ".tbz", ".tb2"], |file| {
        Ok(Box::new(bzip2::bufread::MultiBzDecoder::new(file)))
    }),
    (".xz", &[".tar.xz", ".txz"], |file| {
        Ok(Box::new(lzma_rust2::XzReader::new(file, true)))
    }),
    (".zst", &[".tar.zst", ".tzst"], |file| {
        Ok(Box::new(zstd::Decoder::with_buffer(file)?))
    }),
];

/// How each compression's files start.
const SIGNATURES: [(&str, &[u8]); 4] = [
    (".gz", b"\x1f\x8b"),
    (".bz2", b"BZh"),
    (".xz", b"\xfd7zXZ\0"),
    (".zst", b"\x28\xb5\x2f\xfd"),
];

/// As tar does, this goes by the content: servers compress a `.tar`, and browsers undo a `.gz`.
fn tar_stream(mut file: BufReader<File>) -> io::Result<Box<dyn Read>> {
    let start = file.fill_buf()?;
    let found = SIGNATURES
        .iter()
        .find(|(_, signature)| start.starts_with(signature));
    let is_plain = start.get(257..262) == Some(b"ustar");
    let ending = found
        .filter(|_| !is_plain)
        .map_or(".tar", |(ending, _)| ending);
    let (.., decode) = FORMATS
        .iter()
        .find(|(format_ending, ..)| *format_ending == ending)
        .unwrap_or(&FORMATS[0]);
    decode(file)
}

/// The shell command for a file that rbuild does not unpack itself, or that `takes_options`.
pub fn command_for(file: &str, takes_options: bool) -> Option<&'static str> {
    let name = file.to_lowercase();
    let is_tar = FORMATS
        .iter()
        .flat_map(|(_, endings, _)| *endings)
        .any(|ending| name.ends_with(ending));
    match name.rsplit('.').next() {
        Some("iso") => Some("bsdtar xf %s"),
        Some("zip") if takes_options => Some("unzip -qq -o %s"),
        _ => (name.ends_with(".tar.z") || (is_tar && takes_options)).then_some("tar xf %s"),
    }
}

/// Returns the plain file in `folder`, if `source` is one compressed file.
pub fn decompress(source: &Path, folder: &Path) -> Result<Option<PathBuf>> {
    let name = source.to_string_lossy().to_lowercase();
    let Some((_, _, decode)) = FORMATS[1..]
        .iter()
        .find(|(ending, ..)| name.ends_with(ending))
    else {
        return Ok(None);
    };
    let plain = folder.join(source.file_stem().unwrap_or_default());
    let write = || {
        let limits = Limits::for_size(source.metadata()?.len());
        let mut stream = decode(BufReader::new(File::open(source)?))?.take(limits.bytes + 1);
        limits.check(1, io::copy(&mut stream, &mut File::create(&plain)?)?.into())
    };
    write().on("unpack", source).map(|()| Some(plain))
}

/// Fails for a file called `name` that ends before its archive does. A server that gives no length
/// does not show that otherwise.
pub fn check_whole(path: &Path, name: &str) -> io::Result<()> {
    let name = name.to_lowercase();
    let file = BufReader::new(File::open(path)?);
    let limit = Limits::for_size(path.metadata()?.len()).bytes;
    let is_tar = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    match FORMATS
        .iter()
        .find(|(plain, endings, _)| is_tar(endings) || name.ends_with(plain))
    {
        Some((_, endings, _)) if is_tar(endings) => {
            let mut archive = tar::Archive::new(tar_stream(file)?.take(limit));
            archive.entries()?.try_for_each(|entry| entry.map(drop))?;
            // The reader stops at the first of two empty blocks, and as well where the file does.
            let mut rest = archive.into_inner();
            rest.read_exact(&mut [0; 512])?;
            // Only an end that comes too soon is a fault. tar passes over what follows the stream.
            match io::copy(&mut rest, &mut io::sink()) {
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(cause),
                _ => Ok(()),
            }
        }
        Some((.., decode)) => io::copy(&mut decode(file)?.take(limit), &mut io::sink()).map(drop),
        None if name.ends_with(".zip") || name.ends_with(".whl") => {
            Ok(zip::ZipArchive::new(file).map(drop)?)
        }
        None => Ok(()),
    }
}

/// Unpacks `source` into `top`, or into its folder `inner`. A file that is no archive is copied.
/// An archive's single top folder is dropped, except `as_easybuild`, which also decompresses a file.
pub fn unpack(
    source: &Path,
    scratch: &Path,
    top: &Path,
    inner: Option<&Path>,
    as_easybuild: bool,
) -> Result<()> {
    // On the same file system as `top`, which may be the prefix.
    let scratch = if top.starts_with(files::parent(scratch)) {
        scratch.into()
    } else {
        top.join(".unpacking")
    };
    files::remove(&scratch)?;
    files::create_folder(&scratch)?;
    let file_name = source.file_name().unwrap_or_default();
    let name = file_name.to_string_lossy().to_lowercase();
    let limits = Limits::for_size(source.metadata().on("read", source)?.len());
    let file = BufReader::new(File::open(source).on("open", source)?);
    match FORMATS
        .iter()
        .find(|(_, endings, _)| endings.iter().any(|ending| name.ends_with(ending)))
    {
        Some(_) => tar_stream(file).and_then(|tar| untar(tar, &scratch, limits)),
        None if name.ends_with(".zip") => unzip(file, &scratch, limits),
        None if as_easybuild && decompress(source, &scratch)?.is_some() => Ok(()),
        None => fs::copy(source, scratch.join(file_name)).map(drop),
    }
    .on("unpack", source)?;

    let mut entries = fs::read_dir(&scratch).on("read", &scratch)?.flatten();
    let content = match (entries.next(), entries.next()) {
        (Some(only), None) if !as_easybuild && only.file_type().is_ok_and(|kind| kind.is_dir()) => {
            only.path()
        }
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
    let entries = fs::read_dir(from)
        .and_then(Iterator::collect::<io::Result<Vec<_>>>)
        .on("read", from)?;
    entries
        .iter()
        .try_for_each(|entry| merge(&entry.path(), &to.join(entry.file_name())))
}

fn check_member(path: &Path) -> io::Result<()> {
    process::check_signal().map_err(|error| io::Error::other(error.message))?;
    if path
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "its member {} would land outside the build folder",
        path.display()
    )))
}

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

fn untar(stream: Box<dyn Read>, into: &Path, limits: Limits) -> io::Result<()> {
    let mut archive = tar::Archive::new(stream.take(limits.bytes + 2048 * limits.entries));
    let mut bytes = 0;
    let mut last_file = None::<PathBuf>;
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        // tar drops a leading `/`, and so does `unpack_in`.
        let path = relative(&entry.path()?);
        bytes += u128::from(entry.size());
        check_member(&path)?;
        limits.check(count, bytes)?;
        if entry.header().entry_type().is_hard_link() {
            let target = relative(&entry.link_name()?.unwrap_or_default());
            check_member(&target)?;
            hard_link(into, &target, &path)?;
            last_file = None;
            continue;
        }
        let is_file = entry.header().entry_type().is_file();
        let time = extended_time(&mut entry).filter(|_| is_file);
        // `unpack_in` refuses a way that leads out through a link, by looking at each folder on it.
        // The way to the file just before needs no second look.
        let unpacked = match last_file.take() {
            Some(last) if is_file && last.parent() == path.parent() => {
                entry.unpack(into.join(&path)).map(drop)
            }
            _ => entry.unpack_in(into).map(drop),
        };
        last_file = (is_file && path.file_name().is_some()).then(|| path.clone());
        unpacked.map_err(|cause| match std::error::Error::source(&cause) {
            Some(inner) => io::Error::other(format!("{}: {inner}", path.display())),
            None => cause,
        })?;
        // A member whose mode forbids reading keeps the time of its header.
        if let Some((time, file)) =
            time.and_then(|time| Some((time, File::open(into.join(&path)).ok()?)))
        {
            file.set_modified(time)?;
        }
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
    archive
        .file_names()
        .try_for_each(|name| check_member(Path::new(&*name?)))?;
    archive.extract(into)?;
    // With the archive's times, make does not try to regenerate configure.
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let time = entry
            .last_modified()
            .and_then(|time| time::PrimitiveDateTime::try_from(time).ok());
        if let Some((path, time)) = entry.enclosed_name().zip(time).filter(|_| entry.is_file()) {
            File::open(into.join(path))?.set_modified(time.assume_utc().into())?;
        }
    }
    Ok(())
}
