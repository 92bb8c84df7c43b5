//! Shares for the tools that a command starts, such as the ninja under pip.
//!
//! A script of the tool's name comes first on `PATH`. It writes its requests into a named pipe,
//! because Python closes inherited ones, and reads each answer from a pipe of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::Request;
use super::jobserver::{Jobserver, pause};
use super::ninja::{Change, Ninja};
use super::share::{LONG_WAIT, Share};

pub(super) const TOOLS: [&str; 3] = ["ninja", "cargo", "cmake"];
/// For a ninja, which can get the rest of its part later.
const SHORT_WAIT: Duration = Duration::from_secs(5);
const END: &str = "end";

pub struct OnDemand {
    requests: File,
    server: Option<JoinHandle<()>>,
    _pipes: TempDir,
}

/// One of the scripts.
struct Client<'a> {
    share: Share<'a>,
    answers: File,
    can_restart: bool,
    state: State,
}

enum State {
    Asking { tool: i32, since: Instant },
    Fixed,
    Running(Ninja),
    Interrupted(Change),
}

/// Build systems remember where they found a tool, so this is the same for all of a build's commands.
pub(super) fn folder(build_folder: &Path) -> PathBuf {
    build_folder.join("tmp/slots")
}

fn write_scripts(request: &Request) -> Result<PathBuf> {
    // Extensions start side by side.
    static WRITING: Mutex<()> = Mutex::new(());
    let folder = folder(request.build_folder);
    let _alone = WRITING.lock();
    files::create_folder(&folder)?;
    for tool in TOOLS
        .iter()
        .filter(|tool| request.environment.which(tool).is_some())
    {
        let script = folder.join(tool);
        if !script.exists() {
            // A file cannot run while any child that rbuild is starting has it open for writing.
            let text = folder.join("script");
            files::write_unsynced(&text, include_str!("on-demand.sh"))?;
            let mut install = request.environment.command("install");
            install
                .args(["-m", "755"])
                .args([&text, &script])
                .output()
                .on("write", &script)?;
        }
    }
    Ok(folder)
}

/// For both directions, so that opening it does not wait and reading it does not end.
fn open_pipe(path: &Path) -> std::io::Result<File> {
    File::options().read(true).write(true).open(path)
}

impl OnDemand {
    pub(super) fn serve(
        jobserver: &Jobserver,
        command: &mut Command,
        request: &Request,
    ) -> Result<Self> {
        let scripts = write_scripts(request)?;
        let pipes = TempDir::new_in(&scripts).on("write in", &scripts)?;
        let path = pipes.path().join("requests");
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)
            .map_err(std::io::Error::from)
            .on("make", &path)?;
        let requests = open_pipe(&path).on("open", &path)?;
        let incoming = open_pipe(&path).on("open", &path)?;
        let usual = request.environment.0.get("PATH").map_or("", String::as_str);
        command
            .env("PATH", format!("{}:{usual}", scripts.display()))
            .env("RBUILD_SLOTS", &path);
        let jobserver = jobserver.clone();
        let most = request.most;
        let server = thread::spawn(move || answer(&jobserver, most, &path, incoming));
        Ok(Self {
            requests,
            server: Some(server),
            _pipes: pipes,
        })
    }
}

impl Drop for OnDemand {
    fn drop(&mut self) {
        let _ = self.requests.write_all(format!("{END}\n").as_bytes());
        let _ = self.server.take().map(JoinHandle::join);
    }
}

/// A request is the script's process number, a word, and the number that the tool is going to have.
fn answer(jobserver: &Jobserver, most: usize, path: &Path, incoming: File) {
    let mut clients = BTreeMap::<String, Client>::new();
    let mut incoming = BufReader::new(incoming);
    loop {
        let patience = (!clients.is_empty()).then(pause);
        let has_line = !incoming.buffer().is_empty()
            || poll(
                &mut [PollFd::new(incoming.get_ref(), PollFlags::IN)],
                patience.as_ref(),
            )
            .is_ok_and(|ready| ready > 0);
        let mut line = String::new();
        if has_line && (incoming.read_line(&mut line).is_err() || line.trim() == END) {
            return;
        }
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [script, "done"] => drop(clients.remove(script)),
            [script, kind, tool] => {
                let tool = tool.parse().unwrap_or(0);
                let can_restart = kind == "restartable";
                if let Some(client) = clients.get_mut(script) {
                    client.resume(tool);
                } else if let Ok(answers) = open_pipe(&path.with_extension(script)) {
                    let share = Share::new(jobserver, most, can_restart);
                    let state = State::Asking {
                        tool,
                        since: Instant::now(),
                    };
                    clients.insert(
                        script.into(),
                        Client {
                            share,
                            answers,
                            can_restart,
                            state,
                        },
                    );
                }
            }
            _ => {}
        }
        clients.values_mut().for_each(Client::attend);
    }
}

impl Client<'_> {
    fn say(&self, line: impl std::fmt::Display) {
        let _ = (&self.answers).write_all(format!("{line}\n").as_bytes());
    }

    fn start(&mut self, tool: i32, jobs: usize) {
        self.say(jobs);
        self.state = if self.can_restart {
            State::Running(Ninja::new(tool, jobs))
        } else {
            State::Fixed
        };
    }

    fn resume(&mut self, tool: i32) {
        match self.state {
            State::Interrupted(Change::Shrink) => self.share.keep(self.share.fair_part()),
            _ => drop(self.share.settle()),
        }
        self.start(tool, self.share.jobs());
    }

    fn attend(&mut self) {
        match &mut self.state {
            &mut State::Asking { tool, since } => {
                let wait = if self.can_restart {
                    SHORT_WAIT
                } else {
                    LONG_WAIT
                };
                if self.share.gather() || since.elapsed() > wait {
                    self.start(tool, self.share.settle());
                }
            }
            State::Running(ninja) => {
                if let Some((change, pid)) = ninja.review(&self.share).zip(Pid::from_raw(ninja.pid))
                {
                    self.say("again");
                    let _ = kill_process(pid, Signal::TERM);
                    self.state = State::Interrupted(change);
                }
            }
            State::Fixed | State::Interrupted(_) => {}
        }
    }
}
