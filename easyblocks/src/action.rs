//! The things that a build step can ask for.

use std::fmt;

/// One effect of a build step. Relative paths start at [`crate::Context::source_dir`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Run a program.
    Run(Run),
    /// Write a text file, and the folders above it.
    Write { path: String, text: String },
    /// Copy the files and folders that match a pattern into a folder. No match is an error.
    Copy { pattern: String, into: String },
    /// Make a symbolic link at `path`.
    Link { path: String, target: String },
    /// Fail unless an earlier action left some text in a file.
    Require(Requirement),
    /// Make a folder, and start all later actions there.
    Enter(String),
    /// Copy files as `cp -R` with a shell's patterns would.
    Transfer(Transfer),
}

/// Files to copy. A pattern's `*` does not match a leading dot.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    pub pattern: String,
    /// The folders to match the pattern in. The first with a match counts, and none is an error.
    pub within: Vec<String>,
    pub into: String,
    /// A new name for the only match.
    pub name: Option<String>,
    /// Whether a symbolic link inside a folder is replaced by what it points to.
    pub follows_links: bool,
}

/// A program and its arguments. No shell reads them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    pub program: String,
    pub args: Vec<String>,
    /// Variables on top of the build environment.
    pub env: Vec<(String, String)>,
    pub jobs: Jobs,
    /// Skip the command when this path exists.
    pub unless_exists: Option<String>,
    /// Fail, whatever the exit status, when a line of the output starts with this.
    pub forbidden_line: Option<String>,
    /// What it reads from standard input.
    pub input: Option<String>,
    /// Variables that it gets from rbuild's caller, such as a licence key. No log shows their values.
    pub caller_variables: Vec<String>,
}

/// How a program learns how many jobs it may run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Jobs {
    /// It runs one job.
    #[default]
    One,
    /// It draws from the jobserver in `MAKEFLAGS`.
    Jobserver,
    /// It gets `-jN`, for its fair part of the slots or for all that are free when it starts.
    Flag,
    /// A shell command finds that `-jN` in `$RBUILD_JOBS`.
    Variable,
    /// A shell command finds in `$RBUILD_JOBS` the flag that makes GNU make join the jobserver.
    MakeVariable,
    /// It is cargo, which draws from the jobserver in `CARGO_MAKEFLAGS`.
    Cargo,
    /// Each ninja or cargo that it starts gets a part of the slots for as long as that runs.
    OnDemand,
}

/// Text that a generated file must hold: the guard against features that configure drops.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requirement {
    pub file: String,
    pub text: String,
    /// What it means when the text is absent, and what to do.
    pub problem: String,
    /// A log to quote, and the words that mark its relevant error lines.
    pub cause: Option<(String, Vec<String>)>,
}

/// Commands that run with a network, in the unpacked sources. rbuild keeps what they download on
/// the source path, and gives it to the build in [`crate::Context::resolved_dir`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolver {
    /// Prints what the choice of files depends on, besides the recipe and its graph.
    pub platform: Run,
    /// Fills [`crate::Context::resolved_dir`], and lists its choices there in files that end in `.lock`.
    /// Where a stack's lock file has pinned those lists, it finds them in `pinned`, beside that folder.
    pub download: Run,
    /// The starts of the names of the caller's variables that they get.
    pub caller_variables: Vec<String>,
}

impl Resolver {
    pub fn new(platform: Run, download: Run, caller_variables: &[&str]) -> Self {
        Self {
            platform,
            download,
            caller_variables: caller_variables.iter().map(|&start| start.into()).collect(),
        }
    }
}

impl Run {
    pub fn new(program: impl Into<String>) -> Self {
        Self {
            program: program.into(),
            ..Self::default()
        }
    }

    /// A command for bash, which stops at the first failure.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::new("bash").args(["-e", "-c"]).arg(command)
    }

    /// A command for bash, whose status is that of its last part.
    pub fn script(command: impl Into<String>) -> Self {
        Self::new("bash").arg("-c").arg(command)
    }

    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn jobs(mut self, jobs: Jobs) -> Self {
        self.jobs = jobs;
        self
    }

    pub fn input(self, text: String) -> Self {
        Self {
            input: Some(text),
            ..self
        }
    }

    pub fn with_caller_variables(self, names: &[&str]) -> Self {
        Self {
            caller_variables: names.iter().map(|&name| name.into()).collect(),
            ..self
        }
    }

    pub fn forbidding(self, line: Option<&str>) -> Self {
        Self {
            forbidden_line: line.map(Into::into),
            ..self
        }
    }

    pub fn unless_exists(mut self, path: impl Into<String>) -> Self {
        self.unless_exists = Some(path.into());
        self
    }
}

impl Transfer {
    pub fn new(pattern: &str, within: Vec<String>, into: String) -> Self {
        Self {
            pattern: pattern.into(),
            within,
            into,
            ..Self::default()
        }
    }
}

impl Requirement {
    pub fn new(file: &str, text: &str, problem: &str) -> Self {
        Self {
            file: file.into(),
            text: text.into(),
            problem: problem.into(),
            cause: None,
        }
    }

    /// On failure, quotes the error lines of `log` that hold one of `words`.
    pub fn cause_in(mut self, log: &str, words: &[&str]) -> Self {
        self.cause = Some((log.into(), words.iter().map(|&word| word.into()).collect()));
        self
    }
}

impl From<Run> for Action {
    fn from(run: Run) -> Self {
        Self::Run(run)
    }
}

/// One shell word. shlex would also quote `=` and `,`, which makes configure lines hard to read.
pub fn word(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+,./:@%".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        return text.into();
    }
    shlex::try_quote(text).map_or_else(|_| format!("{text:?}"), Into::into)
}

/// The command as it would be typed.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.unless_exists {
            write!(f, "test -e {} || ", word(path))?;
        }
        for (name, value) in &self.env {
            write!(f, "{name}={} ", word(value))?;
        }
        if let ("bash", [flag, script]) = (&*self.program, &self.args[..])
            && flag == "-c"
        {
            return f.write_str(script);
        }
        write!(f, "{}", word(&self.program))?;
        self.args
            .iter()
            .try_for_each(|arg| write!(f, " {}", word(arg)))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(run) => run.fmt(f),
            Self::Write { path, text } => write!(f, "write {} ({} bytes)", word(path), text.len()),
            Self::Copy { pattern, into } => write!(f, "copy {} into {}", word(pattern), word(into)),
            Self::Link { path, target } => write!(f, "link {} to {}", word(path), word(target)),
            Self::Enter(folder) => write!(f, "cd {}", word(folder)),
            Self::Transfer(Transfer {
                pattern,
                within,
                into,
                name,
                ..
            }) => {
                let from = within
                    .first()
                    .map(|folder| format!("{folder}/"))
                    .unwrap_or_default();
                let to = format!("{into}/{}", name.as_deref().unwrap_or_default());
                write!(f, "copy {} to {}", word(&(from + pattern)), word(&to))
            }
            Self::Require(Requirement { file, text, .. }) => {
                write!(f, "require {} in {}", word(text), word(file))
            }
        }
    }
}
