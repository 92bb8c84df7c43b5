//! Keeping credentials out of all that rbuild writes: those in URLs, and those in kept variables.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::{LazyLock, PoisonError, RwLock};

use memchr::memmem;
use rbuild_model::environment::{Environment, is_named_like_a_secret};
use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_plan::settings::Settings;
use regex::bytes::Regex;

/// A shorter value would be found in all kinds of text.
const MIN_LENGTH: usize = 4;
/// A shorter one may be a common word.
const MIN_TELLING_LENGTH: usize = 8;
const PIECE_BYTES: u64 = 1 << 20;

static KEPT_VALUES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    /// The user's own terminal, where a harmless query has to stay readable.
    User,
    /// Logs, records and caches, which get no value of any query.
    Anyone,
}

/// What to look for in a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// For logs and records.
    All,
    /// For a package's own files, whose URLs are their own affair.
    KnownValues,
}

/// From now on, also hides the values of those `keep-env` variables that look like secrets, and
/// the passwords in any variable that builds get.
pub fn hide_kept_variables(settings: &Settings) {
    let kept = settings
        .keep_env
        .iter()
        .filter_map(|name| Some((name.to_string(), std::env::var(&**name).ok()?)));
    hide_variables(kept.chain(settings.network_variables()), MIN_LENGTH);
}

/// The same for all of the caller's variables, which another tool gets.
pub fn hide_callers_variables() {
    let mut all = Environment::of_caller().0;
    // Many of these are only named like secrets, such as SSH_AUTH_SOCK and XDG_SESSION_TYPE.
    all.retain(|name, value| !value.starts_with('/') && !name.contains("SESSION"));
    hide_variables(all, MIN_TELLING_LENGTH);
}

fn hide_variables(variables: impl IntoIterator<Item = (String, String)>, min_length: usize) {
    let secret_of = |(name, value): (String, String)| {
        if is_named_like_a_secret(&name) {
            return Some(value);
        }
        let (user_and_password, _) = value.split_once("://")?.1.rsplit_once('@')?;
        Some(user_and_password.split_once(':')?.1.to_owned())
            .filter(|password| password.len() >= MIN_TELLING_LENGTH)
    };
    let mut known = KEPT_VALUES.write().unwrap_or_else(PoisonError::into_inner);
    // Logs are read line by line, and output may be JSON.
    for line in variables
        .into_iter()
        .filter_map(secret_of)
        .flat_map(|value| Vec::from_iter(value.lines().map(String::from)))
    {
        let quoted = serde_json::json!(line).to_string();
        let forms = [quoted[1..quoted.len() - 1].to_owned(), line];
        known.extend(forms.into_iter().filter(|form| form.len() >= min_length));
    }
}

/// The known values that cannot be in a file by chance, as a short word or the path of a key file can.
fn telling_values() -> Vec<String> {
    let known = KEPT_VALUES.read().unwrap_or_else(PoisonError::into_inner);
    let is_telling = |value: &&String| {
        value.len() >= MIN_TELLING_LENGTH && !(value.starts_with('/') && Path::new(value).exists())
    };
    known.iter().filter(is_telling).cloned().collect()
}

pub fn any_are_known() -> bool {
    !telling_values().is_empty()
}

/// Calls `found` with the offset and the length of each secret in a file.
fn search_file(
    file: &File,
    search: Search,
    mut found: impl FnMut(u64, usize) -> io::Result<()>,
) -> io::Result<()> {
    let values = telling_values();
    let mut reader = BufReader::new(file);
    let mut piece = Vec::new();
    let mut offset = 0;
    // Whole lines, so that no secret is cut in two, and a limit for a file that has none.
    while (&mut reader).take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
        (&mut reader)
            .take(PIECE_BYTES)
            .read_until(b'\n', &mut piece)?;
        let of_value = |value: &String| {
            Vec::from_iter(memmem::find_iter(&piece, value).map(|at| at..at + value.len()))
        };
        let places = match search {
            Search::All => find_for(Audience::Anyone, &piece),
            Search::KnownValues => values.iter().flat_map(of_value).collect(),
        };
        places
            .into_iter()
            .try_for_each(|at| found(offset + at.start as u64, at.len()))?;
        offset += piece.len() as u64;
        piece.clear();
    }
    Ok(())
}

pub fn is_in_file(path: &Path, search: Search) -> Result<bool> {
    let mut is_there = false;
    let note = |_, length| {
        is_there |= length > 0;
        Ok(())
    };
    File::open(path)
        .and_then(|file| search_file(&file, search, note))
        .on("read", path)?;
    Ok(is_there)
}

/// Overwrites each secret with stars. The file keeps its permissions, even where they forbid writing.
pub fn hide_in_file(path: &Path, search: Search) -> Result<()> {
    let permissions = path.metadata().on("read", path)?.permissions();
    files::grant_owner(path, 0o200)?;
    let file = File::options()
        .read(true)
        .write(true)
        .open(path)
        .on("write", path)?;
    search_file(&file, search, |offset, length| {
        file.write_all_at(&vec![b'*'; length], offset)
    })
    .on("write", path)?;
    if permissions.mode() & 0o200 == 0 {
        file.set_permissions(permissions).on("change", path)?;
    }
    Ok(())
}

/// Whether all that would be hidden in `text` is stars already.
pub fn was_hidden(text: &str) -> bool {
    let places = find_for(Audience::Anyone, text.as_bytes());
    places.iter().any(|at| !at.is_empty()) && hide(text) == text
}

fn find_for(audience: Audience, bytes: &[u8]) -> Vec<Range<usize>> {
    type Compiled = LazyLock<std::result::Result<Regex, regex::Error>>;
    static URL: Compiled = LazyLock::new(|| {
        Regex::new(r#"(?-u)://(?:([^/\s"'\\]+)@)?[^\s"'\\?:]*(?::[^\s"'\\?/:][^\s"'\\?:]*)*"#)
    });
    static PARAMETER: Compiled =
        LazyLock::new(|| Regex::new(r#"(?-u)^[?&]([^=&\s"'\\]*)(?:=([^&\s"'\\]*))?"#));

    let mut found = Vec::new();
    for value in KEPT_VALUES
        .read()
        .unwrap_or_else(PoisonError::into_inner)
        .iter()
    {
        found.extend(memmem::find_iter(bytes, value).map(|at| at..at + value.len()));
    }
    // Most text has no URL, and then the patterns need not even be compiled.
    let patterns =
        memmem::find(bytes, b"://").and_then(|_| URL.as_ref().ok().zip(PARAMETER.as_ref().ok()));
    let Some((url, parameter)) = patterns else {
        return found;
    };
    for captures in url.captures_iter(bytes) {
        // `ssh://git@host` names an account, and holds no secret.
        found.extend(
            captures
                .get(1)
                .filter(|user| user.as_bytes() != b"git")
                .map(|user| user.range()),
        );
        let mut at = captures.get_match().end();
        while let Some(pair) = parameter.captures(&bytes[at..]) {
            let is_hidden = audience == Audience::Anyone
                || is_named_like_a_secret(&String::from_utf8_lossy(&pair[1]));
            found.extend(
                pair.get(2)
                    .filter(|_| is_hidden)
                    .map(|value| at + value.start()..at + value.end()),
            );
            at += pair.get_match().end();
        }
    }
    found
}

fn hide_from(audience: Audience, text: &str) -> Cow<'_, str> {
    let mut hidden = Cow::Borrowed(text);
    for secret in find_for(audience, text.as_bytes()) {
        hidden
            .to_mut()
            .replace_range(secret.clone(), &"*".repeat(secret.len()));
    }
    hidden
}

/// The text for a file, with a star for each byte of a secret.
pub fn hide(text: &str) -> Cow<'_, str> {
    hide_from(Audience::Anyone, text)
}

pub fn hide_on_terminal(text: &str) -> Cow<'_, str> {
    hide_from(Audience::User, text)
}

/// Hides the secrets in each string of a value.
pub fn hide_in<T: Clone + serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    fn hide_all(value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => *text = hide(text).into(),
            serde_json::Value::Array(items) => items.iter_mut().for_each(hide_all),
            serde_json::Value::Object(table) => table.values_mut().for_each(hide_all),
            _ => {}
        }
    }
    let mut tree = serde_json::json!(value);
    hide_all(&mut tree);
    serde_json::from_value(tree).unwrap_or_else(|_| value.clone())
}
