//! Claims about a finished install.

/// A named claim. Names start with `files.`, `command.`, `link.` or `mpi.`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    pub name: String,
    pub evidence: Evidence,
    /// A driver library without which the check cannot tell, and so is not run.
    pub driver: Option<String>,
    /// The vendor of a GPU without which the check is not run.
    pub device: Option<crate::Gpu>,
    /// Whether it also stands where an easyconfig's own checks replace its block's.
    pub is_essential: bool,
}

/// What shows that a claim holds. Paths are relative to the install.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// The install holds at least one file.
    NotEmpty,
    /// This file exists.
    File(String),
    /// This folder exists and is not empty.
    Folder(String),
    /// Some file or folder matches this pattern.
    Match(String),
    /// At least one of these [`Self::File`]s and [`Self::Folder`]s holds.
    AnyOf(Vec<Evidence>),
    /// Nothing can show it, for this reason. The check is reported as not run.
    Unavailable(String),
    /// This file holds this text.
    Text { file: String, text: String },
    /// This ELF file needs a library whose name starts with `library`.
    Needs { file: String, library: String },
    /// DT_RPATH finds each library of the install and its dependencies, so that nothing on
    /// `LD_LIBRARY_PATH` can take its place.
    Bound,
    /// This ELF file holds kernels for a GPU.
    DeviceCode(String),
    /// No library in the install is an MPI.
    BringsNoMpi,
    /// The install is an MPI, and climbs the ladder of rbuild's probe as far as the host allows.
    Mpi,
    /// This shell command succeeds with the module loaded, and its output holds `prints`.
    Command { shell: String, prints: String },
}

impl Check {
    pub fn new(name: impl Into<String>, evidence: Evidence) -> Self {
        Self {
            name: name.into(),
            evidence,
            driver: None,
            device: None,
            is_essential: false,
        }
    }

    pub fn file(path: &str) -> Self {
        Self::new(format!("files.{path}"), Evidence::File(path.into()))
    }

    pub fn folder(path: &str) -> Self {
        Self::new(format!("files.{path}"), Evidence::Folder(path.into()))
    }

    pub fn matching(pattern: &str) -> Self {
        Self::new(format!("files.{pattern}"), Evidence::Match(pattern.into()))
    }

    /// One of several files or folders. `kind` is [`Evidence::File`] or [`Evidence::Folder`].
    pub fn any_of(kind: fn(String) -> Evidence, paths: &[String]) -> Self {
        let evidence = Evidence::AnyOf(paths.iter().cloned().map(kind).collect());
        Self::new(format!("files.{}", paths.join("|")), evidence)
    }

    /// A command that only has to succeed.
    pub fn command(shell: &str) -> Self {
        let first_line = shell.trim().lines().next().unwrap_or_default();
        let first_line = first_line.trim_start_matches("# ");
        Self::prints(&format!("command.{first_line}"), shell, "")
    }

    /// A command that has to succeed and print `text`.
    pub fn prints(name: &str, shell: &str, text: &str) -> Self {
        Self::new(
            name,
            Evidence::Command {
                shell: shell.into(),
                prints: text.into(),
            },
        )
    }

    pub fn needs(name: &str, file: &str, library: &str) -> Self {
        Self::new(
            name,
            Evidence::Needs {
                file: file.into(),
                library: library.into(),
            },
        )
    }

    pub fn bound() -> Self {
        Self::new("link.bound", Evidence::Bound)
    }

    pub fn mpi() -> Self {
        Self::new("mpi.ladder", Evidence::Mpi)
    }

    pub fn essential(mut self) -> Self {
        self.is_essential = true;
        self
    }

    pub fn with_driver(mut self, library: Option<&str>) -> Self {
        self.driver = library.map(Into::into);
        self
    }
}
