//! Checksums other than a plain SHA-256, as easyconfigs have them.

use super::Sha256;
use super::text::{accept, checked_text};

const KINDS: [&str; 7] = [
    "sha256", "sha512", "sha1", "md5", "crc32", "adler32", "size",
];

checked_text!(
    /// One or more `KIND:VALUE`, all of which must hold.
    Checksum,
    |text| {
        let text = text.trim().to_lowercase();
        let is_term = |term: &str| term.split_once(':').is_some_and(|(kind, value)| KINDS.contains(&kind) && !value.is_empty());
        let rule = format!("write KIND:VALUE, where KIND is one of {}", KINDS.join(", "));
        accept(&text, text.split(' ').all(is_term), "a checksum", &rule)
    }
);

impl Checksum {
    pub fn of_sha256(sum: &Sha256) -> Self {
        Self(format!("sha256:{sum}"))
    }

    pub fn is_kind(text: &str) -> bool {
        KINDS.contains(&text)
    }

    /// Each kind with its value.
    pub fn terms(&self) -> impl Iterator<Item = (&str, &str)> {
        self.split(' ').filter_map(|term| term.split_once(':'))
    }
}
