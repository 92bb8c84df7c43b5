//! A module of an install: its place, its syntax and its text.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::spec::{ModuleName, ModulePlace};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    #[default]
    #[serde(alias = "Lua", alias = "LUA")]
    Lua,
    #[serde(alias = "Tcl", alias = "TCL")]
    Tcl,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// Its level of a hierarchy; empty in the flat scheme.
    pub folder: String,
    /// What `module load` takes.
    pub name: String,
}

/// One module of an install.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleFile {
    pub address: Address,
    pub syntax: Syntax,
    /// The whole file, or for an alias its line in the file that it shares with others.
    pub text: String,
    pub is_alias: bool,
}

impl Syntax {
    pub fn extension(self) -> &'static str {
        if self == Self::Lua { ".lua" } else { "" }
    }
}

impl From<&ModulePlace> for Address {
    fn from(place: &ModulePlace) -> Self {
        Self {
            folder: place.folder.clone(),
            name: place.name.clone(),
        }
    }
}

impl Address {
    pub fn flat(module: &ModuleName) -> Self {
        Self {
            folder: String::new(),
            name: module.to_string(),
        }
    }

    /// The package's name, and the version without the dot that hides it.
    pub fn parts(&self) -> (&str, &str) {
        let (name, version) = self.name.rsplit_once('/').unwrap_or((&self.name, ""));
        (name, version.trim_start_matches('.'))
    }

    pub fn is_hidden(&self) -> bool {
        self.name.contains("/.")
    }

    pub fn hidden(&self, is_hidden: bool) -> Self {
        let (name, version) = self.parts();
        // A site's scheme may have names without a version.
        if version.is_empty() {
            return self.clone();
        }
        Self {
            folder: self.folder.clone(),
            name: format!("{name}/{}{version}", if is_hidden { "." } else { "" }),
        }
    }

    /// Below the folder of all modules.
    pub fn path(&self, syntax: Syntax) -> PathBuf {
        PathBuf::from(&self.folder).join(format!("{}{}", self.name, syntax.extension()))
    }

    /// The file that holds the aliases of its package.
    pub fn alias_path(&self, syntax: Syntax) -> PathBuf {
        self.path(syntax)
            .with_file_name(format!(".modulerc{}", syntax.extension()))
    }
}

impl ModuleFile {
    pub fn path(&self) -> PathBuf {
        if self.is_alias {
            self.address.alias_path(self.syntax)
        } else {
            self.address.path(self.syntax)
        }
    }

    /// Whether a file with this content holds the module as it was written.
    pub fn is_in(&self, content: &[u8]) -> bool {
        content == self.text.as_bytes()
            || (self.is_alias
                && content
                    .split(|&byte| byte == b'\n')
                    .any(|line| line == self.text.as_bytes()))
    }
}

pub const SIGNATURE: &str = "Written by rbuild";

/// Marks the text of another tool's module as one that rbuild looks after.
pub fn signed(text: &str, syntax: Syntax, tool: &str) -> String {
    let line = format!("{SIGNATURE}, format 1, as {tool} made it.");
    match syntax {
        Syntax::Lua => format!("-- {line}\n{text}"),
        Syntax::Tcl => {
            format!(
                "#%Module\n# {line}\n{}",
                text.strip_prefix("#%Module\n").unwrap_or(text)
            )
        }
    }
}

/// By the first words of a module, or the last of an alias.
pub fn is_rbuilds(text: &[u8]) -> bool {
    let starts = [
        format!("-- {SIGNATURE}"),
        format!("#%Module\n# {SIGNATURE}"),
    ];
    starts
        .iter()
        .any(|start| text.starts_with(start.as_bytes()))
        || text.ends_with(SIGNATURE.as_bytes())
}
