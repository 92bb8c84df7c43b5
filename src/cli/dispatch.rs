//! From each command to its operation, and from that one's answer to the printer.

use std::path::{Path, PathBuf};

use crate::ops::{bumping, container, dependents, developing, drafting, environment, patching};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory};
use rbuild_easybuild::easystack;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_plan::plan::Goal;
use rbuild_plan::recipe::{Abilities, native};

use super::args::Args;
use super::bench::{BenchArgs, BenchCommand};
use super::commands::{CacheCommand, Command, ConfigArgs, GraphFormat, JobCommand};
use super::given::{Given, OF_RANKS};
use super::verify::{TableFormat, VerifyArgs};
use crate::bench::Campaign;
use crate::ops::jobs::Queue;
use crate::ops::{
    Invocation, Matrix, Workspace, benchmarks, building, caching, checksums, config, debugging,
    graph, host_groups, lifecycle, linting, listing, locking, migration, outdated, recipes,
    reporting, results, syncing, verify,
};
use crate::output::{Answer, Listing, Printer, print};
use crate::report;

pub fn run(args: &Args, matches: &ArgMatches, abilities: &'static Abilities) -> Result<u8> {
    let asked = args.invocation(abilities)?;
    let out = args.printer();
    if !matches!(args.command, Some(Command::Verify(_) | Command::Bench(_))) {
        refuse_one_rank(&asked)?;
    }
    let Some(command) = &args.command else {
        return without_command(args, asked);
    };
    if !args.recipes.is_empty() {
        return Err(Error::request("recipes go after the command"));
    }
    let about = |recipes: &[PathBuf]| Invocation {
        recipes: recipes.into(),
        ..asked.clone()
    };
    let plainly_about = |recipes: &[PathBuf]| {
        if args.job || args.locked || args.stack.is_some() {
            return Err(
                Error::request("this command takes none of --job, --stack and --locked")
                    .help("`rbuild RECIPE --sanity-check-only --job` checks an install in a job"),
            );
        }
        Ok(about(recipes))
    };
    let open_as_caller = |recipes: &[PathBuf]| Workspace::only(plainly_about(recipes)?);
    let trees = |recipes: &[PathBuf]| Workspace::each(&plainly_about(recipes)?);
    let open =
        |recipes: &[PathBuf]| open_as_caller(recipes).inspect(|ws| ws.settings.apply_umask());
    let open_one = |recipe: &PathBuf| open_as_caller(std::slice::from_ref(recipe));
    let forced = |mut ws: Workspace, force: bool| {
        ws.asked.force = force;
        ws
    };
    Ok(match command {
        Command::Show { recipes } => {
            let mut status = 0;
            for ws in trees(recipes)? {
                let all = recipes::show(&ws)?;
                status = all
                    .iter()
                    .map(|shown| out.conclude(shown))
                    .fold(status, u8::max);
            }
            status
        }
        Command::New(new) => out.conclude(&drafting::new(
            forced(open_as_caller(&[])?, new.force),
            &new.source,
            &new.hints(),
        )?),
        Command::Bump {
            recipe,
            version,
            force,
        } => out.conclude(&bumping::bump(forced(open_one(recipe)?, *force), version)?),
        Command::Lint { recipes } => conclude_each(trees(recipes)?, linting::lint)?,
        Command::Patch { recipe, name, add } => out.conclude(&patching::save_edits(
            open_one(recipe)?,
            name.as_ref(),
            add,
        )?),
        Command::Develop(develop) => {
            conclude_each(trees(std::slice::from_ref(&develop.recipe))?, |mut ws| {
                ws.asked.switches.skip_tests = !develop.test;
                ws.asked.switches.fresh = develop.fresh;
                developing::develop(ws, develop.source.as_deref())
            })?
        }
        Command::Env { recipe, command } => environment::enter(&open_one(recipe)?, command)?,
        Command::Container(container_args) => out.conclude(&container::write(
            &forced(open(&container_args.recipes)?, container_args.force),
            &container_args.request(),
        )?),
        Command::Dependents { subject } => {
            conclude_each(trees(&[])?, |ws| dependents::dependents(&ws, subject))?
        }
        Command::Convert {
            recipes,
            output,
            force,
        } => out.conclude(&migration::convert(
            forced(open(recipes)?, *force),
            output.as_deref(),
        )?),
        Command::Coverage { folders } => {
            conclude_each(trees(&[])?, |ws| migration::coverage(ws, folders))?
        }
        Command::Config(config_args) => config(asked, config_args, matches)?,
        Command::Verify(verify_args) => {
            let trees = trees(&[])?;
            let given = Given::of(matches);
            given.allow_only(&["mpi format", VerifyArgs::FOR_AN_MPI, OF_RANKS], "verify")?;
            conclude_each(trees, |ws| verify(&ws, verify_args, &given))?
        }
        Command::Why { name, recipes } => {
            let is_recipe = |word: &str| abilities.has_recipe_extension(word);
            // The two may come in either order.
            let (name, recipes) = match &recipes[..] {
                [only]
                    if is_recipe(name)
                        && let Some(last) = only.to_str()
                        && !is_recipe(last) =>
                {
                    (last, &vec![name.into()])
                }
                _ => (&**name, recipes),
            };
            conclude_each(trees(recipes)?, |ws| graph::why(&ws, name))?
        }
        Command::Graph {
            recipes,
            format,
            dot,
        } => conclude_each(trees(recipes)?, |ws| {
            graph::graph(&ws, *dot || *format == GraphFormat::Dot)
        })?,
        Command::List {
            pattern,
            format: Some(format),
        } => conclude_each(trees(&[])?, |ws| {
            listing::for_users(&ws, pattern.as_deref(), (*format).into())
        })?,
        Command::List {
            pattern,
            format: None,
        } => conclude_each(trees(&[])?, |ws| listing::list(&ws, pattern.as_deref()))?,
        Command::Outdated => conclude_each(trees(&[])?, |ws| outdated::outdated(&ws))?,
        Command::Uninstall {
            modules,
            dependents,
        } => conclude_each(trees(&[])?, |ws| {
            lifecycle::uninstall(&ws, modules, *dependents)
        })?,
        Command::Rollback { module } => {
            conclude_each(trees(&[])?, |ws| lifecycle::roll_back(&ws, module))?
        }
        Command::Clean(clean) => {
            conclude_each(trees(&[])?, |ws| lifecycle::clean(&ws, clean.selection()))?
        }
        Command::Log { module, follow } => {
            conclude_each(trees(&[])?, |ws| debugging::log(&ws, module, *follow))?
        }
        Command::Shell { module } => debugging::shell(&open(&[])?, module)?,
        Command::Job(job_args) => job(&asked, job_args)?,
        Command::Lock {
            file,
            without_externals,
            update,
        } => {
            let locked = locking::lock(asked, file, update.as_deref(), *without_externals)?;
            out.conclude(&locked)
        }
        Command::Sync { file, prune, check } => {
            let options = syncing::Options {
                prunes: *prune,
                only_checks: *check,
            };
            out.conclude(&syncing::sync(asked, file, options)?)
        }
        Command::Bench(bench_args) => {
            bench(about(&bench_args.recipes), bench_args, &Given::of(matches))?
        }
        Command::Cache(CacheCommand::Keygen { file }) => out.conclude(&caching::keygen(file)?),
        Command::Cache(CacheCommand::Push { modules, to, force }) => out.conclude(&caching::push(
            &Invocation {
                force: *force,
                ..asked
            },
            modules,
            to.as_deref(),
        )?),
        Command::Cache(CacheCommand::Restore { recipes, from }) => {
            let mut asked = about(recipes);
            asked.layer.binary_caches = from
                .clone()
                .map(|cache| vec![cache])
                .or(asked.layer.binary_caches);
            out.conclude(&caching::restore(&asked)?)
        }
        Command::Report(report_args) => {
            // An SBOM is JSON as it stands.
            let is_json = out.is_json
                && (report_args.format() != report::ReportFormat::Sbom
                    || report_args.output.is_some());
            let reported = reporting::report(
                &about(&report_args.recipes),
                report_args.format(),
                report_args.output.as_deref(),
            )?;
            Printer { is_json, ..out }.conclude(&reported)
        }
        Command::Schema => {
            print(format_args!("{:#}", native::schema(&abilities.easyblocks)));
            0
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "rbuild", &mut script);
            print(String::from_utf8_lossy(&script));
            0
        }
        Command::Manual { folder } => {
            files::create_folder(folder)?;
            clap_mangen::generate_to(Args::command(), folder)
                .on("write in", folder)
                .map(|()| 0)?
        }
    })
}

/// With one tree, the answer is the operation's own.
fn conclude_each<A: Answer>(
    trees: Vec<Workspace>,
    operation: impl Fn(Workspace) -> Result<A>,
) -> Result<u8> {
    let Some(out) = trees.first().map(|ws| ws.asked.printer) else {
        return Ok(0);
    };
    let in_tree = |ws: Workspace| {
        ws.settings.apply_umask();
        operation(ws)
    };
    Ok(match <[Workspace; 1]>::try_from(trees) {
        Ok([only]) => out.conclude(&in_tree(only)?),
        Err(several) => out.conclude(&host_groups::on_each(several, in_tree)?),
    })
}

fn refuse_one_rank(asked: &Invocation) -> Result<()> {
    match asked.layer.ranks.map(|ranks| ranks.get()) {
        Some(1) => Err(
            Error::request("`ranks` has to be at least 2, or no message goes anywhere")
                .help("only a benchmark can have one rank"),
        ),
        _ => Ok(()),
    }
}

fn one_tree(asked: Invocation) -> Result<Workspace> {
    Workspace::only(asked).inspect(|ws| ws.settings.apply_umask())
}

fn without_command(args: &Args, asked: Invocation) -> Result<u8> {
    let asked = if args.easystack.is_none() {
        asked.with_proposed_recipes()?
    } else {
        asked
    };
    let out = asked.printer;
    let is_build = args.inject_checksums.is_none() && !args.dump_env_script;
    Ok(match (&args.easystack, &args.search) {
        (Some(file), _) => out.conclude(&building::build(&asked, easystack(file, &asked)?)?),
        _ if is_build && (!asked.recipes.is_empty() || args.stack.is_some() || args.stale) => {
            out.conclude(&building::build(&asked, Matrix::of(&asked)?)?)
        }
        (_, Some(pattern)) => {
            conclude_each(Workspace::each(&asked)?, |ws| recipes::search(&ws, pattern))?
        }
        _ if args.recipes.is_empty() => {
            return Err(
                Error::request("no recipe was named").help("try `rbuild zlib`, or `rbuild --help`")
            );
        }
        _ if args.dump_env_script => {
            out.conclude(&debugging::dump_environments(&one_tree(asked)?)?)
        }
        _ => out.conclude(&checksums::inject_checksums(one_tree(asked)?)?),
    })
}

/// The options of an entry go after those of the command line.
fn easystack(file: &Path, whole: &Invocation) -> Result<Matrix> {
    let mut matrix = Matrix::default();
    for easystack::Group { flags, recipes } in easystack::read(file, whole.abilities)? {
        let subject = format!(
            "{}: the options of {}",
            file.display(),
            recipes[0].display()
        );
        let parsed = super::parse(std::env::args_os().chain(flags));
        let (args, _) = parsed.map_err(|usage| super::usage_error(&usage).about(subject))?;
        let for_recipes = Invocation {
            recipes,
            ..args.invocation(whole.abilities)?
        };
        matrix.add(&for_recipes.with_proposed_recipes()?, whole.in_jobs)?;
    }
    Ok(matrix)
}

fn config(asked: Invocation, config_args: &ConfigArgs, matches: &ArgMatches) -> Result<u8> {
    let out = asked.printer;
    let command = Args::command();
    let flag_for = |name: &str| {
        let flag = command
            .get_arguments()
            .find(|flag| flag.get_long() == Some(name))?;
        let is_variable =
            matches.value_source(flag.get_id().as_str()) == Some(ValueSource::EnvVariable);
        let variable = flag
            .get_env()
            .filter(|_| is_variable)
            .map(|variable_name| variable_name.display().to_string());
        let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
        let default = help
            .split_once("[default: ")
            .map(|(_, rest)| rest.trim_end_matches(']').into());
        Some(config::Flag {
            given_as: variable.unwrap_or(format!("--{name}")),
            default_in_words: default,
        })
    };
    Ok(match &config_args.import_easybuild {
        _ if config_args.draft_profile => out.conclude(&config::draft_profile(&asked)?),
        Some(files) => out.conclude(&config::import_easybuild(files, config_args.write)?),
        None => conclude_each(Workspace::each(&asked)?, |ws| config::show(&ws, flag_for))?,
    })
}

fn verify(ws: &Workspace, verify_args: &VerifyArgs, given: &Given) -> Result<Listing> {
    let options = verify_args.options(ws.asked.require_gpu)?;
    if options.benchmark.is_none() {
        refuse_one_rank(&ws.asked)?;
    }
    let csv = (verify_args.format == TableFormat::Csv).then_some("format csv");
    let mpi_flag = given
        .first_of(VerifyArgs::FOR_AN_MPI)
        .or(given.first_of("ranks hosts launcher check-timeout"))
        .or(csv);
    let listing = match &verify_args.mpi {
        Some(place) => verify::mpi_at(ws, place, &options)?,
        None => verify::module(
            ws,
            verify_args.module.as_deref().unwrap_or_default(),
            &options,
            mpi_flag,
        )?,
    };
    Ok(if verify_args.format == TableFormat::Csv {
        listing.into_csv()
    } else {
        listing
    })
}

fn job(asked: &Invocation, command: &JobCommand) -> Result<u8> {
    let out = asked.printer;
    Ok(match command {
        JobCommand::Status(selection) => {
            out.conclude(&Queue::open(asked, &selection.jobs)?.status())
        }
        JobCommand::Wait(selection) => out.conclude(&Queue::open(asked, &selection.jobs)?.wait()?),
        JobCommand::Cancel(selection) => {
            out.conclude(&Queue::open(asked, &selection.jobs)?.cancel()?)
        }
        JobCommand::Log { which, follow } => {
            out.conclude(&Queue::open(asked, std::slice::from_ref(which))?.log(*follow)?)
        }
        JobCommand::Clean => out.conclude(&Queue::open(asked, &[])?.clean()?),
        JobCommand::Run { record } => crate::jobs::run(record, asked.abilities)?,
    })
}

fn bench(asked: Invocation, bench_args: &BenchArgs, given: &Given) -> Result<u8> {
    let out = asked.printer;
    let only = &bench_args.only;
    if bench_args.command.is_some() && !asked.recipes.is_empty() {
        return Err(
            Error::request("`bench list` and `bench compare` take no recipe")
                .help("--only selects benchmarks"),
        );
    }
    Ok(match &bench_args.command {
        Some(BenchCommand::List { format }) => {
            given.allow_only(&["only variant format"], "bench list")?;
            out.conclude(&results::list(&asked, only, *format == TableFormat::Csv)?)
        }
        Some(BenchCommand::Compare {
            base,
            new,
            threshold,
        }) => {
            given.allow_only(&["only variant threshold"], "bench compare")?;
            out.conclude(&results::compare(&asked, only, [base, new], *threshold)?)
        }
        None => {
            bench_args.check(given)?;
            let request = benchmarks::Request {
                campaign: Campaign::new(only, bench_args.repeats),
                revisions: bench_args.revisions(),
                checkout: bench_args.source.as_deref(),
                mpi_flag: given.first_of("require-gpu check-timeout"),
                has_ranks: given.first_of("ranks").is_some(),
            };
            let goal = if bench_args.rebuild {
                Goal::Rebuild
            } else {
                asked.goal
            };
            out.conclude(&benchmarks::measure(
                &Invocation { goal, ..asked },
                &request,
            )?)
        }
    })
}
