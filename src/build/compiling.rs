//! One package, from its sources to a checked install in a prefix of its own.

use std::fs;
use std::time::Instant;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::{RECORDS, Receipt};
use rbuild_plan::plan::{Instructions, Step};
use rbuild_plan::recipe::Recipe;
use rbuild_plan::sources::resolution_in;

use super::confinement::Confinement;
use super::hooks::Moment;
use super::package::Work;
use super::steps::Steps;
use super::{Outcome, ResumePoint, finishing, step_time};
use crate::fetch::Fetched;
use crate::publish::Transaction;
use crate::verify;

const COMPILE_VARIABLES: [&str; 6] = ["CC", "CXX", "FC", "CFLAGS", "CXXFLAGS", "FCFLAGS"];

impl Work<'_> {
    pub(super) fn build(
        &self,
        transaction: Transaction,
        sources: &[Fetched],
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Instructions { spec, folder, module, .. } = &self.instructions;
        let confinement = Confinement::new(&self.instructions)?;
        let mut steps =
            Steps::open(self.run, self.index, &self.instructions, sources, &confinement)?;
        self.warn_of_files(
            "its build folder was edited by hand, so the install will not enter a cache",
            &Vec::from_iter(steps.state.edited.iter().cloned()),
        );
        let built = self.build_checked(&transaction, &mut steps, outcome);
        let built = match (confinement.check_for_damage(), built) {
            (Err(damage), Err(own)) => Err(damage.details([own.message])),
            (damage, built) => damage.and(built),
        };
        let built = built.and_then(|receipt| {
            match self.run.options.switches.holds_back
                || self.plan.items[self.index].joint.is_some()
            {
                true => Ok(receipt),
                false => self.clear_the_way(&transaction).map(|()| receipt),
            }
        });
        outcome.steps = [std::mem::take(&mut steps.times), vec![step_time("end")]].concat();
        let receipt = built.map_err(|error| {
            // Without this, the next run only loses the resume.
            let _ = steps.give_up(&error);
            let can_resume =
                self.run.options.log.is_none() && !spec.keeps_build && spec.hand_over.is_none();
            let usual = can_resume.then(|| {
                format!(
                    "`rbuild shell {module}` opens the step's folder; the next run resumes there"
                )
            });
            Error { help: error.help.clone().or(usual), ..error }
                .details([format!("log: {}", steps.log.path.display())])
        })?;
        // The folder goes while the lock is held, so that it cannot be another rbuild's by then.
        if !steps.state.checkouts.is_empty() {
            steps.keep_folder()?;
        } else if !steps.state.edited.is_empty() && steps.keep_folder().is_ok() {
            let advice =
                "its edited build folder is kept, so that `rbuild patch RECIPE` can save the edits";
            self.run.observer.notice(self.index, advice);
        } else if files::remove(&ResumePoint::path(folder)).is_ok() && !spec.keeps_build {
            let _ = files::remove(folder).map(|()| fs::remove_dir(files::parent(folder)));
        }
        self.hand_over(transaction, Receipt { steps: outcome.steps.clone(), ..receipt })?;
        for note in &spec.notes {
            let text = self.instructions.bindings.text(note);
            let path = self.plan.tree.prefix(module).display().to_string();
            self.run
                .observer
                .notice(self.index, text.replace(&self.instructions.context.prefix, &path).trim());
        }
        Ok(())
    }

    fn build_checked(
        &self,
        transaction: &Transaction,
        steps: &mut Steps,
        outcome: &mut Outcome,
    ) -> Result<Receipt> {
        let mut receipt = match &self.instructions.spec.hand_over {
            Some(by) => self.build_by_other(by, steps, outcome)?,
            None => self.build_by_steps(transaction, steps, outcome)?,
        };
        transaction.check_lock()?;
        self.check_new(&receipt, steps.confinement, outcome)?;
        self.check_modules(&mut receipt, outcome)?;
        steps.call_hooks(Moment::After, Step::Check)?;
        self.seal().map(|()| receipt)
    }

    fn build_by_steps(
        &self,
        transaction: &Transaction,
        steps: &mut Steps,
        outcome: &mut Outcome,
    ) -> Result<Receipt> {
        let started = Instant::now();
        let found = self.plan.items[self.index].package.recipe();
        let (_, recipe) = found.ok_or_else(|| Error::failure("it has no recipe"))?;
        let built = steps.carry_out(recipe, transaction);
        outcome.flaky_tests.clone_from(&steps.state.flaky_tests);
        outcome.tests_failed = steps.state.tests_failed;
        transaction.check_lock()?;
        built?;
        steps.call_hooks(Moment::Before, Step::Check)?;
        steps.enter(Step::Check)?;
        let receipt = self.finish(steps, recipe)?;
        Ok(Receipt { build_seconds: started.elapsed().as_secs_f64(), ..receipt })
    }

    /// Makes the files what they will be for good, and records them.
    fn finish(&self, steps: &mut Steps, recipe: &Recipe) -> Result<Receipt> {
        let instructions @ Instructions { spec, module, prefix, dependencies, .. } =
            &self.instructions;
        files::grant_owner(prefix, 0o700)?;
        finishing::link_library_folders(prefix)?;
        steps.unwrap_programs(prefix)?;
        let environment = instructions.module_edits(spec, prefix)?;
        let of_dependencies = dependencies.iter().flat_map(|provided| &provided.environment);
        finishing::add_records(instructions, recipe)?;
        steps.log.hide_secrets()?;
        files::copy(&steps.log.path, &prefix.join(RECORDS).join("build.log"))?;
        self.share_files()?;
        finishing::repair_shebangs(prefix, of_dependencies.chain(&environment))?;
        verify::pin_run_paths(prefix, &instructions.run_paths())?;
        let bytes = self.record_files()?;

        let (state, old) = (&steps.state, self.plan.tree.receipt(module).ok().flatten());
        let resolved =
            steps.sources.get(spec.parts().map(|part| part.sources.len()).sum::<usize>());
        let mut compile_variables = state.environment.clone();
        compile_variables.retain(|name, _| COMPILE_VARIABLES.contains(&&**name));
        Ok(Receipt {
            bytes,
            compile_variables,
            resolution: resolved.map(|archive| resolution_in(&archive.path)).transpose()?,
            edited_sources: state
                .edited
                .iter()
                .cloned()
                .chain(state.is_incremental.then(|| "all that `rbuild develop` has updated".into()))
                .collect(),
            modules: old.map(|old| old.modules).unwrap_or_default(),
            flaky_tests: state.flaky_tests.clone(),
            tests_failed: state.tests_failed,
            tests_skipped: self.run.options.switches.skip_tests && !state.has_finished(Step::Test),
            ..self.receipt(steps.sources, environment)
        })
    }
}
