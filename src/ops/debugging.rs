//! `log`, `shell` and `--dump-env-script`: looking into a build.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::layout::Record;
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::Goal;
use serde::Serialize;

use super::{Workspace, naming};
use crate::build::{Log, ResumePoint};
use crate::output::{self, Answer, print, print_aside};
use crate::{process, publish};

fn built_or_building(ws: &Workspace, name: &str) -> Result<ModuleName> {
    naming::module_named(ws, name, &|module| {
        ws.tree.build_folder(module).exists() || ws.tree.prefix(module).join(RECORDS).exists()
    })?
    .ok_or_else(|| {
        Error::request(format!(
            "{name} has no build and no install in {}",
            ws.settings.installpath.display()
        ))
    })
}

#[derive(Serialize)]
pub struct LogFile {
    pub module: String,
    pub log: String,
}

impl Answer for LogFile {}

#[derive(Serialize)]
pub struct Scripts {
    scripts: Vec<String>,
}

impl Answer for Scripts {}

/// For people the log itself is printed, as it grows.
pub fn log(ws: &Workspace, name: &str, follow: bool) -> Result<LogFile> {
    let module = built_or_building(ws, name)?;
    let unfinished = Log::path_in(&ws.tree.build_folder(&module));
    let path = if unfinished.exists() {
        unfinished
    } else {
        Record::BuildLog.of(&ws.tree.prefix(&module))
    };
    if !ws.asked.printer.is_json {
        print_log(&path, follow, || Ok(publish::is_locked(&ws.tree, &module)))?;
    }
    Ok(LogFile {
        module: module.to_string(),
        log: path.display().to_string(),
    })
}

pub fn dump_environments(ws: &Workspace) -> Result<Scripts> {
    let plan = ws.plan(Goal::Rebuild)?;
    let mut written = Vec::new();
    for (id, spec) in plan
        .items
        .iter_enumerated()
        .filter_map(|(at, item)| Some((at, item.spec().filter(|_| item.requested)?)))
    {
        let module = spec.module_name();
        let path = PathBuf::from(format!("{}-{}.env", module.name, module.version));
        super::editing::refuse_to_replace(ws, &path)?;
        files::write_atomically(
            &PathBuf::from(".").join(&path),
            output::environment_script(&plan, id)?,
        )?;
        print_aside(format!("wrote {}", path.display()));
        written.push(path.display().to_string());
    }
    Ok(Scripts { scripts: written })
}

/// Returns only if the shell cannot start.
pub fn shell(ws: &Workspace, name: &str) -> Result<u8> {
    let module = built_or_building(ws, name)?;
    let none = || {
        Error::request(format!("{module} has no unfinished build"))
            .help("a build's folder is removed once it has succeeded")
    };
    let state = ResumePoint::read(&ws.tree.build_folder(&module))?.ok_or_else(none)?;
    let mut environment = ws.settings.clean_environment();
    environment.0.extend(state.environment);
    environment
        .0
        .extend(std::env::var("TERM").map(|term| ("TERM".into(), term)));
    environment.set("PS1", format!("({module} {}) \\W \\$ ", state.step));
    print_aside(format!(
        "the {} step of {module}, in {}; `exit` leaves",
        state.step,
        state.folder.display()
    ));
    let failure = environment
        .command("bash")
        .args(["--norc", "--noprofile"])
        .current_dir(&state.folder)
        .exec();
    Err(failure).on("start bash in", &state.folder)
}

/// With `follow`, goes on for as long as `is_written_to` says.
pub fn print_log(
    path: &Path,
    follow: bool,
    mut is_written_to: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let mut reader = BufReader::new(File::open(path).on("open", path)?);
    let mut line = Vec::new();
    let mut may_grow = follow;
    loop {
        let length = (&mut reader)
            .take(1 << 16)
            .read_until(b'\n', &mut line)
            .on("read", path)?;
        if length == 0 && may_grow {
            // One more pass after the writer has gone gets the last lines.
            may_grow = is_written_to()?;
            std::thread::sleep(process::POLL);
        } else if line.ends_with(b"\n")
            || line.len() >= 1 << 16
            || (length == 0 && !line.is_empty())
        {
            print(String::from_utf8_lossy(&std::mem::take(&mut line)).trim_end_matches('\n'));
        } else if length == 0 {
            return Ok(());
        }
    }
}
