//! Installs that were built elsewhere, for a build to take in place of compiling.
//!
//! Each [`Source`] is found by the hash of an install's inputs. A binary cache is a folder, perhaps
//! behind a web server, with `INPUTHASH.json` for each install and `SHA256.tar.zst` for its files. The
//! first is signed, and names the second. [`Move`] then relocates the files.

mod build_paths;
mod host_groups;
mod keys;
mod push;
mod relocate;

pub use build_paths::build_paths_in;
pub use host_groups::SameBuild;
pub use keys::PrivateKey;
pub use push::push;
pub use relocate::{Move, names_of};

use std::path::{Path, PathBuf};

use rbuild_model::cache_entry::{Entry, PublicKey, UsableEntry};
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{Inputs, Receipt, RestoredFrom};
use rbuild_model::{files, stored};
use rbuild_plan::settings::{HostGroup, Settings};
use rbuild_plan::toolchain::Cpu;
use serde::{Deserialize, Serialize};

use crate::fetch;

/// The two folders of an archive.
pub const INSTALL: &str = "install";
pub const PROBES: &str = "probes";
/// A receipt with a thousand extensions has about 1 MiB.
const MAX_ENTRY: u64 = 32 << 20;

/// What is stored. The entry is kept as text, because the signature is over its very bytes.
#[derive(Serialize, Deserialize)]
struct Envelope {
    key: Option<PublicKey>,
    signature: Option<String>,
    entry: String,
}

pub struct Caches<'a> {
    settings: &'a Settings,
    /// The caches that have answered so far.
    urls: Vec<&'a str>,
    pub refusals: Vec<Error>,
}

fn entry_name(inputs: &Inputs) -> String {
    format!("{}.json", inputs.hash())
}

impl<'a> Caches<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let urls = settings
            .binary_caches
            .iter()
            .map(|url| url.trim_end_matches('/'));
        Self {
            settings,
            urls: urls
                .filter(|url| !settings.offline || fetch::is_local(url))
                .collect(),
            refusals: Vec::new(),
        }
    }

    /// From the first cache whose entry is not refused.
    pub fn find(&mut self, module: &str, inputs: &Inputs) -> Option<UsableEntry> {
        for cache in self.urls.clone() {
            let shown = fetch::without_secrets(cache);
            let name = entry_name(inputs);
            let is_gone = cache
                .strip_prefix("file://")
                .is_some_and(|folder| !Path::new(folder).is_dir());
            let draft = match is_gone {
                true => Err(Error::failure(format!("{shown}: there is no such folder"))),
                false => fetch::download_if_there(
                    &format!("{cache}/{name}"),
                    &std::env::temp_dir().join(&name),
                    MAX_ENTRY,
                    self.settings,
                ),
            };
            match draft.map(|draft| draft.map(|draft| self.accept(cache, draft.path(), inputs))) {
                Ok(None) => {}
                Ok(Some(Ok(found))) => return Some(found),
                Ok(Some(Err(why))) => self
                    .refusals
                    .push(why.about(format!("the entry of {module} in {shown} is refused"))),
                Err(error) => {
                    self.urls.retain(|other| *other != cache);
                    self.refusals
                        .push(error.about("a binary cache cannot be used"));
                }
            }
        }
        None
    }

    fn accept(&self, cache: &str, file: &Path, inputs: &Inputs) -> Result<UsableEntry> {
        let unreadable =
            |error: Error| Error::failure(error.message.replace(&*file.to_string_lossy(), "it"));
        let envelope: Option<Envelope> = stored::read(file).map_err(unreadable)?;
        let Some(Envelope {
            key: Some(key),
            signature: Some(signature),
            entry,
        }) = envelope
        else {
            return Err(Error::failure("it is not signed"));
        };
        if !self.settings.trusted_keys.contains(&key) {
            return Err(Error::failure(format!(
                "it names the key {key}, which is not in `trusted-keys`"
            )));
        }
        if !keys::has_signed(&key, &entry, &signature) {
            return Err(Error::failure("it was altered after it was signed"));
        }
        let entry: Entry =
            serde_json::from_str(&entry).map_err(|cause| Error::failure(cause.to_string()))?;
        if entry.receipt.inputs != *inputs {
            return Err(Error::failure(format!(
                "it is that of another build, of {}",
                entry.receipt.spec.module_name()
            )));
        }
        let needed = entry.receipt.cpu.as_deref().unwrap_or("an unknown CPU");
        let here = self
            .settings
            .group()
            .map_or_else(Cpu::of_host, HostGroup::cpu);
        if !here.runs(needed) {
            return Err(Error::failure(format!(
                "it was built for {needed}, and the CPU here is {here}"
            )));
        }
        Ok(UsableEntry {
            cache: cache.into(),
            key,
            url: format!("{cache}/{}", entry.archive_name()),
            entry,
        })
    }
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Archive(&'a UsableEntry),
    HostGroup(&'a SameBuild),
}

/// What is known of an install whose files have been fetched.
pub struct Taken<'a> {
    pub receipt: &'a Receipt,
    /// The `software` folder that it came from, by each of its names.
    pub roots: Vec<PathBuf>,
    pub from: RestoredFrom,
}

impl<'a> Source<'a> {
    /// Puts the files in [`INSTALL`] and [`PROBES`] under `into`, and uses the names beside that.
    pub fn take(self, into: &Path, settings: &Settings) -> Result<Taken<'a>> {
        let found = match self {
            Self::Archive(found) => found,
            Self::HostGroup(same) => return same.take(into),
        };
        let target = into.with_extension("tar.zst");
        download(found, &target, settings)?;
        fetch::unpack::unpack(&target, &into.with_extension("unpacking"), into, None, true)?;
        let cache = fetch::without_secrets(&found.cache);
        let key = found.key.to_string();
        let from = RestoredFrom::Cache { cache, key };
        Ok(Taken {
            receipt: &found.entry.receipt,
            roots: found.entry.roots.clone(),
            from,
        })
    }
}

/// Nothing is at `target` unless it is the archive that was signed for.
pub fn download(found: &UsableEntry, target: &Path, settings: &Settings) -> Result<()> {
    let shown = fetch::without_secrets(&found.url);
    let draft = fetch::download_if_there(&found.url, target, found.entry.bytes, settings)?;
    let draft = draft.ok_or_else(|| Error::failure(format!("the cache has lost {shown}")))?;
    if files::sha256_of_file(draft.path())? != *found.entry.archive {
        return Err(Error::failure(format!(
            "{shown} was altered after it was signed, and is not unpacked"
        )));
    }
    files::rename(draft.path(), target)
}
