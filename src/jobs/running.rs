//! Inside a job: check what it waited for, do its work offline, and leave the result.

use std::path::Path;

use rbuild_model::error::{Error, Result};
use rbuild_model::{files, stored};
use rbuild_plan::host::this_machine;
use rbuild_plan::plan::{Frozen, ItemId, Method, Plan, Release, Task};
use rbuild_plan::recipe::{Abilities, SITE_CODE, Site};
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::Tree;
use signal_hook::consts::SIGUSR1;

use super::{Flags, Job, JobPhase, JobResult, JobState, Work, scheduler};
use crate::build::{self, GroupLocks, Outcome, Status, Switches};
use crate::output::{Answer, Listing, Progress, Verbosity, notes, print, print_aside};
use crate::verify::mpi;
use crate::{bench, process, publish, secrets};

/// Returns the exit status. Grid Engine gives 99 and 100 meanings of its own, and neither is used.
pub fn run(record: &Path, abilities: &'static Abilities) -> Result<u8> {
    let job = Job::read(record)?;
    process::catch_signals()?;
    // Grid Engine's warning at the time limit.
    process::catch([SIGUSR1])?;
    files::remove(&job.result_path())?;
    print(format!(
        "== {} {} on {}",
        job.work,
        job.module,
        this_machine()
    ));
    let state = match unmet_dependency(&job) {
        Some(why) => JobPhase::Skipped.because(why),
        None => work(&job, abilities).unwrap_or_else(|error| {
            print_aside(&error);
            JobPhase::Failed.because(error.message)
        }),
    };
    print(format!("== {} {}", state.stage, state.detail).trim_end());
    let is_done = state.stage == JobPhase::Done;
    let signal = process::caught_signal().filter(|_| !is_done);
    stored::write(
        &job.result_path(),
        &secrets::hide_in(&JobResult { state, signal }),
    )?;
    Ok(u8::from(!is_done))
}

/// Both schedulers can start a job although one that it waited for has failed.
fn unmet_dependency(job: &Job) -> Option<String> {
    job.after.iter().find_map(|path| {
        // Listing a folder makes NFS forget that a file in it was absent.
        files::entries(files::parent(path));
        let earlier = match Job::read(path) {
            Ok(earlier) => earlier,
            Err(error) => return Some(error.message),
        };
        let phase = match earlier.result().map(|result| result.state.stage) {
            Some(JobPhase::Done) => return None,
            Some(phase) => phase.to_string(),
            None => "no result".into(),
        };
        Some(format!("{} {}: {phase}", earlier.work, earlier.module))
    })
}

fn work(job: &Job, abilities: &'static Abilities) -> Result<JobState> {
    let frozen: Frozen = stored::read(&job.plan)?
        .ok_or_else(|| Error::failure(format!("{} is gone", job.plan.display())))?;
    let mut settings = frozen.settings(job.item)?;
    let scheduler_settings = settings.scheduler.clone();
    let local = scheduler_settings
        .scratch
        .clone()
        .unwrap_or_else(std::env::temp_dir);
    files::create_folder(&local)?;
    let scratch = files::scratch_in(&local, "rbuild-")?;
    settings.buildpath = scratch.path().into();
    settings.check_places()?;
    settings.parallel = settings
        .parallel
        .min(job.size.tasks * job.size.cores_per_task);
    let group = job
        .runs_on
        .as_ref()
        .and_then(|name| settings.host_groups.get(name));
    settings.env = group.map(|group| group.env.clone()).unwrap_or_default();
    settings.hosts = if job.size.nodes > 1 {
        scheduler::of_kind(job.scheduler, &scheduler_settings).hosts_of_this_job()
    } else {
        Vec::new()
    };
    if matches!(job.work, Work::Check) {
        settings.ranks = Some(settings.rank_count().max(job.size.tasks));
    }
    if matches!(job.work, Work::Install) {
        // The site's launcher would refuse several ranks in a job of one task.
        settings.launcher = None;
    }
    settings.apply_umask();
    let done = carry_out(job, &frozen, &settings, abilities);
    files::remove(scratch.path()).and(done)
}

fn carry_out(
    job: &Job,
    frozen: &Frozen,
    settings: &Settings,
    abilities: &'static Abilities,
) -> Result<JobState> {
    let tree = &Tree::new(settings);
    let item = frozen
        .items
        .get(job.item)
        .ok_or_else(|| Error::failure("its plan is damaged"))?;
    if matches!(job.work, Work::Publish) {
        return publish_group(frozen, job, tree, Site::new(settings, abilities));
    }
    let thaw = |task: &Task| -> Result<Plan> {
        let mut plan = frozen.thaw(job.item, task, settings, abilities, tree)?;
        if let Some(root) = plan
            .items
            .last_mut()
            .filter(|root| job.flags.holds_back && root.release == Release::Now)
        {
            root.release = Release::AfterJob;
        }
        plan.staged_modules =
            Some(settings.buildpath.join(".modules")).filter(|_| !plan.groups().is_empty());
        Ok(plan)
    };
    let installs = matches!(job.work, Work::Install);
    let accepts = matches!(job.work, Work::Check) && item.is_held_back(tree)?;
    let check = if accepts { Task::Accept } else { Task::Check };
    let mut plan = thaw(if installs { &item.task } else { &check })?;
    if let Work::Bench(trial) = &job.work {
        let allocation = bench::Allocation {
            nodes: job.size.nodes,
            hosts: scheduler::of_kind(job.scheduler, &settings.scheduler).all_hosts_of_this_job(),
            cores_per_rank: job.size.cores_per_task,
        };
        let result = bench::run(
            &plan,
            ItemId::from(plan.items.len() - 1),
            trial,
            Some(&allocation),
            job.flags.require_gpu,
            &|what| print(what),
        )?;
        bench::print_results(std::slice::from_ref(&result));
        result.check_references()?;
        return Ok(JobPhase::Done.because(""));
    }
    if installs {
        check_site_code(&plan)?;
    }
    let mut outcomes = execute(job, &plan)?;
    let has_failed = outcomes.iter().any(|outcome| outcome.failure().is_some());
    if installs && item.task.restores() && has_failed {
        process::check_signal()?;
        print(format!(
            "{} cannot be restored, and is built instead",
            job.module
        ));
        plan = thaw(&Task::Install(Method::Compile))?;
        outcomes = execute(job, &plan)?;
    }
    Listing::done(&plan, outcomes.clone()).print_text(Verbosity::Normal);
    build::note_failures(&plan, &outcomes);
    if installs || accepts {
        notes::note_spider_cache(publish::keep_spider_cache(tree, settings, true));
    }
    let (item, outcome) = plan
        .items
        .last()
        .zip(outcomes.pop())
        .ok_or_else(|| Error::failure("its plan is empty"))?;
    if let Some(receipt) = item.package.receipt().filter(|_| !installs && !accepts) {
        process::check_signal()?;
        build::record_verification(&plan, receipt, &outcome)?;
    }
    Ok(
        match (
            &outcome.status,
            outcome.ladder.as_ref().and_then(|ladder| ladder.rung),
        ) {
            (Status::Done, None) if outcome.is_held => {
                JobPhase::Done.because("it is published with its group")
            }
            (Status::Done, _) if job.flags.holds_back => {
                JobPhase::Done.because("its module comes after its check")
            }
            (Status::Done, rung) => JobPhase::Done.because(
                rung.map(|rung| format!("reached \"{rung}\""))
                    .unwrap_or_default(),
            ),
            _ => JobPhase::Failed.because(
                outcome
                    .failure()
                    .map_or("it did not start", |error| &error.message),
            ),
        },
    )
}

/// EasyBuild reads the site's own files in a job, and the plan was made with what they held then.
fn check_site_code(plan: &Plan) -> Result<()> {
    let spec = plan.items.last().and_then(|item| item.spec());
    let planned = spec
        .filter(|spec| spec.needs_tool())
        .and_then(|spec| spec.inputs_of_tool()?.get(SITE_CODE));
    match planned.zip(plan.abilities.builder()) {
        Some((planned, tool)) if *planned != tool.site_code(plan.settings).digest => {
            Err(Error::failure(
                "the site's code for EasyBuild has changed since this job was submitted",
            )
            .help("submit it again"))
        }
        _ => Ok(()),
    }
}

fn publish_group(frozen: &Frozen, job: &Job, tree: &Tree, site: Site) -> Result<JobState> {
    let members = frozen.group_of(job.item);
    let on_wait = |holder: &str| {
        print(format!("waiting for {holder}"));
        Ok(())
    };
    let warn = |text: &str| print_aside(format!("warning: {text}"));
    build::publish_group(
        tree,
        site,
        &members,
        // With jobs, a later run removes what has left a stack, and it has to work until then.
        &Default::default(),
        &GroupLocks::default(),
        &on_wait,
        &warn,
    )?;
    notes::note_spider_cache(publish::keep_spider_cache(tree, site.settings, true));
    Ok(JobPhase::Done.because(format!("users have its group of {}", members.len())))
}

/// The build's output goes straight to the job's log, where it can be followed from any host.
fn execute(job: &Job, plan: &Plan) -> Result<Vec<Outcome>> {
    let Flags {
        skip_tests,
        ignore_test_failure,
        require_gpu,
        ..
    } = job.flags;
    let options = build::Options {
        mpi: &mpi::Options {
            require_gpu,
            ..Default::default()
        },
        switches: Switches {
            skip_tests,
            ignore_test_failure,
            fresh: true,
            ..Switches::default()
        },
        log: Some(&job.log()),
    };
    let builds = plan.items.iter().any(|item| item.task.builds());
    let shown = if builds {
        Verbosity::Quiet
    } else {
        Verbosity::Normal
    };
    // The log may hold secrets until the build has hidden them, and for good the text of licensed sources.
    let log = job.log();
    let _ = std::fs::File::options()
        .create(true)
        .append(true)
        .open(&log);
    let _ = plan.tree.sharing.for_administrators().apply(&log);
    let outcomes = build::execute(plan, options, &Progress::new(plan, shown))?;
    if let Some(root) = plan.ids().last().filter(|_| log.is_file()) {
        secrets::hide_in_file(&log, secrets::Search::All)?;
        let _ = plan.sharing_of(root)?.apply(&log);
    }
    Ok(outcomes)
}
