//! The flags that are on the command line, so that a command can refuse those that it would ignore.

use std::collections::BTreeSet;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, CommandFactory};
use rbuild_model::error::{Error, Result};

use super::args::Args;

const EVERYWHERE: &str = "json verbose quiet host-group";
/// The settings of an MPI's checks. The others describe the site, and so go with every command.
pub const OF_RANKS: &str = "ranks hosts launcher check-timeout skip-checks";

/// By their long names, without the site's settings.
#[derive(Default)]
pub struct Given {
    flags: BTreeSet<String>,
}

pub fn is_among(flag: &str, names: &str) -> bool {
    names.split_whitespace().any(|name| name == flag)
}

impl Given {
    pub fn of(matches: &ArgMatches) -> Self {
        let mut given = Self::default();
        given.add(&Args::command(), matches);
        given
    }

    fn add(&mut self, command: &Command, matches: &ArgMatches) {
        for flag in command.get_arguments() {
            let is_given =
                matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
            if let Some(name) = flag.get_long().filter(|_| is_given) {
                let is_of_site = flag.get_env().is_some() && !is_among(name, OF_RANKS);
                self.flags.extend((!is_of_site).then(|| name.into()));
            }
        }
        if let Some((name, inner)) = matches.subcommand()
            && let Some(subcommand) = command.find_subcommand(name)
        {
            self.add(subcommand, inner);
        }
    }

    /// `names` has spaces between them.
    pub fn first_of(&self, names: &str) -> Option<&str> {
        self.flags
            .iter()
            .map(String::as_str)
            .find(|flag| is_among(flag, names))
    }

    /// Fails for a flag that is in none of the lists.
    pub fn allow_only(&self, lists: &[&str], command: &str) -> Result<()> {
        let is_allowed = |flag: &str| {
            lists
                .iter()
                .chain([&EVERYWHERE])
                .any(|names| is_among(flag, names))
        };
        match self.flags.iter().find(|flag| !is_allowed(flag)) {
            Some(flag) => Err(Error::request(format!(
                "--{flag} would have no effect on `rbuild {command}`"
            ))
            .help("leave it out")),
            None => Ok(()),
        }
    }
}
