//! A site's programs, which hear of each step before and after it.

use rbuild_easyblocks::Run;
use rbuild_model::error::Result;
use rbuild_model::spec::late::Bindings;
use rbuild_plan::plan::{Instructions, Step};
use serde_json::json;

use super::Shell;

#[derive(Debug, Clone, Copy)]
pub enum Moment {
    Before,
    After,
}

impl Shell<'_> {
    /// Each hook runs in the step's folder and environment. If one fails, so does the build.
    pub fn call_hooks(&self, moment: Moment, step: Step) -> Result<()> {
        let Instructions {
            spec,
            module,
            context,
            ..
        } = self.instructions;
        let when = format!("{moment:?}").to_lowercase();
        for hook in self.work.instructions.settings().all_hooks() {
            let event = json!({
                "format": 1,
                "when": when,
                "step": step.to_string(),
                "name": spec.name,
                "version": spec.version,
                "versionsuffix": spec.versionsuffix,
                "toolchain": spec.toolchain,
                "module": module.to_string(),
                "easyblock": spec.block(),
                "options": Bindings::value(&self.instructions.bindings, &spec.options),
                "prefix": context.prefix,
                "staged_prefix": context.prefix,
                "build_dir": context.build_dir,
                "folder": self.folder,
            });
            let mut run = Run::new(hook.to_string_lossy()).args([&when, &step.to_string()]);
            run.input = Some(format!("{event}\n"));
            // The install step may have removed its own folder.
            let folder = if self.folder.is_dir() {
                &self.folder
            } else {
                &self.instructions.folder
            };
            let mut executor = self.executor(self.deadline(step));
            executor
                .confinement
                .take_if(|_| !self.work.plan.settings.sandbox);
            let called = executor.perform(&run.into(), folder);
            called
                .map_err(|error| error.about(format!("the hook {when} the {step} step failed")))?;
        }
        Ok(())
    }
}
