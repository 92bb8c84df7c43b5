//! The commands of make, CMake and Meson, for the blocks of every recipe format.
//!
//! Formats differ in how a recipe adds to a command, which [`Given`] says. Words give a command that
//! no shell reads, and text gives a shell command.

pub mod cmake;
pub mod make;
pub mod meson;

use crate::{Action, Actions, Jobs, Run, word};

/// What a recipe adds to one command.
#[derive(Debug, Clone, Copy)]
pub enum Given<'a> {
    Words(&'a [String]),
    /// `program` takes the place of the usual one, unless it is empty.
    Text {
        before: &'a str,
        program: &'a str,
        arguments: &'a str,
    },
}

/// A command under construction.
#[derive(Debug)]
pub struct Call<'a> {
    given: Given<'a>,
    parts: Vec<String>,
    jobs: Jobs,
}

impl Given<'_> {
    /// Whether the recipe's own arguments hold this text.
    pub fn mentions(self, text: &str) -> bool {
        match self {
            Self::Words(words) => words.iter().any(|word| word.contains(text)),
            Self::Text { arguments, .. } => arguments.contains(text),
        }
    }
}

impl<'a> Call<'a> {
    /// `usual` is the program, perhaps with its subcommand.
    pub fn new(given: Given<'a>, usual: &[&str]) -> Self {
        let call = Self {
            given,
            parts: Vec::new(),
            jobs: Jobs::One,
        };
        match given {
            Given::Words(_) => call.words(usual),
            Given::Text {
                before,
                program: "",
                ..
            } => call.text(before).words(usual),
            Given::Text {
                before, program, ..
            } => call.text(before).text(program),
        }
    }

    pub fn words(mut self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let spell = if matches!(self.given, Given::Words(_)) {
            str::to_owned
        } else {
            word
        };
        self.parts
            .extend(words.into_iter().map(|word| spell(word.as_ref())));
        self
    }

    /// Shell text where the recipe gives text, and otherwise one word. Empty text is left out.
    pub fn text(mut self, text: &str) -> Self {
        self.parts.extend((!text.is_empty()).then(|| text.into()));
        self
    }

    /// The recipe's own arguments.
    pub fn with_given(self) -> Self {
        match self.given {
            Given::Words(words) => self.words(words),
            Given::Text { arguments, .. } => self.text(arguments),
        }
    }

    /// In shell text the flag goes to this program alone: one in front may not bear running wide.
    fn jobs(self, as_words: Jobs, as_text: Jobs) -> Self {
        match self.given {
            Given::Words(_) => Self {
                jobs: as_words,
                ..self
            },
            Given::Text { .. } => Self {
                jobs: as_text,
                ..self.text("$RBUILD_JOBS")
            },
        }
    }

    pub fn run(self) -> Run {
        match (self.given, &self.parts[..]) {
            (Given::Words(_), [program, args @ ..]) => Run::new(program).args(args),
            (_, parts) => Run::script(parts.join(" ")),
        }
        .jobs(self.jobs)
    }
}

/// Puts shell text in front of each shell command.
pub fn after(setup: &str, actions: Actions) -> Actions {
    let mut actions = actions?;
    for action in actions.iter_mut().filter(|_| !setup.is_empty()) {
        if let Action::Run(Run { args, .. }) = action
            && let [flag, script] = &mut args[..]
            && flag == "-c"
        {
            *script = format!("{setup} {script}");
        }
    }
    Ok(actions)
}
