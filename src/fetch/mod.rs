//! Getting each source onto the source path, checked.
//!
//! A build calls this ahead of each package. `rbuild_plan::sources` says where files are looked for.

mod checkout;
mod download;
mod git;
mod pypi;
pub mod unpack;

pub use download::{download, download_if_there, is_local, without_secrets};
pub use git::{
    Checkout, check_reachable, checkout_at, export as export_commit, resolve as resolve_commit,
    tags,
};
pub use pypi::{index_url, links_of_project};

use std::io;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::{Archive, Folder, Source};
use rbuild_plan::sources::{Locator, mismatch, wrong_checksum};

/// A source whose content is known to be right.
#[derive(Debug, Clone)]
pub struct Fetched {
    pub path: PathBuf,
    pub sha256: String,
    /// Shell commands that a repack needs once unpacked.
    pub prepare: Vec<String>,
}

impl Fetched {
    pub fn at(path: PathBuf) -> Result<Self> {
        Ok(Self {
            sha256: files::sha256_of_file(&path)?,
            path,
            prepare: Vec::new(),
        })
    }
}

/// `on_download` hears the name of each file that has to come over the network.
pub fn fetch(locator: &Locator, source: &Source, on_download: &dyn Fn(&str)) -> Result<Fetched> {
    let commit = match source {
        Source::Archive(archive) => return fetch_file(locator, archive, on_download),
        Source::Folder(folder) => return pack_folder(locator, folder),
        Source::Git(commit) => commit,
    };
    let export = Archive::named(source.file_name().parse().map_err(Error::request)?);
    let path = match locator.copies(&export).next() {
        Some(path) => path,
        None if check_reachable(&commit.repository, locator.settings).is_err() => {
            return Err(locator.absent(&export).help(OFFLINE_HELP));
        }
        None => {
            on_download(&export.file);
            git::export(commit, &locator.cached(&export.file), locator.sharing()?)?
        }
    };
    Fetched::at(path)
}

pub const OFFLINE_HELP: &str =
    "run with --fetch on a host that has a network, and share its source path";

/// Each alternative as a file of its own, with the commands that it needs.
fn repacks(archive: &Archive) -> impl Iterator<Item = (Archive, &[String])> {
    archive.alternatives.iter().filter_map(|other| {
        Some((
            Archive {
                sha256: Some(other.sha256.clone()),
                ..Archive::named(other.file.parse().ok()?)
            },
            &*other.prepare,
        ))
    })
}

/// A mirror may have a repack in place of the release's own file.
pub fn fetch_file(
    locator: &Locator,
    archive: &Archive,
    on_download: &dyn Fn(&str),
) -> Result<Fetched> {
    find_or_download(locator, archive, on_download).or_else(|error| {
        let mut on_mirrors = repacks(archive).filter(|_| !locator.settings.mirrors.is_empty());
        let found = on_mirrors.find_map(|(repack, prepare)| {
            let fetched = find_or_download(locator, &repack, on_download).ok()?;
            Some(Fetched {
                prepare: prepare.into(),
                ..fetched
            })
        });
        found.ok_or(error)
    })
}

/// A mirror is laid out like the source path, or is one flat folder. Its file is taken only where a checksum vouches for it.
fn on_mirrors(locator: &Locator, archive: &Archive) -> Vec<String> {
    let settings = locator.settings;
    let place = locator.place_for(archive);
    let filed = place
        .strip_prefix(&settings.source_cache)
        .ok()
        .and_then(Path::to_str);
    let paths = Vec::from_iter(filed.into_iter().chain([archive.local_name()]));
    let mirrors = settings
        .mirrors
        .iter()
        .filter(|_| !archive.accepted().is_empty());
    mirrors
        .flat_map(|base| {
            paths
                .iter()
                .map(move |path| format!("{}/{path}", base.trim_end_matches('/')))
        })
        .collect()
}

fn find_or_download(
    locator: &Locator,
    archive: &Archive,
    on_download: &dyn Fn(&str),
) -> Result<Fetched> {
    let mut wrong_copies = Vec::new();
    for (form, prepare) in [(archive.clone(), &[][..])]
        .into_iter()
        .chain(repacks(archive))
    {
        for path in locator.copies(&form) {
            let actual = files::sha256_of_file(&path)?;
            match mismatch(&path, &actual, &form.accepted())? {
                None => {
                    return Ok(Fetched {
                        path,
                        sha256: actual,
                        prepare: prepare.into(),
                    });
                }
                Some(lines) => wrong_copies.push((
                    wrong_checksum(&path.to_string_lossy(), lines),
                    path,
                    actual,
                )),
            }
        }
    }

    let settings = locator.settings;
    let name = archive.local_name();
    let is_remote = !archive.urls.is_empty() || archive.checkout.is_some();
    let urls = on_mirrors(locator, archive)
        .into_iter()
        .chain(archive.urls.iter().map(ToString::to_string));
    let mut places: Vec<_> = urls
        .map(|url| (url, None))
        .chain(
            archive
                .checkout
                .iter()
                .map(|git| (git.repository.clone(), Some(git))),
        )
        .collect();
    places.retain(|(url, _)| !settings.offline || download::is_local(url));
    if places.is_empty() {
        return Err(match wrong_copies.into_iter().next() {
            Some((error, ..)) => {
                error.help("the file was left in place; replace it, or correct the recipe")
            }
            None if is_remote => locator.absent(archive).help(OFFLINE_HELP),
            None => locator.absent(archive),
        });
    }

    let target = locator.place_for(archive);
    on_download(name);
    let mut faults = Vec::new();
    for (url, checkout) in &places {
        let draft = match checkout.map_or_else(
            || {
                download::download(
                    pypi::listed_url(url, &target, settings)
                        .as_ref()
                        .unwrap_or(url),
                    &target,
                    settings,
                )
            },
            |git| checkout::pack(git, !archive.accepted().is_empty(), &target),
        ) {
            Ok(draft) => draft,
            Err(fault) => {
                faults.push(fault);
                continue;
            }
        };
        let actual = files::sha256_of_file(draft.path())?;
        if let Some(lines) = mismatch(draft.path(), &actual, &archive.accepted())? {
            let aside = aside(&target, &actual);
            keep_download(draft, &aside, locator.sharing()?)?;
            faults.push(
                wrong_checksum(&download::without_secrets(url), lines)
                    .details([format!("kept as  {}", aside.display())]),
            );
            continue;
        }
        if archive.accepted().is_empty()
            && unpack::is_disguised_page(draft.path(), name).on("read", draft.path())?
        {
            let shown = download::without_secrets(url);
            faults.push(Error::failure(format!(
                "{shown} gives a web page, perhaps one that asks you to sign in"
            )));
            continue;
        }
        if archive.accepted().is_empty()
            && let Err(cause) = unpack::check_whole(draft.path(), name)
        {
            let shown = download::without_secrets(url);
            faults.push(Error::failure(format!(
                "{shown} is cut off, or is no such archive: {cause}"
            )));
            continue;
        }
        if let Some((_, _, sum)) = wrong_copies.iter().find(|(_, path, _)| *path == target) {
            files::rename(&target, &aside(&target, sum))?;
        }
        keep_download(draft, &target, locator.sharing()?)?;
        return Ok(Fetched {
            path: target,
            sha256: actual,
            prepare: Vec::new(),
        });
    }
    let faults = faults
        .into_iter()
        .chain(wrong_copies.into_iter().map(|(error, ..)| error));
    let lines = faults.flat_map(|e| {
        [e.message]
            .into_iter()
            .chain(e.details.into_iter().map(|l| format!("  {l}")))
    });
    let names = [name]
        .into_iter()
        .chain(archive.alternatives.iter().map(|other| &*other.file));
    let help = format!(
        "put {} in {}",
        names.collect::<Vec<_>>().join(" or "),
        settings.source_cache.display()
    );
    Err(Error::failure(format!("cannot get {name}"))
        .details(lines.chain(archive.instructions.clone()))
        .help(help))
}

fn aside(path: &Path, sha256: &str) -> PathBuf {
    format!("{}.rejected-{}", path.display(), &sha256[..8]).into()
}

/// The source path may hold the user's own files too. This note tells `clean` which are rbuild's.
fn download_note(path: &Path) -> PathBuf {
    path.with_file_name(format!(
        ".{}.downloaded",
        path.file_name().unwrap_or_default().display()
    ))
}

fn note_text(path: &Path) -> Result<String> {
    Ok(format!("format 1\n{}\n", files::sha256_of_file(path)?))
}

pub fn keep_download(draft: tempfile::NamedTempFile, path: &Path, sharing: Sharing) -> Result<()> {
    sharing.apply(draft.path())?;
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

fn pack_folder(locator: &Locator, folder: &Folder) -> Result<Fetched> {
    if let Some(path) = locator.packed(folder) {
        return Fetched::at(path);
    }
    let draft = files::private_draft(&locator.cached(&folder.file_name()))?;
    locator.pack_folder(folder, io::BufWriter::new(draft.as_file()))?;
    let sha256 = files::sha256_of_file(draft.path())?;
    let path = locator.cached(&format!("{}/{}", &sha256[..16], folder.file_name()));
    keep_download(draft, &path, locator.sharing()?).map(|()| Fetched {
        path,
        sha256,
        prepare: Vec::new(),
    })
}
