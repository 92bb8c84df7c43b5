//! `%`, `format` and the fields of f-strings, for text and whole numbers.

use std::sync::LazyLock;

use regex::Regex;

use super::value::{Data, Heap, Outcome};

/// Fill, alignment, zero, width and type.
static SPEC: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new("^(?:(.)?([<>]))?(0)?([0-9]{0,9})([sd])?$"));

impl Heap {
    /// `format % arguments`.
    pub fn percent(&self, format: &str, arguments: &Data) -> Outcome<String> {
        let mut unused = match arguments {
            Data::Tuple(items) => items.iter(),
            only => std::slice::from_ref(only).iter(),
        };
        let mut text = String::new();
        let mut rest = format;
        while let Some((before, field)) = rest.split_once('%') {
            text += before;
            if let Some(after) = field.strip_prefix('%') {
                text.push('%');
                rest = after;
                continue;
            }
            let (value, field) = match field.strip_prefix('(').and_then(|key| key.split_once(')')) {
                Some((key, after)) => (named(arguments, key)?, after),
                None => (
                    unused
                        .next()
                        .ok_or("the format has more fields than values")?,
                    field,
                ),
            };
            let end = field.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit());
            let width = &field[..field.len() - end.len()];
            let is_left = width.starts_with('-');
            let digits = width.trim_start_matches(['-', '0']);
            let shown = match (end.chars().next(), value) {
                (Some('d' | 'i'), Data::Int(_)) if width.starts_with('0') => self.pad(value, width),
                (Some('s'), _) | (Some('d' | 'i'), Data::Int(_)) if width.is_empty() => {
                    self.pad(value, "")
                }
                (Some('s'), _) | (Some('d' | 'i'), Data::Int(_)) => {
                    let side = if is_left { '<' } else { '>' };
                    self.pad(&Data::Text(value.to_string()), &format!("{side}{digits}"))
                }
                (Some('r'), _) if width.is_empty() => self.pad(&Data::Text(value.repr()), ""),
                _ => Err(format!(
                    "a `%` here cannot format {}; `%%` gives a percent sign",
                    value.repr()
                )),
            };
            text += &shown?;
            rest = &end[1..];
        }
        if unused.next().is_some() && !matches!(arguments, Data::Dict(_) | Data::List(_)) {
            return Err("the format has fewer fields than values".into());
        }
        Ok(text + rest)
    }

    /// `format.format(*arguments, **keywords)`.
    pub fn braces(&self, format: &str, arguments: &[Data], keywords: &Data) -> Outcome<String> {
        let mut text = String::new();
        let mut rest = format;
        let mut unused = arguments.iter();
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            text += &rest[..at];
            if let Some(after) = after.strip_prefix(brace) {
                text += brace;
                rest = after;
                continue;
            }
            let closed = after.split_once('}').filter(|_| brace == "{");
            let (field, after) = closed.ok_or("the format has a single brace; double it")?;
            let (key, spec) = field.split_once(':').unwrap_or((field, ""));
            let value = match key.parse::<usize>() {
                Ok(index) => arguments.get(index),
                Err(_) if key.is_empty() => unused.next(),
                Err(_) => Some(named(keywords, key)?),
            };
            text += &self.pad(value.ok_or("the format has more fields than values")?, spec)?;
            rest = after;
        }
        Ok(text + rest)
    }

    /// The value under a format specification such as `>8` or `02d`.
    pub fn pad(&self, value: &Data, spec: &str) -> Outcome<String> {
        let text = value.to_string();
        self.spend_bytes(text.len())?;
        if spec.is_empty() {
            return Ok(text);
        }
        let parts = SPEC
            .as_ref()
            .ok()
            .and_then(|pattern| pattern.captures(spec));
        let parts = parts.ok_or_else(|| format!("rbuild does not read the format `{spec}`"))?;
        let part = |group| parts.get(group).map(|found| found.as_str());
        let missing = parts[4]
            .parse()
            .unwrap_or(0_usize)
            .saturating_sub(text.chars().count());
        self.spend_bytes(missing)?;
        let padding = part(1).or(part(3)).unwrap_or(" ").repeat(missing);
        Ok(match (part(2), value) {
            (None, Data::Int(..0)) if part(3).is_some() => format!("-{padding}{}", &text[1..]),
            (Some(">"), _) | (None, Data::Int(_)) => padding + &text,
            _ => text + &padding,
        })
    }
}

fn named<'a>(dict: &'a Data, key: &str) -> Outcome<&'a Data> {
    let entry = dict
        .entries()
        .into_iter()
        .flatten()
        .find(|(entry_key, _)| entry_key.text() == Some(key));
    let absent = || format!("the format has no value for `{key}`; a template here needs `%%`");
    entry.map(|(_, value)| value).ok_or_else(absent)
}
