//! The members of a zip file.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use time::{PrimitiveDateTime, UtcOffset};
use zip::ExtraField;
use zip::read::ZipFile;

use super::{Limits, check_member, set_time};

pub fn unpack(source: &Path, into: &Path, limits: Limits) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(source)?))?;
    limits.check(archive.len(), archive.decompressed_size().unwrap_or(0))?;
    archive
        .file_names()
        .try_for_each(|name| check_member(Path::new(&*name?)))?;
    archive.extract(into)?;
    // With the archive's times, make does not try to regenerate configure.
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        if let Some((path, time)) = entry.enclosed_name().zip(time_of(&entry)) {
            set_time(&into.join(path), time)?;
        }
    }
    Ok(())
}

/// The plain field has the packer's local time, with no zone. unzip takes that for this host's.
fn time_of(entry: &ZipFile<impl Read>) -> Option<SystemTime> {
    let exact = entry.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(stamp) => stamp.mod_time(),
        _ => None,
    });
    if let Some(seconds) = exact {
        return Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()));
    }
    let local = PrimitiveDateTime::try_from(entry.last_modified()?).ok()?;
    let zone = UtcOffset::local_offset_at(local.assume_utc()).unwrap_or(UtcOffset::UTC);
    Some(local.assume_offset(zone).into())
}
