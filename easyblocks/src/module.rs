//! What a block adds to a module. Patterns are relative to the install.

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModuleEdit {
    Set {
        variable: String,
        value: String,
    },
    /// Put the pattern's matches on a search path, if `when` has a match too.
    Search {
        variable: String,
        pattern: String,
        when: Option<String>,
    },
    /// Put the pattern's matches at the end of a search path.
    Append {
        variable: String,
        pattern: String,
    },
    /// Set it to where this path of the install leads, if that exists.
    Locate {
        variable: String,
        path: String,
    },
    /// Set it to the text that the install step has left in this file.
    Read {
        variable: String,
        file: String,
    },
    /// Drop what would go on this search path unasked.
    Omit {
        variable: String,
    },
}

impl ModuleEdit {
    pub fn set(variable: &str, value: &str) -> Self {
        Self::Set {
            variable: variable.into(),
            value: value.into(),
        }
    }

    pub fn search(variable: &str, pattern: &str) -> Self {
        Self::Search {
            variable: variable.into(),
            pattern: pattern.into(),
            when: None,
        }
    }

    pub fn search_when(variable: &str, pattern: &str, when: &str) -> Self {
        Self::Search {
            variable: variable.into(),
            pattern: pattern.into(),
            when: Some(when.into()),
        }
    }

    pub fn append(variable: &str, pattern: &str) -> Self {
        Self::Append {
            variable: variable.into(),
            pattern: pattern.into(),
        }
    }

    pub fn locate(variable: &str, path: &str) -> Self {
        Self::Locate {
            variable: variable.into(),
            path: path.into(),
        }
    }

    pub fn read(variable: &str, file: &str) -> Self {
        Self::Read {
            variable: variable.into(),
            file: file.into(),
        }
    }

    pub fn omit(variable: &str) -> Self {
        Self::Omit {
            variable: variable.into(),
        }
    }
}
