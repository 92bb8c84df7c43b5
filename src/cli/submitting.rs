//! `--job`: plan every cell, fetch, and submit what is neither done nor queued.

use rbuild_easyblocks::{Registry, Run};
use serde_json::{Value, json};

use super::{Args, Matrix, Session};
use crate::bench::Order;
use crate::build::{Outcome, Status};
use crate::error::{Error, Result, count};
use crate::jobs::{Cluster, Flags, Job, Ledger, Stage, State, Submission, Wishes};
use crate::plan::{Plan, Task};
use crate::process;
use crate::report::{self, Verbosity, json, print, print_aside};
use crate::tree::Lock;

/// The benchmarks to run on a plan's items.
pub type Orders<'a> = &'a dyn Fn(&Session, &Plan) -> Result<Vec<(usize, Order)>>;

pub fn submit(
    args: &Args,
    mut matrix: Matrix,
    easyblocks: &Registry,
    orders: Orders,
) -> Result<u8> {
    if args.set_default_module {
        return Err(Error::request("--set-default-module does not go with --job")
            .help("run it without --job once the jobs are done"));
    }
    let (site, is_dry) = (
        super::settings(args, None)?,
        args.dry_run || args.extended_dry_run || args.missing_modules,
    );
    let mut cluster = Cluster::new(&site, is_dry)?;
    for assignment in std::mem::take(&mut matrix.assignments) {
        match cluster.lack_of_hosts(assignment.cell.host_group.as_ref())? {
            Some(why) if assignment.cell.host_group.is_some() => matrix.skip(&assignment.cell, why),
            _ => matrix.assignments.push(assignment),
        }
    }
    let sessions = matrix.sessions(easyblocks);
    let plans = sessions
        .iter()
        .map(|session| session.announced_plan().map_err(|error| session.about_cell(error)))
        .collect::<Result<Vec<_>>>()?;
    plans.iter().try_for_each(Submission::check_reach)?;
    let wishes = sessions.iter().zip(&plans).map(|(session, plan)| {
        let Args { skip_test_step, ignore_test_failure, require_gpu, .. } = *session.args;
        Ok(Wishes {
            flags: Flags { skip_tests: skip_test_step, ignore_test_failure, require_gpu },
            benchmarks: orders(session, plan)?,
        })
    });
    let wishes = wishes.collect::<Result<Vec<_>>>()?;
    site.apply_umask();

    let mut packages = Vec::new();
    for (session, plan) in sessions.iter().zip(&plans) {
        if is_dry {
            session.announce_cell();
            packages.extend(session.show_plan(plan)?);
            continue;
        }
        let outcomes = fetch(session, plan)?;
        packages.extend(json::packages(plan, &outcomes));
        if outcomes.iter().any(|outcome| outcome.failure().is_some()) {
            print_aside("error: a source is missing, so nothing was submitted");
            args.wants_json().then(|| print(matrix.document(packages)));
            return Ok(1);
        }
        session.note_requests(plan, &outcomes);
    }

    let on_wait = |holder: &str| {
        print_aside(format!("waiting for {holder}, which is submitting jobs"));
        Ok(())
    };
    let _lock = plans
        .first()
        .filter(|_| !is_dry)
        .map(|plan| Lock::in_folder(plan.tree, &Ledger::folder(&site), &on_wait))
        .transpose()?;
    let mut ledger = Ledger::read(&site)?;
    if !is_dry {
        ledger.tidy()?;
    }
    let number =
        Ledger::submissions(&site).last_key_value().map_or(1, |(last, _)| last.saturating_add(1));
    let mut submission =
        Submission::new(cluster, &ledger, Ledger::folder(&site).join(number.to_string()));
    plans.iter().zip(&wishes).try_for_each(|(plan, wishes)| submission.add(plan, wishes))?;
    submission.warnings.iter().for_each(|warning| print_aside(format!("warning: {warning}")));

    let is_told = !args.wants_json() && args.verbosity() > Verbosity::Quiet;
    let tell = |what: &str, job: &Job| {
        let (id, hosts) = (job.id.as_deref().unwrap_or_default(), report::jobs::hosts(job));
        is_told.then(|| {
            print(format!(
                "{what} {id}: {} {}{}",
                job.work,
                job.module,
                if job.host_group.is_some() { format!(" for {hosts}") } else { String::new() }
            ))
        });
    };
    submission.queued.iter().for_each(|job| tell("already queued as job", job));
    let sent = if is_dry { Ok(()) } else { submission.send(&|job| tell("submitted job", job)) };
    sent.as_ref().err().into_iter().for_each(print_aside);
    if args.wants_json() {
        let mut document = matrix.document(packages);
        (document["jobs"], document["error"]) =
            (entries(&submission, is_dry).into(), sent.as_ref().err().map(json::error).into());
        print(document);
    } else if is_dry {
        (0..submission.new.len()).for_each(|at| {
            print(format!(
                "\n$ {}\n{}",
                command_line(&submission, at),
                submission.script(at).trim_end()
            ))
        });
        print_aside(format!("{} to submit", count(submission.new.len(), "job")));
    } else if is_told && sent.is_ok() {
        let has_jobs = submission.new.len() + submission.queued.len() > 0;
        print(if has_jobs {
            "\n`rbuild job status` shows them, and `rbuild job wait` waits for them"
        } else {
            "nothing is left to submit"
        });
    }
    Ok(sent.map_or_else(|error| error.exit_code(), |()| 0))
}

fn fetch(session: &Session, plan: &Plan) -> Result<Vec<Outcome>> {
    process::catch_signals()?;
    if plan.items.iter().all(|item| item.task != Task::Build) {
        let status = |task: Task| if task.is_idle() { Status::Done } else { Status::Planned };
        return Ok(plan
            .items
            .iter()
            .map(|item| Outcome { status: status(item.task), ..Outcome::default() })
            .collect());
    }
    session.fetch_for_probe(plan);
    session.execute(plan, &Default::default())
}

fn command_line(submission: &Submission, position: usize) -> String {
    let mut words = submission.command(position).into_iter();
    Run::new(words.next().unwrap_or_default()).args(words).to_string()
}

fn entries(submission: &Submission, is_dry: bool) -> Vec<Value> {
    let entry = |job: &Job, state: &str| {
        let mut entry =
            report::jobs::entry(job, &State { stage: Stage::Queued, detail: String::new() });
        entry["state"] = state.into();
        entry
    };
    let new = submission.new.iter().enumerate().map(|(at, (job, _))| {
        let mut entry = entry(
            job,
            if job.id.is_some() {
                "submitted"
            } else if is_dry {
                "planned"
            } else {
                "not-submitted"
            },
        );
        (entry["command"], entry["script"]) =
            (json!(submission.command(at)), submission.script(at).into());
        entry
    });
    submission.queued.iter().map(|job| entry(job, "queued")).chain(new).collect()
}
