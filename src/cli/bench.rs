//! The flags of `rbuild bench`.

use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_plan::settings::Glob;

use super::given::{Given, OF_RANKS};
use super::verify::TableFormat;
use crate::bench::Revision;

#[derive(Debug, Clone, clap::Args)]
pub struct BenchArgs {
    #[command(subcommand)]
    pub command: Option<BenchCommand>,

    #[arg(value_name = "RECIPE")]
    pub recipes: Vec<PathBuf>,

    /// Build these commits, tags or branches of the recipes' git source
    #[arg(long, value_name = "REVISION,...", value_delimiter = ',')]
    pub commit: Vec<String>,

    /// Take the commits from this repository, in place of the recipes' sources
    #[arg(long, value_name = "URL", requires = "commit")]
    pub repository: Option<String>,

    /// Measure this checkout, built as by `rbuild develop --source`
    #[arg(long, value_name = "DIR", conflicts_with = "commit")]
    pub source: Option<PathBuf>,

    /// Only the benchmarks with these names
    #[arg(long, global = true, value_name = "PATTERN,...", value_delimiter = ',')]
    pub only: Vec<Glob>,

    /// How often to run each [default: the recipe's, or 5]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub repeats: Option<u16>,

    /// Build the recipes again first
    #[arg(long)]
    pub rebuild: bool,
}

#[derive(Debug, Clone, clap::Subcommand)]
pub enum BenchCommand {
    /// Show the stored results
    List {
        /// csv has a row for each point and figure, and a column for each parameter
        #[arg(
            long,
            value_enum,
            default_value = "text",
            ignore_case = true,
            conflicts_with = "json"
        )]
        format: TableFormat,
    },
    /// Compare two ids, commits, versions, compilers or host groups; fail on what is worse, lost or failed
    Compare {
        base: String,
        new: String,
        /// The least change that counts, in percent
        #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = percentage)]
        threshold: f64,
    },
}

fn percentage(text: &str) -> std::result::Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|value| (0.0..=1000.0).contains(value))
        .ok_or("give a number from 0 to 1000")
}

impl BenchArgs {
    /// Refuses the flags that a run of benchmarks would ignore.
    pub fn check(&self, given: &Given) -> Result<()> {
        let of_runs = "commit repository source only repeats dry-run job stack locked require-gpu";
        let of_builds = "variant robot try-software-version try-toolchain try-update-deps try-amend \
                         rebuild force fresh keep-going skip-test-step ignore-test-failure";
        given.allow_only(&[of_runs, of_builds, OF_RANKS], "bench")?;
        let has = |flag| given.first_of(flag).is_some();
        if has("hosts") && has("job") {
            return Err(Error::request(
                "--hosts does not go with --job, where the scheduler picks them",
            )
            .help("--host-group says what they have to be"));
        }
        if self.source.is_some() && self.recipes.len() != 1 {
            return Err(
                Error::request("--source is the checkout of one recipe").help("name just that one")
            );
        }
        if has("locked") && !has("stack") {
            return Err(Error::request("--locked needs a --stack"));
        }
        Ok(())
    }

    pub fn revisions(&self) -> Vec<Revision> {
        // git runs in another folder.
        let anchored = |path: &String| {
            std::fs::canonicalize(path).map_or(path.clone(), |found| found.display().to_string())
        };
        let repository = self.repository.as_ref().map(anchored);
        let each = self.commit.iter().map(|reference| Revision::Commit {
            reference: reference.clone(),
            repository: repository.clone(),
        });
        if self.source.is_some() {
            vec![Revision::Checkout]
        } else if self.commit.is_empty() {
            vec![Revision::Release]
        } else {
            each.collect()
        }
    }
}
