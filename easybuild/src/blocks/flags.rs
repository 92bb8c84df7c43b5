//! The flags that a block adds to a command.

use std::fmt::Display;
use std::ops::Deref;

use rbuild_easyblocks::Context;

use super::parameters::Parameters;

/// Shell text, gathered piece by piece.
pub(super) struct Flags<'a> {
    cx: &'a Context,
    /// The easyconfig's `configopts`, whose definitions go before the block's.
    stated: &'a str,
    text: String,
}

impl<'a> Flags<'a> {
    pub fn new(given: &'a Parameters, cx: &'a Context) -> Self {
        Self {
            cx,
            stated: given.configopts.now(cx),
            text: String::new(),
        }
    }

    pub fn and(mut self, piece: impl AsRef<str>) -> Self {
        let piece = piece.as_ref();
        if !self.text.is_empty() && !piece.is_empty() {
            self.text.push(' ');
        }
        self.text += piece;
        self
    }

    pub fn when(self, is_wanted: bool, piece: impl AsRef<str>) -> Self {
        if is_wanted { self.and(piece) } else { self }
    }

    /// `piece` with the package's prefix for each `{}`, if the build loads that package.
    pub fn with_root(self, package: &str, piece: &str) -> Self {
        self.with_root_or(package, piece, "")
    }

    pub fn with_root_or(self, package: &str, piece: &str, otherwise: &str) -> Self {
        let piece = self
            .cx
            .root_of(package)
            .map_or(otherwise.into(), |root| piece.replace("{}", root));
        self.and(piece)
    }

    /// A CMake variable, whose value is a shell word.
    pub fn define(self, name: &str, value: impl Display) -> Self {
        let is_given = ["=", ":"]
            .iter()
            .any(|end| self.stated.contains(&format!("-D{name}{end}")));
        self.when(!is_given, format!("-D{name}={value}"))
    }

    pub fn switch(self, name: &str, is_on: bool) -> Self {
        self.define(name, if is_on { "ON" } else { "OFF" })
    }

    /// Turns each of several switches on or off. Spaces part their names.
    pub fn switches(self, names: &str, is_on: bool) -> Self {
        names
            .split_whitespace()
            .fold(self, |flags, name| flags.switch(name, is_on))
    }

    /// Turns them on, or leaves them to the package.
    pub fn enable(self, names: &str, is_wanted: bool) -> Self {
        if is_wanted {
            self.switches(names, true)
        } else {
            self
        }
    }
}

impl Deref for Flags<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
