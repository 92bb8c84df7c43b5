//! Checking an install: [`crate::build`] does so before it publishes one, and `rbuild verify` later.
//!
//! A [`Subject`] is the install under test. [`Subject::inspect`] runs nothing: it reads the files,
//! their links (`audit`) and their GPU code (`device_code`). [`Subject::exercise`] runs the commands,
//! and [`Subject::climb`] takes an MPI up the ladder in [`mpi`]. `drift` finds what has changed since.

mod audit;
mod command;
pub mod dependents;
mod device_code;
mod drift;
mod loading;
pub mod mpi;

pub use command::capture_within;
pub use device_code::unfit_installs;

use std::fs;
use std::path::Path;

use rbuild_easyblocks::{Check, Evidence, Gpu};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Kind, Result, first_few};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::receipt::{CheckResult, CheckStatus, Receipt};
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Instructions, Plan, Task, vendor_of};
use rbuild_probe::protocol::Vendor;

use crate::elf;
use crate::process::{self, sandbox::Fence};
use audit::Audit;
use command::{Output, capture, capture_by_line};

/// What was seen, for a check that passed or for one that failed.
type Finding = std::result::Result<String, String>;

/// Open MPI 4 and 5 would refuse two ranks in a job of one task.
const ON_ANY_CORES: [(&str, &str); 2] = [
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
];

/// An install under test.
pub struct Subject<'a> {
    pub plan: &'a Plan<'a>,
    pub id: ItemId,
    pub instructions: &'a Instructions<'a>,
    pub receipt: &'a Receipt,
    /// For the commands of a new install.
    pub fence: Option<&'a Fence>,
}

fn result(name: &str, finding: Finding) -> CheckResult {
    let (status, detail) = match finding {
        Ok(detail) => (CheckStatus::Pass, detail),
        Err(detail) => (CheckStatus::Fail, detail),
    };
    CheckResult {
        name: name.into(),
        status,
        detail,
    }
}

fn not_run(name: &str, reason: String) -> CheckResult {
    CheckResult {
        name: name.into(),
        status: CheckStatus::NotRun,
        detail: reason,
    }
}

/// The first few, one on each line.
fn list_faults(faults: &[String]) -> String {
    const SHOWN: usize = 10;
    first_few(faults, SHOWN).join("\n")
}

fn unless_faulty(faults: &[String], summary: String) -> Finding {
    if faults.is_empty() {
        Ok(summary)
    } else {
        Err(list_faults(faults))
    }
}

fn no_driver(library: &str) -> String {
    format!("this host has no {library}, which comes with the GPU driver")
}

fn has_text(file: &Path, name: &str, text: &str) -> Finding {
    let bytes = fs::read(file).map_err(|cause| format!("{name}: {cause}"))?;
    let is_there = String::from_utf8_lossy(&bytes).contains(text);
    if is_there {
        Ok(format!("{name} has `{text}`"))
    } else {
        Err(format!("{name} lacks `{text}`"))
    }
}

/// The checks, with each run of those that did not pass for one reason told once.
pub fn alike(checks: &[CheckResult]) -> impl Iterator<Item = (String, &CheckResult)> {
    let is_same = |a: &CheckResult, b: &CheckResult| {
        a.status != CheckStatus::Pass && a.status == b.status && a.detail == b.detail
    };
    checks.chunk_by(is_same).filter_map(|run| match run {
        [] => None,
        [only] => Some((only.name.clone(), only)),
        [first, rest @ ..] => Some((format!("{} and {} more", first.name, rest.len()), first)),
    })
}

/// An error that lists the failed checks, if there are any.
pub fn verdict(checks: &[CheckResult]) -> Result<()> {
    process::check_signal()?;
    let has_failed = |check: &CheckResult| check.status == CheckStatus::Fail;
    let failures = alike(checks).filter(|(_, check)| has_failed(check));
    let lines =
        failures.map(|(names, check)| format!("{names}: {}", check.detail.replace('\n', "\n  ")));
    let failed = checks.iter().filter(|check| has_failed(check)).count();
    if failed == 0 {
        return Ok(());
    }
    Err(Error::failure(format!("{failed} of {} checks failed", checks.len())).details(lines))
}

/// The compiler decides which of the two gets the libraries, and an install may have both.
fn in_either_library_folder(path: &str) -> impl Iterator<Item = String> {
    let (top, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let other = match top {
        "lib" => Some("lib64"),
        "lib64" => Some("lib"),
        _ => None,
    };
    [
        Some(path.to_owned()),
        other.map(|top| format!("{top}{rest}")),
    ]
    .into_iter()
    .flatten()
}

impl Subject<'_> {
    /// What loading the module gives, and nothing of the caller's.
    pub fn environment(&self) -> Environment {
        self.loaded_over(Environment::default())
    }

    /// The install's environment inside the caller's batch job, whose variables a module may expand.
    pub fn environment_in_job(&self) -> Environment {
        self.loaded_over(mpi::job_variables())
    }

    fn loaded_over(&self, mut environment: Environment) -> Environment {
        environment
            .0
            .extend(self.instructions.settings().clean_environment().0);
        let of_dependencies = self
            .instructions
            .dependencies
            .iter()
            .flat_map(|provided| &provided.environment);
        environment.apply(of_dependencies.chain(&self.receipt.environment));
        environment
    }

    fn prefix(&self) -> &Path {
        &self.instructions.prefix
    }

    /// The libraries of the host that the install links, and that only a bare `*` allows.
    pub fn unnamed_host_libraries(&self) -> Vec<String> {
        Vec::from_iter(Audit::run(self).unnamed_host_libraries().iter().cloned())
    }

    /// The checks that run nothing.
    pub fn inspect(&self) -> Vec<CheckResult> {
        let audit = Audit::run(self);
        let find = |path: &str, fits: fn(&Path) -> bool| {
            let places = in_either_library_folder(path).map(|place| self.prefix().join(place));
            places
                .filter_map(|place| place.canonicalize().ok())
                .find(|found| fits(found))
        };
        let file = |path: &str| find(path, Path::is_file).ok_or(format!("there is no file {path}"));

        let exists = |evidence: &Evidence| match evidence {
            Evidence::File(path) => file(path).map(|_| "exists".into()),
            Evidence::Folder(path) => find(path, files::has_entries)
                .map(|_| "exists".into())
                .ok_or(format!("the folder {path} is missing or empty")),
            Evidence::Match(pattern) => in_either_library_folder(pattern)
                .find(|place| files::matches(self.prefix(), place).is_ok_and(|all| !all.is_empty()))
                .map(|_| "exists".into())
                .ok_or(format!("nothing matches {pattern}")),
            other => Err(format!("this rbuild cannot check {other:?}")),
        };

        let mut results = Vec::new();
        for Check { name, evidence, .. } in self.instructions.checks() {
            let finding = match evidence {
                Evidence::Command { .. } | Evidence::Mpi => continue,
                Evidence::Unavailable(why) => {
                    results.push(not_run(name, why.clone()));
                    continue;
                }
                Evidence::AnyOf(any) => {
                    let faults: Option<Vec<_>> = any.iter().map(|one| exists(one).err()).collect();
                    faults.map_or(Ok("exists".into()), |all| Err(all.join(", and ")))
                }
                Evidence::NotEmpty => self.has_files(),
                Evidence::Text { file: path, text } => {
                    file(path).and_then(|found| has_text(&found, path, text))
                }
                Evidence::Needs {
                    file: path,
                    library,
                } => file(path).and_then(|found| {
                    match elf::needed(&found)
                        .iter()
                        .find(|name| name.starts_with(library))
                    {
                        Some(name) => Ok(format!("{path} needs {name}")),
                        None => Err(format!("{path} does not need {library}")),
                    }
                }),
                Evidence::Bound if !self.is_meant_to_be_bound() => continue,
                Evidence::Bound => audit.bound(),
                Evidence::DeviceCode(path) => {
                    file(path).and_then(|found| device_code::held_by(&found, path))
                }
                Evidence::BringsNoMpi => self.brings_no_mpi(),
                other => exists(other),
            };
            results.push(result(name, finding));
        }
        // With no ELF file there is nothing that these two could show.
        if audit.has_subjects() {
            results.push(match audit.needed() {
                // Vendors ship parts that load only with a program's own library path, or not at all.
                Err(fault) if self.instructions.has_prebuilt_part() => not_run(
                    "link.needed",
                    format!("not judged for prebuilt files: {fault}"),
                ),
                finding => result("link.needed", finding),
            });
            results.push(result("link.runpath", audit.run_paths()));
        }
        results.extend(self.paths_into_build_folder());
        results.extend(self.audit_device_code());
        results
    }

    /// An easyconfig may turn run paths off, and so may the site whose install rbuild has adopted.
    fn is_meant_to_be_bound(&self) -> bool {
        self.instructions.binds() && self.plan.items[self.id].package.adopted().is_none()
    }

    /// Links and `#!` lines that would work during the checks, and never again.
    fn paths_into_build_folder(&self) -> Option<CheckResult> {
        let folder = self
            .instructions
            .folder
            .canonicalize()
            .ok()
            .filter(|_| !self.instructions.spec.keeps_build)?;
        let entries = walkdir::WalkDir::new(self.prefix())
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let faults = Vec::from_iter(entries.filter_map(|entry| {
            let target = match entry.file_type() {
                kind if kind.is_symlink() => entry.path().into(),
                kind if kind.is_file() => dependents::interpreter(entry.path())?,
                _ => return None,
            };
            let real = target
                .canonicalize()
                .ok()
                .filter(|real| real.starts_with(&folder) && !real.starts_with(self.prefix()))?;
            let inner = entry.path().strip_prefix(self.prefix()).ok()?;
            Some(format!(
                "{} needs {}, which is in the build folder",
                inner.display(),
                real.display()
            ))
        }));
        (!faults.is_empty()).then(|| result("files.links", Err(list_faults(&faults))))
    }

    /// By its symbols, because a wheel renames the libraries that it bundles.
    fn brings_no_mpi(&self) -> Finding {
        let mut libraries = elf::files_under(self.prefix()).map(|(path, _)| path);
        match libraries.find(|path| elf::exports(path, "PMPI_Init")) {
            None => Ok("no library in the install is an MPI".into()),
            Some(path) => Err(format!(
                "{} is an MPI of its own; depend on MPI, and list its package under `from-source`",
                path.strip_prefix(self.prefix()).unwrap_or(&path).display()
            )),
        }
    }

    fn has_files(&self) -> Finding {
        let entries = walkdir::WalkDir::new(self.prefix()).into_iter();
        let mut installed = entries
            .filter_entry(|entry| entry.file_name() != RECORDS)
            .flatten();
        if installed.any(|entry| entry.file_type().is_file()) {
            return Ok("the install is not empty".into());
        }
        Err("nothing was installed".into())
    }

    /// A native recipe's commands can also compile a program, and start it on two ranks.
    fn command_environment(&self) -> Environment {
        let mut environment = self.environment();
        if !self.instructions.spec.conventions().checks.get_build_tools {
            return environment;
        }
        let mut defaults = Environment::default();
        defaults.apply(&self.instructions.compiler_commands());
        if self.instructions.context.dependency("MPI").is_some() {
            environment = self.environment_in_job();
            mpi::prepare_for_launch(&mut environment);
            let of_site = self
                .plan
                .settings
                .launcher_for(2)
                .map(|words| words.join(" "));
            defaults.set("MPIRUN", of_site.unwrap_or("mpiexec -n 2".into()));
            ON_ANY_CORES
                .into_iter()
                .for_each(|(name, value)| defaults.set(name, value));
        }
        defaults.0.extend(environment.0);
        let choosers = self
            .instructions
            .compilers_behind_mpi(&defaults, &Default::default());
        defaults.0.extend(choosers);
        defaults
    }

    /// The checks that run a command. `on_check` gets each result as it comes.
    pub fn exercise(&self, on_check: &dyn Fn(&CheckResult)) -> Vec<CheckResult> {
        let checks = self.instructions.checks();
        if !checks
            .iter()
            .any(|check| matches!(check.evidence, Evidence::Command { .. }))
        {
            return Vec::new();
        }
        let mut environment = self.command_environment();
        process::allow_ranks_as_root(&mut environment);
        // A site's launcher may start the ranks on other hosts, which have their own /tmp.
        let is_remote =
            environment.0.contains_key("MPIRUN") && self.plan.settings.launcher_for(2).is_some();
        let shared = Some(&*self.plan.settings.installpath).filter(|tree| {
            is_remote && rustix::fs::access(*tree, rustix::fs::Access::WRITE_OK).is_ok()
        });
        let mut results = Vec::new();
        for Check {
            name,
            evidence,
            driver,
            device,
            ..
        } in checks.iter().cloned()
        {
            let Evidence::Command { shell, prints } = evidence else {
                continue;
            };
            let lacks_driver = driver.filter(|library| environment.find_library(library).is_none());
            let lacks_device = device.and_then(|gpu| rbuild_probe::device::absence(vendor_of(gpu)));
            results.push(
                match lacks_device.or(lacks_driver.as_deref().map(no_driver)) {
                    Some(reason) => not_run(&name, reason),
                    None => result(
                        &name,
                        command::check(
                            &shell,
                            &prints,
                            &environment,
                            shared,
                            self.fence,
                            self.plan.settings.step_timeout,
                        ),
                    ),
                },
            );
            results.last().into_iter().for_each(on_check);
        }
        results
    }

    /// All the checks again, with each of the other dependency sets that the install runs with.
    pub fn check_later_sets(&self, on_check: &dyn Fn(&CheckResult)) -> Vec<CheckResult> {
        let Instructions {
            spec, later_sets, ..
        } = self.instructions;
        let with = |instructions: &Instructions| {
            let subject = Subject {
                instructions,
                ..*self
            };
            let label = instructions.set_label();
            let labelled = |check: &CheckResult| CheckResult {
                name: format!("{}{label}", check.name),
                ..check.clone()
            };
            let tell = |check: &CheckResult| on_check(&labelled(check));
            let inspected = subject.inspect();
            inspected.iter().for_each(tell);
            Vec::from_iter(
                inspected
                    .iter()
                    .chain(&subject.exercise(&tell))
                    .map(labelled),
            )
        };
        // The label is empty for a set that has been uninstalled since.
        let is_there =
            |set: &&Instructions| spec.build.runs_with.is_some() && !set.set_label().is_empty();
        later_sets.iter().filter(is_there).flat_map(with).collect()
    }

    /// The ladder, if the install is an MPI. `audit` holds its other checks.
    pub fn climb(
        &self,
        options: &mpi::Options,
        audit: &[CheckResult],
        on_activity: &dyn Fn(&str),
        on_check: &dyn Fn(&CheckResult),
    ) -> Result<Option<mpi::Climb>> {
        let Instructions {
            prefix,
            module,
            context,
            ..
        } = self.instructions;
        if !self.instructions.is_mpi() {
            return Ok(None);
        }
        let settings = self.plan.settings;
        let task = &self.plan.items[self.id].task;
        let environment = self.environment_in_job();
        let installation = mpi::Installation::find(prefix, &environment);
        let installation = installation.map_err(|error| Error {
            kind: Kind::Failure,
            help: None,
            ..error
        })?;
        let toolkit = |vendor: Vendor| match vendor {
            Vendor::Rocm => Gpu::Rocm.toolkit(context),
            Vendor::Cuda => Gpu::Cuda.toolkit(context),
        };
        // Intel MPI is the same files whichever toolkit is loaded with it.
        let is_claim =
            |vendor: &Vendor| !installation.is_intel || context.has_feature(vendor.feature());
        let gpu = options
            .gpu
            .unwrap_or_else(|| self.instructions.claimed_gpu().filter(is_claim));
        let release = |version: &str| {
            let mut numbers = version.split('.').map(str::parse);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        };
        let libdir = |name| {
            context
                .dependency(name)
                .map(|found| found.libdir.clone().into())
        };
        let installpath = settings.installpath.display().to_string();
        let subject = vec![module.to_string(), "--installpath".into(), installpath];
        let target = &mpi::Target {
            installation,
            environment,
            gpu,
            toolkit: gpu
                .and_then(toolkit)
                .and_then(|found| release(&found.version)),
            ucx: libdir("UCX"),
            ucc: libdir("UCC"),
            defaults: self
                .instructions
                .block
                .run_time_defaults(context)
                .into_iter()
                .collect(),
            repeat: if task.installs() || matches!(task, Task::Accept) {
                mpi::Repeat::Build
            } else {
                mpi::Repeat::Verify(subject)
            },
        };
        // A mere check writes nothing to the tree.
        let shared_cache = (!matches!(task, Task::Check)).then(|| mpi::probes_of_tree(settings));
        let run = mpi::LadderRun {
            target,
            settings,
            options,
            on_activity,
            on_check,
        };
        run.climb(audit, shared_cache.as_deref()).map(Some)
    }
}
