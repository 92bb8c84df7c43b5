//! A package's log. Children write to it directly, so its size costs rbuild no memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rbuild_model::error::{OnPath, Result};
use regex::RegexSet;

use crate::process::quoted;
use crate::secrets::{self, Search};

/// Longer lines are read in pieces.
const MAX_LINE: u64 = 1 << 16;
const MAX_SEARCHED: u64 = 16 << 20;
const SHOWN_ERRORS: usize = 6;
const SHOWN_TAIL: usize = 8;

static ERROR_LINE: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new([
        r"(?i-u)\berror( \w+)?:",
        r"^(CMake Error|FAIL:|FAILED:|XPASS:)",
        r"undefined reference|cannot find -l|No rule to make target|command not found|Hunk .* FAILED",
    ])
    .unwrap_or_default()
});

pub struct Log {
    pub path: PathBuf,
    pub file: File,
}

impl Log {
    pub fn path_in(build_folder: &Path) -> PathBuf {
        build_folder.join("rbuild.log")
    }

    /// Overwrites the credentials that commands have printed.
    pub fn hide_secrets(&self) -> Result<()> {
        secrets::hide_in_file(&self.path, Search::All)
    }

    pub fn create(path: PathBuf) -> Result<Self> {
        let file = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .on("write", &path)?;
        Ok(Self { path, file })
    }

    /// Appends a line, and returns where the next output will start.
    pub fn note(&self, line: &str) -> Result<u64> {
        writeln!(&self.file, "{}", secrets::hide(line)).on("write", &self.path)?;
        Ok(self.file.metadata().on("read", &self.path)?.len())
    }

    /// The first errors after `offset`, then the last lines.
    pub fn excerpt(&self, offset: u64) -> Vec<String> {
        let mut errors = Vec::new();
        let mut tail = VecDeque::new();
        // Of a flood, only the end is read.
        let offset = offset.max(
            self.file
                .metadata()
                .map_or(0, |found| found.len())
                .saturating_sub(MAX_SEARCHED),
        );
        for line in lines(&self.path, offset).filter(|line| !line.trim().is_empty()) {
            tail.push_back(line);
            if tail.len() > SHOWN_TAIL {
                let is_wanted = |line: &String| {
                    errors.len() < SHOWN_ERRORS && is_error(line) && !errors.contains(line)
                };
                errors.extend(tail.pop_front().filter(is_wanted));
            }
        }
        let gap = (!errors.is_empty()).then(|| "...".to_owned());
        errors
            .into_iter()
            .chain(gap)
            .chain(tail)
            .map(|line| quoted(&line))
            .collect()
    }
}

pub fn is_error(line: &str) -> bool {
    ERROR_LINE.is_match(line)
}

/// The lines of a file from `offset` on; none if it cannot be read.
pub fn lines(path: &Path, offset: u64) -> impl Iterator<Item = String> + use<> {
    let file =
        File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(offset)).map(|_| file));
    let mut reader = file.ok().map(BufReader::new);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let length = reader
            .as_mut()?
            .take(MAX_LINE)
            .read_until(b'\n', &mut line)
            .ok()?;
        (length > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
    })
}
