//! Whether a module loads. That takes a module tool a while, so it is tried only where the recipe has put in
//! more than text that rbuild can quote.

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
        let settings = &self.receipt.spec.module;
        let address = self.plan.items[self.id].address.as_ref();
        let is_at_risk = |module: &&ModuleFile| {
            let footer = if module.syntax == Syntax::Lua {
                &settings.lua_footer
            } else {
                &settings.tcl_footer
            };
            // Lmod turns Tcl into Lua with little care for separators, and for its own long brackets.
            let has_separator = settings
                .search_paths
                .values()
                .any(|search_path| search_path.separator.is_some());
            let settings = self.instructions.settings();
            let has_sites_code =
                !settings.modules_header.is_empty() || !settings.modules_footer.is_empty();
            (!footer.is_empty() || has_sites_code || has_separator || module.text.contains("]=="))
                && !module.is_alias
                && address.is_some_and(|address| address.folder == module.address.folder)
        };
        let check = |module: &ModuleFile| match host::module_tool_for(module.syntax) {
            Some(tool) => result(
                NAME,
                self.load(module, &tool)
                    .unwrap_or_else(|error| Err(error.message)),
            ),
            None => not_run(
                NAME,
                "this host has no module tool that could load it".into(),
            ),
        };
        self.receipt
            .modules
            .iter()
            .filter(is_at_risk)
            .map(check)
            .collect()
    }

    fn load(&self, module: &ModuleFile, tool: &Path) -> Result<Finding> {
        let scratch = tempfile::tempdir().on("write in", &std::env::temp_dir())?;
        let name = &module.address.name;
        let plan = self.plan;
        files::write_unsynced(
            &scratch
                .path()
                .join(format!("{name}{}", module.syntax.extension())),
            &module.text,
        )?;
        let folders = [scratch.path().into()]
            .into_iter()
            .chain(plan.module_folders(self.id));
        let output = capture(&mut host::trial_load(tool, name, folders.collect()));
        Ok(match output.ended {
            Ok(()) => Ok(format!("{} loads", module.path().display())),
            Err(_) => Err(format!(
                "{} does not load; correct the recipe's module settings, or the site's header or footer{}",
                module.path().display(),
                output.last_lines()
            )),
        })
    }
}
