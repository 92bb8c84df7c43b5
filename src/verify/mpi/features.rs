//! The parts of MPI that a sound stack may lack: starting a second job, sessions, revoking, and
//! duplicating a communicator while another collective is under way.
//!
//! One that is lacking is listed in the summary. One that is there and goes wrong is a failure.

use rbuild_model::error::Result;
use rbuild_model::receipt::Rung;
use rbuild_probe::protocol::{Rank, Verdict, Work};

use super::LadderRun;
use super::launch::Launcher;
use super::rungs::Findings;

/// UCX's layer has no sessions, and Open MPI's own has.
const FOR_SESSIONS: &str = "OMPI_MCA_pml=ob1";

pub fn check(
    run: &LadderRun,
    launcher: &Launcher,
    work: Work,
    ranks: &[Rank],
    findings: &mut Findings,
) -> Result<()> {
    let name = work.name(false);
    if run
        .settings
        .launcher
        .as_deref()
        .is_some_and(|words| !is_of_mpi(words))
    {
        let reason = "it needs services that only the MPI's own launcher is sure to have";
        findings.add(Rung::Runs, &name, Verdict::Inapplicable(reason.into()));
        return Ok(());
    }
    let attempt = |launcher: &Launcher, work: Work| -> Result<Verdict> {
        let mut session = launcher.run(None, vec![work], run.options)?;
        let verdict = session.verdicts.pop().map(|(_, verdict)| verdict);
        Ok(verdict.unwrap_or(Verdict::Fail(
            session.start_failure.unwrap_or(String::new().into()),
        )))
    };

    match (work, attempt(launcher, work)?) {
        (Work::Sessions, Verdict::Inapplicable(refusal)) => {
            match attempt(&launcher.with_variable(FOR_SESSIONS), work)? {
                Verdict::Pass(result) => findings.note_lack(
                    &name,
                    format!("MPI sessions, unless a program is run with {FOR_SESSIONS}"),
                    format!("{refusal}; with {FOR_SESSIONS}, {result}"),
                ),
                Verdict::Fail(failure) => findings.fail(
                    Rung::Runs,
                    &name,
                    &failure.at(format!("with {FOR_SESSIONS}")),
                    ranks,
                ),
                _ => findings.note_lack(&name, "MPI sessions".into(), refusal),
            }
        }
        (Work::Revoke, Verdict::Inapplicable(detail)) => {
            findings.note_lack(&name, "MPIX_Comm_revoke".into(), detail)
        }
        // Every Open MPI without rbuild's patch has this fault, also under its own defaults.
        (Work::Idup, Verdict::Fail(failure)) if run.target.is_open_mpi_as_it_ships() => {
            let lack =
                "a sound MPI_Comm_idup: wait for it before another collective on its communicator";
            findings.note_lack(&name, lack.into(), failure.text)
        }
        (Work::Spawn, Verdict::Inapplicable(refusal)) => lacks_spawn(&name, &refusal, findings),
        // Without a network between two jobs, or a launcher that starts one, no MPI could pass.
        (Work::Spawn, Verdict::Fail(failure)) => match attempt(launcher, Work::BareSpawn)? {
            Verdict::Pass(_) => findings.fail(Rung::Runs, &name, &failure, ranks),
            _ => lacks_spawn(&name, &failure.text, findings),
        },
        (_, Verdict::Fail(failure)) => findings.fail(Rung::Runs, &name, &failure, ranks),
        (_, verdict) => findings.add(Rung::Runs, &name, verdict),
    }
    Ok(())
}

fn is_of_mpi(launcher: &[String]) -> bool {
    let program = launcher
        .first()
        .and_then(|path| path.rsplit('/').next())
        .unwrap_or_default();
    program.starts_with("mpirun") || program.starts_with("mpiexec")
}

fn lacks_spawn(name: &str, attempt: &str, findings: &mut Findings) {
    let cause = attempt.lines().next().unwrap_or_default();
    let detail = format!("it cannot start and reach a second job here: {cause}");
    findings.note_lack(name, "MPI_Comm_spawn, at least on this host".into(), detail);
}
