//! The command line: from arguments to a plan, and from its outcome to an exit status.

mod args;
mod building;
mod checksums;
mod config;
mod debugging;
mod easystack;
mod lifecycle;
mod migration;
mod naming;
mod queries;
mod verify;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use rbuild_easyblocks::Registry;

use crate::error::{Error, OnPath, Result};
use crate::plan::{Goal, Plan};
use crate::process;
use crate::recipe::{self, Catalog, Recipe};
use crate::report::{json, print, print_aside};
use crate::settings::{Settings, advice_for};
use crate::solve::{self, Request};
use crate::spec::Spec;
use crate::tree::Tree;
use args::{Args, Command, GraphFormat};

/// What every command works with.
struct Session<'a> {
    args: &'a Args,
    settings: &'a Settings,
    easyblocks: &'a Registry,
    tree: &'a Tree,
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
        ("-k", "skip"),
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
        Some(Command::Config(own)) => config::run(args, own, matches)?,
        None if let Some(file) = &args.easystack => {
            return building::run_all(&easystack::read(file)?, easyblocks);
        }
        None if !args.recipes.is_empty()
            && args.inject_checksums.is_none()
            && !args.dump_env_script =>
        {
            return building::run_all(std::slice::from_ref(args), easyblocks);
        }
        _ => {
            let settings = &settings(args)?;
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
    Ok(Settings { hides_requests: args.hidden, ..settings })
}

impl<'a> Session<'a> {
    /// Builds inherit it, so the caller's own never decides who can read an install.
    fn apply_umask(&self) {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(self.settings.sharing.umask));
    }

    /// For a command that may take modules away or bring them back.
    fn changing_modules(&self, command: impl FnOnce() -> Result<u8>) -> Result<u8> {
        let status = command();
        self.refresh_spider_cache(true);
        status
    }

    fn run(&self) -> Result<u8> {
        self.apply_umask();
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

    /// The recipes on the command line, as the `--try` flags change them.
    fn open(&self, catalog: &mut Catalog, recipes: &[PathBuf]) -> Result<Vec<Arc<Recipe>>> {
        let opened = catalog.open(recipes, &self.args.tweak()?)?;
        let mut survey = solve::Survey::new(catalog, self.tree);
        opened.into_iter().map(|recipe| survey.at_own_level(recipe)).collect()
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
        let request = |(recipe, spec)| Request::Recipe { recipe, spec, stance: goal.stance() };
        let requests: Vec<Request> =
            self.specs(self.open(&mut catalog, recipes)?)?.into_iter().map(request).collect();
        let solution = solve::solve(&requests, &catalog, self.settings, self.tree, goal.gone())?;
        Plan::new(&solution, goal, self.settings, self.easyblocks, self.tree)
    }
}
