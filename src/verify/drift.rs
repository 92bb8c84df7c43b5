//! Whether an install is still what rbuild published.

use std::fs;

use rbuild_model::error::count;
use rbuild_model::receipt::CheckResult;

use super::{Finding, Subject, result, unless_faulty};
use crate::publish::{Manifest, view};

impl Subject<'_> {
    pub fn drift(&self) -> Vec<CheckResult> {
        let mut checks = vec![
            result("files.module", self.module_file()),
            self.files_as_built(),
        ];
        if let Some(root) = self.plan.tree.moved_from(self.receipt) {
            let fault = format!(
                "it was made for {}, where its module still leads; move the tree back, or build it again with --rebuild",
                root.display()
            );
            checks.push(result("files.place", Err(fault)));
        }
        if self.receipt.run_modules().next().is_some() {
            checks.push(result("files.dependencies", self.dependencies()));
        }
        if self.receipt.spec.module.view {
            checks.push(result("files.view", self.view()));
        }
        checks
    }

    fn view(&self) -> Finding {
        let plan = self.plan;
        let mut faults = view::faults(plan.tree, &self.instructions.module)
            .map_err(|error| [&[error.message][..], &error.details].concat().join("\n"))?;
        if let Some(first) = faults.first_mut() {
            *first += "; --module-only makes the view again";
        }
        unless_faulty(
            &faults,
            "it has the files and variables of each package".into(),
        )
    }

    /// Commands run in the environment that the receipt records, so the module must still give it.
    fn module_file(&self) -> Finding {
        for module in &self.receipt.modules {
            let path = self.plan.tree.module_path(module);
            let fault = match fs::read(&path) {
                Ok(content) if module.is_in(&content) => continue,
                Ok(_) => format!("{} has been changed", path.display()),
                Err(cause) => format!("{}: {cause}", path.display()),
            };
            return Err(format!("{fault}; --module-only writes it again"));
        }
        Ok("as written".into())
    }

    pub fn files_as_built(&self) -> CheckResult {
        result("files.manifest", self.manifest())
    }

    fn manifest(&self) -> Finding {
        let changes = Manifest::drift(self.prefix(), &self.instructions.spec.sanity.volatile)
            .map_err(|error| error.message)?;
        let changes = Vec::from_iter(changes.iter().map(ToString::to_string));
        unless_faulty(&changes, "no file is changed, missing or added".into())
    }

    fn dependencies(&self) -> Finding {
        let tree = self.plan.tree;
        let has_no_module = |module: &&_| {
            let Ok(Some(receipt)) = tree.receipt(module) else {
                return false;
            };
            !receipt
                .modules
                .iter()
                .all(|module| tree.module_path(module).exists())
        };
        let gone = tree
            .lost_dependencies(self.receipt)
            .chain(self.receipt.run_modules().filter(has_no_module));
        let gone: Vec<String> = gone.map(|module| format!("{module} is gone")).collect();
        if gone.is_empty() {
            Ok(format!(
                "{} installed",
                count(self.receipt.run_modules().count(), "module")
            ))
        } else {
            Err(gone.join("\n"))
        }
    }
}
