//! What a block's resolver has chosen, as the `.lock` files in its archive list it.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::receipt::{Receipt, Resolution};
use rbuild_model::spec::Archive;

use super::Locator;

/// What the name of such an archive has after the package's name and version.
pub const RESOLVED: &str = "-resolved-";

pub fn resolution_in(archive: &Path) -> Result<Resolution> {
    let read = || -> io::Result<Resolution> {
        let mut tar = tar::Archive::new(File::open(archive)?);
        let mut lists = Resolution::default();
        for entry in tar.entries_with_seek()? {
            let entry = entry?;
            let path = entry.path()?.into_owned();
            if let Some(name) = path
                .to_str()
                .and_then(|name| name.strip_prefix("top/"))
                .filter(|inner| inner.ends_with(".lock"))
            {
                lists.0.insert(
                    name.into(),
                    BufReader::new(entry).lines().collect::<io::Result<_>>()?,
                );
            }
        }
        Ok(lists)
    };
    read().on("read", archive)
}

impl Locator<'_> {
    /// Whether the source path has other packages now than those that `built` was made of.
    pub fn is_resolved_otherwise(&self, built: &Receipt) -> bool {
        let name = built
            .sources
            .last()
            .filter(|used| used.file.contains(RESOLVED));
        let here =
            name.and_then(|used| self.copies(&Archive::named(used.file.parse().ok()?)).next());
        let both = built.resolution.as_ref().zip(here);
        both.is_some_and(|(then, here)| resolution_in(&here).is_ok_and(|now| now != *then))
    }
}
