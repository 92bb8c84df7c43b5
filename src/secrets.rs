//! Keeping the credentials in URLs out of all that rbuild writes.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A URL's `user:password`, and the value of a query parameter that is named like a secret.
static SECRETS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r#"(?-u)://([^/\s"'\\]+)@"#,
        r#"(?i-u)[?&][\w.-]*(?:token|key|secret|sig|signature|password|credential|auth)=([^&\s"'\\]+)"#,
    ];
    patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
});

/// Where the secrets in `bytes` are.
pub fn find(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // Most text has no URL, and then the patterns need not even be compiled.
    let patterns = bytes.windows(3).any(|window| window == b"://").then(|| SECRETS.iter());
    let found = patterns.into_iter().flatten().flat_map(|pattern| pattern.captures_iter(bytes));
    // `ssh://git@host` names an account, and holds no secret.
    found
        .filter_map(|captures| captures.get(1))
        .filter(|secret| secret.as_bytes() != b"git")
        .map(|secret| secret.range())
}

/// The text with a star for each byte of a secret.
pub fn hide(text: &str) -> Cow<'_, str> {
    let mut hidden = Cow::Borrowed(text);
    for secret in find(text.as_bytes()) {
        hidden.to_mut().replace_range(secret.clone(), &"*".repeat(secret.len()));
    }
    hidden
}

/// The same for each string in a value.
pub fn hide_in<T: Clone + serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&hide(&serde_json::json!(value).to_string()))
        .unwrap_or_else(|_| value.clone())
}
