//! Checking an install: its files and linkage in process, then its commands.

mod audit;
mod elf;
mod view;

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::Path;
use std::time::Duration;

use rbuild_easyblocks::{Check, Evidence, Run};

pub use elf::pin_run_paths;

use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::plan::{Instructions, Plan};
use crate::tree::{CheckResult, CheckStatus, RECORDS, Receipt};
use crate::{files, host, process};
use audit::Audit;
use view::View;

const COMMAND_LIMIT: Duration = Duration::from_secs(300);
/// How much of a command's output is searched.
const MAX_OUTPUT: u64 = 16 << 20;
const SHOWN_LINES: usize = 12;

/// What was seen, for a check that passed or for one that failed.
type Finding = std::result::Result<String, String>;

/// An install under test.
pub struct Subject<'a> {
    pub plan: &'a Plan<'a>,
    pub index: usize,
    pub instructions: &'a Instructions<'a>,
    pub receipt: &'a Receipt,
    /// The prefix, or the folder that will be renamed to it.
    pub files_at: &'a Path,
}

fn result(name: &str, finding: Finding) -> CheckResult {
    let (status, detail) = match finding {
        Ok(detail) => (CheckStatus::Pass, detail),
        Err(detail) => (CheckStatus::Fail, detail),
    };
    CheckResult { name: name.into(), status, detail }
}

/// An error that lists the failed checks, if there are any.
pub fn verdict(checks: &[CheckResult]) -> Result<()> {
    process::check_signal()?;
    let failed: Vec<_> = checks.iter().filter(|check| check.status == CheckStatus::Fail).collect();
    if failed.is_empty() {
        return Ok(());
    }
    let lines = failed
        .iter()
        .map(|check| format!("{}: {}", check.name, check.detail.replace('\n', "\n  ")));
    Err(Error::failure(format!("{} of {} checks failed", failed.len(), checks.len()))
        .details(lines))
}

impl Subject<'_> {
    /// What loading the module gives, and nothing of the caller's.
    fn environment(&self) -> Environment {
        let mut environment = Environment::clean(self.plan.settings);
        environment.apply(
            self.instructions.dependencies.iter().flat_map(|provided| &provided.environment),
        );
        environment.apply(&self.receipt.environment);
        environment
    }

    /// Commands run in the environment that the receipt records, so the module must still give it.
    pub fn module_file(&self) -> CheckResult {
        let path = self.plan.tree.module_file(&self.instructions.module);
        let finding = match fs::read(&path) {
            Ok(text) if files::sha256(&text) == self.receipt.module_sha256 => {
                Ok("as written".into())
            }
            Ok(_) => {
                Err(format!("{} has been changed; --module-only writes it again", path.display()))
            }
            Err(cause) => {
                Err(format!("{}: {cause}; --module-only writes it again", path.display()))
            }
        };
        result("files.module", finding)
    }

    /// The checks that run nothing, and so work on a staged install too.
    pub fn inspect(&self) -> Vec<CheckResult> {
        let view = View::new(&self.instructions.prefix, self.files_at);
        let audit = Audit::run(self, &view, &self.environment());
        let at = |path: &str| view.find(&self.instructions.prefix.join(path));
        let file = |path: &str| {
            at(path).filter(|found| found.is_file()).ok_or(format!("there is no file {path}"))
        };

        let mut results = Vec::new();
        for Check { name, evidence, .. } in self.instructions.checks() {
            let finding = match &evidence {
                Evidence::Command { .. } => continue,
                Evidence::NotEmpty => self.has_files(),
                Evidence::File(path) => file(path).map(|_| "exists".into()),
                Evidence::Folder(path) => match at(path) {
                    Some(folder) if files::has_entries(&folder) => Ok("exists".into()),
                    _ => Err(format!("the folder {path} is missing or empty")),
                },
                Evidence::Text { file: path, text } => {
                    file(path).and_then(|found| match fs::read(found) {
                        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(text) => {
                            Ok(format!("{path} has `{text}`"))
                        }
                        Ok(_) => Err(format!("{path} lacks `{text}`")),
                        Err(cause) => Err(format!("{path}: {cause}")),
                    })
                }
                Evidence::Needs { file: path, library } => file(path).and_then(|found| {
                    let needed =
                        elf::read(&found).ok().flatten().map(|elf| elf.needed).unwrap_or_default();
                    let named = needed.iter().find(|name| name.starts_with(library));
                    named
                        .map(|name| format!("{path} needs {name}"))
                        .ok_or(format!("{path} does not need {library}"))
                }),
                Evidence::Bound => audit.bound(),
                other => Err(format!("this rbuild cannot check {other:?}")),
            };
            results.push(result(&name, finding));
        }
        // With no ELF file there is nothing that these two could show.
        if audit.has_subjects() {
            results.extend([
                result("link.needed", audit.needed()),
                result("link.runpath", audit.run_paths()),
            ]);
        }
        results
    }

    fn has_files(&self) -> Finding {
        let entries = walkdir::WalkDir::new(self.files_at).into_iter();
        let mut installed = entries.filter_entry(|entry| entry.file_name() != RECORDS).flatten();
        if installed.any(|entry| entry.file_type().is_file()) {
            return Ok("the install is not empty".into());
        }
        Err("nothing was installed; if the installer cannot use DESTDIR, set `destdir = false` under [build]".into())
    }

    /// The checks that run a command. The install has to be in its prefix.
    pub fn exercise(&self) -> Vec<CheckResult> {
        let environment = self.environment();
        let has_library = |name: &str| {
            let system = host::system_library_folders().iter().map(AsRef::as_ref);
            environment
                .entries("LD_LIBRARY_PATH")
                .map(Path::new)
                .chain(system)
                .any(|dir| dir.join(name).exists())
        };
        let mut results = Vec::new();
        for Check { name, evidence, driver, .. } in self.instructions.checks() {
            let Evidence::Command { shell, prints } = evidence else { continue };
            results.push(match driver.filter(|library| !has_library(library)) {
                Some(library) => {
                    let detail =
                        format!("this host has no {library}, which comes with the GPU driver");
                    CheckResult { name, status: CheckStatus::NotRun, detail }
                }
                None => result(&name, run_command(&shell, &prints, &environment)),
            });
        }
        results
    }
}

fn run_command(shell: &str, prints: &str, environment: &Environment) -> Finding {
    process::check_signal().map_err(|error| error.message)?;
    let no_scratch = |cause| format!("cannot use the temporary folder: {cause}");
    let scratch = tempfile::Builder::new().prefix("rbuild-").tempdir().map_err(no_scratch)?;
    let mut output: File = tempfile::tempfile().map_err(no_scratch)?;
    let run = Run::shell(shell);
    let mut command = environment.command(&run.program);
    command
        .args(&run.args)
        .current_dir(&scratch)
        .env("HOME", scratch.path())
        .env("TMPDIR", scratch.path());
    let ended = process::run(&mut command, &output, Some(COMMAND_LIMIT));

    let mut bytes = Vec::new();
    output
        .rewind()
        .and_then(|()| output.take(MAX_OUTPUT).read_to_end(&mut bytes))
        .map_err(no_scratch)?;
    let text = String::from_utf8_lossy(&bytes);
    match ended {
        Ok(()) if prints.is_empty() => Ok("exited with status 0".into()),
        Ok(()) if text.contains(prints) => Ok(format!("printed `{}`", prints.trim())),
        Ok(()) => Err(format!(
            "`{}` did not print `{}`",
            shell.lines().last().unwrap_or_default(),
            prints.trim()
        )),
        Err(how) => {
            let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            let last = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
            Err(last
                .iter()
                .fold(how.to_string(), |all, line| format!("{all}\n{}", process::quoted(line))))
        }
    }
}
