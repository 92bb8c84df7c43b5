//! Ed25519 keys, each as one line of text.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rbuild_model::cache_entry::{PublicKey, bytes_after};
use rbuild_model::document::Document;
use rbuild_model::error::{Error, OnPath, Result};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};

const PRIVATE: &str = "rbuild-private-key-1:";
/// In front of all that is signed, so that a signature means nothing anywhere else.
const PURPOSE: &str = "rbuild cache entry\n";

pub struct PrivateKey(Ed25519KeyPair);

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
        seed.and_then(|seed| Ed25519KeyPair::from_seed_unchecked(&seed).ok())
            .map(Self)
            .ok_or_else(|| {
                Error::request(format!("{} is no private key of rbuild's", path.display()))
                    .help("`rbuild cache keygen FILE` makes one")
            })
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().into())
    }

    pub(super) fn sign(&self, text: &str) -> String {
        hex::encode(self.0.sign(format!("{PURPOSE}{text}").as_bytes()))
    }
}

pub(super) fn has_signed(key: &PublicKey, text: &str, signature: &str) -> bool {
    let key = UnparsedPublicKey::new(&ED25519, &key.0);
    let message = format!("{PURPOSE}{text}");
    hex::decode(signature).is_ok_and(|signature| key.verify(message.as_bytes(), &signature).is_ok())
}
