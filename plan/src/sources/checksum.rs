//! Whether a file is the one that a recipe means.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::spec::Checksum;
use sha2::Digest;

fn read_all(path: &Path, mut take: impl FnMut(&[u8])) -> Result<()> {
    let mut file = File::open(path).on("open", path)?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer).on("read", path)? {
            0 => return Ok(()),
            length => take(&buffer[..length]),
        }
    }
}

fn digest<D: Digest>(path: &Path) -> Result<String> {
    let mut hasher = D::new();
    read_all(path, |bytes| hasher.update(bytes)).map(|()| hex::encode(hasher.finalize()))
}

/// The value as EasyBuild writes it.
fn value(kind: &str, path: &Path, sha256: &str) -> Result<String> {
    let mut crc = flate2::Crc::new();
    let mut adler = adler2::Adler32::new();
    match kind {
        "sha512" => digest::<sha2::Sha512>(path),
        "sha1" => digest::<sha1::Sha1>(path),
        "md5" => digest::<md5::Md5>(path),
        "crc32" => read_all(path, |bytes| crc.update(bytes)).map(|()| format!("0x{}", crc.sum())),
        "adler32" => read_all(path, |bytes| adler.write_slice(bytes))
            .map(|()| format!("0x{}", adler.checksum())),
        "size" => Ok(path.metadata().on("read", path)?.len().to_string()),
        _ => Ok(sha256.into()),
    }
}

/// `None` if one of `accepted` holds, or if there is none. Otherwise what was expected and found.
pub fn mismatch(path: &Path, sha256: &str, accepted: &[Checksum]) -> Result<Option<Vec<String>>> {
    let mut lines = Vec::new();
    for checksum in accepted {
        let before = lines.len();
        for (kind, expected) in checksum.terms() {
            let found = value(kind, path, sha256)?;
            let label = if kind == "sha256" {
                String::new()
            } else {
                format!(" ({kind})")
            };
            if found != expected {
                lines.extend([
                    format!("expected {expected}{label}"),
                    format!("found    {found}"),
                ]);
            }
        }
        if lines.len() == before {
            return Ok(None);
        }
    }
    Ok((!lines.is_empty()).then_some(lines))
}
