//! The command line: from arguments to a plan, and from its outcome to an exit status.

mod args;
mod benchmarks;
mod building;
mod caching;
mod cells;
mod checksums;
mod commands;
mod config;
mod debugging;
mod easystack;
mod jobs;
mod lifecycle;
mod migration;
mod naming;
mod planning;
mod queries;
mod reporting;
mod submitting;
mod verify;

use std::cell::OnceCell;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use rbuild_easyblocks::Registry;

use crate::error::{Error, OnPath, Result};
use crate::process;
use crate::recipe;
use crate::report::{json, print, print_aside};
use crate::settings::{Settings, advice_for};
use crate::solve::Pins;
use crate::spec::Name;
use crate::tree::Tree;
use args::Args;
use cells::{Assignment, Matrix};
use commands::{Command, GraphFormat};

/// What every command works with.
struct Session<'a> {
    assignment: &'a Assignment,
    args: &'a Args,
    settings: &'a Settings,
    easyblocks: &'a Registry,
    tree: &'a Tree,
    /// The choices of a lock file, or of a stack's first plan.
    pins: OnceCell<Pins>,
}

fn parse(
    words: impl Iterator<Item = OsString>,
) -> std::result::Result<(Args, ArgMatches), clap::Error> {
    let matches = Args::command().try_get_matches_from(words)?;
    Ok((Args::from_arg_matches(&matches)?, matches))
}

/// For one of EasyBuild's flags, the help says what to use instead.
fn usage_error(usage: &clap::Error) -> Error {
    let unknown = usage
        .get(ContextKind::InvalidArg)
        .filter(|_| usage.kind() == ErrorKind::UnknownArgument)
        .map(ToString::to_string);
    let short = [
        ("-d", "debug"),
        ("-l", "logtostdout"),
        ("-s", "stop"),
        ("-p", "pretend"),
        ("-T", "trace"),
        ("-a", "avail-easyconfig-params"),
    ];
    let option = unknown.as_ref().and_then(|flag| {
        flag.strip_prefix("--").or(short.iter().find(|(own, _)| own == flag).map(|(_, long)| *long))
    });
    match (&unknown, option.and_then(advice_for)) {
        (Some(flag), Some(advice)) => {
            Error::request(format!("rbuild does not have EasyBuild's {flag}")).help(advice)
        }
        _ => Error::request(
            usage.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "),
        ),
    }
}

pub fn main(easyblocks: &Registry) -> ExitCode {
    let (args, matches) = match parse(std::env::args_os()) {
        Ok(parsed) => parsed,
        Err(usage) => {
            let error = usage_error(&usage);
            if usage.use_stderr() && std::env::args_os().any(|arg| arg == "--json") {
                print(json::failure(&error));
            }
            if error.help.is_none() {
                usage.exit()
            }
            print_aside(&error);
            return ExitCode::from(error.exit_code());
        }
    };
    let status = dispatch(&args, &matches, easyblocks).unwrap_or_else(|error| {
        print_aside(&error);
        if args.wants_json() {
            print(json::failure(&error));
        }
        error.exit_code()
    });
    ExitCode::from(process::caught_signal().map_or(status, |signal| 128 + signal as u8))
}

fn dispatch(args: &Args, matches: &ArgMatches, easyblocks: &Registry) -> Result<u8> {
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
        Some(Command::Manual { folder }) => {
            crate::files::create_folder(folder)?;
            clap_mangen::generate_to(Args::command(), folder).on("write in", folder)?;
        }
        Some(Command::Config(own)) => config::run(args, own, matches)?,
        Some(Command::Job(command)) => return jobs::run(args, command, easyblocks),
        Some(Command::Lock { file }) => planning::lock(args, file, easyblocks)?,
        Some(Command::Bench(own)) => return benchmarks::run(args, own, easyblocks),
        Some(Command::Cache(command)) => return caching::run(args, command, easyblocks),
        Some(Command::Report(own)) => reporting::run(args, own, easyblocks)?,
        None if let Some(file) = &args.easystack => {
            let mut matrix = Matrix::default();
            easystack::read(file)?
                .iter()
                .try_for_each(|entry| matrix.add(entry, &entry.recipes, args.job))?;
            return building::run(args, matrix, easyblocks);
        }
        None if (!args.recipes.is_empty() || args.stack.is_some())
            && args.inject_checksums.is_none()
            && !args.dump_env_script =>
        {
            return building::run(args, Matrix::of(args, &args.recipes, args.job)?, easyblocks);
        }
        Some(_) if args.job || args.locked || args.stack.is_some() => {
            return Err(Error::request("this command takes none of --job, --stack and --locked")
                .help("`rbuild RECIPE --sanity-check-only --job` checks an install in a job"));
        }
        _ => return Assignment::only(args)?.session(easyblocks).run(),
    }
    Ok(0)
}

fn settings(args: &Args, group: Option<&Name>) -> Result<Settings> {
    let mut settings = Settings::load(args.settings.clone(), group)?;
    let given = args.robot.iter().flatten().flat_map(std::env::split_paths);
    let first = given
        .filter(|path| !path.as_os_str().is_empty())
        .map(|path| std::path::absolute(&path).on("find", &path));
    settings.robot_paths.splice(0..0, first.collect::<Result<Vec<_>>>()?);
    Ok(Settings { hides_requests: args.hidden, ..settings })
}

impl Session<'_> {
    /// For a command that may take modules away or bring them back.
    fn changing_modules(&self, command: impl FnOnce() -> Result<u8>) -> Result<u8> {
        let status = command();
        self.refresh_spider_cache(true);
        status
    }

    fn run(&self) -> Result<u8> {
        self.settings.apply_umask();
        match (&self.args.command, &self.args.search) {
            (Some(Command::Verify(args)), _) => return self.verify(args),
            (Some(Command::List { pattern }), _) => return self.list(pattern.as_deref()),
            (Some(Command::Uninstall { modules, dependents }), _) => {
                return self.changing_modules(|| self.uninstall(modules, *dependents));
            }
            (Some(Command::Rollback { module }), _) => {
                return self.changing_modules(|| self.roll_back(module));
            }
            (Some(Command::Clean(args)), _) => return self.changing_modules(|| self.clean(args)),
            (Some(Command::Log { module, follow }), _) => return self.log(module, *follow),
            (Some(Command::Shell { module }), _) => return self.shell(module),
            (Some(Command::Show { recipes }), _) => self.show(recipes)?,
            (Some(Command::Convert { recipes, output, force }), _) => {
                self.convert(recipes, output.as_deref(), *force)?
            }
            (Some(Command::Coverage { folders }), _) => self.coverage(folders)?,
            (Some(Command::Why { name, recipes }), _) => self.why(name, recipes)?,
            (Some(Command::Graph { recipes, format, dot }), _) => {
                self.graph(recipes, *dot || *format == GraphFormat::Dot)?
            }
            (_, Some(pattern)) => self.search(pattern)?,
            _ if self.args.recipes.is_empty() => {
                return Err(Error::request("no recipe was named")
                    .help("try `rbuild zlib-1.3.1.toml`, or `rbuild --help`"));
            }
            _ if self.args.dump_env_script => self.dump_environments()?,
            _ => self.inject_checksums()?,
        }
        Ok(0)
    }
}
