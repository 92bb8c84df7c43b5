//! Whether a module with the recipe's own code in it loads. rbuild's own lines hold only quoted text.

use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::{CheckResult, ModuleFile, Syntax};
use rbuild_plan::host;

use super::command::capture;
use super::{Finding, Subject, not_run, result};

const NAME: &str = "module.load";

impl Subject<'_> {
    pub fn load_modules(&self) -> Vec<CheckResult> {
        let (settings, own) =
            (&self.receipt.spec.module, self.plan.items[self.index].address.as_ref());
        let has_code = |module: &&ModuleFile| {
            let footer = if module.syntax == Syntax::Lua {
                &settings.lua_footer
            } else {
                &settings.tcl_footer
            };
            !footer.is_empty()
                && !module.is_alias
                && own.is_some_and(|own| own.folder == module.address.folder)
        };
        let check = |module: &ModuleFile| match host::module_tool_for(module.syntax) {
            Some(tool) => {
                result(NAME, self.load(module, &tool).unwrap_or_else(|error| Err(error.message)))
            }
            None => not_run(NAME, "this host has no module tool that could load it".into()),
        };
        self.receipt.modules.iter().filter(has_code).map(check).collect()
    }

    fn load(&self, module: &ModuleFile, tool: &Path) -> Result<Finding> {
        let scratch = tempfile::tempdir().on("write in", &std::env::temp_dir())?;
        let (name, plan) = (&module.address.name, self.plan);
        files::write_unsynced(
            &scratch.path().join(format!("{name}{}", module.syntax.extension())),
            &module.text,
        )?;
        let folders = [scratch.path().into()].into_iter().chain(plan.module_folders(self.index));
        let output = capture(&mut host::trial_load(tool, name, folders.collect()));
        Ok(match output.ended {
            Ok(()) => Ok(format!("{} loads", module.path().display())),
            Err(_) => Err(format!(
                "{} does not load; correct its footer{}",
                module.path().display(),
                output.last_lines()
            )),
        })
    }
}
