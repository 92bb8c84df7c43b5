//! What Linux shows of other processes in /proc.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use rustix::process::Pid;

/// Enough for the variables to come in one read, as a rule. An exec between two reads cuts them short.
const ROOM_FOR_VARIABLES: usize = 1 << 20;
/// An exec takes longer only on a stalled file system.
const LONGEST_EXEC: Duration = Duration::from_secs(1);

/// A field of /proc/PID/stat, with the number that proc(5) gives it.
#[derive(Clone, Copy)]
pub enum Field {
    State = 3,
    StartTime = 22,
    MemorySize = 23,
    CodeStart = 26,
    VariablesStart = 50,
    VariablesEnd = 51,
}

/// The fields from the state on. The name before them can hold spaces and brackets.
pub struct Stat(String);

impl Stat {
    pub fn of(process: impl std::fmt::Display) -> Option<Self> {
        let line = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        Some(Self(line.rsplit_once(')')?.1.into()))
    }

    pub fn get(&self, field: Field) -> Option<&str> {
        let position = field as usize - Field::State as usize;
        self.0.split_whitespace().nth(position)
    }

    /// Whether the process has variables, or is in an exec that may give it some.
    fn may_have_variables(&self) -> bool {
        let is_kernel_thread_or_ended = self.get(Field::MemorySize) == Some("0");
        // An exec sets this after it has set the variables.
        let is_in_exec = self.get(Field::CodeStart) == Some("0");
        let has_variables = self.get(Field::VariablesStart) != self.get(Field::VariablesEnd);
        !is_kernel_thread_or_ended && (is_in_exec || has_variables)
    }
}

pub fn all_processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// Whether one of the process's variables, written as `NAME=value`, begins with `start`.
pub fn has_variable(process: Pid, start: &str) -> bool {
    let number = process.as_raw_nonzero();
    let began = Instant::now();
    loop {
        let Ok(file) = File::open(format!("/proc/{number}/environ")) else {
            return false;
        };
        let mut reader = BufReader::with_capacity(ROOM_FOR_VARIABLES, file);
        if reader.fill_buf().is_ok_and(|bytes| !bytes.is_empty()) {
            return reader
                .split(0)
                .map_while(Result::ok)
                .any(|variable| variable.starts_with(start.as_bytes()));
        }
        // A process shows no variables during an exec, and a new daemon is often in one.
        let is_undecided = Stat::of(number).is_some_and(|stat| stat.may_have_variables());
        if !is_undecided || began.elapsed() > LONGEST_EXEC {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_variable_is_seen_while_its_process_execs() {
        let again = r#"exec sh -c "$0" "$0""#;
        let mut child = Command::new("sh")
            .args(["-c", again, again])
            .env("WANTED", "yes")
            .spawn()
            .unwrap();
        let process = Pid::from_child(&child);
        // At first, the child may still show the variables of this process.
        let looks = (0..1_000_000).map(|_| has_variable(process, "WANTED=y"));
        let from_first_sight = Vec::from_iter(looks.skip_while(|seen| !seen).take(1000));
        let has_other_value = has_variable(process, "WANTED=n");
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!from_first_sight.is_empty() && !from_first_sight.contains(&false));
        assert!(!has_other_value);
    }

    #[test]
    fn a_variable_is_seen_beyond_the_first_read() {
        // Linux limits each variable to 128 KiB, and they are passed in the order of their names.
        let filler = "x".repeat(ROOM_FOR_VARIABLES / 10);
        let mut child = Command::new("sleep")
            .arg("100")
            .envs((0..11).map(|number| (format!("FILLER{number}"), &filler)))
            .env("WANTED", "yes")
            .spawn()
            .unwrap();
        let is_seen = (0..1000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            has_variable(Pid::from_child(&child), "WANTED=y")
        });
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(is_seen);
    }
}
