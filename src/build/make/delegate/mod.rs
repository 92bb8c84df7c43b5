//! A package that another tool builds, in rbuild's transaction and with rbuild's checks.
//!
//! This is the only part of the engine that asks whether a package is handed over.

mod author;
mod tool;

pub use author::author_of;

use std::path::Path;
use std::time::Instant;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::{HandOver, Spec};
use rbuild_plan::plan::{Instructions, ItemId, Plan, Step};
use rbuild_plan::recipe::{ToolReport, ToolTask};

use self::author::Tool;
use super::{BuildRecords, Made, Maker};
use crate::build::Outcome;
use crate::build::commands::{Confinement, Moment};
use crate::build::folder::BuildFolder;
use crate::build::records::draft_receipt;
use crate::build::resume::{self, Reuse};
use crate::build::run::Run;
use crate::build::sources;
use crate::build::work::Work;
use crate::fetch::Fetched;
use crate::publish::Transaction;

/// Gets a package's sources before its turn. `download` is how rbuild does that for its own builds.
pub fn fetch_ahead(
    run: &Run,
    id: ItemId,
    spec: &Spec,
    download: impl FnOnce() -> Result<Vec<Fetched>>,
) -> Result<Vec<Fetched>> {
    if spec.hand_over.is_none() {
        return download();
    }
    // The tool downloads in the course of its build, unless that has no network.
    let is_needed_now = run.options.switches.fetch_only || run.plan.settings.sandbox;
    if is_needed_now {
        fetch_by_tool(run.plan, id, spec)
    } else {
        Ok(Vec::new())
    }
}

/// Has the tool get the sources and patches of a package that it builds.
pub fn fetch_by_tool(plan: &Plan, id: ItemId, spec: &Spec) -> Result<Vec<Fetched>> {
    tool::run_aside(plan, id, spec, ToolTask::Fetch)?
        .files
        .into_iter()
        .map(Fetched::at)
        .collect()
}

pub struct Delegate<'a> {
    work: &'a Work<'a>,
    hand_over: &'a HandOver,
    folder: BuildFolder<'a>,
}

impl<'a> Delegate<'a> {
    pub fn open(work: &'a Work<'a>, confinement: &'a Confinement<'a>) -> Result<Self> {
        let hand_over = work.instructions.spec.hand_over.as_deref();
        let hand_over = hand_over.ok_or_else(|| Error::failure("no other tool can build it"))?;
        // The tool finishes no step that rbuild knows of, so this always starts over.
        let state = resume::take_up(work, &[], Reuse::AfterFailure)?;
        Ok(Self {
            work,
            hand_over,
            folder: BuildFolder::open(work, confinement, state)?,
        })
    }

    fn run_tool(&self, command: &tool::Command) -> Result<ToolReport> {
        let settings = self.work.instructions.settings();
        let shell = &self.folder.shell;
        let mut executor = shell.executor(shell.deadline(Step::Build));
        executor.environment = &command.environment;
        if !settings.sandbox {
            // The tool does its own downloads.
            let downloads = &settings.source_cache;
            executor.also_writable = files::create_folder(downloads).is_ok().then_some(downloads);
            // A site's hooks in the tool may write anywhere, as its hooks in rbuild may.
            if settings
                .easybuild_options
                .iter()
                .any(|option| option.starts_with("hooks="))
            {
                executor
                    .confinement
                    .take()
                    .inspect(|confinement| confinement.note_escape());
            }
        }
        let blame_tool = |error: Error| Error {
            message: format!("{} failed: {}", self.hand_over.tool, error.message),
            // The first line is the whole command, which the log has.
            details: error.details.into_iter().skip(1).collect(),
            ..error
        };
        executor
            .perform(&command.run.clone().into(), &self.work.instructions.folder)
            .map_err(blame_tool)?;
        command.report()
    }

    /// A receipt lists the files in the order of the spec's sources.
    fn used_sources(&self, report: &ToolReport) -> Result<Vec<Fetched>> {
        let stated = &self.work.instructions.spec.sources;
        let position = |file: &Path| {
            stated
                .iter()
                .position(|source| file.ends_with(source.file_name()))
        };
        let mut files = report.files.clone();
        files.sort_by_key(|file| position(file).unwrap_or(usize::MAX));
        files.into_iter().map(Fetched::at).collect()
    }
}

impl Maker for Delegate<'_> {
    fn make(&mut self, _: &Transaction, outcome: &mut Outcome) -> Result<Made<'_>> {
        let started = Instant::now();
        let work = self.work;
        let Instructions {
            spec,
            folder,
            prefix,
            module,
            plan,
            ..
        } = &work.instructions;
        let switches = work.switches();
        let task = ToolTask::Build {
            skips_tests: switches.skip_tests,
            ignores_test_failure: switches.ignore_test_failure,
            extends_install: resume::skip::fill_prefix(work, &self.folder.shell)?,
        };
        let command = tool::Command::new(plan, work.id, spec, task, folder, prefix)?;

        self.folder
            .shell
            .notify(&format!("handed to {}", self.hand_over.who_and_why()))?;
        self.folder.enter(Step::Build)?;
        self.folder.shell.call_hooks(Moment::Before, Step::Build)?;
        let report = self.run_tool(&command)?;
        sources::close_if_licensed(plan, work.id, report.files.iter())?;
        self.folder.shell.call_hooks(Moment::After, Step::Install)?;
        self.folder.shell.call_hooks(Moment::Before, Step::Check)?;
        self.folder.enter(Step::Check)?;

        let old = plan.tree.receipt(module).ok().flatten();
        let mut receipt = Receipt {
            build_seconds: started.elapsed().as_secs_f64(),
            tests_skipped: switches.skip_tests,
            tests_failed: report.tests_failed,
            modules: old.map(|old| old.modules).unwrap_or_default(),
            ..draft_receipt(work, &self.used_sources(&report)?, Vec::new())
        };
        outcome.tests_failed = report.tests_failed;
        Tool {
            name: self.hand_over.tool.clone(),
        }
        .take_module(work, &report, &mut receipt, outcome)?;

        let file = &command.recipe_file;
        let records = BuildRecords {
            recipe_name: file
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            recipe_text: std::fs::read_to_string(file).on("read", file)?,
            log: &self.folder.shell.log,
        };
        Ok(Made {
            receipt,
            records: Some(records),
            run_paths: Vec::new(),
        })
    }

    fn after_checks(&self) -> Result<()> {
        self.folder.shell.call_hooks(Moment::After, Step::Check)
    }

    fn close(
        mut self: Box<Self>,
        result: Result<Receipt>,
        outcome: &mut Outcome,
    ) -> Result<Receipt> {
        self.folder.report_times(outcome);
        match result {
            Ok(receipt) => self.folder.close().map(|()| receipt),
            Err(error) => Err(self.folder.give_up(error)),
        }
    }
}
