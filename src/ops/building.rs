//! The main job: carrying out the plan of each cell.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rbuild_model::error::{Error, Result, first_few};
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::Spec;
use rbuild_plan::plan::{Goal, Item, Plan, Task};
use rbuild_plan::toolchain::Cpu;
use serde::Serialize;

use super::reservations::refuse_if_reserved;
use super::submitting::{Submitted, submit};
use super::{Invocation, Matrix, Workspace};
use crate::build::{self, Outcome, Status};
use crate::output::{Answer, Listing, Packages, Progress, Verbosity, notes, print_aside, remedy};
use crate::verify::mpi;
use crate::{process, publish};

/// What a run has done, or has left to batch jobs.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Built {
    Here(Packages),
    InJobs(Submitted),
}

impl Answer for Built {
    fn print_text(&self, verbosity: Verbosity) {
        if let Self::InJobs(submitted) = self {
            submitted.print_text(verbosity);
        }
    }

    fn exit_code(&self) -> u8 {
        match self {
            Self::Here(packages) => packages.exit_code(),
            Self::InJobs(submitted) => submitted.exit_code(),
        }
    }
}

pub fn build(asked: &Invocation, matrix: Matrix) -> Result<Built> {
    if asked.in_jobs && !asked.switches.fetch_only {
        return submit(asked, matrix, &|_, _| Ok(Vec::new())).map(Built::InJobs);
    }
    build_here(&matrix).map(Built::Here)
}

/// Runs each cell in turn. All are planned first, so that a wrong one stops the first.
pub fn build_here(matrix: &Matrix) -> Result<Packages> {
    let changes_tree = |ws: &&Workspace| {
        ws.asked.view.is_none()
            && !ws.asked.switches.fetch_only
            && ws.asked.goal != Goal::SanityCheckOnly
    };
    matrix
        .workspaces
        .iter()
        .filter(changes_tree)
        .try_for_each(finish_publishing)?;
    for ws in matrix
        .workspaces
        .iter()
        .filter(|_| matrix.workspaces.len() > 1)
    {
        ws.checked_plan(&BTreeSet::new())
            .map_err(|error| ws.about_cell(error))?;
    }
    let mut packages = Packages::new(matrix.skipped.clone());
    for ws in &matrix.workspaces {
        ws.settings.apply_umask();
        ws.announce_cell();
        let listing = build_cell(ws)?;
        let stops = listing.exit_code() != 0 && !ws.asked.switches.keep_going;
        packages.add(listing);
        if stops || process::caught_signal().is_some() {
            break;
        }
    }
    Ok(packages)
}

/// Clears up after a run that was stopped while it published. Users need none of that, so a failure stops nothing else.
pub fn finish_publishing(ws: &Workspace) -> Result<()> {
    ws.settings.apply_umask();
    match publish::group::finish(&ws.tree, &super::lifecycle::announce_wait) {
        Ok(published) => published.iter().for_each(|module| {
            print_aside(format!(
                "note: published {module}, which an interrupted run had left"
            ))
        }),
        Err(error) => print_aside(format!(
            "warning: cannot clear up after an interrupted run: {}",
            error.message
        )),
    }
    process::check_signal()
}

/// The plan, after what there is to say about it.
pub fn announced_plan(ws: &Workspace) -> Result<Plan<'_>> {
    let (plan, refusals) = ws.checked_plan(&BTreeSet::new())?;
    refusals
        .iter()
        .for_each(|refusal| print_aside(format!("warning: {}", refusal.message)));
    notes::warn_of_recipes(&plan);
    notes::warn_of_stale(&plan, &ws.asked.layer);
    if ws.asked.printer.verbosity > Verbosity::Quiet && !ws.asked.develops {
        notes::note_rebuilds(&plan);
        if ws.asked.updates_dependencies {
            notes::note_updated_dependencies(&plan);
        }
    }
    require_device_code(ws, &plan)?;
    if ws.asked.view.is_none() && !ws.asked.switches.fetch_only {
        require_unmoved_installs(&plan)?;
        plan.check_unshadowed()?;
        let builds = plan.items.iter().filter(|item| item.task.installs());
        builds
            .filter_map(|item| item.package.module_name())
            .try_for_each(|module| refuse_if_reserved(ws, &module))?;
    }
    Ok(plan)
}

/// The solver has seen to each request alone. This fails if users could not load them all at once.
fn require_one_graph(plan: &Plan) -> Result<()> {
    let requests = plan.ids().filter(|&id| plan.items[id].requested);
    let mut by_name = BTreeMap::<_, BTreeSet<_>>::new();
    for id in requests.flat_map(|id| plan.run_closure(id).into_iter().chain([id])) {
        let package = &plan.items[id].package;
        by_name
            .entry(package.name())
            .or_default()
            .insert(package.label().to_string());
    }
    by_name.retain(|_, labels| labels.len() > 1);
    if by_name.is_empty() {
        return Ok(());
    }
    let conflicts = by_name
        .into_values()
        .map(|labels| Vec::from_iter(labels).join(" vs "));
    Err(Error::failure("One or more conflicts detected!").details(conflicts))
}

/// Their modules and run paths lead elsewhere, so they would serve neither users nor builds.
fn require_unmoved_installs(plan: &Plan) -> Result<()> {
    let kept = plan
        .items
        .iter()
        .filter(|item| matches!(item.task, Task::Keep) && plan.goal != Goal::SanityCheckOnly);
    let moved = |item: &Item| {
        let root = plan.tree.moved_from(item.package.receipt()?)?;
        Some(format!(
            "{} was made for {}",
            item.package.label(),
            root.display()
        ))
    };
    let moved = Vec::from_iter(kept.filter_map(moved));
    if moved.is_empty() {
        return Ok(());
    }
    let fault = "the tree has been moved or copied, and its modules still lead to the old place";
    let help = "move it back, or build those again with --rebuild; a binary cache can take installs to another path";
    if !plan.items.iter().any(|item| item.task.installs()) {
        print_aside(format!(
            "warning: {fault}\n  {}\nhelp: {help}",
            first_few(&moved, 5).join("\n  ")
        ));
        return Ok(());
    }
    Err(Error::request(fault)
        .details(first_few(&moved, 5))
        .help(help))
}

/// Such a stack would pass every check on a host without GPUs, and fail at its first kernel.
fn require_device_code(ws: &Workspace, plan: &Plan) -> Result<()> {
    let unfit = crate::verify::unfit_installs(plan);
    let builds = ws.asked.view.is_none() && !ws.asked.switches.fetch_only;
    if unfit.is_empty() || !builds {
        unfit
            .iter()
            .for_each(|install| print_aside(format!("warning: {}", install.fault)));
        return Ok(());
    }
    let requests = unfit
        .iter()
        .filter_map(|install| remedy::request(plan, install.id, &ws.asked.layer));
    let commands =
        String::from_iter(requests.map(|request| format!("rbuild {request} --rebuild; ")));
    Err(
        Error::request("an installed dependency lacks a GPU target, so nothing was built")
            .details(unfit.iter().map(|install| install.fault.clone()))
            .help(format!(
                "rebuild it first: {commands}or pass --skip-checks 'device.*.targets'"
            )),
    )
}

fn build_cell(ws: &Workspace) -> Result<Listing> {
    let asked = &ws.asked;
    let is_fetch = asked.switches.fetch_only;
    let checks_conflicts = asked.view.is_some_and(|view| view.conflicts_only);
    let mut plan = announced_plan(ws).map_err(|error| match checks_conflicts {
        // Scripts look for EasyBuild's status.
        true => Error {
            help: error.help,
            ..Error::failure(error.message).details(error.details)
        },
        false => error,
    })?;
    if checks_conflicts {
        require_one_graph(&plan)?;
    }
    if plan.items.is_empty() {
        asked.printer.remark("nothing is stale");
        return Ok(Listing::done(&plan, Vec::new()));
    }
    if asked.require_gpu {
        plan.recheck_mpi();
    }
    if asked.develops {
        for (id, obstacle) in plan.develop_requests() {
            let label = plan.items[id].package.label();
            asked
                .printer
                .remark(format!("{label}: compiling all of it, because {obstacle}"));
        }
    }
    if let Some(view) = asked.view {
        return Listing::planned(&plan, view).inspect(|listing| asked.printer.show(listing));
    }
    let target = ws.settings.group().map(|group| group.cpu().to_string());
    if let Some(target) = target.filter(|target| !is_fetch && !Cpu::of_host().runs(target)) {
        print_aside(format!(
            "warning: this {} host may not run what is compiled for {target}; --job builds on the group's own",
            Cpu::of_host()
        ));
    }
    if asked.tweak.version.is_some() {
        print_aside(
            "warning: the recipes' checksums are for other versions, so the sources are not checked",
        );
    }
    if !is_fetch && plan.items.iter().any(|item| item.task.installs()) {
        ws.tree.note_module_suffix()?;
    }
    if !is_fetch {
        super::stack_records::note_plan(ws, &plan)?;
    }
    let outcomes = execute_or_build_instead(ws, &mut plan)?;
    if is_fetch {
        fetch_for_probe(&plan);
    }
    let listing = Listing::done(&plan, outcomes.clone());
    asked.printer.show(&listing);
    if !is_fetch && plan.goal != Goal::SanityCheckOnly {
        build::note_failures(&plan, &outcomes);
        note_requests(&plan, &outcomes);
        super::repository::keep_easyconfigs(&plan, &outcomes);
        if asked.tweak != Default::default() && asked.stack.is_none() {
            plan.items
                .iter()
                .zip(&outcomes)
                .filter(|(_, outcome)| matches!(outcome.status, Status::Done))
                .for_each(|(item, _)| notes::note_saved_recipe(&plan, item));
        }
        if asked.sets_default_module {
            done_requests(&plan, &outcomes).try_for_each(|item| set_default(&plan, item))?;
        }
        let has_changed = plan
            .items
            .iter()
            .any(|item| item.task.installs() || matches!(item.task, Task::Module));
        refresh_spider_cache(ws, has_changed || asked.sets_default_module);
    }
    Ok(listing)
}

/// A package that cannot be restored is built, under a new plan that has its tools.
fn execute_or_build_instead<'a>(ws: &'a Workspace, plan: &mut Plan<'a>) -> Result<Vec<Outcome>> {
    let options = mpi::Options {
        require_gpu: ws.asked.require_gpu,
        ..Default::default()
    };
    let mut refused = BTreeSet::new();
    let mut finished = HashMap::new();
    loop {
        let mut outcomes = execute(ws, plan, &options)?;
        let failed = |is_of_kind: fn(&Task) -> bool| {
            let all = plan.items.iter().zip(&outcomes);
            all.filter(move |(item, outcome)| is_of_kind(&item.task) && outcome.failure().is_some())
        };
        let unrestored =
            Vec::from_iter(failed(Task::restores).map(|(item, _)| item.package.label()));
        let may_go_on = ws.may_build
            && process::caught_signal().is_none()
            && (ws.asked.switches.keep_going || failed(Task::builds).count() == 0);
        for (item, outcome) in plan.items.iter_mut().zip(&mut outcomes) {
            if let Some(earlier) = finished.get(&item.package.label()).cloned() {
                (item.task, *outcome) = earlier;
            } else if !item.task.is_idle() && matches!(outcome.status, Status::Done) {
                finished.insert(item.package.label(), (item.task.clone(), outcome.clone()));
            }
        }
        if unrestored.is_empty() || !may_go_on {
            return Ok(outcomes);
        }
        print_aside(format!(
            "warning: {} cannot be restored, and will be built",
            unrestored.join(", ")
        ));
        refused.extend(unrestored);
        *plan = ws.checked_plan(&refused)?.0;
        if ws.asked.develops {
            plan.develop_requests();
        }
    }
}

pub fn execute(ws: &Workspace, plan: &Plan, mpi: &mpi::Options) -> Result<Vec<Outcome>> {
    let mut options = build::Options {
        switches: ws.asked.switches,
        mpi,
        log: None,
    };
    // Jobs run offline, so their submitter only fetches.
    options.switches.fetch_only |= ws.asked.in_jobs;
    let outcomes = build::execute(
        plan,
        options,
        &Progress::new(plan, ws.asked.printer.verbosity).under_flags(&ws.asked.layer),
    )?;
    let is_no_mpi =
        |outcome: &Outcome| matches!(outcome.status, Status::Done) && outcome.ladder.is_none();
    if mpi.require_gpu && outcomes.iter().all(is_no_mpi) {
        print_aside("warning: --require-gpu had no effect, because no package here is an MPI");
    }
    Ok(outcomes)
}

/// A host that only downloads may have no cargo, and the probe may be shipped or cached.
pub fn fetch_for_probe(plan: &Plan) {
    if plan.mpis_to_build().next().is_some()
        && let Err(error) = mpi::fetch_crates(plan.settings)
    {
        print_aside(format!(
            "warning: {}: {}",
            error.message,
            error.details.join("\n")
        ));
    }
}

fn done_requests<'a>(plan: &'a Plan, outcomes: &'a [Outcome]) -> impl Iterator<Item = &'a Item> {
    let done = plan
        .items
        .iter()
        .zip(outcomes)
        .filter(|(_, outcome)| matches!(outcome.status, Status::Done));
    done.map(|(item, _)| item).filter(|item| item.requested)
}

fn set_default(plan: &Plan, item: &Item) -> Result<()> {
    let receipt = item
        .package
        .module_name()
        .map_or(Ok(None), |module| plan.tree.receipt(&module))?;
    let found = receipt.as_ref().zip(item.address.as_ref());
    let module = found
        .and_then(|(receipt, address)| receipt.module_at(address, plan.settings.module_syntax));
    let label = item.package.label();
    let foreign = || {
        Error::request(format!(
            "rbuild did not install {label}, and leaves its module alone"
        ))
    };
    publish::set_default(plan.tree, module.ok_or_else(foreign)?)
}

pub fn refresh_spider_cache(ws: &Workspace, has_changed: bool) {
    if !ws.asked.dry_run {
        notes::note_spider_cache(publish::keep_spider_cache(
            &ws.tree,
            &ws.settings,
            has_changed,
        ));
    }
}

/// What was asked for by name is no longer a mere dependency, and its dependents may be stale.
pub fn note_requests(plan: &Plan, outcomes: &[Outcome]) {
    for item in done_requests(plan, outcomes) {
        let Some(module) = item.spec().map(Spec::module_name) else {
            continue;
        };
        // A user who may only read the tree changes nothing.
        let _ = files::remove(&plan.tree.dependency_mark(&module));
        let is_other = |old: Option<Receipt>| old.is_some_and(|old| old.inputs != item.inputs);
        if plan.goal == Goal::Rebuild
            && item.task.installs()
            && item.release.group().is_none()
            && plan.tree.previous_receipt(&module).is_ok_and(is_other)
        {
            notes::note_dependents(plan.tree, &module);
        }
    }
}
