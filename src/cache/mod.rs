//! The binary cache: installs as signed archives, found by the hash of their inputs.
//!
//! A cache is a folder, perhaps behind a web server, with `INPUTHASH.json` for each install and
//! `SHA256.tar.zst` for its files. The first is signed, and names the second.

mod keys;
mod push;
mod relocate;
mod run_paths;

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use keys::{PrivateKey, PublicKey};
pub use push::push;
pub use relocate::{Move, names_of};

use crate::error::{Error, OnPath, Result};
use crate::host::Cpu;
use crate::settings::{HostGroup, Settings};
use crate::spec::Sha256;
use crate::tree::{Inputs, Receipt, stored};
use crate::{fetch, files};

/// The two folders of an archive.
pub const INSTALL: &str = "install";
pub const PROBES: &str = "probes";
/// A receipt with a thousand extensions has about 1 MiB.
const MAX_ENTRY: u64 = 32 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub archive: Sha256,
    pub bytes: u64,
    /// The `software` folder that it came from, by each of its names.
    pub roots: Vec<PathBuf>,
    pub receipt: Receipt,
}

/// What is stored. The entry is kept as text, because the signature is over its very bytes.
#[derive(Serialize, Deserialize)]
struct Envelope {
    key: Option<PublicKey>,
    signature: Option<String>,
    entry: String,
}

/// An entry that may be restored here.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Found {
    pub cache: String,
    pub key: PublicKey,
    pub entry: Entry,
    /// The URL of its archive.
    pub url: String,
}

pub struct Caches<'a> {
    settings: &'a Settings,
    /// Those that have answered so far.
    urls: Vec<&'a str>,
    pub refusals: Vec<Error>,
}

impl Entry {
    fn archive_name(&self) -> String {
        format!("{}.tar.zst", self.archive)
    }
}

fn entry_name(inputs: &Inputs) -> String {
    format!("{}.json", inputs.hash())
}

impl<'a> Caches<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let urls = settings.binary_caches.iter().map(|url| url.trim_end_matches('/'));
        Self {
            settings,
            urls: urls.filter(|url| !settings.offline || fetch::is_local(url)).collect(),
            refusals: Vec::new(),
        }
    }

    /// From the first cache whose entry is not refused.
    pub fn find(&mut self, module: &str, inputs: &Inputs) -> Option<Found> {
        for cache in self.urls.clone() {
            let (shown, name) = (fetch::without_secrets(cache), entry_name(inputs));
            let is_gone =
                cache.strip_prefix("file://").is_some_and(|folder| !Path::new(folder).is_dir());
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
                    self.refusals.push(error.about("a binary cache cannot be used"));
                }
            }
        }
        None
    }

    fn accept(&self, cache: &str, file: &Path, inputs: &Inputs) -> Result<Found> {
        let unreadable =
            |error: Error| Error::failure(error.message.replace(&*file.to_string_lossy(), "it"));
        let envelope: Option<Envelope> = stored::read(file).map_err(unreadable)?;
        let Some(Envelope { key: Some(key), signature: Some(signature), entry }) = envelope else {
            return Err(Error::failure("it is not signed"));
        };
        if !self.settings.trusted_keys.contains(&key) {
            return Err(Error::failure(format!(
                "it names the key {key}, which is not in `trusted-keys`"
            )));
        }
        if !key.has_signed(&entry, &signature) {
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
        let (needed, here) = (
            entry.receipt.cpu.as_deref().unwrap_or("an unknown CPU"),
            self.settings.group().map_or_else(Cpu::of_host, HostGroup::cpu),
        );
        if !here.runs(needed) {
            return Err(Error::failure(format!(
                "it was built for {needed}, and the CPU here is {here}"
            )));
        }
        Ok(Found {
            cache: cache.into(),
            key,
            url: format!("{cache}/{}", entry.archive_name()),
            entry,
        })
    }
}

impl Found {
    /// Nothing is at `target` unless it is the archive that was signed for.
    pub fn download(&self, target: &Path, settings: &Settings) -> Result<()> {
        let shown = fetch::without_secrets(&self.url);
        let draft = fetch::download_if_there(&self.url, target, self.entry.bytes, settings)?;
        let draft = draft.ok_or_else(|| Error::failure(format!("the cache has lost {shown}")))?;
        if files::sha256_of_file(draft.path())? != *self.entry.archive {
            return Err(Error::failure(format!(
                "{shown} was altered after it was signed, and is not unpacked"
            )));
        }
        fs::rename(draft.path(), target).on("write", target)
    }
}
