//! The flags. Those that are also settings are in [`Layer`].

use std::path::PathBuf;

use crate::ops::Extent;
use clap::Parser;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::spec::{Toolchain, VariableName, Version};
use rbuild_plan::plan::Goal;
use rbuild_plan::recipe::{Abilities, Tweak};
use rbuild_plan::settings::{Glob, Layer};

use super::bench::BenchCommand;
use super::commands::Command;
use super::verify::TableFormat;
use crate::build::Switches;
use crate::ops::Invocation;
use crate::output::{PlanView, Printer, Verbosity};

/// Builds HPC software from recipes, installs it as Lmod modules, and checks that it works.
#[derive(Debug, Clone, Parser)]
#[command(
    name = "rbuild",
    version,
    max_term_width = 100,
    args_override_self = true
)]
#[command(override_usage = "rbuild [OPTIONS] RECIPE...\n       rbuild [OPTIONS] COMMAND")]
pub struct Args {
    /// A path, a file name, NAME or NAME@VERSION; it is sought here, on the robot path and built in
    #[arg(value_name = "RECIPE")]
    pub recipes: Vec<PathBuf>,

    #[command(subcommand)]
    pub command: Option<Command>,

    /// Show the plan, and change nothing
    #[arg(
        short = 'D',
        long,
        alias = "dry-run-short",
        global = true,
        help_heading = "Plan only"
    )]
    pub dry_run: bool,

    /// Show the plan with its commands
    #[arg(short = 'x', long, help_heading = "Plan only")]
    pub extended_dry_run: bool,

    /// Show only what is not installed
    #[arg(short = 'M', long, alias = "missing", help_heading = "Plan only")]
    pub missing_modules: bool,

    /// Fail unless all the recipes' modules could be loaded together
    #[arg(long, help_heading = "Plan only")]
    pub check_conflicts: bool,

    /// List the recipes whose file names match a regular expression
    #[arg(
        short = 'S',
        long,
        aliases = ["search-short", "search-filename"],
        value_name = "PATTERN",
        conflicts_with = "recipes",
        help_heading = "Plan only"
    )]
    pub search: Option<String>,

    /// Build this variant of the recipes and of what they need, such as rocm, or several: rocm,cxi
    #[arg(long, global = true, value_name = "NAME", help_heading = "Build")]
    pub variant: Option<String>,

    /// Only get the sources, for a later build with --offline
    #[arg(long, help_heading = "Build")]
    pub fetch: bool,

    /// Build the named recipes again; each old install stays until its new one works
    #[arg(long, help_heading = "Build")]
    pub rebuild: bool,

    /// With --rebuild: also all that uses them; users get the new installs together
    #[arg(long, help_heading = "Build")]
    pub dependents: bool,
    /// With --rebuild: all that is stale, in the recipes' graph or else in the whole tree
    #[arg(long, conflicts_with_all = ["dependents", "easystack"], help_heading = "Build")]
    pub stale: bool,
    /// With --rebuild: do without the flags that the named installs were built with
    #[arg(long, conflicts_with = "stale", help_heading = "Build")]
    pub forget_flags: bool,
    /// Add the missing extensions to a copy of each named install, which then takes its place
    #[arg(short = 'k', long, conflicts_with = "fresh", help_heading = "Build")]
    pub skip: bool,

    /// The same as --rebuild; with --inject-checksums or --dump-env-script, replace what is there
    #[arg(short, long, help_heading = "Build")]
    pub force: bool,

    /// Build the recipes that an easystack file lists
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with = "recipes",
        help_heading = "Build"
    )]
    pub easystack: Option<PathBuf>,

    /// Build this version in place of the recipes' own, without their checksums
    #[arg(long, global = true, value_name = "VERSION", help_heading = "Build")]
    pub try_software_version: Option<Version>,

    /// Build with this toolchain, and move the dependencies that it lacks over too
    #[arg(
        long,
        global = true,
        value_name = "NAME,VERSION",
        help_heading = "Build"
    )]
    pub try_toolchain: Option<String>,

    /// Give the moved easyconfigs the dependencies that go with the new toolchain
    #[arg(
        long,
        global = true,
        requires = "try_toolchain",
        help_heading = "Build"
    )]
    pub try_update_deps: bool,

    /// Give a parameter of the named easyconfigs another value; commas make a list
    #[arg(long, global = true, value_name = "NAME=VALUE", value_parser = amendment, help_heading = "Build")]
    pub try_amend: Vec<(String, String)>,
    /// After a failure, build all that does not depend on it
    #[arg(long, help_heading = "Build")]
    pub keep_going: bool,

    /// Start over where an earlier build could be resumed
    #[arg(long, help_heading = "Build")]
    pub fresh: bool,

    /// Leave out the packages' own tests
    #[arg(long, help_heading = "Build")]
    pub skip_test_step: bool,

    /// Go on when a package's own tests fail, and record that
    #[arg(long, help_heading = "Build")]
    pub ignore_test_failure: bool,

    /// Fetch the recipes' files, and write their SHA-256 sums into them
    #[arg(long, value_name = "sha256", value_parser = ["sha256"], hide_possible_values = true, help_heading = "Recipes")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "sha256")]
    pub inject_checksums: Option<String>,

    /// Write each recipe's build environment to NAME-VERSION.env, for bash to source
    #[arg(long, conflicts_with = "inject_checksums", help_heading = "Recipes")]
    pub dump_env_script: bool,

    /// Install the named recipes as hidden modules
    #[arg(long, help_heading = "Modules")]
    pub hidden: bool,

    /// Make the named recipes' modules the default versions
    #[arg(long, help_heading = "Modules")]
    pub set_default_module: bool,

    /// Build dependencies too, which is the default; PATHS go in front of the robot path
    #[arg(
        short,
        long,
        global = true,
        value_name = "PATHS",
        help_heading = "Build"
    )]
    #[arg(num_args = 0..=1, require_equals = true)]
    pub robot: Option<Option<std::ffi::OsString>>,

    /// Check the named installs, and write their modules again
    #[arg(long, help_heading = "After a build")]
    pub module_only: bool,

    /// Repeat the checks of the named installs and all that they load
    #[arg(long, help_heading = "After a build")]
    pub sanity_check_only: bool,

    /// Fail, instead of reporting not-run, when an MPI's checks cannot run on a GPU
    #[arg(long, global = true, help_heading = "MPI checks")]
    pub require_gpu: bool,

    /// Submit a batch job for each package, to Slurm or Grid Engine
    #[arg(long, global = true, help_heading = "Cluster")]
    pub job: bool,

    /// The profile's host groups to work on [default: with --job or --stack all, otherwise none]
    #[arg(
        long,
        global = true,
        value_name = "PATTERN,...",
        value_delimiter = ',',
        help_heading = "Cluster"
    )]
    pub host_group: Vec<Glob>,

    /// Build a stack file's recipes for each cell of its matrix
    #[arg(long, global = true, value_name = "FILE", help_heading = "Cluster")]
    pub stack: Option<PathBuf>,

    /// Follow the stack's lock file, or fail
    #[arg(long, global = true, help_heading = "Cluster")]
    pub locked: bool,

    /// Print one JSON document on standard output
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,

    /// Show each command and each check
    #[arg(
        short,
        long,
        global = true,
        overrides_with = "quiet",
        help_heading = "Output"
    )]
    pub verbose: bool,

    /// Show only warnings and errors
    #[arg(short, long, global = true, help_heading = "Output")]
    pub quiet: bool,

    #[command(flatten)]
    pub settings: Layer,
}

fn amendment(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("write it like versionsuffix=-test")?;
    let name: VariableName = name
        .trim()
        .parse()
        .map_err(|_| "that is no parameter's name")?;
    Ok((name.to_string(), value.into()))
}

impl Args {
    fn goal(&self) -> Goal {
        // As in EasyBuild, the flag that does the least wins.
        let flags = [
            (
                self.fetch && (self.module_only || self.sanity_check_only),
                Goal::Rebuild,
            ),
            (self.sanity_check_only, Goal::SanityCheckOnly),
            (self.module_only, Goal::ModuleOnly),
            (
                self.rebuild
                    || self.dependents
                    || self.stale
                    || self.skip
                    || self.force
                    || self.dump_env_script,
                Goal::Rebuild,
            ),
        ];
        flags
            .into_iter()
            .find(|(given, _)| *given)
            .map_or(Goal::Install, |(_, goal)| goal)
    }

    fn tweak(&self) -> Result<Tweak> {
        let toolchain = self
            .try_toolchain
            .as_ref()
            .map(|text| Toolchain::parse(&text.replace(',', "/")));
        let toolchain = toolchain
            .transpose()
            .map_err(|problem| Error::request(problem).about("--try-toolchain"))?;
        Ok(Tweak {
            version: self.try_software_version.clone(),
            toolchain,
            amendments: self.try_amend.clone(),
            dependencies: Vec::new(),
        })
    }

    pub fn printer(&self) -> Printer {
        let is_asked = match &self.command {
            Some(Command::Verify(verify)) => verify.format == TableFormat::Json,
            Some(Command::Bench(bench)) => matches!(
                bench.command,
                Some(BenchCommand::List {
                    format: TableFormat::Json
                })
            ),
            _ => false,
        };
        let verbosity = match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        };
        Printer {
            is_json: self.json || is_asked,
            verbosity,
        }
    }

    pub fn invocation(&self, abilities: &'static Abilities) -> Result<Invocation> {
        let variants = self.variant.iter().flat_map(|list| list.split(','));
        let variants =
            variants.map(|name| name.trim().to_lowercase().parse().map_err(Error::request));
        let robot = self.robot.iter().flatten().flat_map(std::env::split_paths);
        let robot = robot.filter(|path| !path.as_os_str().is_empty());
        let switches = Switches {
            keep_going: self.keep_going,
            fetch_only: self.fetch,
            skip_tests: self.skip_test_step,
            ignore_test_failure: self.ignore_test_failure,
            fresh: self.fresh,
            extends_install: self.skip,
        };
        let view = PlanView {
            missing_only: self.missing_modules,
            conflicts_only: self.check_conflicts,
            with_commands: self.extended_dry_run,
            switches,
        };
        Ok(Invocation {
            abilities,
            printer: self.printer(),
            layer: self.settings.clone(),
            develops: false,
            first_robot_paths: robot
                .map(|folder| std::path::absolute(&folder).on("find", &folder))
                .collect::<Result<_>>()?,
            recipes: self.recipes.clone(),
            variants: variants
                .collect::<Result<_>>()
                .map_err(|error| error.about("--variant"))?,
            tweak: self.tweak()?,
            updates_dependencies: self.try_update_deps,
            host_groups: self.host_group.clone(),
            stack: self.stack.clone(),
            locked: self.locked,
            leaving: Default::default(),
            goal: self.goal(),
            extent: match (self.stale, self.dependents) {
                (true, _) => Extent::Stale,
                (_, true) => Extent::Dependents,
                _ => Extent::Named,
            },
            view: (self.dry_run || view.missing_only || view.conflicts_only || view.with_commands)
                .then_some(view),
            dry_run: self.dry_run,
            switches,
            in_jobs: self.job,
            force: self.force,
            forgets_flags: self.forget_flags,
            require_gpu: self.require_gpu,
            hides_requests: self.hidden,
            sets_default_module: self.set_default_module,
        })
    }
}
