//! The ladder: how far an MPI can be shown to work on this host.
//!
//! rbuild never links MPI. It reads the files (`linked`), then has the MPI start the probe, first
//! on host buffers (`loaded`, `runs`) and then on device buffers (`on device`).

mod diagnose;
mod installation;
mod launch;
mod linked;
mod loaded;
mod probe;
mod rungs;

use std::path::{Path, PathBuf};

use rbuild_probe::measurement::Measurement;
use rbuild_probe::protocol::{DeviceState, Message, Rank, Vendor, Verdict, Work};
use rbuild_probe::workload::Selection;

pub use installation::Installation;
pub use launch::prepare_for_launch;
pub use linked::detect_gpu;
pub use probe::{fetch_crates, keep_probes};

use crate::environment::Environment;
use crate::error::Result;
use crate::settings::Settings;
use crate::tree::{CheckResult, Ladder, Rung};
use installation::Flavour;
use launch::{Launcher, Session};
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

/// An MPI, and what it is supposed to be.
pub struct Target {
    pub installation: Installation,
    pub environment: Environment,
    pub gpu: Option<Vendor>,
    /// The release of ROCm or CUDA that it was built with.
    pub toolkit: Option<(u32, u32)>,
    /// The library folders of the UCX and UCC in its graph.
    pub ucx: Option<PathBuf>,
    pub ucc: Option<PathBuf>,
    pub repeat: Repeat,
}

/// How a user can run a failed check again.
pub enum Repeat {
    /// With `rbuild verify` and these arguments.
    Verify(Vec<String>),
    /// The install is rolled back, so only with the command that is running.
    Build,
}

#[derive(Debug, Clone)]
pub struct Climb {
    pub checks: Vec<CheckResult>,
    pub ladder: Ladder,
    pub measurements: Vec<Measurement>,
}

pub struct Climber<'a> {
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub options: &'a Options,
    pub on_activity: &'a dyn Fn(&str),
}

/// The names that `--check` and `skip-checks` can select.
pub fn check_names() -> Vec<String> {
    [false, true]
        .into_iter()
        .flat_map(|on_device| Work::checks().map(move |work| work.name(on_device)))
        .collect()
}

impl Target {
    fn uses_ucx(&self) -> bool {
        // Someone else's MPI may be set up for another transport on purpose.
        let chooses_another =
            self.environment.0.get("OMPI_MCA_pml").is_some_and(|pml| pml != "ucx");
        self.ucx.is_some()
            || (self.installation.is_built_with("pml:ucx", "libucp.") && !chooses_another)
    }

    fn uses_ucc(&self) -> bool {
        self.installation.flavour == Flavour::OpenMpi
            && (self.ucc.is_some() || self.installation.is_built_with("coll:ucc", "libucc."))
    }

    /// The folder of the UCX that the ranks have to use, if anything says which.
    fn intended_ucx(&self) -> Option<PathBuf> {
        self.ucx.clone().or_else(|| self.installation.bound_folder("libucp.so"))
    }

    fn has_other_ucx(&self) -> bool {
        let preloads = self
            .environment
            .0
            .get("LD_PRELOAD")
            .into_iter()
            .flat_map(|list| list.split([':', ' ']));
        let preloaded =
            preloads.map(PathBuf::from).find(|path| path.to_string_lossy().contains("libucp."));
        let on_path = || {
            self.environment
                .entries("LD_LIBRARY_PATH")
                .map(|folder| Path::new(folder).join("libucp.so.0"))
                .find(|path| path.exists())
        };
        let (offered, intended) = (preloaded.or_else(on_path), self.intended_ucx());
        offered.zip(intended).is_some_and(|(offered, folder)| {
            offered.canonicalize().ok() != folder.join("libucp.so.0").canonicalize().ok()
        })
    }

    /// Whether the host lacks the driver without which the vendor's components cannot load.
    fn lacks_driver(&self) -> Option<&'static str> {
        Some("libcuda.so.1").filter(|driver| {
            self.gpu == Some(Vendor::Cuda) && self.environment.find_library(driver).is_none()
        })
    }

    /// Why Open MPI's own manual says that this cannot be expected to work on device buffers.
    fn documented_gap(&self, work: Work) -> Option<&'static str> {
        let Work::Message(message) = work else { return None };
        let (has_ucc, is_rocm) = (self.uses_ucc(), self.gpu == Some(Vendor::Rocm));
        let gap = match message {
            Message::Iallreduce if !has_ucc => "non-blocking reductions need UCC",
            Message::Reduce | Message::Allreduce if !has_ucc && is_rocm => {
                "reductions on ROCm need UCC"
            }
            Message::Put | Message::Get | Message::CrossGet if self.uses_ucx() => {
                "one-sided calls over UCX are unsupported"
            }
            _ => return None,
        };
        (self.installation.flavour == Flavour::OpenMpi).then_some(gap)
    }
}

impl Climber<'_> {
    /// `audit` holds the checks that rbuild has made of its own install. A new probe is kept in
    /// `shared_cache`, for other users, if there is one.
    pub fn climb(&self, audit: &[CheckResult], shared_cache: Option<&Path>) -> Result<Climb> {
        let mut findings = Findings::new(self, audit);
        linked::check(self.target, &mut findings);
        loaded::check_components(self.target, &mut findings);
        match probe::obtain(self.target, self.settings, shared_cache, self.on_activity)? {
            Ok(program) => {
                self.run_probe(&Launcher::new(self.target, self.settings, program), &mut findings)?
            }
            Err(reason) => {
                findings.add(Rung::Loaded, "mpi.launch", Verdict::NotRun(reason));
                self.leave_out(&[false, true], "there is no probe", &mut findings);
            }
        }
        Ok(findings.finish())
    }

    fn run_probe(&self, launcher: &Launcher, findings: &mut Findings) -> Result<()> {
        (self.on_activity)("check on host buffers");
        let host = launcher.run(None, self.work_to_run(false), self.options)?;
        if let Some(failure) = &host.start_failure {
            findings.fail(Rung::Loaded, "mpi.launch", failure, &[]);
            self.leave_out(&[false, true], "the ranks did not start", findings);
            return Ok(());
        }
        loaded::check_ranks(self.target, self.settings, &host.ranks, findings);
        self.record(&host, false, findings);

        let Some(vendor) = self.target.gpu else {
            self.leave_out(&[true], "", findings);
            return Ok(());
        };
        (self.on_activity)("check on device buffers");
        let device = launcher.run(Some(vendor), self.work_to_run(true), self.options)?;
        let verdict = device
            .start_failure
            .clone()
            .map_or_else(|| judge_devices(&device.ranks), Verdict::Fail);
        findings.note_devices(&device.ranks);
        match &verdict {
            Verdict::Fail(failure) => {
                findings.fail(Rung::OnDevice, "gpu.device", failure, &device.ranks)
            }
            other => findings.add(Rung::OnDevice, "gpu.device", other.clone()),
        }
        match verdict {
            Verdict::Pass(_) => self.record(&device, true, findings),
            Verdict::Fail(_) => self.leave_out(&[true], "the device cannot be used", findings),
            Verdict::NotRun(reason) => self.leave_out(&[true], &reason, findings),
        }
        Ok(())
    }

    /// The checks that apply and that the user has selected, then the benchmark.
    fn selected_work(&self, on_device: bool) -> Vec<Work> {
        let only = &self.options.only;
        let is_selected = |work: &Work| {
            (only.is_empty() && work.is_standard())
                || only.iter().any(|pattern| pattern.matches(&work.name(on_device)))
        };
        let checks = Work::checks()
            .filter(|&work| work != Work::Ucc || self.target.uses_ucc())
            .filter(is_selected);
        checks.chain(self.options.benchmark.as_ref().map(|_| Work::Benchmark)).collect()
    }

    fn is_skipped(&self, name: &str) -> bool {
        self.settings.skip_checks.iter().any(|pattern| pattern.matches(name))
    }

    fn work_to_run(&self, on_device: bool) -> Vec<Work> {
        self.selected_work(on_device)
            .into_iter()
            .filter(|work| !self.is_skipped(&work.name(on_device)))
            .collect()
    }

    fn leave_out(&self, places: &[bool], reason: &str, findings: &mut Findings) {
        for &on_device in places {
            if on_device && self.target.gpu.is_none() {
                findings.add(
                    Rung::OnDevice,
                    "gpu.device",
                    Verdict::NotRun("this MPI claims no GPU support".into()),
                );
                continue;
            }
            for work in self.selected_work(on_device) {
                findings.add(
                    Rung::of_place(on_device),
                    &work.name(on_device),
                    Verdict::NotRun(reason.into()),
                );
            }
        }
    }

    fn record(&self, session: &Session, on_device: bool, findings: &mut Findings) {
        let rung = Rung::of_place(on_device);
        for work in self.selected_work(on_device) {
            let name = work.name(on_device);
            let verdict =
                session.verdicts.iter().find(|(done, _)| *done == work).map(|(_, verdict)| verdict);
            match (verdict, self.target.documented_gap(work).filter(|_| on_device)) {
                (None, _) => findings.add(
                    rung,
                    &name,
                    Verdict::NotRun("the setting skip-checks leaves it out".into()),
                ),
                (Some(Verdict::Fail(failure)), Some(gap)) => findings.excuse(&name, gap, failure),
                (Some(Verdict::Fail(failure)), None) => {
                    findings.fail(rung, &name, failure, &session.ranks)
                }
                (Some(verdict), _) => findings.add(rung, &name, verdict.clone()),
            }
        }
        if let Some(failure) = &session.end_failure {
            findings.fail(
                rung,
                if on_device { "gpu.finalize" } else { "mpi.finalize" },
                failure,
                &session.ranks,
            );
        }
        findings.measurements.extend(session.measurements.iter().cloned());
    }
}

/// Every rank needs a device. One that is there and cannot be used is a failure.
fn judge_devices(ranks: &[Rank]) -> Verdict {
    let states = || ranks.iter().filter_map(|rank| Some((rank, rank.device.as_ref()?)));
    let (mut devices, mut absent) = (std::collections::BTreeSet::new(), None);
    for (rank, state) in states() {
        match state {
            DeviceState::Unusable(cause) => {
                return Verdict::Fail(format!("rank {} on {}: {cause}", rank.number, rank.host));
            }
            DeviceState::Absent(reason) => absent = absent.or(Some((rank, reason))),
            DeviceState::Ready(facts) => drop(devices.insert((&rank.host, facts.index))),
        }
    }
    match absent {
        None => Verdict::Pass(format!(
            "{} ranks on {}",
            ranks.len(),
            crate::error::count(devices.len(), "device")
        )),
        Some((_, reason)) if devices.is_empty() => Verdict::NotRun(reason.clone()),
        Some((rank, reason)) => {
            Verdict::NotRun(format!("rank {} on {}: {reason}", rank.number, rank.host))
        }
    }
}
