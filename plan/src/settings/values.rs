//! From what a user has given to what the stages read, for the settings where that takes work.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::sharing::{Readers, Sharing};
use rbuild_model::spec::Toolchain;
use regex::Regex;

use super::{SCHEME_OPTION, group_number, path_variable, xdg};
use crate::naming::Scheme;

#[derive(Debug, Clone)]
pub struct CompilerCache {
    pub program: String,
    pub folder: PathBuf,
}

impl CompilerCache {
    pub(super) fn new(program: Option<String>, prefix: &Path) -> Option<Self> {
        let program = program.filter(|program| !program.is_empty())?;
        let named = path_variable("CCACHE_DIR").filter(|folder| folder.is_absolute());
        Some(Self {
            program,
            folder: named.unwrap_or(prefix.join("compiler-cache")),
        })
    }
}

/// For a list that adds up over the layers, with the strongest one's entries last.
pub fn append<T>(stronger: Option<Vec<T>>, weaker: Option<Vec<T>>) -> Option<Vec<T>> {
    let given = [weaker, stronger].into_iter().flatten();
    given.reduce(|earlier, later| earlier.into_iter().chain(later).collect())
}

pub fn seconds(count: NonZeroU32) -> Duration {
    Duration::from_secs(count.get().into())
}

pub fn prefix(given: Option<PathBuf>) -> Result<PathBuf> {
    given
        .or_else(|| Some(xdg("XDG_DATA_HOME", ".local/share")?.join("rbuild")))
        .ok_or_else(|| Error::request("HOME is not set").help("pass --prefix"))
}

pub fn toolchain(given: Option<String>) -> Result<Option<Toolchain>> {
    Toolchain::parse(given.as_deref().unwrap_or("system")).map_err(Error::request)
}

/// The value that counts for one of EasyBuild's options, which are written as `NAME=VALUE`.
pub fn last_option<'a>(options: &'a [String], name: &str) -> Option<&'a str> {
    options
        .iter()
        .rev()
        .find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
}

pub fn scheme(given: Option<Scheme>, easybuild_options: &[String]) -> Scheme {
    let of_site = last_option(easybuild_options, SCHEME_OPTION).map(|_| Scheme::OfSite);
    given.or(of_site).unwrap_or_default()
}

pub fn servers(given: Option<Vec<String>>) -> Result<Vec<String>> {
    let check = |server: String| match server.trim().split_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
            Ok(server.trim().into())
        }
        _ => Err(
            Error::request(format!("`{server}` in licence-servers is no HOST:PORT"))
                .help("write FlexLM's 27000@host as host:27000"),
        ),
    };
    given.into_iter().flatten().map(check).collect()
}

pub fn text_of(file: Option<PathBuf>) -> Result<String> {
    file.map_or(Ok(String::new()), |file| Ok(Document::read(&file)?.text))
}

/// Each matches the whole name of a licence agreement, in any letter case.
pub fn licence_patterns(given: Option<Vec<String>>) -> Result<Vec<Regex>> {
    let compile = |pattern: String| {
        Regex::new(&format!("(?i)^(?:{})$", pattern.trim())).map_err(|_| {
            Error::request(format!(
                "`{pattern}` in accept-eula-for is no regular expression"
            ))
            .help("write a name such as CUDA, or `.*` for all")
        })
    };
    given.into_iter().flatten().map(compile).collect()
}

pub fn check_patterns(given: Option<Vec<String>>) -> Result<Vec<glob::Pattern>> {
    let compile = |text: String| {
        text.parse()
            .map_err(|cause| Error::request(format!("`{text}` in `skip-checks`: {cause}")))
    };
    given.into_iter().flatten().map(compile).collect()
}

/// A program and its arguments.
pub fn launcher_words(text: String) -> Result<Vec<String>> {
    let words = shlex::split(&text).filter(|words| !words.is_empty());
    words.ok_or_else(|| {
        Error::request(format!(
            "the launcher `{text}` is empty, or has an open quote"
        ))
    })
}

pub fn umask(text: &str) -> Result<u32> {
    let mask = u32::from_str_radix(text.trim(), 8)
        .ok()
        .filter(|mask| mask & !0o077 == 0);
    mask.ok_or_else(|| {
        Error::request(format!("`{text}` is no umask for a tree"))
            .help("give octal digits that leave the owner everything, such as 022, 002 or 027")
    })
}

pub fn sharing(
    group: Option<&str>,
    umask: u32,
    sets_gid: bool,
    is_sticky: bool,
) -> Result<Sharing> {
    let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
    Ok(Sharing {
        group: group.map(group_number).transpose()?,
        umask,
        folder_bits: bit(sets_gid, 0o2000) | bit(is_sticky, 0o1000),
        readers: Readers::UsersOfTree,
    })
}
