//! One benchmark's runs on an installed package.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rbuild_easyblocks::Run;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::{Benchmark, Better, Source};
use rbuild_plan::host::this_machine;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Instructions, Plan, Provided};
use walkdir::WalkDir;

use super::{Measured, Series, Trial, declared, extent};
use crate::process::{self, Limits};
use crate::publish;
use crate::verify::{self, Subject, mpi};

const USUAL_REPEATS: u16 = 5;

/// The whole nodes that a batch job has.
#[derive(Debug, Clone, Copy)]
pub struct Allocation {
    pub nodes: usize,
    pub cores_per_rank: usize,
}

/// A run that fails, or that lacks a figure, leaves its output and no result.
pub fn run(
    plan: &Plan,
    id: ItemId,
    trial: &Trial,
    allocation: Option<Allocation>,
    on_activity: &dyn Fn(&str),
) -> Result<Measured> {
    process::catch_signals()?;
    let receipt = plan.items[id].package.receipt();
    let receipt = receipt.ok_or_else(|| Error::failure("rbuild has not installed it"))?;
    let _held = publish::use_all(plan.tree, &[receipt.spec.module_name()], &|_| Ok(()))?;
    let instructions = &Instructions::new(plan, id, &|at| Provided::actual(plan, at))?;
    let subject = Subject {
        plan,
        id,
        instructions,
        receipt,
        fence: None,
    };
    let available = allocation.map_or(plan.settings.hosts.len().max(1), |given| given.nodes);
    let (nodes, ranks) = extent(plan, id, trial, available);
    if nodes > available {
        return Err(Error::failure(format!("it needs {nodes} nodes"))
            .help("add --job, or name them with --hosts"));
    }
    let result = describe(&subject, trial, nodes, ranks, allocation.is_some());
    let folder = result.new_folder(plan.settings);
    let mut result = result.in_folder(folder);
    plan.tree.sharing.create_folder(&result.folder)?;

    let benchmark = declared(plan, id, &trial.benchmark);
    let repeats = trial
        .repeats
        .or(benchmark.and_then(|benchmark| Some(benchmark.repeats?.get())))
        .unwrap_or(USUAL_REPEATS);
    let threads = allocation.map_or((plan.settings.parallel / ranks).max(1), |given| {
        given.cores_per_rank
    });
    for number in 1..=repeats {
        on_activity(&format!(
            "{}: {}, run {number} of {repeats}",
            result.module, trial.benchmark
        ));
        let figures = match benchmark {
            Some(benchmark) => run_declared(&subject, benchmark, &mut result, number, threads)?,
            None => run_kernels(&subject)?,
        };
        for figure in figures {
            match result
                .figures
                .iter_mut()
                .find(|known| known.name == figure.name)
            {
                Some(known) => known.samples.extend(figure.samples),
                None => result.figures.push(figure),
            }
        }
    }
    result.save().map(|()| result)
}

fn describe(
    Subject {
        plan, id, receipt, ..
    }: &Subject,
    trial: &Trial,
    nodes: usize,
    ranks: usize,
    whole_nodes: bool,
) -> Measured {
    let spec = &receipt.spec;
    let commit = spec.sources.iter().find_map(|source| {
        if let Source::Git(git) = source {
            Some(git.commit.to_string())
        } else {
            None
        }
    });
    let toolchain = spec.toolchain.as_ref().map(ToString::to_string);
    let compiler = receipt.inputs.0.get("compiler").cloned();
    let loaded = plan
        .run_closure(*id)
        .into_iter()
        .map(|at| plan.items[at].package.label());
    Measured {
        id: String::new(),
        name: spec.name.to_string(),
        variant: spec.variant_list(),
        module: spec.module_name().to_string(),
        revision: commit.unwrap_or(spec.version.to_string()),
        reference: trial.reference.clone(),
        benchmark: trial.benchmark.clone(),
        host_group: plan.settings.host_group.as_ref().map(ToString::to_string),
        compiler: toolchain.clone().unwrap_or("system".into()),
        figures: Vec::new(),
        at: files::timestamp(),
        inputs: receipt.inputs.hash(),
        compiler_version: compiler.or(toolchain).unwrap_or_default(),
        compile_variables: receipt.compile_variables.clone(),
        options: rbuild_model::spec::late::Bindings::default().value(&spec.options),
        dependencies: loaded.collect(),
        machine: this_machine().clone(),
        nodes,
        ranks,
        whole_nodes,
        profiles: Vec::new(),
        folder: PathBuf::new(),
    }
}

/// Each pattern's bandwidth for the median rank.
fn run_kernels(subject: &Subject) -> Result<Vec<Series>> {
    let only = glob::Pattern::new("*.kernel.*").into_iter().collect();
    let options = mpi::Options {
        only,
        benchmark: Some(Default::default()),
        ..Default::default()
    };
    let climb = subject.climb(&options, &[], &|_| {}, &|_| {})?;
    let (checks, measurements) = climb
        .map(|climb| (climb.checks, climb.measurements))
        .unwrap_or_default();
    verify::verdict(&checks)?;
    if measurements.is_empty() {
        let why = checks
            .into_iter()
            .filter(|check| check.name == "mpi.launch")
            .map(|check| check.detail);
        return Err(Error::failure("the probe measured nothing").details(why));
    }
    let series = measurements.into_iter().map(|found| {
        let name = format!("{} {} {}", found.place, found.kernel, found.name);
        Series::single(&name, "MB/s", Better::Higher, found.median)
    });
    Ok(series.collect())
}

/// By the CTest that belongs to the CMake which configured it.
fn ctest(instructions: &Instructions, label: &str) -> Result<Run> {
    let entries = WalkDir::new(&instructions.folder)
        .max_depth(4)
        .into_iter()
        .flatten();
    let found = entries.filter(|entry| entry.file_name() == "CMakeCache.txt");
    let cache = found.min_by_key(walkdir::DirEntry::depth).ok_or_else(|| {
        Error::failure(format!(
            "{} holds no CMake build",
            instructions.folder.display()
        ))
        .help("add --rebuild, and give it a CMake easyblock")
    })?;
    let text = fs::read_to_string(cache.path()).on("read", cache.path())?;
    let program = text
        .lines()
        .find_map(|line| line.strip_prefix("CMAKE_CTEST_COMMAND:INTERNAL="));
    let folder = files::parent(cache.path()).to_string_lossy();
    let label = format!("^{}$", regex::escape(label));
    let ctest = Run::new("env").args(["-C", &folder, program.unwrap_or("ctest")]);
    Ok(ctest.args(["--verbose", "--no-tests=error", "--label-regex", &label]))
}

fn run_declared(
    subject: &Subject,
    benchmark: &Benchmark,
    result: &mut Measured,
    number: u16,
    threads: usize,
) -> Result<Vec<Series>> {
    let settings = subject.plan.settings;
    let folder = result.folder.join(format!("run-{number}"));
    let run = match (&benchmark.command, &benchmark.ctest_label) {
        (Some(command), _) => Run::shell(subject.instructions.bindings.text(command)),
        (None, label) => ctest(subject.instructions, label.as_deref().unwrap_or_default())?,
    };
    let mut environment = subject.environment_in_job();
    mpi::prepare_for_launch(&mut environment);
    let mut launcher = format!("mpiexec -n {}", result.ranks);
    if !settings.hosts.is_empty() {
        launcher += &format!(" -host {}", settings.hosts.join(","));
    }
    let of_site = settings
        .launcher_for(result.ranks)
        .map(|words| words.join(" "));
    environment.set("BENCH_LAUNCHER", of_site.unwrap_or(launcher));
    environment.set("BENCH_FOLDER", folder.to_string_lossy());
    environment.set("BENCH_NODES", result.nodes.to_string());
    environment.set("BENCH_RANKS", result.ranks.to_string());
    environment.set("BENCH_THREADS", threads.to_string());
    files::create_folder(&folder)?;

    let started = Instant::now();
    let limit = benchmark
        .time_limit
        .map(|seconds| Duration::from_secs(seconds.get().into()));
    let limits = Limits {
        time: limit.map(|limit| (started, limit)),
        ..Limits::default()
    };
    let mut command = environment.command(&run.program);
    let output = verify::capture_within(command.args(&run.args).current_dir(&folder), limits);
    let seconds = started.elapsed().as_secs_f64();
    let log = folder.with_extension("log");
    files::write_atomically(&log, crate::secrets::hide(&output.text).as_bytes())?;
    let failure = |problem: String| {
        Error::failure(problem).details([
            output.last_lines().trim().into(),
            format!("output: {}", log.display()),
        ])
    };
    output
        .ended
        .as_ref()
        .map_err(|how| failure(format!("run {number} {how}")))?;
    result
        .profiles
        .extend(keep_profiles(&folder, benchmark.profile.as_deref())?);

    if benchmark.figures.is_empty() {
        return Ok(vec![Series::single("time", "s", Better::Lower, seconds)]);
    }
    let text = if benchmark.ctest_label.is_some() {
        without_test_numbers(&output.text)
    } else {
        output.text.clone()
    };
    let mut figures = Vec::new();
    for (name, figure) in &benchmark.figures {
        let regex = figure.regex().map_err(Error::request)?;
        let last = regex
            .captures_iter(&text)
            .last()
            .and_then(|found| found.get(1));
        let written = last.map(|found| found.as_str()).ok_or_else(|| {
            failure(format!(
                "run {number} printed nothing that matches the figure `{name}`"
            ))
        })?;
        let value = written
            .trim()
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite());
        let value = value.ok_or_else(|| {
            failure(format!(
                "the figure `{name}` is {written:?}, which is no number"
            ))
        })?;
        figures.push(Series::single(name, &figure.unit, figure.better, value));
    }
    Ok(figures)
}

/// The tests' own lines, which CTest starts with `NUMBER: `.
fn without_test_numbers(output: &str) -> String {
    let of_command = output.lines().filter_map(|line| {
        line.split_once(": ")
            .filter(|(number, _)| number.parse::<u32>().is_ok())
    });
    of_command.map(|(_, line)| format!("{line}\n")).collect()
}

/// Removes all else that the run wrote. The paths start at the folder above.
fn keep_profiles(folder: &Path, pattern: Option<&str>) -> Result<Vec<PathBuf>> {
    let kept = pattern
        .map(|pattern| files::matches(folder, pattern))
        .transpose()?
        .unwrap_or_default();
    for entry in files::entries(folder) {
        if !kept.iter().any(|profile| profile.starts_with(&entry)) {
            files::remove(&entry)?;
        }
    }
    let _ = fs::remove_dir(folder);
    let within = kept
        .iter()
        .filter_map(|profile| profile.strip_prefix(files::parent(folder)).ok());
    Ok(within.map(PathBuf::from).collect())
}
