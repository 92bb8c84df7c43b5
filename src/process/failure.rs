//! How a command has failed.

use std::fmt;
use std::time::Duration;

/// Its text reads as the rest of a sentence about the command.
#[derive(Debug)]
pub enum Failure {
    /// With the system's reason.
    NotStarted(String),
    Status(i32),
    /// By this signal, which rbuild did not send.
    Killed(i32),
    /// rbuild got this signal, and has stopped the command.
    Interrupted(i32),
    TimeLimit(Duration),
    Silent(Duration),
    /// With the limit in bytes.
    OutputLimit(u64),
    /// rbuild could not learn how it ended, for this reason.
    Lost(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotStarted(reason) => write!(f, "could not start: {reason}"),
            Self::Status(code) => write!(f, "exited with status {code}"),
            Self::Killed(signal) => write!(f, "was killed by signal {signal}"),
            Self::Interrupted(signal) => write!(f, "was stopped by signal {signal}"),
            Self::TimeLimit(time) => {
                write!(f, "was stopped at the time limit of {} s", time.as_secs())
            }
            Self::Silent(time) => write!(f, "was silent for {} s, and was stopped", time.as_secs()),
            Self::OutputLimit(bytes) => {
                write!(f, "was stopped at the output limit of {} MiB", bytes >> 20)
            }
            Self::Lost(reason) => write!(f, "was lost: {reason}"),
        }
    }
}
