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
    /// Drop what would go on this search path unasked.
    Omit {
        variable: String,
    },
}

impl ModuleEdit {
    pub fn set(variable: &str, value: &str) -> Self {
        Self::Set { variable: variable.into(), value: value.into() }
    }

    pub fn search(variable: &str, pattern: &str) -> Self {
        Self::Search { variable: variable.into(), pattern: pattern.into(), when: None }
    }

    pub fn search_when(variable: &str, pattern: &str, when: &str) -> Self {
        Self::Search { variable: variable.into(), pattern: pattern.into(), when: Some(when.into()) }
    }

    pub fn omit(variable: &str) -> Self {
        Self::Omit { variable: variable.into() }
    }
}
