//! Scripts in the build folder that stand for programs, and that no install may go on naming.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rbuild_easyblocks::Run;
use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::sharing::Readers;
use rbuild_plan::plan::Instructions;
use walkdir::WalkDir;

const USUAL_COMPILERS: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];
/// Makefiles look for these in the folder of the C compiler.
const SIBLINGS: &str = "gfortran f95 flang flang-new cpp clang-cpp gcov gcc-ar gcc-nm gcc-ranlib \
                        llvm-ar llvm-nm llvm-ranlib ar as nm ranlib strip";
const LINKERS: [&str; 5] = ["ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold"];
/// ccache counts `COMPILER_PATH`, whose first folder is another in each build. Only links need that.
const WITHOUT_LINKERS: &str = r#"case " $* " in *" -c "*) case $COMPILER_PATH in
  */linkers) unset COMPILER_PATH ;;
  *) COMPILER_PATH=${COMPILER_PATH#*/linkers:} ;;
esac ;; esac"#;
/// No script or CMake file that names a compiler is larger.
const MAX_TEXT: u64 = 4 << 20;

/// The real program for each script.
#[derive(Default)]
pub struct Wrappers(BTreeMap<PathBuf, PathBuf>);

impl Wrappers {
    /// Puts the compilers behind ccache, by scripts of their names at the front of `PATH`.
    pub fn wrap_compilers(
        &mut self,
        instructions: &Instructions,
        environment: &mut Environment,
    ) -> Result<()> {
        let Instructions {
            folder,
            compilers,
            plan,
            ..
        } = instructions;
        let Some(cache) = &plan.settings.compiler_cache else {
            return Ok(());
        };
        // Others may read the cache.
        if instructions.sharing()?.readers == Readers::Licensees {
            return Ok(());
        }
        let program = environment.which(&cache.program).ok_or_else(|| {
            Error::failure(format!(
                "there is no `{}` on the build's PATH",
                cache.program
            ))
            .help("install it, or give its whole path in `compiler-cache`")
        })?;
        let scripts = folder.join("compilers");
        for name in USUAL_COMPILERS
            .into_iter()
            .chain([compilers.commands[0], compilers.commands[1]])
        {
            let Some(compiler) = environment.which(name) else {
                continue;
            };
            let command = Run::new(program.to_string_lossy()).arg(compiler.to_string_lossy());
            self.add(
                scripts.join(name),
                compiler,
                &format!("#!/bin/sh\n{WITHOUT_LINKERS}\nexec {command} \"$@\"\n"),
            )?;
        }
        for name in SIBLINGS.split(' ').chain([compilers.commands[2]]) {
            if let Some(tool) = environment.which(name) {
                let command = Run::new(tool.to_string_lossy());
                self.add(
                    scripts.join(name),
                    tool,
                    &format!("#!/bin/sh\nexec {command} \"$@\"\n"),
                )?;
            }
        }
        files::create_folder(&cache.folder)?;
        environment.apply([&Edit::prepend("PATH", &scripts)]);
        environment.set("CCACHE_DIR", cache.folder.to_string_lossy());
        // Each variant and host group has a build folder of its own, which must not count.
        environment.set("CCACHE_BASEDIR", folder.to_string_lossy());
        environment.set("CCACHE_NOHASHDIR", "true");
        Ok(())
    }

    /// Binds what a Makefile links with flags of its own, by a script in the place of each linker.
    /// Compilers look on `COMPILER_PATH` before all else, and only their link steps pay for it.
    pub fn wrap_linkers(
        &mut self,
        instructions: &Instructions,
        environment: &mut Environment,
    ) -> Result<()> {
        if !instructions.binds() {
            return Ok(());
        }
        let scripts = instructions.folder.join("linkers");
        files::write_unsynced(
            &scripts.join("roots"),
            instructions.bound_roots().join("\n") + "\n",
        )?;
        for name in LINKERS {
            if let Some(linker) = environment.which(name) {
                self.add(scripts.join(name), linker, include_str!("linker.sh"))?;
            }
        }
        environment.apply([&Edit::prepend("COMPILER_PATH", &scripts)]);
        Ok(())
    }

    fn add(&mut self, script: PathBuf, program: PathBuf, text: &str) -> Result<()> {
        files::write_unsynced(&script, text)?;
        files::grant_owner(&script, 0o700)?;
        self.0.entry(script).or_insert(program);
        Ok(())
    }

    /// Puts the real programs into the install's text files that have recorded a script's path.
    pub fn remove_mentions(&self, instructions: &Instructions) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let build_folder =
            memchr::memmem::Finder::new(instructions.folder.as_os_str().as_encoded_bytes());
        for entry in WalkDir::new(&instructions.prefix).into_iter().flatten() {
            if !entry
                .metadata()
                .is_ok_and(|found| found.is_file() && found.len() <= MAX_TEXT)
            {
                continue;
            }
            // A file that its owner cannot read gets its permissions later.
            let Ok(bytes) = fs::read(entry.path()) else {
                continue;
            };
            if build_folder.find(&bytes).is_some()
                && let Ok(text) = str::from_utf8(&bytes)
                && !text.contains('\0')
            {
                let mended = self.with_real_programs(text);
                if mended != text {
                    files::rewrite(entry.path(), mended.as_bytes())?;
                }
            }
        }
        Ok(())
    }

    fn with_real_programs(&self, text: &str) -> String {
        // Backwards, so that `clang++` comes before `clang`.
        self.0
            .iter()
            .rev()
            .fold(text.to_owned(), |text, (script, program)| {
                text.replace(&*script.to_string_lossy(), &program.to_string_lossy())
            })
    }
}
