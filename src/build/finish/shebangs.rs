//! The `#!` lines of an install's scripts.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::Skipped;
use rbuild_plan::plan::Pass;
use walkdir::WalkDir;

/// Kernels before Linux 5.1, as in RHEL 8, read this much of a `#!` line; later ones twice that.
const PORTABLE_SHEBANG: usize = 127;
const LONGEST_SHEBANG: usize = 255;

/// Has the scripts that the recipe lists find their interpreters on `PATH`.
pub fn fix_shebangs(pass: &Pass, prefix: &Path, environment: &Environment) -> Result<()> {
    let is_there =
        |name: &str| environment.which(name).is_some() || prefix.join("bin").join(name).exists();
    let wanted = pass
        .spec
        .build
        .fix_shebangs
        .iter()
        .filter(|_| !pass.skips(Skipped::PostInstall));
    for (interpreter, pattern) in
        wanted.flat_map(|(name, patterns)| patterns.iter().map(move |pattern| (name, pattern)))
    {
        let program = name_on_path(interpreter, is_there).unwrap_or(interpreter.to_string());
        let pattern = pass.bindings.text(pattern);
        let pattern = pattern
            .strip_prefix(&format!("{}/", pass.context.prefix))
            .unwrap_or(&pattern);
        let top = prefix.canonicalize().on("find", prefix)?;
        // A link may lead to a script of another install.
        for script in files::matches(prefix, pattern)?
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| path.is_file() && path.starts_with(&top))
        {
            let bytes = fs::read(&script).on("read", &script)?;
            let Some(text) = str::from_utf8(&bytes)
                .ok()
                .filter(|text| !text.contains('\0'))
            else {
                continue;
            };
            let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
            let body = match first.strip_prefix("#!") {
                None => text,
                Some(line)
                    if ['/', ' ']
                        .iter()
                        .any(|before| line.contains(&format!("{before}{interpreter}"))) =>
                {
                    rest
                }
                Some(_) => continue,
            };
            files::rewrite(
                &script,
                format!("#!/usr/bin/env {program}\n{body}").as_bytes(),
            )?;
        }
    }
    Ok(())
}

/// Has `env` find each interpreter whose path is too long. `edits` are what loading the module does.
pub fn shorten_shebangs<'a>(prefix: &Path, edits: impl Iterator<Item = &'a Edit>) -> Result<()> {
    let on_path = |edit: &'a Edit| match edit {
        Edit::Prepend { name, value } if name == "PATH" => Some(Path::new(value)),
        _ => None,
    };
    let path: Vec<&Path> = edits.filter_map(on_path).collect();
    for entry in WalkDir::new(prefix)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let script = entry.path();
        let line = first_line_of_program(script)?;
        let length = line.len();
        let Some(command) = line
            .strip_prefix(b"#!")
            .filter(|_| length > PORTABLE_SHEBANG)
        else {
            continue;
        };
        let command = String::from_utf8_lossy(command.trim_ascii());
        let (interpreter, argument) = command.split_once([' ', '\t']).unwrap_or((&command, ""));
        let (folder, name) = interpreter.rsplit_once('/').unwrap_or_default();
        if path.contains(&Path::new(folder)) {
            find_with_env(script, &line, name, argument)?;
        } else if length > LONGEST_SHEBANG {
            let inner = script.strip_prefix(prefix).unwrap_or(script).display();
            let error = Error::failure(format!(
                "the #! line of {inner} is too long for Linux, and its interpreter is not on the module's PATH"
            ));
            return Err(error.help(
                "add its folder to PATH under [module.paths], or use a shorter install path",
            ));
        }
    }
    Ok(())
}

/// The interpreter that a `#!` line names, through `env` or not, and the arguments for it.
fn interpreter_of(line: &str) -> Option<(&str, String)> {
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let first = words.next()?;
    let interpreter = match first.ends_with("/env") {
        true => words.find(|word| *word != "-S")?,
        false => first,
    };
    // With other options or variables of `env`, the line is left as it is.
    let is_plain = !interpreter.starts_with('-') && !interpreter.contains('=');
    is_plain.then(|| (interpreter, Vec::from_iter(words).join(" ")))
}

/// Gives each script on the module's `PATH` whose interpreter is missing the one of that name
/// that `loaded` has. Returns those for which there is none.
pub fn mend_shebangs(prefix: &Path, loaded: &Environment) -> Result<Vec<String>> {
    let top = prefix.canonicalize().on("find", prefix)?;
    let folders = loaded.entries("PATH").map(Path::new);
    let programs = folders
        .filter(|folder| folder.starts_with(prefix))
        .flat_map(files::entries)
        .filter_map(|path| path.canonicalize().ok())
        .filter(|path| path.starts_with(&top) && path.is_file());
    let mut stranded = Vec::new();
    for script in BTreeSet::from_iter(programs) {
        let line = first_line_of_program(&script)?;
        let Some((interpreter, arguments)) = str::from_utf8(&line).ok().and_then(interpreter_of)
        else {
            continue;
        };
        let name = interpreter.rsplit('/').next().unwrap_or(interpreter);
        let is_there = match name == interpreter {
            true => loaded.which(name).is_some(),
            false => Path::new(interpreter).is_absolute() && Path::new(interpreter).exists(),
        };
        if is_there {
            continue;
        }
        match name_on_path(name, |name| loaded.which(name).is_some()) {
            Some(found) => find_with_env(&script, &line, &found, &arguments)?,
            None => {
                let inner = script.strip_prefix(&top).unwrap_or(&script);
                stranded.push(format!("{} ({interpreter})", inner.display()));
            }
        }
    }
    Ok(stranded)
}

/// Debian and RHEL have only `python3`.
fn name_on_path(interpreter: &str, is_there: impl Fn(&str) -> bool) -> Option<String> {
    let names = [interpreter.into(), format!("{interpreter}3")];
    names.into_iter().find(|name| is_there(name))
}

/// Without the blanks at its end. Empty for a file that cannot be executed.
fn first_line_of_program(path: &Path) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    if path
        .symlink_metadata()
        .on("read", path)?
        .permissions()
        .mode()
        & 0o111
        != 0
    {
        BufReader::new(File::open(path).on("open", path)?.take(8192))
            .read_until(b'\n', &mut line)
            .on("read", path)?;
    }
    Ok(line.trim_ascii_end().into())
}

/// Replaces the script's first `line`.
fn find_with_env(script: &Path, line: &[u8], interpreter: &str, arguments: &str) -> Result<()> {
    let split = if arguments.is_empty() { "" } else { "-S " };
    let new_line = format!("#!/usr/bin/env {split}{interpreter} {arguments}");
    let text = fs::read(script).on("read", script)?;
    files::rewrite(
        script,
        &[new_line.trim_end().as_bytes(), &text[line.len()..]].concat(),
    )
}
