//! What a recipe's shell commands ask of the `module` command.

use serde_json::Value;

use super::Spec;

const ADDING: [&str; 6] = ["load", "add", "try-load", "use", "avail", "show"];
const NEEDING_STATE: [&str; 11] = [
    "unload",
    "rm",
    "remove",
    "del",
    "swap",
    "switch",
    "sw",
    "purge",
    "reset",
    "restore",
    "is-loaded",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModuleCalls {
    None,
    /// They only load further modules.
    Adding,
    /// They need the module tool to have loaded the dependencies itself, as for `module unload`.
    NeedingState,
}

fn starts_command(text: &str, at: usize) -> bool {
    let before = text[..at].trim_end_matches([' ', '\t']);
    let last_word = before
        .rsplit([' ', '\t', ';', '\n'])
        .next()
        .unwrap_or_default();
    before.is_empty()
        || before.ends_with([';', '&', '|', '(', '{', '\n'])
        || ["if", "then", "else", "do"].contains(&last_word)
}

impl ModuleCalls {
    pub fn in_text(text: &str) -> Self {
        // This spares most texts the slower searches.
        if !text.contains("ml ") && !text.contains("module ") {
            return Self::None;
        }
        // Lmod's short form, which only the module tool's own shell functions have.
        if text
            .match_indices("ml ")
            .any(|(at, _)| starts_command(text, at))
        {
            return Self::NeedingState;
        }
        let call = |(at, word): (usize, &str)| {
            let starts_command = starts_command(text, at);
            let mut words = text[at + word.len()..].split([' ', ';', '&', '\n']);
            match words.find(|word| !word.is_empty() && !word.starts_with('-')) {
                Some(verb) if starts_command && ADDING.contains(&verb) => Self::Adding,
                Some(verb) if starts_command && NEEDING_STATE.contains(&verb) => Self::NeedingState,
                _ => Self::None,
            }
        };
        text.match_indices("module ")
            .map(call)
            .max()
            .unwrap_or(Self::None)
    }

    fn in_value(value: &Value) -> Self {
        let found = match value {
            Value::String(text) => Some(Self::in_text(text)),
            Value::Array(items) => items.iter().map(Self::in_value).max(),
            Value::Object(entries) => entries.values().map(Self::in_value).max(),
            _ => None,
        };
        found.unwrap_or(Self::None)
    }

    /// In the commands of this part's build.
    pub fn of(part: &Spec) -> Self {
        let build = &part.build;
        let lists = [
            &build.pre_configure,
            &build.pre_build,
            &build.pre_install,
            &build.post_install,
        ];
        let commands = lists.into_iter().flatten().map(|text| Self::in_text(text));
        commands.fold(Self::in_value(&part.options), Self::max)
    }
}
