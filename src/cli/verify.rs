//! `rbuild verify`: the checks of an installed module, or the ladder for any MPI.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::ValueEnum;
use rbuild_probe::protocol::Vendor;
use rbuild_probe::workload::Selection;
use serde_json::json;

use super::Session;
use crate::build::{Outcome, Status};
use crate::environment::Environment;
use crate::error::{Error, OnPath, Result};
use crate::plan::{Goal, Plan, Purpose};
use crate::report::{self, Verbosity, print, print_aside};
use crate::solve::{self, Request};
use crate::spec::ModuleName;
use crate::verify::mpi::{self, Climber, Installation, Repeat, Target};
use crate::{host, process, verify};

#[derive(Debug, Clone, clap::Args)]
pub struct VerifyArgs {
    /// A module of rbuild's tree, or one on MODULEPATH that loads an MPI
    #[arg(required_unless_present = "mpi", conflicts_with = "mpi")]
    module: Option<String>,

    /// The prefix of an MPI, or its mpicc; it is tested in your own environment
    #[arg(long, value_name = "PREFIX")]
    mpi: Option<PathBuf>,

    /// The GPU support to test [default: what the MPI has components for]
    #[arg(long, value_enum, ignore_case = true)]
    gpu: Option<GpuChoice>,

    /// Run only these of the probe's checks, such as mpi.bcast or 'gpu.*'
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    check: Vec<glob::Pattern>,

    /// How to print the result; csv prints only the benchmark on standard output
    #[arg(long, value_enum, default_value = "text", ignore_case = true, conflicts_with = "json")]
    pub format: Format,

    /// Time the gather and scatter kernels on a standard set of patterns
    #[arg(long, help_heading = "Benchmark")]
    benchmark: bool,

    /// Time a Spatter pattern, such as UNIFORM:8:4:NR; may be given again
    #[arg(long, help_heading = "Benchmark")]
    pattern: Vec<String>,

    /// The pattern that gs reads through, or the inner one of multigather
    #[arg(long, value_name = "PATTERN", help_heading = "Benchmark")]
    pattern_gather: Option<String>,

    /// The pattern that gs writes through, or the inner one of multiscatter
    #[arg(long, value_name = "PATTERN", help_heading = "Benchmark")]
    pattern_scatter: Option<String>,

    /// The kernels for those patterns [default: gather]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Benchmark")]
    kernel: Vec<String>,

    /// The iterations of each of those patterns [default: 1024]
    #[arg(long, value_name = "N", help_heading = "Benchmark")]
    count: Option<usize>,

    /// Time a Spatter JSON suite, at a path that every host can read; may be given again
    #[arg(long, value_name = "FILE", help_heading = "Benchmark")]
    suite: Vec<PathBuf>,

    /// Threads for each rank's host kernels [default: the ranks of a host share its cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096), help_heading = "Benchmark")]
    threads: Option<u16>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum GpuChoice {
    Rocm,
    Cuda,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
}

impl VerifyArgs {
    fn options(&self, require_gpu: bool) -> Result<mpi::Options> {
        let names = mpi::check_names();
        if let Some(pattern) =
            self.check.iter().find(|pattern| !names.iter().any(|name| pattern.matches(name)))
        {
            let error = Error::request(format!("no check of the probe matches `{pattern}`"));
            let error = error.help(format!("the checks are: {}", names.join(", ")));
            return Err(error.suggest(pattern.as_str(), names.iter().map(String::as_str)));
        }
        let gpu = self.gpu.map(|choice| match choice {
            GpuChoice::Rocm => Some(Vendor::Rocm),
            GpuChoice::Cuda => Some(Vendor::Cuda),
            GpuChoice::None => None,
        });
        Ok(mpi::Options {
            require_gpu,
            gpu,
            only: self.check.clone(),
            benchmark: self.selection()?,
        })
    }

    fn selection(&self) -> Result<Option<Selection>> {
        fn each_or_none(items: &[String]) -> Vec<Option<&String>> {
            if items.is_empty() { vec![None] } else { items.iter().map(Some).collect() }
        }
        let describes_entries = !self.pattern.is_empty()
            || !self.kernel.is_empty()
            || self.count.is_some()
            || self.pattern_gather.is_some()
            || self.pattern_scatter.is_some();
        let mut entries = Vec::new();
        for kernel in each_or_none(&self.kernel).into_iter().filter(|_| describes_entries) {
            entries.extend(each_or_none(&self.pattern).into_iter().map(|pattern| {
                json!({ "kernel": kernel, "pattern": pattern, "count": self.count,
                    "pattern-gather": self.pattern_gather, "pattern-scatter": self.pattern_scatter })
            }));
        }
        let suites = self
            .suite
            .iter()
            .map(|path| std::path::absolute(path).on("find", path))
            .collect::<Result<_>>()?;
        let selection = Selection { entries, suites, threads: self.threads.map(usize::from) };
        // Each rank reads these again; a fault should show before any is started.
        selection.workloads(false).map_err(Error::request)?;
        Ok((self.benchmark || self.format == Format::Csv || !selection.is_standard())
            .then_some(selection))
    }
}

impl Session<'_> {
    pub(super) fn verify(&self, args: &VerifyArgs) -> Result<u8> {
        let options = args.options(self.args.require_gpu)?;
        let module = args.module.as_deref().unwrap_or_default();
        let (label, target) = match &args.mpi {
            Some(place) => {
                let place = std::path::absolute(place).on("find", place)?;
                let label = place.display().to_string();
                (
                    label.clone(),
                    foreign_target(
                        &place,
                        Environment::of_caller(),
                        vec!["--mpi".into(), label],
                        &options,
                    )?,
                )
            }
            None => match self.installed_module(module)? {
                Some(module) => return self.verify_install(module, &options, args.format),
                None => (module.into(), self.site_module(module, &options)?),
            },
        };
        self.verify_foreign(&label, &target, &options, args.format)
    }

    fn verify_install(
        &self,
        module: ModuleName,
        options: &mpi::Options,
        format: Format,
    ) -> Result<u8> {
        let catalog = crate::recipe::Catalog::without_recipes(self.settings, self.easyblocks);
        let solution = solve::solve(
            &[Request::Install(module)],
            &catalog,
            self.settings,
            self.tree,
            solve::Gone::Ignored,
        )?;
        let plan = Plan::new(
            &solution,
            (Goal::SanityCheckOnly, Purpose::Act),
            self.settings,
            self.easyblocks,
            self.tree,
        )?;
        let outcomes = self.execute(&plan, options)?;
        if format == Format::Csv {
            report::benchmark::csv(outcomes.iter().flat_map(|outcome| &outcome.measurements))?;
        } else {
            self.print_outcomes(&plan, &outcomes);
        }
        Ok(exit_code(&outcomes))
    }

    fn site_module(&self, module: &str, options: &mpi::Options) -> Result<Target> {
        let mut declared = self.settings.externals.values();
        let declared = declared.find(|external| external.module.as_deref() == Some(module));
        let before = declared.map_or(&[][..], |external| &external.load_first);
        let edits =
            host::load_site_modules(before, module, &[], self.settings).map_err(|cause| {
                let name = module.split('/').next().and_then(|name| name.parse().ok());
                let known: Vec<String> = name
                    .iter()
                    .flat_map(|name| self.tree.traces(name))
                    .map(|m| m.to_string())
                    .collect();
                let error = Error::request(format!(
                    "{module} is not in {}, and Lmod cannot load it",
                    self.tree.modules().display()
                ));
                error
                    .details(cause.details)
                    .help("check --prefix and MODULEPATH")
                    .suggest(module, known.iter().map(String::as_str))
            })?;
        let mut environment = Environment::clean(self.settings);
        // Only the module's own folders: the system's mpicc is not what the user asked about.
        let mut own = Environment(Default::default());
        [&mut environment, &mut own].into_iter().for_each(|environment| environment.apply(&edits));
        let of_cray = || Some(Path::new(own.0.get("CRAY_MPICH_DIR")?).to_owned());
        let place = of_cray().or_else(|| own.which("mpicc"));
        environment.0.extend(
            declared
                .iter()
                .flat_map(|external| &external.env)
                .map(|(name, value)| (name.to_string(), value.clone())),
        );
        let place = place.ok_or_else(|| {
            Error::request(format!("the module {module} puts no mpicc on PATH"))
                .help("try --mpi PREFIX")
        })?;
        foreign_target(&place, environment, vec![module.into()], options)
    }

    fn verify_foreign(
        &self,
        label: &str,
        target: &Target,
        options: &mpi::Options,
        format: Format,
    ) -> Result<u8> {
        process::catch_signals()?;
        let (started, verbosity) = (Instant::now(), self.args.verbosity());
        let on_activity = |what: &str| {
            if verbosity > Verbosity::Quiet {
                print_aside(format!("{label}: {what}"));
            }
        };
        let mut outcome = Outcome::default();
        outcome.absorb(
            Climber { target, settings: self.settings, options, on_activity: &on_activity }
                .climb(&[], None)?,
        );
        outcome.time = started.elapsed();
        outcome.status =
            verify::verdict(&outcome.checks).map_or_else(Status::Failed, |()| Status::Done);
        if let Status::Failed(error) = &outcome.status {
            print_aside(error.clone().about(label));
        }
        match format {
            _ if self.args.wants_json() => {
                print(report::json::document(vec![report::json::foreign(label, &outcome)]))
            }
            Format::Csv => report::benchmark::csv(&outcome.measurements)?,
            _ if verbosity == Verbosity::Quiet => {}
            _ => report::outcome::print_foreign(label, &outcome, verbosity),
        }
        Ok(exit_code(&[outcome]))
    }
}

fn foreign_target(
    place: &Path,
    environment: Environment,
    subject: Vec<String>,
    options: &mpi::Options,
) -> Result<Target> {
    let installation = Installation::find(place, &environment)?;
    let repeat = Repeat::Verify(subject);
    let mut target = Target {
        installation,
        environment,
        gpu: None,
        toolkit: None,
        ucx: None,
        ucc: None,
        defaults: Default::default(),
        repeat,
    };
    target.gpu = options.gpu.unwrap_or_else(|| mpi::detect_gpu(&target));
    Ok(target)
}

pub(super) fn exit_code(outcomes: &[Outcome]) -> u8 {
    u8::from(outcomes.iter().any(|outcome| matches!(outcome.status, Status::Failed(_))))
}
