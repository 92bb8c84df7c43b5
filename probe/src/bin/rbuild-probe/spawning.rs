//! A communicator that spans two jobs: the ranks, and one more process that they start.

use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStringExt;

use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::{InterCommunicator, MergeOrder};
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Destination, FromRaw, Source};
use rbuild_probe::Result;
use rbuild_probe::protocol::Symptom;
use rbuild_probe::protocol::{Request, Verdict};

use crate::constants;
use crate::team::{self, Team};

/// The first argument of the process that is started.
pub const COMMAND: &str = "spawned";
/// A collective library may take only the small calls, or only the large ones.
const TERMS: [usize; 2] = [1, 1 << 18];

/// With `merges`, both jobs reduce together. Without, they only exchange a message.
pub fn check(team: &Team, request: &Request, merges: bool) -> Result<Verdict> {
    team.progress("starting a second job");
    let Some(children) = spawn(team, request)? else {
        return Ok(Verdict::Inapplicable(
            "MPI_Comm_spawn returns an error".into(),
        ));
    };
    if team.rank == 0 {
        children.process_at_rank(0).send(&merges);
        children.process_at_rank(0).receive::<bool>();
    }
    team.world.barrier();
    team.progress("reducing over both jobs");
    let fault = merges
        .then(|| reduce_together(&children, MergeOrder::Low))
        .flatten();
    let summary = format!(
        "{} ranks and a process that they spawned reduce together",
        team.size
    );
    Ok(team.judge(fault.map(|text| Symptom::WrongData.fault(text)), summary))
}

/// What the spawned process does.
pub fn serve_parents(limit_seconds: u64) -> Result<()> {
    team::start_watchdog(limit_seconds, false);
    let universe = mpi::initialize().ok_or("MPI is already running")?;
    let parents = universe
        .world()
        .parent()
        .ok_or("this process has no parents")?;
    let (merges, _) = parents.process_at_rank(0).receive::<bool>();
    parents.process_at_rank(0).send(&merges);
    if merges {
        reduce_together(&parents, MergeOrder::High);
    }
    Ok(())
}

fn spawn(team: &Team, request: &Request) -> Result<Option<InterCommunicator>> {
    let program = std::env::current_exe().map_err(|cause| cause.to_string())?;
    let words = (request.variables.iter().cloned().map(String::into_bytes))
        .chain([program.into_os_string().into_vec(), COMMAND.into()])
        .chain([request.limit_seconds.to_string().into_bytes()]);
    let words: Vec<CString> = words.filter_map(|word| CString::new(word).ok()).collect();
    let mut arguments: Vec<*mut c_char> = words
        .iter()
        .map(|word| word.as_ptr().cast_mut())
        .chain([std::ptr::null_mut()])
        .collect();

    let world = team.world.as_raw();
    // SAFETY: the arguments are C strings that end in a null pointer, and outlive the call.
    unsafe {
        let mut children = ffi::RSMPI_COMM_NULL;
        let mut info = ffi::RSMPI_INFO_NULL;
        ffi::MPI_Info_create(&mut info);
        // The ranks may already fill Open MPI's slots. Other MPIs ignore these keys.
        ffi::MPI_Info_set(info, c"map_by".as_ptr(), c"node:OVERSUBSCRIBE".as_ptr());
        ffi::MPI_Info_set(info, c"bind_to".as_ptr(), c"none".as_ptr());
        ffi::MPI_Comm_set_errhandler(world, constants::errors_return());
        let status = ffi::MPI_Comm_spawn(
            c"/usr/bin/env".as_ptr(),
            arguments.as_mut_ptr(),
            1,
            info,
            0,
            world,
            &mut children,
            std::ptr::null_mut(),
        );
        ffi::MPI_Info_free(&mut info);
        Ok(team
            .all(status == 0)
            .then(|| InterCommunicator::from_raw(children)))
    }
}

/// The first wrong sum, if there is one.
fn reduce_together(other_job: &InterCommunicator, order: MergeOrder) -> Option<String> {
    let both = other_job.merge(order);
    let expected: i32 = (1..=both.size()).sum();
    let mut fault = None;
    for count in TERMS {
        let mut sums = vec![0; count];
        let terms = vec![both.rank() + 1; count];
        both.all_reduce_into(&terms[..], &mut sums[..], SystemOperation::sum());
        let wrong = sums.iter().find(|&&sum| sum != expected);
        fault = fault.or(wrong.map(|sum| format!("a sum over both jobs is {sum}, not {expected}")));
    }
    fault
}
