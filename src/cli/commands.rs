//! The subcommands.

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};

use super::benchmarks::BenchArgs;
use super::caching::CacheCommand;
use super::config::ConfigArgs;
use super::jobs::JobCommand;
use super::lifecycle::CleanArgs;
use super::reporting::ReportArgs;
use super::verify::VerifyArgs;

#[derive(Debug, Clone, Subcommand)]
pub enum Command {
    /// Show what recipes say, with templates and the variant applied
    Show {
        #[arg(value_name = "RECIPE", required = true)]
        recipes: Vec<PathBuf>,
    },
    /// Turn easyconfigs into TOML recipes that give the same specs
    Convert {
        #[arg(value_name = "EASYCONFIG", required = true)]
        recipes: Vec<PathBuf>,
        /// The folder to write the recipes and their patches to [default: print the recipe]
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
        /// Replace recipes that are there
        #[arg(short, long)]
        force: bool,
    },
    /// Count the easyconfigs that load and that can be built, and show what would unlock the most
    Coverage {
        /// [default: the robot path]
        #[arg(value_name = "FOLDER")]
        folders: Vec<PathBuf>,
    },
    /// Show each setting with its origin, import EasyBuild's, or draft a cluster's profile
    Config(ConfigArgs),
    /// Check an installed module, or prove what any MPI can do
    Verify(Box<VerifyArgs>),
    /// Show who needs a package in the graph of some recipes
    Why {
        /// A package's name, a name that it provides, or its module
        name: String,
        #[arg(value_name = "RECIPE", required = true)]
        recipes: Vec<PathBuf>,
    },
    /// Show the dependency graph of some recipes
    Graph {
        #[arg(value_name = "RECIPE", required = true)]
        recipes: Vec<PathBuf>,
        #[arg(long, value_enum, default_value = "text")]
        format: GraphFormat,
        /// Short for --format dot
        #[arg(long, conflicts_with = "format")]
        dot: bool,
    },
    /// List the installs with their size, state and the rung that they reached
    List {
        /// Only modules whose names hold this text
        pattern: Option<String>,
    },
    /// Remove installs and their modules
    Uninstall {
        #[arg(value_name = "MODULE", required = true)]
        modules: Vec<String>,
        /// Also remove the installs that load them
        #[arg(long)]
        dependents: bool,
    },
    /// Go back to the install before the last rebuild, or forward again
    Rollback { module: String },
    /// Remove what interrupted runs have left, and what the flags select
    Clean(CleanArgs),
    /// Print the log of a package's unfinished build, or else of its install
    Log {
        module: String,
        /// Go on printing until the build ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Open a shell in the folder and environment of a build's failed step
    Shell { module: String },
    /// Look at the batch jobs that --job has submitted
    #[command(subcommand)]
    Job(JobCommand),
    /// Pin each recipe, version and checksum of a stack in STACK.lock
    Lock {
        #[arg(value_name = "STACK")]
        file: PathBuf,
    },
    /// Build recipes, run their benchmarks, and compare the results
    Bench(BenchArgs),
    /// Push installs to a binary cache, or restore them from one
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Write a test report, JUnit XML, an SBOM or a web page about what is installed and what failed
    Report(ReportArgs),
    /// Print the JSON Schema of recipes, for editors
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Manual { folder: PathBuf },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GraphFormat {
    Text,
    Dot,
}
