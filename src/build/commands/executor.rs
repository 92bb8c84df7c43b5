//! The one executor of easyblocks' actions.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rbuild_easyblocks::{Action, Run};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Cause, Error, OnPath, Result};
use rbuild_model::files;
use rbuild_plan::resources::out_of_memory_kills;

use super::flaky::only_flaky_failures;
use super::shell::Deadline;
use super::slots::Request;
use super::{Confinement, Log, file_actions, log};
use crate::build::work::Work;
use crate::process::sandbox::Fence;
use crate::process::{self, Failure, Limits};

const CONFINED: &str = "a build can write only to its own folders; if it has to write elsewhere, list that folder in `writable-paths`";
const OFFLINE: &str = "an offline build has no network; make what it downloads a source of the recipe, or list a licence server in `licence-servers`";

pub struct Executor<'a> {
    pub work: &'a Work<'a>,
    pub environment: &'a Environment,
    /// These fill the gaps in `environment`.
    pub unrecorded: &'a Environment,
    pub log: &'a Log,
    pub deadline: Deadline,
    /// `None` for the site's own programs.
    pub confinement: Option<&'a Confinement<'a>>,
    /// A folder that the commands may write to, besides those of their confinement.
    pub also_writable: Option<&'a PathBuf>,
    pub max_jobs: usize,
    /// Whether make has to remove the target of a rule that fails, so that a resume makes it again.
    pub drops_failed_targets: bool,
}

/// One try at a command.
#[derive(Clone, Copy)]
struct Call<'a> {
    run: &'a Run,
    folder: &'a Path,
    /// Where its output starts in the log.
    offset: u64,
    /// The tests that may fail.
    flaky: &'a [String],
}

impl Executor<'_> {
    pub fn perform(&self, action: &Action, folder: &Path) -> Result<()> {
        self.perform_tolerating(action, folder, &[]).map(drop)
    }

    /// A command in which only `flaky` tests fail counts as a success. Returns those tests.
    pub fn perform_tolerating(
        &self,
        action: &Action,
        folder: &Path,
        flaky: &[String],
    ) -> Result<Vec<String>> {
        process::check_signal()?;
        self.work
            .run
            .observer
            .command(self.work.id, &action.to_string());
        let offset = self.log.note(&format!("$ {action}"))?;
        match action {
            Action::Run(run) => self.run_confined(Call {
                run,
                folder,
                offset,
                flaky,
            }),
            other => file_actions::perform(other, folder).map(|()| Vec::new()),
        }
    }

    /// Some installers remove their prefix in order to make it again. They get a second try, with
    /// the right to do that.
    fn run_confined(&self, call: Call) -> Result<Vec<String>> {
        let plan = self.work.plan;
        let prefix = &self.work.instructions.prefix;
        let fence = self
            .confinement
            .map(|confinement| match plan.settings.sandbox {
                true => confinement.strict(),
                false => confinement.usual(),
            });
        let result = self.run(call, fence.clone());
        let is_gone = !files::is_present(prefix);
        let make_prefix = || match prefix.is_dir() {
            true => Ok(()),
            false => self.work.instructions.sharing()?.create_folder(prefix),
        };
        make_prefix()?;

        // A script that goes on after a failure leaves the prefix gone or empty, and only its log tells.
        let has_mounts = fence
            .as_ref()
            .is_some_and(|fence| !fence.read_only.is_empty());
        let is_suspect = result.is_err() || is_gone || (has_mounts && !files::has_entries(prefix));
        let was_refused =
            || log::lines(&self.log.path, call.offset).any(|line| is_refusal_of(prefix, &line));
        let is_narrow = fence.is_some_and(|fence| fence.parent.is_some());
        let wants_parent =
            is_narrow && ((is_gone && result.is_err()) || (is_suspect && was_refused()));
        let Some(confinement) = self.confinement.filter(|_| wants_parent) else {
            return result;
        };

        process::check_signal()?;
        let offset = self
            .log
            .note("== it replaces its prefix, and runs again with the right to")?;
        let result = self.run(Call { offset, ..call }, Some(confinement.wider()));
        make_prefix().and(result)
    }

    fn run(&self, call: Call, fence: Option<Fence>) -> Result<Vec<String>> {
        let Call {
            run,
            folder,
            offset,
            flaky,
        } = call;
        if run
            .unless_exists
            .as_ref()
            .is_some_and(|path| folder.join(path).exists())
        {
            return Ok(Vec::new());
        }
        let request = Request {
            jobs: run.jobs,
            most: self.max_jobs,
            environment: self.environment,
            build_folder: &self.work.instructions.folder,
        };
        let mut command = self.command(run, folder, &request)?;
        let _slots = self.work.run.jobserver.grant(&mut command, &request)?;
        let mut command = process::without_shell(command);
        command.stdin(input_of(run).on("write in", &std::env::temp_dir())?);
        let is_confined = fence.is_some();
        if let Some((mut fence, confinement)) = fence.zip(self.confinement) {
            confinement.cut_network(run, &mut fence)?;
            fence.writable.extend(
                self.also_writable
                    .and_then(|folder| folder.canonicalize().ok()),
            );
            // `/dev/stderr` leads to the log.
            fence
                .enclose(&mut command, &[&self.log.path])
                .on("confine a command in", folder)?;
        }

        let limits = Limits {
            time: self.deadline,
            silence: None,
            bytes: Some(self.work.plan.settings.log_limit),
        };
        let kills_before = out_of_memory_kills();
        let output = || log::lines(&self.log.path, offset);
        let Err(failure) = process::run_on(&mut command, &self.log.file, limits) else {
            let forbidden = run
                .forbidden_line
                .as_ref()
                .and_then(|start| output().find(|line| line.starts_with(start)));
            return match forbidden {
                Some(line) => Err(Error::failure(line.trim_end()).details([format!("$ {run}")])),
                None => Ok(Vec::new()),
            };
        };
        process::check_signal()?;
        if !flaky.is_empty()
            && matches!(failure, Failure::Status(_))
            && let Some(tests) = only_flaky_failures(output(), flaky)
        {
            return Ok(tests);
        }
        let ran_out_of_memory = out_of_memory_kills() > kills_before;
        Err(self.explain(call, &failure, ran_out_of_memory, is_confined))
    }

    fn command(&self, run: &Run, folder: &Path, request: &Request) -> Result<Command> {
        let program = self.program(&run.program, folder)?;
        let mut command = self
            .environment
            .command(request.stand_in_for(&run.program).unwrap_or(program));
        let unrecorded = self
            .unrecorded
            .0
            .iter()
            .filter(|(name, _)| !self.environment.0.contains_key(*name));
        let of_caller = run
            .caller_variables
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command
            .args(&run.args)
            .envs(unrecorded)
            .envs(run.env.iter().cloned())
            .envs(of_caller);
        command.current_dir(folder).env("PWD", folder);
        if self.drops_failed_targets {
            let flags = self
                .environment
                .0
                .get("GNUMAKEFLAGS")
                .map_or("", String::as_str);
            command.env("GNUMAKEFLAGS", format!("{flags} --eval=.DELETE_ON_ERROR:"));
        }
        Ok(command)
    }

    fn program(&self, name: &str, folder: &Path) -> Result<PathBuf> {
        if name.contains('/') {
            let path = Some(folder.join(name)).filter(|path| path.exists());
            return path
                .ok_or_else(|| Error::failure(format!("{} has no `{name}`", folder.display())));
        }
        self.environment.which(name).ok_or_else(|| {
            let path = Vec::from_iter(self.environment.entries("PATH")).join(":");
            Error::failure(format!("there is no `{name}` on the build's PATH"))
                .details([format!("PATH={path}")])
                .help("install it, add it to [build-dependencies], or extend --system-path")
        })
    }

    fn explain(
        &self,
        call: Call,
        failure: &Failure,
        ran_out_of_memory: bool,
        is_confined: bool,
    ) -> Error {
        let run = call.run;
        let is_shell = run.args.first().is_some_and(|flag| flag == "-c");
        let program = if is_shell {
            "its command".into()
        } else {
            format!("`{}`", run.program)
        };
        let excerpt = self.log.excerpt(call.offset);
        let error = |message: String| {
            Error::failure(message)
                .details([format!("$ {run}")])
                .details(excerpt.clone())
        };

        if ran_out_of_memory {
            let message = format!(
                "{program} {failure}, after the kernel killed a process for being out of memory"
            );
            return error(message).caused_by(Some(Cause::OutOfMemory));
        }
        let blamed = excerpt.iter().find_map(|line| Cause::in_output(line));
        let killed = matches!(failure, Failure::Killed(_)).then_some(Cause::Killed);
        let error = error(format!("{program} {failure}")).caused_by(blamed.or(killed));
        if is_confined && excerpt.iter().any(|line| is_refusal(line)) {
            error.help(CONFINED)
        } else if self.work.plan.settings.offline
            && excerpt.iter().any(|line| is_about_network(line))
        {
            error.help(OFFLINE)
        } else {
            error
        }
    }
}

fn input_of(run: &Run) -> std::io::Result<Stdio> {
    let Some(text) = &run.input else {
        return Ok(Stdio::null());
    };
    let mut file = tempfile::tempfile()?;
    file.write_all(text.as_bytes())?;
    file.rewind().map(|()| file.into())
}

fn is_about_network(line: &str) -> bool {
    let signs = [
        "network is unreachable",
        "connection refused",
        "resolve host",
        "name resolution",
        "connect to",
        "download",
    ];
    signs.iter().any(|sign| line.to_lowercase().contains(sign))
}

fn is_refusal(line: &str) -> bool {
    let reasons = [
        "Permission denied",
        "Read-only file system",
        "Device or resource busy",
    ];
    line.contains('/') && reasons.iter().any(|reason| line.contains(reason))
}

/// Whether the line is about the folder itself, and not about a file in it.
fn is_refusal_of(folder: &Path, line: &str) -> bool {
    let ends_the_path = |rest: &str| {
        rest.trim_start_matches('/')
            .starts_with(['\'', '"', '’', ':'])
    };
    is_refusal(line)
        && line
            .split(&*folder.to_string_lossy())
            .skip(1)
            .any(ends_the_path)
}
