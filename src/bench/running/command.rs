//! One run of a benchmark that a recipe declares, and the figures in its output.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rbuild_easyblocks::Run;
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::spec::{Benchmark, Better};
use rbuild_plan::plan::{ItemId, Plan};
use rbuild_plan::settings::Settings;

use super::description::{THREADS_VARIABLE, is_checkout, variables};
use super::installed::Installed;
use super::{Turn, caliper, ctest};
use crate::bench::{Measured, Series, Trial};
use crate::output::print_aside;
use crate::process::Limits;
use crate::verify::{self, mpi};

/// Open MPI 4 and 5 would bind all threads of a rank to one core.
const UNBOUND: [&str; 2] = [
    "OMPI_MCA_hwloc_base_binding_policy",
    "PRTE_MCA_hwloc_default_binding_policy",
];
/// Over ssh, Open MPI gives the ranks only the variables that this names.
const FORWARDED: &str = "OMPI_MCA_mca_base_env_list";

pub struct Command<'a> {
    install: Installed<'a>,
    trial: &'a Trial,
    benchmark: &'a Benchmark,
}

impl<'a> Command<'a> {
    pub fn new(
        plan: &'a Plan,
        id: ItemId,
        trial: &'a Trial,
        benchmark: &'a Benchmark,
    ) -> Result<Self> {
        let install = Installed::new(plan, id)?;
        Ok(Self {
            install,
            trial,
            benchmark,
        })
    }

    /// `None` where the install has none. A folder there is then a failed rebuild's.
    pub fn kept_build_folder(&self) -> Option<&Path> {
        let instructions = &self.install.instructions;
        let is_kept = instructions.spec.keeps_build || is_checkout(instructions.spec);
        is_kept.then_some(&*instructions.folder)
    }

    pub fn run(&self, result: &mut Measured, turn: Turn) -> Result<Vec<Series>> {
        let Self {
            install, benchmark, ..
        } = self;
        let folder = result.folder.join(turn.to_string().replace(' ', "-"));
        files::create_folder(&folder)?;
        let run = match (&benchmark.command, &benchmark.ctest_label) {
            (Some(command), _) => Run::shell(install.instructions.bindings.text(command)),
            (None, label) => ctest::command(
                &install.instructions.folder,
                label.as_deref().unwrap_or_default(),
                &folder,
            )?,
        };
        let mut command = self.environment(result, &folder)?.command(&run.program);

        let started = Instant::now();
        let limit = benchmark
            .time_limit
            .map(|seconds| Duration::from_secs(seconds.get().into()));
        let limits = Limits {
            time: limit.map(|limit| (started, limit)),
            ..Limits::default()
        };
        let output = verify::capture_within(command.args(&run.args).current_dir(&folder), limits);
        let seconds = started.elapsed().as_secs_f64();
        let log = folder.with_extension("log");
        files::write_atomically(&log, crate::secrets::hide(&output.text).as_bytes())?;
        let failure = |problem: String| {
            Error::failure(format!("{turn} {problem}")).details([
                output.last_lines().trim().into(),
                format!("output: {}", log.display()),
            ])
        };
        output
            .ended
            .as_ref()
            .map_err(|how| failure(how.to_string()))?;
        let Turn::Counted(number) = turn else {
            return files::remove(&folder).map(|()| Vec::new());
        };

        let (text, of_tests) = match benchmark.ctest_label {
            Some(_) => (
                ctest::without_test_numbers(&output.text),
                ctest::times(&folder),
            ),
            None => (output.text.clone(), Vec::new()),
        };
        let is_profiled = folder.join(caliper::PROFILE).exists();
        if number == 1 && benchmark.caliper_options().is_some() && !is_profiled {
            let cause = match result.caliper_options() {
                Some(_) => "it has no annotations, or its log has an error of Caliper's",
                None => "its graph has no Caliper",
            };
            print_aside(format!(
                "warning: {} has left no profile: {cause}",
                result.module
            ));
        }
        let patterns = benchmark.profile.as_deref().into_iter();
        let patterns = patterns.chain(result.caliper_options().map(|_| caliper::PROFILE));
        let profiles = keep_profiles(&folder, patterns)?;
        result.profiles.extend(profiles);
        let figures = read_figures(benchmark, &text, seconds).map_err(failure)?;
        Ok([figures, of_tests].concat())
    }

    fn environment(&self, result: &Measured, folder: &Path) -> Result<Environment> {
        let instructions = &self.install.instructions;
        let point = &result.point;
        let mut given = variables(self.trial, self.benchmark, point);
        given
            .values_mut()
            .for_each(|value| *value = instructions.bindings.text(value));
        let mut set = |name: &str, value: String| given.insert(name.into(), value);
        for (name, value) in point.values() {
            set(
                &format!("BENCH_{}", name.to_uppercase().replace('-', "_")),
                value,
            );
        }
        let threads = result
            .conditions
            .as_ref()
            .map_or(1, |conditions| conditions.threads);
        set("BENCH_THREADS", threads.to_string());
        set("BENCH_FOLDER", folder.display().to_string());
        set("BENCH_BUILD", instructions.folder.display().to_string());
        if point.threads.is_some() {
            set(THREADS_VARIABLE, threads.to_string());
        }
        if let Some(options) = result.caliper_options() {
            set("CALI_CONFIG", caliper::configure(result, options, folder)?);
        }

        let settings = instructions.plan.settings;
        let mut environment = Environment::default();
        if settings.launcher.is_none() && point.nodes > 1 && !result.whole_nodes {
            environment.set(FORWARDED, Vec::from_iter(given.keys().cloned()).join(";"));
        }
        if threads > 1 && given.contains_key(THREADS_VARIABLE) {
            UNBOUND
                .iter()
                .for_each(|name| environment.set(name, "none"));
        }
        environment
            .0
            .extend(self.install.subject().environment_in_job().0);
        mpi::prepare_for_launch(&mut environment);
        environment.0.extend(given);
        environment.set("BENCH_LAUNCHER", launcher(settings, result));
        Ok(environment)
    }
}

/// It names only the hosts that the point has, each with its share of the ranks.
fn launcher(settings: &Settings, result: &Measured) -> String {
    let ranks = result.point.ranks;
    if let Some(words) = settings.launcher_on(&result.hosts, ranks) {
        return words.join(" ");
    }
    if settings.hosts.is_empty() {
        return format!("mpiexec -n {ranks}");
    }
    let nodes = result.hosts.len();
    let with_slots =
        |(at, host)| format!("{host}:{}", ranks / nodes + usize::from(at < ranks % nodes));
    let hosts = Vec::from_iter(result.hosts.iter().enumerate().map(with_slots));
    format!("mpiexec -n {ranks} -host {}", hosts.join(","))
}

fn read_figures(
    benchmark: &Benchmark,
    output: &str,
    seconds: f64,
) -> std::result::Result<Vec<Series>, String> {
    if benchmark.figures.is_empty() {
        return Ok(vec![Series::single(
            Benchmark::TIME,
            "s",
            Better::Lower,
            seconds,
        )]);
    }
    let mut figures = Vec::new();
    for (name, figure) in &benchmark.figures {
        let last = figure.regex()?.captures_iter(output).last();
        let written = last
            .and_then(|found| found.get(1))
            .map(|found| found.as_str());
        let written =
            written.ok_or_else(|| format!("printed nothing that matches the figure `{name}`"))?;
        // Fortran writes 1.5D+02.
        let value = written
            .trim()
            .replace(['d', 'D'], "e")
            .parse()
            .ok()
            .filter(|value: &f64| value.is_finite());
        let value = value.ok_or_else(|| {
            format!("says that the figure `{name}` is {written:?}, which is no number")
        })?;
        figures.push(Series {
            pattern: Some(figure.pattern.clone()),
            ..Series::single(name, &figure.unit, figure.better, value)
        });
    }
    Ok(figures)
}

/// Removes all else that the run wrote. The paths start at the folder above.
fn keep_profiles<'a>(
    folder: &Path,
    patterns: impl Iterator<Item = &'a str>,
) -> Result<Vec<PathBuf>> {
    let mut kept = BTreeSet::new();
    for pattern in patterns {
        kept.extend(files::matches(folder, pattern)?);
    }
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
