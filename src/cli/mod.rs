//! The command line: from arguments to a plan, and from its outcome to an exit status.

mod args;
mod debugging;
mod lifecycle;
mod naming;
mod queries;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use rbuild_easyblocks::Registry;

use crate::build::{self, Outcome, Status};
use crate::error::{Error, OnPath, Result};
use crate::plan::{Goal, Plan, Task};
use crate::process;
use crate::recipe::{self, Catalog, Recipe};
use crate::report::{self, Progress, Verbosity, json, print, print_aside};
use crate::settings::Settings;
use crate::solve::{self, Request};
use crate::spec::Spec;
use crate::tree::Tree;
use crate::verify::mpi;
use args::{Args, Command, GraphFormat};

/// What every command works with.
struct Session<'a> {
    args: &'a Args,
    settings: &'a Settings,
    easyblocks: &'a Registry,
    tree: &'a Tree,
}

pub fn main(easyblocks: &Registry) -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(usage) => {
            if usage.use_stderr() && std::env::args_os().any(|arg| arg == "--json") {
                let text = usage.to_string();
                let message = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
                print(json::failure(&Error::request(message)));
            }
            usage.exit()
        }
    };
    let status = dispatch(&args, easyblocks).unwrap_or_else(|error| {
        print_aside(&error);
        if args.wants_json() {
            print(json::failure(&error));
        }
        error.exit_code()
    });
    ExitCode::from(process::caught_signal().map_or(status, |signal| 128 + signal as u8))
}

fn dispatch(args: &Args, easyblocks: &Registry) -> Result<u8> {
    match &args.command {
        Some(_) if !args.recipes.is_empty() => {
            return Err(Error::request("recipes go after the command"));
        }
        Some(Command::Schema) => print(format_args!("{:#}", recipe::schema(easyblocks))),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "rbuild", &mut script);
            print(String::from_utf8_lossy(&script));
        }
        _ => {
            let settings = &settings(args)?;
            // Builds inherit it, so the caller's own never decides who can read an install.
            rustix::process::umask(rustix::fs::Mode::from_raw_mode(settings.sharing.umask));
            return Session { args, settings, easyblocks, tree: &Tree::new(settings) }.run();
        }
    }
    Ok(0)
}

fn settings(args: &Args) -> Result<Settings> {
    let mut settings = Settings::load(args.settings.clone())?;
    let given = args.robot.iter().flatten().flat_map(std::env::split_paths);
    let first = given
        .filter(|path| !path.as_os_str().is_empty())
        .map(|path| std::path::absolute(&path).on("find", &path));
    settings.robot_paths.splice(0..0, first.collect::<Result<Vec<_>>>()?);
    Ok(settings)
}

impl<'a> Session<'a> {
    fn run(&self) -> Result<u8> {
        match (&self.args.command, &self.args.search) {
            (Some(Command::Verify(args)), _) => return self.verify(args),
            (Some(Command::List { pattern }), _) => return self.list(pattern.as_deref()),
            (Some(Command::Uninstall { modules, dependents }), _) => {
                return self.uninstall(modules, *dependents);
            }
            (Some(Command::Rollback { module }), _) => return self.roll_back(module),
            (Some(Command::Clean(args)), _) => return self.clean(args),
            (Some(Command::Log { module, follow }), _) => return self.log(module, *follow),
            (Some(Command::Shell { module }), _) => return self.shell(module),
            (Some(Command::Show { recipes }), _) => self.show(recipes)?,
            (Some(Command::Why { name, recipes }), _) => self.why(name, recipes)?,
            (Some(Command::Graph { recipes, format, dot }), _) => {
                self.graph(recipes, *dot || *format == GraphFormat::Dot)?
            }
            (_, Some(pattern)) => self.search(pattern)?,
            _ if self.args.recipes.is_empty() => {
                return Err(Error::request("no recipe was named")
                    .help("try `rbuild zlib-1.3.1.toml`, or `rbuild --help`"));
            }
            _ => return self.build(),
        }
        Ok(0)
    }

    /// The variant goes to each recipe that has it, and at least one has to.
    fn specs(&self, recipes: Vec<Arc<Recipe>>) -> Result<Vec<(Arc<Recipe>, Arc<Spec>)>> {
        let variant = self.args.variant.as_deref();
        if let Some(name) =
            variant.filter(|name| recipes.iter().all(|recipe| recipe.variant(name).is_none()))
        {
            let known: Vec<&str> =
                recipes.iter().flat_map(|recipe| recipe.variant_names()).collect();
            let files: Vec<String> =
                recipes.iter().map(|recipe| recipe.origin.file_name()).collect();
            let help = match known.as_slice() {
                [] => "leave out --variant".into(),
                names => format!("the variants are: {}", names.join(", ")),
            };
            let error =
                Error::request(format!("there is no variant `{name}` in {}", files.join(" or ")));
            return Err(error.help(help).suggest(name, known));
        }
        let request = |recipe: Arc<Recipe>| {
            let spec =
                variant.and_then(|name| recipe.variant(name)).unwrap_or(&recipe.plain).clone();
            (recipe, spec)
        };
        Ok(recipes.into_iter().map(request).collect())
    }

    fn plan(&self, recipes: &[PathBuf], goal: Goal) -> Result<Plan<'a>> {
        let mut catalog = Catalog::new(self.settings, self.easyblocks)?;
        let request =
            |(recipe, spec)| Request::Recipe { recipe, spec, rebuild: goal == Goal::Rebuild };
        let requests: Vec<Request> =
            self.specs(catalog.open(recipes)?)?.into_iter().map(request).collect();
        let solution = solve::solve(&requests, &catalog, self.settings, self.tree, goal.gone())?;
        Plan::new(&solution, goal, self.settings, self.easyblocks, self.tree)
    }

    fn build(&self) -> Result<u8> {
        let args = self.args;
        self.settings.check_places()?;
        let mut plan = self.plan(&args.recipes, args.goal())?;
        if args.require_gpu {
            plan.recheck_mpi();
        }
        report::text::warn_of_stale(&plan);
        if args.dry_run || args.extended_dry_run || args.missing_modules {
            return self.print_plan(&plan).map(|()| 0);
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
        self.print_outcomes(&plan, &outcomes);
        if !args.fetch && plan.goal != Goal::SanityCheckOnly {
            self.note_requests(&plan, &outcomes);
        }
        Ok(verify::exit_code(&outcomes, false))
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
            let _ = crate::files::remove(&self.tree.dependency_mark(&module));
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

    fn execute(&self, plan: &Plan, mpi: &mpi::Options) -> Result<Vec<Outcome>> {
        let Args { keep_going, fetch, skip_test_step, fresh, .. } = *self.args;
        let options = build::Options {
            mpi,
            keep_going,
            fetch_only: fetch,
            skip_tests: skip_test_step,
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

    fn print_outcomes(&self, plan: &Plan, outcomes: &[Outcome]) {
        if self.args.wants_json() {
            print(json::document(json::packages(plan, outcomes)));
        } else if self.args.verbosity() > Verbosity::Quiet {
            report::outcome::summary(plan, outcomes, self.args.verbosity());
        }
    }

    fn print_plan(&self, plan: &Plan) -> Result<()> {
        let Args { missing_modules, extended_dry_run, .. } = *self.args;
        if !self.args.wants_json() {
            return report::text::plan(plan, missing_modules, extended_dry_run);
        }
        let mut packages = json::packages(plan, &vec![Outcome::default(); plan.items.len()]);
        if extended_dry_run {
            json::add_commands(plan, &mut packages)?;
        }
        let mut tasks = plan.items.iter().map(|item| item.task);
        packages.retain(|_| {
            !(matches!(tasks.next(), Some(Task::Keep | Task::External)) && missing_modules)
        });
        print(json::document(packages));
        Ok(())
    }
}
