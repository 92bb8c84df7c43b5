//! Edits to variables. One list of them feeds a package's module, its checks and its dependents'
//! builds, so that the three cannot disagree.

mod loader;

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

pub use loader::{is_system_prefix, system_library_folders};

/// Search paths that stand for the system's folders only while they are unset, and what names those.
pub const SYSTEM_DEFAULTS: [(&str, &str); 4] = [
    ("MANPATH", ""),
    ("XDG_DATA_DIRS", "/usr/local/share:/usr/share"),
    ("JULIA_DEPOT_PATH", ""),
    ("JULIA_LOAD_PATH", ""),
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "edit", rename_all = "snake_case")]
pub enum Edit {
    Set {
        name: String,
        value: String,
    },
    Prepend {
        name: String,
        value: String,
    },
    /// Like `Prepend`, for a list with another separator or at its other end.
    Extend {
        name: String,
        value: String,
        separator: String,
        at_end: bool,
    },
    /// Like `Set`, with each `$NAME` replaced first.
    Expand {
        name: String,
        value: String,
    },
}

/// Text and the names of variables, in turn, starting and ending with text.
pub fn expandable(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for (at, _) in text.match_indices('$') {
        let rest = &text[at + 1..];
        let name = rest
            .split(|c: char| !c.is_ascii_uppercase() && !c.is_ascii_digit() && c != '_')
            .next()
            .unwrap_or_default();
        if name.len() > 1 && !name.starts_with(|c: char| c.is_ascii_digit()) {
            pieces.extend([&text[done..at], name]);
            done = at + 1 + name.len();
        }
    }
    pieces.push(&text[done..]);
    pieces
}

impl Edit {
    /// The variable that it changes.
    pub fn name(&self) -> &str {
        let (Self::Set { name, .. }
        | Self::Prepend { name, .. }
        | Self::Extend { name, .. }
        | Self::Expand { name, .. }) = self;
        name
    }

    /// The same edit with one path in place of another in its value.
    pub fn moved(&self, from: &Path, to: &Path) -> Self {
        let mut edit = self.clone();
        let (Self::Set { value, .. }
        | Self::Prepend { value, .. }
        | Self::Extend { value, .. }
        | Self::Expand { value, .. }) = &mut edit;
        *value = value.replace(&*from.to_string_lossy(), &to.to_string_lossy());
        edit
    }

    pub fn set(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self::Set {
            name: name.into(),
            value: value.into(),
        }
    }

    pub fn prepend(name: &str, folder: &Path) -> Self {
        Self::Prepend {
            name: name.into(),
            value: folder.display().to_string(),
        }
    }
}

/// All the variables of a child process.
#[derive(Debug, Clone, Default)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    /// For testing someone else's software as the user would meet it.
    pub fn of_caller() -> Self {
        Self(
            env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
        )
    }

    /// Build tools ask git for a version and for the files to leave out. A checkout that the tree
    /// happens to lie in must not answer.
    pub fn hide_repositories_above(&mut self, folders: &[&Path]) {
        for parent in folders.iter().filter_map(|folder| folder.parent()) {
            self.append("GIT_CEILING_DIRECTORIES", &parent.to_string_lossy());
        }
    }

    /// Puts a folder at the end of a search path, unless it is there.
    pub fn append(&mut self, name: &str, folder: &str) {
        if !folder.is_empty() && self.entries(name).all(|entry| entry != folder) {
            let joined = self
                .entries(name)
                .chain([folder])
                .collect::<Vec<_>>()
                .join(":");
            self.set(name, joined);
        }
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    /// `added` is in the order of the edits, so the last comes first.
    fn prepend_all(&mut self, name: &str, added: &[&str]) {
        let mut seen = HashSet::new();
        let mut all = Vec::from_iter(
            added
                .iter()
                .rev()
                .copied()
                .filter(|entry| seen.insert(*entry)),
        );
        all.extend(self.entries(name).filter(|entry| !seen.contains(entry)));
        self.set(name, all.join(":"));
    }

    pub fn apply<'a>(&mut self, edits: impl IntoIterator<Item = &'a Edit>) {
        // A search path is joined once, and not again for each of a thousand packages.
        let mut added = BTreeMap::<&str, Vec<&str>>::new();
        for edit in edits {
            let needed = match edit {
                Edit::Prepend { .. } => Vec::new(),
                Edit::Set { name, .. } | Edit::Extend { name, .. } => {
                    Vec::from_iter(added.remove_entry(&**name))
                }
                Edit::Expand { .. } => Vec::from_iter(std::mem::take(&mut added)),
            };
            needed
                .into_iter()
                .for_each(|(name, values)| self.prepend_all(name, &values));
            match edit {
                Edit::Set { name, value } => self.set(name, value),
                Edit::Prepend { name, value } => added.entry(name).or_default().push(value),
                Edit::Extend {
                    name,
                    value,
                    separator,
                    at_end,
                } => {
                    let usual = SYSTEM_DEFAULTS
                        .iter()
                        .find(|(variable, _)| variable == name);
                    let old = self
                        .0
                        .get(name)
                        .map(String::as_str)
                        .or(usual.map(|(_, list)| *list));
                    let old = old.into_iter().flat_map(|list| list.split(&**separator));
                    let mut entries: Vec<&str> = old.filter(|entry| entry != value).collect();
                    entries.insert(if *at_end { entries.len() } else { 0 }, value);
                    self.set(name, entries.join(separator));
                }
                Edit::Expand { name, value } => {
                    let known = |name| self.0.get(name).map_or("", String::as_str);
                    let pieces = expandable(value).into_iter().enumerate();
                    let text: String = pieces
                        .map(|(at, piece)| if at % 2 == 0 { piece } else { known(piece) })
                        .collect();
                    self.set(name, text);
                }
            }
        }
        added
            .into_iter()
            .for_each(|(name, values)| self.prepend_all(name, &values));
    }

    /// The entries of a search path.
    pub fn entries(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0
            .get(name)
            .into_iter()
            .flat_map(|path| path.split(':'))
            .filter(|entry| !entry.is_empty())
    }

    pub fn which(&self, program: &str) -> Option<PathBuf> {
        self.entries("PATH")
            .map(|dir| Path::new(dir).join(program))
            .find(|path| path.is_file())
    }

    /// The file that the loader would take for a library, given no run path.
    pub fn find_library(&self, name: &str) -> Option<PathBuf> {
        let system = system_library_folders().iter().map(PathBuf::as_path);
        self.entries("LD_LIBRARY_PATH")
            .map(Path::new)
            .chain(system)
            .map(|folder| folder.join(name))
            .find(|path| path.exists())
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(&self.0);
        command
    }
}

/// A variable or a query parameter with one of these in its name holds a secret.
const SECRET_WORDS: &str = "token key secret sig pass pwd credential auth jwt cookie session";

pub fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.split(' ').any(|word| name.contains(word))
}
