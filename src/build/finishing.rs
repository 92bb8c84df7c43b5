//! What rbuild does to the files that an install step has left, before it checks them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Edit;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::RECORDS;
use rbuild_model::spec::Skipped;
use rbuild_plan::plan::{Instructions, Pass};
use rbuild_plan::recipe::Recipe;
use walkdir::WalkDir;

use crate::fetch::unpack;
use crate::secrets;

/// Kernels before Linux 5.1, as in RHEL 8, read this much of a `#!` line; later ones twice that.
const PORTABLE_SHEBANG: usize = 127;
const LONGEST_SHEBANG: usize = 255;

/// Returns where the new files are: staged, unless the installer wrote to a prefix that was vacated.
pub fn gather(instructions: &Instructions, is_vacated: bool) -> Result<PathBuf> {
    let prefix = &instructions.prefix;
    let mut files_at = PathBuf::from(instructions.context.staged_prefix());
    if is_vacated && files_at != *prefix && prefix.exists() {
        unpack::merge(&files_at, prefix)?;
        files_at.clone_from(prefix);
    }
    files::grant_owner(&files_at, 0o700)?;
    link_library_folders(&files_at).map(|()| files_at)
}

/// The files that the installer staged for other places than the prefix, by their real paths.
pub fn strays(instructions: &Instructions) -> Vec<PathBuf> {
    let context = &instructions.context;
    let (top, own) = (Path::new(&context.destdir), PathBuf::from(context.staged_prefix()));
    let entries = WalkDir::new(top).sort_by_file_name().into_iter();
    let others = entries.filter_entry(|entry| entry.path() != own).flatten();
    let files = others.filter(|entry| !entry.file_type().is_dir());
    files
        .filter_map(|entry| Some(Path::new("/").join(entry.path().strip_prefix(top).ok()?)))
        .collect()
}

pub fn link_library_folders(files_at: &Path) -> Result<()> {
    for (present, alias) in [("lib", "lib64"), ("lib64", "lib")] {
        if files_at.join(present).is_dir() && !files::is_present(&files_at.join(alias)) {
            files::link(&files_at.join(alias), Path::new(present))?;
        }
    }
    Ok(())
}

/// Has the scripts that the recipe lists find their interpreters on `PATH`.
pub fn fix_shebangs(stage: &Pass, files_at: &Path) -> Result<()> {
    let wanted =
        stage.spec.build.fix_shebangs.iter().filter(|_| !stage.skips(Skipped::PostInstall));
    for (interpreter, pattern) in
        wanted.flat_map(|(name, patterns)| patterns.iter().map(move |pattern| (name, pattern)))
    {
        let pattern = stage.bindings.text(pattern);
        let pattern =
            pattern.strip_prefix(&format!("{}/", stage.context.prefix)).unwrap_or(&pattern);
        let top = files_at.canonicalize().on("find", files_at)?;
        // A link may lead to a script of another install.
        for script in files::matches(files_at, pattern)?
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .filter(|path| path.is_file() && path.starts_with(&top))
        {
            let bytes = fs::read(&script).on("read", &script)?;
            let Some(text) = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) else {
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
            files::rewrite(&script, format!("#!/usr/bin/env {interpreter}\n{body}").as_bytes())?;
        }
    }
    Ok(())
}

/// The recipe and its patches, from which the install can be built again.
pub fn add_records(instructions: &Instructions, recipe: &Recipe, files_at: &Path) -> Result<()> {
    let (records, patches) = (files_at.join(RECORDS), instructions.patch_folder());
    files::remove(&records)?;
    files::create_folder(&records)?;
    if patches.exists() {
        files::copy(&patches, &records)?;
    }
    let copy = records.join(recipe.origin.file_name());
    fs::write(&copy, secrets::hide(&recipe.document.text).as_bytes()).on("write", &copy)
}

/// Has `env` find each interpreter whose path is too long. `edits` are what loading the module does.
pub fn repair_shebangs<'a>(files_at: &Path, edits: impl Iterator<Item = &'a Edit>) -> Result<()> {
    let on_path = |edit: &'a Edit| match edit {
        Edit::Prepend { name, value } if name == "PATH" => Some(Path::new(value)),
        _ => None,
    };
    let path: Vec<&Path> = edits.filter_map(on_path).collect();
    for entry in
        WalkDir::new(files_at).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let (script, permissions) =
            (entry.path(), entry.path().symlink_metadata().on("read", entry.path())?.permissions());
        let mut line = Vec::new();
        if permissions.mode() & 0o111 != 0 {
            BufReader::new(File::open(script).on("open", script)?.take(8192))
                .read_until(b'\n', &mut line)
                .on("read", script)?;
        }
        let length = line.trim_ascii_end().len();
        let Some(command) = line.strip_prefix(b"#!").filter(|_| length > PORTABLE_SHEBANG) else {
            continue;
        };
        let command = String::from_utf8_lossy(command.trim_ascii());
        let (interpreter, argument) = command.split_once([' ', '\t']).unwrap_or((&command, ""));
        let (folder, name) = interpreter.rsplit_once('/').unwrap_or_default();
        if path.contains(&Path::new(folder)) {
            let split = if argument.is_empty() { "" } else { "-S " };
            let repaired = format!("#!/usr/bin/env {split}{name} {argument}");
            let text = fs::read(script).on("read", script)?;
            files::rewrite(script, &[repaired.trim_end().as_bytes(), &text[length..]].concat())?;
        } else if length > LONGEST_SHEBANG {
            let inner = script.strip_prefix(files_at).unwrap_or(script).display();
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
