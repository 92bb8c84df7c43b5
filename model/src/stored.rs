//! The JSON files that rbuild keeps. Each carries a format number, and a newer one is left alone.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, OnPath, Result};
use crate::files;
use crate::sharing::Sharing;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Stored<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        read => read.on("read", path)?,
    };
    let damaged = |cause| {
        Error::failure(format!("{} is damaged: {cause}", path.display()))
            .help("name the package's recipe with --rebuild to install it again")
    };
    // Each file that this rbuild has written starts so, and is then parsed only once.
    let format = match bytes.starts_with(format!("{{\n  \"format\": {FORMAT},").as_bytes()) {
        true => FORMAT,
        false => {
            serde_json::from_slice::<Header>(&bytes)
                .map_err(damaged)?
                .format
        }
    };
    if format != FORMAT {
        let message = format!(
            "{} has format {format}, and this rbuild reads {FORMAT}",
            path.display()
        );
        return Err(Error::request(message).help("use the newer rbuild that wrote it"));
    }
    // Checking the whole text at once is faster than checking each of its strings.
    let content = match str::from_utf8(&bytes) {
        Ok(text) => serde_json::from_str(text),
        Err(_) => serde_json::from_slice(&bytes),
    };
    content.map(Some).map_err(damaged)
}

fn text<T: Serialize>(path: &Path, content: &T) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Stored {
        format: FORMAT,
        content,
    })
    .on("write", path)?
        + "\n")
}

pub fn write<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    files::write_atomically(path, text(path, content)?)
}

/// Writes a file that at no moment has more readers than `sharing` gives it.
pub fn write_shared<T: Serialize>(path: &Path, content: &T, sharing: Sharing) -> Result<()> {
    let draft = files::private_draft(path)?;
    fs::write(&draft, text(path, content)?).on("write", path)?;
    sharing.apply(draft.path())?;
    files::commit(draft, path)
}

pub fn write_unsynced<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    files::write_unsynced(path, text(path, content)?)
}
