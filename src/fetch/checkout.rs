//! An easyconfig's git source, packed byte for byte as EasyBuild packs it, so that its checksum holds.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::{Checkout, InnerPath};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::git::{WITH_LFS, Workspace};

const BLOCK: usize = 512;
/// Python's tarfile fills its last record.
const RECORD: u64 = 20 * BLOCK as u64;
const NAME_FIELD: usize = 100;

/// The draft lies beside `target`, and is not yet checked. A checksum may be that of a checkout with
/// LFS pointers, so with one the user's own git decides about those, as under EasyBuild.
pub fn pack(source: &Checkout, has_checksum: bool, target: &Path) -> Result<NamedTempFile> {
    let folder: InnerPath = source.folder.parse().map_err(Error::request)?;
    let space = Workspace::beside(target, &folder, &source.repository, &source.revision)?;
    let settings: Vec<&str> = source
        .config
        .iter()
        .flat_map(|setting| ["-c", setting])
        .chain(WITH_LFS.into_iter().filter(|_| !has_checksum))
        .collect();
    let git = |args: &[&str]| space.git(&[&settings, args].concat());
    git(&[
        "clone",
        "--quiet",
        "--no-checkout",
        "--",
        &source.repository,
        ".",
    ])?;
    git(&[
        "checkout",
        "--quiet",
        "--detach",
        source.revision.trim_start_matches('-'),
        "--",
    ])?;
    if source.recursive || !source.submodules.is_empty() {
        let patterns: Vec<String> = source
            .submodules
            .iter()
            .map(|pattern| format!(":{pattern}"))
            .collect();
        let mut args = vec!["submodule", "--quiet", "update", "--init"];
        args.extend(
            source
                .recursive
                .then_some("--recursive")
                .into_iter()
                .chain(["--"])
                .chain(patterns.iter().map(String::as_str)),
        );
        git(&args)?;
    }

    let plain = space.checkout.with_extension("tar");
    let entries = WalkDir::new(&space.checkout)
        .into_iter()
        .filter_entry(|entry| source.keep_git_dir || entry.file_name() != ".git");
    let mut paths = entries
        .map(|entry| entry.map(walkdir::DirEntry::into_path))
        .collect::<std::result::Result<Vec<_>, _>>()
        .on("read", &space.checkout)?;
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    write_tar(&paths, files::parent(&space.checkout), &plain).on("write", &plain)?;

    // Only liblzma itself gives the same bytes as Python's use of it.
    let name = target.to_string_lossy().to_lowercase();
    let packer: &[&str] = match name.rsplit('.').next() {
        Some("tar") => &["cat"],
        Some("gz" | "tgz" | "gtgz") => &["gzip", "-cn"],
        Some("bz2" | "tbz" | "tbz2" | "tb2") => &["bzip2", "-c"],
        _ => &["xz", "-c", "-6", "-T1"],
    };
    let draft = files::private_draft(target)?;
    let output = draft.reopen().on("write", target)?;
    let status = Command::new(packer[0])
        .args(&packer[1..])
        .arg(&plain)
        .env_remove("XZ_OPT")
        .env_remove("XZ_DEFAULTS")
        .stdout(output)
        .status();
    if status.on("run", Path::new(packer[0]))?.success() {
        Ok(draft)
    } else {
        Err(Error::failure(format!(
            "{} could not pack {}",
            packer[0],
            target.display()
        )))
    }
}

fn write_tar(paths: &[PathBuf], top: &Path, to: &Path) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(to)?);
    for path in paths {
        let found = path.symlink_metadata()?;
        let mut name = path
            .strip_prefix(top)
            .unwrap_or(path)
            .as_os_str()
            .as_bytes()
            .to_vec();
        name.extend(found.is_dir().then_some(b'/'));
        let link = if found.is_symlink() {
            fs::read_link(path)?
        } else {
            PathBuf::new()
        };
        let link = link.as_os_str().as_bytes();
        for (kind, long) in [(b'K', link), (b'L', &name)]
            .into_iter()
            .filter(|(_, text)| text.len() > NAME_FIELD)
        {
            out.write_all(&header(
                b"././@LongLink",
                b"",
                kind,
                0,
                long.len() as u64 + 1,
            ))?;
            padded(&mut out, &mut &[long, &[0]].concat()[..])?;
        }
        // Group and others get what the owner has, without writing.
        let owner = found.permissions().mode() >> 6 & 0o7;
        let mode = owner << 6 | (owner & 0o5) << 3 | owner & 0o5;
        let (kind, size) = if found.is_file() {
            (b'0', found.len())
        } else if found.is_dir() {
            (b'5', 0)
        } else {
            (b'2', 0)
        };
        out.write_all(&header(&name, link, kind, mode, size))?;
        if found.is_file() {
            padded(&mut out, &mut File::open(path)?)?;
        }
    }
    let file = out.into_inner()?;
    file.set_len((file.metadata()?.len() + 2 * BLOCK as u64).next_multiple_of(RECORD))
}

fn padded(out: &mut impl Write, content: &mut impl io::Read) -> io::Result<()> {
    let length = io::copy(content, out)? as usize;
    out.write_all(&[0; BLOCK][..length.next_multiple_of(BLOCK) - length])
}

/// The tar crate writes the checksum in another form, which would change the archive's hash.
fn header(name: &[u8], link: &[u8], kind: u8, mode: u32, size: u64) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    let numbers = format!(
        "{mode:07o}\0{0:07o}\0{0:07o}\0{size:011o}\0{0:011o}\0        {1}",
        0,
        char::from(kind)
    );
    for (at, field) in [
        (0, name),
        (100, numbers.as_bytes()),
        (157, link),
        (257, b"ustar  "),
    ] {
        let field = &field[..field.len().min(NAME_FIELD)];
        block[at..at + field.len()].copy_from_slice(field);
    }
    let sum: u32 = block.iter().map(|&byte| u32::from(byte)).sum();
    block[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    block
}
