//! Another tool as the author of a module.

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::{CheckResult, CheckStatus, ModuleFile, Receipt, signed};
use rbuild_model::spec::Spec;
use rbuild_plan::host;
use rbuild_plan::recipe::{ToolReport, ToolTask};

use super::tool;
use crate::build::Outcome;
use crate::build::author::{Author, Rbuild, move_modules};
use crate::build::work::Work;

/// Who writes the module of a package that was installed from `spec`.
pub fn author_of(spec: &Spec) -> Box<dyn Author> {
    match (&spec.hand_over, &spec.consultation) {
        (Some(hand_over), _) => Box::new(Tool {
            name: hand_over.tool.clone(),
        }),
        (_, Some(consultation)) if consultation.writes_module => Box::new(ToolForRbuild(Tool {
            name: consultation.tool.clone(),
        })),
        _ => Box::new(Rbuild),
    }
}

/// The tool as the author of the module for an install that rbuild has built and checked.
struct ToolForRbuild(Tool);

impl Author for ToolForRbuild {
    fn complete_modules(&self, work: &Work, receipt: &mut Receipt) -> Result<Vec<CheckResult>> {
        let task = ToolTask::Module { also_checks: false };
        let prefix = &work.instructions.prefix;
        let report = tool::run_aside_on(prefix, work.plan, work.id, &receipt.spec, task)?;
        Ok(vec![self.0.load_module(work, &report, receipt)?])
    }

    fn renew_module(
        &self,
        work: &Work,
        receipt: &mut Receipt,
        outcome: &mut Outcome,
    ) -> Result<()> {
        Rbuild.renew_module(work, receipt, outcome)
    }

    fn move_to_install_path(&self, work: &Work, receipt: &mut Receipt) -> Result<()> {
        self.0.move_to_install_path(work, receipt)
    }
}

/// The tool as the author of the module for its own build.
pub(super) struct Tool {
    /// With its version.
    pub name: String,
}

impl Author for Tool {
    /// The module has come from the tool, and was loaded then.
    fn complete_modules(&self, _: &Work, _: &mut Receipt) -> Result<Vec<CheckResult>> {
        Ok(Vec::new())
    }

    fn renew_module(
        &self,
        work: &Work,
        receipt: &mut Receipt,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let current = work.instructions.spec;
        let (Some(then), Some(now)) = (&mut receipt.spec.hand_over, &current.hand_over) else {
            return Rbuild.renew_module(work, receipt, outcome);
        };
        then.place = now.place.clone();
        let report = tool::run_aside(
            work.plan,
            work.id,
            current,
            ToolTask::Module { also_checks: true },
        )?;
        Self {
            name: now.tool.clone(),
        }
        .take_module(work, &report, receipt, outcome)
    }

    fn move_to_install_path(&self, work: &Work, receipt: &mut Receipt) -> Result<()> {
        move_modules(receipt, &work.instructions.prefix, &work.install_path());
        Ok(())
    }

    fn check_again(&self, work: &Work) -> Option<CheckResult> {
        if !tool::is_available(work.plan) {
            return Some(sanity_check(
                CheckStatus::NotRun,
                "it needs `eb` on PATH, and `hand-over` on".into(),
            ));
        }
        Some(
            match tool::run_aside(work.plan, work.id, work.instructions.spec, ToolTask::Check) {
                Ok(report) => self.verdict(&report),
                Err(error) => sanity_check(CheckStatus::Fail, error.message),
            },
        )
    }
}

impl Tool {
    /// Takes over the tool's module and its verdict on the install.
    pub fn take_module(
        &self,
        work: &Work,
        report: &ToolReport,
        receipt: &mut Receipt,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let loaded = self.load_module(work, report, receipt)?;
        outcome.checks.extend([self.verdict(report), loaded]);
        Ok(())
    }

    /// Gives the receipt the tool's module, and what loading that does.
    fn load_module(
        &self,
        work: &Work,
        report: &ToolReport,
        receipt: &mut Receipt,
    ) -> Result<CheckResult> {
        let plan = work.plan;
        let syntax = plan.settings.module_syntax;
        let (Some(text), Some(address)) = (&report.module, work.item().address.clone()) else {
            return Err(Error::failure(format!("{} wrote no module", self.name)));
        };
        let module = ModuleFile {
            text: signed(text, syntax, &self.name),
            address,
            syntax,
            is_alias: false,
        };

        let scratch = tempfile::tempdir().on("write in", &std::env::temp_dir())?;
        files::write_unsynced(&scratch.path().join(module.path()), &module.text)?;
        let folders = [
            vec![scratch.path().join(&module.address.folder)],
            plan.module_folders(work.id),
        ]
        .concat();
        let mut edits = host::load_site_module(&module.address.name, &folders, plan.settings)?;
        let dependencies = &work.instructions.dependencies;
        edits.retain(|edit| {
            dependencies
                .iter()
                .all(|provided| !provided.environment.contains(edit))
        });

        let loaded = CheckResult {
            name: "module.load".into(),
            status: CheckStatus::Pass,
            detail: format!("{} loads", module.path().display()),
        };
        receipt
            .modules
            .retain(|old| (&old.address, old.syntax) != (&module.address, syntax));
        let notice = plan.tree.notice_of(&work.instructions.module)?;
        receipt
            .modules
            .insert(0, crate::publish::with_notice(&module, notice.as_deref()));
        receipt.environment = edits;
        Ok(loaded)
    }

    fn verdict(&self, report: &ToolReport) -> CheckResult {
        if report.was_checked {
            sanity_check(
                CheckStatus::Pass,
                format!("the sanity check of {} passed", self.name),
            )
        } else {
            sanity_check(
                CheckStatus::NotRun,
                format!("{} skipped its sanity check", self.name),
            )
        }
    }
}

fn sanity_check(status: CheckStatus, detail: String) -> CheckResult {
    CheckResult {
        name: "easybuild.sanity".into(),
        status,
        detail,
    }
}
