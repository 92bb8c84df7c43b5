//! Ed25519 keys, each as one line of text.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;

use hex::FromHex;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use crate::document::Document;
use crate::error::{Error, OnPath, Result};

const PUBLIC: &str = "ed25519:";
const PRIVATE: &str = "rbuild-private-key-1:";
/// In front of all that is signed, so that a signature means nothing anywhere else.
const PURPOSE: &str = "rbuild cache entry\n";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(Vec<u8>);

pub struct PrivateKey(Ed25519KeyPair);

fn bytes_after(start: &str, text: &str) -> Option<[u8; 32]> {
    FromHex::from_hex(text.trim().to_lowercase().strip_prefix(start)?).ok()
}

impl PrivateKey {
    /// Never replaces a file.
    pub fn create(path: &Path) -> Result<Self> {
        let mut seed = [0; 32];
        SystemRandom::new()
            .fill(&mut seed)
            .map_err(|_| Error::failure("the host gives no random numbers"))?;
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)
            .on("create", path)?;
        writeln!(file, "{PRIVATE}{}", hex::encode(seed))
            .and_then(|()| file.sync_all())
            .on("write", path)?;
        Self::read(path)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let seed = bytes_after(PRIVATE, &Document::read(path)?.text);
        seed.and_then(|seed| Ed25519KeyPair::from_seed_unchecked(&seed).ok()).map(Self).ok_or_else(
            || {
                Error::request(format!("{} is no private key of rbuild's", path.display()))
                    .help("`rbuild cache keygen FILE` makes one")
            },
        )
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().into())
    }

    pub(super) fn sign(&self, text: &str) -> String {
        hex::encode(self.0.sign(format!("{PURPOSE}{text}").as_bytes()))
    }
}

impl PublicKey {
    pub(super) fn has_signed(&self, text: &str, signature: &str) -> bool {
        let (key, message) =
            (UnparsedPublicKey::new(&ED25519, &self.0), format!("{PURPOSE}{text}"));
        hex::decode(signature)
            .is_ok_and(|signature| key.verify(message.as_bytes(), &signature).is_ok())
    }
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
