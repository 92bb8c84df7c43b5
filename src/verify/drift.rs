//! Whether an install is still what rbuild published.

use std::fs;

use rbuild_model::error::count;
use rbuild_model::receipt::CheckResult;

use super::{Finding, Subject, result};
use crate::publish::Manifest;

const SHOWN_CHANGES: usize = 10;

impl Subject<'_> {
    pub fn drift(&self) -> Vec<CheckResult> {
        let mut checks = vec![
            result("files.module", self.module_file()),
            result("files.manifest", self.manifest()),
        ];
        checks.extend(
            self.receipt
                .run_modules()
                .next()
                .map(|_| result("files.dependencies", self.dependencies())),
        );
        checks
    }

    /// Commands run in the environment that the receipt records, so the module must still give it.
    fn module_file(&self) -> Finding {
        for module in &self.receipt.modules {
            let path = self.plan.tree.module_path(module);
            match fs::read(&path) {
                Ok(content) if module.is_in(&content) => {}
                Ok(_) => {
                    return Err(format!(
                        "{} has been changed; --module-only writes it again",
                        path.display()
                    ));
                }
                Err(cause) => {
                    return Err(format!(
                        "{}: {cause}; --module-only writes it again",
                        path.display()
                    ));
                }
            }
        }
        Ok("as written".into())
    }

    fn manifest(&self) -> Finding {
        let mut changes = Manifest::drift(self.files_at, &self.instructions.spec.sanity.volatile)
            .map_err(|error| error.message)?;
        let more = changes.split_off(changes.len().min(SHOWN_CHANGES)).len();
        changes.extend((more > 0).then(|| format!("and {more} more")));
        if changes.is_empty() {
            Ok("no file is changed, missing or added".into())
        } else {
            Err(changes.join("\n"))
        }
    }

    fn dependencies(&self) -> Finding {
        let tree = self.plan.tree;
        let has_no_module = |module: &&_| {
            tree.receipt(module).is_ok_and(|receipt| {
                receipt.is_some_and(|receipt| {
                    !receipt.modules.iter().all(|module| tree.module_path(module).exists())
                })
            })
        };
        let gone = tree
            .lost_dependencies(self.receipt)
            .chain(self.receipt.run_modules().filter(has_no_module));
        let gone: Vec<String> = gone.map(|module| format!("{module} is gone")).collect();
        if gone.is_empty() {
            Ok(format!("{} installed", count(self.receipt.run_modules().count(), "module")))
        } else {
            Err(gone.join("\n"))
        }
    }
}
