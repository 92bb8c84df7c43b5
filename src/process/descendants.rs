//! Making sure that nothing which rbuild started outlives its use, also when rbuild is killed.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files::{self, FileTime};
use rustix::process::{Pid, Signal, kill_process};

use super::{GRACE, Identity, POLL, inspection};

/// Keeps the last line that it was sent. When rbuild's end of the pipe closes, it stops the process
/// groups and writes the files in that line. It asks first, so that make can delete a half-written target.
const GUARDIAN: &str = r#"set -f; while read -r line; do last=$line; done
groups=${last%%:*}
[ -z "$groups" ] || kill -TERM $groups || groups=
for file in ${last#*:}; do printf '' > "$file"; done
[ -z "$groups" ] || { sleep 3 && kill -KILL $groups; }"#;

/// In a group of its own, which the signals for rbuild's do not reach.
fn shell(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", script])
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir("/")
        .process_group(0);
    shell
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    shell
}

struct Guardian {
    pipe: Option<ChildStdin>,
    groups: BTreeSet<i32>,
    files: BTreeSet<PathBuf>,
}

/// Changes what the guardian is to do.
fn instruct(change: impl FnOnce(&mut Guardian)) {
    static GUARDIAN_PROCESS: LazyLock<Mutex<Guardian>> = LazyLock::new(|| {
        let pipe = shell(GUARDIAN)
            .spawn()
            .ok()
            .and_then(|mut child| child.stdin.take());
        Mutex::new(Guardian {
            pipe,
            groups: BTreeSet::new(),
            files: BTreeSet::new(),
        })
    });
    let guardian = &mut *GUARDIAN_PROCESS
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    change(guardian);
    let groups = Vec::from_iter(guardian.groups.iter().map(|group| format!("-{group}")));
    let files = Vec::from_iter(guardian.files.iter().map(|file| file.to_string_lossy()));
    let line = format!("{}:{}\n", groups.join(" "), files.join(" "));
    // Without the guardian, the next run on this host finds the survivors by their mark.
    let _ = guardian
        .pipe
        .as_mut()
        .map(|pipe| pipe.write_all(line.as_bytes()));
}

/// Has a process group stopped if rbuild dies while `is_running`.
pub(super) fn guard(group: Pid, is_running: bool) {
    let number = group.as_raw_nonzero().get();
    instruct(|Guardian { groups, .. }| match is_running {
        true => _ = groups.insert(number),
        false => _ = groups.remove(&number),
    });
}

/// Has an empty file written if rbuild is killed before this is dropped. All that is newer than
/// that file is then known to be somebody else's work.
pub struct KillWatch(PathBuf);

impl KillWatch {
    pub fn new(file: PathBuf) -> Self {
        // The guardian parts its list at spaces, which the paths of a tree and of builds do not have.
        if file
            .to_str()
            .is_some_and(|text| !text.contains(char::is_whitespace))
        {
            instruct(|guardian| _ = guardian.files.insert(file.clone()));
        }
        Self(file)
    }

    /// Writes the file although rbuild lives on.
    pub fn note_now(self) {
        let _ = fs::write(&self.0, "");
    }
}

impl Drop for KillWatch {
    fn drop(&mut self) {
        instruct(|guardian| _ = guardian.files.remove(&self.0));
    }
}

/// When a [`KillWatch`] wrote `file`. `None` if its guardian died too, as in a crash of the host.
pub fn time_of_kill(file: &Path) -> Option<FileTime> {
    let time = || Some(files::change_time(&file.metadata().ok()?));
    time().or_else(|| {
        // The guardian may be slower than the next run.
        std::thread::sleep(POLL);
        time()
    })
}

/// A process that waits until this is dropped or rbuild is killed, and then finishes a change.
pub struct StandBy(Child);

/// Has `folder` moved to `to` and a link to `target` left in its place, unless that is done by then.
pub fn stand_by_to_link(folder: &Path, to: &Path, target: &Path) -> Result<StandBy> {
    let script = r#"read -r _; [ -h "$1" ] || { [ ! -e "$1" ] || mv -T -- "$1" "$2"; ln -sT -- "$3" "$1"; }"#;
    let started = shell(script).arg("sh").args([folder, to, target]).spawn();
    started.map(StandBy).on("start", Path::new("/bin/sh"))
}

impl Drop for StandBy {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}

/// A variable that a command's descendants inherit, whichever process group they move to. They
/// are stopped when the mark is dropped.
pub struct Mark {
    value: String,
    made: Instant,
    last_pid: Option<i32>,
}

/// The number of the newest process on this host.
fn last_pid() -> Option<i32> {
    fs::read_to_string("/proc/sys/kernel/ns_last_pid")
        .ok()?
        .trim()
        .parse()
        .ok()
}

impl Mark {
    pub const VARIABLE: &str = "__RBUILD_STARTED_BY";

    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let value = format!(
            "{}/{}/",
            Identity::of_this_process(),
            NEXT.fetch_add(1, Ordering::Relaxed)
        );
        Self {
            value,
            made: Instant::now(),
            last_pid: last_pid(),
        }
    }

    pub fn value(&self) -> &str {
        &self.value
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // Older processes cannot have it, and the numbers do not go all the way round in a second.
        let has_not_wrapped =
            |then: &i32| self.made.elapsed().as_secs() == 0 && last_pid() > Some(*then);
        stop_marked(
            &self.value,
            self.last_pid.filter(has_not_wrapped).unwrap_or(0),
        );
    }
}

/// Stops all that a dead rbuild left running on this host.
pub fn stop_survivors(of: &Identity) {
    stop_marked(&format!("{of}/"), 0);
}

fn stop_marked(start: &str, after_pid: i32) {
    let entry = format!("{}={start}", Mark::VARIABLE);
    let marked = || -> Vec<Pid> {
        inspection::all_processes()
            .filter(|&pid| pid.as_raw_nonzero().get() > after_pid)
            .filter(|&pid| inspection::has_variable(pid, &entry))
            .collect()
    };
    for signal in [Signal::TERM, Signal::KILL] {
        let started = Instant::now();
        let mut asked = BTreeSet::new();
        while started.elapsed() < GRACE {
            let left = marked();
            if left.is_empty() {
                return;
            }
            for pid in left
                .into_iter()
                .filter(|pid| asked.insert(pid.as_raw_nonzero()))
            {
                let _ = kill_process(pid, signal);
            }
            std::thread::sleep(POLL / 10);
        }
    }
}
