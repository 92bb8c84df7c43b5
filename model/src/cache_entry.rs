//! What a binary cache says about an install, and the key that vouches for it.

use std::path::PathBuf;
use std::str::FromStr;

use hex::FromHex;
use serde::{Deserialize, Serialize};

use crate::receipt::Receipt;
use crate::spec::Sha256;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub archive: Sha256,
    pub bytes: u64,
    /// The `software` folder that it came from, by each of its names.
    pub roots: Vec<PathBuf>,
    pub receipt: Receipt,
}

/// An entry that may be restored here.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UsableEntry {
    pub cache: String,
    pub key: PublicKey,
    pub entry: Entry,
    /// The URL of its archive.
    pub url: String,
}

impl Entry {
    pub fn archive_name(&self) -> String {
        format!("{}.tar.zst", self.archive)
    }
}

const PUBLIC: &str = "ed25519:";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(pub Vec<u8>);

/// The bytes of a key whose text starts with `start`.
pub fn bytes_after(start: &str, text: &str) -> Option<[u8; 32]> {
    FromHex::from_hex(text.trim().to_lowercase().strip_prefix(start)?).ok()
}

impl FromStr for PublicKey {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let key = bytes_after(PUBLIC, text).map(|bytes| Self(bytes.into()));
        key.ok_or(format!("a public key is `{PUBLIC}` and 64 hexadecimal digits, as `rbuild cache keygen` prints it"))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl std::fmt::Display for PublicKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{PUBLIC}{}", hex::encode(&self.0))
    }
}
