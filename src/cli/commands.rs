//! The subcommands.

use std::path::PathBuf;

use super::authoring::{ContainerArgs, DevelopArgs, NewArgs};
use crate::report::software;
use clap::{Subcommand, ValueEnum};
use rbuild_model::spec::{FileName, Version};
use std::ffi::OsString;

use super::bench::BenchArgs;
use super::verify::VerifyArgs;
use crate::lifecycle::Selection;
use crate::report;

#[derive(Debug, Clone, Subcommand)]
pub enum Command {
    /// Show what recipes say, with templates and the variant applied
    Show {
        #[arg(value_name = "RECIPE", required = true)]
        recipes: Vec<PathBuf>,
    },
    /// Write a recipe for an archive, a git repository, a folder or a project on PyPI
    New(NewArgs),
    /// Write a recipe for another version, with fresh checksums
    Bump {
        recipe: PathBuf,
        version: Version,
        /// Replace a recipe that is there
        #[arg(short, long)]
        force: bool,
    },
    /// Find what a reviewer would, such as a missing checksum, licence or check
    Lint {
        #[arg(value_name = "RECIPE|FOLDER", required = true)]
        recipes: Vec<PathBuf>,
    },
    /// Save the edits in a build folder as a patch of the recipe
    Patch {
        recipe: PathBuf,
        /// The patch's file name [default: NAME-VERSION-fix-1.patch]
        #[arg(long)]
        name: Option<FileName>,
        /// Also take this new or deleted file, by its path in the sources; may be given again
        #[arg(long, value_name = "FILE")]
        add: Vec<PathBuf>,
    },
    /// Build a checkout and install it; the next run compiles only what has changed
    Develop(DevelopArgs),
    /// Open a shell, or run a command, in a recipe's build environment
    Env {
        recipe: PathBuf,
        /// [default: bash]
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Write an Apptainer definition or a Dockerfile that builds the same stack
    Container(ContainerArgs),
    /// Show all in the tree that uses an install, an external or a library
    Dependents {
        /// A module, or a library's file name such as libssl.so.3
        #[arg(value_name = "MODULE|LIBRARY")]
        subject: String,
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
    /// Show who needs a package, and why the other candidates lost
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
        /// Print the software list for the site's users, with descriptions and load lines
        #[arg(long, value_enum, ignore_case = true)]
        format: Option<ListFormat>,
    },
    /// List the installs that have a newer recipe or a deprecated one, and what loads each
    Outdated,
    /// Remove installs and their modules
    Uninstall {
        /// NAME/VERSION, or a pattern in quotes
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
        /// Pin only what has a recipe, and let each machine bring its own compilers, MPI and GPU toolkit
        #[arg(long)]
        without_externals: bool,
        /// Move the pins of these packages, or of all, to the newest releases that fit
        #[arg(long, value_name = "NAME", num_args = 0.., value_delimiter = ',')]
        update: Option<Vec<String>>,
    },
    /// Make the tree what a stack and its lock say
    Sync {
        #[arg(value_name = "STACK")]
        file: PathBuf,
        /// Also remove what this stack has installed and no longer has
        #[arg(long)]
        prune: bool,
        /// Only show the changes, and exit with 1 if there are any
        #[arg(long)]
        check: bool,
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

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum ListFormat {
    #[value(alias = "markdown")]
    Md,
    Csv,
    Html,
}

impl From<ListFormat> for software::PageFormat {
    fn from(format: ListFormat) -> Self {
        match format {
            ListFormat::Md => Self::Markdown,
            ListFormat::Csv => Self::Csv,
            ListFormat::Html => Self::Html,
        }
    }
}

#[derive(Debug, Clone, clap::Subcommand)]
pub enum JobCommand {
    /// Show the latest job for each package
    Status(JobNames),
    /// Wait for the jobs in the queue and those of the last submission; fail unless all succeed
    Wait(JobNames),
    /// Print a job's log, which holds its build's output
    Log {
        /// A package's name, its module, or a job's number
        #[arg(value_name = "JOB")]
        which: String,
        /// Go on printing until the job ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Cancel jobs, and those that wait for them
    Cancel(JobNames),
    /// Remove the records, logs and copies of the submissions that have ended
    Clean,
    /// What a job's script runs
    #[command(hide = true)]
    Run { record: PathBuf },
}

#[derive(Debug, Clone, clap::Args)]
pub struct JobNames {
    /// Packages' names, their modules, or jobs' numbers [default: all]
    #[arg(value_name = "JOB")]
    pub jobs: Vec<String>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct ConfigArgs {
    /// Print EasyBuild's configuration as a config.toml, from FILE or its usual files, and EASYBUILD_* variables
    #[arg(long, value_name = "FILE", num_args = 0..)]
    pub import_easybuild: Option<Vec<PathBuf>>,

    /// Print a first profile of this cluster, from the host and its scheduler
    #[arg(long, conflicts_with = "import_easybuild")]
    pub draft_profile: bool,

    /// Save the import as your config.toml
    #[arg(long, requires = "import_easybuild")]
    pub write: bool,
}

#[derive(Debug, Clone, clap::Args)]
pub struct CleanArgs {
    /// The folders of failed builds, which is the default
    #[arg(long)]
    builds: bool,
    /// The previous installs that rollback would go back to
    #[arg(long)]
    generations: bool,
    /// Packages that came only as dependencies, and that nothing requested loads any more
    #[arg(long)]
    unused: bool,
    /// The sources that rbuild downloaded
    #[arg(long)]
    downloads: bool,
    /// All of these
    #[arg(long)]
    all: bool,
}

impl CleanArgs {
    pub fn selection(&self) -> Selection {
        let [generations, unused, downloads] =
            [self.generations, self.unused, self.downloads].map(|flag| flag || self.all);
        let builds = self.builds || self.all || !(generations || unused || downloads);
        Selection {
            builds,
            generations,
            unused,
            downloads,
        }
    }
}

#[derive(Debug, Clone, clap::Args)]
pub struct ReportArgs {
    /// Only these and what they need [default: those of the --stack, or else every package]
    #[arg(value_name = "RECIPE")]
    pub recipes: Vec<PathBuf>,

    /// [default: by the ending of --output (.md, .xml, .json, .html), or else markdown]
    #[arg(long, value_enum, ignore_case = true)]
    pub format: Option<report::ReportFormat>,

    /// The file to write [default: print the report]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl ReportArgs {
    pub fn format(&self) -> report::ReportFormat {
        let ending = self
            .output
            .as_deref()
            .and_then(|file| file.extension()?.to_str());
        let by_ending = match &*ending.unwrap_or_default().to_lowercase() {
            "xml" => report::ReportFormat::Junit,
            "json" => report::ReportFormat::Sbom,
            "htm" => report::ReportFormat::Html,
            other => ValueEnum::from_str(other, true).unwrap_or(report::ReportFormat::Markdown),
        };
        self.format.unwrap_or(by_ending)
    }
}

#[derive(Debug, Clone, clap::Subcommand)]
pub enum CacheCommand {
    /// Write a new private key to FILE, and print its public key
    Keygen { file: PathBuf },
    /// Sign installs with all that they load, and put them in a folder
    Push {
        /// Modules or recipes [default: those of the --stack, or else every install]
        #[arg(value_name = "MODULE")]
        modules: Vec<String>,
        /// [default: the first folder in --binary-caches]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
        /// Replace entries that are there
        #[arg(short, long)]
        force: bool,
    },
    /// Install recipes from the caches, and build nothing
    Restore {
        #[arg(value_name = "RECIPE")]
        recipes: Vec<PathBuf>,
        /// A folder or URL, in place of --binary-caches
        #[arg(long, value_name = "CACHE")]
        from: Option<String>,
    },
}
