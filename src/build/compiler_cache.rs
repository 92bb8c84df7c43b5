//! Compilers behind ccache, by small scripts of their names at the front of `PATH`.

use rbuild_easyblocks::Run;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;

use super::steps::Steps;

const USUAL_COMPILERS: [&str; 6] = ["cc", "c++", "gcc", "g++", "clang", "clang++"];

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
            self.add_wrapper(script, compiler, &format!("#!/bin/sh\nexec {command} \"$@\"\n"))?;
        }
        files::create_folder(&cache.folder)?;
        self.environment.apply([&rbuild_model::environment::Edit::prepend("PATH", &scripts)]);
        self.environment.set("CCACHE_DIR", cache.folder.to_string_lossy());
        // Each variant and host group has a build folder of its own, which must not count.
        self.environment.set("CCACHE_BASEDIR", folder.to_string_lossy());
        self.environment.set("CCACHE_NOHASHDIR", "true");
        Ok(())
    }
}
