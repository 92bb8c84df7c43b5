//! The methods of strings.

use super::calls::Called;
use super::value::{Heap, Outcome, Value};
use Value::{Int, Text, Tuple};

impl Heap {
    pub(super) fn text_method(&self, text: &str, name: &str, arguments: &[Value]) -> Called {
        self.spend_bytes(text.len())?;
        let list = |parts: Vec<&str>| self.list_of(parts.into_iter().map(|part| self.text(part)));
        let most = |count: i64| usize::try_from(count).unwrap_or(usize::MAX - 1);
        let replace = |from: &str, to: &str, count: usize| {
            self.spend_bytes(text.matches(from).count().saturating_mul(to.len()))?;
            self.text(&text.replacen(from, to, count))
        };
        let is_all =
            |fits: fn(char) -> bool| Ok(Value::Bool(!text.is_empty() && text.chars().all(fits)));
        let first_or_last = |part: &str| {
            if name.starts_with('r') {
                text.rfind(part)
            } else {
                text.find(part)
            }
        };
        let padding = |width: i64, fill: &str| {
            let count = usize::try_from(width)
                .unwrap_or(0)
                .saturating_sub(text.chars().count());
            self.spend_bytes(count.saturating_mul(fill.len()))
                .map(|()| fill.repeat(count))
        };
        let result = match (name, arguments) {
            ("lower", []) => self.text(&text.to_lowercase()),
            ("upper", []) => self.text(&text.to_uppercase()),
            ("capitalize", []) => {
                let (first, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
                self.text(&(first.to_uppercase() + &rest.to_lowercase()))
            }
            ("title", []) => {
                let befores = [' '].into_iter().chain(text.chars());
                let cased = |(before, c): (char, char)| match before.is_alphabetic() {
                    true => c.to_lowercase().to_string(),
                    false => c.to_uppercase().to_string(),
                };
                self.text(&befores.zip(text.chars()).map(cased).collect::<String>())
            }
            ("isdigit" | "isdecimal" | "isnumeric", []) => is_all(|c| c.is_ascii_digit()),
            ("isalpha", []) => is_all(char::is_alphabetic),
            ("isalnum", []) => is_all(char::is_alphanumeric),
            ("count", [Text(part)]) => Ok(Int(text.matches(&**part).count() as i64)),
            ("find" | "rfind" | "index" | "rindex", [Text(part)]) => match first_or_last(part) {
                Some(at) => Ok(Int(text[..at].chars().count() as i64)),
                None if name.ends_with("find") => Ok(Int(-1)),
                None => Err(format!("{part:?} is not in the string")),
            },
            ("partition" | "rpartition", [Text(part)]) if !part.is_empty() => {
                let parts = match first_or_last(part) {
                    Some(at) => [&text[..at], part, &text[at + part.len()..]],
                    None if name == "partition" => [text, "", ""],
                    None => ["", "", text],
                };
                self.sequence(
                    Tuple,
                    parts
                        .into_iter()
                        .map(|part| self.text(part))
                        .collect::<Outcome<_>>()?,
                )
            }
            ("zfill", [Int(width)]) => {
                let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
                self.text(&format!("{sign}{}{digits}", padding(*width, "0")?))
            }
            ("ljust" | "rjust", [Int(width), fill @ ..]) if matches!(fill, [] | [Text(_)]) => {
                let more = padding(*width, if let [Text(fill)] = fill { fill } else { " " })?;
                self.text(&if name == "ljust" {
                    format!("{text}{more}")
                } else {
                    more + text
                })
            }
            ("join", [parts]) => self.join(text, &self.elements(parts)?),
            ("replace", [Text(from), Text(to)]) => replace(from, to, usize::MAX),
            ("replace", [Text(from), Text(to), Int(count)]) => replace(from, to, most(*count)),
            ("split", []) => list(text.split_whitespace().collect()),
            ("splitlines", []) => list(text.lines().collect()),
            ("split" | "rsplit", [Text(at), ..]) if at.is_empty() => {
                Err("the separator is empty".into())
            }
            ("split" | "rsplit", [Text(at)]) => list(text.split(&**at).collect()),
            ("split", [Text(at), Int(count)]) => {
                list(text.splitn(most(*count) + 1, &**at).collect())
            }
            ("rsplit", [Text(at), Int(count)]) => {
                let parts: Vec<&str> = text.rsplitn(most(*count) + 1, &**at).collect();
                list(parts.into_iter().rev().collect())
            }
            ("strip" | "lstrip" | "rstrip", [] | [Text(_)]) => {
                let goes = |c: char| match arguments {
                    [Text(listed)] => listed.contains(c),
                    _ => c.is_whitespace(),
                };
                let text = if name == "rstrip" {
                    text
                } else {
                    text.trim_start_matches(goes)
                };
                self.text(if name == "lstrip" {
                    text
                } else {
                    text.trim_end_matches(goes)
                })
            }
            ("removeprefix", [Text(part)]) => self.text(text.strip_prefix(&**part).unwrap_or(text)),
            ("removesuffix", [Text(part)]) => self.text(text.strip_suffix(&**part).unwrap_or(text)),
            ("startswith" | "endswith", [wanted @ (Text(_) | Tuple(_))]) => {
                let fits = |part: &Value| match part {
                    Text(part) if name == "startswith" => text.starts_with(&**part),
                    Text(part) => text.ends_with(&**part),
                    _ => false,
                };
                let is_any = matches!(wanted, Tuple(_)) && self.elements(wanted)?.iter().any(fits);
                Ok(Value::Bool(is_any || fits(wanted)))
            }
            _ => return Ok(None),
        };
        result.map(Some)
    }
}
