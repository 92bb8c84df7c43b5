//! `MPIX_Comm_revoke`, the part of Open MPI's fault tolerance that needs no failed rank.

use std::ffi::c_int;

use libloading::os::unix::Library;
use mpi::ffi::MPI_Comm;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives};
use rbuild_probe::protocol::Verdict;

use crate::team::Team;

type Revoke = unsafe extern "C" fn(MPI_Comm) -> c_int;
type IsRevoked = unsafe extern "C" fn(MPI_Comm, *mut c_int) -> c_int;

pub fn check(team: &Team) -> Verdict {
    let copy = team.world.duplicate();
    // A rank that revoked early would break the call that another is still in.
    team.world.barrier();
    if team.all(revokes(copy.as_raw()) == Some(true)) {
        Verdict::Pass("MPIX_Comm_revoke marks a communicator as revoked".into())
    } else {
        Verdict::Inapplicable("MPIX_Comm_revoke is absent, or has no effect".into())
    }
}

fn revokes(communicator: MPI_Comm) -> Option<bool> {
    let library = Library::this();
    let mut is_revoked = 0;
    // SAFETY: the signatures are those of Open MPI's mpi-ext.h, and the communicator is live.
    unsafe {
        library.get::<Revoke>("MPIX_Comm_revoke").ok()?(communicator);
        library.get::<IsRevoked>("MPIX_Comm_is_revoked").ok()?(communicator, &mut is_revoked);
    }
    Some(is_revoked != 0)
}
