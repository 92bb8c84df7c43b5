//! `log`, `shell` and `--dump-env-script`: looking into a build.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Session;
use crate::build::{Log, State};
use crate::environment::Environment;
use crate::error::{Error, OnPath, Result};
use crate::plan::Goal;
use crate::report::{self, json, print, print_aside};
use crate::spec::ModuleName;
use crate::tree::RECORDS;
use crate::{files, process};

impl Session<'_> {
    fn built_or_building(&self, name: &str) -> Result<ModuleName> {
        self.module_named(name, &|module| {
            self.tree.build_folder(module).exists()
                || self.tree.prefix(module).join(RECORDS).exists()
        })?
        .ok_or_else(|| {
            Error::request(format!(
                "{name} has no build and no install in {}",
                self.settings.installpath.display()
            ))
        })
    }

    pub(super) fn log(&self, name: &str, follow: bool) -> Result<u8> {
        let module = self.built_or_building(name)?;
        let unfinished = Log::path_in(&self.tree.build_folder(&module));
        let path = if unfinished.exists() {
            unfinished
        } else {
            self.tree.prefix(&module).join(RECORDS).join("build.log")
        };
        if self.args.wants_json() {
            print(
                serde_json::json!({ "format": crate::report::json::FORMAT, "module": module.to_string(), "log": path.display().to_string() }),
            );
            return Ok(0);
        }
        print_log(&path, follow, || Ok(self.tree.is_locked(&module))).map(|()| 0)
    }

    pub(super) fn dump_environments(&self) -> Result<()> {
        let (plan, mut written) = (self.plan(&self.args.recipes, Goal::Rebuild)?, Vec::new());
        for (index, spec) in plan
            .items
            .iter()
            .enumerate()
            .filter_map(|(at, item)| Some((at, item.spec().filter(|_| item.requested)?)))
        {
            let module = spec.module_name();
            let path = PathBuf::from(format!("{}-{}.env", module.name, module.version));
            if files::is_present(&path) && !self.args.force {
                return Err(Error::request(format!("{} exists", path.display()))
                    .help("--force replaces it"));
            }
            files::write_atomically(
                &PathBuf::from(".").join(&path),
                report::commands::environment_script(&plan, index)?,
            )?;
            print_aside(format!("wrote {}", path.display()));
            written.push(path.display().to_string());
        }
        if self.args.wants_json() {
            print(json!({ "format": json::FORMAT, "scripts": written }));
        }
        Ok(())
    }

    pub(super) fn shell(&self, name: &str) -> Result<u8> {
        let module = self.built_or_building(name)?;
        let none = || {
            Error::request(format!("{module} has no unfinished build"))
                .help("a build's folder is removed once it has succeeded")
        };
        let state = State::read(&self.tree.build_folder(&module))?.ok_or_else(none)?;
        let mut environment = Environment::clean(self.settings);
        environment.0.extend(state.environment);
        environment.0.extend(std::env::var("TERM").map(|term| ("TERM".into(), term)));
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
}

/// With `follow`, goes on for as long as `is_written_to` says.
pub fn print_log(
    path: &Path,
    follow: bool,
    mut is_written_to: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let (mut reader, mut line) = (BufReader::new(File::open(path).on("open", path)?), Vec::new());
    let mut may_grow = follow;
    loop {
        let length = (&mut reader).take(1 << 16).read_until(b'\n', &mut line).on("read", path)?;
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
