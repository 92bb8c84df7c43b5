//! The probe: one rank of the program that rbuild starts under the MPI that it tests.
//!
//! `rbuild-probe REQUEST` does the work in a JSON [`Request`]. `rbuild-probe compile VENDOR TARGET`
//! prints the device kernels' code, with no MPI and no device.

#![allow(
    unsafe_code,
    reason = "MPI takes device pointers, which cannot be slices"
)]

mod constants;
mod duplicating;
mod kernels;
mod links;
mod messages;
mod revoking;
mod sessions;
mod spawning;
mod surroundings;
mod team;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use mpi::traits::{Communicator, CommunicatorCollectives};
use rbuild_probe::Result;
use rbuild_probe::device::{self, Device};
use rbuild_probe::protocol::{DeviceState, Event, Request, Verdict, Work};
use team::Team;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let done = match &arguments[..] {
        [command, vendor, target] if command == "compile" => print_code(vendor, target),
        [command, seconds] if command == spawning::COMMAND => {
            spawning::serve_parents(seconds.parse().unwrap_or_default())
        }
        [request] => serde_json::from_str(request)
            .map_err(|cause| format!("bad request: {cause}"))
            .and_then(run),
        _ => Err("this program is started by `rbuild verify`".into()),
    };
    done.inspect_err(|cause| eprintln!("rbuild-probe: {cause}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn print_code(vendor: &str, target: &str) -> Result<()> {
    let vendor = serde_json::from_value(vendor.into()).map_err(|cause| cause.to_string())?;
    std::io::stdout()
        .write_all(&device::compile(vendor, Some(target))??)
        .map_err(|cause| cause.to_string())
}

fn run(request: Request) -> Result<()> {
    team::start_watchdog(
        request.limit_seconds,
        request.work.contains(&Work::Benchmark),
    );
    device::search_first(&request.runtime_folders);
    // UCX looks for a current device while MPI starts, so choose one before that where possible.
    let open = |local_rank| {
        request
            .device
            .map(|vendor| device::open(vendor, local_rank))
    };
    let early = surroundings::local_rank_from_launcher().and_then(open);
    // A session has to work without `MPI_Init`, so it is tried first and reported in its turn.
    let session_verdict = request.work.contains(&Work::Sessions).then(sessions::check);

    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).ok_or("MPI is already running")?;
    let world = universe.world();
    if world.size() as usize != request.ranks {
        team::emit(&Event::WrongWorld {
            size: world.size() as usize,
        });
        return Ok(());
    }
    let mut team = Team::new(world);
    let opened = early.or_else(|| open(team.local_rank));
    let state = opened.as_ref().map(|opened| match opened {
        Ok(device) => DeviceState::Ready(device.facts().clone()),
        Err(state) => state.clone(),
    });
    let device = opened.and_then(std::result::Result::ok);
    team.introduce(surroundings::describe(team.rank, state));

    if team.all(request.device.is_none() || device.is_some()) {
        for &work in &request.work {
            team.tell(&Event::Started(work));
            // A rank that ran ahead and crashed would have the check before this one blamed.
            team.world.barrier();
            let verdict = perform(&team, work, device.as_deref(), &request, &session_verdict)
                .unwrap_or_else(|cause| team.abort(cause));
            team.tell(&Event::Finished(verdict));
        }
    }
    let is_reporter = team.rank == 0;
    drop((team, universe));
    if is_reporter {
        team::emit(&Event::Ended);
    }
    Ok(())
}

fn perform(
    team: &Team,
    work: Work,
    device: Option<&dyn Device>,
    request: &Request,
    session_verdict: &Option<Verdict>,
) -> Result<Verdict> {
    if let (Some(device), Work::Kernel(_) | Work::Halo | Work::Benchmark) = (device, work) {
        team.progress("compiling the kernels");
        let loaded = device.load_kernels()?;
        if !team.all(loaded.is_ok()) {
            return Ok(Verdict::NotRun(
                loaded
                    .err()
                    .unwrap_or("another rank has no kernel compiler".into()),
            ));
        }
    }
    match work {
        Work::Message(message) => messages::check(team, message, device),
        Work::Buffers(unusual) => messages::check_buffers(team, unusual, device),
        Work::Datatypes => messages::check_datatypes(team, device),
        Work::Ucc => messages::check_ucc(team, device),
        Work::Query => Ok(match request.device.and_then(surroundings::gpu_query) {
            Some((name, answer)) => team.judge(
                (!answer).then(|| format!("{name}() returns 0").into()),
                format!("{name}() returns 1"),
            ),
            None => {
                Verdict::Inapplicable("this MPI has no function that programs could ask".into())
            }
        }),
        Work::Transport => links::check(team, device),
        Work::Kernel(kernel) => kernels::check(team, kernel, device),
        Work::Halo => kernels::check_halo(team, device),
        Work::Spawn | Work::BareSpawn => spawning::check(team, request, work == Work::Spawn),
        Work::Revoke => Ok(revoking::check(team)),
        Work::Idup => Ok(duplicating::check(team)),
        Work::Sessions => session_verdict.clone().ok_or("no session was tried".into()),
        Work::Benchmark => kernels::benchmark(team, &request.selection, device),
    }
}
