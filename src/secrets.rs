//! Keeping credentials out of all that rbuild writes: those in URLs, and those in kept variables.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock};

use memchr::memmem;
use rbuild_model::environment::is_named_like_a_secret;
use rbuild_plan::settings::Settings;
use regex::bytes::Regex;

/// A shorter value would be found in all kinds of text.
const MIN_LENGTH: usize = 4;

static KEPT_VALUES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    /// The user's own terminal, where a harmless query has to stay readable.
    User,
    /// Logs, records and caches, which get no value of any query.
    Anyone,
}

/// From now on, also hides the values of those `keep-env` variables that look like secrets.
pub fn hide_kept_variables(settings: &Settings) {
    let names = settings
        .keep_env
        .iter()
        .filter(|name| is_named_like_a_secret(name));
    let values = names.filter_map(|name| std::env::var(&**name).ok());
    let mut known = KEPT_VALUES.write().unwrap_or_else(PoisonError::into_inner);
    // Logs are read line by line, and output may be JSON.
    for line in values.flat_map(|value| Vec::from_iter(value.lines().map(String::from))) {
        let quoted = serde_json::json!(line).to_string();
        let forms = [quoted[1..quoted.len() - 1].to_owned(), line];
        known.extend(forms.into_iter().filter(|form| form.len() >= MIN_LENGTH));
    }
}

fn find_for(audience: Audience, bytes: &[u8]) -> Vec<Range<usize>> {
    type Compiled = LazyLock<Result<Regex, regex::Error>>;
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

/// Where the secrets in `bytes` are.
pub fn find(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    find_for(Audience::Anyone, bytes).into_iter()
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
