//! `--job`: plan every cell, fetch, and submit what is neither done nor queued.

use std::collections::HashSet;

use rbuild_easyblocks::Run;
use rbuild_model::error::{Error, Result, count};
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Item, Plan, Task};
use serde::Serialize;

use super::building::{announced_plan, execute, fetch_for_probe, note_requests};
use super::jobs::{JobEntry, Sent, hosts};
use super::{Invocation, Matrix, Workspace};
use crate::bench::Trial;
use crate::build::{Outcome, Status, Switches};
use crate::jobs::{Cluster, Flags, Job, Key, Ledger, Request, Submission};
use crate::output::{Answer, Listing, Packages, Verbosity, print, print_aside};
use crate::process;
use crate::publish::Lock;

/// The benchmarks to run on a plan's items.
pub type Trials<'a> = &'a dyn Fn(&Workspace, &Plan) -> Result<Vec<(ItemId, Trial)>>;

#[derive(Serialize)]
pub struct Submitted {
    #[serde(flatten)]
    packages: Packages,
    jobs: Vec<JobEntry>,
    error: Option<Error>,
    #[serde(skip)]
    is_dry: bool,
    /// The jobs that this run has got into the queue.
    #[serde(skip)]
    pub newly_queued: HashSet<Key>,
}

impl Answer for Submitted {
    fn print_text(&self, verbosity: Verbosity) {
        if self.is_dry {
            let new = Vec::from_iter(self.jobs.iter().filter_map(|job| job.sent.as_ref()));
            for Sent { command, script } in &new {
                let line = command
                    .split_first()
                    .map(|(program, args)| Run::new(program).args(args));
                print(format!(
                    "\n$ {}\n{}",
                    line.unwrap_or_default(),
                    script.trim_end()
                ));
            }
            print_aside(format!("{} to submit", count(new.len(), "job")));
        } else if verbosity > Verbosity::Quiet && self.exit_code() == 0 {
            print(match self.jobs.is_empty() {
                true => "nothing is left to submit",
                false => "\n`rbuild job status` shows them, and `rbuild job wait` waits for them",
            });
        }
    }

    fn exit_code(&self) -> u8 {
        self.error
            .as_ref()
            .map_or(self.packages.exit_code(), Error::exit_code)
    }
}

pub fn submit(asked: &Invocation, mut matrix: Matrix, trials: Trials) -> Result<Submitted> {
    if asked.sets_default_module {
        return Err(
            Error::request("--set-default-module does not go with --job")
                .help("run it without --job once the jobs are done"),
        );
    }
    let site = asked.settings(None)?;
    let is_dry = asked.view.is_some();
    let mut cluster = Cluster::new(&site, is_dry)?;
    for ws in std::mem::take(&mut matrix.workspaces) {
        match cluster.lack_of_hosts(ws.cell.host_group.as_ref())? {
            Some(why) if ws.cell.host_group.is_some() => matrix.skip(&ws.cell, why),
            _ => matrix.workspaces.push(ws),
        }
    }
    let plans = matrix
        .workspaces
        .iter()
        .map(|ws| announced_plan(ws).map_err(|error| ws.about_cell(error)));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    plans.iter().try_for_each(Submission::check_reach)?;
    let request = matrix.workspaces.iter().zip(&plans).map(|(ws, plan)| {
        let Switches {
            skip_tests,
            ignore_test_failure,
            ..
        } = ws.asked.switches;
        let flags = Flags {
            skip_tests,
            ignore_test_failure,
            require_gpu: ws.asked.require_gpu,
            holds_back: false,
        };
        Ok(Request {
            flags,
            benchmarks: trials(ws, plan)?,
        })
    });
    let request = request.collect::<Result<Vec<_>>>()?;

    site.apply_umask();
    let mut packages = Packages::new(matrix.skipped.clone());
    for (ws, plan) in matrix.workspaces.iter().zip(&plans) {
        if let Some(view) = asked.view {
            ws.announce_cell();
            packages
                .add(Listing::planned(plan, view).inspect(|listing| asked.printer.show(listing))?);
            continue;
        }
        let outcomes = fetch(ws, plan)?;
        packages.add(Listing::done(plan, outcomes.clone()));
        if packages.exit_code() != 0 {
            print_aside("error: a source is missing, so nothing was submitted");
            return Ok(Submitted {
                packages,
                jobs: Vec::new(),
                error: None,
                newly_queued: HashSet::new(),
                is_dry,
            });
        }
        note_requests(plan, &outcomes);
        super::stack_records::note_plan(ws, plan)?;
    }

    let on_wait = |holder: &str| {
        print_aside(format!("waiting for {holder}, which is submitting jobs"));
        Ok(())
    };
    let lock = |plan: &Plan| Lock::in_folder(plan.tree, &Ledger::folder(&site), &on_wait);
    let _lock = plans.first().filter(|_| !is_dry).map(lock).transpose()?;
    let mut ledger = Ledger::read(&site)?;
    if !is_dry {
        ledger.tidy()?;
    }
    let number = Ledger::submissions(&site)
        .last_key_value()
        .map_or(1, |(last, _)| last.saturating_add(1));
    let mut submission = Submission::new(
        cluster,
        &ledger,
        Ledger::folder(&site).join(number.to_string()),
    );
    plans
        .iter()
        .zip(&request)
        .try_for_each(|(plan, request)| submission.add(plan, request))?;
    submission
        .warnings
        .iter()
        .for_each(|warning| print_aside(format!("warning: {warning}")));

    let tell = |what: &str, job: &Job| {
        let id = job.id.as_deref().unwrap_or_default();
        let hosts = hosts(job);
        let place = job
            .host_group
            .as_ref()
            .map(|_| format!(" for {hosts}"))
            .unwrap_or_default();
        asked
            .printer
            .tell(format!("{what} {id}: {} {}{place}", job.work, job.module));
    };
    submission
        .queued
        .iter()
        .for_each(|job| tell("already queued as job", job));
    let sent = if is_dry {
        Ok(())
    } else {
        submission.send(&|job| tell("submitted job", job))
    };
    let error = sent.inspect_err(|error| print_aside(error)).err();
    let queued = submission
        .queued
        .iter()
        .map(|job| JobEntry::new(job, "queued".into(), ""));
    let new = submission.new.iter().enumerate().map(|(at, (job, _))| {
        let unsent = if is_dry { "planned" } else { "not-submitted" };
        let mut entry = JobEntry::new(
            job,
            job.id.as_ref().map_or(unsent, |_| "submitted").into(),
            "",
        );
        entry.sent = Some(Sent {
            command: submission.command(at),
            script: submission.script(at),
        });
        entry
    });
    Ok(Submitted {
        packages,
        jobs: queued.chain(new).collect(),
        newly_queued: submission
            .new
            .iter()
            .filter(|(job, _)| job.id.is_some())
            .map(|(job, _)| job.key())
            .collect(),
        error,
        is_dry,
    })
}

fn fetch(ws: &Workspace, plan: &Plan) -> Result<Vec<Outcome>> {
    process::catch_signals()?;
    if plan.items.iter().all(|item| !item.task.builds()) {
        let status = |task: &Task| {
            if task.is_idle() {
                Status::Done
            } else {
                Status::Planned
            }
        };
        let outcome = |item: &Item| Outcome {
            status: status(&item.task),
            ..Outcome::default()
        };
        return Ok(plan.items.iter().map(outcome).collect());
    }
    fetch_for_probe(plan);
    execute(ws, plan, &Default::default())
}
