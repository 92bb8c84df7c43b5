//! Building a package from its sources, by its [`Procedure`].
//!
//! `runner` goes through the stages. `environment`, `unpacking`, `patching` and `extensions` do
//! the work of those that are more than a list of commands.

mod environment;
mod extensions;
mod ordering;
mod patching;
mod pristine;
mod runner;
mod unpacking;
mod wrappers;

pub use pristine::pristine_sources;

use std::time::Instant;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::PartId;
use rbuild_plan::plan::{Instructions, Position, Procedure, Step};
use rbuild_plan::sources::resolution_in;

use super::{BuildRecords, Made, Maker};
use crate::build::commands::{Confinement, Moment};
use crate::build::folder::BuildFolder;
use crate::build::records::{draft_receipt, recipe_as_used};
use crate::build::resume::{self, Finished, Reuse, kept};
use crate::build::sources::{self, Sources};
use crate::build::work::Work;
use crate::build::{Outcome, finish};
use crate::fetch::Fetched;
use crate::publish::Transaction;
use runner::Runner;

const COMPILE_VARIABLES: [&str; 6] = ["CC", "CXX", "FC", "CFLAGS", "CXXFLAGS", "FCFLAGS"];

pub struct Compiler<'a> {
    work: &'a Work<'a>,
    procedure: Procedure,
    /// Where an earlier build has stopped.
    start: Position,
    runner: Runner<'a>,
}

impl<'a> Compiler<'a> {
    /// Takes up an earlier build of the same inputs, or starts in an empty folder.
    pub fn open(
        work: &'a Work<'a>,
        confinement: &'a Confinement<'a>,
        fetched: &[Fetched],
        reuse: Reuse,
    ) -> Result<Self> {
        let Instructions {
            spec,
            block,
            context,
            ..
        } = &work.instructions;
        let resolved =
            sources::resolve(work.plan, work.id, fetched, &|_| work.activity("resolve"))?;
        let sources = Sources::new(spec, fetched, resolved);

        let mut procedure = Procedure::of(&work.instructions);
        if work.switches().skip_tests {
            procedure.drop_tests();
        }
        // Nothing was fetched for the components, because the host has what they would build.
        if sources.all.is_empty() && block.host_test(context).is_some() {
            procedure.drop_passes(|part| matches!(part, PartId::Component(_)));
        }

        let state = resume::take_up(work, &sources.all, reuse)?;
        let start = state.position(&procedure);
        let folder = BuildFolder::open(work, confinement, state)?;
        if start != Position::default() && reuse == Reuse::AfterFailure {
            let place = match folder.state.kept_rounds {
                0 => format!("its {} step", procedure.stage(start).step),
                kept => format!("round {}", kept + 1),
            };
            folder.shell.notify(&format!(
                "resuming an earlier build at {place}; --fresh starts over"
            ))?;
        }
        work.warn_of_files(
            "its build folder was edited by hand, so the install will not enter a cache",
            &Vec::from_iter(folder.state.edited.iter().cloned()),
        );
        Ok(Self {
            work,
            procedure,
            start,
            runner: Runner::new(work, folder, sources),
        })
    }

    /// Under `--skip`, the old install takes the place of the package's own passes.
    fn start_from_old_install(&mut self) -> Result<()> {
        let Runner {
            folder, sources, ..
        } = &mut self.runner;
        let skipped = resume::skip::keep_old_install(self.work, folder, &sources.all)?;
        if skipped.is_some_and(|skipped| skipped.passes) {
            self.start = folder.state.position(&self.procedure);
        }
        Ok(())
    }

    fn receipt(&self, started: Instant) -> Result<Receipt> {
        let instructions @ Instructions {
            spec,
            module,
            prefix,
            plan,
            ..
        } = &self.work.instructions;
        let Runner {
            folder, sources, ..
        } = &self.runner;
        let state = &folder.state;

        let mut compile_variables = state.environment.clone();
        compile_variables.retain(|name, _| COMPILE_VARIABLES.contains(&name.as_str()));
        let mut edited_sources = state.edited.clone();
        if state.is_incremental {
            edited_sources.insert("all that `rbuild develop` has updated".into());
        }
        let old = plan.tree.receipt(module).ok().flatten();
        Ok(Receipt {
            build_seconds: started.elapsed().as_secs_f64(),
            compile_variables,
            resolution: sources
                .resolved()
                .map(|archive| resolution_in(&archive.path))
                .transpose()?,
            edited_sources,
            modules: old.map(|old| old.modules).unwrap_or_default(),
            flaky_tests: state.flaky_tests.clone(),
            tests_failed: state.tests_failed,
            tests_skipped: state.tests_skipped
                || (self.work.switches().skip_tests
                    && !state.has_finished(Finished::Step(Step::Test))),
            ..draft_receipt(
                self.work,
                &sources.all,
                instructions.module_edits(spec, prefix)?,
            )
        })
    }
}

impl Maker for Compiler<'_> {
    fn make(&mut self, transaction: &Transaction, outcome: &mut Outcome) -> Result<Made<'_>> {
        let started = Instant::now();
        let instructions = &self.work.instructions;
        self.start_from_old_install()?;
        let built = self.runner.run(&self.procedure, self.start, transaction);
        let state = &self.runner.folder.state;
        outcome.flaky_tests.clone_from(&state.flaky_tests);
        outcome.tests_failed = state.tests_failed;
        // A lost lock explains whatever else has gone wrong.
        transaction.check_lock().and(built)?;

        files::grant_owner(&instructions.prefix, 0o700)?;
        finish::link_library_folders(&instructions.prefix)?;
        self.runner.wrappers.remove_mentions(instructions)?;
        let (recipe_name, recipe_text) = recipe_as_used(self.work.plan, self.work.recipe()?)?;
        Ok(Made {
            receipt: self.receipt(started)?,
            records: Some(BuildRecords {
                recipe_name,
                recipe_text,
                log: &self.runner.folder.shell.log,
            }),
            run_paths: instructions.run_paths(),
        })
    }

    fn after_checks(&self) -> Result<()> {
        self.runner
            .folder
            .shell
            .call_hooks(Moment::After, Step::Check)
    }

    fn close(self: Box<Self>, result: Result<Receipt>, outcome: &mut Outcome) -> Result<Receipt> {
        let Instructions { spec, module, .. } = &self.work.instructions;
        let Runner {
            mut folder,
            sources,
            progress,
            ..
        } = self.runner;
        folder.report_times(outcome);
        let error = match result {
            Ok(receipt) => return folder.close().map(|()| receipt),
            Err(error) => error,
        };
        // Without a copy, the next run only has more to do.
        let _ = kept::keep_progress(self.work, &mut folder.state, &sources, &progress);
        // A job's folder goes with the job, and a folder for benchmarks goes with its prefix.
        let can_resume = self.work.run.options.log.is_none() && !spec.keeps_build;
        let advice =
            format!("`rbuild shell {module}` opens the step's folder; the next run resumes there");
        let error = folder.give_up(error);
        Err(Error {
            help: error.help.clone().or(can_resume.then_some(advice)),
            ..error
        })
    }
}
