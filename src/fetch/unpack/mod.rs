//! Archives into the build folder, and nowhere else.

#[cfg(test)]
mod as_peers_do;
mod tar_members;
mod zip_members;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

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

/// The strongest preset takes 64 MiB.
const LZMA_MEMORY_KIB: u32 = 1 << 20;

/// What macOS and old versions of tar leave beside the top folder.
const LITTER: [&str; 4] = ["._", ".DS_Store", "__MACOSX", "pax_global_header"];

type Decoder = fn(BufReader<File>) -> io::Result<Box<dyn Read>>;

/// For each compression: the ending of a single file, the endings of a tar file, and the decoder.
const FORMATS: [(&str, &[&str], Decoder); 7] = [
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
    (".lz", &[".tar.lz"], |file| {
        Ok(Box::new(lzma_rust2::LzipReader::new(file)))
    }),
    (".lzma", &[".tar.lzma", ".tlz"], |file| {
        Ok(Box::new(lzma_rust2::LzmaReader::new_mem_limit(
            file,
            LZMA_MEMORY_KIB,
            None,
        )?))
    }),
];

/// How each compression's files start.
const SIGNATURES: [(&str, &[u8]); 6] = [
    (".gz", b"\x1f\x8b"),
    (".bz2", b"BZh"),
    (".xz", b"\xfd7zXZ\0"),
    (".zst", b"\x28\xb5\x2f\xfd"),
    (".lz", b"LZIP"),
    (".lzma", b"\x5d\0\0"),
];

/// As tar does, this goes by the content: servers compress a `.tar`, and browsers undo a `.gz`.
fn tar_stream(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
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
    // The tar crate cannot read a volume's label, which is no member.
    let mut stream = decode(file)?;
    let mut first_header = Vec::new();
    stream.by_ref().take(512).read_to_end(&mut first_header)?;
    if first_header.get(156) == Some(&b'V') {
        first_header.clear();
    }
    Ok(Box::new(io::Cursor::new(first_header).chain(stream)))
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

/// Whether a file that is called `name` is a web page, although its name says otherwise.
pub fn is_disguised_page(path: &Path, name: &str) -> io::Result<bool> {
    const PAGES: [&str; 5] = [".html", ".htm", ".xhtml", ".php", ".xml"];
    const OPENINGS: [&str; 5] = ["<!doctype html", "<html", "<head>", "<body", "<meta "];
    let mut start = Vec::new();
    File::open(path)?.take(2048).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start).to_lowercase();
    let start = start.trim_start_matches('\u{feff}').trim_start();
    Ok(!PAGES
        .iter()
        .any(|ending| name.to_lowercase().ends_with(ending))
        && start.starts_with('<')
        && OPENINGS.iter().any(|opening| start.contains(opening)))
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
            let mut archive = tar::Archive::new(tar_stream(path)?.take(limit));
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
/// Returns the name of the folder that was dropped.
pub fn unpack(
    source: &Path,
    scratch: &Path,
    top: &Path,
    inner: Option<&Path>,
    as_easybuild: bool,
) -> Result<Option<String>> {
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
    match FORMATS
        .iter()
        .find(|(_, endings, _)| endings.iter().any(|ending| name.ends_with(ending)))
    {
        Some(_) => tar_members::unpack(source, &scratch, limits),
        None if name.ends_with(".zip") => zip_members::unpack(source, &scratch, limits),
        None if as_easybuild && decompress(source, &scratch)?.is_some() => Ok(()),
        None => fs::copy(source, scratch.join(file_name)).map(drop),
    }
    .on("unpack", source)?;

    let top_folder = if as_easybuild {
        None
    } else {
        top_folder(&scratch, &name)?
    };
    let content = top_folder.as_ref().unwrap_or(&scratch);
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
    merge(content, &target)?;
    files::remove(&scratch)?;
    Ok(top_folder.and_then(|folder| Some(folder.file_name()?.to_string_lossy().into())))
}

/// The single folder in `scratch`, if it has one. Hidden files count only beside a folder that is not
/// named like the `archive`, as in `.gitignore` and `src`. Otherwise they move into the folder.
fn top_folder(scratch: &Path, archive: &str) -> Result<Option<PathBuf>> {
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let mut entries = files::entries(scratch);
    entries.retain(|entry| !LITTER.iter().any(|litter| name(entry).starts_with(litter)));
    let (hidden, visible): (Vec<_>, Vec<_>) = entries
        .iter()
        .partition(|entry| entries.len() > 1 && name(entry).starts_with('.'));
    let [folder] = visible[..] else {
        return Ok(None);
    };
    let is_top = hidden.is_empty() || archive.starts_with(&name(folder).to_lowercase());
    if !is_top || folder.is_symlink() || !folder.is_dir() {
        return Ok(None);
    }
    for sibling in hidden {
        let inside = folder.join(name(sibling));
        if !files::is_present(&inside) {
            files::rename(sibling, &inside)?;
        }
    }
    Ok(Some(folder.clone()))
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

/// It follows no link, and needs no right to read.
fn set_time(path: &Path, time: SystemTime) -> io::Result<()> {
    let since = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    let time = Timespec::try_from(since).map_err(io::Error::other)?;
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(rustix::fs::utimensat(
        CWD,
        path,
        &times,
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}
