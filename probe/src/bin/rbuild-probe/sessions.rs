//! A communicator from an MPI 4 session, made before `MPI_Init`, as in a program that never calls it.
//!
//! The functions are looked up at run time, because one probe serves Open MPI 4 and 5.

use std::ffi::{c_char, c_int, c_void};

use libloading::os::unix::Library;
use mpi::collective::SystemOperation;
use mpi::ffi::{self, MPI_Comm, MPI_Errhandler, MPI_Group, MPI_Info};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, FromRaw};
use rbuild_probe::protocol::Symptom;
use rbuild_probe::protocol::Verdict;

use crate::constants;

type Session = *mut c_void;
type Start = unsafe extern "C" fn(MPI_Info, MPI_Errhandler, *mut Session) -> c_int;
type GroupOf = unsafe extern "C" fn(Session, *const c_char, *mut MPI_Group) -> c_int;
type Create = unsafe extern "C" fn(
    MPI_Group,
    *const c_char,
    MPI_Info,
    MPI_Errhandler,
    *mut MPI_Comm,
) -> c_int;

/// The session stays open, so that `MPI_Init` does not have to start the library a second time.
pub fn check() -> Verdict {
    let Some(all) = communicator() else {
        return Verdict::Inapplicable("a session gives an error in place of a communicator".into());
    };
    let mut sum = 0;
    let expected = all.size();
    all.all_reduce_into(&1, &mut sum, SystemOperation::sum());
    if sum == expected {
        Verdict::Pass(format!("{expected} ranks reduce in a session"))
    } else {
        Verdict::Fail(
            Symptom::WrongData.fault(format!("a sum in a session is {sum}, not {expected}")),
        )
    }
}

fn communicator() -> Option<SimpleCommunicator> {
    let library = Library::this();
    let errors = constants::errors_return();
    // SAFETY: the signatures are the standard's, and each handle is used only once it has been set.
    unsafe {
        let start = library.get::<Start>("MPI_Session_init").ok()?;
        let group_of = library.get::<GroupOf>("MPI_Group_from_session_pset").ok()?;
        let create = library.get::<Create>("MPI_Comm_create_from_group").ok()?;
        let mut session = std::ptr::null_mut();
        let mut group = ffi::RSMPI_GROUP_NULL;
        let mut all = ffi::RSMPI_COMM_NULL;
        let info = ffi::RSMPI_INFO_NULL;
        let is_made = start(info, errors, &mut session) == 0
            && group_of(session, c"mpi://WORLD".as_ptr(), &mut group) == 0
            && create(group, c"rbuild".as_ptr(), info, errors, &mut all) == 0;
        is_made.then(|| SimpleCommunicator::from_raw(all))
    }
}
