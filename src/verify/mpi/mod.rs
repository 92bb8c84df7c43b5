//! The ladder: how far an MPI can be shown to work on this host, as the last check of its install.
//!
//! rbuild never links MPI. A [`LadderRun`] reads the files (`linked`), then has the MPI start the
//! probe (`launch`), first on host buffers and then on device buffers. `rungs` turns the checks into
//! the rung that they prove. The probe gets no setting that a user's program would not.

mod cray;
mod diagnose;
mod features;
mod installation;
mod intel;
mod launch;
mod layout;
mod linked;
mod live;
mod loaded;
mod probe;
mod rungs;
mod selection;
mod target;

pub use installation::Installation;
pub use intel::set_up_intel_mpi;
pub use launch::{job_variables, prepare_for_launch};
pub use linked::detect_gpu;
pub use probe::{fetch_crates, keep_probes, probes_of_tree, require_probe, shipped_probes};
pub use target::{Repeat, Target};

use std::collections::BTreeSet;
use std::path::Path;

use rbuild_model::error::{Result, count};
use rbuild_model::receipt::{CheckResult, Ladder, Rung};
use rbuild_plan::settings::Settings;
use rbuild_probe::measurement::Measurement;
use rbuild_probe::protocol::{DeviceFacts, DeviceState, Rank, Vendor, Verdict, Work};
use rbuild_probe::workload::Selection;

use launch::{Launcher, Session};
use live::Live;
use rungs::Findings;

/// What the command line adds to the settings.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub require_gpu: bool,
    /// Tests for this vendor, or for none, whatever the MPI claims.
    pub gpu: Option<Option<Vendor>>,
    /// Patterns for the probe's checks to run. None: all.
    pub only: Vec<glob::Pattern>,
    pub benchmark: Option<Selection>,
}

#[derive(Debug, Clone)]
pub struct Climb {
    pub checks: Vec<CheckResult>,
    pub ladder: Ladder,
    pub measurements: Vec<Measurement>,
}

pub struct LadderRun<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub options: &'a Options,
    pub on_activity: &'a dyn Fn(&str),
    /// Gets each check once, as soon as its result is known.
    pub on_check: &'a dyn Fn(&CheckResult),
}

/// The names that `--check` can select.
pub fn check_names() -> Vec<String> {
    let at = |on_device| {
        let work = checks_at(on_device).chain([Work::Benchmark]);
        work.map(move |work| work.name(on_device))
    };
    at(false).chain(at(true)).collect()
}

fn checks_at(on_device: bool) -> impl Iterator<Item = Work> {
    Work::checks().filter(move |work| work.exists(on_device))
}

fn ready_devices(ranks: &[Rank]) -> impl Iterator<Item = &DeviceFacts> {
    ranks.iter().filter_map(Rank::ready_device)
}

/// How a message names a rank.
fn who(rank: &Rank) -> String {
    format!("rank {} on {}", rank.number, rank.host)
}

impl LadderRun<'_> {
    /// `audit` holds the checks that rbuild has made of its own install. A new probe is kept in
    /// `shared_cache`, for other users, if there is one.
    pub fn climb(&self, audit: &[CheckResult], shared_cache: Option<&Path>) -> Result<Climb> {
        let mut findings = Findings::new(self, audit);
        let live = Live::new(self);
        match probe::obtain(self.target, self.settings, shared_cache, self.on_activity)? {
            Ok(program) => {
                let launcher = Launcher::new(
                    self.target,
                    self.settings,
                    program,
                    &live,
                    self.has_one_rank(),
                );
                self.run_probe(&launcher, &mut findings)?
            }
            Err(reason) => {
                self.check_files(&[], &mut findings);
                findings.add(Rung::Loaded, "mpi.launch", Verdict::Fail(reason.into()));
                self.leave_out_all("there is no probe", &mut findings);
            }
        }
        let climb = findings.finish();
        live.tell(&climb.checks);
        Ok(climb)
    }

    /// Only a benchmark may: no message goes anywhere.
    fn has_one_rank(&self) -> bool {
        self.options.benchmark.is_some() && self.settings.ranks == Some(1)
    }

    /// Which files matter depends on what the ranks have selected.
    fn check_files(&self, ranks: &[Rank], findings: &mut Findings) {
        linked::check(self.target, ranks, findings);
        loaded::check_components(self.target, findings);
    }

    fn run_probe(&self, launcher: &Launcher, findings: &mut Findings) -> Result<()> {
        (self.on_activity)("check on host buffers");
        let mut work = self.work_to_run(false);
        work.retain(|work| !work.needs_own_launch());
        let host = launcher.run(None, work, self.options)?;
        self.check_files(&host.ranks, findings);
        if let Some(failure) = &host.start_failure {
            findings.fail(Rung::Loaded, "mpi.launch", failure, &[]);
            self.leave_out_all("the ranks did not start", findings);
            return Ok(());
        }
        loaded::check_ranks(self.target, self.settings, &host.ranks, findings);
        self.record(&host, false, findings);
        for work in self
            .work_to_run(false)
            .into_iter()
            .filter(|work| work.needs_own_launch())
        {
            features::check(self, launcher, work, &host.ranks, findings)?;
            launcher.live.tell(&findings.results());
        }
        self.run_on_device(launcher, findings)?;
        selection::check_fabric(self.settings, &host.ranks, findings);
        Ok(())
    }

    fn run_on_device(&self, launcher: &Launcher, findings: &mut Findings) -> Result<()> {
        let Some(vendor) = self.target.gpu else {
            self.leave_out(true, "", findings);
            return Ok(());
        };
        (self.on_activity)("check on device buffers");
        let device = launcher.run(Some(vendor), self.work_to_run(true), self.options)?;
        findings.note_devices(&device.ranks);
        let failed_start = device.start_failure.clone().map(Verdict::Fail);
        match failed_start.unwrap_or_else(|| judge_devices(&device.ranks)) {
            Verdict::Pass(detail) => {
                findings.pass(Rung::OnDevice, "gpu.device", detail);
                self.record(&device, true, findings);
                selection::check_ipc(&device, findings);
            }
            Verdict::Fail(failure) => {
                findings.fail(Rung::OnDevice, "gpu.device", &failure, &device.ranks);
                self.leave_out(true, "the device cannot be used", findings);
            }
            Verdict::NotRun(reason) | Verdict::Inapplicable(reason) => {
                findings.skip(Rung::OnDevice, "gpu.device", &reason);
                self.leave_out(true, &reason, findings);
            }
        }
        Ok(())
    }

    /// The checks that apply and that the user has selected, then the benchmark.
    fn selected_work(&self, on_device: bool) -> Vec<Work> {
        let only = &self.options.only;
        let is_selected = |work: &Work| {
            only.is_empty()
                || only
                    .iter()
                    .any(|pattern| pattern.matches(&work.name(on_device)))
        };
        let is_open_mpi_5 = self.target.installation.has_accelerators;
        let checks = checks_at(on_device)
            .filter(|&work| work != Work::Ucc || self.target.gives_ucc("allreduce"))
            .filter(|work| is_open_mpi_5 || !matches!(work, Work::Sessions | Work::Revoke))
            .filter(is_selected);
        checks
            .chain(self.options.benchmark.as_ref().map(|_| Work::Benchmark))
            .collect()
    }

    fn work_to_run(&self, on_device: bool) -> Vec<Work> {
        let mut work = self.selected_work(on_device);
        work.retain(|&work| self.reason_to_leave_out(work, on_device).is_none());
        work
    }

    fn reason_to_leave_out(&self, work: Work, on_device: bool) -> Option<&'static str> {
        if self.settings.skips_check(&work.name(on_device)) {
            return Some("the setting skip-checks leaves it out");
        }
        let sends = !matches!(work, Work::Kernel(_) | Work::Benchmark);
        (sends && self.has_one_rank()).then_some("it needs two ranks")
    }

    fn leave_out_all(&self, reason: &str, findings: &mut Findings) {
        self.leave_out(false, reason, findings);
        self.leave_out(true, reason, findings);
    }

    fn leave_out(&self, on_device: bool, reason: &str, findings: &mut Findings) {
        if on_device && self.target.gpu.is_none() {
            let reason = if self.target.installation.is_cray {
                "Cray MPICH has no GTL library for GPU buffers that loads here; load a craype-accel module and the GPU's runtime"
            } else {
                "this MPI claims no GPU support"
            };
            return findings.skip(Rung::OnDevice, "gpu.device", reason);
        }
        for work in self.selected_work(on_device) {
            findings.skip(Rung::of_place(on_device), &work.name(on_device), reason);
        }
    }

    fn record(&self, session: &Session, on_device: bool, findings: &mut Findings) {
        let rung = Rung::of_place(on_device);
        for work in self.selected_work(on_device) {
            let name = work.name(on_device);
            let verdict = session
                .verdicts
                .iter()
                .find(|(done, _)| *done == work)
                .map(|(_, verdict)| verdict);
            match (
                verdict,
                self.target
                    .unclaimed(work, &session.ranks)
                    .filter(|_| on_device),
            ) {
                (None, _) => {
                    // Without a reason, it has a launch of its own.
                    if let Some(reason) = self.reason_to_leave_out(work, on_device) {
                        findings.skip(rung, &name, reason);
                    }
                }
                (Some(Verdict::Fail(failure)), Some(feature)) => {
                    findings.excuse(&name, feature, failure)
                }
                (Some(Verdict::Fail(failure)), None) => {
                    findings.fail(rung, &name, failure, &session.ranks)
                }
                (Some(verdict), _) => findings.add(rung, &name, verdict.clone()),
            }
        }
        if let Some(failure) = &session.end_failure {
            let name = if on_device {
                "gpu.finalize"
            } else {
                "mpi.finalize"
            };
            findings.fail(rung, name, failure, &session.ranks);
        }
        findings.note_session(session, on_device);
    }
}

/// Every rank needs a device. One that is there and cannot be used is a failure.
fn judge_devices(ranks: &[Rank]) -> Verdict {
    let mut devices = BTreeSet::new();
    let mut absent = None;
    for rank in ranks {
        match &rank.device {
            Some(DeviceState::Unusable(cause)) => {
                return Verdict::Fail(format!("{}: {cause}", who(rank)).into());
            }
            Some(DeviceState::Absent(reason)) => absent = absent.or(Some((rank, reason))),
            Some(DeviceState::Ready(facts)) => drop(devices.insert((&rank.host, &facts.address))),
            None => {}
        }
    }
    match absent {
        None => Verdict::Pass(format!(
            "{} ranks on {}",
            ranks.len(),
            count(devices.len(), "device")
        )),
        Some((_, reason)) if devices.is_empty() => Verdict::NotRun(reason.clone()),
        Some((rank, reason)) => Verdict::NotRun(format!("{}: {reason}", who(rank))),
    }
}
