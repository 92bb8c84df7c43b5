//! Starting the probe, and starting it again after a check that takes the ranks down.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::process::Command;

use rbuild_model::environment::{Environment, system_library_folders};
use rbuild_model::error::Result;
use rbuild_plan::settings::Settings;
use rbuild_probe::measurement::{Link, Measurement};
use rbuild_probe::protocol::{Event, Fault, Rank, Request, Symptom, Vendor, Verdict, Work};

use super::installation::Flavour;
use super::live::Live;
use super::{Options, Target, cray, linked};
use crate::process::{self, Failure, Limits};
use crate::verify::{Output, capture_by_line};

/// The job's access to a Slingshot network, without which libfabric's provider does not open.
const CREDENTIALS: &str = "SLINGSHOT_";
/// A batch system gives each step and host its own, so the launcher's only fill the gaps.
const SET_IF_UNSET: &str = r#"until [ "$1" = /usr/bin/env ]; do printenv "${1%%=*}" >/dev/null || export "$1"; shift; done; exec "$@""#;
/// What places a launcher in its batch job, lets it reach other hosts, and picks its devices.
const FROM_CALLER: [&str; 21] = [
    "SLURM_",
    "PBS_",
    "SGE_",
    "LSB_",
    "LSF_",
    "PALS_",
    "FLUX_",
    CREDENTIALS,
    "I_MPI_HYDRA_",
    "I_MPI_PMI",
    "I_MPI_PMI_LIBRARY",
    "PE_HOSTFILE",
    "JOB_ID",
    "ARC",
    "NSLOTS",
    "SSH_AUTH_SOCK",
    "KRB5CCNAME",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];
/// What every rank needs, also on hosts to which the launcher would not carry it.
const FOR_RANKS: [&str; 13] = [
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "UCX_",
    "UCC_",
    "OMPI_MCA_",
    "OPAL_PREFIX",
    "PMIX_PREFIX",
    "MPICH_",
    "MPIR_CVAR_",
    "I_MPI_",
    "FI_",
    "HSA_",
    "RBUILD_PROBE_",
];

#[derive(Clone)]
pub struct Launcher<'a> {
    target: &'a Target,
    settings: &'a Settings,
    program: PathBuf,
    ranks: usize,
    /// One that the manual tells users to set, as `NAME=VALUE`.
    user_variable: Option<&'static str>,
    pub live: &'a Live<'a>,
}

/// All that the launches for one place, host or device, have shown.
#[derive(Clone, Default)]
pub struct Session {
    pub ranks: Vec<Rank>,
    pub verdicts: Vec<(Work, Verdict)>,
    pub components: Vec<(Work, Vec<String>)>,
    pub links: Vec<Link>,
    pub measurements: Vec<Measurement>,
    pub start_failure: Option<Fault>,
    /// All work was done, and then MPI did not shut down cleanly.
    pub end_failure: Option<Fault>,
}

/// What one launch says of how far it came.
#[derive(Default)]
struct Transcript {
    ranks: Vec<Rank>,
    verdicts: Vec<Verdict>,
    place: Option<String>,
    cause: Option<Fault>,
    has_ended: bool,
}

impl Transcript {
    /// What the ranks selected and measured goes straight to `session`.
    fn read(output: &Output, ranks: usize, session: &mut Session) -> Self {
        let mut read = Self::default();
        for event in output.text.lines().filter_map(Event::from_line) {
            match event {
                Event::WrongWorld { size } => {
                    read.cause = Some(Symptom::WrongWorld.fault(format!(
                        "{ranks} ranks were asked for, and a rank finds {size} in its world"
                    )))
                }
                Event::Aborted { rank, cause } => {
                    read.cause = read.cause.or(Some(format!("rank {rank}: {cause}").into()))
                }
                Event::Rank(rank) => read.ranks.push(rank),
                Event::Started(_) => read.place = None,
                Event::At(place) => read.place = Some(place),
                Event::Busy => {}
                Event::Components(work, names) => session.components.push((work, names)),
                Event::Linked(link) => session.links.push(link),
                Event::Measured(measurement) => session.measurements.push(measurement),
                Event::Finished(verdict) => read.verdicts.push(verdict),
                Event::Ended => read.has_ended = true,
            }
        }
        read
    }

    fn failure(&self, output: &Output) -> Fault {
        let lines = telling_lines(&output.text);
        let fault = match (&self.cause, &output.ended) {
            (Some(cause), _) => cause.clone(),
            (None, Ok(())) => Symptom::Crash.fault(format!("the ranks ended early{lines}")),
            (None, Err(how)) => {
                let symptom = match how {
                    Failure::NotStarted(_) => Symptom::NoLauncher,
                    Failure::Silent(_) => Symptom::Hang,
                    _ => Symptom::Crash,
                };
                symptom.fault(format!("the launcher {how}{lines}"))
            }
        };
        match &self.place {
            Some(place) => fault.at(format!("at {place}")),
            None => fault,
        }
    }
}

/// A launcher says which rank died, amid rules, backtraces and advice.
fn telling_lines(text: &str) -> String {
    let is_frame =
        |line: &str| line.contains("[0x") || line.contains("+0x") || line.contains(" 0x0000");
    let has_words = |line: &&str| {
        line.contains(char::is_alphabetic) && !is_frame(line) && Event::from_line(line).is_none()
    };
    let lines: Vec<&str> = text.lines().filter(has_words).collect();
    let shown = lines
        .iter()
        .enumerate()
        .filter(|(at, _)| *at < 5 || at + 5 >= lines.len());
    shown
        .map(|(_, line)| format!("\n{}", process::quoted(line)))
        .collect()
}

/// The caller's variables that tell of its batch job.
pub fn job_variables() -> Environment {
    let mut environment = Environment::of_caller();
    environment.0.retain(|name, _| {
        let fits =
            |known: &&str| name == known || (known.ends_with('_') && name.starts_with(known));
        FROM_CALLER.iter().any(fits)
    });
    environment
}

/// Adds what a launcher needs from the caller.
pub fn prepare_for_launch(environment: &mut Environment) {
    let mut caller = Environment::of_caller();
    caller
        .entries("PATH")
        .for_each(|folder| environment.append("PATH", folder));
    environment.0.extend(
        job_variables()
            .0
            .into_iter()
            .chain(caller.0.remove_entry("HOME")),
    );
    process::allow_ranks_as_root(environment);
}

impl<'a> Launcher<'a> {
    pub fn new(
        target: &'a Target,
        settings: &'a Settings,
        program: PathBuf,
        live: &'a Live,
        is_alone: bool,
    ) -> Self {
        // With two on each host, data goes both between a host's devices and between hosts.
        let is_doubled = target.gpu.is_some() && settings.ranks.is_none();
        let ranks = settings.rank_count().max(if is_doubled {
            2 * settings.hosts.len()
        } else {
            0
        });
        Self {
            target,
            settings,
            program,
            ranks: if is_alone { 1 } else { ranks },
            user_variable: None,
            live,
        }
    }

    pub fn with_variable(&self, assignment: &'static str) -> Self {
        Self {
            user_variable: Some(assignment),
            ..self.clone()
        }
    }

    pub fn run(
        &self,
        device: Option<Vendor>,
        work: Vec<Work>,
        options: &Options,
    ) -> Result<Session> {
        // Work with a launch of its own is only an attempt, and `features` judges several together.
        let live = Some(self.live).filter(|_| !work.iter().any(|work| work.needs_own_launch()));
        let session = self.launch_until_done(device, work, options, live)?;
        live.inspect(|live| live.catch_up(&session, device.is_some()));
        Ok(session)
    }

    fn launch_until_done(
        &self,
        device: Option<Vendor>,
        work: Vec<Work>,
        options: &Options,
        live: Option<&Live>,
    ) -> Result<Session> {
        let mut session = Session::default();
        let mut queue = VecDeque::from(work);
        let limits = Limits {
            silence: Some(self.settings.check_timeout),
            ..Limits::default()
        };
        loop {
            let request = Request {
                ranks: self.ranks,
                device,
                runtime_folders: linked::runtime_folders(self.target),
                variables: self.rank_variables(),
                work: queue.iter().copied().collect(),
                selection: options.benchmark.clone().unwrap_or_default(),
                limit_seconds: self.settings.check_timeout.as_secs(),
            };
            live.inspect(|live| live.catch_up(&session, device.is_some()));
            let on_line = |line: &str| {
                live.into_iter()
                    .for_each(|live| live.hear(line, self.ranks))
            };
            let output = capture_by_line(&mut self.command(&request), limits, &on_line);
            process::check_signal()?;
            let mut transcript = Transcript::read(&output, request.ranks, &mut session);
            if session.ranks.is_empty() {
                if transcript.ranks.len() != request.ranks {
                    session.start_failure = Some(transcript.failure(&output));
                    return Ok(session);
                }
                session.ranks = std::mem::take(&mut transcript.ranks);
            }

            let finished = transcript.verdicts.len().min(queue.len());
            session
                .verdicts
                .extend(queue.drain(..finished).zip(transcript.verdicts.drain(..)));
            if transcript.has_ended && output.ended.is_ok() {
                return Ok(session);
            }
            let Some(fatal) = queue.pop_front() else {
                transcript.place = None;
                session.end_failure = Some(transcript.failure(&output));
                return Ok(session);
            };
            session
                .verdicts
                .push((fatal, Verdict::Fail(transcript.failure(&output))));
            if queue.is_empty() {
                return Ok(session);
            }
        }
    }

    fn command(&self, request: &Request) -> Command {
        let mut environment = self.target.environment.clone();
        prepare_for_launch(&mut environment);
        environment.0.remove("LD_PRELOAD");

        let words = self.launcher_words();
        let mut command = environment.command(words.first().map_or("", String::as_str));
        command.args(words.iter().skip(1));
        let credentials = environment
            .0
            .iter()
            .filter(|(name, _)| name.starts_with(CREDENTIALS));
        let credentials =
            Vec::from_iter(credentials.map(|(name, value)| format!("{name}={value}")));
        if !credentials.is_empty() {
            command
                .args(["/bin/sh", "-c", SET_IF_UNSET, "sh"])
                .args(credentials);
        }
        command.arg("/usr/bin/env");
        command.args(&request.variables);
        command
            .arg(&self.program)
            .arg(serde_json::json!(request).to_string());
        command
    }

    /// As `NAME=VALUE` words for `env`.
    fn rank_variables(&self) -> Vec<String> {
        let mut environment = self.target.environment.clone();
        prepare_for_launch(&mut environment);
        let installation = &self.target.installation;
        // The probe has no run path. This goes last, so that whatever would shadow the MPI for a
        // user's program does so for the probe.
        let libdir = installation.libdir();
        if !system_library_folders()
            .iter()
            .any(|folder| folder == libdir)
        {
            environment.append("LD_LIBRARY_PATH", &libdir.to_string_lossy());
        }
        let vendor = self.target.gpu.filter(|_| installation.is_cray);
        if let Some(gtl) = vendor.and_then(|vendor| cray::gtl(self.target, vendor).ok()) {
            environment.append("LD_PRELOAD", &gtl.to_string_lossy());
        }
        environment
            .0
            .retain(|name, _| FOR_RANKS.iter().any(|start| name.starts_with(start)));
        let words = environment
            .0
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        words.chain(self.user_variable.map(String::from)).collect()
    }

    /// The ranks go to the hosts in turn.
    fn launcher_words(&self) -> Vec<String> {
        let ranks = self.ranks.to_string();
        let hosts = self.settings.hosts.join(",");
        if let Some(words) = self.settings.launcher_for(self.ranks) {
            return words;
        }
        let (placement, host_flag): (&[&str], _) = match self.target.installation.flavour {
            Flavour::OpenMpi => (
                &["--map-by", "node:OVERSUBSCRIBE", "--bind-to", "none"],
                "--host",
            ),
            Flavour::Mpich => (&["-ppn", "1"], "-hosts"),
        };
        let mpiexec = self.target.installation.mpiexec.to_string_lossy();
        let mut words = [&[&*mpiexec, "-n", &ranks], placement].concat();
        if !hosts.is_empty() {
            words.extend([host_flag, &hosts]);
        }
        words.into_iter().map(String::from).collect()
    }
}
