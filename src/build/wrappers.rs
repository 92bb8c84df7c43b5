//! Scripts in the build folder that stand for programs, and that no install may go on naming.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use walkdir::WalkDir;

use super::steps::Steps;

/// No script or CMake file that names a compiler is larger.
const MAX_TEXT: u64 = 4 << 20;

pub struct Wrapper {
    script: PathBuf,
    program: PathBuf,
}

impl Steps<'_> {
    pub(super) fn add_wrapper(
        &mut self,
        script: PathBuf,
        program: PathBuf,
        text: &str,
    ) -> Result<()> {
        files::write_unsynced(&script, text)?;
        files::grant_owner(&script, 0o700)?;
        self.wrappers.push(Wrapper { script, program });
        Ok(())
    }

    /// Puts the real programs into the text files that have recorded a script's path.
    pub(super) fn unwrap_programs(&mut self, prefix: &Path) -> Result<()> {
        if self.wrappers.is_empty() {
            return Ok(());
        }
        let folder =
            memchr::memmem::Finder::new(self.instructions.folder.as_os_str().as_encoded_bytes());
        // `clang++` before `clang`.
        self.wrappers.sort_by(|a, b| b.script.cmp(&a.script));
        for entry in WalkDir::new(prefix).into_iter().flatten() {
            if !entry.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_TEXT) {
                continue;
            }
            // A file that its owner cannot read gets its permissions later.
            let Ok(bytes) = fs::read(entry.path()) else { continue };
            if folder.find(&bytes).is_some()
                && let Ok(text) = str::from_utf8(&bytes)
                && !text.contains('\0')
            {
                let real = self.wrappers.iter().fold(
                    text.to_owned(),
                    |text, Wrapper { script, program }| {
                        text.replace(&*script.to_string_lossy(), &program.to_string_lossy())
                    },
                );
                if real != text {
                    files::rewrite(entry.path(), real.as_bytes())?;
                }
            }
        }
        Ok(())
    }
}
