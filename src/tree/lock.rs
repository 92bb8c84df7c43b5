//! One writer per package, with nothing but `mkdir` and `rename`, which NFS and Lustre both have.
//!
//! The lock is a folder with one file, named after its holder. A folder is only renamed onto an
//! absent or empty one, and only one process can rename a dead holder's file to its own name.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::thread;

use crate::error::{OnPath, Result};
use crate::{files, process};

pub struct Lock {
    holder_file: PathBuf,
}

impl Lock {
    /// Waits for the lock, and calls `on_wait` with the holder if it has to.
    pub fn acquire(folder: &Path, on_wait: &dyn Fn(&str)) -> Result<Self> {
        let me = holder_name(std::process::id()).unwrap_or_else(|| format!("{}@0@0", host_name()));
        let holder_file = folder.join(&me);
        let claim = PathBuf::from(format!("{}.{me}", folder.display()));
        let mut announced = false;
        loop {
            process::check_signal()?;
            files::create_folder(&claim)?;
            File::create(claim.join(&me)).on("write in", &claim)?;
            let Err(cause) = fs::rename(&claim, folder) else { return Ok(Self { holder_file }) };
            files::remove(&claim)?;
            if !matches!(cause.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) {
                return Err(cause).on("lock", folder);
            }
            if let Some(holder) = fs::read_dir(folder).into_iter().flatten().flatten().next() {
                let name = holder.file_name().to_string_lossy().into_owned();
                let mut fields = name.split('@');
                let (host, pid) =
                    (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
                let is_dead = host == host_name()
                    && pid.parse().is_ok_and(|pid| pid != 0 && is_gone(pid, &name));
                if is_dead && fs::rename(holder.path(), &holder_file).is_ok() {
                    return Ok(Self { holder_file });
                }
                if !std::mem::replace(&mut announced, true) {
                    on_wait(&format!("process {pid} on {host}, which holds {}", folder.display()));
                }
            }
            thread::sleep(process::POLL);
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If these fail, the next writer finds a dead holder.
        let _ = fs::remove_file(&self.holder_file);
        let _ = fs::remove_dir(files::parent(&self.holder_file));
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `HOST@PID@START`. The start time tells a process from a later one with the same number.
fn holder_name(pid: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let started = if *fields.first()? == "Z" { "ended" } else { fields.get(19)? };
    Some(format!("{}@{pid}@{started}", host_name()))
}

fn is_gone(pid: u32, holder: &str) -> bool {
    match holder_name(pid) {
        Some(running) => running != holder,
        // Login nodes often hide other users' processes from /proc.
        None => {
            (i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw)).is_some_and(|pid| {
                rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)
            })
        }
    }
}
