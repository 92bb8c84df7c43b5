//! From single checks to the rung that they prove, and no higher.

use std::collections::BTreeSet;

use rbuild_easyblocks::Run;
use rbuild_model::error::count;
use rbuild_model::receipt::{
    CheckResult, CheckStatus, Hardware, Ladder, Rung, RungResult, Selected,
};
use rbuild_probe::measurement::{Link, Measurement};
use rbuild_probe::protocol::Fault;
use rbuild_probe::protocol::{Rank, Verdict};

use super::diagnose::Evidence;
use super::launch::Session;
use super::{Climb, LadderRun, Repeat, check_names, ready_devices};
use crate::verify::not_run;

const STAND_IN: &str = "a stand-in for the GPU runtime, which is no GPU result";

pub struct Findings<'a> {
    run: &'a LadderRun<'a>,
    /// A check without a rung is one that does not apply, or of something that the MPI lacks.
    checks: Vec<(Option<Rung>, CheckResult)>,
    has_failed_audit: bool,
    has_stand_in: bool,
    hardware: Hardware,
    mpi_version: String,
    selected: Selected,
    calls_to_avoid: BTreeSet<&'static str>,
    lacks: Vec<String>,
    pub links: Vec<Link>,
    measurements: Vec<Measurement>,
}

fn distinct<'a>(items: impl Iterator<Item = &'a String>) -> Vec<String> {
    items
        .cloned()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

impl<'a> Findings<'a> {
    pub fn new(run: &'a LadderRun, audit: &[CheckResult]) -> Self {
        let has_failed_audit = audit
            .iter()
            .any(|check| check.status == CheckStatus::Fail && check.name.starts_with("link."));
        Self {
            run,
            checks: Vec::new(),
            has_failed_audit,
            has_stand_in: false,
            hardware: Hardware::default(),
            mpi_version: String::new(),
            selected: Selected::default(),
            calls_to_avoid: BTreeSet::new(),
            lacks: Vec::new(),
            links: Vec::new(),
            measurements: Vec::new(),
        }
    }

    pub fn note_ranks(&mut self, ranks: &[Rank]) {
        self.hardware.hosts = distinct(ranks.iter().map(|rank| &rank.host));
        self.hardware.cpus = distinct(ranks.iter().map(|rank| &rank.cpu));
        self.mpi_version = distinct(ranks.iter().map(|rank| &rank.mpi_version)).join(", ");
        self.selected.pml = ranks.first().and_then(|rank| rank.pml.clone());
        self.selected.provider = ranks.first().and_then(|rank| rank.provider.clone());
    }

    pub fn note_session(&mut self, session: &Session, on_device: bool) {
        let named = session
            .components
            .iter()
            .map(|(work, names)| (work.name(on_device), names.clone()));
        // What a stand-in's buffers get says nothing about a device's.
        self.selected
            .components
            .extend(named.filter(|_| !self.has_stand_in));
        self.links.extend_from_slice(&session.links);
        self.measurements.extend_from_slice(&session.measurements);
    }

    pub fn note_devices(&mut self, ranks: &[Rank]) {
        self.has_stand_in = ready_devices(ranks).any(|facts| facts.stand_in);
        let real = ready_devices(ranks).filter(|facts| !facts.stand_in);
        self.hardware.devices = distinct(real.map(|facts| &facts.name));
    }

    pub fn add(&mut self, rung: Rung, name: &str, verdict: Verdict) {
        let is_gpu = rung == Rung::OnDevice;
        let (status, detail) = match verdict {
            Verdict::Pass(detail) if is_gpu && self.has_stand_in => {
                return self.skip(rung, name, &format!("right only on {STAND_IN}: {detail}"));
            }
            Verdict::Inapplicable(reason) => return self.set_aside(name, reason),
            Verdict::Fail(fault) if self.run.settings.skips_check(name) => {
                let fault = fault.first_line();
                return self.skip(rung, name, &format!("skip-checks leaves it out: {fault}"));
            }
            Verdict::NotRun(reason) if is_gpu && self.run.options.require_gpu => {
                (CheckStatus::Fail, format!("--require-gpu: {reason}"))
            }
            Verdict::NotRun(reason) => (CheckStatus::NotRun, reason),
            Verdict::Pass(detail) => (CheckStatus::Pass, detail),
            Verdict::Fail(Fault { text, .. }) if is_gpu && self.has_stand_in => (
                CheckStatus::Fail,
                format!("{text}\nThis ran on {STAND_IN}."),
            ),
            Verdict::Fail(fault) => (CheckStatus::Fail, fault.text),
        };
        self.checks.push((
            Some(rung),
            CheckResult {
                name: name.into(),
                status,
                detail,
            },
        ));
    }

    pub fn pass(&mut self, rung: Rung, name: &str, detail: String) {
        self.add(rung, name, Verdict::Pass(detail));
    }

    pub fn skip(&mut self, rung: Rung, name: &str, reason: &str) {
        self.add(rung, name, Verdict::NotRun(reason.into()));
    }

    pub fn conclude(
        &mut self,
        rung: Rung,
        name: &str,
        finding: Result<String, impl Into<Fault>>,
        ranks: &[Rank],
    ) {
        match finding {
            Ok(detail) => self.pass(rung, name, detail),
            Err(fault) => self.fail(rung, name, &fault.into(), ranks),
        }
    }

    /// A failure, with its likely cause and a command that repeats it.
    pub fn fail(&mut self, rung: Rung, name: &str, fault: &Fault, ranks: &[Rank]) {
        let target = self.run.target;
        let failures = self
            .checks
            .iter()
            .filter(|(_, check)| check.status == CheckStatus::Fail);
        let failed: Vec<&str> = failures.map(|(_, check)| &*check.name).collect();
        let evidence = Evidence {
            check: name,
            symptom: fault.symptom,
            output: &fault.text,
            ranks,
            failed: &failed,
            gpu: target.gpu,
            toolkit: target.toolkit,
            has_other_ucx: target.has_other_ucx(),
            uses_ucc: target.prefers_ucc(),
            is_cray: target.installation.is_cray,
            has_cray_gpu_switch: target.variable("MPICH_GPU_SUPPORT_ENABLED") == Some("1"),
        };
        let cause = evidence
            .likely_cause()
            .map(|cause| format!("\nlikely cause: {cause}"));
        let repeat = self.repeat_command(name);
        let text = format!(
            "{}{}\nrepeat: {repeat}",
            fault.text,
            cause.unwrap_or_default()
        );
        self.add(rung, name, Verdict::Fail(Fault { text, ..*fault }));
    }

    /// A device check that failed where the MPI never promised more. It proves nothing either way.
    pub fn excuse(&mut self, name: &str, feature: &'static str, fault: &Fault) {
        let attempt = fault.first_line();
        self.calls_to_avoid.insert(feature);
        self.set_aside(name, format!(
            "this MPI does not claim to support {feature} on this device; it was tried, and did not work: {attempt}"
        ));
    }

    /// A part of MPI that programs cannot use as things stand, which the summary then lists.
    pub fn note_lack(&mut self, name: &str, feature: String, detail: String) {
        self.lacks.push(feature);
        self.set_aside(name, detail);
    }

    fn set_aside(&mut self, name: &str, detail: String) {
        self.checks.push((None, not_run(name, detail)));
    }

    fn repeat_command(&self, check: &str) -> Run {
        let LadderRun {
            target,
            settings,
            options,
            ..
        } = self.run;
        let Repeat::Verify(subject) = &target.repeat else {
            return Run::new("rbuild").args(
                std::env::args_os()
                    .skip(1)
                    .map(|arg| arg.to_string_lossy().into_owned()),
            );
        };
        let quote = |words: &Vec<String>| shlex::try_join(words.iter().map(String::as_str)).ok();
        let flags = [
            (
                "--gpu",
                options
                    .gpu
                    .map(|gpu| gpu.map_or("none", |vendor| vendor.feature()).into()),
            ),
            ("--ranks", settings.ranks.map(|ranks| ranks.to_string())),
            ("--fabric", settings.fabric.map(String::from)),
            (
                "--hosts",
                (!settings.hosts.is_empty()).then(|| settings.hosts.join(",")),
            ),
            ("--launcher", settings.launcher.as_ref().and_then(quote)),
            (
                "--check",
                check_names().into_iter().find(|name| name == check),
            ),
        ];
        let given = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value?]));
        Run::new("rbuild")
            .arg("verify")
            .args(subject)
            .args(given.flatten())
    }

    /// What a rung's own checks show.
    fn judge(&self, rung: Rung) -> RungResult {
        let of_rung = self.checks.iter().filter(|(of, _)| *of == Some(rung));
        let of_rung: Vec<&CheckResult> = of_rung.map(|(_, check)| check).collect();
        let with = |status| of_rung.iter().filter(move |check| check.status == status);
        let failed: Vec<&str> = with(CheckStatus::Fail).map(|check| &*check.name).collect();
        let excused = Vec::from_iter(
            self.calls_to_avoid
                .iter()
                .copied()
                .filter(|_| rung == Rung::OnDevice),
        );
        let passed = count(of_rung.len(), "check");
        let is_partial =
            !self.run.options.only.is_empty() && matches!(rung, Rung::Runs | Rung::OnDevice);
        let (status, detail) = match with(CheckStatus::NotRun).next() {
            _ if rung == Rung::Linked && self.has_failed_audit => {
                (CheckStatus::Fail, "the ELF audit failed".into())
            }
            _ if failed.len() > 3 => (
                CheckStatus::Fail,
                format!("{} and {} more", failed[0], failed.len() - 1),
            ),
            _ if !failed.is_empty() => (CheckStatus::Fail, failed.join(", ")),
            Some(check) => (
                CheckStatus::NotRun,
                check.detail.lines().next().unwrap_or_default().into(),
            ),
            None if is_partial => (CheckStatus::NotRun, "--check selected only a part".into()),
            None if of_rung.is_empty() => (CheckStatus::NotRun, "no ranks ran".into()),
            None if excused.is_empty() => (CheckStatus::Pass, passed),
            None => (
                CheckStatus::Pass,
                format!("{passed}, without {}", excused.join(", ")),
            ),
        };
        RungResult {
            rung,
            status,
            detail,
        }
    }

    pub fn results(&self) -> Vec<CheckResult> {
        self.checks.iter().map(|(_, check)| check.clone()).collect()
    }

    pub fn finish(self) -> Climb {
        let gpu = self.run.target.gpu;
        let checks = self.results();
        let [linked, loaded, runs, on_device, mut across] = Rung::ALL.map(|rung| self.judge(rung));
        let passes = |result: &RungResult| result.status == CheckStatus::Pass;
        // Two hosts prove only what passed between them.
        if passes(&across) {
            let hosts = count(self.hardware.hosts.len(), "host");
            (across.status, across.detail) = if !passes(&runs) {
                (
                    runs.status,
                    format!("the ranks were on {hosts}; see `runs`"),
                )
            } else if passes(&on_device) {
                (
                    CheckStatus::Pass,
                    format!("host and device buffers, between {hosts}"),
                )
            } else if gpu.is_none() {
                (CheckStatus::Pass, format!("host buffers, between {hosts}"))
            } else {
                (
                    on_device.status,
                    format!("only host buffers passed between {hosts}"),
                )
            };
        }
        let rungs = vec![linked, loaded, runs, on_device, across];
        // An MPI without GPU support has no device rung to climb.
        let steps = rungs
            .iter()
            .filter(|result| gpu.is_some() || result.rung != Rung::OnDevice);
        let rung = steps
            .take_while(|result| passes(result))
            .last()
            .map(|result| result.rung);
        let ladder = Ladder {
            rung,
            gpu: gpu.map(|vendor| vendor.feature().into()),
            mpi: self.mpi_version,
            hardware: self.hardware,
            rungs,
            selected: self.selected,
            links: self.links,
            avoid: self.calls_to_avoid.into_iter().map(String::from).collect(),
            lacks: self.lacks,
        };
        Climb {
            checks,
            ladder,
            measurements: self.measurements,
        }
    }
}
