//! Strings that end up in paths and commands, each checked once, where it is read.

use super::Toolchain;

/// Gives serde's `try_from = "String"` the type's `FromStr`, and its `into = "String"` the type's
/// `Display`. With `read`, it gives only the first.
#[macro_export]
macro_rules! text_form {
    (read $name:ident) => {
        impl TryFrom<String> for $name {
            type Error = String;
            fn try_from(text: String) -> std::result::Result<Self, String> {
                text.parse()
            }
        }
    };
    ($name:ident) => {
        $crate::text_form!(read $name);

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    };
}

/// Defines a string type that only `$check` lets in.
macro_rules! checked_text {
    ($(#[$meta:meta])* $name:ident, $check:expr) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        pub struct $name(String);

        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                let check: fn(&str) -> Result<String, String> = $check;
                check(text).map(Self)
            }
        }

        $crate::text_form!(read $name);

        impl std::ops::Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<std::path::Path> for $name {
            fn as_ref(&self) -> &std::path::Path {
                self.0.as_ref()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}
pub(super) use checked_text;

/// Four such words make a module's file name, which must stay within 255 bytes.
const MAX_WORD: usize = 60;

pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && is_word_tail(text)
}

fn is_word_tail(text: &str) -> bool {
    text.len() <= MAX_WORD
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
}

pub(super) const WORD_RULE: &str =
    "use up to 60 letters, digits and `-_.+`, starting with a letter or digit";

pub(super) fn accept(text: &str, valid: bool, what: &str, rule: &str) -> Result<String, String> {
    if valid {
        Ok(text.into())
    } else {
        Err(format!("{text:?} is not {what}; {rule}"))
    }
}

fn hexadecimal(text: &str, digits: usize, what: &str) -> Result<String, String> {
    let text = text.trim().to_ascii_lowercase();
    if text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(text);
    }
    accept(
        &text,
        false,
        what,
        &format!("give all {digits} hexadecimal digits"),
    )
}

checked_text!(
    #[derive(PartialOrd, Ord)]
    Name,
    |text| accept(text, is_word(text), "a name", WORD_RULE)
);

checked_text!(
    #[derive(Default)]
    Suffix,
    |text| accept(
        text,
        is_word_tail(text),
        "a suffix",
        "use up to 60 letters, digits and `-_.+`"
    )
);

checked_text!(
    #[derive(PartialOrd, Ord)]
    FileName,
    |text| {
        let valid = !matches!(text, "" | "." | "..") && !text.contains(['/', '\0']);
        accept(text, valid, "a file name", "give a name without folders")
    }
);

checked_text!(
    #[derive(Default)]
    InnerPath,
    |text| {
        let escapes = text.starts_with('/') || text.split('/').any(|part| part == "..");
        let valid = !escapes && !text.contains('\0');
        accept(
            text,
            valid,
            "a path inside its folder",
            "give a relative path without `..`",
        )
    }
);

checked_text!(
    #[derive(PartialOrd, Ord)]
    VariableName,
    |text| {
        let valid = text.starts_with(|c: char| !c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        accept(
            text,
            valid,
            "a variable name",
            "use letters, digits and `_`",
        )
    }
);

checked_text!(Sha256, |text| hexadecimal(text, 64, "a SHA-256 sum"));

checked_text!(Commit, |text| hexadecimal(text, 40, "a commit"));

checked_text!(Url, |text| {
    let rule = "start it with https://, http://, ftp:// or file://";
    accept(
        text.trim(),
        Url::is_readable(text),
        "a URL that rbuild can read",
        rule,
    )
});

impl Url {
    pub fn is_readable(text: &str) -> bool {
        let text = text.trim_start();
        ["https://", "http://", "ftp://", "file://"]
            .iter()
            .any(|scheme| {
                text.get(..scheme.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(scheme))
            })
    }
}

checked_text!(AmdTarget, |text| {
    let text = text.trim().to_lowercase();
    let valid = text
        .strip_prefix("gfx")
        .is_some_and(|rest| is_word(&rest.replace(':', "")));
    accept(
        &text,
        valid,
        "an AMD GPU target",
        "name the architecture, such as gfx90a",
    )
});

checked_text!(CudaTarget, |text| {
    let text = text.trim();
    let digits = |part: &str| part.parse::<u8>().is_ok();
    let valid = text
        .split_once('.')
        .is_some_and(|(major, minor)| digits(major) && digits(minor.trim_end_matches(['a', 'f'])));
    accept(
        text,
        valid,
        "a CUDA compute capability",
        "write it like 8.0 or 9.0a",
    )
});

impl Name {
    /// For names in rbuild's own source.
    pub fn builtin(name: &'static str) -> Self {
        Self(name.into())
    }

    /// The name as EasyBuild spells it in `EBROOT` variables.
    pub fn in_variable(&self) -> String {
        self.to_uppercase()
            .replace('-', "MIN")
            .replace('+', "PLUS")
            .replace('.', "")
    }
}

impl FileName {
    pub(super) fn of_module(version: &str, toolchain: Option<&Toolchain>, suffix: &str) -> Self {
        Self(match toolchain {
            Some(toolchain) => [
                version,
                "-",
                &toolchain.name,
                "-",
                &toolchain.version,
                suffix,
            ]
            .concat(),
            None => [version, suffix].concat(),
        })
    }
}
