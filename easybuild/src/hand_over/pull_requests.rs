//! `from-pr` and `from-commit`: EasyBuild gets the files, and they then are recipes like any other.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_plan::settings::Settings;

use super::command;
use crate::options;

/// The folder with those easyconfigs and their patches. It is on the source path, for offline runs.
pub fn fetch_proposed(settings: &Settings) -> Result<Option<PathBuf>> {
    let named = |name| Some((name, options::values(settings, name).last()?));
    let Some((name, value)) = options::PROPOSALS.into_iter().find_map(named) else {
        return Ok(None);
    };
    let flag = format!("--{name}={value}");
    let top = settings.source_cache.join("easyconfigs");
    let folder = top.join(format!(
        "{name}-{}",
        value.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
    ));
    if settings.offline {
        let absent = || {
            Error::request(format!("the files of {flag} are not in {}", top.display()))
                .help("run once without --offline")
        };
        return folder.is_dir().then_some(Some(folder)).ok_or_else(absent);
    } else if !settings.hand_over {
        return Err(Error::request(format!(
            "{flag} needs EasyBuild, and `hand-over` is off"
        )));
    }
    let program = command::needed_program().map_err(|error| error.about(&flag))?;
    files::create_folder(&top)?;
    let draft = tempfile::TempDir::with_prefix_in(".rbuild-", &top).on("write in", &top)?;
    let mut eb = Command::new(program);
    eb.args(command::usual_flags(settings))
        .args([&flag, "--copy-ec"])
        .arg(draft.path());
    let output = eb.stdin(Stdio::null()).output().on("start", program)?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let lines = said
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(String::from);
        return Err(
            Error::failure(format!("EasyBuild cannot get the files of {flag}")).details(lines),
        );
    }
    settings.sharing.apply_under(draft.path())?;
    files::remove(&folder)?;
    files::rename(&draft.keep(), &folder).map(|()| Some(folder))
}
