//! Binding what a Makefile links with flags of its own, by a script in the place of each linker.

use rbuild_model::environment::Edit;
use rbuild_model::error::Result;

use super::steps::Steps;

const LINKERS: [&str; 5] = ["ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold"];

impl Steps<'_> {
    /// Compilers look on `COMPILER_PATH` before all else. Only their link steps pay for the script.
    pub(super) fn wrap_linkers(&mut self) -> Result<()> {
        if !self.instructions.binds() || self.instructions.dependency_libdirs().is_empty() {
            return Ok(());
        }
        let scripts = self.instructions.folder.join("linkers");
        for name in LINKERS {
            if let Some(real) = self.environment.which(name) {
                self.add_wrapper(scripts.join(name), real, include_str!("linker.sh"))?;
            }
        }
        self.environment.apply([&Edit::prepend("COMPILER_PATH", &scripts)]);
        Ok(())
    }
}
