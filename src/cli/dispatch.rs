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
use super::commands::{
    BenchArgs, BenchCommand, CacheCommand, Command, ConfigArgs, GraphFormat, JobCommand,
};
use super::verify::{VerifyArgs, VerifyFormat};
use crate::ops::jobs::Queue;
use crate::ops::{
    Invocation, Matrix, Workspace, benchmarks, building, caching, checksums, config, debugging,
    graph, lifecycle, linting, listing, locking, migration, recipes, reporting, results, verify,
};
use crate::output::{Listing, Printer, print};
use crate::report;

pub fn run(args: &Args, matches: &ArgMatches, abilities: &'static Abilities) -> Result<u8> {
    let asked = args.invocation(abilities)?;
    let out = args.printer();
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
    let open_as_caller = |recipes: &[PathBuf]| {
        if args.job || args.locked || args.stack.is_some() {
            return Err(
                Error::request("this command takes none of --job, --stack and --locked")
                    .help("`rbuild RECIPE --sanity-check-only --job` checks an install in a job"),
            );
        }
        Workspace::only(about(recipes))
    };
    let open =
        |recipes: &[PathBuf]| open_as_caller(recipes).inspect(|ws| ws.settings.apply_umask());
    let open_one = |recipe: &PathBuf| open_as_caller(std::slice::from_ref(recipe));
    let forced = |mut ws: Workspace, force: bool| {
        ws.asked.force = force;
        ws
    };
    Ok(match command {
        Command::Show { recipes } => {
            let all = recipes::show(&open(recipes)?)?;
            all.iter()
                .map(|shown| out.conclude(shown))
                .max()
                .unwrap_or(0)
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
        Command::Lint { recipes } => out.conclude(&linting::lint(open_as_caller(recipes)?)?),
        Command::Patch { recipe, name, add } => out.conclude(&patching::save_edits(
            open_one(recipe)?,
            name.as_ref(),
            add,
        )?),
        Command::Develop(develop) => {
            let mut ws = open_one(&develop.recipe)?;
            ws.asked.switches.skip_tests = !develop.test;
            ws.asked.switches.fresh = develop.fresh;
            out.conclude(&developing::develop(ws, develop.source.as_deref())?)
        }
        Command::Env { recipe, command } => environment::enter(&open_one(recipe)?, command)?,
        Command::Container(container_args) => out.conclude(&container::write(
            &forced(open(&container_args.recipes)?, container_args.force),
            &container_args.request(),
        )?),
        Command::Dependents { subject } => {
            out.conclude(&dependents::dependents(&open(&[])?, subject)?)
        }
        Command::Convert {
            recipes,
            output,
            force,
        } => out.conclude(&migration::convert(
            forced(open(recipes)?, *force),
            output.as_deref(),
        )?),
        Command::Coverage { folders } => out.conclude(&migration::coverage(open(&[])?, folders)?),
        Command::Config(config_args) => config(asked, config_args, matches)?,
        Command::Verify(verify_args) => out.conclude(&verify(&open(&[])?, verify_args)?),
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
            out.conclude(&graph::why(&open(recipes)?, name)?)
        }
        Command::Graph {
            recipes,
            format,
            dot,
        } => out.conclude(&graph::graph(
            &open(recipes)?,
            *dot || *format == GraphFormat::Dot,
        )?),
        Command::List {
            pattern,
            format: Some(format),
        } => out.conclude(&listing::for_users(
            &open(&[])?,
            pattern.as_deref(),
            (*format).into(),
        )?),
        Command::List {
            pattern,
            format: None,
        } => out.conclude(&listing::list(&open(&[])?, pattern.as_deref())?),
        Command::Uninstall {
            modules,
            dependents,
        } => out.conclude(&lifecycle::uninstall(&open(&[])?, modules, *dependents)?),
        Command::Rollback { module } => out.conclude(&lifecycle::roll_back(&open(&[])?, module)?),
        Command::Clean(clean) => out.conclude(&lifecycle::clean(&open(&[])?, clean.selection())?),
        Command::Log { module, follow } => {
            out.conclude(&debugging::log(&open(&[])?, module, *follow)?)
        }
        Command::Shell { module } => debugging::shell(&open(&[])?, module)?,
        Command::Job(job_args) => job(&asked, job_args)?,
        Command::Lock {
            file,
            without_externals,
        } => out.conclude(&locking::lock(asked, file, *without_externals)?),
        Command::Bench(bench_args) => bench(about(&bench_args.recipes), bench_args)?,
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
        (_, Some(pattern)) => out.conclude(&recipes::search(&one_tree(asked)?, pattern)?),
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
        None => out.conclude(&config::show(&Workspace::only(asked)?, flag_for)?),
    })
}

fn verify(ws: &Workspace, verify_args: &VerifyArgs) -> Result<Listing> {
    let options = verify_args.options(ws.asked.require_gpu)?;
    let listing = match &verify_args.mpi {
        Some(place) => verify::mpi_at(ws, place, &options)?,
        None => verify::module(
            ws,
            verify_args.module.as_deref().unwrap_or_default(),
            &options,
        )?,
    };
    Ok(if verify_args.format == VerifyFormat::Csv {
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

fn bench(asked: Invocation, bench_args: &BenchArgs) -> Result<u8> {
    let out = asked.printer;
    Ok(match &bench_args.command {
        Some(BenchCommand::List) => out.conclude(&results::list(&asked, &bench_args.only)?),
        Some(BenchCommand::Compare {
            base,
            new,
            threshold,
        }) => out.conclude(&results::compare(
            &results::list(&asked, &bench_args.only)?,
            base,
            new,
            *threshold,
        )?),
        None => {
            let campaign = benchmarks::Campaign {
                revisions: bench_args.revisions(),
                only: &bench_args.only,
                repeats: bench_args.repeats,
            };
            let goal = if bench_args.rebuild {
                Goal::Rebuild
            } else {
                asked.goal
            };
            out.conclude(&benchmarks::measure(
                &Invocation { goal, ..asked },
                &campaign,
            )?)
        }
    })
}
