//! One error type: what went wrong, where, and what to do about it.

use std::fmt::{self, Display};
use std::io;
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Serialize;
use serde_json::json;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A build, a download or a check failed.
    Failure,
    /// The flags, settings or recipes are wrong.
    Request,
}

/// What lay behind a failure, where rbuild decides or advises by that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// A command died of a signal, and had no chance to clear up.
    Killed,
    OutOfMemory,
    /// The disk or the user's quota is full.
    DiskFull,
    ReadOnlyDisk,
}

impl Cause {
    fn of_io(error: &io::Error) -> Option<Self> {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Some(Self::DiskFull),
            io::ErrorKind::ReadOnlyFilesystem => Some(Self::ReadOnlyDisk),
            _ => None,
        }
    }

    /// What another program has blamed in a line of its output, in the C library's words.
    pub fn in_output(line: &str) -> Option<Self> {
        if line.contains("No space left on device") || line.contains("uota exceeded") {
            return Some(Self::DiskFull);
        }
        line.contains("Read-only file system")
            .then_some(Self::ReadOnlyDisk)
    }

    fn advice(self) -> Option<&'static str> {
        match self {
            Self::Killed => None,
            Self::OutOfMemory => Some("lower --parallel, or give the job more memory"),
            Self::DiskFull => Some(
                "the disk or your quota is full; free some space (see `rbuild clean --all -D`), and run this again",
            ),
            Self::ReadOnlyDisk => Some("run this on a host that can write there"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Error {
    pub kind: Kind,
    pub cause: Option<Cause>,
    pub message: String,
    /// Lines that back the message up, such as a command and part of its log.
    pub details: Vec<String>,
    pub help: Option<String>,
    pub location: Option<Box<Location>>,
}

/// A range of bytes in a file that the user wrote.
#[derive(Debug, Clone)]
pub struct Location {
    pub file: String,
    pub text: String,
    pub span: Range<usize>,
}

impl Location {
    /// The line and column, counted from one.
    pub fn position(&self) -> (usize, usize) {
        let before = self.text.get(..self.span.start).unwrap_or(&self.text);
        let line_start = before.rsplit('\n').next().unwrap_or_default();
        (
            before.matches('\n').count() + 1,
            line_start.chars().count() + 1,
        )
    }
}

impl Error {
    pub fn failure(message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind: Kind::Failure,
            cause: None,
            message,
            details: Vec::new(),
            help: None,
            location: None,
        }
    }

    pub fn request(message: impl Into<String>) -> Self {
        Self {
            kind: Kind::Request,
            ..Self::failure(message)
        }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    /// Notes the cause, and gives the advice that goes with it.
    pub fn caused_by(self, cause: Option<Cause>) -> Self {
        let advice = cause.and_then(Cause::advice).map(String::from);
        Self {
            cause,
            help: advice.or(self.help),
            ..self
        }
    }

    pub fn details(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(lines);
        self
    }

    /// Suggests the nearest of `known` to `word`, if one is near enough.
    pub fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(word, known) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None => self,
        }
    }

    /// Puts `subject` in front of the message.
    pub fn about(self, subject: impl Display) -> Self {
        Self {
            message: format!("{subject}: {}", self.message),
            ..self
        }
    }

    pub fn exit_code(&self) -> u8 {
        match self.kind {
            Kind::Failure => 1,
            Kind::Request => 2,
        }
    }
}

impl std::error::Error for Error {}

impl Serialize for Error {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        let mut value =
            json!({ "message": self.message, "details": self.details, "help": self.help });
        if let Some(location) = &self.location {
            let (line, column) = location.position();
            value["location"] = json!({ "file": location.file, "line": line, "column": column });
        }
        value.serialize(serializer)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = &self.location {
            let span = at.span.start.min(at.text.len())..at.span.end.min(at.text.len());
            let snippet = Snippet::source(&at.text).path(&at.file);
            let snippet = snippet.annotation(AnnotationKind::Primary.span(span));
            let report = [Level::ERROR.primary_title(&self.message).element(snippet)];
            f.write_str(&Renderer::plain().render(&report))?;
        } else {
            write!(f, "error: {}", self.message)?;
        }
        for line in self.details.iter().flat_map(|detail| detail.lines()) {
            write!(f, "\n  {line}")?;
        }
        self.help
            .iter()
            .try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

/// The entry of `known` that `word` most likely was meant to be.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let similarity = |other: &str| {
        let other = other.to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&word, &other);
        let overlaps =
            word.len().min(other.len()) >= 3 && (other.contains(&word) || word.contains(&other));
        if overlaps { 0.6 + 0.4 * edits } else { edits }
    };
    let scored = known.into_iter().map(|other| (similarity(other), other));
    let near = scored.filter(|(score, _)| *score >= 0.6);
    near.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
        .map(|(_, other)| other)
}

/// Turns a library's error into a failure that names the file.
pub trait OnPath<T> {
    fn on(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error>>> OnPath<T> for std::result::Result<T, E> {
    fn on(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| failure_on(verb, path, &*error.into()))
    }
}

fn failure_on(verb: &str, path: &Path, error: &(dyn std::error::Error + 'static)) -> Error {
    let mut chain = std::iter::successors(Some(error), |error| error.source());
    let cause = chain.find_map(|error| match error.downcast_ref::<rustix::io::Errno>() {
        Some(&number) => Cause::of_io(&number.into()),
        None => Cause::of_io(error.downcast_ref()?),
    });
    Error::failure(format!("cannot {verb} {}: {error}", path.display())).caused_by(cause)
}

/// `1 rank`, `2 ranks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// At most `most` of the lines, and then one that counts the rest.
pub fn first_few(lines: &[String], most: usize) -> Vec<String> {
    let more = (lines.len() > most).then(|| format!("and {} more", lines.len() - most));
    lines.iter().take(most).cloned().chain(more).collect()
}
