//! Whether collectives really go through UCC. Open MPI falls back from it without a word.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rbuild_probe::Result;
use rbuild_probe::device::{Device, Kind};
use rbuild_probe::protocol::{Message, Verdict};

use crate::messages;
use crate::team::Team;

type Post = unsafe extern "C" fn(*mut c_void) -> c_int;

const UCC_ERR_NO_MESSAGE: c_int = -6;
const COLLECTIVES: [Message; 3] = [Message::Allreduce, Message::Bcast, Message::Alltoall];
const SIZES: [usize; 2] = [8, 1 << 18];

static POSTS: AtomicUsize = AtomicUsize::new(0);

/// Stands in front of UCC's function of this name, which starts every collective, and counts.
///
/// # Safety
/// As for UCC's own function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucc_collective_post(request: *mut c_void) -> c_int {
    // SAFETY: the caller has this library loaded already, and the signature is UCC's.
    static REAL: LazyLock<Option<Post>> = LazyLock::new(|| unsafe {
        let library = Box::leak(Box::new(libloading::Library::new("libucc.so.1").ok()?));
        library.get("ucc_collective_post").ok().map(|symbol| *symbol)
    });
    POSTS.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the caller's promise.
    REAL.map_or(UCC_ERR_NO_MESSAGE, |post| unsafe { post(request) })
}

pub fn check(team: &Team, device: Option<&dyn Device>) -> Result<Verdict> {
    let kind = device.map(|_| Kind::Device);
    let mut fault = None;
    for message in COLLECTIVES {
        for size in SIZES {
            let before = POSTS.load(Ordering::Relaxed);
            fault = fault.or(messages::sweep(team, message, device, [kind, kind], &[size])?);
            if POSTS.load(Ordering::Relaxed) == before {
                fault.get_or_insert(format!(
                    "{size} B: {message:?} fell back from UCC to another component"
                ));
            }
        }
    }
    Ok(team.judge(fault, "UCC carried Allreduce, Bcast and Alltoall on every rank".into()))
}
