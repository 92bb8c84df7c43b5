//! The rounds of a package and then its components, each from its sources to its install.

use std::path::Path;

use rbuild_easyblocks::Action;
use rbuild_model::error::Result;
use rbuild_plan::plan::{Instructions, Pass, Step};
use rbuild_plan::recipe::Recipe;

use super::hooks::Moment;
use super::steps::Steps;
use crate::publish::Transaction;

impl Steps<'_> {
    pub(super) fn run_passes(&mut self, recipe: &Recipe, transaction: &Transaction) -> Result<()> {
        let instructions = self.instructions;
        let Instructions { spec, context, block, .. } = instructions;
        let in_prefix = spec.build.in_prefix == Some(true);
        let mut passes = instructions.passes();
        // Nothing was fetched for the components, because the host has what they would build.
        if self.sources.is_empty() && block.host_test(context).is_some() {
            passes.truncate(instructions.rounds());
        }
        let kept = self.restore_rounds()?;
        for (position, (part, round)) in passes.into_iter().enumerate().skip(kept) {
            self.rounds_done = round;
            // A later pass needs what the earlier ones have installed, so it starts over.
            let is_first = position == 0 && instructions.set == 0;
            if !is_first {
                self.state.finished.clear();
            }
            let is_resumable = is_first && !in_prefix;
            let is_component = !std::ptr::eq(part, *spec);
            self.pass = match (is_component, instructions.rounds()) {
                (true, _) => format!(" of {} {}", part.name, part.version),
                (_, 1) => String::new(),
                (_, rounds) => format!(", round {} of {rounds}", round + 1),
            } + &instructions.set_label();
            self.max_jobs = part.build.max_jobs();
            if is_component {
                let installed = instructions.search_paths(spec, Path::new(&context.prefix));
                self.environment.apply(&installed);
            }
            let pass = self.prepare_sources(part, round, recipe)?;
            self.note_finished(
                (is_resumable && !self.state.has_finished(Step::Patch))
                    .then(|| Step::Patch.to_string()),
            );
            self.add_environment_of(&pass)?;
            self.compile_and_install(&pass, is_resumable, transaction)?;
        }
        Ok(())
    }

    fn compile_and_install(
        &mut self,
        pass: &Pass,
        is_resumable: bool,
        transaction: &Transaction,
    ) -> Result<()> {
        self.go_to_start(pass)?;
        for (step, actions) in pass.steps()? {
            transaction.check_lock()?;
            if step == Step::Install && self.confinement.is_prefix_closed() {
                transaction.open_develop_prefix()?;
            }
            if self.state.has_finished(step) {
                actions
                    .iter()
                    .filter(|action| matches!(action, Action::Enter(_)))
                    .for_each(|action| self.follow(action));
                continue;
            }
            if (step == Step::Test && self.run.options.switches.skip_tests)
                || (actions.is_empty() && self.run.plan.settings.all_hooks().next().is_none())
            {
                continue;
            }
            self.enter(step)?;
            // The prefix does not outlast a run, so the install step is never finished.
            let once = match step {
                Step::Configure if is_resumable => pass.spec.build.pre_configure.len(),
                Step::Build if is_resumable => pass.spec.build.pre_build.len(),
                _ => 0,
            };
            self.call_hooks(Moment::Before, step)?;
            self.perform_step(step, &actions, once)?;
            if step != Step::Install {
                self.call_hooks(Moment::After, step)?;
                self.note_finished(is_resumable.then(|| step.to_string()));
            }
        }
        Ok(())
    }
}
