//! Compilers behind ccache, by small scripts of their names at the front of `PATH`.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::Run;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use walkdir::WalkDir;

use super::steps::Steps;

const USUAL_COMPILERS: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];
/// No script or CMake file that names a compiler is larger.
const MAX_TEXT: u64 = 4 << 20;

/// A script, and the compiler that it stands for.
pub struct Wrapper {
    script: PathBuf,
    compiler: PathBuf,
}

impl Steps<'_> {
    pub(super) fn wrap_compilers(&mut self) -> Result<()> {
        let Some(cache) = &self.run.plan.settings.compiler_cache else { return Ok(()) };
        let (folder, family) = (&self.instructions.folder, self.instructions.compilers);
        let program = self.environment.which(&cache.program).ok_or_else(|| {
            Error::failure(format!("there is no `{}` on the build's PATH", cache.program))
                .help("install it, or give its whole path in `compiler-cache`")
        })?;
        let scripts = folder.join("compilers");
        for name in USUAL_COMPILERS.into_iter().chain([family.commands[0], family.commands[1]]) {
            let Some(compiler) = self.environment.which(name) else { continue };
            let (script, command) = (
                scripts.join(name),
                Run::new(program.to_string_lossy()).arg(compiler.to_string_lossy()),
            );
            files::write_unsynced(&script, format!("#!/bin/sh\nexec {command} \"$@\"\n"))?;
            files::grant_owner(&script, 0o700)?;
            self.wrappers.push(Wrapper { script, compiler });
        }
        files::create_folder(&cache.folder)?;
        self.environment.apply([&rbuild_model::environment::Edit::prepend("PATH", &scripts)]);
        self.environment.set("CCACHE_DIR", cache.folder.to_string_lossy());
        // Each variant and host group has a build folder of its own, which must not count.
        self.environment.set("CCACHE_BASEDIR", folder.to_string_lossy());
        self.environment.set("CCACHE_NOHASHDIR", "true");
        Ok(())
    }

    /// Puts the real compilers into the text files that have recorded a script's path.
    pub(super) fn unwrap_compilers(&mut self, prefix: &Path) -> Result<()> {
        let Some(scripts) =
            self.wrappers.first().map(|one| files::parent(&one.script).display().to_string())
        else {
            return Ok(());
        };
        // `clang++` before `clang`.
        self.wrappers.sort_by(|a, b| b.script.cmp(&a.script));
        for entry in WalkDir::new(prefix).into_iter().flatten() {
            if !entry.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_TEXT) {
                continue;
            }
            let bytes = fs::read(entry.path()).on("read", entry.path())?;
            if let Ok(text) = String::from_utf8(bytes)
                && text.contains(&scripts)
                && !text.contains('\0')
            {
                let real = self.wrappers.iter().fold(text, |text, Wrapper { script, compiler }| {
                    text.replace(&*script.to_string_lossy(), &compiler.to_string_lossy())
                });
                files::rewrite(entry.path(), real.as_bytes())?;
            }
        }
        Ok(())
    }
}
