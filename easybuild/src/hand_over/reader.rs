//! One `eb` that stays for the whole plan, because it takes far longer to start than to read a file.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_plan::settings::Settings;
use serde_json::{Value, json};

use super::command;
use super::description::Description;

const ANSWER: &str = "@rbuild ";
const COMPLAINTS: &str = "stderr";

struct Reader {
    child: Child,
    answers: BufReader<ChildStdout>,
    /// The bridge removes it when its input ends, which is when rbuild does.
    folder: PathBuf,
}

impl Reader {
    fn start(flags: &[String], settings: &Settings) -> Result<Self> {
        let program = command::needed_program()?;
        let folder = files::scratch()?.keep();
        let complaints = File::create(folder.join(COMPLAINTS)).on("write in", &folder)?;
        let mut child = Command::new(program)
            .args(flags)
            .args([
                command::NEEDS_BRIDGE.into(),
                format!("--tmpdir={}", folder.display()),
            ])
            .envs(settings.env.iter().map(|(name, value)| (&**name, value)))
            .env("PYTHONPATH", command::bridge(&folder, settings)?)
            .env("RBUILD_CALL", json!({ "folder": folder }).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(complaints)
            .spawn()
            .on("start", program)?;
        let answers = child
            .stdout
            .take()
            .ok_or_else(|| Error::failure("`eb` has no output"))?;
        Ok(Self {
            child,
            answers: BufReader::new(answers),
            folder,
        })
    }

    /// The error says why `eb` has ended.
    fn ask(&mut self, request: &Value) -> Result<Value> {
        let _ = self
            .child
            .stdin
            .as_mut()
            .map(|input| writeln!(input, "{request}"));
        let lines = (&mut self.answers)
            .split(b'\n')
            .map_while(std::io::Result::ok);
        let mut answers = lines
            .filter_map(|line| serde_json::from_slice(line.strip_prefix(ANSWER.as_bytes())?).ok());
        if let Some(answer) = answers.next() {
            return Ok(answer);
        }
        let _ = self.child.wait();
        let said = fs::read(self.folder.join(COMPLAINTS)).unwrap_or_default();
        files::remove(&self.folder)?;
        let said = String::from_utf8_lossy(&said);
        let lines = || said.lines().map(str::trim).filter(|line| !line.is_empty());
        let why = lines()
            .find(|line| line.starts_with("ERROR"))
            .or(lines().next_back());
        Err(Error::request(format!(
            "`eb` does not start: {}",
            why.unwrap_or("it says nothing")
        )))
    }
}

fn ask(request: &Value, settings: &Settings) -> Result<Value> {
    /// With its flags and variables. Each cell of a run may have others.
    static RUNNING: Mutex<Option<(Value, Result<Reader>)>> = Mutex::new(None);
    let mut flags = command::usual_flags(settings);
    flags.extend(
        settings
            .optarch
            .text()
            .map(|flags| format!("--optarch={flags}")),
    );
    let key = json!([flags, settings.env]);
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    running.take_if(|(running_key, _)| *running_key != key);
    let (_, reader) = running.get_or_insert_with(|| (key, Reader::start(&flags, settings)));
    let answer = reader
        .as_mut()
        .map_err(|error| error.clone())
        .and_then(|reader| reader.ask(request));
    answer.inspect_err(|error| *reader = Err(error.clone()))
}

/// False also where `eb` cannot be asked.
pub(super) fn lacks_easyblock(name: &str, settings: &Settings) -> bool {
    ask(&json!({ "easyblock": name }), settings).is_ok_and(|answer| answer.get("error").is_some())
}

pub(super) fn describe(
    file: &Path,
    search_path: &[PathBuf],
    settings: &Settings,
) -> Result<Description> {
    let answer = ask(
        &json!({ "file": file, "search_path": search_path }),
        settings,
    )?;
    match answer["error"].as_str() {
        Some(why) => Err(Error::request(format!("EasyBuild cannot read it: {why}"))),
        None => serde_json::from_value(answer).map_err(|cause| {
            Error::request(format!(
                "rbuild cannot use what EasyBuild says of it: {cause}"
            ))
        }),
    }
}
