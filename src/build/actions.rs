//! The one executor of easyblocks' actions.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rbuild_easyblocks::{Action, Requirement, Run, Transfer};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, OnPath, Result, disk_advice};
use rbuild_model::files;
use rbuild_plan::resources::out_of_memory_kills;

use super::confinement::Confinement;
use super::flaky::only_flaky_failures;
use super::log::{self, Log};
use super::slots::Request;
use crate::process::sandbox::Fence;
use crate::process::{self, Limits};

pub const OUT_OF_MEMORY: &str = "after the kernel killed a process for being out of memory";
const CONFINED: &str = "a build can write only to its own folders; if it has to write elsewhere, list that folder in `writable-paths`";
const SHOWN_CAUSES: usize = 6;

pub struct Executor<'a> {
    pub(super) run: &'a super::Run<'a>,
    pub index: usize,
    pub environment: &'a Environment,
    pub log: &'a Log,
    /// When the step started, and how long it may take.
    pub deadline: Option<(Instant, Duration)>,
    /// `None` for the site's own programs.
    pub confinement: Option<&'a Confinement<'a>>,
    pub prefix: &'a Path,
    pub build_folder: &'a Path,
    pub max_jobs: usize,
    /// Whether make has to remove the target of a rule that fails, so that a resume makes it again.
    pub drops_failed_targets: bool,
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
        self.run.observer.command(self.index, &action.to_string());
        let offset = self.log.note(&format!("$ {action}"))?;
        let done = match action {
            Action::Run(run) => return self.run_confined(run, folder, offset, flaky),
            Action::Write { path, text } => files::write_unsynced(&folder.join(path), text),
            Action::Copy { pattern, into } => copy(folder, pattern, &folder.join(into)),
            Action::Link { path, target } => files::link(&folder.join(path), Path::new(target)),
            Action::Require(requirement) => require(requirement, folder),
            Action::Enter(inner) => files::create_folder(&folder.join(inner)),
            Action::Transfer(files) => transfer(files),
            other => Err(Error::failure(format!("this rbuild cannot {other}"))),
        };
        done.map(|()| Vec::new())
    }

    fn run_confined(
        &self,
        run: &Run,
        folder: &Path,
        offset: u64,
        flaky: &[String],
    ) -> Result<Vec<String>> {
        let (tree, is_strict) = (self.run.plan.tree, self.run.plan.settings.sandbox);
        let fence = self.confinement.map(|own| if is_strict { own.strict() } else { own.usual() });
        let ran = self.run(run, folder, offset, flaky, fence.as_ref());
        let is_gone = !files::is_present(self.prefix);
        tree.sharing.create_folder(self.prefix)?;
        // A script that goes on after a failure leaves the prefix gone or empty, and only its log tells.
        let has_mounts = fence.as_ref().is_some_and(|fence| !fence.read_only.is_empty());
        let is_suspect =
            ran.is_err() || is_gone || (has_mounts && !files::has_entries(self.prefix));
        let was_refused =
            || log::lines(&self.log.path, offset).any(|line| self.was_refused_the_prefix(&line));
        let is_narrow = fence.is_some_and(|fence| fence.parent.is_some());
        let wants_parent =
            is_narrow && ((is_gone && ran.is_err()) || (is_suspect && was_refused()));
        let Some(own) = self.confinement.filter(|_| wants_parent) else { return ran };
        process::check_signal()?;
        let offset =
            self.log.note("== it replaces its prefix, and runs again with the right to")?;
        let again = self.run(run, folder, offset, flaky, Some(&own.wider()));
        tree.sharing.create_folder(self.prefix).and(again)
    }

    /// The folder itself, and not a file in it.
    fn was_refused_the_prefix(&self, line: &str) -> bool {
        is_refusal(line)
            && line
                .split(&*self.prefix.to_string_lossy())
                .skip(1)
                .any(|rest| rest.trim_start_matches('/').starts_with(['\'', '"', '’', ':']))
    }

    fn run(
        &self,
        run: &Run,
        folder: &Path,
        offset: u64,
        flaky: &[String],
        fence: Option<&Fence>,
    ) -> Result<Vec<String>> {
        if run.unless_exists.as_ref().is_some_and(|path| folder.join(path).exists()) {
            return Ok(Vec::new());
        }
        let Self { environment, build_folder, max_jobs: most, .. } = *self;
        let request = Request { jobs: run.jobs, most, environment, build_folder };
        let program = self.program(&run.program, folder)?;
        let mut command =
            environment.command(request.stand_in_for(&run.program).unwrap_or(program));
        command
            .args(&run.args)
            .envs(run.env.iter().cloned())
            .envs(
                run.caller_variables
                    .iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .current_dir(folder)
            .env("PWD", folder);
        if self.drops_failed_targets {
            let own = self.environment.0.get("GNUMAKEFLAGS").map_or("", String::as_str);
            command.env("GNUMAKEFLAGS", format!("{own} --eval=.DELETE_ON_ERROR:"));
        }
        let _slots = self.run.jobserver.grant(&mut command, &request)?;
        let input = run.input.as_ref().map(|text| {
            let mut file = tempfile::tempfile()?;
            file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map(|()| Stdio::from(file))
        });
        command.stdin(input.unwrap_or(Ok(Stdio::null())).on("write in", &std::env::temp_dir())?);

        if let Some(fence) = fence {
            // `/dev/stderr` leads to the log.
            fence.enclose(&mut command, &[&self.log.path]).on("confine a command in", folder)?;
        }
        let limits = Limits {
            time: self.deadline,
            silence: None,
            bytes: Some(self.run.plan.settings.log_limit),
        };
        let kills_before = out_of_memory_kills();
        let Err(how) = process::run_on(&mut command, &self.log.file, limits) else {
            let forbidden = run.forbidden_line.as_ref().and_then(|start| {
                log::lines(&self.log.path, offset).find(|line| line.starts_with(start))
            });
            return forbidden.map_or(Ok(Vec::new()), |line| {
                Err(Error::failure(line.trim_end()).details([format!("$ {run}")]))
            });
        };
        process::check_signal()?;
        if !flaky.is_empty()
            && how.is_exit()
            && let Some(tests) = only_flaky_failures(log::lines(&self.log.path, offset), flaky)
        {
            return Ok(tests);
        }
        let program = if run.args.first().is_some_and(|flag| flag == "-c") {
            "its command".into()
        } else {
            format!("`{}`", run.program)
        };
        let error = Error::failure(format!("{program} {how}")).details([format!("$ {run}")]);
        let error = error.details(self.log.excerpt(offset));
        if out_of_memory_kills() > kills_before {
            let message = format!("{}, {OUT_OF_MEMORY}", error.message);
            return Err(
                Error { message, ..error }.help("lower --parallel, or give the job more memory")
            );
        }
        let advice = error.details.iter().find_map(|line| disk_advice(line));
        let advice =
            match fence.is_some() && error.details.iter().skip(1).any(|line| is_refusal(line)) {
                true => Some(CONFINED),
                false => advice,
            };
        Err(Error { help: advice.map(String::from), ..error })
    }

    fn program(&self, name: &str, folder: &Path) -> Result<PathBuf> {
        if name.contains('/') {
            let path = Some(folder.join(name)).filter(|path| path.exists());
            return path
                .ok_or_else(|| Error::failure(format!("{} has no `{name}`", folder.display())));
        }
        self.environment.which(name).ok_or_else(|| {
            Error::failure(format!("there is no `{name}` on the build's PATH"))
                .details([format!(
                    "PATH={}",
                    self.environment.entries("PATH").collect::<Vec<_>>().join(":")
                )])
                .help("install it, add it to [build-dependencies], or extend --system-path")
        })
    }
}

fn is_refusal(line: &str) -> bool {
    let reasons = ["Permission denied", "Read-only file system", "Device or resource busy"];
    line.contains('/') && reasons.iter().any(|own| line.contains(own))
}

fn copy(folder: &Path, pattern: &str, into: &Path) -> Result<()> {
    let matches = files::matches_with_hidden(folder, pattern)?;
    if matches.is_empty() {
        return Err(Error::failure(format!("nothing in {} matches `{pattern}`", folder.display())));
    }
    files::create_folder(into)?;
    matches
        .iter()
        .try_for_each(|from| files::copy(from, &into.join(from.file_name().unwrap_or_default())))
}

fn transfer(wanted: &Transfer) -> Result<()> {
    let Transfer { pattern, within, into, name, follows_links, .. } = wanted;
    let mut found = within.iter().map(|folder| files::matches(Path::new(folder), pattern));
    let found = found.find(|found| !found.as_ref().is_ok_and(Vec::is_empty)).transpose()?;
    let found = found.ok_or_else(|| {
        Error::failure(format!("nothing in {} matches `{pattern}`", within.join(" or ")))
    })?;
    if let (Some(name), [_, _, ..]) = (name, &found[..]) {
        return Err(Error::failure(format!(
            "`{pattern}` matches several files, and only one can become {name}"
        )));
    }
    files::create_folder(Path::new(into))?;
    for from in found {
        // As for Python, `folder/` has no name of its own, so its content is copied.
        let own = if pattern.ends_with('/') {
            None
        } else {
            from.file_name().filter(|_| !pattern.ends_with('.'))
        };
        let to = Path::new(into).join(name.as_ref().map(AsRef::as_ref).or(own).unwrap_or_default());
        files::copy_content(&from.components().collect::<PathBuf>(), &to, *follows_links)?;
    }
    Ok(())
}

fn require(requirement: &Requirement, folder: &Path) -> Result<()> {
    let path = folder.join(&requirement.file);
    if String::from_utf8_lossy(&fs::read(&path).on("read", &path)?).contains(&requirement.text) {
        return Ok(());
    }
    let mut details = vec![format!("{} lacks `{}`", requirement.file, requirement.text)];
    if let Some((file, words)) = &requirement.cause {
        let is_cause = |line: &String| {
            let lowercase = line.to_lowercase();
            (log::is_error(line) || line.contains("WARNING:"))
                && words.iter().any(|word| lowercase.contains(word))
        };
        let mut seen = std::collections::HashSet::new();
        let causes = log::lines(&folder.join(file), 0)
            .filter(is_cause)
            .filter(|line| seen.insert(line.clone()));
        details.push(format!("{} says:", folder.join(file).display()));
        details.extend(causes.take(SHOWN_CAUSES).map(|line| process::quoted(&line)));
    }
    Err(Error::failure(&requirement.problem).details(details))
}
