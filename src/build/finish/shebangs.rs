//! The `#!` lines of an install's scripts.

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
        |name: &String| environment.which(name).is_some() || prefix.join("bin").join(name).exists();
    let wanted = pass
        .spec
        .build
        .fix_shebangs
        .iter()
        .filter(|_| !pass.skips(Skipped::PostInstall));
    for (interpreter, pattern) in
        wanted.flat_map(|(name, patterns)| patterns.iter().map(move |pattern| (name, pattern)))
    {
        // Debian and RHEL have only `python3`.
        let names = [interpreter.to_string(), format!("{interpreter}3")];
        let program = names
            .iter()
            .find(|name| is_there(name))
            .unwrap_or(&names[0]);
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
        let permissions = script.symlink_metadata().on("read", script)?.permissions();
        let mut line = Vec::new();
        if permissions.mode() & 0o111 != 0 {
            BufReader::new(File::open(script).on("open", script)?.take(8192))
                .read_until(b'\n', &mut line)
                .on("read", script)?;
        }
        let length = line.trim_ascii_end().len();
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
            let split = if argument.is_empty() { "" } else { "-S " };
            let repaired = format!("#!/usr/bin/env {split}{name} {argument}");
            let text = fs::read(script).on("read", script)?;
            files::rewrite(
                script,
                &[repaired.trim_end().as_bytes(), &text[length..]].concat(),
            )?;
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
