//! A name for a process that another one can check, without trusting any clock.

use std::sync::LazyLock;
use std::{fmt, fs};

use rbuild_model::files;
use rustix::process::{Pid, test_kill_process};

use super::inspection::{Field, Stat};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    pub host: String,
    pub pid: i32,
    /// Tells the process from a later one with its number.
    started: String,
    /// One boot of one kernel, and one PID namespace: where that number has a meaning.
    pub realm: String,
}

fn start_time(pid: &str) -> Option<String> {
    let stat = Stat::of(pid)?;
    match stat.get(Field::State)? {
        "Z" => Some("ended".into()),
        _ => stat.get(Field::StartTime).map(String::from),
    }
}

impl Identity {
    pub fn of_this_process() -> &'static Self {
        static OWN: LazyLock<Identity> = LazyLock::new(|| {
            let host = rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .replace(['@', '/'], "_");
            let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
            let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
            let realm = files::sha256(format!("{host} {boot} {}", namespace.display()))[..8].into();
            Identity {
                host,
                pid: std::process::id().cast_signed(),
                started: start_time("self").unwrap_or_default(),
                realm,
            }
        });
        &OWN
    }

    /// Reads what `Display` wrote, and ignores further fields.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('@').map(String::from);
        Some(Self {
            host: fields.next()?,
            pid: fields.next()?.parse().ok()?,
            started: fields.next()?,
            realm: fields.next()?,
        })
    }

    /// `None` for a process that cannot be seen from here.
    pub fn is_alive(&self) -> Option<bool> {
        if self.realm != Self::of_this_process().realm {
            return None;
        }
        match start_time(&self.pid.to_string()) {
            Some(started) => Some(started == self.started),
            // Login nodes often hide other users' processes from /proc.
            None => Pid::from_raw(self.pid.max(0))
                .map(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH)),
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}@{}@{}@{}",
            self.host, self.pid, self.started, self.realm
        )
    }
}
