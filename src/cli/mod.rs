//! The command line. It turns arguments into an [`crate::ops::Invocation`], has `dispatch` call the
//! operation, and gives the exit status. `help` prints the help pages, and the other
//! files declare the flags.

mod args;
mod authoring;
mod bench;
mod commands;
mod dispatch;
mod given;
mod help;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use crate::output::{print, print_aside};
use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use rbuild_easybuild::{advice_for, translate_flags};
use rbuild_model::error::Error;
use rbuild_plan::recipe::Abilities;

use crate::output::{Printer, Verbosity, remedy};
use crate::process;
use args::Args;

fn parse(
    words: impl Iterator<Item = OsString>,
) -> std::result::Result<(Args, ArgMatches), clap::Error> {
    let words = translate_flags(words);
    let mut command = Args::command();
    // Copying every setting into every command would be a sixth of a run that finds nothing to do.
    if words
        .iter()
        .all(|word| word != "help" && command.find_subcommand(word).is_none())
    {
        // `verify --format` names `--json`, and clap builds each command to word an error.
        command = command.mut_args(|flag| {
            let is_named = flag.get_id() == "json";
            flag.global(is_named)
        });
    }
    let matches = command.try_get_matches_from(words)?;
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
        flag.strip_prefix("--").or(short
            .iter()
            .find(|(short_flag, _)| short_flag == flag)
            .map(|(_, long)| *long))
    });
    match (&unknown, option.and_then(advice_for)) {
        (Some(flag), Some(advice)) => {
            Error::request(format!("rbuild does not have EasyBuild's {flag}")).help(advice)
        }
        _ => Error::request(
            usage
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: "),
        ),
    }
}

fn with_whole_remedy(error: Error, args: &Args) -> Error {
    let groups = Vec::from_iter(args.host_group.iter().map(ToString::to_string));
    let stack = match &args.command {
        Some(commands::Command::Lock { file, .. } | commands::Command::Sync { file, .. }) => {
            Some(file)
        }
        _ => args.stack.as_ref(),
    };
    remedy::completed(error, &args.settings, &groups, stack.map(|file| &**file))
}

pub fn main(abilities: &'static Abilities) -> ExitCode {
    let words = Vec::from_iter(std::env::args_os());
    let status = match parse(words.iter().cloned()) {
        Err(_) if let Some(page) = help::topic(&words) => {
            print(page.trim_end());
            0
        }
        Err(usage) if usage.kind() == ErrorKind::DisplayHelp => {
            print(help::of_command(&words).trim_end());
            0
        }
        Err(usage) if usage.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            print_aside(help::of_command(&words).trim_end());
            2
        }
        Ok((args, matches)) => dispatch::run(&args, &matches, abilities)
            .unwrap_or_else(|error| args.printer().refuse(&with_whole_remedy(error, &args))),
        Err(usage) => {
            let is_json = usage.use_stderr() && std::env::args_os().any(|arg| arg == "--json");
            let printer = Printer {
                is_json,
                verbosity: Verbosity::Normal,
            };
            let error = usage_error(&usage);
            if error.help.is_none() {
                printer.conclude_with(&error);
                usage.exit()
            }
            printer.refuse(&error)
        }
    };
    crate::output::notes::note_set_aside();
    ExitCode::from(process::caught_signal().map_or(status, |signal| 128 + signal as u8))
}
