//! How UCC's collectives end. Open MPI falls back after a blocking one that fails, and drops the
//! error of a non-blocking one, so a call that UCC was given need not be one that it did.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use super::interpose;

/// UCC's own statuses are 0 for success, negative for errors, and positive for unfinished work.
const UNFINISHED: c_int = 1;

static LAST_STATUS: AtomicI32 = AtomicI32::new(UNFINISHED);

// A request is its status, which is all that the inline `ucc_collective_test` reads.
interpose!(
    "libucc.so.1",
    real,
    fn ucc_collective_finalize(request: *mut c_int) {
        LAST_STATUS.store(*request, Ordering::Relaxed);
        real(request)
    }
);

/// How the last collective ended, if one has since the last call.
pub fn take_ending() -> Option<Result<(), c_int>> {
    match LAST_STATUS.swap(UNFINISHED, Ordering::Relaxed) {
        0 => Some(Ok(())),
        status @ ..0 => Some(Err(status)),
        _ => None,
    }
}
