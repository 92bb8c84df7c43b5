//! EasyBuild's options on a command line or in an easystack, as rbuild's flags.

use std::ffi::OsString;
use std::path::Path;

use rustix::fs::{Access, access};

use crate::options::{self, Treatment};

fn kept(name: &str, value: &str) -> String {
    format!("--easybuild-options={}", options::entry(name, value))
}

/// rbuild's own hooks are programs.
fn is_python(hook: &str) -> bool {
    let is_script = || std::fs::read(hook).is_ok_and(|text| text.starts_with(b"#!"));
    hook.ends_with(".py") && (access(Path::new(hook), Access::EXEC_OK).is_err() || !is_script())
}

/// The flags for one option of an easystack's entry. One that rbuild does not know stays, and gets its error.
pub fn of_easystack(name: &str, value: &str) -> Vec<String> {
    let (name, value) = match (name.strip_prefix("disable-"), options::truth(value)) {
        (Some(name), Some(is_on)) => (name, if is_on { "false" } else { "true" }),
        _ => (name, value),
    };
    let dashes = if name.len() == 1 { "-" } else { "--" };
    match (name, options::treatment(name, value), options::truth(value)) {
        ("group", ..) => vec![format!("--licence-group={value}")],
        ("max-parallel", ..) => vec![format!("--parallel={value}")],
        ("hooks", ..) if !is_python(value) => vec![format!("--hooks={value}")],
        ("group-writable-installdir", _, Some(true)) => vec!["--umask=002".into()],
        (_, Treatment::Setting(_), _) => vec![format!("--{name}={value}")],
        (_, Treatment::Needless, _) if options::takes_value(name).is_none() => Vec::new(),
        _ if options::is_known(name) => vec![kept(name, value)],
        _ if value == "true" => vec![format!("{dashes}{name}")],
        _ if value == "false" => Vec::new(),
        _ => vec![format!("--{name}={value}")],
    }
}

/// The command line, with each option that only EasyBuild has put into `--easybuild-options`.
pub fn of_command_line(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words = translated(words);
    // A flag would hide its variable, but these entries add up.
    let first = words
        .iter()
        .take_while(|word| *word != "--")
        .position(|word| word.as_encoded_bytes().starts_with(b"--easybuild-options"));
    if let Some((at, entry)) = first.zip(std::env::var("RBUILD_EASYBUILD_OPTIONS").ok()) {
        words.insert(at, format!("--easybuild-options={entry}").into());
    }
    words
}

fn translated(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words = words.peekable();
    let mut done = Vec::new();
    while let Some(word) = words.next() {
        if word == "--" {
            return done.into_iter().chain([word]).chain(words).collect();
        }
        let flag = word
            .to_str()
            .and_then(|word| word.strip_prefix("--"))
            .unwrap_or_default();
        let (name, mut value) = options::parts(flag);
        let is_apart = options::takes_value(name) == Some(true) && !flag.contains('=');
        let next = words
            .peek()
            .and_then(|next| next.to_str())
            .filter(|_| is_apart)
            .map(String::from);
        value = next.as_deref().unwrap_or(value);
        let is_ours = match name {
            "hooks" => !is_python(value),
            "module-naming-scheme" => {
                !value.ends_with("MNS") && !value.ends_with("Scheme")
                    || matches!(options::treatment(name, value), Treatment::Setting(_))
            }
            _ => options::takes_value(name).is_none() || (is_apart && next.is_none()),
        };
        if is_ours {
            // `--robot PATH` and `--inject-checksums sha256`, whose values may also be left out.
            let is_value = |next: &OsString| match word.to_str() {
                Some("--robot" | "-r") => std::env::split_paths(next).any(|folder| folder.is_dir()),
                Some("--inject-checksums") => next == "sha256",
                _ => false,
            };
            let value = words.next_if(is_value);
            done.push(value.map_or(word.clone(), |value| {
                [word.clone(), value].join("=".as_ref())
            }));
        } else {
            done.push(kept(name, value).into());
            words.next_if(|_| is_apart);
        }
    }
    done
}
