//! Tells each check's result as it comes, so that a run that is killed has shown all that it had.
//!
//! The ladder judges a session once it is over. This has the same judges look at the part that
//! has arrived, so a result reads as it will in the end.

use std::cell::RefCell;

use rbuild_model::receipt::{CheckResult, CheckStatus, Rung};
use rbuild_probe::protocol::{Event, Verdict, Work};

use super::launch::Session;
use super::rungs::Findings;
use super::{LadderRun, judge_devices, loaded, ready_devices};

pub struct Live<'a> {
    run: &'a LadderRun<'a>,
    heard: RefCell<Heard>,
    told: RefCell<Vec<(String, CheckStatus)>>,
}

#[derive(Default)]
struct Heard {
    host: Session,
    device: Option<Session>,
    running: Option<Work>,
}

impl<'a> Live<'a> {
    pub fn new(run: &'a LadderRun) -> Self {
        Self {
            run,
            heard: RefCell::default(),
            told: RefCell::default(),
        }
    }

    /// Takes the session as it stands between two launches.
    pub fn catch_up(&self, session: &Session, on_device: bool) {
        if on_device {
            self.heard.borrow_mut().device = Some(session.clone());
        } else {
            self.heard.borrow_mut().host = session.clone();
        }
        self.tell_so_far();
    }

    /// Takes a line of the launch that is running, on `ranks` ranks.
    pub fn hear(&self, line: &str, ranks: usize) {
        let mut heard = self.heard.borrow_mut();
        let Heard {
            host,
            device,
            running,
        } = &mut *heard;
        let session = device.as_mut().unwrap_or(host);
        match Event::from_line(line) {
            Some(Event::Rank(rank)) if session.ranks.len() < ranks => session.ranks.push(rank),
            Some(Event::Started(work)) => return *running = Some(work),
            Some(Event::Finished(verdict)) => session
                .verdicts
                .extend(running.take().map(|work| (work, verdict))),
            _ => return,
        }
        if session.ranks.len() == ranks {
            drop(heard);
            self.tell_so_far();
        }
    }

    /// Tells those that are new.
    pub fn tell(&self, checks: &[CheckResult]) {
        let heard = self.heard.borrow();
        let mut told = self.told.borrow_mut();
        let mut devices = heard
            .device
            .iter()
            .flat_map(|session| ready_devices(&session.ranks));
        let has_stand_in = devices.any(|facts| facts.stand_in);
        for mut check in checks.iter().cloned() {
            let key = (check.name.clone(), check.status);
            if told.contains(&key) {
                continue;
            }
            told.push(key);
            // Such a line may be all that is left of the run, so it has to say this by itself.
            if has_stand_in && check.name.starts_with("gpu.") && !check.detail.contains("stand-in")
            {
                check.detail += " (on a stand-in for the GPU runtime)";
            }
            (self.run.on_check)(&check);
        }
    }

    fn tell_so_far(&self) {
        let run = self.run;
        let heard = self.heard.borrow();
        if heard.host.ranks.is_empty() {
            return;
        }
        let mut findings = Findings::new(run, &[]);
        run.check_files(&heard.host.ranks, &mut findings);
        loaded::check_ranks(run.target, run.settings, &heard.host.ranks, &mut findings);
        let mut pending = self.record(&heard.host, false, &mut findings);
        if let Some(device) = heard
            .device
            .as_ref()
            .filter(|session| !session.ranks.is_empty())
            && let Verdict::Pass(detail) = judge_devices(&device.ranks)
        {
            findings.note_devices(&device.ranks);
            findings.pass(Rung::OnDevice, "gpu.device", detail);
            pending.extend(self.record(device, true, &mut findings));
        }
        let mut checks = findings.finish().checks;
        checks.retain(|check| !pending.contains(&check.name));
        self.tell(&checks);
    }

    /// Returns the names of the checks that are still to come.
    fn record(&self, session: &Session, on_device: bool, findings: &mut Findings) -> Vec<String> {
        self.run.record(session, on_device, findings);
        let is_pending = |work: &Work| session.verdicts.iter().all(|(done, _)| done != work);
        let work = self.run.work_to_run(on_device).into_iter();
        work.filter(is_pending)
            .map(|work| work.name(on_device))
            .collect()
    }
}
