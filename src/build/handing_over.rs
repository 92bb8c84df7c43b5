//! A package that another tool builds, in rbuild's transaction and with rbuild's checks.

use std::path::Path;
use std::time::Instant;

use crate::cache::{Move, names_of};
use rbuild_model::environment::Edit;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::{CheckResult, CheckStatus, ModuleFile, RECORDS, Receipt, signed};
use rbuild_model::spec::HandOver;
use rbuild_plan::host;
use rbuild_plan::plan::{Instructions, Step};
use rbuild_plan::recipe::{Delivery, Order};

use super::hooks::Moment;
use super::package::Work;
use super::steps::Steps;
use super::{Outcome, Switches, errands};
use crate::fetch::Fetched;
use crate::secrets;

fn sanity_check(status: CheckStatus, detail: String) -> CheckResult {
    CheckResult { name: "easybuild.sanity".into(), status, detail }
}

fn as_check(delivery: &Delivery, by: &HandOver) -> CheckResult {
    match delivery.was_checked {
        true => sanity_check(CheckStatus::Pass, format!("the sanity check of {} passed", by.tool)),
        false => sanity_check(CheckStatus::NotRun, format!("{} skipped its sanity check", by.tool)),
    }
}

/// The same for the install's path, where `receipt` is for the prefix of a rebuild.
pub(super) fn move_modules(receipt: &mut Receipt, from: &Path, to: &Path) {
    let moved =
        |text: &mut String| *text = text.replace(&*from.to_string_lossy(), &to.to_string_lossy());
    receipt.modules.iter_mut().for_each(|module| moved(&mut module.text));
    for edit in &mut receipt.environment {
        let (Edit::Set { value, .. }
        | Edit::Prepend { value, .. }
        | Edit::Extend { value, .. }
        | Edit::Expand { value, .. }) = edit;
        moved(value);
    }
}

impl Work<'_> {
    /// Up to a receipt that lacks only its checks.
    pub(super) fn build_by_other(
        &self,
        by: &HandOver,
        steps: &mut Steps,
        outcome: &mut Outcome,
    ) -> Result<Receipt> {
        let (Instructions { spec, folder, prefix, module, .. }, started) =
            (&self.instructions, Instant::now());
        let Switches { skip_tests, ignore_test_failure, extends_install, .. } =
            self.run.options.switches;
        let old = self.plan.tree.receipt(module).ok().flatten();
        let extends_install =
            extends_install && self.is_rebuild() && self.start_from_old_install(steps)?;
        let order = Order::Build {
            skips_tests: skip_tests,
            ignores_test_failure: ignore_test_failure,
            extends_install,
        };
        let prepared = errands::prepare(self.plan, self.index, spec, order, (folder, prefix))?;
        steps.notify(&format!("handed to {}", by.who_and_why()))?;
        steps.enter(Step::Build)?;
        steps.call_hooks(Moment::Before, Step::Build)?;
        let mut executor = steps.executor(steps.deadline(Step::Build));
        (executor.environment, executor.drops_failed_targets) = (&prepared.environment, false);
        executor.confinement.take_if(|own| own.lets_site_code_out());
        let failed = |error: Error| Error {
            message: format!("{} failed: {}", by.tool, error.message),
            // The first line is the whole command, which the log has.
            details: error.details.into_iter().skip(1).collect(),
            ..error
        };
        executor.perform(&prepared.run.clone().into(), folder).map_err(failed)?;
        let delivery = prepared.delivery()?;
        steps.call_hooks(Moment::After, Step::Install)?;
        steps.call_hooks(Moment::Before, Step::Check)?;
        steps.enter(Step::Check)?;

        let records = prefix.join(RECORDS);
        files::grant_owner(prefix, 0o700)?;
        let text =
            std::fs::read_to_string(&prepared.recipe_file).on("read", &prepared.recipe_file)?;
        let name = prepared.recipe_file.file_name().unwrap_or_default();
        files::write_unsynced(&records.join(name), secrets::hide(&text).as_bytes())?;
        steps.log.hide_secrets()?;
        files::copy(&steps.log.path, &records.join("build.log"))?;
        self.share_files()?;

        // A receipt lists the files in the order of the spec's sources.
        let mut files = delivery.files.clone();
        let position =
            |file: &Path| spec.sources.iter().position(|own| file.ends_with(own.file_name()));
        files.sort_by_key(|file| position(file).unwrap_or(usize::MAX));
        let sources = files.into_iter().map(Fetched::at).collect::<Result<Vec<_>>>()?;
        let mut receipt = Receipt {
            bytes: self.record_files()?,
            build_seconds: started.elapsed().as_secs_f64(),
            tests_skipped: skip_tests,
            tests_failed: delivery.tests_failed,
            modules: old.map(|old| old.modules).unwrap_or_default(),
            ..self.receipt(&sources, Vec::new())
        };
        outcome.tests_failed = delivery.tests_failed;
        self.take_module(by, &delivery, &mut receipt, outcome).map(|()| receipt)
    }

    /// For `--skip`. Returns whether the prefix now has a copy that works there.
    fn start_from_old_install(&self, steps: &Steps) -> Result<bool> {
        let (Instructions { prefix, module, .. }, tree) = (&self.instructions, self.plan.tree);
        files::copy_content(&tree.prefix(module), prefix, false)?;
        files::remove(&prefix.join(RECORDS))?;
        rbuild_model::sharing::make_writable(prefix)?;
        let from = Vec::from_iter(tree.paths(module).iter().flat_map(|path| names_of(path)));
        if (Move { from: &from, to: prefix, prefix, harmless: &[] }).apply(prefix).is_ok() {
            return Ok(true);
        }
        files::entries(prefix).iter().try_for_each(|own| files::remove(own))?;
        steps
            .notify("--skip builds all of it, because the old prefix is compiled into its files")
            .map(|()| false)
    }

    /// Gives the receipt the tool's module, and what loading that does.
    pub(super) fn take_module(
        &self,
        by: &HandOver,
        delivery: &Delivery,
        receipt: &mut Receipt,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (plan, syntax) = (self.plan, self.plan.settings.module_syntax);
        let (text, address) =
            (delivery.module.as_ref().zip(plan.items[self.index].address.clone()))
                .ok_or_else(|| Error::failure(format!("{} wrote no module", by.tool)))?;
        let module =
            ModuleFile { text: signed(text, syntax, &by.tool), address, syntax, is_alias: false };
        let scratch = tempfile::tempdir().on("write in", &std::env::temp_dir())?;
        files::write_unsynced(&scratch.path().join(module.path()), &module.text)?;
        let folders =
            [vec![scratch.path().join(&module.address.folder)], plan.module_folders(self.index)]
                .concat();
        let mut edits = host::load_site_module(&module.address.name, &folders, plan.settings)?;
        let of_dependencies =
            Vec::from_iter(self.instructions.dependencies.iter().flat_map(|own| &own.environment));
        edits.retain(|edit| !of_dependencies.contains(&edit));

        let detail = format!("{} loads", module.path().display());
        outcome.checks.extend([
            as_check(delivery, by),
            CheckResult { name: "module.load".into(), status: CheckStatus::Pass, detail },
        ]);
        receipt.modules.retain(|old| (&old.address, old.syntax) != (&module.address, syntax));
        receipt.modules.insert(0, module);
        receipt.environment = edits;
        Ok(())
    }

    pub(super) fn check_by_other(&self, by: &HandOver) -> CheckResult {
        if !errands::is_available(self.plan) {
            return sanity_check(
                CheckStatus::NotRun,
                "it needs `eb` on PATH, and `hand-over` on".into(),
            );
        }
        match errands::run_aside(self.plan, self.index, self.instructions.spec, Order::Check) {
            Ok(delivery) => as_check(&delivery, by),
            Err(error) => sanity_check(CheckStatus::Fail, error.message),
        }
    }
}
