//! `MPI_Comm_idup` beside another non-blocking collective on the same communicator.
//!
//! An MPI may send the messages of a duplication only when the program next waits or tests. If it
//! numbers them then, ranks that tested at different times match them with the wrong collective.

use std::ffi::c_int;

use mpi::collective::SystemOperation;
use mpi::datatype::Equivalence;
use mpi::ffi;
use mpi::traits::{AsRaw, Communicator, Destination, Source};
use rbuild_probe::protocol::Verdict;

use crate::team::Team;

/// Enough for the first rank to send the first message of the duplication.
const TESTS: usize = 1000;

/// The reduction has the shape of the one with which Open MPI chooses a communicator's number, and
/// its zeros do not change that number. So a faulty Open MPI gives a wrong result and does not hang.
pub fn check(team: &Team) -> Verdict {
    let world = &team.world;
    let is_early = team.rank == 0;
    if !is_early {
        world.process_at_rank(0).receive::<u8>();
    }
    let zero: c_int = 0;
    let mut highest: c_int = -1;
    // SAFETY: the buffers and handles outlive the requests, which end in this block.
    unsafe {
        let mut copy = ffi::RSMPI_COMM_NULL;
        let mut requests = [ffi::RSMPI_REQUEST_NULL; 2];
        ffi::MPI_Comm_idup(world.as_raw(), &mut copy, &mut requests[0]);
        if is_early {
            let mut has_ended = 0;
            for _ in 0..TESTS {
                ffi::MPI_Test(&mut requests[0], &mut has_ended, ffi::RSMPI_STATUS_IGNORE);
            }
        }
        ffi::MPI_Iallreduce(
            (&raw const zero).cast(),
            (&raw mut highest).cast(),
            1,
            c_int::equivalent_datatype().as_raw(),
            SystemOperation::max().as_raw(),
            world.as_raw(),
            &mut requests[1],
        );
        if is_early {
            for late in 1..world.size() {
                world.process_at_rank(late).send(&0_u8);
            }
        }
        ffi::MPI_Waitall(2, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
        ffi::MPI_Comm_free(&mut copy);
    }
    let fault =
        format!("beside MPI_Comm_idup, MPI_Iallreduce gave {highest} as the highest of zeros");
    team.judge(
        (highest != 0).then(|| fault.into()),
        "MPI_Comm_idup and MPI_Iallreduce at once, started at different times".into(),
    )
}
