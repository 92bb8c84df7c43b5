//! The actions that rbuild performs itself, with no child process.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::{Action, Requirement, Transfer};
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;

use super::log;
use crate::process;

const SHOWN_CAUSES: usize = 6;

/// Relative paths start at `folder`.
pub fn perform(action: &Action, folder: &Path) -> Result<()> {
    match action {
        Action::Write { path, text } => files::write_unsynced(&folder.join(path), text),
        Action::Copy { pattern, into } => copy(folder, pattern, &folder.join(into)),
        Action::Link { path, target } => files::link(&folder.join(path), Path::new(target)),
        Action::Require(requirement) => require(requirement, folder),
        Action::Enter(inner) => files::create_folder(&folder.join(inner)),
        Action::Transfer(files) => transfer(files),
        other => Err(Error::failure(format!("this rbuild cannot {other}"))),
    }
}

fn copy(folder: &Path, pattern: &str, into: &Path) -> Result<()> {
    let matches = files::matches_with_hidden(folder, pattern)?;
    if matches.is_empty() {
        return Err(Error::failure(format!(
            "nothing in {} matches `{pattern}`",
            folder.display()
        )));
    }
    files::create_folder(into)?;
    matches
        .iter()
        .try_for_each(|from| files::copy(from, &into.join(from.file_name().unwrap_or_default())))
}

fn transfer(wanted: &Transfer) -> Result<()> {
    let Transfer {
        pattern,
        within,
        into,
        name,
        follows_links,
        ..
    } = wanted;
    let mut found = within
        .iter()
        .map(|folder| files::matches(Path::new(folder), pattern));
    let found = found
        .find(|found| !found.as_ref().is_ok_and(Vec::is_empty))
        .transpose()?;
    let found = found.ok_or_else(|| {
        Error::failure(format!(
            "nothing in {} matches `{pattern}`",
            within.join(" or ")
        ))
    })?;
    if let (Some(name), [_, _, ..]) = (name, &found[..]) {
        return Err(Error::failure(format!(
            "`{pattern}` matches several files, and only one can become {name}"
        )));
    }
    files::create_folder(Path::new(into))?;
    for from in found {
        // As for Python, `folder/` has no name of its own, so its content is copied.
        let name_of_source = if pattern.ends_with('/') {
            None
        } else {
            from.file_name().filter(|_| !pattern.ends_with('.'))
        };
        let to = Path::new(into).join(
            name.as_ref()
                .map(AsRef::as_ref)
                .or(name_of_source)
                .unwrap_or_default(),
        );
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
