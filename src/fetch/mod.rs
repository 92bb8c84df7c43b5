//! Getting each source onto the source path, checked.

mod download;
mod git;
mod locate;

use std::path::{Path, PathBuf};

pub use locate::Locator;

use crate::error::{Error, Result};
use crate::files;
use crate::spec::{Archive, Sha256, Source};

/// A source whose content is known to be right.
#[derive(Debug, Clone)]
pub struct Fetched {
    pub path: PathBuf,
    pub sha256: String,
    /// Shell commands that a repack needs once unpacked.
    pub prepare: Vec<String>,
}

/// `on_download` hears the name of each file that has to come over the network.
pub fn fetch(locator: &Locator, source: &Source, on_download: &dyn Fn(&str)) -> Result<Fetched> {
    let name = source.file_name();
    let path = match source {
        Source::Archive(archive) => match &archive.sha256 {
            Some(sha256) => return fetch_checked(locator, archive, sha256, on_download),
            None => locator.unchecked_file(archive)?,
        },
        Source::Git(commit) => match locator.copies(&name).next() {
            Some(path) => path,
            None if locator.settings.offline => {
                return Err(locator.absent(&name).help(OFFLINE_HELP));
            }
            None => {
                on_download(&name);
                git::export(commit, &locator.cached(&name))?
            }
        },
    };
    Ok(Fetched { sha256: files::sha256_of_file(&path)?, path, prepare: Vec::new() })
}

const OFFLINE_HELP: &str =
    "run with --fetch on a host that has a network, and share its source path";

fn fetch_checked(
    locator: &Locator,
    archive: &Archive,
    sha256: &Sha256,
    on_download: &dyn Fn(&str),
) -> Result<Fetched> {
    let repacks =
        archive.alternatives.iter().map(|other| (&*other.file, &other.sha256, &*other.prepare));
    let mut wrong_copies = Vec::new();
    for (name, expected, prepare) in [(&*archive.file, sha256, &[][..])].into_iter().chain(repacks)
    {
        for path in locator.copies(name) {
            let actual = files::sha256_of_file(&path)?;
            if actual == **expected {
                return Ok(Fetched { path, sha256: actual, prepare: prepare.into() });
            }
            wrong_copies.push((mismatch(&path.to_string_lossy(), expected, &actual), path, actual));
        }
    }

    let settings = locator.settings;
    let on_mirrors = settings
        .mirrors
        .iter()
        .map(|base| format!("{}/{}", base.trim_end_matches('/'), archive.file));
    let mut urls: Vec<String> =
        on_mirrors.chain(archive.urls.iter().map(ToString::to_string)).collect();
    urls.retain(|url| !settings.offline || download::is_local(url));
    if urls.is_empty() {
        return Err(match wrong_copies.into_iter().next() {
            Some((error, ..)) => {
                error.help("the file was left in place; replace it, or correct the recipe")
            }
            None if archive.urls.is_empty() => locator.absent(&archive.file),
            None => locator.absent(&archive.file).help(OFFLINE_HELP),
        });
    }

    let target = locator.cached(&archive.file);
    on_download(&archive.file);
    let mut faults = Vec::new();
    for url in &urls {
        match download::download(url, &target, settings) {
            Ok(draft) => {
                let actual = files::sha256_of_file(draft.path())?;
                if actual != **sha256 {
                    let aside = aside(&target, &actual);
                    keep_download(draft, &aside)?;
                    let error = mismatch(&download::without_secrets(url), sha256, &actual);
                    faults.push(error.details([format!("kept as  {}", aside.display())]));
                    continue;
                }
                if let Some((_, _, sum)) = wrong_copies.iter().find(|(_, path, _)| *path == target)
                {
                    files::rename(&target, &aside(&target, sum))?;
                }
                keep_download(draft, &target)?;
                return Ok(Fetched { path: target, sha256: actual, prepare: Vec::new() });
            }
            Err(fault) => faults.push(fault),
        }
    }
    let faults = faults.into_iter().chain(wrong_copies.into_iter().map(|(error, ..)| error));
    let lines = faults.flat_map(|e| {
        [e.message].into_iter().chain(e.details.into_iter().map(|l| format!("  {l}")))
    });
    let names =
        [&*archive.file].into_iter().chain(archive.alternatives.iter().map(|other| &*other.file));
    let help = format!(
        "put {} in {}",
        names.collect::<Vec<_>>().join(" or "),
        settings.source_cache.display()
    );
    Err(Error::failure(format!("cannot get {}", archive.file)).details(lines).help(help))
}

fn mismatch(what: &str, expected: &str, actual: &str) -> Error {
    Error::failure(format!("{what} has the wrong checksum"))
        .details([format!("expected {expected}"), format!("found    {actual}")])
}

fn aside(path: &Path, sha256: &str) -> PathBuf {
    format!("{}.rejected-{}", path.display(), &sha256[..8]).into()
}

/// The source path may hold the user's own files too. This note tells `clean` which are rbuild's.
fn download_note(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.downloaded", path.file_name().unwrap_or_default().display()))
}

fn note_text(path: &Path) -> Result<String> {
    Ok(format!("format 1\n{}\n", files::sha256_of_file(path)?))
}

fn keep_download(draft: tempfile::NamedTempFile, path: &Path) -> Result<()> {
    files::write_atomically(&download_note(path), note_text(draft.path())?)?;
    files::commit(draft, path)
}

/// Whether rbuild downloaded the very file that is at `path` now.
pub fn was_downloaded(path: &Path) -> bool {
    std::fs::read_to_string(download_note(path))
        .is_ok_and(|note| note_text(path).is_ok_and(|text| text == note))
}

pub fn forget_download(path: &Path) -> Result<()> {
    files::remove(path).and_then(|()| files::remove(&download_note(path)))
}
