//! The flags of `rbuild verify`.

use std::path::PathBuf;

use clap::ValueEnum;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_probe::protocol::Vendor;
use rbuild_probe::workload::{Kernel, Selection};
use serde_json::json;

use crate::verify::mpi;

#[derive(Debug, Clone, clap::Args)]
pub struct VerifyArgs {
    /// A module of rbuild's tree, or one on MODULEPATH that loads an MPI
    #[arg(required_unless_present = "mpi", conflicts_with = "mpi")]
    pub module: Option<String>,

    /// The prefix of an MPI, or its mpicc; it is tested in your own environment
    #[arg(long, value_name = "PREFIX")]
    pub mpi: Option<PathBuf>,

    /// The GPU support to test [default: what the MPI has components for]
    #[arg(long, value_enum, ignore_case = true)]
    gpu: Option<GpuChoice>,

    /// Run only these of the probe's checks, such as mpi.bcast or 'gpu.*'
    #[arg(long, value_name = "PATTERN,...", value_delimiter = ',')]
    check: Vec<glob::Pattern>,

    /// How to print the result; csv prints only the benchmark on standard output
    #[arg(
        long,
        value_enum,
        default_value = "text",
        ignore_case = true,
        conflicts_with = "json"
    )]
    pub format: TableFormat,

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
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        help_heading = "Benchmark"
    )]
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
pub enum TableFormat {
    Text,
    Json,
    Csv,
}

impl VerifyArgs {
    /// The flags that have an effect only on an MPI.
    pub const FOR_AN_MPI: &str = "gpu check require-gpu benchmark pattern pattern-gather pattern-scatter kernel count suite threads";

    pub fn options(&self, require_gpu: bool) -> Result<mpi::Options> {
        let names = mpi::check_names();
        if let Some(pattern) = self
            .check
            .iter()
            .find(|pattern| !names.iter().any(|name| pattern.matches(name)))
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
            if items.is_empty() {
                vec![None]
            } else {
                items.iter().map(Some).collect()
            }
        }
        let describes_entries = !self.pattern.is_empty()
            || !self.kernel.is_empty()
            || self.count.is_some()
            || self.pattern_gather.is_some()
            || self.pattern_scatter.is_some();
        let mut entries = Vec::new();
        for kernel in each_or_none(&self.kernel)
            .into_iter()
            .filter(|_| describes_entries)
        {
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
        let selection = Selection {
            entries,
            suites,
            threads: self.threads.map(usize::from),
        };
        // Each rank reads these again; a fault should show before any is started.
        selection
            .each_workload(false, |_| Ok(()))
            .map_err(Error::request)?;
        self.refuse_unused_patterns()?;
        let is_checked = |name: &glob::Pattern| name.as_str().ends_with(".benchmark");
        let is_wanted = self.benchmark
            || self.format == TableFormat::Csv
            || self.threads.is_some()
            || self.check.iter().any(is_checked)
            || !selection.is_standard();
        Ok(is_wanted.then_some(selection))
    }

    fn refuse_unused_patterns(&self) -> Result<()> {
        use Kernel::{Gather, Gs, MultiGather, MultiScatter, Scatter};
        let mut kernels =
            Vec::from_iter(self.kernel.iter().flat_map(|name| name.parse::<Kernel>()));
        if kernels.is_empty() {
            kernels.push(Gather);
        }
        let flags: [(&str, bool, &[Kernel]); 3] = [
            (
                "--pattern",
                !self.pattern.is_empty(),
                &[Gather, Scatter, MultiGather, MultiScatter],
            ),
            (
                "--pattern-gather",
                self.pattern_gather.is_some(),
                &[Gs, MultiGather],
            ),
            (
                "--pattern-scatter",
                self.pattern_scatter.is_some(),
                &[Gs, MultiScatter],
            ),
        ];
        for (flag, is_given, users) in flags {
            if is_given && !kernels.iter().any(|kernel| users.contains(kernel)) {
                let users = Vec::from_iter(users.iter().map(Kernel::to_string));
                return Err(Error::request(format!("none of the kernels uses {flag}"))
                    .help(format!("it goes with --kernel {}", users.join(" or "))));
            }
        }
        Ok(())
    }
}
