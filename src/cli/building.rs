//! The main job: from recipes to a plan, and from its outcome to what is printed.

use std::path::PathBuf;

use rbuild_easyblocks::Registry;
use serde_json::{Value, json};

use super::{Args, Session, verify};
use crate::build::{self, Outcome, Status};
use crate::error::{Error, Result};
use crate::files;
use crate::plan::{Goal, Plan, Task};
use crate::report::{self, Progress, Verbosity, json, print, print_aside};
use crate::settings::Settings;
use crate::tree::Tree;
use crate::verify::mpi;

/// Runs each set of arguments in turn. All are planned first, so that a wrong one stops the first.
pub(super) fn run_all(all: &[Args], easyblocks: &Registry) -> Result<u8> {
    let settings = all.iter().map(super::settings).collect::<Result<Vec<Settings>>>()?;
    let trees: Vec<Tree> = settings.iter().map(Tree::new).collect();
    let sessions = all.iter().zip(&settings).zip(&trees).map(|((args, settings), tree)| Session {
        args,
        settings,
        easyblocks,
        tree,
    });
    let sessions: Vec<Session> = sessions.collect();
    if sessions.len() > 1 {
        sessions.iter().try_for_each(|session| session.checked_plan().map(drop))?;
    }
    let (mut status, mut packages) = (0, Vec::<Value>::new());
    for session in &sessions {
        session.apply_umask();
        let (own, more) = session.build()?;
        status = status.max(own);
        let is_new = |entry: &Value| {
            packages.iter().all(|known| {
                (&known["module"], &known["prefix"]) != (&entry["module"], &entry["prefix"])
            }) || entry["action"] == "check"
        };
        let more: Vec<Value> = more.into_iter().filter(is_new).collect();
        packages.extend(more);
        if crate::process::caught_signal().is_some() || (own != 0 && !session.args.keep_going) {
            break;
        }
    }
    if all.iter().any(Args::wants_json) {
        print(json::document(packages));
    }
    Ok(status)
}

impl<'a> Session<'a> {
    fn is_plan_only(&self) -> bool {
        self.args.dry_run || self.args.extended_dry_run || self.args.missing_modules
    }

    fn checked_plan(&self) -> Result<Plan<'a>> {
        self.settings.check_places()?;
        self.settings.check_hooks()?;
        let plan = self.plan(&self.args.recipes, self.args.goal())?;
        if !self.is_plan_only() && !self.args.fetch {
            plan.check_buildable()?;
        }
        Ok(plan)
    }

    /// The exit status, and with `--json` the packages.
    fn build(&self) -> Result<(u8, Vec<Value>)> {
        let (args, mut plan) = (self.args, self.checked_plan()?);
        if args.require_gpu {
            plan.recheck_mpi();
        }
        report::text::warn_of_stale(&plan);
        if self.is_plan_only() {
            return Ok((0, self.show_plan(&plan)?));
        }
        if args.try_software_version.is_some() {
            print_aside(
                "warning: the recipes' checksums are for other versions, so the sources are not checked",
            );
        }

        let outcomes = self.execute(
            &plan,
            &mpi::Options { require_gpu: args.require_gpu, ..Default::default() },
        )?;
        let builds_mpi = |at: usize| {
            plan.items[at].task == Task::Build
                && plan.planned_instructions(at).is_ok_and(|i| i.is_mpi())
        };
        // A host that only downloads may have no cargo, and the probe may be shipped or cached.
        if args.fetch
            && (0..plan.items.len()).any(builds_mpi)
            && let Err(error) = mpi::fetch_crates(self.settings)
        {
            print_aside(format!("warning: {}: {}", error.message, error.details.join("\n")));
        }
        if !args.wants_json() {
            self.print_outcomes(&plan, &outcomes);
        }
        if !args.fetch && plan.goal != Goal::SanityCheckOnly {
            self.note_requests(&plan, &outcomes);
            self.set_defaults(&plan, &outcomes)?;
            let has_changed =
                plan.items.iter().any(|item| matches!(item.task, Task::Build | Task::Module));
            self.refresh_spider_cache(has_changed || args.set_default_module);
        }
        let packages =
            if args.wants_json() { json::packages(&plan, &outcomes) } else { Vec::new() };
        Ok((verify::exit_code(&outcomes, false), packages))
    }

    fn set_defaults(&self, plan: &Plan, outcomes: &[Outcome]) -> Result<()> {
        let done = plan
            .items
            .iter()
            .zip(outcomes)
            .filter(|(item, outcome)| item.requested && matches!(outcome.status, Status::Done));
        for (item, _) in done.filter(|_| self.args.set_default_module) {
            let receipt =
                item.package.module_name().map_or(Ok(None), |module| self.tree.receipt(&module))?;
            let module =
                receipt.as_ref().zip(item.address.as_ref()).and_then(|(receipt, address)| {
                    receipt.module_at(address, self.settings.module_syntax)
                });
            self.tree.set_default(module.ok_or_else(|| {
                Error::request(format!(
                    "rbuild did not install {}, and leaves its module alone",
                    item.package.label()
                ))
            })?)?;
        }
        Ok(())
    }

    /// A cache that cannot be written takes nothing away from the installs.
    pub(super) fn refresh_spider_cache(&self, has_changed: bool) {
        let is_first = !self.tree.has_spider_cache();
        if self.args.dry_run || !(self.settings.makes_spider_cache || (has_changed && !is_first)) {
            return;
        }
        match self.tree.refresh_spider_cache(self.settings) {
            Ok(rc) if is_first => print_aside(format!(
                "note: Lmod uses the new spider cache with LMOD_RC={}",
                rc.display()
            )),
            Ok(_) => {}
            Err(error) => print_aside(format!("warning: the spider cache is out of date\n{error}")),
        }
    }

    pub(super) fn dump_environments(&self) -> Result<()> {
        let (plan, mut written) = (self.plan(&self.args.recipes, Goal::Rebuild)?, Vec::new());
        for (index, spec) in plan
            .items
            .iter()
            .enumerate()
            .filter_map(|(at, item)| Some((at, item.spec().filter(|_| item.requested)?)))
        {
            let module = spec.module_name();
            let path = PathBuf::from(format!("{}-{}.env", module.name, module.version));
            if files::is_present(&path) && !self.args.force {
                return Err(Error::request(format!("{} exists", path.display()))
                    .help("--force replaces it"));
            }
            files::write_atomically(
                &PathBuf::from(".").join(&path),
                report::commands::environment_script(&plan, index)?,
            )?;
            print_aside(format!("wrote {}", path.display()));
            written.push(path.display().to_string());
        }
        if self.args.wants_json() {
            print(json!({ "format": json::FORMAT, "scripts": written }));
        }
        Ok(())
    }

    /// What was asked for by name is no longer a mere dependency, and its dependents may be stale.
    fn note_requests(&self, plan: &Plan, outcomes: &[Outcome]) {
        let done = plan
            .items
            .iter()
            .zip(outcomes)
            .filter(|(item, outcome)| item.requested && matches!(outcome.status, Status::Done));
        for (item, module) in done.filter_map(|(item, _)| Some((item, item.spec()?.module_name())))
        {
            // A user who may only read the tree changes nothing.
            let _ = files::remove(&self.tree.dependency_mark(&module));
            let has_changed = || {
                self.tree
                    .previous_receipt(&module)
                    .is_ok_and(|old| old.is_some_and(|old| old.inputs != item.inputs))
            };
            if plan.goal == Goal::Rebuild && has_changed() {
                report::text::note_dependents(self.tree, &module);
            }
        }
    }

    pub(super) fn execute(&self, plan: &Plan, mpi: &mpi::Options) -> Result<Vec<Outcome>> {
        let Args { keep_going, fetch, skip_test_step, ignore_test_failure, fresh, .. } = *self.args;
        let options = build::Options {
            mpi,
            keep_going,
            fetch_only: fetch,
            skip_tests: skip_test_step,
            ignore_test_failure,
            fresh,
        };
        let outcomes = build::execute(plan, options, &Progress::new(plan, self.args.verbosity()))?;
        if mpi.require_gpu
            && outcomes
                .iter()
                .all(|outcome| matches!(outcome.status, Status::Done) && outcome.ladder.is_none())
        {
            print_aside("warning: --require-gpu had no effect, because no package here is an MPI");
        }
        Ok(outcomes)
    }

    pub(super) fn print_outcomes(&self, plan: &Plan, outcomes: &[Outcome]) {
        if self.args.wants_json() {
            print(json::document(json::packages(plan, outcomes)));
        } else if self.args.verbosity() > Verbosity::Quiet {
            report::outcome::summary(plan, outcomes, self.args.verbosity());
        }
    }

    fn show_plan(&self, plan: &Plan) -> Result<Vec<Value>> {
        let Args { missing_modules, extended_dry_run, .. } = *self.args;
        if !self.args.wants_json() {
            return report::text::plan(plan, missing_modules, extended_dry_run)
                .map(|()| Vec::new());
        }
        let mut packages = json::packages(plan, &vec![Outcome::default(); plan.items.len()]);
        if extended_dry_run {
            json::add_commands(plan, &mut packages)?;
        }
        let mut tasks = plan.items.iter().map(|item| item.task);
        packages.retain(|_| {
            !(matches!(tasks.next(), Some(Task::Keep | Task::External)) && missing_modules)
        });
        Ok(packages)
    }
}
