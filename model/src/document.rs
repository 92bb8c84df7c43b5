//! A file that a user wrote. In one that is TOML, an error can point at any of its values.
//!
//! Values are typed from a JSON tree rather than from the text, so that templates can be
//! rendered in between. The path to a bad value then leads back to its place in the text.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Kind, Location, OnPath, Result};

/// Far above any real recipe or settings file.
const MAX_MEBIBYTES: u64 = 1;
/// So that one call reads most files.
const USUAL_BYTES: usize = 8 << 10;

#[derive(Debug, Clone)]
pub struct Document {
    pub name: String,
    pub text: String,
    /// Set where other files add to what this one says.
    pub merged: Option<Box<Merged>>,
}

#[derive(Debug, Clone)]
pub struct Merged {
    /// The files that it extends, the nearest first.
    pub bases: Vec<Document>,
    /// What they all say together.
    pub tree: Value,
}

struct Spans {
    /// How many steps of the path were found.
    depth: usize,
    key: Range<usize>,
    value: Range<usize>,
}

/// The keys and indexes that lead to a value.
pub type KeyPath = Vec<String>;

pub fn key_path(keys: &[&str]) -> KeyPath {
    keys.iter().map(|&key| key.into()).collect()
}

impl Document {
    pub fn new(name: String, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let text = match text.contains('\r') {
            true => text.replace("\r\n", "\n").replace('\r', "\n"),
            false => text.into(),
        };
        Self {
            name,
            text,
            merged: None,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::read_up_to(path, MAX_MEBIBYTES)
    }

    pub fn read_up_to(path: &Path, mebibytes: u64) -> Result<Self> {
        let max_bytes = mebibytes << 20;
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        let read =
            File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
        read.on("read", path).map_err(|error| Error {
            kind: Kind::Request,
            ..error
        })?;
        let name = path.display().to_string();
        if bytes.len() as u64 > max_bytes {
            return Err(Error::request(format!(
                "{name} is larger than the limit of {mebibytes} MiB"
            )));
        }
        match str::from_utf8(&bytes) {
            Ok(text) => Ok(Self::new(name, text)),
            Err(cause) => Err(Error::request(format!("{name} is not UTF-8 text: {cause}"))
                .help("save the file as UTF-8")),
        }
    }

    pub fn parse(&self) -> Result<Value> {
        let table: toml::Table = toml::from_str(&self.text).map_err(|cause| {
            let span = cause.span().unwrap_or(0..0);
            let error = Error {
                help: self.pasting_hint(span.start),
                ..Error::request(cause.message().trim())
            };
            self.located(error, span)
        })?;
        serde_json::to_value(table)
            .map_err(|cause| self.located(Error::request(cause.to_string()), 0..0))
    }

    /// A text that says the same without any other file.
    pub fn whole_text(&self) -> Cow<'_, str> {
        // The tree was read from TOML, so it can be written as that.
        let merged = self
            .merged
            .as_ref()
            .and_then(|merged| toml::to_string_pretty(&merged.tree).ok());
        merged.map_or(Cow::Borrowed(&self.text), Cow::Owned)
    }

    /// Text from a web page or a chat brings characters that are hard to see in an error.
    pub fn pasting_hint(&self, offset: usize) -> Option<String> {
        let line = self
            .text
            .lines()
            .nth(self.text.get(..offset)?.matches('\n').count())?;
        if line.starts_with("```") {
            return Some("remove the Markdown fence".into());
        }
        let odd = line
            .chars()
            .find(|&c| !c.is_ascii() && (c.is_whitespace() || "“”‘’".contains(c)))?;
        Some(format!(
            "the line holds U+{:04X}; type a plain space or quote in its place",
            odd as u32
        ))
    }

    pub fn typed<T: DeserializeOwned>(&self, value: &Value) -> Result<T> {
        serde_path_to_error::deserialize(value).map_err(|cause| self.type_error(Vec::new(), &cause))
    }

    /// Explains why the value under `path` does not fit its type.
    pub fn type_error(
        &self,
        mut path: KeyPath,
        cause: &serde_path_to_error::Error<serde_json::Error>,
    ) -> Error {
        path.extend(cause.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
            Segment::Unknown => None,
        }));
        let message = cause.inner().to_string();
        // serde puts the offending word, then each accepted one, between backquotes.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let word = quoted.next().unwrap_or_default();
        if message.starts_with("unknown field") {
            let known: Vec<&str> = quoted.collect();
            let help = match known.as_slice() {
                [] => "no keys are allowed here".into(),
                keys => format!("the keys here are: {}", keys.join(", ")),
            };
            let error = Error::request(format!("unknown key `{word}`")).help(help);
            return self.at_key(&path, error.suggest(word, known));
        }
        let error = if message.starts_with("missing field") {
            Error::request(format!("the key `{word}` is missing"))
                .help(format!("add `{word} = ...`"))
        } else if message.contains("expected a string") {
            Error::request(&message).help("put the value in quotes")
        } else if message.contains("expected a sequence") {
            Error::request(&message)
                .help(r#"write a list, such as ["a", "b"], or [[name]] for a table"#)
        } else {
            Error::request(&message)
        };
        self.at(&path, error)
    }

    /// Points `error` at the value under `path`.
    pub fn at(&self, path: &[impl AsRef<str>], error: Error) -> Error {
        let (document, spans) = self.find(path);
        document.located(error, spans.value)
    }

    /// Points `error` at the last key of `path`.
    pub fn at_key(&self, path: &[impl AsRef<str>], error: Error) -> Error {
        let (document, spans) = self.find(path);
        document.located(error, spans.key)
    }

    pub fn located(&self, error: Error, span: Range<usize>) -> Error {
        let location = Location {
            file: self.name.clone(),
            text: self.text.clone(),
            span,
        };
        Error {
            location: Some(Box::new(location)),
            ..error
        }
    }

    /// The nearest of the files that have most of `path`, and the place in it.
    fn find(&self, path: &[impl AsRef<str>]) -> (&Self, Spans) {
        let Some(merged) = &self.merged else {
            return (self, self.spans(path));
        };
        let mut best = (self, self.spans(&self.own_path(path, &merged.tree)));
        for base in &merged.bases {
            let spans = base.spans(&base.own_path(path, &merged.tree));
            if spans.depth > best.1.depth {
                best = (base, spans);
            }
        }
        best
    }

    /// A path in `merged`, as far as this file has it. An entry of a list may have another position here.
    fn own_path(&self, path: &[impl AsRef<str>], merged: &Value) -> KeyPath {
        let tree = self.parse().unwrap_or_default();
        let mut here = &tree;
        let mut there = merged;
        let mut found = KeyPath::new();
        for step in path.iter().map(AsRef::as_ref) {
            let (Some(items), Ok(index)) = (here.as_array(), step.parse::<usize>()) else {
                (here, there) = (&here[step], &there[step]);
                found.push(step.into());
                continue;
            };
            there = &there[index];
            // Sources are merged by their position, and all other lists are joined.
            let same = items.iter().position(|item| item == there);
            let Some(position) = same.or((found == ["sources"]).then_some(index)) else {
                break;
            };
            here = &here[position];
            found.push(position.to_string());
        }
        found
    }

    /// The key and the value at the longest part of `path` that exists.
    fn spans(&self, path: &[impl AsRef<str>]) -> Spans {
        let mut spans = Spans {
            depth: 0,
            key: 0..0,
            value: 0..0,
        };
        let Ok(table) = DeTable::parse(&self.text) else {
            return spans;
        };
        let root = DeValue::Table(table.into_inner());
        let mut current = &root;
        for step in path.iter().map(AsRef::as_ref) {
            let found = match current {
                DeValue::Table(table) => table
                    .iter()
                    .find(|(key, _)| key.get_ref() == step)
                    .map(|(key, value)| (key.span(), value)),
                DeValue::Array(items) => step
                    .parse::<usize>()
                    .ok()
                    .and_then(|index| items.get(index))
                    .map(|item| (item.span(), item)),
                _ => None,
            };
            let Some((key, value)) = found else { break };
            spans = Spans {
                depth: spans.depth + 1,
                key,
                value: value.span(),
            };
            current = value.get_ref();
        }
        spans
    }
}
